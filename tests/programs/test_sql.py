import sqlite3

import pytest

from nextstate import SimulatorError
from nextstate.core.errors import NoModelError

SCHEMA = "CREATE TABLE pets (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, kilos REAL DEFAULT 1)"
ROWS = [{"id": 1, "name": "Ash", "kilos": 4.5}, {"id": 2, "name": "Bo", "kilos": 20.0}]
TOOLS = """
def query(state, text):
    result = state.sql(text)
    return {"problem": result.error, "rows": result.values, "count": result.rowcount}

def look(state, text):
    return state.sql(text, read_only=True).rows

def pets(state):
    return list(state["pets"].values())
"""
PROGRAM = f'tables = {{"pets": Table(key="id", sql={SCHEMA!r})}}\n{TOOLS}'
STATEMENTS = """
INSERT INTO pets (name) VALUES ('Cy'), ('Di')
INSERT INTO pets (name) VALUES ('Ash')
INSERT INTO pets (kilos) VALUES (2)
UPDATE pets SET kilos = kilos * 2 WHERE kilos < 10
DELETE FROM pets WHERE id = 4
INSERT INTO pets (name) VALUES ('Ed') RETURNING id
CREATE TABLE visits (id INTEGER PRIMARY KEY AUTOINCREMENT, pet INTEGER, day TEXT)
CREATE TABLE visits (id)
CREATE TRIGGER t AFTER INSERT ON pets BEGIN INSERT INTO visits VALUES (NULL, new.id, date('2024-02-28', '+1 day')); END
INSERT INTO pets (name) VALUES ('Flo')
CREATE VIEW heavy AS SELECT name FROM pets WHERE kilos > 5
SELECT * FROM heavy
ALTER TABLE pets ADD COLUMN chip TEXT DEFAULT 'none'
CREATE UNIQUE INDEX one_visit ON visits (pet)
INSERT INTO visits (pet) VALUES (6)
SELECT * FROM pets LEFT JOIN visits ON pet = pets.id
SELECT name FROM sqlite_master WHERE type = 'table'
PRAGMA table_info(pets)
SELEC 1
SELECT nothing FROM pets
SELECT 1; SELECT 2
DROP VIEW heavy
ALTER TABLE pets RENAME TO animals
SELECT * FROM animals
SELECT * FROM pets
DROP TABLE animals
SELECT name FROM sqlite_master
""".strip().split("\n")


def test_statements_behave_as_in_one_real_database(either):
    session, real = either(PROGRAM, {"pets": ROWS}), sqlite3.connect(":memory:", isolation_level=None)
    real.execute(SCHEMA)
    real.executemany("INSERT INTO pets VALUES (:id, :name, :kilos)", ROWS)
    for text in STATEMENTS:
        try:
            cursor = real.execute(text)
            expected = {"problem": None, "rows": [list(row) for row in cursor], "count": cursor.rowcount}
        except sqlite3.Error as error:
            expected = {"problem": str(error), "rows": [], "count": -1}
        assert session.query(text=text) == expected, text
    real.close()


def test_sql_and_python_share_the_tables(sandboxed):
    session = sandboxed(
        f'tables = {{"pets": Table(key="id")}}\n{TOOLS}', {"pets": [{"id": 1, "tags": ["a"], "ill": True}]}
    )
    session.query(text="UPDATE pets SET id = 1, ill = ill WHERE tags LIKE '%a%'")
    session.query(text="INSERT INTO pets (id, tags) VALUES (2, 'none')")
    assert session.pets() == [{"id": 1, "tags": ["a"], "ill": True}, {"id": 2, "tags": "none", "ill": None}]


@pytest.mark.parametrize(
    "text",
    [
        "ATTACH '{path}' AS other",
        "VACUUM INTO '{path}'",
        "PRAGMA temp_store_directory = '{path}'",
        "SELECT load_extension('{path}')",
    ],
)
def test_there_is_no_way_out_to_a_file(sandboxed, tmp_path, text):
    with pytest.raises(NoModelError, match="needs a file"):
        sandboxed(PROGRAM, {"pets": ROWS}).query(text=text.format(path=tmp_path / "out.db"))
    assert not any(tmp_path.iterdir())


def test_a_table_that_is_not_known_is_not_taken_to_be_empty(sandboxed):
    session = sandboxed(PROGRAM)
    assert session.look(text="PRAGMA table_info(pets)")[1]["name"] == "name"
    for text in ("SELECT count(*) FROM pets", "SELECT 1 FROM PETS"):
        with pytest.raises(NoModelError, match="not all known"):
            session.look(text=text)


def test_a_reading_tool_cannot_write(sandboxed):
    session = sandboxed(PROGRAM, {"pets": ROWS})
    with pytest.raises(NoModelError, match="read_only"):
        session.look(text="DELETE FROM pets")
    assert session.pets() == ROWS


def test_time_and_chance_are_the_episodes(sandboxed):
    text = "SELECT datetime('now', '+1 day') AS a, CURRENT_TIMESTAMP AS b, date() AS c, random() AS d"
    first, again = (sandboxed(PROGRAM, {"pets": ROWS}, clock="2031-02-03T04:05:06Z").look(text=text) for _ in range(2))
    assert first == again
    assert list(first[0].values())[:3] == ["2031-02-04 04:05:06", "2031-02-03 04:05:06", "2031-02-03"]


def test_the_size_of_a_result_is_limited(sandboxed):
    with pytest.raises(SimulatorError, match="MiB of data"):
        sandboxed(PROGRAM, {"pets": ROWS}).look(text="SELECT hex(zeroblob(100000000))")
