"""Commands that measure what carries over from the simulator to the real environment."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from nextstate.cli import agents, options
from nextstate.cli.output import counting, emit, reserve_standard_output, say, table, working
from nextstate.cli.runs import start_run
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.runs import Run
    from nextstate.evaluate.stress import Stress

_MOST_PAIRS = 30


@options.with_option_groups
def transfer(
    invocation: Context,
    world: options.WorldPath,
    agent: Annotated[
        list[str], Option(help="As for `stress`, or a checkpoint. Give several: the first is the baseline.")
    ],
    real: Annotated[str, Option(metavar="TARGET", help="An MCP server's command, or a target as for `record`.")],
    header: options.Headers = None,
    scenarios: options.ScenarioPaths = None,
    agent_base_url: agents.AgentBaseUrl = None,
    agent_prompt: agents.AgentPrompt = None,
    user: agents.User = None,
    user_base_url: agents.UserBaseUrl = None,
    faults: Annotated[Path | None, Option(metavar="FILE", help="Rules to try in turn, beside the clean run.")] = None,
    seeds: Annotated[int, Option(min=1, help="Episodes for each scenario and fault.")] = 1,
    seed: options.FirstSeed = 0,
    output: options.RunOut = None,
    steps: agents.Steps = 60,
    tokens: agents.Tokens = 1_000_000,
    seconds: agents.Seconds = 600,
    concurrency: agents.Concurrency = 1,
    python: options.Python = None,
    *,
    model_options: options.ModelOptions,
    as_json: options.AsJson = False,
) -> None:
    """Compare agents in the simulator and for real. They play the same tasks and seeds in both."""
    import asyncio

    from nextstate.agents.loop import Limits
    from nextstate.evaluate.real_targets import real_environments
    from nextstate.evaluate.stress import Plan, Stress, faults_by_name
    from nextstate.evaluate.transfer import REAL, SIMULATED, report
    from nextstate.sim.world import World

    if len(set(agent)) < len(agent):
        raise InputError("The same --agent is given twice.")
    loaded = World.load(world)
    given = options.scenarios_for(world, scenarios)
    reserve_standard_output()
    agents.stop_on_termination()
    chosen = model_options.load()
    environments = {
        SIMULATED: options.simulated_environments(loaded, chosen, model_options.plain, python),
        REAL: real_environments(loaded, real, header),
    }
    rules = faults_by_name(options.fault_rules(loaded, faults) if faults else [])
    if sweeps := [rule for group in rules.values() for rule in group if rule.sweep]:
        raise sweeps[0].error("`transfer` compares agents under the same rules, so it cannot sweep.", "sweep")
    limits = Limits(steps, tokens, seconds)
    user_model = options.other_model(user, user_base_url, "--user")
    actors = {
        name: agents.choose(name, agent_base_url, agent_prompt, None, None, loaded, compared_with=agent)
        for name in agent
    }
    tests = {
        (name, place): Stress(
            environments[place], Plan(given, rules), actors[name], range(seed, seed + seeds), limits, user_model
        )
        for name in agent
        for place in environments
    }
    with working("Checking the scenarios in both environments"):
        for place in environments:
            asyncio.run(tests[agent[0], place].check())
    run = start_run("transfer", output, invocation.params, Plan(given, rules))
    asyncio.run(_play(tests, run, loaded.state, concurrency))
    results = report(run.episodes) | {"run": str(run.folder)}
    run.finish(results)
    save_plot(results, run.folder)
    if as_json:
        emit(results)
    else:
        show_comparison(results, run.folder)


async def _play(tests: Mapping[tuple[str, str], "Stress"], run: "Run", world_state: Json, concurrency: int) -> None:
    """Plays the episodes that the run still lacks, and replays each simulated success in the real environment."""
    from nextstate.core.scenario import Verifier
    from nextstate.evaluate.closed_loop import replay
    from nextstate.evaluate.stress import EpisodeResult, Trial
    from nextstate.evaluate.transfer import REAL
    from nextstate.traces.secrets import scrub_value

    done = {
        (entry["agent"], entry["place"], Trial(entry["scenario"], entry["fault"], entry["seed"]))
        for entry in run.episodes
    }
    left = {arm: [trial for trial in test.trials if (*arm, trial) not in done] for arm, test in tests.items()}
    with counting(f"Running episodes into {run.folder}", sum(map(len, left.values()))) as advance:
        for (agent, place), test in tests.items():

            async def keep(result: EpisodeResult, agent: str = agent, place: str = place) -> None:
                entry = {"agent": agent, "place": place} | asdict(result)
                if place != REAL and result.succeeded:
                    scenario = tests[agent, REAL].plan.scenario_of(result.trial)
                    real = tests[agent, REAL].environments(scenario)
                    replayed = await replay(result, scenario.verify or Verifier(), real, [world_state, scenario.state])
                    entry["false_success"] = replayed.is_false_success
                run.episodes.append(scrub_value(entry))
                advance()

            await test.run(left[agent, place], keep, concurrency)


def save_plot(results: Mapping[str, Json], folder: Path) -> None:
    from nextstate.core.files import write_text
    from nextstate.view.charts import agents_chart

    write_text(folder / "plot.svg", agents_chart(results["agents"]))


def show_comparison(results: Mapping[str, Json], folder: Path) -> None:
    from nextstate.evaluate.statistics import Estimate
    from nextstate.evaluate.transfer import verdict_in_words

    def signed(gap: Mapping[str, float] | None) -> str:
        if not gap or "mean" not in gap:
            return "-"
        return f"{100 * gap['mean']:+.1f} ({100 * gap['low']:+.1f} to {100 * gap['high']:+.1f})"

    def estimate(summary: Json) -> Estimate | str:
        return Estimate(**summary) if summary else "-"

    scores = []
    gaps = []
    by_seed = []
    for name, agent in results["agents"].items():
        for place, result in agent["places"].items():
            counts = [result[count] for count in ("episodes", "left_out", "doubled")]
            scores.append((name, place, estimate(result["score"]), *counts))
            if len(result["by_seed"]) > 1:
                by_seed.append((name, place, " ".join(f"{100 * score:3.0f}" for score in result["by_seed"].values())))
        if agent["gap"]:
            gaps.append((name, signed(agent["gap"]), estimate(agent["false_successes"])))
    table(["agent", "tested in", "score (95% interval)", "episodes", "left out", "doubled a write"], scores)
    if by_seed:
        table(["agent", "tested in", "score under each training seed, in %"], by_seed)
    if gaps:
        table(["agent", "simulated less real, in points", "simulated successes that fail for real"], gaps)
    shown = pairs = results["comparisons"]
    if len(pairs) > _MOST_PAIRS:
        shown = [pair for pair in pairs if pair["against"] == pairs[0]["against"]]
    if shown:
        rows = [(pair["agent"], pair["against"], pair["place"], signed(pair), verdict_in_words(pair)) for pair in shown]
        table(["agent", "against", "tested in", "difference, in points", "verdict"], rows)
    if hidden := len(pairs) - len(shown):
        say(f"The viewer and --json have the other {hidden} comparisons.")
    if (agreement := results["rank_agreement"]) is not None:
        say(f"The simulator's ranking of the agents agrees with the real one at {agreement:+.2f} (Kendall's tau).")
    say(f"The plot is {folder / 'plot.svg'}. For every episode: nextstate view {folder}")


def bfcl(
    categories: Annotated[list[str], Argument(metavar="CATEGORY...", help="Such as multi_turn_base or simple_python.")],
    output: Annotated[Path, Option("--output", "-o", metavar="WORLD", help="The world's folder.")],
    test_share: Annotated[float, Option(min=0, max=0.9, help="Of the tasks, those that the world does not see.")] = 0.5,
    as_json: options.AsJson = False,
) -> None:
    """Write BFCL's tasks as scenarios. They are for `--real bfcl`, with a world from some of their solutions."""
    from nextstate.core.files import dump_yaml, write_text
    from nextstate.core.values import seeded
    from nextstate.evaluate.bfcl import reference_runs, scenario_of
    from nextstate.sim.world import World
    from nextstate.traces import store

    if any(output.glob("*")):
        raise InputError(f"{output} is not empty, and two splits in it would overlap. Choose a new -o.")
    splits: dict[str, list[Json]] = {"train": [], "test": []}
    for category in dict.fromkeys(categories):
        for run in reference_runs(category):
            # The multi-turn categories are variants of the same tasks, so a task's number decides its split.
            number = run.id.rpartition("_")[2]
            split = "test" if seeded(0, "bfcl", number).random() < test_share else "train"
            splits[split].append(run)
    # Only the multi-turn runs have replies to learn from.
    multi_turn = {split: [run for run in runs if run.id.startswith("multi_turn")] for split, runs in splits.items()}
    with working("Building the world"):
        if multi_turn["train"]:
            tools = {tool.name: tool for run in multi_turn["train"] + multi_turn["test"] for tool in run.tools}
            world = World.build(multi_turn["train"], tools=list(tools.values()), domain="mcp")
        else:
            world = World.describe([], "", {})
    for split, runs in splits.items():
        store.append(output / "logs" / split, (run for run in runs if run.turns))
        for run in runs:
            write_text(output / split / f"{run.id}.yaml", dump_yaml(scenario_of(run, world.bound_spec).portable()))
    world.save(output)
    if as_json:
        emit({split: len(runs) for split, runs in splits.items()})
        return
    say(
        f"Wrote {len(splits['train'])} scenarios to {output / 'train'}, and {len(splits['test'])} to {output / 'test'}."
    )
    say(f"Try: nextstate stress {output} {output / 'test'} --real bfcl --faults none --seeds 1 --agent AGENT")
