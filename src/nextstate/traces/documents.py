"""Streams the JSON values out of a file, however it was saved, or the rows out of a CSV file.

JSONL, one array, pretty-printed and concatenated values all give the same values. A damaged value is
reported, and the values after it are still read.
"""

import codecs
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from nextstate.core.types import Json
from nextstate.core.values import MAX_NESTING

MAX_RECORD_CHARACTERS = 512 * 2**20
MAX_EXPANSION = 200
"""A gzip or zip file may unpack to this many times its size, or to `MIN_UNPACKED_LIMIT` if that is more."""
MIN_UNPACKED_LIMIT = 256 * 2**20

_CHUNK = 2**20
_SEPARATORS = re.compile(r"[\s,\ufeff\x00]*")
_COLUMN_NAME = r'"?[\w .()/@$#-]{0,80}"?'
_HEADER = re.compile(rf"{_COLUMN_NAME}(?:[,;\t|]{_COLUMN_NAME}){{2,}}")
_decode = json.JSONDecoder(strict=False).raw_decode

# Valid text may hold U+FFFD but never a lone surrogate, so one marks the bytes that cannot be decoded.
_UNREADABLE = "\udcfd"
_MARK_UNREADABLE = "nextstate.mark_unreadable"


def _mark_unreadable(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return _UNREADABLE, error.end


codecs.register_error(_MARK_UNREADABLE, _mark_unreadable)


@dataclass(frozen=True, slots=True)
class Item:
    """A JSON value, and its place in the file."""

    value: Json
    place: str
    array: int = 0
    """Which top-level array held the value, counting from 1. It is 0 outside any."""


@dataclass(frozen=True, slots=True)
class Damage:
    """A part of the file that is not valid JSON."""

    place: str
    reason: str


class UnreadableFile(Exception):
    """The rest of the file cannot be read."""


class TextSource:
    """A file's text, in chunks: unpacked, decoded, and held to the limit on unpacked size."""

    def __init__(self, stream: TextIO, limit: int | None) -> None:
        self._stream, self._limit = stream, limit
        self._count = 0
        self.fault: str | None = None
        """Why the text ended early, if it did."""
        self.unreadable_characters = 0

    def read(self, size: int) -> str:
        parts: list[str] = []
        try:
            # The reads are small so that a cut-off gzip stream still gives nearly all that it holds.
            while size > 0 and not self.fault and (part := self._stream.read(8192)):
                parts.append(part.replace(_UNREADABLE, "\ufffd"))
                size -= len(part)
                self._count += len(part)
                self.unreadable_characters += part.count(_UNREADABLE)
                if self._limit and self._count > self._limit:
                    raise UnreadableFile(
                        f"it unpacks to over {self._limit >> 20} MiB; unpack it yourself if that is right"
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            self.fault = f"the file is cut off or corrupt ({error})"
        return "".join(parts)

    def read_all(self) -> str:
        text = self.read(MAX_RECORD_CHARACTERS)
        if self.read(1):
            raise UnreadableFile(f"it is over the limit of {MAX_RECORD_CHARACTERS >> 20} MiB for one record")
        return text


def unpacked_limit(path: Path) -> int:
    return max(MIN_UNPACKED_LIMIT, MAX_EXPANSION * path.stat().st_size)


@contextmanager
def open_text(path: Path) -> Iterator[TextSource]:
    with path.open("rb") as file:
        packed = file.peek(2)[:2] == b"\x1f\x8b"
        binary = gzip.GzipFile(fileobj=file) if packed else file
        try:
            encoding = json.detect_encoding(binary.peek(4)[:4])
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UnreadableFile(f"the gzip data is corrupt ({error})") from error
        limit = unpacked_limit(path) if packed else None
        # A stray byte becomes U+FFFD so that the record around it can still be read.
        yield TextSource(io.TextIOWrapper(binary, encoding, errors=_MARK_UNREADABLE), limit)


def read_json(path: Path) -> Iterator[Item | Damage]:
    """Yields the file's top-level values. A top-level array yields each of its elements."""
    try:
        with open_text(path) as source:
            yield from _Scanner(source)
            yield from _faults_of(path, source)
    except UnreadableFile as error:
        yield Damage("rest of file", str(error))


def header_in(head: str) -> str | None:
    """Returns the row of column names at the start of a file, if it has one ahead of any line of JSON."""
    for line in head.splitlines()[:20]:
        if line.lstrip().startswith(("{", "[")):
            return None
        if _HEADER.fullmatch(line) and len(re.findall(r"\w[^,;\t|]*", line)) > 2:
            return line
    return None


def read_table(path: Path, header: str) -> Iterator[Item | Damage]:
    """Yields each row of a CSV or TSV file as an object of text cells. A broken table raises `InputError`."""
    from nextstate.state.reading.delimited import read_delimited

    # Spaces around a cell are part of a tool's reply, unless the header shows that all cells are padded.
    is_padded = any(name != name.strip() for name in re.split(r"[,;\t|]", header.replace('"', "")))
    with open_text(path) as source:
        rows = read_delimited(path, source.read_all(), trim=is_padded)
        for row, (_, line) in zip(rows, rows.places, strict=True):
            if any(map(str.strip, row.values())):
                yield Item(row, f"line {line}")
        yield from _faults_of(path, source)


def _faults_of(path: Path, source: TextSource) -> Iterator[Damage]:
    if source.fault:
        yield Damage("end of file", source.fault)
    if count := source.unreadable_characters:
        message = "%s: %d of its characters cannot be read. If it is in another encoding, save it as UTF-8."
        logging.getLogger(__name__).warning(message, path, count)


class _Scanner:
    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._text = ""
        self._position = 0
        self._line = 1
        self._ended = False

    def __iter__(self) -> Iterator[Item | Damage]:
        arrays = 0
        item_number = None  # It is None outside a top-level array.
        while self._skip_separators():
            character = self._text[self._position]
            if character == "[" and item_number is None:
                arrays += 1
                item_number = 0
                self._advance(self._position + 1)
                continue
            if character == "]" and item_number is not None:
                item_number = None
                self._advance(self._position + 1)
                continue
            place = f"line {self._line}"
            if item_number is not None:
                item_number += 1
                place = f"{place}, item {item_number}"
            try:
                yield Item(self._next_value(), place, 0 if item_number is None else arrays)
            except (ValueError, RecursionError) as error:
                yield Damage(place, _reason(error))
                self._skip_damage()
                if self._text[self._position - 1 : self._position + 1] == "\n[":
                    item_number = None

    def _read_more(self) -> bool:
        unread = len(self._text) - self._position
        if unread > MAX_RECORD_CHARACTERS:
            raise UnreadableFile(f"line {self._line} starts a record of over {MAX_RECORD_CHARACTERS >> 20} MiB")
        chunk = "" if self._ended else self._source.read(max(_CHUNK, 3 * unread))
        self._ended = not chunk
        if chunk:
            # A little of what was read stays, since `_skip_damage` looks at the record's indentation.
            kept = min(self._position, 80)
            self._text = self._text[self._position - kept :] + chunk
            self._position = kept
        return bool(chunk)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._position, to)
        self._position = to

    def _skip_separators(self) -> bool:
        while True:
            match = _SEPARATORS.match(self._text, self._position)
            self._advance(match.end() if match else self._position)
            if self._position < len(self._text):
                return True
            if not self._read_more():
                return False

    def _next_value(self) -> Json:
        while True:
            try:
                value, end = _decode(self._text, self._position)
            except json.JSONDecodeError as error:
                wants_more = error.pos >= len(self._text) - 12 or error.msg.startswith("Unterminated")
                if wants_more and self._read_more():
                    continue
                raise
            if end == len(self._text) and self._read_more():
                continue
            if not isinstance(value, dict | list):
                raise ValueError("expected a JSON object")
            self._advance(end)
            return value

    def _skip_damage(self) -> None:
        """Go to the next line that opens a value, indented no further than the damaged one."""
        indent = min(self._position - self._text.rfind("\n", 0, self._position) - 1, 80)
        opening = re.compile(rf"\n[ \t]{{0,{indent}}}(?=[{{\[])")
        while not (match := opening.search(self._text, self._position)):
            self._advance(max(self._position, len(self._text) - indent - 1))
            if not self._read_more():
                self._advance(len(self._text))
                return
        self._advance(match.end())


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nested more than {MAX_NESTING} levels deep"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON, or cut off ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    return str(error)
