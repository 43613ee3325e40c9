import pytest

from nextstate import InputError
from nextstate.state.collection import Collection, Declaration
from nextstate.state.dates import date_sample
from nextstate.state.exports import fit_export


def converted(cells, shown, declared):
    types = "date" if shown[4] == "-" else "string"
    kind = Collection(key=["id"], fields={"id": "string", "at": types}, dates={"at": date_sample([shown, None])})
    rows = [{"id": str(number), "At": cell} for number, cell in enumerate(cells)]
    export, _ = fit_export({"visits": rows}, {"visits": kind}, declared)
    return [row.known["at"] for row in export["visits"].values()]


@pytest.mark.parametrize("declared", [{}, {"visits": Declaration()}], ids=["learned", "a program's"])
@pytest.mark.parametrize(
    ("shown", "cells", "expected"),
    [
        ("2026-01-05", ["46106", 46106, "20260325", "2026/3/25", "2026-03-25 00:00:00"], ["2026-03-25"] * 5),
        ("2026-01-05", ["Mar 25, 2026", "25 March 2026", "25-Mar-2026"], ["2026-03-25"] * 3),
        ("2026-01-05", ["2/4/2026", "25/3/2026"], ["2026-04-02", "2026-03-25"]),
        ("2026-01-05", ["2/4/2026", "3/25/2026"], ["2026-02-04", "2026-03-25"]),
        ("2026-01-05", ["04.04.2026"], ["2026-04-04"]),
        (
            "2026-01-05T08:00:00Z",
            ["2026-03-25 12:00:00", "2026-03-25T14:00:00+02:00", "46106.5", "3/25/2026 12:00 PM", 1774440000],
            ["2026-03-25T12:00:00Z"] * 5,
        ),
        ("25/01/2026", ["2026-04-02", "03/04/2026"], ["02/04/2026", "03/04/2026"]),
    ],
)
def test_dates_are_written_as_the_tools_write_them(shown, cells, expected, declared):
    assert converted(cells, shown, declared) == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2026", "03/04/2026"], "could have the day or the month first"),
        (["01/02/2026", "25/03/2026", "03/25/2026"], "day first and dates with the month first"),
        (["25/03/26"], "year of four digits"),
        (["March 2026"], "lacks a day"),
        (["31/02/2026"], "cannot be read as a date"),
        (["Mar 25, 2026 10:00 CST"], "cannot be read as a date"),
    ],
)
def test_a_date_in_doubt_is_refused(cells, cause):
    with pytest.raises(InputError, match=f'record 1, column "At": .*{cause}.*YYYY-MM-DD'):
        converted(cells, "2026-01-05", {})


@pytest.mark.parametrize("values", [["01/02/2026"], ["2026-01-05", "2026-01-05T08:00"], ["soon"], [20260105], [None]])
def test_values_with_no_one_spelling_give_no_sample(values):
    assert date_sample(values) is None
