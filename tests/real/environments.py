"""A small real environment in each domain, with an action that reads and one that writes."""

from pathlib import Path

from nextstate import Action
from nextstate.real.android import AndroidEnvironment
from nextstate.real.catalogue import real_environments
from nextstate.real.explorers.shell import typed
from tests.helpers import program

HERE = Path(__file__).parent
_NEEDS = {"terminal": "bwrap", "swe": "bwrap", "web": "chromium", "os": "galculator"}
TARGETS = {
    "terminal": HERE / "corpus",
    "swe": HERE / "repository",
    "search": HERE / "corpus",
    "web": HERE / "site",
    "os": "galculator",
}
ACTIONS = {
    "terminal": (typed("cat kelp.md"), typed("echo more >> kelp.md")),
    "swe": (Action("read_file", {"path": "maths.py"}), Action("write_file", {"path": "maths.py", "content": "x"})),
    "search": (
        Action("dict_memory", {"operation": "retrieve", "key": "k"}),
        Action("dict_memory", {"operation": "add", "key": "k", "value": "v"}),
    ),
    "web": (Action("noop"), Action("click", {"bid": "7"})),
    "os": (
        Action("pyautogui", {"code": "pyautogui.moveTo(1, 1)"}),
        Action("pyautogui", {"code": "pyautogui.write('7')"}),
    ),
    "android": (Action("back"), Action("touch", {"id": 1})),
}


def real(domain, adb_port=None):
    if domain == "android":
        return AndroidEnvironment("com.example.counter", port=adb_port, pause=0)
    if domain in _NEEDS:
        program(_NEEDS[domain])
    return real_environments(domain, str(TARGETS[domain]))()


async def play(environment, *actions):
    try:
        await environment.reset()
        return [await environment.step(action) for action in actions]
    finally:
        await environment.close()
