"""Learns what a write does to each record that it concerns. A field whose change is not understood is forgotten."""

from dataclasses import replace
from typing import NamedTuple

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.expression_search import ExpressionSearch, literal
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import count_distinct
from nextstate.domains.mcp.learn.replay import UNLISTED, Replay, ScopedTurn
from nextstate.domains.mcp.learn.terms import UNKNOWN, ObservedValue, matches, value_of
from nextstate.domains.mcp.spec import Change
from nextstate.rules.expressions import LocalScope, access, expression
from nextstate.rules.inspection import calls
from nextstate.state.collection import EXISTENCE
from nextstate.state.records import Record, Undetermined
from nextstate.state.rows import plain_name

# A balance that a refund left alone a few times may still move for another kind of payment.
_CALLS_TO_TRUST_A_COPIED_TIME = 3
_OBSERVATIONS_TO_CLEAR_A_LINK = 4


def guess_changes(bindings: list[Binding]) -> list[Change]:
    """Returns the changes to assume before there is any evidence: forget whatever the write may have touched."""
    changes = []
    for binding in bindings:
        forget = _suspect_fields(binding)
        create = binding.role == "new"
        if forget or create:
            changes.append(
                Change(collection=binding.collection.name, record=binding.name, create=create, forget=forget)
            )
    return changes


def _suspect_fields(binding: Binding) -> list[str]:
    """Returns the fields of this record that a write may well change, going only by the record's role."""
    spec = binding.collection.spec
    if binding.incidental or binding.role in ("linked", "listed"):
        fields = [name for name in spec.fields if _holds_amounts_or_lists(binding.collection, name)]
    elif binding.role == "named":
        fields = spec.everything()
    elif binding.role == "referring":
        fields = [EXISTENCE, binding.referring_field]
    elif binding.role == "single":
        fields = list(spec.fields)
    else:
        fields = []
    return [name for name in fields if name not in spec.key]


def _holds_amounts_or_lists(collection: LearnedCollection, name: str) -> bool:
    """Whether this is the kind of field that a write to another record tends to move."""

    def has_amount(value: Json) -> bool:
        if isinstance(value, dict):
            return any(map(has_amount, value.values()))
        return isinstance(value, list) or type(value) in (int, float)

    if name in collection.spec.links or name in collection.spec.key:
        return "array" in collection.spec.fields[name]
    return any(map(has_amount, collection.values(name)[:100]))


class _Transition(NamedTuple):
    """One record before and after one call."""

    scope: LocalScope
    before: Record
    after: dict[str, Json]
    """The fields that were seen before another write could reach them."""
    eventually: dict[str, Json]
    """The fields as they were next seen, whatever came in between."""


class ChangeEvidence:
    """One binding's records, before and after each successful call."""

    def __init__(self, binding: Binding, worked: list[ScopedTurn], replay: Replay) -> None:
        self.binding = binding
        self.transitions: list[_Transition] = []
        for turn, scope in worked:
            try:
                records = [record for record in scope.records(binding.name) if record.key is not None]
            except Undetermined:
                continue
            for record in records:
                collection, key = record.collection, record.key or ""
                # If a call changes a record twice, what is seen afterwards cannot be put down to either change.
                if sum((touch.collection, touch.key) == (collection, key) for touch in turn.touched) <= 1:
                    after = replay.next_seen(turn, collection, key)
                    eventually = replay.next_seen(turn, collection, key, despite_writes=True)
                    self.transitions.append(_Transition(LocalScope("row", record, scope), record, after, eventually))

    def samples(self, name: str, *, despite_writes: bool = False) -> list[ObservedValue]:
        """Returns the field's values after the calls."""
        samples = []
        for transition in self.transitions:
            values = transition.eventually if despite_writes else transition.after
            if name in values:
                samples.append(ObservedValue(transition.scope, values[name]))
        return samples

    def times_observed(self) -> int:
        """Returns how many calls were followed by a reply that showed their record's fields."""
        return sum(len(transition.after) > 2 for transition in self.transitions)

    def lowers(self, name: str) -> bool:
        """Whether calls were seen to take from this amount, and never to add to it."""
        steps = []
        for transition in self.transitions:
            old, new = transition.before.row.known.get(name), transition.after.get(name)
            if isinstance(old, int | float) and isinstance(new, int | float) and is_number(new) and new != old:
                steps.append(new - old)
        return bool(steps) and max(steps) < 0

    def deletes(self) -> bool:
        afterwards = [after for _, before, after, _ in self.transitions if before.row.exists is not False]
        some_gone = any(after.get(EXISTENCE) is False or UNLISTED in after for after in afterwards)
        some_remain = any(after.get(EXISTENCE) for after in afterwards)
        return self.binding.role not in ("new", "single") and some_gone and not some_remain

    def creates(self) -> bool:
        appeared = any(before.row.exists is False and after.get(EXISTENCE) for _, before, after, _ in self.transitions)
        return self.binding.role == "new" or appeared


def learn_change(evidence: ChangeEvidence, search: ExpressionSearch, arguments: list[str]) -> Change | None:
    """Returns what the tool does to one binding's records, or None if it leaves them alone."""
    binding = evidence.binding
    spec = binding.collection.spec
    change = Change(collection=binding.collection.name, record=binding.name)
    if evidence.deletes():
        return change.model_copy(update={"delete": True})
    change.create = evidence.creates()
    suspect = _suspect_fields(binding)
    owner = binding.name if binding.is_one_record else "row"
    for name in spec.fields:
        if name in spec.key or name in spec.volatile:
            continue
        old = f"keep({owner}, {name!r})" if spec.fields[name].endswith("?") else access(owner, name)
        samples = evidence.samples(name)
        source = _explain_field(evidence, name, None if binding.role == "new" else old, search)
        # A field that stayed the same proves nothing if no observed call passed the argument of its name.
        has_argument = binding.role == "named" and plain_name(name) in map(plain_name, arguments)
        is_untested = has_argument and not _was_passed(name, samples)
        if source == old and not is_untested:
            if name in suspect and _is_rarely_observed_side_record(evidence, name):
                change.forget.append(name)
        elif source and source != old:
            change.set[name] = source
        elif name in suspect or change.create or _has_changed(old, samples):
            change.forget.append(name)
    _forget_future_dates(change, evidence)

    exists_afterwards = any(sample.value for sample in evidence.samples(EXISTENCE, despite_writes=bool(change.set)))
    existed_before = any(transition.before.row.exists for transition in evidence.transitions)
    sets_every_field = len(change.set) + len(spec.key) == len(spec.fields)
    if binding.role == "named" and exists_afterwards and not existed_before and sets_every_field:
        change.create |= not any(owner in expression(source).names for source in change.set.values())
    if EXISTENCE in suspect and not change.create and not exists_afterwards:
        change.forget.insert(0, EXISTENCE)
    return change if change.create or change.set or change.forget else None


def _is_rarely_observed_side_record(evidence: ChangeEvidence, name: str) -> bool:
    """Whether the call is not about this record, and too few replies show that it leaves the field alone."""
    binding = evidence.binding
    if binding.role not in ("linked", "single") and not binding.incidental:
        return False
    # Where other writes came before the next observation, the audit finds any change that they do not explain.
    return len(evidence.samples(name, despite_writes=binding.role != "linked")) < _OBSERVATIONS_TO_CLEAR_A_LINK


def _explain_field(evidence: ChangeEvidence, name: str, old: str | None, search: ExpressionSearch) -> str | None:
    """Returns an expression for the field's value after the call. It is `old` itself if the field does not change."""
    binding = evidence.binding
    samples = evidence.samples(name)
    is_side_record = binding.incidental or binding.role not in ("named", "single")
    if old and all(value_of(old, sample.scope) is UNKNOWN for sample in samples):
        # Other writes came before every next observation. If none of those saw a change, there was none.
        if len(matches(old, evidence.samples(name, despite_writes=True))) >= 2:
            return search.from_arguments(samples, name) or old
        if is_side_record:
            return None
    if old and is_side_record and matches(old, samples):
        return old
    if not samples:
        return None
    # A switch that this tool always leaves one way is set by it, though it was rarely seen beforehand.
    labels = binding.collection.labels(name)
    is_switch = binding.role == "single" and len(labels or ()) > 1 and not is_side_record
    if is_switch and old and len(samples) > 3 and count_distinct(sample.value for sample in samples) == 1:
        return old if 2 * len(matches(old, samples)) > len(samples) else literal(samples[0].value)
    # One call shows no constant, unless the value is a label that no argument could have chosen.
    is_label = labels is not None or samples[0].value in (None, [], 0)
    calls_differ = count_distinct(sample.scope.lookup("args") for sample in samples) > 1
    min_samples = 1 if is_label or calls_differ else len(samples) + 1
    source = replace(search, min_samples=min_samples).explain(samples, name, old)
    return None if source and source != old and _may_be_the_same_second(source, samples) else source


def _may_be_the_same_second(source: str, samples: list[ObservedValue]) -> bool:
    """Whether a time may equal another stored time only because both were written within one second."""
    if calls(source, "now") or "args" in expression(source).names or not expression(source).names:
        return False
    are_times = all(is_date(sample.value) and len(sample.value) > len("YYYY-MM-DD") for sample in samples)
    return are_times and len(matches(source, samples)) < max(len(samples), _CALLS_TO_TRUST_A_COPIED_TIME)


def _was_passed(name: str, samples: list[ObservedValue]) -> bool:
    return any(plain_name(name) in map(plain_name, sample.scope.lookup("args")) for sample in samples)


def _has_changed(old: str, samples: list[ObservedValue]) -> bool:
    return any(value_of(old, scope) not in (UNKNOWN, value) for scope, value in samples)


def _forget_future_dates(change: Change, evidence: ChangeEvidence) -> None:
    """Of the fields that seem to be set to the time of the call, keeps the earliest and forgets the others.

    A due date beside a creation date is some time from now, and how long is not learned.
    """
    first_days = {}
    for name, source in change.set.items():
        if calls(source, "now"):
            if days := [sample.value[:10] for sample in evidence.samples(name) if is_date(sample.value)]:
                first_days[name] = min(days)
    for name, day in first_days.items():
        if day != min(first_days.values()):
            del change.set[name]
            change.forget.append(name)
