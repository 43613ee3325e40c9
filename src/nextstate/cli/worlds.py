"""The command that scores a world on real runs."""

import functools
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, note, say, share, table
from nextstate.cli.runs import start_run
from nextstate.cli.scores import points, show_scorecard
from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Trajectory

if TYPE_CHECKING:
    from nextstate.evaluate.fidelity import Fidelity, TurnResult
    from nextstate.evaluate.judge.outcomes import Judged
    from nextstate.models.loading import WorldModel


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
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    context: options.Context = None,
    max_tokens: options.MaxTokens = None,
    plain: options.Plain = False,
    seed: options.Seed = 0,
    scenario: options.ScenarioPath = None,
    python: options.Python = None,
    unwrap: reading.Unwrap = False,
    anonymize: reading.Anonymize = False,
    personal_field: reading.PersonalFields = None,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Score a world on real runs. Each turn is predicted from those before it, beside plain replay."""
    import asyncio

    from nextstate.evaluate.fidelity import Fidelity, PlainReplay, TurnResult, as_entry, outcomes_in, predict_turns
    from nextstate.models.chat import Unusable
    from nextstate.sim.world import World

    loaded = World.load(world)
    chosen = options.world_model(model, base_url, preset, context, max_tokens)
    setting = options.checked_simulator(loaded, scenario, chosen, plain, python).scenario
    make = functools.partial(options.simulated_environments(loaded, chosen, plain, python), setting)
    read = reading.open_logs(logs, keep_secrets, None, unwrap, anonymize, personal_field)
    trajectories, report = list(read), reading.report(read)
    names = {turn.action.name for trajectory in trajectories for turn in trajectory.turns}
    for pattern in only or ():
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f'--only "{pattern}" matches no tool in the logs. {suggest(pattern, names)}')
    if overlap := sum(loaded.index.number_of(trajectory.id) is not None for trajectory in trajectories):
        note(
            f"{overlap} of these trajectories are in the world. None recalls itself, but rules were learned from them."
        )
    grader, outcomes = options.other_model(judge, judge_base_url, "--judge"), list[TurnResult]()
    run = start_run("eval", output, invocation.params) if output else None
    saved = {entry["id"]: entry for entry in run.episodes} if run else {}
    outcomes += [one for old in trajectories if old.id in saved for one in outcomes_in(saved[old.id], old)]
    left, pending = [one for one in trajectories if one.id not in saved], defaultdict[int, list[TurnResult]](list)
    with counting("Predicting", len(left)) as advance:

        def keep(trajectory: Trajectory) -> None:
            outcomes.extend(own := pending.pop(id(trajectory), []))
            # A server that is down says nothing about the world, so the next run asks again.
            if run and not any(isinstance(one.failure, Unusable) for one in own):
                run.episodes.append(as_entry(trajectory, own))
            advance()

        predicting = predict_turns(
            make,
            left,
            lambda outcome: pending[id(outcome.trajectory)].append(outcome),
            scored=lambda turn: any(fnmatchcase(turn.action.name, pattern) for pattern in only or ["*"]),
            free_running=free_running,
            seed=seed,
            concurrency=concurrency,
            finished=keep,
        )
        asyncio.run(predicting)
    fidelity = Fidelity(PlainReplay(loaded.recordings()))
    for outcome in outcomes:
        fidelity.add(outcome)
    judged = grader and _judge(grader, outcomes, concurrency if judge_base_url else 1)
    for message, count in fidelity.failures.most_common(3):
        note(f"The simulator failed on {count} of the turns: {message}")
    results = fidelity.summary() | {"overlap": overlap} | ({"judge": judged.summary()} if judged else {}) | report
    is_unusable = any(isinstance(outcome.failure, Unusable) for outcome in outcomes)
    if run and not is_unusable:
        run.finish(results)
    if as_json:
        emit(results)
    else:
        _show(fidelity)
        if judged:
            say(f"The judge's score is {points(judged.score)} of 100.")
        say(f"For every turn: nextstate view {output}" if output else "To keep every turn for `view`, add -o RUN.")
    if is_unusable or (fidelity.failures and not fidelity.total.answered) or (judged and judged.score is None):
        raise Exit(1)


def _judge(model: "WorldModel", outcomes: list["TurnResult"], concurrency: int) -> "Judged":
    import asyncio

    from nextstate.evaluate.judge.judge import Judge
    from nextstate.evaluate.judge.outcomes import judge_outcomes
    from nextstate.models.retry import with_retries

    with counting("Judging", len(outcomes)) as advance:
        judged = asyncio.run(judge_outcomes(Judge(with_retries(model)), outcomes, concurrency, advance))
    if judged.failures:
        note(f"The judge failed on {len(judged.failures)} turns: {judged.failures[-1][1]}")
    return judged


def _show(fidelity: "Fidelity") -> None:
    rows = {"simulator": fidelity.total, "plain replay": fidelity.replay}
    rows |= {f"source: {source}": counts for source, counts in sorted(fidelity.by_source.items())}
    rows |= {f"tool: {tool}": counts for tool, counts in sorted(fidelity.by_tool.items())}
    table(
        ["", "turns", "answered", "exact, of turns", "exact, of answers"],
        [
            (n, c.turns, share(c.answered, c.turns), share(c.exact, c.turns), share(c.exact, c.answered))
            for n, c in rows.items()
        ],
    )
    show_scorecard(fidelity.scorecard)
    if fidelity.invalid:
        say(f"The simulator failed on {fidelity.failures.total()} turns, in {len(fidelity.invalid)} episodes.")
