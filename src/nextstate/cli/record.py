"""Commands that record real environments."""

from typing import Annotated

import typer

from nextstate.cli import options
from nextstate.cli.actions import read_actions
from nextstate.cli.output import emit, note
from nextstate.core.errors import InputError
from nextstate.core.types import Turn

app = typer.Typer(help="Record a real environment into a data set.", no_args_is_help=True, rich_markup_mode=None)


@app.command("mcp")
def record_mcp(
    server: Annotated[list[str], typer.Argument(metavar="-- SERVER...", help="The server's command, or its URL.")],
    output: options.DataOut,
    actions: options.Actions = None,
    header: Annotated[list[str] | None, typer.Option(help="`Name: value`, sent to a server at a URL.")] = None,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Stand on stdio between an agent and a real MCP server. With --actions, make those calls instead."""
    import asyncio

    from nextstate.real.mcp import McpEnvironment, connect, server_from
    from nextstate.real.proxy import proxy
    from nextstate.real.recorder import Recorder

    if any(":" not in line for line in header or ()):
        raise InputError("Write each --header as `Name: value`.")
    headers = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in header or ())}
    target, planned = server_from(server), read_actions(actions) if actions else None
    recorder = Recorder(output, keep_secrets=keep_secrets)

    async def drive() -> None:
        environment = McpEnvironment(lambda seed: connect(target, headers))
        try:
            await environment.reset()
            recorder.declare(environment.tools)
            for action in planned or ():
                recorder.add(Turn(action, await environment.step(action)))
        finally:
            await environment.close()

    asyncio.run(proxy(target, recorder, headers) if planned is None else drive())
    turns = len(recorder.trajectory.turns)
    if as_json:
        emit({"trajectories": min(turns, 1), "turns": turns})
    else:
        note(f"Recorded {turns} turns in {output}.")
