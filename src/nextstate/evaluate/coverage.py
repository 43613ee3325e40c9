"""Cross-validation by tool: how much a world answers without a model, and how often it is right."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.core.types import Tool
from nextstate.core.values import seeded
from nextstate.evaluate.fidelity import Counts, Outcome, predict_turns
from nextstate.evaluate.likeness import Likeness
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World

FOLDS = 3
_MOST_TURNS = 3000
_GOOD_ENOUGH = 0.95


@dataclass(frozen=True)
class ToolCoverage:
    tool: str
    calls: int
    answered: int
    right: int
    advice: str


async def cross_validate(world: World, tools: Sequence[Tool] = ()) -> list[ToolCoverage]:
    """Learns the world again with each fold of tasks held out. Ids and times are set aside."""
    recordings = list(world.recordings())
    recorded = Counter(turn.action.name for trajectory in recordings for turn in trajectory.turns)
    seeded(0, "folds").shuffle(recordings)
    recordings = recordings[: max(FOLDS, len(recordings) * _MOST_TURNS // recorded.total())]
    fold_of = {task: at % FOLDS for at, task in enumerate(dict.fromkeys(t.task_id or t.id for t in recordings))}
    counts: dict[str, Counts] = defaultdict(Counts)

    def score(smaller: World, outcome: Outcome) -> None:
        if outcome.turn.action.name not in smaller.spec.tools:
            outcome = replace(outcome, predicted=None)  # The full world has this tool, so "no such tool" is no answer.
        right = outcome.exact
        if outcome.predicted and not right:
            earlier = outcome.trajectory.turns[: outcome.position]
            likeness = Likeness([outcome.turn.action.arguments, *(turn.observation.text for turn in earlier)])
            made_up = outcome.predicted.source == "code"
            right = made_up and likeness.same(outcome.turn.observation.text, outcome.predicted.text)
        counts[outcome.turn.action.name].add(answered=outcome.predicted is not None, exact=right)

    for fold in range(FOLDS):
        held_out = [t for t in recordings if fold_of[t.task_id or t.id] == fold]
        rest = [t for t in recordings if fold_of[t.task_id or t.id] != fold]
        if held_out and rest:
            smaller = World.build(rest, tools=tools, state=world.state, domain=world.spec.domain)
            await predict_turns(
                functools.partial(Simulator, smaller), held_out, functools.partial(score, smaller), invent=True
            )
    rows = []
    for name in world.spec.tools:
        tally = counts[name]
        good = tally.turns and tally.exact >= _GOOD_ENOUGH * tally.turns
        advice = "" if good else world.spec.advice(name, recorded[name], has_state=bool(world.state))
        rows.append(ToolCoverage(name, tally.turns, tally.answered, tally.exact, advice))
    return rows
