"""Learns what a write does to each record that it concerns. What is not understood is forgotten."""

from dataclasses import replace

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.explain import Explainer, literal
from nextstate.domains.mcp.learn.replay import UNLISTED, Replay, ReplayedTurn
from nextstate.domains.mcp.learn.samples import UNKNOWN, ObservedValue, distinct, matches, value_of
from nextstate.domains.mcp.rules import Scope
from nextstate.domains.mcp.spec import Change
from nextstate.rules.expressions import Local, access, expression
from nextstate.rules.inspection import calls
from nextstate.state.collection import EXISTENCE
from nextstate.state.exports import plain_name
from nextstate.state.records import Record, Undetermined

# A balance that a refund left alone a few times may still move for another kind of payment.
_SIGHTINGS_TO_CLEAR_A_LINK = 4


def first_guess(binding: Binding) -> Change | None:
    """Before any evidence: whatever the write may have touched."""
    kind = binding.kind.collection
    forget = {
        "new": [],
        "named": kind.everything(),
        "referring": [EXISTENCE, binding.via],
        "single": list(kind.fields),
    }.get(
        "linked" if binding.incidental else binding.role,
        [name for name in kind.fields if _may_follow_others(binding, name)],
    )
    forget = [name for name in forget if name not in kind.key]
    change = Change(collection=binding.kind.name, record=binding.name, create=binding.role == "new", forget=forget)
    return change if forget or change.create else None


def _may_follow_others(binding: Binding, name: str) -> bool:
    """Amounts and lists are what a write to another record tends to move."""

    def has_amount(value: Json) -> bool:
        if isinstance(value, dict):
            return any(map(has_amount, value.values()))
        return isinstance(value, list) or type(value) in (int, float)

    kind = binding.kind.collection
    if name in kind.links or name in kind.key:
        return "array" in kind.fields[name]
    return any(map(has_amount, binding.kind.values(name)[:100]))


class Evidence:
    """One binding's records, before and after each successful call."""

    def __init__(self, binding: Binding, calls: list[tuple[ReplayedTurn, Scope]], replay: Replay) -> None:
        self.binding = binding
        self.rows: list[tuple[Local, Record, dict[str, Json], dict[str, Json]]] = []
        for moment, scope in calls:
            try:
                records = [record for record in scope.records(binding.name) if record.key is not None]
            except Undetermined:
                continue
            for record in records:
                place = moment, record.collection, record.key or ""
                if sum((touch.collection, touch.key) == place[1:] for touch in moment.touched) <= 1:
                    after, eventually = replay.afterwards(*place), replay.afterwards(*place, strict=False)
                    self.rows.append((Local("row", record, scope), record, after, eventually))

    def samples(self, name: str, *, loose: bool = False) -> list[ObservedValue]:
        pairs = ((scope, eventually if loose else after) for scope, _, after, eventually in self.rows)
        return [ObservedValue(scope, values[name]) for scope, values in pairs if name in values]

    def looks(self) -> int:
        """How many calls were followed by a look at their record's fields."""
        return sum(len(after) > 2 for _, _, after, _ in self.rows)

    def lowers(self, name: str) -> bool:
        """Whether calls were seen to take from this amount, and never to add to it."""
        pairs = ((record.row.known.get(name), after.get(name)) for _, record, after, _ in self.rows)
        amounts = [(old, new) for old, new in pairs if isinstance(old, int | float) and isinstance(new, int | float)]
        steps = [new - old for old, new in amounts if is_number(new) and new != old]
        return bool(steps) and max(steps) < 0

    def deletes(self) -> bool:
        were_there = [after for _, record, after, _ in self.rows if record.row.exists is not False]
        gone = any(after.get(EXISTENCE) is False or UNLISTED in after for after in were_there)
        return self.binding.role not in ("new", "single") and gone and not any(a.get(EXISTENCE) for a in were_there)

    def creates(self) -> bool:
        return self.binding.role == "new" or any(
            record.row.exists is False and after.get(EXISTENCE) for _, record, after, _ in self.rows
        )


def learn_change(evidence: Evidence, explainer: Explainer, arguments: list[str]) -> Change | None:
    binding, kind = evidence.binding, evidence.binding.kind.collection
    change = Change(collection=binding.kind.name, record=binding.name)
    if evidence.deletes():
        return change.model_copy(update={"delete": True})
    change.create = evidence.creates()
    guess = first_guess(binding)
    suspect = guess.forget if guess else []
    owner = binding.name if binding.is_one else "row"
    for name in (name for name in kind.fields if name not in kind.key and name not in kind.volatile):
        old = f"keep({owner}, {name!r})" if kind.fields[name].endswith("?") else access(owner, name)
        samples = evidence.samples(name)
        source = _explain_field(evidence, name, None if binding.role == "new" else old, explainer)
        supplied = binding.role == "named" and any(plain_name(a) == plain_name(name) for a in arguments)
        if source == old and not (supplied and not _was_given(name, samples)):
            is_aside = binding.role in ("linked", "single") or binding.incidental
            # Where other writes came before the next look, the audit finds any change that they do not explain.
            looks = samples if binding.role == "linked" else evidence.samples(name, loose=True)
            change.forget += [name] * (is_aside and name in suspect and len(looks) < _SIGHTINGS_TO_CLEAR_A_LINK)
        elif source and source != old:
            change.set[name] = source
        elif name in suspect or change.create or (samples and _moved(old, samples)):
            change.forget.append(name)
    _only_the_earliest_is_now(change, evidence)
    existence = [sample.value for sample in evidence.samples(EXISTENCE, loose=bool(change.set))]
    never_there = evidence.rows and not any(record.row.exists for _, record, *_ in evidence.rows)
    if (
        binding.role == "named"
        and never_there
        and len(change.set) + len(kind.key) == len(kind.fields)
        and any(existence)
    ):
        change.create |= not any(owner in expression(source).names for source in change.set.values())
    if EXISTENCE in suspect and not change.create and not any(existence):
        change.forget.insert(0, EXISTENCE)
    return change if change.create or change.set or change.forget else None


def _explain_field(evidence: Evidence, name: str, old: str | None, explainer: Explainer) -> str | None:
    samples, loose = evidence.samples(name), evidence.samples(name, loose=True)
    is_aside = evidence.binding.incidental or evidence.binding.role not in ("named", "single")
    if old and not any(value_of(old, sample.scope) is not UNKNOWN for sample in samples):
        # Other writes came before every next look. If none of those looks saw a change, there was none.
        if len(matches(old, loose)) >= 2:
            return explainer.copied(samples, name) or old
        if is_aside:
            return None
    if old and is_aside and matches(old, samples):
        return old
    if not samples:
        return None
    # A switch that this tool always leaves one way is set by it, though it was rarely seen beforehand.
    is_switch = evidence.binding.role == "single" and len(evidence.binding.kind.choices(name) or ()) > 1
    if is_switch and old and not is_aside and len(samples) > 3 and distinct(sample.value for sample in samples) == 1:
        return old if 2 * len(matches(old, samples)) > len(samples) else literal(samples[0].value)
    different = distinct(sample.scope.lookup("args") for sample in samples)
    is_label = evidence.binding.kind.choices(name) is not None or samples[0].value in (None, [], 0)
    # One call shows no constant, unless the value is a label that no argument could have chosen.
    return replace(explainer, least=1 if is_label or different > 1 else max(2, len(samples) + 1)).explain(
        samples, name, old
    )


def _was_given(name: str, samples: list[ObservedValue]) -> bool:
    return any(plain_name(name) in map(plain_name, sample.scope.lookup("args")) for sample in samples)


def _moved(old: str, samples: list[ObservedValue]) -> bool:
    return any(value_of(old, scope) not in (UNKNOWN, value) for scope, value in samples)


def _only_the_earliest_is_now(change: Change, evidence: Evidence) -> None:
    """A due date beside a creation date is some time from now, and how long is not learned."""
    timed = {name: evidence.samples(name) for name, source in change.set.items() if calls(source, "now")}
    timed = {name: samples for name, samples in timed.items() if any(is_date(sample.value) for sample in samples)}
    days = {
        name: min(sample.value[:10] for sample in samples if is_date(sample.value)) for name, samples in timed.items()
    }
    for name, day in days.items():
        if day != min(days.values()):
            del change.set[name]
            change.forget.append(name)
