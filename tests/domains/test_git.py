"""The simulated git, with real git as the oracle."""

import os
import random
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

from nextstate.core.faults import Fault
from nextstate.domains.shell.bash.attempt import Call, NotFollowed, PathGap, Setting
from nextstate.domains.shell.bash.disk import Disk
from nextstate.domains.shell.bash.programs import after_anything
from nextstate.domains.shell.bash.run import run_action, run_script
from nextstate.domains.shell.files import ABSENT, File, Folder
from nextstate.domains.shell.git.command import git
from nextstate.domains.shell.git.ignore import IgnoreRules
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.domains.shell.repository import Repository, read_repository
from tests.git_folders import make_repository, real_git

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

LONG = "src/a_folder_with_a_long_name/and_a_module_with_a_still_longer_name_than_that.py"
FILES = ["a.py", "b.txt", "src/c.py", "src/d.py", "src-e.txt", "new/deep/f.txt", "x.log", "keep.log", "out/g", LONG]
PATHS = [*FILES, *FILES[:4], ".", "src", "src/", "new", "new/deep", "*.py", "missing"]
LINES = ["def f():", "class K:", "    return 1", "    if x:", "        pass", "", "", "# é", "\tx = 2 ", "--", "++ y"]
FORMS = """status|status|status -s|status --porcelain|status -sb|status -s -uall|status {p}|status -s -- {p}
-C src status|-C src status -s|-C new status -s|-C src diff .|-C src add .|-C src ls-files|-C src status --porcelain
diff|diff|diff --cached|diff HEAD|diff --stat|diff HEAD --stat|diff --name-only|diff --cached --name-status|diff -U1
diff -- {p}|diff {p}|diff HEAD -- {p}|diff --numstat HEAD|diff --shortstat|diff --quiet|diff HEAD~1|diff HEAD^ HEAD
add {p}|add {p}|add {p} {q}|add -A|add .|add -u|add -u {p}|rm {p}|rm -rf {p}|rm --cached {p}
commit -m 'Do it'|commit -am 'Two  words' -m 'And	more'|commit -qam again|commit --allow-empty -m empty
log|log --oneline|log -2|log -n 1 --stat|log -1 -p|log --format=%s|log --pretty=format:%h%n%s -3|log -1 --format=%an
show|show --stat|show --oneline --name-only|show -s HEAD~1|show HEAD:{p}|show :{p}|log --oneline topic
checkout -- {p}|checkout {p}|checkout HEAD -- {p}|checkout HEAD~1 -- {p}|checkout HEAD {p}|checkout -- {p} {q}
restore {p}|restore --staged {p}|restore -SW {p}|restore --source=HEAD {p}
reset|reset {p}|reset HEAD -- {p}|reset --hard|reset --soft HEAD~1|reset HEAD~1|reset -q --hard HEAD~1
branch|branch --show-current|branch side|checkout -b topic|checkout main|checkout topic|switch -c fix/it|switch side
stash|stash|stash pop|stash pop|stash list|stash push -m kept|stash apply|stash drop|stash pop -q
rev-parse HEAD|rev-parse --short HEAD|rev-parse --abbrev-ref HEAD|ls-files|ls-files {p}|ls-files -m
ls-files -o --exclude-standard|--no-pager diff --cached --stat|mv {p} {q}|diff --check"""


def machine_at(path):
    repository = Repository.of(read_repository([path]))
    return Machine(Folder().put("/repo", repository.files), Shell("/repo"), "/repo", git=repository.git)


def simulate(machine, words, *, may_choose):
    def perform(attempt):
        attempt.tool = Call("git", words, "/repo")
        result = git(Disk(attempt), attempt.tool)
        attempt.output, attempt.status = result.output + result.errors, result.status

    try:
        return run_action(machine, Setting(may_choose=may_choose), perform)
    except NotFollowed:
        return None


def text(rng):
    return "".join(
        f"{rng.choice(LINES)}{rng.choice(['', '', rng.random()])}\n" for _ in range(rng.choice([0, 3, 20, 90]))
    )


def edit(rng, folder, machine):
    """Changes a file both in the real folder and on the machine."""
    name, other = rng.sample(FILES, 2)
    path, files = folder / name, machine.files
    kind = rng.choice(["write", "change", "change", "change", "delete", "chmod", "move"]) if path.exists() else "write"
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "write":
        path.write_text(text(rng))
    elif kind == "change":
        lines = path.read_text().split("\n")
        at = rng.randrange(len(lines))
        lines[at : at + rng.randrange(3)] = rng.choices(LINES, k=rng.randrange(4))
        path.write_text("\n".join(lines))
    elif kind == "chmod":
        path.chmod(path.stat().st_mode ^ 0o111)
    elif kind == "move" and (folder / other).parent.exists():
        path.rename(folder / other)
    else:
        path.unlink()
    for changed in (name, other):
        if (folder / changed).exists():
            node = File((folder / changed).read_bytes(), (folder / changed).stat().st_mode & 0o777)
            files = files.put(f"/repo/{changed}", node)
        elif files.get(f"/repo/{changed}") is not ABSENT:
            files = files.put(f"/repo/{changed}", ABSENT)
    return replace(machine, files=files)


def without_details(output):
    output = re.sub(r"Updated \d+ paths? ", "Updated ", output)
    return re.sub(r"\b[0-9a-f]{7,40}\b(?![.\d])|^Date: .*|(?<=Author: ).*|^(user|Ada Birch)$", "", output, flags=re.M)


def files_of(machine):
    found = [(path, node) for path, node in machine.files.get("/repo").walk() if path not in ("x.log", "out/g")]
    return {path: (node.content, node.mode & 0o100) if isinstance(node, File) else None for path, node in found}


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEXTSTATE_GIT_SEEDS", 8))))
def test_random_edits_and_commands_agree_with_git(seed, tmp_path):
    rng = random.Random(seed)
    files = {name: text(rng) for name in [*FILES[:5], LONG]}
    make_repository(tmp_path, files | {".gitignore": "*.log\n!keep.log\n/out/\n"})
    machine = machine_at(tmp_path)
    answered = exact = 0
    steps = []
    for _ in range(150):
        while rng.random() < 0.4:
            machine = edit(rng, tmp_path, machine)
        command = rng.choice(re.split(r"[|\n]", FORMS)).format(p=rng.choice(PATHS), q=rng.choice(PATHS))
        words = shlex.split(command)
        simulated = simulate(machine, words, may_choose=True)
        if simulated is None or simulated.output is None:
            continue
        steps.append(command)
        scored = simulate(machine, words, may_choose=False)
        output, status = real_git(tmp_path, *words, check=False)
        assert scored.output in (None, output), steps[-8:]
        assert (without_details(simulated.output), simulated.first.status) == (without_details(output), status), steps[
            -8:
        ]
        assert scored.machine.git == simulated.machine.git
        machine = simulated.machine
        assert files_of(machine) == files_of(machine_at(tmp_path)), steps[-8:]
        answered += 1
        exact += scored.output is not None
        if not machine.git.stashes and not machine.git.other_branches and rng.random() < 0.05:
            machine = machine_at(tmp_path)
    assert answered > 90 and exact > 65


def test_ignore_rules_agree_with_git(tmp_path):
    rng = random.Random(0)
    names = ["a", "b/a", "b/c/a.x", "b/c/d/e", "c/b/a", "a.x", "d/a.x/f", "#g", "d/h i"]
    patterns = "a /a b b/ /b/ b/* b/** **/a **/c/ b/**/e *.x *.x/ * */ /* c/b ?.x [a-c] \\#g #g b/c d/* *i **".split()
    make_repository(tmp_path, {"z": ""})
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for _ in range(150):
        rules_text = "".join(f"{rng.choice(['', '', '!'])}{pattern}\n" for pattern in rng.sample(patterns, 3))
        (tmp_path / ".git/info/exclude").write_text(rules_text)
        rules = IgnoreRules().with_file("", rules_text)
        kept = []
        for name in names:
            folders = [name[:at] for at in range(len(name)) if name[at] == "/"]
            is_within_ignored = any(rules.ignores(folder, is_folder=True) for folder in folders)
            if not (is_within_ignored or rules.ignores(name, is_folder=False)):
                kept.append(name)
        assert sorted(kept) == real_git(tmp_path, "ls-files", "-o", "--exclude-standard")[0].splitlines(), rules_text


@pytest.fixture
def machine(tmp_path):
    make_repository(tmp_path, {"a.py": "one\n", "b.py": "two\n", "image.png": "\0"})
    return machine_at(tmp_path)


def run(machine, script, **setting):
    return run_script(machine, script, Setting(**setting))


def test_only_the_files_that_matter_must_be_known(machine):
    machine = replace(machine, files=machine.files.forget("/repo/b.py"))
    assert run(machine, "echo x >> a.py; git diff -- a.py").output.endswith(" one\n+x\n")
    assert run(machine, "git status").gaps == [PathGap("/repo/b.py")]
    assert run(machine, "git checkout -- b.py; cat b.py").output == "two\n"
    assert run(machine, "echo x >> a.py; git stash -q; cat a.py b.py").output == "one\ntwo\n"
    machine = replace(after_anything(machine), git=machine.git)
    assert run(machine, "git reset -q --hard; cat b.py; git diff").output == "two\n"


def test_what_is_made_up_is_simulated_and_not_predicted(machine, tmp_path):
    script = "echo x >> a.py; git commit -am More"
    assert run(machine, script).output is None
    assert run(machine, script, may_choose=True).output.endswith("] More\n 1 file changed, 1 insertion(+)\n")
    assert run(run(machine, script).machine, "git log --format=%s -1; git status -s").output == "More\n"
    large = replace(machine, git=replace(machine.git, is_id_length_known=False))
    assert run(large, "echo x >> a.py; git diff").output is None
    assert run(large, "echo x >> a.py; git diff > patch.txt; git status -s").output == " M a.py\n?? patch.txt\n"
    assert run(replace(machine, may_have_caches=True), "git status -s").output is None
    assert run(machine_at(tmp_path.with_name(f"{tmp_path.name}@HEAD")), "git status").output is None


def test_ids_in_a_clone_that_borrows_its_objects_are_as_long_as_gits(tmp_path):
    large, clone = tmp_path / "large", tmp_path / "clone"
    large.mkdir()
    make_repository(large, {"a.py": "one\n"})
    blobs = "".join(f"blob\ndata 5\n{number:05}\n" for number in range(2**14))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=large, input=blobs, text=True, check=True)
    real_git(tmp_path, "clone", "--shared", "large", "clone")
    real = real_git(clone, "rev-parse", "--short", "HEAD")[0]
    assert len(real.strip()) == 8
    assert run(machine_at(clone), "git rev-parse --short HEAD", may_choose=True).output == real


def test_a_new_repository_agrees_with_git(tmp_path):
    (tmp_path / "a").write_text("one\n")
    machine = machine_at(tmp_path)
    assert run(machine, "git status").output is None
    for command in ["init -qb main", "status", "add .", "status", "diff --cached", "commit -m One", "show", "status"]:
        ran = run(machine, f"git {command}", may_choose=True)
        assert without_details(ran.output) == without_details(real_git(tmp_path, *command.split())[0])
        machine = ran.machine


@pytest.mark.parametrize(
    "script",
    [
        "git log --graph",
        "rm -rf .git; git status",
        "echo x > 'a b'; git status -s",
        "echo x > image.png; git diff",
        "echo '*.py diff=python' > .gitattributes; echo x >> a.py; git diff",
        "GIT_DIR=/tmp git status",
    ],
)
def test_what_is_not_followed_is_not_answered(machine, script):
    assert run(machine, script, may_choose=True).output is None


def test_a_long_history_is_answered_only_as_far_as_it_is_held(machine):
    machine = replace(machine, git=replace(machine.git, has_all_commits=False))
    assert run(machine, "git log --format=%s | head -1").output == "First\n"
    assert run(machine, "git log --format=%s | head -2").output is None
    assert run(machine, "git log --oneline | wc -l").output is None


def test_a_pager_is_not_followed(machine):
    assert run(machine, "git log --format=%s", columns=80).output is None
    assert run(machine, "git log --format=%s | cat", columns=80).output == "First\n"


def test_a_condition_stops_a_write(machine):
    machine = run(machine, "echo x >> a.py").machine
    conditions = machine.conditions.changed_to([Fault(kind="read_only")], machine.files, "/repo")
    ran = run(replace(machine, conditions=conditions), "git checkout -- a.py")
    assert ran.output is None and ran.hit_condition


@pytest.mark.parametrize("seed", range(4))
def test_patches_and_searches_agree_with_git(seed, tmp_path):
    rng = random.Random(seed)
    names = FILES[:4]
    folder, patch = tmp_path / "repo", tmp_path / "patch"
    folder.mkdir()
    make_repository(folder, {name: text(rng).replace("2 ", "2") for name in names})
    commands = ["apply -R {patch}", "apply --check {patch}", "apply {patch}", "apply {patch}", "grep -n -C1 pass"]
    commands += ["-C src grep -il CLASS", "grep -w -e x -e f -- src a.py", "grep -E 'if (x|y)' *.txt", "grep nothing"]
    applied = 0
    for _ in range(5):
        path = folder / rng.choice(names)
        lines = path.read_text().splitlines(keepends=True)
        for _ in range(2):
            at = rng.randrange(len(lines) + 1)
            lines[at : at + rng.randrange(3)] = [f"{line}\n" for line in rng.choices(LINES, k=rng.randrange(3))]
        path.write_text("".join(lines))
        patch.write_text(real_git(folder, "diff")[0])
        for command in commands:
            machine = machine_at(folder)
            machine = replace(machine, files=machine.files.put(str(patch), File(patch.read_bytes())))
            words = shlex.split(command.format(patch=patch))
            ran = run_script(machine, shlex.join(["git", *words]), Setting())
            output, status = real_git(folder, *words, check=False)
            if ran.output is not None:
                assert (ran.output, ran.first.status) == (output, status), command
                assert files_of(ran.machine) == files_of(machine_at(folder)), command
                applied += "apply" in command
        real_git(folder, "commit", "-qam", "Next", "--allow-empty")
    assert applied


def test_a_saved_diff_of_an_unknown_file_leaves_only_the_patch_unknown(machine):
    machine = replace(machine, files=machine.files.forget("/repo/a.py"))
    ran = run(machine, "git diff -- a.py > patch.txt")
    assert (ran.output, ran.first.status) == ("", 0)
    assert ran.machine.git == machine.git and ran.machine.files.get("/repo/patch.txt").content is None
    assert run(ran.machine, "cat patch.txt").output is None
    assert run(machine, "git diff -- a.py | wc -l").output is None
    assert run(machine, "git diff --exit-code -- a.py > patch.txt").output is None


@pytest.mark.parametrize(
    "script",
    [
        "black a.py",
        "perl -pi -e 's/a/b/' a.py",
        "printf -- '--- a/a.py\\n+++ b/a.py\\n@@ -7 +7 @@\\n-a\\n+b\\n' | patch -p1",
        "printf -- '--- a/a.py\\n+++ b/a.py\\n@@ -7 +7 @@\\n-a\\n+b\\n' > /repo/p; git apply p",
        """python -c 'open("a.py", "a").close()'""",
    ],
)
def test_an_edit_that_is_not_followed_leaves_only_its_file_unknown(machine, script):
    machine = run(run(machine, "echo kept > other.txt").machine, script).machine
    assert run(machine, "cat a.py").output is None
    assert run(machine, "cat other.txt; git log --format=%s").output == "kept\nFirst\n"


@pytest.mark.parametrize("script", ["git add -p", "git clean -n", """python -c 'print(["a", "x"])'"""])
def test_a_program_that_writes_no_file_leaves_the_files_known(machine, script):
    assert run(machine, script).machine.files.get("/repo/a.py") is machine.files.get("/repo/a.py")


@pytest.mark.parametrize("earlier", ["X=1", "for X in 1; do ls; done", "cd /", "set -o pipefail", "ls() { :; }", "ls"])
def test_nothing_of_one_machines_shell_reaches_the_next_script(machine, earlier):
    for script in ["ls", earlier]:
        run(machine, script)
    ran = run(machine, "false | ls a.py")
    assert (ran.output, ran.first.status, ran.machine.shell) == ("a.py\n", 0, machine.shell)


def test_a_script_that_is_not_followed_keeps_the_folder_unless_it_may_move(machine):
    assert run(machine, "wc -l < .").machine.shell.cwd == "/repo"
    assert run(machine, "cd /; wc -l < .").machine.shell.cwd is None
