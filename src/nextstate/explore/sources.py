"""The sources of values for one argument, each with how promising it is before any has been tried."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nextstate.core.times import TIMESTAMP
from nextstate.core.types import Json
from nextstate.explore import names
from nextstate.explore.guard import Policy
from nextstate.explore.made_up import Inventor
from nextstate.explore.names import CHOICES, KEYS, PATHS, PEOPLE, PROSE, SEARCHES, is_same_noun, last_word, words_of
from nextstate.explore.profiles import Profile
from nextstate.explore.records import Call, Record, Records
from nextstate.explore.slots import Slot
from nextstate.explore.sql import STATEMENTS, Tables, takes_sql

_QUOTED_WORD = re.compile(r"""['"`]([\w.-]{1,30})['"`]""")
_STATEMENT_WEIGHTS = {"select": 4, "insert": 5, "update": 2, "delete": 1, "create": 1, "alter": 0.3, "drop": 0.3}
_FOLDERS = frozenset("dir directory folder".split())


class Drawn(NamedTuple):
    value: Json
    record: Record | None = None


class Source(NamedTuple):
    name: str
    weight: float
    draw: Callable[[], Drawn]


class Sources:
    """Holds what one episode has seen."""

    def __init__(self, inventor: Inventor, policy: Policy) -> None:
        self._inventor = inventor
        self._rng = inventor.rng
        self._policy = policy
        self.records = Records()
        self.tables = Tables(inventor)

    def for_slot(self, call: Call, slot: Slot, focus: Sequence[Record]) -> Iterator[Source]:
        """`focus` has the records that the call is about so far. Their fields are preferred."""
        if hints := self._policy.hints.get(slot.name):
            yield self._one_of("hint", 100, hints)
        if slot.choices:
            for choice in slot.choices[:12]:
                yield self._one_of(f"choice {choice}", 1, [choice])
        elif slot.type == "boolean":
            yield self._one_of("true", 1, [True])
            yield self._one_of("false", 1, [False])
        elif takes_sql(slot):
            yield from self._statements(call.profile, slot)
        elif not call.profile.method and _takes_a_path(call.profile, slot):
            yield from self._paths(call, slot, focus)
        else:
            yield from self._declared(slot)
            yield Source("made up", 1, lambda: Drawn(self._inventor.value(slot)))
            yield from self._fields(call, slot, focus)
            if slot.type == "string" and last_word(slot.name) not in (*PROSE, *CHOICES):
                yield from self._words(call.profile, slot)

    def _words(self, profile: Profile, slot: Slot) -> Iterator[Source]:
        is_new = profile.purpose == "create" and slot.is_required
        if is_new and last_word(slot.name) not in KEYS:
            yield Source("sentence", 0.3, lambda: Drawn(self._inventor.sentence()))
        for tool, words in self.records.words.items():
            is_related = bool(set(words_of(tool)) & set(slot.words))
            yield self._one_of(f"word of {tool}", 0.02 if is_new else 3 if is_related else 0.2, words)

    def _one_of(self, name: str, weight: float, values: Sequence[Json]) -> Source:
        return Source(name, weight, lambda: Drawn(self._rng.choice(values)))

    def _declared(self, slot: Slot) -> Iterator[Source]:
        examples = [*slot.schema.get("examples", ()), slot.schema.get("default")]
        if examples := [example for example in examples if example is not None]:
            yield self._one_of("example", 0.4, examples)
        if slot.type == "string" and (quoted := _QUOTED_WORD.findall(slot.description)):
            yield self._one_of("description", 2, quoted)

    def _statements(self, profile: Profile, slot: Slot) -> Iterator[Source]:
        for table in self.records.alive("table"):
            if str(table.key).isidentifier() and not table.is_ours and not str(table.key).startswith("sqlite_"):
                self.tables.columns.setdefault(table.key, {})
        described = words_of(f"{profile.tool.description} {slot.description}")
        mentioned = [verb for verb in STATEMENTS if verb in described]
        for verb in STATEMENTS:
            if statement := self.tables.statement(verb):
                weight = _STATEMENT_WEIGHTS[verb] * (1 if verb in mentioned or not mentioned else 0.1)
                yield self._one_of(verb, weight, [statement])

    def _paths(self, call: Call, slot: Slot, focus: Sequence[Record]) -> Iterator[Source]:
        profile = call.profile
        words = {*slot.words} if len(slot.words) > 1 else {*slot.words, *profile.words}
        wants_a_folder = bool(words & _FOLDERS) or "file" not in words or bool({"search", "list"} & words)
        is_new = (profile.purpose == "create" and slot.name == "path") or bool({"destination", "new"} & words)
        yield Source("new path", 4 if is_new else 0.1, lambda: Drawn(self._new_path(wants_a_folder)))
        if self._policy.folders:
            yield self._one_of("folder", 2 if wants_a_folder and not is_new else 0.2, self._policy.folders)
        for tool, found in self.records.words.items():
            if not wants_a_folder and (files := [word for word in found if re.fullmatch(r"[\w/-]+\.[a-z]\w*", word)]):
                yield self._one_of(f"file in {tool}", 0.7, files)
        for kind in self.records.by_kind:
            if known := [record for record in self.records.alive(kind) if "path" in record.fields]:
                is_fitting = kind in _FOLDERS if wants_a_folder else kind in words
                weight = 4 if is_fitting and not is_new else 0.5
                if set(known) & set(focus):
                    weight *= 1 if is_new else 10
                yield Source(f"{kind}.path", weight, functools.partial(self._field, known, "path", call, focus))

    def _new_path(self, is_folder: bool) -> str:
        folders = list(self._policy.folders) * 2
        for kind in _FOLDERS.intersection(self.records.by_kind):
            folders += [record.fields["path"] for record in self.records.alive(kind) if "path" in record.fields]
        name = self._inventor.slug() if is_folder else self._inventor.file_name()
        return f"{self._rng.choice(sorted(folders))}/{name}" if folders else name

    def _fields(self, call: Call, slot: Slot, focus: Sequence[Record]) -> Iterator[Source]:
        is_search = bool(SEARCHES.intersection(slot.words)) and slot.type == "string"
        for kind in self.records.by_kind:
            known = [record for record in self.records.alive(kind) if _is_in_scope(record, call)]
            samples = {name: value for record in known[-5:] for name, value in record.fields.items() if value}
            for field, sample in samples.items():
                sample = sample[0] if isinstance(sample, list) else sample
                if not _has_type(sample, slot, field):
                    continue
                having = [record for record in known if record.fields.get(field)]
                draw = functools.partial(self._field, having, field, call, focus)
                boost = 5 if not call.profile.method and set(having) & set(focus) else 1
                if weight := _affinity(call.profile, slot, kind, field):
                    yield Source(f"{kind}.{field}", weight * boost, draw)
                if is_search and "." not in field and last_word(field) in (*names.NAMES[:-1], *PROSE):
                    weight = 2 if kind == call.profile.noun or not call.profile.method else 0.1
                    yield Source(f"part of {kind}.{field}", weight * boost, functools.partial(self._part, draw))

    def _field(self, known: Sequence[Record], field: str, call: Call, focus: Sequence[Record]) -> Drawn:
        """Takes the field from a record in focus, unless the call has that very value already."""
        taken = [choice.value for choice in call.choices]
        unused = [record for record in known if record.fields[field] not in taken] or known
        fitting = [record for record in unused if _agrees(record, call)] or unused
        record = self._rng.choice([record for record in fitting if record in focus] or fitting)
        value = record.fields[field]
        return Drawn(self._rng.choice(value) if isinstance(value, list) else value, record)

    def _part(self, draw: Callable[[], Drawn]) -> Drawn:
        text, record = draw()
        parts = re.findall(r"\w{4,}", str(text)) + str(text).splitlines()
        return Drawn(self._rng.choice(parts), record)


def _takes_a_path(profile: Profile, slot: Slot) -> bool:
    is_an_end = last_word(slot.name) in ("source", "destination") and bool(PATHS.intersection(profile.words))
    return slot.type == "string" and (last_word(slot.name) in PATHS or is_an_end)


def _is_in_scope(record: Record, call: Call) -> bool:
    """A record under one parent is of no use under another."""
    return not call.chain or set(record.parents[:1]) <= set(call.chain)


def _agrees(record: Record, call: Call) -> bool:
    ids = {name: value for name, value in call.arguments.items() if "_" in name and last_word(name) == "id"}
    return all(record.fields.get(name, value) == value for name, value in ids.items())


def _has_type(value: Json, slot: Slot, field: str) -> bool:
    if isinstance(value, bool):
        return False
    if slot.type in ("integer", "number"):
        return isinstance(value, int | float)
    if slot.schema.get("format") == "date-time":
        return TIMESTAMP.fullmatch(str(value)) is not None
    return isinstance(value, str) or not slot.type or last_word(field) == last_word(slot.name) == "id"


def _affinity(profile: Profile, slot: Slot, kind: str, field: str) -> float:
    """Returns how likely the field of such a record is to be what the argument wants. A made-up value has 1."""
    words, key = words_of(field), last_word(field)
    last = last_word(slot.name)
    is_key = key in KEYS and words[:-1] in ((), (kind,))
    is_about_kind = is_same_noun(kind, profile.noun)
    is_new_value = profile.purpose == "create" or (profile.purpose == "change" and not slot.is_required)
    is_new_value |= profile.purpose == "change" and (bool(profile.method) or last in PROSE or "new" in slot.words)
    names_kind = any(is_same_noun(word, kind) for word in slot.words)
    if is_key and last not in (*PROSE, *CHOICES):
        describes_kind = kind in words_of(slot.description) and key in words_of(slot.description)
        is_own_name = is_about_kind and is_new_value and last in KEYS and last not in names.IDS
        if is_own_name or (is_about_kind and profile.purpose == "create" and last == key):
            return 0.04 if last == key else 0
        if names_kind or describes_kind or (is_about_kind and slot.words == (key,)):
            return 12 if last == key or describes_kind else 5 if key in ("id", "name", "title") else 1
    if PEOPLE.intersection(slot.words) and key in ("login", "username"):
        return 4 if is_key else 1
    if words == slot.words or (last == key == "cursor"):
        if last in CHOICES or not is_new_value:
            return 4 if is_about_kind or not profile.method else 0.3
        return 0.5 if last == "id" else 0.02
    if slot.schema.get("format") == "date-time" and is_about_kind and profile.purpose == "read":
        return 0.1
    return 0.05 if is_key and slot.is_required and not is_new_value else 0
