"""Options that several commands share, and the simulator that they describe."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextstate.cli.output import note
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.core.faults import Fault
    from nextstate.core.scenario import Scenario
    from nextstate.models.loading import WorldModel
    from nextstate.sim.simulator import Simulator
    from nextstate.sim.world import World

Logs = Annotated[list[Path], Argument(metavar="LOG...", help="Log files (plain or gzip), folders or data sets.")]
WorldPath = Annotated[Path, Argument(metavar="WORLD", help="A folder made by `build`.")]
ScenarioPaths = Annotated[
    list[Path] | None, Argument(metavar="[SCENARIO...]", help="Files or folders. By default, WORLD/scenarios.")
]
DataOut = Annotated[Path, Option("--output", "-o", metavar="DATA", help="The data set's folder, new or to add to.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
KeepSecrets = Annotated[bool, Option("--keep-secrets", help="Do not scrub keys, tokens and passwords.")]
OnRay = Annotated[bool, Option("--ray", help="Spread the work over Ray: at RAY_ADDRESS, or else on this machine.")]
Model = Annotated[
    str | None,
    Option(help="The world model: a Hub id, a folder, a served name, or `none`. By default SmolLM2-360M-Instruct."),
]
WritingModel = Annotated[
    str | None, Option("--model", help="A Hub id, a folder or a served name. By default none, and code does it all.")
]
BaseUrl = Annotated[
    str | None, Option(help="An OpenAI-compatible endpoint, or several with commas. The key is NEXTSTATE_API_KEY.")
]
JudgeBaseUrl = Annotated[str | None, Option(help="The endpoint that serves the judge.")]
Seed = Annotated[int, Option(help="The episode's seed.")]
ScenarioPath = Annotated[
    Path | None, Option("--scenario", metavar="FILE", help="Initial state, clock, faults and checks.")
]
State = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="A snapshot, a folder, or REPOSITORY@COMMIT, in place of the scenario's state files."),
]
Faults = Annotated[Path | None, Option(metavar="FILE", help="Rules that make calls fail, or set conditions.")]
FirstSeed = Annotated[int, Option("--seed", help="The first episode's seed. The others count up from it.")]
Real = Annotated[
    str | None,
    Option(metavar="TARGET", help="Use the real environment: an MCP server's command, or a target as for `record`."),
]
Headers = Annotated[
    list[str] | None,
    Option("--header", metavar="'NAME: VALUE'", help="Sent to a real server at a URL. Or set NEXTSTATE_HEADERS."),
]
RunOut = Annotated[
    Path | None, Option("--output", "-o", metavar="RUN", help="The run's folder. An unfinished run there is resumed.")
]
Python = Annotated[Path | None, Option(metavar="FILE", help="Tools written in Python. This runs the file.")]
Actions = Annotated[Path | None, Option(metavar="FILE", help='JSONL of {"name": ..., "arguments": ...}.')]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options, such as `ModelOptions`, as a keyword-only parameter.

    Typer has no groups, so it is shown the dataclass's fields in that parameter's place.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Which world model to use, and how."""

    model: Model = None
    base_url: BaseUrl = None
    preset: Annotated[
        str | None, Option(help="How to talk to the model: chat, small, agentworld or qwen-agentworld.")
    ] = None
    context: Annotated[int | None, Option(min=512, help="The model's context in tokens, if not what it declares.")] = (
        None
    )
    max_tokens: Annotated[int | None, Option(min=1, help="The longest answer that the model may write.")] = None
    plain: Annotated[bool, Option("--plain", help="No state: the model writes every observation in full.")] = False

    def load(self) -> "WorldModel | None":
        """Returns None for `--model none`, or if the default model's extra is not installed."""
        from nextstate.models.loading import load_model

        if self.model == "none":
            return None
        if self.base_url and not self.model:
            raise InputError("--base-url needs --model, with the name that the server gives the model.")
        try:
            return load_model(
                self.model or None,
                base_url=self.base_url,
                preset=self.preset,
                context=self.context,
                max_tokens=self.max_tokens,
            )
        except InputError:
            if self.model or self.preset:
                raise
            note('Going on with no model, since the default one needs: pip install "nextstate[local]"')
            return None


def as_list(value: Any) -> list[Any]:
    """Returns the values of an option, whether or not it can be given several times."""
    return list(value) if isinstance(value, list | tuple) else [value]


def writing_model(name: str | None, base_url: str | None) -> "WorldModel | None":
    """Loads the model that writes generated data. There is none by default."""
    from nextstate.models.retry import with_retries

    model = ModelOptions(model=name, base_url=base_url).load() if name or base_url else None
    return with_retries(model) if model else None


def fault_rules(world: "World", faults: Path | None) -> list["Fault"]:
    """Returns the rules in the `--faults` file, none for `none`, and by default the domain's usual ones."""
    from nextstate.core.faults import read_faults
    from nextstate.faults.catalogue import usual_faults

    if faults is None:
        return usual_faults(world.spec.fault_domain)
    return [] if str(faults) == "none" else read_faults(faults)


def other_model(name: str | None, base_url: str | None, flag: str) -> "WorldModel | None":
    """Loads the model for an optional role, such as the user or the judge. `flag` is the option that names it."""
    from nextstate.models.loading import load_model

    if base_url and not name:
        raise InputError(f"{flag}-base-url needs {flag}, with the name that the server gives the model.")
    return load_model(name, base_url=base_url) if name else None


def simulated_environments(
    world: "World", model: "WorldModel | None", plain: bool, python: Path | None
) -> Callable[["Scenario"], "Simulator"]:
    from nextstate.sim.simulator import Simulator

    if plain and model is None:
        raise InputError("With --plain the model writes every observation, so it cannot go with --model none.")
    return lambda scenario: Simulator(world, scenario, model=model, plain=plain, python=python)


def checked_simulator(
    world: "World",
    scenario: Path | None,
    model: "WorldModel | None",
    plain: bool,
    python: Path | None,
    faults: Path | None = None,
    state: list[Path] | None = None,
) -> "Simulator":
    import asyncio

    from nextstate.core.faults import read_faults
    from nextstate.core.scenario import Scenario

    loaded = Scenario.load(scenario) if scenario else Scenario()
    loaded = loaded.with_faults(read_faults(faults or ())).with_state_files(state)
    simulator = simulated_environments(world, model, plain, python)(loaded)
    asyncio.run(simulator.reset())  # A bad export, rule or Python file is refused now, not in the middle of a run.
    if (scenario or state) and not python and world.spec.domain == "mcp":
        note_unused(world, world.domain.read_state(loaded.state_files) | loaded.state)
    return simulator


def scenarios_for(world: Path, paths: list[Path] | None, state: list[Path] | None = None) -> dict[str, "Scenario"]:
    from nextstate.core.scenario import read_scenarios

    if not (paths or (world / "scenarios").is_dir()):
        raise InputError(f"Name some scenario files, or make them with: nextstate scenarios {world}")
    scenarios = read_scenarios(paths or [world / "scenarios"])
    return {name: scenario.with_state_files(state) for name, scenario in scenarios.items()}


def note_unused(world: "World", state: Mapping[str, Json]) -> None:
    if unused := world.bound_spec.unused(state):
        note(f"No learned rule uses these tables, so they are kept for a program or Python tools: {', '.join(unused)}")
