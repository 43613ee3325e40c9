"""A kind of record, as `world.yaml` describes it or a program declares it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nextstate.core.files import Settings
from nextstate.core.types import Json
from nextstate.core.values import canonical, compact

EXISTENCE = "(existence)"
"""A pseudo-field, whose value says whether the record exists."""
FIELDS = "(fields)"
"""A pseudo-field, which holds the names of a record's fields where a program's table does not fix them.

Its value is an object with the names as keys, which keeps their order and yet compares as a set.
"""
EVERY_FIELD = "(every field)"
"""In the set of fields that a write touched, this stands for all fields, whatever their names."""
MARKERS = frozenset({EXISTENCE, FIELDS, EVERY_FIELD})
LEFT_OUT = "\0left out"
"""The value of an optional field that a record is known not to have."""


def field_text(value: Json) -> str:
    """Returns a field's value for a message."""
    return "absent" if value == LEFT_OUT else compact(value)


class Link(Settings):
    to: str
    """The collection whose keys this field holds, singly or in a list."""
    back: str | None = None
    """The field of the linked record that points back."""


class Ids(Settings):
    like: list[str | int]
    """Real ids, which new ones resemble."""
    sequential: bool = False


class Collection(Settings):
    key: list[str] = []
    """The fields that identify a record. With none, there is exactly one record."""
    fields: dict[str, str] = {}
    """Each field's JSON types, as in `string` or `null|number`. A closing `?` makes it optional."""
    dates: dict[str, str] = {}
    """For the fields that hold dates, a sample of how the tools write them. An export's are converted to it."""
    links: dict[str, Link] = {}
    ids: Ids | None = None
    volatile: list[str] = []
    """Fields that change with no write, and so are never remembered."""
    null_at_first: list[str] = []
    """Fields that were null in every record until a write filled them. An export may leave them out."""
    server: str = ""
    """In a world of several MCP servers, the one that holds these records."""
    opaque: bool = False
    """These records are just one tool's replies. Any write that mentions one's key invalidates it."""

    def key_of(self, record: dict[str, Json]) -> str | None:
        """Returns the record's key as text, or None if a key field has no value."""
        values = [record.get(name) for name in self.key]
        if None in values:
            return None
        return key_text(values[0] if len(values) == 1 else values)

    def key_fields(self, key: Json) -> dict[str, Json]:
        """Returns the key fields with their values. A key of several fields is given as a list."""
        if len(self.key) == 1:
            return {self.key[0]: key}
        return dict(zip(self.key, key or [], strict=False))

    def everything(self) -> list[str]:
        """Returns the names of all that a write can change: the fields, and `EXISTENCE` if there is a key."""
        return [EXISTENCE, *self.fields] if self.key else list(self.fields)


@dataclass(frozen=True)
class Declaration:
    """What a program says about a table, apart from its key."""

    fields: Sequence[str] = ()
    """Every record has these, even where an export or a reply leaves them out."""
    types: Mapping[str, str] = field(default_factory=dict)
    """How to read an export's cells, written as in `Collection.fields`."""
    rows: Sequence[dict[str, Json]] | None = None
    """What the table starts with where no export has it."""
    complete: bool = True
    """Whether those rows, or the export's, are all that there are."""
    sql: str = ""


def field_names(*groups: Iterable[str]) -> dict[str, bool]:
    """Returns the value of `FIELDS` for a record with these fields."""
    return {name: True for names in groups for name in names}


def key_text(key: Json) -> str:
    """Returns a key as text. Keys are compared so, because logs and exports disagree on whether 7 is a number."""
    if type(key) in (str, int):
        return str(key)
    return "" if key == [] else canonical(key)
