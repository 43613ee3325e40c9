"""Explored episodes as a world's recordings."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nextstate.core.files import write_text
from nextstate.core.types import Json, Tool, Trajectory
from nextstate.sim.world import World
from nextstate.traces import store

EXPLORED = "explore"
"""The format in the origin of an explored recording."""
NOT_RESET = "not reset"
"""The place in the origin of one that may have left the system changed."""
_UNLEARNED = ".explored"
_RESPONSE_FORM = ("style", "content_type", "etag")


def set_aside(folder: Path, episode: Trajectory) -> None:
    """Keeps an episode on disk until the world has learned from it, in place of its shorter self."""
    write_text(folder / _UNLEARNED / ".gitignore", "*\n")
    store.write_part(folder / _UNLEARNED / f"part-{episode.id}.parquet", [episode])


def clear_set_aside(folder: Path) -> None:
    shutil.rmtree(folder / _UNLEARNED, ignore_errors=True)


def explored_in(folder: Path, world: World | None) -> list[Trajectory]:
    """Returns the world's explored recordings, and any that a run which was killed had set aside."""
    runs = [run for run in world.recordings() if run.origin.format == EXPLORED] if world else []
    runs += [run for part in store.parts_of(folder / _UNLEARNED) for run in store.read_part(part)]
    return list({run.id: run for run in runs}.values())


def with_explored_forms(tools: Iterable[Tool], explored: Sequence[Trajectory]) -> list[Tool]:
    """Adds how responses are written, which no specification says and which explored recordings remember."""
    seen = {tool.name: tool.http for run in explored for tool in run.tools if tool.http}
    changed = []
    for tool in tools:
        if tool.http and tool.name in seen:
            form = {key: value for key, value in seen[tool.name].items() if key in _RESPONSE_FORM}
            tool = replace(tool, http=tool.http | form)
        changed.append(tool)
    return changed


def export_of(world: World) -> dict[str, Json]:
    """A world that was made from schemas alone starts with empty tables. That was a guess, and replies replace it."""
    has_recordings = next(world.recordings(), None) is not None
    return {name: rows for name, rows in world.state.items() if rows or has_recordings}
