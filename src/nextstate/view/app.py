"""The viewer's routes."""

import functools
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from nextstate.core.errors import InputError, NextstateError, suggest
from nextstate.core.types import Json
from nextstate.core.values import compact
from nextstate.faults.catalogue import kinds_of
from nextstate.sim.world import World
from nextstate.view.entries import EpisodeEntry
from nextstate.view.episodes import completed
from nextstate.view.library import Library
from nextstate.view.pages import render
from nextstate.view.playground import Playground
from nextstate.view.reports import report_sections, report_title, tables, tools
from nextstate.view.saved import saved_report
from nextstate.view.sections import Links

_PAGE_SIZE = 50
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
}
_NO_WORLD = "This needs a world. Start the viewer again with --world WORLD."
Handler = Callable[[Request], Awaitable[Response]]


def _integer(text: str | None, default: int = 0) -> int:
    try:
        return int(text or default)
    except ValueError:
        raise InputError(f'"{text}" is not a whole number.') from None


def _filters(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.query_params.items() if value and name != "page"}


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


class _Paging(NamedTuple):
    items: Sequence[Json]
    total: int
    page: int
    pages: int
    address: str


def _paging(request: Request, items: Sequence[Json]) -> _Paging:
    pages = max(math.ceil(len(items) / _PAGE_SIZE), 1)
    page = min(max(_integer(request.query_params.get("page"), 1), 1), pages)
    address = f"{request.url.path}?{urlencode(_filters(request))}"
    return _Paging(items[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE], len(items), page, pages, address)


class Viewer:
    def __init__(self, library: Library, playground: Playground | None) -> None:
        self._library = library
        self._given_playground = playground
        self._links = Links()
        self._sections = functools.cache(lambda: list(report_sections(library, self._links)))
        self._tables = functools.cache(lambda: tables.tables_of(self._world))

    def app(self) -> Starlette:
        routes = {
            "/": self._report,
            "/report.html": self._saved_report,
            "/episodes": self._list,
            "/episodes/{number:int}": self._episode,
            "/world": self._world_page,
            "/tool": self._tool,
            "/table": self._table,
            "/play": self._start,
            "/play/{number:int}": self._play,
        }
        return Starlette(
            routes=[Route(path, self._with_error_page(routes[path]), methods=["GET", "POST"]) for path in routes]
        )

    @property
    def _world(self) -> World:
        if self._library.world is None:
            raise InputError(_NO_WORLD)
        return self._library.world

    @property
    def _playground(self) -> Playground:
        if self._given_playground is None:
            raise InputError(_NO_WORLD)
        return self._given_playground

    def _page(self, name: str, status: int = 200, **values: Json) -> Response:
        return HTMLResponse(render(name, self._library, links=self._links, **values), status, _HEADERS)

    def _with_error_page(self, handler: Handler) -> Handler:
        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except NextstateError as error:
                return self._page("base", 400, problem=str(error))

        return handle

    async def _report(self, request: Request) -> Response:
        return self._page("report", title=report_title(self._library), sections=self._sections())

    async def _saved_report(self, request: Request) -> Response:
        return HTMLResponse(
            saved_report(self._library), headers={"Content-Disposition": 'attachment; filename="report.html"'}
        )

    async def _list(self, request: Request) -> Response:
        filters = _filters(request)
        matches = sorted(self._library.matching(filters), key=lambda found: found.entry.rank)
        return self._page("list", filters=filters, paging=_paging(request, matches))

    def _entry(self, number: int) -> EpisodeEntry:
        if not 1 <= number <= len(self._library.entries):
            raise InputError(f"There is no episode {number}.")
        return self._library.entries[number - 1]

    async def _episode(self, request: Request) -> Response:
        entry = self._entry(request.path_params["number"])
        return self._page("episode", entry=entry, episode=completed(self._library, entry.load()))

    async def _world_page(self, request: Request) -> Response:
        title = f"World: {self._world.folder}"
        sections = [tools.overview(self._library, self._links), *tables.overview(self._library, self._links)]
        return self._page("report", title=title, sections=sections)

    async def _tool(self, request: Request) -> Response:
        name, names = request.query_params.get("name", ""), self._world.bound_spec.tools
        if name not in names:
            raise InputError(f'The world has no tool named "{name}". {suggest(name, names)}')
        return self._page("report", title=name, sections=list(tools.tool_sections(self._library, self._links, name)))

    async def _table(self, request: Request) -> Response:
        name, text = request.query_params.get("name", ""), request.query_params.get("text", "")
        table = self._tables().get(name)
        if table is None:
            raise InputError(f'The world has no table named "{name}". {suggest(name, self._tables())}')
        found = [record for record in table.records if text.casefold() in compact([*record.values()]).casefold()]
        paging = _paging(request, found)
        section = tables.records_section(table, list(paging.items), f"{len(found):,} match." if text else "")
        return self._page("table", title=name, text=text, section=section, paging=paging)

    async def _start(self, request: Request) -> Response:
        playground = self._playground
        if request.method == "GET":
            return self._page("start")
        form = await _form(request)
        if "episode" in form:
            episode = self._entry(_integer(form["episode"])).load()
            number = await playground.fork(self._library.scenario_of(episode), episode, _integer(form.get("turn")))
        else:
            scenario = self._library.named_scenario(form.get("scenario", ""))
            number = await playground.start(scenario, _integer(form.get("seed")))
        return RedirectResponse(f"/play/{number}#next-call", 303)

    async def _play(self, request: Request) -> Response:
        number = request.path_params["number"]
        position = self._playground[number]
        form = await _form(request)
        problem = ""
        if form:
            try:
                return RedirectResponse(f"/play/{await self._move(number, form)}#next-call", 303)
            except NextstateError as error:
                problem = str(error)
        call = None
        if "name" in form:
            call = {"name": form["name"], "arguments": form.get("arguments", "")}
        elif action := position.next_call or (position.steps and position.steps[-1]["action"]):
            call = {"name": action["name"], "arguments": compact(action["arguments"])}
        return self._page(
            "play",
            400 if problem else 200,
            episode=completed(self._library, position.episode, position.scenario),
            position=position,
            next_call=call,
            form=form,
            kinds=kinds_of(self._world.spec.fault_domain),
            refusal=problem,
        )

    async def _move(self, number: int, form: dict[str, str]) -> int:
        if "name" in form:
            return await self._playground.act(number, form["name"], form.get("arguments", ""))
        if "turn" in form:
            return self._playground.back(number, _integer(form["turn"]))
        if "off" in form:
            return self._playground.switch_off(number, _integer(form["off"]))
        rule: dict[str, Json] = {name: form[name] for name in ("kind", "tool", "times", "text") if name in form}
        return self._playground.switch_on(number, rule)
