"""A copy of a world for others: with look-alikes for personal data, and without the columns that nothing reads."""

import io
import re
import tokenize
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nextstate.core.files import dump_yaml, read_text, write_text
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Origin, Trajectory
from nextstate.core.values import compact
from nextstate.sim.columns import without_columns
from nextstate.sim.seal import Seal
from nextstate.sim.world import PREVIOUS_PROGRAM, PROGRAM_FILE, World
from nextstate.state.exports import plain_name
from nextstate.traces.personal import Anonymizer
from nextstate.traces.secrets import scrub, scrub_value


def unread_columns(world: World, state: dict[str, Json], code: Iterable[str]) -> dict[str, set[str]]:
    """Hidden columns that no code names. Where the program takes SQL, an agent can ask for any."""
    texts = [world.program or "", compact(world.spec.model_dump(serialize_as_any=True)), *code]
    if re.search(r"\.sql\(", "\n".join(texts)):
        return {}
    names = {plain_name(name) for text in texts for name in re.findall(r"\w+|(?<=['\"])[\w .-]+(?=['\"])", text)}
    hidden = world.hidden_columns(state)
    unread = {table: {column for column in own if plain_name(column) not in names} for table, own in hidden.items()}
    return {table: own for table, own in unread.items() if own}


class Sharing:
    def __init__(self, world: World, python: Path | None, personal_fields: Sequence[str]) -> None:
        self._world, self.anonymizer = world, Anonymizer(personal_fields, is_thorough=True)
        files = sorted(world.folder.glob("scenarios/**/*.y*ml")) if world.folder else []
        self._scenarios = {file.relative_to(world.folder or ""): Scenario.load(file) for file in files}
        self._code = [read_text(python)] if python else []
        for scenario in self._scenarios.values():
            self._code.append(compact(scenario.model_dump(mode="json", include={"verify", "faults"})))
        self.dropped: dict[str, set[str]] = {}
        world.study(self.anonymizer)
        for scenario in self._scenarios.values():
            self.anonymizer.study_value(self._own_state(scenario))
            self.anonymizer.study_text(scenario.task)

    def save(self, folder: Path) -> World:
        """Scenarios come along, with their exports written into them."""
        world = self._world
        state = self._cleaned_state(world.state)
        spec = type(world.spec).model_validate(self._cleaned_spec(world.spec.model_dump(serialize_as_any=True)))
        originals = list(world.recordings())
        runs = [self._cleaned_run(run) for run in originals]
        shared = World(spec, runs, state, program=world.program and self._cleaned_program(world.program))
        shared.learned = self._cleaned_spec(world.learned) if world.learned else None
        sealed = world.seal.sealed_among(originals)
        shared.seal = Seal(opened=world.seal.opened)
        shared.seal.show(run for run in runs if run.id not in sealed)
        if (folder / PROGRAM_FILE).exists() and read_text(folder / PROGRAM_FILE) != shared.program:
            (folder / PROGRAM_FILE).replace(folder / PREVIOUS_PROGRAM)
        shared.save(folder, is_private=False)
        if shared.program:
            shared.seal.save(folder)
        for name, scenario in self._scenarios.items():
            own = self._cleaned_state(self._own_state(scenario))
            plain = scenario.model_copy(update={"state": {}, "state_files": []}).portable()
            write_text(folder / name, dump_yaml(self._cleaned(plain) | ({"state": own} if own else {})))
        return shared

    def _own_state(self, scenario: Scenario) -> dict[str, Json]:
        return self._world.domain.read_state(scenario.state_files) | scenario.state

    def _cleaned(self, value: Json) -> Json:
        return self.anonymizer.apply_to_value(scrub_value(value))

    def _cleaned_spec(self, document: dict[str, Json]) -> Json:
        """Its data files are named anew."""
        return self._cleaned(document | {"recordings": None, "state": None})

    def _cleaned_run(self, run: Trajectory) -> Trajectory:
        return replace(self.anonymizer.apply(scrub(run)), origin=Origin())

    def _cleaned_state(self, state: dict[str, Json]) -> Json:
        unread = unread_columns(self._world, state, self._code)
        for table, columns in unread.items():
            self.dropped.setdefault(table, set()).update(columns)
        return self._cleaned(without_columns(state, unread))

    def _cleaned_program(self, source: str) -> str:
        """Only its texts and comments change."""
        tokens = []
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            is_text = tokenize.tok_name[token.type] in ("STRING", "COMMENT", "FSTRING_MIDDLE")
            tokens.append(token._replace(string=self.anonymizer.apply_to_value(token.string)) if is_text else token)
        return str(tokenize.untokenize(tokens))
