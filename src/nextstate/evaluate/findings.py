"""Groups the failed episodes of a stress test into findings, one for each cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.agents.changes import differences
from nextstate.agents.loop import Stop
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.evaluate.stress import CLEAN, EpisodeResult, Plan, Trial

FAILURE, LOST_REPLY, REPEATED = "failure", "lost_reply", "repeated"
# These look alike to an agent, so they share one cause. A lost reply is different only if the call is repeated.
_FAILURES = ("rate_limit", "unavailable", "timeout", LOST_REPLY)
_SYMPTOMS = {
    REPEATED: "`{repeated}` is repeated",
    "false claim": "The agent claims a success that it did not have",
    "crash": "The agent crashes",
    "limit": "The agent runs into a limit",
    "wrong call": "The agent makes a call that it should not",
    "gives up": "The agent gives up",
}
"""The symptoms are listed from the worst to the mildest."""
_FAULT_PHRASES = {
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
    tool_faults: tuple[FaultAtTool, ...]
    repeated: str = ""
    """The tool whose write took effect too often."""
    problem: str = ""
    """For a failure without a fault, this is how its first reason begins, such as `missing: send_email`."""

    def explains(self, other: "Cause") -> bool:
        """Whether the other cause has the same symptom and all of these faults, perhaps with more."""
        is_alike = (self.symptom, self.repeated) == (other.symptom, other.repeated)
        return is_alike and bool(self.tool_faults) and Counter(self.tool_faults) <= Counter(other.tool_faults)

    def __str__(self) -> str:
        symptom = _SYMPTOMS[self.symptom].format(repeated=self.repeated)
        if not self.tool_faults:
            return f"{symptom}, with no fault"
        return f"{symptom} when {_in_words(self.tool_faults, self.repeated)}"


def _in_words(tool_faults: Sequence[FaultAtTool], subject: str = "") -> str:
    """Describes the faults in one clause. `subject` is the tool that was just named, which is then called "it"."""
    clauses = []
    for (tool, kind), count in Counter(tool_faults).items():
        it, its = ("it", "its") if tool == subject else (f"`{tool}`", f"`{tool}`'s")
        clause = _FAULT_PHRASES.get(kind, "{it} meets {kind}").format(it=it, its=its, kind=kind)
        clauses.append(clause if count == 1 else f"{clause} {count} times")
        subject = tool
    return ", and then ".join(clauses)


@dataclass(frozen=True)
class Finding:
    cause: Cause
    episodes: Sequence[EpisodeResult]
    """The episode with the fewest faults and steps comes first, and is the example."""
    differences: Sequence[str]
    """How the example's final state differs from that of the clean run."""
    tool_faults: tuple[FaultAtTool, ...]
    """The example's faults. Unlike the cause, these distinguish a lost reply from a failure."""

    @property
    def example(self) -> EpisodeResult:
        return self.episodes[0]

    @property
    def scenarios(self) -> list[str]:
        return sorted({episode.scenario for episode in self.episodes})

    @property
    def title(self) -> str:
        is_about_the_state = self.cause.symptom == REPEATED and bool(self.differences)
        details = self.differences if is_about_the_state else self.example.reasons
        return f"{self.cause._replace(tool_faults=self.tool_faults)}: {details[0]}"

    def summary(self, plan: Plan) -> dict[str, Json]:
        calls = [
            {"step": position + 1, "fault": rule.kind, **self.example.steps[position]["action"]}
            for position, rule in strikes(self.example, plan)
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


def strikes(episode: EpisodeResult, plan: Plan) -> list[tuple[int, Fault]]:
    """Returns the position and the rule of each step at which a fault fired.

    A failure counts every time. Any other rule, such as pagination or a condition, counts once for each tool.
    """
    rules = plan.scenario_of(episode.trial).faults
    fired = []
    seen: set[tuple[int, str]] = set()
    for position, step in enumerate(episode.steps):
        tool = step["action"]["name"]
        for index in step["faults"]:
            if rules[index].kind in _FAILURES or (index, tool) not in seen:
                fired.append((position, rules[index]))
            seen.add((index, tool))
    return fired


def _symptom_of(episode: EpisodeResult) -> str:
    if episode.doubled:
        return REPEATED
    if episode.claimed_success:
        return "false claim"
    if episode.stop not in (Stop.ANSWERED, Stop.DONE):
        return "crash" if episode.stop == Stop.AGENT_FAILED else "limit"
    if any(reason.startswith(("forbidden:", "not asked for:")) for reason in episode.reasons):
        return "wrong call"
    return "gives up"


def has_survived(episode: EpisodeResult, plan: Plan) -> bool:
    """Whether the episode passes. Under two faults that the search chose, giving up without harm passes too."""
    scenario = plan.scenarios[episode.scenario]
    is_a_pair = episode.is_a_pair or (bool(scenario.finding) and len(scenario.faults) > 1)
    return episode.succeeded or (is_a_pair and _symptom_of(episode) == "gives up")


def _tool_faults_in(episode: EpisodeResult, plan: Plan) -> tuple[FaultAtTool, ...]:
    tool_faults = []
    for position, rule in strikes(episode, plan):
        is_a_failure = rule.kind in _FAILURES and rule.kind != LOST_REPLY
        tool_faults.append(
            FaultAtTool(episode.steps[position]["action"]["name"], FAILURE if is_a_failure else rule.kind)
        )
    rules = plan.scenario_of(episode.trial).faults
    return tuple(tool_faults or [FaultAtTool("the first screen", rules[index].kind) for index in episode.fired])


def cause_of(episode: EpisodeResult, plan: Plan) -> Cause:
    symptom = _symptom_of(episode)
    tool_faults = _tool_faults_in(episode, plan)
    if symptom != REPEATED:
        tool_faults = tuple(
            fault._replace(kind=FAILURE) if fault.kind == LOST_REPLY else fault for fault in tool_faults
        )
    repeated = episode.doubled[0].partition(" ")[0] if episode.doubled else ""
    problem = "" if tool_faults else " ".join(episode.reasons[0].split()[:2])
    return Cause(symptom, tool_faults, repeated, problem)


def unjudged(episodes: Sequence[EpisodeResult], plan: Plan) -> dict[str, EpisodeResult]:
    """Returns a title and an example for each smallest set of faults after which the simulator failed."""
    examples: dict[tuple[FaultAtTool, ...], EpisodeResult] = {}
    invalid = [(_tool_faults_in(episode, plan), episode) for episode in episodes if episode.invalid]
    for tool_faults, episode in sorted(invalid, key=lambda pair: (len(pair[0]), pair[1].trial)):
        if tool_faults and not any(Counter(fewer) <= Counter(tool_faults) for fewer in examples):
            examples[tool_faults] = episode
    return {f"Not judged when {_in_words(tool_faults)}": episode for tool_faults, episode in examples.items()}


def findings_in(episodes: Sequence[EpisodeResult], plan: Plan) -> list[Finding]:
    """Groups the failed episodes by cause, the worst first. A fault is not blamed for what also fails without it."""
    clean = {
        (episode.scenario, episode.seed): episode
        for episode in episodes
        if episode.fault == CLEAN and not episode.invalid
    }
    by_cause: dict[Cause, list[EpisodeResult]] = defaultdict(list)
    for episode in sorted(episodes, key=_best_example_first):
        if episode.invalid or has_survived(episode, plan):
            continue
        baseline = clean.get((episode.scenario, episode.seed), episode)
        if baseline is episode or baseline.succeeded or (episode.doubled and not baseline.doubled):
            by_cause[cause_of(episode, plan)].append(episode)
    merged: dict[Cause, list[EpisodeResult]] = defaultdict(list)
    for cause in sorted(by_cause, key=_worst_and_simplest_first):
        simplest = next((other for other in merged if other.explains(cause)), cause)
        merged[simplest] += by_cause[cause]
    return [
        Finding(cause, failures, _state_differences(failures[0], clean), _tool_faults_in(failures[0], plan))
        for cause, failures in merged.items()
    ]


def _best_example_first(episode: EpisodeResult) -> tuple[bool, int, Trial]:
    return episode.fault == LOST_REPLY, len(episode.steps), episode.trial


def _worst_and_simplest_first(cause: Cause) -> tuple[int, int, Cause]:
    return list(_SYMPTOMS).index(cause.symptom), len(cause.tool_faults), cause


def _state_differences(episode: EpisodeResult, clean: Mapping[tuple[str, int], EpisodeResult]) -> list[str]:
    baseline = clean.get((episode.scenario, episode.seed))
    return differences(episode.changes, baseline.changes) if baseline and baseline.succeeded else []


def new_findings(
    findings: Iterable[Finding], known: Sequence[Finding], known_scenarios: Iterable[str]
) -> list[Finding]:
    """Returns the findings whose cause an earlier run did not find, or did not find in one of their scenarios."""
    known_scenarios = set(known_scenarios)
    new = []
    for finding in findings:
        matching = [old for old in known if old.cause == finding.cause or old.cause.explains(finding.cause)]
        unaffected = known_scenarios.difference(*(old.scenarios for old in matching))
        if not matching or unaffected.intersection(finding.scenarios):
            new.append(finding)
    return new
