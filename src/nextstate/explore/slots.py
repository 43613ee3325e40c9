"""The places in a tool's arguments where a value goes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nextstate.core.schemas import types_of
from nextstate.core.types import Json, Tool
from nextstate.core.values import value_at
from nextstate.explore.names import words_of

_MOST_REFERENCES = 8


@dataclass(frozen=True)
class Slot:
    path: tuple[str, ...]
    """The keys that lead here. The items of a list have the list's path."""
    schema: dict[str, Json]
    root: dict[str, Json]
    is_required: bool = True

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @property
    def description(self) -> str:
        return str(self.schema.get("description", ""))

    @property
    def type(self) -> str:
        """Empty if the schema allows anything."""
        named = [name for name in types_of(self.schema) if name != "null"]
        if named:
            return named[0]
        return "object" if "properties" in self.schema else ""

    @property
    def choices(self) -> list[Json]:
        return [self.schema["const"]] if "const" in self.schema else list(self.schema.get("enum", ()))

    def part(self, name: str) -> "Slot":
        schema = _resolved(self.schema.get("properties", {}).get(name), self.root)
        return Slot((*self.path, name), schema, self.root, name in self.schema.get("required", ()))

    def parts(self) -> list["Slot"]:
        return [self.part(name) for name in self.schema.get("properties", {})]

    def item(self) -> "Slot":
        schema = _resolved(self.schema.get("items"), self.root)
        return replace(self, schema={"description": self.description} | schema)

    def scalars(self, value: Json) -> Iterator[tuple["Slot", Json]]:
        """Yields every scalar in a value of this slot, with its own slot."""
        if isinstance(value, dict):
            for name, part in value.items():
                yield from self.part(name).scalars(part)
        elif isinstance(value, list):
            for item in value:
                yield from self.item().scalars(item)
        else:
            yield self, value


def arguments_slot(tool: Tool) -> Slot:
    return Slot((), _resolved(tool.input_schema, tool.input_schema), tool.input_schema)


def _resolved(schema: Json, root: dict[str, Json]) -> dict[str, Json]:
    """Follows references within the schema. Of several alternatives it takes the first that is not null."""
    resolved = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_MOST_REFERENCES):
        if "$ref" in resolved:
            inner = value_at(root, str(resolved.pop("$ref")).split("/")[1:])
        else:
            options = resolved.pop("anyOf", None) or resolved.pop("oneOf", None) or resolved.pop("allOf", None) or ()
            inner = next((option for option in options if types_of(option) != ["null"]), None)
        if not isinstance(inner, dict):
            break
        resolved = inner | resolved
    return resolved
