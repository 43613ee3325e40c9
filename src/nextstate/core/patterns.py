"""Patterns that pick out calls, as faults and verifiers use them."""

import contextlib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import pydantic

from nextstate.core.errors import suggest
from nextstate.core.files import LocatedSettings
from nextstate.core.types import Action, Json, Tool
from nextstate.core.values import canonical, is_number, leaves, parse_or_text

one_or_many = pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Texts = Annotated[list[str], one_or_many]


def matches_any_name(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class CallPattern(LocatedSettings):
    tool: Texts = ["*"]
    """The names of the tools, in which `*` is a wildcard."""
    arguments: dict[str, Json] = {}
    """Values that the call must have. `{like: "Re: *"}` stands for any text of that form."""

    def matches(self, action: Action) -> bool:
        return matches_any_name(action.name, self.tool) and _fits(self.arguments, action.arguments)

    def known_arguments(self, tools: Sequence[Tool]) -> set[str]:
        return {name for schema in self._input_schemas(tools) for name in schema.get("properties", ())}

    def check_against(self, tools: Sequence[Tool]) -> None:
        """Raises `InputError` if the pattern names a tool or an argument that does not exist."""
        self.check_names("tool", self.tool, tools)
        self._check_keys(self.arguments, self._input_schemas(tools), "arguments")

    def _input_schemas(self, tools: Sequence[Tool]) -> list[Json]:
        return [tool.input_schema for tool in tools if matches_any_name(tool.name, self.tool)]

    def _check_keys(self, values: dict[str, Json], schemas: Sequence[Json], *location: str) -> None:
        declared = [schema["properties"] for schema in schemas if isinstance(schema, dict) and "properties" in schema]
        if not declared:
            return
        known = {name for properties in declared for name in properties}
        for name, value in values.items():
            if name not in known:
                raise self.error(f'no argument named "{name}". {suggest(str(name), known)}', *location, name)
            if isinstance(value, dict) and value.keys() != {"like"}:
                inner = [properties[name] for properties in declared if name in properties]
                if all(map(_has_fixed_keys, inner)):
                    self._check_keys(value, inner, *location, name)

    def check_names(self, key: str, patterns: Iterable[str], tools: Sequence[Tool]) -> None:
        names = [tool.name for tool in tools]
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise self.error(f'no tool named "{pattern}". {suggest(pattern, names)}', key)


def _has_fixed_keys(schema: Json) -> bool:
    return isinstance(schema, dict) and bool(schema.get("properties")) and not schema.get("additionalProperties")


def _fits(wanted: Json, given: Json) -> bool:
    """Whether a value matches its pattern. An object may have further keys, and a list may be in any order."""
    match wanted:
        case {"like": str(pattern)} if len(wanted) == 1:
            return any(fnmatchcase(str(leaf), pattern) for leaf in leaves(given) if leaf is not None)
        case dict():
            return (
                isinstance(given, dict)
                and all(_fits(value, given.get(key)) for key, value in wanted.items())
                and _columns_fit(wanted, given)
            )
        case list():
            return isinstance(given, list) and len(wanted) == len(given) and _fit_in_any_order(wanted, given)
    return canonical(wanted) == canonical(given) or _fits_as_other_type(wanted, given)


def _fits_as_other_type(wanted: Json, given: Json) -> bool:
    """Whether one value is the other written as text. YAML does not say whether `4051` or `no` is meant as text."""
    if isinstance(given, str) and isinstance(wanted, bool):
        return given.lower() == str(wanted).lower()
    if isinstance(given, str) and is_number(wanted):
        number = parse_or_text(given)
        return is_number(number) and number == wanted
    if isinstance(wanted, str) and isinstance(given, bool):
        return wanted.lower() in (("yes", "on") if given else ("no", "off"))
    if isinstance(wanted, str) and is_number(given):
        with contextlib.suppress(ValueError):
            return bool(float(wanted) == given)
    return False


def _fit_in_any_order(wanted: Sequence[Json], given: Sequence[Json]) -> bool:
    unmatched = list(given)
    for pattern in wanted:
        index = next((index for index, item in enumerate(unmatched) if _fits(pattern, item)), None)
        if index is None:
            return False
        del unmatched[index]
    return True


def _columns_fit(wanted: dict[str, Json], given: dict[str, Json]) -> bool:
    """Whether lists of the same length, such as old and new ids, pair up their items in the same way on both sides."""
    names = [name for name, value in wanted.items() if isinstance(value, list)]
    if len({len(wanted[name]) for name in names}) != 1:
        return True

    def rows(arguments: dict[str, Json]) -> list[Json]:
        columns = [arguments[name] for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    return _fit_in_any_order(rows(wanted), rows(given))
