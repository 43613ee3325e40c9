"""Renders the five-part system prompt and the history, within a budget of tokens.

A prompt grows only at its end. When it outgrows the budget, the oldest whole turns go until the
history takes half of its room, so that shortening is rare. The system prompt is fixed for an episode.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.errors import ContextOverflowError
from nextstate.core.types import Action, Observation, Tool
from nextstate.domains.base import Question
from nextstate.models.chat import Message
from nextstate.sim.index import Example
from nextstate.sim.layouts import PromptLayout, call_text

_TOKENS_AROUND_A_MESSAGE = 8
_MOST_TOKENS_OF_DEMONSTRATIONS = 3000
_MOST_OF_THE_BUDGET = 0.7


class Exchange(NamedTuple):
    action: Action
    observation: Observation
    material: str = ""
    """What was retrieved for this turn. It stays in the history, so that the prefix never changes."""


@dataclass(frozen=True)
class Briefing:
    """The parts of the system prompt."""

    task: str
    tools: Sequence[Tool]
    initial_state: str
    demonstrations: Sequence[Example]
    instruction: str


class Prompt(NamedTuple):
    messages: list[Message]
    material: str
    first_turn: int
    """How many turns of the history are left out."""


@dataclass(frozen=True)
class Renderer:
    layout: PromptLayout
    count: Callable[[str], int]
    budget: int

    def system(self, briefing: Briefing, *, demonstrations_share: float) -> str:
        tools = "\n".join(self.layout.tool(tool, brief=False) for tool in briefing.tools)
        if self.count(tools) > self.budget / 3:
            tools = "\n".join(self.layout.tool(tool, brief=True) for tool in briefing.tools)
        if self.count(tools) > self.budget / 3:
            tools = ", ".join(self._within((tool.name for tool in briefing.tools), self.budget / 3))
        shown = (
            f"{call_text(example.action)}\n{self.layout.observation(example.observation)}"
            for example in briefing.demonstrations
        )
        state = "\n".join(self._within(briefing.initial_state.split("\n"), self.budget / 4)).strip()
        # Demonstrations take only what leaves the turns a good part of the budget.
        spare = self.budget * _MOST_OF_THE_BUDGET - self.count(briefing.task + tools + state)
        room = min(self.budget * demonstrations_share, spare, _MOST_TOKENS_OF_DEMONSTRATIONS)
        parts = {
            "Task": f"{briefing.task.strip()}\n{self.layout.rules}",
            "Action space": tools,
            "Initial state": state,
            "Demonstrations": "\n\n".join(self._within(shown, room)),
            "Simulation instruction": briefing.instruction,
        }
        return "\n\n".join(f"# {title}\n{text}" for title, text in parts.items() if text)

    def _within(self, blocks: Iterable[str], room: float) -> list[str]:
        """Returns as many of the first blocks as fit in `room` tokens."""
        kept = []
        for block in blocks:
            room -= self.count(block) + 1
            if room < 0:
                break
            kept.append(block)
        return kept

    def render(
        self,
        system: str,
        history: Sequence[Exchange],
        first_turn: int,
        action: Action,
        question: Question,
        examples: Sequence[Example],
    ) -> Prompt:
        room = self.budget - self._size(system)
        material = self._material(question, examples, room * 2 / 3)
        current = self.layout.action(len(history) + 1, action, material) + self.layout.request()
        room -= self._size(current)
        if room < 0:
            raise ContextOverflowError(
                f"This one call needs {self.budget - room} tokens of prompt, and {self.budget} are allowed. "
                "Raise --context, or use a model with a longer one."
            )
        turns = [
            (
                self.layout.action(number, past.action, past.material),
                self.layout.observation(past.observation),
            )
            for number, past in enumerate(history[first_turn:], first_turn + 1)
        ]
        sizes = [self._size(asked) + self._size(answered) for asked, answered in turns]
        dropped = 0
        if sum(sizes) > room:
            dropped = next(count for count in range(len(sizes) + 1) if sum(sizes[count:]) <= room / 2)
        messages: list[Message] = [{"role": "system", "content": system}]
        for asked, answered in turns[dropped:]:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
        return Prompt([*messages, {"role": "user", "content": current}], material, first_turn + dropped)

    def _material(self, question: Question, examples: Sequence[Example], room: float) -> str:
        """Renders the examples and facts. To fit, it drops the least similar examples, and then the last facts."""
        kept = list(examples)
        facts = list(question.facts)
        while True:
            material = self.layout.material(replace(question, facts=facts), kept[::-1])
            if self.count(material) <= room or not (kept or facts):
                return material
            if kept:
                kept.pop()
            else:
                facts.pop()

    def _size(self, text: str) -> int:
        return self.count(text) + _TOKENS_AROUND_A_MESSAGE
