"""A run, a world or a data set as one list of episodes, which are read whole only when they are shown."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from nextstate.core.errors import InputError, NextstateError
from nextstate.core.runs import read_header
from nextstate.core.scenario import Scenario, scenario_files
from nextstate.core.types import Json
from nextstate.evaluate.findings import Finding, findings_in
from nextstate.evaluate.stress import EpisodeResult, Plan
from nextstate.sim.world import World
from nextstate.traces.logs import read_logs
from nextstate.view import run_inputs
from nextstate.view.abstentions import add_rules_reasons
from nextstate.view.entries import EpisodeEntry, Match, entry_of, entry_of_recording, match, stored_entries
from nextstate.view.steps import Episode
from nextstate.view.world_check import MOST_TURNS_CHECKED, checked_recordings

_NEEDS_A_WORLD = "The playground, the tools' pages and the changes to the state need it"


@dataclass
class Library:
    path: Path
    kind: str
    """The command that wrote the run, or else "world" or "data set"."""
    entries: list[EpisodeEntry] = field(default_factory=list)
    world: World | None = None
    header: Mapping[str, Json] = field(default_factory=dict)
    results: Mapping[str, Json] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """What every page warns of."""
    findings: Sequence[Finding] = ()

    @classmethod
    def open(cls, path: Path, world: Path | None = None) -> Self:
        """`world` is the world to go with a run or a data set. By default a run has its own."""
        if path.name in ("world.yaml", "run.json"):
            path = path.parent
        if (path / "world.yaml").is_file():
            if world:
                raise InputError(f"{path} is a world itself. Leave out --world.")
            library = cls(path, "world", world=World.load(path))
            library._read_world()
            return library
        given = World.load(world) if world else None
        if (path / "run.json").is_file():
            header = read_header(path)
            library = cls(path, header["command"], [], given, header, header.get("results", {}))
            library._read_run()
        else:
            runs = [given.as_calls(run) if given else run for run in read_logs(path)]
            library = cls(path, "data set", [entry_of_recording(*pair) for pair in enumerate(runs, 1)], given)
        library._require_sound_program()
        library._explain_unanswered_turns()
        return library

    def _explain_unanswered_turns(self) -> None:
        """A run stores only that the rules left a turn unanswered, and its world can say why."""
        if not self.world or sum(len(entry.turns) for entry in self.entries) > MOST_TURNS_CHECKED:
            return
        for position, entry in enumerate(self.entries):
            if any(turn.outcome == "unanswered" for turn in entry.turns):
                episode = entry.load()
                with contextlib.suppress(NextstateError):  # The episode's own page reports it.
                    add_rules_reasons(self.world, self.scenario_of(episode), episode)
                    self.entries[position] = entry_of(entry.number, episode, episode.copy)

    def _read_world(self) -> None:
        assert self.world
        recordings = list(self.world.recordings())
        sealed = self.world.sealed_among(recordings)
        shown = [run for run in recordings if run.id not in sealed]
        self.entries = [entry_of_recording(*pair) for pair in enumerate(shown, 1)]
        self._require_sound_program()
        if self.world is None or not recordings:
            return
        if sum(len(run.turns) for run in recordings) > MOST_TURNS_CHECKED:
            command = f"check {self.path}" if self.world.spec.domain == "mcp" else f"eval {self.path} LOGS"
            self.notices.append(f"It has too many turns to check here. For that: nextstate {command} -o RUN")
            return
        episodes, self.results = checked_recordings(self.world, recordings)
        self.entries = [entry_of(number, episode, episode.copy) for number, episode in enumerate(episodes, 1)]

    def _read_run(self) -> None:
        if (self.path / "episodes.jsonl").is_file():
            self.entries = list(stored_entries(self.path / "episodes.jsonl"))
        if "results" not in self.header:
            self.notices.append("This run is unfinished. Its figures count only what it has stored so far.")
        if self.world is None and (name := self.options.get("world")):
            self._find_world(name)
        if self.kind == "stress":
            self._read_findings()

    def _find_world(self, name: str) -> None:
        folder = run_inputs.find_world(name, self.path, self.header)
        if folder is None:
            self.notices.append(f'The run\'s world, "{name}", was not found. {_NEEDS_A_WORLD}. Name it with --world.')
            return
        try:
            self.world = World.load(folder)
        except InputError as error:
            self.notices.append(f"The run's world does not load. {_NEEDS_A_WORLD}. {error}")
            return
        if run_inputs.has_changed(folder, name, self.header):
            self.notices.append("The world has changed since this run. Rules and state are shown as they are now.")

    def _require_sound_program(self) -> None:
        """Goes on without the world if its program does not load, since the episodes can still be read."""
        try:
            if self.world and self.world.program is not None:
                self.world.require_sound_program()
        except NextstateError as error:
            self.notices.append(f"The world's program does not load. {_NEEDS_A_WORLD}. {error}")
            self.world = None

    def _read_findings(self) -> None:
        assert self.plan
        episodes = self.stress_episodes()
        self.findings = findings_in(episodes, self.plan)
        entries = {id(episode): entry for episode, entry in zip(episodes, self.entries, strict=True)}
        for number, finding in enumerate(self.findings, 1):
            for episode in finding.episodes:
                entries[id(episode)].facets["finding"] = {str(number)}

    def stress_episodes(self) -> list[EpisodeResult]:
        try:
            return [EpisodeResult(**entry.load()) for entry in self.entries]
        except TypeError as error:
            raise InputError(f"{self.path / 'episodes.jsonl'} has a damaged line ({error}). Delete it.") from None

    @property
    def options(self) -> Mapping[str, Json]:
        """The options of the command that wrote the run."""
        return dict(self.header.get("configuration", {}).get("options", {}))

    @functools.cached_property
    def plan(self) -> Plan | None:
        return Plan.from_json(self.header["configuration"]) if self.kind in ("stress", "transfer") else None

    @functools.cached_property
    def is_scored(self) -> bool:
        return any(turn.outcome for entry in self.entries for turn in entry.turns)

    @functools.cached_property
    def facets(self) -> dict[str, list[str]]:
        """The values of each filter that has more than one, and so is worth offering."""
        facets: dict[str, set[str]] = defaultdict(set)
        for entry in self.entries:
            for name, values in entry.facets.items():
                facets[name] |= values or {""}
            for name in ("tool", "outcome", "source"):
                facets[name].update(getattr(turn, name) for turn in entry.turns)
        return {name: sorted(values - {""}) for name, values in facets.items() if len(values) > 1}

    def matching(self, filters: Mapping[str, str]) -> list[Match]:
        return [found for entry in self.entries if (found := match(entry, filters))]

    @functools.cached_property
    def _scenario_files(self) -> Mapping[str, Path]:
        folder = self.world.folder / "scenarios" if self.world and self.world.folder else None
        return scenario_files([folder]) if folder and any(folder.glob("*.yaml")) else {}

    @property
    def scenario_names(self) -> list[str]:
        return list(self.plan.scenarios if self.plan else self._scenario_files)

    def named_scenario(self, name: str) -> Scenario:
        """Returns one of `scenario_names`, or for "" the scenario of episodes that name none."""
        if not name:
            is_a_scored_run = self.kind in ("eval", "check", "explore")
            return run_inputs.scored_scenario(self.path, self.header) if is_a_scored_run else Scenario()
        if name not in self.scenario_names:
            raise InputError(f'There is no scenario named "{name}".')
        return self.plan.scenarios[name] if self.plan else Scenario.load(self._scenario_files[name])

    def scenario_of(self, episode: Episode) -> Scenario:
        """Returns the scenario that an episode ran in, including the faults that were added to it."""
        if self.plan:
            return run_inputs.played_scenario(self.plan, episode)
        name = episode.get("scenario", "")
        return self.named_scenario(name if name in self.scenario_names else "")
