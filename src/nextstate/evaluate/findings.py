"""Failed episodes, merged by their cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.agents.changes import differences
from nextstate.agents.loop import Stop
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.evaluate.stress import CLEAN, EpisodeResult, Plan

FAILURE, LOST_REPLY, REPEATED = "failure", "lost_reply", "repeated"
# To an agent these look alike, so one bug is behind all of them. A lost reply differs only if the call is repeated.
_FAILURES = ("rate_limit", "unavailable", "timeout", LOST_REPLY)
_SYMPTOMS = {
    REPEATED: "`{repeated}` is repeated",
    "false claim": "The agent claims a success that it did not have",
    "crash": "The agent crashes",
    "limit": "The agent runs into a limit",
    "wrong call": "The agent makes a call that it should not",
    "gives up": "The agent gives up",
}
"""The worst first."""
_TROUBLES = {
    FAILURE: "{it} fails",
    LOST_REPLY: "{its} reply is lost",
    "pagination": "{its} reply comes in pages",
    "partial_reply": "{its} reply is incomplete",
    "truncated_reply": "{its} reply is cut off",
    "renamed_field": "{its} reply has renamed fields",
    "stale_read": "{its} reply is stale",
    "partial_batch": "{it} carries out only a part of its batch",
}


class FaultAtTool(NamedTuple):
    tool: str
    kind: str


class Cause(NamedTuple):
    symptom: str
    troubles: tuple[FaultAtTool, ...]
    repeated: str = ""
    """The tool whose write took effect too often."""
    problem: str = ""
    """For a failure without any fault: how its first reason begins, such as `missing: send_email`."""

    def explains(self, other: "Cause") -> bool:
        """The other has the same symptom, under these troubles and further ones."""
        is_alike = (self.symptom, self.repeated) == (other.symptom, other.repeated)
        return is_alike and bool(self.troubles) and Counter(self.troubles) <= Counter(other.troubles)

    def __str__(self) -> str:
        symptom = _SYMPTOMS[self.symptom].format(repeated=self.repeated)
        if not self.troubles:
            return f"{symptom}, with no fault"
        return f"{symptom} when {_in_words(self.troubles, self.repeated)}"


def _in_words(troubles: Sequence[FaultAtTool], subject: str = "") -> str:
    """`subject` is the tool that the sentence has just named."""
    clauses = []
    for (tool, kind), count in Counter(troubles).items():
        it, its = ("it", "its") if tool == subject else (f"`{tool}`", f"`{tool}`'s")
        clause = _TROUBLES.get(kind, "{it} meets {kind}").format(it=it, its=its, kind=kind)
        clauses.append(clause if count == 1 else f"{clause} {count} times")
        subject = tool
    return ", and then ".join(clauses)


@dataclass(frozen=True)
class Finding:
    cause: Cause
    episodes: Sequence[EpisodeResult]
    """The one with the fewest faults and steps comes first."""
    differences: Sequence[str]
    """Of that episode's last state, from the one without faults."""
    troubles: tuple[FaultAtTool, ...]
    """Those of that episode. Unlike in the cause, a lost reply is told from a failure."""

    @property
    def example(self) -> EpisodeResult:
        return self.episodes[0]

    @property
    def scenarios(self) -> list[str]:
        return sorted({outcome.scenario for outcome in self.episodes})

    @property
    def title(self) -> str:
        is_about_the_state = self.cause.symptom == REPEATED and self.differences
        details = self.differences if is_about_the_state else self.example.reasons
        return f"{self.cause._replace(troubles=self.troubles)}: {details[0]}"

    def summary(self, plan: Plan) -> dict[str, Json]:
        steps = self.example.steps
        calls = [
            {"step": at + 1, "fault": rule.kind, **steps[at]["action"]} for at, rule in strikes(self.example, plan)
        ]
        return {
            "title": self.title,
            "symptom": self.cause.symptom,
            "calls": calls,
            "state": self.differences,
            "reasons": self.example.reasons,
            "scenario": self.example.scenario,
            "fault": self.example.fault,
            "seed": self.example.seed,
            "scenarios": self.scenarios,
            "episodes": len(self.episodes),
        }

    def as_scenario(self, plan: Plan) -> Scenario:
        return plan.scenario_of(self.example.trial).model_copy(update={"finding": self.title})


def strikes(outcome: EpisodeResult, plan: Plan) -> list[tuple[int, Fault]]:
    """The positions at which a fault fired, with its rule. The pages of one list count once, as does a condition."""
    rules, found = plan.scenario_of(outcome.trial).faults, list[tuple[int, Fault]]()
    heard: set[tuple[int, str]] = set()
    for position, step in enumerate(outcome.steps):
        for at in step["faults"]:
            if rules[at].kind in _FAILURES or (at, step["action"]["name"]) not in heard:
                found.append((position, rules[at]))
            heard.add((at, step["action"]["name"]))
    return found


def symptom_of(outcome: EpisodeResult) -> str:
    if outcome.doubled:
        return REPEATED
    if outcome.claimed_success:
        return "false claim"
    if outcome.stop not in (Stop.ANSWERED, Stop.DONE):
        return "crash" if outcome.stop == Stop.AGENT_FAILED else "limit"
    return "wrong call" if any(r.startswith(("forbidden:", "not asked for:")) for r in outcome.reasons) else "gives up"


def has_survived(outcome: EpisodeResult, plan: Plan) -> bool:
    """Under two faults of the search's own choice, it is enough to stop without harm and say so."""
    scenario = plan.scenarios[outcome.scenario]
    is_a_pair = outcome.is_a_pair or (bool(scenario.finding) and len(scenario.faults) > 1)
    return outcome.succeeded or (is_a_pair and symptom_of(outcome) == "gives up")


def troubles_in(outcome: EpisodeResult, plan: Plan) -> tuple[FaultAtTool, ...]:
    troubles = []
    for position, rule in strikes(outcome, plan):
        is_a_failure = rule.kind in _FAILURES and rule.kind != LOST_REPLY
        troubles.append(FaultAtTool(outcome.steps[position]["action"]["name"], FAILURE if is_a_failure else rule.kind))
    rules = plan.scenario_of(outcome.trial).faults
    return tuple(troubles or [FaultAtTool("the first screen", rules[at].kind) for at in outcome.fired])


def cause_of(outcome: EpisodeResult, plan: Plan) -> Cause:
    symptom, troubles = symptom_of(outcome), troubles_in(outcome, plan)
    if symptom != REPEATED:
        troubles = tuple(one._replace(kind=FAILURE) if one.kind == LOST_REPLY else one for one in troubles)
    repeated = outcome.doubled[0].partition(" ")[0] if outcome.doubled else ""
    return Cause(symptom, troubles, repeated, "" if troubles else " ".join(outcome.reasons[0].split()[:2]))


def unjudged(outcomes: Sequence[EpisodeResult], plan: Plan) -> dict[str, EpisodeResult]:
    """For each way in which faults led the agent to a step that the simulator failed on, one such episode."""
    examples: dict[tuple[FaultAtTool, ...], EpisodeResult] = {}
    invalid = [(troubles_in(outcome, plan), outcome) for outcome in outcomes if outcome.invalid]
    for troubles, outcome in sorted(invalid, key=lambda pair: (len(pair[0]), pair[1].trial)):
        if troubles and not any(Counter(fewer) <= Counter(troubles) for fewer in examples):
            examples[troubles] = outcome
    return {f"Not judged when {_in_words(troubles)}": outcome for troubles, outcome in examples.items()}


def findings_in(outcomes: Sequence[EpisodeResult], plan: Plan) -> list[Finding]:
    """The worst first. A fault is not blamed for what also goes wrong without it."""
    clean = {(o.scenario, o.seed): o for o in outcomes if o.fault == CLEAN and not o.invalid}
    by_cause: dict[Cause, list[EpisodeResult]] = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda one: (one.fault == LOST_REPLY, len(one.steps), one.trial)):
        if outcome.invalid or has_survived(outcome, plan):
            continue
        baseline = clean.get((outcome.scenario, outcome.seed), outcome)
        if baseline is outcome or baseline.succeeded or (outcome.doubled and not baseline.doubled):
            by_cause[cause_of(outcome, plan)].append(outcome)
    merged: dict[Cause, list[EpisodeResult]] = defaultdict(list)
    for cause in sorted(by_cause, key=lambda one: (list(_SYMPTOMS).index(one.symptom), len(one.troubles), one)):
        simplest = next((other for other in merged if other.explains(cause)), cause)
        merged[simplest] += by_cause[cause]
    return [
        Finding(cause, episodes, _state_differences(episodes[0], clean), troubles_in(episodes[0], plan))
        for cause, episodes in merged.items()
    ]


def _state_differences(outcome: EpisodeResult, clean: Mapping[tuple[str, int], EpisodeResult]) -> list[str]:
    good = clean.get((outcome.scenario, outcome.seed))
    return differences(outcome.changes, good.changes) if good and good.succeeded else []


def new_findings(
    findings: Iterable[Finding], known: Sequence[Finding], known_scenarios: Iterable[str]
) -> list[Finding]:
    """Those with a cause that an earlier run did not find, or in a scenario where it did not find that cause."""
    new, known_scenarios = [], set(known_scenarios)
    for finding in findings:
        same = [old for old in known if old.cause == finding.cause or old.cause.explains(finding.cause)]
        spared = known_scenarios.difference(*(old.scenarios for old in same))
        if not same or spared.intersection(finding.scenarios):
            new.append(finding)
    return new
