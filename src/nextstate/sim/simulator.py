"""The step of a simulator. `Predictor._run_stages` has its five stages, and `Simulator` adds the scenario's faults."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from nextstate.core.errors import NoModelError, NotResetError, SimulatorError
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Thought, Tool, Trajectory
from nextstate.core.values import compact, failed
from nextstate.domains.base import (
    AsksForParts,
    CodeRun,
    Episode,
    Programmed,
    Question,
    Tracker,
    code_run_for,
    with_code_run,
)
from nextstate.faults.catalogue import describe
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import WorldModel
from nextstate.models.privacy import learn_names_from
from nextstate.sim.columns import without_columns
from nextstate.sim.examples import Example
from nextstate.sim.look_ups import Sources
from nextstate.sim.model_predictor import History, ModelPredictor, Usage
from nextstate.sim.prompt import Briefing, Exchange, Prompt
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.traces.secrets import scrub_value

_EXAMPLES_IN_A_TURN = 3


@dataclass(frozen=True, slots=True)
class Prediction:
    """The reply to an action, with everything that committing it needs.

    To commit a real reply, use `with_observation`, or `Prediction(action, observation)` if nothing was predicted.
    """

    action: Action
    observation: Observation
    """The reply. Its `source` says which stage gave it."""
    code_run: CodeRun | None = None
    """The result of the world's code, so that committing does not run the code again."""
    prompt: Prompt | None = None
    """What was rendered for the model. Its retrieved material stays in the history."""
    thought: Thought | None = None
    """What the model was sent and wrote, without the messages that the last thought also began with."""
    informed: Tracker | None = None
    """The tracker that knows the parts which the model supplied for this reply, such as an invented file."""

    def with_observation(self, observation: Observation) -> Self:
        informed = self.informed if observation == self.observation else None
        return replace(self, observation=observation, informed=informed)


class Predictor:
    """A simulated environment without call faults. It asks the model only for what the state does not determine."""

    def __init__(
        self, world: World, scenario: Scenario, model: WorldModel | None, plain: bool, python: Path | None
    ) -> None:
        self._world = world
        self._scenario = scenario
        self._model = model
        self._plain = plain
        self._trackers = world.trackers(scenario, python)
        if model and model.is_remote:
            learn_names_from(world)
        self._conditions: Sequence[Fault] = ()
        self._tracker: Tracker | None = None
        self._model_predictor: ModelPredictor | None = None
        self._history = History()
        self._logged_messages: Sequence[Mapping[str, Any]] = ()
        """The whole prompt of the last thought that was committed."""
        self.thought: Thought | None = None
        """The thought of the last committed turn, for the log of steps."""
        self.usage = Usage()
        self.failures = 0

    async def step(self, action: Action) -> Observation:
        prediction = await self._run_stages(action, commits=True)
        return prediction.observation

    async def predict(self, action: Action) -> Prediction:
        """Returns what the environment would answer. The episode stays as it is until `commit`."""
        return await self._run_stages(action, commits=False)

    async def _run_stages(self, action: Action, *, commits: bool) -> Prediction:
        """The first stage that is sure gives the reply. In plain mode, the model gives every reply."""
        call = self._with_placeholders(action)
        code_run = code_run_for(self._running_tracker(), call)
        tracker = with_code_run(self._running_tracker(), code_run)
        try:
            # 1. Validate the action.
            reply = None if self._plain else tracker.validate(call)
            is_valid = reply is None

            # 2. Compute the reply from the state, or else 3. recall a recording made in the same state.
            if is_valid and not self._plain:
                reply = tracker.recall(call)

            # 4. Imagine it with the model. An instruction may change a known reply, so it needs the model too.
            if reply is None or (is_valid and self._is_instructed):
                prediction = await self._imagine(tracker, call, known=reply)
            else:
                prediction = Prediction(call, reply)
        except SimulatorError as error:
            if commits:
                self._commit_failure(tracker, call, error)
            raise
        prediction = replace(prediction, action=action, code_run=code_run)

        # 5. Commit what the reply revealed or changed.
        if commits and self._is_instructed and failed(prediction.observation):
            # An error that an instruction asked for is not real, so it must not update the state.
            self.commit(prediction.with_observation(replace(prediction.observation, source="fault")))
        elif commits:
            self.commit(prediction)
        return prediction

    async def _imagine(self, tracker: Tracker, action: Action, known: Observation | None) -> Prediction:
        if self._model is None or self._model_predictor is None:
            raise _no_model_error(tracker, action, "there is no model")
        if self._model.is_default and not (self._plain or self._is_instructed or tracker.may_invent(action)):
            raise _no_model_error(tracker, action, "the default model is too weak to be trusted with it")
        if self._model_predictor.writes_parts and not self._is_instructed:
            if prediction := await self._imagine_parts(self._model_predictor, tracker, action):
                return prediction
        question = self._question(tracker, action, known)
        reply, prompt, thought = await self._model_predictor.imagine(tracker, self._history, action, question)
        return Prediction(action, reply, None, prompt, _without_repeated_messages(thought, self._logged_messages))

    async def _imagine_parts(self, model: ModelPredictor, tracker: Tracker, action: Action) -> Prediction | None:
        """Asks the model only for what code lacks. Returns None if the reply cannot be computed from such parts."""
        while isinstance(tracker, AsksForParts) and (question := tracker.missing_part(action)):
            question = replace(question, orders=self._orders())
            informed, prompt, thought = await model.imagine_part(tracker, self._history, action, question)
            if reply := informed.recall(action):
                # The history holds the whole reply, so it must not hold the request for a part.
                thought = _without_repeated_messages(thought, self._logged_messages)
                return Prediction(action, reply, None, prompt._replace(material=""), thought, informed)
            tracker = informed
        return None

    def _orders(self) -> list[str]:
        return [describe(condition, self._world.spec.fault_domain) for condition in self._conditions]

    def _question(self, tracker: Tracker, action: Action, known: Observation | None) -> Question:
        question = Question() if self._has_plain_prompt else tracker.question(action)
        orders = self._orders()
        if not self._is_instructed:
            return replace(question, orders=orders)
        facts = list(question.facts)
        if known and not self._has_plain_prompt:
            facts.insert(0, f"Without the instruction, the reply would be: {known.text}")
        # An instruction may ask for a shape or a failure that the recordings never showed, so nothing is checked.
        return Question(facts=facts, orders=orders, is_checked=False)

    def commit(self, prediction: Prediction) -> None:
        """Takes the prediction's observation as what happened. The prediction must be for the current state."""
        action = self._with_placeholders(prediction.action)
        tracker = prediction.informed or with_code_run(self._running_tracker(), prediction.code_run)
        tracker.commit(action, prediction.observation)
        self._tracker = tracker
        prompt = prediction.prompt
        exchange = Exchange(action, prediction.observation, prompt.material if prompt else "")
        first_turn = prompt.first_turn if prompt else self._history.first_turn
        self._history = History((*self._history.exchanges, exchange), first_turn)
        self.thought = prediction.thought
        if self.thought:
            self._logged_messages = [*self._logged_messages[: self.thought.repeated], *self.thought.prompt]

    def _commit_failure(self, tracker: Tracker, action: Action, error: SimulatorError) -> None:
        self.failures += 1
        self.thought = None
        if isinstance(error, NoModelError):
            tracker.commit_unanswered(action)
            self._tracker = tracker

    def known(self, action: Action) -> Observation | None:
        """Returns the reply if it takes no model, even in plain mode."""
        tracker = self._running_tracker()
        call = self._with_placeholders(action)
        return tracker.validate(call) or tracker.recall(call)

    async def render(self, action: Action) -> Prompt:
        """Returns what the model would be sent for this action, for training."""
        assert self._model_predictor
        call = self._with_placeholders(action)
        known = self.known(action) if self._is_instructed else None
        question = self._question(self._running_tracker(), call, known)
        return await self._model_predictor.render(self._history, call, question)

    async def reset(self, seed: int = 0) -> Observation:
        index = self._world.index
        recorded_facts = RecordedFacts(index.facts, seed, favourite=index.number_of(self._scenario.recording))
        return self._begin(Episode(recorded_facts, self._scenario, seed))

    def follow(self, trajectory: Trajectory, seed: int = 0, *, invent: bool = False) -> None:
        """Starts an episode for scoring. It never draws on that trajectory, nor picks among recordings."""
        number = self._world.index.number_of(trajectory.id)
        excluded = frozenset(() if number is None else [number])
        recorded_facts = RecordedFacts(self._world.index.facts, excluded=excluded)
        self._begin(Episode(recorded_facts, self._scenario, seed, invent, trajectory.initial_state), number)

    def _begin(self, episode: Episode, excluded_recording: int | None = None) -> Observation:
        index = self._world.index
        tracker = self._trackers(replace(episode, latest_recorded_time=index.latest_time))
        tracker.set_conditions(self._conditions)
        self._tracker = tracker
        self._history = History()
        self._logged_messages = ()
        self.failures = 0

        def briefing() -> Briefing:
            briefing = self._briefing(tracker, excluded_recording)
            if self._model_predictor and self._model_predictor.looks_things_up:
                return replace(briefing, sources=Sources(tracker, search).guide())
            return briefing

        def examples(action: Action, question: Question, edits: bool) -> Sequence[Example]:
            return index.similar(action, question, excluded_recording, edits=edits)[:_EXAMPLES_IN_A_TURN]

        def search(words: str) -> Sequence[Example]:
            return index.search(words, excluded_recording)

        if self._model:
            self._model_predictor = ModelPredictor(
                self._model, self._plain, briefing, examples, search, episode.seed, self.usage
            )
        return Observation(tracker.start, source="state")

    def _briefing(self, tracker: Tracker, excluded_recording: int | None) -> Briefing:
        world, scenario = self._world, self._scenario
        task = world.domain.task_prompt.read_text(encoding="utf-8") + world.spec.notes
        lines = [tracker.start]
        if scenario.clock:
            lines.append(f"The time is {scenario.clock.isoformat()}.")
        # A grounded turn is told the facts that bear on it, so only a plain prompt needs the whole state.
        if self._has_plain_prompt:
            state = without_columns(world.initial_state(scenario), world.hidden_from_prompts(scenario))
            for name, table in state.items():
                rows = table if isinstance(table, list) else [table]
                lines += [f"{name}: {compact(row)}" for row in rows]
        demonstrations = world.index.demonstrations(excluded_recording)
        return Briefing(task, tracker.tools, "\n".join(lines), demonstrations, scenario.instruction)

    @property
    def tools(self) -> Sequence[Tool]:
        tracker = self._tracker or self._trackers(Episode(RecordedFacts(self._world.index.facts)))
        return tracker.tools

    def refusal(self, condition: Fault) -> str | None:
        if condition.kind == "instruction" and self._model is None:
            return "an instruction is for the world model, and there is none. Give one with --model"
        return None

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        self._conditions = conditions
        if self._tracker:
            self._tracker.set_conditions(conditions)

    def state(self) -> dict[str, Any]:
        return self._running_tracker().visible_state()

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked._tracker = self._running_tracker().fork()
        return forked

    async def close(self) -> None:
        self._tracker = self._model_predictor = None

    @property
    def _is_instructed(self) -> bool:
        return any(condition.kind == "instruction" for condition in self._conditions)

    @property
    def _has_plain_prompt(self) -> bool:
        return self._model_predictor is not None and self._model_predictor.has_plain_prompt

    def _running_tracker(self) -> Tracker:
        if self._tracker is None:
            raise NotResetError
        return self._tracker

    def _with_placeholders(self, action: Action) -> Action:
        """Replaces the secrets that an agent sends by the placeholders that the recordings have for them."""
        placeholders = self._world.index.placeholders
        return replace(action, arguments=scrub_value(action.arguments, placeholders)) if placeholders else action


def _no_model_error(tracker: Tracker, action: Action, why_no_model: str) -> NoModelError:
    cause = f"{NoModelError.GENERAL_CAUSE} to {action.name}"
    remedy = "Name a model with --model, or add logs."
    if isinstance(tracker, Programmed):
        remedy = "Have the world's program written or extended with `nextstate author`, or name a model with --model."
        if reason := tracker.why_unanswered(action):
            cause = f"{reason}. No recording answers it"
    return NoModelError(f"{cause}, and {why_no_model}. {remedy}")


def _without_repeated_messages(thought: Thought, earlier: Sequence[Mapping[str, Any]]) -> Thought:
    """A prompt mostly repeats the one before it, so a log keeps only the new messages."""
    repeated = 0
    for message, earlier_message in zip(thought.prompt, earlier, strict=False):
        if message != earlier_message:
            break
        repeated += 1
    return replace(thought, prompt=thought.prompt[repeated:], repeated=repeated)


class Simulator(WithFaults):
    """An environment made of a world, a scenario and a world model.

    With no model, a step that needs one raises `NoModelError`. With `plain`, the model writes every
    observation from the prompt and the history alone. `python` names a file of tools written in Python.
    `predict` and `commit` work beneath the faults.
    """

    def __init__(
        self,
        world: World,
        scenario: Scenario | None = None,
        *,
        model: WorldModel | None = None,
        plain: bool = False,
        python: str | Path | None = None,
    ) -> None:
        self.scenario = scenario or Scenario()
        self._predictor = Predictor(world, self.scenario, model, plain, Path(python) if python else None)
        self._uncommitted: Prediction | None = None
        """`predict` gives its caller only the observation, so the whole prediction is kept here for `commit`."""
        super().__init__(self._predictor, self.scenario.faults, like=world)

    @property
    def failures(self) -> int:
        """How many steps of this episode raised. An episode with any is invalid."""
        return self._predictor.failures

    @property
    def usage(self) -> Usage:
        return self._predictor.usage

    @property
    def thought(self) -> Thought | None:
        return self._uncommitted.thought if self._uncommitted else self._predictor.thought

    async def reset(self, seed: int = 0) -> Observation:
        self._uncommitted = None
        return await super().reset(seed)

    async def step(self, action: Action) -> Observation:
        self._uncommitted = None
        return await super().step(action)

    def follow(self, trajectory: Trajectory, seed: int = 0, *, invent: bool = False) -> None:
        """Starts an episode for scoring. It never draws on that trajectory, nor picks among recordings."""
        self._uncommitted = None
        self._predictor.follow(trajectory, seed, invent=invent)

    async def predict(self, action: Action) -> Observation:
        """Returns what the environment would answer. The episode stays as it is."""
        self._uncommitted = await self._predictor.predict(action)
        return self._uncommitted.observation

    def commit(self, action: Action, observation: Observation) -> None:
        """Takes the observation, predicted or real, as what happened."""
        if self._uncommitted and self._uncommitted.action == action:
            self._predictor.commit(self._uncommitted.with_observation(observation))
        else:
            self._predictor.commit(Prediction(action, observation))
        self._uncommitted = None

    def fork(self) -> Self:
        predictor = self._predictor.fork()
        forked = self._copy_around(predictor)
        forked._predictor = predictor
        return forked
