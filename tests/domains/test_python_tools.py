import re

import pytest

from nextstate import InputError, Scenario, SimulatorError
from tests.helpers import ROOT, Session

(DOCUMENTED,) = re.findall(
    r"```python\n(from nextstate import Observation.*?)```", (ROOT / "docs/state.md").read_text(), re.S
)
PRICES = Scenario(state={"prices": [{"country": "DE", "price": "0.5"}]})


def session_with(world, tmp_path, code):
    (tmp_path / "tools.py").write_text(code)
    return Session(world, PRICES, python=tmp_path / "tools.py")


def test_a_python_tool_shares_its_state_with_learned_tools(marketing, tmp_path):
    session = session_with(marketing, tmp_path, DOCUMENTED)
    assert (session.buy_leads(country="DE", count=4), session.last.source) == ({"charged": 2.0}, "code")
    assert session.get_budget() == {"total": 12.0, "spent": 6.8, "remaining": 5.2}
    assert session.buy_leads(country="DE", count=100) == "Not enough budget"
    assert session.last.is_error
    assert 'is not of type "integer"' in session.buy_leads(country="DE", count="many")


def test_a_python_tool_that_raises_is_a_failure_and_changes_nothing(marketing, tmp_path):
    code = "def add_funds(state, amount):\n    del state['segments'][1]\n    return 1 / 0\n"
    session = session_with(marketing, tmp_path, code)
    with pytest.raises(SimulatorError, match=r"tools.py, line 3: ZeroDivisionError"):
        session.add_funds(amount=1)
    assert len(session.list_segments()["segments"]) == 5
    assert session.simulator.failures == 1


def test_a_python_tool_can_create_records(marketing, tmp_path):
    code = """
def create_segment(state, name):
    id = state["segments"].new_id()
    state["segments"][id] = {"name": name.upper()}
    return {"id": id, "of": len(state["segments"])}
"""
    session = session_with(marketing, tmp_path, code)
    assert session.create_segment(name="loud") == {"id": 6, "of": 6}
    assert session.list_segments()["segments"][-1] == {"id": 6, "name": "LOUD"}


@pytest.mark.parametrize(("code", "message"), [("x = 1\ndef f(:", "line 2: SyntaxError"), ("x = 1", "defines no tool")])
def test_a_bad_python_file_is_refused(marketing, tmp_path, code, message):
    with pytest.raises(InputError, match=message):
        session_with(marketing, tmp_path, code)
