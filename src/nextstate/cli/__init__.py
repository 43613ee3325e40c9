"""Thin commands. Each imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import math
import os
import sqlite3
import sys
from typing import Annotated

import typer

from nextstate.cli import (
    against_real,
    bench,
    building,
    data,
    demo,
    episodes,
    evaluation,
    explore,
    export,
    fiction,
    mcp_config,
    programs,
    record,
    scenarios,
    stress,
    training,
    transfer,
    try_model,
    viewer,
)
from nextstate.cli.help import INTRODUCTION, GroupedCommands
from nextstate.cli.output import NoteHandler, note, say
from nextstate.cli.overwrite_guard import GuardedCommand
from nextstate.core.errors import InputError, NextstateError

app = typer.Typer(
    cls=GroupedCommands,
    help=INTRODUCTION,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo", cls=GuardedCommand)(demo.demo)
app.command("import", cls=GuardedCommand)(data.import_logs)
app.command("summary", cls=GuardedCommand)(data.summary)
app.command("clean", cls=GuardedCommand)(data.clean)
app.command("split", cls=GuardedCommand)(data.split)
app.command("expand", cls=GuardedCommand)(data.expand)
app.add_typer(record.app, name="record")
app.add_typer(mcp_config.app, name="mcp-config")
app.command("build", cls=GuardedCommand)(building.build)
app.command("share", cls=GuardedCommand)(building.share_world)
app.command("author", cls=GuardedCommand)(programs.author)
app.command("check", cls=GuardedCommand)(programs.check)
app.command("explore", cls=GuardedCommand)(explore.explore)
app.command("play", cls=GuardedCommand)(episodes.play)
app.command("serve", cls=GuardedCommand)(episodes.serve)
app.command("try-model", cls=GuardedCommand)(try_model.try_model)
app.command("eval", cls=GuardedCommand)(evaluation.evaluate)
app.command("scenarios", cls=GuardedCommand)(scenarios.scenarios)
app.command("vary", cls=GuardedCommand)(scenarios.vary)
app.command("invent", cls=GuardedCommand)(fiction.invent)
app.command("stress", cls=GuardedCommand)(stress.stress)
app.command("replay", cls=GuardedCommand)(against_real.replay)
app.command("transfer", cls=GuardedCommand)(transfer.transfer)
bench.app.command("bfcl", cls=GuardedCommand)(transfer.bfcl)
bench.app.command("rules", cls=GuardedCommand)(against_real.rules)
app.add_typer(bench.app, name="bench")
app.command("train", cls=GuardedCommand)(training.train)
app.command("export", cls=GuardedCommand)(export.export)
app.command("view", cls=GuardedCommand)(viewer.view)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"nextstate {version('nextstate')}")
        raise typer.Exit


@app.callback()
def _for_every_command(
    token_budget: Annotated[
        int | None,
        typer.Option(min=1, envvar="NEXTSTATE_TOKEN_BUDGET", help="Stop after this many tokens at endpoints."),
    ] = None,
    cost_budget: Annotated[float | None, typer.Option(min=0, help="Stop at this cost. It needs --prices.")] = None,
    prices: Annotated[
        tuple[float, float], typer.Option(metavar="IN OUT", help="Of a million tokens read, and a million written.")
    ] = (0, 0),
    keep_personal_data: Annotated[
        bool,
        typer.Option("--keep-personal-data", help="Send personal data to endpoints, and save it in reports, as it is."),
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version, and exit.")
    ] = False,
) -> None:
    from nextstate.models.budget import BUDGET

    if keep_personal_data:
        os.environ["NEXTSTATE_KEEP_PERSONAL_DATA"] = "1"  # So that it also holds in the processes that this one starts.
    if cost_budget is not None and not any(prices):
        raise InputError("--cost-budget needs --prices, such as: --prices 0.3 1.2")
    BUDGET.tokens = math.inf if token_budget is None else token_budget
    BUDGET.cost = math.inf if cost_budget is None else cost_budget
    BUDGET.prices = prices


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that cannot show what a log holds.
    logging.basicConfig(handlers=[NoteHandler()], format="%(message)s")
    try:
        app(prog_name="nextstate")
    except NextstateError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except sqlite3.OperationalError as error:
        note(f"Error: SQLite cannot go on ({error}). Check that the disk has room. Earlier output is unchanged.")
        sys.exit(1)
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        note(f"Error: {prefix}{error.strerror or error}. Earlier output is unchanged.")
        is_bad_path = isinstance(error, FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError)
        sys.exit(2 if is_bad_path or isinstance(error, PermissionError) else 1)
