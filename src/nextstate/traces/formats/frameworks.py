"""Messages and sessions as agent frameworks save them.

Each function here only finds the messages in a record. `messages.py` reads them, whichever record they came in.
"""

from collections.abc import Iterator

from nextstate.core.types import Json, Trajectory
from nextstate.traces.formats.base import LogFormat, first_of
from nextstate.traces.formats.messages import is_pydantic_message, read_exchange, read_record, user_input
from nextstate.traces.formats.spelling import as_list, fields_of

_GEMINI_HISTORY = ("automatic_function_calling_history", "automaticFunctionCallingHistory")


def _read_messages(messages: list[Json]) -> Trajectory:
    return read_record({"messages": messages})


def _is_run_state(record: dict[str, Json]) -> bool:
    return "$schemaVersion" in record and first_of(record, "generated_items", "generatedItems") is not None


def _read_run_state(record: dict[str, Json]) -> Trajectory:
    state = fields_of(record)
    # A handoff may filter the generated items, while the session's items are whole.
    items = state.get("session_items") or state["generated_items"]
    return _read_messages(user_input(state.get("original_input")) + items)


def _is_adk_event(record: dict[str, Json]) -> bool:
    return "author" in record and ("invocation_id" in record or "invocationId" in record)


def _is_adk_session(record: dict[str, Json]) -> bool:
    return isinstance(record.get("events"), list) and ("app_name" in record or "appName" in record)


def _eval_cases(record: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for number, case in enumerate(fields_of(record)["eval_cases"], 1):
        yield f"case {number}", case


def _read_eval_case(case: dict[str, Json]) -> Trajectory:
    messages = []
    for invocation in map(fields_of, case.get("conversation") or []):
        between = fields_of(invocation.get("intermediate_data"))
        calls = [{"function_call": call} for call in between.get("tool_uses", [])]
        results = [{"function_response": result} for result in between.get("tool_responses", [])]
        messages += as_list(invocation.get("user_content"))
        messages += between.get("invocation_events", [])
        messages += [{"role": "model", "parts": parts} for parts in (calls, results) if parts]
        if answer := invocation.get("final_response"):
            messages.append(answer | {"role": "model"})
    return read_record({"messages": messages, "task_id": first_of(case, "eval_id", "evalId")})


def _read_gemini_response(response: dict[str, Json]) -> Trajectory:
    return read_exchange({"request": {"contents": first_of(response, *_GEMINI_HISTORY)}, "response": response})


def _read_bedrock_invocation(record: dict[str, Json]) -> Trajectory:
    response = first_of(record.get("output"), "outputBodyJson")
    return read_exchange({"request": record["input"]["inputBodyJson"], "response": response})


FORMATS = [
    LogFormat(
        "pydantic-ai",
        is_pydantic_message,
        _read_messages,
        run_id=lambda message: str(message.get("conversation_id")),
        marks=("parts",),
    ),
    LogFormat("openai-agents", _is_run_state, _read_run_state, marks=("$schemaVersion",)),
    LogFormat("adk", _is_adk_session, lambda session: _read_messages(session["events"]), marks=("events",)),
    LogFormat(
        "adk",
        _is_adk_event,
        _read_messages,
        run_id=lambda event: str(first_of(event, "session_id", "sessionId")),
        marks=("author",),
    ),
    LogFormat(
        "adk",
        lambda record: isinstance(first_of(record, "eval_cases", "evalCases"), list),
        _read_eval_case,
        split=_eval_cases,
        marks=("eval_cases", "evalCases"),
    ),
    LogFormat(
        "gemini", lambda record: bool(first_of(record, *_GEMINI_HISTORY)), _read_gemini_response, marks=_GEMINI_HISTORY
    ),
    LogFormat(
        "bedrock",
        lambda record: bool(first_of(record.get("input"), "inputBodyJson")),
        _read_bedrock_invocation,
        marks=("input",),
    ),
]
