"""A training run's held-out scores and curves."""

import math
from collections.abc import Iterator
from pathlib import Path

from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate
from nextstate.train.reward_signal import no_signal_warning
from nextstate.view.charts import interval_bar, line_chart
from nextstate.view.library import Library
from nextstate.view.sections import Cell, Section

_CURVES = ("loss", "reward", "reward_std", "held_out/exact", "expert_load/busiest", "echo_loss", "episodes/calls")


def sections(library: Library) -> Iterator[Section]:
    yield from _held_out_scores(library)
    models = library.results.get("models", {})
    arms = {Path(model).name: arm for arm, seeds in models.items() for model in seeds.values()}
    for path in sorted(library.path.glob("**/curves/*.jsonl")):
        title = "/".join([*path.relative_to(library.path).parts[:-2], path.stem])
        if path.stem in arms:
            title += f", the last stage of {arms[path.stem]}"
        yield _curves(f"Training: {title}", list(Journal(path)))


def _held_out_scores(library: Library) -> Iterator[Section]:
    stages = {
        name: stage["domains"]
        for name, stage in library.results.items()
        if isinstance(stage, dict) and "domains" in stage
    }
    rows = []
    for domain in next(iter(stages.values()), ()):
        for stage, domains in stages.items():
            turns, exact = domains[domain]["turns"], Estimate(**domains[domain]["scores"]["model"]["exact"])
            score = Cell(f"{round(exact.mean * turns):,} of {turns:,}, {exact}", bar=interval_bar(*exact))
            rows.append([Cell(stage), Cell(domain), score])
    if rows:
        headings = ["stage", "domain", "exact (95% interval)"]
        yield Section("Held-out replies, after each stage", headings=headings, rows=rows)


def _curves(title: str, logged: list[dict[str, Json]]) -> Section:
    charts, single_values = [], []
    for name in _CURVES:
        points = [(line["step"], line[name]) for line in logged if _is_finite(line.get(name))]
        if len(points) > 1:
            charts.append(line_chart(name, points))
        elif points:
            single_values.append([Cell(name), Cell(f"{points[0][1]:.3g} at step {points[0][0]}")])
    return Section(title, no_signal_warning(logged), rows=single_values, charts=charts)


def _is_finite(value: Json) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
