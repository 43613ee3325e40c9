"""Learns how a list is filtered, ordered and paged."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.domains.mcp.commits import shown_by, shows_every_match
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import all_names, looks_like_page_size
from nextstate.domains.mcp.learn.replay import ReplayedTurn
from nextstate.domains.mcp.learn.terms import UNKNOWN, agreed, label_conditions, value_of
from nextstate.domains.mcp.rules import ListQuery, Scope
from nextstate.domains.mcp.spec import View
from nextstate.rules.expressions import LocalScope, access, expression, holds
from nextstate.state.records import Record, RecordTable, Undetermined
from nextstate.state.rows import plain_name

_PAGE_START_NAME = re.compile(r"offset|skip|start|page|cursor|from", re.I)
_MAX_CALLS = 120
_MAX_ROWS = 200
_SMALLEST_PAGE = 3
_CALLS_WITHOUT_AN_ARGUMENT = 3
_PAIRS_TO_TRUST_AN_ORDER = 4


@dataclass(eq=False)
class _Example:
    """A call, and a record that it did or did not list."""

    scope: Scope
    record: Record
    verdicts: dict[str, bool | None] = dataclasses.field(default_factory=dict)
    """Whether the record passes each condition that was tried. The search tries most of them many times."""


@dataclass
class _Listing:
    """The records that one call listed, and the known records that it left out."""

    scope: Scope
    listed: list[Record]
    unlisted: list[Record]

    @property
    def keys(self) -> list[str]:
        return [record.key or "" for record in self.listed]

    @cached_property
    def listed_examples(self) -> list[_Example]:
        return [_Example(self.scope, record) for record in self.listed[:_MAX_ROWS]]

    @cached_property
    def unlisted_examples(self) -> list[_Example]:
        return [_Example(self.scope, record) for record in self.unlisted]


def learn_query(
    name: str, view: View, collection: LearnedCollection, turns: list[ReplayedTurn], related: list[str]
) -> View:
    """Returns the view with its query filled in, or with none if no query fits every recording.

    `related` are conditions that tie this list to others in the same reply.
    """
    blank = view.model_copy(update={"where": None, "order": None, "descending": False, "start": None, "size": None})
    listings = [_listing(name, blank, turn) for turn in turns[:_MAX_CALLS]]
    if query := _find_query(blank, collection, listings, related):
        return query
    # One argument that is not understood need not spoil the calls that do without it.
    for argument in all_names(listing.scope.args for listing in listings):
        others = [listing for listing in listings if argument not in listing.scope.args]
        if len(others) >= _CALLS_WITHOUT_AN_ARGUMENT and (query := _find_query(blank, collection, others, related)):
            return query
    return blank


def related_conditions(collection: LearnedCollection, earlier: dict[str, tuple[View, LearnedCollection]]) -> list[str]:
    """Returns conditions such as "either end is among the records found", for a second list in one reply."""
    conditions = []
    links = collection.spec.links
    for name, (view, other) in earlier.items():
        if view.where is not None and len(other.spec.key) == 1:
            keys = f"[{access('x', other.spec.key[0])} for x in {name}.rows]"
            ends = [f"{access('row', field)} in {keys}" for field, link in links.items() if link.to == other.name]
            conditions += ends
            if len(ends) > 1:
                conditions += [" and ".join(ends), " or ".join(ends)]
    return conditions


def _listing(name: str, view: View, turn: ReplayedTurn) -> _Listing:
    table = RecordTable(turn.after, view.collection)
    keys = [seen.key for seen in shown_by(name, view, turn.scope, turn.call.reply)]
    listed = [Record(turn.after, view.collection, key, turn.after.row(view.collection, key)) for key in keys]
    shown = set(keys)
    unlisted = (record for record in table.known() if record.row.exists and record.key not in shown)
    return _Listing(turn.scope.but(after=turn.after), listed, list(islice(unlisted, _MAX_ROWS)))


def _find_query(
    blank: View, collection: LearnedCollection, listings: list[_Listing], related: list[str]
) -> View | None:
    """Returns the first combination of paging, filters and order that reproduces every listing."""
    sorting = _find_sort_arguments(collection, listings)
    in_default_order = [listing for listing in listings if not sorting or sorting.by not in listing.scope.args]
    for size, start, paging_arguments in _pagings(listings):
        paged = blank.model_copy(update={"where": [], "size": size, "start": start})
        not_filters = paging_arguments | set(sorting or ())
        paged.where = _FilterSearch(paged, collection, listings, not_filters, related).learn()
        if paged.where is None:
            continue
        for default_order in _orders(collection, in_default_order):
            order, descending = sorting.with_default(*default_order) if sorting else default_order
            candidate = paged.model_copy(update={"order": order, "descending": descending})
            if all(_reproduces(candidate, listing) for listing in listings):
                return candidate
    return None


def _reproduces(view: View, listing: _Listing) -> bool:
    query = ListQuery(view, listing.scope.but(after=None))
    try:
        start, size = query.window()
        return [record.key for record in query.matches()][start:][:size] == listing.keys
    except Undetermined:
        return True


# Paging


def _pagings(listings: list[_Listing]) -> Iterator[tuple[str | None, str | None, set[str]]]:
    """Yields candidates for a page's size and start, with the arguments that they use."""
    arguments = [pair for listing in listings for pair in listing.scope.args.items()]
    integers = list(dict.fromkeys(name for name, value in arguments if type(value) is int))
    limits = [
        name
        for name in filter(looks_like_page_size, integers)
        if all(len(listing.listed) <= listing.scope.args.get(name, 1e9) for listing in listings)
    ]
    for limit in [*limits, None]:
        positions = [name for name in integers if name != limit and _PAGE_START_NAME.search(name)]
        for size in _page_sizes(limit, listings):
            if size:
                for position in positions:
                    for start in _page_starts(position, size, listings):
                        yield size, start, {position, limit or ""}
            yield size, None, {limit or ""}


def _page_sizes(limit: str | None, listings: list[_Listing]) -> Iterator[str | None]:
    """Yields the argument `limit` alone, and then with a default if several lists without it stop at one length."""
    given = access("args", limit) if limit else None
    yield given
    lengths = [len(listing.listed) for listing in listings if limit not in listing.scope.args]
    longest = max(lengths, default=0)
    if lengths.count(longest) > 1 and longest >= _SMALLEST_PAGE:
        yield f"first({given}, {longest})" if given else str(longest)


def _page_starts(position: str, size: str, listings: list[_Listing]) -> list[str]:
    """Returns the readings of the argument `position`: as an offset, or as a page number from one or from zero."""
    given = access("args", position)
    pages = [f"{given} * {size} if {given} is not None else 0"]
    if all(listing.scope.args.get(position, 1) > 0 for listing in listings):
        pages.insert(0, f"({given} - 1) * {size} if {given} is not None else 0")
    return [*pages, given] if "page" in position.lower() else [given, *pages]


# Filters


class _FilterSearch:
    """Adds conditions that admit every listed record, until they rule out every record that was left out."""

    def __init__(
        self,
        view: View,
        collection: LearnedCollection,
        listings: list[_Listing],
        not_filters: set[str],
        related: list[str],
    ) -> None:
        self._collection = collection
        self._fields = collection.spec.fields
        self._related = related
        self._arguments: dict[str, Json] = {}
        self._listed: list[_Example] = []
        self._unexplained: list[_Example] = []
        self._where: list[str] = []
        for listing in listings:
            self._arguments |= {name: value for name, value in listing.scope.args.items() if name not in not_filters}
            self._listed += listing.listed_examples
            if shows_every_match(ListQuery(view, listing.scope), listing.keys):
                self._unexplained += listing.unlisted_examples

    def learn(self) -> list[str] | None:
        unused_texts = []
        for name, value in self._arguments.items():
            namesakes = [field for field in self._fields if plain_name(field) == plain_name(name)]
            is_adopted = self._adopt_best(self._comparisons(name, value, namesakes[:1]), min_excluded=0)
            if not is_adopted and not isinstance(value, str):
                self._adopt_best(self._comparisons(name, value, self._fields))
            if isinstance(value, str) and not self._uses(name):
                unused_texts.append(name)
        # A text argument may have to equal some field. Failing that, it may be searched for in several.
        for name in unused_texts:
            rival_search = self._text_search(name, narrowest=True)
            self._adopt_best(self._comparisons(name, "", self._fields), rival_search=rival_search)
        for name in unused_texts:
            if not self._uses(name) and (search := self._text_search(name)):
                self._adopt_best([search], min_excluded=0)
        while self._unexplained:
            if not self._adopt_best([*self._related, *label_conditions(self._collection)]):
                break
        # A record of which too little is known to tell is no evidence against the filter.
        for example in self._unexplained:
            if all(_admits(source, example) for source in self._where):
                return None
        return self._where

    def _uses(self, name: str) -> bool:
        return any(name in expression(source).arguments for source in self._where)

    def _comparisons(self, name: str, value: Json, fields: Iterable[str]) -> Iterator[str]:
        """Yields the ways in which an argument with a value like this may be compared with each field."""
        given = access("args", name)
        for field in fields:
            stored = access("row", field)
            types = self._fields[field]
            if isinstance(value, list) and "array" in types:
                yield f"all([x in {stored} for x in {given}])"
                yield f"any([x in {stored} for x in {given}])"
            elif isinstance(value, list):
                yield f"{stored} in {given}"
            elif "array" in types:
                yield f"{given} in {stored}"
            else:
                yield f"{stored} == {given}"
                yield f"lower({stored}) == lower({given})"
                if "date" in types or (type(value) in (int, float) and ("number" in types or "integer" in types)):
                    yield from (f"{stored} {relation} {given}" for relation in (">=", "<=", ">", "<"))

    def _admits_listed(self, source: str) -> bool:
        """Whether the condition holds for some listed record, and fails for none."""
        arguments = expression(source).arguments
        holds_for_one = False
        for example in self._listed:
            if arguments <= example.scope.args.keys():
                verdict = _admits(source, example)
                if verdict is False:
                    return False
                holds_for_one = holds_for_one or bool(verdict)
        return holds_for_one

    def _excluded_by(self, source: str) -> int:
        return sum(_admits(source, example) is False for example in self._unexplained)

    def _adopt_best(self, candidates: Iterable[str], min_excluded: int = 1, rival_search: str | None = None) -> bool:
        """Adopts the condition that admits every listed record and rules out the most others, if there is one."""
        excluded = {source: self._excluded_by(source) for source in candidates if self._admits_listed(source)}
        best = max(excluded, key=excluded.__getitem__, default=None)
        if best is None or excluded[best] < min_excluded:
            return False
        # An exact match beats a search only where it rules out more, or the field holds a few labels.
        if rival_search and excluded[best] <= self._excluded_by(rival_search):
            if not any(self._collection.labels(field) for field in self._fields if access("row", field) in best):
                return False
        self._where.append(best)
        self._unexplained = [example for example in self._unexplained if _admits(best, example) is not False]
        return True

    def _text_search(self, name: str, *, narrowest: bool = False) -> str | None:
        """Returns a condition that the argument is a substring of some field, if one fits.

        The recordings rarely show just which fields are searched, or whether case matters. So the condition holds where
        the narrowest and the widest reading agree, unless only the `narrowest` is asked for.
        """
        fields = [field for field, types in self._fields.items() if "string" in types or "array" in types]
        links = self._collection.spec.links
        listed = [example for example in self._listed if name in example.scope.args]
        unlisted = [] if narrowest else [example for example in self._unexplained if name in example.scope.args]
        readings = []
        for ignore_case in (False, True):
            # If a search of all fields does not find the listed records, no narrower one does.
            if not self._admits_listed(_contains(name, fields, ignore_case)):
                continue
            searches = {field: _contains(name, [field], ignore_case) for field in fields}
            false_hits = {field: len(_hits(searches[field], unlisted)) for field in fields}
            needed = _covering_fields(searches, listed, false_hits)
            if needed and self._admits_listed(_contains(name, needed, ignore_case)):
                possible = [field for field in fields if field in needed or not (false_hits[field] or field in links)]
                reading = _SearchReading(
                    false_hits=sum(false_hits[field] for field in needed),
                    narrowest=_contains(name, [field for field in fields if field in needed], ignore_case),
                    widest=_contains(name, possible, ignore_case),
                )
                readings.append(reading)
        if not readings:
            return None
        best = [reading for reading in readings if reading.false_hits == min(readings).false_hits]
        return best[0].narrowest if narrowest else agreed(best[0].narrowest, best[-1].widest)


class _SearchReading(NamedTuple):
    false_hits: int
    narrowest: str
    widest: str


def _admits(source: str, example: _Example) -> bool | None:
    """Whether the record passes the condition, or None if that is unknown. It passes if the call omits an argument."""
    if source not in example.verdicts:
        applies = expression(source).arguments <= example.scope.args.keys()
        example.verdicts[source] = holds(source, LocalScope("row", example.record, example.scope)) if applies else True
    return example.verdicts[source]


def _hits(source: str, examples: list[_Example]) -> list[_Example]:
    return [example for example in examples if _admits(source, example)]


def _contains(argument: str, fields: list[str], ignore_case: bool) -> str:
    parts = [access("args", argument), *(access("row", field) for field in fields)]
    return f"contains({', '.join(f'lower({part})' if ignore_case else part for part in parts)})"


def _covering_fields(searches: dict[str, str], listed: list[_Example], false_hits: dict[str, int]) -> list[str]:
    """Greedily picks fields until their searches find every listed record that any field's search finds."""
    needed = []
    uncovered = listed
    while uncovered and searches:
        hits = {field: _hits(search, uncovered) for field, search in searches.items()}
        best = max(searches, key=lambda field: (bool(hits[field]), not false_hits[field], len(hits[field])))
        if not hits[best]:
            break
        needed.append(best)
        covered = set(map(id, hits[best]))
        uncovered = [example for example in uncovered if id(example) not in covered]
    return needed


# Order


class _SortArguments(NamedTuple):
    """The arguments that name the field to sort by, and the direction."""

    by: str
    direction: str = ""

    def with_default(self, order: str | None, descending: bool) -> tuple[str, bool | str]:
        """Returns a view's `order` and `descending`, which fall back to these where a call names no field."""
        by = access("args", self.by)
        chosen = f"row[{by}] if {by} is not None else {order or 0}"
        if not self.direction:
            return chosen, f"{by} is None" if descending else False
        return chosen, f"lower({access('args', self.direction)}) == 'desc' if {by} is not None else {descending}"


def _find_sort_arguments(collection: LearnedCollection, listings: list[_Listing]) -> _SortArguments | None:
    values = defaultdict(set)
    for listing in listings:
        for name, value in listing.scope.args.items():
            values[name].add(str(value))
    by = next((name for name, texts in values.items() if texts <= collection.spec.fields.keys()), None)
    direction = next((name for name, texts in values.items() if {*map(str.lower, texts)} <= {"asc", "desc"}), "")
    return _SortArguments(by, direction) if by and by not in collection.spec.fields else None


def _orders(collection: LearnedCollection, listings: list[_Listing]) -> Iterator[tuple[str | None, bool]]:
    """Yields the orders that the lists are in, best supported first, each with whether it descends.

    None stands for the order in which records were made.
    """
    fields = [*collection.spec.key[:1], *collection.spec.fields]
    sources = dict.fromkeys(form.format(access("row", field)) for field in fields for form in ("{}", "lower({})"))
    support: dict[tuple[str | None, bool], int] = {}
    for source in sources:
        neighbours = []
        for listing in listings:
            values = [
                value_of(source, LocalScope("row", record, listing.scope)) for record in listing.listed[:_MAX_ROWS]
            ]
            neighbours += [(a, b) for a, b in pairwise(values) if a != b and UNKNOWN not in (a, b)]
        try:
            directions = {a > b for a, b in neighbours}
        except TypeError:
            continue
        if len(directions) == 1:
            support[source, directions.pop()] = len({repr(pair) for pair in neighbours})
    best_first = sorted(support, key=lambda order: -support[order])
    yield from (order for order in best_first if support[order] >= _PAIRS_TO_TRUST_AN_ORDER)
    yield None, False
    yield None, True
    yield from (order for order in best_first if support[order] < _PAIRS_TO_TRUST_AN_ORDER)
