"""Agent RL, the warm-up and studies, at a tiny size."""

import asyncio
import contextlib
import json
import logging
import math
from pathlib import Path

import datasets
import pytest
import torch
import transformers
import trl
import yaml

from nextstate import InputError, NextstateError, Observation, Simulator
from nextstate.agents.attempt import attempt
from nextstate.agents.loop import Limits
from nextstate.agents.policy import AgentConfig, PolicyAgent, Template, transcript_of
from nextstate.core.runs import Journal
from nextstate.core.scenario import read_scenarios
from nextstate.core.types import Action, Utterance
from nextstate.example.stress import SCENARIOS
from nextstate.traces import store
from nextstate.train.agent.recipe import AgentRecipe, AgentRl, Tasks
from nextstate.train.agent.rollouts import Rollouts, episode_reward, rollout_func
from nextstate.train.agent.stages import FaultMix, reference_runs, rl_trainer
from nextstate.train.agent.study import AgentTest
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.callbacks import TrainingStopped
from nextstate.train.recipe import BaseRecipe, Scratch
from nextstate.train.runner import processes
from nextstate.train.scratch.model import scratch_config
from tests.helpers import ROOT, SMALL_MODEL, cli, episode

FUNDS, FUND = read_scenarios([SCENARIOS])["funds"], Action("add_funds", {"amount": 5})
UNKNOWABLE = Action("review_subject", {"subject": "Never recorded"})


def saying(template, *moves):
    answers = map(template.saying, moves)

    async def sample(*_):
        return next(answers)

    return sample


@pytest.mark.parametrize("name", ["own", "scratch", "qwen2_5", "qwen3", "llama3_1"])
def test_an_episodes_tokens_are_the_templates_and_only_the_agents_are_its_own(name, marketing, encoder):
    tokenizer = encoder.tokenizer if name == "scratch" else transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    if name not in ("own", "scratch"):
        tokenizer.chat_template = (Path(trl.__file__).parent / f"chat_templates/{name}.jinja").read_text()
        tokenizer.add_special_tokens({"additional_special_tokens": ["<|eot_id|>"]})
        tokenizer.bos_token = tokenizer.bos_token or ""
    template = Template(tokenizer)
    agent = PolicyAgent(template, saying(template, FUND, "Finished."), AgentConfig(), FUNDS.task, 0)
    result = asyncio.run(attempt(Simulator(marketing, FUNDS), FUNDS, lambda *_: agent, 0, Limits()))
    pairs = list(zip(agent.transcript.completion, agent.transcript.own, strict=True))
    own, told = (tokenizer.decode([id for id, mask in pairs if mask == side]) for side in (1, 0))
    assert result.succeeded and "add_funds" in tokenizer.decode(agent.transcript.prompt)
    assert "add_funds" in own and "Finished." in own and "ok" in told and "add_funds" not in told
    assert transcript_of(result.rollout.trajectory, template, AgentConfig()) == agent.transcript


def test_a_long_reply_is_cut_short_and_the_users_words_are_not(encoder):
    long = Observation("start " + "x " * 200 + "finish")
    heard, told = (encoder.tokenizer.decode(encoder.hearing([long], calls, 20)) for calls in ([FUND], []))
    assert "start" in heard and "[...]" in heard and "finish" not in heard and "finish" in told


def test_a_test_in_which_the_simulator_always_fails_stops_and_is_played_again(marketing_folder, tmp_path, monkeypatch):
    tasks = Tasks(world=marketing_folder, scenarios=[SCENARIOS / "funds.yaml"])
    recipe = AgentRecipe(model="m", output=tmp_path, tasks={"funds": tasks}, tests=["funds"])
    outcomes = iter([True, False])

    def play(self, cases, journal):
        journal.append({"place": "funds", "scenario": "funds", "invalid": next(outcomes), "reasons": ["It is down."]})

    monkeypatch.setattr(AgentTest, "_play", play)
    test = AgentTest(recipe, lambda _: TaskSet(tasks), "m", tmp_path, print)
    with pytest.raises(NextstateError, match="It is down"):
        test.episodes()
    assert [entry["invalid"] for entry in test.episodes()] == [False]


@pytest.fixture
def blank(encoder):
    model = transformers.AutoModelForCausalLM.from_config(
        scratch_config(Scratch(architecture="qwen3", layers=1, width=32), encoder.tokenizer, 2048)
    )
    torch.nn.init.zeros_(model.get_input_embeddings().weight)
    return model


def trainer_of(model, encoder, world, folder, **stage):
    task_set = TaskSet(Tasks(world=world, scenarios=[SCENARIOS / "funds.yaml"]))
    stage = AgentRl(tasks="", batch=1, group=3, micro_batch=3, steps=1, **stage)
    trainer = rl_trainer(
        "rl", stage, BaseRecipe(model="", output=folder), AgentConfig(), task_set, model, encoder.tokenizer, processes()
    )
    trainer.current_gradient_accumulation_steps = 1
    return trainer


@pytest.mark.parametrize("echo", [0, 0.5])
def test_a_failed_simulation_is_left_out_and_echo_adds_the_observations_loss(
    echo, blank, encoder, marketing_folder, tmp_path, monkeypatch
):
    trainer, scripts = (
        trainer_of(blank.train(), encoder, marketing_folder, tmp_path, echo=echo),
        [[FUND, "Done."], ["No."], [UNKNOWABLE]],
    )
    samplers = iter([saying(encoder, *moves) for moves in scripts])
    monkeypatch.setattr(
        "nextstate.train.agent.rollouts.PolicyAgent", lambda t, _, *rest: PolicyAgent(t, next(samplers), *rest)
    )
    batch = trainer._generate_and_score_completions([{"prompt": "funds"} for _ in scripts])
    assert batch["advantages"].tolist() == pytest.approx([0.707, -0.707, 0], abs=1e-3)
    assert batch["completion_mask"][2].sum() == 1
    # The advantages cancel. One episode in three was told anything, and to this model all tokens are alike.
    assert trainer._compute_loss(blank, batch).item() == pytest.approx(
        echo * math.log(len(encoder.tokenizer)) / 3, abs=1e-4
    )


@pytest.mark.parametrize(("most_left_out", "stops"), [(0.2, True), (0.5, False)])
def test_training_stops_where_a_large_share_of_episodes_is_left_out(
    most_left_out, stops, blank, encoder, marketing_folder, tmp_path, monkeypatch
):
    trainer = trainer_of(blank.train(), encoder, marketing_folder, tmp_path, most_left_out=most_left_out)
    scripts = [[FUND, "Done."], ["No."], [UNKNOWABLE]]
    samplers = iter([saying(encoder, *moves) for moves in scripts * 3])
    monkeypatch.setattr(
        "nextstate.train.agent.rollouts.PolicyAgent", lambda t, _, *rest: PolicyAgent(t, next(samplers), *rest)
    )
    with pytest.raises(TrainingStopped, match="33% of the latest") if stops else contextlib.nullcontext():
        for _ in range(3):
            trainer._generate_and_score_completions([{"prompt": "funds"} for _ in scripts])
    assert trainer._metrics["train"]["episodes/left_out"] == pytest.approx([1 / 3] * 3)


def test_padding_twins_and_episodes_with_no_advantage_cost_nothing(blank, encoder, marketing_folder, tmp_path):
    torch.nn.init.normal_(embeddings := blank.get_input_embeddings().weight)
    trainer, tokens = trainer_of(blank.train(), encoder, marketing_folder, tmp_path), []
    blank.get_input_embeddings().register_forward_hook(lambda _, given, __: tokens.append(given[0].numel()))
    ids = torch.tensor([[9, 8, 7, 6, 5], [0, 6, 7, 8, 0], [9, 8, 7, 6, 5], [4, 4, 4, 4, 4]])
    batch = {"advantages": torch.tensor([1.0, -2.0, 0.5, 0.0]), "tool_mask": torch.tensor([[1, 0, 1]] * 4)}
    for name, part in {"prompt": ids[:, :2], "completion": ids[:, 2:]}.items():
        batch |= {f"{name}_ids": part, f"{name}_mask": part.sign()}
    (ours,) = torch.autograd.grad(trainer._compute_loss(blank, batch), embeddings)
    assert sum(tokens) == 5 + 3
    trainer.__class__ = trl.GRPOTrainer
    torch.testing.assert_close(ours, *torch.autograd.grad(trainer._compute_loss(blank, batch), embeddings))
    assert ours.any()


@pytest.mark.parametrize("through_trainer", [False, True])
def test_trls_own_trainer_takes_the_rollout_function_and_a_silent_agent_is_warned_of(
    through_trainer, blank, encoder, marketing, tmp_path, caplog
):
    rollouts = rollout_func(marketing, {"funds": FUNDS}, max_answer=3)
    assert isinstance(rollouts, Rollouts)
    rollouts.through_trainer = through_trainer
    sizes = {"max_steps": 3, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 3}
    settings = trl.GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to="none", **sizes)
    prompts = datasets.Dataset.from_dict({"prompt": ["funds"]})
    with caplog.at_level(logging.WARNING):
        trl.GRPOTrainer(
            blank, episode_reward, settings, prompts, processing_class=encoder.tokenizer, rollout_func=rollouts
        ).train()
    assert "called a tool in under a tenth" in caplog.text and "no group's rewards differed" in caplog.text


def test_solutions_show_every_layout_of_search_results(tmp_path):
    cli("invent", "-o", tmp_path / "world", "--rows", "30", "--questions", "20", "--kind", "fact")
    runs = reference_runs(TaskSet(Tasks(world=tmp_path / "world")))
    assert len({run.turns[0].observation.text[0] for run in runs}) > 1


def test_the_fault_mix_leans_toward_failures_and_remembers_them(marketing_folder, tmp_path):
    task_set = TaskSet(
        Tasks(world=marketing_folder, scenarios=[SCENARIOS], faults=[{"kind": "timeout"}, {"kind": "rate_limit"}])
    )
    (journal := Journal(tmp_path / "faults.jsonl")).rewrite(
        [{"step": 0, "scores": [["timeout", 1], ["rate_limit", 0]]}]
    )
    mix = FaultMix(task_set, journal, lean=True)
    mix.step = lambda: 1
    for seed in range(240):
        mix.plays(str(seed), seed)
    assert 8 < sum(trial.fault == "timeout" for trial in mix._trials.values()) < 35


def test_a_study_runs_every_kind_of_stage_and_its_checkpoints_are_agents(
    marketing_folder, marketing_recordings, tmp_path
):
    store.append(tmp_path / "logs", marketing_recordings[:2])
    (seeds := tmp_path / "seeds").mkdir()
    for amount in (3, 4):
        call = {"name": "add_funds", "arguments": {"amount": amount}}
        verify = {"required": [{"tool": "add_funds", "arguments": {"amount": amount}}]}
        (seeds / f"{amount}.yaml").write_text(
            yaml.safe_dump({"task": f"Add {amount}.", "verify": verify, "solution": [call]})
        )
    tasks, short = {"world": str(marketing_folder), "scenarios": "{output}/seeds", "steps": 2}, {"steps": 1, "batch": 1}
    copy = "python -c 'import shutil, sys; shutil.copytree(*sys.argv[1:])'"
    warm_up = {
        "logs": str(tmp_path / "logs"),
        "context": 2048,
        "max_answer": 160,
        "too_long": "skip",
        "demonstrations": 0,
    }
    recipe = {
        "scratch": {"architecture": "qwen3", "vocabulary": 400, "layers": 1, "width": 64},
        "output": str(tmp_path / "run"),
        "agent": {"context": 1536, "max_answer": 40},
        "prepare": f"{copy} {seeds} {{output}}/seeds",
        "tasks": {"simulated": tasks, "real": tasks | {"real": "nextstate.example.explorer:real_environment"}},
        "stages": [
            {"imitate": {"tasks": "simulated", "steps": 60, "batch": 2, "micro_batch": 2, "learning_rate": 1e-2}}
        ],
        "arms": {
            "start": [{"command": f"{copy} {{model}} {{output}}"}],
            "warm": [{"warm_up": warm_up | {"rl": short | {"group": 2, "steps_per_rollout": 1}}}],
            "control": [
                {"imitate": {"tasks": "simulated", "batch": 1, "compute_of": "warm"}},
                {"test": "before"},
                {"agent_rl": short | {"tasks": "real", "group": 2, "echo": 0.1}},
            ],
        },
        "tests": ["simulated", "real"],
        "test_commands": {"mine": "python -c 'print(0.5)'"},
    }
    (path := tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    results = json.loads(cli("train", path, "--jobs", 2, "--json").stdout)
    assert [*results["agents"]] == ["start", "warm", "control, before", "control"]
    assert results["agents"]["start"]["places"]["real"]["score"]["mean"] >= 0.5
    assert [entry["result"] for entry in results["commands"]] == [0.5] * 4
    warm, control = (Path(results["models"][arm]["0"]) for arm in ("warm", "control, before"))
    spent = [
        sum(e.get("token_passes", 0) for e in Journal(one.parent / f"curves/{one.name}.jsonl"))
        for one in (warm, control)
    ]
    assert spent[1] == pytest.approx(spent[0], rel=0.15)
    options = [
        "--agent",
        results["models"]["start"]["0"],
        "--faults",
        "none",
        "--seeds",
        1,
        "--steps",
        2,
        "--model",
        "none",
    ]
    (clean,) = json.loads(cli("stress", marketing_folder, seeds, *options, "-o", tmp_path / "s", "--json").stdout)[
        "faults"
    ]
    assert clean["success"] == results["agents"]["start"]["places"]["simulated"]["score"]["mean"]
    page = (tmp_path / "run/report.html").read_text()
    assert all(part in page for part in ("Paired differences against warm", "the last stage of control", "<polyline"))


def test_a_dry_run_costs_the_simulators_tokens(marketing_folder, tmp_path):
    tasks = {
        "world": str(marketing_folder),
        "scenarios": str(SCENARIOS),
        "model": "Qwen/Qwen-AgentWorld-35B-A3B",
        "plain": True,
        "base_url": "http://127.0.0.1:9/v1",
    }
    stages = [{"agent_rl": {"tasks": "simulated", "steps": 10, "batch": 2}}]
    transformers.Qwen3Config().save_pretrained(tmp_path / "model")
    (path := tmp_path / "recipe.yaml").write_text(
        yaml.safe_dump(
            {"model": str(tmp_path / "model"), "output": "o", "tasks": {"simulated": tasks}, "stages": stages}
        )
    )
    (cost,) = json.loads(cli("train", path, "--dry-run", "--json").stdout).values()
    assert (cost["episodes"], cost["model_calls"], cost["written_tokens"]) == (160, 160 * 20, 160 * 20 * 4700)


def test_a_wrong_name_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "r.yaml").write_text(
        "model: m\noutput: o\ntasks: {train: {world: w}}\nstages:\n- agent_rl: {tasks: trian}"
    )
    with pytest.raises(InputError, match=r'line 5.*Did you mean "train"'):
        AgentRecipe.load(path)


def test_every_agent_recipe_is_valid():
    assert all(
        AgentRecipe.load(path).arms for path in [*(ROOT / "recipes/agents").iterdir(), ROOT / "recipes/laptop.yaml"]
    )


def test_a_logs_remarks_before_a_call_are_not_taught_and_its_users_words_are_kept(encoder):
    lines = [("user", "Find Bo.", 0), ("assistant", "Let me look.", 0), ("user", "Now delete him.", 1)]
    run = episode(
        ("find", {}, "Bo"), ("delete", {}, "ok"), task="Find Bo.", talk=tuple(Utterance(*one) for one in lines)
    )
    text = encoder.tokenizer.decode(transcript_of(run, encoder, AgentConfig()).completion)
    assert "Let me look" not in text and text.index("Bo") < text.index("Now delete him.") < text.index('"delete"')
