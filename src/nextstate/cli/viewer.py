"""The command that shows a run, a world or a data set."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nextstate.cli import options
from nextstate.cli.output import note, say, working


@options.with_option_groups
def view(
    path: Annotated[Path, Argument(metavar="PATH", help="A run, a world, a data set or logs.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Save the report as one HTML file, and serve nothing."),
    ] = None,
    world: Annotated[
        Path | None, Option(help="The run's world, if it has moved, or a world to go with a data set.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="By default, a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, if run from a terminal.")] = True,
    python: options.Python = None,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Show a run, a world or a data set in the browser."""
    import asyncio
    import contextlib
    import sys
    import threading
    import webbrowser

    from nextstate.serve.http import LOOPBACK, address, listen, run_server
    from nextstate.view.app import Viewer
    from nextstate.view.library import Library
    from nextstate.view.playground import Playground

    if output:
        with working(f"Reading {path}"):
            notices = save_report(path, output, world)
        for notice in notices:
            note(notice)
        say(f"Saved {output}. Open it in a browser.")
        return
    with working(f"Reading {path}"):
        library = Library.open(path, world)
    for notice in library.notices:
        note(notice)
    playground = None
    if library.world:
        playground = Playground(library.world, model_options.load(), model_options.plain, python)
    with listen(LOOPBACK, port, None) as listener, contextlib.suppress(KeyboardInterrupt):
        url = address(LOOPBACK, listener)
        say(f"Showing {path} at {url}/ until Ctrl-C.")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        asyncio.run(run_server(Viewer(library, playground).app(), listener, None))


def save_report(path: Path, output: Path, world: Path | None = None) -> list[str]:
    """Returns what the report warns of."""
    from nextstate.core.files import replacing
    from nextstate.view.library import Library
    from nextstate.view.saved import saved_report

    library = Library.open(path, world)
    with replacing(output) as draft:
        draft.write_bytes(saved_report(library))
    return library.notices
