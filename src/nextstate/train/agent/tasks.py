"""Loads a recipe's tasks, draws a fault for each episode, and plays it."""

import functools
import math
import random
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from nextstate.agents.attempt import AgentFactory, Attempt, attempt
from nextstate.agents.loop import Limits
from nextstate.core.errors import InputError
from nextstate.core.scenario import Scenario, scenario_files
from nextstate.core.values import seeded
from nextstate.evaluate.real_targets import real_environments
from nextstate.evaluate.stress import CLEAN, Trial, check_scenario, faults_by_name
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import load_model
from nextstate.models.retry import with_retries
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.train.agent.recipe import Tasks

_WORLDS_IN_MEMORY = 64
_SCENARIOS_CHECKED = 20


class _ScenarioFiles(NamedTuple):
    world: Path
    file: Path


class TaskSet:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.faults = faults_by_name(tasks.faults)
        self._model = with_retries(load_model(tasks.model, base_url=tasks.base_url)) if tasks.model else None
        self.world = functools.lru_cache(_WORLDS_IN_MEMORY)(World.load)
        self._environments = functools.lru_cache(_WORLDS_IN_MEMORY)(self._environments_of)
        self.cases: dict[str, _ScenarioFiles] = {}
        worlds = sorted(path.parent for path in tasks.world.glob("*/world.yaml")) or [tasks.world]
        for world in worlds:
            prefix = f"{world.name}/" if len(worlds) > 1 else ""
            for name, file in scenario_files(tasks.scenarios or [world / "scenarios"]).items():
                self.cases[prefix + name] = _ScenarioFiles(world, file)
        shuffled = seeded(0, "tasks").sample(list(self.cases), len(self.cases))
        self.names = sorted(shuffled[tasks.skip :][: tasks.most])
        self.scenario = functools.lru_cache(4096)(lambda name: Scenario.load(self.cases[name].file))

    @property
    def files(self) -> set[Path]:
        return {self.cases[name].file for name in self.names}

    def _environments_of(self, folder: Path) -> Callable[[Scenario], WithFaults]:
        world, tasks = self.world(folder), self.tasks
        if tasks.real is not None:
            return real_environments(world, tasks.real)
        return lambda scenario: Simulator(world, scenario, model=self._model, plain=tasks.plain, python=tasks.python)

    async def check(self) -> None:
        """Refuses a wrong rule or scenario before any training is spent on it."""
        if not self.names:
            raise InputError(f"With `skip`, none of the {len(self.cases)} scenarios of {self.tasks.world} is left.")
        for name in self.names[:: max(len(self.names) // _SCENARIOS_CHECKED, 1)]:
            scenario = self.scenario(name).with_faults(self.tasks.faults)
            await check_scenario(name, scenario, self._environments(self.cases[name].world))

    def trial(self, name: str, draw: random.Random, weights: Mapping[str, float] | None = None) -> Trial:
        """Draws the fault and the seed for one episode of a scenario. Without `weights`, all faults are as likely."""
        faults = [fault for fault in self.faults if fault != CLEAN]
        chosen = CLEAN
        if draw.random() < self.tasks.fault_share and faults:
            (chosen,) = draw.choices(faults, [weights[fault] if weights else 1 for fault in faults])
        return Trial(name, chosen, draw.getrandbits(31))

    async def play(self, trial: Trial, agents: AgentFactory, steps: int | None = None) -> Attempt:
        scenario = self.scenario(trial.scenario).with_faults(self.faults[trial.fault])
        environment = self._environments(self.cases[trial.scenario].world)(scenario)
        # Episodes wait for each other in a batch, so the time that one takes says nothing about the agent.
        limits = Limits(steps or self.tasks.steps, seconds=math.inf)
        return await attempt(environment, scenario, agents, trial.seed, limits)
