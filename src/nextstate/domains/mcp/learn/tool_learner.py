"""One round of learning for one tool: its queries or changes, its reply, and its refusals."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nextstate.core.types import Json
from nextstate.core.values import is_number, is_prose, leaves
from nextstate.domains.mcp.learn.bindings import Binder, Binding
from nextstate.domains.mcp.learn.changes import ChangeEvidence, guess_changes, learn_change
from nextstate.domains.mcp.learn.doubts import DoubtSearch
from nextstate.domains.mcp.learn.expression_search import ExpressionSearch
from nextstate.domains.mcp.learn.http_replies import explain_http_part
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection, identifier
from nextstate.domains.mcp.learn.queries import learn_query, related_conditions
from nextstate.domains.mcp.learn.recorded_calls import all_names, count_distinct
from nextstate.domains.mcp.learn.refusals import CollectionField, RefusalSearch
from nextstate.domains.mcp.learn.replay import Replay, ReplayedTurn, ScopedTurn
from nextstate.domains.mcp.learn.terms import ObservedValue, Terms, terms_for
from nextstate.domains.mcp.rules import Scope, items_of, unaccounted
from nextstate.domains.mcp.spec import Change, McpTool, View
from nextstate.rules.expressions import access, expression
from nextstate.rules.inspection import calls, has_comprehension, is_amount, is_label
from nextstate.state.collection import LEFT_OUT
from nextstate.state.records import Undetermined

# Rules are searched for on this many calls, and then checked against all of them.
_MAX_CALLS = 250
_OBSERVATIONS_TO_SHOW_NO_CHANGE = 5
_REPLIES_TO_TRUST_PROSE = 4
_CALLS_TO_TRUST_A_NOTE = 3


class ToolLearner:
    """Writes what it learns into `tool`. Every tool's `learn_effects` runs before any tool's `learn_refusals`."""

    def __init__(
        self, name: str, tool: McpTool, binder: Binder, collections: list[LearnedCollection], replay: Replay
    ) -> None:
        self._tool = tool
        self._binder = binder
        self._collections = collections
        self._replay = replay
        turns = [turn for turn in replay.by_tool[name] if not turn.call.malformed]
        self._ok_turns = [turn for turn in turns if turn.call.ok][:_MAX_CALLS]
        failures = [turn for turn in turns if not turn.call.ok][:_MAX_CALLS]
        # A write that usually answers with what it did, and now with an empty list, has refused without an error.
        reports_items = tool.effect == "write" and any(turn.call.reply for turn in self._ok_turns)
        no_ops = [turn for turn in self._ok_turns if reports_items and turn.call.reply == []]
        self._refused: list[ScopedTurn] = []
        for turn in failures + no_ops:
            scopes = _item_scopes(turn)
            if len(scopes) == 1:  # In a longer batch, there is no telling which item was refused.
                self._refused.append((turn, scopes[0]))
        self._worked: list[ScopedTurn] = []
        for turn in self._ok_turns:
            if turn not in no_ops and _answers_every_item(turn):
                self._worked += [(turn, scope) for scope in _item_scopes(turn)]
        self._arguments = all_names(turn.call.args for turn in self._ok_turns)
        self._search = ExpressionSearch(self._find_terms(turns[:_MAX_CALLS]))
        self._spent: list[str] = []
        """The amounts that the tool lowers, where it is not understood by how much."""

    def _find_terms(self, turns: list[ReplayedTurn]) -> Terms:
        tool = self._tool
        usable = {*self._arguments, *tool.input_schema.get("properties", ())}
        arguments = [{name: value for name, value in turn.call.args.items() if name in usable} for turn in turns]
        items = [scope.item for _, scope in self._worked + self._refused] if tool.each else []
        terms = terms_for(arguments, items, self._binder.bindings, self._collections)
        terms.given = [term for term in terms.given if term != tool.each]
        # A write that concerns no record, such as a login, may leave its arguments in the session.
        for name, other in self._replay.spec.tools.items():
            if other.effect == "write" and not other.records:
                last_call = access("last", name)
                terms.earlier += [access(last_call, arg) for arg in other.arguments or () if "." not in arg]
        return terms

    def learn_effects(self) -> None:
        """Learns what a successful call does and answers."""
        tool = self._tool
        tool.arguments = self._arguments
        tool.let = {}
        if tool.effect == "write":
            self._learn_changes()
        else:
            self._learn_queries()
        replies = [ObservedValue(scope.but(after=turn.after), _reply_to(turn, scope)) for turn, scope in self._worked]
        tool.reply = _ReplySearch(tool, self._binder.bindings, self._search).learn(replies)

    def learn_refusals(self, status_fields: set[CollectionField], argument_fields: set[CollectionField]) -> None:
        """Takes what the methods with the arguments' names return, joined over all tools."""
        worked = [scope for _, scope in self._worked]
        if self._tool.effect == "read":
            # A list may be known only once its own reply has shown it.
            worked = [scope.but(after=turn.after) for turn, scope in self._worked]
        refused = [(turn, scope) for turn, scope in self._refused if not (self._ok_turns and unaccounted(scope))]
        refusals = RefusalSearch(self._binder.bindings, self._collections, self._search, status_fields, worked)
        self._tool.fails = refusals.learn(refused)
        self._tool.doubts = DoubtSearch(self._tool, refusals, argument_fields, self._spent).find()

    def status_fields(self) -> set[CollectionField]:
        """Returns the fields that this tool moves to a fixed label."""
        edits = [change for change in self._tool.changes or [] if not change.create]
        return {(edit.collection, field) for edit in edits for field, new in edit.set.items() if is_label(new)}

    def argument_fields(self) -> set[CollectionField]:
        """Returns the fields that this tool fills from its arguments."""
        fields = set()
        for change in self._tool.changes or []:
            fields |= {(change.collection, field) for field, new in change.set.items() if expression(new).arguments}
        return fields

    def _learn_queries(self) -> None:
        tool = self._tool
        collections = {collection.name: collection for collection in self._collections}
        lists: dict[str, tuple[View, LearnedCollection]] = {}
        for name, view in tool.shows.items():
            if view.many:
                collection = collections[view.collection]
                related = related_conditions(collection, lists)
                tool.shows[name] = learn_query(name, view, collection, self._ok_turns, related)
                self._filter_by_unrecorded_fields(tool.shows[name], collection)
                lists[name] = tool.shows[name], collection
        if lists:
            used: set[str] = set()
            for view, _ in lists.values():
                for source in (*(view.where or ()), view.size, view.start, view.order, view.descending):
                    if isinstance(source, str):
                        used |= expression(source).arguments
            tool.arguments = sorted(used)

    def _filter_by_unrecorded_fields(self, view: View, collection: LearnedCollection) -> None:
        """If an argument filters by the field of its name, adds such filters for the other declared arguments."""
        fields = collection.spec.fields
        declared = [name for name in self._tool.input_schema.get("properties", ()) if name in fields]
        filters = {name: f"{access('row', name)} == {access('args', name)}" for name in declared}
        if view.where and set(filters.values()) & set(view.where):
            # Text is left out, since it may be matched in part, or whatever its case.
            exact = [name for name in declared if fields[name] in ("integer", "boolean")]
            view.where += [filters[name] for name in exact if name not in self._arguments]

    def _learn_changes(self) -> None:
        tool = self._tool
        evidence = [ChangeEvidence(binding, self._worked, self._replay) for binding in self._binder.bindings]
        if not tool.shows:
            self._name_amounts_in_replies()
        # An amount that one field is worked out from may explain the next, so this runs until none is new.
        for _ in range(4):
            changes = list(filter(None, (learn_change(item, self._search, self._arguments) for item in evidence)))
            if not self._name_an_amount_in(changes):
                break
        # A write does something. If a few observations found nothing, it is likelier that they missed it.
        found_an_effect = any(change.set or change.create or change.delete for change in changes)
        if not found_an_effect and sum(item.times_observed() for item in evidence) < _OBSERVATIONS_TO_SHOW_NO_CHANGE:
            changes = guess_changes(self._binder.bindings)
        invalidations = [change for change in tool.changes or [] if change.record is None]
        changes = invalidations + changes
        tool.changes = changes
        tool.arguments = [*self._arguments, *self._nested_arguments(changes)]
        self._spent = self._spent_amounts(evidence, changes)
        self._set_unrecorded_fields(changes)
        # Deleting a record may also delete or change those that refer to it.
        deleted = {change.record for change in changes if change.delete}
        for binding in list(self._binder.bindings):
            if binding.name in deleted and binding.role == "named":
                changes += guess_changes(self._binder.bind_referrers(binding))

    def _name_amounts_in_replies(self) -> None:
        replies = [(scope, turn.call.reply) for turn, scope in self._worked if isinstance(turn.call.reply, dict)]
        if not replies:
            return
        for name in replies[0][1]:
            samples = [ObservedValue(scope, reply.get(name)) for scope, reply in replies]
            if all(is_number(sample.value) for sample in samples):
                self._name_amount(name, self._search.explain(samples))

    def _name_an_amount_in(self, changes: list[Change]) -> bool:
        """Names the first new amount that a field is set to, and returns whether there was one."""
        for change in changes:
            for field, source in change.set.items():
                if access(change.record or "row", field) not in source and self._name_amount(field, source):
                    return True
        return False

    def _name_amount(self, field: str, source: str | None) -> bool:
        """Puts an amount that is worked out in `let`, as a term for other rules. Returns whether it is new."""
        tool = self._tool
        if not source or source in tool.let.values() or not is_amount(source):
            return False
        collection_names = [collection.name for collection in self._collections]
        name = identifier(field, [*tool.let, *tool.records, *tool.shows, *collection_names])
        tool.let[name] = source
        self._search.terms.stored.insert(0, name)
        return True

    def _nested_arguments(self, changes: list[Change]) -> list[str]:
        """Returns the recorded parts, such as `address.city`, of the object arguments that the changes look into."""
        sources = " ".join(source for change in changes for source in change.set.values())
        parts = []
        for turn in self._ok_turns:
            for name, value in turn.call.args.items():
                if isinstance(value, dict) and f"args.{name}." in sources:
                    parts += [f"{name}.{key}" for key in value]
        return list(dict.fromkeys(parts))

    def _spent_amounts(self, evidence: list[ChangeEvidence], changes: list[Change]) -> list[str]:
        forgotten = {(change.record, name) for change in changes for name in change.forget}
        takes_an_amount = any(is_number(value) for turn in self._ok_turns for value in turn.call.args.values())
        spent = []
        for item in evidence:
            binding = item.binding
            if takes_an_amount or binding.role != "named":
                for name in binding.collection.spec.fields:
                    if (binding.name, name) in forgotten and item.lowers(name):
                        spent.append(access(binding.name, name))
        return spent

    def _set_unrecorded_fields(self, changes: list[Change]) -> None:
        """If the tool only copies arguments to the fields of their names, makes it copy all its declared arguments."""
        tool = self._tool
        if tool.inferred or len(changes) != 1:
            return
        change = changes[0]
        named = {binding.name: binding for binding in self._binder.bindings if binding.role == "named"}
        if change.record not in named or change.forget or change.create or not change.set:
            return
        binding = named[change.record]
        required = tool.input_schema.get("required", ())
        fields = [name for name in tool.input_schema.get("properties", {}) if access("args", name) != binding.key]
        copies = {name: f"first({access('args', name)}, {access(binding.name, name)})" for name in fields}
        only_copies = all(new in (access("args", name), copies.get(name)) for name, new in change.set.items())
        if only_copies and all(name in binding.collection.spec.fields for name in fields):
            change.set |= {name: copies[name] for name in fields if name not in required}
            tool.arguments = list(dict.fromkeys([*(tool.arguments or ()), *fields]))
            self._search.terms.given += [access("args", name) for name in fields if name not in self._arguments]


def _item_scopes(turn: ReplayedTurn) -> list[Scope]:
    """Returns a scope for each item of a batch, or the call's one scope."""
    try:
        return [scope.but() for scope in items_of(turn.scope)]
    except Undetermined:
        return []


def _answers_every_item(turn: ReplayedTurn) -> bool:
    """Whether the reply skips no item of a batch. If it does, there is no telling which ones took effect."""
    reply = turn.call.reply
    return not turn.scope.tool.each or not isinstance(reply, list) or len(reply) == len(_item_scopes(turn))


def _reply_to(turn: ReplayedTurn, scope: Scope) -> Json:
    """Returns the reply, or the part of a batch's reply that belongs to the scope's item."""
    reply = turn.call.reply
    if not scope.tool.each or not isinstance(reply, list):
        return reply
    items = [other.item for other in _item_scopes(turn)]
    return [reply[items.index(scope.item)]]


# Replies


class _ReplySearch:
    """Learns how a successful reply is put together from records, lists and the call's own values."""

    def __init__(self, tool: McpTool, bindings: list[Binding], search: ExpressionSearch) -> None:
        self._tool = tool
        self._bindings = {binding.name: binding for binding in bindings}
        # An implicit record is only a copy of this read's reply, so it cannot be used to explain the reply.
        self._implicit = [
            binding.name
            for binding in bindings
            if binding.collection.implicit and binding.name in tool.shows and tool.effect == "read"
        ]
        stored = []
        for name, view in tool.shows.items():
            if view.where is not None:
                stored += _page_terms(name, view)
        stored += [term for term in search.terms.stored if expression(term).names.isdisjoint(self._implicit)]
        terms = replace(search.terms, stored=stored)
        self._search = replace(search, terms=terms, min_samples=1, allows_now=tool.effect == "write" or tool.volatile)

    def learn(self, samples: Sequence[ObservedValue]) -> str | None:
        tool = self._tool
        if not samples:
            return None
        if self._implicit and (derived := self._search.explain(samples)) and has_comprehension(derived):
            return derived
        source = self._part(samples, [])
        if source is None:
            return None
        if tool.effect == "write":
            return source if tool.shows or tool.is_understood or _takes_a_note(samples) else None
        if calls(source, "fresh") and not tool.shows:
            return None
        uses_state = bool(expression(source).names - {"args", "item"}) or calls(source, "now")
        values = [sample.value for sample in samples]
        is_a_calculation = all(map(is_number, values)) and count_distinct(values) > 3
        return source if uses_state or is_a_calculation else None

    def _part(self, samples: Sequence[ObservedValue], location: list[str]) -> str | None:
        """Explains the part of the reply at this location, which the samples hold."""
        if self._tool.http and location in (["status"], ["headers"], ["links"]):
            return explain_http_part(location[0], samples, self._tool, self._header)
        for name, view in self._tool.shows.items():
            if view.at == location and (source := self._whole_view(name, view, samples)):
                return source
        contains_a_view = any(view.at[: len(location)] == location for view in self._tool.shows.values())
        is_http_reply = self._tool.http and not location
        if not ((contains_a_view or is_http_reply) and all(isinstance(sample.value, dict) for sample in samples)):
            return self._value(samples, location[-1] if location else "")
        parts = []
        for name in all_names(sample.value for sample in samples):
            column = [sample.with_value(sample.value.get(name, LEFT_OUT)) for sample in samples]
            part = self._shown_field(location, name) or self._part(column, [*location, name])
            if part is None:
                return None
            if "parts" in self._tool.style and not location and name == "text":
                if not self._is_sure_of_prose(part, samples):
                    return None
            parts.append(f"{name!r}: {part}")
        return f"{{{', '.join(parts)}}}"

    def _is_sure_of_prose(self, source: str, samples: Sequence[ObservedValue]) -> bool:
        """Prose describes the structured content beside it, so its fixed words may be values that never varied."""
        if not isinstance(samples[0].value.get("text"), str):
            return True
        if count_distinct(sample.value for sample in samples) < _REPLIES_TO_TRUST_PROSE:
            return False
        fixed_words = re.sub(r"\{.*?\}", " ", source)
        written = {value.strip("'\"") for change in self._tool.changes or () for value in change.set.values()}
        shown = {str(leaf) for leaf in leaves(samples[0].value.get("structured"))} - written - {""}
        return not any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", fixed_words, re.I) for value in shown)

    def _value(self, samples: Sequence[ObservedValue], name: str) -> str | None:
        source = self._search.explain(samples, name)
        if source is None or self._tool.effect == "write" or expression(source).names or calls(source, "fresh"):
            return source
        # A read's total that happened never to vary is not a constant.
        may_be_a_total = is_number(samples[0].value) or samples[0].value in (False, None, [])
        if not may_be_a_total:
            return source
        if stored := self._search.any_stored_match(samples, name):
            return stored
        return source if len(samples) >= 10 else None

    def _header(self, samples: Sequence[ObservedValue], name: str) -> str | None:
        """A header that holds a number is about the list, even if the recorded lists were all of one length."""
        if not samples:
            return None
        if is_number(samples[0].value) and (stored := self._search.any_stored_match(samples, name)):
            return stored
        return self._value(samples, name)

    def _record(self, name: str) -> str:
        """Returns the expression for a bound record as the reply shows it, which is after any write."""
        return f"after.{name}" if self._tool.effect == "write" else name

    def _shown_field(self, location: list[str], field: str) -> str | None:
        for name, view in self._tool.shows.items():
            binding = self._bindings.get(name)
            if binding and view.at == location and field in (view.fields or binding.collection.spec.fields):
                return access(self._record(name), field)
        return None

    def _whole_view(self, name: str, view: View, samples: Sequence[ObservedValue]) -> str | None:
        """Returns the expression for the view, if the samples hold nothing else."""
        if view.many:
            are_lists = all(isinstance(sample.value, list) for sample in samples)
            return f"{name}.rows" if view.where is not None and are_lists else None
        if name not in self._bindings:
            return None
        record = self._record(name)
        if view.bare and view.fields:
            return access(record, view.fields[0])
        fields = set(view.fields or self._bindings[name].collection.spec.fields)
        if not all(isinstance(sample.value, dict) and sample.value.keys() <= fields for sample in samples):
            return None
        return f"pick({record}, {', '.join(map(repr, view.fields))})" if view.fields else record


def _page_terms(name: str, view: View) -> list[str]:
    """Returns what a reply may say about a list, such as its length, the number of pages, or the next page."""
    terms = [f"{name}.total", f"{name}.count", f"{name}.more"]
    if view.size:
        page = f"{name}.start // {name}.size + 1"
        pages = f"ceil({name}.total / {name}.size)"
        next_start = f"({name}.start + {name}.count if {name}.more else None)"
        next_page = f"({page} + 1 if {name}.more else None)"
        terms += [f"{name}.start", f"{name}.size", f"({page})", pages, f"max(1, {pages})", next_start, next_page]
    return terms


def _takes_a_note(samples: Sequence[ObservedValue]) -> bool:
    """Whether nothing but prose goes in, so that there is no name, path or amount for the system to refuse."""
    arguments = [sample.scope.lookup("args") for sample in samples]
    return count_distinct(arguments) >= _CALLS_TO_TRUST_A_NOTE and all(map(is_prose, leaves(arguments)))
