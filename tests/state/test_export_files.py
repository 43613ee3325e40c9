import gzip
import json

import pytest

from nextstate import InputError
from nextstate.state.exports import fit_export, without_replaced
from nextstate.state.reading import read_exports
from tests.helpers import cli
from tests.state.loans import CSV, HEADER, LINES, LOANS, RECORDS

FIRST, SECOND = HEADER + "".join(LINES[:2]), HEADER + "".join(LINES[2:])


def page(rows, **about):
    return json.dumps({"data": rows, **about})


SAME_TABLE = {
    "numbered parts": {"loans-1.csv": FIRST, "loans-2.csv": SECOND},
    "parts in folders": {"east/loans.csv": FIRST, "west/loans.csv": SECOND},
    "parts named by their folder": {"loans/part-0.csv": FIRST, "loans/part-1.csv": SECOND},
    "parts named by place": {"loans_east.csv": FIRST, "loans_west.csv": SECOND},
    "parts by year": {"loans-2025.csv": FIRST, "loans-2026.csv": CSV},
    "overlapping parts": {"loans (1).csv": FIRST, "loans (2).csv": CSV.replace("1.5,True", "1.50,TRUE")},
    "parts in two formats": {"loans.csv": FIRST.replace("loan_id", "Loan ID"), "loans.json": json.dumps(RECORDS)},
    "an empty part": {"loans-1.csv": CSV, "loans-2.csv": HEADER},
    "another table with the same columns": {"archived_loans.csv": FIRST.replace("L", "K"), "loans.csv": CSV},
    "gzip": {"loans.csv.gz": gzip.compress(CSV.encode())},
    "a byte order mark": {"loans.csv": CSV.encode("utf-8-sig")},
    "utf-16": {"loans.csv": CSV.encode("utf-16")},
    "utf-16 with no mark": {"loans.csv": CSV.encode("utf-16-le")},
    "text named as a workbook": {"loans.xls": CSV.replace(",", "\t")},
    "totals": {"loans.csv": CSV + "Total,,99.5,,\n"},
    "totals with no label": {"loans.csv": CSV + ",,18.05,,\n"},
    "subtotals": {"loans.csv": FIRST + "Subtotal,,1.8,,\n" + "".join(LINES[2:]) + "Grand Total,,18.05,,\n"},
    "titles and notes": {"loans.csv": "Loans\nMade on:,2026-07-01,desk 2\n\n" + CSV + "\n(4 rows)\n"},
    "a code fence": {"loans.csv": f"```csv\n{CSV}```\n"},
    "padding": {"loans.csv": CSV.replace("Brandt", "Brandt\0\0")},
    "a day number": {"loans.csv": CSV.replace("2026-03-25", "46106")},
    "a day-first date": {"loans.csv": CSV.replace("2026-03-25", "25-03-2026").replace("2026-04-02", "02-04-2026")},
    "the only page": {"loans.json": page(RECORDS, has_more=False, total=4)},
    "every page": {"loans-1.json": page(RECORDS[:2], has_more=True), "loans-2.json": page(RECORDS[2:], has_more=False)},
    "pages as lines": {"loans.jsonl": page(RECORDS[:2], next="b") + "\n" + page(RECORDS[2:], next=None)},
}


@pytest.mark.parametrize("case", SAME_TABLE)
def test_files_give_the_clean_table(write, loans_in, tmp_path, case):
    for name, content in SAME_TABLE[case].items():
        write(name, content)
    assert loans_in(tmp_path) == RECORDS


def test_files_of_one_name_are_joined_across_paths(write, loans_in):
    east, west = write("east/loans.csv", FIRST), write("west/loans.csv", SECOND)
    assert loans_in(east.parent, west.parent, east) == RECORDS


def test_long_cells_and_cells_of_several_lines_are_read(write, loans_in):
    text = CSV.replace("Mei Tan", "m" * 200_000).replace("Ivo Kral", '"Ivo\n""K"", jr"')
    assert [loan["reader"] for loan in loans_in(write("loans.csv", text))[2:]] == ["m" * 200_000, 'Ivo\n"K", jr']


REFUSED = {
    "another encoding": ({"loans.csv": CSV.encode("cp1252")}, "loans.csv, line 2: not UTF-8 text. Save"),
    "an open quote": ({"loans.csv": CSV.replace("Omar", '"Omar')}, "line 3: a quote opens"),
    "an open quote in the last row": ({"loans.csv": CSV.replace("Ivo", '"Ivo').strip()}, "line 5: a quote opens"),
    "an open quote before a quoted cell": (
        {"loans.csv": CSV.replace("Omar", '"Omar').replace("Ivo Kral", '"Ivo Kral"')},
        "line 3: a quote opens",
    ),
    "two stray quotes": ({"loans.csv": CSV.replace("Omar", '"Omar').replace("Kral", 'Kral"')}, "line 3: a quote opens"),
    "parts that conflict": (
        {"east/loans.csv": CSV, "west/loans.csv": CSV.replace("2026", "2027")},
        r'west.loans.csv, line 2: repeats "L1".*east.loans.csv, line 2',
    ),
    "parts of a table that no tool shows": (
        {"desks-1.csv": "id,room\n1,a\n", "desks-2.csv": "id,room\n1,b\n"},
        'desks-2.csv, line 2: repeats "1"',
    ),
    "one name for two tables": ({"a/loans.csv": CSV, "b/loans.csv": "x,y\n1,2\n"}, "with other columns"),
    "a row with no key": ({"loans.csv": CSV.replace("L3", "")}, "line 4: has no value for loan_id"),
    "a first page": ({"loans.json": page(RECORDS[:2], has_more=True, total=4)}, "it has 2 of 4 records"),
    "a cursor": ({"loans.json": page(RECORDS, meta={"next_cursor": "abc"})}, "more records follow"),
    "a last page": ({"loans.json": page(RECORDS, page=3, total_pages=3)}, "1 of 3 pages"),
    "a nested page": (
        {"loans.json": page({"loans": {"nodes": RECORDS, "pageInfo": {"hasNextPage": True}}})},
        "more records follow",
    ),
    "a damaged workbook": ({"desks.csv": "id\n1\n", "loans.xlsx": b"PK\3\4 cut off"}, "loans.xlsx: not a readable"),
    "a damaged database": ({"loans.db": b"SQLite format 3\0 cut off"}, "loans.db: not a readable SQLite"),
    "damaged parquet": ({"loans.parquet": b"PAR1\0 cut off"}, "loans.parquet: not a readable Parquet"),
    "damaged gzip": ({"loans.csv.gz": gzip.compress(CSV.encode())[:-12]}, "cut off"),
    "a web page": ({"loans.xls": "<html><table></table></html>"}, "loans.xls: not a CSV"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_files_that_cannot_be_trusted_are_refused(write, loans_in, tmp_path, case):
    files, message = REFUSED[case]
    for name, content in files.items():
        write(name, content)
    with pytest.raises(InputError, match=message):
        loans_in(tmp_path)


def test_what_is_skipped_is_named(write, loans_in, tmp_path, caplog):
    skipped = ["~$loans.xlsx", "._loans.csv", ".~lock.loans.csv#", "notes.pdf", "README.txt"]
    for name in skipped:
        write(name, b"\xff\0")
    write("deep/er/loans.csv", CSV + "Total,,18.05,,\n")
    assert loans_in(tmp_path) == RECORDS
    for name in [*skipped, "loans.csv, line 6"]:
        assert f"{name}: it" in caplog.text


def test_records_that_only_look_like_totals_or_pages_stay(write):
    firms = write("firms.csv", "name,staff\nAcme,4\nBolt,9\nTotal,70\n")
    carts = [{"cart_id": number, "items": [{"sku": "a"}], "total": 30} for number in (1, 2)]
    tables = read_exports([firms, write("carts.json", json.dumps(carts))])
    assert (len(tables["firms"]), tables["carts"]) == (3, carts)


def test_an_export_fits_whichever_table_comes_first():
    export, _ = fit_export({"overdue": RECORDS[:1], "loans": RECORDS}, {"loans": LOANS})
    assert (len(export["loans"]), len(export["overdue"])) == (4, 1)


def test_a_newer_table_replaces_every_part_of_its_collection():
    state = {"loans_east": RECORDS[:2], "loans_west": RECORDS[2:], "desks": [{"id": 1}]}
    assert list(without_replaced(state, {"loans_next": RECORDS[:1]}, {"loans": LOANS})) == ["desks"]


def test_a_world_built_from_parts_shows_dates_as_its_logs_do(write, tmp_path):
    shown = [record | {"due": record["due"] + "T00:00:00.000Z"} for record in RECORDS]
    calls = [
        {"session_id": run, "tool": "get_loan", "arguments": {"loan_id": loan["loan_id"]}, "result": json.dumps(loan)}
        for run in "ab"
        for loan in shown[:3]
    ]
    log = write("log.jsonl", "\n".join(map(json.dumps, calls)))
    write("export/loans-1.csv", FIRST)
    write("export/loans-2.csv", SECOND.replace("2026-06-01", "1 Jun 2026"))
    write("export/notes.pdf", "%PDF")
    built = cli("build", log, "--state", tmp_path / "export", "-o", tmp_path / "world", "--no-validate")
    assert "notes.pdf" in built.stderr
    actions = write("actions.jsonl", json.dumps({"name": "get_loan", "arguments": {"loan_id": "L4"}}))
    played = cli("play", tmp_path / "world", "--actions", actions, "--model", "none", "--json")
    assert json.loads(json.loads(played.stdout)["observation"]) == shown[3]
