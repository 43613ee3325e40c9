"""The cells of an .xlsx file that calamine would give wrongly, since it reads neither formulas nor formats.

A formula that has no result would be an empty cell, and a postcode shown as `02134` would be 2134.
"""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

from nextstate.state.reading.grids import NO_VALUE

Corrections = dict[tuple[int, int], str]
"""A cell's text by its row and column, counted from 0."""

_FORMULA_OR_ERROR = re.compile(rb'<(\w+:)?f[ >/]|t="e"')
_LEADING_ZEROS = re.compile(r"00+")


def corrections_by_sheet(data: bytes) -> dict[str, Corrections]:
    """Returns the corrections for each sheet. There are none for a workbook in another format."""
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
