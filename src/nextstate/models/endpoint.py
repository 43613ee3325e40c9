"""A model behind any OpenAI-compatible chat endpoint."""

import asyncio
import contextlib
import logging
from dataclasses import replace

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json
from nextstate.core.values import encodable
from nextstate.models.budget import BUDGET
from nextstate.models.chat import Completion, CutOff, Message, Request, Unusable
from nextstate.models.connection import Connection
from nextstate.models.discovery import ServerInfo, discover
from nextstate.models.refusals import Refusal
from nextstate.models.schema_forms import SchemaForm, SchemaForms, schema_violation

_log = logging.getLogger(__name__)
# What a server may refuse by name, and what to send in its place.
_FALLBACKS = {"max_tokens": "max_completion_tokens", "temperature": None, "seed": None}
_MOST_CHANGES = 10
_SHORTEST_ANSWER = 256
_TOKENS_AROUND_A_MESSAGE = 8


def estimated_tokens(text: str) -> int:
    # JSON and code run near three bytes a token, and many tokenizers give each digit its own.
    digits = sum(map(str.isdigit, text))
    return digits + (len(text.encode(errors="replace")) - digits) // 3 + 1


def _prompt_tokens(messages: list[Message]) -> int:
    return sum(estimated_tokens(message["content"]) + _TOKENS_AROUND_A_MESSAGE for message in messages)


class EndpointModel:
    def __init__(self, name: str, base_url: str, api_key: str | None = None, context: int | None = None) -> None:
        """`context` is the user's figure, which overrules the server's."""
        self.name = name
        self.schema_forms = SchemaForms()
        self._refused_options: set[str] = set()
        self._connection = Connection(base_url, api_key)
        self._wanted_context = context
        self._server: ServerInfo | None = None
        self._discovery: asyncio.Task[ServerInfo] | None = None
        self._longest_answer: int | None = None
        self._warnings: set[str] = set()

    def count_tokens(self, text: str) -> int:
        return estimated_tokens(text)

    async def server(self) -> ServerInfo:
        """Requests that start together share one discovery. If it fails, the next request tries again."""
        if self._server is None:
            task = self._discovery
            if task is None or task.done() or task.get_loop() is not asyncio.get_running_loop():
                task = asyncio.create_task(discover(self._connection, self.name, self._wanted_context))
                self._discovery = task
            try:
                self._server = await asyncio.shield(task)
            except Refusal as refusal:
                raise refusal.as_error(self._connection.address, self.name) from None
        return self._server

    async def context_length(self) -> int | None:
        with contextlib.suppress(ModelError):  # `complete` reports a server that is down.
            return (await self.server()).context
        return None

    async def complete(self, request: Request) -> Completion:
        BUDGET.check()
        try:
            return await self._complete(request)
        except Refusal as refusal:
            raise refusal.as_error(self._connection.address, self.name) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ModelError(f"{self._connection.address} did not send a chat completion. Check --base-url.") from None

    async def _complete(self, request: Request) -> Completion:
        """Sends the request. While the server refuses something that can be changed, changes it and sends again."""
        server = await self.server()
        if self._longest_answer:
            request = replace(request, max_tokens=min(request.max_tokens, self._longest_answer))
        for _ in range(_MOST_CHANGES):
            form = self.schema_forms.best_for(request.schema) if request.schema else None
            messages = form.messages(request.messages) if form else request.messages
            if server.cuts_silently:
                request = self._within_context(request, messages, server)
            body = self._body(request, messages, form)
            try:
                if server.ollama:
                    answer = await server.ollama.chat(body)
                else:
                    answer = await self._connection.post("/chat/completions", body)
            except Refusal as refusal:
                if options := [name for name in _FALLBACKS if name in body and refusal.names(name)]:
                    self._refused_options.add(options[0])
                elif max_tokens := self._shorter_answer(refusal, request.max_tokens, messages, server):
                    request = replace(request, max_tokens=max_tokens)
                elif form and form.response_format and refusal.is_about_the_schema and not refusal.is_overflow:
                    self.schema_forms.refuse(form, request.schema)
                else:
                    raise
                continue
            completion = self._read(answer, request)
            return self._checked(completion, form, request.schema) if form else completion
        raise Unusable(f"{self._connection.address} refused the request in {_MOST_CHANGES} different forms.")

    def _within_context(self, request: Request, messages: list[Message], server: ServerInfo) -> Request:
        """Does the check that this server does not."""
        free = (server.context or 0) - _prompt_tokens(messages)
        if free <= 0:
            raise ContextOverflowError(
                f"The prompt may not fit {self.name}'s context of {server.context} tokens, and this server would cut "
                "it without saying so. Raise OLLAMA_CONTEXT_LENGTH, and pass the same figure as --context."
            )
        return replace(request, max_tokens=min(request.max_tokens, free))

    def _shorter_answer(self, refusal: Refusal, asked: int, messages: list[Message], server: ServerInfo) -> int | None:
        """Returns a lower cap on the answer, if the refusal is one that a lower cap can overcome."""
        if (longest := refusal.longest_answer) and longest < asked:
            self._longest_answer = longest
            self._warn_once(f"{self.name} writes {longest} tokens at most, so answers are capped at that.")
            return longest
        if (excess := refusal.excess_tokens) and _SHORTEST_ANSWER <= asked - excess < asked:
            self._warn_once(f"The account's rate limit for {self.name} leaves less than --max-tokens for answers.")
            return asked - excess
        # vLLM and SGLang refuse a request whose prompt and cap are together over the context.
        if refusal.is_overflow and (context := server.context or self._wanted_context):
            free = context - _prompt_tokens(messages)
            if _SHORTEST_ANSWER <= free < asked:
                return free
        return None

    def _body(self, request: Request, messages: list[Message], form: SchemaForm | None) -> dict[str, Json]:
        body: dict[str, Json] = {
            "model": self.name,
            "messages": [message | {"content": encodable(message["content"])} for message in messages],
        }
        # `max_tokens` goes first: some servers ignore the newer name, while OpenAI refuses the older one with an error.
        options = {
            "max_tokens": request.max_tokens,
            "seed": request.seed,
            "temperature": request.temperature,
            "response_format": form.response_format if form else None,
        }
        for name, value in options.items():
            accepted_name = _FALLBACKS[name] if name in self._refused_options else name
            if accepted_name and value is not None:
                body[accepted_name] = value
        return body

    def _read(self, answer: Json, request: Request) -> Completion:
        choice = answer["choices"][0]
        message = choice.get("message") or {}
        text = message.get("content")
        usage = answer.get("usage") or {}
        completion = Completion(
            text=text if isinstance(text, str) else "",
            reasoning=message.get("reasoning") or message.get("reasoning_content") or "",
            prompt_tokens=usage.get("prompt_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
            cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        )
        # A server that counts nothing must not make a budget endless.
        read = completion.prompt_tokens or sum(estimated_tokens(sent["content"]) for sent in request.messages)
        BUDGET.charge(read, completion.output_tokens or estimated_tokens(completion.reasoning + completion.text))
        ending = choice.get("finish_reason")
        if ending == "length":
            written = completion.output_tokens or request.max_tokens
            raise CutOff(f"{self.name} was cut off at {written} tokens. Raise --max-tokens or the context.", completion)
        if ending in ("abort", "error"):
            raise ModelError(f"{self.name} did not finish its answer ({ending}).")
        if ending not in ("stop", "eos", None) or message.get("refusal"):
            raise CutOff(f"{self.name} did not finish its answer ({ending}).", completion)
        if not isinstance(text, str):
            raise CutOff(f"{self.name} sent no text.", completion)
        return completion

    def _checked(self, completion: Completion, form: SchemaForm, schema: Json) -> Completion:
        """A server may accept a schema and ignore it, so the answer is checked in whichever form it was sent."""
        self.schema_forms.accept(form)
        if form.name == "in the prompt":
            self._warn_once(f"{self.name} does not take every schema. Those go in the prompt, and answers are checked.")
        text = form.unwrap(completion.text)
        return replace(completion, text=text, violation=schema_violation(text, schema))

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            _log.warning(warning)
