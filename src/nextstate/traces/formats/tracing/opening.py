"""Finds how a trace began: the system prompt, the user's messages, and the request among them."""

import contextlib

from nextstate.core.types import Json, Utterance
from nextstate.traces.formats.base import RECORD_ERRORS, decoded, first_of
from nextstate.traces.formats.injected import first_request
from nextstate.traces.formats.messages import read_record
from nextstate.traces.formats.tracing.model_spans import CONVENTIONS, from_final_state, messages_in
from nextstate.traces.formats.tracing.span import INPUT_KEYS, Span

_REQUEST_KEYS = ("input", "question", "query", "prompt", "task", "message", "user_input", "user_message", "new_message")


def opening_of(spans: list[Span]) -> tuple[list[Utterance], str]:
    """Returns what the system and the user said before the first call, and the task."""
    others = [span for span in spans if span.kind != "tool"]
    talk: list[Utterance] = []
    given = ""
    # An input that cannot be read is no reason to lose the calls.
    with contextlib.suppress(*RECORD_ERRORS):
        talk = _first_talk(others)
        given = _given_request(others)
    asked = _latest_request(talk)
    # A prompt's template may hold the request among other text.
    task = given if given in asked or not asked else asked
    if not talk:
        talk = [Utterance("user", given, 0)]
    return [said for said in talk if said.role != "assistant"], task or asked


def _talk_in(messages: list[Json]) -> list[Utterance]:
    with contextlib.suppress(*RECORD_ERRORS):
        return list(read_record({"messages": messages}).talk)
    return []


def _first_talk(spans: list[Span]) -> list[Utterance]:
    for convention in (*CONVENTIONS, from_final_state):
        for span in spans:
            if (sent := convention(span).sent) and (talk := _talk_in(sent)):
                instructions = decoded(span.get("gen_ai.system_instructions"))
                if instructions and talk[0].role != "system":
                    return _talk_in([{"role": "system", "content": instructions}]) + talk
                return talk
    return []


def _latest_request(talk: list[Utterance]) -> str:
    """Returns the request that this trace answers. The messages before it were answered by earlier traces."""
    latest: list[Utterance] = []
    is_answered = False
    for said in talk:
        if said.role == "user":
            if is_answered or (latest and latest[-1].turn != said.turn):
                latest = []
            latest.append(said)
        is_answered = said.role == "assistant"
    return first_request([said.text for said in latest])


def _given_request(spans: list[Span]) -> str:
    """Returns the request in the input of the whole trace, or of its first agent."""
    ids = {span.id for span in spans}
    for span in spans:
        is_outermost = span.kind == "agent" or (span.parent_id not in ids and span.kind != "model")
        if is_outermost and (request := _request_in(span.get(*INPUT_KEYS, "ai.prompt"))):
            return request
    return ""


def _request_in(sent: Json) -> str:
    value = decoded(sent)
    if isinstance(value, str):
        return "" if value == "__REDACTED__" else value
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        return _request_in(value["args"][0] if value["args"] else value["kwargs"])
    if request := _latest_request(_talk_in(messages_in(value))):
        return request
    inner = first_of(value, *_REQUEST_KEYS, "inputs")
    return "" if inner is None else _request_in(inner)
