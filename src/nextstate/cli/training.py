"""The command that trains a world model or an agent."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextstate.cli import options
from nextstate.cli.output import emit, note, progress, reserve_standard_output, say, table
from nextstate.cli.overwrite_guard import TRAINING, check_output
from nextstate.cli.transfer import save_plot, show_comparison
from nextstate.cli.viewer import save_report
from nextstate.core.errors import InputError, missing_extra
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.train.agent.recipe import AgentRecipe
    from nextstate.train.recipe import Recipe

_SECONDS_BETWEEN_LINES = 10
_METRICS_SHOWN = (
    "loss",
    "aux_loss",
    "expert_load/busiest",
    "reward",
    "reward_std",
    "episodes/calls",
    "episodes/left_out",
    "episodes/by_model",
    "held_out/exact",
)
_BASELINES = ("empty", "unchanged", "last reply")


def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE", help="A YAML file. docs/training.md explains every key.")],
    data: Annotated[Path | None, Option(metavar="POOLS", help="In place of the recipe's `data`.")] = None,
    model: Annotated[str | None, Option(help="In place of the recipe's `model`.")] = None,
    output: options.RunOut = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check it, and estimate tokens, memory and time.")] = False,
    devices: Annotated[
        int | None, Option(min=1, help="How many the dry run should assume. By default, the recipe's `hardware`, or 1.")
    ] = None,
    jobs: Annotated[int, Option(min=1, help="How many of an agent's arms and seeds to train at once.")] = 1,
    as_json: options.AsJson = False,
) -> None:
    """Train a world model or an agent by a recipe. For several devices, start it with torchrun."""
    from nextstate.core.files import YamlFile
    from nextstate.train.agent.recipe import AgentRecipe
    from nextstate.train.recipe import Recipe

    recipe_class = AgentRecipe if {"stages", "arms"} & YamlFile(recipe).data.keys() else Recipe
    loaded: AgentRecipe | Recipe = recipe_class.load(recipe, data=data, output=output, model=model)
    if not dry_run:
        check_output(loaded.output, TRAINING, [recipe])
    reserve_standard_output()
    try:
        from nextstate.train.runner import quieten
        from nextstate.train.training import Training
    except ImportError as error:
        raise missing_extra("Training", "train", error) from error
    quieten()
    devices = _check_devices(loaded, devices, dry_run)
    if isinstance(loaded, AgentRecipe):
        _train_agents(loaded, dry_run, jobs, as_json)
        return
    if jobs > 1:
        raise InputError("--jobs is for a recipe with `arms` or `seeds`. For several devices, use torchrun.")
    training = Training(loaded, note, progress, _ProgressLines().report)
    if dry_run:
        headings = ["stage", "samples", "steps", "tokens", "with loss", "GB, roughly", "hours here, roughly"]
        estimates = training.dry_run(devices)
        _show_estimates(estimates, headings, as_json)
        for name, estimate in estimates.items():
            if loaded.hardware and estimate.gigabytes > loaded.hardware.gigabytes:
                advice = "Lower `micro_batch` or `context`, or turn `activation_checkpointing` on."
                note(f"{name} will probably run out of memory. {advice}")
    elif results := training.run():
        if as_json:
            emit(results)
        else:
            _show(results)


def _check_devices(recipe: "Recipe | AgentRecipe", devices: int | None, dry_run: bool) -> int:
    """Refuses a recipe that cannot work on the devices that train, and returns their number."""
    from nextstate.train.feasibility import Feasibility, devices_here, planned_devices
    from nextstate.train.runner import processes

    assumed = planned_devices(recipe, devices) if dry_run else devices_here(processes().num_processes)
    feasibility = Feasibility(recipe, assumed)
    feasibility.check()
    if not dry_run:
        feasibility.check_servers()
        return assumed.processes
    if assumed.gigabytes is None:
        note("Whether it fits a GPU was not checked. For that, give the recipe `hardware`.")
    for command in feasibility.server_commands().values():
        note(f"Before the run, start the server for RL:\n{command}")
    return assumed.processes


def _show_estimates(estimates: Mapping[str, Any], headings: list[str], as_json: bool) -> None:
    rows = {name: asdict(estimate) for name, estimate in estimates.items()}
    if as_json:
        emit(rows)
    elif not rows:
        note("The recipe and its tasks are valid. Only `agent_rl` stages are estimated, and it has none.")
    else:
        table(headings, [(name, *(f"{value:,}" for value in row.values())) for name, row in rows.items()])


def _train_agents(recipe: "AgentRecipe", dry_run: bool, jobs: int, as_json: bool) -> None:
    from nextstate.train.agent.cost import costs
    from nextstate.train.agent.study import Study

    if jobs > 1 and recipe.uses_servers:
        raise InputError("--jobs trains several models at once, and a vLLM server holds only one. Leave it out.")
    study = Study(recipe, note, _ProgressLines().report)
    if dry_run:
        headings = ["agent RL", "episodes", "world model calls", "tokens that it reads", "tokens that it writes"]
        _show_estimates(dict(costs(study)), headings, as_json)
    elif results := study.run(jobs):
        save_plot(results, recipe.output)
        page = recipe.output / "report.html"
        save_report(recipe.output, page)
        if as_json:
            emit(results)
            return
        table(
            ["arm", "seed", "checkpoint"],
            [(arm, *pair) for arm, by_seed in results["models"].items() for pair in by_seed.items()],
        )
        if results["commands"]:
            keys = ("agent", "training_seed", "test", "result")
            table(
                ["arm", "seed", "your test", "result"], [[entry[key] for key in keys] for entry in results["commands"]]
            )
        if results["agents"]:
            show_comparison(results, recipe.output)
        say(f"The report is {page}")


class _ProgressLines:
    """Prints a line on a stage's progress every few seconds."""

    def __init__(self) -> None:
        self._began: dict[str, tuple[int, float]] = {}
        self._last_line = 0.0

    def report(self, stage: str, step: int, steps: int, logs: dict[str, float]) -> None:
        now = time.monotonic()
        if stage not in self._began or step <= self._began[stage][0]:
            self._began[stage] = step, now
        first, began = self._began[stage]
        if step in (first, steps) or "held_out/exact" in logs or now - self._last_line > _SECONDS_BETWEEN_LINES:
            parts = [f"{name} {logs[name]:.3g}" for name in _METRICS_SHOWN if name in logs]
            if step > first:
                seconds_left = (now - began) / (step - first) * (steps - step)
                parts.append(f"{seconds_left / 60:.0f} min left")
            note(f"{stage} {step}/{steps}: {', '.join(parts)}")
            self._last_line = now


def _show(results: dict[str, Json]) -> None:
    from nextstate.evaluate.statistics import Estimate

    *_, last = results.values()
    rows = []
    for domain, measured in last.get("domains", {}).items():
        best = max((measured["scores"][name]["exact"] for name in _BASELINES), key=lambda estimate: estimate["mean"])
        stages = (result["domains"][domain]["scores"]["model"]["exact"] for result in results.values())
        rows.append((domain, measured["turns"], *(Estimate(**estimate) for estimate in (best, *stages))))
    if last.get("control"):
        obeyed = (Estimate(**result["control"]["obeyed"]) for result in results.values())
        rows.append(("new instructions obeyed", last["control"]["turns"], "-", *obeyed))
    if rows:
        table(["exact, of non-empty replies", "turns", "best baseline", *results], rows)
    say(f"Use it with: --model {last['model']}")
