"""Which of a world's recordings are sealed: kept from whoever writes its program, so that they can test it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from nextstate.core.files import Settings, YamlFile, write_text
from nextstate.core.types import Trajectory
from nextstate.core.values import digest

SEAL_FILE, SEAL_FORMAT = "seal.json", 1
_ONE_IN = 5
_OPENING_TURNS = 3


class Seal(Settings):
    """What has been shown to an author. That can never be sealed again."""

    format: Literal[1] = 1
    shown: list[str] = []
    """Ids of recordings, and digests of their tasks."""
    opened: dict[str, dict[str, int]] = {}
    """Sealed recordings that `check --unseal` has shown, each with the counts that it had until then."""

    @classmethod
    def load(cls, folder: Path | None) -> Self:
        if folder is None or not (folder / SEAL_FILE).exists():
            return cls()
        file = YamlFile(folder / SEAL_FILE)
        file.require_format(SEAL_FORMAT)
        return file.validate(cls)

    def save(self, folder: Path) -> None:
        write_text(folder / SEAL_FILE, json.dumps(self.model_dump(), indent=1))

    def show(self, recordings: Iterable[Trajectory]) -> None:
        marks = (mark for run in recordings for mark in (run.id, digest(_task_of(run))))
        self.shown = sorted({*self.shown, *marks})

    def sealed_among(self, recordings: Iterable[Trajectory]) -> set[str]:
        """Returns the ids of all runs of a fifth of the tasks. With too few tasks, each run counts as a task."""
        task_by_run = {run.id: _task_of(run) for run in recordings}
        if len(set(task_by_run.values())) < _ONE_IN:
            task_by_run = {run_id: run_id for run_id in task_by_run}
        tasks, marks = set(task_by_run.values()), set(self.shown)
        shown = {task for run_id, task in task_by_run.items() if run_id in marks or digest(task) in marks}
        opened = {task_by_run[run_id] for run_id in self.opened if run_id in task_by_run}
        wanted = max(len(tasks) // _ONE_IN - len(opened), 0)
        chosen = set(sorted(tasks - shown - opened, key=lambda task: digest("seal", task))[:wanted])
        return {run_id for run_id, task in task_by_run.items() if task in chosen}


def _task_of(run: Trajectory) -> str:
    """Identifies the run's task. Without a name for it, the first turns do, as they stay the same if the log grows."""
    opening = [(turn.action.name, turn.action.arguments, turn.observation.text) for turn in run.turns[:_OPENING_TURNS]]
    return run.task_id or run.task or digest(opening)
