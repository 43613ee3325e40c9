"""Commands that write an MCP client's `mcpServers` file, for recording and for the simulator."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import options
from nextstate.cli.output import next_step, note
from nextstate.core.errors import InputError
from nextstate.core.mcp import plain_server_name
from nextstate.core.types import Json

app = typer.Typer(help="Write an MCP client's file of servers.", no_args_is_help=True, rich_markup_mode=None)
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The new file. It must not exist yet.")]


@app.command()
def record(
    file: Annotated[Path, typer.Argument(help="Your client's mcpServers file. It stays as it is.")],
    data: Annotated[Path, typer.Option(metavar="FOLDER", help="The data set to record into.")],
    output: Output,
) -> None:
    """Write a copy of FILE in which every server is recorded."""
    from nextstate.real.mcp_config import ConfigFile

    config = ConfigFile(file)
    _write(output, config.for_recording(data))
    note(f"Wrote {output}, with {len(config.entries)} servers. Run your agent with it.")
    note(next_step("learn a world from what it recorded", "build", data, "-o", "my-world"))


@app.command()
def simulate(
    world: options.WorldPath,
    output: Output,
    serve_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- OPTIONS...]", help="Options for `serve`.")
    ] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the names and client settings of this file.")
    ] = None,
) -> None:
    """Write a file in which every server is simulated by WORLD."""
    from nextstate.real.mcp_config import ConfigFile, simulator_config
    from nextstate.sim.world import World

    servers = list(World.load(world).servers)
    if like is None:
        _write(output, simulator_config(world, servers, serve_options or ()))
    else:
        config = ConfigFile(like)
        missing = [name for name in config.entries if plain_server_name(name) not in servers]
        if len(missing) == len(config.entries):
            raise InputError(f"{world} has none of the servers in {like}. Leave out --like.")
        _write(output, config.for_simulator(world, servers, serve_options or ()))
        if missing:
            note(f"Left out, because the world does not have them: {', '.join(missing)}")
    note(f"Wrote {output}. Run your agent with it.")


def _write(path: Path, document: Json) -> None:
    """Only the owner may read the file, because it may hold the servers' keys."""
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    try:
        path.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise InputError(f"{path} exists already. Delete it, or choose another -o.") from None
    path.write_text(text, encoding="utf-8")
