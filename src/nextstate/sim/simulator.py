"""The simulator: a predictor, inside the faults of its scenario."""

from pathlib import Path
from typing import cast

from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Trajectory
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import WorldModel
from nextstate.sim.model_predictor import Usage
from nextstate.sim.predictor import Predictor
from nextstate.sim.world import World


class Simulator(WithFaults):
    """An environment made of a world, a scenario and a world model.

    With no model, a step that needs one raises `NoModelError`. With `plain`, the model writes every
    observation from the prompt and the history alone. `python` names a file of tools written in Python.
    `predict` and `commit` work beneath the faults.
    """

    def __init__(
        self,
        world: World,
        scenario: Scenario | None = None,
        *,
        model: WorldModel | None = None,
        plain: bool = False,
        python: str | Path | None = None,
    ) -> None:
        self.scenario = scenario or Scenario()
        predictor = Predictor(world, self.scenario, model, plain, Path(python) if python else None)
        super().__init__(predictor, self.scenario.faults, like=world)

    @property
    def _predictor(self) -> Predictor:
        return cast(Predictor, self._environment)

    @property
    def failures(self) -> int:
        """How many steps of this episode raised. An episode with any is invalid."""
        return self._predictor.failures

    @property
    def usage(self) -> Usage:
        return self._predictor.usage

    def follow(self, trajectory: Trajectory, seed: int = 0, *, invent: bool = False) -> None:
        """Start an episode for scoring: it never draws on that trajectory, nor picks among recordings."""
        self._predictor.follow(trajectory, seed, invent=invent)

    async def predict(self, action: Action) -> Observation:
        """What the environment would answer. Changes nothing."""
        return await self._predictor.predict(action)

    def commit(self, action: Action, observation: Observation) -> None:
        """Take the observation, predicted or real, as what happened."""
        self._predictor.commit(action, observation)
