"""The recipe for an agent: its tasks, its stages, and perhaps several arms to compare."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nextstate.agents.policy import AgentConfig
from nextstate.core.errors import suggest
from nextstate.core.faults import Fault
from nextstate.core.files import LocatedError, Location, Settings
from nextstate.core.patterns import Texts
from nextstate.train.recipe import (
    Cpt,
    Learner,
    Paths,
    Rendering,
    Rl,
    Sft,
    Share,
    Stage,
    Supervised,
    require_whole_rollouts,
)


class Tasks(Settings):
    """Scenarios, and where they are played."""

    world: Path
    """A world, or a folder of worlds."""
    scenarios: Paths = []
    """Files or folders. By default, each world's own."""
    skip: NonNegativeInt = 0
    most: PositiveInt | None = None
    """Of the scenarios in a fixed shuffled order, so `skip` leaves out those that such a `most` takes."""
    real: str | None = None
    """As `--real`. Without it, the world's simulator."""
    model: str | None = None
    base_url: str | None = None
    plain: bool = False
    python: Path | None = None
    faults: list[Fault] = []
    """An episode gets one of these, or all that have one name."""
    fault_share: Share = 1
    steps: PositiveInt = 20


class Imitation(Supervised):
    tasks: Texts = []
    """Their reference solutions are played."""
    logs: Paths = []
    """Their runs that did not fail."""
    echo: Share = 0
    """Of the observations' tokens, those that have loss too."""
    compute_of: str | None = None
    """An arm. In place of `steps`, train for as much as its warm-up took."""


class AgentRl(Stage):
    tasks: str
    learning_rate: PositiveFloat = 1e-6
    algorithm: Literal["gspo", "grpo"] = "gspo"
    group: Annotated[int, pydantic.Field(ge=2)] = 8
    micro_batch: PositiveInt = 1
    steps_per_rollout: PositiveInt = 1
    temperature: PositiveFloat = 1
    echo: NonNegativeFloat = 0
    """The weight of the loss on what the environment answered."""
    lean: bool = False
    """Draw faults more often the more the agent still fails under them."""
    vllm: bool = False

    @pydantic.model_validator(mode="after")
    def _resumes_exactly(self) -> Self:
        require_whole_rollouts(self.save_every, self.steps_per_rollout, ["save_every"])
        return self


class WarmUp(Rendering):
    """World-model training, on the agent's own weights."""

    logs: Annotated[Paths, pydantic.Field(min_length=1)]
    cpt: Cpt | None = None
    sft: Sft | None = None
    rl: Rl | None = None


class RecipeStep(Settings):
    """Exactly one of these."""

    imitate: Imitation | None = None
    warm_up: WarmUp | None = None
    agent_rl: AgentRl | None = None
    command: str | None = None
    """The user's own training. It reads `{model}` and writes `{output}`."""
    test: str | None = None
    """Take the tests here too, under this label."""

    @pydantic.model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}.")
        if self.imitate and not (self.imitate.tasks or self.imitate.logs):
            raise LocatedError(["imitate"], "give `tasks` or `logs` to learn from.")
        if self.warm_up and not (self.warm_up.cpt or self.warm_up.sft or self.warm_up.rl):
            raise LocatedError(["warm_up"], "give `rl`, even if only as `rl: {}`, or `cpt` or `sft`.")
        return self

    @property
    def kind(self) -> str:
        return next(name for name, value in self if value is not None)

    @property
    def tasks(self) -> list[str]:
        """Those that it trains on."""
        return [self.agent_rl.tasks] if self.agent_rl else self.imitate.tasks if self.imitate else []


class AgentRecipe(Learner):
    agent: AgentConfig = AgentConfig()
    prepare: Texts = []
    """Commands that make what the tasks need. Each runs until it has once succeeded."""
    tasks: dict[str, Tasks] = {}
    stages: list[RecipeStep] = []
    """What all arms start with."""
    arms: dict[str, list[RecipeStep]] = {"trained": []}
    seeds: Annotated[list[int], pydantic.Field(min_length=1)] = [0]
    tests: Texts = []
    """Names of tasks."""
    test_commands: dict[str, str] = {}
    """The user's own evaluations. Each reads `{model}`, and prints a number or JSON on its last line."""

    @pydantic.model_validator(mode="after")
    def _names_resolve(self) -> Self:
        def require(name: str | None, known: list[str], kind: str, location: Location) -> None:
            if name is not None and name not in known:
                raise LocatedError(location, f'no {kind} named "{name}". {suggest(name, known)}')

        for at, name in enumerate(self.tests):
            require(name, [*self.tasks], "tasks", ["tests", at])
        lists: list[tuple[Location, list[RecipeStep]]] = [
            (["stages"], self.stages),
            *((["arms", n], s) for n, s in self.arms.items()),
        ]
        for number, (place, steps) in enumerate(lists):
            warmed = [str(earlier[-1]) for earlier, own in lists[1:number] if any(step.warm_up for step in own)]
            for at, step in enumerate(steps):
                for name in step.tasks:
                    require(name, [*self.tasks], "tasks", [*place, at, step.kind, "tasks"])
                if step.imitate:
                    require(step.imitate.compute_of, warmed, "earlier arm with a warm-up", [*place, at, "imitate"])
        return self
