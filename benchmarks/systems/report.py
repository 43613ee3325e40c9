"""The benchmark's results, as JSON or as Markdown."""

import json
import statistics

from benchmarks.systems.measure import METHODS, Score


def summarise(scores: list[Score]) -> list[dict]:
    """One row for each variant and method, over the systems that have it."""
    groups = {}
    for score in scores:
        groups.setdefault((score.variant, score.method), []).append(score)
    rows = []
    for (variant, method), group in groups.items():
        shares = {score.system: score.exact / score.calls for score in group}
        wrong = sum(score.wrong for score in group)
        answers = wrong + sum(score.exact for score in group)
        row = {
            "variant": variant,
            "method": method,
            "systems": len(group),
            "median_exact": statistics.median(shares.values()),
            "lowest_exact": min(shares.values()),
            "lowest_system": min(shares, key=shares.get),
            "wrong_of_answers": wrong / answers if answers else 0.0,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: (row["variant"], list(METHODS).index(row["method"])))


def as_json(scores: list[Score]) -> str:
    names = "system variant method calls exact strictly_equal wrong unanswered unanswered_by_tool predicted".split()
    rows = []
    for score in scores:
        rows.append({name: getattr(score, name) for name in names})
    return json.dumps({"scores": rows, "summary": summarise(scores)}, indent=2)


def markdown_table(header: list[str], rows: list[list]) -> str:
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        lines.append("| " + " | ".join(str(cell) for cell in row) + " |")
    return "\n".join(lines)


def score_cell(score: Score | None) -> str:
    if score is None:
        return "-"
    counts = f"{score.exact} ({score.strictly_equal}) / {score.wrong} / {score.unanswered}"
    predicted = "" if score.predicted is None else f", `build` said {score.predicted:.1%}"
    return f"{score.exact / score.calls:.1%}: {counts}{predicted}"


def as_markdown(scores: list[Score]) -> str:
    by_world = {}
    for score in scores:
        by_world.setdefault((score.system, score.variant), {})[score.method] = score
    rows = []
    for (system, variant), by_method in by_world.items():
        cells = [score_cell(by_method.get(method)) for method in METHODS]
        rows.append([system, variant, by_method["replay"].calls, *cells])
    totals = []
    for row in summarise(scores):
        median = f"{row['median_exact']:.1%}"
        lowest = f"{row['lowest_exact']:.1%} ({row['lowest_system']})"
        wrong = f"{row['wrong_of_answers']:.1%}"
        totals.append([row["variant"], METHODS[row["method"]], row["systems"], median, lowest, wrong])
    parts = [
        "A cell gives the exact share, and then: exact (strictly equal) / wrong / unanswered.",
        markdown_table(["System", "Variant", "Calls", *(name.capitalize() for name in METHODS.values())], rows),
        markdown_table(["Variant", "Method", "Systems", "Median exact", "Lowest", "Wrong, of all answers"], totals),
    ]
    return "\n\n".join(parts)


def wrong_replies(score: Score) -> str:
    lines = [f"== {score.system}, {score.variant}, {METHODS[score.method]}"]
    for episode, pair in score.wrong_replies:
        lines.append(f"{episode}: {pair.action.name} {json.dumps(pair.action.arguments)}")
        for reply in (pair.real.observation, pair.simulated):
            label = "real" if reply is pair.real.observation else f"simulated ({reply.source})"
            if reply.is_error:
                label += ", as an error"
            lines.append(f"  {label}: {reply.text!r}")
    counts = [f"{tool} {count}" for tool, count in score.unanswered_by_tool.most_common()]
    lines.append(f"Unanswered: {', '.join(counts) or 'none'}\n")
    return "\n".join(lines)
