"""What `check` and `explore` conclude, beyond the counts of turns."""

from collections import Counter
from collections.abc import Iterator

from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate
from nextstate.view.library import Library
from nextstate.view.reports.fidelity import outcome_cells, tool_cell
from nextstate.view.sections import Cell, Links, Section, facts, fraction

_HEADINGS = ["exact", "wrong", "unanswered"]
_FINDINGS = {
    "drift": ("Drift", "The real system differs from this world. Build the world again with the new logs."),
    "remarks": ("New in these logs", "These are no proof of a change."),
    "contradictions": ("Real replies that contradict the state", "An earlier write or a hook is wrong."),
}


def conclusions(library: Library, links: Links) -> Iterator[Section]:
    if "counterexamples" in library.results:
        yield from _of_check(library, links)
    elif "fresh" in library.results:
        yield from _of_explore(library, links)


def _of_check(library: Library, links: Links) -> Iterator[Section]:
    results = library.results
    numbers = {entry.report_fields.get("id"): entry.number for entry in library.entries}
    if library.options.get("logs") and not results["drift"]:
        yield Section("Drift", "None. These logs show no change in the real system.")
    for key, (title, note) in _FINDINGS.items():
        rows = []
        for finding in results[key]:
            example = finding["example"]
            number = numbers.get(example["recording"])
            link = links.episode(number, example["turn"]) if number else ""
            text = finding.get("message") or finding["reason"]
            rows.append([Cell(text, link), tool_cell(library, links, example["tool"]), Cell(f"{finding['count']:,}")])
        if rows:
            yield Section(title, note, ["what", "tool", "times"], rows)
    if results["sealed"]["turns"]:
        yield _sealed(results["sealed"])
    cautions: dict[str, object] = {
        "wrong on a recording, so they do not answer until they are mended": ", ".join(results["withheld"]),
        "no recording has tested an answer of": ", ".join(results["unchecked"]),
        "started from other data, so played from what they show themselves": "\n".join(results["other_starts"]),
    }
    if any(cautions.values()):
        yield facts("Cautions", cautions)


def _sealed(sealed: Json) -> Section:
    counts = Counter(exact=sealed["exact"], wrong=sealed["wrong"], unanswered=sealed["unknown"])
    counts["failed"] = sealed["crashed"]
    headings = [*_HEADINGS, "failed"]
    note = (
        "These tasks are kept from whoever writes the program, so only their counts are shown, and no other table "
        "has them. A tool that the program lacks counts as unanswered, because the rules have seen these tasks."
    )
    return Section(
        "Sealed tasks", note, ["", *headings], [[Cell("the program"), *outcome_cells(counts, headings, None)]]
    )


def _of_explore(library: Library, links: Links) -> Iterator[Section]:
    results = library.results
    if results["agreement"]:
        counts = Counter({outcome: results["fresh"][outcome] for outcome in _HEADINGS})
        note = (
            "The last calls were made after the world had learned from the others, and were not steered. "
            f"The world agreed on {Estimate(**results['agreement'])} of them."
        )
        row = [Cell("fresh calls"), *outcome_cells(counts, _HEADINGS, None)]
        yield Section("Fresh calls", note, ["", *_HEADINGS], [row])
    rows = []
    for tool, tally in results["by_tool"].items():
        calls = tally["successes"] + tally["refusals"]
        advice = "It may need a --value." if calls and not tally["successes"] else ""
        if reason := results["held_back"].get(tool):
            advice = f"Not sent: {reason}. On a test system, --reset allows it."
        rows.append([tool_cell(library, links, tool), fraction(tally["successes"], calls), Cell(advice)])
    rows += [[Cell(tool), Cell("-"), Cell("Not called without --writes.")] for tool in results["need_writes"]]
    yield Section("What the real system accepted", headings=["tool", "successes", "remark"], rows=rows)
    if results["left_behind"]:
        note = f"These records are still in the real system, with {results['mark']} in their names or texts."
        yield Section("Left behind", note, ["record"], [[Cell(record)] for record in results["left_behind"]])
