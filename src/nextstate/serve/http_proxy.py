"""A reverse proxy that records the requests to a real HTTP API."""

import asyncio
import time
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import httpx2
from starlette.requests import Request as Incoming
from starlette.responses import JSONResponse
from starlette.responses import Response as Outgoing
from starlette.types import Receive, Scope, Send

from nextstate.core.errors import InputError
from nextstate.core.types import Trajectory, Turn
from nextstate.http.messages import Request, Response, turn_of
from nextstate.real.http import new_client
from nextstate.real.recorder import Recorder
from nextstate.serve.http import LOOPBACK, address, listen, run_server
from nextstate.traces.formats.http_logs import is_api_call

# Without a condition, the server sends a whole reply to record, and not "304 Not Modified".
_NOT_FORWARDED = ("host", "connection", "content-length", "accept-encoding", "if-none-match", "if-modified-since")
_NOT_RETURNED = (
    "connection",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "keep-alive",
    "date",
    "server",
)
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
        self._next_save = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            outgoing = await self._forward(Incoming(scope, receive))
            await outgoing(scope, receive, send)

    async def _forward(self, incoming: Incoming) -> Outgoing:
        url = self._base_url + incoming.scope["raw_path"].decode()
        if incoming.url.query:
            url += f"?{incoming.url.query}"
        headers = {name: value for name, value in incoming.headers.items() if name not in _NOT_FORWARDED}
        request = Request(incoming.method, url, headers | self._headers, await incoming.body())
        self._client.cookies.clear()  # Cookies are the client's to keep.
        try:
            answer = await self._client.request(request.method, url, headers=request.headers, content=request.body)
        except httpx2.HTTPError as error:
            return JSONResponse({"error": f"nextstate: the API did not answer ({error!r})."}, 502)
        response = Response(answer.status_code, dict(answer.headers), answer.content)
        if is_api_call(request, response):
            self._turns.append(turn_of(request, response))
            self.save_if_due()

        # Links point at the proxy, so that a client which follows them is recorded too.
        own_url = str(incoming.base_url).rstrip("/")
        body = answer.content
        if "json" in answer.headers.get("content-type", ""):
            body = body.replace(self._base_url.encode(), own_url.encode())
        outgoing = Outgoing(body, answer.status_code)
        for name, value in answer.headers.multi_items():
            if name == "location" and value.startswith("/"):
                value = value.removeprefix(urlsplit(self._base_url).path)
            if name not in _NOT_RETURNED:
                outgoing.headers.append(name, value.replace(self._base_url, own_url))
        return outgoing

    def save_if_due(self) -> None:
        """Saves after every request while that is quick. A long run is saved less often."""
        started = time.monotonic()
        if started >= self._next_save:
            self.save()
            took = time.monotonic() - started
            self._next_save = started + took / _SHARE_OF_TIME_FOR_SAVING if took > _ALWAYS_WORTH_SAVING else 0

    def save(self) -> None:
        self._recorder.save(Trajectory(tuple(self._turns)))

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
