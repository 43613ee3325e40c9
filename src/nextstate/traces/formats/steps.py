"""Logs that are lists of steps or events: ATIF, SWE-agent, OpenHands and TapeAgents."""

from nextstate.core.types import Action, Json, Trajectory
from nextstate.traces.formats.base import LogFormat, first_of
from nextstate.traces.formats.conversation import Conversation, Speaker, arguments_of, as_one_action, text_of
from nextstate.traces.formats.tools import read_tools

_NOT_CALLS = ("null", "recall", "change_agent_state", "condensation", "condensation_request")
_NOT_OBSERVATIONS = ("null", "recall", "agent_state_changed", "condense")


def _early_item_has(record: dict[str, Json], name: str, *keys: str) -> bool:
    """Says whether one of the first three items in the list `record[name]` has all these keys."""
    items = record.get(name)
    return isinstance(items, list) and any(isinstance(item, dict) and item.keys() >= set(keys) for item in items[:3])


def _read_atif(record: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    for step in record["steps"]:
        if step.get("is_copied_context"):
            continue
        conversation.at(f"step {step.get('step_id')}")
        speaker = step.get("source")
        conversation.say(speaker if speaker in ("user", "system") else "assistant", text_of(step.get("message")))
        calls = step.get("tool_calls") or []
        results = first_of(step.get("observation"), "results") or []
        if calls and results and not any(result.get("source_call_id") for result in results):
            sent = [Action(str(call["function_name"]), arguments_of(call.get("arguments"))) for call in calls]
            conversation.turn(as_one_action(sent), "\n".join(text_of(result.get("content")) for result in results))
            continue
        conversation.next_message()
        for call in calls:
            conversation.call(call["function_name"], call.get("arguments"), call.get("tool_call_id"))
        for result in results:
            if result.get("source_call_id"):
                conversation.reply(result.get("content"), result["source_call_id"])
            elif result.get("content"):
                conversation.unpaired(f"step {step.get('step_id')}: a result is left out: it names no call")
    return conversation.trajectory(tools=read_tools(first_of(record.get("agent"), "tool_definitions")))


def _read_swe_agent(record: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    for message in record.get("history") or []:
        if message.get("role") not in ("system", "user") and not message.get("is_demo"):
            break
        if not message.get("is_demo"):
            conversation.say(message["role"], text_of(message.get("content")))
    for number, step in enumerate(record["trajectory"], 1):
        conversation.say("assistant", text_of(step.get("thought")))
        if step.get("observation") is None:
            conversation.unpaired(f"step {number}: a call of bash is left out: it has no result")
        else:
            conversation.turn(Action("bash", {"command": step["action"]}), step["observation"])
    return conversation.trajectory(domain="swe", task_id=record.get("instance_id"))


def _read_openhands(record: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    declared = None
    for event in record["history"]:
        conversation.at(f"event {event.get('id')}")
        kind, arguments = event.get("action"), event.get("args") or {}
        call_id = first_of(event.get("tool_call_metadata"), "tool_call_id")
        if kind in ("message", "system"):
            author: Speaker = "user" if event.get("source") == "user" else "assistant"
            conversation.say("system" if kind == "system" else author, text_of(arguments.get("content")))
            declared = arguments.get("tools") or declared
        elif kind and kind not in _NOT_CALLS and event.get("source") == "agent":
            conversation.next_message()
            conversation.call(*_openhands_call(event), event.get("id"), other_ids=[call_id])
        elif event.get("observation") not in (None, *_NOT_OBSERVATIONS):
            is_error = event["observation"] == "error" or event.get("success") is False
            cause = call_id if event.get("cause") is None else event["cause"]
            if cause is None:
                conversation.unpaired(f"event {event.get('id')}: a result is left out: it names no call")
            else:
                conversation.reply(event.get("content"), cause, is_error=is_error or None)
    return conversation.trajectory(domain="swe", tools=read_tools(declared), task_id=record.get("instance_id"))


def _openhands_call(event: dict[str, Json]) -> tuple[Json, Json]:
    """Returns a call's name and arguments. The model's own version is preferred, as it fits the declared tools."""
    metadata = event.get("tool_call_metadata") or {}
    for choice in first_of(metadata.get("model_response"), "choices") or []:
        for call in choice["message"].get("tool_calls") or []:
            if call.get("id") == metadata.get("tool_call_id"):
                return call["function"]["name"], call["function"].get("arguments")
    return event["action"], {name: value for name, value in (event.get("args") or {}).items() if name != "thought"}


def _is_openhands_event(event: dict[str, Json]) -> bool:
    return event.keys() >= {"id", "source"} and ("action" in event or "observation" in event)


def _read_tape(record: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    start = ""
    waiting = None  # The number of the step that the next observation answers.
    on_the_web = False
    for number, step in enumerate(record["steps"], 1):
        conversation.at(f"step {number}")
        kind = str(step.get("kind"))
        fields = {name: value for name, value in step.items() if name not in ("kind", "metadata")}
        if kind.endswith("_action"):
            conversation.next_message()
            conversation.call(kind.removesuffix("_action"), fields, number)
            waiting = number
        elif kind.endswith("_observation"):
            seen = first_of(fields, "text", "content") or fields
            on_the_web = on_the_web or kind == "page_observation"
            if waiting:
                conversation.reply(seen, waiting, is_error=bool(step.get("error") or step.get("last_action_error")))
            elif start:
                conversation.unpaired(f"step {number}: a result is left out: no call is waiting for it")
            else:
                start = text_of(seen)
            waiting = None
        elif kind in ("task", "question", "user"):
            conversation.say("user", text_of(first_of(fields, "task", "content")))
    return conversation.trajectory(domain="web" if on_the_web else "mcp", initial_state=start)


FORMATS = [
    LogFormat("atif", lambda value: _early_item_has(value, "steps", "step_id", "source"), _read_atif, marks=("steps",)),
    LogFormat("tapeagents", lambda value: _early_item_has(value, "steps", "kind"), _read_tape, marks=("steps",)),
    LogFormat(
        "swe-agent",
        lambda value: _early_item_has(value, "trajectory", "action", "observation"),
        _read_swe_agent,
        marks=("trajectory",),
    ),
    LogFormat(
        "openhands",
        lambda value: _early_item_has(value, "history", "id", "source"),
        _read_openhands,
        marks=("history",),
    ),
    LogFormat(
        "openhands",
        _is_openhands_event,
        lambda events: _read_openhands({"history": events}),
        run_id=lambda _: "",
        marks=("source",),
    ),
]
