import gzip
import json
from dataclasses import replace

import duckdb
import pandas
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextstate import Action, InputError, Observation, Tool, Trajectory, Turn, read_logs
from nextstate.core.types import Utterance
from nextstate.traces import store
from tests.helpers import openai_log, write_jsonl

RECORDS = [openai_log(("get", {"id": n}, {"name": f"Zoë\u2028{n}"}), task_id=n) for n in range(3)]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED_AS = {
    "bom": JSONL.encode("utf-8-sig"),
    "utf-16": JSONL.encode("utf-16"),
    "crlf and blank lines": JSONL.replace("\n", "\r\n\r\n").encode(),
    "array": json.dumps(RECORDS).encode(),
    "pretty array": json.dumps(RECORDS, indent=2).encode(),
    "concatenated": "".join(json.dumps(record, indent=1) for record in RECORDS).encode(),
    "gzip": gzip.compress(JSONL.encode()),
    "gzip of utf-16": gzip.compress(JSONL.encode("utf-16")),
}
texts = st.text(max_size=20)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def read(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    logs = read_logs(path)
    return list(logs), logs.skipped


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, form):
    clean, _ = read(tmp_path / "clean.jsonl", JSONL)
    saved, skipped = read(tmp_path / "log.txt", SAVED_AS[form])
    assert [(t.id, t.turns) for t in saved] == [(t.id, t.turns) for t in clean]
    assert len(saved) == 3 and not skipped


@pytest.mark.parametrize("damage", ['{"messages": [{"role": "us', "not json", "42", '{"messages": 5}', "[" * 5000])
def test_a_broken_record_is_skipped_and_named(tmp_path, damage):
    first, *rest = JSONL.split("\n")
    trajectories, skipped = read(tmp_path / "log.jsonl", "\n".join([first, damage, *rest]))
    assert [t.task_id for t in trajectories] == ["0", "1", "2"]
    assert [(entry.file, entry.place.split(",")[0]) for entry in skipped] == [(str(tmp_path / "log.jsonl"), "line 2")]


def test_a_cut_off_file_loses_its_last_record_only(tmp_path):
    for data in (JSONL[:-30], json.dumps(RECORDS, indent=2)[:-30]):
        trajectories, skipped = read(tmp_path / "log.json", data)
        assert (len(trajectories), len(skipped)) == (2, 1)


@pytest.mark.parametrize(
    ("data", "cause"), [("", "empty"), ('{"a": 1}', "known format"), (b"\x1f\x8b\x00junk", "corrupt")]
)
def test_a_file_with_nothing_usable_names_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "log.json", data)


def test_anthropic_messages_keep_tools_talk_and_error_flags(tmp_path):
    use = [{"type": "tool_use", "id": id, "name": "get", "input": {"id": id}} for id in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "gone", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "found"}]},
    ]
    record = {
        "system": "Be brief.",
        "tools": [{"name": "get", "description": "Gets.", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": "Find both."},
            {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, *use]},
            {"role": "user", "content": results},
            {"role": "assistant", "content": "One is gone."},
        ],
    }
    ((trajectory,), _) = read(tmp_path / "log.json", json.dumps(record))
    assert trajectory.turns == (
        Turn(Action("get", {"id": "a"}), Observation("found")),
        Turn(Action("get", {"id": "b"}), Observation("gone", is_error=True)),
    )
    assert (trajectory.task, trajectory.tools) == ("Find both.", (Tool("get", "Gets."),))
    assert trajectory.talk[-1] == Utterance("assistant", "One is gone.", 2)


def test_repeated_call_ids_pair_in_order_and_an_unanswered_call_is_no_turn(tmp_path):
    record = json.loads(json.dumps(openai_log(("a", {}, "1"), ("b", {}, "2"), ("c", {}, ""))).replace('"c1"', '"c0"'))
    del record["messages"][2]
    ((trajectory,), _) = read(tmp_path / "log.json", json.dumps(record))
    assert [(turn.action.name, turn.observation.text) for turn in trajectory.turns] == [("b", "2"), ("c", "")]


def test_importing_twice_adds_nothing_and_identical_runs_both_stay(tmp_path):
    log = write_jsonl(tmp_path / "a.jsonl", [*RECORDS, RECORDS[0]])
    assert store.append(tmp_path / "data", read_logs(log)) == 4
    assert store.append(tmp_path / "data", read_logs(log.rename(tmp_path / "b.jsonl"), tmp_path / "data")) == 0
    assert len(list(read_logs(tmp_path / "data"))) == 4


def test_an_interrupted_import_leaves_the_data_set_as_it_was(tmp_path):
    def interrupted():
        yield Trajectory((), id="new")
        raise KeyboardInterrupt

    store.append(tmp_path / "data", read_logs(write_jsonl(tmp_path / "a.jsonl", RECORDS)))
    before = sorted((tmp_path / "data").iterdir())
    with pytest.raises(KeyboardInterrupt):
        store.append(tmp_path / "data", interrupted())
    assert sorted((tmp_path / "data").iterdir()) == before


def test_other_tools_open_a_data_set_directly(tmp_path):
    import datasets

    store.append(data := tmp_path / "data", read_logs(write_jsonl(tmp_path / "a.jsonl", RECORDS)))
    assert list(pandas.read_parquet(data).task_id) == ["0", "1", "2"]
    assert duckdb.execute("SELECT turns[1].name FROM read_parquet(?)", [f"{data}/*.parquet"]).fetchone() == ("get",)
    assert len(datasets.Dataset.from_parquet(f"{data}/*.parquet", cache_dir=tmp_path / "cache")) == 3


def test_a_newer_data_format_is_refused(tmp_path):
    store.append(tmp_path, read_logs(write_jsonl(tmp_path / ".log", RECORDS)))
    (part,) = store.parts_of(tmp_path)
    pq.write_table(pq.read_table(part).replace_schema_metadata({"nextstate.format": "99"}), part)
    with pytest.raises(InputError, match="Upgrade"):
        list(read_logs(tmp_path))


@seeded
@given(st.dictionaries(texts, json_values, max_size=3), texts, json_values, st.booleans(), texts)
def test_whatever_is_stored_reads_back_equal(tmp_path, arguments, reply, structured, flag, screen):
    keystrokes = Action("keystrokes", {"commands": [{"keystrokes": "ls\n", "duration": 0.1}, {"keystrokes": "C-c"}]})
    turns = (
        Turn(Action("call", arguments), Observation(reply, structured, flag, "model", not flag)),
        Turn(keystrokes, Observation(screen)),
        Turn(Action("click", {"bid": "12"}), Observation(screen, done=True)),
    )
    trajectory = Trajectory(turns, "id", initial_state=screen, tools=(Tool("call", reply, arguments),), reward=0.5)
    trajectory = replace(trajectory, talk=(Utterance("user", reply, 1),))
    store.write_part(tmp_path / "part.parquet", [trajectory])
    assert list(store.read_part(tmp_path / "part.parquet")) == [trajectory]
