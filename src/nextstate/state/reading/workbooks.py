"""The tables in an Excel or OpenDocument workbook: one for each sheet, with its cells as a CSV would hold them."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from datetime import date, time
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from nextstate.core.errors import InputError
from nextstate.state.reading.grids import NO_VALUE, read_grid
from nextstate.state.reading.parts import Part, note_skipped, table_name
from nextstate.state.rows import Rows

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_DEFAULT_SHEET_NAME = re.compile(r"(sheet|worksheet|tabelle|feuil|feuille|hoja|foglio|blad|planilha|лист) ?\d*", re.I)
Corrections = dict[tuple[int, int], str]
"""A cell's text by its row and column, counted from 0."""

_FORMULA_OR_ERROR = re.compile(rb'<(\w+:)?f[ >/]|t="e"')
_LEADING_ZEROS = re.compile(r"00+")


def read_workbook(path: Path, data: bytes) -> list[Part]:
    from python_calamine import CalamineError, PasswordError

    try:
        sheets = dict(_read_sheets(path, data))
    except PasswordError:
        raise InputError(f"{path}: the workbook has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError) as error:
        raise InputError(
            f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV. If it is an archive, unpack it."
        ) from None
    if not sheets:
        raise InputError(f"{path} is empty. An empty table still needs its header row.")
    parts = []
    for number, (name, rows) in enumerate(sheets.items(), 1):
        if _DEFAULT_SHEET_NAME.fullmatch(name):
            name = table_name(path) if len(sheets) == 1 else f"{table_name(path)} {number}"
        parts.append(Part(name, path, rows))
    return parts


def _read_sheets(path: Path, data: bytes) -> Iterator[tuple[str, Rows]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    corrections = _corrections_by_sheet(data)
    for about in workbook.sheets_metadata:
        place = f'{path}, sheet "{about.name}"'
        if about.typ != SheetTypeEnum.WorkSheet or about.visible != SheetVisibleEnum.Visible:
            note_skipped(place, "it is hidden, or has no cells")
            continue
        grid = _cells_of(workbook.get_sheet_by_name(about.name), corrections.get(about.name, {}))
        rows = read_grid(f"{place}, row", list(enumerate(grid, 1)))
        if rows is None:
            note_skipped(place, "it is empty")
            continue
        for row, (source, number) in zip(rows, rows.places, strict=True):
            if NO_VALUE in row.values():
                column = next(column for column, cell in row.items() if cell == NO_VALUE)
                raise InputError(
                    f'{source} {number}, column "{column}": the formula gives an error, or its result was not saved. '
                    "Open the workbook in a spreadsheet program, correct any error, and save it."
                )
        yield about.name, rows


def _cells_of(sheet: "CalamineSheet", corrections: Corrections) -> list[list[str]]:
    grid = [[_as_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top < len(grid) and left < len(grid[top]):
            for cells in grid[top + 1 : bottom + 1]:
                cells[left] = grid[top][left]
    for (row, column), text in corrections.items():
        grid += [[] for _ in range(row + 1 - len(grid))]
        grid[row] += [""] * (column + 1 - len(grid[row]))
        grid[row][column] = text
    margin = sheet.start[1] if sheet.start else 0
    return [cells[margin:] for cells in grid]


def _as_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(cell).strip()


def _corrections_by_sheet(data: bytes) -> dict[str, Corrections]:
    """Returns the cells of an .xlsx file that calamine gives wrongly, since it reads neither formulas nor formats.

    A formula that has no result would be an empty cell, and a postcode shown as `02134` would be 2134.
    """
    if not data.startswith(b"PK"):
        return {}
    corrections = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        digits = _digits_by_style(archive)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
            link = next((value for name, value in sheet.attrib.items() if name.endswith("}id")), "")
            content = archive.read("xl/" + targets[link].removeprefix("/").removeprefix("xl/"))
            if digits or _FORMULA_OR_ERROR.search(content):
                corrections[sheet.attrib["name"]] = dict(_corrections_in(ElementTree.fromstring(content), digits))
    return corrections


def _digits_by_style(archive: zipfile.ZipFile) -> dict[str, int]:
    """Returns the number of digits for each style that pads a number with zeros."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {form.get("numFmtId"): form.get("formatCode", "") for form in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = [codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf")]
    return {str(number): len(code) for number, code in enumerate(used) if _LEADING_ZEROS.fullmatch(code)}


def _corrections_in(sheet: ElementTree.Element, digits: Mapping[str, int]) -> Iterator[tuple[tuple[int, int], str]]:
    for cell in sheet.iterfind(".//{*}c[@r]"):
        value = cell.findtext("{*}v")
        kind = cell.get("t", "n")
        style = cell.get("s", "0")
        is_empty_text = kind == "str" and value == ""
        is_unsaved = not value and not is_empty_text and cell.find("{*}f") is not None
        if is_unsaved or (kind == "e" and value != "#N/A"):
            yield _position(cell.attrib["r"]), NO_VALUE
        elif kind == "n" and style in digits and value and value.isdecimal():
            yield _position(cell.attrib["r"]), value.zfill(digits[style])


def _position(reference: str) -> tuple[int, int]:
    """`B3` is `(2, 1)`."""
    letters = reference.rstrip("0123456789")
    column = 0
    for letter in letters:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(reference.removeprefix(letters)) - 1, column - 1
