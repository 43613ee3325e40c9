"""Finds the world and the scenario of a run, from whichever folder it is viewed."""

from collections.abc import Mapping
from pathlib import Path

from nextstate.core.inputs import digest_of
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.evaluate.stress import FaultPlacement, Plan, Trial
from nextstate.view.steps import Episode


def _candidates(name: str, run: Path, header: Mapping[str, Json]) -> list[Path]:
    """A run names its inputs as its command did. If they have moved with it, they are in a folder above it."""
    folders = [Path(header.get("started_in", ".")), *run.resolve().parents, Path()]
    return [folder / name for folder in folders if (folder / name).exists()]


def find_world(name: str, run: Path, header: Mapping[str, Json]) -> Path | None:
    """Returns the world's folder. Among several of that name, it prefers one that is as the run found it."""
    candidates = _candidates(_folder_of(name), run, header)
    worlds = [folder for folder in candidates if (folder / "world.yaml").is_file()]
    unchanged = (folder for folder in worlds if not has_changed(folder, name, header))
    return next(unchanged, worlds[0] if worlds else None)


def has_changed(world: Path, name: str, header: Mapping[str, Json]) -> bool:
    stored = header.get("inputs", {}).get(_folder_of(name))
    return stored is not None and stored != digest_of(world)


def _folder_of(world: str) -> str:
    path = Path(world)
    return str(path.parent if path.name == "world.yaml" else path)


def scored_scenario(run: Path, header: Mapping[str, Json]) -> Scenario:
    """Returns the scenario of `eval`, `check` or `explore`. Scoring works beneath the faults, so it has none."""

    def located(name: str) -> Path:
        return next(iter(_candidates(name, run, header)), Path(name))

    options = header["configuration"].get("options", {})
    scenario = Scenario.load(located(options["scenario"])) if options.get("scenario") else Scenario()
    state_files = [located(name) for name in options.get("state") or ()]
    return scenario.with_state_files(state_files).model_copy(update={"faults": []})


def played_scenario(plan: Plan, episode: Episode) -> Scenario:
    """Returns the scenario of an episode of `stress` or `transfer`, with the faults that were added to it."""
    places = tuple(FaultPlacement(*place) for place in episode.get("places", ()))
    return plan.scenario_of(Trial(episode["scenario"], episode["fault"], episode["seed"], places))
