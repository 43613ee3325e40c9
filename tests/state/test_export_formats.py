import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from nextstate import InputError
from nextstate.state.reading import read_exports
from tests.state.loans import LOANS, RECORDS

TYPED = [record | {"due": date.fromisoformat(record["due"])} for record in RECORDS]
TABLE = [list(LOANS.fields), *(list(record.values()) for record in TYPED)]


def save_xlsx(path, sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def save_xls(path, sheets):
    workbook = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name)
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                style = xlwt.easyxf(num_format_str="DD/MM/YYYY" if isinstance(cell, date) else "General")
                sheet.write(number, column, cell, style)
    workbook.save(path)


def save_ods(path, sheets):
    with pd.ExcelWriter(path, engine="odf") as workbook:
        for name, rows in sheets.items():
            pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(
                workbook, sheet_name=name, header=False, index=False
            )


@pytest.mark.parametrize(("suffix", "save"), [("xlsx", save_xlsx), ("xls", save_xls), ("ods", save_ods)])
def test_a_workbook_has_a_table_for_each_sheet(tmp_path, loans_in, caplog, suffix, save):
    loans = [["Loans of the spring"], [], *TABLE, ["Total", None, 18.05]]
    save(tmp_path / f"library.{suffix}", {"Spare": [], "Loans": loans, "Desks": [["id", "width"], [7, 0.1 + 0.2]]})
    assert loans_in(tmp_path) == RECORDS
    assert read_exports([tmp_path])["Desks"] == [{"id": "7", "width": "0.3"}]
    assert 'sheet "Spare": it is empty' in caplog.text


@pytest.mark.parametrize("sheet", ["Sheet1", "Export"])
def test_sheets_that_all_have_one_name_are_named_after_their_files(tmp_path, sheet):
    save_xlsx(tmp_path / "loans.xlsx", {sheet: TABLE})
    save_xlsx(tmp_path / "desks.xlsx", {sheet: [["id"], [7]]})
    assert list(read_exports([tmp_path])) == ["desks", "loans"]


@pytest.mark.parametrize("cell", ["=1+1", "#DIV/0!"])
def test_a_formula_without_a_result_is_refused(tmp_path, cell):
    path = save_xlsx(tmp_path / "a.xlsx", {"Loans": [*TABLE, ["L5", "Al", cell, False, date(2026, 1, 1)]]})
    with pytest.raises(InputError, match='sheet "Loans", row 6, column "fee": the formula'):
        read_exports([path])


def test_leading_zeros_merged_cells_and_hidden_sheets_are_as_people_see_them(tmp_path):
    path = save_xlsx(tmp_path / "a.xlsx", {"Desks": [["zip", "town"], [1067, "Dresden"], [1069]], "Old": TABLE})
    workbook = openpyxl.load_workbook(path)
    workbook["Desks"]["A2"].number_format = "00000"
    workbook["Desks"].merge_cells("B2:B3")
    workbook["Old"].sheet_state = "hidden"
    workbook.save(path)
    assert read_exports([path]) == {"Desks": [{"zip": "01067", "town": "Dresden"}, {"zip": "1069", "town": "Dresden"}]}


def test_a_row_of_totals_needs_no_results(tmp_path, loans_in):
    assert loans_in(save_xlsx(tmp_path / "a.xlsx", {"Loans": [*TABLE, [None, None, "=SUM(C2:C5)"]]})) == RECORDS


def test_a_database_in_use_is_read_with_its_log_and_left_alone(tmp_path, loans_in, caplog):
    with closing(sqlite3.connect(tmp_path / "my #1 library?.db")) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE VIEW renewed_loans AS SELECT * FROM loans WHERE renewed;
            CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n;
            CREATE TABLE loans (loan_id, reader, fee, renewed, due);
            CREATE TABLE "odd ""name""; --" (id INTEGER PRIMARY KEY AUTOINCREMENT, photo BLOB);
            INSERT INTO "odd ""name""; --" (photo) VALUES (x'ff00');
        """)
        database.executemany("INSERT INTO loans VALUES (:loan_id, :reader, :fee, :renewed, :due)", RECORDS)
        database.commit()
        before = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
        assert loans_in(tmp_path) == RECORDS
        tables = read_exports([tmp_path])
        assert before == {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    assert list(tables) == ["loans", 'odd "name"; --', "renewed_loans"]
    assert tables['odd "name"; --'] == [{"id": 1, "photo": "/wA="}]
    assert 'view "endless": it cannot be computed' in caplog.text


def test_a_partitioned_parquet_table_is_one_table(tmp_path, loans_in):
    rows = [loan | {"fee": Decimal(str(loan["fee"])), "due": datetime.fromisoformat(loan["due"])} for loan in RECORDS]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "loans", ["reader"])
    assert sorted(loans_in(tmp_path), key=lambda loan: loan["loan_id"]) == RECORDS


def test_parquet_values_become_json(tmp_path):
    columns = {
        "at": pa.array([1_000_000_001], pa.timestamp("ns", "UTC")),
        "price": [Decimal("12.50")],
        "ratio": [float("nan")],
        "lines": [[{"cost": Decimal("0.25"), "sent": datetime(2026, 1, 2, tzinfo=UTC)}]],
        "labels": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), tmp_path / "sales.parquet")
    assert read_exports([tmp_path])["sales"] == [
        {
            "at": "1970-01-01T00:00:01+00:00",
            "price": "12.50",
            "ratio": None,
            "lines": [{"cost": 0.25, "sent": "2026-01-02T00:00:00+00:00"}],
            "labels": {"a": 1},
        }
    ]
