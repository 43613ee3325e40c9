"""A folder, or a git repository and a commit, as the state of the swe and terminal domains."""

import json
import shutil

import pytest

from nextstate import Scenario, World
from nextstate.core.errors import InputError
from nextstate.domains.shell import sources
from nextstate.domains.shell.files import UNSEEN, Folder
from nextstate.domains.shell.repository import Repository, read_repository
from tests.git_folders import commit_files, make_repository, real_git
from tests.helpers import cli, openai_log, write_jsonl

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def at(folder, revision):
    return folder.with_name(f"{folder.name}@{revision}")


def bash_log(path, *turns):
    return write_jsonl(path, [openai_log(*(("bash", {"command": command}, reply) for command, reply in turns))])


@pytest.fixture
def repository(tmp_path):
    folder = make_repository(tmp_path / "my@repo", {"a.py": "one\n", ".gitignore": "local.cfg\nbuild/\n"})
    commit_files(folder, {"a.py": "two\n"}, "Second")
    (folder / "a.py").write_text("three\n")
    return folder


@pytest.fixture
def world(repository, tmp_path):
    log = bash_log(tmp_path / "log.jsonl", ("cat a.py", "two\n"), ("echo hi", "hi\n"))
    cli("build", log, "-o", tmp_path / "world", "--domain", "swe", "--state", at(repository, "main"), "--no-validate")
    return tmp_path / "world"


def play(world, command, *options):
    action = json.dumps({"name": "bash", "arguments": {"command": command}})
    return json.loads(cli("play", world, "--model", "none", "--json", *options, stdin=action).stdout)["observation"]


def test_state_replaces_the_files_of_the_scenario_and_of_the_world(world, repository, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text("state_files: my@repo@HEAD~1")
    assert play(world, "cat a.py; git log --format=%s") == "two\nSecond\nFirst\n"
    assert play(world, "cat a.py", "--scenario", scenario) == "one\n"
    assert play(world, "cat a.py; git status -s", "--scenario", scenario, "--state", repository) == "three\n M a.py\n"


def test_a_run_is_not_resumed_on_a_branch_that_has_moved(world, repository, tmp_path):
    log = bash_log(tmp_path / "other.jsonl", ("cat a.py", "two\n"))
    state = ["--state", at(repository, "main")]
    command = ["eval", world, log, "--model", "none", "--json", "-o", tmp_path / "run", *state]

    def exact_in_an_unfinished_run():
        exact = json.loads(cli(*command).stdout)["exact"]
        header = json.loads((tmp_path / "run/run.json").read_text())
        del header["results"]
        (tmp_path / "run/run.json").write_text(json.dumps(header))
        return exact

    assert [exact_in_an_unfinished_run(), exact_in_an_unfinished_run()] == [1, 1]
    commit_files(repository, {}, "Third")
    assert exact_in_an_unfinished_run() == 0


def test_a_shared_world_has_no_secrets_and_no_authors(repository, tmp_path):
    commit_files(repository, {"settings.py": 'API_KEY = "abcd1234efgh5678"\n'}, "Third")
    for name in ("local.cfg", ".env", "server.key"):
        (repository / name).write_text("opensesame\n")
    log = bash_log(tmp_path / "log.jsonl", ("echo hi", "hi\n"))
    cli("build", log, "-o", tmp_path / "world", "--domain", "swe", "--state", repository, "--no-validate")
    (tmp_path / "world/scenarios").mkdir()
    (tmp_path / "world/scenarios/one.yaml").write_text("state_files: ../../my@repo@HEAD")
    cli("share", tmp_path / "world", "-o", tmp_path / "copy")
    saved = next((tmp_path / "world").glob("state-*.json")).read_text()
    assert "opensesame" not in saved and "abcd1234" not in saved
    for file in [*(tmp_path / "copy").glob("state-*.json"), tmp_path / "copy/scenarios/one.yaml"]:
        assert not any(word in file.read_text() for word in ("opensesame", "abcd1234", "Birch", "ada.birch"))
    assert play(tmp_path / "copy", "git status -s -uno", "--scenario", tmp_path / "copy/scenarios/one.yaml") == ""


def test_a_bare_repository_is_read_at_its_head(repository, tmp_path):
    real_git(tmp_path, "clone", "--bare", repository, "bare.git")
    assert read_repository([tmp_path / "bare.git"])["files"]["a.py"] == "two\n"
    assert read_repository([tmp_path / "bare.git@main~1"])["files"]["a.py"] == "one\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my@repo@0123abc", 'has no commit "0123abc"'),
        ("my@repo@HEAD:a.py", "has no commit"),
        ("my@repo/a.py", "is not a folder"),
        ("nothing@HEAD", "does not exist"),
        ("plain@HEAD", "cannot be read as a git repository"),
        ("shallow@HEAD~1", "git fetch --unshallow"),
    ],
)
def test_a_bad_source_is_refused(repository, tmp_path, name, message):
    (tmp_path / "plain").mkdir()
    real_git(tmp_path, "clone", "--depth=1", repository.as_uri(), "shallow")
    with pytest.raises(InputError, match=message):
        read_repository([tmp_path / name])


def test_what_a_clone_lacks_is_unknown(repository, tmp_path):
    real_git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    real_git(repository, "commit", "-m", "Third")
    real_git(repository, "config", "uploadpack.allowFilter", "true")
    real_git(tmp_path, "clone", "--bare", "--filter=blob:none", repository.as_uri(), "partial")
    files = Repository.of(read_repository([tmp_path / "partial@HEAD"])).files
    assert files.get("a.py").content is None
    assert files.get("vendor") == Folder(others=UNSEEN)


def test_reading_runs_nothing_of_the_repository(repository, tmp_path):
    for name in ("core.fsmonitor", "filter.mark.clean", "filter.mark.smudge", "diff.mark.textconv"):
        real_git(repository, "config", name, f"touch {tmp_path}/ran")
    (repository / ".gitattributes").write_text("* filter=mark diff=mark\n")
    for source in (repository, at(repository, "HEAD")):
        read_repository([source])
    assert not (tmp_path / "ran").exists()


def test_dependencies_are_not_read_and_a_huge_folder_is_refused(repository, monkeypatch):
    for name in ("node_modules/a.js", "build/a.o", "tools/pyvenv.cfg"):
        (repository / name).parent.mkdir()
        (repository / name).touch()
    files = Repository.of(read_repository([repository])).files
    assert [files.get(name) for name in ("node_modules", "build", "tools")] == [Folder(others=UNSEEN)] * 3
    monkeypatch.setattr(sources, "MOST_FILES", 3)
    with pytest.raises(InputError, match="more than 3 files"):
        read_repository([repository])


def test_a_state_of_format_1_opens(world):
    file = next(world.glob("state-*.json"))
    assert json.loads(file.read_text())["format"] == 2
    file.write_text(json.dumps({"format": 1, "state": {"files": {"a": "x\n", "b": None, "d/": None, "l@": None}}}))
    assert play(world, "cat a; ls d") == "x\n"


def test_a_scenarios_files_do_not_get_the_worlds_history(world):
    state = World.load(world).initial_state(Scenario(state={"files": {"b.py": ""}}))
    assert Repository.of(state).git is None


@pytest.mark.anyio
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_the_real_sandbox_starts_from_a_scenarios_commit(world, repository):
    from nextstate import Action
    from nextstate.evaluate.real_targets import real_environments

    make = real_environments(World.load(world), str(repository))
    environment = make(Scenario(state_files=[at(repository, "HEAD~1")]))
    try:
        assert (await environment.reset()).text.endswith(".gitignore\na.py")
        assert (await environment.step(Action("bash", {"command": "cat a.py"}))).text.strip() == "one"
    finally:
        await environment.close()
