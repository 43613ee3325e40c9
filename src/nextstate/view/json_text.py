"""Indents JSON without parsing its numbers and keys, which would turn 10.50 into 10.5 and drop a repeated key."""

import json
import re

from nextstate.core.values import parse_or_text, too_deep

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')


def indented_as_written(text: str) -> str:
    """The text must be valid JSON."""
    parts = []
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("{", "["):
            depth += 1
            parts.append(f"{token}\n{'  ' * depth}")
        elif token == ",":
            parts.append(f",\n{'  ' * depth}")
        elif token == ":":
            parts.append(": ")
        elif token in ("}", "]"):
            depth -= 1
            parts.append(f"\n{'  ' * depth}{token}")
        elif token.startswith('"'):
            parts.append(json.dumps(json.loads(token), ensure_ascii=False))
        else:
            parts.append("".join(token.split()))  # An empty list or object may have space inside.
    return "".join(parts)


def is_changed_by_parsing(text: str) -> bool:
    value = parse_or_text(text)
    if not isinstance(value, dict | list) or too_deep(value):
        return False
    return indented_as_written(text) != json.dumps(value, indent=2, ensure_ascii=False)
