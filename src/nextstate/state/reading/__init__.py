"""Reads the files of an export into tables. `nextstate.state.exports` fits those to a world."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import decode_text
from nextstate.core.types import Json
from nextstate.state.reading.databases import read_parquet, read_sqlite, sqlite_definitions
from nextstate.state.reading.delimited import read_delimited
from nextstate.state.reading.json_tables import read_json
from nextstate.state.reading.parts import Part, join_parts, note_skipped, table_name
from nextstate.state.reading.workbooks import read_workbook

_SUFFIXES = (
    ".csv .tsv .tab .psv .txt .json .jsonl .ndjson .xlsx .xlsm .xlsb .xls .ods .parquet .db .db3 .sqlite .sqlite3"
)
_SQLITE_COMPANION = re.compile(r"(.+)-(wal|shm|journal)")
_SQLITE_MARK = b"SQLite format 3\0"
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP_MARK = b"\x1f\x8b"
_MAX_EXPANSION = 200
_MIN_UNPACKED_LIMIT = 256 * 2**20
_FORMATS = "CSV, JSON, JSONL, Excel, ODS, SQLite or Parquet"


def read_exports(paths: Sequence[Path]) -> dict[str, Json]:
    """Returns the tables in these files, and in these folders and their subfolders, by name."""
    parts: list[Part] = []
    try:
        for file in _files_at(paths):
            parts += _read_file(file)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check the path.") from error
    return join_parts(parts)


def read_sql_definitions(paths: Sequence[Path]) -> dict[str, str]:
    """Returns the SQL that defines each table, for those of these files that are SQLite databases."""
    definitions: dict[str, str] = {}
    for path in _files_at(paths):
        if (data := _content(path)).startswith(_SQLITE_MARK):
            definitions |= sqlite_definitions(path, data)
    return definitions


def _files_at(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = list(_files_in(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no snapshot. Expected {_FORMATS} files.")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_in_number_order):
        companion = _SQLITE_COMPANION.fullmatch(path.name)
        if companion and path.with_name(companion[1]).is_file():
            continue
        if reason := _reason_to_skip(path):
            note_skipped(str(path), reason)
        elif path.is_dir():
            yield from _files_in(path)
        else:
            yield path


def _in_number_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def _reason_to_skip(path: Path) -> str | None:
    if path.name.startswith((".", "~$")) or path.name in ("__MACOSX", "Thumbs.db"):
        return "it is a hidden file or a lock file"
    if path.is_dir():
        if path.is_symlink():
            return "it is a link to a folder; name it as a snapshot of its own to read it"
        return "it is a world" if (path / "world.yaml").is_file() else None
    if path.stem.upper() in ("README", "LICENSE"):
        return "it is not a table"
    if Path(path.name.lower().removesuffix(".gz")).suffix not in _SUFFIXES.split():
        return f"its name does not end as that of a {_FORMATS} file does"
    return None


def _read_file(path: Path) -> list[Part]:
    """Reads a file in the format that its content shows, since a name such as `.xls` or `.db` is often wrong."""
    data = _content(path)
    if data.startswith(_SQLITE_MARK):
        return read_sqlite(path, data)
    if data.startswith(b"PAR1") and b"\0" in data:
        return read_parquet(path, data)
    if data.startswith(_WORKBOOK_MARKS):
        return read_workbook(path, data)
    text = decode_text(data, path)
    opening = text.lstrip()[:200]
    if "\0" in opening.partition("\n")[0] or re.match(r"<(\?xml|!doctype|html|table|meta)", opening, re.I):
        raise InputError(f"{path}: not a {_FORMATS} file. Save it as one of those.")
    is_named_json = "json" in "".join(path.suffixes[-2:]).lower()
    if re.match(r"\{|\[\s*[\[\]{]", opening) or (is_named_json and opening):
        return read_json(path, text)
    return [Part(table_name(path), path, read_delimited(path, text))]


def _content(path: Path) -> bytes:
    """Returns the file's bytes, unpacked if it is gzipped."""
    data = path.read_bytes()
    if not data.startswith(_GZIP_MARK):
        return data
    limit = max(_MIN_UNPACKED_LIMIT, _MAX_EXPANSION * len(data))
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is cut off or corrupt ({error}). Save it again.") from None
    if len(unpacked) > limit:
        raise InputError(f"{path}: unpacks to over {limit >> 20} MiB. Unpack it yourself if that is right.")
    return unpacked
