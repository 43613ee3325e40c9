"""The stress test."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from nextstate.cli import agents, options
from nextstate.cli.output import counting, emit, note, reserve_standard_output, say, table
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.runs import Run
    from nextstate.evaluate.stress import Outcome, Stress
    from nextstate.evaluate.stress_report import Row

_SIMULATOR_OPTIONS = ("model", "base_url", "preset", "context", "max_tokens", "python", "plain")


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
        Option(metavar="FILE", help="Rules to try in turn, or `none`. By default, the domain's usual ones."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Episodes for each scenario and fault.")] = 3,
    seed: options.FirstSeed = 0,
    real: options.Real = None,
    fail_under: Annotated[
        float | None, Option(min=0, max=100, help="Exit 1 if success is lower under any fault: 0.9, or 90.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the gate's checks as JUnit XML.")] = None,
    output: options.RunOut = None,
    steps: agents.Steps = 60,
    tokens: agents.Tokens = 1_000_000,
    seconds: agents.Seconds = 600,
    concurrency: agents.Concurrency = 1,
    python: options.Python = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    context: options.Context = None,
    max_tokens: options.MaxTokens = None,
    plain: options.Plain = False,
    as_json: options.AsJson = False,
) -> None:
    """Show where an agent breaks. It plays each scenario clean and under each fault."""
    import asyncio

    from nextstate.agents.loop import Limits
    from nextstate.core.files import write_text
    from nextstate.evaluate.reality import real_environments
    from nextstate.evaluate.stress import Stress, by_name
    from nextstate.evaluate.stress_report import gate, junit_xml, summarize
    from nextstate.sim.world import World

    loaded = World.load(world)
    reserve_standard_output()
    agents.stop_on_termination()
    chosen = options.world_model(model, base_url, preset, context, max_tokens) if real is None else None
    test = Stress(
        options.simulated_environments(loaded, chosen, plain, python)
        if real is None
        else real_environments(loaded, real),
        options.scenarios_for(world, scenarios),
        by_name(options.fault_rules(loaded, faults, real=real is not None)),
        agents.choose(agent, agent_base_url, agent_prompt, command, server, loaded.tools),
        range(seed, seed + seeds),
        Limits(steps, tokens, seconds),
        options.other_model(user, user_base_url, "--user"),
    )
    asyncio.run(test.check())
    run, outcomes = _carry_out(test, output, invocation.params, concurrency)
    rows = summarize(test, outcomes)
    replays = {row.fault: _replay(test, row.example, run.folder, invocation.params) for row in rows if row.example}
    checks = gate(rows, fail_under / 100 if fail_under and fail_under > 1 else fail_under)
    unconfirmed = [name for name, one in test.scenarios.items() if one.verify and not one.verify.confirmed]
    result = {"run": str(run.folder), "passed": not any(checks.values()), "unconfirmed": unconfirmed}
    run.finish(result := result | {"faults": [row.summary() | {"replay": replays.get(row.fault)} for row in rows]})
    details = {row.fault: f"{'; '.join(row.example.reasons)}\n{replays[row.fault]}" for row in rows if row.example}
    if junit:
        write_text(junit, junit_xml(checks, details))
    emit(result) if as_json else _show(rows, details, run.folder)
    _warn(rows, outcomes, unconfirmed)
    if not result["passed"]:
        note("\n".join(filter(None, checks.values())))
        raise Exit(1)


def _carry_out(
    test: "Stress", output: Path | None, given: dict[str, Json], concurrency: int
) -> tuple["Run", list["Outcome"]]:
    import asyncio

    from nextstate.evaluate.stress import Outcome
    from nextstate.traces.secrets import scrub_value

    run = options.start_run("stress", output, given, test)
    outcomes = [Outcome(**entry) for entry in run.episodes]
    finished = {outcome.trial for outcome in outcomes}
    left = [trial for trial in test.trials if trial not in finished]
    with counting(f"Running {len(left)} episodes into {run.folder}", len(left)) as advance:

        def keep(outcome: Outcome) -> None:
            outcomes.append(outcome)
            run.episodes.append(scrub_value(asdict(outcome)))
            advance()

        asyncio.run(test.run(left, keep, concurrency))
    return run, outcomes


def _replay(test: "Stress", outcome: "Outcome", folder: Path, given: dict[str, Json]) -> str:
    """The command that takes the very same actions under the same faults, whatever the agent would do next time."""
    from nextstate.core.files import dump_yaml, write_text
    from nextstate.traces.secrets import scrub_value

    number = list(test.faults).index(outcome.fault)
    stem = folder / "replays" / f"{number}-{re.sub(r'[^a-z0-9_]+', '-', outcome.fault.lower()).strip('-')}"
    # Together, so that a secret has one placeholder in both.
    scenario, actions = scrub_value([test.scenario_of(outcome.trial).portable(), [s["action"] for s in outcome.steps]])
    write_text(stem.with_suffix(".yaml"), dump_yaml(scenario))
    write_text(stem.with_suffix(".jsonl"), "".join(f"{json.dumps(action)}\n" for action in actions))
    words = ["nextstate", "play", given["world"], "--scenario", f"{stem}.yaml", "--actions", f"{stem}.jsonl"]
    words += ["--seed", outcome.seed]
    for name in filter(given.get, _SIMULATOR_OPTIONS):
        words += [f"--{name.replace('_', '-')}", *[given[name]] * (given[name] is not True)]
    return shlex.join(map(str, words))


def _show(rows: Sequence["Row"], details: dict[str, str], folder: Path) -> None:
    table(
        ["fault", "success (95% interval)", "episodes", "fired in", "recovered", "doubled", "false claims", "invalid"],
        [
            (
                *(row.fault, row.success or "-", row.episodes, row.fired),
                f"{row.recovered} of {row.disturbed}" if row.disturbed else "-",
                *(row.doubled, row.false_claims, row.invalid),
            )
            for row in rows
        ],
    )
    if scored := [(row.fault, row.item_f1, row.row_f1) for row in rows if row.item_f1]:
        table(["fault", "item F1", "row F1"], scored)
    for row in rows:
        if row.example:
            say(f"{row.fault}, in {row.example.scenario}: " + details[row.fault].replace("\n", "\n    ") + "\n")
    say(f"For every episode: nextstate view {folder}")


def _warn(rows: Sequence["Row"], outcomes: Sequence["Outcome"], unconfirmed: Sequence[str]) -> None:
    if silent := [rule for row in rows for rule in row.silent_rules]:
        note(f"These rules never fired, so they tested nothing: {', '.join(silent)}")
    if invented := sum(row.invented for row in rows):
        note(f"{invented} successes rest on content that the world model invented.")
    if unconfirmed:
        note(f"{len(unconfirmed)} scenarios are unconfirmed: their checks come from runs that nobody judged.")
    for reason, count in Counter(o.reasons[0] for o in outcomes if o.invalid).most_common(3):
        note(f"The simulator failed in {count} episodes: {reason}")
