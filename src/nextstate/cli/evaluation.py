"""The command that scores a world on real runs."""

import functools
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, next_step, note, points, say, share, show_scorecard, table
from nextstate.cli.runs import start_run
from nextstate.core.errors import InputError, suggest
from nextstate.core.nouns import counted
from nextstate.core.types import Trajectory

if TYPE_CHECKING:
    from nextstate.evaluate.fidelity import Fidelity, TurnResult
    from nextstate.evaluate.judge.predictions import Judged
    from nextstate.models.loading import WorldModel


@options.with_option_groups
def evaluate(
    invocation: Context,
    world: options.WorldPath,
    logs: options.Logs,
    output: options.RunOut = None,
    free_running: Annotated[
        bool, Option("--free-running", help="Go on from predicted replies, not real ones.")
    ] = False,
    only: Annotated[list[str] | None, Option(metavar="TOOL", help="Score only these tools. `*` is a wildcard.")] = None,
    concurrency: Annotated[int, Option(min=1, help="Episodes in flight.")] = 8,
    judge: Annotated[str | None, Option(help="A model to grade the inexact replies, named as for --model.")] = None,
    judge_base_url: options.JudgeBaseUrl = None,
    *,
    model_options: options.ModelOptions,
    seed: options.Seed = 0,
    scenario: options.ScenarioPath = None,
    state: options.State = None,
    python: options.Python = None,
    log_options: reading.LogOptions,
    as_json: options.AsJson = False,
) -> None:
    """Score a world on real runs. Each turn is predicted from those before it, beside a lookup baseline."""
    import asyncio

    from nextstate.evaluate.fidelity import Fidelity, PlainReplay, TurnResult, as_entry, predict_turns, turn_results_in
    from nextstate.models.chat import Unusable
    from nextstate.sim.world import World

    loaded = World.load(world)
    chosen = model_options.load()
    loaded_scenario = options.checked_simulator(
        loaded, scenario, chosen, model_options.plain, python, state=state
    ).scenario
    make_simulator = functools.partial(
        options.simulated_environments(loaded, chosen, model_options.plain, python), loaded_scenario
    )
    read = log_options.open(logs)
    trajectories = list(map(loaded.as_calls, read))
    report = reading.report(read)
    names = {turn.action.name for trajectory in trajectories for turn in trajectory.turns}
    for pattern in only or ():
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f'--only "{pattern}" matches no tool in the logs. {suggest(pattern, names)}')
    if overlap := sum(loaded.index.number_of(trajectory.id) is not None for trajectory in trajectories):
        note(
            f"{overlap} of these trajectories are in the world. None recalls itself, but rules were learned from them."
        )
    grader = options.other_model(judge, judge_base_url, "--judge")
    run = start_run("eval", output, invocation.params) if output else None
    saved = {entry["id"]: entry for entry in run.episodes} if run else {}
    turn_results: list[TurnResult] = []
    left = []
    for trajectory in trajectories:
        if trajectory.id in saved:
            turn_results += turn_results_in(saved[trajectory.id], trajectory)
        else:
            left.append(trajectory)
    pending: dict[int, list[TurnResult]] = defaultdict(list)
    with counting("Predicting", len(left)) as advance:

        def keep(trajectory: Trajectory) -> None:
            finished = pending.pop(id(trajectory), [])
            turn_results.extend(finished)
            # A server that is down says nothing about the world, so the next run asks again.
            if run and not any(isinstance(result.failure, Unusable) for result in finished):
                run.episodes.append(as_entry(trajectory, finished))
            advance()

        predicting = predict_turns(
            make_simulator,
            left,
            lambda result: pending[id(result.trajectory)].append(result),
            scored=lambda turn: any(fnmatchcase(turn.action.name, pattern) for pattern in only or ["*"]),
            free_running=free_running,
            seed=seed,
            concurrency=concurrency,
            finished=keep,
        )
        asyncio.run(predicting)
    fidelity = Fidelity(PlainReplay(loaded.recordings()))
    for result in turn_results:
        fidelity.add(result)
    judged = _judge(grader, turn_results, concurrency if judge_base_url else 1) if grader else None
    for message, count in fidelity.failures.most_common(3):
        note(f"The simulator failed on {count} of the turns: {message}")
    results = fidelity.summary() | {"overlap": overlap}
    if judged:
        results["judge"] = judged.summary()
    results |= report
    is_unusable = any(isinstance(result.failure, Unusable) for result in turn_results)
    if run and not is_unusable:
        run.finish(results)
    if as_json:
        emit(results)
    else:
        _show(fidelity)
        if judged:
            say(f"The judge's score is {points(judged.score)} of 100.")
        say(next_step("see every turn", "view", output) if output else "To keep every turn for `view`, add -o RUN.")
    if is_unusable or (fidelity.failures and not fidelity.total.answered) or (judged and judged.score is None):
        raise Exit(1)


def _judge(model: "WorldModel", turn_results: list["TurnResult"], concurrency: int) -> "Judged":
    import asyncio

    from nextstate.evaluate.judge.judge import Judge
    from nextstate.evaluate.judge.predictions import judge_predictions
    from nextstate.models.retry import with_retries

    with counting("Judging", len(turn_results)) as advance:
        judged = asyncio.run(judge_predictions(Judge(with_retries(model)), turn_results, concurrency, advance))
    if judged.failures:
        note(f"The judge failed on {counted(len(judged.failures), 'turn')}: {judged.failures[-1][1]}")
    return judged


def _show(fidelity: "Fidelity") -> None:
    rows = {"simulator": fidelity.total, "lookup baseline": fidelity.replay}
    rows |= {f"source: {source}": counts for source, counts in sorted(fidelity.by_source.items())}
    rows |= {f"tool: {tool}": counts for tool, counts in sorted(fidelity.by_tool.items())}
    lines = []
    for name, counts in rows.items():
        outcomes = [counts.exact, counts.answered - counts.exact, counts.turns - counts.answered]
        lines.append((name, counts.turns, *(share(count, counts.turns) for count in outcomes)))
    table(["", "turns", "exact", "wrong", "unanswered"], lines)
    show_scorecard(fidelity.scorecard)
    if fidelity.invalid:
        turns, episodes = counted(fidelity.failures.total(), "turn"), counted(len(fidelity.invalid), "episode")
        say(f"The simulator failed on {turns}, in {episodes}.")
