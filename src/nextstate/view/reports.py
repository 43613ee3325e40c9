"""The charts and tables of a run, a world or a data set. Each mark leads to the episodes behind it."""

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
from nextstate.view.charts import Bar, agents_chart, interval_chart, line_chart
from nextstate.view.library import Library

Link = Callable[..., str]
"""From filters to the address of the episodes that pass them."""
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
    briefs = [entry.brief for entry in library.entries]
    if any("agent" in brief for brief in briefs):
        yield from _comparisons(report(briefs), link)
    elif any("fault" in brief for brief in briefs):
        if findings := library.header.get("results", {}).get("findings"):
            yield _findings(findings, link)
        yield _stress(library, link)
    elif any(brief["scored"] for brief in briefs):
        yield from _fidelity(library, link)
    elif briefs:
        yield _contents(library, link)
    if library.kind == "train":
        yield from _training(library)
    if library.kind == "world" and library.world:
        rows = [
            (Cell(t.name, link(tool=t.name) if briefs else ""), Cell(t.description[:300])) for t in library.world.tools
        ]
        yield Section("Tools", library.world.spec.notes, headings=["tool", "description"], rows=rows)


def _bars(groups: dict[str, list[tuple[object, float]]], link: Callable[[str], str]) -> list[Bar]:
    bars = [Bar(name, *found, link=link(name)) for name, scores in groups.items() if (found := estimate(scores))]
    return sorted(bars, key=lambda bar: bar.mean)[:_MOST_ROWS]


def _stress(library: Library, link: Link) -> Section:
    results = library.header.get("results", {}).get("faults", ())
    scored = [row for row in results if row["success"] is not None]
    bars = [Bar._make([row["fault"], row["success"], *row["interval"], "", link(fault=row["fault"])]) for row in scored]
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
    scores = defaultdict[str, list[tuple[object, float]]](list)
    for brief in (entry.brief for entry in library.entries if not entry.brief["invalid"]):
        scores[brief["fault"]].append((brief["scenario"], brief["succeeded"]))
    return _bars(scores, lambda fault: link(fault=fault))


def _findings(findings: Sequence[Json], link: Link) -> Section:
    rows = [
        [Cell(one["title"], link(scenario=one["scenario"], fault=one["fault"], result="failed")), Cell(one["repeat"])]
        for one in findings[:_MOST_ROWS]
    ]
    return Section("Findings", "The worst first.", headings=["finding", "to repeat it"], rows=rows)


def _fidelity(library: Library, link: Link) -> Iterator[Section]:
    by_domain, by_tool = (defaultdict[str, list[tuple[object, float]]](list) for _ in range(2))
    for entry in library.entries:
        for tool, is_exact in entry.brief["scored"]:
            by_domain[entry.facet("domain")].append((entry.number, is_exact))
            by_tool[tool].append((entry.number, is_exact))
    bars = _bars(by_domain, lambda domain: link(domain=domain))
    baselines = library.header.get("results", {}).get("scores", {}).items()
    bars += [Bar(name, **own["exact"], series="baseline") for name, own in baselines if name != "simulator"]
    yield Section("Exact replies, by domain", "A turn with no answer is a miss.", [interval_chart("By domain", bars)])
    bars = _bars(by_tool, lambda tool: link(**{"tool" if all(exact for _, exact in by_tool[tool]) else "missed": tool}))
    yield Section("Exact replies, by tool", "A row leads to its misses.", [interval_chart("By tool", bars)])


def _comparisons(results: Json, link: Link) -> Iterator[Section]:
    agreement = results["rank_agreement"]
    note = "" if agreement is None else f"The simulated and the real ranking agree at {agreement:+.2f} (Kendall's tau)."
    rows = [
        [
            Cell(agent, link(agent=agent)),
            Cell(sum(own["left_out"] for own in one["places"].values())),
            Cell(_points(one["gap"])),
            Cell(_points(false := one["false_successes"]), link(agent=agent, result="false success") if false else ""),
        ]
        for agent, one in results["agents"].items()
    ]
    chart = agents_chart(results["agents"], lambda agent, place: link(agent=agent, place=place))
    yield Section("Scores", note, [chart], ["agent", "left out", "simulated less real", "false successes, %"], rows)
    for baseline in dict.fromkeys(one["against"] for one in results["comparisons"]):
        yield _differences(baseline, [one for one in results["comparisons"] if one["against"] == baseline], link)


def _differences(baseline: str, compared: Sequence[Json], link: Link) -> Section:
    linked = [(one, link(agent=one["agent"], place=one["place"])) for one in compared]
    bars = [
        Bar(one["agent"], one["mean"], one["low"], one["high"], one["place"], to) for one, to in linked if "mean" in one
    ]
    rows = [[Cell(one["agent"], to), Cell(one["place"]), Cell(verdict_in_words(one))] for one, to in linked]
    title = f"Paired differences against {baseline}"
    note = "In points, with 95% intervals. Among many, one in twenty leaves out 0 by chance."
    return Section(title, note, [interval_chart(title, bars, signed=True)], ["agent", "tested in", "verdict"], rows)


def _points(found: Json) -> str:
    return (
        "{:.0f} ({:.0f} to {:.0f})".format(*(100 * found[name] for name in ("mean", "low", "high"))) if found else "-"
    )


def _contents(library: Library, link: Link) -> Section:
    counts = {
        facet: Counter(value for entry in library.entries for value in entry.facets[facet])
        for facet in ("domain", "tool")
    }
    rows = [
        [Cell(facet), Cell(value, link(**{facet: value})), Cell(n)]
        for facet, own in counts.items()
        for value, n in own.most_common(_MOST_ROWS)
    ]
    return Section(
        "Recordings", f"{sum(entry.turns for entry in library.entries):,} turns.", (), ["by", "name", "episodes"], rows
    )


def _training(library: Library) -> Iterator[Section]:
    results = library.header.get("results", {})
    stages = {name: own["domains"] for name, own in results.items() if isinstance(own, dict) and "domains" in own}
    arms = {Path(model).name: arm for arm, seeds in results.get("models", {}).items() for model in seeds.values()}
    bars = [
        Bar(domain, **own[domain]["scores"]["model"]["exact"], series=stage)
        for domain in next(iter(stages.values()), ())
        for stage, own in stages.items()
    ]
    if bars:
        yield Section("Exact held-out replies, after each stage", charts=[interval_chart("Held-out replies", bars)])
    for path in sorted(library.path.glob("**/curves/*.jsonl"))[:_MOST_ROWS]:
        logged = list(Journal(path))
        series = {
            name: [(e["step"], e[name]) for e in logged if math.isfinite(_number(e.get(name)))] for name in _CURVES
        }
        title = "/".join([*path.relative_to(library.path).parts[:-2], path.stem])
        title += f", the last stage of {arms[path.stem]}" if path.stem in arms else ""
        yield Section(
            f"Training: {title}", charts=[line_chart(name, points) for name, points in series.items() if points[1:]]
        )


def _number(value: Json) -> float:
    return value if isinstance(value, int | float) else math.nan
