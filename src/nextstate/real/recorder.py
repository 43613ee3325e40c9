"""Writes an episode into a data set as it happens."""

import uuid
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Origin, Trajectory
from nextstate.traces import store
from nextstate.traces.logs import content_id
from nextstate.traces.secrets import scrub

_ORIGIN = Origin(format="recording")


class Recorder:
    """Saves after every turn, since MCP clients often end a server by killing it."""

    def __init__(self, folder: Path, *, domain: str = "mcp", keep_secrets: bool = False) -> None:
        if folder.is_file():
            raise InputError(f"{folder} is a file, and a data set is a folder. Choose another name for -o.")
        folder.mkdir(parents=True, exist_ok=True)
        id = uuid.uuid4().hex[:24]
        self._path = folder / f"part-{len(store.parts_of(folder)):05d}-{id[:8]}.parquet"
        self._keep_secrets = keep_secrets
        self.trajectory = Trajectory((), id, domain, origin=_ORIGIN)

    def save(self, trajectory: Trajectory) -> None:
        """Stores the episode so far, in place of what was saved before."""
        trajectory = replace(trajectory, id=self.trajectory.id, domain=self.trajectory.domain, origin=_ORIGIN)
        if trajectory.turns and trajectory != self.trajectory:
            store.write_part(self._path, [trajectory if self._keep_secrets else scrub(trajectory)])
        self.trajectory = trajectory


def save_episode(folder: Path, trajectory: Trajectory, seed: int, *, keep_secrets: bool = False) -> None:
    """Appends a finished episode to a data set, unless an identical one is there already."""
    trajectory = replace(trajectory, origin=Origin(place=f"seed {seed}", format="recording"))
    if not keep_secrets:
        trajectory = scrub(trajectory)
    store.append(folder, [replace(trajectory, id=content_id(trajectory))])
