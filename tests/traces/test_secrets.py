import json

import pytest

from nextstate import World
from nextstate.core.types import Utterance
from nextstate.traces.rewrite import all_text
from nextstate.traces.secrets import placeholder, scrub
from tests.helpers import Session, episode

# Put together here, so that no scanner takes this file for a leak.
KEY, GITHUB = "sk-" + "proj-Zq81" * 4, "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"use {KEY} now", KEY),
        (json.dumps({"log": f"token:\n{GITHUB}"}), GITHUB),
        ("AKIA" + "ABCD1234" * 2, "ABCD1234"),
        ("Authorization: Bearer abc.def-1234567890", "abc.def-1234567890"),
        ("postgres://app:tr0ub4dor@db/main", "tr0ub4dor"),
        ("export DB_PASSWORD=swordfish", "swordfish"),
        ("my password is hunter2.", "hunter2"),
        ("https://example.com/?a=1&token=f00dfeed99", "f00dfeed99"),
        (json.dumps({"password": "correct horse battery staple"}), "battery"),
        (json.dumps({"password": 'a"b\\c-d9'}), "c-d9"),
        (json.dumps({"body": json.dumps({"client_secret": "plainword"})}), "plainword"),
        ("{'apiKey': 'k-12345'}", "k-12345"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----", "MIIEow"),
    ],
)
def test_a_secret_is_replaced_and_json_stays_json(text, secret):
    scrubbed = scrub(episode(("run", {"input": text}, text)))
    assert secret not in all_text(scrubbed)
    assert scrub(scrubbed) == scrubbed
    if text.startswith('{"'):
        assert json.loads(scrubbed.turns[0].observation.text).keys() == json.loads(text).keys()


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 100, "next_page_token": "abc123def", "order_id": "#W2378156"}',
        "password = request.form.get(name)",
        "The password is incorrect",
        '{"password": "${DB_PASSWORD}"}',
        "task-management-dashboard-overview",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(episode(("run", {}, text))).turns[0].observation.text == text


def test_a_secret_has_one_placeholder_wherever_it_stands():
    said = (Utterance("user", "It should be opensesame, I think", 0),)
    scrubbed = scrub(episode(("login", {"password": "opensesame"}, "Welcome"), talk=said))
    assert scrubbed.turns[0].action.arguments == {"password": placeholder("opensesame")}
    assert scrubbed.talk[0].text == f"It should be {placeholder('opensesame')}, I think"
    assert placeholder("opensesame") != placeholder("opensesam")


def test_a_short_password_is_replaced_only_where_it_is_one():
    (turn,) = scrub(episode(("login", {"user": "test", "password": "test"}, "test passed"))).turns
    assert turn.action.arguments == {"user": "test", "password": placeholder("test")}
    assert turn.observation.text == "test passed"


def test_an_agent_that_sends_the_real_key_gets_the_recorded_reply():
    world = World.build([scrub(episode(("weather", {"city": "Oslo", "api_key": KEY}, "Sleet, 2 degrees")))])
    assert Session(world).weather(city="Oslo", api_key=KEY) == "Sleet, 2 degrees"
