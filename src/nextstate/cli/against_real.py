"""Commands that compare the simulator with the real environment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, next_step, note, say, table
from nextstate.core.errors import InputError
from nextstate.core.nouns import counted
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.evaluate.axes import Cases
    from nextstate.evaluate.closed_loop import Replayed
    from nextstate.sim.world import World

_EPISODES_SHOWN = 5
_CHARACTERS_SHOWN = 300


@options.with_option_groups
def rules(
    world: options.WorldPath,
    logs: Annotated[list[Path] | None, Argument(metavar="[LOG...]", help="Runs that the world has not seen.")] = None,
    real: options.Real = None,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="Save the cases here. Without --real, read them from here.")
    ] = None,
    scenario: options.ScenarioPath = None,
    python: options.Python = None,
    *,
    model_options: options.ModelOptions,
    as_json: options.AsJson = False,
) -> None:
    """Check control, errors and state. The cases are verified in the real environment."""
    import asyncio

    from nextstate.evaluate.axes import AXES, CaseResult, try_cases
    from nextstate.evaluate.statistics import estimate
    from nextstate.sim.simulator import Predictor
    from nextstate.sim.world import World

    loaded = World.load(world)
    chosen = model_options.load()
    loaded_scenario = options.checked_simulator(loaded, scenario, chosen, model_options.plain, python).scenario
    episodes = _cases(loaded, logs, real, cases)
    results: list[CaseResult] = []

    def predictors() -> Predictor:
        return Predictor(loaded, loaded_scenario, chosen, model_options.plain, python)

    async def run() -> None:
        with counting(f"Trying the cases of {counted(len(episodes), 'episode')}", len(episodes)) as advance:
            for episode in episodes:
                results.extend(await try_cases(loaded, episode, predictors, instruct=chosen is not None))
                advance()

    asyncio.run(run())
    rows: dict[str, Json] = {}
    for axis in AXES:
        axis_results = [result for result in results if result.axis == axis]
        share = estimate((result.run, result.passed) for result in axis_results)
        sources = Counter(result.predicted.source if result.predicted else "unanswered" for result in axis_results)
        misses = [{"run": result.run, "turn": result.position + 1} for result in axis_results if not result.passed]
        counts = {
            "cases": len(axis_results),
            "passed": len(axis_results) - len(misses),
            "sources": sources,
            "misses": misses,
        }
        rows[axis] = counts | {"share": share.summary() if share and as_json else share}
    if as_json:
        emit(rows)
        return
    table(
        ["axis", "cases", "passed (95% interval)", "asked the model", "unanswered"],
        [
            (axis, row["cases"], row["share"] or "-", row["sources"]["model"], row["sources"]["unanswered"])
            for axis, row in rows.items()
        ],
    )


def _cases(world: "World", logs: list[Path] | None, target: str | None, path: Path | None) -> list["Cases"]:
    """Makes the cases from logs in the real environment, or reads saved ones."""
    import asyncio

    from nextstate.core.runs import Journal
    from nextstate.evaluate.axes import make_cases, read_cases
    from nextstate.real.catalogue import real_environments

    if path and target is None and not logs:
        return read_cases(path)
    if target is None or not logs:
        raise InputError("Give logs and --real, to make cases from them, or --cases alone, to use saved ones.")
    read = reading.open_logs(logs)
    real = real_environments(world.spec.domain, target, tools=world.tools)
    runs = list(map(world.as_calls, read))
    made: list[Cases] = []
    reading.report(read)

    async def make() -> None:
        with counting(f"Repeating {counted(len(runs), 'run')} in the real environment", len(runs)) as advance:
            async for cases in make_cases(world, runs, real):
                made.append(cases)
                if cases.fault is None:
                    advance()

    asyncio.run(make())
    if not any(cases.positions for cases in made if cases.fault is None):
        note("No error or changed state came out as in the logs. Does the real environment start as it did for them?")
    if path:
        Journal(path).rewrite(cases.to_json() for cases in made)
    return made


def replay(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a `stress` run in a simulator.")],
    real: Annotated[str, Option(metavar="TARGET", help="An MCP server's command, or a target as for `record`.")],
    header: options.Headers = None,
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
    loaded = World.load(world or configuration["options"]["world"])
    results = [EpisodeResult(**entry) for entry in entries]
    environments = real_environments(loaded, real, header)
    valid = [result for result in results if not result.invalid]
    plan = Plan.from_json(configuration)
    replayed: list[Replayed] = []

    async def replay_all() -> None:
        with counting(f"Replaying {counted(len(valid), 'episode')}", len(valid)) as advance:
            for result in valid:
                scenario = plan.scenario_of(result.trial)
                verifier = scenario.verify or Verifier()
                states = [loaded.state, scenario.state]
                replayed.append(await closed_loop.replay(result, verifier, environments(scenario), states))
                advance()

    asyncio.run(replay_all())
    rate = closed_loop.false_success_rate(replayed)
    differing = sorted(
        (episode for episode in replayed if episode.first_difference or episode.is_false_success),
        key=lambda episode: not episode.is_false_success,
    )
    counts = {
        "episodes": len(replayed),
        "invalid": len(results) - len(valid),
        "differing": sum(episode.first_difference is not None for episode in replayed),
        "simulated_successes": sum(episode.outcome.succeeded for episode in replayed),
        "real_successes": sum(not episode.real_problems for episode in replayed),
        "false_successes": sum(episode.is_false_success for episode in replayed),
    }
    if as_json:
        emit(
            counts
            | {"false_success_rate": rate.summary() if rate else None, "differences": [*map(_described, differing)]}
        )
    else:
        table([name.replace("_", " ") for name in counts], [list(counts.values())])
        _show_differences(differing)
        say(f"Simulated successes that fail in reality: {rate}." if rate else "No episode succeeded in the simulator.")
        if differing:
            say(next_step("teach the world more", "explore", world or "WORLD", "--real", real))
        else:
            say(next_step("see the simulated episodes", "view", run))
    if fail_over is not None and (rate is None or 100 * rate.mean > fail_over):
        raise Exit(1)


def _described(episode: "Replayed") -> dict[str, Json]:
    first_difference = None
    if difference := episode.first_difference:
        first_difference = difference._asdict()
        first_difference |= {"action": asdict(difference.action), "simulated": asdict(difference.simulated)}
    return episode.outcome.trial._asdict() | {
        "false_success": episode.is_false_success,
        "real_problems": episode.real_problems,
        "first_difference": first_difference,
    }


def _show_differences(differing: Sequence["Replayed"]) -> None:
    for episode in differing[:_EPISODES_SHOWN]:
        verdict = f": a false success ({'; '.join(episode.real_problems)})" if episode.is_false_success else ""
        say(f"{episode.outcome.scenario}, {episode.outcome.fault}, seed {episode.outcome.seed}{verdict}")
        if difference := episode.first_difference:
            say(f"    first differs at step {difference.step}, {difference.action.name}")
            say(f"    simulated ({difference.simulated.source}): {difference.simulated.text[:_CHARACTERS_SHOWN]!r}")
            say(f"    real: {difference.real[:_CHARACTERS_SHOWN]!r}")
    if len(differing) > _EPISODES_SHOWN:
        say(f"--json lists the other {len(differing) - _EPISODES_SHOWN}.")
