import json
from dataclasses import replace

import pytest

from nextstate import InputError, Tool, read_logs
from nextstate.core.types import Origin, Utterance
from nextstate.traces.cleaning import Cleaner
from nextstate.traces.pools import assign_pools, held_out_ids
from nextstate.traces.samples import category, expand
from tests.helpers import cli, episode, openai_log, write_jsonl

A, B, C = (("get", {"id": n}, f"thing {n}") for n in range(3))
SHARES = {"cpt": 70, "sft": 10, "rl": 10, "test": 10}


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("single_turn", episode(C)),
        ("undeclared_tool", episode(C, ("fly", {}, "Whee"), tools=(Tool("get"),))),
        ("derailed", episode(C, ("click", {}, "Please verify you are human"), domain="web")),
        ("derailed", episode(C, ("click", {}, "503 Service Unavailable"), domain="web")),
        ("derailed", episode(C, ("click", {}, ""), domain="android")),
        ("duplicate", episode(A, B, C, task="Said in other words")),
        ("prefix", episode(A, B)),
    ],
)
def test_each_trajectory_filter_reports_what_it_dropped(name, dropped):
    cleaner, good = Cleaner(), episode(A, B, C)
    assert list(cleaner.clean([good, dropped])) == [good]
    assert (cleaner.trajectories, cleaner.turns) == ({name: 1}, {name: len(dropped.turns)})
    assert len(list(Cleaner([name]).clean([good, dropped]))) == 2


@pytest.mark.parametrize(
    ("name", "domain", "turn"),
    [
        ("empty_action", "terminal", ("keystrokes", {"commands": []}, "$")),
        ("malformed_retry", "mcp", ("get", {"di": 1}, "Error: missing required argument id")),
        ("unchanged_screen", "web", ("scroll", {}, A[2])),
        (None, "terminal", ("keystrokes", {"commands": [{"keystrokes": "", "duration": 5}]}, "$")),
        (None, "mcp", ("get", {"id": 99}, "Error: not found")),
        (None, "mcp", ("list", {}, A[2])),
    ],
)
def test_turn_filters_keep_the_talk_in_its_place(name, domain, turn):
    cleaner = Cleaner()
    (cleaned,) = cleaner.clean([episode(A, turn, B, domain=domain, talk=(Utterance("user", "Now the second", 2),))])
    assert cleaner.turns == ({name: 1} if name else {})
    assert cleaned.turns[cleaned.talk[0].turn].observation.text == B[2]


def runs():
    made = (episode(("get", {"id": n}, "ok"), id=str(n), task_id=str(n % 50), task=f"Try {n}") for n in range(200))
    return [replace(run, origin=Origin(f"file-{n % 7}")) for n, run in enumerate(made)]


@pytest.mark.parametrize(("by", "modulus"), [("task", 50), ("source", 7)])
def test_pools_are_disjoint_seeded_and_all_used(by, modulus):
    pools = assign_pools(runs(), SHARES, by, seed=1)
    assert all(pools[str(n)] == pools[str(n % modulus)] for n in range(200))
    assert set(pools.values()) == set(SHARES)
    assert pools == assign_pools(runs()[::-1], SHARES, by, seed=1) != assign_pools(runs(), SHARES, by, seed=2)


def test_pools_follow_their_shares_and_keep_identical_runs_together():
    twin = replace(runs()[0], id="twin", task_id="other", task="Other")
    pools = assign_pools([*runs(), twin], SHARES, "task", seed=0)
    assert pools["twin"] == pools["0"]
    assert list(pools.values()).count("test") == pytest.approx(20, abs=4)
    with pytest.raises(InputError, match="too few"):
        assign_pools(runs()[:3], SHARES, "task", seed=0)


@pytest.mark.parametrize(
    ("expected", "sent", "seen"),
    [
        ("echo", "b c d", "a b c d"),  # overlap 1, novelty 0
        ("boilerplate", "b c d", "a b x"),  # overlap 1/2, novelty 1/3
        ("transform", "b c d e f", "b c"),  # overlap 1/3, novelty 0, R 3/11
        ("expansion", "b", "a x y z"),  # overlap 1/2, novelty 3/4, R 7/3
        ("retrieval", "b", "x y z"),  # overlap 0, novelty 1, R 5/3
        ("action", "b c d", "ok"),  # novelty 1, R 2/7
        ("action", "b", ""),
        ("other", "b c d e", "b b b b b b"),  # overlap 1/5, novelty 0, R 11/9
    ],
)
def test_categories_against_worked_examples(expected, sent, seen):
    assert category(episode(("a", {"text": sent}, seen)).turns[0]) == expected


def test_the_loss_mask_keeps_its_share_by_seed():
    echoes = episode(*[("a", {"text": "b"}, "a b")] * 2000, id="x")
    first, again, other = ([sample.has_loss for sample in expand(echoes, seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert sum(first) == pytest.approx(100, abs=30)


def test_the_commands_chain(tmp_path):
    records = [openai_log(("get", {"id": n}, "Error: no"), A, task_id=n) for n in range(3, 23)] + [openai_log(A)]
    for record in records:
        record["messages"][0]["content"] = f"Task {record.get('task_id')}"

    def run(*arguments):
        return json.loads(cli(*arguments, "--json").stdout)

    summary = run("summary", log := write_jsonl(tmp_path / "log", records))
    assert (summary["error_share"], summary["tools"]) == (20 / 41, {"get": 41})
    assert summary["turns_per_trajectory"] == {"min": 1, "median": 2, "p95": 2, "max": 2}
    cleaned = run("clean", log, "-o", tmp_path / "cleaned")
    assert (cleaned["trajectories"], cleaned["turns"], cleaned["dropped"]["single_turn"]["turns"]) == (20, 40, 1)
    assert run("split", tmp_path / "cleaned", "-o", tmp_path / "pools")["pools"] == {
        "cpt": 14,
        "sft": 2,
        "rl": 2,
        "test": 2,
    }
    assert len(list(read_logs(tmp_path / "pools/test"))) == 2
    assert "another split" in cli("split", tmp_path / "cleaned", "-o", tmp_path / "pools", "--seed", 1, expect=2).stderr
    assert run("expand", tmp_path / "pools/test", "-o", tmp_path / "samples.jsonl")["samples"] == 4
    first, second, *_ = map(json.loads, (tmp_path / "samples.jsonl").read_text().splitlines())
    assert (first["history"], second["history"][0]["observation"], second["observation"]) == ([], "Error: no", A[2])


@pytest.mark.parametrize("common_task", "abcdefgh")
def test_a_task_with_most_of_the_runs_is_not_held_out(common_task):
    tasks = [common_task] * 6 + ["x", "y", "z"]
    logged = [episode(("get", {"id": at}, "ok"), id=str(at), task=task) for at, task in enumerate(tasks)]
    assert len(held_out_ids(logged, already=set())) == 1
