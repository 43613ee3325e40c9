"""A world's HTTP API, under `/api/EPISODE/`."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.types import ASGIApp, Receive, Scope, Send

from nextstate.core.errors import NextstateError, SimulatorError
from nextstate.core.types import Action, Delivery, Observation, Tool
from nextstate.http.messages import Request, Response, action_of
from nextstate.http.operations import Api, Operation
from nextstate.http.replies import WITHOUT_BODY, as_reply, response_for
from nextstate.serve.episodes import Episodes, Running
from nextstate.serve.http import LARGEST_REQUEST, failure_response

_ADDRESS = re.compile(r"(/api/([^/~]+)(?:~(-?\d{1,18}))?)(/.*)?", re.S)
_OTHER_ROUTES = re.compile(r"/(health|episode|ws|mcp(/.*)?|\.well-known/.*)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_UNKNOWN_OPERATION = Operation(method="GET", path="/")
_log = logging.getLogger(__name__)


class ApiApp:
    """Serves the API, and passes the server's other routes to `others`.

    It is a plain ASGI application, since a fault needs the connection itself and a framework would hide it.
    """

    def __init__(self, episodes: Episodes, tools: Sequence[Tool], others: ASGIApp) -> None:
        self._episodes = episodes
        self._api = Api(tools)
        self._others = others
        self.latest_failure: str | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_for_api(scope):
            await self._others(scope, receive, send)
            return
        try:
            response, delivery = await self._respond(Incoming(scope, receive))
        except ClientDisconnect:
            return
        except Exception as error:
            # Otherwise uvicorn would send a 500, which the client would take for the API's.
            is_expected = isinstance(error, NextstateError)
            reason = str(error) if is_expected else repr(error)
            _log.warning("Simulator failure, so the episode is invalid: %s", reason, exc_info=not is_expected)
            await self._failure(reason)(scope, receive, send)
        else:
            await _send(response, delivery, send)

    def refusal(self, scope: Scope, status: int, reason: str) -> ASGIApp | None:
        if not _is_for_api(scope):
            return None
        # This application refuses a large body too, and counts that against the episode.
        return self if status == 413 else self._failure(reason)

    def _failure(self, reason: str) -> ASGIApp:
        self.latest_failure = reason
        return failure_response(reason)

    async def _respond(self, incoming: Incoming) -> tuple[Response, Delivery]:
        scope = incoming.scope
        sent_path = scope["raw_path"].decode(errors="replace")
        root_path = "/".join(sent_path.split("/")[: scope["root_path"].count("/") + 1])
        address = _ADDRESS.fullmatch(sent_path.removeprefix(root_path))
        # A client that drops its base URL's path sends `/api/v1/...`, which must not pass for an episode named v1.
        if address is None or address[1] in self._api.prefixes:
            raise SimulatorError("The path has to begin with the base URL's: /api/EPISODE, or /api/EPISODE~SEED.")
        start, key, seed, path = address.groups()
        headers = dict(incoming.headers.items())
        origin = f"{scope['scheme']}://{headers.get('host', '')}"
        own_url = f"{origin}{root_path}{start}"
        rest = path or "/"
        if query := scope["query_string"]:
            rest += f"?{query.decode(errors='replace')}"
        async with self._episodes.using(unquote(key), None if seed is None else int(seed)) as episode:
            with _counting_failures(episode):
                request = Request(incoming.method, origin + rest, headers, await _body_of(incoming))
                action = self._call_for(action_of(request, own_url))
                observation = await episode.environment.step(action)
                return self._response_for(action, observation, replace(request, url=own_url + rest), own_url)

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
            raise NextstateError(f"This is not an HTTP reply: {observation.text[:300]}")
        if delivery.whole_reply:
            request = replace(request, headers={})  # A 304 would have no body to cut.
        response = response_for(reply, self._api.operations.get(action.name, _UNKNOWN_OPERATION), request, own_url)
        return replace(response, headers={**response.headers, "nextstate-source": observation.source}), delivery


def _is_for_api(scope: Scope) -> bool:
    return scope["type"] == "http" and not _OTHER_ROUTES.fullmatch(scope["path"].removeprefix(scope["root_path"]))


@contextlib.contextmanager
def _counting_failures(episode: Running) -> Iterator[None]:
    try:
        yield
    except (SimulatorError, ClientDisconnect):
        raise  # The simulator counts its own failures, and a client may give up.
    except Exception:
        episode.failures += 1
        raise


async def _body_of(incoming: Incoming) -> bytes:
    body = b""
    async for chunk in incoming.stream():
        body += chunk
        if len(body) > LARGEST_REQUEST:
            raise NextstateError(f"A request may have {LARGEST_REQUEST >> 20} MiB at most.")
    return body


async def _send(response: Response, delivery: Delivery, send: Send) -> None:
    if delivery.delay:
        await asyncio.sleep(delivery.delay)
    if delivery.is_dropped:
        await _close_connection(send)
        return
    headers = [
        (name.encode(), _CONTROL.sub(" ", value).strip().encode(errors="replace"))
        for name, value in response.headers.items()
    ]
    if response.status not in WITHOUT_BODY:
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
