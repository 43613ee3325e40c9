"""Reads the spans of one trace as a trajectory.

The tool spans give the turns. The messages of the model calls fill in what they lack, and stand in if there are none.
"""

import re
from dataclasses import replace

from nextstate.core.types import Action, Tool, Trajectory, Turn
from nextstate.traces.formats.base import BadRecord
from nextstate.traces.formats.conversation import Conversation
from nextstate.traces.formats.messages import read_record
from nextstate.traces.formats.tracing.definitions import declared_tools, own_definition
from nextstate.traces.formats.tracing.duplicates import without_duplicates
from nextstate.traces.formats.tracing.history import exchanges_in, merged_messages
from nextstate.traces.formats.tracing.model_view import ModelView
from nextstate.traces.formats.tracing.opening import opening_of
from nextstate.traces.formats.tracing.span import Span
from nextstate.traces.formats.tracing.tool_spans import SpanCall, is_tool_span, read_call
from nextstate.traces.formats.tracing.wrappers import plain_arguments, plain_result

_NO_CONTENT = (
    "its tool spans hold no results. Turn content capture on and record again: set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (SPAN_ONLY in newer instrumentations), "
    "for OpenInference unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, "
    "or use the framework's own setting, such as `include_content` or `recordOutputs`"
)
_CONTENT_KEY = re.compile(r"(result|response|output|return|return_value)s?$")


def read_trace(spans: list[Span]) -> Trajectory:
    """Reads spans that are in the order of their starts."""
    tools = declared_tools(spans)
    calls = _calls_in(spans, tools)
    if not calls:
        run = read_record({"messages": merged_messages(exchanges_in(spans))})
        return replace(run, tools=tuple(tools.values()) or run.tools)
    view = ModelView(spans, calls)
    conversation = Conversation()
    talk, task = opening_of(spans)
    for said in talk:
        conversation.say(said.role, said.text)
    has_content = any(call.arguments is not None for call in calls)
    _add_turns(conversation, view.untraced_after(None))
    for call in calls:
        _add_call(conversation, call, view.twin_of(call), has_content=has_content)
        _add_turns(conversation, view.untraced_after(call))
    for name in view.unanswered():
        conversation.unpaired(f"a model span: a call of {name} is left out: it has no tool span and no result")
    run = conversation.trajectory(task=task, tools=tuple(tools.values()))
    if not run.turns and (reason := _why_no_turns(calls)):
        raise BadRecord(reason)
    return run


def _calls_in(spans: list[Span], tools: dict[str, Tool]) -> list[SpanCall]:
    """Returns the calls of the tool spans, and adds the definitions that only they have to `tools`."""
    calls = [read_call(span) for span in spans if is_tool_span(span)]
    for call in calls:
        if call.name not in tools and (tool := own_definition(call.span, call.name)):
            tools[call.name] = tool
        if call.arguments is not None:
            call.arguments = plain_arguments(call.arguments, call.name, tools.get(call.name))
    return without_duplicates(calls, {span.id: span for span in spans})


def _add_turns(conversation: Conversation, turns: list[Turn]) -> None:
    for turn in turns:
        reply = turn.observation
        conversation.turn(turn.action, reply.text, is_error=reply.is_error, structured=reply.structured)


def _add_call(conversation: Conversation, call: SpanCall, twin: Turn | None, *, has_content: bool) -> None:
    has_error = call.failed and bool(call.error) and not call.is_paused
    if twin and (call.arguments is None or (call.result is None and not has_error)):
        # A span without arguments was matched by its tool alone, so its status may be that of another call.
        failed = call.failed and call.arguments is not None and not call.is_paused
        _add_turns(conversation, [Turn(twin.action, replace(twin.observation, is_error=True)) if failed else twin])
        return
    if reason := _why_no_turn(call, has_error=has_error, has_content=has_content):
        conversation.unpaired(f"span {call.span.id}: a call of {call.name or 'a tool'} is left out: {reason}")
        return
    action = Action(call.name, call.arguments or {})
    if has_error and call.result in (None, ""):
        conversation.turn(action, call.error, is_error=True)
        return
    reply = plain_result(call.result, call.name, twin.observation if twin else None)
    conversation.turn(action, reply.content, is_error=call.failed or reply.is_error, structured=reply.structured)


def _why_no_turn(call: SpanCall, *, has_error: bool, has_content: bool) -> str:
    if not call.name:
        return "its span does not name the tool"
    if call.is_paused:
        return "the run paused before it had a result"
    if call.result is None and not has_error:
        return "it failed, and its span has no message" if call.failed else "its span has no result"
    # A tool without parameters may have no arguments in its span, but an error is recorded even where they are not.
    if call.arguments is None and (call.is_hidden or (call.result is None and not has_content)):
        return "its arguments were not recorded"
    return ""


def _why_no_turns(calls: list[SpanCall]) -> str:
    """Returns the cause that all calls of a trace share, if there is one."""
    if any(call.is_hidden for call in calls):
        return _NO_CONTENT
    if any(call.result is not None or call.is_paused for call in calls):
        return ""
    for call in calls:
        if unknown := [key for key in call.span.attributes if _CONTENT_KEY.search(key)]:
            return f'its tool spans seem to hold their results in "{unknown[0]}", which is not a known attribute'
    if any(call.arguments is not None for call in calls):
        return "its tool spans hold arguments but no results, and no model span holds them either"
    return _NO_CONTENT
