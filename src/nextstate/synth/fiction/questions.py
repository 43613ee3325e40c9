"""Draws a query, runs its SQL for the answer, and words a question for it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.core.scenario import AnswerTable
from nextstate.core.types import Json
from nextstate.core.values import digest
from nextstate.synth.fiction.database import Database, FictionTable, quoted
from nextstate.synth.fiction.pages import Phrasing, listed

KINDS = ("fact", "hops", "comparison", "table", "filtered", "extreme", "nested")
_MAX_ROWS = 12
Path = Sequence[str]
"""The labels of links to follow, and then perhaps an attribute's."""


@dataclass(frozen=True)
class QuestionQuery:
    """Asks for the values at `picks` of the rows in `names`, or else of the rows from which `via` leads to `anchor`.

    `above` keeps only the rows where a column exceeds a value, and `highest` only those where a column is greatest.
    """

    kind: str
    noun: str
    picks: Sequence[Path]
    names: Sequence[str] = ()
    via: Path = ()
    anchor: str = ""
    above: tuple[str, Json] | None = None
    highest: str = ""

    @property
    def is_about_one(self) -> bool:
        return len(self.names) == 1

    @property
    def structure(self) -> str:
        return digest(self.kind, len(self.names), len(self.via), sorted(map(len, self.picks)))

    @property
    def columns(self) -> list[str]:
        picked = [" of ".join(path[::-1]) for path in self.picks]
        return picked if self.is_about_one else [self.noun, *picked]


@dataclass(frozen=True)
class SearchQuestion:
    query: QuestionQuery
    sql: str
    text: str
    answer: AnswerTable


def _literal(value: Json) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def sql_of(query: QuestionQuery, database: Database) -> str:
    joins: dict[tuple[str, ...], str] = {}

    def column_at(path: Path) -> str:
        """Returns the SQL for the column at the end of a path, and adds the joins that lead to it."""
        alias = "t"
        for depth, label in enumerate(path[:-1], 1):
            target = database.tables[database.columns[label].target]
            steps = tuple(path[:depth])
            onward = f"t{[*joins, steps].index(steps) + 1}"
            joins[steps] = f" JOIN {quoted(target.plural)} {onward} ON {onward}.name = {alias}.{quoted(label)}"
            alias = onward
        return f"{alias}.{quoted(path[-1])}"

    picked = [column_at(path) for path in query.picks]
    shown = ", ".join(picked if query.is_about_one else ["t.name", *picked])
    named = f"t.name IN ({', '.join(map(_literal, query.names))})"
    where = f"{column_at(query.via)} = {_literal(query.anchor)}" if query.via else named
    if query.above:
        label, threshold = query.above
        where += f" AND {column_at([label])} > {_literal(threshold)}"
    source = f"FROM {quoted(database.tables[query.noun].plural)} t{''.join(joins.values())} WHERE {where}"
    if query.highest:
        source += f" AND {column_at([query.highest])} = (SELECT max({column_at([query.highest])}) {source})"
    return f"SELECT {shown} {source} ORDER BY t.name"


class QuestionWriter:
    def __init__(self, database: Database, phrasing: Phrasing, draw: random.Random) -> None:
        self._database, self._phrasing, self._draw = database, phrasing, draw

    def ask(self, kind: str) -> SearchQuestion | None:
        """Draws a question of this kind. Returns None if this draw gives no good one."""
        query = self._draw_query(kind, self._draw.choice(list(self._database.tables.values())))
        if query is None:
            return None
        sql = sql_of(query, self._database)
        rows = self._database.select(sql)
        fewest, most = (1, 1) if query.is_about_one or query.highest else (2, _MAX_ROWS)
        if not fewest <= len(rows) <= most or any(cell is None for row in rows for cell in row):
            return None
        keys: dict[str, Json] = {} if query.is_about_one else {"keys": 1, "keys_given": bool(query.names)}
        answer = AnswerTable(columns=query.columns, rows=[[*map(str, row)] for row in rows], **keys)
        return SearchQuestion(query, sql, self._worded(query), answer)

    def _draw_links(self, table: FictionTable, count: int) -> tuple[list[str], FictionTable]:
        """Follows up to `count` random links. Returns their labels and the table that they lead to."""
        path: list[str] = []
        while len(path) < count and table.links:
            link = self._draw.choice(table.links)
            path.append(link.label)
            table = self._database.tables[link.target]
        return path, table

    def _draw_picks(self, table: FictionTable, count: int, avoided: Path = ()) -> list[Path]:
        options: list[Path] = [[column.label] for column in table.attributes]
        path, last = self._draw_links(table, 1)
        if path and path != avoided[:1] and last.attributes:
            options.append([*path, self._draw.choice(last.attributes).label])
        return self._draw.sample(options, min(count, len(options)))

    def _draw_query(self, kind: str, table: FictionTable) -> QuestionQuery | None:
        draw = self._draw
        names = [row["name"] for row in table.rows]
        if kind in ("fact", "hops"):
            path, last = self._draw_links(table, draw.randint(1, 2) if kind == "hops" else 0)
            if not last.attributes or (kind == "hops" and not path):
                return None
            return QuestionQuery(kind, table.noun, [[*path, draw.choice(last.attributes).label]], [draw.choice(names)])
        if kind == "comparison":
            picks = self._draw_picks(table, draw.randint(1, 3))
            chosen = draw.sample(names, min(draw.randint(2, 4), len(names)))
            return QuestionQuery(kind, table.noun, picks, chosen) if picks else None
        depth = 2 if kind == "nested" else 1
        via, last = self._draw_links(table, depth)
        if len(via) < depth or not table.is_complete:
            return None
        picks = self._draw_picks(table, draw.randint(2, 4), via)
        if not picks:
            return None
        query = QuestionQuery(kind, table.noun, picks, via=via, anchor=draw.choice(last.rows)["name"])
        return self._narrowed(query, table) if kind in ("filtered", "extreme") else query

    def _narrowed(self, query: QuestionQuery, table: FictionTable) -> QuestionQuery | None:
        ordered = [column.label for column in table.columns if column.is_ordered]
        members = [row for row in table.rows if row[query.via[0]] == query.anchor]
        if not ordered or not 3 <= len(members) <= 2 * _MAX_ROWS:
            return None
        label = self._draw.choice(ordered)
        if None in (values := [row[label] for row in members]):
            return None
        if query.kind == "extreme":
            return replace(query, highest=label)
        return replace(query, above=(label, self._draw.choice(sorted(values)[:-2])))

    def _worded(self, query: QuestionQuery) -> str:
        phrasing = self._phrasing
        table = self._database.tables[query.noun]
        what = listed([_phrase(path) for path in query.picks])
        if query.is_about_one:
            asked = phrasing.pick("single").format(what=f"{what} of the {query.noun} {query.names[0]}")
            return f"{asked} Answer with the value alone."
        which = f"the {table.plural} {listed(query.names)}" if query.names else f"all {table.plural}"
        if query.via:
            which += f" where {_phrase(query.via)} is {query.anchor}"
        if query.above:
            which += f" and the {query.above[0]} is greater than {query.above[1]}"
        if query.highest:
            which = f"the one with the greatest {query.highest} among {which}"
        form = phrasing.pick("forms").format(columns=", ".join(query.columns))
        return f"{phrasing.pick('several').format(which=which, what=what)} {form}"


def _phrase(path: Path) -> str:
    return " of ".join(f"the {label}" for label in path[::-1])
