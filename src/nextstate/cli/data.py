"""Commands that make data sets and prepare them for training."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from nextstate.cli import options, reading
from nextstate.cli.output import emit, next_step, note, progress, say, share, table
from nextstate.core.errors import InputError, suggest
from nextstate.core.nouns import counted
from nextstate.core.parallel import here, on_ray
from nextstate.core.types import Json, Turn

SAMPLE_FORMAT = 1


@options.with_option_groups
def import_logs(
    logs: options.Logs,
    output: options.DataOut,
    domain: reading.Domain = None,
    *,
    log_options: reading.LogOptions,
    ray: options.OnRay = False,
    as_json: options.AsJson = False,
) -> None:
    """Read logs into a data set. Importing the same run twice adds nothing."""
    from nextstate.traces import store

    read = log_options.open(logs, domain)
    if ray and read.anonymizer:
        raise InputError(
            "--anonymize has to see all logs in one process. Import with --ray, then from there into a new folder."
        )
    read.spread = on_ray if ray else here
    if read.anonymizer:
        _refuse_raw_runs(output, log_options.personal_field or [])
    earlier = store.parts_of(output)
    added = store.append(output, progress(read, "Importing"))
    new_parts = [part for part in store.parts_of(output) if part not in earlier]
    if grown := store.drop_grown_runs(earlier, new_parts):
        note(f"{grown} runs have grown since they were imported. The longer ones take their place.")
    if read.anonymizer:
        store.mark_anonymized(new_parts)
    report = reading.report(read)
    if as_json:
        emit({"trajectories": read.trajectories, "turns": read.turns, "added": added} | report)
    else:
        size = f"{counted(read.trajectories, 'trajectory')} with {counted(read.turns, 'turn')}"
        say(f"Read {size}. {added:,} {'was' if added == 1 else 'were'} new to {output}.")
        say(next_step("learn a world from them", "build", output, "-o", "my-world"))


def _refuse_raw_runs(folder: Path, fields: list[str]) -> None:
    from nextstate.traces import store
    from nextstate.traces.personal import has_personal_data

    for part in store.parts_of(folder):
        if not store.is_anonymized(part) and has_personal_data(list(store.read_part(part)), fields=fields):
            raise InputError(
                f"{folder} holds runs with personal data, which would stay there as they are. Nothing was changed. "
                f"Name {folder} among the logs, import into a new folder, and then delete this one."
            )


def clean(
    logs: options.Logs,
    output: options.DataOut,
    without: Annotated[list[str] | None, Option(metavar="FILTER", help="Turn this filter off.")] = None,
    ray: options.OnRay = False,
    as_json: options.AsJson = False,
) -> None:
    """Drop duplicates, and what would mislead a world model."""
    from nextstate.traces import store
    from nextstate.traces.cleaning import TRAJECTORY_FILTERS, TURN_FILTERS, Cleaner

    filters = (*TRAJECTORY_FILTERS, *TURN_FILTERS)
    if unknown := [name for name in without or () if name not in filters]:
        raise InputError(f'There is no filter named "{unknown[0]}". {suggest(unknown[0], filters)}')
    read = reading.open_logs(logs)
    cleaner = Cleaner(without or ())
    read.spread = on_ray if ray else here
    store.append(output, progress(cleaner.clean(read), "Cleaning"))
    kept = {
        "trajectories": read.trajectories - cleaner.trajectories.total(),
        "turns": read.turns - cleaner.turns.total(),
    }
    dropped = {name: {"trajectories": cleaner.trajectories[name], "turns": cleaner.turns[name]} for name in filters}
    report = reading.report(read)
    if as_json:
        emit(kept | {"dropped": dropped} | report)
    else:
        table(["dropped by", "trajectories", "turns"], [(name, *counts.values()) for name, counts in dropped.items()])
        trajectories = f"{kept['trajectories']} of {read.trajectories} trajectories"
        say(f"Kept {trajectories} and {kept['turns']} of {read.turns} turns.")
        say(next_step("make pools for training", "split", output, "-o", "pools"))


class Unit(StrEnum):
    task = "task"
    source = "source"


def split(
    logs: options.Logs,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Gets a data set for each pool.")],
    by: Annotated[Unit, Option(help="What must not be shared between pools.")] = Unit.task,
    shares: Annotated[str, Option(metavar="CPT,SFT,RL,TEST", help="The pools' relative sizes.")] = "70,10,10,10",
    seed: Annotated[int, Option()] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Split into disjoint cpt, sft, rl and test pools."""
    from collections import Counter

    from nextstate.traces import store
    from nextstate.traces.pools import POOLS, assign_pools

    sizes = shares.split(",")
    if len(sizes) != len(POOLS) or not all(size.strip().isdecimal() for size in sizes) or not any(map(int, sizes)):
        raise InputError(f'--shares takes four whole numbers, such as 70,10,10,10, and not "{shares}".')
    read = reading.open_logs(logs)
    pool_of = assign_pools(read, dict(zip(POOLS, map(int, sizes), strict=True)), by.value, seed)
    for pool in POOLS:
        if any(pool_of.get(id) != pool for id in store.ids_in(output / pool)):
            raise InputError(
                f"{output} holds another split, and mixing them would overlap the pools. Choose a new folder."
            )
    for pool in progress(POOLS, "Writing"):
        store.append(output / pool, (trajectory for trajectory in read if pool_of[trajectory.id] == pool))
    counts = Counter(pool_of.values())
    report = reading.report(read)
    if as_json:
        emit({"pools": {pool: counts[pool] for pool in POOLS}} | report)
    else:
        table(["pool", "trajectories"], [(output / pool, share(counts[pool], len(pool_of))) for pool in POOLS])
        say(f"Name {output} as a recipe's `data`. " + next_step("train on it", "train", "RECIPE"))


def expand(
    logs: options.Logs,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The JSONL file to write.")],
    seed: Annotated[int, Option(help="Decides which turns keep their loss.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Write a sample for every turn. Each has its history and its loss-mask category."""
    from nextstate.core.files import replacing
    from nextstate.traces import samples

    def written(turn: Turn) -> dict[str, Json]:
        return {
            "action": asdict(turn.action),
            "observation": turn.observation.text,
            "is_error": turn.observation.is_error,
        }

    read = reading.open_logs(logs)
    with_loss = 0
    with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
        for trajectory in progress(read, "Expanding"):
            turns = [written(turn) for turn in trajectory.turns]
            about = {name: getattr(trajectory, name) for name in ("id", "domain", "task", "initial_state")}
            for sample in samples.expand(trajectory, seed):
                mask = {"turn": sample.position, "category": sample.category, "has_loss": sample.has_loss}
                row = {
                    "format": SAMPLE_FORMAT,
                    **about,
                    **mask,
                    "history": turns[: sample.position],
                    **turns[sample.position],
                }
                print(json.dumps(row), file=file)
                with_loss += sample.has_loss
    report = reading.report(read)
    if as_json:
        emit({"samples": read.turns, "with_loss": with_loss} | report)
    else:
        say(f"Wrote {read.turns} samples to {output}. {with_loss} keep their loss.")
        say(next_step("write rows that a training stack reads as they are", "export", *logs, "-o", "job"))


def summary(logs: options.Logs, as_json: options.AsJson = False) -> None:
    """Describe logs or a data set."""
    from nextstate.traces.summary import summarize

    read = reading.open_logs(logs)
    found = summarize(progress(read, "Reading"))
    report = reading.report(read)
    if as_json:
        emit(found | report)
        return
    rows = [
        (name, counts["trajectories"], counts["turns"], share(counts["errors"], counts["turns"]))
        for name, counts in found["domains"].items()
    ]
    table(["domain", "trajectories", "turns", "errors"], rows)
    lengths = ("turns_per_trajectory", "observation_characters")
    table(["length", *found[lengths[0]]], [(name.replace("_", " "), *found[name].values()) for name in lengths])
    table(["category", "turns"], [(name, share(count, found["turns"])) for name, count in found["categories"].items()])
    commonest = list(found["tools"].items())[:15]
    table(
        [f"tool ({len(commonest)} of {len(found['tools'])})", "turns"],
        [(name, share(count, found["turns"])) for name, count in commonest],
    )
    say(next_step("learn a world from these", "build", *logs, "-o", "my-world"))
