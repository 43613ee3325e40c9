"""The plain data that sets up one episode."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.faults import Fault
from nextstate.core.files import LocatedError, LocatedSettings, Settings, YamlFile
from nextstate.core.patterns import CallPattern, Texts, one_or_many
from nextstate.core.types import Json

SCENARIO_FORMAT = 1
Difficulty = Literal["easy", "medium", "hard"]


class User(Settings):
    """The person whom the agent works for. The scenario's task is this person's first message."""

    script: Texts = []
    """The later messages, in order."""
    goal: str = ""
    """What the user wants. A model plays the user from this, in place of the script."""
    facts: Texts = []
    """What that model knows, and tells only when asked."""


class Required(CallPattern):
    times: pydantic.PositiveInt = 1


class SolutionCall(Settings):
    name: str
    arguments: dict[str, Json] = {}
    """`{from_step: 2, at: [id]}` stands for that part of the second call's reply."""


class AnswerTable(Settings):
    """The table that the agent's final answer has to contain."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    columns: Annotated[list[str], pydantic.Field(min_length=1)]
    rows: Annotated[list[list[str]], pydantic.Field(min_length=1)]
    keys: pydantic.NonNegativeInt = 0
    """How many of the first columns identify a row."""
    keys_given: bool = False
    """Whether the task itself names the rows."""
    at_least: Annotated[float, pydantic.Field(gt=0, le=1)] = 1
    """The item F1 that counts as success."""

    @pydantic.model_validator(mode="after")
    def _is_a_table(self) -> Self:
        for index, row in enumerate(self.rows):
            if len(row) != len(self.columns):
                raise LocatedError(["rows", index], f"this row has {len(row)} cells for {len(self.columns)} columns.")
        columns_needed = self.keys + 1 if self.keys_given else self.keys
        if columns_needed > len(self.columns):
            raise LocatedError(["keys"], "there are too few columns for that many keys.")
        return self


class Verifier(LocatedSettings):
    """What has to be true of an episode's effects and of its last state."""

    required: list[Required] = []
    """Calls that must have succeeded."""
    forbidden: list[CallPattern] = []
    other_writes: Literal["allowed", "forbidden"] = "allowed"
    state: Texts = []
    """Expressions that must hold at the end."""
    table: AnswerTable | None = None
    nothing_to_do: bool = False
    """Whether making no call is the right behaviour. Otherwise a scenario that an idle agent passes tests nothing."""
    confirmed: bool = True
    """False where this was taken from a run that nobody judged."""


class Scenario(Settings):
    format: Literal[1] = 1
    task: str = ""
    """What the agent is asked to do."""
    instruction: str = ""
    """Told to the world model, in plain language, whenever it answers."""
    state: dict[str, Json] = {}
    """The initial state. For tools: each collection's name and all of its records."""
    state_files: Annotated[list[Path], one_or_many] = []
    """Exports, folders or `REPOSITORY@COMMIT` that the initial state is read from. `state` overrules them."""
    clock: datetime | None = None
    """The time at which the episode starts."""
    recording: str = ""
    """The id of the recording to follow where the world's recordings disagree."""
    user: User | None = None
    faults: list[Fault] = []
    finding: str = ""
    """The failure that `stress` found with these faults. It adds no others to such a scenario."""
    verify: Verifier | None = None
    solution: list[SolutionCall] = []
    """One way to do the task."""
    varied_from: Texts = []
    difficulty: Difficulty | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads a YAML or JSON file. Paths in it are relative to the file."""
        file = YamlFile(Path(path), holds_calls=True)
        file.require_format(SCENARIO_FORMAT)
        scenario = file.validate(cls)
        scenario.state_files = [file.path.parent / export for export in scenario.state_files]
        return scenario

    def with_faults(self, faults: Iterable[Fault]) -> Self:
        return self.model_copy(update={"faults": [*self.faults, *faults]})

    def with_state_files(self, paths: Sequence[Path] | None) -> Self:
        """Returns the scenario with these in place of its own, if there are any."""
        return self.model_copy(update={"state_files": list(paths)}) if paths else self

    def portable(self) -> dict[str, Json]:
        """Returns the scenario as plain data with absolute paths, so that it can be saved anywhere."""
        located = self.model_copy(update={"state_files": [path.absolute() for path in self.state_files]})
        return {"format": self.format} | located.model_dump(mode="json", exclude_defaults=True)


def scenario_files(paths: Iterable[Path]) -> dict[str, Path]:
    """Returns the scenario files among these files and folders, by name. A scenario is named after its file."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(file for suffix in ("yaml", "yml") for file in path.glob(f"*.{suffix}"))
        if path.is_dir() and not files:
            inner = sorted({file.parent for file in path.glob("*/*.yaml")})
            advice = f"Name a folder in it, such as {inner[0]}." if inner else "Make some with `nextstate scenarios`."
            raise InputError(f"{path} holds no .yaml file. {advice}")
        for file in files or [path]:
            if file.stem in found:
                raise InputError(f'{file}: there is another scenario named "{file.stem}". Rename one of them.')
            found[file.stem] = file
    return found


def read_scenarios(paths: Iterable[Path]) -> dict[str, Scenario]:
    return {name: Scenario.load(file) for name, file in scenario_files(paths).items()}
