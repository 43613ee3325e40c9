"""Actions as Qwen-AgentWorld's own prompts describe them, in the domains where they are not tool calls."""

import json

from nextstate.core.types import Action
from nextstate.traces.formats.gui_calls import BROWSER_PARAMETERS

_WITHOUT_ARGUMENTS = ("go_back", "go_forward", "new_tab", "tab_close")


def native_block(action: Action) -> str | None:
    """Returns the fenced block for a terminal, desktop or browser action, and None for any other."""
    match action.name, action.arguments:
        case "keystrokes", {"commands": list(commands)}:
            return f"```json\n{json.dumps(commands, ensure_ascii=False, indent=2)}\n```"
        case "pyautogui", {"code": str(code)}:
            return f"```python\n{code}\n```"
    if _is_browser_call(action):
        arguments = ", ".join(f"{name}={value!r}" for name, value in action.arguments.items())
        return f"```python\n{action.name}({arguments})\n```"
    return None


def _is_browser_call(action: Action) -> bool:
    """Another system may have a tool named `click`, so the arguments have to be BrowserGym's too."""
    if not action.arguments:
        return action.name in (*_WITHOUT_ARGUMENTS, "noop")
    return set(action.arguments) <= set(BROWSER_PARAMETERS.get(action.name, "").split())
