import asyncio
from dataclasses import replace

import pytest

from benchmarks.domains import explore
from nextstate.evaluate.bench.make import prompts_and_responses, system_prompt
from nextstate.sim.layouts import AgentWorld
from nextstate.traces import store
from nextstate.train.scratch.model import train_tokenizer
from nextstate.train.tokens import Encoder

SIZES = {"cpt": 16, "sft": 4, "rl": 8, "test": 2}


@pytest.fixture(scope="session")
def runs():
    return [replace(asyncio.run(explore("terminal", None, n, 6)), id=f"run-{n}") for n in range(sum(SIZES.values()))]


@pytest.fixture(scope="session")
def pools(runs, tmp_path_factory):
    folder, left = tmp_path_factory.mktemp("pools"), iter(runs)
    for name, size in SIZES.items():
        store.append(folder / name, [next(left) for _ in range(size)])
    return folder


@pytest.fixture(scope="session")
def encoder(runs):
    fixed = [system_prompt(runs[0]), AgentWorld().request()]
    return Encoder(
        train_tokenizer((text for run in runs for side in (fixed, *prompts_and_responses(run)) for text in side), 1000)
    )
