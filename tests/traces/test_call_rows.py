import json

import pytest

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
