"""Fills the parameters of an HTTP path from records that belong together."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from nextstate.core.types import Json
from nextstate.explore.made_up import Inventor
from nextstate.explore.names import IDS, KEYS, PEOPLE, is_same_noun, last_word, words_of
from nextstate.explore.profiles import Level, Profile
from nextstate.explore.records import Call, Record, Records
from nextstate.explore.replies import Reply
from nextstate.explore.slots import Slot, arguments_slot

_MOST_CHAINS, _FIELDS_TRIED = 400, 3
_Spelling = tuple[Level, str, tuple[str, ...]]
"""A level, a kind of record, and the fields of such a record that fill the level's parameters."""


class Paths:
    def __init__(self, inventor: Inventor, hints: Mapping[str, Sequence[Json]]) -> None:
        self._inventor = inventor
        self._hints = hints
        self._confirmed: Counter[_Spelling] = Counter()
        self._refuted: Counter[_Spelling] = Counter()

    def add_hinted(self, profiles: Sequence[Profile], records: Records) -> None:
        """A level whose parameters all have hints is a record that exists."""
        for profile in profiles:
            parents: tuple[Record, ...] = ()
            for level in itertools.takewhile(lambda level: self._hints.keys() >= {*level.parameters}, profile.levels):
                for values in itertools.product(*(self._hints[name] for name in level.parameters)):
                    record = records.add(level.noun, dict(zip(level.parameters, values, strict=True)), parents)
                parents = (*parents, record)

    def chains(self, levels: Sequence[Level], records: Records, *, deleted: bool = False) -> list[list[Record]]:
        """Returns the ways to give each level a record. With `deleted`, the last is one that is gone."""
        chains: list[list[Record]] = [[]]
        for depth, level in enumerate(levels, 1):
            is_alive = not (deleted and depth == len(levels))
            options = [record for record in self._candidates(level, records) if record.is_alive == is_alive]
            longer = ([*chain, record] for chain in chains for record in reversed(options) if _fits(record, chain))
            chains = list(itertools.islice(longer, _MOST_CHAINS))
        return chains

    def _candidates(self, level: Level, records: Records) -> Iterator[Record]:
        kinds = records.kinds_like(level.noun)
        for kind, known in records.by_kind.items():
            name = level.parameters[-1]
            is_own_field = known and name in known[0].fields and name not in (*IDS, "name", "login")
            is_named = words_of(name)[:1] == (kind,) or is_own_field
            if kind in kinds or (not kinds and is_named):
                yield from known

    def fill(self, call: Call, chain: Sequence[Record]) -> None:
        """Levels beyond the chain get made-up values."""
        root = arguments_slot(call.profile.tool)
        for level, record in itertools.zip_longest(call.profile.levels, chain):
            fields = self._spelling(level, record, root)[2] if record else ()
            for name, field in itertools.zip_longest(level.parameters, fields):
                slot = root.part(name)
                value = record.fields[field] if field else self._guess(slot)
                call.arguments[name] = str(value) if slot.type == "string" else value
            given = {name: call.arguments[name] for name in level.parameters}
            call.chain.append(record or Record(level.noun, given))

    def _guess(self, slot: Slot) -> Json:
        known = self._hints.get(slot.name) or slot.choices or slot.schema.get("examples")
        if known:
            return self._inventor.rng.choice(known)
        return self._inventor.rng.randint(1, 3) if last_word(slot.name) == "id" else self._inventor.value(slot)

    def _spelling(self, level: Level, record: Record, root: Slot) -> _Spelling:
        options = [_likely_fields(root.part(name), record) for name in level.parameters]
        scores: dict[_Spelling, float] = {}
        for combination in itertools.product(*options):
            spelling = (level, record.kind, tuple(field for _, field in combination))
            if len(set(spelling[2])) == len(combination):
                successes = self._confirmed[spelling] + 1
                share = successes / (successes + 4 * self._refuted[spelling])
                scores[spelling] = sum(score for score, _ in combination) * share
        return max(scores, key=lambda spelling: scores[spelling], default=(level, record.kind, ()))

    def note(self, call: Call, reply: Reply, shown: Sequence[Record]) -> None:
        """Learns from the read of one record whether its key is in the field that was tried. It need not be `id`."""
        profile = call.profile
        if not call.chain or not call.chain[-1].places:
            return
        record = call.chain[-1]
        spelling = self._spelling(profile.levels[-1], record, arguments_slot(profile.tool))
        is_read_of_one = profile.is_read_only and not profile.tail
        if is_read_of_one and not reply.is_refusal and (record in shown or not shown):
            self._confirmed[spelling] += 1
        elif is_read_of_one or (reply.is_not_found and not self._confirmed[spelling] and not profile.tail):
            self._refuted[spelling] += 1


def _fits(record: Record, chain: Sequence[Record]) -> bool:
    is_inside = set(chain) <= set(record.parents) or tuple(chain) in record.places
    is_shared = bool(record.parents) and set(record.parents) <= set(chain)
    is_linked = not record.parents and any(_points_to(record, parent) for parent in chain)
    return record not in chain and (is_inside or is_shared or is_linked)


def _points_to(record: Record, parent: Record) -> bool:
    return any(words_of(name) == (parent.kind, "id") and value == parent.key for name, value in record.fields.items())


def _likely_fields(slot: Slot, record: Record) -> list[tuple[float, str]]:
    """Returns the record's fields that may fill a parameter, each with how likely that is."""
    scored = []
    for field, value in record.fields.items():
        if type(value) not in (str, int) or value == "" or (slot.type == "integer" and not str(value).isdecimal()):
            continue
        words = words_of(field)
        owner, key = words[:-1], last_word(field)
        if words == slot.words:
            score = 4.0
        elif key not in KEYS:
            continue
        elif owner and owner == slot.words[: len(owner)] and not is_same_noun(owner[0], record.kind):
            score = 3.0
        elif owner in ((), (record.kind,)):
            score = 3.0 if key == last_word(slot.name) else 1.0
        else:
            continue
        wants_a_name = slot.type == "string" and last_word(slot.name) not in IDS
        if wants_a_name == isinstance(value, str) and key != "title":
            score += 0.5
        if (key, last_word(slot.name)) == ("number", "index") or {key, last_word(slot.name)} <= PEOPLE:
            score += 0.25
        scored.append((score, field))
    return sorted(scored, key=lambda pair: -pair[0])[:_FIELDS_TRIED]
