"""Seeded explorers: agents that need no model.

An explorer is a generator function. It is given a source of randomness and the first observation, yields
actions, and is sent each observation in return.
"""

import random
from collections.abc import Callable, Generator

from nextstate.core.types import Action, Observation

Moves = Generator[Action, Observation, None]
Explorer = Callable[[random.Random, Observation], Moves]
WORDS = ["amber", "basalt", "cobalt", "delta", "ember", "fjord", "garnet", "harbor", "indigo", "jasper", "kelp", "onyx"]


def phrase(draw: random.Random) -> str:
    return f"{' '.join(draw.sample(WORDS, draw.randint(1, 3)))} {draw.randint(1, 999)}"
