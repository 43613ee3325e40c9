"""The published fidelity figures must not fall."""

import asyncio
import functools

import pytest

from benchmarks import free_running
from nextstate import Simulator, World, read_logs
from nextstate.evaluate.fidelity import Fidelity, PlainReplay, predict_turns
from nextstate.evaluate.lockstep import ReplyMatcher
from tests.helpers import TRACES, needs_traces, program


@needs_traces
@pytest.mark.parametrize(
    ("built_from", "tested_on", "bar"),
    [("retail-toolorchestra", "retail-gpt-4.1", 0.86), ("airline-toolorchestra", "airline-claude-sonnet-4-5", 0.8)],
)
def test_one_agents_logs_predict_anothers(built_from, tested_on, bar):
    world = World.build(read_logs(TRACES / f"tau2-bench/{built_from}.json.gz"))
    fidelity = Fidelity(PlainReplay(world.recordings()))
    tests = read_logs(TRACES / f"tau2-bench/{tested_on}.json.gz")
    asyncio.run(predict_turns(functools.partial(Simulator, world), tests, fidelity.add))
    assert fidelity.total.exact >= bar * fidelity.total.turns
    assert fidelity.total.exact >= 0.995 * fidelity.total.answered


@pytest.mark.parametrize("system", ["marketing", "memory"])
def test_free_running_beside_the_real_system(system):
    if system == "memory":
        program("mcp-server-memory")
    counts = asyncio.run(
        free_running.measure(system, recorded=60 if system == "marketing" else 30, episodes=15, first_seed=500)
    )
    assert counts["without_model"] >= 0.85 * counts["calls"]
    assert counts["right"] >= 0.98 * counts["without_model"]
    assert counts["right"] > counts["replay_right"]
    assert counts["real_failures"] and not counts["false_successes"]


def test_only_fresh_ids_and_times_are_set_aside():
    likeness = ReplyMatcher({"known": ["ct_aaa111", "ct_bbb222"]})
    assert likeness.same("ct_1a2b3c at 2026-01-01T10:00:00Z", "ct_9f8e7d at 2030-05-05T11:11:11Z")
    assert not likeness.same("ct_1a2b3c", "ct_555555")
    assert not likeness.same("ct_aaa111", "ct_bbb222")
    assert not likeness.same('{"total": 1234567}', '{"total": 1234568}')
