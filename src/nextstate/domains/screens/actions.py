"""The actions of the three GUI domains, and the wording that real and simulated ones share."""

import re
from collections.abc import Sequence

from nextstate.core.types import Action, Observation, Tool
from nextstate.domains.simple import arguments_schema

WEB_TOOLS = (
    Tool("click", "Click an element.", arguments_schema("bid", bid="string")),
    Tool("fill", "Replace the text in a field.", arguments_schema("bid", "value", bid="string", value="string")),
    Tool(
        "select_option",
        "Choose from a list.",
        arguments_schema("bid", "options", bid="string", options={"type": ["string", "array"]}),
    ),
    Tool("press", "Press a key in an element.", arguments_schema("bid", "key_comb", bid="string", key_comb="string")),
    Tool("goto", "Open an address on this site.", arguments_schema("url", url="string")),
    Tool("go_back", "Go to the previous page.", arguments_schema()),
    Tool("noop", "Wait.", arguments_schema()),
)
ANDROID_TOOLS = (
    Tool("touch", "Tap a view.", arguments_schema("id", id="integer")),
    Tool("type", "Tap a view and type into it.", arguments_schema("id", "text", id="integer", text="string")),
    Tool(
        "swipe",
        "Swipe across a view.",
        arguments_schema("id", "direction", id="integer", direction={"enum": ["UP", "DOWN", "LEFT", "RIGHT"]}),
    ),
    Tool("back", "Press the back button.", arguments_schema()),
)
OS_TOOLS = (
    Tool(
        "pyautogui",
        "Calls to pyautogui's click, doubleClick, rightClick, moveTo, write, press, hotkey and scroll, "
        "with literal arguments.",
        arguments_schema("code", code="string"),
    ),
)
VIEW_FLAGS = ("clickable", "checked", "selected", "focused", "editable", "scrollable")
TARGET_KEYS = ("bid", "id", "ref")
ELEMENT_ID = re.compile(r"(?:^\s*\[|^\s*BID:|\bid=|\[ref=)([\w-]+)", re.M)
_POINT = re.compile(r"[cC]lick\((?:x=)?(\d+), *(?:y=)?(\d+)")
_BOX = re.compile(r"\t(-?\d+)\t(-?\d+)\t(\d+)\t(\d+)(?:\t[^\t]*)?$")
MISSING_ELEMENT = "Error: there is no element {id} on the screen"


def target_of(action: Action) -> str | None:
    """Returns the id of the element that the action is aimed at, if it has one."""
    target = next((action.arguments[key] for key in TARGET_KEYS if key in action.arguments), None)
    return None if target is None else str(target)


def element_ids(screen: str) -> set[str]:
    return set(ELEMENT_ID.findall(screen))


def without_id(line: str) -> str:
    """Returns an element's line without what differs from one visit of a page to the next."""
    return re.sub(r"^\s*\[[\w-]+\]|^\s*BID:[\w-]+|\bid=[\w-]+|\[ref=[\w-]+\]|[,\t ]+focused\b", "", line).strip()


def lines_acted_on(action: Action, lines: Sequence[str]) -> list[int]:
    """Returns the number of the line with the action's id, or of the smallest box that holds its point."""
    if (target := target_of(action)) is not None:
        return [number for number, line in enumerate(lines) if target in element_ids(line)]
    point = _POINT.search(str(action.arguments.get("code")))
    areas = {}
    for number, line in enumerate(lines):
        if point and (box := _BOX.search(line)):
            left, top, width, height = map(int, box.groups())
            if left <= int(point[1]) < left + width and top <= int(point[2]) < top + height:
                areas[number] = width * height
    return sorted(areas, key=lambda number: areas[number])[:1]


def failure(message: str, screen: str) -> Observation:
    """Returns an error with the screen below it, since the agent still needs to see the screen."""
    return Observation(f"{message}\n\n{screen}", is_error=True)


def view_line(depth: int, id: int, class_name: str, resource: str, labels: list[str], flags: list[str]) -> str:
    """Returns the line for one Android view. Live devices and imported logs both use it."""
    words = [f"[{id}]", class_name.rpartition(".")[2]]
    if resource:
        words.append(f"#{resource.rpartition('/')[2]}")
    words += [repr(label) for label in labels if label]
    return "  " * depth + " ".join(filter(None, [*words, *flags]))
