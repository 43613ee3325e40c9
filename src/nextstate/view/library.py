"""A run, a world or a data set as one list of episodes, which are read whole only when they are shown."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.runs import read_header
from nextstate.core.scenario import Scenario, scenario_files
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import parse_or_text
from nextstate.evaluate.stress import FaultPlacement, Plan, Trial
from nextstate.sim.world import World
from nextstate.traces.logs import read_logs

_STORED_FACETS = ("agent", "place", "scenario", "fault", "domain")
_REPORT_FIELDS = ("seed", "training_seed", "succeeded", "invalid", "item_f1", "false_success")
Episode = dict[str, Json]
"""An episode in the form of a line of a run's `episodes.jsonl`."""


@dataclass(frozen=True, slots=True)
class EpisodeEntry:
    number: int
    title: str
    turns: int
    facets: Mapping[str, set[str]]
    """The values by which episodes can be filtered, such as the tools that were called."""
    report_fields: Mapping[str, Json]
    load: Callable[[], Episode]

    def facet(self, name: str) -> str:
        return ", ".join(sorted(self.facets.get(name, ())))

    @property
    def is_good(self) -> bool:
        return self.facet("result") in ("succeeded", "exact")


def _result(episode: Episode) -> str:
    if "succeeded" in episode:
        if episode["invalid"]:
            return "invalid"
        if episode.get("false_success"):
            return "false success"
        return "succeeded" if episode["succeeded"] else "failed"
    scored = [step["exact"] for step in episode["steps"] if "exact" in step]
    if not scored:
        return ""
    return "exact" if all(scored) else "differs"


def entry_of(number: int, episode: Episode, load: Callable[[], Episode]) -> EpisodeEntry:
    steps = episode["steps"]
    facets = {name: {str(episode[name])} for name in _STORED_FACETS if name in episode} | {
        "result": {_result(episode)} - {""},
        "tool": {step["action"]["name"] for step in steps},
        "missed": {step["action"]["name"] for step in steps if step.get("exact") is False},
        "source": {step["observation"]["source"] for step in steps if step.get("observation")},
    }
    scored = [(step["action"]["name"], step["exact"]) for step in steps if "exact" in step]
    report_fields = {name: episode[name] for name in (*_STORED_FACETS, *_REPORT_FIELDS) if name in episode} | {
        "scored": scored
    }
    title = episode.get("task") or next((line["text"] for line in episode.get("talk", ())), "") or episode.get("id", "")
    return EpisodeEntry(
        number, " ".join(title.split())[:140] or f"Episode {number}", len(steps), facets, report_fields, load
    )


def _as_episode(run: Trajectory) -> Episode:
    steps = [{"action": asdict(turn.action), "observation": asdict(turn.observation)} for turn in run.turns]
    talk = [asdict(line) for line in run.talk]
    return {
        "id": run.id,
        "domain": run.domain,
        "task": run.task,
        "start": run.initial_state,
        "steps": steps,
        "talk": talk,
    }


def _outline(run: Trajectory) -> Episode:
    """Returns just enough of an episode for `entry_of`, without the cost of copying every reply."""
    steps = [
        {"action": {"name": turn.action.name}, "observation": {"source": turn.observation.source}} for turn in run.turns
    ]
    return {"id": run.id, "domain": run.domain, "task": run.task, "steps": steps}


def _line_at(path: Path, offset: int) -> Episode:
    with path.open("rb") as file:
        file.seek(offset)
        return dict(json.loads(file.readline()))


def _stored_entries(path: Path) -> Iterator[EpisodeEntry]:
    offset = number = 0
    with path.open("rb") as file:
        for line in file:
            episode = parse_or_text(line.decode(errors="replace"))
            if isinstance(episode, dict) and "steps" in episode:
                number += 1
                try:
                    yield entry_of(number, episode, functools.partial(_line_at, path, offset))
                except (KeyError, TypeError, AttributeError) as error:
                    raise InputError(f"{path}, episode {number}: damaged ({error!r}). Delete that line.") from None
            offset += len(line)


def _world_in(folder: Path) -> World | None:
    return World.load(folder) if (folder / "world.yaml").is_file() else None


@dataclass
class Library:
    path: Path
    kind: str
    entries: list[EpisodeEntry]
    world: World | None = None
    header: Mapping[str, Json] = field(default_factory=dict)
    scenarios: Mapping[str, Path] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path) -> "Library":
        world = _world_in(path)
        if world is None and (path / "run.json").is_file():
            return cls._open_run(path)
        runs = world.recordings() if world else read_logs(path)
        entries = [
            entry_of(number, _outline(run), functools.partial(_as_episode, run)) for number, run in enumerate(runs, 1)
        ]
        scenarios = scenario_files([path / "scenarios"]) if any(path.glob("scenarios/*.yaml")) else {}
        return cls(path, "world" if world else "data set", entries, world, scenarios=scenarios)

    @classmethod
    def _open_run(cls, path: Path) -> "Library":
        header = read_header(path)
        world = _world_in(Path(header["configuration"].get("options", {}).get("world", path)))
        episodes = path / "episodes.jsonl"
        entries = list(_stored_entries(episodes)) if episodes.is_file() else []
        return cls(path, header["command"], entries, world, header)

    @property
    def configuration(self) -> Mapping[str, Json]:
        return dict(self.header.get("configuration", {}))

    @functools.cached_property
    def facets(self) -> dict[str, list[str]]:
        """The values of each facet that has more than one, and so is worth filtering by."""
        facets: dict[str, set[str]] = defaultdict(set)
        for entry in self.entries:
            for name, values in entry.facets.items():
                facets[name] |= values
        return {name: sorted(values) for name, values in facets.items() if len(values) > 1}

    def matching(self, filters: Mapping[str, str]) -> list[EpisodeEntry]:
        wanted = [(name, value) for name, value in filters.items() if value]
        return [entry for entry in self.entries if all(value in entry.facets.get(name, ()) for name, value in wanted)]

    @property
    def scenario_names(self) -> list[str]:
        return list(self.scenarios or self.configuration.get("scenarios", ()))

    def scenario(self, episode: Episode) -> Scenario:
        """Returns the scenario that an episode ran in, including the faults that were added to it."""
        name, fault = episode.get("scenario", ""), episode.get("fault", "")
        if name in self.scenarios:
            return Scenario.load(self.scenarios[name])
        if episode.get("places") and "seed" in episode:
            trial = Trial(name, fault, episode["seed"], tuple(FaultPlacement(*place) for place in episode["places"]))
            return Plan.from_json(self.configuration).scenario_of(trial)
        stored = self.configuration.get("scenarios", {}).get(name, {})
        rules = [rule for rule in self.configuration.get("faults", {}).get(fault, []) if not rule.get("sweep")]
        return Scenario.model_validate(stored | {"faults": [*stored.get("faults", ()), *rules]})
