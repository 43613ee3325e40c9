"""One cell of an export, read as the type that the recordings show for its field."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from nextstate.core.types import Json
from nextstate.core.values import is_number, parse_or_text
from nextstate.state.collection import LEFT_OUT, Collection, Declaration
from nextstate.state.dates import DateColumn, DateError
from nextstate.state.rows import plain_name

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_EMPTY_CELLS = ("", "null", "none", "\\n", "nan", "n/a", "#n/a")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_GROUPED_WITH_POINT = re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})")
_GROUPED_WHOLE = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+,(\d{1,2}|\d{4,})|\d{1,3}(\.\d{3})+,\d+)")


class CellError(ValueError):
    pass


CellReader = Callable[[str, Json], Json]
"""Takes a field's name and a cell, and gives the value."""


def learned_cell_reader(rows: Sequence[Mapping[str, Json]], collection: Collection) -> CellReader:
    dates = _date_columns(rows, collection.fields, collection.dates)
    return lambda field, cell: read_cell(cell, collection.fields.get(field, "any"), dates.get(field))


def declared_cell_reader(
    rows: Sequence[Mapping[str, Json]], collection: Collection, declaration: Declaration
) -> CellReader:
    """Returns a reader for a program's table. It keeps JSON values as written, and gives CSV cells their types."""
    is_all_text = all(isinstance(cell, str) for row in rows for cell in row.values())
    types = _column_types(rows) if is_all_text else {}
    types |= collection.fields
    wanted = types | dict(declaration.types)
    samples = {field: sample for field, sample in collection.dates.items() if "date" in wanted.get(field, "")}
    if is_all_text:
        # A typed export's dates are left alone, because the program may convert them to the tools' spelling itself.
        samples |= {field: sample for field, sample in collection.dates.items() if field not in declaration.types}
    dates = _date_columns(rows, wanted, samples)

    def read(field: str, cell: Json) -> Json:
        if field in declaration.types:
            return read_cell(cell, declaration.types[field], dates.get(field))
        is_as_written = field not in types or (not is_all_text and _has_type(cell, types[field]))
        if is_as_written and not (cell and field in samples):
            return cell
        return read_cell(cell, types.get(field, "any"), dates.get(field))

    return read


def _date_columns(
    rows: Sequence[Mapping[str, Json]], types: Mapping[str, str], samples: Mapping[str, str]
) -> dict[str, DateColumn]:
    def cells_of(field: str) -> Iterator[Json]:
        for row in rows:
            yield from (cell for column, cell in row.items() if plain_name(column) == plain_name(field))

    fields = [field for field, declared in types.items() if "date" in declared or field in samples]
    return {field: DateColumn(samples.get(field), cells_of(field)) for field in fields}


def _column_types(rows: Sequence[Mapping[str, Json]]) -> dict[str, str]:
    """Returns a type for each column that holds only numbers, or only true and false."""
    columns: dict[str, list[str]] = {}
    for row in rows:
        for column, cell in row.items():
            if cell:
                columns.setdefault(column, []).append(cell)
    types = {}
    for column, cells in columns.items():
        if all(is_number(parse_or_text(cell)) for cell in cells):
            types[column] = "any"
        elif all(cell.casefold() in ("true", "false") for cell in cells):
            types[column] = "boolean|null"
    return types


def _has_type(cell: Json, declared: str) -> bool:
    types = set(declared.removesuffix("?").split("|"))
    if isinstance(cell, str):
        return not types.isdisjoint({"string", "date", "any", "null"})
    return not is_number(cell) or not types.isdisjoint({"integer", "number", "any"})


def read_cell(cell: Json, declared: str, dates: DateColumn | None) -> Json:
    types = declared.removesuffix("?").split("|")
    if dates and is_number(cell):
        cell = _read_value(cell, ["string"])
    if not isinstance(cell, str):
        return _read_value(cell, types)
    if cell.casefold() in _EMPTY_CELLS and not (cell and types == ["string"]):
        if declared.endswith("?") and "null" not in types:
            return LEFT_OUT
        if types == ["string"]:
            return ""
        return [] if types == ["array"] else None
    if dates:
        try:
            return dates.read(cell)
        except DateError as error:
            raise CellError(error) from None
    if "string" in types or types == ["null"]:
        return cell
    if "any" in types:
        return parse_or_text(cell) if cell[0] != '"' else cell
    if "boolean" in types and cell.casefold() in _BOOLEANS:
        return _BOOLEANS[cell.casefold()]
    if "array" in types or "object" in types:
        if isinstance(value := parse_or_text(cell), list | dict):
            return value
        if "array" in types:
            separator = "[;|]" if re.search("[;|]", cell) else ","
            return [item.strip() for item in re.split(separator, cell)]
    if "integer" in types and _GROUPED_WHOLE.fullmatch(cell):
        return int(re.sub("[.,]", "", cell))
    if "number" in types or "integer" in types:
        return _read_value(read_number(cell), types)
    raise CellError(f'"{cell}" is not a {" or ".join(types)}, which is what the tools show there.')


def _read_value(value: Json, types: list[str]) -> Json:
    if not is_number(value):
        return value
    if "number" in types:
        return float(value)
    if "integer" in types:
        return int(value) if float(value).is_integer() else value
    if "boolean" in types and value in (0, 1):
        return bool(value)
    if "string" in types:
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return value


def read_number(cell: str) -> int | float:
    text = re.sub(r"[\s'$€£¥]", "", cell).replace("\u2212", "-")
    if _GROUPED_WITH_POINT.fullmatch(text):
        text = text.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(text):
        raise CellError(f'"{cell}" is not a number, or could be read as two. Write it like 1234.5.')
    return int(text) if text.lstrip("+-").isdigit() else float(text)
