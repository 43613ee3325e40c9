"""Which models get upstream's form of an action."""

import pytest

from nextstate import Action
from nextstate.models.presets import ModelCard, choose_preset
from nextstate.sim.layouts import AgentWorld, layout_for
from nextstate.traces.formats.benchmark_rows import read_row

KEYSTROKES = Action("keystrokes", {"commands": [{"keystrokes": "aws --version\n", "duration": 0.5}]})
RELEASED = "Qwen/Qwen-AgentWorld-35B-A3B"


def written(action, name=RELEASED, preset=None):
    return layout_for(choose_preset(preset, name, served=True), plain=False).action(1, action)


@pytest.mark.parametrize(
    ("domain", "action", "block"),
    [
        ("terminal", KEYSTROKES, 'json\n[\n  {\n    "keystrokes": "aws --version\\n",\n    "duration": 0.5\n  }\n]'),
        ("os", Action("pyautogui", {"code": "pyautogui.press('a')"}), "python\npyautogui.press('a')"),
        ("web", Action("fill", {"bid": "12", "value": "it's"}), "python\nfill(bid='12', value=\"it's\")"),
        ("web", Action("go_back", {}), "python\ngo_back()"),
    ],
)
def test_the_released_model_gets_actions_as_its_own_prompts_have_them(domain, action, block):
    assert written(action) == f"### Turn 1\n**Action:**\n```{block}\n```"
    assert read_row({"task": domain, "prompt": [written(action)], "response": ["x"]}).turns[0].action == action


@pytest.mark.parametrize("action", [Action("web_search", {"query": "q"}), Action("click", {"selector": "#a"})])
def test_a_tool_call_stays_a_name_and_arguments(action):
    assert written(action) == AgentWorld().action(1, action)


def test_our_own_checkpoints_keep_the_form_that_they_were_trained_on(tmp_path):
    folder = tmp_path / "qwen-agentworld-tuned"
    folder.mkdir()
    ModelCard(context=1536, max_answer=320, forms=["plain"]).save(folder)
    for name, preset in [(str(folder), None), ("served", "agentworld"), ("runs/agentworld-35b/rl", None)]:
        assert '"name": "keystrokes"' in written(KEYSTROKES, name, preset)
