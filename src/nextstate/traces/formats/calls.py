"""Rows that each hold one call, or one half of it, as home-made logs and database exports do."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from nextstate.core.types import Action, Json, Trajectory
from nextstate.state.rows import plain_name
from nextstate.traces.documents import Item
from nextstate.traces.formats.base import BadRecord, Doubt, LogFormat, decoded, first_of
from nextstate.traces.formats.call_fields import FIELDS_OF_A_RUN, FieldPaths, Fields, how_to_map, unknown_keys
from nextstate.traces.formats.conversation import Conversation, arguments_of, text_of

RowKind = Literal["call", "result", "user", "assistant"]


def _words(text: str) -> list[str]:
    return [plain_name(word) for word in text.split()]


_CALL_KINDS = _words("tool_call tool_use tool_start on_tool_start tool_call_start tool_request pre_tool_use")
_FAILURE_KINDS = _words("tool_error on_tool_error tool_call_error post_tool_use_failure")
_RESULT_KINDS = _words(
    "tool_result tool_end on_tool_end tool_call_end tool_call_result tool_response tool_output post_tool_use"
)
_SURE_KINDS: dict[str, RowKind] = {
    **dict.fromkeys(_CALL_KINDS, "call"),
    **dict.fromkeys(_RESULT_KINDS + _FAILURE_KINDS, "result"),
}
# Other formats use these words too, so such a row is taken only if no other format wants it.
_LOOSE_KINDS: dict[str, RowKind] = {
    **dict.fromkeys(_words("call request start function_call"), "call"),
    **dict.fromkeys(_words("result response end function_result"), "result"),
}
_TALK_KINDS: dict[str, RowKind] = {
    **dict.fromkeys(_words("user_message user_input user_prompt user_prompt_submit"), "user"),
    **dict.fromkeys(_words("assistant_message agent_message"), "assistant"),
}
_KINDS = _SURE_KINDS | _LOOSE_KINDS | _TALK_KINDS
_WHOLE_CALL_KINDS = ("", "tool", "functioncall", *_SURE_KINDS)
_CALL_LISTS = _words("calls tool_calls steps actions")
_FLAGS = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}
_NULLS = ("", "null", "none", "nan", "\\n")
_FAILED = ("error", "failed", "failure", "timeout")
_SUCCEEDED = ("success", "succeeded", "ok")
_UNFINISHED = ("pending", "started", "running")


@dataclass(slots=True)
class _Row:
    place: str
    record: dict[str, Json]
    fields: Fields
    run: tuple[str, ...]
    call_id: str

    @classmethod
    def of(cls, place: str, record: dict[str, Json], fields: Fields) -> "_Row":
        return cls(place, record, fields, _run_of(fields), _label(fields.get("id")) or _label(fields.get("row_id")))


def _label(value: Json) -> str:
    """Returns an id or a word as text. It is empty for null, however a table spells that."""
    if value is None:
        return ""
    text = str(value).strip()
    return "" if len(text) <= 4 and text.lower() in _NULLS else text


def _kind(fields: Fields) -> str:
    kind = fields.get("kind")
    return plain_name(kind) if isinstance(kind, str) else ""


def _tool(fields: Fields) -> str:
    name = fields.get("tool") or fields.get("name")
    return name.strip() if isinstance(name, str) else ""


def _has_outcome(fields: Fields) -> bool:
    return "result" in fields or "error" in fields


def _is_surely_a_row(paths: FieldPaths, record: dict[str, Json]) -> bool:
    return _are_sure(paths, record, paths.fields_of(record))


def _are_sure(paths: FieldPaths, record: dict[str, Json], fields: Fields) -> bool:
    if paths.paths and any(field in paths and _label(fields.get(field)) for field in ("tool", "id")):
        return True
    kind = _kind(fields)
    if _tool(fields) and "arguments" in fields and _has_outcome(fields):
        return "tool" in fields or kind in _WHOLE_CALL_KINDS
    if "role" in record or isinstance(record.get("message"), dict):
        return False
    if kind in _TALK_KINDS:
        return isinstance(fields.get("content"), str) and bool(_run_of(fields))
    return kind in _SURE_KINDS or (kind in _LOOSE_KINDS and "session" in fields and _may_be_a_row(paths, record))


def _may_be_a_row(paths: FieldPaths, record: dict[str, Json]) -> bool:
    fields = paths.fields_of(record)
    if isinstance(fields.get("tool"), str) and _tool(fields):
        return "arguments" in fields or _has_outcome(fields)
    if _LOOSE_KINDS.get(_kind(fields)) == "call":
        return bool(_tool(fields)) and "arguments" in fields
    return bool(_label(first_of(fields, "id", "row_id"))) and _has_outcome(fields) and _is_linked(fields)


def _is_linked(fields: Fields) -> bool:
    """Says whether a row without a tool's name presents itself as the result of a call."""
    return "id" in fields or _KINDS.get(_kind(fields)) == "result" or (not _kind(fields) and "result" in fields)


def _calls_listed_in(paths: FieldPaths, record: dict[str, Json]) -> list[Json]:
    """Returns the rows in a record such as `{"task": ..., "calls": [...]}`."""
    for key, value in record.items():
        if paths.paths or plain_name(str(key)) in _CALL_LISTS:
            rows = decoded(value)
            if isinstance(rows, list) and any(isinstance(row, dict) and _is_surely_a_row(paths, row) for row in rows):
                return rows
    return []


def _run_of(fields: Fields) -> tuple[str, ...]:
    """Returns what tells a row's run from the others. It is empty if the row has no such field."""
    if "run" in fields:
        names = ["run"]
    elif _label(fields.get("session")):
        names = ["session", "episode", "trial"]  # One session may have a trace for each request.
    else:
        names = ["trace", "episode", "trial", "task_id"]
    labels = tuple(map(_label, map(fields.get, names)))
    return labels if any(labels) else ()


def _rows_in(paths: FieldPaths, item: Item) -> Iterator[_Row]:
    fields = paths.fields_of(item.value)
    listed = [] if _are_sure(paths, item.value, fields) else _calls_listed_in(paths, item.value)
    if not listed:
        yield _Row.of(item.place, item.value, fields)
        return
    shared = {name: fields[name] for name in ("run", *FIELDS_OF_A_RUN) if name in fields}
    for number, record in enumerate(listed, 1):
        record = record if isinstance(record, dict) else {}
        row = _Row.of(f"{item.place}, call {number}", record, shared | paths.fields_of(record))
        if not _names_its_session(row):
            row.run = (*row.run, item.place)  # Two records with one task's id are two tries at it.
        yield row


def _names_its_session(row: _Row) -> bool:
    return bool(_label(first_of(row.fields, "run", "session")))


def _group(paths: FieldPaths, items: list[Item]) -> Iterator[Item | Doubt]:
    rows = [row for item in items for row in _rows_in(paths, item)]
    _refuse_missing_fields(paths, rows)
    runs: dict[tuple[str, ...], list[_Row]] = {}
    run_of_call = {row.call_id: row.run for row in rows if row.run and row.call_id}
    for row in rows:
        if row.run:
            run_of_call[row.call_id] = row.run
        elif row.call_id:
            row.run = run_of_call.get(row.call_id, ())
        runs.setdefault(row.run, []).append(row)
    has_result_rows = any(map(_is_only_a_result, rows))
    for run, own_rows in runs.items():
        place = own_rows[0].place
        if reason := _why_they_may_be_several_runs(own_rows, has_other_runs=len(runs) > 1):
            yield Doubt(place, f"{len(own_rows)} rows are read as one run, but {reason}")
        ordered = _in_order(own_rows)
        if ordered is None:
            yield Doubt(place, "this run's times are unclear, so its rows keep the file's order. Use ISO 8601")
        id = next(filter(None, run), None)
        yield Item({"id": id, "rows": ordered or own_rows, "split": has_result_rows}, place)


def _refuse_missing_fields(paths: FieldPaths, rows: list[_Row]) -> None:
    found = {field for row in rows for field in row.fields}
    hint = how_to_map(rows[0].record)
    for field, path in paths.paths:
        if field not in found and field != "error":
            raise BadRecord(f'no row has "{path}", which --map gives for {field} {hint}')
    if not any(_tool(row.fields) for row in rows):
        raise BadRecord(f"no row names a tool {hint}")
    if "arguments" not in found:
        raise BadRecord(f"no row has a call's arguments {hint}")
    if "result" not in found and not any(_reply(row.fields) for row in rows):
        raise BadRecord(f"no row has a call's result {hint}")


def _why_they_may_be_several_runs(rows: list[_Row], *, has_other_runs: bool) -> str:
    if len(rows) < 2 or _names_its_session(rows[0]):
        return ""
    if not rows[0].run and has_other_runs:
        return "they have no run id, and other rows have one"
    if not rows[0].run and (path := _label_that_differs(rows)):
        return f'"{path}" differs among them. If it names the run, pass --map run={path}'
    if _starts_again(_column(rows, "step")):
        return "their step numbers start again. Name the run's field with --map run=PATH"
    return ""


def _label_that_differs(rows: list[_Row]) -> str | None:
    """Returns the path of an unknown field that sorts the rows into groups, as a run's id would."""
    for key in unknown_keys(rows[0].record):
        for path, values in _columns_under(key, [row.record.get(key) for row in rows]):
            is_label = plain_name(path).endswith("id") or all(_number(value) is None for value in values)
            if is_label and 1 < len(set(map(str, values))) < len(rows):
                return path
    return None


def _columns_under(key: str, values: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    if isinstance(values[0], dict):
        for name, first in values[0].items():
            if isinstance(first, str | int):
                yield f"{key}.{name}", [first_of(value, name) for value in values]
    elif isinstance(values[0], str | int):
        yield key, values


def _starts_again(steps: list[float]) -> bool:
    return len(set(steps)) < len(steps) and steps not in (sorted(steps), sorted(steps, reverse=True))


def _number(value: Json) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _moment(value: Json, *, day_first: bool) -> float | None:
    if not isinstance(value, str) or _number(value) is not None:
        return _number(value)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        from dateutil import parser

        try:
            moment = parser.parse(value, dayfirst=day_first and not value[:4].isdecimal())
        except (ValueError, OverflowError):
            return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _column(rows: list[_Row], field: str) -> list[float]:
    """Returns the rows' times or numbers. Returns nothing if a row lacks one, or their order is ambiguous."""
    if field not in rows[0].fields:
        return []
    readings = []
    for day_first in (False, True):
        moments = (_moment(row.fields.get(field), day_first=day_first) for row in rows)
        readings.append([moment for moment in moments if moment is not None])
    if any(len(reading) < len(rows) for reading in readings):
        return []
    orders = [sorted(range(len(rows)), key=reading.__getitem__) for reading in readings]
    return readings[0] if orders[0] == orders[1] else []


def _in_order(rows: list[_Row]) -> list[_Row] | None:
    """Sorts a run's rows by step and time. Returns None if there are only times, and they are unclear."""
    steps, times = _column(rows, "step"), _column(rows, "time")
    if order := _column(rows, "order"):
        columns = [order]
    elif steps and len(set(steps)) == len(steps):
        columns = [steps]
    elif times:
        columns = [times, steps] if steps else [times]
    elif steps and not _starts_again(steps):
        columns = [steps]
    else:
        is_dated = all(_label(first_of(row.fields, "order", "time")) for row in rows)
        return None if is_dated and len(rows) > 1 else rows
    keyed = list(zip(zip(*columns, strict=True), rows, strict=True))
    # In an export that lists the newest first, rows with the same time are in reverse too.
    if keyed[0][0] > keyed[-1][0] and all(one[0] >= other[0] for one, other in itertools.pairwise(keyed)):
        keyed.reverse()
    return [row for _, row in sorted(keyed, key=lambda pair: pair[0])]


def _is_only_a_result(row: _Row) -> bool:
    kind = _KINDS.get(_kind(row.fields))
    return kind == "result" or (kind is None and not _tool(row.fields) and _is_answered(row.fields))


def _is_answered(fields: Fields) -> bool:
    return fields.get("result") not in (None, "") or _error_flag(fields) is True


def _flag(value: Json) -> bool | None:
    return None if value is None else _FLAGS.get(_label(value).lower().removesuffix(".0"))


def _error_flag(fields: Fields) -> bool | None:
    """Returns whether the row says that its call failed, or None if it does not say."""
    if (flag := _flag(fields.get("is_error"))) is not None:
        return flag
    if _kind(fields) in _FAILURE_KINDS or _error_message(fields) or _flag(fields.get("error")):
        return True
    if (success := _flag(fields.get("success"))) is not None:
        return not success
    status = _label(fields.get("status")).lower()
    if status in _FAILED or (status.isdecimal() and len(status) == 3 and status[0] in "45"):
        return True
    return False if status in _SUCCEEDED else _flag(fields.get("error"))


def _error_message(fields: Fields) -> Json:
    error = fields.get("error")
    return error if error and _label(error) and _flag(error) is None else None


def _reply(fields: Fields) -> Json:
    result = fields.get("result")
    if result in (None, "") and _KINDS.get(_kind(fields)) == "result":
        result = fields.get("content")
    error = _error_message(fields)
    return error if error and not _label(result) else result


def _read_run(run: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    waiting: set[str] = set()  # The calls that have had no result yet: by id, or else by their tool's name.
    for row in run["rows"]:
        conversation.at(row.place)
        fields, tool = row.fields, _tool(row.fields)
        kind = _KINDS.get(_kind(fields))
        key = row.call_id or tool
        is_answered = _is_answered(fields) or kind == "result"
        # Where results have rows of their own, an empty cell is no result. Elsewhere it is an empty result.
        is_unfinished = run["split"] or not _has_outcome(fields) or _label(fields.get("status")).lower() in _UNFINISHED
        if kind in ("user", "assistant"):
            conversation.say("user" if kind == "user" else "assistant", text_of(fields.get("content")))
        elif tool and not is_answered and is_unfinished:
            conversation.call(tool, fields.get("arguments"), row.call_id)
            waiting.add(key)
        elif tool and key not in waiting and (fields.get("arguments") not in (None, "") or kind != "result"):
            action = Action(tool, arguments_of(fields.get("arguments")))
            conversation.turn(action, _reply(fields), is_error=_error_flag(fields))
        elif tool or is_answered or (row.call_id and "result" in fields and not _kind(fields)):
            conversation.reply(_reply(fields), row.call_id, name=tool, is_error=_error_flag(fields))
            waiting.discard(key)
        elif kind == "call":
            conversation.unpaired(f"{row.place}: a call is left out: it names no tool")
    task, task_id = (_first_filled(run["rows"], field) for field in ("task", "task_id"))
    return conversation.trajectory(task=task, task_id=task_id)


def _first_filled(rows: list[_Row], field: str) -> Json:
    return next((row.fields[field] for row in rows if _label(row.fields.get(field))), None)


def formats_for(paths: FieldPaths) -> tuple[LogFormat, LogFormat]:
    """Returns the format twice: for rows that are surely calls, and for rows that no other format has taken."""

    def is_left_over(record: dict[str, Json]) -> bool:
        return _may_be_a_row(paths, record) or bool(_calls_listed_in(paths, record))

    group = functools.partial(_group, paths)
    return (
        LogFormat("calls", functools.partial(_is_surely_a_row, paths), _read_run, group=group),
        LogFormat("calls", is_left_over, _read_run, group=group),
    )
