"""One round of learning for one tool: its queries, changes, reply and refusals."""

from nextstate.core.values import is_number
from nextstate.domains.mcp.learn.answers import Answers, learn_structured
from nextstate.domains.mcp.learn.bindings import Binder
from nextstate.domains.mcp.learn.catalogue import LearnedCollection, identifier
from nextstate.domains.mcp.learn.changes import Evidence, first_guess, learn_change
from nextstate.domains.mcp.learn.conditions import Refusals
from nextstate.domains.mcp.learn.doubts import Doubts
from nextstate.domains.mcp.learn.explain import Explainer
from nextstate.domains.mcp.learn.queries import learn_query, related_conditions
from nextstate.domains.mcp.learn.replay import Replay, ReplayedTurn
from nextstate.domains.mcp.learn.samples import ObservedValue
from nextstate.domains.mcp.learn.terms import terms_for
from nextstate.domains.mcp.rules import Scope, items_of, unaccounted
from nextstate.domains.mcp.spec import Change, McpTool, View
from nextstate.rules.expressions import access, expression
from nextstate.rules.inspection import is_amount, is_label
from nextstate.state.records import Undetermined

# Rules are searched for on this many calls, and then checked against all of them.
_MOST_CALLS = 250
_LOOKS_TO_FIND_NOTHING = 5
Call = tuple[ReplayedTurn, Scope]


class ToolLearner:
    def __init__(
        self, name: str, tool: McpTool, binder: Binder, kinds: list[LearnedCollection], replay: Replay
    ) -> None:
        self._tool, self._binder, self._kinds, self._replay = tool, binder, kinds, replay
        moments = [moment for moment in replay.by_tool[name] if not moment.step.malformed]
        self._worked = [moment for moment in moments if moment.step.ok][:_MOST_CALLS]
        answers_with_items = tool.effect == "write" and any(moment.step.reply for moment in self._worked)
        quiet = [moment for moment in self._worked if answers_with_items and moment.step.reply == []]
        refused = [moment for moment in moments if not moment.step.ok][:_MOST_CALLS] + quiet
        self._refused = [call for moment in refused if len(calls := _calls(moment)) == 1 for call in calls]
        self._calls = [
            call for moment in self._worked if moment not in quiet and _is_whole(moment) for call in _calls(moment)
        ]
        self._arguments = list(dict.fromkeys(name for moment in self._worked for name in moment.step.args))
        items = [scope.item for _, scope in self._calls + self._refused if tool.each]
        usable = {*self._arguments, *tool.input_schema.get("properties", ())}
        arguments = [{n: value for n, value in m.step.args.items() if n in usable} for m in moments[:_MOST_CALLS]]
        terms = terms_for(arguments, items, binder.bindings, kinds)
        terms.given = [term for term in terms.given if term != tool.each]
        terms.earlier = [
            access(access("last", other), argument)
            for other, rules in replay.spec.tools.items()
            if rules.effect == "write" and not rules.records
            for argument in rules.arguments or ()
            if "." not in argument
        ]
        self._explainer = Explainer(terms)
        self._spent: list[str] = []
        """Amounts that the tool lowers, by how much is not understood."""

    def learn_effects(self) -> None:
        tool = self._tool
        tool.arguments, tool.let = self._arguments, {}
        if tool.effect == "write":
            self._learn_changes()
        else:
            self._learn_queries()
        samples = [ObservedValue(scope.but(after=moment.after), _share(moment, scope)) for moment, scope in self._calls]
        tool.reply = Answers(tool, self._binder.bindings, self._explainer).learn(samples)
        tool.structured = learn_structured(self._worked)

    def _learn_queries(self) -> None:
        tool, kinds = self._tool, {kind.name: kind for kind in self._kinds}
        earlier: dict[str, tuple[View, LearnedCollection]] = {}
        for name, view in tool.shows.items():
            if view.many:
                kind = kinds[view.collection]
                tool.shows[name] = learn_query(
                    name,
                    view,
                    kind,
                    self._worked,
                    related_conditions(kind, earlier),
                )
                self._filter_by_unrecorded_fields(tool.shows[name], kind)
                earlier[name] = tool.shows[name], kind
        if earlier:
            views = [view for view, _ in earlier.values()]
            sources = [source for view in views for source in (*(view.where or ()), view.size, view.start) if source]
            sources += [source for view in views for source in (view.order, view.descending) if isinstance(source, str)]
            used = {name for source in sources for name in expression(source).arguments}
            tool.arguments = sorted(used)

    def _filter_by_unrecorded_fields(self, view: View, kind: LearnedCollection) -> None:
        """Where arguments filter by the fields of their names, so do the others that the schema declares."""
        declared = [name for name in self._tool.input_schema.get("properties", ()) if name in kind.collection.fields]
        filters = {name: f"{access('row', name)} == {access('args', name)}" for name in declared}
        if view.where and set(filters.values()) & set(view.where):
            # Text is left out, since it may be matched in part, or whatever its case.
            exact = [name for name in declared if kind.collection.fields[name] in ("integer", "boolean")]
            view.where += [filters[name] for name in exact if name not in self._arguments]

    def _learn_changes(self) -> None:
        evidence = [Evidence(binding, self._calls, self._replay) for binding in self._binder.bindings]
        replies = [
            ObservedValue(scope, moment.step.reply)
            for moment, scope in self._calls
            if isinstance(moment.step.reply, dict)
        ]
        for name in replies[0].value if replies and not self._tool.shows else ():
            if all(is_number(reply.value.get(name)) for reply in replies):
                self._name_amount(
                    name, self._explainer.explain([reply.holding(reply.value[name]) for reply in replies])
                )
        # An amount that one field is worked out from may explain the next, so this runs until none is new.
        for _ in range(4):
            changes = list(filter(None, (learn_change(item, self._explainer, self._arguments) for item in evidence)))
            amounts = ((f, s) for c in changes for f, s in c.set.items() if access(c.record or "row", f) not in s)
            if not any(self._name_amount(*amount) for amount in amounts):
                break
        # A write does something. If a few looks found nothing, it is likelier that they missed it.
        if (
            not any(c.set or c.create or c.delete for c in changes)
            and sum(map(Evidence.looks, evidence)) < _LOOKS_TO_FIND_NOTHING
        ):
            changes = list(filter(None, map(first_guess, self._binder.bindings)))
        changes = [change for change in self._tool.changes or [] if change.record is None] + changes
        self._tool.changes = changes
        sources = " ".join(source for change in changes for source in change.set.values())
        parts = ((name, value) for moment in self._worked for name, value in moment.step.args.items())
        keys = (f"{n}.{key}" for n, part in parts if isinstance(part, dict) and f"args.{n}." in sources for key in part)
        self._tool.arguments = [*self._arguments, *dict.fromkeys(keys)]
        forgotten = {(change.record, name) for change in changes for name in change.forget}
        takes_an_amount = any(is_number(value) for moment in self._worked for value in moment.step.args.values())
        self._spent = [
            access(one.binding.name, name)
            for one in evidence
            for name in one.binding.kind.collection.fields
            if (one.binding.name, name) in forgotten
            and one.lowers(name)
            and (takes_an_amount or one.binding.role != "named")
        ]
        self._set_unrecorded_fields(changes)
        deleted = {change.record for change in changes if change.delete}
        for binding in list(self._binder.bindings):
            if binding.name in deleted and binding.role == "named":
                changes += filter(None, map(first_guess, self._binder.bind_referrers(binding)))

    def _set_unrecorded_fields(self, changes: list[Change]) -> None:
        """A tool that only copies arguments to the fields of their names does so for all that its schema declares."""
        tool, named = self._tool, {b.name: b for b in self._binder.bindings if b.role == "named"}
        if tool.inferred or len(changes) != 1 or (change := changes[0]).record not in named or change.forget:
            return
        binding, declared = named[change.record], tool.input_schema.get("properties", {})
        kind, required = binding.kind.collection, tool.input_schema.get("required", ())
        fields = [name for name in declared if access("args", name) != binding.key]
        copies = {name: f"first({access('args', name)}, {access(binding.name, name)})" for name in fields}
        is_a_copy = all(new in (access("args", name), copies.get(name)) for name, new in change.set.items())
        if change.set and is_a_copy and not change.create and all(name in kind.fields for name in fields):
            change.set |= {name: copies[name] for name in fields if name not in required}
            tool.arguments = list(dict.fromkeys([*(tool.arguments or ()), *fields]))
            self._explainer.terms.given += [access("args", n) for n in fields if n not in self._arguments]

    def _name_amount(self, field: str, source: str | None) -> bool:
        tool = self._tool
        if not source or source in tool.let.values() or not is_amount(source):
            return False
        name = identifier(field, [*tool.let, *tool.records, *tool.shows, *(kind.name for kind in self._kinds)])
        tool.let[name] = source
        self._explainer.terms.stored.insert(0, name)
        return True

    def stages(self) -> set[tuple[str, str]]:
        """The fields that this tool moves to a fixed label."""
        return {
            (change.collection, field)
            for change in self._tool.changes or []
            for field, source in change.set.items()
            if not change.create and is_label(source)
        }

    def given_fields(self) -> set[tuple[str, str]]:
        """The fields that this tool fills from its arguments."""
        changes = self._tool.changes or []
        return {(c.collection, name) for c in changes for name, new in c.set.items() if expression(new).arguments}

    def learn_refusals(self, stages: set[tuple[str, str]], given_fields: set[tuple[str, str]]) -> None:
        tool = self._tool
        refusals = Refusals(self._binder.bindings, self._kinds, self._explainer, stages, [s for _, s in self._calls])
        tool.fails = refusals.learn([call for call in self._refused if not (self._worked and unaccounted(call[1]))])
        tool.doubts = Doubts(tool, refusals, given_fields, self._spent).find()


def _calls(moment: ReplayedTurn) -> list[Call]:
    try:
        return [(moment, scope.but()) for scope in items_of(moment.scope)]
    except Undetermined:
        return []


def _is_whole(moment: ReplayedTurn) -> bool:
    """In a batch whose reply skips some items, there is no telling which ones took effect."""
    reply = moment.step.reply
    return not moment.scope.tool.each or not isinstance(reply, list) or len(reply) == len(_calls(moment))


def _share(moment: ReplayedTurn, scope: Scope) -> object:
    """The part of a batch's reply that belongs to one item."""
    reply = moment.step.reply
    if not scope.tool.each or not isinstance(reply, list):
        return reply
    return [reply[[other.item for _, other in _calls(moment)].index(scope.item)]]
