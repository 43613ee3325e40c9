"""The simulated terminal and coding tools, with the real sandbox as the oracle."""

import asyncio
import contextlib
import random

import pytest

from nextstate import Scenario, Simulator, SimulatorError, World
from nextstate.real.explorers.shell import typed
from tests.helpers import episode
from tests.real.environments import TARGETS, real

NAMES = ["a.txt", "b.txt", "kelp.md", "d", "d/a.txt", "d/e", "~/c.txt", "$F"]
TEXTS = ["plain", "'two  words'", '"$F and ${F}"', "-n tail", "''", "a#b", "'it''s'", "*", "$(echo x)"]
FORMS = [
    "echo {text} > {a}",
    "echo {text} >> {a}",
    "cat {a}",
    "cat {a}",
    "cat {a} {b}",
    "cat {a} > {b}",
    "cat {a} >> {b}",
    "mv {a} {b}",
    "cp {a} {b}",
    "rm {a}",
    "rm -f {a}",
    "rm -r {a}",
    "mkdir {a}",
    "mkdir -p {a}",
    "touch {a}",
    "cd d",
    "cd",
    "pwd",
    "F=b.txt",
    "printf 'x\\ty\\n' > {a}",
    "cat > {a} <<'E'\n$F\nE",
    "cat {a} && echo yes",
    "cat {a} || echo no",
    "cat {a} | sort > {b}",
    "sed -i s/a/b/ {a}",
    "chmod -w {a}",
    "ls",
    "cat {a} && ls",
    "cat {a} &&\necho yes",
    "P=~/bin; echo $P",
    "sed -Ei s/a/b/ {a}",
    "sed -i.bak s/a/b/ {a}; cat {a}.bak",
    "mkdir -pv d/e/f",
    "grep -q zz {a} && echo x > {b}; true",
    "cp {a} d/",
    "cat d/../{a}",
    "cat //tmp/x",
    "echo $?",
    "for F in 1 2; do :; done; echo $F",
    "> {a}",
    "ls -R",
    "ls -A {a}",
    "ls > {a}",
    "wc -l {a}",
    "head -1 {a}",
    "tail -n 1 {a} > {b}",
    "sort {a}",
    "grep -n a {a} || echo none",
]


@pytest.fixture(scope="module")
def terminal():
    call = "keystrokes", typed("pwd").arguments, "user@box:~$ pwd\n/home/user\nuser@box:~$"
    return World.build([episode(call, domain="terminal", initial_state="user@box:~$")])


@pytest.mark.anyio
@pytest.mark.parametrize("seed", range(25))
async def test_whatever_code_answers_is_what_bash_answers(terminal, seed):
    draw, bash, answered = random.Random(seed), real("terminal"), 0
    simulator = Simulator(terminal, Scenario(state_files=[TARGETS["terminal"]]))
    await asyncio.gather(bash.reset(), simulator.reset())
    try:
        for _ in range(40):
            line = draw.choice(FORMS).format(text=draw.choice(TEXTS), a=draw.choice(NAMES), b=draw.choice(NAMES))
            if not (
                truth := await bash.step(action := typed(line.replace("$F", "a.txt") if "cat" in line else line))
            ).text.endswith("$"):
                break
            with contextlib.suppress(SimulatorError):
                assert (await simulator.predict(action)).text == truth.text
                answered += 1
            simulator.commit(action, truth)
    finally:
        await bash.close()
    assert answered
