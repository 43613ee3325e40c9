"""Converts between a reply's text and its value, and finds the wording that replies share."""

import ast
import json
import re
from dataclasses import replace

from nextstate.core.mcp import with_blocks
from nextstate.core.types import Json, Observation
from nextstate.core.values import MAX_NESTING, canonical, leaves, looks_like_error, parse_or_text, too_deep

_STYLES = ["json", "compact", "indent 2", "indent 4", "indent 1"]
_DATA = re.compile(r"[\w#@.+-]*\d[\w@-]*")


def value_of(reply: Observation, style: str) -> Json:
    """Returns what rules see of a reply. In the style `parts`, that has `text` or `blocks`, and `structured`."""
    if "parts" not in style or reply.is_error:
        return parse_reply(reply.text, style)
    value = {"text": parse_reply(reply.text, style)} if reply.blocks is None else {"blocks": reply.blocks}
    if reply.structured is not None:
        value["structured"] = reply.structured
    return value


def observation_of(value: Json, style: str, *, is_error: bool = False) -> Observation:
    """The inverse of `value_of`."""
    if "parts" in style and not is_error and isinstance(value, dict):
        if value.keys() - {"structured"} == {"text"}:
            return Observation(write_reply(value["text"], style), value.get("structured"))
        if value.keys() - {"structured"} == {"blocks"} and _are_objects(value["blocks"]):
            return with_blocks(value["blocks"], value.get("structured"))
    return Observation(write_reply(value, style), is_error=is_error)


def _are_objects(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def separated(reply: Observation, style: str) -> Observation:
    """Returns the reply with a content block for each item, if its text is a list in the style `blocks`."""
    items = _blocks(reply.text) if "blocks" in style else None
    if items is None or len(items) == 1:
        return replace(reply, blocks=None)
    return replace(reply, blocks=[{"type": "text", "text": write_reply([item], style)} for item in items])


def same_blocks(left: Observation, right: Observation) -> bool:
    """Compares the content blocks. Texts that are JSON are compared as JSON."""

    def parsed(reply: Observation) -> Json:
        if reply.blocks is None:
            return None
        return [block | {"text": parse_or_text(block.get("text", ""))} for block in reply.blocks]

    return canonical(parsed(left)) == canonical(parsed(right))


def parse_reply(text: str, style: str = "") -> Json:
    """Objects, lists and numbers become values. Everything else stays text."""
    if "blocks" in style and not looks_like_error(text) and (blocks := _blocks(text)) is not None:
        return blocks
    value = parse_or_text(text)
    if value is text and text[:1] in ("{", "[") and len(text) < 2**20:
        try:
            value = json.loads(json.dumps(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text
    if isinstance(value, dict | list):
        is_too_deep = text.count("[") + text.count("{") > MAX_NESTING and too_deep(value)
        return text if is_too_deep else value
    return value if not isinstance(value, str) and json.dumps(value) == text else text


def _blocks(text: str) -> list[Json] | None:
    """Parses a list that was sent as one text block for each element, as many MCP servers do."""
    values = []
    position = 0
    try:
        while position < len(text):
            value, end = json.JSONDecoder().raw_decode(text, position)
            values.append(value)
            position = end + 1
    except (ValueError, RecursionError):
        return None
    return values if all(isinstance(value, dict) for value in values) and not too_deep(values) else None


def write_reply(value: Json, style: str) -> str:
    if isinstance(value, str):
        return value
    words = style.split()
    if "blocks" in words and isinstance(value, list):
        return "\n".join(write_reply(item, style.replace("blocks", "")) for item in value)
    if "python" in words:
        return repr(value)
    indent = next((min(int(word), 8) for word in words if word.isdecimal()), None)
    separators = (",", ":") if "compact" in words else None
    return json.dumps(value, indent=indent, separators=separators, ensure_ascii="ascii" in words)


def style_of(texts: list[str]) -> str:
    """Returns the style that reproduces the most of these replies exactly."""
    block_counts = {len(blocks) for blocks in map(_blocks, texts) if blocks is not None}
    suffix = " blocks" if max(block_counts, default=0) > 1 or block_counts == {0, 1} else ""
    parsed = [(parse_reply(text, suffix), text) for text in texts[:200]]
    structured = [(value, text) for value, text in parsed if not isinstance(value, str)]
    if not structured:
        return "text"
    styles = [*_STYLES, *(f"{style} ascii" for style in _STYLES), "python"]

    def matches(style: str) -> int:
        return sum(write_reply(value, style + suffix) == text for value, text in structured)

    return max(styles, key=matches) + suffix


def wording(text: str, arguments: Json) -> str:
    """Returns the text with the call's own values, numbers and ids blanked, so that similar replies are equal."""
    values = {str(value) for value in leaves(arguments) if isinstance(value, str) and len(value) > 1}
    text = text[:1000]
    for value in sorted(values, key=lambda value: (-len(value), value)):
        if value in text:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "*", text)
    return _DATA.sub("*", text)
