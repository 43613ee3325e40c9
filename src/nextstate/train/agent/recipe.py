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
    BaseRecipe,
    CheckpointServer,
    Cpt,
    GpuNumbers,
    Paths,
    Rendering,
    Rl,
    Sft,
    Share,
    Stage,
    Supervised,
    Vllm,
    VllmChoice,
    require_whole_rollouts,
)

MOST_LEFT_OUT = 0.2


class Tasks(Settings):
    """A set of scenarios, and the environment that they are played in."""

    world: Path
    """A world, or a folder of worlds."""
    scenarios: Paths = []
    """Files or folders. By default, each world's own."""
    skip: NonNegativeInt = 0
    most: PositiveInt | None = None
    """The scenarios have a fixed shuffled order, so `most: N` and `skip: N` divide them without overlap."""
    real: str | None = None
    """A real environment, named as for `--real`. Without one, the world's simulator is used."""
    model: str | None = None
    base_url: str | None = None
    gpus: GpuNumbers = None
    """Those that the server at `base_url` takes."""
    plain: bool = False
    python: Path | None = None
    faults: list[Fault] = []
    """An episode gets one of these faults. Faults that share a name are applied together."""
    fault_share: Share = 1
    steps: PositiveInt = 20


class Imitation(Supervised):
    tasks: Texts = []
    """The tasks whose reference solutions are played and imitated."""
    logs: Paths = []
    """The logs whose runs are imitated, except for those that failed."""
    echo: Share = 0
    """The share of the observations' tokens that are trained on too."""
    compute_of: str | None = None
    """The name of an arm. The stage then trains for as much compute as that arm's warm-up took, and ignores `steps`."""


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
    most_left_out: Share = pydantic.Field(MOST_LEFT_OUT, exclude=True)
    """Training stops if the simulator fails in a larger share of the latest episodes. It is not part of the name of
    the stage's folder, so raising it resumes the stage."""
    vllm: VllmChoice = False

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
    """One entry of `stages` or of an arm. Exactly one of its fields is set."""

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
        """The names of the tasks that it trains on."""
        if self.agent_rl:
            return [self.agent_rl.tasks]
        return self.imitate.tasks if self.imitate else []


def _require_known(name: str, known: list[str], noun: str, location: Location) -> None:
    if name not in known:
        raise LocatedError(location, f'no {noun} named "{name}". {suggest(name, known)}')


class AgentRecipe(BaseRecipe):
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
    test_server: CheckpointServer | None = None
    """Without one, a model is loaded onto one device for its tests."""
    test_commands: dict[str, str] = {}
    """The user's own evaluations. Each reads `{model}`, and prints a number or JSON on its last line."""

    @pydantic.model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for position, name in enumerate(self.tests):
            _require_known(name, list(self.tasks), "tasks", ["tests", position])
        self._check_steps(self.stages, ["stages"], [])
        warmed_up: list[str] = []
        for arm, steps in self.arms.items():
            self._check_steps(steps, ["arms", arm], warmed_up)
            if any(step.warm_up for step in steps):
                warmed_up.append(arm)
        return self

    def _check_steps(self, steps: list[RecipeStep], location: Location, warmed_up: list[str]) -> None:
        for position, step in enumerate(steps):
            step_location: Location = [*location, position, step.kind]
            for name in step.tasks:
                _require_known(name, list(self.tasks), "tasks", [*step_location, "tasks"])
            if step.imitate and step.imitate.compute_of is not None:
                _require_known(step.imitate.compute_of, warmed_up, "earlier arm with a warm-up", step_location)

    @property
    def uses_servers(self) -> bool:
        """Whether a server holds the agent's weights at any time."""
        stages = [step.warm_up.rl if step.warm_up else step.agent_rl for step in self.all_steps]
        has_rl_server = any(stage and isinstance(stage.vllm, Vllm) and stage.vllm.base_url for stage in stages)
        return has_rl_server or self.test_server is not None

    @property
    def all_steps(self) -> list[RecipeStep]:
        """The shared steps, followed by those of each arm."""
        return self.stages + [step for steps in self.arms.values() for step in steps]
