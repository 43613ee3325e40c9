"""Each exported job's launch file, data and reward, as its stack reads them. Nothing is trained."""

import json

import pytest

from tests.helpers import cli
from tests.train.conftest import pools, runs  # noqa: F401
from tests.train.test_jobs import launched_arguments

SCRIPTS = {"ms-swift": ("swift", "swift_job.py"), "verl": ("verl", "verl_job.py")}


@pytest.fixture
def load(pools, run_in, model_folder, tmp_path):  # noqa: F811
    def load_job(stack, stage, pool):
        job = tmp_path / "a job"
        cli("export", pools / pool, "--for", stack, "--stage", stage, "-o", job)
        return run_in(*SCRIPTS[stack], *launched_arguments(job / f"{stage}.sh", model_folder))

    return load_job


@pytest.mark.parametrize("stage", ["cpt", "sft"])
@pytest.mark.parametrize("stack", SCRIPTS)
def test_a_supervised_job_has_its_loss_on_the_marked_turns_alone(stack, stage, load, pools, tmp_path):  # noqa: F811
    cli("export", pools / "sft", "--stage", stage, "-o", tmp_path / "trl")
    rows = map(json.loads, (tmp_path / f"trl/{stage}.jsonl").read_text().splitlines())
    turns = [turn.strip() for text in load(stack, stage, "sft") for turn in text.split("<|im_end|>") if turn.strip()]
    assert sorted(turns) == sorted(row["completion"][0]["content"] for row in rows)


@pytest.mark.parametrize("stage", ["rl", "warm-up"])
@pytest.mark.parametrize("stack", SCRIPTS)
def test_an_rl_job_is_gspo_and_rewards_the_true_reply(stack, stage, load):
    assert load(stack, stage, "rl") == {"is_gspo": True, "clip": [3e-4, 4e-4], "rewards": [[25, 0]] * 8}
