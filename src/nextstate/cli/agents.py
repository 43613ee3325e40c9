"""The options that say who acts, and the agents that they describe."""

import functools
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Tool

if TYPE_CHECKING:
    from nextstate.agents.attempt import AgentFactory
    from nextstate.sim.world import World

_AGENT = "A model, named as for --model, or a Python function as `file.py:name` or `module:name`."
Agent = Annotated[str | None, Option(help=_AGENT)]
AgentBaseUrl = Annotated[str | None, Option(help="The endpoint that serves the agent's model.")]
AgentPrompt = Annotated[Path | None, Option(metavar="FILE", help="The system prompt of the agent's model.")]
Command = Annotated[str | None, Option(help="A program as the agent. It gets {task}, {url}, {config} and {base_url}.")]
Servers = Annotated[
    list[str] | None,
    Option("--server", metavar="NAME=TOOL,...", help="Show these tools to it as a server of their own."),
]
User = Annotated[str | None, Option(help="A model to play the user. Without one, the user follows the script.")]
UserBaseUrl = Annotated[str | None, Option(help="The endpoint that serves the user's model.")]
Steps = Annotated[int, Option(min=1, help="The most steps in an episode.")]
Tokens = Annotated[int, Option(min=1, help="The most tokens that the agent's model may use in one.")]
Seconds = Annotated[float, Option(min=0, help="The longest that one may take.")]
Concurrency = Annotated[int, Option(min=1, help="Episodes in flight.")]


def choose(
    agent: str | None,
    base_url: str | None,
    prompt: Path | None,
    command: str | None,
    servers: Sequence[str] | None,
    world: "World",
    compared_with: Sequence[str] = (),
) -> "AgentFactory":
    """Returns what makes the agents that the options describe: a model, a Python function or a program."""
    from nextstate.agents.bridge import Bridge
    from nextstate.agents.command_agent import command_driver
    from nextstate.agents.function_agent import function_driver, load_function
    from nextstate.real.catalogue import split_command
    from nextstate.serve.app import serving_environment

    agent = agent or ""
    words = split_command(command or "")
    if bool(agent) == bool(words):
        raise InputError("Give either --agent, with a model or a Python function, or --command, with a program.")
    if servers and not words:
        raise InputError("--server is for a program that is given with --command.")
    looks_like_a_function = re.fullmatch(r".+:[A-Za-z_]\w*", agent)
    if agent and (base_url or not looks_like_a_function):
        return _model_agents(agent, base_url, prompt, compared_with)
    if prompt or base_url:
        raise InputError("--agent-prompt and --agent-base-url are for an --agent that is a model.")
    if words:
        serve = functools.partial(serving_environment, world=world)
        driver = command_driver(words, _servers(servers or (), world.tools), serve, list(world.servers))
    else:
        driver = function_driver(load_function(agent))
    return lambda task, seed: Bridge(driver, task)


def _model_agents(name: str, base_url: str | None, prompt: Path | None, compared_with: Sequence[str]) -> "AgentFactory":
    """A model that is compared with a checkpoint of ours is run like the checkpoint, so only the weights differ."""
    from nextstate.agents.chat import ChatAgent
    from nextstate.agents.policy import AGENT_CARD
    from nextstate.core.files import read_text
    from nextstate.models.loading import load_model
    from nextstate.models.retry import with_retries

    if name.endswith(".py"):
        raise InputError(f"Name the function too, as in --agent {name}:main")
    if not base_url:
        for folder in (name, *compared_with):
            if Path(folder, AGENT_CARD).is_file():
                return _checkpoint(name, Path(folder), prompt)
    model = with_retries(load_model(name, base_url=base_url))
    return functools.partial(ChatAgent, model, prompt=read_text(prompt) if prompt else "", said={})


def _checkpoint(folder: str, trained: Path, prompt: Path | None) -> "AgentFactory":
    """Runs the model in `folder` in its own template, with the settings that `train` saved in `trained`."""
    from nextstate.agents.policy import AgentConfig, PolicyAgent, Template
    from nextstate.core.files import read_text
    from nextstate.models.loading import load_model

    load_model(folder)  # If an extra is missing, this says which, before the import below fails.
    from nextstate.models.embedded import EmbeddedModel

    model = EmbeddedModel(folder)
    config = AgentConfig.load(trained)
    if prompt:
        config.prompt = read_text(prompt)
    return functools.partial(PolicyAgent, Template(model.tokenizer), model.sample, config)


def stop_on_termination() -> None:
    """Treats SIGTERM and SIGHUP like Ctrl-C, so that a cancelled CI job leaves no agent running."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)


def _servers(given: Sequence[str], tools: Sequence[Tool]) -> dict[str, list[str]]:
    from nextstate.core.patterns import matches_any_name

    servers = {}
    names = [tool.name for tool in tools]
    for text in given:
        if not (found := re.fullmatch(r"([\w-]+)=(.+)", text, re.A)):
            raise InputError(f'--server "{text}": write it as NAME=TOOL,TOOL. `*` is a wildcard.')
        servers[found[1]] = [pattern.strip() for pattern in found[2].split(",")]
        for pattern in servers[found[1]]:
            if not any(matches_any_name(name, [pattern]) for name in names):
                raise InputError(f'--server {found[1]}: no tool named "{pattern}". {suggest(pattern, names)}')
    return servers
