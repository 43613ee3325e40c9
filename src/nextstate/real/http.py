"""A real HTTP API as an environment."""

from collections.abc import Mapping, Sequence

import httpx2

from nextstate.core.errors import InputError, NextstateError, NotResetError, SimulatorError, suggest
from nextstate.core.types import Action, Observation, Tool, Turn
from nextstate.http.messages import JSON_TYPE, Request, Response, method_and_path, turn_of
from nextstate.http.operations import Api

_SECONDS_TO_WAIT = 60


async def send(client: httpx2.AsyncClient, request: Request) -> Response:
    """Sends one request. It follows no redirect, so it reaches no other address."""
    try:
        response = await client.request(request.method, request.url, headers=request.headers, content=request.body)
    except httpx2.HTTPError as error:
        address = httpx2.URL(request.url).netloc.decode()
        raise NextstateError(f"{address} did not answer ({error!r}). Check that it runs.") from error
    return Response(response.status_code, dict(response.headers), response.content)


def new_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(timeout=_SECONDS_TO_WAIT, follow_redirects=False)


class HttpEnvironment:
    """Sends each call as the request of its operation. A reset does not reset the system behind it."""

    def __init__(self, base_url: str, tools: Sequence[Tool], headers: Mapping[str, str] | None = None) -> None:
        if not base_url.startswith(("http://", "https://")):
            raise InputError(f'"{base_url}" is not a URL. For an HTTP API, --real takes its base URL.')
        self._api = Api(tools)
        self._root = self._api.root_of(base_url)
        self._headers = {"accept": JSON_TYPE} | {name.lower(): value for name, value in (headers or {}).items()}
        self._client: httpx2.AsyncClient | None = None
        self.tools: Sequence[Tool] = list(self._api.tools.values())
        self.requests: list[Turn] = []
        """This episode's requests as they were recorded, which show how the responses are written."""

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        self._client = new_client()
        self.requests = []
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._client is None:
            raise NotResetError
        if method_and_path(action):
            raise SimulatorError(f"{action.name} is not sent, since the world has no such operation. Record it first.")
        if action.name not in self._api.tools:
            hint = suggest(action.name, self._api.tools)
            return Observation(f'Error: unknown operation "{action.name}". {hint}', is_error=True)
        try:
            request = self._api.request_for(action, self._root)
        except InputError as error:
            return Observation(f"Error: {error}", is_error=True)
        request = Request(request.method, request.url, {**request.headers, **self._headers}, request.body)
        recorded = turn_of(request, await send(self._client, request), self._root)
        self.requests.append(recorded)
        return self._api.turn_for(recorded).observation

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
        self._client = None
