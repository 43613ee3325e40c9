import json

import pytest

from nextstate import Simulator
from nextstate.agents.chat import ChatAgent
from nextstate.agents.loop import ExplorerAgent, Limits, Stop, run_episode
from nextstate.core.errors import ModelError
from nextstate.core.parallel import map_concurrently
from nextstate.real.catalogue import explorer_of
from nextstate.real.explorers.shell import typed
from tests.helpers import SMALL_MODEL, cli, scripted
from tests.real.environments import TARGETS, real

pytestmark = pytest.mark.anyio
BUDGET = {"name": "get_budget", "arguments": {}}


@pytest.mark.parametrize(
    ("answers", "stop", "turns"),
    [
        ([BUDGET, {"answer": "7.2 is left"}], Stop.ANSWERED, 1),
        ([BUDGET] * 4, Stop.STEPS, 3),
        ([*[BUDGET] * 3, {"answer": "Done"}], Stop.ANSWERED, 3),
        ([BUDGET, "Neither a call nor an answer."], Stop.AGENT_FAILED, 1),
        ([BUDGET, ModelError("500")], Stop.SIMULATOR_FAILED, 1),
        ([BUDGET, {"name": "review_subject", "arguments": {"subject": "Unheard of"}}], Stop.SIMULATOR_FAILED, 1),
    ],
)
async def test_each_way_of_stopping_keeps_the_turns_so_far(marketing, answers, stop, turns):
    rollout = await run_episode(Simulator(marketing), ChatAgent(scripted(*answers), "Check", 0), 0, Limits(steps=3))
    assert (rollout.stop, len(rollout.trajectory.turns)) == (stop, turns)


async def test_the_time_limit_stops_a_hanging_command():
    model = scripted({"name": "keystrokes", "arguments": typed("sleep 100").arguments})
    assert (await run_episode(real("terminal"), ChatAgent(model, "Wait", 0), 0, Limits(seconds=0.3))).stop == Stop.TIME


async def test_explorers_repeat_at_any_concurrency_with_errors_and_few_silences():
    async def explored(concurrency):
        def play(seed):
            return run_episode(real("terminal"), ExplorerAgent(explorer_of("terminal"), seed), seed, Limits())

        return {
            rollout.seed: rollout.trajectory.turns for rollout in await map_concurrently(play, range(4), concurrency)
        }

    episodes = await explored(1)
    assert episodes == await explored(4)
    screens = [turn.observation.text for turns in episodes.values() for turn in turns]
    assert any("No such file" in screen for screen in screens)
    assert sum(screen.count("\n") == 1 for screen in screens) < len(screens) / 2


def test_a_real_model_acts_until_its_token_limit(tmp_path):
    agent = ["--agent", SMALL_MODEL, "--task", "Use web_search to look up kelp.", "--tokens", 1, "--episodes", 1]
    result = json.loads(cli("record", "search", TARGETS["search"], "-o", tmp_path, *agent, "--json").stdout)
    assert result == {"trajectories": 1, "turns": 1, "stops": {"token limit": 1}}
