import asyncio
import re
from contextlib import suppress

import mcp
import pytest

from nextstate import Action, SimulatorError
from nextstate.example.agents import careful, retrying
from nextstate.example.stress import SCENARIOS
from nextstate.serve.testing import live_world
from tests.helpers import ROOT


def test_the_example_in_the_docs(nextstate_world, marketing_folder):
    (code,) = re.findall(r"```python\n(def test_.*?)```", (ROOT / "docs/stress.md").read_text(), re.S)
    names = {}
    exec(code.replace('"my-world"', repr(str(marketing_folder))), names)
    (test,) = (function for name, function in names.items() if name.startswith("test_"))
    names["my_agent"] = careful
    test(nextstate_world)
    names["my_agent"] = retrying
    with pytest.raises(AssertionError):
        test(nextstate_world)


def test_functions_and_the_address_share_the_episode(nextstate_world, marketing):
    world = nextstate_world(marketing, scenario=SCENARIOS / "funds.yaml")
    assert world.problems

    async def over_mcp():
        async with mcp.Client(world.url) as client:
            await client.call_tool("add_funds", {"amount": 5})

    asyncio.run(over_mcp())
    assert "17" in world.tools["get_budget"]()
    assert (world.effects, world.problems) == ([Action("add_funds", {"amount": 5})], [])


def test_a_simulator_failure_that_the_agent_swallowed_fails_the_test(marketing):
    with (
        pytest.raises(SimulatorError, match="proves nothing"),
        live_world(marketing) as world,
        suppress(SimulatorError),
    ):
        world.tools["review_subject"]("Never recorded")
