"""Commands that make scenarios."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nextstate.cli import options, reading
from nextstate.cli.output import emit, note, progress, say, working
from nextstate.core.errors import InputError
from nextstate.core.types import Json

_UNCONFIRMED = "# The log does not say whether this run succeeded. Check `verify`, then delete `confirmed: false`.\n"


def scenarios(
    sources: Annotated[
        list[Path],
        Argument(metavar="[WORLD] [LOG...]", help="A world, logs or both. A world alone gives its own runs."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FOLDER", help="By default, `scenarios` in the world's folder.")
    ] = None,
    unwrap: reading.Unwrap = False,
    anonymize: reading.Anonymize = False,
    personal_field: reading.PersonalFields = None,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a scenario for each task in the logs, for you to review."""
    from nextstate.core.files import dump_yaml, read_text, write_text
    from nextstate.sim.world import World
    from nextstate.synth.from_logs import draft_scenarios

    world = World.load(sources[0]) if (sources[0] / "world.yaml").is_file() else None
    if not (output or world):
        raise InputError("Say where the scenarios go, with -o FOLDER.")
    folder = output or sources[0] / "scenarios"
    report: dict[str, Json] = {"skipped": []}
    if world and len(sources) == 1:
        runs = list(world.recordings())
    else:
        read = reading.open_logs(sources[bool(world) :], keep_secrets, None, unwrap, anonymize, personal_field)
        runs, report = list(progress(read, "Reading")), reading.report(read)
    if world is None:
        with working("Learning which calls write"):
            world = World.build(runs)
    drafts, kept = list(draft_scenarios(world, runs)), []
    made = [(name, scenario) for name, scenario, _ in drafts if scenario]
    unconfirmed = {name for name, scenario in made if scenario.verify and not scenario.verify.confirmed}
    for name, scenario in made:
        path, text = folder / f"{name}.yaml", _UNCONFIRMED * (name in unconfirmed) + dump_yaml(scenario.portable())
        if not path.exists():
            write_text(path, text)
        elif read_text(path) != text:
            kept.append(path.name)
    left_out = [{"task": draft.name, "reason": draft.reason} for draft in drafts if not draft.scenario]
    if kept:
        note(f"{len(kept)} files differ from what the logs give, and were kept as they are: {', '.join(kept[:5])}")
    for reason in dict.fromkeys(entry["reason"] for entry in left_out):
        tasks = [entry["task"] for entry in left_out if entry["reason"] == reason]
        note(f"No scenario for {len(tasks)} tasks, as {reason}: {', '.join(tasks[:5])}{', ...' * (len(tasks) > 5)}")
    if as_json:
        emit({"scenarios": len(made), "unconfirmed": len(unconfirmed), "kept": kept, "left_out": left_out} | report)
    elif made:
        say(f"{folder} has {len(made)} scenarios, {len(unconfirmed)} of them unconfirmed. Review them before use.")
    if not made:
        raise InputError("No run could be made into a scenario. docs/stress.md shows how to write one.")
