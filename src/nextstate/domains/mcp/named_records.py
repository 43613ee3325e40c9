"""The known records that a call's arguments name, and those that they link to. No rule or program is needed."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote

from nextstate.core.types import Json
from nextstate.state.conditions import FieldPath, comparisons_in, named_values, term
from nextstate.state.records import Record
from nextstate.state.rows import plain_name
from nextstate.state.value_index import IndexedTable

_MOST_PIECES_OF_A_TEXT = 2000
_LONGEST_AMBIGUOUS_NUMBER = 5
_ID_WORDS = ("id", "ids", "no", "number", "key", "keys")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_PIECE = re.compile(r"""[^\s,;()\[\]{}'"`=<>?&|]+""")
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)\1""")


def singular(word: str) -> str:
    """Returns a stem that a noun's singular and plural share."""
    return re.sub(r"(ies|ie|y|es|e|s)$", "", word) if not word.endswith("ss") else word


@lru_cache(maxsize=10_000)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(name))


def mentions(text: str, table: str) -> bool:
    """Whether a name or a text has the table's name in it, in the singular or the plural."""
    noun = " ".join(map(singular, words_of(table)))
    return bool(noun) and f" {noun} " in f" {' '.join(map(singular, words_of(text)))} "


def argument_values(arguments: dict[str, Json]) -> list[tuple[str, Json]]:
    """Returns each value with its name, and after them the pieces of each text: a path's parts, a query's values."""
    values = [pair for name, value in arguments.items() for pair in named_values(name, value)]
    pieces: list[tuple[str, Json]] = []
    for name, value in values:
        if isinstance(value, str):
            pieces += itertools.islice(_pieces(name, value), _MOST_PIECES_OF_A_TEXT)
    return list(dict.fromkeys(values + pieces))


def _pieces(name: str, text: str) -> Iterator[tuple[str, Json]]:
    """A piece is named by the word before it, as in `/users/7`, `ticket 7` and `id IN (7, 8)`."""
    for _, quoted in _QUOTED.findall(text):
        yield "", quoted
    for comparison in comparisons_in(text):
        if comparison.relation == "=":
            yield comparison.name.rpartition(".")[2], comparison.value
    for piece in _PIECE.findall(text):
        yield "", piece
        for part in unquote(piece).split("/"):
            yield name, part.strip(".:!#")
            if part.casefold() not in ("in", "") and any(map(str.isalpha, part)):
                name = part.rpartition(".")[2]


class NamedRecords:
    def __init__(self, tables: Sequence[IndexedTable]) -> None:
        self._tables = [table for table in tables if table.definition.key and not table.definition.opaque]

    def in_arguments(self, arguments: dict[str, Json], subjects: Sequence[str]) -> Iterator[Record]:
        """`subjects` are the tables that the call is about, which is where a bare `id` points."""
        whole_values = set(named_values("", arguments))
        for name, value in argument_values(arguments):
            for table in self._tables:
                if self._may_point_to(table, name, value, subjects):
                    is_its_id = (name, value) in whole_values and _is_id(name) and mentions(name, table.name)
                    yield from _with_key(table, value, even_if_absent=is_its_id)
                if (name, value) not in whole_values and str(value).isalpha():
                    continue  # A plain word in a text, such as a first name, identifies nothing.
                for path in table.identifying_paths:
                    if _may_identify(table, path, name, value):
                        yield from _holders(table, path, value)

    def linked_from(self, record: Record) -> Iterator[Record]:
        """Yields the records whose keys this one holds, at any depth."""
        definition = record.state.collections[record.collection]
        for field, content in record.disclosed().items():
            if [field] == definition.key and field not in definition.links:
                continue
            for name, value in named_values(field, content):
                for table in self._tables:
                    if self._may_point_to(table, name, value, None):
                        yield from _with_key(table, value)

    def _may_point_to(self, table: IndexedTable, name: str, value: Json, subjects: Sequence[str] | None) -> bool:
        """A short number may be an amount, or a key of any table, so its name has to say what it is.

        `subjects` is None for a value inside a record, where a bare `id` is the id of a part of it.
        """
        if type(value) not in (str, int):
            return False
        if _is_distinctive(value):
            return True
        words = words_of(name)
        is_id = _is_id(name)
        if mentions(name, table.name):
            return is_id or mentions(words[-1], words_of(table.name)[-1])
        if is_id and any(mentions(name, other.name) for other in self._tables):
            return False
        if any(_links_to(other, name, table.name) for other in self._tables):
            return True
        is_key = [plain_name(name)] == [plain_name(field) for field in table.definition.key]
        if subjects is None:
            return is_key and len(words) > 1
        if is_id and len(words) == 1:
            return table.name in subjects or (not subjects and is_key)
        if is_key:
            return not subjects or table.name in subjects or is_id
        return is_id and table.name in subjects


def _is_id(name: str) -> bool:
    words = words_of(name)
    return bool(words) and words[-1] in _ID_WORDS


def _links_to(table: IndexedTable, name: str, target: str) -> bool:
    links = table.definition.links
    return name in links and links[name].to == target


def _is_distinctive(value: Json) -> bool:
    text = str(value)
    if text.lstrip("-").replace(".", "", 1).isdigit():
        return len(text) > _LONGEST_AMBIGUOUS_NUMBER
    return bool(text)


def _may_identify(table: IndexedTable, path: FieldPath, name: str, value: Json) -> bool:
    if type(value) not in (str, int):
        return False
    if _is_distinctive(value):
        return True
    is_nested_id = path.field != path.inner and len(words_of(path.inner)) > 1
    is_part_of_key = path.field in table.definition.key and len(table.definition.key) > 1
    return (is_nested_id or is_part_of_key) and mentions(name, path.inner)


def _with_key(table: IndexedTable, value: Json, *, even_if_absent: bool = False) -> Iterator[Record]:
    """Yields the record with this key if it exists, or did before a write."""
    if len(table.definition.key) == 1:
        record = Record(table.state, table.name, str(value), table.state.row(table.name, str(value)))
        if record.row.exists or record.last_seen() or (even_if_absent and record.row.exists is False):
            yield record


def _holders(table: IndexedTable, path: FieldPath, value: Json) -> Iterable[Record]:
    for key in table.keys_with(path, value):
        record = Record(table.state, table.name, key, table.state.row(table.name, key))
        inside = named_values(path.field, record.last_seen().get(path.field))
        if record.row.exists is not False and any(term(item) == term(value) for _, item in inside):
            yield record
