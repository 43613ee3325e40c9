"""Asks the world model for an observation, checks it, and asks once more with the reason."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nextstate.core.edits import EditError
from nextstate.core.errors import CheckError, ContextOverflowError
from nextstate.core.types import Action, Observation, Thought
from nextstate.core.values import seeded
from nextstate.domains.base import Question, Tracker
from nextstate.models.chat import Completion, CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.index import Example
from nextstate.sim.layouts import UnreadableAnswer, layout_for
from nextstate.sim.prompt import Briefing, Exchange, Prompt, Renderer

_ASSUMED_CONTEXT = 262_144
_RETRY_ROOM = 200


@dataclass
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    edits: int = 0
    edits_applied: int = 0

    def include(self, other: "Usage") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def add(self, completion: Completion) -> None:
        self.calls += 1
        self.prompt_tokens += completion.prompt_tokens
        self.cached_tokens += completion.cached_tokens or 0
        self.output_tokens += completion.output_tokens


class ModelPrediction(NamedTuple):
    exchange: Exchange
    first_turn: int
    thought: Thought | None = None


@dataclass
class ModelPredictor:
    """The world model's side of one episode."""

    model: WorldModel
    plain: bool
    briefing: Callable[[], Briefing]
    examples: Callable[[Action, bool], Sequence[Example]]
    seed: int
    usage: Usage
    _setting: tuple[Renderer, str, int] | None = field(default=None, init=False)
    _episode: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @property
    def is_bare(self) -> bool:
        """The prompt is the plain one, whether or not the state answers and checks around it."""
        return self.plain or not self.model.preset.knows_facts

    async def _prepare(self) -> tuple[Renderer, str, int]:
        """The renderer, the system prompt, and the most tokens that an answer may take."""
        if self._setting is None:
            preset, chat = self.model.preset, self.model.chat
            context = preset.context or await chat.context_length() or _ASSUMED_CONTEXT
            max_tokens = min(preset.max_tokens, context // 3)
            self._settle(min(context - max_tokens - _RETRY_ROOM, preset.prompt_budget or context), max_tokens)
        assert self._setting is not None
        return self._setting

    def _settle(self, budget: int, max_tokens: int) -> None:
        renderer = Renderer(layout_for(self.model.preset, plain=self.plain), self.model.chat.count_tokens, budget)
        # A grounded turn brings its own examples, so fewer are needed up front.
        share = self.model.preset.demonstrations / (1 if self.is_bare else 8)
        system = renderer.system(self.briefing(), demonstrations_share=share)
        self._setting = renderer, system, max_tokens

    async def render(self, history: Sequence[Exchange], first_turn: int, action: Action, question: Question) -> Prompt:
        renderer, system, _ = await self._prepare()
        edits = question.base is not None and self.model.preset.layout == "compact"
        return renderer.render(
            system, history, first_turn, action, question, [] if self.is_bare else self.examples(action, edits)
        )

    async def imagine(
        self, tracker: Tracker, history: Sequence[Exchange], first_turn: int, action: Action, question: Question
    ) -> ModelPrediction:
        for _attempt in range(4):
            renderer, _, max_tokens = await self._prepare()
            prompt = await self.render(history, first_turn, action, question)
            try:
                observation, thought = await self._ask(prompt, tracker, action, question, turn=len(history))
                return ModelPrediction(Exchange(action, observation, prompt.material), prompt.first_turn, thought)
            except ContextOverflowError as error:
                # The server holds less than it let us know, so the same rule applies to a smaller budget.
                overflow, sent = error, sum(renderer.count(message["content"]) for message in prompt.messages)
                self._settle(max(sent * 2 // 3, 512), max(max_tokens // 2, 256))
        raise overflow

    async def _complete(self, request: Request) -> Completion:
        try:
            completion = await self.model.chat.complete(request)
        except CutOff as error:
            self.usage.add(error.partial)
            raise
        self.usage.add(completion)
        return completion

    async def _ask(
        self, prompt: Prompt, tracker: Tracker, action: Action, question: Question, turn: int
    ) -> tuple[Observation, Thought]:
        renderer, _, max_tokens = await self._prepare()
        request = Request(
            prompt.messages,
            max_tokens,
            0,
            self.model.preset.temperature,
            renderer.layout.schema(question),
            self._episode,
        )
        for attempt in range(1 if self.plain else 2):
            seed = seeded(self.seed, "model", f"{turn}/{attempt}").getrandbits(31)
            completion = await self._complete(replace(request, seed=seed))
            try:
                value, is_error, is_edit = renderer.layout.read(completion.text, question)
                self.usage.edits += is_edit
                self.usage.edits_applied += is_edit
                observation = tracker.observation(action, value, is_error=is_error)
                observation = observation if self.plain else tracker.grounded(action, observation)
                reason = tracker.validate_reply(action, observation) if question.is_checked and not self.plain else None
            except UnreadableAnswer as error:
                reason = str(error)
                self.usage.edits += isinstance(error.__cause__, EditError)
            if reason is None:
                return observation, Thought(request.messages, completion.reasoning, completion.text)
            correction: list[Message] = [
                {"role": "assistant", "content": completion.text[:300]},
                {
                    "role": "user",
                    "content": f"That cannot be right: {reason[:300]}. Answer the same call again.",
                },
            ]
            request = replace(request, messages=prompt.messages + correction)
        raise CheckError(f"The model's answer to {action.name} was rejected: {reason}.")
