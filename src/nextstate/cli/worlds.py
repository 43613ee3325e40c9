"""Commands that make and measure worlds."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, note, progress, say, share, table, working
from nextstate.cli.runs import start_run
from nextstate.cli.scores import points, show_scorecard
from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Tool, Trajectory

if TYPE_CHECKING:
    from nextstate.evaluate.coverage import ToolCoverage
    from nextstate.evaluate.fidelity import Fidelity, Outcome
    from nextstate.evaluate.judge.outcomes import Judged
    from nextstate.models.loading import WorldModel
    from nextstate.sim.world import World


def build(
    output: Annotated[Path, Option("--output", "-o", metavar="WORLD", help="The world's folder.")],
    logs: Annotated[
        list[Path] | None, Argument(metavar="LOG...", help="Log files (plain or gzip), folders or data sets.")
    ] = None,
    describe: Annotated[
        str, Option(metavar="TEXT", help="What the system is, for the world model. With --tools, no logs are needed.")
    ] = "",
    tools: Annotated[Path | None, Option(metavar="FILE", help="Tool definitions, in JSON or YAML.")] = None,
    state: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A CSV or JSON export, or a folder of them, to start from."),
    ] = None,
    domain: reading.Domain = None,
    unwrap: reading.Unwrap = False,
    anonymize: reading.Anonymize = False,
    personal_field: reading.PersonalFields = None,
    validate: Annotated[bool, Option(help="End with a cross-validated table by tool.")] = True,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a world from logs, or make one from tool schemas alone."""
    from nextstate.domains import get_domain
    from nextstate.evaluate.coverage import FOLDS, validated
    from nextstate.sim.world import World
    from nextstate.state.exports import fitting_once
    from nextstate.traces.domains import commonest_domain
    from nextstate.traces.formats.tools import read_tools_file
    from nextstate.traces.secrets import scrub_value

    definitions = read_tools_file(tools) if tools else ()
    if not logs:
        _build_without_logs(definitions, describe, state or [], output, as_json)
        return
    read = reading.open_logs(logs, keep_secrets, domain, unwrap, anonymize, personal_field)
    trajectories = list(progress(read, "Reading"))
    domain = commonest_domain(trajectories)
    exported = get_domain(domain).read_state(state or [])
    exported = exported if keep_secrets else scrub_value(exported)
    if read.anonymizer and exported:
        # The export may name people who stand only in the logs' prose, so the logs are read again.
        read.anonymizer.study_value(exported)
        trajectories = list(read)
    exported = read.anonymizer.apply_to_value(exported) if read.anonymizer else exported
    report = reading.report(read)
    rows: list[ToolCoverage] = []
    with fitting_once():
        with working(f"Learning from {read.turns} turns"):
            world = World.build(trajectories, tools=definitions, state=exported, domain=domain)
        if validate:
            with working(f"Cross-validating in {FOLDS} folds"):
                world, rows = validated(world, definitions)
        world.spec.notes = describe
        world.save(output)
        world.index  # noqa: B018 - made now, so that the first episode starts at once
        options.note_unused(world, world.state)
    if others := sorted({trajectory.domain for trajectory in trajectories} - {world.spec.domain}):
        note(f"The world's domain is {domain}. Some runs look like {' or '.join(others)}; choose with --domain.")
    kept = list(world.recordings())
    counts = {"trajectories": len(kept), "turns": sum(len(t.turns) for t in kept), "tools": len(world.tools)}
    needy = _tools_that_need_a_program(world, rows)
    if as_json:
        emit(counts | {"by_tool": [*map(asdict, rows)], "need_a_program": needy} | report)
        return
    say("Built {} from {trajectories} trajectories: {turns} turns, {tools} tools.".format(output, **counts))
    if rows:
        _show_coverage(rows, is_of_tools=domain == "mcp")
    if world.code.tools:
        say(f"The world keeps its program. To see how that does on these logs: nextstate check {output}")
    if needy:
        say(f"These tools need a program: {', '.join(needy)}.\nTo have a model write it: nextstate author {output}")
    else:
        say(f"Review {output / 'world.yaml'}, then run: nextstate serve {output}")


def _show_coverage(rows: Sequence["ToolCoverage"], is_of_tools: bool) -> None:
    lines = [(row.tool, row.calls, row.right, row.wrong, row.advice) for row in rows]
    lines.append(("all", sum(r.calls for r in rows), sum(r.right for r in rows), sum(r.wrong for r in rows), ""))
    table(
        ["tool", "held-out calls", "exact", "wrong", "unanswered", "would help most"],
        [
            (tool, calls, share(right, calls), wrong, calls - right - wrong, advice)
            for tool, calls, right, wrong, advice in lines
        ],
    )
    if is_of_tools and (names := [row.tool for row in rows if row.unreliable]):
        say(f"These were wrong too often, so they now answer only in a repeat of a recorded run: {', '.join(names)}.")
    if is_of_tools and (names := [row.tool for row in rows if row.never_failed]):
        say(f"These writes were never seen to fail, so the world knows no refusal of theirs: {', '.join(names)}.")


def _tools_that_need_a_program(world: "World", rows: Sequence["ToolCoverage"]) -> list[str]:
    """Those whose rules fall short on held-out tasks. Without that table, those that have no rule for their reply."""
    if world.spec.domain != "mcp":
        return []
    if rows:
        names = [row.tool for row in rows if row.advice]
    else:
        names = [name for name, tool in world.spec.tools.items() if not getattr(tool, "reply", None)]
    return [name for name in names if name not in world.code.tools]


def _build_without_logs(
    tools: Sequence[Tool], description: str, state: list[Path], output: Path, as_json: bool
) -> None:
    from nextstate.sim.world import World
    from nextstate.state.exports import read_exports

    if not tools:
        raise InputError('Name some logs. For a system that has none, give --tools FILE and --describe "what it is".')
    world = World.describe(tools, description, read_exports(state))
    world.save(output)
    options.note_unused(world, world.state)
    coded = [name for name, tool in world.spec.tools.items() if getattr(tool, "reply", None)]
    if as_json:
        emit({"trajectories": 0, "turns": 0, "tools": len(tools), "with_rules": coded, "skipped": []})
        return
    table(
        ["tool", "answered by"], [(t.name, "a rule, from its name" if t.name in coded else "the model") for t in tools]
    )
    say(f"The rules are guesses. Review {output / 'world.yaml'}, then run: nextstate serve {output}")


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

    from nextstate.evaluate.fidelity import Fidelity, Outcome, as_entry, outcomes_in, predict_turns
    from nextstate.evaluate.replay import PlainReplay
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
    grader, outcomes = options.other_model(judge, judge_base_url, "--judge"), list[Outcome]()
    run = start_run("eval", output, invocation.params) if output else None
    saved = {entry["id"]: entry for entry in run.episodes} if run else {}
    outcomes += [one for old in trajectories if old.id in saved for one in outcomes_in(saved[old.id], old)]
    left, pending = [one for one in trajectories if one.id not in saved], defaultdict[int, list[Outcome]](list)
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


def _judge(model: "WorldModel", outcomes: list["Outcome"], concurrency: int) -> "Judged":
    import asyncio

    from nextstate.evaluate.judge.judge import Judge
    from nextstate.evaluate.judge.outcomes import judge_outcomes
    from nextstate.models.patience import patient

    with counting("Judging", len(outcomes)) as advance:
        judged = asyncio.run(judge_outcomes(Judge(patient(model)), outcomes, concurrency, advance))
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
