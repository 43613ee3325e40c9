"""The viewer's routes."""

import functools
import math
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from nextstate.core.errors import InputError, NextstateError
from nextstate.core.types import Json
from nextstate.faults.catalogue import kinds_of
from nextstate.view.library import EpisodeEntry, Library
from nextstate.view.pages import PAGE_SIZE, episode_view, list_address, render, saved_report
from nextstate.view.playground import Playground
from nextstate.view.reports import sections

_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
}
Handler = Callable[[Request], Awaitable[Response]]


def _integer(text: str | None, default: int = 0) -> int:
    try:
        return int(text or default)
    except ValueError:
        raise InputError(f'"{text}" is not a whole number.') from None


class Viewer:
    def __init__(self, library: Library, playground: Playground | None) -> None:
        self._library = library
        self._playground = playground
        self._sections = functools.cache(lambda: list(sections(library, list_address)))

    def app(self) -> Starlette:
        routes = [
            ("/", self._report),
            ("/report.html", self._saved_report),
            ("/episodes", self._list),
            ("/episodes/{number:int}", self._episode),
        ]
        if self._playground:
            routes += [("/play", self._start), ("/play/{number:int}", self._play)]
        return Starlette(
            routes=[Route(path, self._with_error_page(handler), methods=["GET", "POST"]) for path, handler in routes]
        )

    def _page(self, name: str, status: int = 200, **values: Json) -> Response:
        return HTMLResponse(render(name, self._library, can_play=bool(self._playground), **values), status, _HEADERS)

    def _with_error_page(self, handler: Handler) -> Handler:
        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except NextstateError as error:
                return self._page("base", 400, problem=str(error))

        return handle

    async def _report(self, request: Request) -> Response:
        return self._page("report", sections=self._sections())

    async def _saved_report(self, request: Request) -> Response:
        return HTMLResponse(
            saved_report(self._library), headers={"Content-Disposition": 'attachment; filename="report.html"'}
        )

    async def _list(self, request: Request) -> Response:
        filters = {name: value for name, value in request.query_params.items() if value and name != "page"}
        matching = self._library.matching(filters)
        pages = max(math.ceil(len(matching) / PAGE_SIZE), 1)
        page = min(max(_integer(request.query_params.get("page"), 1), 1), pages)
        entries = matching[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        address = list_address(**filters)
        return self._page(
            "list", filters=filters, count=len(matching), entries=entries, page=page, pages=pages, address=address
        )

    def _entry(self, number: int) -> EpisodeEntry:
        if not 1 <= number <= len(self._library.entries):
            raise InputError(f"There is no episode {number}.")
        return self._library.entries[number - 1]

    async def _episode(self, request: Request) -> Response:
        entry = self._entry(request.path_params["number"])
        return self._page("episode", entry=entry, view=episode_view(self._library, entry.load()))

    async def _form(self, request: Request) -> dict[str, str]:
        return dict(parse_qsl((await request.body()).decode(errors="replace")))

    async def _start(self, request: Request) -> Response:
        assert self._playground
        if request.method == "GET":
            return self._page("start")
        form = await self._form(request)
        # The form either names an episode to fork, or gives the scenario and seed of a new one.
        episode: Json = self._entry(_integer(form["episode"])).load() if "episode" in form else form | {"steps": []}
        scenario = self._library.scenario(episode)
        actions = [step["action"] for step in episode["steps"][: _integer(form.get("turn"))]]
        number = await self._playground.start(scenario, _integer(str(episode.get("seed", 0))), actions)
        return RedirectResponse(f"/play/{number}", 303)

    async def _play(self, request: Request) -> Response:
        assert self._playground and self._library.world
        number = request.path_params["number"]
        form = await self._form(request)
        position = self._playground[number]
        problem = ""
        try:
            if "name" in form:
                next_number = await self._playground.act(number, form["name"], form.get("arguments", ""))
                return RedirectResponse(f"/play/{next_number}", 303)
            if "kind" in form:
                rule: dict[str, Json] = {name: form[name] for name in ("kind", "tool", "times", "text") if name in form}
                return RedirectResponse(f"/play/{self._playground.switch_on(number, rule)}", 303)
        except NextstateError as error:
            problem = str(error)
        kinds = kinds_of(self._library.world.spec.fault_domain)
        view = episode_view(self._library, position.episode, position.scenario)
        return self._page(
            "play", 400 if problem else 200, view=view, position=position, form=form, kinds=kinds, problem=problem
        )
