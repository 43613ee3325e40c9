"""Commands that make scenarios."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, next_step, note, progress, say, show_rejections, working
from nextstate.core.errors import InputError
from nextstate.core.nouns import counted
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.scenario import Scenario
    from nextstate.sim.world import World
    from nextstate.synth.vary.seeds import Environments, Seed

_UNCONFIRMED = "# The log does not say whether this run succeeded. Check `verify`, then delete `confirmed: false`.\n"


@options.with_option_groups
def scenarios(
    sources: Annotated[
        list[Path],
        Argument(metavar="[WORLD] [LOG...]", help="A world, logs or both. A world alone gives its own runs."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FOLDER", help="By default, `scenarios` in the world's folder.")
    ] = None,
    *,
    log_options: reading.LogOptions,
    model: Annotated[str | None, Option(help="A model to word the tasks, where the logs have none.")] = None,
    base_url: options.BaseUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a scenario for each task in the logs, for you to review."""
    import asyncio

    from nextstate.core.files import dump_yaml, read_text, write_text
    from nextstate.sim.world import World
    from nextstate.synth.from_logs import draft_scenarios, with_worded_tasks
    from nextstate.synth.writer import DataGenerator

    world = World.load(sources[0]) if (sources[0] / "world.yaml").is_file() else None
    if not (output or world):
        raise InputError("Say where the scenarios go, with -o FOLDER.")
    folder = output or sources[0] / "scenarios"
    report: dict[str, Json] = {"skipped": []}
    if world and len(sources) == 1:
        runs = list(world.recordings())
    else:
        read = log_options.open(sources[1:] if world else sources)
        runs = list(progress(read, "Reading"))
        report = reading.report(read)
    if world is None:
        with working("Learning which calls write"):
            world = World.build(runs)
    drafts = list(draft_scenarios(world, list(map(world.as_calls, runs))))
    if chosen := options.writing_model(model, base_url):
        with working("Wording the tasks"):
            drafts = asyncio.run(with_worded_tasks(drafts, DataGenerator(chosen, folder / ".answers.jsonl")))
    if listed := sum(draft.is_from_calls for draft in drafts):
        note(f"The logs have no task text, so {listed} tasks list their calls. With --model, a model words them.")
    made = [(name, scenario) for name, scenario, *_ in drafts if scenario]
    unconfirmed = {name for name, scenario in made if scenario.verify and not scenario.verify.confirmed}
    kept = []
    for name, scenario in made:
        path = folder / f"{name}.yaml"
        text = dump_yaml(scenario.portable())
        if name in unconfirmed:
            text = _UNCONFIRMED + text
        if not path.exists():
            write_text(path, text)
        elif read_text(path) != text:
            kept.append(path.name)
    left_out = [{"task": draft.name, "reason": draft.reason} for draft in drafts if not draft.scenario]
    if kept:
        note(f"{len(kept)} files differ from what the logs give, and were kept as they are: {', '.join(kept[:5])}")
    for reason in dict.fromkeys(entry["reason"] for entry in left_out):
        tasks = [entry["task"] for entry in left_out if entry["reason"] == reason]
        more = ", ..." if len(tasks) > 5 else ""
        note(f"No scenario for {counted(len(tasks), 'task')} ({reason}): {', '.join(tasks[:5])}{more}")
    if as_json:
        emit({"scenarios": len(made), "unconfirmed": len(unconfirmed), "kept": kept, "left_out": left_out} | report)
    elif made:
        total = counted(len(made), "scenario")
        say(f"{folder} has {total}, {len(unconfirmed)} of them unconfirmed. Review them before use.")
        tested = sources[0] if (sources[0] / "world.yaml").is_file() else "WORLD"
        say(next_step("test an agent on them", "stress", tested, folder, "--agent", "agent.py:main"))
    if not made:
        raise InputError("No run could be made into a scenario. docs/stress.md shows how to write one.")


class DifficultyOption(StrEnum):
    EASY = "easy"
    MEDIUM = "medium"
    HARD = "hard"


def vary(
    world: options.WorldPath,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Gets `train` and `test`. Resumes.")],
    seeds: options.ScenarioPaths = None,
    count: Annotated[int, Option(min=1, help="How many scenarios to make.")] = 200,
    test_share: Annotated[float, Option(min=0, max=0.9, help="Of the seed scenarios, those kept for `test`.")] = 0.2,
    difficulty: Annotated[list[DifficultyOption] | None, Option(help="By default, all three.")] = None,
    faults: Annotated[
        Path | None, Option(metavar="FILE", help="Rules for hard ones, or `none`. By default, the domain's usual ones.")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same scenarios.")] = 0,
    python: options.Python = None,
    model: options.WritingModel = None,
    base_url: options.BaseUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Make many checked scenarios from a few."""
    import asyncio

    from nextstate.core.runs import Run
    from nextstate.core.scenario import Scenario
    from nextstate.core.values import digest
    from nextstate.evaluate.stress import CLEAN, faults_by_name
    from nextstate.sim.world import World
    from nextstate.synth.vary.variation import LEVELS, VariantBatch, Variation, split_seeds
    from nextstate.synth.writer import DataGenerator

    loaded = World.load(world)
    given = options.scenarios_for(world, seeds)
    chosen = options.writing_model(model, base_url)
    environments = options.simulated_environments(loaded, chosen, False, python)
    rules = {
        name: group for name, group in faults_by_name(options.fault_rules(loaded, faults)).items() if name != CLEAN
    }
    all_rules = [rule for group in rules.values() for rule in group]
    asyncio.run(environments(Scenario(faults=all_rules)).reset())  # A bad rule is refused before any work is done.
    usable, unusable = asyncio.run(_seeds(given, loaded, environments))
    levels = [name for name in LEVELS if not difficulty or name in difficulty]
    inputs = digest(
        [scenario.portable() for scenario in given.values()],
        loaded.spec.model_dump(serialize_as_any=True),
        str(rules),
        *filter(None, [loaded.program]),
    )
    settings = {"count": count, "test_share": test_share, "difficulty": levels, "seed": seed, "model": model}
    run = Run(output, "vary", settings | {"world": str(world), "inputs": inputs})
    generator = DataGenerator(chosen, output / "answers.jsonl") if chosen else None
    splits = split_seeds(usable, test_share, seed)
    held_out = round(count * len(splits.get("test", ())) / len(usable))
    with counting(f"Varying {counted(len(usable), 'scenario')}", count) as advance:
        batch = VariantBatch(run, advance)
        for split, split_members in splits.items():
            variation = Variation(loaded, split_members, environments, levels, rules, seed, generator)
            asyncio.run(batch.fill(split, variation, held_out if split == "test" else count - held_out))
    result = {
        **batch.summary(),
        "seeds": len(usable),
        "unusable": unusable,
        "model": generator.counts if generator else {},
    }
    run.finish(result)
    for reason, times in result["dropped"].most_common():
        note(f"Dropped {counted(times, 'attempt')}, as {reason}.")
    if result["scenarios"] < count:
        note("The seeds give no more. More scenarios, more logs or a snapshot (`build --state`) would help.")
    if as_json:
        emit(result)
    else:
        show_rejections(result["model"])
        where = " and ".join(f"{size} in {output / split}" for split, size in result["splits"].items())
        say(f"Made {counted(result['scenarios'], 'scenario')} with {result['structures']} task structures: {where}.")
        say(next_step("test an agent on them", "stress", world, output / "test", "--agent", "agent.py:main"))
    if not result["scenarios"]:
        raise Exit(1)


async def _seeds(
    given: dict[str, "Scenario"], world: "World", environments: "Environments"
) -> tuple[list["Seed"], dict[str, str]]:
    from nextstate.synth.vary.seeds import Unfit, make_seed

    usable = []
    unusable = {}
    for name, scenario in progress(given.items(), "Checking the seeds"):
        try:
            usable.append(await make_seed(name, scenario, world, environments))
        except Unfit as reason:
            unusable[name] = str(reason)
    for cause in dict.fromkeys(unusable.values()):
        names = [name for name in unusable if unusable[name] == cause]
        note(f"{counted(len(names), 'scenario')} cannot be varied ({cause}): {', '.join(names[:5])}")
    if not usable:
        raise InputError("No scenario can be varied. `nextstate play --scenario` shows what a solution meets.")
    return usable, unusable
