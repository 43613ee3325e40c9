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
from nextstate.core.schemas import schema_problem, types_of
from nextstate.core.types import Json, Tool
from nextstate.domains.mcp.learn import learn
from nextstate.domains.mcp.spec import BUILT_IN_NAMES, McpSpec
from nextstate.state.rows import plain_name

_VERBS = {
    "create": "create add new insert register",
    "get": "get read fetch retrieve show view describe",
    "list": "list search find query",
    "update": "update edit modify patch change",
    "delete": "delete remove destroy",
}
_ROLES = {verb: role for role, verbs in _VERBS.items() for verb in verbs.split()}
_PAGING = {"size": ("limit", "maxresults", "pagesize", "perpage"), "start": ("offset", "skip")}
_LIST_PARTS = {"integer": "total", "boolean": "more"}
_SEARCH_TEXT = ("query", "q", "text", "search", "keyword")


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _properties(schema: Json) -> dict[str, Json]:
    return {name: part for name, part in (schema or {}).get("properties", {}).items() if isinstance(part, dict)}


def _type(schema: Json) -> str:
    named = types_of(schema) or [name for option in schema.get("anyOf", ()) for name in types_of(option)]
    return "|".join(dict.fromkeys(["null", *named])) if named else "any"


class _ParsedTool(NamedTuple):
    """A tool, with the role and the noun that its name suggests. Both are empty if the name suggests none."""

    tool: Tool
    role: str
    noun: str

    @classmethod
    def of(cls, tool: Tool) -> "_ParsedTool":
        words = re.findall(r"[A-Z]?[a-z0-9]+", tool.name.rpartition("__")[2])
        verb = next((position for position, word in enumerate(words) if word.lower() in _ROLES), None)
        is_simple = all(_is_name(name) for name in _properties(tool.input_schema))
        if verb is None or len(words) < 2 or not is_simple:
            return cls(tool, "", "")
        noun = "_".join(words[verb + 1 :] or words[verb - 1 : verb]).lower().partition("_by_")[0].removeprefix("all_")
        role = _ROLES[words[verb].lower()]
        if role == "get" and singular_of(noun) != noun:
            role = "list"
        return cls(tool, role, singular_of(noun))

    @property
    def arguments(self) -> dict[str, Json]:
        return _properties(self.tool.input_schema)

    @property
    def required(self) -> Sequence[str]:
        return list(self.tool.input_schema.get("required", ()))

    @property
    def key(self) -> str | None:
        """The required argument that identifies the noun's record."""
        return next((name for name in self.required if plain_name(name) in ("id", plain_name(f"{self.noun}id"))), None)


@dataclass(frozen=True)
class _Entity:
    """A noun that some tool creates."""

    noun: str
    parsed_tools: Sequence[_ParsedTool]

    @property
    def name(self) -> str:
        return plural_of(self.noun)

    @property
    def record(self) -> str:
        return f"the_{self.noun}" if self.noun in BUILT_IN_NAMES | {"found"} or not _is_name(self.noun) else self.noun

    @property
    def fields(self) -> dict[str, Json]:
        """The schema of each field: what the tools that get a record show, and what those that write one take."""
        schemas: dict[str, Json] = {}
        for parsed in self.parsed_tools:
            if parsed.role == "get":
                schemas |= _properties(parsed.tool.output_schema)
        for parsed in self.parsed_tools:
            if parsed.role in ("create", "update"):
                schemas |= {name: schema for name, schema in parsed.arguments.items() if name != parsed.key}
        keys = [parsed.arguments[parsed.key] for parsed in self.parsed_tools if parsed.key in parsed.arguments]
        fields = {"id": keys[0] if keys else {"type": "string"}}
        return fields | {name: schema for name, schema in schemas.items() if name != "id" and _is_name(name)}


class _Designer:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._parsed_tools = [_ParsedTool.of(tool) for tool in tools]
        self._entities: dict[str, _Entity] = {}
        for parsed in self._parsed_tools:
            if parsed.role == "create" and parsed.noun.isidentifier():
                related = [other for other in self._parsed_tools if other.noun == parsed.noun]
                self._entities[parsed.noun] = _Entity(parsed.noun, related)

    def spec(self, description: str) -> McpSpec:
        tools = {parsed.tool.name: self._definition(parsed.tool) | self._rules(parsed) for parsed in self._parsed_tools}
        collections = {entity.name: self._collection(entity) for entity in self._entities.values()}
        return McpSpec.model_validate(
            {"domain": "mcp", "notes": description, "collections": collections, "tools": tools}
        )

    def _named_by(self, name: str) -> _Entity | None:
        """Returns the entity whose id an argument or a field of this name holds."""
        for entity in self._entities.values():
            if plain_name(name) == plain_name(f"{entity.noun}id"):
                return entity
        return None

    def _collection(self, entity: _Entity) -> dict[str, Json]:
        id_schemas = [entity.fields["id"]]
        for parsed in self._parsed_tools:
            id_schemas += [schema for name, schema in parsed.arguments.items() if self._named_by(name) is entity]
        is_number = any(re.search("integer|number", _type(schema)) for schema in id_schemas)
        types = {name: _type(schema) for name, schema in entity.fields.items()}
        types["id"] = "integer" if is_number else "string"
        return {
            "key": ["id"],
            "fields": types,
            "links": {name: {"to": target.name} for name in entity.fields if (target := self._named_by(name))},
            "ids": {"like": [1 if is_number else f"{entity.noun}_1"], "sequential": True},
        }

    def _definition(self, tool: Tool) -> dict[str, Json]:
        output = None if tool.output_schema is None or schema_problem(tool.output_schema) else tool.output_schema
        declared = {
            "description": tool.description,
            "input_schema": tool.input_schema,
            "annotations": tool.annotations,
            "title": tool.title,
        }
        replies = {"output_schema": output, "reply_schema": output, "structured": "reply"} if output else {}
        return declared | replies | {"style": "compact"}

    def _rules(self, parsed: _ParsedTool) -> dict[str, Json]:
        entity = self._entities.get(parsed.noun)
        named = {name: target for name in parsed.arguments if (target := self._named_by(name))}
        if entity and parsed.key and parsed.role != "create":
            named[parsed.key] = entity
        records = {target.record: f"{target.name}[args.{name}]" for name, target in named.items()}
        fails = [_not_found(name, target, is_required=name in parsed.required) for name, target in named.items()]
        reads = parsed.role in ("get", "list") or (parsed.tool.annotations or {}).get("readOnlyHint")
        rules: dict[str, Json] = {"effect": "read" if reads else "write", "records": records, "fails": fails}
        lacks_key = parsed.role not in ("create", "list") and parsed.key is None
        chooses_own_id = parsed.role == "create" and parsed.key
        if entity is None or lacks_key or chooses_own_id:
            if not reads:
                # The model's answer says what became of the records that the call names.
                rules["changes"] = [
                    {"collection": target.name, "record": target.record, "forget": self._changeable_fields(target)}
                    for target in named.values()
                ]
            return rules
        by_role = {"create": self._create, "get": self._get, "list": self._list, "update": self._update}
        return (
            rules
            | {"arguments": list(parsed.arguments)}
            | by_role.get(parsed.role, self._delete)(parsed, entity, records)
        )

    def _changeable_fields(self, entity: _Entity) -> list[str]:
        """What a record must be made with is taken to last, unless it is a flag or one of a few choices."""
        given = {name for parsed in entity.parsed_tools if parsed.role == "create" for name in parsed.required}
        return [
            name
            for name, schema in entity.fields.items()
            if name != "id" and (name not in given or "enum" in schema or schema.get("type") == "boolean")
        ]

    def _get(self, parsed: _ParsedTool, entity: _Entity, records: dict[str, str]) -> dict[str, Json]:
        return self._reply_rules(parsed, entity, entity.record)

    def _create(self, parsed: _ParsedTool, entity: _Entity, records: dict[str, str]) -> dict[str, Json]:
        values = {
            name: self._first_value(name, schema, parsed) for name, schema in entity.fields.items() if name != "id"
        }
        return self._reply_rules(parsed, entity, f"after.{entity.record}") | {
            "creates": {"collection": entity.name, "id_at": ["id"]},
            "records": records | {entity.record: f"{entity.name}[new_id]"},
            "changes": [{"collection": entity.name, "record": entity.record, "create": True, "set": values}],
        }

    def _first_value(self, name: str, schema: Json, parsed: _ParsedTool) -> str:
        """Returns the expression for a field of a new record."""
        if name in parsed.required or (name in parsed.arguments and self._named_by(name)):
            return f"args.{name}"
        if schema.get("format") == "date-time" and "creat" in name.lower():
            return "now('2026-01-01T09:00:00Z', True)"
        empty = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}.get(str(schema.get("type")))
        value = schema.get("default", next(iter(schema.get("enum") or [empty])))
        usual = "None" if isinstance(value, dict) else repr(value)
        if name not in parsed.arguments:
            return usual
        return f"args.{name}" if usual == "None" else f"first(args.{name}, {usual})"

    def _update(self, parsed: _ParsedTool, entity: _Entity, records: dict[str, str]) -> dict[str, Json]:
        values = {
            name: f"first(args.{name}, {entity.record}.{name})" for name in parsed.arguments if name != parsed.key
        }
        changes = [{"collection": entity.name, "record": entity.record, "set": values}]
        return self._reply_rules(parsed, entity, f"after.{entity.record}") | {"changes": changes}

    def _delete(self, parsed: _ParsedTool, entity: _Entity, records: dict[str, str]) -> dict[str, Json]:
        reply = {} if parsed.tool.output_schema else {"reply": f"{{'deleted': True, 'id': args.{parsed.key}}}"}
        return reply | {"changes": [{"collection": entity.name, "record": entity.record, "delete": True}]}

    def _reply_rules(self, parsed: _ParsedTool, entity: _Entity, record: str) -> dict[str, Json]:
        """Returns the rules for a reply that shows the record. If it has more than that, the model writes it."""
        if not (declared := [*_properties(parsed.tool.output_schema)]):
            return {"shows": {entity.record: {"collection": entity.name}}, "reply": record}
        if set(declared) - entity.fields.keys():
            return {}
        view = {"collection": entity.name, "fields": declared}
        return {"shows": {entity.record: view}, "reply": f"pick({record}, {', '.join(map(repr, declared))})"}

    def _list(self, parsed: _ParsedTool, entity: _Entity, records: dict[str, str]) -> dict[str, Json]:
        paging = {
            part: name for part, names in _PAGING.items() for name in parsed.arguments if plain_name(name) in names
        }
        filters = dict(self._filters(parsed, entity))
        declared = _properties(parsed.tool.output_schema)
        list_key = next((name for name, schema in declared.items() if "array" in types_of(schema)), entity.name)
        view = {"collection": entity.name, "at": [list_key], "many": True, "where": [*filters.values()]}
        view |= {part: f"args.{name}" for part, name in paging.items()}
        parts = {name: _LIST_PARTS.get(str(schema.get("type"))) for name, schema in declared.items()}
        parts[list_key] = "rows"
        reply = "{" + ", ".join(f"{name!r}: found.{part}" for name, part in parts.items()) + "}"
        rules = {"arguments": [*filters, *paging.values()], "shows": {"found": view}}
        return rules | ({"reply": reply} if all(parts.values()) else {})

    def _filters(self, parsed: _ParsedTool, entity: _Entity) -> Iterator[tuple[str, str]]:
        """Yields each argument that filters the list, with its condition."""
        text_fields = [name for name, schema in entity.fields.items() if name != "id" and "string" in _type(schema)]
        texts = [f"lower(first(row.{name}, ''))" for name in text_fields]
        for name, schema in parsed.arguments.items():
            if name in entity.fields:
                field_values = entity.fields[name].get("enum", ())
                wildcards = [
                    word for word in ("all", "any") if word in schema.get("enum", ()) and word not in field_values
                ]
                condition = f"row.{name} == args.{name}"
                if wildcards:
                    condition += f" or args.{name} in {wildcards}"
                yield name, condition
            elif plain_name(name) in _SEARCH_TEXT and texts:
                yield name, f"contains(lower(args.{name}), {', '.join(texts)})"


def _not_found(argument: str, entity: _Entity, *, is_required: bool) -> dict[str, str]:
    """Returns the refusal for an id that names no record."""
    condition = f"missing({entity.record})"
    return {
        "when": condition if is_required else f"args.{argument} is not None and {condition}",
        "reply": f"f'Error: no {entity.noun} with the id {{args.{argument}}}'",
        "example": f"Error: no {entity.noun} with the id 1",
    }


def design(tools: Sequence[Tool], description: str) -> McpSpec:
    if any(tool.http for tool in tools):
        # Nothing says how an API words its replies, so no rule is guessed.
        return learn([], tools, {}).model_copy(update={"notes": description})
    try:
        return _Designer(tools).spec(description)
    except ValueError as error:
        raise InputError(f"No rules could be made from these tools' names and schemas: {error}") from None
