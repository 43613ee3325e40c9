"""A world's HTTP API, under `/api/EPISODE/`."""

import asyncio
import logging
import re
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request as Incoming
from starlette.types import Receive, Scope, Send

from nextstate.core.errors import SimulatorError
from nextstate.core.types import Action, Delivery, Observation, Tool
from nextstate.core.values import compact
from nextstate.http.messages import JSON_TYPE, Request, Response, action_of
from nextstate.http.operations import Api, Operation
from nextstate.http.replies import as_reply, response_for
from nextstate.serve.episodes import Episodes, Expired, Overloaded
from nextstate.serve.http import LARGEST_REQUEST

PREFIX = "/api/"
FAILURE_STATUS = 599
"""No API sends this status, so a failure of the simulator cannot be taken for the API's own reply."""

_ADDRESS = re.compile(r"(/api/([^/~]+)(?:~(-?\d{1,18}))?)(/.*)?", re.S)
_UNKNOWN_OPERATION = Operation(method="GET", path="/")
_log = logging.getLogger(__name__)


class ApiApp:
    """A plain ASGI application, since a fault needs the connection itself and a framework would hide it."""

    def __init__(self, episodes: Episodes, tools: Sequence[Tool]) -> None:
        self._episodes = episodes
        self._api = Api(tools)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Incoming(scope, receive)
        body = b""
        async for chunk in incoming.stream():
            body += chunk
            if len(body) > LARGEST_REQUEST:
                await _send(_failure(f"A request may have {LARGEST_REQUEST >> 20} MiB at most."), Delivery(), send)
                return
        response, delivery = await self._respond(incoming, body)
        await _send(response, delivery, send)

    async def _respond(self, incoming: Incoming, body: bytes) -> tuple[Response, Delivery]:
        root_path = incoming.scope.get("root_path", "")
        address = _ADDRESS.fullmatch(incoming.scope["raw_path"].decode(errors="replace").removeprefix(root_path))
        if address is None:
            return _failure("The base URL is /api/EPISODE, or /api/EPISODE~SEED."), Delivery()
        start, key, seed, path = address.groups()
        headers = dict(incoming.headers)
        origin = f"{incoming.scope['scheme']}://{headers.get('host', '')}"
        own_url = f"{origin}{root_path}{start}"
        query = incoming.scope["query_string"].decode(errors="replace")
        rest = f"{path or '/'}?{query}" if query else path or "/"
        action = self._call_for(action_of(Request(incoming.method, origin + rest, headers, body), own_url))
        try:
            async with self._episodes.using(key, None if seed is None else int(seed)) as episode:
                observation = await episode.environment.step(action)
        except SimulatorError as error:
            _log.warning("Simulator failure, so the episode is invalid: %s", error)
            return _failure(str(error)), Delivery()
        except (Overloaded, Expired) as error:
            return _failure(str(error)), Delivery()
        return self._response_for(action, observation, Request(incoming.method, own_url + rest, headers), own_url)

    def _call_for(self, recorded: Action) -> Action:
        action = self._api.call_for(recorded)
        if action is recorded and recorded.name.startswith("HEAD "):
            as_get = Action(recorded.name.replace("HEAD", "GET", 1), recorded.arguments)
            return self._api.call_for(as_get)
        return action

    def _response_for(
        self, action: Action, observation: Observation, request: Request, own_url: str
    ) -> tuple[Response, Delivery]:
        delivery = observation.delivery or Delivery()
        reply = as_reply(delivery.whole_reply or observation.text)
        if reply is None:
            return _failure(f"This is not an HTTP reply: {observation.text[:300]}"), Delivery()
        response = response_for(reply, self._api.operations.get(action.name, _UNKNOWN_OPERATION), request, own_url)
        return Response(
            response.status, {**response.headers, "nextstate-source": observation.source}, response.body
        ), delivery


def _failure(reason: str) -> Response:
    headers = {"content-type": JSON_TYPE, "nextstate-failure": "true"}
    return Response(FAILURE_STATUS, headers, compact({"simulator_failure": reason}).encode())


async def _send(response: Response, delivery: Delivery, send: Send) -> None:
    if delivery.delay:
        await asyncio.sleep(delivery.delay)
    if delivery.is_dropped:
        await _close_connection(send)
        return
    headers = [(name.encode(), re.sub(r"[\r\n\0]", " ", value).encode()) for name, value in response.headers.items()]
    if response.status not in (204, 304):
        headers.append((b"content-length", b"%d" % len(response.body)))
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    if delivery.whole_reply and response.body:
        kept = min(delivery.bytes_sent or len(response.body) // 2, len(response.body) - 1)
        await send({"type": "http.response.body", "body": response.body[:kept], "more_body": True})
        await _close_connection(send)
    else:
        await send({"type": "http.response.body", "body": response.body})


async def _close_connection(send: Any) -> None:
    """ASGI has no message for this. uvicorn's `send` is a method of the object that holds the connection."""
    cycle = send.__self__
    cycle.disconnected = True  # Otherwise uvicorn reports the missing response as an error of ours.
    cycle.transport.close()
