"""Writes the launch file and the plug-ins that make exported data a whole job for verl or ms-swift."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from nextstate.core.files import write_text
from nextstate.train.recipe import Rendering, Rl, Supervised

JOB_STACKS = ("verl", "ms-swift")
RL_STAGES = ("rl", "warm-up")
_PURPOSES = {
    "cpt": "Continued pre-training of a world model",
    "sft": "Supervised fine-tuning of a world model",
    "rl": "GSPO for a world model",
    "warm-up": "An agent's warm-up, which is a world model's GSPO on the agent's own weights,",
}
_RL_PLUGINS = {"verl": ["verl_reward.py"], "ms-swift": ["swift_reward.py"]}
_SUPERVISED_PLUGINS = {"verl": ["verl_dataset.py"], "ms-swift": []}


class Job(NamedTuple):
    launch_file: Path
    least_rows: int
    """How many rows one batch takes."""


def write_job(stack: str, stage: str, data: Path, rendering: Rendering) -> Job:
    """Writes a job's other files beside its data. Its settings are the defaults of a recipe's stage."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nextstate.train", "job_files"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    is_rl = stage in RL_STAGES
    rl = Rl()
    settings = rl if is_rl else Supervised()
    rollout = rl.batch * rl.steps_per_rollout
    launch = templates.get_template(f"{stack}.sh.jinja").render(
        stack=stack,
        stage=stage,
        purpose=_PURPOSES[stage],
        model="the agent" if stage == "warm-up" else "the model to start from",
        data=data.name,
        is_rl=is_rl,
        batch=settings.batch,
        learning_rate=settings.learning_rate,
        group=rl.group,
        rollout=rollout,
        context=rendering.context,
        max_answer=rendering.max_answer,
        seed=rendering.seed,
    )
    write_text(data.with_suffix(".sh"), launch)
    plugins = _RL_PLUGINS if is_rl else _SUPERVISED_PLUGINS
    for name in plugins[stack]:
        write_text(data.with_name(name), templates.get_template(f"{name}.jinja").render())
    return Job(data.with_suffix(".sh"), rollout if is_rl else settings.batch)
