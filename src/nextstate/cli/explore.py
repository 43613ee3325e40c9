"""The command that explores a real system."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

from nextstate.cli import agents, options
from nextstate.cli.building import given_keys, listed, save_world
from nextstate.cli.output import emit, next_step, note, say, table, working
from nextstate.cli.runs import start_run
from nextstate.core.errors import InputError, NextstateError
from nextstate.core.types import Json, Tool, Trajectory
from nextstate.core.values import compact, parse_or_text

if TYPE_CHECKING:
    from nextstate.core.runs import Run
    from nextstate.explore.run import Result
    from nextstate.sim.world import World

_REMOTE_RATE = 2.0
_DIFFERENCES_SHOWN = 20
_Patterns = list[str] | None


def explore(
    invocation: Context,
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
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="RUN", help="The folder that keeps every call for `view`."),
    ] = None,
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
    if output and (output.resolve() == world.resolve() or (output / "run.json").exists()):
        raise InputError(f"{output} is the world, or holds another run. Choose another -o.")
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
        run = start_run("explore", output, invocation.params)
        summary = _summary(result)
        _store(result, summary, run, is_finished=failure is None)
        if as_json:
            emit(summary | {"run": str(run.folder)})
        else:
            _show(summary, world, run.folder)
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
        world = world.with_keys(given_keys("mcp", old))
        if is_final:
            world, _ = save_world(world, old, folder, is_fresh=False, is_anonymized=False)
            clear_set_aside(folder)
        elif old:
            world = updated(old, world)[0].with_program(old.program)
    return world


def _summary(result: "Result") -> dict[str, Json]:
    from nextstate.evaluate.statistics import estimate
    from nextstate.explore.tally import OUTCOMES

    agreement = estimate((sequence, outcome == "agreed") for sequence, outcome in result.fresh)
    fresh = Counter(outcome for _, outcome in result.fresh)
    totals: dict[str, int] = {outcome: result.outcomes[outcome] for outcome in OUTCOMES}
    by_tool: dict[str, Json] = {}
    held_back = {}
    for name, tally in sorted(result.tallies.items()):
        outcomes: dict[str, int] = {outcome: tally.outcomes[outcome] for outcome in OUTCOMES}
        by_tool[name] = {"successes": tally.successes, "refusals": tally.refusals, **outcomes}
        if tally.held_back and not tally.outcomes:
            held_back[name] = tally.why_held_back
    differences = [
        {"tool": turn.action.name, "arguments": turn.action.arguments, "real": turn.observation.text}
        for turn in result.differences[:_DIFFERENCES_SHOWN]
    ]
    return {
        "calls": result.calls,
        **totals,
        "episodes": result.episodes,
        "agreement": agreement.summary() if agreement else None,
        "fresh": {
            "calls": len(result.fresh),
            "exact": fresh["agreed"],
            "wrong": fresh["differed"],
            "unanswered": fresh["unanswered"],
        },
        "by_tool": by_tool,
        "differences": differences,
        "held_back": held_back,
        "need_writes": result.needing_writes,
        "left_behind": result.left_behind,
        "mark": result.mark,
    }


def _store(result: "Result", summary: dict[str, Json], run: "Run", *, is_finished: bool) -> None:
    from nextstate.evaluate.checked_episodes import checked_episode
    from nextstate.traces.secrets import scrub_value

    run.episodes.rewrite(checked_episode(Trajectory((), name), turns) for name, turns in result.checked.items())
    if is_finished:
        run.finish(scrub_value(summary))


def _show(summary: dict[str, Json], folder: Path, run: Path) -> None:
    from nextstate.evaluate.statistics import Estimate
    from nextstate.explore.tally import OUTCOMES

    by_tool, fresh = summary["by_tool"], summary["fresh"]
    table(["tool", "successes", "refusals", *OUTCOMES], [(name, *row.values()) for name, row in by_tool.items()])
    for name, reason in summary["held_back"].items():
        say(f"{name} was not sent: {reason}. On a test system, --reset allows it.")
    if summary["need_writes"]:
        say(f"These were not called without --writes: {listed(summary['need_writes'])}")
    if never := [name for name, row in by_tool.items() if row["refusals"] and not row["successes"]]:
        say(f"These never worked, so they may need a --value: {listed(never)}")
    for call in summary["differences"][:3]:
        say(f"The world differed on {call['tool']} {compact(call['arguments'])[:200]}")
    say(f"Made {summary['calls']} calls, and added them to {folder}.")
    if summary["agreement"]:
        say(
            f"On {fresh['calls']} fresh calls the world agreed on {Estimate(**summary['agreement'])}: "
            f"{fresh['exact']} exact, {fresh['wrong']} wrong, {fresh['unanswered']} unanswered."
        )
    say(next_step("see every call", "view", run))
    if fresh["wrong"] or fresh["unanswered"]:
        say(f"To have a model write or mend the world's program: nextstate author {folder}")
