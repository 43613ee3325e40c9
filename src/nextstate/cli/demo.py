"""The whole main job, on the bundled example."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import options
from nextstate.cli.output import emit, next_step, say, table, working
from nextstate.core.errors import InputError

if TYPE_CHECKING:
    from nextstate.evaluate.lockstep import ComparedStep
    from nextstate.evaluate.stress_report import FaultSummary
    from nextstate.models.loading import WorldModel


def demo(
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="WORLD", help="Keep the world here.")] = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the whole job on a bundled example. Records a real MCP server, simulates it, and stress-tests agents."""
    import asyncio

    from nextstate.core.values import compact, parse_or_text

    pairs, program_tools, reports = asyncio.run(
        _run(options.ModelOptions(model=model, base_url=base_url).load(), output)
    )
    steps = [
        {
            "name": pair.action.name,
            "arguments": pair.real.action.arguments,
            "real": pair.real.observation.text,
            "simulated": pair.simulated.text if pair.simulated else f"failed: {pair.failure}",
            "source": pair.simulated.source if pair.simulated else None,
            "by_program": bool(
                pair.simulated and pair.simulated.source == "code" and pair.action.name in program_tools
            ),
            "same": pair.same,
        }
        for pair in pairs
    ]
    same = sum(bool(step["same"]) for step in steps)
    if as_json:
        stressed = {agent: [row.summary() for row in rows] for agent, rows in reports.items()}
        emit({"calls": len(steps), "same": same, "steps": steps, "stress": stressed})
        return

    def one_line(text: object) -> str:
        value = parse_or_text(str(text))
        return value if isinstance(value, str) else compact(value)

    rows = [
        (
            f"{step['name']}\n{compact(step['arguments'])}",
            one_line(step["real"]),
            one_line(step["simulated"]),
            "code, by the program" if step["by_program"] else step["source"] or "-",
            "same" if step["same"] else "MISS",
        )
        for step in steps
    ]
    table(["call", "real server", "simulator", "source", "result"], rows, lines=True)
    say(f"{same} of {len(steps)} replies are the same, ids and times aside.")
    say(f"The world's program has {' and '.join(program_tools)}. Rules that were learned from the logs do the rest.\n")
    _show_stress(reports)
    if output:
        say(next_step("see why", "stress", output, "--agent", "nextstate.example.agents:retrying"))
    else:
        say(next_step("keep this world and try it yourself", "demo", "-o", "example"))
    say(next_step("simulate your own tools", "build", "LOGS", "-o", "my-world"))


def _show_stress(reports: dict[str, list["FaultSummary"]]) -> None:
    cells: dict[str, list[str]] = {}
    for row in itertools.chain.from_iterable(reports.values()):
        if row.silent_rules:
            continue
        harms = {"doubled": row.doubled, "false claims": row.false_claims}
        words = [f"{row.successes} of {row.episodes}", *(f"{count} {harm}" for harm, count in harms.items() if count)]
        cells.setdefault(row.fault, []).append(", ".join(words))
    say("Tasks that three agents got right in the simulator, under each fault:")
    table(["fault", *reports], [(fault, *row) for fault, row in cells.items() if len(row) == len(reports)])


async def _run(
    model: "WorldModel | None", output: Path | None
) -> tuple[list["ComparedStep"], list[str], dict[str, list["FaultSummary"]]]:
    import shutil

    from nextstate.evaluate.lockstep import lockstep
    from nextstate.example.demo import PROGRAM, RECORDED_EPISODES, RECORDED_TASKS, unrecorded_turns
    from nextstate.example.explorer import record_episode, starting_state
    from nextstate.example.stress import SCENARIOS, compare_agents
    from nextstate.example.tasks import record_task
    from nextstate.sim.simulator import Simulator
    from nextstate.sim.update import existing_world, updated
    from nextstate.sim.world import PROGRAM_FILE, World

    old = existing_world(output) if output else None
    if old and "send_campaign" not in old.spec.tools:
        raise InputError(f"{output} holds another world than the example. Choose another -o.")
    with working(f"Recording {RECORDED_EPISODES + RECORDED_TASKS} episodes with a real marketing server"):
        recordings = [await record_episode(seed) for seed in range(RECORDED_EPISODES)]
        recordings += [await record_task(seed) for seed in range(RECORDED_TASKS)]
    with working("Building a world from them"):
        world = World.build(recordings, state=starting_state())
        # A folder that has a program keeps it.
        if not (output and (output / PROGRAM_FILE).exists()):
            world = world.with_program(PROGRAM.read_text(encoding="utf-8"))
        if output:
            if old:
                world = updated(old, world)[0]
            world.save(output)
            if not (output / "scenarios").exists():
                shutil.copytree(SCENARIOS, output / "scenarios")
    with working(f"Making new calls against both{f', with {model.name}' if model else ''}"):
        simulator = Simulator(world, model=model)
        await simulator.reset()
        pairs = [pair async for pair in lockstep(simulator, await unrecorded_turns(), world.state)]
    with working("Stress-testing three agents"):
        reports = await compare_agents(lambda scenario: Simulator(world, scenario), seeds=3)
    return pairs, list(world.code.tools), reports
