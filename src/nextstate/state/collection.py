"""A kind of record, as `world.yaml` describes it."""

from nextstate.core.files import Settings
from nextstate.core.types import Json
from nextstate.core.values import canonical

EXISTENCE = "(existence)"
"""Stands beside a record's fields for whether there is such a record at all."""
LEFT_OUT = "\0left out"
"""The value of an optional field that a record is known not to have."""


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
    links: dict[str, Link] = {}
    ids: Ids | None = None
    volatile: list[str] = []
    """Fields that change with no write, and so are never remembered."""
    opaque: bool = False
    """These records are just one tool's replies. Any write that mentions one's key invalidates it."""

    def key_of(self, record: dict[str, Json]) -> str | None:
        values = [record.get(field) for field in self.key]
        return None if None in values else key_text(values[0] if len(values) == 1 else values)

    def key_fields(self, key: Json) -> dict[str, Json]:
        return dict(zip(self.key, [key] if len(self.key) == 1 else key or [], strict=False))

    def everything(self) -> list[str]:
        return [EXISTENCE, *self.fields] if self.key else list(self.fields)


def key_text(key: Json) -> str:
    """Logs and exports disagree on whether 7 is a number, so keys are compared as text."""
    return str(key) if type(key) in (str, int) else "" if key == [] else canonical(key)
