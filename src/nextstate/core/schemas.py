"""JSON Schemas: inferring one from examples, and checking a value against one."""

import functools
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import jsonschema_rs

from nextstate.core.types import Json

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")
_PYTHON_SPELLINGS = {"dict": "object", "float": "number", "int": "integer", "str": "string"} | {
    "list": "array",
    "tuple": "array",
    "bool": "boolean",
}


def infer_schema(examples: Sequence[Json]) -> dict[str, Json]:
    """The types and keys that the examples show. Objects that are keyed by data become maps."""
    types = list(dict.fromkeys(_TYPE_NAMES[type(example)] for example in examples))
    if "number" in types and "integer" in types:
        types.remove("integer")
    if not types:
        return {}
    schema: dict[str, Json] = {"type": types[0] if len(types) == 1 else sorted(types)}
    if items := [item for example in examples if isinstance(example, list) for item in example]:
        schema["items"] = infer_schema(items)
    objects = [example for example in examples if isinstance(example, dict)]
    keys = list(dict.fromkeys(key for item in objects for key in item))
    if is_map(objects):
        schema["additionalProperties"] = infer_schema([part for item in objects for part in item.values()])
    elif keys:
        schema["properties"] = {key: infer_schema([o[key] for o in objects if key in o]) for key in keys}
        if required := [key for key in keys if all(key in item for item in objects)]:
            schema["required"] = required
    return schema


def closed_object(**properties: Json) -> dict[str, Json]:
    """The schema of an object with all of these keys and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def is_map(objects: list[dict[str, Json]]) -> bool:
    """Whether these objects are keyed by data, such as ids, and not by field names."""
    keys = {key for item in objects for key in item}
    if not keys:
        return False
    if all(sum(map(str.isdigit, key)) >= 3 for key in keys):
        return True
    widest = max(map(len, objects))
    return len(keys) > max(12, 3 * widest) or (widest > 30 and len({*map(type, objects[0].values())}) == 1)


def types_of(schema: Json) -> list[str]:
    named = schema.get("type", []) if isinstance(schema, dict) else []
    return [named] if isinstance(named, str) else list(named)


def respell_types(schema: Json) -> Json:
    """Python programs' tool documents say `dict` and `float` for `object` and `number`, and Gemini's use capitals."""
    if isinstance(schema, list):
        return [respell_types(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    respelled = {
        key: part if key in ("default", "enum", "const", "examples") else respell_types(part)
        for key, part in schema.items()
    }
    if isinstance(named := schema.get("type"), str):
        respelled["type"] = _PYTHON_SPELLINGS.get(named.lower(), named.lower())
        if named == "any":
            del respelled["type"]
    return respelled


def _in_a_known_draft(schema: Json) -> Json:
    """Any other `$schema` would have to be fetched."""
    if not isinstance(schema, dict) or _DRAFT.fullmatch(str(schema.get("$schema"))):
        return schema
    return {key: part for key, part in schema.items() if key != "$schema"}


def schema_fault(schema: Json) -> str | None:
    """Why `schema` is not a valid JSON Schema."""
    try:
        jsonschema_rs.meta.validate(_in_a_known_draft(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return f"not a valid JSON Schema: {str(error).splitlines()[0][:300]}"
    return None


@functools.lru_cache(maxsize=4096)
def _compiled(text: str) -> jsonschema_rs.Validator:
    """Another document is never fetched, and stands for anything. So does a schema that cannot be compiled.

    The library's patterns give up after a million steps, so none runs away.
    """
    try:
        schema = _in_a_known_draft(json.loads(text))
        return jsonschema_rs.validator_for(schema, validate_formats=False, retriever=lambda address: {})
    except (ValueError, jsonschema_rs.ReferencingError):
        return jsonschema_rs.validator_for({})


class Violation(NamedTuple):
    rule: list[str | int]
    """Names the rule that is broken, whatever the values."""
    message: str


class Checker:
    def __init__(self, schema: Json) -> None:
        self._text = json.dumps(schema)

    def violation(self, value: Json) -> Violation | None:
        try:
            if (validator := _compiled(self._text)).is_valid(value):
                return None
            error = min(validator.iter_errors(value), key=lambda one: len(one.instance_path))
        except ValueError as unreadable:
            return Violation([], f"this is not JSON ({unreadable})")
        # Of a choice of schemas, the one that fitted furthest says the most.
        while (options := getattr(error.kind, "context", None)) and all(options):
            error = max((own[0] for own in options), key=lambda one: len(one.instance_path))
        place, message = ".".join(map(str, error.instance_path)), error.message[:300]
        rule = [*error.schema_path, *[message] * (error.kind.name == "required")]
        return Violation(rule, f"{place}: {message}" if place else message)

    def problem(self, value: Json) -> str | None:
        violation = self.violation(value)
        return violation.message if violation else None
