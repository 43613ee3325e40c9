"""Agents compared with each other, in simulators and for real. `transfer` and the training of agents have it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nextstate.core.nouns import counted
from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate
from nextstate.evaluate.transfer import report, verdict_in_words
from nextstate.view.charts import interval_bar
from nextstate.view.entries import DOUBLED
from nextstate.view.library import Library
from nextstate.view.sections import Cell, Links, Section, fraction


def sections(library: Library, links: Links) -> Iterator[Section]:
    results = report(entry.report_fields for entry in library.entries)
    yield _scores(results, links)
    if any(summary["gap"] for summary in results["agents"].values()):
        yield _gaps(library, results, links)
    by_baseline = defaultdict(list)
    for comparison in results["comparisons"]:
        by_baseline[comparison["against"]].append(comparison)
    for baseline, comparisons in by_baseline.items():
        yield _differences(baseline, comparisons, links)


def _scores(results: Json, links: Links) -> Section:
    rows = []
    for agent, summary in results["agents"].items():
        for place, result in summary["places"].items():
            episodes = result["episodes"]
            score = Cell("not judged")
            if result["score"]:
                text = f"{Estimate(**result['score'])} over {counted(episodes - result['left_out'], 'episode')}"
                score = Cell(text, bar=interval_bar(**result["score"]))
            left_out = fraction(result["left_out"], episodes, links, agent=agent, place=place, result="invalid")
            doubled = fraction(result["doubled"], episodes, links, agent=agent, place=place, event=DOUBLED)
            rows.append([Cell(agent, links.episodes(agent=agent, place=place)), Cell(place), score, left_out, doubled])
    return Section(
        "Scores", "With 95% intervals.", ["agent", "tested in", "score", "left out", "doubled a write"], rows
    )


def _gaps(library: Library, results: Json, links: Links) -> Section:
    rows = []
    for agent, summary in results["agents"].items():
        fields = [entry.report_fields for entry in library.entries if entry.facet("agent") == agent]
        repeated = [episode["false_success"] for episode in fields if episode.get("false_success") is not None]
        false_successes = fraction(sum(repeated), len(repeated), links, agent=agent, result="false success")
        rows.append([Cell(agent, links.episodes(agent=agent)), _points(summary["gap"], 1), false_successes])
    agreement = results["rank_agreement"]
    note = "" if agreement is None else f"The simulated and the real ranking agree at {agreement:+.2f} (Kendall's tau)."
    headings = ["agent", "simulated less real, in points", "simulated successes that fail for real"]
    return Section("The simulator against reality", note, headings, rows)


def _differences(baseline: str, comparisons: Sequence[Json], links: Links) -> Section:
    largest = max(abs(comparison.get(end, 0)) for comparison in comparisons for end in ("low", "high"))
    rows = []
    for comparison in comparisons:
        agent, place = comparison["agent"], comparison["place"]
        rows.append(
            [
                Cell(agent, links.episodes(agent=agent, place=place)),
                Cell(place),
                _points(comparison, max(largest, 0.1)),
                Cell(f"{comparison.get('pairs', 0):,}"),
                Cell(verdict_in_words(comparison)),
            ]
        )
    note = "In points, with 95% intervals. Among many, one in twenty leaves out 0 by chance."
    headings = ["agent", "tested in", "difference", "pairs", "verdict"]
    return Section(f"Paired differences against {baseline}", note, headings, rows)


def _points(interval: Json, largest: float) -> Cell:
    if not interval or "mean" not in interval:
        return Cell("-")
    mean, low, high = interval["mean"], interval["low"], interval["high"]
    text = f"{round(100 * mean):+} ({round(100 * low):+} to {round(100 * high):+})"
    return Cell(text, bar=interval_bar(mean, low, high, -largest, largest))
