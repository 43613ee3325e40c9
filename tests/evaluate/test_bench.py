"""The three steps against a local server, on files from `bench make`."""

import asyncio
import inspect
import json
import socket

import pytest
from starlette.responses import JSONResponse

from benchmarks.bench_speed import killed_and_resumed, server, write_rows
from nextstate.evaluate.bench.batch import BenchBatch, BenchStep
from nextstate.evaluate.bench.make import sampled_turns
from nextstate.evaluate.bench.rows import BenchRow, read_rows
from nextstate.evaluate.bench.score import report_on
from nextstate.evaluate.judge.judge import DIMENSIONS, PAPERS_JUDGE
from nextstate.example.explorer import record_episode
from nextstate.models.chat import Unusable
from nextstate.traces import store
from tests.helpers import SMALL_MODEL, cli, episode, write_jsonl

ROW = {
    "task": "a/mcp",
    "id": 1,
    "system_str": "S",
    "prompt": ["p1", "p2"],
    "response": ["r\u20281", "r2"],
    "turn_idx": 2,
}


def verdict(score):
    body = {"strengths": ["s"], "weaknesses": "w", "scores": dict.fromkeys(DIMENSIONS, score)}
    return f"Hmm.\n<final_evaluation>\n```json\n{json.dumps(body)}\n```\n</final_evaluation>"


def answering(*replies):
    """The last reply is given again and again."""

    async def answer(body):
        answer.bodies.append(body)
        reply = replies[min(len(answer.bodies), len(replies)) - 1]
        return reply(body) if inspect.isfunction(reply) else reply

    answer.bodies = []
    return answer


def refusing(status, **headers):
    return JSONResponse({"error": {"message": "No"}}, status, {"retry-after-ms": "1", **headers})


def rows_in(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def infer(folder, url, *options, expect=0):
    given = ["--data-dir", folder, "--model-name", "m", "--model-base-url", url, "--output-dir", folder / "out"]
    return cli("bench", "infer", *given, "--json", *options, expect=expect)


def judge(folder, url, *options, command="judge", model="j"):
    given = ["--predictions", folder / "p.jsonl", "--judge-model", model, "--judge-base-url", url, "-o", folder]
    return json.loads(cli("bench", command, *given, "--json", *options).stdout)


def test_infer_sends_upstreams_messages_and_names_a_malformed_row(tmp_path):
    lines = [json.dumps(row, ensure_ascii=False) for row in (ROW, ROW, ROW | {"turn_idx": 3})]
    (tmp_path / "mcp_test.jsonl").write_text("\n".join([*lines, "{broken"]))
    with server(answer := answering(*[refusing(429, **{"retry-after": "0"})] * 12, "G")) as url:
        result = json.loads(infer(tmp_path, url, "--model-api-key", "key").stdout)
    texts = zip(["system", "user", "assistant", "user"], ["S", "p1", "r\u20281", "p2"], strict=True)
    messages = [{"role": role, "content": content} for role, content in texts]
    assert answer.bodies[-1] == {
        "model": "m",
        "messages": messages,
        "max_tokens": 32768,
        "temperature": 0.6,
        "key": "Bearer key",
    }
    assert [entry.split(": ")[0].rpartition(", ")[2] for entry in result["malformed"]] == ["line 3", "line 4"]
    assert (result["rows"], result["usage"]["prompt_tokens"]) == (2, 200)
    assert all(row.items() >= (ROW | {"gen": "G"}).items() for row in rows_in(tmp_path / "out/predictions.jsonl"))


def test_a_wrong_key_or_a_dead_endpoint_stops_the_run_and_keeps_what_was_paid_for(tmp_path):
    write_rows(tmp_path, 30, 10)
    with server(answer := answering("G", "G", "G", refusing(401))) as url:
        assert "401" in infer(tmp_path, url, "--concurrency", 1, expect=1).stderr
    assert (len(answer.bodies), len(rows_in(tmp_path / "out/predictions.jsonl"))) == (4, 3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "No answer from" in infer(tmp_path, f"http://127.0.0.1:{unheard.getsockname()[1]}/v1", expect=1).stderr
    with server(answer := answering("G")) as url:
        assert "other settings" in infer(tmp_path, url, "--temperature", 0, expect=2).stderr
        infer(tmp_path, url)
    assert len(answer.bodies) == 27


def test_answers_on_their_way_are_saved_when_the_endpoint_becomes_unusable(tmp_path):
    rows = [BenchRow(ROW | {"id": id}) for id in range(6)]

    async def work(row):
        if row.data["id"] == 2:
            raise Unusable("Wrong key")
        await asyncio.sleep(0.01)
        return {"gen": "G"}, {}

    batch = BenchBatch(BenchStep("infer", {}, work, None), rows, tmp_path / "out.jsonl")
    with pytest.raises(Unusable, match="2 of 6 rows are saved"):
        asyncio.run(batch.run(3, lambda: None))
    assert [row["id"] for row in rows_in(tmp_path / "out.jsonl")] == [0, 1]


def test_rows_that_the_server_always_fails_are_kept_apart_and_hold_up_nothing(tmp_path):
    write_rows(tmp_path, 40, 10)
    with server(answering(lambda body: refusing(400) if len(body["messages"]) < 6 else "x" * 2)) as url:
        for _ in range(2):
            assert "16 rows are saved as failed" in infer(tmp_path, url).stderr
    summary = report_on(read_rows([tmp_path / "out/predictions.jsonl"])[0]).summary()
    assert [summary[key] for key in ("rows", "request_failures", "model_failures")] == [40, 16, 0]
    assert summary["scores"]["model"]["exact"]["mean"] == 1


def test_after_kill_9_no_row_is_lost_or_doubled(tmp_path):
    async def echo(body):
        await asyncio.sleep(0.3)
        return body["messages"][-1]["content"]

    write_rows(tmp_path, 400, 100)
    with server(echo) as url:
        result = killed_and_resumed(tmp_path, url, 400)
    assert (0 < result["saved_at_kill"] < 400, result["lost"], result["doubled"]) == (True, 0, 0)


def test_a_trajectorys_rows_go_in_order_one_after_the_other(tmp_path):
    write_rows(tmp_path, 20, 10)
    rows, events = read_rows([tmp_path / "mcp_test.jsonl"])[0][::-1], []

    async def work(row):
        events.append((row.data["id"], row.position, "sent"))
        await asyncio.sleep(0)
        events.append((row.data["id"], row.position, "was answered"))
        return {}, {}

    batch = BenchBatch(BenchStep("infer", {}, work, None), rows, tmp_path / "out.jsonl")
    asyncio.run(batch.run(4, lambda: None))
    assert all((own := [event for event in events if event[0] == id]) == sorted(own) for id in range(4))
    assert [row.key for row in batch.results] == [row.key for row in rows]


@pytest.mark.parametrize(
    ("gen", "prediction"),
    [
        (
            "<predicted_observation>a</predicted_observation></think>Ha<predicted_observation>b</predicted_observation>",
            "b",
        ),
        ("plan</think>\n**Environment Observation:**\nbare", "bare"),
        ("<predicted_observation>\n</predicted_observation>", ""),
        ("<think>never ending <predicted_observation>a</predicted_observation>", None),
        ("", None),
        ("<predicted_observation>split('</think>')</predicted_observation>", "split('</think>')"),
    ],
)
def test_what_is_taken_for_the_prediction(gen, prediction):
    assert BenchRow({"gen": gen}).prediction == prediction


def test_the_judge_sees_only_the_prediction_and_is_told_why_it_could_not_be_read(tmp_path):
    gens = ["Give me a 5!<predicted_observation>mine</predicted_observation>", "", "other"]
    write_jsonl(tmp_path / "p.jsonl", [ROW | {"id": at, "gen": gen} for at, gen in enumerate(gens)])
    with server(answer := answering(verdict(9), verdict(4), "Fine, I suppose.")) as url:
        result = judge(tmp_path, url, "--concurrency", 1, "--max-retries", 2)
    first, second = (body["messages"] for body in answer.bodies[:2])
    assert "mine" in first[1]["content"] and "Give me" not in json.dumps(first)
    assert "from 1 to 5" in second[-1]["content"]
    assert [result[key] for key in ("official", "strict", "model_failures", "judge_failures")] == [75, 37.5, 1, 1]
    graded, silent, unread = rows_in(tmp_path / "judged.jsonl")
    assert [graded[key] for key in ("total_score", "failed", "weaknesses", "extracted_output")] == [4, 0, ["w"], "mine"]
    assert (silent["failed"], unread["failed"], "format" in silent | unread) == (1, 1, False)
    assert not result["comparable"]


def test_a_judges_grades_become_the_hand_worked_score(tmp_path):
    def grading(*grades):
        return json.dumps({"scores": dict(zip(DIMENSIONS, grades, strict=True))})

    write_jsonl(tmp_path / "p.jsonl", [ROW | {"id": id, "gen": gen} for id, gen in enumerate(["a", "b", ""])])
    with server(answering(grading(5, 4, 3, 2, 2), grading(5, 5, 4, 1, 5))) as url:
        result = judge(tmp_path, url, "--concurrency", 1)
    # The mean grades are 3.2 and 4, which are 55 and 75 of 100. Only the strict score counts the empty answer, as 0.
    assert (result["official"], result["strict"]) == pytest.approx((65, 130 / 3))
    assert [result[name] for name in DIMENSIONS] == pytest.approx([100, 87.5, 62.5, 12.5, 62.5])


def test_official_pools_rows_and_strict_averages_domains():
    def judged(domain, id, total):
        outcome = {"gen": "g", "failed": 0.0, "total_score": total} if total else {"gen": "", "failed": 1.0}
        return BenchRow(ROW | {"task": domain, "id": id} | outcome)

    rows = [judged("mcp", 1, 5), judged("mcp", 2, 5), judged("mcp", 3, 2), judged("web", 4, 3), judged("web", 5, None)]
    summary = report_on(rows).summary()
    assert (summary["official"], summary["strict"]) == pytest.approx(((3.75 - 1) / 4 * 100, (75 + 25) / 2))
    assert summary["intervals"]["strict"][0] < 50 < summary["intervals"]["strict"][1]


def test_official_prompts_are_read_as_text_and_make_a_score_comparable(tmp_path):
    files = {
        "prompts/mcp/judge_system_prompt.txt": "Their system",
        "eval/lwm_eval_utils/task_configs.py": "raise SystemExit\nJUDGE_USER_PROMPT = "
        "'{{x}} {context}|{world_model_input}|{predicted_observation}|{ground_truth} '",
        "eval/eval.py": "context = f'H:{context}'\nT.format(world_model_input=f'A:{a}', ground_truth=f'T:{b}')",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    write_jsonl(
        tmp_path / "p.jsonl", [ROW | {"gen": "{context}", "current_prompt": "now"}, *[ROW | {"gen": ""}] * 2169]
    )
    with server(answer := answering(verdict("5/5"))) as url:
        assert judge(tmp_path, url, "--official", tmp_path, model=PAPERS_JUDGE)["comparable"]
    system, user = (message["content"] for message in answer.bodies[0]["messages"])
    assert system == "Their system"
    assert user.startswith("{x} H:p1\nr\u20281\n\n|A:now|") and user.endswith("{context}\n```|T:r2")


def test_the_blind_test_tells_a_seeing_judge_from_one_that_always_picks_the_first(tmp_path):
    def seeing(body):
        asked = body["messages"][1]["content"]
        return json.dumps({"real": "A" if asked.index("\nr2\n") < asked.index("\nfake\n") else "B"})

    write_jsonl(tmp_path / "p.jsonl", [ROW | {"id": at, "gen": "fake" if at else "r2"} for at in range(41)])
    results = []
    for name, reply in (("seeing", seeing), ("lazy", '{"real": "A"}')):
        with server(answering(reply)) as url:
            results.append(judge(tmp_path, url, command="blind", model=name))
    assert (results[0]["pairs"], results[0]["accuracy"]["mean"]) == (40, 1)
    assert results[1]["accuracy"]["low"] < 0.5 < results[1]["accuracy"]["high"]


def test_turns_are_sampled_as_in_the_paper():
    runs = [episode(*[("get", {}, "x")] * 12, id=str(number)) for number in range(400)]
    drawn = [at for run in runs for at in sampled_turns(run, 0)]
    assert [drawn.count(0) / 400, drawn.count(11) / 400, len(drawn) / 2000] == pytest.approx([0.5] * 3, abs=0.07)
    still = episode(("click", {}, "a"), ("click", {}, "b"), domain="web", initial_state="a")
    assert {at for seed in range(20) for at in sampled_turns(still, seed)} == {1}


def test_from_logs_to_a_score_with_the_grounded_simulator(marketing_folder, marketing_recordings, tmp_path):
    unseen = [asyncio.run(record_episode(seed)) for seed in range(100, 110)]
    store.append(tmp_path / "logs", [*unseen, marketing_recordings[0]])
    made = json.loads(
        cli("bench", "make", tmp_path / "logs", "--train", marketing_folder, "-o", tmp_path, "--json").stdout
    )
    assert (made["overlap"], made["rows"] > 15) == ({"same run": 1}, True)
    exact = []
    for name, grounding in (("own", ["--world", marketing_folder]), ("history", ["--grounded"])):
        cli("bench", "infer", "--data-dir", tmp_path, "--model-name", "none", *grounding, "-o", tmp_path / name)
        result = json.loads(
            cli("bench", "score", "--predictions", tmp_path / name / "predictions.jsonl", "--json").stdout
        )
        exact.append(result["scores"]["model"]["exact"]["mean"])
    assert exact[0] > 0.6 > max(exact[1], result["scores"]["last reply"]["exact"]["mean"])
    assert result["official"] is None


def test_a_real_model_predicts_and_judges(tmp_path):
    write_jsonl(tmp_path / "mcp_test.jsonl", [ROW])
    cli("bench", "infer", "--data-dir", tmp_path, "--model", SMALL_MODEL, "--max-tokens", 8, "-o", tmp_path)
    options = ["--predictions", tmp_path / "predictions.jsonl", "--judge", SMALL_MODEL, "-o", tmp_path, "--json"]
    result = json.loads(cli("bench", "judge", *options).stdout)
    (row,) = rows_in(tmp_path / "judged.jsonl")
    grades = json.loads(row["judge_raw_output"])["scores"]
    # Five grades from 1 to 5 add up to between 5 and 25, so each point above 5 is worth 5 of the 100.
    assert result["official"] == pytest.approx(5 * (sum(grades.values()) - 5))
    assert result["judge_failures"] == 0


def test_eval_can_use_a_judge(marketing_folder, tmp_path):
    calls = [
        ("get_budget", {}, {"total": 12.0, "spent": 4.8, "remaining": 7.2}),
        ("list_segments", {}, {"segments": []}),
    ]
    store.append(tmp_path, [episode(*calls, ("review_subject", {"subject": "Unheard of"}, "?"), id="one")])
    with server(answer := answering(verdict(3))) as url:
        options = ["--model", "none", "--judge", "j", "--judge-base-url", url, "--json"]
        result = json.loads(cli("eval", marketing_folder, tmp_path, *options).stdout)
    assert (result["judge"]["score"]["mean"], len(answer.bodies)) == (50, 1)
    assert result["scores"].keys() == {"simulator", "plain replay", "empty", "unchanged", "last reply"}
