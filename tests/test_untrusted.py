"""Logs, worlds, faults files and model output may hold anything."""

import ast
import asyncio
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextstate import Action, InputError, NextstateError, Scenario, Simulator, World, read_logs
from nextstate.agents.session import read_move
from nextstate.agents.tables import table_f1
from nextstate.core.edits import EditError, apply_edit
from nextstate.core.faults import Fault
from nextstate.core.scenario import AnswerTable
from nextstate.core.schemas import SchemaChecker, schema_problem
from nextstate.domains.base import Question
from nextstate.domains.screens.pyautogui_calls import to_xdotool
from nextstate.domains.shell.actions import SWE_TOOLS, TERMINAL_TOOLS
from nextstate.faults.catalogue import kinds_of
from nextstate.faults.state import holds
from nextstate.rules.expressions import expression
from nextstate.sim.layouts import AgentWorld, Compact, UnreadableAnswer
from nextstate.traces.formats.gui_calls import browser_action, desktop_action
from nextstate.view.differences import compared_replies
from nextstate.view.episodes import draw_reply
from tests.helpers import episode, openai_log

fuzzed = settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def texts(pieces, *more, glue=""):
    """Mostly a parser's own words, which reach further into it than random letters do."""
    own = st.sampled_from([*pieces.split(), *more])
    return st.lists(st.one_of(own, own, own, own, st.text(max_size=3)), max_size=16).map(glue.join)


def values(*keys, leaves=()):
    scalars = st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text(max_size=4)
    names = st.sampled_from(keys)
    return st.recursive(
        scalars | st.sampled_from([*leaves, "\ud800", 10**30]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
        max_leaves=12,
    )


ANSWERS = texts(
    '| , " ``` <tool_call> </think> <think> { } 1 2041 - March \\ \u00b2 [3] <predicted_observation> '
    '{"edit": {"reply":',
    *("\n", "\t", "\r", "\0", " ", "<b id=1>", "</predicted_observation>"),
)
SCRIPTS = texts(
    "cat echo printf mkdir rm mv cp cd ls sed head tail wc grep chmod touch export df -p -r -n -i -1 "
    "s/a/b/ s/(/\\1/ %s %d a b/ .. / ~ $A A=1 '' \"$A\" > >> << EOF | && || ; 2>&1 * 777 \\n",
    "\n",
    glue=" ",
)


@fuzzed
@given(ANSWERS)
def test_no_text_breaks_the_readers_of_answers_moves_and_screens(text):
    for width in (1, 2):
        truth = AnswerTable(columns=["a", "b"][:width], rows=[[1, "2041-03-01"][:width]])
        assert all(0 <= score <= 1 for score in table_f1(text, truth))
    assert isinstance(read_move(text), Action | str)
    for layout in (Compact(), AgentWorld()):
        with contextlib.suppress(UnreadableAnswer):
            layout.read(text, Question(base=["a"]))
    pages = [
        compared_replies(f"<script>{text}", text[::-1], ("Predicted", "Real")),
        *(draw_reply(f"<script>{text}", domain) for domain in ("terminal", "web", "os")),
    ]
    assert not any("<script" in page for page in pages)


def test_a_move_that_is_neither_a_call_nor_text_is_refused():
    with pytest.raises(InputError):
        read_move({"nothing": 1})


@pytest.fixture(scope="module")
def machines():
    typed = ("keystrokes", {"commands": [{"keystrokes": "ls\n"}]}, "user@box:~$ ls\nuser@box:~$")
    terminal = episode(typed, domain="terminal", initial_state="user@box:~$", tools=TERMINAL_TOOLS)
    return World.build([terminal]), World.build(
        [episode(("bash", {"command": "ls"}, ""), domain="swe", tools=SWE_TOOLS)]
    )


async def take(simulator, actions):
    await simulator.reset()
    for action in actions:
        with contextlib.suppress(NextstateError):
            assert isinstance((await simulator.step(action)).text, str)


@fuzzed
@given(st.lists(SCRIPTS, min_size=1, max_size=4))
def test_no_command_breaks_the_shells_state(machines, scripts):
    scenario = Scenario(state={"files": {"a": "a\nb", "b/c": ""}})
    typed = [Action("keystrokes", {"commands": [{"keystrokes": f"{script}\n"}]}) for script in scripts]
    for world, actions in zip(machines, (typed, [Action("bash", {"command": s}) for s in scripts]), strict=True):
        asyncio.run(take(Simulator(world, scenario), actions))


@fuzzed
@given(st.data())
def test_no_call_breaks_a_world_of_tools(marketing, data):
    tool = data.draw(st.sampled_from(marketing.tools))
    names = [*tool.input_schema.get("properties", {}), "other"]
    arguments = data.draw(st.dictionaries(st.sampled_from(names), values("id", leaves=["ct_1", "a@b"])))
    asyncio.run(take(Simulator(marketing), [Action(tool.name, arguments), Action("get_budget")]))


@fuzzed
@given(
    texts(
        "a a.b a[ ] ( ) len( sum( join( round( text( first( f'{ }' :.2f 9 1e999 '' + * / , for in if not __class__",
        glue=" ",
    )
)
def test_an_expression_is_refused_or_has_the_opposite_verdict_of_its_negation(source):
    try:
        plain_source = ast.unparse(expression(source).tree)
    except ValueError:
        return
    state = {"a": {"b": [1]}}
    opposite = {True: False, False: True, None: None}
    assert holds(f"not ({plain_source})", state) is opposite[holds(source, state)]


@fuzzed
@given(values("a", "0", "1"), values("a", "0", "1", "0:1", "2:1", "+", "-", "="))
def test_an_edit_applies_or_is_refused_and_leaves_its_value_alone(value, edit):
    before = json.dumps(value)
    with contextlib.suppress(EditError):
        apply_edit(value, edit)
    assert json.dumps(value) == before


@fuzzed
@given(texts("pyautogui. click hotkey write scroll fill ( ) , = x 1 -1 1e999 'a' [ ] * ; import", "\n"))
def test_no_code_breaks_the_readers_of_gui_actions(code):
    assert browser_action(code).name and desktop_action(code).name
    with contextlib.suppress(ValueError):
        assert all(isinstance(word, str) for words in to_xdotool(code) for word in words)


def mutated(value, draw, replacements):
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 5)) == 0:
        return draw(replacements)
    key = draw(st.sampled_from([*value] if isinstance(value, dict) else range(len(value))))
    (changed := value.copy())[key] = mutated(value[key], draw, replacements)
    return changed


@fuzzed
@given(st.data())
def test_a_damaged_record_costs_no_other(tmp_path, data):
    good = openai_log(("get", {"id": 1}, "fine"))
    odd = values("role", "content", "type", "text", "name", "function", "id", leaves=["tool", "tool_use", "user"])
    bad = mutated(openai_log(("put", {"id": 2}, "ok"), tools=[{"name": "put"}], reward=1), data.draw, odd)
    (path := tmp_path / "log.jsonl").write_text(f"{json.dumps(bad)}\n{json.dumps(good)}\n")
    assert list(read_logs(path))[-1].turns[0].observation.text == "fine"


@fuzzed
@given(st.data())
def test_a_faults_file_is_refused_or_played(marketing, tmp_path, data):
    options = st.dictionaries(
        st.sampled_from([*Fault.model_fields]), values("like", "a", leaves=["*", "{{ x }}", "{0}"]), max_size=2
    )
    rule = data.draw(options) | {"kind": data.draw(st.sampled_from([*kinds_of("mcp")]))}
    (path := tmp_path / "scenario.yaml").write_text(yaml.safe_dump({"faults": [rule]}))
    with contextlib.suppress(InputError):
        asyncio.run(
            take(
                Simulator(marketing, Scenario.load(path)), [Action("list_segments"), Action("add_funds", {"amount": 1})]
            )
        )


def test_a_schemas_pattern_cannot_run_away():
    for pattern in ("^(a+)+$", r"^(?=a)(a+)+\1$"):
        assert SchemaChecker({"pattern": pattern}).problem("a" * 200 + "!")


def test_a_schema_fetches_nothing(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (file := tmp_path / "schema.json").write_text('{"type": "string"}')
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for address in (f"http://127.0.0.1:{server.server_port}/schema.json", file.as_uri()):
            schema = {"$schema": address, "properties": {"a": {"$ref": address}, "b": {"type": "string"}}}
            assert schema_problem(schema) is None
            assert SchemaChecker(schema).problem({"a": 1}) is None and SchemaChecker(schema).problem({"b": 1})
        server.shutdown()
    assert asked == []
