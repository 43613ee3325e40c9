"""HTTP to one model server: its address, its key, and a few quick retries."""

import asyncio
import os
import random
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from nextstate.core.errors import ModelError
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text
from nextstate.models.chat import Unusable
from nextstate.models.refusals import Refusal, refusal_in

_LONGEST_WAIT = 1800  # A reasoning model may write 32,768 tokens.
_LOOK_UP_WAIT = 10
_RETRIES = 4
_LONGEST_PAUSE = 120
_SHORTEST_KEY = 6


def _openai_key_for(base_url: str) -> str | None:
    """OpenAI's key goes only to OpenAI, or to where OpenAI's own client would send it."""
    trusted = [urlsplit(url)[:2] for url in ("https://api.openai.com", os.environ.get("OPENAI_BASE_URL", ""))]
    return os.environ.get("OPENAI_API_KEY") if urlsplit(base_url)[:2] in trusted else None


def _cause_of(error: openai.APIError) -> str:
    """Returns the name of the HTTP library's exception. Which library that is depends on the SDK's version."""
    return type(error.__cause__).__name__


class Connection:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        url = urlsplit(base_url)
        # Azure's portal shows the address of the chat route, with a query.
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self.address = url._replace(path=path, query="", fragment="").geturl()
        self._query = dict(parse_qsl(url.query))
        self._is_azure = "api-version" in self._query or (url.hostname or "").endswith(".azure.com")
        self._api_key = api_key or os.environ.get("NEXTSTATE_API_KEY") or _openai_key_for(base_url)
        self._connected: tuple[asyncio.AbstractEventLoop, openai.AsyncOpenAI] | None = None

    @property
    def client(self) -> openai.AsyncOpenAI:
        """The client for the running event loop. Connections belong to one loop, and a model may outlive it."""
        loop = asyncio.get_running_loop()
        if self._connected is None or self._connected[0] is not loop:
            client = openai.AsyncOpenAI(
                base_url=self.address,
                api_key=self._api_key or "unused",
                default_query=self._query,
                max_retries=0,  # It judges by the status alone, which misleads for several providers.
                timeout=openai.Timeout(_LONGEST_WAIT, connect=5),
                http_client=openai.DefaultAsyncHttpxClient(),
            )
            self._connected = loop, client
        return self._connected[1]

    def _azure_headers(self) -> dict[str, Any]:
        """Azure takes a key in a header of its own. An Entra ID token, which is a JWT, is only a bearer token."""
        if self._is_azure and self._api_key and not self._api_key.startswith("eyJ"):
            return {"api-key": self._api_key, "Authorization": openai.omit}
        return {}

    async def look_up(self, path: str) -> Json:
        """Gets a page that a server need not have. Returns None if it does not."""
        options: openai.RequestOptions = {"timeout": _LOOK_UP_WAIT, "headers": self._azure_headers()}
        try:
            return parse_or_text(await self.client.get(path, cast_to=str, options=options))
        except openai.APIError as error:
            if _cause_of(error) in ("ConnectError", "ConnectTimeout"):
                raise self._unreachable(error) from None
            return None

    async def post(self, path: str, body: Json) -> Json:
        """Returns the server's answer, or raises its `Refusal`. Errors that may pass are retried first."""
        for retry in range(_RETRIES):
            pause = 0.5 * 2**retry * random.uniform(0.75, 1)
            try:
                return await self._post_once(path, body)
            except Unusable:
                pass
            except Refusal as refusal:
                if not refusal.is_transient or (refusal.wait or 0) > _LONGEST_PAUSE:
                    raise
                if refusal.wait is not None:
                    pause = refusal.wait
            await asyncio.sleep(pause)
        return await self._post_once(path, body)

    async def _post_once(self, path: str, body: Json) -> Json:
        options: openai.RequestOptions = {"headers": self._azure_headers()}
        try:
            # `chat.completions.create` would spend milliseconds of our one thread on each message.
            answer = parse_or_text(await self.client.post(path, body=body, cast_to=str, options=options))
            refusal = refusal_in(200, answer, {})
        except openai.APIStatusError as error:
            answer = parse_or_text(error.response.text)
            refusal = refusal_in(error.status_code, answer, error.response.headers)
        except openai.APIConnectionError as error:
            if _cause_of(error) == "ReadTimeout":
                raise ModelError(f"{self.address} sent no answer within {_LONGEST_WAIT} seconds.") from None
            raise self._unreachable(error) from None
        if refusal is None:
            return answer
        # A placeholder such as "x" is no secret, and replacing it would garble the words that errors are known by.
        if self._api_key and len(self._api_key) >= _SHORTEST_KEY:
            refusal = replace(refusal, message=refusal.message.replace(self._api_key, "[key]"))
        raise refusal

    def _unreachable(self, error: Exception) -> Unusable:
        return Unusable(f"No answer from {self.address} ({error}). Check that the server runs and --base-url is right.")
