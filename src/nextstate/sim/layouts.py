"""How turns are written for a world model, and how its answer is read."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nextstate.core.edits import EditError, apply_edit
from nextstate.core.schemas import closed_object, types_of
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import after_thinking, compact, parse_or_text, too_deep
from nextstate.domains.base import Question
from nextstate.models.presets import Preset
from nextstate.sim.examples import Example, on_a_screen
from nextstate.sim.native_actions import native_block

_HEADING = "**Environment Observation:**"
_TAGGED = re.compile(r"<predicted_observation>((?:(?!<predicted_observation>).)*?)</predicted_observation>", re.S)


class UnreadableAnswer(ValueError):
    """The answer is not in the form asked for. The message is sent back to the model."""


class ModelAnswer(NamedTuple):
    value: Json
    is_error: bool | None = None
    """None where the layout has no way to say."""
    is_edit: bool = False


class PromptLayout(Protocol):
    @property
    def rules(self) -> str:
        """How to answer, for the system prompt."""

    def tool(self, tool: Tool, *, brief: bool) -> str: ...

    def action(self, number: int, action: Action, material: str = "") -> str:
        """A user turn. `material` is what was retrieved for it."""

    def observation(self, observation: Observation) -> str: ...

    def material(self, question: Question, examples: Sequence[Example]) -> str: ...

    def omission(self, count: int, things: str) -> list[str]:
        """The line, if any, which says that something was left out for length."""

    def request(self) -> str:
        """Closes the last user turn."""

    def schema(self, question: Question) -> Json: ...

    def read(self, text: str, question: Question) -> ModelAnswer: ...


def call_text(action: Action) -> str:
    return f"{action.name}({compact(action.arguments)})"


def without_thinking(text: str) -> str:
    if "</think>" not in text and text.lstrip().startswith("<think>"):
        raise UnreadableAnswer("the answer ended before the thinking did")
    # The observation itself may hold the tag, in which case that block is opened before it and closed after it.
    opened = text.rfind("<predicted_observation>")
    is_quoted = 0 <= opened < text.rfind("</think>") < text.find("</predicted_observation>", opened)
    return text[opened:] if is_quoted else after_thinking(text)


def leading_json(answer: str) -> Json:
    """Parses the value that starts at the answer's first brace. Any words around it are ignored."""
    return json.JSONDecoder(strict=False).raw_decode(answer, max(answer.find("{"), 0))[0]


def without_heading(response: str) -> str:
    return response.strip("\n").removeprefix(_HEADING).lstrip("\n")


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["\n".join([title, *lines])] if lines else []


def _known(question: Question) -> list[str]:
    parts = {
        "Known facts": question.facts,
        "Errors that this call can give": question.errors,
        "Simulation instruction for this turn": question.orders,
        "What to write this time": [question.part] if question.part else [],
    }
    return [section for title, lines in parts.items() for section in _section(f"{title}:", lines)]


@dataclass(frozen=True)
class Whole:
    """Short turns, and answers that are the observation itself."""

    rules: str = "Answer with the observation alone, exactly as the environment would send it."

    def tool(self, tool: Tool, *, brief: bool) -> str:
        required = tool.input_schema.get("required", [])
        parameters = [
            f"{name}{'' if name in required else '?'}: {'|'.join(types_of(schema)) or 'any'}"
            for name, schema in tool.input_schema.get("properties", {}).items()
        ]
        description = "" if brief else " ".join(tool.description.split())[:300]
        return f"- {tool.name}({', '.join(parameters)}) {description}".rstrip()

    def action(self, number: int, action: Action, material: str = "") -> str:
        return f"{material}\n\nCall: {call_text(action)}".lstrip()

    def observation(self, observation: Observation) -> str:
        return observation.text

    def material(self, question: Question, examples: Sequence[Example]) -> str:
        shown = [f"{call_text(example.action)}\n{self._example(example, question)}" for example in examples]
        return "\n\n".join(_section("From other sessions:", shown) + _known(question))

    def _example(self, example: Example, question: Question) -> str:
        return self.observation(example.observation)

    def omission(self, count: int, things: str) -> list[str]:
        return [f"[Left out for length: {count} {things}.]"] if count else []

    def request(self) -> str:
        return ""

    def schema(self, question: Question) -> Json:
        return None

    def read(self, text: str, question: Question) -> ModelAnswer:
        return ModelAnswer(without_thinking(text).strip("\n"))


@dataclass(frozen=True)
class Compact(Whole):
    """Answers in JSON, which may be an edit in place of the whole observation."""

    rules: str = (
        'Answer with one JSON object: {"reply": ...} for a success, or {"error": "..."} for a failure. When a '
        'value to edit is given, write {"edit": ...} with only what changes: {"field": new value} in an object; '
        '{"2": change}, {"2:4": [new elements]} or {"+": [added elements]} in a list, counting from 0.'
    )

    def observation(self, observation: Observation) -> str:
        if observation.is_error:
            return compact({"error": observation.text})
        value = parse_or_text(observation.text)
        return compact({"reply": observation.text if isinstance(value, str) else value})

    def material(self, question: Question, examples: Sequence[Example]) -> str:
        base = [] if question.base is None else [compact(question.base)]
        if isinstance(question.base, list):
            base = [f"{number}| {line}" for number, line in enumerate(question.base)]
        return "\n\n".join(filter(None, [super().material(question, examples), *_section("Value to edit:", base)]))

    def _example(self, example: Example, question: Question) -> str:
        if isinstance(question.base, list) and example.screen != question.base:
            return on_a_screen(example, question.base)
        if question.base is None or example.edit is None:
            return self.observation(example.observation)
        return compact({"edit": example.edit})

    def schema(self, question: Question) -> Json:
        forms: dict[str, Json] = {}
        if question.may_succeed:
            if question.base is not None:
                forms["edit"] = question.edit_schema or {"type": "object"}
            # A screen may give way to a whole new one, while a record can only change.
            if question.base is None or isinstance(question.base, list):
                forms["reply"] = question.schema or {"type": "string"}
        if question.may_fail or not forms:
            forms["error"] = {"type": "string", "maxLength": 500}
        options = [closed_object(**{key: schema}) for key, schema in forms.items()]
        return options[0] if len(options) == 1 else {"anyOf": options}

    def read(self, text: str, question: Question) -> ModelAnswer:
        answer = without_thinking(text)
        try:
            match leading_json(answer):
                case parsed if too_deep(parsed):
                    raise UnreadableAnswer("the answer is nested too deeply")
                case {"error": error} if error:
                    return ModelAnswer(error, is_error=True)
                case {"reply": reply}:
                    return ModelAnswer(reply, is_error=False)
                case {"edit": edit} if question.base is not None:
                    return ModelAnswer(apply_edit(question.base, edit), is_error=False, is_edit=True)
        except EditError as error:
            raise UnreadableAnswer(f"the edit does not apply: {error}") from error
        except (json.JSONDecodeError, RecursionError):
            pass
        raise UnreadableAnswer('the answer must be one JSON object with the key "reply", "edit" or "error"')


@dataclass(frozen=True)
class AgentWorld:
    """The wire layout that Qwen-AgentWorld was trained on."""

    rules: str = "Think first. Then give the observation, and nothing else, inside <predicted_observation> tags."
    native_actions: bool = False
    """For the released Qwen-AgentWorld. Our own checkpoints are trained on a name and arguments in every domain."""

    def tool(self, tool: Tool, *, brief: bool) -> str:
        description = {} if brief else {"description": tool.description}
        return json.dumps({"name": tool.name, **description, "parameters": tool.input_schema}, ensure_ascii=False)

    def action(self, number: int, action: Action, material: str = "") -> str:
        call = json.dumps({"name": action.name, "arguments": action.arguments}, ensure_ascii=False, indent=2)
        state = f"**Current State:**\n{material}\n\n" if material else ""
        block = f"```json\n{call}\n```"
        if self.native_actions:
            block = native_block(action) or block
        return f"### Turn {number}\n{state}**Action:**\n{block}"

    def observation(self, observation: Observation) -> str:
        return f"{_HEADING}\n{observation.text}"

    def material(self, question: Question, examples: Sequence[Example]) -> str:
        shown = [f"{call_text(example.action)}\n{example.observation.text}" for example in examples]
        if isinstance(question.base, list):
            # This model was trained to get the screen, and nothing else, here.
            return "\n".join([*question.base, *question.orders])
        base = [] if question.base is None else [compact(question.base)]
        parts = _section("Replies in other sessions:", shown) + _known(question)
        return "\n\n".join(parts + _section("The record concerned, which this action may change further:", base))

    def omission(self, count: int, things: str) -> list[str]:
        """Models are trained on this layout, which has no such line."""
        return []

    def request(self) -> str:
        return (
            "\n\nWork out what the environment does with this action, then write its exact response between "
            "<predicted_observation> and </predicted_observation>."
        )

    def answer(self, observation: str, reasoning: str = "") -> str:
        """What a model is trained to write."""
        thinking = f"<think>{reasoning}</think>\n" if reasoning else ""
        return f"{thinking}<predicted_observation>\n{observation}\n</predicted_observation>"

    def schema(self, question: Question) -> Json:
        return None

    def read(self, text: str, question: Question) -> ModelAnswer:
        said = without_thinking(text).lstrip()
        if blocks := _TAGGED.findall(said):
            return ModelAnswer(without_heading(blocks[-1]))
        # After CPT alone, a model may well answer as the history does.
        if said.startswith(_HEADING):
            return ModelAnswer(without_heading(said))
        raise UnreadableAnswer("the observation must stand inside <predicted_observation> tags")


def layout_for(preset: Preset, *, plain: bool) -> PromptLayout:
    if preset.layout == "agentworld":
        return AgentWorld(native_actions=preset.native_actions)
    return Whole() if plain else Compact()
