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
from nextstate.core.values import after_thinking, compact, encodable, seeded
from nextstate.traces.formats.inline import call_from, json_values, tagged_calls

Sampler = Callable[[list[int], int, float, int], Awaitable[list[int]]]
"""Takes a prompt, a limit, a temperature and a seed. Returns the answer's tokens, with any stop token."""
AGENT_CARD = "nextstate-agent.json"
# A template renders only whole conversations. To get a part, we render a short one with a mark, and cut there.
_MARK = "MARK0"
_QUESTION = {"role": "user", "content": "?"}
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
    """Turns the parts of an episode into tokens with a model's chat template, and reads the model's answers.

    A template that knows nothing of tools gets them in its system prompt, and their replies as the user's.
    """

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"{tokenizer.name_or_path} has no chat template. Use its instruction-tuned version.")
        self.tokenizer = tokenizer
        self._has_tools = _MARK in self._render([_QUESTION], tools=[_definition(Tool(_MARK))])
        answered = self._render([_QUESTION, _assistant_message(_MARK)], ask_for_more=False)
        closing = self.ids(answered.rpartition(_MARK)[2].strip())
        self.end_of_turn: int = closing[0] if closing else tokenizer.eos_token_id
        self.stops = {self.end_of_turn, tokenizer.eos_token_id}
        self._end = tokenizer.decode([self.end_of_turn])

    def ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(encodable(text), add_special_tokens=False))

    def _render(self, messages: list[Json], *, ask_for_more: bool = True, tools: list[Json] | None = None) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                messages, tools=tools, add_generation_prompt=ask_for_more, tokenize=False
            )
        )

    def _escaped(self, text: str) -> str:
        """Breaks up the end-of-turn token, so that a reply that holds it cannot end the turn."""
        return text.replace(self._end, f"{self._end[:1]} {self._end[1:]}")

    def opening(self, prompt: str, task: str, tools: Sequence[Tool]) -> list[int]:
        """Returns the tokens of the system prompt, the tools and the task."""
        # Tools are sorted, since a world and its real server may list them in different orders.
        definitions = [_definition(tool) for tool in sorted(tools, key=lambda tool: tool.name) if tool != MESSAGE_USER]
        if not self._has_tools:
            listed = "\n".join(compact(definition["function"]) for definition in definitions)
            prompt = f"{prompt}\n\n{_TOOLS_IN_WORDS}{listed}".strip()
            definitions = []
        messages = [{"role": "system", "content": prompt}] if prompt else []
        messages.append({"role": "user", "content": self._escaped(task)})
        return self.ids(self._render(messages, tools=definitions or None))

    def _shortened(self, text: str, most: int | None) -> str:
        if most is None or len(ids := self.ids(text)) <= most:
            return text
        return f"{self.tokenizer.decode(ids[:most], clean_up_tokenization_spaces=False)} [...]"

    def hearing(self, replies: Sequence[Observation], calls: Sequence[Action], most: int | None = None) -> list[int]:
        """Returns the tokens between two turns of the agent: the replies to its calls, or else the user's message."""
        texts = [self._escaped(self._shortened(reply.text, most if calls else None)) for reply in replies]
        if calls and self._has_tools:
            marker = _assistant_message("", [Action(_MARK)])
            messages = [
                {"role": "tool", "name": call.name, "content": text} for call, text in zip(calls, texts, strict=True)
            ]
        else:
            marker = _assistant_message(_MARK)
            form = "<tool_response>\n{}\n</tool_response>" if calls else "{}"
            messages = [{"role": "user", "content": "\n".join(map(form.format, texts))}]
        after_marker = self._render([_QUESTION, marker, *messages]).partition(_MARK)[2]
        return self.ids(after_marker.partition(self._end)[2])

    def saying(self, move: Action | str) -> list[int]:
        """Returns the tokens that the model would have written for this move."""
        if isinstance(move, Action) and not self._has_tools:
            move = f"<tool_call>{json.dumps(asdict(move), ensure_ascii=False)}</tool_call>"
        message = _assistant_message(move) if isinstance(move, str) else _assistant_message("", [move])
        text = self._render([_QUESTION, message], ask_for_more=False).removeprefix(self._render([_QUESTION]))
        return [*self.ids(text.rpartition(self._end)[0]), self.end_of_turn]

    def read(self, ids: Sequence[int]) -> list[Action] | str:
        """Returns the calls in the model's answer, or its text if it has none."""
        text = after_thinking(self.tokenizer.decode(ids[:-1], clean_up_tokenization_spaces=False)).strip()
        if calls := tagged_calls(text):
            return calls
        if text.startswith(("{", "<|python_tag|>")) and (call := call_from(next(json_values(text), None))):
            return [call]
        return text


def _definition(tool: Tool) -> Json:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.input_schema},
    }


def _assistant_message(text: str, calls: Sequence[Action] = ()) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [{"type": "function", "function": asdict(call)} for call in calls]
    return message


@dataclass
class Transcript:
    prompt: list[int] = field(default_factory=list)
    completion: list[int] = field(default_factory=list)
    own: list[int] = field(default_factory=list)
    """1 for each token of the completion that the agent wrote, and 0 for each that it was told."""

    def add(self, ids: Sequence[int], *, own: bool) -> None:
        self.completion += ids
        self.own += [int(own)] * len(ids)


def transcript_of(run: Trajectory, template: Template, config: AgentConfig) -> Transcript:
    """Returns the tokens of a finished episode, as if this model had played it."""
    transcript = Transcript(template.opening(config.prompt, f"{run.task}\n\n{run.initial_state}".strip(), run.tools))
    for position in range(len(run.turns) + 1):
        for role, text in _messages_before(run, position):
            if role == "assistant":
                transcript.add(template.saying(text), own=True)
                continue
            if transcript.own[-1:] != [1]:
                # The user spoke unasked, so the agent's turn has to be closed for it.
                transcript.add([template.end_of_turn], own=False)
            transcript.add(template.hearing([Observation(text)], []), own=False)
        if position < len(run.turns):
            turn = run.turns[position]
            transcript.add(template.saying(turn.action), own=True)
            transcript.add(template.hearing([turn.observation], [turn.action], config.max_reply), own=False)
    return transcript


def _messages_before(run: Trajectory, position: int) -> list[tuple[str, str]]:
    """Returns the role and text of what was said before a turn. One speaker's consecutive lines are joined."""
    lines = [line for line in run.talk if line.turn == position and line.role != "system"]
    messages: list[tuple[str, str]] = []
    for role, group in itertools.groupby(lines, lambda line: line.role):
        messages.append((role, "\n\n".join(line.text for line in group)))
    if position == 0 and messages and messages[0][0] == "user":
        del messages[0]  # The prompt has the task already.
    if position < len(run.turns) and messages and messages[-1][0] == "assistant":
        del messages[-1]  # A message would end the agent's turn, so one that comes just before a call is left out.
    return messages


@dataclass
class PolicyAgent:
    template: Template
    sample: Sampler
    config: AgentConfig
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
            self.transcript.prompt = self.template.opening(self.config.prompt, task, tools)
        elif isinstance(self._move, str) and observation.text == USER_LEFT:
            return self._move
        else:
            self._replies.append(observation)
            if len(self._replies) < len(calls):
                return calls[len(self._replies)]
        reply_ids = self.template.hearing(self._replies, calls, self.config.max_reply) if self._replies else []
        self._move = await self._write(reply_ids)
        self._replies = []
        if not isinstance(self._move, str):
            return self._move[0]
        return Action(MESSAGE_USER.name, {"message": self._move}) if MESSAGE_USER in tools else self._move

    async def _write(self, reply_ids: list[int]) -> list[Action] | str:
        ids = [*self.transcript.prompt, *self.transcript.completion, *reply_ids]
        room = min(self.config.context - len(ids), self.config.max_answer)
        if room <= 0:
            raise AgentFailed(f"the episode outgrew the agent's context of {self.config.context} tokens")
        answer = await self.sample(ids, room, self.temperature, seeded(self.seed, "agent", len(ids)).getrandbits(31))
        self.transcript.add(reply_ids, own=False)
        self.transcript.add(answer, own=True)
        self.tokens = len(ids) + len(answer)
        if answer[-1] not in self.template.stops:
            raise AgentFailed(f"the agent was cut off at {room} tokens")
        return self.template.read(answer)

    async def close(self) -> None:
        pass
