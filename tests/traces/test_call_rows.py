import csv
import io
import json

import pytest

from nextstate import InputError, read_logs
from nextstate.traces.formats.detect import read_log

CALL = {"tool": "get_loan", "arguments": {"loan_id": "L1"}, "result": "Zoë has it"}


@pytest.mark.parametrize("extra", [{}, {"type": "tool_call"}])
@pytest.mark.parametrize("key", ["session_id", "sessionId", "trace_id", "thread_id"])
def test_rows_of_calls_are_grouped_into_runs(tmp_path, key, extra):
    log = tmp_path / "log.jsonl"
    log.write_text("\n".join(json.dumps(CALL | extra | {key: run}) for run in "aba"))
    assert [len(run.turns) for run in read_log(log)] == [2, 1]


def test_a_log_in_another_encoding_is_named(tmp_path, caplog):
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps(CALL, ensure_ascii=False), encoding="cp1252")
    list(read_log(log))
    assert "log.jsonl: 1 of its characters" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_replacement_character_that_a_tool_printed_is_not_a_fault(tmp_path, caplog, encoding):
    log = tmp_path / "log.jsonl"
    row = {"tool": "read", "arguments": {}, "result": "caf\ufffd"}
    log.write_text(json.dumps(row, ensure_ascii=False), encoding=encoding)
    (run,) = read_log(log)
    assert (run.turns[0].observation.text, caplog.text) == ("caf\ufffd", "")


def read(tmp_path, rows, name="log.jsonl", **mapping):
    log = tmp_path / name
    log.write_text(rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows)), newline="")
    logs = read_logs(log, mapping=mapping)
    return [[(t.action.name, t.action.arguments, t.observation.text) for t in run.turns] for run in logs], logs


def as_table(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), delimiter=separator)
    writer.writeheader()
    for row in rows:
        writer.writerow({key: json.dumps(cell) if isinstance(cell, dict) else cell for key, cell in row.items()})
    return text.getvalue()


def get(number, **more):
    return {"tool": "get", "arguments": {"id": number}, "result": f"r{number}", **more}


def got(*numbers):
    return [("get", {"id": number}, f"r{number}") for number in numbers]


LAYOUTS = {
    "jsonl": lambda rows: rows,
    "array": json.dumps,
    "wrapper": lambda rows: json.dumps({"rows": rows, "total": len(rows)}),
    "csv": as_table,
    "tsv": lambda rows: as_table(rows, "\t"),
}
in_every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@in_every_layout
@pytest.mark.parametrize(
    "naming",
    [
        lambda run: {"Session ID": run},
        lambda run: {"traceId": run, "latency": 3},
        lambda run: {"metadata": {"session_id": run}},
        lambda run: {"metadata.thread_id": run},
        lambda run: {"session": {"id": run}},
        lambda run: {"run_id": "nightly", "episode": run},
    ],
)
def test_runs_stay_apart_however_their_id_is_spelled(tmp_path, layout, naming):
    runs, logs = read(tmp_path, layout([get(1, **naming("a")), get(2, **naming("b")), get(3, **naming("a"))]))
    assert runs == [got(1, 3), got(2)]
    assert not logs.skipped + logs.unpaired + logs.warnings


def test_a_session_keeps_its_traces_together(tmp_path):
    assert read(tmp_path, [get(n, session_id="a", trace_id=n) for n in (1, 2)])[0] == [got(1, 2)]


@in_every_layout
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("step", [10, 2, 9]),
        ("timestamp", ["2026-01-01T11:00:00Z", "2026-01-01T11:30:00+02:00", "2026-01-01 10:00:00"]),
        ("Time", ["14/02/2026 09:00", "31/01/2026 10:00", "13/02/2026 23:00"]),
        ("createdAt", [1767265200.5, 1767265100, 1767265200.25]),
    ],
)
def test_rows_are_ordered_by_step_or_time(tmp_path, layout, key, values):
    rows = [get(number, run="a", **{key: value}) for number, value in zip((3, 1, 2), values, strict=True)]
    assert read(tmp_path, layout(rows))[0] == [got(1, 2, 3)]


def test_a_newest_first_export_is_reversed_within_a_second_too(tmp_path):
    assert read(tmp_path, [get(3, ts=6), get(2, ts=5), get(1, ts=5)])[0] == [got(1, 2, 3)]


def test_times_whose_order_is_ambiguous_are_named(tmp_path):
    runs, logs = read(tmp_path, [get(2, time="02/01/2026"), get(1, time="01/02/2026")])
    assert runs == [got(2, 1)] and "file's order" in logs.warnings[0].reason


@in_every_layout
def test_a_call_and_its_result_on_two_rows_are_joined_by_id(tmp_path, layout):
    def call(number, run):
        return {"type": "tool_call", "sessionId": run, "id": f"c{number}", "name": "get", "args": {"id": number}}

    def result(number):
        return {"type": "tool_result", "id": f"c{number}", "output": f"r{number}"}

    rows = [call(1, "a"), call(2, "a"), call(3, "b"), call(4, "b"), result(2), result(3), result(1), result(5)]
    runs, logs = read(tmp_path, layout(rows))
    assert runs == [got(1, 2), got(3)]
    assert ["(id c4)" in logs.unpaired[0].reason, "(id c5)" in logs.unpaired[1].reason] == [True, True]
    assert len(logs.unpaired) == 2


def test_hooks_before_and_after_a_call_give_one_turn(tmp_path):
    call = {"session_id": "a", "tool_name": "get", "tool_input": {"id": 1}}
    rows = [
        {"session_id": "a", "hook_event_name": "UserPromptSubmit", "prompt": "Get it."},
        call | {"hook_event_name": "PreToolUse"},
        call | {"hook_event_name": "PostToolUse", "tool_response": "r1"},
    ]
    runs, logs = read(tmp_path, rows)
    assert runs == [got(1)] and not logs.unpaired
    assert [run.task for run in logs] == ["Get it."]


def test_a_record_that_lists_its_calls_is_a_run(tmp_path):
    runs, logs = read(tmp_path, [{"task": "One.", "calls": [get(1), get(2)]}, {"task": "Two.", "calls": [get(3)]}])
    assert runs == [got(1, 2), got(3)]
    assert [run.task for run in logs] == ["One.", "Two."]


def test_listed_calls_are_not_merged_by_the_id_of_their_export_or_their_task(tmp_path):
    export = {"run_id": "export", "calls": [get(1, session_id="a"), get(2, session_id="b")]}
    tries = [{"task_id": "t", "calls": [get(number)]} for number in (3, 4)]
    assert read(tmp_path, [export, *tries])[0] == [got(1), got(2), got(3), got(4)]


@in_every_layout
def test_error_flags_are_kept(tmp_path, layout):
    rows = [
        get(1, result="Error: is the first line of this file", is_error=False),
        get(2, is_error=True),
        get(3, result=None, error="no such id"),
        get(4, result="Error: no flag says so"),
        get(5, status="failed"),
        get(6, result="", error=None),
    ]
    (run,) = read(tmp_path, layout(rows))[1]
    assert [turn.observation.is_error for turn in run.turns] == [False, True, True, True, True, False]
    assert (run.turns[2].observation.text, run.turns[5].observation.text) == ("no such id", "")


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([get(1, job="a"), get(2, job="b"), get(3, job="a")], "--map run=job"),
        ([get(1, step=1), get(2, step=2), get(3, step=1)], "start again"),
        ([get(1, task_id="t", step=step) for step in (1, 2, 1, 2)], "start again"),
        ([get(1, session_id="a"), get(2), get(3)], "other rows have one"),
    ],
)
def test_rows_that_may_be_several_runs_get_a_warning(tmp_path, rows, advice):
    (warning,) = read(tmp_path, rows)[1].warnings
    assert advice in warning.reason


def test_a_cell_keeps_its_size_its_lines_and_its_spaces(tmp_path):
    reply = ' M a.py\n"quoted", ' + "x" * 200_000 + "\n"
    assert read(tmp_path, as_table([get(1, result=reply), get(2)]))[0] == [[("get", {"id": 1}, reply), *got(2)]]


def test_an_open_quote_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match="line 3: a quote opens"):
        read(tmp_path, 'run,tool,args,result\na,get,{},ok\na,get,{},"rush\na,get,{},ok\n')


OWN_ROWS = [
    {"ctx": {"job": job}, "call": {"name": "get", "params": {"id": n}}, "reply": f"r{n}", "oops": n == 2}
    for n, job in enumerate("aba", 1)
]
OWN_PATHS = {"run": "ctx.job", "tool": "call.name", "arguments": "call.params", "result": "reply", "error": "oops"}


@in_every_layout
def test_a_mapping_reads_an_unknown_format(tmp_path, layout):
    runs, logs = read(tmp_path, layout(OWN_ROWS), **OWN_PATHS)
    assert runs == [got(1, 3), got(2)]
    assert [turn.observation.is_error for run in logs for turn in run.turns] == [False, False, True]


@in_every_layout
def test_the_refusal_shows_a_mapping_with_the_files_own_keys(tmp_path, layout):
    hint = "--map run=ctx.job --map tool=call.name --map arguments=call.params --map result=reply"
    with pytest.raises(InputError, match=hint):
        read(tmp_path, layout(OWN_ROWS))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"arguments": "call.parms"}, 'no row has "call.parms"'), ({"reslut": "reply"}, 'Did you mean "result"')],
)
def test_a_wrong_mapping_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, OWN_ROWS, **OWN_PATHS | change)


@pytest.mark.parametrize("missing", ["arguments", "result"])
def test_a_part_under_an_unknown_key_is_not_read_as_empty(tmp_path, missing):
    row = get(1)
    row["blob"] = row.pop(missing)
    with pytest.raises(InputError, match=f"no row has a call's {missing}.*blob"):
        read(tmp_path, [row])
