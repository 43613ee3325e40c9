"""The report of a run, a world or a data set. Each of its counts links to the episodes behind it."""

from collections import Counter
from collections.abc import Iterator

from nextstate.core.nouns import counted
from nextstate.view.library import Library
from nextstate.view.reports import checks, fidelity, stress, tables, tools, training, transfer
from nextstate.view.sections import Cell, Links, Section, facts, fraction

_TITLES = {
    "eval": "The simulator against real logs",
    "check": "The world's rules and program against recordings",
    "explore": "The world against the real system",
    "transfer": "Agents in the simulator and for real",
    "train": "Training",
}
_SETTINGS = {
    "world": "world",
    "logs": "logs",
    "real": "real system",
    "model": "world model",
    "plain": "plain",
    "free_running": "free-running",
    "only": "scored only",
}


def report_title(library: Library) -> str:
    if library.kind == "stress":
        return f"Stress test of {library.options.get('agent') or library.options.get('command') or 'an agent'}"
    return _TITLES.get(library.kind, f"{library.kind.capitalize()}: {library.path.resolve().name}")


def report_sections(library: Library, links: Links) -> Iterator[Section]:
    if settings := _settings(library):
        yield facts("", settings)
    if library.kind == "stress":
        yield from stress.sections(library, links)
    elif any("agent" in entry.report_fields for entry in library.entries):
        yield from transfer.sections(library, links)
    elif library.kind == "world":
        yield from _world(library, links)
    elif library.is_scored:
        yield from checks.conclusions(library, links)
        yield fidelity.overall(library, links)
        yield fidelity.by_tool(library, links)
        yield from fidelity.misses(library, links)
    elif library.entries:
        yield _contents(library, links)
    if library.kind == "train":
        yield from training.sections(library)


def _settings(library: Library) -> dict[str, object]:
    settings: dict[str, object] = {}
    for option, name in _SETTINGS.items():
        value = library.options.get(option)
        settings[name] = ", ".join(map(str, value)) if isinstance(value, list) else "yes" if value is True else value
    if library.kind == "train":
        configuration = library.header["configuration"]
        settings |= {name: configuration[name] for name in ("model", "data") if name in configuration}
    return {name: value for name, value in settings.items() if value}


def _world(library: Library, links: Links) -> Iterator[Section]:
    if library.world:
        yield tools.overview(library, links)
        yield from tables.overview(library, links)
    if library.is_scored:
        yield from checks.conclusions(library, links)
        yield fidelity.overall(library, links)
        yield from fidelity.misses(library, links)
    elif library.entries:
        yield _contents(library, links)


def _contents(library: Library, links: Links) -> Section:
    calls = Counter(turn.tool for entry in library.entries for turn in entry.turns)
    episodes = Counter(tool for entry in library.entries for tool in {turn.tool for turn in entry.turns})
    rows = []
    for tool, count in calls.most_common():
        in_episodes = fraction(episodes[tool], len(library.entries))
        rows.append([Cell(tool, links.episodes(tool=tool)), fraction(count, calls.total()), in_episodes])
    domains = ", ".join(sorted({entry.facet("domain") for entry in library.entries}))
    note = f"{counted(calls.total(), 'turn')} in {counted(len(library.entries), 'episode')}. Domain: {domains}."
    return Section("Recordings", note, ["tool", "turns", "episodes"], rows)
