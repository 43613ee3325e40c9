"""What the simulated terminal and coding tools know, what they ask the model, and which recordings answer."""

import asyncio
import random

import pytest

from nextstate import Action, Scenario, Simulator, World
from nextstate.core.errors import CheckError, NoModelError
from nextstate.domains.shell.files import ABSENT, UNSEEN, File, Folder, Unknown, changes, text_file
from nextstate.real.explorers.shell import typed
from tests.helpers import Session, episode, scripted

PROJECT = {
    "shop/__init__.py": "",
    "shop/prices.py": "def total(items):\n    return sum(items) + 1\n",
    "shop/unrelated.py": "COLOUR = 'teal'\n",
    "tests/test_prices.py": "from shop.prices import total\n\ndef test_total():\n    assert total([1]) == 1\n",
}
LONG = "a line that is long enough to tell one repository from another, and then some more\n"


@pytest.fixture(scope="module")
def terminal():
    call = "keystrokes", typed("pwd").arguments, "user@box:~$ pwd\n/home/user\nuser@box:~$"
    return World.build([episode(call, domain="terminal", initial_state="user@box:~$")])


def run(session, line):
    return session.keystrokes(**typed(line).arguments).split("\n")[1:-1]


def in_project(terminal, *answers):
    model = scripted(*answers) if answers else None
    return Session(terminal, Scenario(state={"files": PROJECT}), model=model), model and model.chat.requests


def printed(stdout, *changed, stderr="", exit_code=0):
    return {"reply": {"stdout": stdout, "stderr": stderr, "exit_code": exit_code, "changed_files": list(changed)}}


def bash(command, reply):
    return "bash", {"command": command}, reply


def predictions(world, trajectory, scenario=None):
    """Returns what `eval` would predict for each turn, with None for no answer."""
    simulator = Simulator(world, scenario)
    simulator.follow(trajectory)
    texts = []
    for turn in trajectory.turns:
        try:
            texts.append(asyncio.run(simulator.predict(turn.action)).text)
        except NoModelError:
            texts.append(None)
        simulator.commit(turn.action, turn.observation)
    return texts


def test_a_change_to_the_tree_leaves_the_old_tree_and_shares_the_rest():
    old = Folder().put("/a/one", text_file("1")).put("/b/two", text_file("2"))
    new = old.put("/a/one", ABSENT).put("/a/three", text_file("3"))
    assert [(change.path, change.new) for change in changes(old, new)] == [("/a/one", ABSENT), ("/a/three", File(b"3"))]
    assert old.get("/a/one") == File(b"1")
    assert new.get("/b") is old.get("/b")


def test_what_was_forgotten_stays_unknown_when_a_file_is_written_beside_it():
    files = Folder(others=UNSEEN).put("/a", Folder()).put("/a/one", text_file("1"))
    files = files.forget("/a").put("/a/two", text_file("2"))
    assert files.get("/a/one") == Unknown(was=File(b"1"))
    assert files.get("/a/never") == Unknown(was=ABSENT)
    assert files.get("/elsewhere") is UNSEEN


@pytest.mark.parametrize(
    "line",
    [
        "ls",
        "ls /etc",
        "cat notes.txt 2>/dev/null | wc -l",
        "grep -r TODO . | wc -l",
        "find . -name '*.py'",
        "echo *",
        "[ -f notes.txt ] && echo yes || echo no",
        "[ -d src ] || echo none",
        "[ -f a.txt ] && [ -f b.txt ] && echo both || echo no",
        "rm notes.txt",
        "cd src",
        "echo $JAVA_HOME",
        "echo $RANDOM",
        "echo x > /etc/motd",
    ],
)
def test_a_command_that_depends_on_something_unknown_is_not_answered(terminal, line):
    with pytest.raises(NoModelError):
        run(Session(terminal), line)


def test_a_command_whose_outcome_is_the_same_either_way_is_answered(terminal):
    session = Session(terminal)
    assert run(session, "mkdir -p out && rm -f out/old.txt && echo new > out/new.txt && cat out/new.txt") == ["new"]
    with pytest.raises(NoModelError):
        run(session, "ls out")  # The folder may have been there, with other files.


def test_a_file_is_invented_once_and_the_interpreter_takes_over(terminal):
    model = scripted({"reply": "one\ntwo\nthree"})
    session = Session(terminal, model=model)
    assert (run(session, "head -2 story.txt | tail -1"), session.last.source) == (["two"], "model")
    run(session, "mv story.txt tale.txt && echo four >> tale.txt")
    assert (run(session, "wc -l < tale.txt"), session.last.source) == (["4"], "state")
    assert run(session, "cat story.txt") == ["cat: story.txt: No such file or directory"]
    assert len(model.chat.requests) == 1


def test_a_refused_write_needs_no_model_and_its_text_is_never_invented(terminal):
    model = scripted({"reply": "my new line"}, {"reply": "an old line"})
    session = Session(terminal, Scenario(faults=[{"kind": "read_only", "path": "/usr"}]), model=model)
    assert run(session, "echo my new line > /usr/notes.txt") == ["bash: /usr/notes.txt: Read-only file system"]
    assert not model.chat.requests
    assert run(session, "cat /usr/notes.txt") == ["an old line"]


def test_a_screen_is_not_taken_for_a_files_text(terminal):
    model = scripted({"reply": "user@box:~$ cat story.txt\nonce\nuser@box:~$"}, {"reply": "once"})
    assert run(Session(terminal, model=model), "cat story.txt") == ["once"]


def test_an_invented_folder_keeps_the_files_that_were_known(terminal):
    session = Session(terminal, model=scripted({"reply": ["src/", "src/main.c", "../outside"]}))
    run(session, "echo kept > mine.txt")
    assert run(session, "find . -type f | sort") == ["./mine.txt", "./src/main.c"]
    assert (run(session, "cat mine.txt; ls src"), session.last.source) == (["kept", "main.c"], "state")


def test_the_model_writes_a_programs_output_and_the_pipeline_is_computed(terminal):
    session, requests = in_project(terminal, printed("".join(f"line {n}\n" for n in range(50)), exit_code=1))
    assert run(session, "python -m pytest tests 2>&1 | tail -2") == ["line 48", "line 49"]
    assert run(session, "python -m pytest tests > log.txt || grep -c line log.txt") == ["50"]
    assert len(requests) == 1


def test_a_program_is_asked_about_with_the_files_that_matter_the_diff_and_its_last_run(terminal):
    session, requests = in_project(terminal, printed("1 failed\n", exit_code=1), printed("1 passed\n"))
    run(session, "pytest tests/test_prices.py")
    run(session, "sed -i 's/ + 1//' shop/prices.py")
    assert run(session, "pytest tests/test_prices.py") == ["1 passed"]
    asked = requests[1].messages[-1]["content"]
    assert "assert total([1]) == 1" in asked
    assert "-    return sum(items) + 1\n+    return sum(items)\n" in asked
    assert "1 failed" in asked
    assert "teal" not in asked


def test_the_model_says_which_files_a_program_changed(terminal):
    edit = {"path": "shop/prices.py", "how": "replace", "old": " + 1", "text": ""}
    gone = {"path": "shop/__init__.py", "how": "delete"}
    session, _ = in_project(terminal, printed("", edit, gone, {"path": "out.csv", "how": "write", "text": "a,b\n"}))
    assert run(session, "mendit && tail -1 shop/prices.py") == ["    return sum(items)"]
    assert run(session, "cat out.csv shop/unrelated.py; ls shop") == [
        "a,b",
        "COLOUR = 'teal'",
        "prices.py  unrelated.py",
    ]
    assert session.last.source == "state"


def test_a_change_that_does_not_fit_its_file_is_refused_and_leaves_the_state(terminal):
    bad = printed("", {"path": "shop/prices.py", "how": "replace", "old": "no such text", "text": ""})
    session, requests = in_project(terminal, bad, bad)
    with pytest.raises(CheckError, match="exactly once"):
        run(session, "echo x > first.txt; mendit")
    assert "exactly once" in requests[1].messages[-1]["content"]
    assert run(session, "cat first.txt") == ["cat: first.txt: No such file or directory"]


def test_a_real_reply_discards_what_the_model_invented_for_the_prediction(terminal):
    simulator = Simulator(terminal, model=scripted({"reply": "invented"}))
    real = episode(("keystrokes", typed("cat a").arguments, "user@box:~$ cat a\nreal\nuser@box:~$"))
    asyncio.run(simulator.reset())
    assert "invented" in asyncio.run(simulator.predict(typed("cat a"))).text
    simulator.commit(typed("cat a"), real.turns[0].observation)
    assert "\nreal\n" in asyncio.run(simulator.step(typed("head a"))).text


@pytest.mark.parametrize(
    ("line", "forgotten"),
    [
        ("python -m pytest tests/test_prices.py | tail -5", []),
        ("pip install requests", []),
        ("python -c 'import shop; print(shop)'", []),
        ("python -c \"open('shop/prices.py', 'w').write('')\"", ["shop/prices.py"]),
        ("python -c \"import glob; [open(f, 'w') for f in glob.glob('*/*')]\"", list(PROJECT)),
        ("python -c 'print(1)' > shop/unrelated.py", ["shop/unrelated.py"]),
        ("python -c 'print(1)' && rm shop/unrelated.py", ["shop/unrelated.py"]),
        ("rm $(python -c 'print(1)')", list(PROJECT)),
        ("black .", list(PROJECT)),
    ],
)
def test_without_a_model_a_program_makes_unknown_only_what_it_may_have_changed(terminal, line, forgotten):
    session, _ = in_project(terminal)
    with pytest.raises(NoModelError):
        run(session, line)
    unknown = []
    for name in PROJECT:
        try:
            asyncio.run(session.simulator.predict(typed(f"cat ~/{name}")))
        except NoModelError:
            unknown.append(name)
    assert unknown == forgotten


def test_a_fork_has_files_of_its_own(terminal):
    session, _ = in_project(terminal)
    fork = session.simulator.fork()
    asyncio.run(fork.step(typed("rm -r shop; cd tests; A=1")))
    assert run(session, "ls; pwd") == ["shop  tests", "/home/user"]
    assert asyncio.run(fork.step(typed("ls ..; echo $A"))).text.split("\n")[1:3] == ["tests", "1"]


def test_the_interpreter_reaches_no_file_of_the_host(terminal, tmp_path):
    (tmp_path / "private").write_text("host\n")
    session = Session(terminal)
    for line in (f"cat {tmp_path}/private", f"ls {tmp_path}", "curl http://example.invalid"):
        with pytest.raises(NoModelError):
            asyncio.run(session.simulator.predict(typed(line)))
    run(session, f"mkdir -p {tmp_path} && echo simulated > {tmp_path}/private")
    assert (tmp_path / "private").read_text() == "host\n"


def test_a_seeded_folder_keeps_its_empty_folders_and_links(terminal, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "real.md").write_text("old\n")
    (tmp_path / "link.md").symlink_to("real.md")
    session = Session(terminal, Scenario(state_files=[tmp_path]))
    assert "File exists" in run(session, "mkdir empty")[0]
    run(session, "echo new > link.md")
    assert run(session, "cat real.md") == ["new"]


def test_a_recorded_program_answers_inside_another_pipeline():
    report = "".join(f"test {n} passed\n" for n in range(9))
    world = World.build([episode(bash("pytest", report), bash("true", ""), domain="swe")])
    session = Session(world)
    assert (session.bash(command="pytest 2>&1 | tail -1"), session.last.source) == ("test 8 passed\n", "recording")
    session.bash(command="echo x > new.py")
    with pytest.raises(NoModelError):
        session.bash(command="pytest")


def test_a_program_that_the_recordings_show_to_change_nothing_is_learned_as_harmless():
    def checked(word):
        calls = [bash(f"echo {word} > a.txt", ""), bash("checkit now", "fine\n"), bash("cat a.txt", f"{word}\n")]
        return episode(*calls, domain="swe")

    world = World.build([checked("kelp"), checked("fern")])
    assert world.spec.harmless == ["checkit now"]
    assert predictions(world, checked("moss")) == ["", None, "moss\n"]


def two_repositories():
    return [
        episode(bash("ls -la", f"{name} {LONG}"), bash(f"cat {name}.md", LONG), bash("make", name), domain="swe")
        for name in ("kelp", "fern")
    ]


def test_a_simulation_keeps_to_the_repository_of_its_first_recalled_reply():
    world = World.build(two_repositories())
    names = set()
    for seed in random.Random(0).sample(range(1000), 12):
        session = Session(world, seed=seed)
        name = session.bash(command="ls -la").split()[0]
        names.add(name)
        with pytest.raises(NoModelError):
            asyncio.run(
                session.simulator.predict(Action("bash", {"command": f"cat {'fern' if name == 'kelp' else 'kelp'}.md"}))
            )
        assert session.bash(command=f"cat {name}.md") == LONG
    assert names == {"kelp", "fern"}


def test_a_prediction_uses_a_recording_only_once_it_has_shown_the_same_repository():
    kelp, fern = two_repositories()
    world = World.build([kelp])
    assert predictions(world, fern) == [None, None, None]
    again = episode(*((turn.action.name, turn.action.arguments, turn.observation.text) for turn in kelp.turns), id="2")
    assert predictions(world, again) == [None, LONG, "kelp"]


def test_no_recording_answers_for_a_scenarios_own_repository():
    world = World.build(two_repositories())
    with pytest.raises(NoModelError):
        Session(world, Scenario(state={"files": PROJECT})).bash(command="make")


def test_a_recording_that_contradicts_the_worlds_files_does_not_answer():
    ours = episode(bash("cat a.txt", "ours\n"), bash("pytest", "1 passed\n"), domain="swe")
    other = episode(bash("make", "built elsewhere\n"), domain="swe")
    stranger = episode(bash("pytest -q", "9 failed\n"), bash("cat a.txt", "theirs\n"), domain="swe")
    world = World.build([ours, other, stranger], state={"files": {"a.txt": "ours\n"}})
    assert Session(world).bash(command="pytest") == "1 passed\n"
    with pytest.raises(NoModelError):
        Session(world).bash(command="pytest -q")


def screen(first, *rows, free):
    return "New output:\n" + "\n" * (not first) + "\n".join(rows) + "\n" * (1 + free)


def test_a_harnesss_header_and_blank_rows_are_learned_and_a_listing_makes_its_folder_known():
    def terminus(host, word):
        prompt = f"root@{host}:/app#"
        listing = ["total 4", "drwxr-xr-x 1 root root 42 Nov 11 03:21 .", "-rw-r--r-- 1 root root 5 Jan  1  1970 old"]
        both = {"commands": [{"keystrokes": f"echo {word} > new\n"}, {"keystrokes": "cat new; ls\n"}]}
        rows = [f"{prompt} echo {word} > new", f"{prompt} cat new; ls", word, "new  old", prompt]
        return episode(
            ("keystrokes", typed("ls -la").arguments, screen(True, f"{prompt} ls -la", *listing, prompt, free=35)),
            ("keystrokes", both, screen(False, *rows, free=31)),
            domain="terminal",
            initial_state=prompt,
        )

    world, held_out = World.build([terminus("a", "kelp"), terminus("b", "fern")]), terminus("c", "moss")
    assert predictions(world, held_out) == [None, held_out.turns[1].observation.text]


def test_a_command_of_several_lines_is_echoed_as_bash_does(terminal):
    shown = Session(terminal).keystrokes(**typed("for n in 1 2; do\necho $n\ndone").arguments)
    assert shown == "user@box:~$ for n in 1 2; do\n> echo $n\n> done\n1\n2\nuser@box:~$"
