"""Starts or resumes the run of a command, with digests of all the files that its options name."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from nextstate.cli.options import as_list
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.runs import Run
    from nextstate.evaluate.stress import Plan

_OPTIONS_NOT_SAVED = ("output", "header", "concurrency", "fail_under", "junit", "baseline", "save_findings", "as_json")
_FILES_OF_A_RUN = ("run.json", "episodes.jsonl", "outdated-*.jsonl", "findings/", "replays/", "plot.svg", ".gitignore")
_LONGEST_NAME = 200
_DATA_OPTIONS = ("world", "logs", "scenario", "agent_prompt", "model", "user", "judge")


def start_run(command: str, output: Path | None, given: Mapping[str, Json], plan: "Plan | None" = None) -> "Run":
    from nextstate.core.inputs import digests_of
    from nextstate.core.runs import Run
    from nextstate.sim.folder import ignore_in_git, is_kept_from_git
    from nextstate.traces.secrets import scrub_value

    settings = {name: value for name, value in given.items() if name not in _OPTIONS_NOT_SAVED}
    if not settings.get("state"):
        # A run from a release without this option can then be resumed.
        settings.pop("state", None)
    configuration = {"options": json.loads(json.dumps(settings, default=str)), **(plan.to_json() if plan else {})}
    folder = output or Path("runs", f"{command}-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3])
    data_files = _data_files(given, plan)
    inputs = digests_of([*data_files, *_code_files(given)]) | _commit_ids(data_files)
    run = Run(folder, command, scrub_value(configuration), inputs, may_restart=True)
    world = Path(given["world"])
    if is_kept_from_git(world.parent if world.is_file() else world):
        ignore_in_git(folder, ["# The world of this run is private.", *_FILES_OF_A_RUN])
    return run


def _values(given: Mapping[str, Json], names: tuple[str, ...]) -> Iterator[str]:
    for value in filter(None, map(given.get, names)):
        yield from map(str, as_list(value))


def _data_files(given: Mapping[str, Json], plan: "Plan | None") -> list[Path]:
    from nextstate.core.scenario import Scenario

    paths = [Path(value) for value in _values(given, _DATA_OPTIONS)]
    scenarios = plan.scenarios.values() if plan else map(Scenario.load, _values(given, ("scenario",)))
    exports = [export for scenario in scenarios for export in scenario.state_files]
    paths += [Path(value) for value in _values(given, ("state",))] or exports
    return [path.parent if path.name == "world.yaml" else path for path in paths]


def _commit_ids(paths: list[Path]) -> dict[str, str]:
    """Returns what each `REPOSITORY@COMMIT` names now, since a branch can move."""
    from nextstate.domains.shell.sources import Source

    ids = {}
    for path in set(paths):
        if "@" in str(path) and not path.exists():
            with suppress(InputError):
                if commit := Source.of(path).open().commit:
                    ids[str(path)] = str(commit.id)
    return ids


def _code_files(given: Mapping[str, Json]) -> list[Path]:
    """The files of the agent, the real server and the Python tools, or the folder of an agent's checkpoint."""
    from nextstate.core.inputs import files_of_program, imported_local_files
    from nextstate.real.catalogue import split_command

    words = [*_values(given, ("agent", "real", "python"))]
    words += [word for value in _values(given, ("command", "real")) for word in split_command(value)]
    files = []
    for word in words:
        if len(word) >= _LONGEST_NAME:
            continue
        name = word.rpartition("=")[2]
        target = name.rpartition(":")[0] or name
        module = target.replace(".", "/")
        candidates = [target, f"{module}.py", f"{module}/__main__.py", getattr(sys.modules.get(target), "__file__", "")]
        files += [Path(candidate) for candidate in candidates if candidate and Path(candidate).is_file()]
    checkpoints = [Path(name) for name in _values(given, ("agent",)) if Path(name).is_dir()]
    if not files:
        return checkpoints
    return [*files_of_program(files), *imported_local_files(), *checkpoints]
