"""Explorers of web pages, desktops and phones. Each picks among what the screen offers."""

import random
import re

from nextstate.core.types import Action, Observation
from nextstate.real.explorers import WORDS, Moves

_WEB_ELEMENT = re.compile(r"\[(\w+)\] (link|button|checkbox|radio|tab|textbox|searchbox|menuitem) ")
_DESKTOP_ELEMENT = re.compile(
    r"^(push button|toggle button|check box|radio button|text)\t([^\t]*)\t[^\t]*\t(\d+)\t(\d+)\t(\d+)\t(\d+)", re.M
)
_ANDROID_VIEW = re.compile(r"\[(\d+)\] (\w+).*\b(clickable|scrollable)\b")
_MISTAKE_RATE = 0.08


def explore_web(draw: random.Random, start: Observation) -> Moves:
    seen = start
    while True:
        elements = _WEB_ELEMENT.findall(seen.text)
        # Buttons tend to end a task, so they come up less often.
        weights = [0.15 if role == "button" else 1 for _, role in elements]
        bid, role = draw.choices(elements, weights)[0] if elements else ("", "")
        if not elements or draw.random() < _MISTAKE_RATE:
            seen = yield draw.choice([Action("click", {"bid": str(draw.randint(9000, 9099))}), Action("go_back")])
        elif role in ("textbox", "searchbox"):
            seen = yield Action("fill", {"bid": bid, "value": draw.choice(WORDS[:4])})
        else:
            seen = yield Action("click", {"bid": bid})
            if role == "link" and draw.random() < 0.4:
                seen = yield Action("go_back")


def explore_desktop(draw: random.Random, start: Observation) -> Moves:
    """Keeps out of menus, where a random click can save, print or quit."""
    seen = start
    while True:
        elements = _DESKTOP_ELEMENT.findall(seen.text)
        if not elements or draw.random() < _MISTAKE_RATE:
            code = draw.choice(["pyautogui.press('esc')", "pyautogui.click('here')"])
        elif (element := draw.choice(elements))[0] == "text":
            code = f"pyautogui.write('{draw.choice([*WORDS[:4], '12', '7'])} ')"
        else:
            left, top, width, height = map(int, element[2:])
            code = f"pyautogui.click({left + width // 2}, {top + height // 2})"
        seen = yield Action("pyautogui", {"code": code})


def explore_android(draw: random.Random, start: Observation) -> Moves:
    seen = start
    while True:
        views = _ANDROID_VIEW.findall(seen.text)
        if not views or draw.random() < 2 * _MISTAKE_RATE:
            seen = yield draw.choice([Action("back"), Action("touch", {"id": draw.randint(900, 999)})])
            continue
        id, class_name, ability = draw.choice(views)
        if "Edit" in class_name:
            seen = yield Action("type", {"id": int(id), "text": draw.choice(WORDS)})
        elif ability == "scrollable":
            seen = yield Action("swipe", {"id": int(id), "direction": draw.choice(["UP", "DOWN"])})
        else:
            seen = yield Action("touch", {"id": int(id)})
