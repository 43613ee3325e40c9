"""What every log format is made of."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from nextstate.core.types import Json, Origin, Trajectory

_ID_KEYS = ("id", "run_id", "trace_id", "conversation_id", "session_id")
_PLAIN_ID = re.compile(r"[\w.:-]{1,80}")


class BadRecord(ValueError):
    """One record cannot be read. The message is the reason shown to the user."""


@dataclass(frozen=True, slots=True)
class Skipped:
    file: str
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, {self.place}: {self.reason}"


@dataclass(frozen=True)
class LogFormat:
    """One way of writing runs as JSON."""

    name: str
    matches: Callable[[dict[str, Json]], bool]
    read: Callable[[Json], Trajectory]
    split: Callable[[dict[str, Json]], Iterable[tuple[str, Json]]] | None = None
    """For a value that wraps many: each one's place, and the value."""
    run_of: Callable[[Json], str] | None = None
    """For values that are only pieces of a run: which run. `read` then gets the list of pieces."""


def attempt(
    path: Path, place: str, format: str, read: Callable[[Json], Trajectory], value: Json
) -> Trajectory | Skipped:
    """Readers assume their format. Whatever a record does instead costs that record alone."""
    try:
        return replace(read(value), origin=Origin(path.name, _with_own_id(place, value), format))
    except BadRecord as error:
        return Skipped(str(path), place, str(error))
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        return Skipped(str(path), place, f"does not follow the {format} format ({type(error).__name__}: {error})"[:300])


def _with_own_id(place: str, record: Json) -> str:
    """The log's own id for a run is what its owner searches for."""
    ids = [record.get(key) for key in _ID_KEYS] if isinstance(record, dict) else []
    own = next((id for id in ids if isinstance(id, str | int) and _PLAIN_ID.fullmatch(str(id))), None)
    return place if own is None else f"{place} (id {own})"
