"""Commands that get a world's program written, and check it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Context, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import emit, next_step, note, say
from nextstate.cli.runs import start_run
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.runs import Run
    from nextstate.learn.check import CheckReport
    from nextstate.models.loading import WorldModel
    from nextstate.sim.audit import Audit

_REJECTED_PROGRAM = "program.rejected.py"


@options.with_option_groups
def check(
    invocation: Context,
    world: options.WorldPath,
    logs: Annotated[
        list[Path] | None, Argument(metavar="[LOG...]", help="Logs to play. By default, the world's own recordings.")
    ] = None,
    unseal: Annotated[
        bool,
        Option("--unseal", help="Show the sealed tasks that fail. The sealed figure goes on counting their failures."),
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="RUN", help="The folder that keeps every turn for `view`."),
    ] = None,
    *,
    log_options: reading.LogOptions,
    as_json: options.AsJson = False,
) -> None:
    """Test a world against recordings. It shows where they differ, and where the system has changed."""
    from nextstate.learn import check as checking
    from nextstate.sim.world import World

    loaded = World.load(world)
    checking.require_tool_world(loaded, "check")
    runs = []
    extra = {}
    if logs:
        read = log_options.open(logs)
        runs = list(read)
        extra = reading.report(read)
    if not any(run.turns for run in (runs if logs else loaded.recordings())):
        raise InputError(f"There are no recorded calls to check {world} against. Name logs that have some.")
    if unseal:
        note(f"Unsealed {checking.unseal_failures(loaded)} recordings that fail.")
        loaded.seal.save(_folder(world))
    audit = loaded.audit(runs)
    report = checking.report_of(loaded, audit, is_of_own_recordings=not runs)
    if output:
        _store(start_run("check", output, invocation.params), audit, report)
    # `view` checks a world's own recordings itself, so only a check of other logs needs a run.
    _conclude(report, extra, world, as_json, to_view=output if runs else output or world)


def _store(run: "Run", audit: "Audit", report: "CheckReport") -> None:
    """Stores the open recordings. Of the sealed ones, a run has only the counts."""
    from nextstate.evaluate.checked_episodes import checked_episode

    shown = [checked for checked in audit.recordings if not checked.is_sealed]
    run.episodes.rewrite(checked_episode(checked.recording, checked.turns) for checked in shown)
    run.finish(report.summary())


def author(
    world: options.WorldPath,
    command: Annotated[
        str | None,
        Option(help="Your coding agent, to run in the world's folder. It gets {prompt}, or else that on stdin."),
    ] = None,
    author: Annotated[str | None, Option(help="A model to write the program, named as for --model.")] = None,
    author_base_url: Annotated[str | None, Option(help="The endpoint that serves that model.")] = None,
    rounds: Annotated[int, Option(min=1, help="The most answers to ask the model for, for each dozen tools.")] = 6,
    max_tokens: Annotated[int, Option(min=1, help="The longest answer that the model may write.")] = 16_000,
    as_json: options.AsJson = False,
) -> None:
    """Write the brief for a world's program. With --command or --author, also have the program written."""
    from nextstate.learn.check import require_tool_world
    from nextstate.learn.workspace import PROMPT, prepare
    from nextstate.sim.world import PROGRAM_FILE, World

    if command is not None and author:
        raise InputError("Give --command or --author, not both.")
    loaded = World.load(world)
    folder = _folder(world)
    require_tool_world(loaded, "author")
    model = options.other_model(author, author_base_url, "--author")
    if (command is not None or model) and not any(run.turns for run in loaded.recordings()):
        raise InputError(f"{world} has no recordings, so nothing could check a program. Build it from logs first.")
    briefs = prepare(loaded, folder)
    if command is not None:
        _with_coding_agent(command, folder, as_json)
    elif model:
        _with_model(model, folder, rounds, max_tokens, as_json)
    elif as_json:
        emit({"brief": [str(path) for path in briefs], "program": str(folder / PROGRAM_FILE)})
    else:
        say(f"Wrote {briefs[0]}. Start your coding agent in {folder}, and tell it: {PROMPT}")
        say(f"Then run: nextstate check {folder}")


def _with_coding_agent(command: str, folder: Path, as_json: bool) -> None:
    """Lets the user's coding agent edit the program, and puts the old one back if the new one is worse."""
    from nextstate.core.files import read_text, write_text
    from nextstate.learn.check import check
    from nextstate.learn.workspace import run_coding_agent, stub
    from nextstate.real.catalogue import split_command
    from nextstate.sim.world import PREVIOUS_PROGRAM, PROGRAM_FILE, World

    path = folder / PROGRAM_FILE
    before = World.load(folder)
    earlier = read_text(path)
    try:
        score = check(before).score if before.code.tools else None
    except InputError:
        score = None
    status = run_coding_agent(split_command(command), folder)
    if not path.exists():
        write_text(path, earlier)
    try:
        report = check(World.load(folder))
    except InputError as error:
        _reject(folder, earlier, f"does not load: {error}")
    if score and report.score < score:
        _reject(folder, earlier, f"is right on fewer recorded calls: {report.score[0]}, where it was {score[0]}.")
    if read_text(path) == earlier:
        note(f"The agent did not change {path}.")
    elif earlier != stub(before):
        write_text(folder / PREVIOUS_PROGRAM, earlier)
    if status:
        note(f"The agent exited with status {status}.")
    _conclude(report, {}, folder, as_json, has_failed=bool(status))


def _reject(folder: Path, earlier: str, reason: str) -> NoReturn:
    from nextstate.core.files import write_text
    from nextstate.sim.world import PROGRAM_FILE

    (folder / PROGRAM_FILE).replace(folder / _REJECTED_PROGRAM)
    write_text(folder / PROGRAM_FILE, earlier)
    note(f"The agent left a program that {reason}")
    note(f"It is now {folder / _REJECTED_PROGRAM}, and the earlier program is back in place.")
    raise Exit(1)


def _with_model(model: "WorldModel", folder: Path, rounds: int, max_tokens: int, as_json: bool) -> None:
    import asyncio

    from nextstate.learn.authoring import ProgramAuthor
    from nextstate.models.retry import with_retries

    writer = ProgramAuthor(folder, with_retries(model), rounds, max_tokens, note)
    report = asyncio.run(writer.run())
    progress = writer.progress
    rounds_taken = "one round" if progress.rounds == 1 else f"{progress.rounds} rounds"
    spent = f"{rounds_taken}, {progress.tokens:,} tokens and {progress.seconds / 60:.1f} minutes"
    note(f"The program was written in {spent}." if progress.kept else f"After {spent}, the program is as it was.")
    extra = {
        "rounds": progress.rounds,
        "tokens": progress.tokens,
        "seconds": round(progress.seconds),
        "kept": progress.kept,
    }
    _conclude(report, extra, folder, as_json)


def _folder(world: Path) -> Path:
    return world.parent if world.name == "world.yaml" else world


def _conclude(
    report: "CheckReport",
    extra: dict[str, Json],
    world: Path,
    as_json: bool,
    has_failed: bool = False,
    to_view: Path | None = None,
) -> None:
    from nextstate.learn.report_text import report_text

    if as_json:
        emit(report.summary() | extra)
    else:
        say(report_text(report))
        if to_view:
            say(next_step("see every turn", "view", to_view))
        is_unwritten = report.total.unknown > 0 and not report.written
        if report.passed and not has_failed and not is_unwritten:
            say(next_step("make tests for your agent from the logs", "scenarios", world))
        else:
            say(next_step("have the program written or mended", "author", world))
    if report.has_sealed_failures and not (report.open.wrong or report.open.crashed or report.drift):
        note(f"Only sealed tasks fail. The world's owner can show them with: nextstate check {world} --unseal")
    if has_failed or not report.passed:
        raise Exit(1)
