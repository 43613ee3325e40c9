"""Fills the templates: as pages that link to each other, or as one file that holds them all."""

import contextlib
import functools
import itertools
import json
from collections.abc import Mapping, Sequence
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

PAGE_SIZE, _SAVED_FOR_A_MARK, _MOST_SAVED = 50, 5, 300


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


def turns_of(episode: Episode) -> list[Turn | None]:
    """What really happened at each step."""
    steps = episode["steps"]
    true = (
        step["truth"] if "truth" in step else step | {"observation": step.get("real") or step["observation"]}
        for step in steps
    )
    return [Turn.from_json(turn) if turn else None for turn in true]


def shown(library: Library, episode: Episode, scenario: Scenario | None = None) -> dict[str, Json]:
    """What the template needs beside the episode."""
    scenario = scenario or library.scenario(episode)
    changes: Sequence[Sequence[StateChange]] = ()
    # The world may have changed since the run, or lost a file.
    with contextlib.suppress(InputError):
        changes = (
            list(state_changes(library.world, scenario, episode["start"], turns_of(episode))) if library.world else ()
        )
    domain = episode.get("domain") or (library.world.spec.domain if library.world else "mcp")
    rules = [rule.label for rule in scenario.faults]
    return {"episode": episode, "changes": changes, "domain": domain, "rules": rules}


def _without_personal_data(
    anonymizer: Anonymizer, library: Library, report: list[Section], episodes: dict[int, dict[str, Json]]
) -> tuple[Library, list[Section], dict[int, dict[str, Json]]]:
    if library.world:
        library.world.study(anonymizer)
    for one in episodes.values():
        anonymizer.study_text(compact(one["episode"]))
    hide = anonymizer.apply_to_value
    report = [
        section._replace(
            note=hide(section.note),
            rows=[[cell._replace(text=hide(cell.text)) for cell in row] for row in section.rows],
        )
        for section in report
    ]
    entries, hidden = list(library.entries), dict[int, dict[str, Json]]()
    for number, one in episodes.items():
        changes = [[StateChange(*hide(list(change))) for change in step] for step in one["changes"]]
        hidden[number] = one | {"episode": hide(json.loads(json.dumps(one["episode"]))), "changes": changes}
        entries[number - 1] = entry_of(number, hidden[number]["episode"], entries[number - 1].load)
    return replace(library, entries=entries), report, hidden


def saved_report(library: Library) -> bytes:
    """The report, and for each of its marks a few episodes, the failures first."""
    lists: dict[str, tuple[Mapping[str, str], list[EpisodeEntry]]] = {}

    def link(**filters: str) -> str:
        if (key := urlencode(filters)) not in lists:
            lists[key] = filters, sorted(library.matching(filters), key=lambda entry: entry.is_good)
        return f"#list-{[*lists].index(key)}"

    report = list(sections(library, link))
    link()
    rounds = itertools.zip_longest(*(entries[:_SAVED_FOR_A_MARK] for _, entries in lists.values()))
    numbers = [*dict.fromkeys(entry.number for entries in rounds for entry in entries if entry)][:_MOST_SAVED]
    episodes = {number: shown(library, library.entries[number - 1].load()) for number in sorted(numbers)}
    if not keeps_personal_data():
        anonymizer = Anonymizer(is_thorough=True)
        library, report, episodes = _without_personal_data(anonymizer, library, report, episodes)
        lists = {key: (anonymizer.apply_to_value(filters), own) for key, (filters, own) in lists.items()}
    listed = [
        (
            filters,
            len(own),
            [library.entries[entry.number - 1] for entry in own if entry.number in episodes][:PAGE_SIZE],
        )
        for filters, own in lists.values()
    ]
    return render("saved", library, sections=report, lists=listed, episodes=episodes, is_file=True)
