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
_PYTHON_SPELLINGS = {
    "dict": "object",
    "float": "number",
    "int": "integer",
    "str": "string",
    "list": "array",
    "tuple": "array",
    "bool": "boolean",
}


def infer_schema(examples: Sequence[Json]) -> dict[str, Json]:
    """Returns a schema with the types and keys that the examples show. Objects keyed by data become maps."""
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
        schema["properties"] = {key: infer_schema([item[key] for item in objects if key in item]) for key in keys}
        if required := [key for key in keys if all(key in item for item in objects)]:
            schema["required"] = required
    return schema


def closed_object(**properties: Json) -> dict[str, Json]:
    """Returns the schema of an object that has all of these keys and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def is_map(objects: list[dict[str, Json]]) -> bool:
    """Whether these objects are keyed by data, such as ids, and not by field names."""
    keys = {key for item in objects for key in item}
    if not keys:
        return False
    if all(sum(map(str.isdigit, key)) >= 3 for key in keys):
        return True
    widest = max(map(len, objects))
    keys_seldom_repeat = len(keys) > max(12, 3 * widest)
    is_wide_and_uniform = widest > 30 and len({type(value) for value in objects[0].values()}) == 1
    return keys_seldom_repeat or is_wide_and_uniform


def types_of(schema: Json) -> list[str]:
    named = schema.get("type", []) if isinstance(schema, dict) else []
    return [named] if isinstance(named, str) else list(named)


def respell_types(schema: Json) -> Json:
    """Returns the schema with JSON Schema's names for types.

    Tools described by Python programs say `dict` and `float` for `object` and `number`, and Gemini's use capitals.
    """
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


def _without_unknown_draft(schema: Json) -> Json:
    """Removes a `$schema` that is not one of the standard drafts, because it would have to be fetched."""
    if not isinstance(schema, dict) or _DRAFT.fullmatch(str(schema.get("$schema"))):
        return schema
    return {key: part for key, part in schema.items() if key != "$schema"}


def schema_problem(schema: Json) -> str | None:
    """Returns why `schema` is not a valid JSON Schema, or None if it is one."""
    try:
        jsonschema_rs.meta.validate(_without_unknown_draft(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return f"not a valid JSON Schema: {str(error).splitlines()[0][:300]}"
    return None


@functools.lru_cache(maxsize=4096)
def _compiled(text: str) -> jsonschema_rs.Validator:
    """Returns a validator for the schema in `text`. If it cannot be compiled, the validator accepts anything.

    A reference to another document is never fetched, and accepts anything too. The library stops matching a pattern
    after a million steps, so no pattern can hang.
    """
    try:
        schema = _without_unknown_draft(json.loads(text))
        return jsonschema_rs.validator_for(schema, validate_formats=False, retriever=lambda address: {})
    except (ValueError, jsonschema_rs.ReferencingError):
        return jsonschema_rs.validator_for({})


def _depth(error: jsonschema_rs.ValidationError) -> int:
    return len(error.instance_path)


class Violation(NamedTuple):
    rule: list[str | int]
    """Identifies the rule that is broken. It is the same for all values that break that rule."""
    message: str


class SchemaChecker:
    """Checks values against one schema."""

    def __init__(self, schema: Json) -> None:
        self._text = json.dumps(schema)

    def violation(self, value: Json) -> Violation | None:
        """Returns the outermost rule that the value breaks, or None if it is valid."""
        try:
            validator = _compiled(self._text)
            if validator.is_valid(value):
                return None
            error = min(validator.iter_errors(value), key=_depth)
        except ValueError as unreadable:
            return Violation([], f"this is not JSON ({unreadable})")
        # Where the schema offers alternatives, the one that matched deepest has the most useful error.
        while (alternatives := getattr(error.kind, "context", None)) and all(alternatives):
            error = max((errors[0] for errors in alternatives), key=_depth)
        path = ".".join(map(str, error.instance_path))
        message = error.message[:300]
        rule = list(error.schema_path)
        if error.kind.name == "required":
            rule.append(message)  # Only the message says which key is missing.
        return Violation(rule, f"{path}: {message}" if path else message)

    def problem(self, value: Json) -> str | None:
        violation = self.violation(value)
        return violation.message if violation else None


def without_length_limits(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    freed = {key: part for key, part in schema.items() if key not in ("maxItems", "maxLength", "maxProperties")}
    for key in freed.keys() & {"items", "additionalProperties"}:
        freed[key] = without_length_limits(freed[key])
    if "properties" in freed:
        freed["properties"] = {name: without_length_limits(part) for name, part in freed["properties"].items()}
    if "anyOf" in freed:
        freed["anyOf"] = [without_length_limits(option) for option in freed["anyOf"]]
    return freed
