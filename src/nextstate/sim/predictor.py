"""Answers each action from the state where it can: the model imagines, and the state remembers."""

import copy
import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from nextstate.core.errors import NoModelError, NotResetError, SimulatorError
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Thought, Tool, Trajectory
from nextstate.core.values import compact, failed
from nextstate.domains.base import Episode, Programmed, Question, Tracker
from nextstate.faults.catalogue import describe
from nextstate.models.loading import WorldModel
from nextstate.models.privacy import learn_names_from
from nextstate.sim.columns import without_columns
from nextstate.sim.index import Example
from nextstate.sim.model_predictor import ModelPrediction, ModelPredictor, Usage
from nextstate.sim.prompt import Briefing, Exchange, Prompt
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.traces.secrets import scrub_value

_EXAMPLES = 3


class Predictor:
    def __init__(
        self, world: World, scenario: Scenario, model: WorldModel | None, plain: bool, python: Path | None
    ) -> None:
        self._world, self._scenario = world, scenario
        self._model, self._plain = model, plain
        self._trackers = world.trackers(scenario, python)
        if model and model.is_remote:
            learn_names_from(world)
        self._conditions: Sequence[Fault] = ()
        self._tracker: Tracker | None = None
        self._imagination: ModelPredictor | None = None
        self._history: tuple[Exchange, ...] = ()
        self._first_turn = 0
        self._imagined: ModelPrediction | None = None
        self._last_prompt: Sequence[Mapping[str, Any]] = ()
        self.thought: Thought | None = None
        """Behind the latest prediction."""
        self.usage = Usage()
        self.failures = 0

    @property
    def tools(self) -> Sequence[Tool]:
        return (self._tracker or self._trackers(Episode(RecordedFacts(self._world.index.facts)))).tools

    async def reset(self, seed: int = 0) -> Observation:
        index = self._world.index
        recorded_facts = RecordedFacts(index.facts, seed, favourite=index.number_of(self._scenario.recording))
        return self._begin(Episode(recorded_facts, self._scenario, seed))

    def follow(self, trajectory: Trajectory, seed: int = 0, *, invent: bool = False) -> None:
        own = self._world.index.number_of(trajectory.id)
        recorded_facts = RecordedFacts(self._world.index.facts, excluded=frozenset(() if own is None else [own]))
        self._begin(Episode(recorded_facts, self._scenario, seed, invent, trajectory.initial_state), own)

    def _begin(self, episode: Episode, without: int | None = None) -> Observation:
        episode = replace(episode, latest_recorded_time=self._world.index.latest_time)
        self._tracker = tracker = self._trackers(episode)
        tracker.set_conditions(self._conditions)
        self._history, self._first_turn, self._imagined, self.failures = (), 0, None, 0
        self._last_prompt = ()
        world, scenario, index = self._world, self._scenario, self._world.index

        def briefing() -> Briefing:
            task = f"{world.domain.task_prompt.read_text(encoding='utf-8')}{world.spec.notes}"
            # A grounded turn is told the facts that bear on it, so only a plain one needs them all.
            shown = (
                without_columns(world.initial_state(scenario), world.hidden_from_prompts(scenario))
                if self._is_bare
                else {}
            )
            rows = (
                f"{name}: {compact(row)}"
                for name, part in shown.items()
                for row in (part if isinstance(part, list) else [part])
            )
            clock = [f"The time is {scenario.clock.isoformat()}."] if scenario.clock else []
            state = "\n".join([tracker.start, *clock, *rows])
            return Briefing(task, tracker.tools, state, index.demonstrations(without), scenario.instruction)

        def examples(action: Action, edits: bool) -> Sequence[Example]:
            return index.similar(action, without, edits=edits, most=_EXAMPLES)

        if self._model:
            self._imagination = ModelPredictor(self._model, self._plain, briefing, examples, episode.seed, self.usage)
        return Observation(tracker.start, source="state")

    def refusal(self, condition: Fault) -> str | None:
        is_unheard = condition.kind == "instruction" and self._model is None
        return "an instruction is for the world model, and there is none. Give one with --model" if is_unheard else None

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        self._conditions = conditions
        if self._tracker:
            self._tracker.set_conditions(conditions)

    def state(self) -> dict[str, Any]:
        return self._running().visible_state()

    @property
    def _is_instructed(self) -> bool:
        return any(condition.kind == "instruction" for condition in self._conditions)

    @property
    def _is_bare(self) -> bool:
        return self._imagination is not None and self._imagination.is_bare

    def known(self, action: Action) -> Observation | None:
        """The reply, where it takes no model."""
        tracker, action = self._running(), self._as_recorded(action)
        return tracker.validate(action) or tracker.recall(action)

    async def rehearse(self, action: Action) -> Prompt:
        """What the model would be sent, for training. The next `commit` goes on as if it had been asked."""
        assert self._imagination
        question = self._question(action, self.known(action) if self._is_instructed else None)
        prompt = await self._imagination.render(self._history, self._first_turn, action, question)
        self._imagined = ModelPrediction(Exchange(action, Observation(""), prompt.material), prompt.first_turn)
        return prompt

    async def step(self, action: Action) -> Observation:
        try:
            observation = await self.predict(action)
        except SimulatorError as error:
            self.failures += 1
            if isinstance(error, NoModelError):
                self._running().commit_unanswered(self._as_recorded(action))
            raise
        # An error made to order says nothing about the state.
        is_staged = self._is_instructed and failed(observation)
        self.commit(action, replace(observation, source="fault") if is_staged else observation)
        return observation

    async def predict(self, action: Action) -> Observation:
        tracker, action = self._running(), self._as_recorded(action)
        self.thought = None
        if not self._plain and (refused := tracker.validate(action)):
            return refused
        if (known := None if self._plain else tracker.recall(action)) and not self._is_instructed:
            return known
        if self._model is None or self._imagination is None:
            raise self._unanswered(action, "there is no model")
        if self._model.is_default and not (self._plain or self._is_instructed or tracker.may_invent(action)):
            raise self._unanswered(action, "the default model is too weak to be trusted with it")
        question = self._question(action, known)
        self._imagined = await self._imagination.imagine(tracker, self._history, self._first_turn, action, question)
        if thought := self._imagined.thought:
            same = itertools.takewhile(bool, map(operator.eq, thought.prompt, self._last_prompt))
            self.thought = replace(thought, prompt=thought.prompt[(count := len([*same])) :], repeated=count)
            self._last_prompt = thought.prompt
        return self._imagined.exchange.observation

    def _unanswered(self, action: Action, why_no_model: str) -> NoModelError:
        tracker = self._running()
        cause = f"Neither the state nor a recording determines the reply to {action.name}"
        remedy = "Name a model with --model, or add logs."
        if isinstance(tracker, Programmed):
            remedy = "Get the world's program written with `nextstate author`, or name a model with --model."
            if reason := tracker.why_unanswered(action):
                cause = f"The program does not answer {action.name}: {reason}. No recording does"
        return NoModelError(f"{cause}, and {why_no_model}. {remedy}")

    def _question(self, action: Action, known: Observation | None) -> Question:
        question = Question() if self._is_bare else self._running().question(action)
        orders = [describe(condition, self._world.spec.domain) for condition in self._conditions]
        if not self._is_instructed:
            return replace(question, orders=orders)
        # An instruction may well ask for a shape or a failure that the recordings never showed.
        usual = [f"Without the instruction, the reply would be: {known.text}"] if known and not self._is_bare else []
        return Question(facts=[*usual, *question.facts], orders=orders, is_checked=False)

    def commit(self, action: Action, observation: Observation) -> None:
        tracker, action = self._running(), self._as_recorded(action)
        exchange = Exchange(action, observation)
        tracker.commit(action, observation)
        if self._imagined and self._imagined.exchange.action == action:
            exchange, self._first_turn = (
                exchange._replace(material=self._imagined.exchange.material),
                self._imagined.first_turn,
            )
        self._history, self._imagined = (*self._history, exchange), None

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked._tracker = self._running().fork()
        return forked

    async def close(self) -> None:
        self._tracker = self._imagination = None

    def _running(self) -> Tracker:
        if self._tracker is None:
            raise NotResetError
        return self._tracker

    def _as_recorded(self, action: Action) -> Action:
        """An agent sends the real key, where the recordings have its placeholder."""
        known = self._world.index.placeholders
        return replace(action, arguments=scrub_value(action.arguments, known)) if known else action
