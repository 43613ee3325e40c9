"""Cross-validation by tool: how much a world answers without a model, and how much of that is wrong."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.core.types import Tool, Trajectory
from nextstate.core.values import failed, seeded
from nextstate.domains.mcp.spec import McpSpec
from nextstate.evaluate.lockstep import lockstep, words_in
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.state.exports import cached_fitting

FOLDS = 3
_MOST_TURNS = 3000
_GOOD_ENOUGH = 0.95
_MOST_WRONG_IN_A_FOLD = 0.1
Verdicts = Counter[bool | None]
"""Counts the replies that were right (True), wrong (False) and not given (None)."""


@dataclass(frozen=True)
class ToolCoverage:
    tool: str
    calls: int
    answered: int
    right: int
    wrong: int
    advice: str
    never_failed: bool
    """Whether it is a write that fails in no recording, so that the world knows none of its refusals."""
    unreliable: bool


def cross_validated(world: World, tools: Sequence[Tool] = ()) -> tuple[World, list[ToolCoverage]]:
    """Cross-validates a world. Returns the world with its unreliable tools switched off, and each tool's figures."""
    with cached_fitting():
        rows = asyncio.run(_cross_validate(world, tools))
    unreliable = [row.tool for row in rows if row.unreliable]
    if not unreliable or not isinstance(world.spec, McpSpec):
        return world, rows
    spec = world.spec.model_copy(deep=True)
    for name in unreliable:
        spec.tools[name].unreliable = True
    return World(spec, list(world.recordings()), world.state), rows


async def _cross_validate(world: World, tools: Sequence[Tool]) -> list[ToolCoverage]:
    recordings = list(world.recordings())
    turns = [turn for run in recordings for turn in run.turns]
    recorded = Counter(turn.action.name for turn in turns)
    refused = {turn.action.name for turn in turns if failed(turn.observation)}
    writes = {turn.action.name for turn in turns if world.spec.effect_of(turn.action) != "read"}
    seeded(0, "folds").shuffle(recordings)
    sample_size = max(FOLDS, len(recordings) * _MOST_TURNS // max(len(turns), 1))
    verdicts = await _verdicts_by_fold(world, tools, _folds(recordings[:sample_size]))
    rows = []
    for name in world.spec.tools:
        total = sum(verdicts[name], Verdicts())
        right, wrong, calls = total[True], total[False], total.total()
        is_good = calls > 0 and right >= _GOOD_ENOUGH * calls
        advice = "" if is_good else world.spec.advice(name, recorded[name], has_state=bool(world.state))
        never_failed = name in writes and name not in refused
        unreliable = _is_unreliable(verdicts[name])
        rows.append(ToolCoverage(name, calls, right + wrong, right, wrong, advice, never_failed, unreliable))
    return rows


async def _verdicts_by_fold(
    world: World, tools: Sequence[Tool], folds: list[list[Trajectory]]
) -> dict[str, list[Verdicts]]:
    """Learns the world again without each fold, and runs that fold's calls in it. Returns each tool's verdicts."""
    verdicts: dict[str, list[Verdicts]] = defaultdict(lambda: [Counter() for _ in folds])
    known = words_in(world.state)
    for number, fold in enumerate(folds):
        held_out, training = _split(fold, [run for other in folds if other is not fold for run in other])
        if not held_out or not training:
            continue
        try:
            smaller = World.build(training, tools=tools, state=world.state, domain=world.spec.domain)
        except InputError:
            # Fewer recordings can suggest a key or a type that the export does not fit.
            smaller = World.build(training, tools=tools, domain=world.spec.domain)
        for seed, run in enumerate(held_out):
            for name, verdict in await _run_freely(smaller, run, seed, known):
                verdicts[name][number][verdict] += 1
    return verdicts


def _is_unreliable(folds: list[Verdicts]) -> bool:
    """Whether a tool is often wrong in more than one fold, or is wrong more often than right.

    One bad fold may only mean that the fold had something to teach, which the full world has learned.
    """
    total = sum(folds, Verdicts())
    often_wrong = [fold for fold in folds if fold[False] > _MOST_WRONG_IN_A_FOLD * (fold[True] + fold[False])]
    return len(often_wrong) > 1 or total[False] > total[True]


def _folds(recordings: list[Trajectory]) -> list[list[Trajectory]]:
    """Splits the recordings into folds. Runs of one task stay together, so that a fold is tested as a new task is."""
    for attribute in ("task", "task_id", "id"):
        groups = [getattr(run, attribute) or run.id for run in recordings]
        if len(set(groups)) >= FOLDS:
            break
    fold_of = {group: position % FOLDS for position, group in enumerate(dict.fromkeys(groups))}
    folds: list[list[Trajectory]] = [[] for _ in range(FOLDS)]
    for run, group in zip(recordings, groups, strict=True):
        folds[fold_of[group]].append(run)
    return folds


def _split(fold: list[Trajectory], others: list[Trajectory]) -> tuple[list[Trajectory], list[Trajectory]]:
    """Returns the runs to hold out and the runs to learn from.

    The full world has seen each tool succeed, so a run that is the only example of a tool is learned from instead
    of held out. The fold's last run is always held out.
    """

    def tools_in(runs: list[Trajectory]) -> set[str]:
        return {turn.action.name for run in runs for turn in run.turns if not failed(turn.observation)}

    held_out = []
    training = list(others)
    known_tools = tools_in(others)
    for run in fold:
        if tools_in([run]) <= known_tools or run is fold[-1]:
            held_out.append(run)
        else:
            training.append(run)
            known_tools |= tools_in([run])
    return held_out, training


async def _run_freely(world: World, run: Trajectory, seed: int, known: frozenset[str]) -> list[tuple[str, bool | None]]:
    """Returns the tool of each call and whether its reply was right. The verdict is None if there was no reply."""
    simulator = Simulator(world)
    await simulator.reset(seed)
    # `follow` does not pick one of the recordings' starting states, because the pick could only be right by luck.
    simulator.follow(run, seed, invent=True)
    verdicts = []
    async for step in lockstep(simulator, run.turns, known):
        # The full world has every tool, so a reply of "no such tool" counts as unanswered.
        is_answered = step.simulated is not None and step.action.name in world.spec.tools
        verdicts.append((step.action.name, step.same if is_answered else None))
    return verdicts
