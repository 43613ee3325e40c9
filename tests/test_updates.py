"""A world that is built again keeps its owner's work, and no command writes over what it did not make."""

import json
import shutil

import pytest

from nextstate import World
from nextstate.core.yaml_comments import copy_comments
from nextstate.sim.edits import Edit, with_edit
from tests.helpers import ROOT, Session, cli, write_jsonl

PARCELS = [{"id": f"P{n}", "status": ["waiting", "sent"][n % 3 == 0], "kilos": n} for n in range(1, 21)]


def calls(runs, **extra):
    for run in runs:
        parcel = PARCELS[run % len(PARCELS)] | extra
        call = {"session_id": run, "arguments": {"id": parcel["id"]}}
        yield call | {"tool": "get_parcel", "result": parcel}
        yield call | {"tool": "get_parcel", "arguments": {"id": f"X{run}"}, "result": f"Error: X{run} not found"}
        reply = parcel | {"status": "held"} if parcel["status"] == "waiting" else "Error: it has been sent"
        yield call | {"tool": "hold_parcel", "result": reply}


@pytest.fixture
def build(tmp_path):
    def run(runs, *options, **extra):
        log = write_jsonl(tmp_path / "log.jsonl", calls(runs, **extra))
        return json.loads(cli("build", log, "-o", tmp_path / "w", "--no-validate", "--json", *options).stdout)["update"]

    return run


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_edits_comments_the_export_and_every_earlier_version_outlive_rebuilds(build, tmp_path):
    (tmp_path / "parcels.json").write_text(json.dumps(PARCELS))
    assert build(range(12), "--state", tmp_path / "parcels.json", "--describe", "A depot") is None
    spec = tmp_path / "w/world.yaml"
    edit(spec, "  hold_parcel:\n", "  # Ask the depot about this.\n  hold_parcel:\n    description: Holds it\n")
    update = build(range(18))
    assert (update["recordings_added"], update["edits_kept"]) == (6, ["tools.hold_parcel.description"])
    assert build(range(6, 20), carrier="boat")["fields_added"] == ["parcels.carrier"]
    world = World.load(tmp_path / "w")
    assert (world.spec.tools["hold_parcel"].description, world.spec.notes) == ("Holds it", "A depot")
    assert world.state == {"parcels": PARCELS}
    assert "  # Ask the depot about this.\n  hold_parcel:" in spec.read_text()
    for name, count in {"world.previous.yaml": 18, "world.previous.1.yaml": 12}.items():
        shutil.copy(tmp_path / "w" / name, spec)
        assert len(list(World.load(tmp_path / "w").recordings())) == count


def test_an_edit_that_the_recordings_contradict_is_kept_and_reported(build, tmp_path):
    build(range(12))
    edit(tmp_path / "w/world.yaml", "'held'", "'frozen'")
    assert "wrong on" in build(range(18))["edits_contradicted"]["hold_parcel"]
    assert "'frozen'" in (tmp_path / "w/world.yaml").read_text()
    assert build(range(18), "--fresh")["edits_kept"] == []
    assert "'frozen'" not in (tmp_path / "w/world.yaml").read_text()


def test_edits_to_a_world_of_the_first_release_are_kept(tmp_path):
    world = shutil.copytree(ROOT / "tests/stored/world-1", tmp_path / "w")
    edit(
        world / "world.yaml", "\ntools:\n", "\nnotes: Mine\ntools:\n  ping:\n    effect: read\n    reply: \"'pong'\"\n"
    )
    (log,) = world.glob("recordings-*.parquet")
    for _ in range(2):
        cli("build", shutil.copy(log, tmp_path / "log.parquet"), "-o", world, "--no-validate")
    loaded = World.load(world)
    assert (loaded.spec.notes, Session(loaded).ping()) == ("Mine", "pong")
    assert json.loads(cli("check", world, "--json").stdout)["exact"] > 0


def test_building_from_schemas_alone_loses_no_recording(build, tmp_path):
    build(range(6))
    (tools := tmp_path / "tools.json").write_text('[{"name": "ping", "input_schema": {"type": "object"}}]')
    assert "6 no longer in the world" in cli("build", "--tools", tools, "-o", tmp_path / "w").stdout
    shutil.copy(tmp_path / "w/world.previous.yaml", tmp_path / "w/world.yaml")
    assert len(list(World.load(tmp_path / "w").recordings())) == 6
    assert "another world" in cli("demo", "-o", tmp_path / "w", "--model", "none", expect=2).stderr


def test_comments_follow_their_keys():
    old = "a: '# no comment'\nb:  # beside\n  # above\n  gone: 1\n  c: [1]\n# last\n"
    assert copy_comments(old, "b:\n  c: [2]\na: 1\n") == "# beside\n# above\nb:\n  c: [2]\na: 1\n# last\n"


@pytest.mark.parametrize(
    "command",
    [
        "view LOG -o LOG",
        "view LOG -o NOTES",
        "expand LOG -o LOG",
        "expand LOG -o NOTES",
        "eval WORLD LOG -o FOLDER --model none",
        "stress WORLD --agent json:loads --junit NOTES",
        "export LOG -o FOLDER",
        "share WORLD -o FOLDER",
        "clean FOLDER -o FOLDER",
    ],
)
def test_no_command_writes_over_a_users_file(command, marketing_folder, tmp_path):
    files = {name: write_jsonl(tmp_path / name, calls(range(3))) for name in ("episodes.jsonl", "cpt.jsonl", "n.txt")}
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    names = {"LOG": files["episodes.jsonl"], "NOTES": files["n.txt"], "WORLD": marketing_folder, "FOLDER": tmp_path}
    assert "another output" in cli(*(names.get(word, word) for word in command.split()), expect=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_command_writes_over_its_own_earlier_output(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", calls(range(3)))
    for command, output in (("view", "report.html"), ("expand", "samples.jsonl"), ("export", "exported")):
        first, second = (cli(command, log, "-o", tmp_path / output).stdout for _ in range(2))
        assert first == second


def test_a_log_that_grew_takes_the_place_of_its_beginning(tmp_path):
    for rows in (4, 6):
        cli("import", write_jsonl(tmp_path / "log.jsonl", list(calls(range(2)))[:rows]), "-o", tmp_path / "data")
    summary = json.loads(cli("summary", tmp_path / "data", "--json").stdout)
    assert (summary["trajectories"], summary["turns"]) == (2, 6)


def test_an_edited_doubt_is_not_undone_by_its_relearned_form():
    edit = Edit(("doubts",), ["args.plan not in ['a']"], ["args.plan not in ['a', 'b']"])
    merged = with_edit({"doubts": ["args.plan not in ['a', 'c']", "missing(user)"]}, edit, {})
    assert merged == {"doubts": ["args.plan not in ['a', 'b']", "missing(user)"]}
