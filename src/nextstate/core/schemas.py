"""JSON Schemas: inferring one from examples, and checking a value against one."""

from collections.abc import Sequence

import jsonschema
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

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


def schema_fault(schema: Json) -> str | None:
    """Why `schema` is not a valid JSON Schema."""
    try:
        _dialect(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        return f"not a valid JSON Schema: {error.message}"
    return None


def _dialect(schema: Json) -> type[Validator]:
    return jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)


class Checker:
    """A schema compiled once, to check many values."""

    def __init__(self, schema: Json) -> None:
        # An empty registry: a reference to another document is never fetched.
        self._validator = _dialect(schema)(schema, registry=Registry())

    def violation(self, value: Json) -> jsonschema.ValidationError | None:
        try:
            found: jsonschema.ValidationError | None = jsonschema.exceptions.best_match(
                self._validator.iter_errors(value)
            )
        except Unresolvable:
            return None
        return found

    def problem(self, value: Json) -> str | None:
        if (violation := self.violation(value)) is None:
            return None
        place = ".".join(map(str, violation.absolute_path))
        return f"{place}: {violation.message[:300]}" if place else violation.message[:300]
