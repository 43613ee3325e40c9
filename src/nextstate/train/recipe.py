"""A recipe: the typed YAML file that `train` runs."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from nextstate.core.files import LocatedError, Location, Settings, YamlFile
from nextstate.core.patterns import Texts, one_or_many
from nextstate.core.types import Json
from nextstate.models.presets import ModelCard, Preset

RECIPE_FORMAT = 1
STAGES = ("cpt", "sft", "rl")
Form = Literal["plain", "grounded"]
Paths = Annotated[list[Path], one_or_many]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]
# Left out of a run's saved settings, so that the run can resume on other GPUs.
GpuNumbers = Annotated[list[NonNegativeInt] | None, pydantic.Field(exclude=True)]


def is_local_address(url: str | None) -> bool:
    return urlsplit(url or "").hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class Served(Settings):
    """A teacher or a judge."""

    model: str
    base_url: str | None = None
    """Without one, the model runs in this process."""
    gpus: GpuNumbers = None
    """Those that its server takes."""


class Vllm(Settings):
    """Where and how vLLM generates."""

    base_url: str | None = None
    """A server's address. Without one, vLLM runs in each training process, and shares its GPU."""
    gpus: GpuNumbers = None
    tensor_parallel: PositiveInt = 1
    data_parallel: PositiveInt = 1
    memory: Annotated[float, pydantic.Field(gt=0, lt=1)] | None = None
    """The share of each GPU's memory that vLLM takes."""

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        needed = self.tensor_parallel * self.data_parallel
        if self.base_url is None:
            if needed > 1 or self.gpus:
                raise ValueError("`gpus`, `tensor_parallel` and `data_parallel` are for a server. Give its `base_url`.")
            return self
        address = urlsplit(self.base_url)
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise LocatedError(["base_url"], "give an address such as http://localhost:8001.")
        self.base_url = self.base_url.rstrip("/").removesuffix("/v1") + "/v1"
        if self.gpus and len(set(self.gpus)) != needed:
            raise LocatedError(["gpus"], f"`tensor_parallel` times `data_parallel` is {needed}, so name that many.")
        if self.gpus is None and is_local_address(self.base_url):
            raise ValueError("give the `gpus` of this server, since it is on the machine that trains.")
        return self

    @property
    def memory_share(self) -> float:
        # A server needs room to receive new weights.
        return self.memory or (0.85 if self.base_url else 0.3)


def _as_vllm(value: Json) -> Json:
    """Validates a mapping here, so that its errors are not mixed with those of the other member of a union."""
    return Vllm.model_validate(value) if isinstance(value, dict) else value


VllmChoice = Annotated[bool | Vllm, pydantic.BeforeValidator(_as_vllm)]


def vllm_of(choice: bool | Vllm) -> Vllm | None:
    if isinstance(choice, Vllm):
        return choice
    return Vllm() if choice else None


class CheckpointServer(Vllm):
    """A server that is started for each model that is tested."""

    base_url: str
    command: str | None = None
    """Serves `{model}`, in place of vLLM's own command."""


class Hardware(Settings):
    """The GPUs that a dry run assumes for training."""

    gpus: Annotated[list[NonNegativeInt], pydantic.Field(min_length=1)]
    gigabytes: PositiveFloat


class Scratch(Settings):
    """A small model with a tokenizer of its own, both untrained."""

    architecture: Literal["qwen3_moe", "qwen3", "qwen3_5_moe_text"] = "qwen3_moe"
    vocabulary: Annotated[int, pydantic.Field(ge=300)] = 4096
    layers: PositiveInt = 4
    width: Annotated[int, pydantic.Field(gt=0, multiple_of=32)] = 128
    experts: Annotated[int, pydantic.Field(ge=2)] = 8


class Lora(Settings):
    rank: PositiveInt = 16
    alpha: PositiveInt = 32


class Rendering(Settings):
    """How a turn becomes a prompt and an answer."""

    forms: Annotated[list[Form], one_or_many, pydantic.Field(min_length=1)] = ["plain"]
    context: Annotated[int, pydantic.Field(ge=512)] = 8192
    max_answer: PositiveInt = 2048
    demonstrations: Share = Preset.demonstrations
    """The share of a plain prompt that demonstrations may take. A model trained on its own world needs few."""
    too_long: Literal["stop", "skip"] = "stop"
    """What to do about turns that do not fit."""
    control_share: Share = 0
    """The share of SFT's and RL's samples that have an instruction, and of CPT's trajectories that give one more."""
    held_out_faults: Texts = []
    """Kinds of fault that are left out of training and used in testing."""
    seed: int = 0

    @pydantic.model_validator(mode="after")
    def _answer_fits(self) -> Self:
        if "max_answer" not in self.model_fields_set:
            self.max_answer = min(2048, self.context // 3)
        if self.max_answer > self.context // 3:
            raise LocatedError(["max_answer"], f"it can be a third of `context` at most, which is {self.context // 3}.")
        return self

    @property
    def card(self) -> ModelCard:
        return ModelCard(**self.model_dump(include=set(ModelCard.model_fields)))


class Stage(Settings):
    learning_rate: PositiveFloat
    epochs: PositiveFloat = 1
    steps: PositiveInt | None = None
    """Optimizer steps, in place of `epochs`."""
    batch: PositiveInt = 16
    """Sequences, or in RL prompts, for each step on all devices together."""
    save_every: PositiveInt = 200

    def steps_for(self, samples: int) -> int:
        return self.steps or max(round(self.epochs * (samples // self.batch)), 1)


class Supervised(Stage):
    learning_rate: PositiveFloat = 2e-5
    micro_batch: PositiveInt = 1
    """Sequences that one device holds at a time."""
    optimizer: Literal["adamw", "muon"] = "adamw"


class Cpt(Supervised):
    corpora: Paths = []
    """Plain-text files, or folders of them."""
    corpus_share: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.1
    loss_mask: bool = True
    """Leaves out of the loss the turns that teach little but copying. A model from scratch still needs those."""


class Sft(Supervised):
    turns_each: PositiveInt = 4
    """How many turns of a trajectory become samples."""
    teacher: Served | None = None
    judge: Served | None = None
    candidates: PositiveInt = 3
    threshold: Annotated[float, pydantic.Field(ge=1, le=5)] = 4


class Rl(Stage):
    learning_rate: PositiveFloat = 1e-6
    group: Annotated[int, pydantic.Field(ge=2)] = 8
    steps_per_rollout: PositiveInt = 4
    """Optimizer steps on each batch of samples. With 1, GSPO is GRPO."""
    temperature: PositiveFloat = 1
    vllm: Annotated[VllmChoice, pydantic.Field(exclude=True)] = False
    judge: Served | None = None
    patience: PositiveInt = 10
    """The run stops after this many batches in a row in which no group's rewards differ."""


class Evaluation(Settings):
    turns: NonNegativeInt = 100
    """Held-out turns for each domain, before training and after each stage."""
    every: PositiveInt | None = None
    """Also score a few of them after this many steps."""
    batch: PositiveInt = 16
    spare_tokens: PositiveInt | None = None
    """An untrained model rambles. To save time, give up on an answer this far past twice the true reply's length."""


class BaseRecipe(Settings):
    """The settings that all recipes have: which model is trained, and how it is kept in memory."""

    format: Literal[1] = 1
    model: str | None = None
    scratch: Scratch | None = None
    output: Path
    lora: Lora | None = None
    thinking: bool = False
    """Whether a model whose chat template has the switch thinks first. That takes thousands of tokens an answer."""
    activation_checkpointing: bool = False
    fsdp: bool = False
    """Under torchrun, shard the model. Otherwise each device has a copy."""
    hardware: Annotated[Hardware | None, pydantic.Field(exclude=True)] = None
    seed: int = 0

    @pydantic.model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if (self.model is None) == (self.scratch is None):
            raise ValueError("give either `model`, a Hub id or a folder, or `scratch`.")
        if self.scratch and self.lora:
            raise LocatedError(["lora"], "a model from scratch has to be trained in full.")
        return self

    @classmethod
    def load(cls, path: Path, **overrides: Json) -> Self:
        """Reads a recipe's file.

        Paths in it are relative to the working directory, and `{output}` is the run's folder.
        """
        file = YamlFile(path)
        file.require_format(RECIPE_FORMAT)
        file.data |= {key: value for key, value in overrides.items() if value is not None}
        for key in {"tasks", "stages", "arms"} & file.data.keys():
            file.data[key] = _with_output(file.data[key], str(file.data.get("output")))
        return file.validate(cls)


def _with_output(value: Json, output: str) -> Json:
    """Replaces `{output}` by the run's folder in all strings, except in a stage's command."""
    if isinstance(value, dict):
        # In a stage's command, `{output}` is the folder for that stage.
        return {key: part if key == "command" else _with_output(part, output) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_output(part, output) for part in value]
    return value.replace("{output}", output) if isinstance(value, str) else value


def require_whole_rollouts(save_every: int, steps_per_rollout: int, location: Location) -> None:
    if save_every % steps_per_rollout:
        raise LocatedError(location, "it must be a multiple of `steps_per_rollout`, to resume exactly.")


class Recipe(Rendering, BaseRecipe):
    """The recipe for a world model."""

    data: Path
    """A folder from `nextstate split`, with the pools `cpt`, `sft`, `rl` and `test`."""
    cpt: Cpt | None = None
    sft: Sft | None = None
    rl: Rl | None = None
    evaluation: Evaluation = Evaluation()

    @pydantic.model_validator(mode="after")
    def _has_valid_stages(self) -> Self:
        if not self.stages:
            raise ValueError("give at least one of the stages `cpt`, `sft` and `rl`, even if only as `cpt: {}`.")
        if self.rl:
            require_whole_rollouts(self.rl.save_every, self.rl.steps_per_rollout, ["rl", "save_every"])
        return self

    @property
    def stages(self) -> dict[str, Stage]:
        return {name: getattr(self, name) for name in STAGES if getattr(self, name)}
