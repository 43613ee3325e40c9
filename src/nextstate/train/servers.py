"""vLLM servers: the commands that start them, TRL's settings for them, and sampling from them."""

import asyncio
import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nextstate.core.errors import InputError, ModelError, NextstateError
from nextstate.core.types import Json
from nextstate.models.adapters import has_adapter
from nextstate.models.connection import Connection
from nextstate.models.refusals import Refusal
from nextstate.real.catalogue import split_command
from nextstate.train.recipe import CheckpointServer, Vllm, is_local_address

_SECONDS_TO_START = 1800
_SECONDS_TO_STOP = 60
# A server that inherited these from torchrun would try to join the training processes.
_TORCHRUN_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_")


def trl_arguments(vllm: Vllm | None, context: int) -> dict[str, Any]:
    """Returns the settings of `GRPOConfig` that make it generate with vLLM, if a stage does."""
    if vllm is None:
        return {}
    # TRL's correction sums the mismatch over a whole answer, and so would mask most long ones.
    common = {"use_vllm": True, "vllm_importance_sampling_correction": False}
    if vllm.base_url:
        return common | {"vllm_mode": "server", "vllm_server_base_url": vllm.base_url.removesuffix("/v1")}
    return common | {
        "vllm_mode": "colocate",
        "vllm_max_model_length": context,
        "vllm_gpu_memory_utilization": vllm.memory_share,
    }


def _serve(vllm: Vllm, model: str, context: int) -> list[str]:
    words = ["vllm", "serve", model, "--port", str(urlsplit(vllm.base_url or "").port or 80)]
    if is_local_address(vllm.base_url):
        words += ["--host", "127.0.0.1"]
    words += ["--tensor-parallel-size", str(vllm.tensor_parallel), "--data-parallel-size", str(vllm.data_parallel)]
    words += ["--gpu-memory-utilization", str(vllm.memory_share), "--max-model-len", str(context)]
    return words


def _gpu_variable(vllm: Vllm) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, vllm.gpus))} if vllm.gpus else {}


def rollout_command(vllm: Vllm, model: str, context: int, text_class: str | None) -> str:
    """Returns the shell command for a server that takes new weights from the trainer.

    `text_class` is the class that the trainer loads from a multimodal checkpoint. The server must run the same one,
    or the weights' names would differ. It loads no weights, since the trainer sends them all before it samples.
    """
    variables = _gpu_variable(vllm) | {"VLLM_SERVER_DEV_MODE": "1"}
    words = [*_serve(vllm, model, context), "--weight-transfer-config", json.dumps({"backend": "nccl"})]
    if text_class:
        words += ["--hf-overrides", json.dumps({"architectures": [text_class]}), "--load-format", "dummy"]
    assignments = " ".join(f"{name}={value}" for name, value in variables.items())
    return f"{assignments} {shlex.join(words)}"


async def served_model(connection: Connection) -> Json:
    """Returns the first entry of a server's list of models, or None if it gives none."""
    try:
        listing = await connection.look_up("/models")
    except ModelError:
        return None
    match listing:
        case {"data": [{"id": str()} as entry, *_]}:
            return entry
    return None


def look_at(base_url: str) -> Json:
    """Returns what the server at this address says about its model, or None if it does not answer."""
    return asyncio.run(served_model(Connection(base_url, None)))


@dataclass
class ServerSampler:
    """Samples token ids from a server. Each request stands alone, so processes need not make equally many."""

    base_url: str
    stops: Collection[int]

    def __post_init__(self) -> None:
        self._connection = Connection(self.base_url, None)
        # A server that is down is reported by the first request.
        self._model = (look_at(self.base_url) or {}).get("id")

    async def sample(self, prompt: list[int], limit: int, temperature: float, seed: int) -> list[int]:
        body = {
            "model": self._model,
            "prompt": prompt,
            "max_tokens": limit,
            "temperature": temperature,
            "seed": seed,
            "stop_token_ids": sorted(self.stops),
            "return_token_ids": True,
            # vLLM would otherwise take these from the model's generation config.
            "top_p": 1,
            "top_k": 0,
            "repetition_penalty": 1,
        }
        try:
            answer = await self._connection.post("/completions", body)
        except (ModelError, Refusal) as error:
            # A ModelError would count as the simulator's failure, and the episode would only be left out.
            reason = error.message if isinstance(error, Refusal) else error
            raise NextstateError(f"The agent's server failed: {reason} The same command resumes.") from None
        match answer:
            case {"choices": [{"token_ids": [_, *_] as ids}]}:
                return list(ids)
        raise NextstateError(f"{self.base_url} sent no token ids. It must honour `return_token_ids`, as vLLM does.")


@contextlib.contextmanager
def serving(server: CheckpointServer, model: str, context: int, log: Path) -> Iterator[str]:
    """Starts a server for one model, yields its address once it answers, and then stops it."""
    if look_at(server.base_url):
        raise InputError(f"{server.base_url} already serves a model. Stop it, or give `test_server` another port.")
    if server.command:
        words = [word.replace("{model}", model) for word in split_command(server.command)]
    else:
        words = [sys.executable, "-m", "vllm.entrypoints.cli.main", *_serve(server, model, context)[1:]]
        if has_adapter(model):
            # 16 bits would round most of a merged LoRA update away.
            words += ["--dtype", "float32"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_TORCHRUN_VARIABLES)}
    with log.open("w") as output:
        try:
            process = subprocess.Popen(words, stdout=output, stderr=output, env=variables | _gpu_variable(server))
        except (OSError, IndexError) as error:
            raise InputError(f"test_server: `{shlex.join(words)}` cannot be started ({error}).") from None
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not look_at(server.base_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise NextstateError(f"The test server did not come up at {server.base_url}. See {log}.")
            time.sleep(0.5)
        yield server.base_url
    finally:
        process.terminate()
        try:
            process.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
