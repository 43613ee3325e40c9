import shutil
from contextlib import nullcontext

import pytest

from nextstate import InputError, Scenario, Tool, World
from nextstate.core.errors import NoModelError
from tests import library
from tests.helpers import ROOT, Session, episode


@pytest.fixture
def folder(tmp_path):
    World.build(library.recordings()).save(tmp_path / "world")
    return tmp_path / "world"


def edit(folder, old, new):
    text = (folder / "world.yaml").read_text()
    (folder / "world.yaml").write_text(text.replace(old, new, 1))
    return text[: text.index(old)].count("\n") + 1


def test_a_saved_world_loads_equal(folder, lending):
    loaded = World.load(folder)
    assert loaded.spec.tools == lending.spec.tools
    assert list(loaded.recordings()) == list(lending.recordings())


def test_a_corrected_rule_takes_effect(folder):
    assert Session(World.load(folder)).charlie(book_id="B-112", note="n")["state"] == "lent"
    edit(folder, "state: \"'lent'\"", "state: \"'on loan'\"")
    assert Session(World.load(folder)).charlie(book_id="B-112", note="n")["state"] == "on loan"


def test_a_read_can_be_overruled_to_be_a_write(tmp_path):
    tools = [Tool(name, annotations={"readOnlyHint": True}) for name in ("peek", "pop")]
    World.build([episode(("peek", {}, "Three in the queue"), ("pop", {}, "The first job"))], tools=tools).save(tmp_path)
    for overruled in (False, True):
        session = Session(World.load(tmp_path))
        session.peek()
        session.pop()
        with pytest.raises(NoModelError) if overruled else nullcontext():
            assert session.peek() == "Three in the queue"
        if not overruled:
            edit(tmp_path, "pop:\n    effect: read", "pop:\n    effect: write")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("effect: read", "efect: read", 'Did you mean "effect"'),
        ("effect: read", "effect: maybe", "'read' or 'write'"),
        ("effect: read", "effect: read: twice", "not valid YAML"),
        ("when: missing(book)", "when: missing(boook)", 'Did you mean "book"'),
        ("when: missing(book)", "when: open('/etc/passwd')", "no function"),
        ("when: book.state ==", "when: book.stat ==", 'Did you mean "state"'),
        ("note: args.note", "note: args.notes", 'Did you mean "note"'),
        ("note: args.note", "notes: args.note", 'Did you mean "note"'),
        ("collection: books", "collection: boks", 'Did you mean "books"'),
        ("domain: mcp", "domain: mpc", "no domain"),
        ("format: 1", "format: 2", "Upgrade"),
        ("recordings: recordings", "recordings: ../recordings", "should match"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_line_and_cause(folder, old, new, message):
    line = edit(folder, old, new)
    with pytest.raises(InputError, match=rf"world.yaml, line {line}\b.*{message}"):
        World.load(folder)


def test_building_again_keeps_the_users_edits_and_files(folder):
    edit(folder, "domain: mcp", "domain: mcp\nnotes: hard-won")
    (folder / "tools.py").write_text("# mine")
    World.build(list(library.recordings())[:5]).save(folder)
    assert "hard-won" in (folder / "world.previous.yaml").read_text()
    assert (folder / "tools.py").exists()
    assert len(list(World.load(folder).recordings())) == 5


def test_a_damaged_index_is_no_obstacle(folder):
    Session(World.load(folder))
    (index,) = (folder / ".index").glob("*.sqlite")
    index.write_bytes(b"junk" * 100)
    assert Session(World.load(folder)).alpha(book_id="B-112") == library.BOOKS["B-112"]


def test_a_scenario_file_finds_its_exports_beside_it(tmp_path):
    (tmp_path / "s.yaml").write_text("state_files: export.csv\nclock: 2030-01-02\nstate:\n  a: [{day: 2030-01-01}]")
    scenario = Scenario.load(tmp_path / "s.yaml")
    assert (scenario.state_files, scenario.clock.day) == ([tmp_path / "export.csv"], 2)
    assert scenario.state == {"a": [{"day": "2030-01-01"}]}


def test_a_world_stored_in_format_1_still_opens(tmp_path):
    world = World.load(shutil.copytree(ROOT / "tests/stored/world-1", tmp_path / "world"))
    session = Session(world)
    assert session.charlie(book_id="B-135", note="n") == library.BOOKS["B-135"] | {"state": "lent", "note": "n"}
    assert [t.turns for t in world.recordings()] == [t.turns for t in library.recordings()]
