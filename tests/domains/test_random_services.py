"""Whatever the learned rules answer is right, on services that nobody has looked at."""

import asyncio

import pytest

from nextstate import Simulator, World
from nextstate.evaluate.lockstep import lockstep
from tests.random_service import Design, run


async def play(world, runs):
    pairs = []
    for real in runs:
        simulator = Simulator(world)
        await simulator.reset()
        pairs += [pair async for pair in lockstep(simulator, real.turns)]
    return pairs


def learned(seed):
    """The logs are short or long, have few mistakes or none, and come with an export or without."""
    design = Design(seed)
    logs = [run(design, number, mistakes=0.1 * (seed % 2)) for number in range([5, 12, 30][seed % 3])]
    return design, logs, World.build(logs, state=design.export if seed % 5 else None)


@pytest.mark.parametrize("seed", range(18))
def test_every_answer_is_right_and_every_recording_replays(seed):
    design, logs, world = learned(seed)
    pairs = asyncio.run(play(world, [run(design, 1000 + number, mistakes=0.2) for number in range(25)]))
    answered = [pair for pair in pairs if pair.simulated]
    assert [(p.action, p.real.observation.text, p.simulated.text) for p in answered if not p.same] == []
    assert len(answered) > len(pairs) / 20
    assert all(pair.same for pair in asyncio.run(play(world, logs)))
