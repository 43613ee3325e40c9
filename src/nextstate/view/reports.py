"""The charts and tables of a run, a world or a data set. Each bar and row links to the episodes behind it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.evaluate.statistics import estimate
from nextstate.evaluate.transfer import report, verdict_in_words
from nextstate.train.reward_signal import no_signal_warning
from nextstate.view.charts import Bar, agents_chart, interval_chart, line_chart
from nextstate.view.library import Library

Link = Callable[..., str]
"""Takes filters as keyword arguments, and returns the address of the list of the episodes that pass them."""
_Groups = dict[str, list[tuple[object, float]]]
"""The (cluster, score) pairs behind each bar of a chart."""
_CURVES = ("loss", "reward", "reward_std", "held_out/exact", "expert_load/busiest", "echo_loss", "episodes/calls")
_MOST_ROWS = 60


class Cell(NamedTuple):
    text: object
    link: str = ""


class Section(NamedTuple):
    title: str
    note: str = ""
    charts: Sequence[Markup] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()


def sections(library: Library, link: Link) -> Iterator[Section]:
    """Yields the report's sections. The fields of the episodes tell which kind of run they are from."""
    episodes = [entry.report_fields for entry in library.entries]
    if any("agent" in episode for episode in episodes):
        yield from _comparisons(report(episodes), link)
    elif any("fault" in episode for episode in episodes):
        if findings := library.header.get("results", {}).get("findings"):
            yield _findings(findings, link)
        yield _stress(library, link)
    elif any(episode["scored"] for episode in episodes):
        yield from _fidelity(library, link)
    elif episodes:
        yield _contents(library, link)
    if library.kind == "train":
        yield from _held_out_scores(library)
        yield from _training_curves(library)
    if library.kind == "world" and library.world:
        rows = [
            (Cell(tool.name, link(tool=tool.name) if episodes else ""), Cell(tool.description[:300]))
            for tool in library.world.tools
        ]
        yield Section("Tools", library.world.spec.notes, headings=["tool", "description"], rows=rows)


def _bars(groups: _Groups, link: Callable[[str], str]) -> list[Bar]:
    bars = [Bar(name, *mean, link=link(name)) for name, scores in groups.items() if (mean := estimate(scores))]
    return sorted(bars, key=lambda bar: bar.mean)[:_MOST_ROWS]


def _stress(library: Library, link: Link) -> Section:
    results = library.header.get("results", {}).get("faults", ())
    bars = []
    for row in results:
        if row["success"] is not None:
            low, high = row["interval"]
            bars.append(Bar(row["fault"], row["success"], low, high, link=link(fault=row["fault"])))
    counts = ("episodes", "fired", "recovered", "doubled", "false_claims", "invalid")
    rows = [
        [
            Cell(row["fault"], link(fault=row["fault"])),
            *(Cell(row[name]) for name in counts),
            Cell("; ".join(row["reasons"])[:200]),
        ]
        for row in results
    ]
    chart = interval_chart("Success under each fault", bars or _unfinished_bars(library, link))
    headings = ["fault", *(name.replace("_", " ") for name in counts), "a failure"]
    return Section("Success under each fault", "With 95% intervals, the worst first.", [chart], headings, rows)


def _unfinished_bars(library: Library, link: Link) -> list[Bar]:
    """An interrupted run has stored no results, so its success rates are computed from its episodes."""
    scores: _Groups = defaultdict(list)
    for entry in library.entries:
        episode = entry.report_fields
        if not episode["invalid"]:
            scores[episode["fault"]].append((episode["scenario"], episode["succeeded"]))
    return _bars(scores, lambda fault: link(fault=fault))


def _findings(findings: Sequence[Json], link: Link) -> Section:
    rows = []
    for finding in findings[:_MOST_ROWS]:
        address = link(scenario=finding["scenario"], fault=finding["fault"], result="failed")
        rows.append([Cell(finding["title"], address), Cell(finding["repeat"])])
    return Section("Findings", "The worst first.", headings=["finding", "to repeat it"], rows=rows)


def _fidelity(library: Library, link: Link) -> Iterator[Section]:
    by_domain: _Groups = defaultdict(list)
    by_tool: _Groups = defaultdict(list)
    for entry in library.entries:
        for tool, is_exact in entry.report_fields["scored"]:
            by_domain[entry.facet("domain")].append((entry.number, is_exact))
            by_tool[tool].append((entry.number, is_exact))
    bars = _bars(by_domain, lambda domain: link(domain=domain))
    baselines = library.header.get("results", {}).get("scores", {}).items()
    bars += [Bar(name, **scores["exact"], series="baseline") for name, scores in baselines if name != "simulator"]
    yield Section("Exact replies, by domain", "A turn with no answer is a miss.", [interval_chart("By domain", bars)])

    def link_to_misses(tool: str) -> str:
        has_misses = not all(is_exact for _, is_exact in by_tool[tool])
        return link(missed=tool) if has_misses else link(tool=tool)

    bars = _bars(by_tool, link_to_misses)
    yield Section("Exact replies, by tool", "A row leads to its misses.", [interval_chart("By tool", bars)])


def _comparisons(results: Json, link: Link) -> Iterator[Section]:
    agreement = results["rank_agreement"]
    note = "" if agreement is None else f"The simulated and the real ranking agree at {agreement:+.2f} (Kendall's tau)."
    rows = []
    for agent, summary in results["agents"].items():
        left_out = sum(place["left_out"] for place in summary["places"].values())
        row = [Cell(agent, link(agent=agent)), Cell(left_out), Cell(_points(summary["gap"]))]
        address = link(agent=agent, result="false success") if summary["false_successes"] else ""
        rows.append([*row, Cell(_points(summary["false_successes"]), address)])
    chart = agents_chart(results["agents"], lambda agent, place: link(agent=agent, place=place))
    yield Section("Scores", note, [chart], ["agent", "left out", "simulated less real", "false successes, %"], rows)
    by_baseline = defaultdict(list)
    for comparison in results["comparisons"]:
        by_baseline[comparison["against"]].append(comparison)
    for baseline, comparisons in by_baseline.items():
        yield _differences(baseline, comparisons, link)


def _differences(baseline: str, comparisons: Sequence[Json], link: Link) -> Section:
    bars, rows = [], []
    for comparison in comparisons:
        agent, place = comparison["agent"], comparison["place"]
        address = link(agent=agent, place=place)
        if "mean" in comparison:
            bars.append(Bar(agent, comparison["mean"], comparison["low"], comparison["high"], place, address))
        rows.append([Cell(agent, address), Cell(place), Cell(verdict_in_words(comparison))])
    title = f"Paired differences against {baseline}"
    note = "In points, with 95% intervals. Among many, one in twenty leaves out 0 by chance."
    return Section(title, note, [interval_chart(title, bars, signed=True)], ["agent", "tested in", "verdict"], rows)


def _points(interval: Json) -> str:
    if not interval:
        return "-"
    return f"{100 * interval['mean']:.0f} ({100 * interval['low']:.0f} to {100 * interval['high']:.0f})"


def _contents(library: Library, link: Link) -> Section:
    rows = []
    for facet in ("domain", "tool"):
        counts = Counter(value for entry in library.entries for value in entry.facets[facet])
        for value, count in counts.most_common(_MOST_ROWS):
            rows.append([Cell(facet), Cell(value, link(**{facet: value})), Cell(count)])
    turns = sum(entry.turns for entry in library.entries)
    return Section("Recordings", f"{turns:,} turns.", headings=["by", "name", "episodes"], rows=rows)


def _held_out_scores(library: Library) -> Iterator[Section]:
    results = library.header.get("results", {})
    stages = {
        name: stage["domains"] for name, stage in results.items() if isinstance(stage, dict) and "domains" in stage
    }
    bars = []
    for domain in next(iter(stages.values()), ()):
        for stage, domains in stages.items():
            bars.append(Bar(domain, **domains[domain]["scores"]["model"]["exact"], series=stage))
    if bars:
        yield Section("Exact held-out replies, after each stage", charts=[interval_chart("Held-out replies", bars)])


def _training_curves(library: Library) -> Iterator[Section]:
    models = library.header.get("results", {}).get("models", {})
    arms = {Path(model).name: arm for arm, seeds in models.items() for model in seeds.values()}
    for path in sorted(library.path.glob("**/curves/*.jsonl"))[:_MOST_ROWS]:
        logged = list(Journal(path))
        charts = []
        for name in _CURVES:
            points = [(line["step"], line[name]) for line in logged if _is_finite(line.get(name))]
            if len(points) > 1:
                charts.append(line_chart(name, points))
        title = "/".join([*path.relative_to(library.path).parts[:-2], path.stem])
        if path.stem in arms:
            title += f", the last stage of {arms[path.stem]}"
        yield Section(f"Training: {title}", no_signal_warning(logged), charts)


def _is_finite(value: Json) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
