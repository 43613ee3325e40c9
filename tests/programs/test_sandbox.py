import os
import socket

import pytest

from nextstate import InputError, SimulatorError

COUNTER = """
tables = {"counter": Table(rows=[{"n": 0}])}

def count(state):
    state["counter"][()] = {"n": state["counter"][()]["n"] + 1}
    return state["counter"][()]["n"]

def misbehave(state):
    count(state)
"""


def fails_and_goes_on(sandboxed, lines, message):
    """The step is a simulator failure, its write is undone, and the next step works."""
    session = sandboxed(COUNTER + "".join(f"    {line}\n" for line in lines.split("\n")))
    with pytest.raises(SimulatorError, match=message):
        session.misbehave()
    assert (session.count(), session.simulator.failures) == (1, 1)


@pytest.mark.parametrize(
    "lines",
    [
        "return open({path!r}).read()",
        "open({path!r}, 'w').write('changed')",
        "import pathlib\nreturn pathlib.Path({path!r}).read_text()",
        "import pathlib\npathlib.Path({path!r}).unlink()",
        "import os\nreturn os.listdir({folder!r})",
    ],
)
def test_no_file_can_be_reached(sandboxed, tmp_path, lines):
    (path := tmp_path / "secret.txt").write_text("secret")
    fails_and_goes_on(sandboxed, lines.format(path=str(path), folder=str(tmp_path)), "PermissionError")
    assert path.read_text() == "secret"


def test_a_module_beside_the_program_cannot_be_imported(sandboxed, tmp_path, monkeypatch):
    (tmp_path / "neighbour.py").write_text("value = 1")
    monkeypatch.chdir(tmp_path)
    fails_and_goes_on(sandboxed, "import neighbour", "ModuleNotFoundError")


def test_no_network_can_be_reached(sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        lines = f"import socket\nsocket.create_connection({server.getsockname()!r})"
        fails_and_goes_on(sandboxed, lines, "ModuleNotFoundError")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("lines", ["import subprocess", "import os\nos.system('touch {path}')", "import ctypes"])
def test_no_process_can_be_started(sandboxed, tmp_path, lines):
    fails_and_goes_on(sandboxed, lines.format(path=tmp_path / "made"), "ModuleNotFoundError|AttributeError")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("lines", ["import os\nreturn os.environ['PATH']", "import os\nreturn os.getenv('PATH')"])
def test_no_environment_variable_can_be_read(sandboxed, lines):
    assert os.environ["PATH"]
    fails_and_goes_on(sandboxed, lines, "not supported")


@pytest.mark.parametrize(
    "lines",
    [
        "while True:\n    pass",
        "while True:\n    try:\n        count(state)\n    except BaseException:\n        pass",
        "state.sql('WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n')",
    ],
)
def test_time_is_limited(sandboxed, lines):
    fails_and_goes_on(sandboxed, lines, "more than 5 seconds")


@pytest.mark.parametrize("lines", ["return 'x' * 10**10", "rows = []\nwhile True:\n    rows.append('x' * 10**7)"])
def test_memory_is_limited(sandboxed, lines):
    fails_and_goes_on(sandboxed, lines, "MiB of memory")


def test_the_size_of_a_reply_is_limited(sandboxed):
    fails_and_goes_on(sandboxed, "return 'x' * 70_000_000", "MiB of data")


def test_recursion_is_limited(sandboxed):
    fails_and_goes_on(sandboxed, "def deeper():\n    return deeper()\ndeeper()", "RecursionError")


def test_the_top_level_is_confined_too(sandboxed, tmp_path):
    with pytest.raises(InputError, match=r"program.py, line 2, in loading: PermissionError"):
        sandboxed(f"open({str(tmp_path / 'made')!r}, 'w')")
    assert not (tmp_path / "made").exists()


CHANCE = """
import datetime, os, random, time

def draw(state):
    time.sleep(1000)
    return [state.random.random(), random.random(), random.Random().random(), list(os.urandom(4))]

def clock(state):
    return [state.now.isoformat(), datetime.datetime.now().isoformat(), str(datetime.date.today()), time.time()]
"""


def test_the_clock_is_the_episodes(sandboxed):
    session = sandboxed(CHANCE, clock="2031-02-03T04:05:06Z")
    assert session.clock() == ["2031-02-03T04:05:06+00:00", "2031-02-03T04:05:06", "2031-02-03", 1927857906]
    assert session.clock()[0] == "2031-02-03T04:05:07+00:00"


def test_randomness_is_the_episodes(sandboxed):
    first, again, other = (sandboxed(CHANCE, seed=seed) for seed in (1, 1, 2))
    drawn = first.draw()
    assert drawn == again.draw()
    for different in (other.draw(), first.draw()):
        assert all(one != another for one, another in zip(drawn, different, strict=True))


def test_no_variable_outlives_a_call_and_nothing_is_printed(sandboxed, capfd):
    session = sandboxed("""
seen = []
def add(state, own=[]):
    print('hello')
    seen.append(1)
    own.append(1)
    return seen + own
""")
    assert session.add() == session.add() == [1, 1]
    assert capfd.readouterr().out == ""


def test_many_programs_can_be_in_use_at_once(sandboxed):
    sessions = [sandboxed(f"def number(state):\n    return {number}") for number in range(9)]
    assert [session.number() for session in sessions * 2] == [*range(9)] * 2


def test_a_crash_names_the_programs_own_lines(sandboxed):
    session = sandboxed(
        'def _share(n):\n    """Two\n    lines."""\n\n    return 1 / n\n\ndef f(state):\n    return _share(0)'
    )
    with pytest.raises(SimulatorError, match=r"program.py, line 6 \(called from line 9\), in f: ZeroDivisionError"):
        session.f()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "line 2: SyntaxError"),
        ("def f(state, state):\n    return 1", "Name the argument's parameter `state_`"),
        ("n = 0\ndef f(state):\n    global n\n    return n", "line 4: no variable outlives a call"),
        ("def f(state):\n    yield 1", "line 3.*yield"),
        ("def f():\n    return 1", "start its name with an underscore"),
        ("def f(state):\n    return 1\ndef f(state):\n    return 2", "line 4: f is defined twice"),
        ("from nextstate import World", "can import only these"),
        ("import socket", "line 2, in loading: ModuleNotFoundError"),
        ("tables = {'a': 1}", "has to be a dict of tables"),
        (
            "tables = {'a': Table(key='id', rows=[{'id': 1}, {'id': 1}])}\ndef f(state):\n    return 1",
            'record 2: repeats "1"',
        ),
        ("def get(state):\n    return 1\n@reveals('gett')\ndef _h(s, r, a):\n    pass", 'Did you mean "get"'),
        ("#" * 2**20, "longer than"),
    ],
    ids=range(12),
)
def test_a_program_that_cannot_load_is_refused(sandboxed, source, message):
    with pytest.raises(InputError, match=message):
        sandboxed(source)
