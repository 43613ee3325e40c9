"""The command that explores a real system."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nextstate.cli import agents, options
from nextstate.cli.building import earlier_description, listed, save_world
from nextstate.cli.output import emit, note, say, table, working
from nextstate.core.errors import InputError, NextstateError
from nextstate.core.types import Json, Tool
from nextstate.core.values import compact, parse_or_text

if TYPE_CHECKING:
    from nextstate.explore.run import Result
    from nextstate.sim.world import World

_REMOTE_RATE = 2.0
_DIFFERENCES_SHOWN = 20
_Patterns = list[str] | None


def explore(
    world: Annotated[Path, Argument(metavar="WORLD", help="The world's folder. It is made if there is none.")],
    real: Annotated[
        str, Option(metavar="TARGET", help="An MCP server's command or URL, an mcpServers file, or an API's base URL.")
    ],
    tools: Annotated[Path | None, Option(metavar="FILE", help="An HTTP API's OpenAPI file.")] = None,
    writes: Annotated[bool, Option("--writes", help="Also call what is not declared read-only.")] = False,
    calls: Annotated[int, Option(min=1, help="The most calls to send.")] = 500,
    allow: Annotated[_Patterns, Option(metavar="PATTERN", help="Only these: a name, or 'METHOD /path'.")] = None,
    deny: Annotated[_Patterns, Option(metavar="PATTERN", help="Never these. It overrules --allow.")] = None,
    rate: Annotated[
        float | None, Option(min=0, help="Calls a second. By default 2, or no limit (0) on this machine.")
    ] = None,
    reset: Annotated[
        str | None, Option(metavar="COMMAND", help="Resets the system. With it, --writes may change any record.")
    ] = None,
    header: options.Headers = None,
    value: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A value for arguments of this name.")] = None,
    seed: Annotated[int, Option(help="Chooses the calls.")] = 0,
    validate: Annotated[bool, Option(help="Cross-validate the learned rules, as `build` does.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Learn from a real system, with no logs. It makes up calls, and compares the world's replies."""
    import asyncio
    import functools

    from nextstate.explore.guard import Policy
    from nextstate.explore.run import Exploration, run_reset
    from nextstate.explore.target import open_target
    from nextstate.sim.update import existing_world

    if world.is_file():
        raise InputError(f"{world} is a file, and a world is a folder. Choose another name.")
    old = existing_world(world)
    hints = _read_hints(value or ())
    target = open_target(real, old, tools, header, hints)
    if rate is None:
        rate = 0 if target.is_local else _REMOTE_RATE
    policy = Policy(calls, writes, allow=allow or (), deny=deny or (), rate=rate, hints=hints, folders=target.folders)
    resetting = functools.partial(run_reset, reset) if reset else None
    exploration = Exploration(target.environment, policy, world, old, reset=resetting, seed=seed)
    agents.stop_on_termination()
    note(f"Exploring with up to {calls} calls...")
    failure: BaseException | None = None
    try:
        asyncio.run(exploration.run(lambda: _learned(world, old, validate, is_final=False)))
    except (KeyboardInterrupt, NextstateError) as error:
        failure = error
    result = exploration.result
    if result.left_behind:
        note(f"Left behind, with {result.mark} in their names or texts: {listed(result.left_behind)}")
    if any(tally.outcomes for tally in result.tallies.values()):
        _learned(world, old, validate, is_final=True)
        _report(result, world, as_json)
    elif failure is None:
        raise NextstateError("No call could be made. Give values with --value, or on a test system --reset.")
    if isinstance(failure, KeyboardInterrupt):
        raise typer.Exit(130)
    if failure:
        raise failure


def _read_hints(pairs: Sequence[str]) -> dict[str, list[Json]]:
    hints: dict[str, list[Json]] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InputError(f'"{pair}" is not NAME=VALUE. Write, for example: --value project=sandbox')
        parsed = parse_or_text(text)
        hints.setdefault(name, []).append(text if isinstance(parsed, dict | list) else parsed)
    return hints


def _learned(folder: Path, old: "World | None", validate: bool, *, is_final: bool) -> "World":
    """Returns the world as it is with the explored episodes. Only the final one is validated and saved."""
    from nextstate.evaluate.coverage import cross_validated
    from nextstate.explore.recordings import clear_set_aside, explored_in, export_of
    from nextstate.sim.update import declared_tools, updated
    from nextstate.sim.world import World
    from nextstate.state.exports import cached_fitting

    runs = list({run.id: run for run in [*(old.recordings() if old else ()), *explored_in(folder, old)]}.values())
    definitions: list[Tool] = declared_tools(old, runs) if old else []
    with cached_fitting(), working(f"Learning from {sum(len(run.turns) for run in runs)} turns"):
        world = World.build(runs, tools=definitions, state=export_of(old) if old else {}, domain="mcp")
        if validate and is_final:
            world, _ = cross_validated(world, definitions)
        if old and old.learned:
            world = world.with_notes(earlier_description(old))
        if is_final:
            world, _ = save_world(world, old, folder, is_fresh=False, is_anonymized=False)
            clear_set_aside(folder)
        elif old:
            world = updated(old, world)[0].with_program(old.program)
    return world


def _report(result: "Result", folder: Path, as_json: bool) -> None:
    from nextstate.evaluate.statistics import estimate
    from nextstate.explore.tally import OUTCOMES

    agreement = estimate((sequence, outcome == "agreed") for sequence, outcome in result.fresh)
    fresh = {name: sum(outcome == name for _, outcome in result.fresh) for name in OUTCOMES}
    tallies = dict(sorted(result.tallies.items()))
    by_tool = {
        name: {"successes": tally.successes, "refusals": tally.refusals}
        | {outcome: tally.outcomes[outcome] for outcome in OUTCOMES}
        for name, tally in tallies.items()
    }
    held_back = {name: tally.why_held_back for name, tally in tallies.items() if tally.held_back and not tally.outcomes}
    if as_json:
        differences = [
            {"tool": turn.action.name, "arguments": turn.action.arguments, "real": turn.observation.text}
            for turn in result.differences[:_DIFFERENCES_SHOWN]
        ]
        counts = {"calls": len(result.fresh), "exact": fresh["agreed"], "wrong": fresh["differed"]}
        emit(
            {"calls": result.calls}
            | {outcome: result.outcomes[outcome] for outcome in OUTCOMES}
            | {
                "episodes": result.episodes,
                "agreement": agreement.summary() if agreement else None,
                "fresh": counts | {"unanswered": fresh["unanswered"]},
                "by_tool": by_tool,
                "differences": differences,
                "held_back": held_back,
                "need_writes": result.needing_writes,
                "left_behind": result.left_behind,
                "mark": result.mark,
            }
        )
        return
    table(["tool", "successes", "refusals", *OUTCOMES], [(name, *row.values()) for name, row in by_tool.items()])
    for name, reason in held_back.items():
        say(f"{name} was not sent: {reason}. On a test system, --reset allows it.")
    if result.needing_writes:
        say(f"These were not called without --writes: {listed(result.needing_writes)}")
    if never := [name for name, tally in tallies.items() if tally.refusals and not tally.successes]:
        say(f"These never worked, so they may need a --value: {listed(never)}")
    for turn in result.differences[:3]:
        say(f"The world differed on {turn.action.name} {compact(turn.action.arguments)[:200]}")
    say(f"Made {result.calls} calls, and added them to {folder}.")
    if agreement:
        say(
            f"On {len(result.fresh)} fresh calls the world agreed on {agreement}: "
            f"{fresh['agreed']} exact, {fresh['differed']} wrong, {fresh['unanswered']} unanswered."
        )
    if fresh["differed"] or fresh["unanswered"]:
        say(f"To have a model write or mend the world's program: nextstate author {folder}")
