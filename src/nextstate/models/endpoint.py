"""A model behind any OpenAI-compatible chat endpoint."""

import asyncio
import os
import re
from typing import Any
from urllib.parse import urlsplit

import openai
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json
from nextstate.models.budget import BUDGET
from nextstate.models.chat import Completion, CutOff, RateLimited, Request, Unusable

_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum context|prompt is too long", re.I)
_OLLAMA_DEFAULT_CONTEXT = 4096
_LONGEST_WAIT = 1800  # A reasoning model may write 32,768 tokens.
# What a server may refuse by name, and what to send in its place.
_FALLBACKS = {
    "max_tokens": "max_completion_tokens",
    "temperature": None,
    "seed": None,
    "response_format": None,
}


def estimated_tokens(text: str) -> int:
    # JSON and code run near three bytes a token, and many tokenizers give each digit its own.
    digits = sum(map(str.isdigit, text))
    return digits + (len(text.encode(errors="replace")) - digits) // 3 + 1


def _openai_key_for(base_url: str) -> str | None:
    """OpenAI's key goes only to OpenAI, or to where OpenAI's own client would send it."""
    trusted = [urlsplit(url)[:2] for url in ("https://api.openai.com", os.environ.get("OPENAI_BASE_URL", ""))]
    return os.environ.get("OPENAI_API_KEY") if urlsplit(base_url)[:2] in trusted else None


class EndpointModel:
    def __init__(self, name: str, base_url: str, api_key: str | None = None) -> None:
        self.name = name
        self._base_url = base_url
        self._api_key = api_key or os.environ.get("NEXTSTATE_API_KEY") or _openai_key_for(base_url)
        self._connected: tuple[asyncio.AbstractEventLoop, openai.AsyncOpenAI] | None = None
        self._refused: set[str] = set()
        self._context: int | None = None
        self._asked_for_context = False

    @property
    def _client(self) -> openai.AsyncOpenAI:
        """The client for the running event loop. Connections belong to one loop, and a model may outlive it."""
        loop = asyncio.get_running_loop()
        if self._connected is None or self._connected[0] is not loop:
            client = openai.AsyncOpenAI(
                base_url=self._base_url,
                api_key=self._api_key or "unused",
                max_retries=4,
                timeout=openai.Timeout(_LONGEST_WAIT, connect=5),
                http_client=openai.DefaultAsyncHttpxClient(),
            )
            self._connected = loop, client
        return self._connected[1]

    def count_tokens(self, text: str) -> int:
        return estimated_tokens(text)

    async def context_length(self) -> int | None:
        if not self._asked_for_context:
            try:
                listing = await self._client.with_options(max_retries=0, timeout=10).models.list()
                cards = [card.model_dump() for card in listing.data]
            except (openai.OpenAIError, AttributeError, TypeError, ValueError):
                return None  # Listing models is optional; `complete` reports a server that is down.
            card = next((card for card in cards if card["id"] == self.name), cards[0] if cards else {})
            self._context = _declared_context(card)
            self._asked_for_context = True
        return self._context

    async def complete(self, request: Request) -> Completion:
        BUDGET.check()
        try:
            return self._read(await self._send(request), request)
        except openai.APIStatusError as error:
            raise self._explain(error) from None
        except openai.APITimeoutError:
            raise ModelError(f"{self._base_url} sent no answer within {_LONGEST_WAIT} seconds.") from None
        except openai.APIConnectionError as error:
            raise Unusable(
                f"No answer from {self._base_url} ({error}). Check that the server runs and --base-url is right."
            ) from None
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self._base_url} did not send a chat completion ({error}).") from None

    async def _send(self, request: Request) -> Any:
        """Sends the request. If the server refuses an option by name, sends it again with that option's fallback."""
        while True:
            options = self._options(request)
            try:
                # `chat.completions.create` would spend milliseconds of our one thread on each message.
                messages = [
                    message | {"content": message["content"].encode(errors="replace").decode()}
                    for message in request.messages
                ]
                body = {"model": self.name, "messages": messages, **options}
                return await self._client.post("/chat/completions", body=body, cast_to=ChatCompletion)
            except openai.BadRequestError as error:
                cause = f"{error.param} {error.message}".replace("json_schema", "response_format")
                refused = [name for name in options if name in _FALLBACKS and name in cause]
                if not refused or _OVERFLOW.search(cause):
                    raise
                self._refused.add(refused[0])

    def _options(self, request: Request) -> dict[str, Json]:
        # `max_tokens` goes first: Ollama ignores the newer name, while OpenAI refuses the older one with an error.
        wanted: dict[str, Json] = {
            "max_tokens": request.max_tokens,
            "seed": request.seed,
            "temperature": request.temperature,
        }
        if request.schema:
            schema = {"name": "answer", "schema": request.schema}
            wanted["response_format"] = {"type": "json_schema", "json_schema": schema}
        renamed = {_FALLBACKS[name] if name in self._refused else name: value for name, value in wanted.items()}
        return {name: value for name, value in renamed.items() if name and value is not None}

    def _read(self, response: Any, request: Request) -> Completion:
        choice = response.choices[0]
        message = choice.message
        usage = response.usage or CompletionUsage(prompt_tokens=0, completion_tokens=0, total_tokens=0)
        details = usage.prompt_tokens_details
        completion = Completion(
            text=message.content if isinstance(message.content, str) else "",
            reasoning=getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or "",
            prompt_tokens=usage.prompt_tokens or 0,
            output_tokens=usage.completion_tokens or 0,
            cached_tokens=details.cached_tokens if details else None,
        )
        # A server that counts nothing must not make a budget endless.
        read = completion.prompt_tokens or sum(estimated_tokens(sent["content"]) for sent in request.messages)
        BUDGET.charge(read, completion.output_tokens or estimated_tokens(completion.reasoning + completion.text))
        if choice.finish_reason == "length":
            advice = "Raise --max-tokens or the context."
            raise CutOff(f"{self.name} was cut off at {request.max_tokens} tokens. {advice}", completion)
        if choice.finish_reason in ("abort", "error"):
            raise ModelError(f"{self.name} did not finish its answer ({choice.finish_reason}).")
        if choice.finish_reason not in ("stop", "eos", None) or getattr(message, "refusal", None):
            raise CutOff(f"{self.name} did not finish its answer ({choice.finish_reason}).", completion)
        if not isinstance(message.content, str):
            raise CutOff(f"{self.name} sent no text.", completion)
        return completion

    def _explain(self, error: openai.APIStatusError) -> ModelError:
        cause = error.message.replace(self._api_key, "[key]") if self._api_key else error.message
        message = f"{self._base_url} answered {error.status_code}: {cause[:400]}"
        if error.status_code in (400, 413) and _OVERFLOW.search(f"{error.code} {error.type} {cause}"):
            return ContextOverflowError(message)
        if error.status_code == 429 and error.code != "insufficient_quota":
            seconds = error.response.headers.get("retry-after", "")
            return RateLimited(message, float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None)
        advice = {
            401: " Set NEXTSTATE_API_KEY to a key that it accepts. OPENAI_API_KEY goes only to OpenAI.",
            402: " The account has no credit left.",
            403: " The key may not use this model.",
            429: " The account has no quota left.",
            404: f' Check that it serves "{self.name}" and that --base-url ends in /v1.',
        }
        return Unusable(message + advice[error.status_code]) if error.status_code in advice else ModelError(message)


def _declared_context(card: dict[str, Json]) -> int | None:
    """vLLM and SGLang say `max_model_len`, llama-server `meta.n_ctx`, and routers `context_length`."""
    declared = card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx") or card.get("context_length")
    if isinstance(declared, int):
        return declared
    # Ollama declares nothing and drops old messages in silence, so assume its smallest default.
    return _OLLAMA_DEFAULT_CONTEXT if card.get("owned_by") == "library" else None
