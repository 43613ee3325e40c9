"""Whole calls as facts: the same call, after the same writes that bear on it, gets the same reply."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from nextstate.core.times import mask_times
from nextstate.core.types import Json
from nextstate.core.values import canonical, digest, leaves
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import expression

_ID_IN_TEXT = re.compile(r"[\w-]*\d[\w-]*")
UNDECLARED = McpTool(effect="write", inferred=True)
"""Stands in for a tool that the world does not know: a write that may change anything."""


class PastWrite(NamedTuple):
    tool: str
    identity: str
    mentions: frozenset[str] | None
    """None where the write may concern records that it does not name."""


def names_in(*values: Json) -> frozenset[str]:
    """The texts and whole numbers in these values, and the ids that stand inside short texts."""
    names = {str(leaf) for leaf in leaves(values) if isinstance(leaf, str) or type(leaf) is int}
    return frozenset(names.union(*(_ID_IN_TEXT.findall(name) for name in names if " " in name and len(name) < 300)))


def make_write(tool: str, arguments: Json, reply: Json, *related: Json) -> PastWrite:
    identity = digest(tool, canonical(arguments), mask_times(canonical(reply)))
    return PastWrite(tool, identity, names_in(arguments, reply, *related))


def bears_on(write: PastWrite, writer: McpTool, tool: str, subject: frozenset[str]) -> bool:
    if tool in writer.spares:
        return False
    if tool not in writer.spares_unless_linked or not subject or write.mentions is None:
        return True
    return not subject.isdisjoint(write.mentions)


def subject_of(tool: McpTool, arguments: dict[str, Json]) -> frozenset[str]:
    """The values that say what a call is about: the keys of its records, or else all of its arguments."""
    naming = {name for source in tool.records.values() for name in expression(source).arguments}
    return names_in([value for name, value in arguments.items() if name in naming or not naming])


def call_key(tool: str, arguments: Json, writes: tuple[PastWrite, ...], tools: Mapping[str, McpTool]) -> str:
    subject = subject_of(tools.get(tool, UNDECLARED), arguments) if writes else frozenset()
    context = [w.identity for w in writes if bears_on(w, tools.get(w.tool, UNDECLARED), tool, subject)]
    return digest(canonical(arguments), context)


def call_topic(tool: str) -> str:
    return f"call {tool}"
