"""Cross-validation by tool: how much a world answers without a model, and how much of that is wrong."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.core.types import Tool, Trajectory
from nextstate.core.values import failed, seeded
from nextstate.domains.mcp.spec import McpSpec
from nextstate.evaluate.lockstep import lockstep
from nextstate.evaluate.matching import words_in
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.state.exports import fitting_once

FOLDS = 3
_MOST_TURNS = 3000
_GOOD_ENOUGH = 0.95
_OFTEN = 0.1
Verdicts = Counter[bool | None]
"""How many replies were right, were wrong, and were not given."""


@dataclass(frozen=True)
class ToolCoverage:
    tool: str
    calls: int
    answered: int
    right: int
    wrong: int
    advice: str
    never_failed: bool
    """It is a write that no recording shows to fail, so the world knows none of its refusals."""
    unreliable: bool


def validated(world: World, tools: Sequence[Tool] = ()) -> tuple[World, list[ToolCoverage]]:
    """The world, in which the tools that come out wrong on held-out tasks no longer answer, and the figures."""
    with fitting_once():
        rows = asyncio.run(_cross_validate(world, tools))
    unreliable = [row.tool for row in rows if row.unreliable]
    if not unreliable or not isinstance(world.spec, McpSpec):
        return world, rows
    spec = world.spec.model_copy(deep=True)
    for name in unreliable:
        spec.tools[name].unreliable = True
    return World(spec, list(world.recordings()), world.state), rows


async def _cross_validate(world: World, tools: Sequence[Tool]) -> list[ToolCoverage]:
    """Learns the world again with each fold held out, and runs that fold's calls in it, as `serve` would."""
    recordings = list(world.recordings())
    turns = [turn for run in recordings for turn in run.turns]
    recorded = Counter(turn.action.name for turn in turns)
    refused = {turn.action.name for turn in turns if failed(turn.observation)}
    writes = {turn.action.name for turn in turns if world.spec.effect_of(turn.action) != "read"}
    seeded(0, "folds").shuffle(recordings)
    folds = _folds(recordings[: max(FOLDS, len(recordings) * _MOST_TURNS // max(len(turns), 1))])
    verdicts: dict[str, list[Verdicts]] = defaultdict(lambda: [Counter() for _ in folds])
    known = words_in(world.state)
    for number, fold in enumerate(folds):
        held_out, rest = _with_every_tool(fold, [run for other in folds if other is not fold for run in other])
        if held_out and rest:
            try:
                smaller = World.build(rest, tools=tools, state=world.state, domain=world.spec.domain)
            except InputError:
                # Fewer recordings can suggest a key or a type that the export does not fit.
                smaller = World.build(rest, tools=tools, domain=world.spec.domain)
            for seed, run in enumerate(held_out):
                for name, verdict in await _run_freely(smaller, run, seed, known):
                    verdicts[name][number][verdict] += 1
    rows = []
    for name in world.spec.tools:
        total = sum(verdicts[name], Verdicts())
        right, wrong, calls = total[True], total[False], total.total()
        is_good = calls and right >= _GOOD_ENOUGH * calls
        advice = "" if is_good else world.spec.advice(name, recorded[name], has_state=bool(world.state))
        flags = name in writes - refused, _is_unreliable(verdicts[name])
        rows.append(ToolCoverage(name, calls, right + wrong, right, wrong, advice, *flags))
    return rows


def _is_unreliable(folds: list[Verdicts]) -> bool:
    """Being wrong in one fold may only show that it had something to teach, which the full world has learned."""
    total = sum(folds, Verdicts())
    often_wrong = [fold for fold in folds if fold[False] > _OFTEN * (fold[True] + fold[False])]
    return len(often_wrong) > 1 or total[False] > total[True]


def _folds(recordings: list[Trajectory]) -> list[list[Trajectory]]:
    """Runs of one kind of task stay together, so that each fold is tested as a new task would be."""
    for label in ("task", "task_id", "id"):
        kinds = [getattr(run, label) or run.id for run in recordings]
        if len(set(kinds)) >= FOLDS:
            break
    fold_of = {kind: position % FOLDS for position, kind in enumerate(dict.fromkeys(kinds))}
    folds: list[list[Trajectory]] = [[] for _ in range(FOLDS)]
    for run, kind in zip(recordings, kinds, strict=True):
        folds[fold_of[kind]].append(run)
    return folds


def _with_every_tool(fold: list[Trajectory], others: list[Trajectory]) -> tuple[list[Trajectory], list[Trajectory]]:
    """What is held out, and what is learned from. The full world has seen each tool work, so the smaller one does too.

    At least one run stays held out.
    """

    def tools_in(runs: list[Trajectory]) -> set[str]:
        return {turn.action.name for run in runs for turn in run.turns if not failed(turn.observation)}

    held_out, rest, known = [], list(others), tools_in(others)
    for run in fold:
        if tools_in([run]) <= known or run is fold[-1]:
            held_out.append(run)
        else:
            rest.append(run)
            known |= tools_in([run])
    return held_out, rest


async def _run_freely(world: World, run: Trajectory, seed: int, known: frozenset[str]) -> list[tuple[str, bool | None]]:
    """For each call, whether its reply was right, or None where there was none."""
    simulator = Simulator(world)
    await simulator.reset(seed)
    # Where recordings start from different states, no one of them is picked, as that could only be right by luck.
    simulator.follow(run, seed, invent=True)
    verdicts = []
    async for pair in lockstep(simulator, run.turns, known):
        # The full world has every tool, so "no such tool" is no answer.
        is_answered = pair.simulated is not None and pair.action.name in world.spec.tools
        verdicts.append((pair.action.name, pair.same if is_answered else None))
    return verdicts
