"""What the systems with scripted tasks have in common."""

import ast
import functools

from benchmarks.systems.base import System, record_tasks

TRAINING_EPISODES = 60
TEST_EPISODES = 30
FIRST_TEST_SEED = 10_000


def scripted_system(name, make_environment, training_tasks, test_tasks, export) -> System:
    return System(
        name=name,
        training=functools.partial(record_tasks, make_environment, training_tasks, TRAINING_EPISODES, 0),
        test=functools.partial(record_tasks, make_environment, test_tasks, TEST_EPISODES, FIRST_TEST_SEED),
        export=export,
    )


def sometimes(draw, chance=0.5):
    return draw.random() < chance


def rows_of(reply):
    """The list in a reply, which some systems write as a Python literal and not as JSON."""
    return ast.literal_eval(reply) if isinstance(reply, str) else reply
