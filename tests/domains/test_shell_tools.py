"""The tools and the shell's own commands, one line at a time: beside the real ones, and on what is not known."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from nextstate import Action
from nextstate.domains.shell.bash.attempt import PathGap, Setting
from nextstate.domains.shell.bash.run import run_script
from nextstate.domains.shell.files import UNSEEN, File, Folder, Link, text_file
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.real.swe import SweEnvironment
from tests.helpers import program

ROOT = "/tmp/w"
COMMANDS = Path(__file__).with_name("shell_commands.txt")
"""One script a line, with U+23CE for a line break. Many are there because bashkit alone gets them wrong."""
FILES = {
    "src/a.py": "import os\nimport sys\n\n\nclass Foo(Base):\n    def bar(self, x):\n"
    '        return x + 1  # TODO: a|b\n\n    def baz(self):\n        return {"a": [1, 2]}\n\n\n'
    'def main():\n    print("h\u00e9llo")\n',
    "src/pkg/b.py": "def f():\n\treturn 1\n",
    "docs/R.md": "# Doc foo\n",
    "n.txt": "b 2\na 10\nc 1\na 10\nB 3\n",
    "nonl.txt": "one\ntwo\nthree",
    "crlf.txt": "a\r\nb\r\n",
    "d.csv": "x,1,u\ny,2,v\nz,3\n",
    "e.txt": "",
    ".hid": "h\n",
    "s1": "a\nb\nc\n",
    "s2": "b\nc\nd\n",
    "a b.txt": "sp\n",
    "run.sh": '#!/bin/bash\necho "hi $1"\ncat nope\n',
}


def machine_with(**more):
    tree = Folder({"empty": Folder(), "link": Link("n.txt"), **more})
    for name, text in FILES.items():
        tree = tree.put(name, text_file(text, 0o755 if name == "run.sh" else 0o644))
    return Machine(Machine().files.put(ROOT, tree), Shell(ROOT), ROOT, home="/home/user", user="user")


def run(script, setting=None, **more):
    return run_script(machine_with(**more), script, setting or Setting())


@pytest.mark.anyio
async def test_each_listed_command_is_answered_as_bash_answers_it_or_not_at_all(tmp_path):
    program("bwrap")
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    real, answered, wrong = SweEnvironment(tmp_path), 0, []
    scripts = COMMANDS.read_text(encoding="utf-8").splitlines()
    await real.reset()
    try:
        await real.step(
            Action("bash", {"command": "mkdir empty; ln -s n.txt link; chmod 644 ./*.* s?; chmod +x run.sh"})
        )
        for script in (line.replace("\u23ce", "\n") for line in scripts):
            if (ours := run(script)).output is None:
                continue
            line = f'rm -rf {ROOT}; cp -a . {ROOT}; cd {ROOT}; bash -c {shlex.quote(script)}; echo "[$?]"'
            truth = (await real.step(Action("bash", {"command": line}))).text
            answered += 1
            if truth != f"{ours.output}[{ours.first.status}]\n":
                wrong.append((script, truth, ours.output))
    finally:
        await real.close()
    assert wrong == []
    assert answered >= 0.75 * len(scripts)


def test_a_reply_that_depends_on_the_order_of_a_folder_is_given_only_in_a_simulation():
    for script in ("grep -rl def src", "find src -type f"):
        assert run(script).output is None
        assert run(script, Setting(may_choose=True)).output == "src/a.py\nsrc/pkg/b.py\n"
        assert run(f"{script} | sort").output == "src/a.py\nsrc/pkg/b.py\n"
    assert run("grep -rl TODO").output == "src/a.py\n"


def test_a_binary_file_may_match_unless_it_is_ruled_out():
    image = File(binary_size=10)
    assert run("grep -rl TODO", image=image).output is None
    assert run("grep -rlI TODO", image=image).output == "src/a.py\n"
    assert run("grep -rl --include=*.py TODO", image=image).output == "src/a.py\n"


@pytest.mark.parametrize("script", ["grep -r a", "find .", "ls -R", "cp -r x y", "cat x/*"])
def test_an_unknown_folder_is_not_taken_for_an_empty_one(script):
    unknown = run(script, x=Folder(others=UNSEEN))
    assert (unknown.output, unknown.gaps[0]) == (None, PathGap(f"{ROOT}/x"))


@pytest.mark.parametrize("script", ["grep -r a", "wc -l x", "sed -n 1p x", "head x | wc -l", "echo x | xargs cat"])
def test_an_unknown_file_is_not_taken_for_an_empty_one(script):
    unknown = run(script, x=File())
    assert (unknown.output, unknown.gaps[0]) == (None, PathGap(f"{ROOT}/x"))


def test_a_filter_of_unknown_output_has_an_unknown_status():
    files = run("pytest | grep -q failed && rm s1").machine.files
    assert not isinstance(files.get(f"{ROOT}/s1"), File)


def test_a_long_listing_is_made_up_only_in_a_simulation():
    assert run("ls -l docs").output is None
    listing = "total 4\n-rw-r--r-- 1 user user 10 Jan  5 09:30 R.md\n"
    assert run("ls -l docs", Setting(may_choose=True)).output == listing


def test_ls_prints_columns_only_to_a_terminal():
    terminal = Setting(columns=80, is_interactive=True)
    assert run("ls src", terminal).output == "a.py  pkg\n"
    assert run("ls src | cat", terminal).output == "a.py\npkg\n"
    assert run("ls src", replace(terminal, columns=9)).output == "a.py\npkg\n"
    assert run("ls src; ls src | cat", terminal).output is None
