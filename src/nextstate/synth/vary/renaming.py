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
from nextstate.synth.references import referred
from nextstate.synth.vary.records import Record, SeedTable, Tables, links_are_known
from nextstate.synth.vary.substitution import Substitution, said_in, whole

Spares = Callable[[str, str], Sequence[str]]
"""Further values for a collection's field."""


def with_lower_case(words: Mapping[str, str]) -> dict[str, str]:
    """As the parts of a name stand in an address or an id."""
    return {**words, **{old.lower(): new.lower() for old, new in words.items()}}


@dataclass(frozen=True)
class _Spread:
    """Moves numbered keys apart and keeps their order, on which "the newest" depends. Later ones follow the last."""

    old: Sequence[int]
    shifts: Sequence[int]

    def __call__(self, value: Json) -> Json:
        if isinstance(value, list):
            return [*map(self, value)]
        return value + self.shifts[max(bisect.bisect(self.old, value) - 1, 0)] if type(value) is int else value


class Renaming:
    def __init__(
        self, spec: WorldSpec, scenario: Scenario, tables: Tables, spares: Spares, draw: random.Random
    ) -> None:
        self._spec, self._scenario, self._tables, self._draw = spec, scenario, tables, draw
        self._said = said_in(scenario)
        given = [
            leaf for call in scenario.solution for leaf in leaves(call.arguments) if isinstance(leaf, str) and leaf
        ]
        known = (text for table in tables.values() for row in table.rows for text in table.identifiers(row))
        # What the task alludes to without spelling it out could not be changed in the task, so it stays as it is.
        self._alluded = set(re.findall(r"\w{3,}", whole(*given, *known).sub(" ", self._said).casefold()))
        self._texts: dict[str, str] = {}
        for table in tables.values():
            self._rename_people(table)
        for table in tables.values():
            self._rename_labels(table, spares)
            self._rename_keys(table)
        self._spreads = {name: spread for name, table in tables.items() if (spread := self._spread(table))}

    def apply(self) -> Scenario:
        substitution = Substitution(self._texts, self._argument)
        state = {
            name: [self._renumbered(table, substitution.data(row)) for row in table.rows]
            for name, table in self._tables.items()
        }
        return substitution.apply(self._scenario).model_copy(update={"state": state, "state_files": []})

    def _is_free(self, text: str) -> bool:
        words = re.findall(r"\w{3,}", text.casefold())
        telling = [word for word in words if len(word) > 3] or words
        return text not in self._texts and self._alluded.isdisjoint(telling)

    def _rename_people(self, table: SeedTable) -> None:
        for place in (0, -1):
            words = [*filter(self._is_free, table.name_parts(place))]
            self._texts |= with_lower_case(dict(zip(words, self._draw.sample(words, len(words)), strict=True)))

    def _follows_a_name(self, table: SeedTable, field: str) -> bool:
        return bool(table.name_field) and any(
            part.lower() in row[field].lower() for row in table.rows[:3] for part in row[table.name_field or ""].split()
        )

    def _rename_labels(self, table: SeedTable, spares: Spares) -> None:
        for field in (field for field in table.labels if table.kind.key and not self._follows_a_name(table, field)):
            present = [row[field] for row in table.rows]
            old = [*filter(self._is_free, present)]
            taken = {*present, *self._texts.values()}
            new = [text for text in spares(table.name, field) if text not in taken and text not in self._said]
            self._texts |= zip(old, self._draw.sample([*old, *filter(self._is_free, new)], len(old)), strict=True)

    def _rename_keys(self, table: SeedTable) -> None:
        """Only those that look drawn at random."""
        keys, ids = [table.key_of(row) for row in table.rows], table.kind.ids
        is_text = len(table.kind.key) == 1 and all(isinstance(row[table.kind.key[0]], str) for row in table.rows)
        if is_text and not (ids and ids.sequential) and all(re.fullmatch(r"\D{0,5}[\da-fA-F-]{6,}", k) for k in keys):
            like, used = Ids(like=[*keys[:8]]), set(keys)
            for key in filter(self._is_free, keys):
                self._texts[key] = random_id(like, used, self._draw)
                used.add(self._texts[key])

    def _spread(self, table: SeedTable) -> _Spread | None:
        keys = [row[table.kind.key[0]] for row in table.rows] if len(table.kind.key) == 1 else []
        verify = self._scenario.verify
        if not keys or any(type(key) is not int for key in keys) or (verify and (verify.state or verify.table)):
            return None
        if not links_are_known(self._tables):
            return None
        for call in self._scenario.solution:
            named = (v for name, v in call.arguments.items() if referred(self._spec, call.name).get(name) == table.name)
            if whole(*(str(key) for key in leaves([*named]) if type(key) is int and key in keys)).search(self._said):
                return None
        return _Spread(sorted(keys), list(itertools.accumulate(self._draw.choice([0, 0, 1, 2, 3]) for _ in keys)))

    def _argument(self, tool: str, name: str, value: Json) -> Json:
        spread = self._spreads.get(referred(self._spec, tool).get(name, ""))
        return spread(value) if spread else value

    def _renumbered(self, table: SeedTable, row: Record) -> Record:
        owners = dict.fromkeys(table.kind.key, table.name) | {field: to.to for field, to in table.kind.links.items()}
        return row | {
            f: self._spreads[owner](row[f]) for f, owner in owners.items() if owner in self._spreads and f in row
        }
