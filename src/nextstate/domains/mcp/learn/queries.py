"""Learns how a list is filtered, ordered and paged."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.domains.mcp.commits import shown_by, shows_every_match
from nextstate.domains.mcp.learn.catalogue import LearnedCollection
from nextstate.domains.mcp.learn.replay import ReplayedTurn
from nextstate.domains.mcp.learn.samples import UNKNOWN, agreed, value_of
from nextstate.domains.mcp.learn.terms import labels
from nextstate.domains.mcp.rules import ListQuery, Scope
from nextstate.domains.mcp.spec import View
from nextstate.rules.expressions import Local, access, expression, holds
from nextstate.state.exports import plain_name
from nextstate.state.records import Record, RecordTable, Undetermined

SIZE_NAME = re.compile(r"limit|size|per.?page|max|count|top|first|^[nk]$|num", re.I)
_START = re.compile(r"offset|skip|start|page|cursor|from", re.I)
_MOST_CALLS = 120
_MOST_ROWS = 200
_SMALLEST_PAGE = 3
_CALLS_WITHOUT_AN_ARGUMENT = 3
_PAIRS_TO_TRUST_AN_ORDER = 4


@dataclass
class _Result:
    scope: Scope
    listed: list[Record]
    unlisted: list[Record]

    @property
    def keys(self) -> list[str]:
        return [record.key or "" for record in self.listed]


Pair = tuple[Scope, Record]


def learn_query(
    name: str, view: View, kind: LearnedCollection, moments: list[ReplayedTurn], related: list[str]
) -> View:
    """The view with its query filled in, or with none if no query fits every recording.

    `related` are conditions that tie this list to others in the same reply.
    """
    bare = view.model_copy(update={"where": None, "order": None, "descending": False, "start": None, "size": None})
    results = [_result(name, bare, moment) for moment in moments[:_MOST_CALLS]]
    if query := _query(bare, kind, results, related):
        return query
    # One argument that is not understood need not spoil the calls that do without it.
    for argument in dict.fromkeys(name for result in results for name in result.scope.args):
        others = [result for result in results if argument not in result.scope.args]
        if len(others) >= _CALLS_WITHOUT_AN_ARGUMENT and (query := _query(bare, kind, others, related)):
            return query
    return bare


def _query(bare: View, kind: LearnedCollection, results: list[_Result], related: list[str]) -> View | None:
    sorting = _sorting(kind, results)
    unsorted = [result for result in results if not sorting or sorting.by not in result.scope.args]
    for size, start, used in _pagings(results):
        paged = bare.model_copy(update={"where": [], "size": size, "start": start})
        paged.where = _Filters(paged, kind, results, used | {*(sorting or ())}, related).learn()
        for usual in _orders(kind, unsorted) if paged.where is not None else ():
            order, descending = sorting.or_else(*usual) if sorting else usual
            candidate = paged.model_copy(update={"order": order, "descending": descending})
            if all(_reproduces(candidate, result) for result in results):
                return candidate
    return None


def _result(name: str, view: View, moment: ReplayedTurn) -> _Result:
    table = RecordTable(moment.after, view.collection)
    keys = [seen.key for seen in shown_by(name, view, moment.scope, moment.step.reply)]
    listed = [Record(moment.after, view.collection, key, moment.after.row(view.collection, key)) for key in keys]
    shown = set(keys)
    unlisted = (record for record in table.known() if record.row.exists and record.key not in shown)
    return _Result(moment.scope.but(after=moment.after), listed, list(islice(unlisted, _MOST_ROWS)))


def _pagings(results: list[_Result]) -> Iterator[tuple[str | None, str | None, set[str]]]:
    """Candidates for a page's size and start, with the arguments that they use."""
    whole = list(dict.fromkeys(n for result in results for n, value in result.scope.args.items() if type(value) is int))
    limits = [
        n for n in whole if SIZE_NAME.search(n) and all(len(r.listed) <= r.scope.args.get(n, 1e9) for r in results)
    ]
    for limit in [*limits, None]:
        unlimited = [len(result.listed) for result in results if limit not in result.scope.args]
        longest = max(unlimited, default=0)
        defaults = [None, longest] if unlimited.count(longest) > 1 and longest >= _SMALLEST_PAGE else [None]
        for default in defaults:
            parts = [part for part in (limit and access("args", limit), default and str(default)) if part]
            size = f"first({', '.join(parts)})" if len(parts) > 1 else next(iter(parts), None)
            for position in (name for name in whole if name != limit and _START.search(name) and size):
                given = access("args", position)
                from_one = all(result.scope.args.get(position, 1) > 0 for result in results)
                pages = [f"({given} - 1) * {size}"] * from_one + [f"{given} * {size}"]
                pages = [f"{page} if {given} is not None else 0" for page in pages]
                for start in [*pages, given] if "page" in position.lower() else [given, *pages]:
                    yield size, start, {position, limit or ""}
            yield size, None, {limit or ""}


class _Filters:
    def __init__(
        self, view: View, kind: LearnedCollection, results: list[_Result], paging: set[str], related: list[str]
    ) -> None:
        self._kind, self._related = kind, related
        self._arguments = {n: v for r in results for n, v in r.scope.args.items() if n not in paging}
        self._listed: list[Pair] = [
            (result.scope, record) for result in results for record in result.listed[:_MOST_ROWS]
        ]
        self._unexplained: list[Pair] = [
            (result.scope, record)
            for result in results
            if shows_every_match(ListQuery(view, result.scope), result.keys)
            for record in result.unlisted
        ]
        self._where: list[str] = []

    def learn(self) -> list[str] | None:
        searches = []
        for name, value in self._arguments.items():
            namesake = next((f for f in self._kind.collection.fields if plain_name(f) == plain_name(name)), None)
            exact = [*self._comparisons(name, value, [namesake])] if namesake else []
            if not self._adopt(exact, needed=0) and not (
                isinstance(value, str) or self._adopt(self._any_field(name, value))
            ):
                continue
            if isinstance(value, str) and not self._uses(name):
                searches.append(name)
        for name in searches:
            self._adopt(self._any_field(name, ""), must_beat=self._search(name, dry=True))
        for name in searches:
            if not self._uses(name):
                self._adopt([self._search(name)], needed=0)
        while self._unexplained and self._adopt([*self._related, *labels(self._kind)]):
            pass
        # A record of which too little is known to tell is no evidence against the filter.
        return None if any(self._passes(pair, self._where) for pair in self._unexplained) else self._where

    def _uses(self, name: str) -> bool:
        return any(name in expression(source).arguments for source in self._where)

    def _any_field(self, name: str, value: Json) -> list[str]:
        return list(self._comparisons(name, value, list(self._kind.collection.fields)))

    def _comparisons(self, name: str, value: Json, fields: list[str]) -> Iterator[str]:
        given = access("args", name)
        for field in fields:
            stored, types = access("row", field), self._kind.collection.fields[field]
            if isinstance(value, list):
                yield f"all([x in {stored} for x in {given}])" if "array" in types else f"{stored} in {given}"
                yield from [f"any([x in {stored} for x in {given}])"] * ("array" in types)
            elif "array" in types:
                yield f"{given} in {stored}"
            else:
                yield from (f"{stored} == {given}", f"lower({stored}) == lower({given})")
                if "date" in types or (type(value) in (int, float) and ("number" in types or "integer" in types)):
                    yield from (f"{stored} {relation} {given}" for relation in (">=", "<=", ">", "<"))

    def _verdict(self, source: str, pair: Pair) -> bool | None:
        scope, record = pair
        return holds(source, Local("row", record, scope)) if expression(source).arguments <= scope.args.keys() else True

    def _passes(self, pair: Pair, sources: list[str]) -> bool:
        return all(self._verdict(source, pair) for source in sources)

    def _is_sound(self, source: str) -> bool:
        applies = [pair for pair in self._listed if expression(source).arguments <= pair[0].args.keys()]
        return all(self._verdict(source, pair) is not False for pair in applies) and any(
            self._verdict(source, pair) for pair in applies
        )

    def _excluded_by(self, source: str | None) -> int:
        return sum(self._verdict(source, pair) is False for pair in self._unexplained) if source else 0

    def _adopt(self, candidates: list[str] | list[str | None], needed: int = 1, must_beat: str | None = None) -> bool:
        """Take the condition that admits every listed record and rules out the most others."""
        scores = {source: self._excluded_by(source) for source in candidates if source and self._is_sound(source)}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best] < needed or (must_beat and not self._is_label(best, must_beat, scores[best])):
            return False
        self._where.append(best)
        self._unexplained = [pair for pair in self._unexplained if self._verdict(best, pair) is not False]
        return True

    def _is_label(self, exact: str, search: str, excluded: int) -> bool:
        """An exact match beats a search where it rules out more, or the field holds only a few labels."""
        fields = (field for field in self._kind.collection.fields if access("row", field) in exact)
        return excluded > self._excluded_by(search) or any(self._kind.choices(field) for field in fields)

    def _search(self, name: str, *, dry: bool = False) -> str | None:
        """A substring search, over the fewest fields that it needs and the most that it could cover."""
        given = access("args", name)
        fields = [f for f, types in self._kind.collection.fields.items() if "string" in types or "array" in types]

        def search(over: list[str], fold: bool) -> str:
            parts = [given, *(access("row", field) for field in over)]
            return f"contains({', '.join(f'lower({part})' if fold else part for part in parts)})"

        listed = [pair for pair in self._listed if name in pair[0].args]
        others = [pair for pair in self._unexplained if name in pair[0].args and not dry]
        readings = []
        for fold in (False, True):
            wrong = {f: sum(bool(self._verdict(search([f], fold), pair)) for pair in others) for f in fields}
            needed, uncovered = [], listed
            while uncovered and fields:
                hits = {f: [pair for pair in uncovered if self._verdict(search([f], fold), pair)] for f in fields}
                best = max(fields, key=lambda field: (bool(hits[field]), not wrong[field], len(hits[field])))
                if not hits[best]:
                    break
                needed.append(best)
                covered = set(map(id, hits[best]))
                uncovered = [pair for pair in uncovered if id(pair) not in covered]
            if needed and self._is_sound(search(needed, fold)):
                possible = [f for f in fields if f in needed or not (wrong[f] or f in self._kind.collection.links)]
                readings.append(
                    (
                        sum(wrong[f] for f in needed),
                        search([f for f in fields if f in needed], fold),
                        search(possible, fold),
                    )
                )
        fitting = [reading for reading in readings if reading[0] == min(readings)[0]]
        return agreed(fitting[0][1], None if dry else fitting[-1][2]) if fitting else None


class _Sorting(NamedTuple):
    """The arguments that name the field to sort by, and the direction."""

    by: str
    direction: str = ""

    def or_else(self, order: str | None, descending: bool) -> tuple[str, bool | str]:
        by, direction = access("args", self.by), access("args", self.direction)
        chosen = f"row[{by}] if {by} is not None else {order or 0}"
        if not self.direction:
            return chosen, f"{by} is None" if descending else False
        return chosen, f"lower({direction}) == 'desc' if {by} is not None else {descending}"


def _sorting(kind: LearnedCollection, results: list[_Result]) -> _Sorting | None:
    values = defaultdict(set)
    for name, value in (pair for result in results for pair in result.scope.args.items()):
        values[name].add(str(value))
    by = next((name for name, own in values.items() if own <= kind.collection.fields.keys()), None)
    direction = next((name for name, own in values.items() if {*map(str.lower, own)} <= {"asc", "desc"}), "")
    return _Sorting(by, direction) if by and by not in kind.collection.fields else None


def _orders(kind: LearnedCollection, results: list[_Result]) -> Iterator[tuple[str | None, bool]]:
    """Orders that the lists are in, best supported first. None is the order in which records were made."""
    fields = [*kind.collection.key[:1], *kind.collection.fields]
    sources = dict.fromkeys(form.format(access("row", field)) for field in fields for form in ("{}", "lower({})"))
    supported: dict[tuple[str | None, bool], int] = {}
    for source in sources:
        columns = [
            [value_of(source, Local("row", r, result.scope)) for r in result.listed[:_MOST_ROWS]] for result in results
        ]
        pairs = [(a, b) for column in columns for a, b in pairwise(column) if a != b and UNKNOWN not in (a, b)]
        try:
            directions = {a > b for a, b in pairs}
        except TypeError:
            continue
        if len(directions) == 1:
            supported[source, directions.pop()] = len({repr(pair) for pair in pairs})
    best_first = sorted(supported, key=lambda order: -supported[order])
    yield from (order for order in best_first if supported[order] >= _PAIRS_TO_TRUST_AN_ORDER)
    yield from ((None, False), (None, True))
    yield from (order for order in best_first if supported[order] < _PAIRS_TO_TRUST_AN_ORDER)


def _reproduces(view: View, result: _Result) -> bool:
    query = ListQuery(view, result.scope.but(after=None))
    try:
        start, size = query.window()
        return [record.key for record in query.matches()][start:][:size] == result.keys
    except Undetermined:
        return True


def related_conditions(kind: LearnedCollection, earlier: dict[str, tuple[View, LearnedCollection]]) -> list[str]:
    """Conditions such as "either end is among the records found", for a second list in one reply."""
    conditions = []
    for name, (view, other) in earlier.items():
        if view.where is not None and len(other.collection.key) == 1:
            keys = f"[{access('x', other.collection.key[0])} for x in {name}.rows]"
            ends = [
                f"{access('row', f)} in {keys}" for f, link in kind.collection.links.items() if link.to == other.name
            ]
            conditions += [*ends, " and ".join(ends), " or ".join(ends)] if len(ends) > 1 else ends
    return conditions
