"""Recorded runs and built worlds, kept on disk so that each is made once."""

import json
import shutil
from pathlib import Path

from benchmarks.systems.base import System
from nextstate import Trajectory, World
from nextstate.core.files import write_text
from nextstate.evaluate.coverage import cross_validated
from nextstate.traces import store


def variants(system: System) -> list[str]:
    """What a world is built from: the logs and the export, or the logs alone."""
    if system.export is None:
        return ["logs"]
    return ["export", "logs"]


class Cache:
    """One system's part of the cache folder."""

    def __init__(self, folder: Path, system: System, episodes: int | None = None):
        """With `episodes`, worlds are built from only that many training runs."""
        self.system, self._episodes = system, episodes
        self._folder = folder / system.name

    async def record(self) -> None:
        for part, run in (("training", self.system.training), ("test", self.system.test)):
            if not store.parts_of(self._folder / part):
                store.append(self._folder / part, await run())
        export_file = self._folder / "export.json"
        if self.system.export is not None and not export_file.exists():
            write_text(export_file, json.dumps(self.system.export(), indent=1))

    def runs(self, part: str) -> list[Trajectory]:
        trajectories = []
        for path in store.parts_of(self._folder / part):
            trajectories.extend(store.read_part(path))
        return trajectories

    def training(self) -> list[Trajectory]:
        return self.runs("training")[: self._episodes]

    def export(self) -> dict | None:
        if self.system.export is None:
            return None
        return json.loads((self._folder / "export.json").read_text())

    def build_world(self, variant: str) -> Path:
        """Builds from the training runs alone, as `nextstate build` does, and replaces the cached world."""
        state = self.export() if variant == "export" else None
        world, rows = cross_validated(World.build(self.training(), state=state))
        folder = self._world_folder(variant)
        if folder.exists():
            shutil.rmtree(folder)
        world.save(folder)
        predicted = sum(row.right for row in rows) / sum(row.calls for row in rows)
        write_text(folder.with_suffix(".json"), json.dumps({"predicted": predicted}))
        return folder

    def predicted(self, variant: str) -> float:
        """The share of exact replies in `build`'s table."""
        return json.loads(self.world(variant).with_suffix(".json").read_text())["predicted"]

    def world(self, variant: str) -> Path:
        folder = self._world_folder(variant)
        if folder.with_suffix(".json").exists():
            return folder
        return self.build_world(variant)

    def _world_folder(self, variant: str) -> Path:
        return self._folder / "worlds" / (f"{variant}-{self._episodes}" if self._episodes else variant)
