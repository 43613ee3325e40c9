"""The whole main job, on the bundled example."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import options
from nextstate.cli.output import emit, say, table, working

if TYPE_CHECKING:
    from nextstate.evaluate.lockstep import Pair
    from nextstate.models.loading import WorldModel


def demo(
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="WORLD", help="Keep the world here.")] = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Record a real MCP server, build a world, and compare the two on calls that were never recorded."""
    import asyncio

    from nextstate.core.values import compact, parse_or_text

    chosen = options.world_model(model, base_url)
    steps = [
        {
            "name": pair.action.name,
            "arguments": pair.real.action.arguments,
            "real": pair.real.observation.text,
            "simulated": pair.simulated.text if pair.simulated else f"failed: {pair.failure}",
            "source": pair.simulated and pair.simulated.source,
            "same": pair.same,
        }
        for pair in asyncio.run(_compare(chosen, output))
    ]
    same = sum(bool(step["same"]) for step in steps)
    if as_json:
        emit({"calls": len(steps), "same": same, "steps": steps})
        return

    def one_line(text: object) -> str:
        return value if isinstance(value := parse_or_text(str(text)), str) else compact(value)

    rows = [
        (
            f"{s['name']}\n{compact(s['arguments'])}",
            one_line(s["real"]),
            one_line(s["simulated"]),
            s["source"] or "-",
            "same" if s["same"] else "MISS",
        )
        for s in steps
    ]
    table(["call", "real server", "simulator", "source", "result"], rows, lines=True)
    say(f"{same} of {len(steps)} replies are the same, ids and times aside.")


async def _compare(model: "WorldModel | None", output: Path | None) -> list["Pair"]:
    from nextstate.evaluate.lockstep import lockstep
    from nextstate.example.demo import RECORDED_EPISODES, unrecorded_turns
    from nextstate.example.explorer import record_episode, starting_state
    from nextstate.sim.simulator import Simulator
    from nextstate.sim.world import World

    with working(f"Recording {RECORDED_EPISODES} episodes with a real marketing server"):
        recordings = [await record_episode(seed) for seed in range(RECORDED_EPISODES)]
    with working("Building a world from them"):
        world = World.build(recordings, state=starting_state())
        if output:
            world.save(output)
    with working(f"Making new calls against both{f', with {model.name}' if model else ''}"):
        simulator = Simulator(world, model=model)
        await simulator.reset()
        return [pair async for pair in lockstep(simulator, await unrecorded_turns(), world.state)]
