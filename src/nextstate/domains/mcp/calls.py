"""What the recordings show about whole calls, apart from any record.

`call_key` finds the same call after the same relevant writes. `History` finds a recording that the episode has repeated
call for call. `Validator` finds the error that a malformed call gets.
"""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from nextstate.core.errors import suggest
from nextstate.core.mcp import are_apart, is_tool, server_of
from nextstate.core.schemas import SchemaChecker
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, digest, failed, leaves
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.rules.expressions import expression
from nextstate.state.facts import RecordedFacts

_HISTORY_TOPIC = "history"
_INVALID_TOPIC = "invalid"
_SIMILARITY_OF_A_TYPO = 0.85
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


def _relevant_writes(
    writes: tuple[PastWrite, ...], tools: Mapping[str, McpTool], tool: str, subject: frozenset[str]
) -> list[PastWrite]:
    """Returns the earlier writes that may have changed the reply of a call to `tool` about `subject`."""
    # A long episode has many writes by few tools, so each tool is looked at only once.
    harmless, harmless_unless_linked = set(), set()
    for name in {write.tool for write in writes}:
        writer = tools.get(name, UNDECLARED)
        if tool in writer.spares or are_apart(server_of(name), server_of(tool)):
            harmless.add(name)
        elif tool in writer.spares_unless_linked and subject:
            harmless_unless_linked.add(name)
    relevant = []
    for write in writes:
        if write.tool in harmless_unless_linked:
            if write.mentions is None or not subject.isdisjoint(write.mentions):
                relevant.append(write)
        elif write.tool not in harmless:
            relevant.append(write)
    return relevant


def subject_of(tool: McpTool, arguments: dict[str, Json]) -> frozenset[str]:
    """The values that say what a call is about: the keys of its records, or else all of its arguments."""
    naming = {name for source in tool.records.values() for name in expression(source).arguments}
    return names_in([value for name, value in arguments.items() if name in naming or not naming])


def call_key(tool: str, arguments: Json, writes: tuple[PastWrite, ...], tools: Mapping[str, McpTool]) -> str:
    """Returns a key that two calls share if they have the same arguments and follow the same relevant writes."""
    subject = subject_of(tools.get(tool, UNDECLARED), arguments) if writes else frozenset()
    relevant = _relevant_writes(writes, tools, tool, subject)
    return digest(canonical(arguments), [write.identity for write in relevant])


def call_topic(tool: str) -> str:
    return f"call {tool}"


def reply_as_facts(reply: Observation) -> dict[str, Json]:
    return {"text": reply.text, "is_error": reply.is_error, "parts": [reply.structured, reply.blocks]}


def recalled_reply(values: Mapping[str, Json], tool: McpTool) -> Observation | None:
    """The inverse of `reply_as_facts`. Returns None if a value is missing, because the recordings disagree on it."""
    if "text" not in values or ("parts" not in values and "parts" in tool.style):
        return None
    structured, blocks = values.get("parts", (None, None))
    return Observation(values["text"], structured, values.get("is_error", False), "recording", blocks=blocks)


@dataclass(frozen=True, slots=True)
class History:
    """For each server, a digest of all of an episode's calls and replies so far."""

    digests: Mapping[str, str | None] = field(default_factory=dict)
    """None once the calls are known to differ from every recording."""
    is_by_server: bool = False

    def _server(self, action: Action) -> str:
        return server_of(action.name) if self.is_by_server else ""

    def _key(self, action: Action) -> str:
        return digest(self.digests.get(self._server(action), ""), action.name, canonical(action.arguments))

    def has_diverged(self, action: Action) -> bool:
        return self.digests.get(self._server(action), "") is None

    def diverged(self, action: Action) -> Self:
        return replace(self, digests={**self.digests, self._server(action): None})

    def recorded_reply(self, action: Action, tool: McpTool, recorded_facts: RecordedFacts) -> Observation | None:
        values = recorded_facts.fork().recall(_HISTORY_TOPIC, self._key(action))
        return recalled_reply(values, tool)

    def witness(self, action: Action, reply: Observation, recorded_facts: RecordedFacts) -> None:
        recorded_facts.witness(_HISTORY_TOPIC, self._key(action), reply_as_facts(reply), narrows=False)

    def is_recorded(self, action: Action, recorded_facts: RecordedFacts) -> bool:
        return bool(recorded_facts.index.versions(_HISTORY_TOPIC, self._key(action)))

    def after(self, action: Action, reply: Observation) -> Self:
        return replace(self, digests={**self.digests, self._server(action): digest(self._key(action), reply.text)})


class Validator:
    def __init__(self, spec: McpSpec, programmed: Collection[str]) -> None:
        """For a `programmed` tool, the function's signature is a better guide than a schema inferred from calls."""
        self._spec = spec
        self._programmed = programmed
        self._checkers = {name: SchemaChecker(tool.input_schema) for name, tool in spec.tools.items()}

    def unknown_tool(self, name: str, *, is_scoring: bool) -> Observation | None:
        """Returns the error for an unknown tool, or None if the real system may have tools that no log showed."""
        tools = self._spec.tools
        if is_scoring and any(tool.inferred for tool in tools.values()):
            return None
        if self._spec.may_lack_tools and not difflib.get_close_matches(name, tools, cutoff=_SIMILARITY_OF_A_TYPO):
            return None
        hint = suggest(name, filter(is_tool, tools))
        return Observation(f'Error: unknown tool "{name}". {hint}', is_error=True, source="code")

    def invalid_arguments(
        self, action: Action, recorded_facts: RecordedFacts, *, is_scoring: bool
    ) -> Observation | None:
        if not self.breaks_schema(action):
            return None
        recorded = recorded_facts.fork().recall(_INVALID_TOPIC, self._violation(action) or "")
        if recorded.get("accepted"):
            return None
        # A schema that was inferred from calls may be too strict.
        if self._spec.tools[action.name].inferred and (is_scoring or not (recorded or self._names_no_record(action))):
            return None
        text = f"Error: invalid arguments for {action.name}: {self._checkers[action.name].problem(action.arguments)}"
        return Observation(recorded.get("text", text), is_error=recorded.get("is_error", True), source="code")

    def breaks_schema(self, action: Action) -> bool:
        tool = self._spec.tools.get(action.name, UNDECLARED)
        if action.name in self._programmed and (tool.inferred or tool.http):
            return False
        return self._violation(action) is not None

    def note(self, action: Action, observation: Observation, recorded_facts: RecordedFacts) -> None:
        """Notes what a real reply shows the system to do with arguments that break the schema in this way."""
        if observation.source != "real" or (violation := self._violation(action)) is None:
            return
        values: dict[str, Json] = {"accepted": True}
        if failed(observation):
            if any(value in observation.text for value in names_in(action.arguments)):
                return
            values = {"text": observation.text, "is_error": observation.is_error}
        recorded_facts.witness(_INVALID_TOPIC, violation, values, narrows=False)

    def _violation(self, action: Action) -> str | None:
        """Returns a key for the way in which the arguments break the schema, apart from their values."""
        checker = self._checkers.get(action.name)
        found = checker.violation(action.arguments) if checker else None
        return digest(action.name, found.rule) if found else None

    def _names_no_record(self, action: Action) -> bool:
        """Whether the call leaves out the key of the record that the tool is about."""
        tool = self._spec.tools[action.name]
        if not tool.records or (tool.effect == "read" and any(view.many for view in tool.shows.values())):
            return False
        return not expression(next(iter(tool.records.values()))).arguments <= action.arguments.keys()
