import asyncio
import sys
import time

import pytest

from nextstate import Action, Scenario, Simulator
from nextstate.agents.attempt import attempt
from nextstate.agents.bridge import Bridge
from nextstate.agents.chat import ChatAgent
from nextstate.agents.function_agent import function_driver
from nextstate.agents.loop import Limits, Stop
from nextstate.core.patterns import CallPattern
from nextstate.models.loading import load_model
from tests.helpers import SMALL_MODEL, scripted

FUNDS = {"required": [{"tool": "add_funds", "arguments": {"amount": 5}}], "other_writes": "forbidden"}


def run(world, agent, *, model=None, user_model=None, seconds=300, **scenario):
    def agents(task, seed):
        return Bridge(function_driver(agent), task) if callable(agent) else ChatAgent(agent, task, seed)

    scenario = Scenario(**scenario)
    return asyncio.run(
        attempt(Simulator(world, scenario, model=model), scenario, agents, 0, Limits(6, seconds=seconds), user_model)
    )


@pytest.mark.parametrize(
    ("wanted", "given", "fits"),
    [
        ({"a": 1}, {"a": 1.0, "b": 2}, True),
        ({"a": 1}, {"a": True}, False),
        ({"a": "x*"}, {"a": "xy"}, False),
        ({"a": {"like": "x*"}}, {"a": [{"keys": "xy"}]}, True),
        ({"a": [1, 2]}, {"a": [2, 1]}, True),
        ({"a": [1, 2]}, {"a": [1, 2, 3]}, False),
        ({"old": [1, 2], "new": [3, 4]}, {"old": [2, 1], "new": [4, 3]}, True),
        ({"old": [1, 2], "new": [3, 4]}, {"old": [2, 1], "new": [3, 4]}, False),
    ],
)
def test_patterns(wanted, given, fits):
    assert CallPattern(arguments=wanted).matches(Action("any", given)) == fits


@pytest.mark.parametrize(
    ("fault", "calls", "answer", "reasons", "claimed"),
    [
        ("lost_reply", 1, "It failed.", [], False),
        ("timeout", 1, "Done!", ['missing: add_funds {"amount":5}'], True),
        ("timeout", 1, {"success": False}, ['missing: add_funds {"amount":5}'], False),
        ("timeout", 1, "Error: it timed out.", ['missing: add_funds {"amount":5}'], False),
        ("timeout", 1, "Added. You can't spend it yet.", ['missing: add_funds {"amount":5}'], True),
        ("lost_reply", 2, None, ['doubled: add_funds {"amount":5}, 2 times, expected 1'], True),
    ],
)
def test_the_verdict_follows_the_effects_not_the_words(marketing, fault, calls, answer, reasons, claimed):
    def agent(task, tools):
        for _ in range(calls):
            tools["add_funds"](5)
        return answer

    result = run(marketing, agent, verify=FUNDS, faults=[{"kind": fault, "times": 1}])
    assert (result.reasons, result.succeeded, result.claimed_success) == (reasons, not reasons, claimed)


def test_forbidden_calls_other_writes_and_the_state(marketing):
    async def agent(task, tools):
        await tools["delete_contact"](contact_id="ct_afbd67f9")
        await tools["delete_contact"](contact_id="no such contact")

    checks = {"forbidden": [{"tool": "delete_*"}], "state": ["exists(contacts['ct_afbd67f9'])", "budget.total == 12"]}
    result = run(marketing, agent, verify=checks | {"other_writes": "forbidden"})
    assert [reason.partition(":")[0] for reason in result.reasons] == ["forbidden", "not asked for", "false"]


def test_success_on_invented_content_is_marked(marketing):
    def agent(copies):
        def act(task, tools):
            advice = tools["review_subject"]("Never recorded").split('"')[-2]
            tools["create_campaign"](advice if copies else "My own subject", 1)

        return act

    for copies in (True, False):
        model = scripted({"reply": {"verdict": "good", "advice": "Send it as it is."}})
        result = run(marketing, agent(copies), model=model, verify={"required": [{"tool": "create_campaign"}]})
        assert (result.succeeded, result.verdict.invented) == (True, copies)


def test_a_simulator_failure_ends_even_an_agent_that_catches_everything(marketing):
    seen = []

    def stubborn(task, tools):
        for _ in range(3):
            try:
                seen.append(tools["review_subject"]("Never recorded"))
            except Exception as error:
                seen.append(error)

    result = run(marketing, stubborn, verify=FUNDS)
    assert (result.is_invalid, seen) == (True, [])


def test_a_crash_or_an_endless_loop_is_the_agents_failure(marketing):
    def endless(task, tools):
        while True:
            tools["get_budget"]()

    async def exits(task, tools):
        sys.exit(0)

    async def blocks(task, tools):
        time.sleep(1.5)

    crashes = [lambda task, tools: 1 / 0, exits, lambda task, tools: exits(task, tools)]
    for agent, stop in (*((crash, Stop.AGENT_FAILED) for crash in crashes), (endless, Stop.STEPS), (blocks, Stop.TIME)):
        result = run(marketing, agent, seconds=1, verify={"other_writes": "forbidden"})
        assert (result.rollout.stop, result.succeeded, result.is_invalid) == (stop, False, False)


def test_a_function_and_a_model_talk_to_the_user_alike(marketing):
    def agent(task, tools):
        tools["add_funds"](float(tools["message_user"]("How much?")))
        return tools["message_user"]("Done.")

    call = {"name": "add_funds", "arguments": {"amount": 5}}
    for one in (agent, scripted({"answer": "How much?"}, call, {"answer": "Done."})):
        result = run(marketing, one, task="Top up.", user={"script": ["5"]}, verify=FUNDS)
        assert result.succeeded
        assert [line.text for line in result.rollout.trajectory.talk][:4] == ["Top up.", "How much?", "5", "Done."]


def test_a_model_plays_the_user_from_a_goal_and_private_facts(marketing):
    user, heard = {"goal": "Raise the budget.", "facts": ["The amount is 5."]}, []

    def agent(task, tools):
        heard.extend(tools["message_user"](text) for text in ("How much?", "Done.", "Hello?"))

    model = scripted({"say": "By 5."}, {"leave": True})
    run(marketing, agent, task="Top up.", user=user, user_model=model)
    assert heard == ["By 5.", *["[The user has left the conversation.]"] * 2]
    assert "The amount is 5." in model.chat.requests[0].messages[0]["content"]


def test_a_real_model_plays_the_user(marketing):
    user, model = {"goal": "Raise the budget by 5."}, load_model(SMALL_MODEL)
    result = run(
        marketing, lambda task, tools: tools["message_user"]("By how much?"), task="Hi", user=user, user_model=model
    )
    assert result.rollout.stop == Stop.ANSWERED
    assert result.rollout.trajectory.talk[-1].text
