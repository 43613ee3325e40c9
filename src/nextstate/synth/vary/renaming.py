"""The same state under other names and ids. The map is one to one, so every reference stays intact."""

import bisect
import itertools
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.core.values import leaves
from nextstate.domains.base import WorldSpec
from nextstate.state.collection import Ids
from nextstate.state.ids import random_id
from nextstate.synth.references import referenced_collections
from nextstate.synth.vary.records import Record, SeedTable, Tables, links_are_known
from nextstate.synth.vary.substitution import Substitution, text_for_agent, whole_words

_RANDOM_KEY = re.compile(r"\D{0,5}[\da-fA-F-]{6,}")
SpareValues = Callable[[str, str], Sequence[str]]
"""Returns further values to choose from, given a collection and a field."""


def with_lower_case(words: Mapping[str, str]) -> dict[str, str]:
    """Adds the lower-case form of each replacement, which is how a name appears in an address or an id."""
    return {**words, **{old.lower(): new.lower() for old, new in words.items()}}


@dataclass(frozen=True)
class _KeyShift:
    """Moves numbered keys apart but keeps their order, on which "the newest" depends. New keys move with the last."""

    old: Sequence[int]
    shifts: Sequence[int]

    def __call__(self, value: Json) -> Json:
        if isinstance(value, list):
            return [*map(self, value)]
        return value + self.shifts[max(bisect.bisect(self.old, value) - 1, 0)] if type(value) is int else value


class Renaming:
    def __init__(
        self, spec: WorldSpec, scenario: Scenario, tables: Tables, spares: SpareValues, draw: random.Random
    ) -> None:
        self._spec, self._scenario, self._tables, self._draw = spec, scenario, tables, draw
        self._said = text_for_agent(scenario)
        given = [
            leaf for call in scenario.solution for leaf in leaves(call.arguments) if isinstance(leaf, str) and leaf
        ]
        known = (text for table in tables.values() for row in table.rows for text in table.identifiers(row))
        # What the task alludes to without spelling it out could not be changed in the task, so it stays as it is.
        self._alluded = set(re.findall(r"\w{3,}", whole_words(*given, *known).sub(" ", self._said).casefold()))
        self._texts: dict[str, str] = {}
        for table in tables.values():
            self._rename_people(table)
        for table in tables.values():
            self._rename_labels(table, spares)
            self._rename_keys(table)
        self._key_shifts = {name: shift for name, table in tables.items() if (shift := self._key_shift(table))}

    def apply(self) -> Scenario:
        substitution = Substitution(self._texts, self._argument)
        state = {
            name: [self._renumbered(table, substitution.data(row)) for row in table.rows]
            for name, table in self._tables.items()
        }
        return substitution.apply(self._scenario).model_copy(update={"state": state, "state_files": []})

    def _can_change(self, text: str) -> bool:
        words = re.findall(r"\w{3,}", text.casefold())
        distinctive = [word for word in words if len(word) > 3] or words
        return text not in self._texts and self._alluded.isdisjoint(distinctive)

    def _rename_people(self, table: SeedTable) -> None:
        for position in (0, -1):
            words = [*filter(self._can_change, table.name_parts(position))]
            self._texts |= with_lower_case(dict(zip(words, self._draw.sample(words, len(words)), strict=True)))

    def _follows_a_name(self, table: SeedTable, field: str) -> bool:
        return bool(table.name_field) and any(
            part.lower() in row[field].lower() for row in table.rows[:3] for part in row[table.name_field or ""].split()
        )

    def _rename_labels(self, table: SeedTable, spares: SpareValues) -> None:
        for field in table.labels:
            if not table.collection.key or self._follows_a_name(table, field):
                continue
            present = [row[field] for row in table.rows]
            old = [*filter(self._can_change, present)]
            taken = {*present, *self._texts.values()}
            new = [text for text in spares(table.name, field) if text not in taken and text not in self._said]
            self._texts |= zip(old, self._draw.sample([*old, *filter(self._can_change, new)], len(old)), strict=True)

    def _rename_keys(self, table: SeedTable) -> None:
        """Gives new keys to a table whose keys look random."""
        keys = [table.key_of(row) for row in table.rows]
        ids = table.collection.ids
        is_text = len(table.collection.key) == 1 and all(
            isinstance(row[table.collection.key[0]], str) for row in table.rows
        )
        if is_text and not (ids and ids.sequential) and all(map(_RANDOM_KEY.fullmatch, keys)):
            like = Ids(like=[*keys[:8]])
            used = set(keys)
            for key in filter(self._can_change, keys):
                self._texts[key] = random_id(like, used, self._draw)
                used.add(self._texts[key])

    def _key_shift(self, table: SeedTable) -> _KeyShift | None:
        """Draws a shift for a table's numbered keys, or returns None if a check or the task may depend on them."""
        keys = [row[table.collection.key[0]] for row in table.rows] if len(table.collection.key) == 1 else []
        verify = self._scenario.verify
        if not keys or any(type(key) is not int for key in keys) or (verify and (verify.state or verify.table)):
            return None
        if not links_are_known(self._tables):
            return None
        for call in self._scenario.solution:
            collections = referenced_collections(self._spec, call.name)
            arguments = [value for name, value in call.arguments.items() if collections.get(name) == table.name]
            used_keys = [str(key) for key in leaves(arguments) if type(key) is int and key in keys]
            if whole_words(*used_keys).search(self._said):
                return None
        return _KeyShift(sorted(keys), list(itertools.accumulate(self._draw.choice([0, 0, 1, 2, 3]) for _ in keys)))

    def _argument(self, tool: str, name: str, value: Json) -> Json:
        shift = self._key_shifts.get(referenced_collections(self._spec, tool).get(name, ""))
        return shift(value) if shift else value

    def _renumbered(self, table: SeedTable, row: Record) -> Record:
        owners = dict.fromkeys(table.collection.key, table.name)
        owners |= {field: link.to for field, link in table.collection.links.items()}
        renumbered = dict(row)
        for field, owner in owners.items():
            if owner in self._key_shifts and field in row:
                renumbered[field] = self._key_shifts[owner](row[field])
        return renumbered
