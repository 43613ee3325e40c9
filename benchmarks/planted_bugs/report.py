"""The results as Markdown."""

from statistics import mean

COLUMNS = [
    "World",
    "Variants",
    "Found by the search",
    "With the right call",
    "Found by fixed aims",
    "Findings for the careful agent (search / fixed)",
    "Mean episodes (search / fixed)",
    "Invalid episodes (search / fixed)",
]


def count_findings(runs):
    return sum(len(run["findings"]) for run in runs)


def count_invalid(runs):
    total = 0
    for run in runs:
        total += sum(row["invalid"] for row in run["faults"])
    return total


def mean_episodes(runs):
    return round(mean(run["episodes"] for run in runs))


def both_ways(count, results):
    search = count([result.search for result in results])
    fixed = count([result.fixed for result in results])
    return f"{search} / {fixed}"


def line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def row(label, results):
    variants = [result for result in results if result.agent.bug]
    careful = [result for result in results if not result.agent.bug]
    cells = [
        label,
        len(variants),
        sum(bool(result.search["findings"]) for result in variants),
        sum(result.names_the_tool() for result in variants),
        sum(bool(result.fixed["findings"]) for result in variants),
        both_ways(count_findings, careful),
        both_ways(mean_episodes, results),
        both_ways(count_invalid, results),
    ]
    return line(cells)


def table(results):
    lines = [line(COLUMNS), line(["---"] * len(COLUMNS))]
    for world in dict.fromkeys(result.world for result in results):
        lines.append(row(world, [result for result in results if result.world == world]))
    lines.append(row("all", results))
    return "\n".join(lines)


def listing(heading, variants):
    if not variants:
        return f"{heading}: none."
    lines = [f"{heading}:", ""]
    for result in variants:
        lines.append(f"- {result.world}, `{result.name}`: {result.agent.bug.__doc__}")
    return "\n".join(lines)


def as_markdown(results):
    variants = [result for result in results if result.agent.bug]
    missed = [result for result in variants if not result.search["findings"]]
    unnamed = [result for result in variants if result.search["findings"] and not result.names_the_tool()]
    missed_by_fixed_aims = [result for result in variants if not result.fixed["findings"]]
    parts = [
        table(results),
        listing("Missed by the search", missed),
        listing("Found by the search, but with the tool not named", unnamed),
        listing("Missed by the fixed aims", missed_by_fixed_aims),
    ]
    return "\n\n".join(parts)
