"""Rules fire exactly as written. The oracle here works from the documented meaning of each key."""

import asyncio
import math
import random
from collections import Counter

import pytest

from nextstate import Action, Observation, Tool, WithFaults
from nextstate.core.values import seeded

pytestmark = pytest.mark.anyio
NAMES = ["get_a", "get_b", "set_a", "log_in"]


class Tally:
    """Counts the calls that reach it."""

    tools = [Tool(name, annotations={"readOnlyHint": name.startswith("get")}) for name in NAMES]

    async def reset(self, seed=0):
        self.calls = 0
        return Observation("")

    async def step(self, action):
        await asyncio.sleep(0)
        self.calls += 1
        return Observation("ok")

    def state(self):
        return {"calls": self.calls}

    async def close(self):
        pass


def random_rule(draw):
    keys = {
        "tool": draw.choice(["get_*", "set_a", ["get_b", "set_a"]]),
        "arguments": {"n": draw.randint(0, 1)},
        "effect": draw.choice(["read", "write"]),
        "when": f"calls >= {draw.randint(1, 6)}",
        "on_call": draw.sample(range(1, 7), draw.randint(1, 2)),
        "from_call": draw.randint(2, 5),
        "probability": draw.choice([0.2, 0.5]),
        "times": draw.randint(1, 3),
        "lasts": draw.randint(2, 4),
        "until": "log_in",
    }
    chosen = {key: value for key, value in keys.items() if draw.random() < 0.25}
    return {"kind": draw.choice(["unavailable", "lost_reply"]), **chosen}


def random_episode(seed):
    draw = random.Random(seed)
    rules = [random_rule(draw) for _ in range(draw.randint(1, 3))]
    return rules, [Action(draw.choice(NAMES), {"n": draw.randint(0, 1)}) for _ in range(12)]


def matches(rule, action, arrived):
    tools = {"*": NAMES, "get_*": NAMES[:2], "set_a": ["set_a"]}
    named = rule["tool"] if isinstance(rule.get("tool"), list) else tools[rule.get("tool", "*")]
    return (
        action.name in named
        and action.name != rule.get("until")
        and rule.get("arguments", action.arguments) == action.arguments
        and rule.get("effect") in (None, "read" if action.name.startswith("get") else "write")
        and arrived >= int(rule.get("when", "0").split()[-1])
    )


def expected(rules, actions, seed):
    """For each action: the rules that fire, and whether the call arrives."""
    seen, starts, spell, arrived = Counter(), Counter(), Counter(), 0
    for action in actions:
        fired, is_stopped = [], False
        for at, rule in enumerate(rules):
            if not matches(rule, action, arrived):
                continue
            seen[at] += 1
            goes_on, spell[at] = spell[at] > 0, max(spell[at] - 1, 0)
            is_one_spell = {"lasts", "until"} & rule.keys() and not {"on_call", "probability"} & rule.keys()
            begins = (
                starts[at] < rule.get("times", 1 if is_one_spell else math.inf)
                and seen[at] in rule.get("on_call", [seen[at]])
                and seen[at] >= rule.get("from_call", 1)
                and seeded(seed, f"fault {at}", seen[at]).random() < rule.get("probability", 1)
            )
            if (goes_on or begins) and not is_stopped:
                fired.append(at)
                is_stopped = rule["kind"] == "unavailable"
                if not goes_on:
                    starts[at] += 1
                    spell[at] = rule.get("lasts", math.inf if "until" in rule else 1) - 1
        arrived += not is_stopped
        for at, rule in enumerate(rules):
            if action.name == rule.get("until") and not is_stopped:
                spell[at] = 0
        yield tuple(fired), not is_stopped


async def played(rules, actions, seed):
    environment = WithFaults(Tally(), rules)
    await environment.reset(seed)
    for action in actions:
        reply = await environment.step(action)
        assert (reply.source == "fault") == reply.is_error == bool(environment.steps[-1].faults)
    return [(step.faults, step.truth is not None) for step in environment.steps]


async def test_every_rule_fires_as_written_in_10_000_episodes():
    firings = 0
    for seed in range(10_000):
        rules, actions = random_episode(seed)
        log = await played(rules, actions, seed)
        assert log == list(expected(rules, actions, seed)), (seed, rules)
        firings += sum(len(fired) for fired, _ in log)
    assert firings > 20_000


async def test_a_probability_is_the_share_of_calls():
    logs = [await played([{"kind": "timeout", "probability": 0.2}], [Action("get_a")] * 10, s) for s in range(1000)]
    assert sum(not arrived for log in logs for _, arrived in log) / 10_000 == pytest.approx(0.2, abs=0.012)


async def test_the_same_seed_gives_the_same_faults_at_any_concurrency():
    one_by_one = [await played(*random_episode(seed), seed) for seed in range(300)]
    assert await asyncio.gather(*(played(*random_episode(seed), seed) for seed in range(300))) == one_by_one
