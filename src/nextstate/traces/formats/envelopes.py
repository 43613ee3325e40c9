"""Takes a tool's result out of the objects that frameworks wrap around it."""

from collections.abc import Callable
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded


class Unwrapped(NamedTuple):
    content: Json
    is_error: bool | None = None
    """None if the envelope does not say."""
    structured: Json = None


def _vercel_output(value: dict[str, Json]) -> Unwrapped | None:
    if value.keys() == {"type", "value"} and value["type"] in ("text", "json", "content", "error-text", "error-json"):
        return Unwrapped(value["value"], value["type"].startswith("error") or None)
    return None


def _langchain_message(value: dict[str, Json]) -> Unwrapped | None:
    message = value.get("kwargs") or value.get("data") or value
    if isinstance(message, dict) and message.keys() >= {"content", "tool_call_id"}:
        return Unwrapped(message["content"], message.get("status") == "error" or None)
    return None


# Each returns None unless the object is surely its envelope, since a tool's own reply may have similar keys.
_ENVELOPES: list[Callable[[dict[str, Json]], Unwrapped | None]] = [_vercel_output, _langchain_message]


def unwrap_result(result: Json) -> Unwrapped:
    """Returns what the tool answered. A result that is in no known envelope is returned as it is."""
    value = decoded(result)
    if isinstance(value, dict):
        for envelope in _ENVELOPES:
            if outer := envelope(value):
                inner = unwrap_result(outer.content)
                is_error = outer.is_error or inner.is_error or (inner.is_error if outer.is_error is None else False)
                return Unwrapped(inner.content, is_error, inner.structured or outer.structured)
    return Unwrapped(result)
