"""GUI actions that are written as Python calls. They are parsed, never run."""

import ast
import re

from nextstate.core.types import Action
from nextstate.core.values import compact, parse_or_text
from nextstate.traces.formats.conversation import RAW_ARGUMENTS, as_one_action

_FENCED = re.compile(r"```(?:python\b|json\b)?\s*(.*?)```", re.S)
BROWSER_PARAMETERS = {
    **dict.fromkeys(("click", "dblclick", "hover", "focus", "clear"), "bid button modifiers"),
    **dict.fromkeys(("send_msg_to_user", "report_infeasible"), "text"),
    "fill": "bid value",
    "select_option": "bid options",
    "press": "bid key_comb",
    "drag_and_drop": "from_bid to_bid",
    "upload_file": "bid file",
    "goto": "url",
    "scroll": "delta_x delta_y",
    "tab_focus": "index",
    "noop": "wait_ms",
}


def last_fenced(text: str) -> str:
    """Returns the last fenced code block, or the whole text if it has none."""
    blocks = _FENCED.findall(text)
    return str(blocks[-1] if blocks else text).strip()


def browser_action(code: str) -> Action:
    """Parses BrowserGym's calls, and gives their positional arguments names."""
    try:
        calls = [_call(statement) for statement in ast.parse(code).body] if len(code) < 100_000 else []
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        calls = []
    return as_one_action(calls) if calls else Action("malformed_call", {RAW_ARGUMENTS: code})


def _call(statement: ast.stmt) -> Action:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name), values, keywords)):
            names = BROWSER_PARAMETERS.get(name, "").split()
            names += [f"argument_{number}" for number in range(len(names) + 1, len(values) + 1)]
            given = [*zip(names, values, strict=False), *((str(keyword.arg), keyword.value) for keyword in keywords)]
            return Action(name, parse_or_text(compact({key: ast.literal_eval(value) for key, value in given})))
    raise ValueError("not a call")


def desktop_action(code: str) -> Action:
    return Action("pyautogui", {"code": code})
