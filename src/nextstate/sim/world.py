"""A world: a folder with a readable `world.yaml`, the recorded turns, and perhaps a program.

The program runs only in the sandbox, so a stranger's world is safe to load.
"""

import functools
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from nextstate.core.errors import InputError
from nextstate.core.files import YamlFile, dump_yaml, read_text, replacing, write_text
from nextstate.core.mcp import server_of
from nextstate.core.scenario import Scenario
from nextstate.core.times import latest_time_in
from nextstate.core.types import Json, Tool, Trajectory
from nextstate.core.values import digest, parse_or_text, seeded
from nextstate.domains import get_domain
from nextstate.domains.base import WORLD_FORMAT, Episode, Tracker, WorldSpec
from nextstate.domains.mcp.binding import bind
from nextstate.domains.mcp.design import design
from nextstate.domains.mcp.learn import audited
from nextstate.domains.mcp.spec import McpSpec
from nextstate.domains.mcp.tracker import Toolbox
from nextstate.faults.base import FaultContext
from nextstate.http.inference import as_calls, has_requests, with_operations
from nextstate.http.operations import Api
from nextstate.models.privacy import learn_names_from
from nextstate.programs.code import Code
from nextstate.programs.in_process import load_python_file
from nextstate.programs.loader import load_program
from nextstate.sim.audit import Audit, audit
from nextstate.sim.columns import hidden_columns
from nextstate.sim.folder import keep_from_git, learned_document, remove_unused_data, write_spec
from nextstate.sim.index import INDEX_VERSION, Index
from nextstate.sim.seal import Seal
from nextstate.state.exports import best_collection, cached_fitting, fit_export, without_replaced
from nextstate.state.rows import as_tables, plain_name
from nextstate.traces import store
from nextstate.traces.domains import commonest_domain
from nextstate.traces.formats.tracing.wrappers import with_named_arguments
from nextstate.traces.logs import content_id
from nextstate.traces.personal import Anonymizer, has_personal_data
from nextstate.traces.rewrite import well_formed

STATE_FORMAT = 2
"""Format 2 has more kinds of file, and git. An export of tables is still written as format 1."""
PROGRAM_FILE, PREVIOUS_PROGRAM = "program.py", "program.previous.py"
_log = logging.getLogger(__name__)
# Rules are learned from a sample of this many turns at most. Every recording audits them, and is indexed for recall.
_MOST_TURNS_TO_LEARN_FROM = 20_000


class World:
    def __init__(
        self,
        spec: WorldSpec,
        recordings: Sequence[Trajectory] | None = None,
        state: Mapping[str, Json] | None = None,
        folder: Path | None = None,
        program: str | None = None,
    ) -> None:
        self.spec = spec
        self.program = program
        """The source of `program.py`."""
        self.domain = get_domain(spec.domain)
        self.state = dict(state or {})
        self._recordings = recordings
        self.folder = folder
        self.seal = Seal.load(folder)
        self.learned: dict[str, Json] | None
        """`spec` as it was before any edit, if that is known. A later build compares with it to find the edits."""
        if folder:
            self.learned = learned_document(folder)
        else:
            self.learned = spec.model_dump(mode="json", exclude_defaults=True, serialize_as_any=True)
        self._hidden: dict[tuple[Path, ...], dict[str, set[str]]] = {}
        self._trackers: dict[str, Callable[[Episode], Tracker]] = {}

    @classmethod
    def build(
        cls,
        trajectories: Iterable[Trajectory],
        *,
        tools: Sequence[Tool] = (),
        state: Mapping[str, Json] | None = None,
        domain: str | None = None,
    ) -> Self:
        """Learn a world. `state` is an export of the state that the recordings started in."""
        recordings = list({run.id: with_named_arguments(run, tools) for run in map(_with_id, trajectories)}.values())
        if has_requests(recordings):
            recordings, tools = with_operations(recordings, tools)
        if not recordings:
            raise InputError("There are no trajectories to build a world from.")
        domain = domain or commonest_domain(recordings)
        with cached_fitting():
            spec = get_domain(domain).learn(_sample(recordings), tools, state or {})
            if isinstance(spec, McpSpec) and sum(len(run.turns) for run in recordings) > _MOST_TURNS_TO_LEARN_FROM:
                spec = audited(spec, recordings, state or {})
            for run in recordings:
                for name, server in run.servers.items():
                    spec.servers = spec.servers | {name: spec.servers.get(name, {}) | server}
            world = cls(spec, recordings, state)
            world.trackers(Scenario(), None)  # Refuses an export that does not fit.
        return world

    @classmethod
    def describe(cls, tools: Sequence[Tool], description: str, state: Mapping[str, Json]) -> Self:
        """Makes a world from tool definitions, with no logs. Its collections start empty, unless `state` fills them."""
        spec = design(tools, description)
        given = fit_export(state, spec.collections)[0]
        return cls(spec, [], {**state, **{name: [] for name in spec.collections if name not in given}})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        folder = Path(path).parent if Path(path).name == "world.yaml" else Path(path)
        if not (folder / "world.yaml").is_file():
            raise InputError(f"{folder} is not a world: it has no world.yaml. Make one with `nextstate build`.")
        file = YamlFile(folder / "world.yaml")
        file.require_format(WORLD_FORMAT)
        try:
            domain = get_domain(str(file.data.get("domain")))
        except InputError as error:
            raise file.error(["domain"], str(error)) from None
        spec = file.validate(domain.spec)
        for key, name in (("recordings", spec.recordings), ("state", spec.state)):
            if name and not (folder / name).is_file():
                raise file.error([key], f"{name} is missing from {folder}. Restore it, or build the world again.")
        state = _read_state(folder / spec.state) if spec.state else None
        world = cls(spec, None, state, folder, _read_program(folder))
        learn_names_from(world)
        return world

    def with_keys(self, keys: Mapping[str, Json]) -> Self:
        """Returns the same world with these keys of `world.yaml` set. It must have just been built, not loaded."""
        return type(self)(self.spec.model_copy(update=keys), self._recordings, self.state)

    def with_program(self, program: str | None) -> Self:
        """Returns the same world with another program. Nothing is written."""
        return type(self)(self.spec, list(self.recordings()), self.state, self.folder, program)

    def save(self, path: str | Path, *, is_private: bool | None = None) -> None:
        """Writes the world. Data files are named by content and `world.yaml` changes last, so a crash loses nothing.

        Git ignores a private world. By default that is one with personal data, or with columns that no reply shows.
        """
        folder = Path(path)
        if folder.is_file():
            raise InputError(f"{folder} is a file, and a world is a folder. Choose another name for -o.")
        if self.program is not None and _read_program(folder) not in (None, self.program):
            raise InputError(f"{folder / PROGRAM_FILE} is another program than this world's. Move it away first.")
        if is_private is None:
            is_private = bool(self.hidden_columns(self.state)) or self.has_personal_data()
        keep_from_git(folder, is_private=True)
        spec = self.spec.model_copy()
        ids = [(run.id, content_id(run)) for run in self.recordings()]
        spec.recordings = f"recordings-{digest(ids)[:12]}.parquet" if ids else None
        if spec.recordings:
            store.write_part(folder / spec.recordings, self.recordings())
        spec.state = f"state-{digest(self.state)[:12]}.json" if self.state else None
        if spec.state:
            version = STATE_FORMAT if spec.domain in ("terminal", "swe") else 1
            write_text(folder / spec.state, json.dumps({"format": version, "state": self.state}))
        document = {"format": spec.format} | spec.model_dump(exclude_defaults=True, serialize_as_any=True)
        write_spec(folder, dump_yaml(document), self.learned)
        self._save_program(folder)
        self.spec, self.folder = spec, folder
        remove_unused_data(folder)
        keep_from_git(folder, is_private=is_private)

    def study(self, anonymizer: Anonymizer) -> None:
        """Lets the anonymizer find the people in this world's state and recordings."""
        anonymizer.study_value(self.state)
        for run in self.recordings():
            anonymizer.study(run)

    def has_personal_data(self) -> bool:
        return has_personal_data(list(self.recordings()), self.state)

    def hidden_columns(self, state: Mapping[str, Json]) -> dict[str, set[str]]:
        """Returns the columns that no reply shows, for each table of an export."""
        return hidden_columns(self.spec, state, self.recordings()) if isinstance(self.spec, McpSpec) else {}

    def hidden_from_prompts(self, scenario: Scenario) -> dict[str, set[str]]:
        """Returns the hidden columns of the world's export and of the scenario's state files.

        A column of the scenario's inline state is hidden only if it is among those.
        """
        files = tuple(scenario.state_files)
        if not isinstance(self.spec, McpSpec):
            return {}
        if files not in self._hidden:
            if files:
                in_files = self.hidden_columns(self.domain.read_state(files))
                self._hidden[files] = self.hidden_from_prompts(Scenario()) | in_files
            else:
                self._hidden[files] = self.hidden_columns(self.state)
        return self._hidden[files]

    def _with_hidden_fields(self, toolbox: Toolbox, scenario: Scenario) -> Toolbox:
        @functools.cache
        def hidden_fields(collection: str) -> frozenset[str]:
            hidden = self.hidden_from_prompts(scenario)
            tables = as_tables(self.initial_state(scenario))
            targets = {name: best_collection(name, rows, toolbox.collections) for name, rows in tables.items()}
            sources = [name for name, target in targets.items() if target == collection] or list(hidden)
            return frozenset(plain_name(column) for name in sources for column in hidden.get(name, ()))

        toolbox.hidden_fields = hidden_fields
        return toolbox

    def _save_program(self, folder: Path) -> None:
        """A world that is built again into a folder keeps the program that is there."""
        if (present := _read_program(folder)) is None and self.program is not None:
            write_text(folder / PROGRAM_FILE, self.program)
            self.seal.save(folder)
        elif present != self.program:
            self.program = present
            self.seal = Seal.load(folder)
            self._trackers = {}
            for cached in ("_bound", "setting", "index"):
                vars(self).pop(cached, None)

    @property
    def tools(self) -> list[Tool]:
        return self.bound_spec.action_space()

    def as_calls(self, run: Trajectory) -> Trajectory:
        """Returns a log as calls of this world's tools: HTTP requests get their operation, and lone values a name."""
        return as_calls(with_named_arguments(run, self.spec.action_space()), self.api)

    @cached_property
    def api(self) -> Api:
        return Api(self.spec.action_space())

    @property
    def servers(self) -> dict[str, dict[str, Json]]:
        """The MCP servers that the tools belong to, each with what it said about itself."""
        names = dict.fromkeys(map(server_of, self.spec.tools))
        return {name: self.spec.servers.get(name, {}) for name in names}

    @property
    def bound_spec(self) -> WorldSpec:
        """`spec`, with the tools and tables of the program joined in."""
        return self.spec if self.program is None else self._bound[0]

    @property
    def code(self) -> Code:
        return Code() if self.program is None else self._bound[1]

    def require_sound_program(self) -> None:
        """Raises `InputError` if the program does not load, or the export does not fit its tables."""
        self._bound[0].fit(self.state)

    @cached_property
    def _bound(self) -> tuple[McpSpec, Code]:
        return self._bind(None)

    def _bind(self, python: Path | None) -> tuple[McpSpec, Code]:
        path = self.folder / PROGRAM_FILE if self.folder else Path(PROGRAM_FILE)
        if not isinstance(self.spec, McpSpec):
            raise InputError(
                f"{python or path}: tools in Python are for the mcp domain, and this world's is {self.spec.domain}."
            )
        program = None if self.program is None else load_program(self.program, str(path))
        return bind(self.spec, self.state, program, load_python_file(python) if python else None)

    def recordings(self) -> Iterator[Trajectory]:
        if self._recordings is None and self.folder and self.spec.recordings:
            return store.read_part(self.folder / self.spec.recordings)
        return iter(self._recordings or ())

    def trackers(self, scenario: Scenario, python: Path | None) -> Callable[[Episode], Tracker]:
        """Returns the function that starts an episode's tracker. It is cached, because fitting an export is slow."""
        key = digest(scenario.state, [*map(str, scenario.state_files)], str(python))
        if key not in self._trackers:
            if len(self._trackers) > 64:
                self._trackers.clear()
            made = self._prepare(self.initial_state(scenario), python)
            self._trackers[key] = self._with_hidden_fields(made, scenario) if isinstance(made, Toolbox) else made
        return self._trackers[key]

    def _prepare(self, state: Mapping[str, Json], python: Path | None) -> Callable[[Episode], Tracker]:
        if self.program is None and python is None:
            return self.domain.trackers(self.spec, state)
        spec, code = self._bind(python) if python else self._bound
        python_tools = {name for name, tool in code.tools.items() if not tool.is_sandboxed}
        return Toolbox(spec, state, code, self.index.withheld.keys() - python_tools)

    def sealed_among(self, recordings: Sequence[Trajectory]) -> set[str]:
        """Returns the ids of the recordings that are kept from the program's author. With no program, none are."""
        return set() if self.program is None else self.seal.sealed_among(recordings)

    def audit(self, others: Sequence[Trajectory] = ()) -> Audit:
        """Plays these recordings through the program and the learned rules, or else the world's own."""
        spec, code = self._bound
        recordings = list(self.recordings())
        sealed = self.sealed_among(recordings)
        others = [self.as_calls(_with_id(run)) for run in others]
        with_export = self._with_hidden_fields(Toolbox(spec, self.state, code), Scenario())
        return audit(with_export, Toolbox(spec, {}, code), recordings, sealed, others)

    def initial_state(self, scenario: Scenario) -> dict[str, Json]:
        given = self.domain.read_state(scenario.state_files) | scenario.state
        collections = self.spec.collections if isinstance(self.spec, McpSpec) else {}
        return given | without_replaced(self.state, given, collections)

    @cached_property
    def setting(self) -> FaultContext:
        return FaultContext(self.bound_spec, self.index.errors(), frozenset(self.code.tools))

    @cached_property
    def index(self) -> Index:
        index = self._open_index()
        if index.withheld:
            tools = ", ".join(index.withheld)
            command = f"nextstate check {self.folder or 'WORLD'}"
            _log.warning(
                "These tools give a wrong reply on a recording, so only recordings and the model answer "
                "for them until they are mended: %s. For the details, run: %s",
                tools,
                command,
            )
        return index

    def _open_index(self) -> Index:
        """Opens the index for this exact `world.yaml` and program. It is kept in the folder, or else in memory."""
        if self.folder:
            spec = self.spec.model_dump(serialize_as_any=True, exclude={"notes"})
            name = digest(INDEX_VERSION, spec, self.program, self.seal.model_dump())
            try:
                return self._index_at(self.folder / ".index" / f"{name}.sqlite")
            except (OSError, sqlite3.Error):
                pass
        return self._fill(sqlite3.connect(":memory:", check_same_thread=False))

    def _index_at(self, path: Path) -> Index:
        if not path.exists():
            with replacing(path) as draft, closing(sqlite3.connect(draft)) as database:
                self._fill(database)
            write_text(path.with_name(".gitignore"), "*\n")
            for stale in set(path.parent.glob("*.sqlite")) - {path}:
                stale.unlink()
        return Index(sqlite3.connect(path, check_same_thread=False))

    def _fill(self, database: sqlite3.Connection) -> Index:
        index = Index(database)
        if self.program is None:
            state = self.state if self.domain.indexes_with_state else {}
            index.fill(self.recordings(), self.domain.trackers(self.spec, state))
            return index
        spec, code = self._bound
        index.fill(self.recordings(), Toolbox(spec, {}, code))
        replies = (turn.observation.text for run in self.recordings() for turn in run.turns)
        index.note_program(self.audit().wrong_tools() if code.tools else {}, latest_time_in(replies))
        return index


def _with_id(trajectory: Trajectory) -> Trajectory:
    trajectory = well_formed(trajectory)
    return trajectory if trajectory.id else replace(trajectory, id=content_id(trajectory))


def _sample(recordings: list[Trajectory]) -> list[Trajectory]:
    turns = sum(len(trajectory.turns) for trajectory in recordings)
    if turns <= _MOST_TURNS_TO_LEARN_FROM:
        return recordings
    chosen = seeded(0, "learn").sample(recordings, max(1, len(recordings) * _MOST_TURNS_TO_LEARN_FROM // turns))
    # A rare tool must not fall out of the world.
    missing = _tools_called(recordings) - _tools_called(chosen)
    return chosen + [run for run in recordings if missing & _tools_called([run])]


def _tools_called(recordings: list[Trajectory]) -> set[str]:
    return {turn.action.name for run in recordings for turn in run.turns}


def _read_program(folder: Path) -> str | None:
    return read_text(folder / PROGRAM_FILE) if (folder / PROGRAM_FILE).is_file() else None


def _read_state(path: Path) -> dict[str, Json]:
    stored = parse_or_text(read_text(path))
    if not isinstance(stored, dict) or not isinstance(stored.get("state"), dict):
        raise InputError(f"{path} is damaged. Build the world again with --state.")
    if stored.get("format") not in (1, STATE_FORMAT):
        raise InputError(f"{path}: state format {stored.get('format')} is newer than this nextstate reads. Upgrade it.")
    return dict(stored["state"])
