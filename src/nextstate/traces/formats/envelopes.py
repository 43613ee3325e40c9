"""Takes a tool's result out of the objects that frameworks wrap around it."""

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of

_VERCEL_TYPES = ("text", "json", "content", "error-text", "error-json")
_VERCEL_OPENING = re.compile(r'\s*\{\s*"type":\s*"(?:text|json|content|error-text|error-json)",\s*"value"')
_PRINTED_MESSAGE = re.compile(r"""content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")( (?:.* )?tool_call_id=.*)""", re.S)
_MCP_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta", "resultType"}
_MCP_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


class Unwrapped(NamedTuple):
    content: Json
    is_error: bool | None = None
    """None if the envelope does not say."""
    structured: Json = None


def _vercel_output(value: dict[str, Json]) -> Unwrapped | None:
    if value.keys() == {"type", "value"} and value["type"] in _VERCEL_TYPES:
        return Unwrapped(value["value"], value["type"].startswith("error") or None)
    return None


def _langchain_message(value: dict[str, Json]) -> Unwrapped | None:
    message = value.get("kwargs") or value.get("data") or value
    if not (isinstance(message, dict) and message.keys() >= {"content", "tool_call_id"}):
        return None
    if "lc" not in value and value.get("type") != "tool" and "additional_kwargs" not in message:
        return None
    structured = first_of(message.get("artifact"), "structured_content")
    return Unwrapped(message["content"], message.get("status") == "error" or None, structured)


def _langgraph_command(value: dict[str, Json]) -> Unwrapped | None:
    """A tool that changes a graph's state answers the model with a message in the update."""
    messages = first_of(value.get("update"), "messages")
    if "goto" in value and isinstance(messages, list) and messages and isinstance(messages[-1], dict):
        return _langchain_message(messages[-1])
    return None


def _llama_index_output(value: dict[str, Json]) -> Unwrapped | None:
    if value.keys() >= {"tool_name", "raw_input", "raw_output"}:
        content = first_of(value, "content", "raw_output")
        return Unwrapped(content, value.get("is_error") is True or None)
    return None


def _printed_langchain_message(text: str) -> Unwrapped | None:
    if printed := _PRINTED_MESSAGE.fullmatch(text):
        try:
            return Unwrapped(ast.literal_eval(printed[1]), "status='error'" in printed[2] or None)
        except (ValueError, SyntaxError):
            return None
    return None


# Each returns None unless the object is surely its envelope, since a tool's own reply may have similar keys.
_ENVELOPES: list[Callable[[dict[str, Json]], Unwrapped | None]] = [
    _vercel_output,
    _langchain_message,
    _langgraph_command,
    _llama_index_output,
]


def _may_be_envelope(text: str) -> bool:
    """Rules out nearly every reply without parsing it. Each of `_ENVELOPES` needs a mark here."""
    if not text.startswith("{"):
        return False
    return '"tool_call_id"' in text or '"raw_output"' in text or _VERCEL_OPENING.match(text) is not None


def _outer_envelope(result: Json) -> Unwrapped | None:
    if isinstance(result, str):
        if not _may_be_envelope(result):
            return _printed_langchain_message(result)
        result = decoded(result)
    if isinstance(result, dict):
        for envelope in _ENVELOPES:
            if outer := envelope(result):
                return outer
    return None


def unwrap_result(result: Json) -> Unwrapped:
    """Returns what the tool answered. A result that is in no known envelope is returned as it is."""
    outer = _outer_envelope(result)
    if outer is None:
        return Unwrapped(result)
    inner = unwrap_result(outer.content)
    return Unwrapped(inner.content, outer.is_error or inner.is_error, inner.structured or outer.structured)


def unwrap_mcp_result(result: Json) -> Unwrapped | None:
    """Returns the content of a whole MCP result, or None for any other value.

    `unwrap_result` leaves these alone, since in a log of messages the agent saw the whole of it.
    """
    if isinstance(result, str) and '"content"' in result:
        result = decoded(result)
    if not (isinstance(result, dict) and result.keys() <= _MCP_KEYS and isinstance(result.get("content"), list)):
        return None
    blocks = result["content"]
    is_error = first_of(result, "isError", "is_error")
    if any(first_of(block, "type") not in _MCP_BLOCK_TYPES for block in blocks) or (not blocks and is_error is None):
        return None
    structured = first_of(result, "structuredContent", "structured_content")
    return Unwrapped(blocks or structured or "", is_error is True or None, structured)
