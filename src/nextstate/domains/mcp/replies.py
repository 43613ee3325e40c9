"""Between a reply's text and its value, and the wording that replies share."""

import ast
import json
import re

from nextstate.core.types import Json
from nextstate.core.values import MAX_NESTING, leaves, parse_or_text, reads_as_error, too_deep

_STYLES = ["json", "compact", "indent 2", "indent 4", "indent 1"]
_DATA = re.compile(r"[\w#@.+-]*\d[\w@-]*")


def parse_reply(text: str, style: str = "") -> Json:
    """Objects, lists and numbers become values. Everything else stays text."""
    if "blocks" in style and not reads_as_error(text) and (blocks := _blocks(text)) is not None:
        return blocks
    value = parse_or_text(text)
    if value is text and text[:1] in ("{", "[") and len(text) < 2**20:
        try:
            value = json.loads(json.dumps(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text
    if isinstance(value, dict | list):
        return text if text.count("[") + text.count("{") > MAX_NESTING and too_deep(value) else value
    return value if not isinstance(value, str) and json.dumps(value) == text else text


def _blocks(text: str) -> list[Json] | None:
    """Many MCP servers send a list as one text block for each element."""
    values, at = [], 0
    try:
        while at < len(text):
            value, end = json.JSONDecoder().raw_decode(text, at)
            values.append(value)
            at = end + 1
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
    """The style that writes the most of these replies back to the letter."""
    lengths = {len(blocks) for text in texts if (blocks := _blocks(text)) is not None}
    joined = " blocks" if max(lengths, default=0) > 1 or lengths == {0, 1} else ""
    pairs = [(value, text) for text in texts[:200] if not isinstance(value := parse_reply(text, joined), str)]
    styles = [style + joined for style in (*_STYLES, *(f"{style} ascii" for style in _STYLES), "python")]
    return max(styles, key=lambda style: sum(write_reply(v, style) == text for v, text in pairs)) if pairs else "text"


def wording(text: str, arguments: Json) -> str:
    """The text with the call's own values, numbers and ids blanked, so that like replies are equal."""
    values = {str(value) for value in leaves(arguments) if isinstance(value, str) and len(value) > 1}
    text = text[:1000]
    for value in sorted(values, key=lambda value: (-len(value), value)):
        if value in text:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "*", text)
    return _DATA.sub("*", text)
