"""Commands that make a world, bring it up to date, and copy it for others."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nextstate.cli import options, reading
from nextstate.cli.output import emit, next_step, note, progress, say, share, table, working
from nextstate.core.errors import InputError
from nextstate.core.nouns import counted
from nextstate.core.types import Json, Tool, Trajectory

if TYPE_CHECKING:
    from nextstate.evaluate.coverage import ToolCoverage
    from nextstate.sim.update import Update
    from nextstate.sim.world import World

_NAMES_SHOWN = 12


@options.with_option_groups
def build(
    output: Annotated[Path, Option("--output", "-o", metavar="WORLD", help="The world's folder.")],
    logs: Annotated[
        list[Path] | None, Argument(metavar="LOG...", help="Log files (plain or gzip), folders or data sets.")
    ] = None,
    describe: Annotated[
        str, Option(metavar="TEXT", help="What the system is, for the world model. With --tools, no logs are needed.")
    ] = "",
    tools: Annotated[Path | None, Option(metavar="FILE", help="Tool definitions, in JSON or YAML.")] = None,
    state: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A snapshot (CSV, JSON, Excel, SQLite, Parquet), a folder or REPOSITORY@COMMIT."),
    ] = None,
    domain: reading.Domain = None,
    *,
    log_options: reading.LogOptions,
    hold_out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep a fifth of the tasks out of the world, and write them here for `eval`."),
    ] = None,
    validate: Annotated[bool, Option(help="End with a cross-validated table by tool.")] = True,
    fresh: Annotated[bool, Option("--fresh", help="In a world that is there, do not keep the edits.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a world from logs, or make one from tool schemas alone. A world that is there is brought up to date."""
    from nextstate.domains import get_domain
    from nextstate.domains.mcp.spec import NEEDS_A_SNAPSHOT
    from nextstate.evaluate.coverage import FOLDS, cross_validated
    from nextstate.explore.recordings import clear_set_aside, explored_in, export_of, with_explored_forms
    from nextstate.sim.update import declared_tools, existing_world
    from nextstate.sim.world import World
    from nextstate.state.exports import cached_fitting
    from nextstate.traces.domains import commonest_domain
    from nextstate.traces.formats.tools import read_tools_file
    from nextstate.traces.secrets import scrub_value

    definitions = read_tools_file(tools) if tools else ()
    old = existing_world(output)
    explored = explored_in(output, old)
    if hold_out and not logs:
        raise InputError("--hold-out keeps a part of the logs back, so name some logs.")
    if not logs and not explored:
        _build_without_logs(definitions, describe, state or [], output, old, fresh, as_json)
        return
    read = log_options.open(logs or [], domain)
    trajectories = list(progress(read, "Reading"))
    domain = commonest_domain(trajectories or explored)
    exported = get_domain(domain).read_state(state or [])
    if old and not state:
        _require_plain_export(old, is_anonymized=read.anonymizer is not None)
        exported = export_of(old) if explored else old.state
    if old and not tools:
        definitions = tuple(declared_tools(old, trajectories))
    if not log_options.keep_secrets:
        exported = scrub_value(exported)
    if read.anonymizer and exported:
        # The export may name people who stand only in the logs' prose, so the logs are read again.
        read.anonymizer.study_value(exported)
        trajectories = list(read)
    if read.anonymizer:
        exported = read.anonymizer.apply_to_value(exported)
        for run in explored:
            read.anonymizer.study(run)
        explored = list(map(read.anonymizer.apply, explored))
    if hold_out:
        trajectories = _hold_out(trajectories, hold_out)
    # Explored recordings are in no log, so the world is the only place that has them.
    trajectories += explored
    definitions = tuple(with_explored_forms(definitions, explored))
    report = reading.report(read)
    rows: list[ToolCoverage] = []
    with cached_fitting():
        with working(f"Learning from {counted(sum(len(run.turns) for run in trajectories), 'turn')}"):
            world = World.build(trajectories, tools=definitions, state=exported, domain=domain)
        if validate:
            with working(f"Cross-validating in {FOLDS} folds"):
                world, rows = cross_validated(world, definitions)
        keys = given_keys(domain, old, describe, state or [])
        if read.anonymizer and "sql" in keys:
            keys["sql"] = read.anonymizer.apply_to_value(keys["sql"])
        world = world.with_keys(keys)
        world, update = save_world(world, old, output, is_fresh=fresh, is_anonymized=read.anonymizer is not None)
        clear_set_aside(output)
        world.index  # noqa: B018 - made now, so that the first episode starts at once
    if others := sorted({trajectory.domain for trajectory in trajectories} - {world.spec.domain}):
        note(f"The world's domain is {domain}. Some runs look like {' or '.join(others)}; choose with --domain.")
    if world.spec.is_http:
        _note_requests_left_out(trajectories, world)
    kept = list(world.recordings())
    counts = {"trajectories": len(kept), "turns": sum(len(run.turns) for run in kept), "tools": len(world.tools)}
    need_a_program = _tools_that_need_a_program(world, rows)
    if as_json:
        emit(
            counts
            | {
                "by_tool": [*map(asdict, rows)],
                "need_a_program": need_a_program,
                "update": asdict(update) if update else None,
            }
            | report
        )
        return
    sizes = f"{counted(counts['turns'], 'turn')}, {counted(counts['tools'], 'tool')}"
    say(f"Built {output} from {counted(counts['trajectories'], 'trajectory')}: {sizes}.")
    if update:
        _show_update(update, output)
    if rows:
        _show_coverage(rows, is_tool_world=domain == "mcp")
    if hold_out:
        say(next_step("score it on the tasks that were held out", "eval", output, hold_out, "--model", "none"))
    if world.code.tools:
        say("The world keeps its program. " + next_step("see how that does on these logs", "check", output))
    if need_a_program:
        need_data = [row.tool for row in rows if row.advice == NEEDS_A_SNAPSHOT]
        if need_data:
            say(f"These tools lack records, so give a snapshot of the data with --state: {', '.join(need_data)}.")
        if others := [name for name in need_a_program if name not in need_data]:
            say(f"These tools need a program: {', '.join(others)}.")
        say(next_step("have a model write the program", "author", output))
    else:
        say(f"Review {output / 'world.yaml'}. " + next_step("run an agent against it", "serve", output))


def _hold_out(trajectories: list[Trajectory], folder: Path) -> list[Trajectory]:
    """Adds a fifth of the tasks to the data set in `folder`, and returns the rest. What is there stays held out."""
    from nextstate.traces import store
    from nextstate.traces.pools import held_out_ids

    held_out = held_out_ids(trajectories, already=store.ids_in(folder))
    store.append(folder, [run for run in trajectories if run.id in held_out])
    note(f"{len(held_out)} of {len(trajectories)} trajectories are held out, in {folder}.")
    return [run for run in trajectories if run.id not in held_out]


def _note_requests_left_out(runs: Sequence[Trajectory], world: "World") -> None:
    from nextstate.http.inference import hosts_left_out

    if hosts := [f"{host} ({count})" for host, count in hosts_left_out(runs, world.api).most_common()]:
        note(f"A world has one API, so requests to these hosts are left out: {listed(hosts)}.")
        note("To choose another host, give its OpenAPI document with --tools.")


def _require_plain_export(old: "World", *, is_anonymized: bool) -> None:
    if is_anonymized and old.state:
        # The old export may hold look-alikes already. Replacing those again would not match the logs.
        raise InputError("With --anonymize, give the snapshot again with --state, so that it matches the logs.")


def given_keys(domain: str, old: "World | None", notes: str = "", state: Sequence[Path] = ()) -> dict[str, Json]:
    """Returns the keys of `world.yaml` that come from options and not from logs. Earlier ones stay unless replaced."""
    from nextstate.state.reading import read_sql_definitions
    from nextstate.traces.secrets import scrub_value

    earlier = (old.learned if old else None) or {}
    keys = {"notes": notes or earlier.get("notes", "")}
    if domain == "mcp":
        keys["sql"] = scrub_value(read_sql_definitions(state)) if state else earlier.get("sql", {})
    return keys


def _show_coverage(rows: Sequence["ToolCoverage"], is_tool_world: bool) -> None:
    def line(name: str, tools: Sequence["ToolCoverage"], advice: str) -> tuple[object, ...]:
        calls = sum(row.calls for row in tools)
        right = sum(row.right for row in tools)
        wrong = sum(row.wrong for row in tools)
        return name, calls, share(right, calls), wrong, calls - right - wrong, advice

    lines = [line(row.tool, [row], row.advice) for row in rows]
    table(
        ["tool", "held-out calls", "exact", "wrong", "unanswered", "would help most"], [*lines, line("all", rows, "")]
    )
    if is_tool_world and (names := [row.tool for row in rows if row.unreliable]):
        say(f"These were wrong too often, so they now answer only in a repeat of a recorded run: {', '.join(names)}.")
    if is_tool_world and (names := [row.tool for row in rows if row.never_failed]):
        say(f"These writes were never seen to fail, so the world knows no refusal of theirs: {', '.join(names)}.")


def _tools_that_need_a_program(world: "World", rows: Sequence["ToolCoverage"]) -> list[str]:
    """Returns the tools whose rules fall short on held-out tasks or, without validation, that have no reply rule."""
    if world.spec.domain != "mcp":
        return []
    if rows:
        names = [row.tool for row in rows if row.advice]
    else:
        names = [name for name, tool in world.spec.tools.items() if not getattr(tool, "reply", None)]
    return [name for name in names if name not in world.code.tools]


def _build_without_logs(
    tools: Sequence[Tool],
    description: str,
    state: list[Path],
    output: Path,
    old: "World | None",
    is_fresh: bool,
    as_json: bool,
) -> None:
    from nextstate.sim.world import World
    from nextstate.state.reading import read_exports
    from nextstate.traces.secrets import scrub_value

    if not tools:
        raise InputError('Name some logs. For a system that has none, give --tools FILE and --describe "what it is".')
    exported = scrub_value(read_exports(state)) if state or not old else old.state
    keys = given_keys("mcp", old, description, state)
    world = World.describe(tools, keys["notes"], exported).with_keys(keys)
    world, update = save_world(world, old, output, is_fresh=is_fresh, is_anonymized=False)
    coded = [name for name, tool in world.spec.tools.items() if getattr(tool, "reply", None)]
    if as_json:
        emit({"trajectories": 0, "turns": 0, "tools": len(tools), "with_rules": coded, "skipped": []})
        return
    if update:
        _show_update(update, output)
    if world.spec.is_http:
        say(f"Built {output} with {len(tools)} operations. Only a model can answer them so far.")
        say(next_step("learn from the real API", "explore", output, "--real", "URL"))
        return
    table(
        ["tool", "answered by"],
        [(tool.name, "a rule, from its name" if tool.name in coded else "the model") for tool in tools],
    )
    say(f"The rules are guesses, so review {output / 'world.yaml'}.")
    say(next_step("run an agent against it", "serve", output))


def save_world(
    world: "World", old: "World | None", output: Path, *, is_fresh: bool, is_anonymized: bool
) -> tuple["World", "Update | None"]:
    from nextstate.sim.folder import is_kept_from_git
    from nextstate.sim.update import updated

    update = None
    if old:
        world, update = updated(old, world, keeps_edits=not is_fresh)
    hidden = world.hidden_columns(world.state)
    is_private = bool(hidden) or (not is_anonymized and world.has_personal_data())
    # What was written for a private world may quote its people, whatever the new logs hold.
    has_written_texts = (
        (output / "scenarios").exists() or bool(old and old.program) or bool(update and update.edits_kept)
    )
    if has_written_texts and is_kept_from_git(output):
        is_private = True
    world.save(output, is_private=is_private)
    options.note_unused(world, world.state)
    if hidden:
        columns = listed([f"{name}.{column}" for name, names in hidden.items() for column in sorted(names)])
        note(f"No reply shows these columns, so their values stay out of prompts, briefs and reports: {columns}")
    if is_private:
        cause = "columns that no reply shows" if hidden else "personal data"
        note(f"The world holds {cause}, so git ignores it. For a copy to commit: nextstate share {output} -o FOLDER")
    return world, update


def listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _show_update(update: "Update", output: Path) -> None:
    say(f"Recordings: {update.recordings_added} new, {update.recordings_removed} no longer in the world.")
    lists = {
        "New tools": update.tools_added,
        "Tools that are gone": update.tools_removed,
        "Tools that changed": update.tools_changed,
        "New fields": update.fields_added,
        "Fields that are gone": update.fields_removed,
        "Your edits are kept": update.edits_kept,
    }
    for heading, names in lists.items():
        if names:
            say(f"{heading}: {listed(names)}")
    for tool, how in update.edits_contradicted.items():
        say(f"The recordings contradict an edit, which is kept: {tool} is {how}. See: nextstate check {output}")
    if update.edits_are_guessed:
        say(
            "This world had no record of what was learned, so some of those edits may be an older learner's rules. "
            "If you edited none of them, build again with --fresh."
        )
    if (output / "world.previous.yaml").exists():
        say(f"The version before this one is {output / 'world.previous.yaml'}, with its recordings.")


def share_world(
    world: options.WorldPath,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new folder, or an earlier copy.")],
    personal_field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also replace this field's values.")
    ] = None,
    python: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the columns that these Python tools name.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Copy a world for committing. Personal data is replaced, and columns that nothing reads are dropped."""
    from nextstate.sim.sharing import Sharing
    from nextstate.sim.world import World

    sharing = Sharing(World.load(world), python, personal_field or ())
    with working("Replacing personal data"):
        sharing.save(output)
    dropped = [f"{name}.{column}" for name, columns in sharing.dropped.items() for column in sorted(columns)]
    report = reading.report_personal_data(sharing.anonymizer)
    if sharing.runs_left_out:
        note(f"{sharing.runs_left_out} recordings are left out, since they no longer hold with look-alikes.")
    if as_json:
        emit({"dropped_columns": dropped, "runs_left_out": sharing.runs_left_out, "personal_data": report})
        return
    if dropped:
        say(f"Dropped these columns, which nothing reads: {listed(dropped)}")
    say(f"Wrote {output}. Names in free text can be missed, so read it before you commit it.")
    say(next_step("read it", "view", output))
