"""Thin commands. Each imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import sys

import typer

from nextstate.cli import (
    against_real,
    bench,
    data,
    demo,
    episodes,
    fiction,
    record,
    scenarios,
    stress,
    training,
    transfer,
    viewer,
    worlds,
)
from nextstate.cli.output import NoteHandler, note
from nextstate.core.errors import InputError, NextstateError

app = typer.Typer(
    help="Turn an agent's logs into a stateful simulator of its environment.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.demo)
app.command("import")(data.import_logs)
app.command("summary")(data.summary)
app.command("clean")(data.clean)
app.command("split")(data.split)
app.command("expand")(data.expand)
app.add_typer(record.app, name="record")
app.command("build")(worlds.build)
app.command("play")(episodes.play)
app.command("serve")(episodes.serve)
app.command("eval")(worlds.evaluate)
app.command("scenarios")(scenarios.scenarios)
app.command("vary")(scenarios.vary)
app.command("invent")(fiction.invent)
app.command("stress")(stress.stress)
app.command("replay")(against_real.replay)
app.command("transfer")(transfer.transfer)
bench.app.command("bfcl")(transfer.bfcl)
bench.app.command("rules")(against_real.rules)
app.add_typer(bench.app, name="bench")
app.command("train")(training.train)
app.command("export")(training.export)
app.command("view")(viewer.view)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that cannot show what a log holds.
    logging.basicConfig(handlers=[NoteHandler()], format="%(message)s")
    try:
        app(prog_name="nextstate")
    except NextstateError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}. Earlier output is unchanged.")
        is_bad_path = isinstance(error, FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError)
        sys.exit(2 if is_bad_path or isinstance(error, PermissionError) else 1)
