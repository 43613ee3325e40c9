import pytest

from nextstate.agents.cells import same_cell
from nextstate.agents.tables import table_f1
from nextstate.core.scenario import AnswerTable

SHIPS = AnswerTable(
    columns=["ship", "launch date", "mass"], rows=[["Aster", "2041-03-07", 1250], ["Brine", "2050-11-30", 80.5]], keys=1
)


@pytest.mark.parametrize(
    ("given", "true", "same"),
    [
        *((spelling, "1250", True) for spelling in ("1,250", "1 250", "1250.0", "$1,250", "1.25 thousand", "1,250 kg")),
        *((day, "2041-03-07", True) for day in ("7 March 2041", "Mar 7th, 2041", "07/03/2041", "3/7/2041", "2041/3/7")),
        *(
            (spelling, "1250", True)
            for spelling in ("1250 [1]", "USD 1,250", "1,250 sq. km", "1,250 t (tonnes)", "1250kW")
        ),
        ("[Aster](https://ships.example/aster)", "Aster", True),
        ("12 Oak Road", "12 Main Street", False),
        ("C", "C#", False),
        ("A", "A-", False),
        ("80,5", "80.5", True),
        ("twelve", "12", True),
        ("**Zürich**.", "zurich", True),
        ("KX 204", "KX-204", True),
        ("1,251", "1250", False),
        ("-3", "3", False),
        ("UTC+5", "UTC-5", False),
        ("12 or 13", "12", False),
        ("8 March 2041", "2041-03-07", False),
        ("", "Aster", False),
    ],
)
def test_cells(given, true, same):
    assert same_cell(given, true) == same


@pytest.mark.parametrize(
    "answer",
    [
        "Here:\n| Ship | Launch date | Mass (t) |\n|:--|--|--:|\n"
        "| aster | 7 March 2041 | 1,250 |\n| BRINE | 2050-11-30 | 80.5 |",
        '```csv\nmass,ship,launch date\n80.50,Brine,"Nov 30, 2050"\n"1,250",Aster,2041-03-07\n```\nHope that helps.',
        "ship|launch date|mass\n-|-|-\nAster|2041-03-07|1250\nBrine|2050-11-30|80.5"
        "\n\nSources: Aster | Registry | News",
        "The ship, launch date, and mass:\nAster,2041-03-07,1250\nBrine,2050-11-30,80.5\n\nThat is all, I think",
        "Vessel;Weight;First sailed\nAster;1250;2041-03-07\nBrine;80,5;2050-11-30",
        "2041-03-07\tAster\t1250\n2050-11-30\tBrine\t80.5",
    ],
)
def test_the_form_of_a_right_table_does_not_matter(answer):
    assert table_f1(answer, SHIPS) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["Aster,2041-03-07,1250"], (2 * 3 / (3 + 6), 2 / 3)),
        (["Aster,2041-03-07,9", "Brine,2050-11-30,80.5"], (2 * 5 / 12, 2 / 4)),
        (["Astra,2041-03-07,1250", "Brine,2050-11-30,80.5"], (2 * 3 / 12, 2 / 4)),
        (["Aster,2041-03-07,1250"] * 3, (2 * 3 / (9 + 6), 2 / 5)),
        ([], (0, 0)),
    ],
)
def test_scores_against_hand_worked_numbers(rows, expected):
    assert table_f1("\n".join(["ship,launch date,mass", *rows]), SHIPS) == pytest.approx(expected)


def test_one_value_needs_no_table_and_a_list_of_guesses_costs():
    truth = AnswerTable(columns=["mass"], rows=[[1250]])
    right = [
        "1,250",
        "Its mass is 1,250 kg.",
        "I looked.\n**Final answer:** 1250",
        "<answer>1250</answer>",
        "1250\nSource: x",
    ]
    assert [table_f1(text, truth).item_f1 for text in right] == [1] * 5
    assert table_f1("Bo Lin\nAl Ray", AnswerTable(columns=["keeper"], rows=[["Al Ray"]])).item_f1 == 2 / 3
    assert table_f1("1249\n1250\n1251", truth).item_f1 == 0.5


def test_names_that_the_task_gives_can_be_left_out_of_the_score():
    given = SHIPS.model_copy(update={"keys_given": True})
    echo = "ship,launch date,mass\nAster,,\nBrine,,"
    assert (table_f1(echo, given).item_f1, table_f1(echo, given, count_given=False).item_f1) == (1 / 3, 0)
