"""Refuses a recipe that cannot work on its devices, before anything is spent on it.

Each memory figure is the least that could do, so a recipe that passes can still run out.
"""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
import transformers

from nextstate.core.errors import InputError, missing_extra
from nextstate.train import servers, weights
from nextstate.train.agent.recipe import AgentRecipe, AgentRl
from nextstate.train.agent.rollouts import WIDTH
from nextstate.train.estimate import ModelSize, model_size
from nextstate.train.recipe import (
    CheckpointServer,
    Recipe,
    Rl,
    Served,
    Sft,
    Stage,
    Supervised,
    Vllm,
    is_local_address,
    vllm_of,
)
from nextstate.train.stages import accumulation_steps, accumulation_steps_of

# The rest of a GPU goes to activations, CUDA's own needs and fragmentation.
_USABLE_SHARE = 0.85


class Devices(NamedTuple):
    """The devices that train."""

    processes: int
    gpus: list[str]
    """Named as in CUDA_VISIBLE_DEVICES. Empty on a CPU."""
    gigabytes: float | None
    """The memory of each GPU, if it is known."""


def devices_here(processes: int) -> Devices:
    if not torch.cuda.is_available():
        return Devices(processes, [], None)
    on_this_machine = int(os.environ.get("LOCAL_WORLD_SIZE", processes))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(number) for number in range(on_this_machine)]
    return Devices(processes, gpus[:on_this_machine], torch.cuda.get_device_properties(0).total_memory / 1e9)


def planned_devices(recipe: Recipe | AgentRecipe, count: int | None) -> Devices:
    """Returns the devices that a dry run assumes: the recipe's `hardware`, or else ones like this machine's."""
    hardware = recipe.hardware
    if hardware is None:
        here = devices_here(count or 1)
        return here._replace(gpus=here.gpus or [str(number) for number in range(here.processes)])
    count = count or len(hardware.gpus)
    gpus = hardware.gpus[:count] if count <= len(hardware.gpus) else range(count)
    return Devices(count, [str(number) for number in gpus], hardware.gigabytes)


class _NamedStage(NamedTuple):
    name: str
    settings: Stage
    context: int
    max_answer: int


def _stages(recipe: Recipe | AgentRecipe) -> Iterator[_NamedStage]:
    if isinstance(recipe, Recipe):
        for name, stage in recipe.stages.items():
            yield _NamedStage(name, stage, recipe.context, recipe.max_answer)
        return
    for step in recipe.all_steps:
        if settings := step.imitate or step.agent_rl:
            yield _NamedStage(step.kind, settings, recipe.agent.context, recipe.agent.max_answer)
        if warm_up := step.warm_up:
            for name, value in warm_up:
                if isinstance(value, Stage):
                    yield _NamedStage(f"warm_up.{name}", value, warm_up.context, warm_up.max_answer)


@dataclass
class Feasibility:
    recipe: Recipe | AgentRecipe
    devices: Devices

    def check(self) -> None:
        """Raises one error that lists all the problems."""
        problems = [*self._layout_problems(), *self._shared_gpus()]
        if self.devices.gigabytes and self.recipe.model:
            problems += self._memory_problems(self.devices.gigabytes)
        if problems:
            lines = "\n".join(f"- {problem}" for problem in dict.fromkeys(problems))
            raise InputError(f"This recipe cannot work on {self.devices.processes} device(s):\n{lines}")

    def server_commands(self) -> dict[str, str]:
        """Returns the command that starts each server for RL, by its address."""
        commands = {}
        model = self.recipe.model or "MODEL"
        for stage, vllm in sorted(self._with_vllm, key=lambda pair: pair[0].context):
            if vllm.base_url:
                commands[vllm.base_url] = servers.rollout_command(vllm, model, stage.context, self._text_class)
        return commands

    def check_servers(self) -> None:
        """Raises unless vLLM is installed where it is needed, and each server for RL answers."""
        test_server = self.recipe.test_server if isinstance(self.recipe, AgentRecipe) else None
        needs_vllm = self._with_vllm or (test_server and not test_server.command)
        if needs_vllm and not find_spec("vllm"):
            raise missing_extra("Generating with vLLM", "vllm", ImportError(name="vllm"))
        for stage, vllm in self._with_vllm:
            if vllm.base_url:
                served = servers.look_at(vllm.base_url)
                if not served or served.get("max_model_len", stage.context) < stage.context:
                    raise InputError(
                        f"{stage.name}.vllm: no server at {vllm.base_url} takes {stage.context} tokens. Start one:\n"
                        f"{self.server_commands()[vllm.base_url]}"
                    )

    @cached_property
    def _config(self) -> Any:
        return weights.load(transformers.AutoConfig, self.recipe.model or "")

    @cached_property
    def _size(self) -> ModelSize:
        return model_size(self._config)

    @property
    def _text_class(self) -> str | None:
        """The class that is trained, if it is only the text part of a multimodal checkpoint."""
        if self.recipe.model and self._config.get_text_config() is not self._config:
            return None if self._size.class_name in (self._config.architectures or []) else self._size.class_name
        return None

    @property
    def _has_linear_attention(self) -> bool:
        layers = self.recipe.model and getattr(self._config.get_text_config(), "layer_types", None)
        return "linear_attention" in (layers or [])

    @cached_property
    def _with_vllm(self) -> list[tuple[_NamedStage, Vllm]]:
        pairs = []
        for stage in _stages(self.recipe):
            if isinstance(stage.settings, Rl | AgentRl) and (vllm := vllm_of(stage.settings.vllm)):
                pairs.append((stage, vllm))
        return pairs

    def _helpers(self) -> Iterator[tuple[str, Served]]:
        """Yields the teachers, the judges and the world models that simulate."""
        for name, settings, *_ in _stages(self.recipe):
            if isinstance(settings, Sft) and settings.teacher:
                yield f"{name}.teacher", settings.teacher
            if isinstance(settings, Sft | Rl) and settings.judge:
                yield f"{name}.judge", settings.judge
        if isinstance(self.recipe, AgentRecipe):
            for name, tasks in self.recipe.tasks.items():
                if tasks.model and tasks.model != "none":
                    yield f"tasks.{name}", Served(model=tasks.model, base_url=tasks.base_url, gpus=tasks.gpus)

    def _layout_problems(self) -> Iterator[str]:
        recipe, processes = self.recipe, self.devices.processes
        if recipe.fsdp and (processes < 2 or not self.devices.gpus):
            yield "`fsdp` needs several GPUs. Start it with torchrun; for a dry run, give `hardware` or --devices."
        for name, settings, *_ in _stages(recipe):
            try:
                if isinstance(settings, AgentRl):
                    accumulation_steps(name, settings.batch * settings.group, settings.micro_batch * processes)
                else:
                    accumulation_steps_of(name, settings, processes)
            except InputError as error:
                yield str(error)
            if isinstance(settings, Supervised) and settings.optimizer == "muon" and (recipe.lora or recipe.fsdp):
                yield f"{name}.optimizer: muon is for full training without `fsdp`. Use adamw."
            if isinstance(settings, Rl | AgentRl) and recipe.fsdp and not settings.vllm:
                yield (
                    f"{name}: a sharded model cannot generate, since each token takes all the processes at once. "
                    "Give the stage `vllm: {base_url: ...}`, or turn `fsdp` off."
                )
        for stage, vllm in self._with_vllm:
            if not self.devices.gpus:
                yield f"{stage.name}.vllm: weights reach vLLM only from a GPU. Remove `vllm` to train on a CPU."
            if recipe.scratch and vllm.base_url:
                yield f"{stage.name}.vllm: a model from scratch does not exist when its server starts. Remove `vllm`."
            if not vllm.base_url and self._text_class:
                yield f"{stage.name}.vllm: only a server can run the text part of this model. Give it a `base_url`."
        if isinstance(recipe, AgentRecipe) and recipe.test_server and not recipe.test_server.command:
            if recipe.lora and self._has_linear_attention:
                yield (
                    "test_server: a model trained with LoRA is served in float32, and vLLM's linear attention does not "
                    "run in that. Give `test_server` your own `command`, or train without `lora`."
                )
        for name, helper in self._helpers():
            if recipe.fsdp and not helper.base_url:
                yield f"{name} would be loaded whole on a GPU that trains. Serve it, and give its `base_url`."
            elif recipe.fsdp and helper.gpus is None and is_local_address(helper.base_url):
                yield f"{name} is served on this machine. Give its `gpus`, which must not be those that train."

    def _shared_gpus(self) -> Iterator[str]:
        """Finds servers that share a GPU or an address with each other, or a GPU with training."""
        named: list[tuple[str, Served | Vllm]] = list(self._helpers())
        named += [(f"{stage.name}.vllm", vllm) for stage, vllm in self._with_vllm]
        if isinstance(self.recipe, AgentRecipe) and self.recipe.test_server:
            named.append(("test_server", self.recipe.test_server))
        served = [(name, server) for name, server in named if server.base_url]
        for name, server in served:
            if shared := [gpu for gpu in _local_gpus(server) if gpu in self.devices.gpus]:
                yield (
                    f"{name} is on GPU {', '.join(shared)}, where training runs too. "
                    "Give it other `gpus`, or train on fewer with CUDA_VISIBLE_DEVICES."
                )
        for (name, server), (other_name, other) in itertools.combinations(served, 2):
            if server.base_url == other.base_url:
                if type(server) is not type(other):
                    yield f"{name} and {other_name} need different weights at one address. Give each its own port."
            elif set(_local_gpus(server)) & set(_local_gpus(other)):
                yield f"{name} and {other_name} are two servers on one GPU. Give each its own `gpus`."

    def _memory_problems(self, gigabytes: float) -> Iterator[str]:
        recipe, size = self.recipe, self._size
        usable = gigabytes * _USABLE_SHARE
        training = size.gigabytes_in_training(recipe, self.devices.processes)
        if training > usable:
            yield (
                f"Training holds {training:.0f} GB on each GPU of {gigabytes:.0f}, which leaves no room to compute. "
                "Use `lora`, `fsdp` and more GPUs, or `nextstate export` a job for verl or ms-swift."
            )
        for name, settings, context, max_answer in _stages(recipe):
            if not isinstance(settings, Rl | AgentRl):
                continue
            if vllm := vllm_of(settings.vllm):
                yield from self._server_memory(f"{name}.vllm", vllm, context, gigabytes)
                if not vllm.base_url and training + vllm.memory_share * gigabytes > usable:
                    yield f"{name}.vllm: it does not fit beside training. Lower `memory`, or give it a `base_url`."
                continue
            answers = max(settings.batch * settings.steps_per_rollout // self.devices.processes, 1) * settings.group
            if isinstance(settings, AgentRl):
                answers = min(answers, WIDTH)
            elif size.shares_prompts:
                answers = settings.group
            needed = training + size.gigabytes_of_cache(context + (answers - 1) * max_answer)
            if training <= usable < needed:
                yield (
                    f"{name}: writing {answers} answers at once takes {needed:.0f} GB on each GPU of {gigabytes:.0f}. "
                    "Give the stage `vllm: {base_url: ...}`, or lower `group` or `max_answer`."
                )
        yield from self._test_memory(gigabytes)
        yield from self._helper_memory(gigabytes)

    def _helper_memory(self, gigabytes: float) -> Iterator[str]:
        for name, helper in self._helpers():
            if not helper.base_url and not self.recipe.fsdp:
                needed = model_size(weights.load(transformers.AutoConfig, helper.model)).gigabytes_in_use(0)
                if needed > gigabytes * _USABLE_SHARE:
                    yield f"{name} would load {needed:.0f} GB onto a GPU of {gigabytes:.0f}. Give it a `base_url`."

    def _server_memory(self, name: str, vllm: Vllm, context: int, gigabytes: float) -> Iterator[str]:
        if self._size.heads % vllm.tensor_parallel:
            yield f"{name}.tensor_parallel must divide the model's {self._size.heads} attention heads."
        needed = self._size.gigabytes_in_use(context)
        if isinstance(vllm, CheckpointServer) and self.recipe.lora:
            needed *= 2  # Merged weights are served in float32.
        available = vllm.tensor_parallel * vllm.memory_share * gigabytes
        if needed > available:
            advice = (
                "Raise `tensor_parallel` or `memory`." if vllm.base_url else "Raise `memory`, or give a `base_url`."
            )
            yield f"{name}: the model and one sequence take {needed:.0f} GB, and vLLM has {available:.0f}. {advice}"

    def _test_memory(self, gigabytes: float) -> Iterator[str]:
        recipe = self.recipe
        if isinstance(recipe, Recipe):
            is_loaded, context = recipe.evaluation.turns > 0, recipe.context
            advice = "Set `evaluation: {turns: 0}`, serve the result, and use `nextstate eval`."
        else:
            is_loaded, context = bool(recipe.tests) and not recipe.test_server, recipe.agent.context
            advice = "Give the recipe a `test_server`."
            if recipe.test_server and not recipe.test_server.command:
                yield from self._server_memory("test_server", recipe.test_server, context, gigabytes)
        needed = self._size.gigabytes_in_use(context)
        if is_loaded and needed > gigabytes * _USABLE_SHARE:
            yield f"The test would load {needed:.0f} GB onto one GPU of {gigabytes:.0f}. {advice}"


def _local_gpus(server: Served | Vllm) -> list[str]:
    return [str(number) for number in server.gpus or []] if is_local_address(server.base_url) else []
