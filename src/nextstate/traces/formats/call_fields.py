"""Finds the parts of a call in one row of a home-made log: by their usual names, or by the paths that a user gives."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Json
from nextstate.state.rows import plain_name
from nextstate.traces.formats.base import decoded

MAPPED_FIELDS = ("run", "tool", "arguments", "result", "error", "id", "order", "task")

# Case and punctuation do not matter in these names. Where a row has several, the earlier one is used.
_NAMES = {
    "tool": "tool tool_name function_name function",
    "name": "name",
    "arguments": "arguments args tool_input tool_args tool_arguments input params parameters inputs kwargs "
    "arguments_json args_json input_json",
    "result": "result output tool_result tool_output tool_response response observation outputs return_value "
    "result_json output_json",
    "content": "content text prompt message",
    "error": "error error_message exception",
    "is_error": "is_error failed",
    "success": "success ok",
    "status": "status status_code",
    "kind": "type event event_type hook_event_name kind run_type span_type",
    "id": "call_id tool_call_id tool_use_id tool_id",
    "row_id": "id request_id",
    "step": "step step_index step_number step_id seq sequence call_index index idx turn turn_index",
    "time": "start_time started_at timestamp ts time created_at datetime",
    "task": "task user_request",
    "session": "session_id session conversation_id conversation thread_id chat_id",
    "trace": "run_id run trace_id",
    "episode": "episode episode_id trajectory_id rollout_id conversation_id",
    "task_id": "task_id instance_id sample_id",
    "trial": "trial epoch",
}
FIELDS_OF_A_RUN = ("session", "trace", "episode", "task_id", "trial", "task")
_CALL_HOLDERS = ("tool", "function", "toolcall")
_CONTEXT_HOLDERS = ("metadata", "meta", "context", "attributes", "extra", "labels", "tags", "config", "configurable")
_RUN_HOLDERS = ("session", "conversation", "thread", "run", "trace", "episode")
# These only choose the example in a refusal. No log is read by them.
_HINT_WORDS = {
    "run": "session conversation thread trace episode run job",
    "tool": r"tool.?name (call|function|action)\.name tool fn func method action name op$",
    "arguments": "arg param input payload request in$",
    "result": "result output response reply return observation out$",
    "error": "err exception",
}
_PATH_STEP = re.compile(r"[^.\[\]]+")
_MAX_SHOWN_PATHS = 16

Fields = dict[str, Json]


@dataclass(frozen=True)
class FieldPaths:
    """Where the rows of one log keep the parts of a call, as `--map tool=call.name` says."""

    paths: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, paths: Mapping[str, str]) -> "FieldPaths":
        for field, path in paths.items():
            if field not in MAPPED_FIELDS:
                raise InputError(f'--map has no field named "{field}". {suggest(field, MAPPED_FIELDS)}')
            if not _PATH_STEP.search(path):
                raise InputError(f"--map takes a field and a path, such as {field}=call.{field}.")
        return cls(tuple(paths.items()))

    def __contains__(self, field: str) -> bool:
        return field in dict(self.paths)

    def fields_of(self, row: dict[str, Json]) -> Fields:
        """Returns the parts that the row has. A part that has a path is looked for only there."""
        fields = _named_fields(row)
        for field, path in self.paths:
            fields.pop(field, None)
            for value in islice(_values_at(row, _PATH_STEP.findall(path)), 1):
                fields[field] = value
        return fields


NO_PATHS = FieldPaths()


def _values_at(value: Json, steps: list[str]) -> Iterator[Json]:
    """Yields what a path leads to. It passes through JSON in a string, and through keys that hold dots."""
    if not steps:
        yield value
        return
    value = decoded(value)
    if isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        yield from _values_at(value[int(steps[0])], steps[1:])
    elif isinstance(value, dict):
        for length in range(len(steps), 0, -1):
            key = ".".join(steps[:length])
            if key in value:
                yield from _values_at(value[key], steps[length:])


@functools.lru_cache(maxsize=4096)
def _layout(keys: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns each field with a key that may hold it, best first, and the keys that may hold further fields."""
    keys = tuple(key for key in keys if isinstance(key, str))
    spellings = {plain_name(key): key for key in keys}
    for key in keys:
        holder, _, name = key.rpartition(".")  # A table spells a nested key as `metadata.session_id`.
        if plain_name(holder.partition(".")[0]) in _CONTEXT_HOLDERS:
            spellings.setdefault(plain_name(name), key)
    found = []
    for field, names in _NAMES.items():
        found += [(field, spellings[name]) for name in map(plain_name, names.split()) if name in spellings]
    return found, [key for key in keys if plain_name(key) in (*_CALL_HOLDERS, *_CONTEXT_HOLDERS, *_RUN_HOLDERS)]


def _named_fields(row: dict[str, Json], depth: int = 0) -> Fields:
    found, holders = _layout(tuple(row))
    fields: Fields = {}
    inner_fields: Fields = {}
    opened = []
    for key in holders if depth < 2 else ():
        if isinstance(inner := _object_in(row[key]), dict):
            opened.append(key)
            inner_fields = _fields_under(plain_name(key), inner, depth + 1) | inner_fields
    for field, key in found:
        if key not in opened and fields.get(field) in (None, ""):
            fields[field] = row[key]
    for field, value in inner_fields.items():
        if fields.get(field) in (None, ""):
            fields[field] = value
    return fields


def _object_in(value: Json) -> Json:
    return decoded(value) if isinstance(value, str) and value.startswith("{") else value


def _fields_under(holder: str, inner: dict[str, Json], depth: int) -> Fields:
    if holder in _RUN_HOLDERS and "id" in inner:
        return _named_fields({f"{holder}_id": inner["id"]})
    fields = _named_fields(inner, depth)
    if holder not in _CALL_HOLDERS:
        return {field: fields[field] for field in FIELDS_OF_A_RUN if field in fields}
    fields.pop("kind", None)
    if "name" in fields:
        fields["tool"] = fields.pop("name")
    return fields


def unknown_keys(row: dict[str, Json]) -> list[str]:
    """Returns the row's keys that are not a usual name for any part of a call."""
    known = {key for _, key in _layout(tuple(row))[0]}
    return [key for key in row if key not in known]


def how_to_map(row: dict[str, Json]) -> str:
    """Returns the row's paths and an example of `--map` that uses them, to follow a refusal."""
    paths = list(islice(_paths_in(row), 200))
    guesses = {field: _likeliest(paths, words) for field, words in _HINT_WORDS.items()}
    if not guesses["error"]:
        del guesses["error"]
    options = " ".join(f"--map {_quoted(field, path or 'PATH')}" for field, path in guesses.items())
    shown = ", ".join(paths[:_MAX_SHOWN_PATHS])[:300]
    return f"(its keys: {shown}). If each row is a call, say where its parts are, as in {options}"


def _quoted(field: str, path: str) -> str:
    return f'"{field}={path}"' if " " in path else f"{field}={path}"


def _paths_in(row: dict[str, Json]) -> Iterator[str]:
    for key, value in row.items():
        yield str(key)
        if isinstance(inner := _object_in(value), dict):
            yield from (f"{key}.{name}" for name in islice(inner, 6))


def _likeliest(paths: list[str], words: str) -> str | None:
    for word in words.split():
        for path in paths:
            if re.search(rf"(?<![a-z]){word}", path, re.I):
                return path
    return None
