"""A quick look at a model before a long run."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import options
from nextstate.cli.output import emit, say, working
from nextstate.core.errors import InputError, ModelError

if TYPE_CHECKING:
    from nextstate.models.loading import WorldModel
    from nextstate.models.trial import CheckResult
    from nextstate.sim.world import World

_EXAMPLE_EPISODES = 12
_CHARACTERS_SHOWN = 300


@options.with_option_groups
def try_model(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[WORLD]", help="The world for the step. By default, the bundled example.")
    ] = None,
    *,
    model_options: options.ModelOptions,
    as_json: options.AsJson = False,
) -> None:
    """Try a model before a long run. It checks the context, schemas, thinking and one real step."""
    import asyncio

    from nextstate.sim.world import World

    model = model_options.load()
    if model is None:
        raise InputError("There is no model to try. Name one with --model.")
    if "," in (model.base_url or ""):
        raise InputError("Try one server at a time, since a working one would hide another's failure.")
    world = World.load(folder) if folder else None
    results = asyncio.run(_run_checks(replace(model, is_default=False), world, plain=model_options.plain))
    is_usable = all(result.status != "failed" for result in results.values())
    if as_json:
        emit({"model": model.name, "usable": is_usable, **{name: one.as_json() for name, one in results.items()}})
    else:
        _show(results)
        say(f"{model.name} can be used. `eval` measures how well." if is_usable else f"{model.name} is not ready.")
    if not is_usable:
        raise typer.Exit(1)


async def _run_checks(model: "WorldModel", world: "World | None", *, plain: bool) -> dict[str, "CheckResult"]:
    from nextstate.evaluate.trial_step import check_step, step_for_a_model
    from nextstate.models.chat import Unusable
    from nextstate.models.trial import CheckResult, check_context, check_schema, check_thinking

    async def one_step(model: "WorldModel") -> CheckResult:
        chosen = world or await _example_world()
        if step := await step_for_a_model(chosen, plain=plain):
            return await check_step(model, chosen, step)
        return CheckResult("warning", "the world has no recorded turn", "Leave WORLD out, to use the bundled example.")

    checks: dict[str, Callable[[WorldModel], Awaitable[CheckResult]]] = {
        "context": check_context,
        "schema": check_schema,
        "thinking": check_thinking,
        "step": one_step,
    }
    results = {}
    for name, check in checks.items():
        try:
            with working(f"Checking the {name}"):
                results[name] = await check(model)
        except ModelError as error:
            results[name] = CheckResult("failed", str(error))
            if isinstance(error, Unusable):
                break
    return results


async def _example_world() -> "World":
    from nextstate.example.explorer import record_episode, starting_state
    from nextstate.sim.world import World

    return World.build([await record_episode(seed) for seed in range(_EXAMPLE_EPISODES)], state=starting_state())


def _show(results: dict[str, "CheckResult"]) -> None:
    indent = " " * 19
    for name, result in results.items():
        say(f"{name:<10}{result.status:<9}{result.summary}")
        for label, key in {"call": "action", "model": "observation", "real": "real"}.items():
            if key in result.details:
                say(f"{indent}{label + ':':<7}{' '.join(result.details[key].split())[:_CHARACTERS_SHOWN]}")
        if result.remedy:
            say(f"{indent}{result.remedy}")
