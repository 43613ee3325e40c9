"""Adds, drops and moves the records that a task has nothing to do with."""

import random
from dataclasses import replace

from nextstate.core.scenario import Scenario
from nextstate.core.values import leaves
from nextstate.domains.base import WorldSpec
from nextstate.state.collection import key_text
from nextstate.state.ids import fresh_id
from nextstate.synth.references import referenced_collections
from nextstate.synth.vary.records import Record, SeedTable, Tables, links_are_known
from nextstate.synth.vary.renaming import with_lower_case
from nextstate.synth.vary.substitution import Substitution, text_for_agent

RecordId = tuple[str, str]
"""A collection's name and a key in it."""
_MAX_DROPPED_SHARE = 0.4
_MAX_ADDED_SHARE = 0.3
_RELINKED_SHARE = 0.5


def named_records(spec: WorldSpec, scenario: Scenario, tables: Tables) -> set[RecordId]:
    """Returns the records that the task or the solution names."""
    said = text_for_agent(scenario).casefold()
    named = set()
    for table in tables.values():
        for row in table.rows:
            if any(text.casefold() in said for text in table.identifiers(row)):
                named.add((table.name, table.key_of(row)))
    for call in scenario.solution:
        for name, collection in referenced_collections(spec, call.name).items():
            value = call.arguments.get(name)
            if not isinstance(value, dict):
                named.update((collection, key_text(key)) for key in leaves(value) if key is not None)
    return named


class Background:
    def __init__(self, spec: WorldSpec, scenario: Scenario, tables: Tables, replies: str, draw: random.Random) -> None:
        """`replies` is the text of all the replies that the solution gets."""
        self._tables, self._replies, self._draw = tables, replies, draw
        self._named = named_records(spec, scenario, tables)
        rows = [(table, row) for table in tables.values() for row in table.rows]
        pointers = (table.targets(row) for table, row in rows if (table.name, table.key_of(row)) in self._named)
        self._used = self._named.union(*pointers)
        self._pointed_at = {target for table, row in rows for target in table.targets(row)}
        self._given = {leaf for call in scenario.solution for leaf in leaves(call.arguments) if isinstance(leaf, str)}

    def vary(self, look_alikes: int) -> Tables:
        if not links_are_known(self._tables):
            return self._tables
        return {
            name: replace(table, rows=self._varied_rows(table, look_alikes)) for name, table in self._tables.items()
        }

    def _is_unrelated(self, table: SeedTable, row: Record) -> bool:
        names = table.identifiers(row)
        return (
            bool(names)
            and not any(name in self._replies for name in names)
            and self._used.isdisjoint([(table.name, table.key_of(row)), *table.targets(row)])
            and self._given.isdisjoint(leaves(row))
        )

    def _varied_rows(self, table: SeedTable, look_alikes: int) -> list[Record]:
        draw = self._draw
        unrelated = [row for row in table.rows if self._is_unrelated(table, row)]
        # Where both ends of a link list each other, a change to one would need a change to the other.
        if (
            not unrelated
            or len(table.collection.key) != 1
            or any(link.back for link in table.collection.links.values())
        ):
            return table.rows
        droppable = [row for row in unrelated if (table.name, table.key_of(row)) not in self._pointed_at]
        dropped = draw.sample(droppable, int(len(droppable) * draw.uniform(0, _MAX_DROPPED_SHARE)))
        rows = [self._relinked(table, row) if row in unrelated else row for row in table.rows if row not in dropped]
        named = [row for row in table.rows if (table.name, table.key_of(row)) in self._named]
        originals = [
            *named * look_alikes,
            *draw.choices(unrelated, k=int(len(unrelated) * draw.uniform(0, _MAX_ADDED_SHARE))),
        ]
        if not table.name_field:
            return rows
        for original in originals:
            template = self._relinked(table, draw.choice(unrelated))
            if namesake := self._namesake(table, original, template, [*table.rows, *rows]):
                rows.append(namesake)
        return rows

    def _relinked(self, table: SeedTable, row: Record) -> Record:
        relinked = dict(row)
        for field, link in table.collection.links.items():
            options = [other[field] for other in table.rows if self._is_unused(link.to, other.get(field))]
            if options and self._is_unused(link.to, row.get(field)) and self._draw.random() < _RELINKED_SHARE:
                relinked[field] = self._draw.choice(options)
        return relinked

    def _is_unused(self, collection: str, key: object) -> bool:
        return isinstance(key, str | int) and (collection, key_text(key)) not in self._used

    def _namesake(self, table: SeedTable, original: Record, template: Record, others: list[Record]) -> Record | None:
        """Returns a copy of `template` with `original`'s first or last name, or None if that would clash."""
        field = table.name_field or ""
        shared = self._draw.choice([0, -1])
        other = -1 - shared
        old = template[field].split()
        words = {old[shared]: original[field].split()[shared], old[other]: self._draw.choice(table.name_parts(other))}
        namesake: Record = Substitution(with_lower_case(words)).data(template)
        namesake |= {name: template[name] for name in table.collection.links if name in template}
        namesake[table.collection.key[0]] = fresh_id(
            table.collection, {table.key_of(row) for row in others}, self._draw
        )
        is_new = all(namesake[label] != row[label] for label in table.labels for row in others)
        return namesake if is_new and self._given.isdisjoint(leaves(namesake)) else None
