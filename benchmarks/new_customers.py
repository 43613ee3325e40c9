"""One agent's logs predict another's, with no customer shared between the world and the test. No model."""

import argparse
import asyncio
import functools
import json
import re
from dataclasses import asdict

from nextstate import Simulator, World, read_logs
from nextstate.core.values import seeded
from nextstate.evaluate.fidelity import Fidelity, PlainReplay, predict_turns
from nextstate.traces.rewrite import all_text

FOLDS = 5


def customers(trajectory):
    return set(re.findall(r'"user_id": ?"(\w+)"', all_text(trajectory)))


async def measure(world_log, test_log):
    """Customers are dealt into folds, and each fold is tested on a world built without any of them."""
    recorded, tests = list(read_logs(world_log)), list(read_logs(test_log))
    fidelity = Fidelity(PlainReplay([]))
    for fold in range(FOLDS):
        held_out = [t for t in tests if seeded(0, "fold", min(customers(t), default=t.id)).randrange(FOLDS) == fold]
        strangers = set().union(*map(customers, held_out))
        world = World.build(t for t in recorded if not any(name in all_text(t) for name in strangers))
        fidelity.baseline = PlainReplay(world.recordings())
        await predict_turns(functools.partial(Simulator, world), held_out, fidelity.add)
    return asdict(fidelity.total) | {"replay": asdict(fidelity.replay)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world_log")
    parser.add_argument("test_log")
    print(json.dumps(asyncio.run(measure(**vars(parser.parse_args())))))
