"""Commands that hold the simulator against the real environment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, note, say, table
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.evaluate.axes import Cases
    from nextstate.evaluate.closed_loop import Replayed
    from nextstate.sim.world import World

_SHOWN, _WIDTH = 5, 300


def rules(
    world: options.WorldPath,
    logs: Annotated[list[Path] | None, Argument(metavar="[LOG...]", help="Runs that the world has not seen.")] = None,
    real: options.Real = None,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="Save the cases here. Without --real, read them from here.")
    ] = None,
    scenario: options.ScenarioPath = None,
    python: options.Python = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    context: options.Context = None,
    max_tokens: options.MaxTokens = None,
    plain: options.Plain = False,
    as_json: options.AsJson = False,
) -> None:
    """Check control, errors and state. The cases are verified in the real environment."""
    import asyncio

    from nextstate.evaluate.axes import AXES, CaseResult, try_cases
    from nextstate.evaluate.statistics import estimate
    from nextstate.sim.simulator import Predictor
    from nextstate.sim.world import World

    loaded, chosen = World.load(world), options.world_model(model, base_url, preset, context, max_tokens)
    setting = options.checked_simulator(loaded, scenario, chosen, plain, python).scenario
    episodes, results = _cases(loaded, logs, real, cases), list[CaseResult]()

    def predictors() -> Predictor:
        return Predictor(loaded, setting, chosen, plain, python)

    async def run() -> None:
        with counting(f"Trying the cases of {len(episodes)} episodes", len(episodes)) as advance:
            for episode in episodes:
                results.extend(await try_cases(loaded, episode, predictors, instruct=chosen is not None))
                advance()

    asyncio.run(run())
    rows: dict[str, Json] = {}
    for axis in AXES:
        own = [result for result in results if result.axis == axis]
        share = estimate((result.run, result.passed) for result in own)
        sources = Counter(result.predicted.source if result.predicted else "unanswered" for result in own)
        misses = [{"run": result.run, "turn": result.position + 1} for result in own if not result.passed]
        counts = {"cases": len(own), "passed": len(own) - len(misses), "sources": sources, "misses": misses}
        rows[axis] = counts | {"share": share.summary() if share and as_json else share}
    if as_json:
        emit(rows)
        return
    table(
        ["axis", "cases", "passed (95% interval)", "asked the model", "unanswered"],
        [
            (axis, r["cases"], r["share"] or "-", r["sources"]["model"], r["sources"]["unanswered"])
            for axis, r in rows.items()
        ],
    )


def _cases(world: "World", logs: list[Path] | None, target: str | None, path: Path | None) -> list["Cases"]:
    import asyncio

    from nextstate.core.runs import Journal
    from nextstate.evaluate.axes import make_cases, read_cases
    from nextstate.real.catalogue import real_environments

    if path and target is None and not logs:
        return read_cases(path)
    if target is None or not logs:
        raise InputError("Give logs and --real, to make cases from them, or --cases alone, to use saved ones.")
    read, real = reading.open_logs(logs), real_environments(world.spec.domain, target)
    runs, made = list(read), list["Cases"]()
    reading.report(read)

    async def make() -> None:
        with counting(f"Repeating {len(runs)} runs in the real environment", len(runs)) as advance:
            async for one in make_cases(world, runs, real):
                made.append(one)
                if one.fault is None:
                    advance()

    asyncio.run(make())
    if not any(one.positions for one in made if one.fault is None):
        note("No error or changed state came out as in the logs. Does the real environment start as it did for them?")
    if path:
        Journal(path).rewrite(one.to_json() for one in made)
    return made


def replay(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a `stress` run in a simulator.")],
    real: Annotated[str, Option(metavar="TARGET", help="An MCP server's command, or a target as for `record`.")],
    world: Annotated[Path | None, Option(help="The run's world, if it has moved.")] = None,
    fail_over: Annotated[
        float | None, Option(min=0, max=100, help="Exit 1 if a higher percentage of the successes is false.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Repeat a run for real, to find its false successes."""
    import asyncio

    from nextstate.core.runs import read_run
    from nextstate.core.scenario import Verifier
    from nextstate.evaluate import closed_loop
    from nextstate.evaluate.real_targets import real_environments
    from nextstate.evaluate.stress import EpisodeResult, Plan
    from nextstate.sim.world import World

    configuration, entries = read_run(run, "stress")
    loaded, outcomes = (
        World.load(world or configuration["options"]["world"]),
        [EpisodeResult(**entry) for entry in entries],
    )
    environments, valid = real_environments(loaded, real), [o for o in outcomes if not o.invalid]
    plan, replayed = Plan.from_json(configuration), list[closed_loop.Replayed]()

    async def replay_all() -> None:
        with counting(f"Replaying {len(valid)} episodes", len(valid)) as advance:
            for outcome in valid:
                environment = environments(scenario := plan.scenario_of(outcome.trial))
                replayed.append(
                    await closed_loop.replay(
                        outcome, scenario.verify or Verifier(), environment, [loaded.state, scenario.state]
                    )
                )
                advance()

    asyncio.run(replay_all())
    rate = closed_loop.false_success_rate(replayed)
    differing = sorted(
        (one for one in replayed if one.first_difference or one.is_false_success),
        key=lambda one: not one.is_false_success,
    )
    counts = {
        "episodes": len(replayed),
        "invalid": len(outcomes) - len(valid),
        "differing": sum(one.first_difference is not None for one in replayed),
        "simulated_successes": sum(one.outcome.succeeded for one in replayed),
        "real_successes": sum(not one.real_problems for one in replayed),
        "false_successes": sum(one.is_false_success for one in replayed),
    }
    if as_json:
        emit(counts | {"false_success_rate": rate and rate.summary(), "differences": [*map(_described, differing)]})
    else:
        table([name.replace("_", " ") for name in counts], [list(counts.values())])
        _show_differences(differing)
        say(f"Simulated successes that fail in reality: {rate}." if rate else "No episode succeeded in the simulator.")
    if fail_over is not None and (rate is None or 100 * rate.mean > fail_over):
        raise Exit(1)


def _described(one: "Replayed") -> dict[str, Json]:
    difference = one.first_difference
    return one.outcome.trial._asdict() | {
        "false_success": one.is_false_success,
        "real_problems": one.real_problems,
        "first_difference": difference
        and difference._asdict() | {"action": asdict(difference.action), "simulated": asdict(difference.simulated)},
    }


def _show_differences(differing: Sequence["Replayed"]) -> None:
    for one in differing[:_SHOWN]:
        verdict = f": a false success ({'; '.join(one.real_problems)})" * one.is_false_success
        say(f"{one.outcome.scenario}, {one.outcome.fault}, seed {one.outcome.seed}{verdict}")
        if difference := one.first_difference:
            say(f"    first differs at step {difference.step}, {difference.action.name}")
            say(f"    simulated ({difference.simulated.source}): {difference.simulated.text[:_WIDTH]!r}")
            say(f"    real: {difference.real[:_WIDTH]!r}")
    if len(differing) > _SHOWN:
        say(f"--json lists the other {len(differing) - _SHOWN}.")
