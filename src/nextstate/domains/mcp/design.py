"""A tool world from schemas alone, for a system that has no logs.

Tools that are named as a verb and a noun, such as `create_ticket`, get the rules that their verb suggests. The world
model answers the rest.
"""

import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.core.errors import InputError
from nextstate.core.nouns import plural_of, singular_of
from nextstate.core.schemas import schema_fault, types_of
from nextstate.core.types import Json, Tool
from nextstate.domains.mcp.spec import BUILT_IN_NAMES, McpSpec
from nextstate.state.exports import plain_name

_VERBS = {
    "create": "create add new insert register",
    "get": "get read fetch retrieve show view describe",
    "list": "list search find query",
    "update": "update edit modify patch change",
    "delete": "delete remove destroy",
}
_ROLES = {verb: role for role, verbs in _VERBS.items() for verb in verbs.split()}
_PAGING = {"size": ("limit", "maxresults", "pagesize", "perpage"), "start": ("offset", "skip")}
_SEARCH_TEXT = ("query", "q", "text", "search", "keyword")


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _properties(schema: Json) -> dict[str, Json]:
    return {name: part for name, part in (schema or {}).get("properties", {}).items() if isinstance(part, dict)}


def _type(schema: Json) -> str:
    named = types_of(schema) or [name for option in schema.get("anyOf", ()) for name in types_of(option)]
    return "|".join(dict.fromkeys(["null", *named])) if named else "any"


class _Reading(NamedTuple):
    tool: Tool
    role: str
    noun: str

    @classmethod
    def of(cls, tool: Tool) -> "_Reading":
        words = re.findall(r"[A-Z]?[a-z0-9]+", tool.name.rpartition("__")[2])
        verb = next((at for at, word in enumerate(words) if word.lower() in _ROLES), None)
        is_simple = all(_is_name(name) for name in _properties(tool.input_schema))
        if verb is None or len(words) < 2 or not is_simple:
            return cls(tool, "", "")
        noun = "_".join(words[verb + 1 :] or words[verb - 1 : verb]).lower().partition("_by_")[0].removeprefix("all_")
        role = _ROLES[words[verb].lower()]
        return cls(tool, "list" if role == "get" and singular_of(noun) != noun else role, singular_of(noun))

    @property
    def arguments(self) -> dict[str, Json]:
        return _properties(self.tool.input_schema)

    @property
    def key(self) -> str | None:
        required = self.tool.input_schema.get("required", ())
        return next((name for name in required if plain_name(name) in ("id", plain_name(f"{self.noun}id"))), None)


@dataclass(frozen=True)
class _Kind:
    """A noun that some tool creates."""

    noun: str
    readings: Sequence[_Reading]

    @property
    def name(self) -> str:
        return plural_of(self.noun)

    @property
    def record(self) -> str:
        return f"the_{self.noun}" if self.noun in BUILT_IN_NAMES | {"found"} or not _is_name(self.noun) else self.noun

    @property
    def fields(self) -> dict[str, Json]:
        shown = (_properties(one.tool.output_schema) for one in self.readings if one.role == "get")
        written = (
            {name: schema for name, schema in one.arguments.items() if name != one.key}
            for one in self.readings
            if one.role in ("create", "update")
        )
        key = next((one.arguments[one.key] for one in self.readings if one.key in one.arguments), {"type": "string"})
        fields = {name: schema for part in (*shown, *written) for name, schema in part.items() if _is_name(name)}
        return {"id": key} | {name: schema for name, schema in fields.items() if name != "id"}


class _Designer:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._readings = [*map(_Reading.of, tools)]
        made = dict.fromkeys(one.noun for one in self._readings if one.role == "create" and one.noun.isidentifier())
        self._kinds = {noun: _Kind(noun, [one for one in self._readings if one.noun == noun]) for noun in made}

    def spec(self, description: str) -> McpSpec:
        tools = {one.tool.name: self._definition(one.tool) | self._rules(one) for one in self._readings}
        collections = {kind.name: self._collection(kind) for kind in self._kinds.values()}
        return McpSpec.model_validate(
            {"domain": "mcp", "notes": description, "collections": collections, "tools": tools}
        )

    def _named_by(self, name: str) -> _Kind | None:
        return next((kind for kind in self._kinds.values() if plain_name(name) == plain_name(f"{kind.noun}id")), None)

    def _collection(self, kind: _Kind) -> dict[str, Json]:
        given = [s for one in self._readings for name, s in one.arguments.items() if self._named_by(name) is kind]
        is_number = any(re.search("integer|number", _type(schema)) for schema in (kind.fields["id"], *given))
        return {
            "key": ["id"],
            "fields": {name: _type(schema) for name, schema in kind.fields.items()}
            | {"id": "integer" if is_number else "string"},
            "links": {name: {"to": target.name} for name in kind.fields if (target := self._named_by(name))},
            "ids": {"like": [1 if is_number else f"{kind.noun}_1"], "sequential": True},
        }

    def _definition(self, tool: Tool) -> dict[str, Json]:
        output = None if tool.output_schema is None or schema_fault(tool.output_schema) else tool.output_schema
        declared = {"description": tool.description, "input_schema": tool.input_schema, "annotations": tool.annotations}
        replies = {"output_schema": output, "reply_schema": output, "structured": "reply"} if output else {}
        return declared | replies | {"style": "compact"}

    def _rules(self, one: _Reading) -> dict[str, Json]:
        kind, required = self._kinds.get(one.noun), one.tool.input_schema.get("required", ())
        named = {name: target for name in one.arguments if (target := self._named_by(name))}
        named |= {one.key: kind} if kind and one.key and one.role != "create" else {}
        records = {target.record: f"{target.name}[args.{name}]" for name, target in named.items()}
        fails = [
            {
                "when": f"args.{name} is not None and " * (name not in required) + f"missing({target.record})",
                "reply": f"f'Error: no {target.noun} with the id {{args.{name}}}'",
                "example": f"Error: no {target.noun} with the id 1",
            }
            for name, target in named.items()
        ]
        reads = one.role in ("get", "list") or (one.tool.annotations or {}).get("readOnlyHint")
        rules = {"effect": "read" if reads else "write", "records": records, "fails": fails}
        if (
            kind is None
            or (one.role not in ("create", "list") and one.key is None)
            or (one.role == "create" and one.key)
        ):
            # The model's answer says what became of the records that the call names.
            changes = [
                {"collection": target.name, "record": target.record, "forget": self._unsettled(target)}
                for target in named.values()
            ]
            return rules | ({} if reads else {"changes": changes})
        roles = {"create": self._create, "get": self._get, "list": self._list, "update": self._update}
        return rules | {"arguments": [*one.arguments]} | roles.get(one.role, self._delete)(one, kind, records)

    def _unsettled(self, kind: _Kind) -> list[str]:
        """What a record was made with is taken to last, unless it is a flag or one of a few choices."""
        given = {
            name for one in kind.readings if one.role == "create" for name in one.tool.input_schema.get("required", ())
        }
        return [
            n
            for n, s in kind.fields.items()
            if n != "id" and (n not in given or "enum" in s or s.get("type") == "boolean")
        ]

    def _get(self, one: _Reading, kind: _Kind, records: dict[str, str]) -> dict[str, Json]:
        return self._shown(one, kind, kind.record)

    def _create(self, one: _Reading, kind: _Kind, records: dict[str, str]) -> dict[str, Json]:
        values = {name: self._first_value(name, schema, one) for name, schema in kind.fields.items() if name != "id"}
        return self._shown(one, kind, f"after.{kind.record}") | {
            "creates": {"collection": kind.name, "id_at": ["id"]},
            "records": records | {kind.record: f"{kind.name}[new_id]"},
            "changes": [{"collection": kind.name, "record": kind.record, "create": True, "set": values}],
        }

    def _first_value(self, name: str, schema: Json, one: _Reading) -> str:
        if name in one.tool.input_schema.get("required", ()) or (name in one.arguments and self._named_by(name)):
            return f"args.{name}"
        if schema.get("format") == "date-time" and "creat" in name.lower():
            return "now('2026-01-01T09:00:00Z', True)"
        empty = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}.get(str(schema.get("type")))
        value = schema.get("default", next(iter(schema.get("enum") or [empty])))
        usual = "None" if isinstance(value, dict) else repr(value)
        if name not in one.arguments:
            return usual
        return f"args.{name}" if usual == "None" else f"first(args.{name}, {usual})"

    def _update(self, one: _Reading, kind: _Kind, records: dict[str, str]) -> dict[str, Json]:
        values = {name: f"first(args.{name}, {kind.record}.{name})" for name in one.arguments if name != one.key}
        changes = [{"collection": kind.name, "record": kind.record, "set": values}]
        return self._shown(one, kind, f"after.{kind.record}") | {"changes": changes}

    def _delete(self, one: _Reading, kind: _Kind, records: dict[str, str]) -> dict[str, Json]:
        reply = {} if one.tool.output_schema else {"reply": f"{{'deleted': True, 'id': args.{one.key}}}"}
        return reply | {"changes": [{"collection": kind.name, "record": kind.record, "delete": True}]}

    def _shown(self, one: _Reading, kind: _Kind, record: str) -> dict[str, Json]:
        """With a declared reply that is more than the record's fields, the model writes it."""
        if not (declared := [*_properties(one.tool.output_schema)]):
            return {"shows": {kind.record: {"collection": kind.name}}, "reply": record}
        if set(declared) - kind.fields.keys():
            return {}
        view = {"collection": kind.name, "fields": declared}
        return {"shows": {kind.record: view}, "reply": f"pick({record}, {', '.join(map(repr, declared))})"}

    def _list(self, one: _Reading, kind: _Kind, records: dict[str, str]) -> dict[str, Json]:
        paging = {part: name for part, names in _PAGING.items() for name in one.arguments if plain_name(name) in names}
        filters = dict(self._filters(one, kind))
        declared = _properties(one.tool.output_schema)
        place = next((name for name, schema in declared.items() if "array" in types_of(schema)), kind.name)
        view = {"collection": kind.name, "at": [place], "many": True, "where": [*filters.values()]}
        view |= {part: f"args.{name}" for part, name in paging.items()}
        others = {name: {"integer": "total", "boolean": "more"}.get(str(s.get("type"))) for name, s in declared.items()}
        parts = others | {place: "rows"}
        reply = "{" + ", ".join(f"{name!r}: found.{part}" for name, part in parts.items()) + "}"
        rules = {"arguments": [*filters, *paging.values()], "shows": {"found": view}}
        return rules | ({"reply": reply} if all(parts.values()) else {})

    def _filters(self, one: _Reading, kind: _Kind) -> Iterator[tuple[str, str]]:
        texts = [f"lower(first(row.{n}, ''))" for n, s in kind.fields.items() if n != "id" and "string" in _type(s)]
        for name in one.arguments:
            if name in kind.fields:
                choices = one.arguments[name].get("enum", ())
                anything = [
                    word for word in ("all", "any") if word in choices and word not in kind.fields[name].get("enum", ())
                ]
                yield name, f"row.{name} == args.{name}" + f" or args.{name} in {anything}" * bool(anything)
            elif plain_name(name) in _SEARCH_TEXT and texts:
                yield name, f"contains(lower(args.{name}), {', '.join(texts)})"


def design(tools: Sequence[Tool], description: str) -> McpSpec:
    try:
        return _Designer(tools).spec(description)
    except ValueError as error:
        raise InputError(f"No rules could be made from these tools' names and schemas: {error}") from None
