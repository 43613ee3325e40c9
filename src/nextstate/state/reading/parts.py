"""Names the tables that files hold, and joins those that are parts of one table."""

import functools
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.reading.pages import ReplyPage, require_every_page
from nextstate.state.rows import Rows, as_tables, columns_of, joined, numbered, plain_name

_PART_NUMBER = re.compile(r"(?<=\w)([-_. ]+((part|page|chunk|p)[-_. ]?\d+|\d{1,3}|0\d+)([-_ ]of[-_ ]\d+)?| ?\(\d+\))$")
_NAMELESS_PART = re.compile(r"(part|page|chunk|data)[-_]?\d+([-_.].*)?|[\d_]+")
_PARTITION = re.compile(r"(\w+)=(.*)")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """A table as one file, or one sheet, has it."""

    name: str
    path: Path
    table: Json
    page: ReplyPage | None = None
    is_named_exactly: bool = False
    """In a database or an object of tables, `tier_1` and `tier_2` are two tables."""

    def rows(self) -> Rows:
        try:
            return numbered(as_tables({self.name: self.table})[self.name], str(self.path))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


@functools.lru_cache(maxsize=1000)
def note(message: str) -> None:
    """Logs a message only once, although a command may read an export several times."""
    _log.warning("%s", message)


def note_skipped(place: str, reason: str) -> None:
    note(f"Skipped {place}: {reason}.")


def table_name(path: Path) -> str:
    """Returns the file's name, or its folder's if the file only has a number, as in `orders/part-0001.parquet`."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    if not _NAMELESS_PART.fullmatch(stem):
        return stem
    folders = (folder.name for folder in path.absolute().parents if not _PARTITION.fullmatch(folder.name))
    return next(folders) or stem


def partition_values(path: Path) -> dict[str, Json]:
    """Returns the columns that a partitioned table keeps in the names of its folders, as in `orders/region=eu/`."""
    values: dict[str, Json] = {}
    for folder in path.parents:
        if not (partition := _PARTITION.fullmatch(folder.name)):
            break
        values[partition[1]] = None if partition[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(partition[2])
    return values


def join_parts(parts: Sequence[Part]) -> dict[str, Json]:
    tables: dict[str, Json] = {}
    for group in _by_name(_without_part_numbers(_without_shared_labels(parts))):
        name = group[0].name
        paths = ", ".join(dict.fromkeys(str(part.path) for part in group))
        if len(group) == 1:
            tables[name] = group[0].rows() if isinstance(group[0].table, list) else group[0].table
        elif _are_alike(group):
            tables[name] = joined([part.rows() for part in group])
            note(f'Joined {paths} as the table "{name}", with {len(tables[name])} records.')
        else:
            raise InputError(f'{paths}: each has a table "{name}", but with other columns. Rename or remove one.')
        if pages := [part.page for part in group if part.page]:
            require_every_page(paths, pages, len(tables[name]))
    return tables


def _by_name(parts: Sequence[Part]) -> list[list[Part]]:
    groups: dict[str, list[Part]] = {}
    for part in parts:
        groups.setdefault(plain_name(part.name) or part.name, []).append(part)
    return list(groups.values())


def _without_shared_labels(parts: Sequence[Part]) -> list[Part]:
    """Names different tables after their files, where an exporting program gave them all the same sheet name."""
    renamed = []
    for group in _by_name(parts):
        if len(group) == 1 or _are_alike(group):
            renamed += group
            continue
        for part in group:
            is_alone = all(other.path != part.path or other is part for other in parts)
            renamed.append(replace(part, name=table_name(part.path)) if is_alone else part)
    return renamed


def _without_part_numbers(parts: Sequence[Part]) -> list[Part]:
    stems = [part.name if part.is_named_exactly else _PART_NUMBER.sub("", part.name) for part in parts]
    groups: dict[str, list[Part]] = {}
    for stem, part in zip(stems, parts, strict=True):
        groups.setdefault(plain_name(stem), []).append(part)
    are_parts = {stem for stem, group in groups.items() if len(group) > 1 and _are_alike(group)}
    return [
        replace(part, name=stem) if plain_name(stem) in are_parts else part
        for stem, part in zip(stems, parts, strict=True)
    ]


def _are_alike(parts: Sequence[Part]) -> bool:
    """Whether each has most of the columns of the widest. A part with no rows fits any."""
    columns = [{plain_name(column) for column in columns_of(part.rows()[:100])} for part in parts]
    widest = max(columns, key=len)
    return all(2 * len(names & widest) > len(widest) for names in columns if names)
