"""How many turns a world got exact, got wrong and left unanswered, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from nextstate.evaluate.statistics import estimate
from nextstate.view.charts import shares_bar
from nextstate.view.library import Library
from nextstate.view.sections import Cell, Links, Section, fraction
from nextstate.view.steps import OUTCOMES, reason_of

_MISSES = {
    "wrong": "Wrong replies",
    "failed": "Turns on which the simulator or the program failed",
    "unanswered": "Unanswered turns",
}
_WHAT_WAS_SCORED = {
    "world": "These are the world's own recordings, with no model. None recalls itself, but the rules were "
    "learned from them. For a figure on new logs, use `nextstate eval`.",
    "check": "No model was asked, and no recorded reply was recalled.",
    "explore": "Most of these calls were steered to what the world did not know yet.",
}
Counts = Counter[str]
"""The number of turns with each outcome."""


def counts_by(library: Library, field: str) -> dict[str, Counts]:
    """Counts the scored turns for each value of a field of `TurnSummary`."""
    counts: dict[str, Counts] = defaultdict(Counter)
    for entry in library.entries:
        for turn in entry.turns:
            if turn.outcome:
                counts[getattr(turn, field)][turn.outcome] += 1
    return counts


def outcome_headings(library: Library) -> list[str]:
    """The column of failures is there only if there are any."""
    has_failures = "failed" in counts_by(library, "outcome")
    return [outcome for outcome in OUTCOMES if outcome != "failed" or has_failures]


def outcome_cells(counts: Counts, headings: list[str], links: Links | None, **filters: str) -> list[Cell]:
    cells = [fraction(counts[outcome], counts.total(), links, **filters, outcome=outcome) for outcome in headings]
    if counts.total():
        cells[0] = cells[0]._replace(bar=shares_bar({outcome: counts[outcome] for outcome in headings}))
    return cells


def most_missed_first(counts: Mapping[str, Counts]) -> list[str]:
    """Sorts by the number of misses. By their share, a tool with a single turn would come first."""

    def misses(name: str) -> tuple[int, int, str]:
        return counts[name]["exact"] - counts[name].total(), -counts[name]["wrong"], name

    return sorted(counts, key=misses)


def overall(library: Library, links: Links) -> Section:
    headings = outcome_headings(library)
    by_domain: dict[str, Counts] = defaultdict(Counter)
    scores = []
    for entry in library.entries:
        outcomes = [turn.outcome for turn in entry.turns if turn.outcome]
        by_domain[entry.facet("domain")].update(outcomes)
        scores += [(entry.number, outcome == "exact") for outcome in outcomes]
    total = sum(by_domain.values(), Counts())
    rows = [[Cell("all turns"), *outcome_cells(total, headings, links)]]
    if baseline := library.results.get("replay"):
        wrong, unanswered = baseline["answered"] - baseline["exact"], baseline["turns"] - baseline["answered"]
        counts = Counter(exact=baseline["exact"], wrong=wrong, unanswered=unanswered)
        rows.append([Cell("lookup baseline"), *outcome_cells(counts, headings, None)])
    if len(by_domain) > 1:
        for domain, counts in sorted(by_domain.items()):
            rows.append([Cell(f"domain: {domain}"), *outcome_cells(counts, headings, links, domain=domain)])
    for source, counts in sorted(counts_by(library, "source").items()):
        if source:
            rows.append([Cell(f"source: {source}"), *outcome_cells(counts, headings, links, source=source)])
    note = f"Exact, with its 95% interval: {estimate(scores)}. {_WHAT_WAS_SCORED.get(library.kind, '')}"
    return Section("Replies", note, ["", *headings], rows)


def tool_cell(library: Library, links: Links, tool: str) -> Cell:
    has_a_page = library.world is not None and tool in library.world.bound_spec.tools
    return Cell(tool, links.tool(tool) if has_a_page else links.episodes(tool=tool))


def by_tool(library: Library, links: Links) -> Section:
    headings = outcome_headings(library)
    counts = counts_by(library, "tool")
    rows = [
        [tool_cell(library, links, tool), *outcome_cells(counts[tool], headings, links, tool=tool)]
        for tool in most_missed_first(counts)
    ]
    return Section("Replies, by tool", "The tool with the most misses comes first.", ["tool", *headings], rows)


def misses(library: Library, links: Links, only_tool: str = "") -> Iterator[Section]:
    """Yields the turns that are not exact, grouped by their tool and their reason."""
    groups: dict[tuple[str, str, str], list[tuple[int, int]]] = defaultdict(list)
    for entry in library.entries:
        for number, turn in enumerate(entry.turns, 1):
            if turn.outcome in _MISSES and only_tool in ("", turn.tool):
                groups[turn.outcome, turn.tool, turn.reason].append((entry.number, number))
    totals = counts_by(library, "tool")
    rows = defaultdict(list)
    for (outcome, tool, reason), places in sorted(groups.items(), key=lambda group: -len(group[1])):
        episode, number = places[0]
        in_full = reason_of(library.entries[episode - 1].load()["steps"][number - 1])
        count = fraction(len(places), totals[tool].total(), links, tool=tool, outcome=outcome, reason=reason)
        rows[outcome].append([Cell(in_full, links.episode(episode, number)), tool_cell(library, links, tool), count])
    for outcome, title in _MISSES.items():
        if rows[outcome]:
            yield Section(title, "A reason opens at its first turn.", ["reason", "tool", "turns"], rows[outcome])
