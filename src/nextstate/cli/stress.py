"""The stress test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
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


@dataclass(frozen=True, kw_only=True)
class _StressModelOptions(options.ModelOptions):
    model: Annotated[
        str | None, Option(help="The world model, for steps that code cannot answer. By default none.")
    ] = None


@options.with_option_groups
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
    header: options.Headers = None,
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
    state: options.State = None,
    python: options.Python = None,
    *,
    model_options: _StressModelOptions,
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
    from nextstate.evaluate.stress import Plan, Stress, faults_by_name
    from nextstate.evaluate.stress_report import summarize
    from nextstate.faults.catalogue import searched_faults
    from nextstate.sim.world import World

    loaded = World.load(world)
    reserve_standard_output()
    agents.stop_on_termination()
    if real is not None:
        environments = real_environments(loaded, real, header)
    elif model_options.plain and not model_options.model:
        raise InputError("With --plain a model writes every observation. Name it with --model.")
    else:
        chosen = model_options.load() if model_options.model or model_options.base_url else None
        environments = options.simulated_environments(loaded, chosen, model_options.plain, python)
    rules = (
        options.fault_rules(loaded, faults) if faults else searched_faults(loaded.spec.fault_domain, real=bool(real))
    )
    plan = Plan(options.scenarios_for(world, scenarios, state), faults_by_name(rules))
    test = Stress(
        environments,
        plan,
        agents.choose(agent, agent_base_url, agent_prompt, command, server, loaded),
        range(seed, seed + seeds),
        Limits(steps, tokens, seconds),
        options.other_model(user, user_base_url, "--user"),
    )
    search = FaultSearch(plan, loaded.setting, test.seeds, budget)
    baseline_findings = _read_baseline(baseline, test) if baseline else None
    not_tests = asyncio.run(test.check())
    run = start_run("stress", output, invocation.params, plan)
    asyncio.run(_run_search(search, test, run, concurrency))

    rows = summarize(plan, search.outcomes, search.untried, not_tests)
    findings = findings_in(search.outcomes, plan)
    new = new_findings(findings, *baseline_findings) if baseline_findings else []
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
        "unconfirmed": [
            name for name, scenario in plan.scenarios.items() if scenario.verify and not scenario.verify.confirmed
        ],
        "not_tests": not_tests,
        **_described(rows, findings, new, search.outcomes, stress_output.Repeats(plan, run.folder, invocation.params)),
    }
    run.finish(results)
    if save_findings:
        saved = [stress_output.save_finding(finding, plan, save_findings) for finding in findings]
        note(f"{len(saved)} findings are saved as scenarios in {save_findings}.")
    if junit:
        write_text(junit, _anonymized(gate.junit_xml(checks, _details(findings, results["findings"])), loaded))
    if as_json:
        emit(results)
    else:
        stress_output.show(rows, results)
    stress_output.warn(rows, search.outcomes, results, were_asked_for=faults is not None)
    if failures:
        note("\n".join(failures))
        raise Exit(1)


def _read_baseline(folder: Path, test: "Stress") -> tuple[list["Finding"], list[str]]:
    """Returns an earlier run's findings and the names of its scenarios."""
    from nextstate.core.runs import read_header, read_run
    from nextstate.evaluate.findings import findings_in
    from nextstate.evaluate.stress import EpisodeResult, Plan

    configuration, entries = read_run(folder, "stress")
    plan = Plan.from_json(configuration)
    episodes = [EpisodeResult(**entry) for entry in entries]
    if "results" not in read_header(folder):
        raise InputError(f"The baseline {folder} is unfinished. Finish that run first.")
    if plan.scenarios.keys().isdisjoint(test.plan.scenarios):
        raise InputError(f"The baseline {folder} ran none of these scenarios. Make one with the same scenarios.")
    seeds = sorted({episode.seed for episode in episodes})
    if seeds != list(test.seeds):
        raise InputError(f"The baseline {folder} ran other seeds. Pass --seed {seeds[0]} --seeds {len(seeds)}.")
    return findings_in(episodes, plan), list(plan.scenarios)


async def _run_search(search: "FaultSearch", test: "Stress", run: "Run", concurrency: int) -> None:
    """Plays the episodes that the search asks for, except those that the run has already."""
    from nextstate.evaluate.stress import EpisodeResult, Trial
    from nextstate.traces.secrets import scrub_value

    stored = [EpisodeResult(**entry) for entry in run.episodes]
    finished = {episode.trial: episode for episode in stored}

    async def play(heading: str, trials: Sequence[Trial]) -> list[EpisodeResult]:
        left = [trial for trial in trials if trial not in finished]
        with counting(f"Running {len(left)} episodes {heading}" if heading and left else "", len(left)) as advance:

            def keep(episode: EpisodeResult) -> None:
                finished[episode.trial] = episode
                run.episodes.append(scrub_value(asdict(episode)))
                advance()

            await test.run(left, keep, concurrency)
        return [finished[trial] for trial in trials]

    note(f"Going on after {len(stored)} episodes in {run.folder}." if stored else f"The run goes into {run.folder}.")
    await search.run(play)


def _described(
    rows: Sequence["FaultSummary"],
    findings: Sequence["Finding"],
    new: Sequence["Finding"],
    episodes: Sequence["EpisodeResult"],
    repeats: "Repeats",
) -> dict[str, Json]:
    """Returns the findings and the table's rows as JSON, with the commands that repeat their episodes."""
    from nextstate.evaluate.findings import unjudged
    from nextstate.traces.secrets import scrub_value

    faults = []
    for row in rows:
        replay = repeats.with_the_same_calls(row.example) if row.example else None
        faults.append(row.summary() | {"replay": replay})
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
        {"title": title, "reason": episode.reasons[0], "replay": repeats.with_the_same_calls(episode)}
        for title, episode in unjudged(episodes, repeats.plan).items()
    ]
    return dict(scrub_value({"findings": described, "unjudged": left_open, "faults": faults}))


def _anonymized(report: str, world: "World") -> str:
    from nextstate.models.privacy import keeps_personal_data
    from nextstate.traces.personal import Anonymizer
    from nextstate.traces.secrets import scrub_value

    if keeps_personal_data():
        return report
    anonymizer = Anonymizer(is_thorough=True)
    world.study(anonymizer)
    anonymizer.study_text(report)
    return str(anonymizer.apply_to_value(scrub_value(report)))


def _details(findings: Sequence["Finding"], described: Sequence[Json]) -> dict[str, str]:
    """Returns the text of the findings under each fault, and under the baseline those that are new."""
    from nextstate.cli.stress_output import finding_text

    details: dict[str, str] = defaultdict(str)
    for finding, summary in zip(findings, described, strict=True):
        names = {episode.fault for episode in finding.episodes}
        if summary["is_new"]:
            names.add("the baseline")
        for name in names:
            details[name] += f"{finding_text(summary)}\n"
    return details
