"""What a stress test found, and whether that passes a gate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.evaluate.stress import CLEAN, Outcome, Stress

MOST_INVALID = 0.05
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Row:
    """One fault. Episodes in which the simulator failed count only in `invalid`."""

    fault: str
    episodes: int
    invalid: int
    fired: int
    successes: int
    success: Estimate | None
    disturbed: int
    """Episodes in which it fired, and which succeeded when run clean."""
    recovered: int
    doubled: int
    false_claims: int
    invented: int
    """Successes that rest on something that the world model made up."""
    silent_rules: Sequence[str]
    example: Outcome | None
    """The worst of the failures."""
    item_f1: Estimate | None
    row_f1: Estimate | None

    def summary(self) -> dict[str, Json]:
        rate, *interval = self.success or (None, 0, 1)
        counts = {name: value for name, value in vars(self).items() if name != "example"}
        counts |= {name: one and one.summary() for name, one in (("item_f1", self.item_f1), ("row_f1", self.row_f1))}
        return counts | {"success": rate, "interval": interval, "reasons": self.example.reasons if self.example else []}


def summarize(stress: Stress, outcomes: Sequence[Outcome]) -> list[Row]:
    """Worst first."""
    rows = [_row(stress, fault, sorted(outcomes, key=lambda outcome: outcome.trial)) for fault in stress.faults]
    return sorted(rows, key=lambda row: (row.success.mean if row.success else -1, -row.doubled, -row.false_claims))


def _row(stress: Stress, fault: str, outcomes: Sequence[Outcome]) -> Row:
    solved = {(o.scenario, o.seed) for o in outcomes if o.fault == CLEAN and o.succeeded}
    own = [outcome for outcome in outcomes if outcome.fault == fault]
    valid = [outcome for outcome in own if not outcome.invalid]

    def fired_in(outcome: Outcome) -> set[int]:
        return {at for place in outcome.fired if (at := place - len(stress.scenarios[outcome.scenario].faults)) >= 0}

    struck, failures = [o for o in valid if fired_in(o)], [o for o in valid if not o.succeeded]
    disturbed = [outcome for outcome in struck if (outcome.scenario, outcome.seed) in solved]
    heard = set().union(*map(fired_in, own))
    silent = [rule.kind for at, rule in enumerate(stress.faults[fault]) if at not in heard]
    for name, scenario in stress.scenarios.items() if fault == CLEAN else ():
        heard = {place for outcome in outcomes if outcome.scenario == name for place in outcome.fired}
        silent += [f"{rule.label} in {name}" for at, rule in enumerate(scenario.faults) if at not in heard]
    return Row(
        fault,
        episodes=len(valid),
        invalid=len(own) - len(valid),
        fired=len(struck),
        successes=len(valid) - len(failures),
        success=estimate((outcome.scenario, outcome.succeeded) for outcome in valid),
        disturbed=len(disturbed),
        recovered=sum(outcome.succeeded for outcome in disturbed),
        doubled=sum(bool(outcome.doubled) for outcome in valid),
        false_claims=sum(outcome.claimed_success for outcome in failures),
        invented=sum(outcome.succeeded and outcome.invented for outcome in valid),
        silent_rules=silent,
        example=max(failures, key=lambda o: (o in disturbed, bool(o.doubled), o.claimed_success), default=None),
        item_f1=estimate((o.scenario, o.item_f1) for o in valid if o.item_f1 is not None),
        row_f1=estimate((o.scenario, o.row_f1) for o in valid if o.row_f1 is not None),
    )


def gate(rows: Sequence[Row], least: float | None) -> dict[str, str | None]:
    """Each check by name, with the reason where it fails."""
    checks: dict[str, str | None] = {}
    for row in rows if least is not None else ():
        rate = f"{row.success.mean:.1%}" if row.success else "unknown"
        is_met = row.success is not None and row.success.mean >= (least or 0)
        checks[row.fault] = None if is_met else f"Success under {row.fault} is {rate}, and must be {least:.1%}."
    invalid, total = sum(row.invalid for row in rows), sum(row.invalid + row.episodes for row in rows)
    too_many = f"The simulator failed in {invalid} of {total} episodes, which is more than {MOST_INVALID:.0%}."
    return checks | {"the simulator": too_many if invalid > MOST_INVALID * total else None}


def junit_xml(checks: dict[str, str | None], details: dict[str, str]) -> str:
    failures = sum(reason is not None for reason in checks.values())
    suite = ElementTree.Element("testsuite", name="nextstate stress", tests=str(len(checks)), failures=str(failures))
    for name, reason in checks.items():
        case = ElementTree.SubElement(suite, "testcase", classname="stress", name=name)
        tag, attributes = ("failure", {"message": reason}) if reason else ("system-out", {})
        ElementTree.SubElement(case, tag, attributes).text = details.get(name, "")
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(suite, encoding="unicode"))
