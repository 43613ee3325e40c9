"""What a capable model is shown, what it may look up, and what it is told is left out."""

import pytest

from nextstate import Action, Scenario, World
from nextstate.core.errors import CheckError
from nextstate.domains.base import Question
from nextstate.real.explorers.shell import typed
from nextstate.sim.layouts import AgentWorld, Compact
from nextstate.sim.prompt import Exchange, Renderer
from tests.helpers import Session, episode, scripted

DONE = {"reply": {"stdout": "7\n", "stderr": "", "exit_code": 0, "changed_files": []}}


def look_up(source, query):
    return {"look_up": [{"source": source, "query": query}]}


def terminal(*answers, **options):
    recorded = "keystrokes", typed("tally --all").arguments, "user@box:~$ tally --all\nTOTAL seventy\nuser@box:~$"
    world = World.build([episode(recorded, domain="terminal", initial_state="user@box:~$")])
    model = scripted(*answers, **options)
    files = {"deep/limits.py": "".join(f"LIMIT_{number} = {number}\n" for number in range(1, 50))}
    return Session(world, Scenario(state={"files": files}), model=model), model.chat.requests


@pytest.mark.parametrize(
    ("source", "query", "found"),
    [
        ("files", "deep/limits.py", "LIMIT_49 = 49"),
        ("files", "deep/limits.py:7-7", '"deep/limits.py:7-7":\n7:LIMIT_7 = 7'),
        ("files", "LIMIT_7 ", "/home/user/deep/limits.py:7:LIMIT_7 = 7"),
        ("files", "no such text", "Nothing is known."),
        ("recorded turns", "seventy", "TOTAL seventy"),
        ("fils", "x", "There is no such source."),
    ],
)
def test_the_model_may_look_something_up_before_it_answers(source, query, found):
    session, requests = terminal(look_up(source, query), DONE)
    assert session.keystrokes(**typed("limit 7").arguments).split("\n")[1] == "7"
    assert requests[1].messages[:-2] == requests[0].messages
    assert found in requests[1].messages[-1]["content"]
    assert (session.simulator.usage.calls, session.simulator.usage.look_ups) == (2, 1)


def test_a_model_that_answers_at_once_is_called_once_and_a_small_one_is_offered_no_look_up():
    for preset, is_offered in (("chat", True), ("small", False)):
        session, requests = terminal(DONE, preset=preset)
        session.keystrokes(**typed("limit 7").arguments)
        assert len(requests) == 1
        assert ("look_up" in requests[0].messages[0]["content"]) == ("look_up" in str(requests[0].schema)) == is_offered


def test_a_model_that_never_stops_looking_things_up_fails_the_step():
    session, requests = terminal(*[look_up("files", "deep")] * 9)
    with pytest.raises(CheckError):
        session.keystrokes(**typed("limit 7").arguments)
    assert len(requests) == 5
    assert "look_up" not in str(requests[3].schema)


def test_a_prompt_says_what_it_leaves_out_and_a_long_fact_does_not_keep_out_short_ones():
    history = [Exchange(turn.action, turn.observation) for turn in episode(*[("get", {}, "x" * 200)] * 9).turns]
    question = Question(facts=["first", "y" * 5000, "last"])
    prompt = Renderer(Compact(), len, 1500).render("system", history, 0, Action("get"), question, [])
    assert prompt.material == "Known facts:\nfirst\nlast\n[Left out for length: 1 facts.]"
    assert prompt.messages[1]["content"].startswith(f"[Left out for length: {prompt.first_turn} earlier turns.]")
    trained = Renderer(AgentWorld(), len, 1500).render("system", history, 0, Action("get"), question, [])
    assert "Left out" not in str(trained.messages)


def page(title, first_id, *labels):
    return "\n".join(
        [f"RootWebArea '{title}'", *(f"[{first_id + at}] button '{text}'" for at, text in enumerate(labels))]
    )


def test_recorded_turns_on_a_screen_are_chosen_by_element_and_page_and_not_by_id():
    def click(start, bid, result):
        return episode(("click", {"bid": bid}, page(result, 90, "OK")), domain="web", initial_state=start)

    world = World.build(
        [
            click(page("Mail", 1, "Archive", "Reply"), "2", "Same id elsewhere"),
            click(page("Cart", 40, "Empty", "Pay"), "41", "Payment"),
            click(page("Cart", 40, "Empty", "Pay"), "40", "Emptied"),
        ]
    )
    model = scripted({"reply": page("Payment", 5, "OK")})
    Session(world, Scenario(state={"start": page("Cart", 1, "Empty", "Pay")}), model=model).click(bid="2")
    asked = model.chat.requests[0].messages[-1]["content"]
    assert asked.index("Emptied") < asked.index("at: button 'Pay'") < asked.index("Payment")
    assert "Same id elsewhere" not in asked


def test_a_click_on_the_desktop_names_the_smallest_element_under_the_pointer():
    screen = "frame\tcalc\t\t0\t0\t300\t300\nbutton\t7\t\t10\t10\t50\t50\tfocused\nbutton\t8\t\t70\t10\t50\t50"
    call = "pyautogui", {"code": "pyautogui.click(1, 1)"}, screen
    model = scripted({"edit": {}})
    session = Session(World.build([episode(call, domain="os", initial_state=screen)]), model=model)
    session.pyautogui(code="pyautogui.click(20, 30)")
    assert "The action is on line 1: button\t7" in model.chat.requests[0].messages[-1]["content"]


def test_only_a_small_models_lists_are_capped():
    calls = [("tags", {"of": name}, {"tags": [name, "new"]}) for name in ("kelp", "fern", "moss")]
    world = World.build([episode(call) for call in calls])
    for preset, is_capped in (("chat", False), ("small", True)):
        model = scripted({"reply": {"tags": ["old"]}}, preset=preset)
        Session(world, model=model).tags(of="reed")
        answer = model.chat.requests[0].schema["anyOf"][0]
        assert ("maxItems" in answer["properties"]["reply"]["properties"]["tags"]) == is_capped
