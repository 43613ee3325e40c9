"""Estimates from a world's recordings how many calls and tokens agent RL will ask of the world model."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from nextstate.models.endpoint import estimated_tokens
from nextstate.models.presets import PRESETS, choose_preset
from nextstate.train.agent.recipe import AgentRl
from nextstate.train.agent.study import Study
from nextstate.train.recipe import Rendering
from nextstate.train.rendering import TurnRenderer

_RECORDINGS = 200
_USUAL_CONTEXT = 65_536
# A user's measurement of Qwen-AgentWorld-35B: the median of the tokens that it writes for a step.
_TOKENS_OF_A_REASONED_STEP = 4700


@dataclass(frozen=True)
class Cost:
    episodes: int
    model_calls: int
    prompt_tokens: int
    """Includes the tokens that a server would have cached."""
    written_tokens: int


def _cost(stage: AgentRl, study: Study) -> Cost:
    task_set = study.task_set(stage.tasks)
    tasks = task_set.tasks
    episodes = stage.steps_for(len(task_set.names)) * stage.batch * stage.group * len(study.recipe.seeds)
    world = task_set.world(task_set.cases[task_set.names[0]].world)
    runs = list(itertools.islice(world.recordings(), _RECORDINGS))
    if tasks.real is not None or not (tasks.model and runs):
        return Cost(episodes, 0, 0, 0)
    preset = choose_preset(None, tasks.model, served=tasks.base_url is not None)
    renderer = TurnRenderer(Rendering(context=preset.context or _USUAL_CONTEXT), runs, estimated_tokens)
    turns = [turn for run in runs for turn in renderer.rendered_turns(run, "plain" if tasks.plain else "grounded")]
    reasons = preset in (PRESETS["agentworld"], PRESETS["qwen-agentworld"])
    shortest_answer = _TOKENS_OF_A_REASONED_STEP if reasons else 0
    read = sum(estimated_tokens(message["content"]) for turn in turns for message in turn.messages)
    written = sum(max(estimated_tokens(turn.truth), shortest_answer) for turn in turns)
    return Cost(episodes, *(round(total * episodes / len(runs)) for total in (len(turns), read, written)))


def costs(study: Study) -> Iterator[tuple[str, Cost]]:
    """Yields a label and a cost for each `agent_rl` stage."""
    study.prepare()
    for arm, steps in [("all arms", study.recipe.stages), *study.recipe.arms.items()]:
        for number, step in enumerate(steps, 1):
            if step.agent_rl:
                yield f"{arm}, stage {number}", _cost(step.agent_rl, study)
