"""A report as one HTML file, with the pages and the episodes that it links to."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import compact
from nextstate.models.privacy import keeps_personal_data
from nextstate.traces.personal import Anonymizer
from nextstate.view.entries import Match, entry_of
from nextstate.view.episodes import completed
from nextstate.view.library import Library
from nextstate.view.pages import render
from nextstate.view.reports import report_sections, report_title
from nextstate.view.reports.tables import Table, records_section, tables_of
from nextstate.view.reports.tools import tool_sections
from nextstate.view.sections import Links, Section
from nextstate.view.steps import Episode

MOST_FAILURES = 300
MOST_OTHERS = 50
_RECORDS_SAVED = 20
_FROM_THE_LOG = ("arguments", "structured", "blocks")


class _SavedLinks(Links):
    """Gives addresses inside the file, and notes what the file has to hold. An address holds no name from a log."""

    def __init__(self) -> None:
        self.lists: list[dict[str, str]] = [{}]
        self.examples: set[int] = set()
        self.tools: list[str] = []
        self.tables: list[str] = []

    def episodes(self, **filters: str) -> str:
        return f"#list-{_position_in(self.lists, filters)}"

    def episode(self, number: int, turn: int = 0) -> str:
        if len(self.examples) >= MOST_FAILURES and number not in self.examples:
            return ""
        self.examples.add(number)
        return _address(number, turn)

    def tool(self, name: str) -> str:
        return f"#tool-{_position_in(self.tools, name)}"

    def table(self, name: str) -> str:
        return f"#table-{_position_in(self.tables, name)}"


def _position_in(items: list[Json], item: Json) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _address(number: int, turn: int) -> str:
    return f"#episode-{number}-turn-{turn}" if turn else f"#episode-{number}"


class _Page(NamedTuple):
    id: str
    title: str
    sections: Sequence[Section]


class _List(NamedTuple):
    filters: Mapping[str, str]
    total: int
    matches: Sequence[Match]


def saved_report(library: Library) -> bytes:
    """Returns the file. Personal data is replaced in it, unless the user has asked to keep that."""
    links = _SavedLinks()
    pages = [_Page("report", report_title(library), list(report_sections(library, links)))]
    for index, name in enumerate(links.tools):
        pages.append(_Page(f"tool-{index}", name, list(tool_sections(library, links, name, is_saved=True))))
    lists = [sorted(library.matching(filters), key=lambda found: found.entry.rank) for filters in links.lists]
    numbers = _numbers_to_save(library, lists, links.examples)
    episodes = {number: completed(library, library.entries[number - 1].load()) for number in numbers}

    hide = _anonymizer(library, episodes.values())
    pages = [_Page(id, hide(title), [section.rewritten(hide) for section in parts]) for id, title, parts in pages]
    tables = tables_of(library.world) if library.world and links.tables else {}
    pages += [_table_page(f"table-{index}", tables[name], hide) for index, name in enumerate(links.tables)]
    episodes = {number: _hidden(episode, hide) for number, episode in episodes.items()}
    entries = {number: entry_of(number, episode, episode.copy) for number, episode in episodes.items()}
    saved_lists = []
    for filters, matches in zip(links.lists, lists, strict=True):
        saved = [Match(entries[entry.number], turn) for entry, turn in matches if entry.number in entries]
        saved_lists.append(_List(_hidden(filters, hide), len(matches), saved))
    return render(
        "saved",
        library,
        is_file=True,
        notices=hide(library.notices),
        pages=pages,
        lists=saved_lists,
        entries=entries,
        episodes=episodes,
        address=_address,
    )


def _numbers_to_save(library: Library, lists: Sequence[Sequence[Match]], examples: set[int]) -> list[int]:
    """Chooses every failure up to the limit, and some other episodes.

    It takes the first episode of every list, then the second, and so on, so that the limits cut the lists evenly.
    """
    rounds = itertools.zip_longest(*lists)
    in_turn = [found.entry.number for matches in rounds for found in matches if found]
    failures, others = [], []
    for number in dict.fromkeys([*sorted(examples), *in_turn]):
        if library.entries[number - 1].is_a_failure or number in examples:
            failures.append(number)
        else:
            others.append(number)
    return sorted([*failures[:MOST_FAILURES], *others[:MOST_OTHERS]])


def _anonymizer(library: Library, episodes: Iterable[Episode]) -> Callable[[Json], Json]:
    """Returns the function that replaces the personal data in any JSON value."""
    if keeps_personal_data():
        return lambda value: value
    anonymizer = Anonymizer(is_thorough=True)
    if library.world:
        library.world.study(anonymizer)
    for episode in episodes:
        anonymizer.study_text(compact(episode))
    anonymizer.study_text(compact(library.results))
    return anonymizer.apply_to_value


def _hidden(value: Json, hide: Callable[[Json], Json]) -> Json:
    """Replaces the personal data in a part of an episode, and leaves the episode's own keys and numbers alone.

    Otherwise a display name such as "Error report" would change the key `is_error`.
    """
    if isinstance(value, dict):
        return {key: hide(item) if key in _FROM_THE_LOG else _hidden(item, hide) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, hide) for item in value]
    return hide(value) if isinstance(value, str) else value


def _table_page(id: str, table: Table, hide: Callable[[Json], Json]) -> _Page:
    """The records are anonymized whole, since a value's column helps to tell whether it is personal."""
    records = table.records[:_RECORDS_SAVED]
    remark = f"This file has the first {len(records)}. For the rest, use `nextstate view`."
    section = records_section(table, hide(records), remark if len(records) < len(table.records) else "")
    return _Page(id, table.name, [section])
