"""Adds, drops and moves the records that a task has nothing to do with."""

import random
from dataclasses import replace

from nextstate.core.scenario import Scenario
from nextstate.core.values import leaves
from nextstate.domains.base import WorldSpec
from nextstate.state.collection import key_text
from nextstate.state.ids import fresh_id
from nextstate.synth.references import referred
from nextstate.synth.vary.records import Record, SeedTable, Tables, links_are_known
from nextstate.synth.vary.renaming import with_lower_case
from nextstate.synth.vary.substitution import Substitution, said_in

Place = tuple[str, str]
_MOST_DROPPED, _MOST_ADDED, _MOVED = 0.4, 0.3, 0.5


def concerned(spec: WorldSpec, scenario: Scenario, tables: Tables) -> set[Place]:
    """The records that the task or the solution names."""
    said = said_in(scenario).casefold()
    named = {
        (table.name, table.key_of(row))
        for table in tables.values()
        for row in table.rows
        if any(text.casefold() in said for text in table.identifiers(row))
    }
    return named | {
        (collection, key_text(key))
        for call in scenario.solution
        for name, collection in referred(spec, call.name).items()
        if not isinstance(value := call.arguments.get(name), dict)
        for key in leaves(value)
        if key is not None
    }


class Background:
    def __init__(self, spec: WorldSpec, scenario: Scenario, tables: Tables, replies: str, draw: random.Random) -> None:
        """`replies` is what the solution is told."""
        self._tables, self._replies, self._draw = tables, replies, draw
        self._named = concerned(spec, scenario, tables)
        rows = [(table, row) for table in tables.values() for row in table.rows]
        pointers = (table.targets(row) for table, row in rows if (table.name, table.key_of(row)) in self._named)
        self._used = self._named.union(*pointers)
        self._pointed_at = {target for table, row in rows for target in table.targets(row)}
        self._given = {leaf for call in scenario.solution for leaf in leaves(call.arguments) if isinstance(leaf, str)}

    def vary(self, look_alikes: int) -> Tables:
        if not links_are_known(self._tables):
            return self._tables
        return {name: replace(table, rows=self._rows(table, look_alikes)) for name, table in self._tables.items()}

    def _is_free(self, table: SeedTable, row: Record) -> bool:
        names = table.identifiers(row)
        return (
            bool(names)
            and not any(name in self._replies for name in names)
            and self._used.isdisjoint([(table.name, table.key_of(row)), *table.targets(row)])
            and self._given.isdisjoint(leaves(row))
        )

    def _rows(self, table: SeedTable, look_alikes: int) -> list[Record]:
        free, draw = [row for row in table.rows if self._is_free(table, row)], self._draw
        # Where both ends of a link list each other, a change to one would need a change to the other.
        if not free or len(table.kind.key) != 1 or any(link.back for link in table.kind.links.values()):
            return table.rows
        loose = [row for row in free if (table.name, table.key_of(row)) not in self._pointed_at]
        dropped = draw.sample(loose, int(len(loose) * draw.uniform(0, _MOST_DROPPED)))
        rows = [self._moved(table, row) if row in free else row for row in table.rows if row not in dropped]
        named = [row for row in table.rows if (table.name, table.key_of(row)) in self._named]
        models = [*named * look_alikes, *draw.choices(free, k=int(len(free) * draw.uniform(0, _MOST_ADDED)))]
        for model in models if table.name_field else ():
            if twin := self._namesake(table, model, self._moved(table, draw.choice(free)), [*table.rows, *rows]):
                rows.append(twin)
        return rows

    def _moved(self, table: SeedTable, row: Record) -> Record:
        moved = dict(row)
        for field, link in table.kind.links.items():
            options = [other[field] for other in table.rows if self._is_spare(link.to, other.get(field))]
            if options and self._is_spare(link.to, row.get(field)) and self._draw.random() < _MOVED:
                moved[field] = self._draw.choice(options)
        return moved

    def _is_spare(self, collection: str, key: object) -> bool:
        return isinstance(key, str | int) and (collection, key_text(key)) not in self._used

    def _namesake(self, table: SeedTable, model: Record, template: Record, others: list[Record]) -> Record | None:
        """A copy of `template` that has half of `model`'s name."""
        field, place = table.name_field or "", self._draw.choice([0, -1])
        old, kept = template[field].split(), model[field].split()[place]
        words = {old[place]: kept, old[-1 - place]: self._draw.choice(table.name_parts(-1 - place))}
        twin: Record = Substitution(with_lower_case(words)).data(template)
        twin |= {name: template[name] for name in table.kind.links if name in template}
        twin[table.kind.key[0]] = fresh_id(table.kind, {table.key_of(row) for row in others}, self._draw)
        is_new = all(twin[label] != row[label] for label in table.labels for row in others)
        return twin if is_new and self._given.isdisjoint(leaves(twin)) else None
