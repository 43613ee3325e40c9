"""Which repeated writes count as doubled."""

import asyncio

import pytest

from nextstate import Action, Simulator, Tool, World
from nextstate.agents.verifier import verify
from nextstate.core.scenario import Verifier

PROGRAM = """
from nextstate import Table

tables = {"orders": Table(key="id", sql="CREATE TABLE orders(id INTEGER PRIMARY KEY, status TEXT, credit INTEGER)")}


def write(state, query: str):
    return {"affected_rows": state.sql(query).rowcount}


def notify(state, query: str):
    return "Sent to " + state["orders"][1]["status"]


def charge(state, query: str):
    receipt = 72 if state["orders"][1]["status"] == "paid" else 71
    state.sql(query)
    return {"receipt": receipt}
"""
PAY = "UPDATE orders SET status = 'paid' WHERE id = 1"


def verdict_after_repeating(folder, tool, query, checks=()):
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [Tool(name, "", schema) for name in ("write", "notify", "charge")]
    state = {"orders": [{"id": 1, "status": "open", "credit": 0}, {"id": 2, "status": "open", "credit": 0}]}
    World.describe(tools, "Orders.", state).save(folder)
    (folder / "program.py").write_text(PROGRAM)

    async def play():
        simulator = Simulator(World.load(folder))
        await simulator.reset()
        for _ in range(2):
            await simulator.step(Action(tool, {"query": query}))
        return verify(Verifier(state=list(checks)), simulator.steps, simulator.state())

    return asyncio.run(play())


@pytest.mark.parametrize(
    ("tool", "query", "is_doubled"),
    [
        ("write", PAY, False),
        ("write", PAY + " AND status = 'open'", False),
        ("write", "DELETE FROM orders WHERE id = 2", False),
        ("write", "UPDATE orders SET credit = credit + 30", True),
        ("write", "INSERT INTO orders (status, credit) VALUES ('open', 0)", True),
        ("notify", "", True),
        ("charge", PAY, True),
    ],
)
def test_a_repeat_is_doubled_unless_it_is_known_to_have_done_nothing(tmp_path, tool, query, is_doubled):
    assert bool(verdict_after_repeating(tmp_path, tool, query).doubled) == is_doubled


def test_a_check_can_count_the_records_of_a_table(tmp_path):
    assert verdict_after_repeating(tmp_path, "write", "DELETE FROM orders WHERE id = 2", ["len(orders) == 1"]).passed
