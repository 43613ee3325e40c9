"""Reads a real reply: whether it is a refusal, and the records that it shows."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nextstate.core.types import Json, Observation
from nextstate.core.values import failed, parse_or_text
from nextstate.explore.names import KEYS, last_word, words_of
from nextstate.http.replies import as_reply

Fields = dict[str, Json]

_ERROR = re.compile(r"\s*\w+ (error|failed)\b", re.I)
_NOT_FOUND = re.compile(r"not found|no such|does not exist|doesn't exist|ENOENT", re.I)
_ENVELOPES = frozenset("data item result record value row entry element content object".split())
_MOST_RECORDS, _LONGEST_LITERAL, _DEEPEST_ENVELOPE = 30, 100_000, 3


@dataclass(frozen=True)
class Reply:
    text: str
    value: Json
    """The body or the text, parsed if it can be."""
    is_refusal: bool
    status: int = 0
    headers: dict[str, Json] = field(default_factory=dict)

    @property
    def is_not_found(self) -> bool:
        if self.status:
            return self.status in (404, 410)
        return self.is_refusal and _NOT_FOUND.search(self.text) is not None

    @property
    def is_list(self) -> bool:
        if isinstance(self.value, dict) and key_field(self.value) is None:
            return any(isinstance(self.value[name], list) for name in self.value if last_word(name) in _ENVELOPES)
        return isinstance(self.value, list)

    @property
    def is_empty(self) -> bool:
        lists = list(self.value.values()) if isinstance(self.value, dict) else [self.value]
        lists = [part for part in lists if isinstance(part, list)]
        return bool(lists) and not any(lists) and not (isinstance(self.value, dict) and key_field(self.value))

    def records(self, noun: str) -> list[tuple[str, Fields]]:
        """Returns the outermost records, each with its kind. That is `noun`, unless the reply names another."""
        if isinstance(self.value, str):
            found = re.search(rf"(?:\bid\b[:= ]+|\b{re.escape(noun)} #?)([\w-]*\d[\w-]*)", self.value[:200], re.I)
            return [(noun, {"id": parse_or_text(found[1])})] if found else []
        return list(_records_in(self.value, noun, _DEEPEST_ENVELOPE))


def read_reply(observation: Observation, *, is_http: bool) -> Reply:
    text = observation.text
    if is_http and (reply := as_reply(text)):
        status = reply["status"]
        return Reply(text, reply.get("body"), status >= 300, status, reply.get("headers", {}))
    return Reply(text, _parsed(text), failed(observation) or _ERROR.match(text) is not None)


def _parsed(text: str) -> Json:
    """Servers in Python often print their values instead of sending JSON."""
    value = parse_or_text(text)
    if isinstance(value, str) and text.startswith(("[", "{")) and len(text) < _LONGEST_LITERAL:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text
    return value


def key_field(fields: Fields, noun: str = "") -> str | None:
    """Returns the field that most likely identifies the record."""
    names = {words_of(str(name)): name for name, value in fields.items() if type(value) in (str, int) and value != ""}
    for key in KEYS:
        if name := names.get((key,)) or names.get((noun, key)):
            return name
    return None


def _records_in(value: Json, noun: str, depth: int) -> Iterator[tuple[str, Fields]]:
    if isinstance(value, list):
        for item in value[:_MOST_RECORDS]:
            yield from _records_in(item if isinstance(item, dict) else {"name": item}, noun, 0)
    elif isinstance(value, dict):
        inner = {str(name): part for name, part in value.items() if isinstance(part, dict | list)}
        has_envelope = any(last_word(name) in (*_ENVELOPES, noun) for name in inner)
        is_record = last_word(key_field(value, noun) or "") not in ("", "code") or not inner
        if depth == 0 or is_record or (len(value) > len(inner) + 4 and not has_envelope):
            yield noun, flattened(value)
            return
        for name, part in inner.items():
            yield from _records_in(part, noun if last_word(name) in _ENVELOPES else last_word(name), depth - 1)
        if rest := {str(name): part for name, part in value.items() if name not in inner}:
            yield "page", rest


def flattened(record: Fields) -> Fields:
    """Keeps scalars and lists of them. The keys of an inner record become fields such as `owner.id`."""
    fields = {}
    for name, value in record.items():
        if isinstance(value, dict):
            for inner, part in value.items():
                if last_word(str(inner)) in KEYS and type(part) in (str, int):
                    fields[f"{name}.{inner}"] = part
        elif isinstance(value, list):
            fields[str(name)] = [item for item in value if type(item) in (str, int)]
        else:
            fields[str(name)] = value
    return fields
