"""What agent RL will ask of the world model, worked out from the worlds' recordings."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from nextstate.models.endpoint import estimated_tokens
from nextstate.models.presets import choose_preset
from nextstate.train.agent.recipe import AgentRl
from nextstate.train.agent.study import Study
from nextstate.train.lessons import TurnRenderer
from nextstate.train.recipe import Rendering

_RECORDINGS, _USUAL_CONTEXT = 200, 65_536
# A user's measurement of Qwen-AgentWorld-35B: the median of the tokens that it writes for a step.
_TOKENS_OF_A_REASONED_STEP = 4700


@dataclass(frozen=True)
class Cost:
    episodes: int
    model_calls: int
    prompt_tokens: int
    """Before any cache."""
    written_tokens: int


def _cost(stage: AgentRl, study: Study) -> Cost:
    playground = study.playground(stage.tasks)
    tasks, episodes = playground.tasks, stage.steps_for(len(playground.names)) * stage.batch * stage.group
    episodes *= len(study.recipe.seeds)
    runs = list(
        itertools.islice(playground.world(playground.cases[playground.names[0]].world).recordings(), _RECORDINGS)
    )
    if tasks.real is not None or not (tasks.model and runs):
        return Cost(episodes, 0, 0, 0)
    preset = choose_preset(None, tasks.model, served=tasks.base_url is not None)
    tutor = TurnRenderer(Rendering(context=preset.context or _USUAL_CONTEXT), runs, estimated_tokens)
    lessons = [one for run in runs for one in tutor.lessons(run, "plain" if tasks.plain else "grounded")]
    reasoning = _TOKENS_OF_A_REASONED_STEP * (preset == choose_preset("agentworld", "", served=True))
    read = sum(estimated_tokens(message["content"]) for one in lessons for message in one.messages)
    written = sum(max(estimated_tokens(one.truth), reasoning) for one in lessons)
    return Cost(episodes, *(round(total * episodes / len(runs)) for total in (len(lessons), read, written)))


def costs(study: Study) -> Iterator[tuple[str, Cost]]:
    study.prepare()
    for arm, steps in [("all arms", study.recipe.stages), *study.recipe.arms.items()]:
        yield from ((f"{arm}, stage {at}", _cost(s.agent_rl, study)) for at, s in enumerate(steps, 1) if s.agent_rl)
