"""Logs that are sequences of screens: BrowserGym, AutoDroid, DroidBot and OSWorld."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from nextstate.core.types import Action, Json, Trajectory
from nextstate.domains.screens.actions import VIEW_FLAGS, view_line
from nextstate.traces.documents import Damage, read_json
from nextstate.traces.formats.base import BadRecord, LogFormat, Skipped, first_of
from nextstate.traces.formats.conversation import Conversation, text_of
from nextstate.traces.formats.gui_calls import browser_action, desktop_action, last_fenced

LOG_ENTRY = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+ - (?:\d+ - )?[\w.]+ - [A-Z]+ - ", re.M)
_PROMPT_SECTION = re.compile(
    r"^# (Goal|Chat Messages|Currently open tabs|Current page [\w ]+|Action Space|History of past actions"
    r"|Error message from last action|Next action)$",
    re.M,
)
_STEP_LISTS = ("steps", "trajectory", "traj")
_TREES = ("accessibility_tree", "a11y_tree", "linearized_accessibility_tree", "axtree")


def read_browsergym(text: str) -> Trajectory:
    conversation = Conversation()
    start = goal = action = None
    for entry in LOG_ENTRY.split(text.replace("\r\n", "\n"))[1:]:
        if entry.startswith("action:"):
            conversation.say("assistant", entry.removeprefix("action:").partition("```")[0].strip())
            action = browser_action(last_fenced(entry.removeprefix("action:")))
            continue
        parts = _PROMPT_SECTION.split(entry)
        sections = {title: body.strip("\n") for title, body in zip(parts[1::2], parts[2::2], strict=True)}
        if (tree := first_of(sections, "Current page Accessibility Tree", "Current page DOM")) is None:
            continue
        if start is None:
            start = tree
            goal = first_of(sections, "Goal", "Chat Messages")
        if action:
            error = sections.get("Error message from last action")
            tabs = sections.get("Currently open tabs")
            seen = f"{error}\n\n{tree}" if error else tree
            conversation.turn(action, seen, is_error=bool(error), structured={"tabs": tabs} if tabs else None)
        action = None
    return conversation.trajectory(domain="web", task=goal, initial_state=start or "")


def _is_autodroid(log: dict[str, Json]) -> bool:
    records = log.get("records")
    return isinstance(records, list) and bool(records) and first_of(records[0], "State") is not None


def _read_autodroid(log: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    for record, following in pairwise(log["records"]):
        typed = record.get("Input")
        target = {"id": record["Choice"]}
        action = Action("touch", target) if typed in (None, "null") else Action("type", target | {"text": str(typed)})
        conversation.turn(action, following["State"], is_error=False)
    return conversation.trajectory(
        domain="android", task=log.get("task_name"), initial_state=text_of(log["records"][0]["State"])
    )


def is_droidbot(folder: Path) -> bool:
    return (folder / "events").is_dir() and (folder / "states").is_dir()


def _objects_in(folder: Path, on_damage: Callable[[Skipped], None]) -> Iterator[dict[str, Json]]:
    for file in sorted(folder.glob("*.json*")):
        for item in read_json(file):
            if isinstance(item, Damage):
                on_damage(Skipped(str(file), item.place, item.reason))
            elif isinstance(item.value, dict):
                yield item.value
            else:
                on_damage(Skipped(str(file), item.place, "not an object"))


def read_droidbot(folder: Path, on_damage: Callable[[Skipped], None]) -> Trajectory:
    states = list(_objects_in(folder / "states", on_damage))
    events = list(_objects_in(folder / "events", on_damage))
    screens = {state.get("state_str"): _hierarchy(state) for state in states}
    events = [event for event in events if event.get("start_state") in screens and event.get("stop_state") in screens]
    conversation = Conversation()
    showing = events[0]["start_state"] if events else None
    start = screens.get(showing, "")
    for event in events:
        # Where events were lost, the screen before this one is not the last one recorded.
        gap = None if event["start_state"] == showing else {"before": screens[event["start_state"]]}
        showing = event["stop_state"]
        conversation.turn(_droidbot_action(event["event"]), screens[showing], is_error=False, structured=gap)
    return conversation.trajectory(domain="android", initial_state=start)


def _hierarchy(state: dict[str, Json]) -> str:
    lines = [f"Activity: {state.get('foreground_activity')}"]
    depths = {-1: -1}
    for number, view in enumerate(state.get("views") or []):
        id = view.get("temp_id", number)
        depths[id] = depths.get(view.get("parent"), -1) + 1
        if view.get("visible", True):
            labels = [view.get("text"), view.get("content_description")]
            flags = [flag for flag in VIEW_FLAGS if view.get(flag)]
            lines.append(
                view_line(depths[id], id, str(view.get("class")), view.get("resource_id") or "", labels, flags)
            )
    return "\n".join(lines)


def _droidbot_action(event: dict[str, Json]) -> Action:
    target = {"id": event["view"].get("temp_id")} if event.get("view") else {}
    details = {key: value for key, value in event.items() if key not in ("event_type", "view") and value is not None}
    kind = str(event["event_type"])
    if details.get("name") == "BACK":
        return Action("back")
    return Action({"set_text": "type", "scroll": "swipe"}.get(kind, kind), target | details)


def _tree_in(step: Json) -> Json:
    seen = first_of(step, "observation", "obs")
    return first_of(step, *_TREES) or first_of(seen, *_TREES) or (seen if isinstance(seen, str) else None)


def _is_desktop_step(step: Json) -> bool:
    has_tree = first_of(step, *_TREES) or first_of(first_of(step, "observation", "obs"), *_TREES)
    return isinstance(step, dict) and bool(
        "step_num" in step or has_tree or "pyautogui." in str(step.get("action"))[:200]
    )


def _desktop_steps(record: dict[str, Json]) -> Json:
    steps = first_of(record, *_STEP_LISTS)
    return steps if isinstance(steps, list) and any(map(_is_desktop_step, steps[:3])) else None


def _read_desktop(record: dict[str, Json]) -> Trajectory:
    """Reads steps that each hold an action and the accessibility tree after it. A step with no action is the start."""
    conversation = Conversation()
    steps = _desktop_steps(record)
    start = _tree_in(record) or record.get("initial_state") or ""
    for step in steps:
        action, tree = step.get("action"), _tree_in(step)
        if action in (None, "__init__", "reset"):
            start = start or tree or ""
        elif tree is not None and isinstance(action, dict):
            name = str(first_of(action, "action_type", "name", "type") or "action")
            conversation.turn(Action(name, first_of(action, "parameters", "arguments") or action), tree, is_error=False)
        elif tree is not None:
            conversation.turn(desktop_action(str(action)), tree, is_error=False)
    if not any(map(_tree_in, steps)):
        raise BadRecord("its steps hold no accessibility tree. Log obs['accessibility_tree'] with each step")
    task = next(filter(None, (first_of(part, "instruction", "task") for part in (record, *steps))), None)
    return conversation.trajectory(
        domain="os", task=task, task_id=first_of(record, "task_id", "id"), initial_state=text_of(start)
    )


FORMATS = [
    LogFormat("autodroid", _is_autodroid, _read_autodroid, marks=("records",)),
    LogFormat("osworld", lambda value: _desktop_steps(value) is not None, _read_desktop, marks=_STEP_LISTS),
    LogFormat(
        "osworld",
        _is_desktop_step,
        lambda steps: _read_desktop({"steps": steps}),
        run_id=lambda step: str(step.get("task_id", "")),
        marks=("step_num", "action", "observation", "obs", *_TREES),
    ),
]
