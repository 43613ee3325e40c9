"""`world.yaml` for the tool domain: what was learned about each tool, for the user to correct."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Literal, Self

import pydantic

from nextstate.core.errors import suggest
from nextstate.core.files import LocatedError, Location, Settings
from nextstate.core.types import Action, Effect, Json, Observation, Tool
from nextstate.domains.base import JsonSchema, ToolSpec, WorldSpec
from nextstate.domains.mcp.replies import parse_reply, value_of, wording
from nextstate.rules.expressions import expression
from nextstate.rules.inspection import collection_looked_up, does_arithmetic
from nextstate.state.collection import Collection
from nextstate.state.exports import fit_export
from nextstate.state.store import Export


def _parsed(source: Json) -> str:
    text = source if isinstance(source, str) else repr(source)
    expression(text)
    return text


Source = Annotated[str, pydantic.BeforeValidator(_parsed)]
BUILT_IN_NAMES = frozenset({"args", "item", "row", "after", "new_id", "reply", "reply_text", "now", "fresh", "last"})


class View(Settings):
    """A place in a reply that shows a record, or a list of them."""

    collection: str
    at: list[str] = []
    """The keys that lead there from the top of the reply."""
    fields: list[str] | None = None
    """Which fields are shown, if not all."""
    bare: bool = False
    """The reply is the value of the one field, with no object around it."""
    many: bool = False
    where: list[Source] | None = None
    """Conditions on `row`. One that names an argument which the call left out is skipped."""
    order: Source | None = None
    descending: bool | Source = False
    start: Source | None = None
    size: Source | None = None


class RefusalRule(Settings):
    """A way in which a call is refused, changing nothing."""

    when: Source | None = None
    """Left out where the recordings do not show the cause. Code then never answers with success."""
    reply: Source | None = None
    example: str = ""
    is_error: bool = True
    doubts: list[Source] = []
    """Conditions of other refusals. No recording shows which comes first where one of them holds too."""

    @property
    def quiet(self) -> bool:
        """Whether this is no failure, but a call that has nothing to do, such as creating what is already there."""
        return not self.is_error and not self.example


class Change(Settings):
    collection: str
    record: str | None = None
    """A name from `records`. Without it, `forget` applies to the whole collection."""
    create: bool = False
    delete: bool = False
    set: dict[str, Source] = {}
    forget: list[str] = []


class Creation(Settings):
    """The tool makes a record whose id the system chooses."""

    collection: str
    id_at: list[str] | None = None
    """Where the reply gives the id, if it does."""


class ToolRules(Settings):
    effect: Literal["read", "write"]
    volatile: bool = False
    """Replies differ from run to run in the same state, so a recorded one is only an example."""
    unreliable: bool = False
    """Replies change by themselves, or held-out ones came out wrong. Neither rules nor recordings answer."""
    arguments: list[str] | None = None
    """The arguments that the rules account for. Code leaves a call with any other alone."""
    each: Source | None = None
    """A list in the arguments. The rules then run once for each `item`."""
    creates: Creation | None = None
    records: dict[str, Source] = {}
    let: dict[str, Source] = {}
    shows: dict[str, View] = {}
    fails: list[RefusalRule] = []
    doubts: list[Source] = []
    """States and arguments unlike any in which the tool was seen to succeed."""
    changes: list[Change] | None = None
    """Left out, a write may change anything."""
    reply: Source | None = None
    structured: Source | None = None
    spares: list[str] = []
    """Tools whose replies this write never changes."""
    spares_unless_linked: list[str] = []
    """Tools whose replies it changes only where their arguments name something that it mentions."""
    style: str = "text"
    """How replies are written: `text`, `json`, `compact`, `python` or `indent N`, then any of `ascii`, `blocks`,
    `separate` and `parts`."""
    reply_schema: JsonSchema | None = None
    inferred: bool = False
    """The input schema was inferred from calls, not declared."""


class McpTool(ToolSpec, ToolRules):
    def parse(self, text: str) -> Json:
        return parse_reply(text, self.style)

    def value_of(self, reply: Observation) -> Json:
        return value_of(reply, self.style)

    @property
    def has_structured_part(self) -> bool:
        """Whether the structured content is a part of every reply, and does not follow from the text."""
        return "parts" in self.style and "structured" in (self.reply_schema or {}).get("required", ())

    @property
    def is_understood(self) -> bool:
        """Whether this is a write of which at least one effect is known."""
        return any(change.set or change.create or change.delete for change in self.changes or ())

    def sources(self) -> Iterator[tuple[Location, str | None]]:
        """Yields every expression, with its location in the tool's part of `world.yaml`."""
        for name in ("each", "reply", "structured"):
            yield (name,), getattr(self, name)
        for section in ("records", "let"):
            for name, source in getattr(self, section).items():
                yield (section, name), source
        for number, source in enumerate(self.doubts):
            yield ("doubts", number), source
        for number, case in enumerate(self.fails):
            yield ("fails", number, "when"), case.when
            yield ("fails", number, "reply"), case.reply
            for doubt_number, source in enumerate(case.doubts):
                yield ("fails", number, "doubts", doubt_number), source
        for number, change in enumerate(self.changes or []):
            yield ("changes", number, "record"), change.record
            for name, source in change.set.items():
                yield ("changes", number, "set", name), source
        for name, view in self.shows.items():
            for part in ("order", "start", "size"):
                yield ("shows", name, part), getattr(view, part)
            if isinstance(view.descending, str):
                yield ("shows", name, "descending"), view.descending
            for number, source in enumerate(view.where or []):
                yield ("shows", name, "where", number), source


NEEDS_A_SNAPSHOT = "a snapshot"


class McpSpec(WorldSpec):
    passing_errors: list[str] = []
    """Wordings of errors that say nothing about the state. `*` stands for any number or argument."""
    protocol_errors: dict[str, int] = {}
    """Wordings of the errors that a server sends as JSON-RPC errors, each with its code.
    `TOOL: WORDING` holds for that tool alone."""
    may_lack_tools: bool = False
    """The logs are so few or so varied that the real system may well have tools that they do not show."""
    shown_columns: list[str] = []
    """`table.column`, with `*` as a wildcard: what a model may see of the export, though no reply shows it."""
    sql: dict[str, str] = {}
    """The statements that define each table of an SQLite snapshot, for the author of the program."""
    collections: dict[str, Collection] = {}
    tools: Mapping[str, McpTool] = {}

    def action_space(self) -> list[Tool]:
        """Drops an output schema where there is no structured content, because clients would refuse the replies."""
        offered = []
        for tool in super().action_space():
            rules = self.tools[tool.name]
            offered.append(tool if rules.structured or rules.has_structured_part else replace(tool, output_schema=None))
        return offered

    def error_code(self, action: Action, text: str) -> int | None:
        """Returns the JSON-RPC code of an error with this text, or None if the server sends it as a result."""
        if not self.protocol_errors:
            return None
        words = wording(text, action.arguments)
        return self.protocol_errors.get(f"{action.name}: {words}", self.protocol_errors.get(words))

    def effect_of(self, action: Action) -> Effect:
        tool = self.tools.get(action.name)
        if tool is None:
            return "write"
        if tool.effect == "read":
            return "read"
        if (tool.annotations or {}).get("idempotentHint") is True:
            return "idempotent"
        if tool.creates or not tool.changes:
            return "write"
        deletes = any(change.delete and change.record for change in tool.changes)
        if deletes or all(_only_sets_given_values(change, tool) for change in tool.changes):
            return "idempotent"
        return "write"

    def fit(self, state: Mapping[str, Json]) -> tuple[Export, dict[str, Collection]]:
        """Returns an export's rows by collection and key, and the collections with any new tables added."""
        return fit_export(state, self.collections)

    def unused(self, state: Mapping[str, Json]) -> list[str]:
        return [name for name in self.fit(state)[1] if name not in self.collections]

    def advice(self, name: str, calls: int, *, has_state: bool) -> str:
        tool = self.tools[name]
        unexplained = any(case.when is None for case in tool.fails) or any(
            change.forget for change in tool.changes or [] if change.record in tool.shows
        )
        if calls < 10:
            return "more logs"
        if not has_state and (tool.records or tool.shows) and (tool.effect == "read" or not unexplained):
            return NEEDS_A_SNAPSHOT
        return "a program"

    @pydantic.model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name, collection in self.collections.items():
            for field in (*collection.key, *collection.links, *collection.volatile, *collection.null_at_first):
                _require(field, collection.fields, "field", ["collections", name])
            for field, link in collection.links.items():
                _require(link.to, self.collections, "collection", ["collections", name, "links", field])
        for name, tool in self.tools.items():
            try:
                self._check_tool(tool)
            except LocatedError as error:
                raise LocatedError(["tools", name, *error.location], str(error)) from None
        return self

    def _check_tool(self, tool: McpTool) -> None:
        for section in ("spares", "spares_unless_linked"):
            for name in getattr(tool, section):
                _require(name, self.tools, "tool", [section])
        if tool.creates:
            _require(tool.creates.collection, self.collections, "collection", ["creates", "collection"])
        for name, view in tool.shows.items():
            self._check_fields(view.collection, ["shows", name], {"fields": view.fields or []})
        for number, change in enumerate(tool.changes or []):
            self._check_fields(change.collection, ["changes", number], {"set": change.set, "forget": change.forget})
        for location, source in tool.sources():
            if source:
                self._check_expression(tool, source, location)

    def _check_fields(self, collection: str, location: Location, sections: Mapping[str, Iterable[str]]) -> None:
        _require(collection, self.collections, "collection", [*location, "collection"])
        for section, fields in sections.items():
            for field in fields:
                _require(field, self.collections[collection].everything(), "field", [*location, section, field])

    def _check_expression(self, tool: McpTool, source: str, location: Location) -> None:
        names = {*BUILT_IN_NAMES, *self.collections, *tool.records, *tool.let, *tool.shows}
        for name in expression(source).names:
            _require(name, names, "record, collection or value", location, " Put text in quotes.")
        arguments = [*tool.input_schema.get("properties", ()), *(tool.arguments or ())]
        for owner, name in expression(source).parts:
            collection = self.collections.get(collection_looked_up(tool.records.get(owner, "None")) or owner)
            if collection and (owner in tool.records or not collection.key):
                _require(name, collection.fields, "field", location)
            # A schema need not list every argument, so only a near miss is taken for a typo.
            elif owner == "args" and difflib.get_close_matches(name, arguments, cutoff=0.8):
                _require(name, arguments, "argument", location)


def _only_sets_given_values(change: Change, tool: McpTool) -> bool:
    if change.create or change.forget:
        return False
    given = {"args", "item", *tool.records}
    return not any(does_arithmetic(source) or expression(source).names - given for source in change.set.values())


def _require(name: str, known: Json, noun: str, location: Location, hint: str = "") -> None:
    if name not in known:
        raise LocatedError(location, f'there is no {noun} named "{name}". {suggest(name, known)}{hint}')
