"""Commands that run episodes in a world."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import options
from nextstate.cli.actions import read_actions, typed_actions
from nextstate.cli.output import emit, next_step, note, say
from nextstate.core.errors import InputError, SimulatorError, suggest
from nextstate.core.nouns import counted

if TYPE_CHECKING:
    from nextstate.core.types import Action, Json
    from nextstate.sim.simulator import Simulator


@options.with_option_groups
def play(
    world: options.WorldPath,
    actions: options.Actions = None,
    seed: options.Seed = 0,
    scenario: options.ScenarioPath = None,
    state: options.State = None,
    faults: options.Faults = None,
    python: options.Python = None,
    *,
    model_options: options.ModelOptions,
    as_json: options.AsJson = False,
) -> None:
    """Take steps by hand, or from a file."""
    import asyncio
    import sys

    from nextstate.sim.world import World

    loaded = World.load(world)
    planned = read_actions(actions) if actions else None
    chosen = model_options.load()
    simulator = options.checked_simulator(loaded, scenario, chosen, model_options.plain, python, faults, state)
    # The episode has one event loop. It pauses between steps, so that Ctrl-C works while we wait for a line.
    with asyncio.Runner() as loop:
        if start := loop.run(simulator.reset(seed)).text:
            note(start)
        if planned is None:
            if sys.stdin.isatty():
                note(f"Tools: {', '.join(tool.name for tool in simulator.tools)}")
            for action in typed_actions():
                loop.run(_take_steps(simulator, [action], as_json))
        else:
            loop.run(_take_steps(simulator, planned, as_json))
    _conclude(simulator)
    if not as_json:
        note(next_step("let an agent take the steps", "serve", world))


async def _take_steps(simulator: "Simulator", actions: Iterable["Action"], as_json: bool) -> None:
    import asyncio

    for action in actions:
        await asyncio.sleep(0)  # A step may never wait, and Ctrl-C takes effect only at a wait.
        try:
            await simulator.step(action)
        except SimulatorError as error:
            if as_json:
                emit({"name": action.name, "error": str(error)})
            else:
                say(f"{action.name} [failed] {error}")
            continue
        _show_last_step(simulator, as_json)


def _show_last_step(simulator: "Simulator", as_json: bool) -> None:
    step = simulator.steps[-1]
    name, reply = step.action.name, step.observation
    fired = [simulator.rules[index].label for index in step.faults]
    true_reply = step.truth.observation.text if step.truth and reply.source == "fault" else None
    if as_json:
        line: Json = {"name": name, "observation": reply.text, "source": reply.source, "is_error": reply.is_error}
        if reply.structured is not None:
            line["structured"] = reply.structured
        if fired:
            line |= {"faults": fired, "true_observation": true_reply}
        emit(line)
        return
    labels = [reply.source, *fired]
    if reply.is_error:
        labels.append("error")
    say(f"{name} [{', '.join(labels)}] {reply.text}")
    if true_reply is not None and reply.is_error:
        say(f"    The call arrived, and the true reply was: {true_reply}")


def _conclude(simulator: "Simulator") -> None:
    from nextstate.agents.verifier import verify
    from nextstate.faults.wrapper import unfired_rules_warning

    if silent := unfired_rules_warning(simulator.rules, simulator.fired):
        note(silent)
    if simulator.failures:
        note(f"The simulator failed on {counted(simulator.failures, 'step')}, so this episode is invalid.")
        raise typer.Exit(1)
    if (verifier := simulator.scenario.verify) and not verifier.table:
        verdict = verify(verifier, simulator.steps, simulator.state())
        if not verdict.passed:
            note("\n    ".join(["The scenario's checks fail:", *verdict.reasons]))
        elif verdict.invented:
            note("The scenario's checks pass, on invented content.")
        else:
            note("The scenario's checks pass.")


@options.with_option_groups
def serve(
    world: options.WorldPath,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve HTTP here, not stdio. 0 picks a port.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="NEXTSTATE_TOKEN", help="What HTTP clients must send.")] = None,
    max_episodes: Annotated[int, typer.Option(min=1, help="Over HTTP, refuse new episodes beyond this many.")] = 10_000,
    idle: Annotated[
        float, typer.Option(min=0.1, help="Over HTTP, end an episode after this many unused seconds.")
    ] = 1800,
    server: Annotated[str, typer.Option(metavar="NAME", help="On stdio, be only this one of its servers.")] = "",
    seed: options.Seed = 0,
    scenario: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A scenario, or a folder of them for the seed to choose from.")
    ] = None,
    state: options.State = None,
    faults: options.Faults = None,
    python: options.Python = None,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Serve a world over MCP. With --port, also over OpenEnv's WebSocket, and as an HTTP API if it is one."""
    import asyncio
    import contextlib
    import logging
    import sys

    from nextstate.core.scenario import scenario_files
    from nextstate.faults.wrapper import unfired_rules_warning
    from nextstate.serve.app import http_app, serve_http
    from nextstate.serve.episodes import Episodes
    from nextstate.serve.http import TOKEN_PATH
    from nextstate.serve.mcp import mcp_server, serve_stdio
    from nextstate.serve.openenv import ScenarioChoice
    from nextstate.sim.world import World

    if port is None and host != "127.0.0.1":
        raise InputError("--host applies to HTTP. Add --port, and --token if the address is not loopback.")
    if port is not None and server:
        raise InputError(f"--server applies to stdio. Over HTTP, that server is at /mcp/{server}.")
    chosen = model_options.load()
    with contextlib.redirect_stdout(sys.stderr):  # What a Python file prints must not reach the protocol.
        loaded = World.load(world)
        if server and server not in loaded.servers:
            raise InputError(f'{world} has no server named "{server}". {suggest(server, filter(None, loaded.servers))}')
        files = scenario_files([scenario]) if scenario else {"default": None}
        simulators = {
            name: options.checked_simulator(loaded, file, chosen, model_options.plain, python, faults, state)
            for name, file in files.items()
        }
    environments = options.simulated_environments(loaded, chosen, model_options.plain, python)
    choice = ScenarioChoice(environments, {name: simulator.scenario for name, simulator in simulators.items()})
    episodes = Episodes(choice.environment_for, seed, most=max_episodes, idle=idle)
    logging.getLogger("nextstate").setLevel(logging.INFO)

    def announce(url: str) -> None:
        note(f"Serving {world} at {url}/mcp\nAdd ?episode=KEY&seed=N to the address for an episode of its own.")
        for name in filter(None, loaded.servers):
            note(f"The server {name} alone is at {url}/mcp/{name}")
        if loaded.spec.is_http:
            root = f"{url}{TOKEN_PATH}TOKEN" if token else url
            note(f"The API's base URL is {root}/api/EPISODE, with any name for EPISODE.")
        note(f"For an OpenEnv client, the base URL is {url}")

    with contextlib.suppress(KeyboardInterrupt):
        if port is None:
            asyncio.run(serve_stdio(mcp_server(episodes, loaded.servers, server)))
        else:
            asyncio.run(serve_http(http_app(episodes, loaded, choice), episodes, host, port, token, announce))
    first, *others = simulators.values()
    if not others and (silent := unfired_rules_warning(first.rules, episodes.fired)):
        note(silent)
