"""The real SmolLM2-135M, in process."""

import asyncio
import json

import pytest

from nextstate import load_model
from nextstate.core.errors import ModelError
from nextstate.core.schemas import SchemaChecker
from nextstate.models.chat import Request
from tests.helpers import SMALL_MODEL, Session
from tests.library import BOOKS

SCHEMA = {
    "type": "object",
    "properties": {"age": {"type": "integer", "maximum": 99, "minimum": 0}},
    "required": ["age"],
}


@pytest.fixture(scope="module")
def model():
    return load_model(SMALL_MODEL)


def complete(model, text, **options):
    return asyncio.run(model.chat.complete(Request([{"role": "user", "content": text}], **options)))


def test_decoding_keeps_to_the_schema(model):
    answer = complete(model, "Write a poem.", max_tokens=40, schema=SCHEMA | {"additionalProperties": False})
    assert SchemaChecker(SCHEMA).problem(json.loads(answer.text)) is None


def test_a_seeded_answer_is_the_same_with_a_cold_cache_and_a_warm_one(monkeypatch):
    monkeypatch.setattr("nextstate.models.precision.gains_by_bfloat16", lambda _: False)  # Its rounding is coarse.
    model = load_model(SMALL_MODEL)
    text = "Here are some numbers: " + " ".join(map(str, range(60))) + ". Name a colour."
    schema = {"type": "string", "maxLength": 20}
    cold, warm, *others = (
        complete(model, text, max_tokens=40, temperature=1.5, seed=s, schema=schema) for s in (1, 1, 2, 3)
    )
    assert cold.cached_tokens < 30 < warm.cached_tokens == cold.prompt_tokens - 1
    assert warm.text == cold.text
    assert any(other.text != cold.text for other in others)


def test_a_cut_off_answer_is_an_error(model):
    with pytest.raises(ModelError, match="cut off"):
        complete(model, "Tell me a long story.", max_tokens=3)


def test_it_edits_and_invents_records_in_the_right_shape(model, lending):
    session = Session(lending, model=model)
    edited = session.echo(book_id="B-112")
    assert (edited | {"rating": 0}, session.last.source) == (BOOKS["B-112"] | {"rating": 0}, "model")
    invented = session.alpha(book_id="B-124")
    assert (invented.keys(), invented["member_id"]) == (edited.keys(), "m_700")


def test_a_folder_that_holds_no_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="cannot be loaded"):
        complete(load_model(str(tmp_path)), "Hello", max_tokens=3)
