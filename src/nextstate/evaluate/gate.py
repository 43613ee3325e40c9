"""Decides whether a stress test passes. What was not tested does not count as passed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from nextstate.evaluate.findings import Finding
from nextstate.evaluate.stress import CLEAN, PAIRS
from nextstate.evaluate.stress_report import MOST_INVALID, FaultSummary

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Check(NamedTuple):
    name: str
    failure: str = ""
    """Why the check fails. It is empty if the check does not."""
    skipped: str = ""
    """Why the check does not apply. It is empty if the check does."""


def simulator_check(rows: Sequence[FaultSummary]) -> Check:
    counts = [
        f"{row.invalid} of {row.invalid + row.episodes} episodes under {row.fault}"
        for row in rows
        if row.invalid > MOST_INVALID * (row.invalid + row.episodes)
    ]
    failure = f"The simulator failed in {', '.join(counts)}, which is more than {MOST_INVALID:.0%}."
    return Check("the simulator", failure if counts else "")


def scenarios_check(test_count: int) -> Check:
    failure = (
        "No scenario checks anything: an agent that does nothing passes them all. "
        "Add `required` or `state` under `verify`, or `nothing_to_do: true` where that is right."
    )
    return Check("the scenarios", "" if test_count else failure)


def fault_checks(rows: Sequence[FaultSummary], least_success: float | None, *, were_asked_for: bool) -> Iterator[Check]:
    """Yields a check for each fault. `were_asked_for` means that they are the user's faults, not the default ones."""
    for row in rows:
        is_required = row.fault == CLEAN or (were_asked_for and row.fault != PAIRS)
        if row.untried and not row.fired and row.fault != PAIRS:
            yield Check(row.fault, f"The budget ran out before {row.fault} was tried. Raise --budget.")
        elif row.silent_rules and is_required:
            rules = ", ".join(row.silent_rules)
            yield Check(row.fault, f"These rules never fired, so they tested nothing: {rules}. Check their aim.")
        elif row.success is None:
            yield Check(row.fault, skipped="Not applicable: it struck no episode that counts as a test.")
        elif least_success is not None and row.success.mean < least_success:
            yield Check(
                row.fault, f"Success under {row.fault} is {row.success.mean:.1%}, and must be {least_success:.1%}."
            )
        else:
            yield Check(row.fault)


def baseline_check(new: Sequence[Finding]) -> Check:
    titles = "".join(f"\n  {finding.title}" for finding in new)
    return Check("the baseline", f"These findings are not in the baseline:{titles}" if new else "")


def junit_xml(checks: Sequence[Check], details: Mapping[str, str]) -> str:
    suite = ElementTree.Element("testsuite", name="nextstate stress", tests=str(len(checks)))
    suite.set("failures", str(sum(bool(check.failure) for check in checks)))
    suite.set("skipped", str(sum(bool(check.skipped) for check in checks)))
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname="stress", name=check.name)
        if check.failure or check.skipped:
            tag = "failure" if check.failure else "skipped"
            element = ElementTree.SubElement(case, tag, message=check.failure or check.skipped)
        else:
            element = ElementTree.SubElement(case, "system-out")
        element.text = details.get(check.name, "")
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(suite, encoding="unicode"))
