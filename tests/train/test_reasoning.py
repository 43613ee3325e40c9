"""The reasoning that code writes for SFT."""

import asyncio
from dataclasses import replace

import pytest

from nextstate.evaluate.scores import ScoredTurn
from nextstate.example.explorer import record_episode
from nextstate.real.explorers.shell import typed
from nextstate.sim.world import World
from nextstate.train import samples
from nextstate.train.reasoning import reasoning_from_state
from nextstate.train.recipe import Rendering
from nextstate.train.rendering import RenderedTurn, TurnRenderer
from tests.helpers import episode


def reasoning(world, run, first_turn=0, fits=lambda text: True):
    rendered = RenderedTurn(ScoredTurn(run, len(run.turns) - 1), [], first_turn, is_determined=True)
    return reasoning_from_state(world, rendered, fits)


def line(command, output=""):
    return "keystrokes", typed(command).arguments, f"user@box:~$ {command}\n{output}user@box:~$"


@pytest.fixture(scope="module")
def tool_runs():
    return [replace(asyncio.run(record_episode(n, 8)), id=f"tools-{n}") for n in range(60)]


def test_a_shells_reasoning_gives_what_was_read_only_if_the_prompt_shows_it(runs):
    world = World.build(runs, domain="terminal")
    lines = line("echo a > x"), line("echo b > x"), line("echo c > y"), line("cat x", "b\n")
    run = episode(*lines, domain="terminal", initial_state="user@box:~$")
    fact = 'As of turn 2, x holds "b\\n".'
    assert reasoning(world, run) == reasoning(world, run, 1) == f"{fact} The action runs cat. The action works."
    assert reasoning(world, run, 2) == "The action runs cat."
    assert reasoning(world, run, fits=lambda text: len(text) < 50) == f"{fact} The action works."


def test_a_tools_reasoning_gives_the_field_that_a_refusal_rests_on(tool_runs):
    world = World.build(tool_runs, domain="mcp")
    turns = [turn for run in tool_runs for turn in run.turns]
    refused = next(turn for turn in turns if "already sent" in turn.observation.text)
    reads = [turn for turn in turns if turn.action == replace(refused.action, name="get_campaign")]
    read = next(turn for turn in reads if '"status":"sent"' in turn.observation.text)
    run = replace(tool_runs[0], id="new", turns=(read, refused))
    said = reasoning(world, run)
    assert said.startswith("As of turn 1, ")
    assert said.endswith(f'{refused.action.arguments["campaign_id"]} has status "sent". The action fails.')
    assert reasoning(world, run, 1) == ""


def test_an_instructed_turns_reasoning_repeats_the_instruction_and_fits_the_answer(runs, encoder):
    renderer = TurnRenderer(Rendering(control_share=0.5, max_answer=160), runs, encoder.count)
    made = [sample["messages"] for run in runs[:12] for sample in samples.sft_samples(renderer, run, 4)]
    timeouts = [answer["content"] for *_, asked, answer in made if "504 Gateway Timeout" in asked["content"]]
    assert timeouts
    for answer in timeouts:
        thought = answer.partition("</think>")[0]
        assert "504 Gateway Timeout" in thought and "works" not in thought
    assert all(encoder.count(messages[-1]["content"]) < 160 for messages in made)
