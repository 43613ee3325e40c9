"""What every environment does, real or simulated. A new one joins by adding a case."""

import asyncio
import functools
from typing import NamedTuple

import mcp
import pytest

from nextstate import Action, Environment, Observation, Simulator, Trajectory, Turn, WithFaults, World
from nextstate.core.environment import Forkable
from nextstate.core.errors import NotResetError
from nextstate.domains.shell.repository import read_repository
from nextstate.example.explorer import marketing_environment
from nextstate.real.mcp import McpEnvironment
from nextstate.serve.episodes import Episodes
from nextstate.serve.mcp import mcp_server
from tests.real.environments import ACTIONS, TARGETS, real

pytestmark = pytest.mark.anyio


class Case(NamedTuple):
    environment: Environment
    read: Action = Action("get_budget")
    write: Action = Action("add_funds", {"amount": 3})
    malformed: Action = Action("add_funds", {"amount": "lots"})


def served(world):
    return McpEnvironment(lambda seed: mcp.Client(mcp_server(Episodes(lambda _: Simulator(world), seed))))


def real_case(domain, fixture):
    read, write = ACTIONS[domain]
    return Case(real(domain, fixture("adb_port")), read, write, Action(write.name, dict.fromkeys(write.arguments, 1.5)))


async def _recorded(domain, case):
    start = await case.environment.reset()
    turns = [Turn(action, await case.environment.step(action)) for action in (case.read, case.write, case.read)]
    await case.environment.close()
    return Trajectory(tuple(turns), domain=domain, initial_state=start.text, tools=tuple(case.environment.tools))


@functools.cache
def _world(domain, adb_port):
    recording = asyncio.run(_recorded(domain, real_case(domain, lambda _: adb_port)))
    return World.build([recording], state=read_repository([TARGETS[domain]]) if domain in ("terminal", "swe") else None)


def simulated_case(domain, fixture):
    return real_case(domain, fixture)._replace(environment=Simulator(_world(domain, fixture("adb_port"))))


CASES = {
    **{f"real {domain}": functools.partial(real_case, domain) for domain in ACTIONS},
    **{f"simulated {domain}": functools.partial(simulated_case, domain) for domain in ACTIONS},
    "real mcp": lambda fixture: Case(marketing_environment()),
    "simulated mcp": lambda fixture: Case(Simulator(fixture("marketing"))),
    "real mcp with faults": lambda fixture: Case(WithFaults(marketing_environment(), [{"kind": "pagination"}])),
    "served mcp": lambda fixture: Case(served(fixture("marketing"))),
}


@pytest.fixture(params=CASES)
def made(request):
    return CASES[request.param](request.getfixturevalue)


@pytest.fixture
async def case(made):
    yield made
    await made.environment.close()


async def test_it_refuses_steps_outside_an_episode(case):
    with pytest.raises(NotResetError):
        await case.environment.step(case.read)
    await case.environment.reset()
    await case.environment.close()
    await case.environment.close()
    with pytest.raises(NotResetError):
        await case.environment.step(case.read)


async def test_it_declares_its_actions(case):
    assert isinstance(case.environment, Environment)
    assert isinstance(await case.environment.reset(), Observation)
    assert {case.read.name, case.write.name} <= {tool.name for tool in case.environment.tools}


async def test_a_write_lasts_until_the_next_reset(case):
    async def run():
        await case.environment.reset(7)
        return [(await case.environment.step(action)).text for action in (case.read, case.write, case.read)]

    first = await run()
    assert first[0] != first[2]
    assert await run() == first


async def test_a_bad_action_is_an_error_observation_and_changes_nothing(case):
    await case.environment.reset()
    before = await case.environment.step(case.read)
    for action in (case.malformed, Action("no_such_action")):
        assert (await case.environment.step(action)).is_error
    assert (await case.environment.step(case.read)).text == before.text


async def test_it_can_be_stepped_from_another_task(case):
    await asyncio.create_task(case.environment.reset())
    assert not (await asyncio.create_task(case.environment.step(case.write))).is_error


@pytest.mark.parametrize("made", [name for name in CASES if name.startswith("simulated")], indirect=True)
async def test_a_fork_goes_its_own_way(case):
    assert isinstance(case.environment, Forkable)
    await case.environment.reset()
    before = await case.environment.step(case.read)
    fork = case.environment.fork()
    await fork.step(case.write)
    assert (await fork.step(case.read)).text != before.text
    assert (await case.environment.step(case.read)).text == before.text
