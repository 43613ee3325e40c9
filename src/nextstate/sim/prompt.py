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
from nextstate.sim.examples import Example
from nextstate.sim.layouts import PromptLayout, call_text

_TOKENS_AROUND_A_MESSAGE = 8
_MOST_TOKENS_OF_DEMONSTRATIONS = 3000
_MOST_TOKENS_OF_FACTS = 30_000
_MOST_FACTS_PASSED_OVER = 20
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
    sources: str = ""
    """What the model may look up, and how."""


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
    spare: int = 0
    """The tokens that the history leaves free, for what the model may look up."""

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
        lines = briefing.initial_state.split("\n")
        kept = self._within(lines, self.budget / 4)
        state = "\n".join([*kept, *self.layout.omission(len(lines) - len(kept), "more lines")]).strip()
        # Demonstrations take only what leaves the turns a good part of the budget.
        spare = self.budget * _MOST_OF_THE_BUDGET - self.count(briefing.task + tools + state + briefing.sources)
        room = min(self.budget * demonstrations_share, spare, _MOST_TOKENS_OF_DEMONSTRATIONS)
        parts = {
            "Task": f"{briefing.task.strip()}\n{self.layout.rules}\n{briefing.sources}".strip(),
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
        room = (
            self.budget - self._size(system) - sum(map(self.count, self.layout.omission(len(history), "earlier turns")))
        )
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
        if sum(sizes) > room - self.spare:
            dropped = next(count for count in range(len(sizes) + 1) if sum(sizes[count:]) <= room / 2)
        messages: list[Message] = [{"role": "system", "content": system}]
        for asked, answered in turns[dropped:]:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
        messages.append({"role": "user", "content": current})
        note = self.layout.omission(first_turn + dropped, "earlier turns")
        messages[1]["content"] = "\n\n".join([*note, messages[1]["content"]])
        return Prompt(messages, material, first_turn + dropped)

    def _material(self, question: Question, examples: Sequence[Example], room: float) -> str:
        """Renders the facts that fit, the first before the last, and then the most similar examples that still fit."""
        known = [*question.facts, *question.code]
        bare = self.layout.material(replace(question, facts=self.layout.omission(len(known), "facts")), [])
        facts = self._facts_within(known, min(room - self.count(bare), _MOST_TOKENS_OF_FACTS))
        question = replace(question, facts=[*facts, *self.layout.omission(len(known) - len(facts), "facts")])
        kept: list[Example] = []
        for example in examples:
            if self.count(self.layout.material(question, [*kept, example])) <= room:
                kept.append(example)
        return self.layout.material(question, kept[::-1])

    def _facts_within(self, facts: Sequence[str], room: float) -> list[str]:
        """A fact that is too long is passed over, so that it does not keep out the short ones after it."""
        kept: list[str] = []
        for number, fact in enumerate(facts):
            if (size := self.count(fact) + 1) <= room:
                kept.append(fact)
                room -= size
            elif number - len(kept) >= _MOST_FACTS_PASSED_OVER:
                break
        return kept

    def room_to_look_up(self, messages: Sequence[Message]) -> int:
        """Returns how many tokens the results of a look-up may take after these messages."""
        return min(self.budget - sum(self._size(message["content"]) for message in messages), _MOST_TOKENS_OF_FACTS)

    def _size(self, text: str) -> int:
        return self.count(text) + _TOKENS_AROUND_A_MESSAGE
