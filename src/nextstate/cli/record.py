"""Commands that record real environments."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import agents, options
from nextstate.cli.actions import read_actions
from nextstate.cli.output import emit, next_step, note
from nextstate.core.errors import InputError
from nextstate.core.mcp import plain_server_name
from nextstate.core.nouns import counted
from nextstate.real.catalogue import TARGETS

app = typer.Typer(help="Record a real environment into a data set.", no_args_is_help=True, rich_markup_mode=None)


@app.command("mcp")
def record_mcp(
    server: Annotated[list[str], typer.Argument(metavar="-- SERVER...", help="The server's command, or its URL.")],
    output: options.DataOut,
    actions: options.Actions = None,
    header: options.Headers = None,
    name: Annotated[str, typer.Option(help="Name its tools mcp__NAME__TOOL, apart from other servers' tools.")] = "",
    sse: Annotated[bool, typer.Option("--sse", help="The URL has the old SSE transport.")] = False,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Stand on stdio between an agent and a real MCP server. With --actions, make those calls instead."""
    import asyncio

    from nextstate.real.mcp import environment_of, request_for, server_from
    from nextstate.real.mcp_config import read_headers
    from nextstate.real.proxy import proxy
    from nextstate.real.recorder import Recorder
    from nextstate.traces.formats.cassettes import McpSession

    if name and name != plain_server_name(name):
        raise InputError(f'--name takes letters, digits, "-" and single "_", such as {plain_server_name(name)}.')
    target = server_from(server, read_headers(header))
    target = replace(target, name=name, uses_sse=sse or target.uses_sse)
    planned = read_actions(actions) if actions else None
    recorder = Recorder(output, keep_secrets=keep_secrets)

    async def drive() -> None:
        environment = environment_of(target)
        session = McpSession(name)
        try:
            await environment.reset()
            await environment.describe(session)
            for action in planned or ():
                method, params = request_for(action)
                session.exchange(method, params, await environment.request(method, params))
                recorder.save(session.trajectory())
        finally:
            await environment.close()

    asyncio.run(proxy(target, recorder) if planned is None else drive())
    _report_run(len(recorder.trajectory.turns), output, as_json)


@app.command("http")
def record_http(
    url: Annotated[str, typer.Argument(help="The API's base URL.")],
    output: options.DataOut,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where the proxy listens. 0 picks a port.")] = 0,
    header: options.Headers = None,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Stand between a client and a real HTTP API. All that passes until Ctrl-C is one run."""
    import asyncio
    import contextlib

    from nextstate.real.mcp_config import read_headers
    from nextstate.real.recorder import Recorder
    from nextstate.serve.http_proxy import RecordingProxy

    recorder = Recorder(output, keep_secrets=keep_secrets)
    proxy = RecordingProxy(url, recorder, read_headers(header))
    agents.stop_on_termination()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(proxy.serve(port, lambda address: note(f"Recording. Give your client the base URL {address}")))
    _report_run(len(recorder.trajectory.turns), output, as_json)


def _report_run(turns: int, output: Path, as_json: bool) -> None:
    if as_json:
        emit({"trajectories": min(turns, 1), "turns": turns})
    else:
        note(f"Recorded {counted(turns, 'turn')} in {output}.")
        note(next_step("learn a world from them", "build", output, "-o", "my-world"))


def _recording_command(domain: str) -> None:
    @app.command(
        domain, help=f"Let an explorer or a model act in a real {domain} environment. TARGET: {TARGETS[domain]}"
    )
    def record(
        output: options.DataOut,
        target: Annotated[str | None, typer.Argument()] = None,
        episodes: Annotated[int, typer.Option(min=1)] = 10,
        seed: options.FirstSeed = 0,
        faults: options.Faults = None,
        steps: agents.Steps = 20,
        tokens: agents.Tokens = 200_000,
        seconds: agents.Seconds = 600,
        concurrency: agents.Concurrency = 1,
        agent: Annotated[str | None, typer.Option(help="A chat model to act, named as for --model.")] = None,
        agent_base_url: agents.AgentBaseUrl = None,
        task: Annotated[str, typer.Option(help="What the model is asked to do.")] = "",
        act_for_real: Annotated[
            bool,
            typer.Option("--act-for-real", help="Allow any click on a target that is not local, or a real device."),
        ] = False,
        keep_secrets: options.KeepSecrets = False,
        as_json: options.AsJson = False,
    ) -> None:
        import asyncio

        from nextstate.agents.chat import ChatAgent
        from nextstate.agents.loop import ExplorerAgent, Limits, Stop, run_episode
        from nextstate.core.faults import read_faults
        from nextstate.core.parallel import map_concurrently
        from nextstate.faults.wrapper import WithFaults, unfired_rules_warning
        from nextstate.models.loading import load_model
        from nextstate.real.catalogue import explorer_of, real_environments, why_not_a_test_target
        from nextstate.real.recorder import save_episode

        if bool(agent) != bool(task):
            raise InputError("--agent and --task go together. Without them, a seeded explorer acts.")
        if domain == "android" and concurrency > 1:
            raise InputError("A device holds one episode at a time. Leave out --concurrency.")
        real = real_environments(domain, target)
        model = load_model(agent, base_url=agent_base_url) if agent else None
        if not act_for_real and (reason := why_not_a_test_target(domain, target or "")):
            raise InputError(
                f"{reason}, and whoever acts there may press anything, such as Send, Buy or Delete. "
                "Use a local copy or an emulator, or allow it with --act-for-real."
            )
        rules = read_faults(faults or ())
        fired: set[int] = set()
        stops: Counter[str] = Counter()
        kept: list[int] = []

        async def record_episode(episode_seed: int) -> None:
            environment = WithFaults(real(), rules, like=domain)
            actor = ChatAgent(model, task, episode_seed) if model else ExplorerAgent(explorer_of(domain), episode_seed)
            rollout = await run_episode(environment, actor, episode_seed, Limits(steps, tokens, seconds), task)
            fired.update(environment.fired)
            stops[rollout.stop] += 1
            if turns := len(rollout.trajectory.turns):
                save_episode(
                    output, replace(rollout.trajectory, domain=domain), episode_seed, keep_secrets=keep_secrets
                )
                kept.append(turns)
            note(f"Episode {stops.total()} of {episodes}: {counted(turns, 'turn')}, {rollout.stop}. {rollout.failure}")

        asyncio.run(map_concurrently(record_episode, range(seed, seed + episodes), concurrency))
        if silent := unfired_rules_warning(rules, fired):
            note(silent)
        if as_json:
            emit({"trajectories": len(kept), "turns": sum(kept), "stops": stops})
        else:
            note(f"Recorded {counted(len(kept), 'trajectory')} with {counted(sum(kept), 'turn')} in {output}.")
            note(next_step("learn a world from them", "build", output, "-o", "my-world"))
        if stops[Stop.AGENT_FAILED]:
            raise typer.Exit(1)


for _domain in TARGETS:
    _recording_command(_domain)
