"""Whatever the logs hold, learning gives a world that saves, loads and can be scored."""

import asyncio
import functools
import json
import os
import random

import pytest

from nextstate import Simulator, World
from nextstate.core.errors import NoModelError
from nextstate.evaluate.fidelity import predict_turns
from tests.helpers import Session, episode

NAMES = ["id", "user_id", "name", "status", "items", "total", "from", "a b", "", "limit", "page", "value", "it's", "é"]
SCALARS = [0, 1, 2, 7, -1, 2.5, 10**30, True, False, None, "", "a", "u_1", "u_2", "open", "it's {x}\n\\", "2026-01-02"]
SCALARS += ["2026-13-45T99:00:00Z", "2026-01-02T03:04:05+01:00", "Saved 3 of 4.", "ok", '"', "\0", "Error: not found"]


def shape(draw, depth=0):
    """A function that gives values of one loose shape, some of them copied from the arguments."""
    match draw.choice(["scalar", "echo", "text"] + ["object", "object", "list"] * (depth < 2) * (3 - depth)):
        case "object":
            parts = {
                name: shape(draw, depth + 1) for name in draw.sample(NAMES[: draw.choice([5, 14])], draw.randint(0, 4))
            }
            return lambda given: {name: part(given) for name, part in parts.items() if draw.random() < 0.97}
        case "list":
            part = shape(draw, depth + 1)
            return lambda given: [part(given) for _ in range(draw.randint(0, 2))]
        case "echo":
            return lambda given: next(iter(given.values()), 1)
        case "text":
            return lambda given: f"Updated {next(iter(given.values()), 1)}: it's {{ok}}"
    pool = draw.sample(SCALARS, draw.randint(1, 4))
    return lambda given: draw.choice(pool if draw.random() < 0.98 else SCALARS)


def odd_logs(seed):
    draw = random.Random(seed)
    replies = [shape(draw) for _ in range(3)]
    tools = {
        name: (
            {argument: shape(draw, draw.randint(1, 2)) for argument in draw.sample(NAMES[:10], draw.randint(0, 2))},
            draw.choice(replies),
        )
        for name in ("get", "set-it", "for", "x.y z", "9")
    }

    def call():
        name = draw.choice(list(tools))
        arguments = {argument: make({}) for argument, make in tools[name][0].items() if draw.random() < 0.95}
        failure = f"Error: {json.dumps(arguments)} not found"
        return name, arguments, tools[name][1](arguments) if draw.random() < 0.9 else failure

    return [episode(*(call() for _ in range(draw.randint(1, 12)))) for _ in range(10)]


def predictions(world, logs):
    results = []
    asyncio.run(predict_turns(functools.partial(Simulator, world), logs, results.append, invent=True))
    return results


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEXTSTATE_FUZZ", 60))))
def test_no_log_breaks_the_learner(tmp_path, seed):
    logs = odd_logs(seed)
    built = World.build(logs[:8])
    built.save(tmp_path)
    results = predictions(World.load(tmp_path), logs)
    assert [result.turn for result in results] == [turn for log in logs for turn in log.turns]
    assert [result.predicted for result in results] == [result.predicted for result in predictions(built, logs)]
    recorded = [(turn.action, turn.observation.text) for log in logs for turn in log.turns]
    for result in results:
        if result.predicted is None:
            assert isinstance(result.failure, NoModelError)
        elif result.predicted.source == "recording":
            assert (result.turn.action, result.predicted.text) in recorded


def test_rules_with_odd_names_give_the_right_values_after_saving_and_loading(tmp_path):
    def log(number):
        note = {"id": f"u_{number}", "a b": f"old note {number}", "it's": number, "from": None}
        text = f"it's {{note}} {number}"
        return episode(
            ("for", {"id": note["id"]}, note),
            ("set-it", {"id": note["id"], "a b": text}, "ok"),
            ("for", {"id": note["id"]}, note | {"a b": text}),
        )

    World.build([log(number) for number in range(6)]).save(tmp_path)
    session = Session(World.load(tmp_path))
    assert getattr(session, "set-it")(**{"id": "u_2", "a b": "it's {never} seen"}) == "ok"
    assert getattr(session, "for")(id="u_2") == {"id": "u_2", "a b": "it's {never} seen", "it's": 2, "from": None}
    assert session.last.source == "state"
