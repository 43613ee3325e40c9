"""The tables that a call is about, and the rows of them that its arguments select."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nextstate.core.types import Json
from nextstate.core.values import compact, is_prose, leaves
from nextstate.domains.mcp.named_records import mentions, singular, words_of
from nextstate.domains.mcp.rules import Scope
from nextstate.state.conditions import CONTAINS, Comparison, Condition, comparisons_in, paths_named, select
from nextstate.state.records import Record
from nextstate.state.rows import plain_name
from nextstate.state.value_index import IndexedTable

_SEARCH_NAMES = {"q", "query", "search", "keyword", "keywords", "text", "term", "pattern", "filter", "contains"}
_RELATIONS = {
    ">=": {"min", "minimum", "gte", "gt", "after", "since", "from", "above"},
    "<=": {"max", "maximum", "lte", "lt", "before", "until", "to", "below"},
    "!=": {"ne", "not", "exclude"},
    CONTAINS: {"like", "contains", "prefix"},
}
_NOT_A_CONJUNCTION = re.compile(r"\b(or|not|union|case|exists)\b|\(\s*select\b", re.I)
_WHERE = re.compile(r"\bwhere\b(.*?)(?:\bhaving\b|$)", re.I | re.S)


@dataclass
class Filter:
    table: IndexedTable
    conditions: list[Condition] = field(default_factory=list)
    searches: list[str] = field(default_factory=list)
    """Texts whose words a row must have. They keep their case, in which the anonymizer recognises a name."""

    def descriptions(self) -> list[str]:
        return [*map(str, self.conditions), *(f"a row has the words of {compact(text)}" for text in self.searches)]

    @property
    def is_empty(self) -> bool:
        return not (self.conditions or self.searches)

    def records(self) -> Iterator[Record]:
        words = re.findall(r"\w+", " ".join(self.searches).casefold())
        return select(self.table.state, self.table.name, self.conditions, words)

    def is_sure_of(self, record: Record) -> bool:
        return all(condition.holds(record.row) for condition in self.conditions)


def query_texts(call: Scope) -> list[str]:
    """Returns the arguments that may be a statement in a query language, or a request's path."""
    texts = []
    for name, value in call.args.items():
        if not isinstance(value, str):
            continue
        is_query = not _SEARCH_NAMES.isdisjoint(words_of(name)) or name in ("sql", "statement")
        if (is_query and " " in value) or ("\n" not in value and not is_prose(value) and re.search("[/=]", value)):
            texts.append(value)
    return texts


def is_in_query(text: str, table: str) -> bool:
    """Whether the table's name is a whole word of the text. `order_id` and `ORDER BY` do not name the orders."""
    words = re.findall(r"\b\w+\b(?!\s+by\b)", text, re.I)
    return singular(plain_name(table)) in {singular(plain_name(word)) for word in words}


def subjects_of(call: Scope, tables: Sequence[IndexedTable], in_code: Sequence[str]) -> list[str]:
    """Returns the tables that the call is about, by the best evidence that there is. `in_code` are its program's."""
    names = [table.name for table in tables]
    texts = [*query_texts(call), *(value for name, value in call.args.items() if mentions(name, "table"))]
    in_texts = [name for name in names if any(is_in_query(str(text), name) for text in texts)]
    in_rules = [view.collection for view in call.tool.shows.values()]
    in_name = [name for name in names if mentions(call.name, name)]
    in_replies = [table.name for table in tables if _is_in_reply(table, "", call.tool.reply_schema)]
    in_description = [name for name in names if mentions(call.tool.description, name)]
    for evidence in (in_texts, in_rules + in_replies + in_name, in_code, in_description):
        if found := [name for name in names if name in evidence]:
            return found
    return []


def _is_in_reply(table: IndexedTable, name: str, schema: Json) -> bool:
    """Whether a reply of this shape has a list that is named after the table, or whose items have its fields."""
    if not isinstance(schema, dict):
        return False
    if isinstance(items := schema.get("items"), dict):
        shown = set(items.get("properties", ()))
        fields = {path.field for path in table.paths}
        if mentions(name, table.name) or (len(shown) > 1 and shown <= fields):
            return True
    parts = [*schema.get("properties", {}).items(), *((name, option) for option in schema.get("anyOf", ()))]
    return any(_is_in_reply(table, part_name, part) for part_name, part in parts)


def filter_for(call: Scope, table: IndexedTable, subjects: Sequence[IndexedTable], named: Sequence[Record]) -> Filter:
    """Reads the call's arguments as a filter on this table. What it cannot read selects every row."""
    found = Filter(table)
    texts = query_texts(call)
    for name, value in _flattened(call.args):
        if value not in texts and (condition := _argument_condition(table, name, value)):
            found.conditions.append(condition)
        elif isinstance(value, str) and name in _SEARCH_NAMES:
            if not comparisons_in(value) and not any(is_in_query(value, other.name) for other in subjects):
                found.searches.append(value)
    for text in texts:
        for comparison in _required_comparisons(text):
            owners = [other for other in subjects if paths_named(comparison.name, other.paths)]
            is_join = isinstance(comparison.value, str) and re.fullmatch(r"[^\W\d]\w*\.[^\W\d]\w*", comparison.value)
            is_column = any(paths_named(comparison.value, other.paths) for other in subjects)
            if owners == [table] and not is_join and not is_column:
                path = paths_named(comparison.name, table.paths)[0]
                found.conditions.append(Condition(path, comparison.relation, [comparison.value]))
    if found.is_empty:
        found.conditions += _links_back(table, named)
    return found


def _flattened(arguments: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from _flattened(value)
        elif value not in (None, "", []):
            yield name, value


def _argument_condition(table: IndexedTable, name: str, value: Json) -> Condition | None:
    """Reads `status`, `min_price` or `created_after` as a condition on the field of that name."""
    values = list(leaves(value))
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return None
    if paths := paths_named(name, table.paths):
        path = paths[0]
        if isinstance(value, str) and not table.keys_with(path, value):
            # No record has just this value. It may be a part of one, or mean that any will do.
            return None if value.casefold() in ("all", "any", "*") else Condition(path, CONTAINS, values)
        return Condition(path, "=", values)
    words = words_of(name)
    for relation, markers in _RELATIONS.items():
        rest = "".join(word for word in words if word not in markers)
        if rest and not markers.isdisjoint(words):
            for spelling in (rest, f"{rest}_at", f"{rest}_on"):
                if paths := paths_named(spelling, table.paths):
                    return Condition(paths[0], relation, values)
    return None


def _required_comparisons(text: str) -> list[Comparison]:
    """Returns the comparisons that every selected row has to meet."""
    if _NOT_A_CONJUNCTION.search(text):
        return []
    if clause := _WHERE.search(text):
        return comparisons_in(clause[1])
    return [] if re.search(r"\b(set|select|values)\b", text, re.I) else comparisons_in(text)


def _links_back(table: IndexedTable, named: Sequence[Record]) -> list[Condition]:
    """Returns the condition that a row belongs to a record of another table that the call names."""
    for path in table.paths:
        link = table.definition.links.get(path.field)
        keys = []
        for record in named:
            is_target = link.to == record.collection if link else mentions(path.inner, record.collection)
            if is_target and record.collection != table.name and path.field == path.inner:
                keys.append(record.key)
        if keys:
            return [Condition(path, "=", keys)]
    return []
