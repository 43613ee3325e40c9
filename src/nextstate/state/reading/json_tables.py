"""The tables in a JSON or JSONL file."""

import json
import re
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.reading.pages import PagedReply, is_table, paged_reply
from nextstate.state.reading.parts import Part, table_name
from nextstate.state.rows import numbered

_WRAPPERS = ("data", "results", "result", "value", "records", "rows", "nodes", "edges")
_OPENING = re.compile(r"\S")


def read_json(path: Path, text: str) -> list[Part]:
    values = _values_in(path, text)
    if len(values) == 1 and isinstance(values[0], dict):
        reply = paged_reply(values[0])
        return _read_page(path, reply, str(path)) if reply else _read_object(path, values[0])
    rows = []
    for value in values:
        rows += value if isinstance(value, list) else [value]
    parts: list[Part] = []
    for number, row in enumerate(rows, 1):
        if not (reply := paged_reply(row, may_be_a_record=True)):
            break
        parts += _read_page(path, reply, f"{path}, page {number}")
    return parts if parts and len(parts) == len(rows) else [Part(table_name(path), path, rows)]


def _values_in(path: Path, text: str) -> list[Json]:
    decoder = json.JSONDecoder()
    values = []
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}). Save it again.") from None
        values.append(value)
    return values


def _read_page(path: Path, reply: PagedReply, source: str) -> list[Part]:
    rows = numbered(reply.rows, source)
    if reply.name.lower() in (*_WRAPPERS, "items"):
        return [Part(table_name(path), path, rows, reply.page)]
    others = [part for part in _read_object(path, reply.rest | {reply.name: []}) if part.name != reply.name]
    return [Part(reply.name, path, rows, reply.page), *others]


def _read_object(path: Path, whole: dict[str, Json]) -> list[Part]:
    """Reads an object that is one record, or records keyed by id, or several tables."""
    name = table_name(path)
    holds_tables = any(map(is_table, whole.values()))
    if not holds_tables and all(isinstance(part, dict) for part in whole.values()):
        holds_tables = len({frozenset(part) for part in whole.values()}) > 1
    if not holds_tables:
        return [Part(name, path, whole)]
    loose = {key: part for key, part in whole.items() if not isinstance(part, dict | list)}
    tables = {key: part for key, part in whole.items() if key not in loose}
    if loose and name not in whole:
        tables[name] = loose
    return [Part(key, path, table, is_named_exactly=True) for key, table in tables.items()]
