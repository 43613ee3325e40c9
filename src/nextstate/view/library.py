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

_OWN_FACETS = ("agent", "place", "scenario", "fault", "domain")
_FOR_REPORTS = ("seed", "training_seed", "succeeded", "invalid", "item_f1", "false_success")
Episode = dict[str, Json]
"""As a line of a run's `episodes.jsonl`."""


@dataclass(frozen=True, slots=True)
class EpisodeEntry:
    number: int
    title: str
    turns: int
    facets: Mapping[str, set[str]]
    brief: Mapping[str, Json]
    """What reports are made from."""
    load: Callable[[], Episode]

    def facet(self, name: str) -> str:
        return ", ".join(sorted(self.facets.get(name, ())))

    @property
    def is_good(self) -> bool:
        return self.facet("result") in ("succeeded", "exact")


def _result(episode: Episode) -> str:
    if "succeeded" in episode:
        verdict = "false success" if episode.get("false_success") else "succeeded" if episode["succeeded"] else "failed"
        return "invalid" if episode["invalid"] else verdict
    scored = [step["exact"] for step in episode["steps"] if "exact" in step]
    return "" if not scored else "exact" if all(scored) else "differs"


def entry_of(number: int, episode: Episode, load: Callable[[], Episode]) -> EpisodeEntry:
    steps = episode["steps"]
    facets = {name: {str(episode[name])} for name in _OWN_FACETS if name in episode} | {
        "result": {_result(episode)} - {""},
        "tool": {step["action"]["name"] for step in steps},
        "missed": {step["action"]["name"] for step in steps if step.get("exact") is False},
        "source": {step["observation"]["source"] for step in steps if step.get("observation")},
    }
    scored = [(step["action"]["name"], step["exact"]) for step in steps if "exact" in step]
    brief = {name: episode[name] for name in (*_OWN_FACETS, *_FOR_REPORTS) if name in episode} | {"scored": scored}
    title = episode.get("task") or next((line["text"] for line in episode.get("talk", ())), "") or episode.get("id", "")
    return EpisodeEntry(number, " ".join(title.split())[:140] or f"Episode {number}", len(steps), facets, brief, load)


def _recorded(run: Trajectory) -> Episode:
    steps = [{"action": asdict(turn.action), "observation": asdict(turn.observation)} for turn in run.turns]
    talk = [*map(asdict, run.talk)]
    return {
        "id": run.id,
        "domain": run.domain,
        "task": run.task,
        "start": run.initial_state,
        "steps": steps,
        "talk": talk,
    }


def _outline(run: Trajectory) -> Episode:
    """Enough for its entry, without the cost of copying every reply."""
    steps = [{"action": {"name": t.action.name}, "observation": {"source": t.observation.source}} for t in run.turns]
    return {"id": run.id, "domain": run.domain, "task": run.task, "steps": steps}


def _line_at(path: Path, offset: int) -> Episode:
    with path.open("rb") as file:
        file.seek(offset)
        return dict(json.loads(file.readline()))


def _stored(path: Path) -> Iterator[EpisodeEntry]:
    offset = number = 0
    with path.open("rb") as file:
        for line in file:
            episode = parse_or_text(line.decode(errors="replace"))
            if isinstance(episode, dict) and "steps" in episode:
                try:
                    yield entry_of(number := number + 1, episode, functools.partial(_line_at, path, offset))
                except (KeyError, TypeError, AttributeError) as error:
                    raise InputError(f"{path}, episode {number}: damaged ({error!r}). Delete that line.") from None
            offset += len(line)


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
        if (path / "run.json").is_file() and not (path / "world.yaml").is_file():
            header, episodes = read_header(path), path / "episodes.jsonl"
            folder = Path(header["configuration"].get("options", {}).get("world", path))
            world = World.load(folder) if (folder / "world.yaml").is_file() else None
            return cls(path, header["command"], list(_stored(episodes)) if episodes.is_file() else [], world, header)
        world = World.load(path) if (path / "world.yaml").is_file() else None
        runs = world.recordings() if world else read_logs(path)
        entries = [entry_of(n, _outline(run), functools.partial(_recorded, run)) for n, run in enumerate(runs, 1)]
        own = scenario_files([path / "scenarios"]) if any(path.glob("scenarios/*.yaml")) else {}
        return cls(path, "world" if world else "data set", entries, world, scenarios=own)

    @property
    def configuration(self) -> Mapping[str, Json]:
        return dict(self.header.get("configuration", {}))

    @functools.cached_property
    def facets(self) -> dict[str, list[str]]:
        """Those that tell episodes apart."""
        values = defaultdict[str, set[str]](set)
        for entry in self.entries:
            for name, own in entry.facets.items():
                values[name] |= own
        return {name: sorted(own) for name, own in values.items() if len(own) > 1}

    def matching(self, filters: Mapping[str, str]) -> list[EpisodeEntry]:
        wanted = [(name, value) for name, value in filters.items() if value]
        return [entry for entry in self.entries if all(value in entry.facets.get(name, ()) for name, value in wanted)]

    @property
    def scenario_names(self) -> list[str]:
        return [*(self.scenarios or self.configuration.get("scenarios", ()))]

    def scenario(self, episode: Episode) -> Scenario:
        name, fault = episode.get("scenario", ""), episode.get("fault", "")
        if name in self.scenarios:
            return Scenario.load(self.scenarios[name])
        if episode.get("places") and "seed" in episode:
            trial = Trial(name, fault, episode["seed"], tuple(FaultPlacement(*place) for place in episode["places"]))
            return Plan.from_json(self.configuration).scenario_of(trial)
        own, rules = (
            self.configuration.get("scenarios", {}).get(name, {}),
            [rule for rule in self.configuration.get("faults", {}).get(fault, []) if not rule.get("sweep")],
        )
        return Scenario.model_validate(own | {"faults": [*own.get("faults", ()), *rules]})
