"""Servers that take only some schemas, or none."""

import asyncio
import json

import pytest

from nextstate import Action, Simulator
from nextstate.core.errors import CheckError
from nextstate.core.schemas import closed_object
from nextstate.models.schema_forms import strict_form
from tests.models.mock_server import CHAT, refused, said

RECORD = closed_object(id={"const": "A1"}, temperature={"type": "array", "items": {"type": "integer"}, "maxItems": 2})
REPLY = {"anyOf": [closed_object(reply=RECORD), closed_object(error={"type": "string", "maxLength": 500})]}
OPEN_EDIT = closed_object(edit={"type": "object"})
ANSWER = {"reply": {"id": "A1", "temperature": [1, 2]}}


def parts_of(schema):
    yield schema
    for part in [*schema.get("anyOf", []), *schema.get("properties", {}).values(), schema.get("items")]:
        if part:
            yield from parts_of(part)


def anthropic_objection(described):
    if "strict" not in described:
        return "response_format.json_schema.strict: Field required"
    for part in parts_of(described["schema"]):
        if "maxItems" in part:
            return "output_config.format.schema: For 'array' type, property 'maxItems' is not supported"
    return None


def openai_objection(described):
    start = "Invalid schema for response_format 'answer': "
    if described["schema"].get("type") != "object":
        return start + "schema must be a JSON Schema of 'type: \"object\"', got 'type: \"None\"'."
    return None


def provider(objection, answer):
    def route(body):
        described = body.get("response_format", {}).get("json_schema")
        if described and (message := objection(described)):
            return refused(message, type="invalid_request_error")
        is_wrapped = described and "response" in described["schema"].get("properties", {})
        return said(json.dumps({"response": answer} if is_wrapped else answer))

    return route


@pytest.mark.parametrize("objection", [anthropic_objection, openai_objection])
def test_a_refused_schema_is_sent_in_strict_form_from_then_on(server, objection):
    server.routes[CHAT] = provider(objection, ANSWER)
    for _ in range(2):
        completion = server.ask(schema=REPLY)
        assert (json.loads(completion.text), completion.violation) == (ANSWER, None)
    assert [body["response_format"]["json_schema"].get("strict") for body in server.requests] == [None, True, True]


def test_the_strict_form_is_typed_and_closed_throughout():
    for part in parts_of(strict_form(REPLY).schema):
        assert "anyOf" in part or "type" in part
        assert not part.keys() & {"const", "maxItems", "maxLength"}
        assert part.get("type") != "object" or part["additionalProperties"] is False


def test_a_bound_that_strict_mode_lacks_is_still_checked(server):
    server.routes[CHAT] = provider(anthropic_objection, {"reply": {"id": "A1", "temperature": [1, 2, 3]}})
    assert "temperature" in server.ask(schema=REPLY).violation


def test_an_open_object_goes_in_the_prompt_and_other_schemas_are_still_sent(server):
    server.routes[CHAT] = provider(anthropic_objection, {"edit": {"any": 1}})
    assert server.ask(schema=OPEN_EDIT).violation is None
    assert "response_format" not in server.requests[-1]
    assert '"edit":{"type":"object"}' in server.requests[-1]["messages"][-1]["content"]
    server.ask(schema=REPLY)
    assert server.requests[-1]["response_format"]["json_schema"]["strict"]


def test_an_error_that_quotes_a_field_does_not_cost_the_option_of_that_name(server):
    message = "Invalid schema for response_format 'answer': In context=('properties', 'temperature'), not permitted."
    server.ask(refused(message, param="response_format"), said("{}"), schema=REPLY)
    assert server.requests[-1]["temperature"] == 0.6


def test_a_server_that_takes_no_schema_is_soon_not_sent_any(server):
    server.routes[CHAT] = provider(lambda _: "This response_format type is unavailable now", {"id": 0})
    violations = [server.ask(schema=closed_object(id={"const": number})).violation for number in range(10)]
    assert [violation is None for violation in violations] == [True] + [False] * 9
    assert len(server.requests) == 16


def test_an_answer_in_a_fence_after_thinking_fits(server):
    text = f'<think>{{"reply": 1}}</think>```json\n{json.dumps(ANSWER)}\n```'
    assert server.ask(said(text), schema=REPLY).violation is None


def test_an_answer_that_ignores_the_schema_is_never_an_observation(server, marketing):
    async def step():
        simulator = Simulator(marketing, model=server.model())
        await simulator.reset()
        await simulator.step(Action("review_subject", {"subject": "Unheard of"}))

    server.routes[CHAT] = said(json.dumps({"error": "x" * 600}))
    with pytest.raises(CheckError):
        asyncio.run(step())
    assert len(server.requests) == 2
