"""Runs an agent over scenarios, clean and under each fault, on the same seeds."""

import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from nextstate.agents.attempt import AgentFactory, Attempt, attempt, judge
from nextstate.agents.changes import Changes
from nextstate.agents.loop import Limits, Stop
from nextstate.agents.verifier import check_verifier
from nextstate.core.errors import InputError
from nextstate.core.faults import Fault, read_faults
from nextstate.core.parallel import map_concurrently
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Step, Turn
from nextstate.faults.catalogue import outermost_first
from nextstate.faults.placement import aim_at_call
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import WorldModel

CLEAN, PAIRS, SHRINKING = "clean", "two faults", "fewer faults"


class FaultPlacement(NamedTuple):
    """One rule, put at one call."""

    fault: str
    rule: int
    """The rule's position among that fault's rules."""
    tool: str
    call: int
    """Which of that tool's matching calls the rule applies to, counting from 1. 0 means all of them."""


class Trial(NamedTuple):
    """An episode to run."""

    scenario: str
    fault: str
    seed: int
    places: tuple[FaultPlacement, ...] = ()
    """If this is empty, the fault's rules apply as they are written."""


@dataclass(frozen=True)
class EpisodeResult:
    """One episode, as a run stores it."""

    scenario: str
    fault: str
    seed: int
    stop: str
    succeeded: bool
    invalid: bool
    claimed_success: bool
    invented: bool
    doubled: Sequence[str]
    reasons: Sequence[str]
    fired: Sequence[int]
    """The positions of the rules that fired, in a list of the scenario's rules followed by the fault's."""
    start: str
    steps: Sequence[Json]
    talk: Sequence[Json]
    item_f1: float | None = None
    row_f1: float | None = None
    places: Sequence[Sequence[Json]] = ()
    changes: Changes = field(default_factory=dict)

    @property
    def answer(self) -> str:
        return str(self.talk[-1]["text"]) if self.stop == Stop.ANSWERED else ""

    @property
    def trial(self) -> Trial:
        return Trial(self.scenario, self.fault, self.seed, tuple(FaultPlacement(*place) for place in self.places))

    @property
    def is_a_pair(self) -> bool:
        return self.fault == PAIRS

    def typed_steps(self) -> list[Step]:
        steps = []
        for step in self.steps:
            seen = Turn.from_json(step)
            truth = Turn.from_json(step["truth"]) if step["truth"] else None
            steps.append(Step(seen.action, seen.observation, truth, step["effect"], tuple(step["faults"])))
        return steps


def episode_result_of(trial: Trial, result: Attempt) -> EpisodeResult:
    trajectory = result.rollout.trajectory
    return EpisodeResult(
        trial.scenario,
        trial.fault,
        trial.seed,
        places=trial.places,
        changes=result.changes,
        stop=result.rollout.stop.value,
        succeeded=result.succeeded,
        invalid=result.is_invalid,
        claimed_success=result.claimed_success,
        invented=result.verdict.invented,
        doubled=result.verdict.doubled,
        reasons=result.reasons,
        fired=sorted(result.fired),
        start=trajectory.initial_state,
        steps=[asdict(step) for step in result.steps],
        talk=[asdict(line) for line in trajectory.talk],
        **(result.verdict.table._asdict() if result.verdict.table else {}),
    )


def faults_by_name(rules: Iterable[Fault]) -> dict[str, list[Fault]]:
    """Groups rules into the faults to try, starting with the clean run. Rules with the same `name` form one fault."""
    faults: dict[str, list[Fault]] = {CLEAN: []}
    for number, rule in enumerate(rules, 1):
        if rule.name in (CLEAN, PAIRS, SHRINKING):
            raise rule.error(f'reports use "{rule.name}" for episodes of their own. Choose another name.', "name")
        is_taken = not rule.name and rule.kind in faults
        group = faults.setdefault(f"{rule.kind} (rule {number})" if is_taken else rule.label, [])
        if group and group[0].sweep != rule.sweep:
            raise rule.error("of the rules with one name, all must sweep or none. Give this one another name.", "name")
        group.append(rule)
    return faults


@dataclass(frozen=True)
class Plan:
    """The scenarios and faults of a stress test, by name."""

    scenarios: Mapping[str, Scenario]
    faults: Mapping[str, Sequence[Fault]]

    @classmethod
    def from_json(cls, configuration: Mapping[str, Json]) -> Self:
        scenarios = {name: Scenario.model_validate(scenario) for name, scenario in configuration["scenarios"].items()}
        return cls(scenarios, {name: read_faults(rules) for name, rules in configuration["faults"].items()})

    def to_json(self) -> dict[str, Json]:
        faults = {
            name: [rule.model_dump(mode="json", exclude_defaults=True) for rule in rules]
            for name, rules in self.faults.items()
        }
        return {"scenarios": {name: scenario.portable() for name, scenario in self.scenarios.items()}, "faults": faults}

    def trials(self, seeds: Iterable[int]) -> list[Trial]:
        """Returns the trials that are known in advance. Those of a sweep depend on what the agent does."""
        faults = [name for name, rules in self.faults.items() if not any(rule.sweep for rule in rules)]
        return [
            Trial(scenario, fault, seed)
            for fault, scenario, seed in itertools.product(faults, self.scenarios, seeds)
            if fault == CLEAN or not self.scenarios[scenario].finding
        ]

    def scenario_of(self, trial: Trial) -> Scenario:
        rules = [aim_at_call(self.faults[place.fault][place.rule], place.tool, place.call) for place in trial.places]
        return self.scenarios[trial.scenario].with_faults(outermost_first(rules) or self.faults[trial.fault])

    def added_rules_fired(self, episode: EpisodeResult) -> set[int]:
        """Returns the positions of the fault's rules that fired, leaving out the scenario's rules."""
        scenario_rules = len(self.scenarios[episode.scenario].faults)
        return {index - scenario_rules for index in episode.fired if index >= scenario_rules}

    def has_struck(self, episode: EpisodeResult) -> bool:
        """Whether one of the fault's rules fired. If rules were put at particular calls, all of them must have."""
        return len(self.added_rules_fired(episode)) >= max(len(episode.places), 1)


async def check_scenario(
    name: str, scenario: Scenario, environments: Callable[[Scenario], WithFaults], user: WorldModel | None = None
) -> bool:
    """Returns whether the scenario tests anything, which it does unless an idle agent would pass it by accident.

    Raises `InputError` for a mistake in the scenario.
    """
    if scenario.verify is None:
        raise InputError(f'Scenario "{name}" has no `verify`, so nothing would tell success from failure.')
    if scenario.user and not (user or scenario.user.script):
        raise InputError(f'The user in scenario "{name}" has no `script`. Add one, or give a model with --user.')
    environment = environments(scenario)
    try:
        await environment.reset()
        if environment.problems() is not None:
            return True
        check_verifier(scenario.verify, environment.tools, environment.state())
        return scenario.verify.nothing_to_do or not judge(environment, scenario.verify, "").passed
    finally:
        await environment.close()


@dataclass(frozen=True)
class Stress:
    environments: Callable[[Scenario], WithFaults]
    plan: Plan
    agents: AgentFactory
    seeds: Sequence[int]
    limits: Limits = field(default_factory=Limits)
    user: WorldModel | None = None

    @property
    def trials(self) -> list[Trial]:
        return self.plan.trials(self.seeds)

    async def check(self) -> list[str]:
        """Returns the names of the scenarios that test nothing.

        It raises for a mistake in a scenario or a rule, before the agent has cost anything.
        """
        unchecked = [rule.model_copy(update={"sweep": False}) for rules in self.plan.faults.values() for rule in rules]
        not_tests = []
        for name, scenario in self.plan.scenarios.items():
            if not await check_scenario(name, scenario.with_faults(unchecked), self.environments, self.user):
                not_tests.append(name)
            unchecked = []  # The rules need to be checked only once.
        return not_tests

    async def run(
        self, trials: Iterable[Trial], report: Callable[[EpisodeResult], Awaitable[None] | None], concurrency: int = 1
    ) -> None:
        """Runs the trials, and passes each result to `report`, which may be a coroutine function."""

        async def run_trial(trial: Trial) -> None:
            scenario = self.plan.scenario_of(trial)
            environment = self.environments(scenario)
            result = await attempt(environment, scenario, self.agents, trial.seed, self.limits, self.user)
            reporting = report(episode_result_of(trial, result))
            if reporting is not None:
                await reporting

        await map_concurrently(run_trial, trials, concurrency)
