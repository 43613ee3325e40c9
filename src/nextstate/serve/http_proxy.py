"""A reverse proxy that records the requests to a real HTTP API."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import httpx2
from starlette.requests import Request as Incoming
from starlette.responses import Response as Outgoing
from starlette.types import ASGIApp, Receive, Scope, Send

from nextstate.core.errors import InputError
from nextstate.core.types import Trajectory, Turn
from nextstate.http.credentials import credentials_in, redacted
from nextstate.http.messages import Request, Response, turn_of
from nextstate.real.http import new_client
from nextstate.real.recorder import Recorder
from nextstate.serve.http import LOOPBACK, address, failure_response, listen, run_server
from nextstate.traces.formats.http_logs import is_api_call

_OF_ONE_CONNECTION = ("connection", "content-length", "transfer-encoding", "keep-alive")
# Without a condition, the server sends a whole reply to record, and not "304 Not Modified".
_NOT_FORWARDED = (*_OF_ONE_CONNECTION, "host", "accept-encoding", "if-none-match", "if-modified-since")
_NOT_RETURNED = (*_OF_ONE_CONNECTION, "content-encoding", "date")
_SHARE_OF_TIME_FOR_SAVING = 0.2
_ALWAYS_WORTH_SAVING = 0.05


class RecordingProxy:
    def __init__(self, base_url: str, recorder: Recorder, headers: Mapping[str, str]) -> None:
        if not base_url.startswith(("http://", "https://")):
            raise InputError(f'"{base_url}" is not a URL. Give the base URL of the API, such as https://example.com/v1')
        self._base_url = base_url.rstrip("/")
        self._recorder = recorder
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._client = new_client()
        self._turns: list[Turn] = []
        self._credentials: set[str] = set()
        self._unsaved = False
        self._next_save = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            outgoing = await self._forward(Incoming(scope, receive))
            await outgoing(scope, receive, send)

    def refusal(self, scope: Scope, status: int, reason: str) -> ASGIApp:
        return failure_response(reason)

    async def _forward(self, incoming: Incoming) -> Outgoing:
        url = self._base_url + incoming.scope["raw_path"].decode()
        if query := incoming.scope["query_string"]:
            url += f"?{query.decode()}"
        headers = {name: value for name, value in incoming.headers.items() if name not in _NOT_FORWARDED}
        request = Request(incoming.method, url, headers | self._headers, await incoming.body())
        self._client.cookies.clear()  # Cookies are the client's to keep.
        sent = {name.encode(): value.encode("latin-1", "replace") for name, value in request.headers.items()}
        try:
            answer = await self._client.request(request.method, url, headers=sent, content=request.body)
        except httpx2.HTTPError as error:
            return failure_response(f"The API did not answer the proxy ({error!r}).")
        response = Response(answer.status_code, dict(answer.headers), answer.content)
        self._credentials |= credentials_in(url, request.headers)
        if is_api_call(request, response):
            self._turns.append(turn_of(request, response))
            self._unsaved = True
            self.save_if_due()
        return self._pointing_here(answer, str(incoming.base_url).rstrip("/"))

    def _pointing_here(self, answer: httpx2.Response, own_url: str) -> Outgoing:
        """Returns the response with links to the proxy, so that a client which follows them is recorded too."""
        base_path = urlsplit(self._base_url).path
        base_url = re.compile(re.escape(self._base_url.encode()) + rb"(?![\w.:-]*\w)")
        body = answer.content
        if "json" in answer.headers.get("content-type", ""):
            body = base_url.sub(own_url.encode(), body)
        outgoing = Outgoing(body, answer.status_code)
        if answer.request.method == "HEAD":
            del outgoing.headers["content-length"]
        for raw_name, value in answer.headers.raw:
            name = raw_name.decode().lower()
            if name in ("location", "link"):
                value = re.sub(rb"(^|<)%s/" % re.escape(base_path.encode()), rb"\1/", value)
            if name not in _NOT_RETURNED:
                outgoing.raw_headers.append((name.encode(), base_url.sub(own_url.encode(), value)))
        return outgoing

    def save_if_due(self) -> None:
        """Saves after every request while that is quick. A long run is saved less often."""
        started = time.monotonic()
        if self._unsaved and started >= self._next_save:
            self.save()
            took = time.monotonic() - started
            self._next_save = started + took / _SHARE_OF_TIME_FOR_SAVING if took > _ALWAYS_WORTH_SAVING else 0

    def save(self) -> None:
        self._recorder.save(Trajectory(tuple(redacted(self._turns, self._credentials))))
        self._unsaved = False

    async def serve(self, port: int, announce: Callable[[str], None]) -> None:
        async def keep_saving() -> None:
            while True:
                await asyncio.sleep(1)
                self.save_if_due()

        with listen(LOOPBACK, port, None) as listener:
            announce(address(LOOPBACK, listener))
            saving = asyncio.create_task(keep_saving())
            try:
                await run_server(self, listener, None)
            finally:
                saving.cancel()
                self.save()
                await self._client.aclose()
