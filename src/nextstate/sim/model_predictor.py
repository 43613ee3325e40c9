"""Asks the world model for an observation, checks it, and asks once more with the reason."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from nextstate.core.edits import EditError
from nextstate.core.errors import CheckError, ContextOverflowError
from nextstate.core.schemas import without_length_limits
from nextstate.core.types import Action, Observation, Thought
from nextstate.core.values import seeded
from nextstate.domains.base import AsksForParts, BadPart, Question, Tracker
from nextstate.models.answer_room import ASSUMED_CONTEXT, room_for_answer
from nextstate.models.asking import Rejected, ask_until_accepted
from nextstate.models.chat import Completion, CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.examples import Example
from nextstate.sim.layouts import ModelAnswer, PromptLayout, UnreadableAnswer, layout_for
from nextstate.sim.look_ups import Sources, queries_in, with_look_up
from nextstate.sim.prompt import Briefing, Exchange, Prompt, Renderer

_RETRY_ROOM = 200
_TRIES_TO_FIT = 4
T = TypeVar("T")


@dataclass
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    look_ups: int = 0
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


class History(NamedTuple):
    exchanges: tuple[Exchange, ...] = ()
    first_turn: int = 0
    """The turns before this one no longer fit in the prompt."""


class _PromptSetup(NamedTuple):
    renderer: Renderer
    system_prompt: str
    max_tokens: int
    """The most tokens that an answer may take."""


@dataclass
class ModelPredictor:
    """Renders the prompts of one episode, and asks the world model."""

    model: WorldModel
    plain: bool
    briefing: Callable[[], Briefing]
    examples: Callable[[Action, Question, bool], Sequence[Example]]
    search_recordings: Callable[[str], Sequence[Example]]
    seed: int
    usage: Usage
    _setup: _PromptSetup | None = field(default=None, init=False)
    _episode_id: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @property
    def has_plain_prompt(self) -> bool:
        """Whether the prompt leaves out known facts and examples. The state may still answer and check replies."""
        return self.plain or not self.model.preset.knows_facts

    async def _prompt_setup(self) -> _PromptSetup:
        if self._setup is None:
            preset = self.model.preset
            context = preset.context or await self.model.chat.context_length() or ASSUMED_CONTEXT
            budget = min(context - room_for_answer(preset, context) - _RETRY_ROOM, preset.prompt_budget or context)
            self._setup = self._setup_within(budget, preset.max_tokens)
        return self._setup

    def _setup_within(self, budget: int, max_tokens: int) -> _PromptSetup:
        spare = budget // 6 if self.looks_things_up else 0
        renderer = Renderer(
            layout_for(self.model.preset, plain=self.plain), self.model.chat.count_tokens, budget, spare
        )
        # A grounded turn brings its own examples, so fewer are needed up front.
        share = self.model.preset.demonstrations / (1 if self.has_plain_prompt else 8)
        return _PromptSetup(renderer, renderer.system(self.briefing(), demonstrations_share=share), max_tokens)

    async def render(self, history: History, action: Action, question: Question) -> Prompt:
        setup = await self._prompt_setup()
        wants_edits = question.base is not None and self.model.preset.layout == "compact"
        examples = [] if self.has_plain_prompt else self.examples(action, question, wants_edits)
        if not self.looks_things_up:
            question = replace(question, code=())
        return setup.renderer.render(setup.system_prompt, *history, action, question, examples)

    @property
    def looks_things_up(self) -> bool:
        return self.writes_parts and self.model.preset.look_ups > 0

    @property
    def writes_parts(self) -> bool:
        """Whether the model can be asked for a part of a reply. One that was trained on whole replies cannot."""
        return not self.has_plain_prompt and self.model.preset.layout == "compact"

    async def imagine(
        self, tracker: Tracker, history: History, action: Action, question: Question
    ) -> tuple[Observation, Prompt, Thought]:
        """Asks the model for a whole reply."""

        def checked(answer: ModelAnswer) -> Observation:
            observation = tracker.observation(action, answer.value, is_error=answer.is_error)
            if not self.plain:
                observation = tracker.grounded(action, observation)
                if question.is_checked and (reason := tracker.validate_reply(action, observation)) is not None:
                    raise Rejected(reason)
            return observation

        return await self._ask_within_context(tracker, history, action, question, checked)

    async def imagine_part(
        self, tracker: Tracker, history: History, action: Action, question: Question
    ) -> tuple[Tracker, Prompt, Thought]:
        """Asks the model for a part of a reply, and returns the tracker that knows it."""
        assert isinstance(tracker, AsksForParts)

        def checked(answer: ModelAnswer) -> Tracker:
            try:
                return tracker.with_part(action, answer.value, is_error=bool(answer.is_error))
            except BadPart as error:
                raise Rejected(str(error)) from error

        return await self._ask_within_context(tracker, history, action, question, checked)

    async def _ask_within_context(
        self,
        tracker: Tracker,
        history: History,
        action: Action,
        question: Question,
        checked: Callable[[ModelAnswer], T],
    ) -> tuple[T, Prompt, Thought]:
        """If the server's context is smaller than expected, asks again with a shorter prompt."""
        sources = Sources(tracker, self.search_recordings)
        for _ in range(_TRIES_TO_FIT):
            renderer, _system_prompt, max_tokens = await self._prompt_setup()
            prompt = await self.render(history, action, question)
            try:
                result, thought = await self._ask(prompt, sources, question, checked, turn=len(history.exchanges))
                return result, prompt, thought
            except Rejected as rejection:
                raise CheckError(f"The model's answer to {action.name} was rejected: {rejection}.") from None
            except ContextOverflowError as error:
                overflow = error
                sent = sum(renderer.count(message["content"]) for message in prompt.messages)
                self._setup = self._setup_within(max(sent * 2 // 3, 512), max(max_tokens // 2, 256))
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
        self, prompt: Prompt, sources: Sources, question: Question, checked: Callable[[ModelAnswer], T], turn: int
    ) -> tuple[T, Thought]:
        renderer, _, max_tokens = await self._prompt_setup()
        schema = renderer.layout.schema(question)
        if not self.model.preset.caps_lengths:
            schema = without_length_limits(schema)
        most_look_ups = self.model.preset.look_ups if self.looks_things_up else 0
        looked_up: list[Message] = []
        messages_sent = prompt.messages

        async def complete(messages: list[Message], attempt: int) -> Completion:
            """Asks until the model answers. What it has looked up stays between the prompt and any correction."""
            nonlocal messages_sent
            while True:
                messages_sent = [*prompt.messages, *looked_up, *messages[len(prompt.messages) :]]
                may_look_up = attempt == 0 and len(looked_up) < 2 * most_look_ups
                seed = seeded(self.seed, "model", f"{turn}/{attempt}").getrandbits(31)
                allowed = with_look_up(schema) if may_look_up else schema
                temperature = self.model.preset.temperature
                request = Request(messages_sent, max_tokens, seed, temperature, allowed, self._episode_id)
                completion = await self._complete(request)
                if not (may_look_up and (queries := queries_in(completion.text))):
                    return completion
                self.usage.look_ups += 1
                found = sources.answer(queries, renderer.count, renderer.room_to_look_up(messages_sent))
                looked_up.append({"role": "assistant", "content": completion.text})
                looked_up.append({"role": "user", "content": found})

        def accept(completion: Completion) -> tuple[T, Thought]:
            result = checked(self._read(renderer.layout, completion.text, question))
            return result, Thought(messages_sent, completion.reasoning, completion.text)

        return await ask_until_accepted(
            prompt.messages, complete=complete, accept=accept, correction=_correction, tries=1 if self.plain else 2
        )

    def _read(self, layout: PromptLayout, text: str, question: Question) -> ModelAnswer:
        """Parses an answer, and counts it in the usage if it is an edit."""
        try:
            answer = layout.read(text, question)
        except UnreadableAnswer as error:
            if isinstance(error.__cause__, EditError):
                self.usage.edits += 1
            raise Rejected(str(error)) from error
        if answer.is_edit:
            self.usage.edits += 1
            self.usage.edits_applied += 1
        return answer


def _correction(answer: str, reason: str) -> tuple[str, str]:
    return answer[:300], f"That cannot be right: {reason[:300]}. Answer the same call again."
