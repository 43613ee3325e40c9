"""Building again into a world: what was learned is refreshed, and what the user wrote stays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.mcp import is_tool
from nextstate.core.types import Json, Tool, Trajectory
from nextstate.domains.base import WorldSpec
from nextstate.sim.edits import ABSENT, Edit, edits_between, with_edit
from nextstate.sim.world import World

_STORAGE_KEYS = ("format", "recordings", "state")


@dataclass
class Update:
    """What a build changed in a world, for its owner."""

    tools_added: list[str] = field(default_factory=list)
    tools_removed: list[str] = field(default_factory=list)
    tools_changed: list[str] = field(default_factory=list)
    fields_added: list[str] = field(default_factory=list)
    fields_removed: list[str] = field(default_factory=list)
    recordings_added: int = 0
    recordings_removed: int = 0
    edits_kept: list[str] = field(default_factory=list)
    edits_contradicted: dict[str, str] = field(default_factory=dict)
    """For a tool with edits: how the recordings go against them."""
    edits_are_guessed: bool = False
    """The world has no record of what was learned, so whatever today's learner would not write counts as an edit."""


def declared_tools(old: World, runs: Sequence[Trajectory]) -> list[Tool]:
    """Returns the definitions that the world was given, for the tools that the new logs do not define."""
    defined = {tool.name for run in runs for tool in run.tools}
    spec = type(old.spec).model_validate(old.learned) if old.learned else old.spec
    return [
        tool.definition(name)
        for name, tool in spec.tools.items()
        if not getattr(tool, "inferred", True) and name not in defined and is_tool(name)
    ]


def updated(old: World, new: World, *, keeps_edits: bool = True) -> tuple[World, Update]:
    """Returns `new` with the edits that were made to `old`. Nothing is written."""
    update = Update()
    merged = new
    if old.spec.domain != new.spec.domain:
        raise InputError(
            f"{old.folder} is a {old.spec.domain} world, and this one is {new.spec.domain}. Choose another -o."
        )
    edits = _edits_in(old, update) if keeps_edits else []
    if new.spec.notes and new.spec.notes != (old.learned or {}).get("notes"):
        edits = [edit for edit in edits if edit.path != ("notes",)]  # The user has just given other ones.
    if edits:
        merged = World(_with_edits(new.spec, edits, old), list(new.recordings()), new.state, program=new.program)
        update.edits_kept = [edit.place for edit in edits]
        update.edits_contradicted = dict(_contradictions(merged, new, edits))
    merged.learned = _document(new.spec)
    _note_changes(old, merged, update)
    return merged, update


def _document(spec: WorldSpec) -> dict[str, Json]:
    document = spec.model_dump(mode="json", exclude_defaults=True, serialize_as_any=True)
    return {key: part for key, part in document.items() if key not in _STORAGE_KEYS}


def _edits_in(old: World, update: Update) -> list[Edit]:
    """Finds the user's edits. A world with no record of what was learned is learned again, to compare with."""
    current = _document(old.spec)
    if old.learned:
        return list(edits_between(_document(type(old.spec).model_validate(old.learned)), current))
    runs = list(old.recordings())
    tools = declared_tools(old, runs)
    relearned = World.build(runs, tools=tools, state=old.state, domain=old.spec.domain) if runs else None
    edits = []
    for edit in edits_between(_document(relearned.spec) if relearned else {}, current):
        # An older learner lacked some of today's keys, so a missing key is no edit. But it never lacked a tool or
        # its refusals, and a missing reply only makes the tool abstain.
        counts_as_deletion = edit.path[-1] in ("fails", "reply") or edit.path[:-1] == ("tools",)
        if edit.edited is ABSENT and not counts_as_deletion:
            continue
        learned = _without_newer_doubts(edit)
        if learned != edit.edited:
            edits.append(edit._replace(learned=learned))
    update.edits_are_guessed = any(edit.path != ("notes",) for edit in edits)
    return edits


def _without_newer_doubts(edit: Edit) -> Json:
    """A doubt that an older file lacks was not deleted from it: the older learner did not have it."""
    if edit.path[-1] == "doubts" and isinstance(edit.learned, list):
        return [doubt for doubt in edit.learned if doubt in edit.edited]
    return edit.learned


def _with_edits(spec: WorldSpec, edits: Sequence[Edit], old: World) -> WorldSpec:
    """Applies the edits to a newly learned spec.

    An edited rule may use names that are no longer learned. Then the user's whole tool is kept, and if that is not
    enough, the old collections too.
    """
    user_document = _document(old.spec)
    document = _document(spec)
    for edit in edits:
        document = with_edit(document, edit, user_document)
    edited_tools = {edit.path[1] for edit in edits if edit.path[0] == "tools" and edit.path[1:]}
    whole_tools = [Edit(("tools", name), ABSENT, user_document["tools"].get(name, ABSENT)) for name in edited_tools]
    for fallback in ([], whole_tools, _lost_collections(user_document, document)):
        for edit in fallback:
            document = with_edit(document, edit, user_document)
        try:
            return type(spec).model_validate(_sparing_only_known_tools(document))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
    raise InputError(
        f"The edits in {old.folder}/world.yaml do not fit what these logs teach ({problem}). Nothing was changed. "
        "Build with --fresh, and copy the edits over from world.previous.yaml."
    )


def _lost_collections(user_document: dict[str, Json], document: dict[str, Json]) -> list[Edit]:
    gone = edits_between(document.get("collections", {}), user_document.get("collections", {}), ("collections",))
    return [edit for edit in gone if edit.learned is ABSENT]


def _sparing_only_known_tools(document: dict[str, Json]) -> dict[str, Json]:
    tools = {name: dict(tool) for name, tool in document.get("tools", {}).items()}
    for tool in tools.values():
        for key in {"spares", "spares_unless_linked"} & tool.keys():
            tool[key] = [name for name in tool[key] if name in tools]
    return document | {"tools": tools}


def _contradictions(merged: World, unedited: World, edits: Sequence[Edit]) -> Iterator[tuple[str, str]]:
    """Yields the tools that get more recorded calls wrong with the edits than without them."""
    if merged.spec.domain != "mcp" or all(edit.path == ("notes",) for edit in edits):
        return
    with_edits, without = _wrong_turns(merged), _wrong_turns(unedited)
    extra = [place for place in with_edits if place not in without]
    for tool, count in Counter(with_edits[place] for place in extra).items():
        run, turn = next(place for place in extra if with_edits[place] == tool)
        yield tool, f"wrong on {count} recorded calls, such as turn {turn} of {run}"


def _wrong_turns(world: World) -> dict[tuple[str, int], str]:
    return {
        (played.recording.id, number): checked.turn.action.name
        for played in world.audit().recordings
        for number, checked in enumerate(played.turns, 1)
        if checked.verdict == "wrong"
    }


def _note_changes(old: World, new: World, update: Update) -> None:
    before, after = _document(old.spec), _document(new.spec)
    old_tools, new_tools = before.get("tools", {}), after.get("tools", {})
    update.tools_added = [name for name in new_tools if name not in old_tools]
    update.tools_removed = [name for name in old_tools if name not in new_tools]
    update.tools_changed = [name for name, tool in new_tools.items() if old_tools.get(name, tool) != tool]
    old_fields, new_fields = _fields(before), _fields(after)
    update.fields_added, update.fields_removed = sorted(new_fields - old_fields), sorted(old_fields - new_fields)
    old_ids, new_ids = ({run.id for run in world.recordings()} for world in (old, new))
    update.recordings_added, update.recordings_removed = len(new_ids - old_ids), len(old_ids - new_ids)


def _fields(document: dict[str, Json]) -> set[str]:
    collections = document.get("collections", {}).items()
    return {f"{name}.{field}" for name, collection in collections for field in collection.get("fields", ())}


def existing_world(folder: Path) -> World | None:
    return World.load(folder) if (folder / "world.yaml").is_file() else None
