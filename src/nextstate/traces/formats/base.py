"""`LogFormat`, which describes a format, and the errors and helpers that all readers share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from nextstate.core.types import Json, Origin, Trajectory
from nextstate.core.values import parse_or_text
from nextstate.traces.documents import Item

RECORD_ERRORS = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
"""What a reader may raise for a record that does not follow its format."""
_ID_KEYS = ("id", "run_id", "trace_id", "conversation_id", "session_id")
_PLAIN_ID = re.compile(r"[\w.:-]{1,80}")


class BadRecord(ValueError):
    """One record cannot be read. The message is the reason shown to the user."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A part of a log that was left out, and why."""

    file: str
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, {self.place}: {self.reason}"


@dataclass(frozen=True, slots=True)
class Unpaired(Skipped):
    """A call or a result that gave no turn. The rest of its run was read."""


@dataclass(frozen=True, slots=True)
class Guessed(Skipped):
    """A part of a log that was read, but perhaps not as its author meant."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """What a format had to guess while it sorted records into runs. The user gets it as `Guessed`."""

    place: str
    reason: str


@dataclass(frozen=True)
class LogFormat:
    """One way of writing runs as JSON. Most formats hold a run in each object, and need only the first three fields."""

    name: str
    """The name that is stored in each trajectory's origin and shown in errors."""
    matches: Callable[[dict[str, Json]], bool]
    """Says whether a JSON object is in this format."""
    read: Callable[[Json], Trajectory]
    """Converts one run. It need not check its input: if it raises `BadRecord`, `KeyError` or the like, that run is
    reported as skipped."""
    split: Callable[[dict[str, Json]], Iterable[tuple[str, Json]]] | None = None
    """Set this if one object wraps many records. It yields each record's place in the file, and the record."""
    run_id: Callable[[Json], str] | None = None
    """Set this if a record is only one piece of a run. `read` then gets the list of records with the same id."""
    group: Callable[[list[Item]], Iterable[Item | Doubt]] | None = None
    """Set this in place of `run_id` if a record's run depends on other records. It gets all that the file has under
    this format's name, and yields what `read` is to get for each run."""
    marks: tuple[str, ...] = ()
    """Keys of which every object in this format has at least one. Naming them spares `matches` all other objects."""


def read_or_skip(
    path: Path, place: str, format: str, read: Callable[[Json], Trajectory], value: Json
) -> Trajectory | Skipped:
    """Returns `read(value)` with its origin set, or `Skipped` if the record does not follow the format."""
    try:
        return replace(read(value), origin=Origin(path.name, _with_record_id(place, value), format))
    except RECORD_ERRORS as error:
        return Skipped(str(path), place, reason_for(error, format))


def reason_for(error: Exception, format: str) -> str:
    if isinstance(error, BadRecord):
        return str(error)
    return f"does not follow the {format} format ({type(error).__name__}: {error})"[:300]


def _with_record_id(place: str, record: Json) -> str:
    """Adds the id that the log gives a run, if it has one, so that the user can search the log for it."""
    if isinstance(record, dict):
        for key in _ID_KEYS:
            id = record.get(key)
            if isinstance(id, str | int) and _PLAIN_ID.fullmatch(str(id)):
                return f"{place} (id {id})"
    return place


def first_of(record: Json, *keys: str) -> Json:
    """Returns the first value under these keys that is not None. Returns None if `record` is not an object."""
    if isinstance(record, dict):
        for key in keys:
            if (value := record.get(key)) is not None:
                return value
    return None


def decoded(value: Json) -> Json:
    """Parses a string that holds JSON, as logs often have. Any other value is returned as it is."""
    return parse_or_text(value) if isinstance(value, str) else value
