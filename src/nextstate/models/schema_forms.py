"""The forms in which a server can be given an answer's schema, and the check of the answer against it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from nextstate.core.schemas import SchemaChecker, closed_object, types_of
from nextstate.core.types import Json
from nextstate.core.values import after_thinking, compact, digest, parse_or_text
from nextstate.models.chat import Message
from nextstate.traces.formats.inline import json_values

FormName = Literal["as given", "strict", "in the prompt"]

_WRAPPER = "response"
_REFUSALS_TO_GIVE_UP = 3
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_NO_STRICT_FORM = ("$ref", "allOf", "patternProperties", "prefixItems")


class _NoStrictForm(Exception):
    """Strict mode cannot express this schema without ruling out answers that are needed."""


@dataclass(frozen=True)
class SchemaForm:
    name: FormName
    schema: Json
    is_wrapped: bool = False
    """The answer comes under one more key, because strict mode needs an object at the top."""

    @property
    def response_format(self) -> Json:
        if self.name == "in the prompt":
            return None
        described = {"name": "answer", "schema": self.schema}
        if self.name == "strict":
            described["strict"] = True
        return {"type": "json_schema", "json_schema": described}

    def messages(self, messages: list[Message]) -> list[Message]:
        if self.name != "in the prompt" or not messages:
            return messages
        *earlier, last = messages
        content = f"{last['content']}\n\nAnswer with JSON that fits this JSON Schema:\n{compact(self.schema)}"
        return [*earlier, Message(role=last["role"], content=content)]

    def unwrap(self, text: str) -> str:
        if self.is_wrapped:
            value = _json_in(text)
            if isinstance(value, dict) and list(value) == [_WRAPPER]:
                return compact(value[_WRAPPER])
        return text


class SchemaForms:
    """Remembers which forms one server refuses. Most refusals are about one schema, so they are kept by schema."""

    def __init__(self) -> None:
        self._refused: dict[FormName, set[str]] = defaultdict(set)
        self._accepted: set[FormName] = set()

    def best_for(self, schema: Json) -> SchemaForm:
        if self._may_accept("as given", schema):
            return SchemaForm("as given", schema)
        if self._may_accept("strict", schema) and (strict := strict_form(schema)):
            return strict
        return SchemaForm("in the prompt", schema)

    def refuse(self, form: SchemaForm, schema: Json) -> None:
        self._refused[form.name].add(digest(schema))

    def accept(self, form: SchemaForm) -> None:
        self._accepted.add(form.name)

    def _may_accept(self, name: FormName, schema: Json) -> bool:
        refused = self._refused[name]
        if len(refused) >= _REFUSALS_TO_GIVE_UP and name not in self._accepted:
            return False
        return not refused or digest(schema) not in refused


def strict_form(schema: Json) -> SchemaForm | None:
    """Returns the schema in the subset that strict mode takes, or None if it has no such form.

    Bounds and patterns are left out, so the answer still has to be checked. Optional keys stay optional: Anthropic
    accepts them, and where OpenAI does not, requiring them would make the model invent values.
    """
    try:
        strict = _strict(schema)
    except _NoStrictForm:
        return None
    if strict.get("type") == "object":
        return SchemaForm("strict", strict)
    return SchemaForm("strict", closed_object(**{_WRAPPER: strict}), is_wrapped=True)


def _strict(schema: Json) -> dict[str, Json]:
    if not isinstance(schema, dict) or any(keyword in schema for keyword in _NO_STRICT_FORM):
        raise _NoStrictForm
    if "const" in schema:
        return _one_of_values([schema["const"]])
    if "enum" in schema:
        return _one_of_values(schema["enum"])
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return _any_of([_strict(alternative) for alternative in alternatives])
    return _any_of([_strict_of_type(schema, name) for name in types_of(schema)])


def _any_of(alternatives: list[dict[str, Json]]) -> dict[str, Json]:
    if not alternatives:
        raise _NoStrictForm
    return alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}


def _one_of_values(values: list[Json]) -> dict[str, Json]:
    by_type: dict[str, list[Json]] = defaultdict(list)
    for value in values:
        if type(value) not in _JSON_TYPES:
            raise _NoStrictForm
        by_type[_JSON_TYPES[type(value)]].append(value)
    return _any_of([{"type": name, "enum": allowed} for name, allowed in by_type.items()])


def _strict_of_type(schema: dict[str, Json], name: str) -> dict[str, Json]:
    strict: dict[str, Json] = {"type": name}
    if "description" in schema:
        strict["description"] = schema["description"]
    if name == "array":
        strict["items"] = _strict(schema.get("items"))
    if name == "object":
        properties = schema.get("properties", {})
        other_keys = schema.get("additionalProperties")
        is_open = other_keys is not False and (other_keys is not None or not properties)
        if is_open:
            raise _NoStrictForm
        strict["properties"] = {key: _strict(value) for key, value in properties.items()}
        strict["required"] = schema.get("required", [])
        strict["additionalProperties"] = False
    return strict


def _json_in(text: str) -> Json:
    """Returns the JSON value in an answer, which may stand after thinking or in a fence, or else the text."""
    value = parse_or_text(text)
    if not isinstance(value, str):
        return value
    answer = after_thinking(text)
    return next(json_values(answer), answer)


def schema_violation(text: str, schema: Json) -> str | None:
    """Returns how an answer breaks the schema, in words for the model, or None if it fits."""
    violation = SchemaChecker(schema).violation(_json_in(text))
    return f"the answer does not fit its schema: {violation.message}" if violation else None
