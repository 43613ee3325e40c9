"""A model as an agent in its own chat and tool template, token by token, as RL needs it.

What the model wrote is never rendered again, so training sees the very tokens that were sampled.
"""

import itertools
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveInt

from nextstate.agents.loop import AgentFailed
from nextstate.agents.user import MESSAGE_USER, USER_LEFT
from nextstate.core.errors import InputError
from nextstate.core.files import Settings, YamlFile, write_text
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory
from nextstate.core.values import after_thinking, compact, seeded
from nextstate.traces.formats.inline import call_from, json_values, tagged_calls

Sampler = Callable[[list[int], int, float, int], Awaitable[list[int]]]
"""From a prompt, a limit, a temperature and a seed to the answer's tokens, with its stop token if it came to one."""
AGENT_CARD = "nextstate-agent.json"
_MARK = "MARK0"
_TOOLS_IN_WORDS = (
    'You can call these tools. Write each call as <tool_call>{"name": ..., "arguments": {...}}</tool_call>, and '
    "answer in plain text when you are done.\n"
)


class AgentConfig(Settings):
    """How an agent is run. A checkpoint keeps the one that it was trained in."""

    format: Literal[1] = 1
    prompt: str = ""
    context: int = 8192
    max_answer: int = 512
    max_reply: PositiveInt | None = None
    """The agent is shown no more of a tool's reply than this many tokens."""

    def save(self, folder: Path) -> None:
        write_text(folder / AGENT_CARD, self.model_dump_json())

    @classmethod
    def load(cls, folder: Path) -> Self:
        file = YamlFile(folder / AGENT_CARD)
        file.require_format(1)
        return file.validate(cls)


class Template:
    """A template that knows nothing of tools gets them in its system prompt, and their replies as the user's."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"{tokenizer.name_or_path} has no chat template. Use its instruction-tuned version.")
        self.tokenizer, self._asked = tokenizer, [{"role": "user", "content": "?"}]
        self._has_tools = _MARK in self._render(self._asked, tools=[_definition(Tool(_MARK))])
        closing = self.ids(self._render([*self._asked, _said(_MARK)], more=False).rpartition(_MARK)[2].strip())
        self.end_of_turn: int = closing[0] if closing else tokenizer.eos_token_id
        self.stops = {self.end_of_turn, tokenizer.eos_token_id}
        self._end = tokenizer.decode([self.end_of_turn])

    def ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False))

    def _render(self, messages: list[Json], *, more: bool = True, tools: list[Json] | None = None) -> str:
        return str(
            self.tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=more, tokenize=False)
        )

    def _as_text(self, text: str) -> str:
        """A reply that holds the end-of-turn token must not end the turn."""
        return text.replace(self._end, f"{self._end[:1]} {self._end[1:]}")

    def opening(self, prompt: str, task: str, tools: Sequence[Tool]) -> list[int]:
        # By name, since a world and its real server may list them in different orders.
        definitions = [_definition(tool) for tool in sorted(tools, key=lambda one: one.name) if tool != MESSAGE_USER]
        if not self._has_tools:
            listed = "\n".join(compact(one["function"]) for one in definitions)
            prompt, definitions = f"{prompt}\n\n{_TOOLS_IN_WORDS}{listed}".strip(), []
        messages = [
            *[{"role": "system", "content": prompt}] * bool(prompt),
            {"role": "user", "content": self._as_text(task)},
        ]
        return self.ids(self._render(messages, tools=definitions or None))

    def _shortened(self, text: str, most: int | None) -> str:
        if most is None or len(ids := self.ids(text)) <= most:
            return text
        return f"{self.tokenizer.decode(ids[:most], clean_up_tokenization_spaces=False)} [...]"

    def hearing(self, replies: Sequence[Observation], calls: Sequence[Action], most: int | None = None) -> list[int]:
        """What follows the agent's end of turn. With no calls, it is the user who speaks."""
        texts = [self._as_text(self._shortened(reply.text, most if calls else None)) for reply in replies]
        if calls and self._has_tools:
            heard = [{"role": "tool", "name": call.name, "content": t} for call, t in zip(calls, texts, strict=True)]
        else:
            form = "<tool_response>\n{}\n</tool_response>" if calls else "{}"
            heard = [{"role": "user", "content": "\n".join(map(form.format, texts))}]
        marked = [Action(_MARK)] * bool(calls and self._has_tools)
        text = self._render([*self._asked, _said("" if marked else _MARK, marked), *heard])
        return self.ids(text.partition(_MARK)[2].partition(self._end)[2])

    def saying(self, move: Action | str) -> list[int]:
        """What the model would have written."""
        if isinstance(move, Action) and not self._has_tools:
            move = f"<tool_call>{json.dumps(asdict(move), ensure_ascii=False)}</tool_call>"
        message = _said(move) if isinstance(move, str) else _said("", [move])
        text = self._render([*self._asked, message], more=False).removeprefix(self._render(self._asked))
        return [*self.ids(text.rpartition(self._end)[0]), self.end_of_turn]

    def read(self, ids: Sequence[int]) -> list[Action] | str:
        text = after_thinking(self.tokenizer.decode(ids[:-1], clean_up_tokenization_spaces=False)).strip()
        bare = call_from(next(json_values(text), None)) if text.startswith(("{", "<|python_tag|>")) else None
        return tagged_calls(text) or ([bare] if bare else text)


def _definition(tool: Tool) -> Json:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.input_schema},
    }


def _said(text: str, calls: Sequence[Action] = ()) -> Json:
    listed = {"tool_calls": [{"type": "function", "function": asdict(call)} for call in calls]} if calls else {}
    return {"role": "assistant", "content": text, **listed}


@dataclass
class Transcript:
    prompt: list[int] = field(default_factory=list)
    completion: list[int] = field(default_factory=list)
    own: list[int] = field(default_factory=list)
    """1 for each token of the completion that the agent wrote, and 0 for each that it was told."""

    def add(self, ids: Sequence[int], *, own: bool) -> None:
        self.completion += ids
        self.own += [int(own)] * len(ids)


def transcript_of(run: Trajectory, template: Template, manner: AgentConfig) -> Transcript:
    """A finished episode, as if this model had played it. Words end a turn, so those before a call are left out."""
    transcript = Transcript(template.opening(manner.prompt, f"{run.task}\n\n{run.initial_state}".strip(), run.tools))
    for at in range(len(run.turns) + 1):
        lines = [line for line in run.talk if line.turn == at and line.role != "system"]
        sides = [
            (role, "\n\n".join(one.text for one in own)) for role, own in itertools.groupby(lines, lambda one: one.role)
        ]
        sides = sides[1:] if at == 0 and sides and sides[0][0] == "user" else sides
        sides = sides[:-1] if at < len(run.turns) and sides and sides[-1][0] == "assistant" else sides
        for role, text in sides:
            if role == "assistant":
                transcript.add(template.saying(text), own=True)
                continue
            # The user spoke unasked, so the agent's turn has to be closed for it.
            transcript.add([template.end_of_turn] * (transcript.own[-1:] != [1]), own=False)
            transcript.add(template.hearing([Observation(text)], []), own=False)
        for turn in run.turns[at : at + 1]:
            transcript.add(template.saying(turn.action), own=True)
            transcript.add(template.hearing([turn.observation], [turn.action], manner.max_reply), own=False)
    return transcript


@dataclass
class PolicyAgent:
    template: Template
    sample: Sampler
    manner: AgentConfig
    task: str
    seed: int
    temperature: float = 0
    transcript: Transcript = field(default_factory=Transcript)
    tokens: int = 0

    def __post_init__(self) -> None:
        self._move: list[Action] | str = ""
        self._replies: list[Observation] = []

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        """While there is a user, an answer goes to them, and the work goes on if they have more to say."""
        calls = [] if isinstance(self._move, str) else self._move
        if not self.transcript.prompt:
            task = f"{self.task}\n\n{observation.text}".strip()
            self.transcript.prompt = self.template.opening(self.manner.prompt, task, tools)
        elif isinstance(self._move, str) and observation.text == USER_LEFT:
            return self._move
        else:
            self._replies.append(observation)
            if len(self._replies) < len(calls):
                return calls[len(self._replies)]
        heard = self.template.hearing(self._replies, calls, self.manner.max_reply) if self._replies else []
        self._move = await self._write(heard)
        self._replies = []
        if not isinstance(self._move, str):
            return self._move[0]
        return Action(MESSAGE_USER.name, {"message": self._move}) if MESSAGE_USER in tools else self._move

    async def _write(self, heard: list[int]) -> list[Action] | str:
        ids = [*self.transcript.prompt, *self.transcript.completion, *heard]
        if (room := min(self.manner.context - len(ids), self.manner.max_answer)) <= 0:
            raise AgentFailed(f"the episode outgrew the agent's context of {self.manner.context} tokens")
        answer = await self.sample(ids, room, self.temperature, seeded(self.seed, "agent", len(ids)).getrandbits(31))
        self.transcript.add(heard, own=False)
        self.transcript.add(answer, own=True)
        self.tokens = len(ids) + len(answer)
        if answer[-1] not in self.template.stops:
            raise AgentFailed(f"the agent was cut off at {room} tokens")
        return self.template.read(answer)

    async def close(self) -> None:
        pass
