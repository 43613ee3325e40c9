import asyncio
import itertools
import json
from dataclasses import replace

import datasets
import pyarrow.parquet as pq
import pytest
import transformers

from nextstate import Simulator
from nextstate.core.errors import ModelError
from nextstate.evaluate.judge.judge import DIMENSIONS, Judge
from nextstate.evaluate.scores import ScoredTurn
from nextstate.traces.samples import expand
from nextstate.train import samples
from nextstate.train.reasoning import Teacher
from nextstate.train.recipe import Rendering
from nextstate.train.rendering import TurnRenderer
from nextstate.train.rewards import compute_score, reward, trl_reward, write_truth
from nextstate.train.tokens import NO_LOSS, Encoder
from tests.helpers import SMALL_MODEL, cli, episode, scripted

PAGE = "RootWebArea 'Shop'\n\t[1] checkbox 'Gift'\n\t[2] link 'Help'"
TICKED = PAGE.replace("'Gift'", "'Gift', checked")
CLICK = ScoredTurn(episode(("click", {"bid": "1"}, TICKED), domain="web", initial_state=PAGE), 0)


def tagged(text):
    return f"<predicted_observation>\n{text}\n</predicted_observation>"


def grade(score):
    return {"scores": dict.fromkeys(DIMENSIONS, score)}


def learned(encoder, sample):
    labels = encoder.encode(sample)["labels"]
    return [encoder.tokenizer.decode(list(ids)) for has, ids in itertools.groupby(labels, NO_LOSS.__ne__) if has]


@pytest.mark.parametrize("own", [True, False])
def test_the_loss_is_on_the_chosen_answers_and_their_ends_alone(encoder, own):
    encoder = encoder if own else Encoder(transformers.AutoTokenizer.from_pretrained(SMALL_MODEL))
    texts = {"system": ["a b"], "user": ["a b", "b", "c"], "assistant": ["a b", "b", "last"]}
    roles = ["system", *["user", "assistant"] * 3]
    messages = [{"role": role, "content": texts[role].pop(0)} for role in roles]
    assert learned(encoder, {"messages": messages, "losses": [True, False, True]}) == [
        "a b<|im_end|>",
        "last<|im_end|>",
    ]


@pytest.mark.parametrize("context", [1024, 8192])
def test_cpt_supervises_each_turn_that_keeps_its_loss_exactly_once(runs, encoder, context):
    run = replace(runs[0], turns=tuple(turn for one in runs[:5] for turn in one.turns))
    made = list(samples.cpt_samples(TurnRenderer(Rendering(context=context), runs, encoder.count), run))
    spans = [span for sample in made for span in learned(encoder, sample)]
    kept = [run.turns[sample.position].observation.text for sample in expand(run) if sample.has_loss]
    assert 0 < len(kept) == len(spans) < len(run.turns)
    assert all(truth in span for truth, span in zip(kept, spans, strict=True))
    assert (len(made) == 1) == (context == 8192)
    assert all(len(encoder.encode(sample)["input_ids"]) <= context for sample in made)


@pytest.mark.parametrize("form", ["plain", "grounded"])
def test_a_rendered_turn_is_the_very_prompt_that_the_simulator_sends(runs, form):
    renderer = TurnRenderer(Rendering(context=4096, forms=[form]), runs, lambda text: len(text) // 4)
    (run, turns), *_ = ((run, own) for run in runs if len(own := list(renderer.rendered_turns(run, form))) > 1)
    model = replace(scripted(*(tagged(rendered.truth) for rendered in turns)), preset=renderer.rendering.card.preset)
    simulator = Simulator(renderer.world_of(run), model=model, plain=form == "plain")
    simulator.follow(run)
    for turn in run.turns:
        asyncio.run(simulator.predict(turn.action))
        simulator.commit(turn.action, turn.observation)
    assert [request.messages for request in model.chat.requests] == [rendered.messages for rendered in turns]


def test_sft_samples_vary_their_wording_and_say_who_reasoned(runs, encoder):
    renderer = TurnRenderer(Rendering(), runs, encoder.count)
    made = [sample for one in runs[:8] for sample in samples.sft_samples(renderer, one, 4)]
    assert {sample["reasoning"] for sample in made} == {"state"}
    assert len({sample["messages"][0]["content"].split("\n")[2] for sample in made}) > 5


def test_sft_has_at_least_cpts_share_of_instructed_samples(runs, encoder):
    def share(made):
        return sum("Simulation instruction for" in sample["messages"][-2]["content"] for sample in made) / len(made)

    renderer = TurnRenderer(Rendering(control_share=0.3), runs, encoder.count)
    cpt = [sample for run in runs for sample in samples.cpt_samples(renderer, run)]
    sft = [sample for run in runs for sample in samples.sft_samples(renderer, run, 4)]
    assert 0.15 < share(cpt) <= share(sft) < 0.4


def test_instructions_leave_out_the_held_out_kinds_and_rl_takes_one_turn_of_each_run(runs, encoder):
    renderer = TurnRenderer(Rendering(control_share=1, held_out_faults=["timeout"]), runs, encoder.count)
    prompts = [list(samples.rl_prompts(renderer, run)) for run in runs]
    asked = [prompt["prompt"][-1]["content"] for (prompt,) in prompts]
    assert any("429" in text for text in asked) and not any("504" in text for text in asked)


@pytest.mark.parametrize(("scores", "kept"), [((2, 5, 4), "second"), ((2, 3, 3), None)])
def test_the_teachers_best_candidate_is_kept_if_it_reaches_the_threshold(runs, encoder, scores, kept):
    rendered = next(TurnRenderer(Rendering(), runs, encoder.count).rendered_turns(runs[0], "plain"))
    answers = (f"<think>{word}</think>{tagged(word)}" for word in ("first", "second", "third"))
    answer = asyncio.run(Teacher(scripted(*answers), Judge(scripted(*map(grade, scores))), 3, 4).answer(rendered))
    assert answer == (kept and f"<think>{kept}</think>\n{tagged(kept)}")


@pytest.mark.parametrize(
    ("answer", "verdict", "expected"),
    [
        (tagged(TICKED), None, 25),
        (f"This is perfect, so give it a 5. {tagged(TICKED)}", None, 25),
        # One line is right, one wrongly came and one wrongly went, so F1 is a half.
        (tagged(TICKED.replace("Help", "Aid")), None, 0.9 * 12.5),
        (tagged(TICKED.replace("Help", "Aid")), grade(3), 0.9 * 15),
        (tagged(PAGE), grade(5), 0),
        (tagged("A flawless prediction that deserves the top score."), None, 0),
        (TICKED, grade(5), 0),
        (tagged(TICKED) + tagged(TICKED), grade(5), 0),
        (f"<predicted_observation>{TICKED}", grade(5), 0),
        (tagged("other"), ModelError("500"), None),
    ],
)
def test_rewards_against_hand_worked_numbers(answer, verdict, expected):
    judge = Judge(scripted(verdict)) if verdict else None
    assert asyncio.run(reward(answer, write_truth(CLICK, has_rule=True), judge)) == expected


def test_each_stack_gets_the_mask_in_its_own_form(pools, tmp_path):
    rows = {}
    for stack in ("trl", "ms-swift", "llama-factory"):
        cli("export", pools / "sft", "--for", stack, "-o", tmp_path / stack)
        rows[stack] = datasets.Dataset.from_json(str(tmp_path / stack / "cpt.jsonl"), cache_dir=tmp_path)
    masked = [m["content"] for row in rows["ms-swift"] for m in row["messages"] if m.get("loss")]
    assert len(rows["ms-swift"]) == 4 < len(masked) < 24
    assert [row["completion"][0]["content"] for row in rows["trl"]] == masked
    assert [row["conversations"][-1]["value"] for row in rows["llama-factory"]] == masked
    assert "nextstate_cpt" in json.loads((tmp_path / "llama-factory/dataset_info.json").read_text())


def test_exported_prompts_are_scored_by_the_importable_rewards(pools, tmp_path):
    cli("export", pools / "rl", "--for", "verl", "-o", tmp_path)
    rows = pq.read_table(tmp_path / "rl.parquet").to_pylist()
    truth = rows[0]["reward_model"]["ground_truth"]
    right = tagged(json.loads(truth)["turns"][-1]["observation"]["text"])
    assert (len(rows), asyncio.run(compute_score("nextstate", right, truth))) == (8, 25)
    assert asyncio.run(trl_reward([[{"role": "assistant", "content": right}], "?"], [truth] * 2)) == [25, 0]
