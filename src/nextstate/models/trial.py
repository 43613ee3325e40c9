"""A few short requests that show whether a model is fit for a long run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.models.answer_room import ASSUMED_CONTEXT, room_for_answer
from nextstate.models.chat import Completion, CutOff, Request
from nextstate.models.loading import WorldModel
from nextstate.models.schema_forms import schema_violation

if TYPE_CHECKING:
    from nextstate.models.endpoint import EndpointModel

_SMALL_CONTEXT = 8192
_MORE_CONTEXT = "Pass --context for Ollama; restart llama-server with -c, or vLLM with --max-model-len."
_QUESTION = "A stock of 120 loses a quarter, and then gains 17. How many are there now? Give only the number."
# The question gives no hint of this shape, so only an answer that was held to the schema has it.
_SCHEMA = {
    "anyOf": [
        closed_object(
            reply=closed_object(
                code={"const": "K7"}, digits={"type": "array", "items": {"enum": [0, 1, 7]}, "maxItems": 3}
            )
        ),
        closed_object(error={"enum": ["E1", "E2"]}),
    ]
}


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "warning", "failed"]
    summary: str
    remedy: str = ""
    details: dict[str, Json] = field(default_factory=dict)

    def as_json(self) -> dict[str, Json]:
        return {"status": self.status, "summary": self.summary, "remedy": self.remedy or None, **self.details}


def _endpoint_of(model: WorldModel) -> "EndpointModel | None":
    return model.servers[0] if model.servers else None


async def check_context(model: WorldModel) -> CheckResult:
    preset = model.preset
    if endpoint := _endpoint_of(model):
        server = await endpoint.server()
        declared, source, is_assumed = server.context, server.source, server.is_assumed
    else:
        declared, source, is_assumed = await model.chat.context_length(), "the model's configuration", False
    if preset.context:
        source, is_assumed = "--context or the checkpoint's card", False
    elif declared is None:
        source, is_assumed = "assumed, since none is declared", True
    context = preset.context or declared or ASSUMED_CONTEXT
    room = room_for_answer(preset, context)
    summary = f"{context:,} tokens ({source}), with at least {room:,} for an answer"
    details: dict[str, Json] = {"tokens": context, "source": source, "answer_tokens": room}
    remedy = ""
    if is_assumed:
        remedy = "Look up the model's context, and pass it as --context."
    elif declared and context > declared:
        remedy = f"The model has only {declared:,} tokens. Lower --context."
    elif preset.reserves_max_tokens and room < preset.max_tokens:
        remedy = f"--max-tokens leaves no room for a prompt. Lower it, or get more context. {_MORE_CONTEXT}"
    elif context < _SMALL_CONTEXT and not preset.context:
        remedy = f"Tools, facts and history will be left out of prompts. {_MORE_CONTEXT}"
    return CheckResult("warning" if remedy else "ok", summary, remedy, details)


async def _ask(model: WorldModel, schema: Json) -> tuple[Completion, bool]:
    """Returns the answer to the question, and whether it was cut off."""
    preset = model.preset
    request = Request([{"role": "user", "content": _QUESTION}], preset.max_tokens, 0, preset.temperature, schema)
    try:
        return await model.chat.complete(request), False
    except CutOff as error:
        return error.partial, True


async def check_schema(model: WorldModel) -> CheckResult:
    if model.preset.layout != "compact":
        return CheckResult("ok", "not used by this preset", details={"obeyed": None, "form": None})
    completion, is_cut_off = await _ask(model, _SCHEMA)
    endpoint = _endpoint_of(model)
    form = endpoint.schema_forms.best_for(_SCHEMA).name if endpoint else "as given"
    is_obeyed = schema_violation(completion.text, _SCHEMA) is None
    details: dict[str, Json] = {"obeyed": is_obeyed, "form": form}
    if is_cut_off and not is_obeyed:
        return CheckResult("warning", "unknown, since the answer was cut off", "Raise --max-tokens.", details)
    if is_obeyed and form != "in the prompt":
        return CheckResult("ok", "obeyed in strict mode" if form == "strict" else "obeyed", details=details)
    if form == "in the prompt":
        summary = f"refused by the server, and {'obeyed' if is_obeyed else 'not obeyed'} when put in the prompt"
    else:
        summary = "accepted by the server, but not obeyed"
    remedy = (
        "Answers are checked and asked for again, which costs calls. A small model needs a server that enforces it."
    )
    return CheckResult("warning", summary, remedy, details)


def thinking_tokens(model: WorldModel, completion: Completion) -> int:
    """Returns the server's count, or else our own of the thinking that it shows, apart or inside the answer."""
    if completion.reasoning_tokens:
        return completion.reasoning_tokens
    thinking = completion.reasoning
    if "</think>" in completion.text or completion.text.lstrip().startswith("<think>"):
        thinking += completion.text.partition("</think>")[0].replace("<think>", "")
    if not thinking.strip():
        return 0
    counted = model.chat.count_tokens(thinking)
    return min(counted, completion.output_tokens or counted)


async def check_thinking(model: WorldModel) -> CheckResult:
    completion, is_cut_off = await _ask(model, None)
    tokens = thinking_tokens(model, completion)
    details: dict[str, Json] = {"thinks": tokens > 0, "tokens": tokens}
    summary = f"yes, about {tokens:,} tokens on a short question" if tokens else "none seen"
    if is_cut_off and (tokens or not completion.text):
        remedy = f"Raise --max-tokens, or get more context. {_MORE_CONTEXT}"
        return CheckResult("failed", "cut off before it answered a short question", remedy, details)
    if is_cut_off:
        remedy = "Raise --max-tokens. If it still does not stop, check its chat template, or use a larger model."
        return CheckResult("warning", "none seen, but its answer to a short question was cut off", remedy, details)
    return CheckResult("ok", summary, details=details)
