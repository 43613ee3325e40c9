"""A copy of a world for others: with look-alikes for personal data, and without the columns that nothing reads."""

import ast
import io
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nextstate.core.files import dump_yaml, read_text, write_text
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Origin, Trajectory
from nextstate.domains.mcp.spec import McpSpec
from nextstate.sim.columns import without_columns
from nextstate.sim.folder import LEARNED_FILE
from nextstate.sim.seal import Seal
from nextstate.sim.world import PROGRAM_FILE, World
from nextstate.state.rows import plain_name
from nextstate.traces.personal import Anonymizer
from nextstate.traces.secrets import scrub, scrub_value

SHARED_MARK = ".nextstate-shared"
"""In a copy. It lists the scenarios that came from the original."""


def unread_columns(world: World, state: dict[str, Json], code: Sequence[str]) -> dict[str, set[str]]:
    """Returns the hidden columns that no Python or expression in `code` names. SQL may read any, so it keeps all."""
    names = {plain_name(name) for source in code for name in _names_in(source)}
    if any(".sql(" in source for source in code):
        return {}
    unread = {}
    for table, hidden in world.hidden_columns(state).items():
        if columns := {column for column in hidden if plain_name(column) not in names}:
            unread[table] = columns
    return unread


def _names_in(source: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.strip())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.keyword | ast.arg) and node.arg:
            yield node.arg


class Sharing:
    def __init__(self, world: World, python: Path | None, personal_fields: Sequence[str]) -> None:
        self._world = world
        self.anonymizer = Anonymizer(personal_fields, is_thorough=True)
        files = sorted(world.folder.glob("scenarios/**/*.y*ml")) if world.folder else []
        self._scenarios = {file.relative_to(world.folder or ""): Scenario.load(file) for file in files}
        self._code = [world.program or "", read_text(python) if python else ""]
        if isinstance(world.spec, McpSpec):
            for tool in world.spec.tools.values():
                self._code += [source for _, source in tool.sources() if source]
        world.study(self.anonymizer)
        for scenario in self._scenarios.values():
            self._code += [rule.when for rule in scenario.faults if rule.when]
            if scenario.verify:
                self._code += scenario.verify.state
            self.anonymizer.study_value(self._scenario_state(scenario))
            self.anonymizer.study_text(scenario.task)
        self.anonymizer.keep_alphabetical_order()
        self.dropped: dict[str, set[str]] = {}
        self.runs_left_out = 0

    def save(self, folder: Path) -> None:
        """Writes the copy in place of any earlier one. Scenarios come along, with their exports written into them."""
        shared = self._copy()
        scenarios: dict[str, str] = {}
        for name, scenario in self._scenarios.items():
            state = self._cleaned_state(self._scenario_state(scenario))
            plain = scenario.model_copy(update={"state": {}, "state_files": []}).portable()
            new_name = self.anonymizer.apply_to_value({"full_name": name.as_posix()})["full_name"]
            scenarios[new_name] = dump_yaml(self._cleaned(plain) | ({"state": state} if state else {}))
        self._clear(folder)
        write_text(folder / SHARED_MARK, "".join(f"{name}\n" for name in scenarios))
        shared.save(folder, is_private=False)
        for new_name, text in scenarios.items():
            write_text(folder / new_name, text)

    def _clear(self, folder: Path) -> None:
        """Removes an earlier copy, except for scenarios that were added to it, such as saved findings."""
        earlier = set(read_text(folder / SHARED_MARK).splitlines()) if (folder / SHARED_MARK).exists() else set()
        files = [file for file in folder.glob("scenarios/**/*") if file.relative_to(folder).as_posix() in earlier]
        for pattern in ("world.yaml", "world.previous*.yaml", LEARNED_FILE, PROGRAM_FILE):
            files += folder.glob(pattern)
        for file in files:
            file.unlink()

    def _copy(self) -> World:
        world = self._world
        state = self._cleaned_state(world.state)
        spec = type(world.spec).model_validate(self._cleaned_spec(world.spec.model_dump(serialize_as_any=True)))
        originals = list(world.recordings())
        runs = [self._cleaned_run(run) for run in originals]
        program = self._cleaned_program(world.program) if world.program else world.program
        spoiled = _wrong_runs(World(spec, runs, state, program=program)) - _wrong_runs(world)
        self.runs_left_out = len(spoiled)
        shared = World(spec, [run for run in runs if run.id not in spoiled], state, program=program)
        shared.learned = self._cleaned_spec(world.learned) if world.learned else None
        sealed = world.seal.sealed_among(originals)
        shared.seal = Seal(opened=world.seal.opened)
        shared.seal.show(run for run in runs if run.id not in sealed)
        return shared

    def _scenario_state(self, scenario: Scenario) -> dict[str, Json]:
        return self._world.domain.read_state(scenario.state_files) | scenario.state

    def _cleaned(self, value: Json) -> Json:
        return self.anonymizer.apply_to_value(scrub_value(value))

    def _cleaned_spec(self, document: dict[str, Json]) -> Json:
        """Also drops the names of the data files, which saving gives anew."""
        return self._cleaned(document | {"recordings": None, "state": None})

    def _cleaned_run(self, run: Trajectory) -> Trajectory:
        return replace(self.anonymizer.apply(scrub(run)), origin=Origin())

    def _cleaned_state(self, state: dict[str, Json]) -> Json:
        unread = unread_columns(self._world, state, self._code)
        for table, columns in unread.items():
            self.dropped.setdefault(table, set()).update(columns)
        return self._cleaned(without_columns(state, unread))

    def _cleaned_program(self, source: str) -> str:
        """Replaces personal data in the program's strings and comments."""
        tokens = []
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            is_text = tokenize.tok_name[token.type] in ("STRING", "COMMENT", "FSTRING_MIDDLE")
            tokens.append(token._replace(string=self.anonymizer.apply_to_value(token.string)) if is_text else token)
        return str(tokenize.untokenize(tokens))


def _wrong_runs(world: World) -> set[str]:
    if not isinstance(world.spec, McpSpec):
        return set()
    played = world.audit().recordings
    return {run.recording.id for run in played if any(turn.verdict == "wrong" for turn in run.turns)}
