import json
import shutil

import pytest

from nextstate.core.errors import InputError
from nextstate.core.inputs import digests_of, files_of_program, paths_in
from nextstate.core.runs import Run
from nextstate.example.stress import SCENARIOS
from tests.helpers import cli, openai_log, write_jsonl

AGENT = "def main(task, tools):\n    from helper import AMOUNT\n    tools['add_funds'](amount=AMOUNT)\n"


def interrupt(folder):
    header = json.loads((folder / "run.json").read_text())
    del header["results"]
    (folder / "run.json").write_text(json.dumps(header))


@pytest.mark.parametrize("changed", [None, "agent.py", "helper.py", "funds.yaml", "world/world.yaml"])
def test_a_stress_test_reuses_episodes_only_if_nothing_has_changed(changed, marketing_folder, tmp_path):
    shutil.copytree(marketing_folder, tmp_path / "world")
    shutil.copy(SCENARIOS / "funds.yaml", tmp_path)
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "helper.py").write_text("AMOUNT = 5\n")
    command = ["stress", tmp_path / "world", tmp_path / "funds.yaml", "--agent", f"{tmp_path / 'agent.py'}:main"]
    command += ["--faults", "none", "-o", tmp_path / "run"]
    cli(*command)
    interrupt(tmp_path / "run")
    if changed:
        with (tmp_path / changed).open("a") as file:
            file.write("instruction: Be brief.\n" if changed == "funds.yaml" else "# Edited\n")
    said = cli(*command).stderr
    assert ("Running 3 episodes" in said, "It starts again" in said) == (bool(changed), bool(changed))
    assert len(list((tmp_path / "run").glob("outdated-*.jsonl"))) == bool(changed)


def test_an_evaluation_starts_again_after_an_edit_to_the_world(marketing_folder, tmp_path):
    world = shutil.copytree(marketing_folder, tmp_path / "world")
    log = write_jsonl(tmp_path / "log.jsonl", [openai_log(("get_budget", {}, {"total": 1}))])
    command = ["eval", world, log, "--model", "none", "-o", tmp_path / "run", "--json"]
    assert json.loads(cli(*command).stdout)["exact"] == 0
    interrupt(tmp_path / "run")
    text = (world / "world.yaml").read_text()
    (world / "world.yaml").write_text(text.replace("    reply: budget\n", "    reply: \"{'total': 1}\"\n"))
    assert json.loads(cli(*command).stdout)["exact"] == 1


def test_a_run_that_cannot_start_again_is_refused(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "part.parquet").write_text("one")
    recipe = {"data": data, "model": "some/hub-id"}
    Run(tmp_path / "run", "train", {}, digests_of(paths_in(recipe)))
    Run(tmp_path / "run", "train", {}, digests_of(paths_in(recipe)))
    (data / "part.parquet").write_text("two")
    with pytest.raises(InputError, match=r"this has changed: .*data\."):
        Run(tmp_path / "run", "train", {}, digests_of(paths_in(recipe)))


def test_a_programs_files_are_those_that_it_names(tmp_path):
    files = {"main.js": "import './util.js'; read('prompts/a.md')", "util.js": "read('rules.txt')", "rules.txt": ""}
    (tmp_path / "prompts/v1").mkdir(parents=True)
    for name, text in (files | {"prompts/v1/a.md": "", "other.js": "", "notes.txt": ""}).items():
        (tmp_path / name).write_text(text)
    assert set(files_of_program([tmp_path / "main.js"])) == {tmp_path / name for name in [*files, "prompts/v1/a.md"]}
