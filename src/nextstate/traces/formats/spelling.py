"""Removes the differences between the ways that SDKs write the same object."""

import functools
import re

from nextstate.core.types import Json

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|-")


@functools.lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def fields_of(value: Json) -> dict[str, Json]:
    """Returns an object's fields with their names in snake case and without nulls, or {} for any other value.

    Nested values are left as they are, since they may be a tool's own arguments or reply.
    """
    if not isinstance(value, dict):
        return {}
    return {snake_case(str(key)): part for key, part in value.items() if part is not None}


def as_list(value: Json) -> list[Json]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
