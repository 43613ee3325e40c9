"""Patterns that pick out calls, as faults and verifiers use them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import pydantic

from nextstate.core.errors import suggest
from nextstate.core.files import Placed
from nextstate.core.types import Action, Json, Tool
from nextstate.core.values import canonical, leaves

one_or_many = pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Texts = Annotated[list[str], one_or_many]


def is_named(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class CallPattern(Placed):
    tool: Texts = ["*"]
    """Names, in which `*` is a wildcard."""
    arguments: dict[str, Json] = {}
    """Values that the call must have. `{like: "Re: *"}` stands for any text of that form."""

    def matches(self, action: Action) -> bool:
        return is_named(action.name, self.tool) and _fits(self.arguments, action.arguments)

    def known_arguments(self, tools: Sequence[Tool]) -> set[str]:
        schemas = [tool.input_schema for tool in tools if is_named(tool.name, self.tool)]
        return {name for schema in schemas for name in schema.get("properties", ())}

    def check_against(self, tools: Sequence[Tool]) -> None:
        self.check_names("tool", self.tool, tools)
        known = self.known_arguments(tools)
        for name in self.arguments if known else ():
            if name not in known:
                raise self.error(f'no argument named "{name}". {suggest(name, known)}', "arguments", name)

    def check_names(self, key: str, patterns: Iterable[str], tools: Sequence[Tool]) -> None:
        names = [tool.name for tool in tools]
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise self.error(f'no tool named "{pattern}". {suggest(pattern, names)}', key)


def _fits(wanted: Json, given: Json) -> bool:
    """An object may have further keys, and a list may be in any order."""
    match wanted:
        case {"like": str(pattern)} if len(wanted) == 1:
            return any(fnmatchcase(str(leaf), pattern) for leaf in leaves(given) if leaf is not None)
        case dict():
            return (
                isinstance(given, dict)
                and all(_fits(value, given.get(key)) for key, value in wanted.items())
                and _line_up(wanted, given)
            )
        case list():
            return isinstance(given, list) and len(wanted) == len(given) and _pair_off(wanted, given)
    return canonical(wanted) == canonical(given)


def _pair_off(wanted: Sequence[Json], given: Sequence[Json]) -> bool:
    left = list(given)
    for item in wanted:
        if (at := next((at for at, other in enumerate(left) if _fits(item, other)), None)) is None:
            return False
        del left[at]
    return True


def _line_up(wanted: dict[str, Json], given: dict[str, Json]) -> bool:
    """Lists of one length, such as old and new ids, are the columns of a table, whose rows must stay whole."""
    names = [name for name, value in wanted.items() if isinstance(value, list)]
    if len({len(wanted[name]) for name in names}) != 1:
        return True
    rows = [
        [dict(zip(names, row, strict=True)) for row in zip(*(side[name] for name in names), strict=True)]
        for side in (wanted, given)
    ]
    return _pair_off(*rows)
