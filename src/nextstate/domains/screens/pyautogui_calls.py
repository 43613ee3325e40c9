"""Turns pyautogui code into xdotool's arguments. The code is parsed, never executed."""

import ast
import re

from nextstate.core.types import Json

_KEYS = {"enter": "Return", "esc": "Escape", "escape": "Escape", "backspace": "BackSpace", "delete": "Delete"}
_KEYS |= {name: name.capitalize() for name in ("tab", "up", "down", "left", "right", "home", "end")}
_CLICKS = {"click": ["1"], "rightClick": ["3"], "doubleClick": ["--repeat", "2", "1"]}


def to_xdotool(code: str) -> list[list[str]]:
    """Returns xdotool's arguments for each call. Raises ValueError, worded for the agent, if any is unsupported."""
    try:
        statements = [statement for statement in ast.parse(code).body if not isinstance(statement, ast.Import)]
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("the code is not valid Python") from None
    return [_translate(statement) for statement in statements]


def _translate(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("pyautogui"), name), arguments, keywords)):
            coordinates = [keyword.value for axis in ("x", "y") for keyword in keywords if keyword.arg == axis]
            nodes = [*arguments, *coordinates]
            if all(isinstance(node, ast.Constant | ast.UnaryOp) for node in nodes):
                if words := _xdotool_arguments(name, [ast.literal_eval(node) for node in nodes]):
                    return words
    raise ValueError(f"`{ast.unparse(statement)[:80]}` is not a supported pyautogui call with literal arguments")


def _xdotool_arguments(name: str, values: list[Json]) -> list[str] | None:
    match name, values:
        case ("click" | "rightClick" | "doubleClick" | "moveTo", [int(x) | float(x), int(y) | float(y)]) if (
            0 <= min(x, y) <= max(x, y) < 10_000
        ):
            move = ["mousemove", str(int(x)), str(int(y))]
            return [*move, "click", *_CLICKS[name]] if name in _CLICKS else move
        case ("write" | "typewrite", [str(text)]) if "\0" not in text:
            return ["type", "--", text[:2000]]
        case ("press" | "hotkey", [_, *_]) if all(isinstance(key, str) and re.fullmatch(r"\w+", key) for key in values):
            combination = "+".join(_KEYS.get(key.lower(), key) for key in map(str, values))
            # xdotool would take a bare word such as `exec` for a command of its own.
            if len(values) > 1 or len(values[0]) < 4 or values[0].lower() in {*_KEYS, "space"}:
                return ["key", combination]
        case ("scroll", [int(steps)]) if steps:
            return ["click", "--repeat", str(min(abs(steps), 20)), "4" if steps > 0 else "5"]
    return None
