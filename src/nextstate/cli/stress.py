"""The stress test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from nextstate.cli import agents, options
from nextstate.cli.output import counting, emit, note, reserve_standard_output
from nextstate.cli.runs import start_run
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.cli.stress_output import Repeats
    from nextstate.core.runs import Run
    from nextstate.evaluate.fault_search import FaultSearch
    from nextstate.evaluate.findings import Finding
    from nextstate.evaluate.stress import EpisodeResult, Stress
    from nextstate.evaluate.stress_report import FaultSummary
    from nextstate.sim.world import World


def stress(
    invocation: Context,
    world: options.WorldPath,
    scenarios: options.ScenarioPaths = None,
    agent: agents.Agent = None,
    agent_base_url: agents.AgentBaseUrl = None,
    agent_prompt: agents.AgentPrompt = None,
    command: agents.Command = None,
    server: agents.Servers = None,
    user: agents.User = None,
    user_base_url: agents.UserBaseUrl = None,
    faults: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rules to try in turn, or `none`. By default, each kind at each call."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Episodes for each scenario, clean and under each fixed rule.")] = 3,
    seed: options.FirstSeed = 0,
    budget: Annotated[
        int | None, Option(min=1, help="The most episodes in all. By default, the search gets 200 for each scenario.")
    ] = None,
    real: options.Real = None,
    fail_under: Annotated[
        float | None, Option(min=0, max=100, help="Exit 1 if success is lower under any fault: 0.9, or 90.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="RUN", help="Exit 1 on a finding that this earlier run does not have.")
    ] = None,
    save_findings: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each finding there, as a scenario that repeats it.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the gate's checks as JUnit XML.")] = None,
    output: options.RunOut = None,
    steps: agents.Steps = 60,
    tokens: agents.Tokens = 1_000_000,
    seconds: agents.Seconds = 600,
    concurrency: agents.Concurrency = 1,
    python: options.Python = None,
    model: Annotated[
        str | None, Option(help="The world model, for steps that code cannot answer. By default none.")
    ] = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    context: options.Context = None,
    max_tokens: options.MaxTokens = None,
    plain: options.Plain = False,
    as_json: options.AsJson = False,
) -> None:
    """Find where an agent breaks. It plays each scenario clean, and then with each fault at each call."""
    import asyncio

    from nextstate.agents.loop import Limits
    from nextstate.cli import stress_output
    from nextstate.core.files import write_text
    from nextstate.evaluate import gate
    from nextstate.evaluate.fault_search import FaultSearch
    from nextstate.evaluate.findings import findings_in, new_findings
    from nextstate.evaluate.real_targets import real_environments
    from nextstate.evaluate.stress import Plan, Stress, by_name
    from nextstate.evaluate.stress_report import summarize
    from nextstate.faults.catalogue import searched_faults
    from nextstate.sim.world import World

    loaded = World.load(world)
    reserve_standard_output()
    agents.stop_on_termination()
    if real is not None:
        environments = real_environments(loaded, real)
    elif plain and not model:
        raise InputError("With --plain a model writes every observation. Name it with --model.")
    else:
        chosen = options.world_model(model, base_url, preset, context, max_tokens) if model or base_url else None
        environments = options.simulated_environments(loaded, chosen, plain, python)
    rules = options.fault_rules(loaded, faults) if faults else searched_faults(loaded.spec.domain, real=bool(real))
    plan = Plan(options.scenarios_for(world, scenarios), by_name(rules))
    test = Stress(
        environments,
        plan,
        agents.choose(agent, agent_base_url, agent_prompt, command, server, loaded.tools),
        range(seed, seed + seeds),
        Limits(steps, tokens, seconds),
        options.other_model(user, user_base_url, "--user"),
    )
    search = FaultSearch(plan, loaded.setting, test.seeds, budget)
    known = _read_baseline(baseline, test) if baseline else None
    not_tests = asyncio.run(test.check())
    run = start_run("stress", output, invocation.params, plan)
    asyncio.run(_carry_out(search, test, run, concurrency))

    rows, findings = summarize(plan, search.outcomes, search.untried, not_tests), findings_in(search.outcomes, plan)
    new = new_findings(findings, *known) if known else []
    checks: list[gate.Check] = []
    if fail_under is not None or baseline is not None:
        least = fail_under / 100 if fail_under and fail_under > 1 else fail_under
        checks += gate.fault_checks(rows, least, were_asked_for=faults is not None)
        checks.append(gate.scenarios_check(len(plan.scenarios) - len(not_tests)))
    if baseline:
        checks.append(gate.baseline_check(new))
    checks.append(gate.simulator_check(rows))
    failures = [check.failure for check in checks if check.failure]

    results = {
        "run": str(run.folder),
        "passed": not failures,
        "failures": failures,
        "episodes": len(search.outcomes),
        "coverage": stress_output.coverage(rows),
        "unconfirmed": [name for name, one in plan.scenarios.items() if one.verify and not one.verify.confirmed],
        "not_tests": not_tests,
        **_described(rows, findings, new, search.outcomes, stress_output.Repeats(plan, run.folder, invocation.params)),
    }
    run.finish(results)
    if save_findings:
        saved = [stress_output.save_finding(finding, plan, save_findings) for finding in findings]
        note(f"{len(saved)} findings are saved as scenarios in {save_findings}.")
    if junit:
        write_text(junit, _for_others(gate.junit_xml(checks, _details(findings, results["findings"])), loaded))
    if as_json:
        emit(results)
    else:
        stress_output.show(rows, results)
    stress_output.warn(rows, search.outcomes, results, were_asked_for=faults is not None)
    if failures:
        note("\n".join(failures))
        raise Exit(1)


def _read_baseline(folder: Path, test: "Stress") -> tuple[list["Finding"], list[str]]:
    """Its findings, and its scenarios."""
    from nextstate.core.runs import read_header, read_run
    from nextstate.evaluate.findings import findings_in
    from nextstate.evaluate.stress import EpisodeResult, Plan

    configuration, entries = read_run(folder, "stress")
    plan, outcomes = Plan.from_json(configuration), [EpisodeResult(**entry) for entry in entries]
    if "results" not in read_header(folder):
        raise InputError(f"The baseline {folder} is unfinished. Finish that run first.")
    if plan.scenarios.keys().isdisjoint(test.plan.scenarios):
        raise InputError(f"The baseline {folder} ran none of these scenarios. Make one with the same scenarios.")
    if (seeds := sorted({outcome.seed for outcome in outcomes})) != list(test.seeds):
        raise InputError(f"The baseline {folder} ran other seeds. Pass --seed {seeds[0]} --seeds {len(seeds)}.")
    return findings_in(outcomes, plan), list(plan.scenarios)


async def _carry_out(search: "FaultSearch", test: "Stress", run: "Run", concurrency: int) -> None:
    from nextstate.evaluate.stress import EpisodeResult, Trial
    from nextstate.traces.secrets import scrub_value

    stored = [EpisodeResult(**entry) for entry in run.episodes]
    finished = {outcome.trial: outcome for outcome in stored}

    async def play(heading: str, trials: Sequence[Trial]) -> list[EpisodeResult]:
        left = [trial for trial in trials if trial not in finished]
        with counting(f"Running {len(left)} episodes {heading}" if heading and left else "", len(left)) as advance:

            def keep(outcome: EpisodeResult) -> None:
                finished[outcome.trial] = outcome
                run.episodes.append(scrub_value(asdict(outcome)))
                advance()

            await test.run(left, keep, concurrency)
        return [finished[trial] for trial in trials]

    note(f"Going on after {len(stored)} episodes in {run.folder}." if stored else f"The run goes into {run.folder}.")
    await search.run(play)


def _described(
    rows: Sequence["FaultSummary"],
    findings: Sequence["Finding"],
    new: Sequence["Finding"],
    outcomes: Sequence["EpisodeResult"],
    repeats: "Repeats",
) -> dict[str, Json]:
    from nextstate.evaluate.findings import unjudged
    from nextstate.traces.secrets import scrub_value

    faults = [row.summary() | {"replay": row.example and repeats.with_the_same_calls(row.example)} for row in rows]
    described = [
        finding.summary(repeats.plan)
        | {
            "is_new": finding in new,
            "repeat": repeats.with_the_agent(finding),
            "replay": repeats.with_the_same_calls(finding.example),
        }
        for finding in findings
    ]
    left_open = [
        {"title": title, "reason": outcome.reasons[0], "replay": repeats.with_the_same_calls(outcome)}
        for title, outcome in unjudged(outcomes, repeats.plan).items()
    ]
    return dict(scrub_value({"findings": described, "unjudged": left_open, "faults": faults}))


def _for_others(report: str, world: "World") -> str:
    from nextstate.models.privacy import keeps_personal_data
    from nextstate.traces.personal import Anonymizer
    from nextstate.traces.secrets import scrub_value

    if keeps_personal_data():
        return report
    world.study(anonymizer := Anonymizer(is_thorough=True))
    anonymizer.study_text(report)
    return str(anonymizer.apply_to_value(scrub_value(report)))


def _details(findings: Sequence["Finding"], described: Sequence[Json]) -> dict[str, str]:
    """The text of the findings under each fault, and of those that the baseline lacks."""
    from nextstate.cli.stress_output import finding_text

    details: dict[str, str] = defaultdict(str)
    for finding, summary in zip(findings, described, strict=True):
        names = {outcome.fault for outcome in finding.episodes}
        if summary["is_new"]:
            names.add("the baseline")
        for name in names:
            details[name] += f"{finding_text(summary)}\n"
    return details
