"""Generated commands, in the simulator and in the real sandbox. Whatever code answers must be what bash answers."""

import contextlib
import os
import random

import pytest

from nextstate import Action, Scenario, Simulator, SimulatorError, Trajectory, Turn, World
from nextstate.real.catalogue import real_environments
from nextstate.real.explorers.shell import typed
from tests.helpers import program

SEEDS = int(os.environ.get("NEXTSTATE_SHELL_SEEDS", "12"))
STEPS = 30
FILES = {
    "a.txt": "b 2\na 10\nc 1\na 10\nB 3\n",
    "b.txt": "one\ntwo, three\nfour",
    "notes.md": "# Notes\n\nTODO: a|b (soon)\ncaf\u00e9\n",
    "src/main.py": "import os\n\nclass B:\n    def f(self, a):\n        return a + 1\n\n\ndef main():\n    pass\n",
    "src/util/text.py": "def one():\n\treturn 'one'\n",
    ".hidden": "a\n",
}
PARTS = {
    "file": ["a.txt", "a.txt", "b.txt", "notes.md", "src/main.py", "src/main.py", "c.txt", "d/a.txt", "link"],
    "new": ["c.txt", "c.txt", "a.txt", "b.txt", "d/a.txt", "src/c.txt", "src/"],
    "place": ["d", "d/", "d/e", "src", "src/util"],
    "folder": [".", ".", "src", "src/", "d", "src/util"],
    "text": [
        "plain",
        "'two  words'",
        '"$F and ${{F}}"',
        "-n tail",
        "''",
        "a#b",
        "*",
        "*.txt",
        "$(echo x)",
        "-e 'a\\nb'",
    ],
    "pattern": ["a", "def", "'^$'", "'a\\|one'", "'[0-9]\\+'", "-E 'def|class'", "-i todo", "-w a", "-F '('", "'t.*e'"],
    "grep": ["", "-n", "-n", "-c", "-v", "-l", "-o", "-A1", "-n -B2", "-C1", "-q", "-h", "-m1"],
    "test": [
        "-name '*.py'",
        "-type f",
        "-type d",
        "-name main.py",
        "-path '*/util' -prune -o -print",
        "! -name '*.txt'",
    ],
    "edit": [
        "s/a/X/",
        "'s/\\(a\\) /\\1\\1/g'",
        "2d",
        "'2a\\  x\\n  y'",
        "'/def/i # f'",
        "'1,2c new'",
        "-E 's/[0-9]+/<&>/'",
    ],
    "number": ["1", "2", "3", "20"],
    "filter": [
        *[
            "head -{number}",
            "tail -n {number}",
            "tail -n +2",
            "sort",
            "sort -rn",
            "sort | uniq -c",
            "wc -l",
            "wc",
            "cat",
        ],
        *["cat -n", "nl -ba", "grep {grep} {pattern}", "sed {edit}", "sed -n '2,4p'", "cut -d' ' -f1", "tr a-z A-Z"],
        *["awk '{{print NR, $1}}'", "tee {new}", "md5sum", "paste -sd,", "xargs echo", "tac"],
    ],
    "source": [
        *["cat {file}", "cat {file} {file}", "cat -n {file}", "head -n {number} {file}", "tail -{number} {file}"],
        *["grep {grep} {pattern} {file}", "grep {grep} {pattern} {file} {file}", "grep -r {grep} {pattern} {folder}"],
        *["grep -rn --include='*.py' {pattern}", "find {folder} {test}", "find {folder} -maxdepth 1 {test}"],
        *[
            "find {folder} -name '*.py' -exec grep {grep} {pattern} {{}} +",
            "find {folder} -type f | sort | xargs wc -l",
        ],
        *["ls", "ls {folder}", "ls -a {folder}", "ls -RF", "ls -A {new} {file}", "ls *.txt", "ls -d */", "ls -1"],
        *[
            "wc {file}",
            "sort -k2 {file}",
            "sed {edit} {file}",
            "diff {file} {file}",
            "cmp {file} {file}",
            "echo {text}",
        ],
        *["awk 'NR>1 {{print $2}}' {file}", "seq {number}", "pwd", "realpath {file}", "basename {new}", "echo $?"],
        *["for f in *.txt; do echo $f; head -1 $f; done", "(cd {folder} && ls)", "printf '%s-%s\\n' {text}"],
    ],
    "change": [
        *["{source} > {new}", "{source} >> {new}", "{source} | {filter} > {new}", "{source} > {new} 2>&1", "> {new}"],
        *["cp {file} {new}", "cp -r src {place}", "mv {file} {new}", "mv d {place}", "rm {new}", "rm -rf d"],
        *["mkdir {place}", "mkdir -p {place}", "rmdir {place}", "touch {new}", "ln -sf {file} link", "chmod +x {file}"],
        *[
            "sed -i {edit} {file}",
            "sed -i.bak {edit} {file}",
            "cat > {new} <<'E'\n$F\nE",
            "F=b.txt",
            "cd {folder}; cd -",
        ],
    ],
    "line": [
        *["{source}", "{source}", "{source} | {filter}", "{source} | {filter}", "{source} | {filter} | {filter}"],
        *[
            "{change}",
            "{change}",
            "{source} && {source}",
            "{source} 2>/dev/null || echo no",
            "{source} 2>&1 | {filter}",
        ],
        *["{source}; {change}", "[ -f {file} ] && {source}", "echo $({source} | wc -l)"],
    ],
}


class Parts:
    """Gives `str.format_map` a random part, itself filled in, for each name."""

    def __init__(self, seed):
        self.draw = random.Random(seed)

    def __getitem__(self, name):
        return self.draw.choice(PARTS[name]).format_map(self)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    program("bwrap")
    folder = tmp_path_factory.mktemp("repository")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def action_for(domain, line):
    return typed(line) if domain == "terminal" else Action("bash", {"command": line})


async def world_of(domain, repository):
    """A world that has seen the real wording of a success and of a failure."""
    real = real_environments(domain, str(repository))()
    start, turns = await real.reset(), []
    for line in ("echo a", "pwd", "false", "echo b; false"):
        action = action_for(domain, line)
        turns.append(Turn(action, await real.step(action)))
    await real.close()
    return World.build([Trajectory(tuple(turns), domain=domain, initial_state=start.text)])


async def compare(world, scenario, real, seed):
    """Returns how many commands were answered, and the wrong replies. The simulator commits only real replies."""
    parts, simulator, answered, wrong = Parts(seed), Simulator(world, scenario), 0, []
    start = await real.reset()
    # A simulator that follows a real episode invents nothing, not even the order of a folder.
    simulator.follow(Trajectory((), domain=world.spec.domain, initial_state=start.text))
    try:
        for _ in range(STEPS):
            line = parts["line"]
            action = action_for(world.spec.domain, line)
            truth = await real.step(action)
            if world.spec.domain == "terminal" and not truth.text.endswith("$"):
                break
            with contextlib.suppress(SimulatorError):
                ours = await simulator.predict(action)
                answered += 1
                if (ours.text, ours.is_error) != (truth.text, truth.is_error):
                    wrong.append((seed, line, truth.text, ours.text))
            simulator.commit(action, truth)
    finally:
        await real.close()
    return answered, wrong


@pytest.mark.anyio
@pytest.mark.parametrize("domain", ["terminal", "swe"])
@pytest.mark.parametrize(("knows_files", "least_share"), [(True, 0.75), (False, 0.15)])
async def test_whatever_code_answers_is_what_bash_answers(repository, domain, knows_files, least_share):
    world = await world_of(domain, repository)
    scenario = Scenario(state_files=[repository] if knows_files else [])
    make_real = real_environments(domain, str(repository))
    results = [await compare(world, scenario, make_real(), seed) for seed in range(SEEDS)]
    answered = sum(count for count, _ in results)
    print(f"{answered} of {SEEDS * STEPS} answered")
    assert [reply for _, wrong in results for reply in wrong] == []
    assert answered >= least_share * SEEDS * STEPS
