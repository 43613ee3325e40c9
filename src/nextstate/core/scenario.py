"""The plain data that sets up one episode."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import pydantic

from nextstate.core.files import Settings, YamlFile
from nextstate.core.types import Json


class Scenario(Settings):
    format: Literal[1] = 1
    task: str = ""
    """What the agent is asked to do."""
    instruction: str = ""
    """Told to the world model, in plain language, whenever it answers."""
    state: dict[str, Json] = {}
    """The initial state. For tools: each collection's name and all of its records."""
    state_files: list[Path] = []
    """Exports (files or folders) that the initial state is read from. `state` overrules them."""
    clock: datetime | None = None
    """The time at which the episode starts."""

    @pydantic.field_validator("state_files", mode="before")
    @classmethod
    def _one_or_many(cls, value: Json) -> Json:
        return [value] if isinstance(value, str | Path) else value

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a YAML or JSON file. Paths in it are relative to the file."""
        file = YamlFile(Path(path))
        file.require_format(1)
        scenario = file.validate(cls)
        scenario.state_files = [file.path.parent / export for export in scenario.state_files]
        return scenario
