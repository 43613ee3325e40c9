"""Runs an agent over scenarios, clean and under each fault, on the same seeds."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from nextstate.agents.attempt import Agents, Attempt, attempt
from nextstate.agents.loop import Limits, Stop
from nextstate.agents.verifier import check_verifier
from nextstate.control.wrapper import WithFaults
from nextstate.core.errors import InputError
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.models.loading import WorldModel

CLEAN = "clean"


class Trial(NamedTuple):
    scenario: str
    fault: str
    seed: int


@dataclass(frozen=True)
class Outcome:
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
    """The rules that fired, by their place in a list of the scenario's own and then the fault's."""
    start: str
    steps: Sequence[Json]
    talk: Sequence[Json]
    item_f1: float | None = None
    row_f1: float | None = None

    @property
    def answer(self) -> str:
        return str(self.talk[-1]["text"]) if self.stop == Stop.ANSWERED else ""

    @property
    def trial(self) -> Trial:
        return Trial(self.scenario, self.fault, self.seed)


def outcome_of(trial: Trial, result: Attempt) -> Outcome:
    trajectory = result.rollout.trajectory
    return Outcome(
        *trial,
        stop=result.rollout.stop.value,
        succeeded=result.succeeded,
        invalid=result.is_invalid,
        claimed_success=result.claimed_success,
        invented=result.verdict.invented,
        doubled=result.verdict.doubled,
        reasons=result.reasons,
        fired=sorted(result.fired),
        start=trajectory.initial_state,
        steps=[*map(asdict, result.steps)],
        talk=[*map(asdict, trajectory.talk)],
        **(result.verdict.table._asdict() if result.verdict.table else {}),
    )


def by_name(rules: Iterable[Fault]) -> dict[str, list[Fault]]:
    """What is tried, with a clean run first. Rules of one `name` go together, and any other goes alone."""
    faults: dict[str, list[Fault]] = {CLEAN: []}
    for number, rule in enumerate(rules, 1):
        if rule.name == CLEAN:
            raise rule.error(f'"{CLEAN}" is the run without faults. Choose another name.', "name")
        is_taken = not rule.name and rule.kind in faults
        faults.setdefault(f"{rule.kind} (rule {number})" if is_taken else rule.label, []).append(rule)
    return faults


async def check_scenario(
    name: str, scenario: Scenario, environments: Callable[[Scenario], WithFaults], user: WorldModel | None = None
) -> None:
    if scenario.verify is None:
        raise InputError(f'Scenario "{name}" has no `verify`, so nothing would tell success from failure.')
    if scenario.user and not (user or scenario.user.script):
        raise InputError(f'The user in scenario "{name}" has no `script`. Add one, or give a model with --user.')
    environment = environments(scenario)
    try:
        await environment.reset()
        if environment.problems() is None:
            check_verifier(scenario.verify, environment.tools, environment.state())
    finally:
        await environment.close()


@dataclass(frozen=True)
class Stress:
    environments: Callable[[Scenario], WithFaults]
    scenarios: Mapping[str, Scenario]
    faults: Mapping[str, Sequence[Fault]]
    agents: Agents
    seeds: Sequence[int]
    limits: Limits = field(default_factory=Limits)
    user: WorldModel | None = None

    @property
    def trials(self) -> list[Trial]:
        return [Trial(name, fault, seed) for fault in self.faults for name in self.scenarios for seed in self.seeds]

    def scenario_of(self, trial: Trial) -> Scenario:
        return self.scenarios[trial.scenario].with_faults(self.faults[trial.fault])

    async def check(self) -> None:
        """Refuses whatever is wrong in a scenario or a rule, before the agent has cost anything."""
        every_rule = [rule for rules in self.faults.values() for rule in rules]
        for number, (name, scenario) in enumerate(self.scenarios.items()):
            await check_scenario(name, scenario.with_faults(every_rule * (number == 0)), self.environments, self.user)

    async def run(
        self, trials: Iterable[Trial], report: Callable[[Outcome], Awaitable[None] | None], concurrency: int = 1
    ) -> None:
        waiting = iter(trials)

        async def work() -> None:
            for trial in waiting:
                scenario = self.scenario_of(trial)
                result = await attempt(
                    self.environments(scenario), scenario, self.agents, trial.seed, self.limits, self.user
                )
                if reporting := report(outcome_of(trial, result)):
                    await reporting

        await asyncio.gather(*(work() for _ in range(concurrency)))
