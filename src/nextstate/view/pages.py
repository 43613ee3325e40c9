"""Fills the templates: as pages that link to each other, or as one file that holds them all."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import jinja2

from nextstate.core.errors import InputError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Turn
from nextstate.core.values import compact, same_reply
from nextstate.models.privacy import keeps_personal_data
from nextstate.traces.personal import Anonymizer
from nextstate.view.changes import StateChange, state_changes
from nextstate.view.library import Episode, EpisodeEntry, Library, entry_of
from nextstate.view.observations import differences, drawn, pretty
from nextstate.view.reports import Section, sections

PAGE_SIZE = 50
_SAVED_FOR_A_LINK = 5
_MOST_SAVED = 300


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.globals |= {function.__name__: function for function in (compact, differences, drawn, pretty, same_reply)}
    return templates


def render(name: str, library: Library, **values: Json) -> bytes:
    return _templates().get_template(f"{name}.html").render(library=library, **values).encode(errors="replace")


def list_address(**filters: object) -> str:
    return f"/episodes?{urlencode(filters)}"


def _true_turn(step: Json) -> Turn | None:
    """Returns what really happened at a step, or None if a fault stopped the call."""
    if "truth" in step:
        return Turn.from_json(step["truth"]) if step["truth"] else None
    return Turn.from_json(step | {"observation": step.get("real") or step["observation"]})


def episode_view(library: Library, episode: Episode, scenario: Scenario | None = None) -> dict[str, Json]:
    """Returns everything that the templates need to show an episode."""
    scenario = scenario or library.scenario(episode)
    changes: Sequence[Sequence[StateChange]] = ()
    if library.world:
        # The world may have changed since the run, or lost a file.
        with contextlib.suppress(InputError):
            turns = [_true_turn(step) for step in episode["steps"]]
            changes = list(state_changes(library.world, scenario, episode["start"], turns))
    domain = episode.get("domain") or (library.world.spec.domain if library.world else "mcp")
    rules = [rule.label for rule in scenario.faults]
    return {"episode": episode, "changes": changes, "domain": domain, "rules": rules}


def _without_personal_data(
    anonymizer: Anonymizer, library: Library, report: list[Section], views: dict[int, dict[str, Json]]
) -> tuple[Library, list[Section], dict[int, dict[str, Json]]]:
    if library.world:
        library.world.study(anonymizer)
    for view in views.values():
        anonymizer.study_text(compact(view["episode"]))
    hide = anonymizer.apply_to_value
    hidden_report = []
    for section in report:
        note = hide(section.note)
        rows = [[cell._replace(text=hide(cell.text)) for cell in row] for row in section.rows]
        hidden_report.append(section._replace(note=note, rows=rows))
    entries = list(library.entries)
    hidden_views = {}
    for number, view in views.items():
        changes = [[StateChange(*hide(list(change))) for change in step] for step in view["changes"]]
        episode = hide(json.loads(json.dumps(view["episode"])))
        hidden_views[number] = view | {"episode": episode, "changes": changes}
        entries[number - 1] = entry_of(number, episode, entries[number - 1].load)
    return replace(library, entries=entries), hidden_report, hidden_views


def _numbers_to_save(lists: Iterable[Sequence[EpisodeEntry]]) -> list[int]:
    """Takes the first episode of every list, then the second, and so on, so that the limit cuts the lists evenly."""
    rounds = itertools.zip_longest(*(entries[:_SAVED_FOR_A_LINK] for entries in lists))
    numbers = dict.fromkeys(entry.number for entries in rounds for entry in entries if entry)
    return sorted(list(numbers)[:_MOST_SAVED])


def saved_report(library: Library) -> bytes:
    """Returns the report as one HTML file, with a few episodes behind each of its links, the failures first."""
    lists: dict[str, tuple[Mapping[str, str], list[EpisodeEntry]]] = {}

    def link(**filters: str) -> str:
        key = urlencode(filters)
        if key not in lists:
            lists[key] = filters, sorted(library.matching(filters), key=lambda entry: entry.is_good)
        return f"#list-{list(lists).index(key)}"

    report = list(sections(library, link))
    link()  # The template expects the last list to be the unfiltered one.
    numbers = _numbers_to_save(entries for _, entries in lists.values())
    views = {number: episode_view(library, library.entries[number - 1].load()) for number in numbers}
    if not keeps_personal_data():
        anonymizer = Anonymizer(is_thorough=True)
        library, report, views = _without_personal_data(anonymizer, library, report, views)
        lists = {key: (anonymizer.apply_to_value(filters), entries) for key, (filters, entries) in lists.items()}
    saved_lists = []
    for filters, entries in lists.values():
        saved = [library.entries[entry.number - 1] for entry in entries if entry.number in views]
        saved_lists.append((filters, len(entries), saved[:PAGE_SIZE]))
    return render("saved", library, sections=report, lists=saved_lists, views=views, is_file=True)
