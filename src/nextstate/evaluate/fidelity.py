"""Predicts each real turn from the turns before it, and counts how often that is exact."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field

from nextstate.core.errors import NoModelError, SimulatorError
from nextstate.core.parallel import map_concurrently
from nextstate.core.types import Action, Json, Observation, Thought, Trajectory, Turn
from nextstate.core.values import canonical, same_reply
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.sim.simulator import Simulator


class PlainReplay:
    """The baseline, which looks up a recorded reply by tool and arguments, and has no notion of state."""

    def __init__(self, trajectories: Iterable[Trajectory]) -> None:
        # Each call keeps a reply from two recordings, so that one is left when the other is being scored.
        self._replies: dict[tuple[str, str], dict[str, Observation]] = defaultdict(dict)
        for trajectory in trajectories:
            for turn in trajectory.turns:
                replies = self._replies[turn.action.name, canonical(turn.action.arguments)]
                if len(replies) < 2:
                    replies.setdefault(trajectory.id, turn.observation)

    def reply(self, action: Action, without: str | None = None) -> Observation | None:
        replies = self._replies.get((action.name, canonical(action.arguments)), {})
        return next((reply for run_id, reply in replies.items() if run_id != without), None)


@dataclass
class FidelityCounts:
    turns: int = 0
    answered: int = 0
    exact: int = 0

    def add(self, *, answered: bool, exact: bool) -> None:
        self.turns += 1
        self.answered += answered
        self.exact += exact


@dataclass(frozen=True)
class TurnResult:
    trajectory: Trajectory
    position: int
    predicted: Observation | None
    failure: SimulatorError | None = None
    thought: Thought | None = None

    @property
    def turn(self) -> Turn:
        return self.trajectory.turns[self.position]

    @property
    def has_failed(self) -> bool:
        """Having no model to ask leaves a turn unanswered, but is not a failure."""
        return self.failure is not None and not isinstance(self.failure, NoModelError)

    @property
    def exact(self) -> bool:
        return self.predicted is not None and same_reply(self.predicted.text, self.turn.observation.text)


def as_entry(run: Trajectory, results: Iterable[TurnResult]) -> dict[str, Json]:
    """Returns the line that a run stores. Each step has the `real` reply, and a scored one the predicted reply too."""
    steps: list[dict[str, Json]] = [
        {"action": asdict(turn.action), "real": asdict(turn.observation)} for turn in run.turns
    ]
    for result in results:
        steps[result.position] |= {
            "observation": asdict(result.predicted) if result.predicted else None,
            "exact": result.exact,
            "failure": str(result.failure) if result.has_failed else None,
            "reason": str(result.failure or ""),
            "thought": asdict(result.thought) if result.thought else None,
        }
    return {"id": run.id, "domain": run.domain, "task": run.task, "start": run.initial_state, "steps": steps}


def turn_results_in(entry: Json, run: Trajectory) -> Iterator[TurnResult]:
    """Reads back the results that `as_entry` stored."""
    for position, step in enumerate(entry["steps"]):
        if "exact" in step:
            predicted = Observation(**step["observation"]) if step["observation"] else None
            yield TurnResult(run, position, predicted, SimulatorError(step["failure"]) if step["failure"] else None)


@dataclass
class Fidelity:
    baseline: PlainReplay
    total: FidelityCounts = field(default_factory=FidelityCounts)
    replay: FidelityCounts = field(default_factory=FidelityCounts)
    by_source: dict[str, FidelityCounts] = field(default_factory=lambda: defaultdict(FidelityCounts))
    by_tool: dict[str, FidelityCounts] = field(default_factory=lambda: defaultdict(FidelityCounts))
    failures: Counter[str] = field(default_factory=Counter)
    """How often each error message occurred."""
    invalid: set[str] = field(default_factory=set)
    scorecard: Scorecard = field(default_factory=Scorecard)

    def add(self, result: TurnResult) -> None:
        turn, predicted, run_id = result.turn, result.predicted, result.trajectory.id
        tallies = [self.total, self.by_tool[turn.action.name]]
        if predicted:
            tallies.append(self.by_source[predicted.source])
        for counts in tallies:
            counts.add(answered=predicted is not None, exact=result.exact)
        replayed = self.baseline.reply(turn.action, without=run_id)
        is_replay_exact = replayed is not None and same_reply(replayed.text, turn.observation.text)
        self.replay.add(answered=replayed is not None, exact=is_replay_exact)
        predictions = {"simulator": predicted, "plain replay": replayed}
        self.scorecard.add(ScoredTurn(result.trajectory, result.position), run_id, predictions)
        if result.has_failed:
            self.failures[str(result.failure)] += 1
            self.invalid.add(run_id)

    def summary(self) -> dict[str, Json]:
        return asdict(self.total) | {
            "by_source": {source: asdict(counts) for source, counts in sorted(self.by_source.items())},
            "by_tool": {tool: asdict(counts) for tool, counts in sorted(self.by_tool.items())},
            "replay": asdict(self.replay),
            "scores": self.scorecard.summary(),
            "failed": self.failures.total(),
            "invalid_episodes": len(self.invalid),
        }


async def predict_turns(
    make: Callable[[], Simulator],
    trajectories: Iterable[Trajectory],
    report: Callable[[TurnResult], None],
    *,
    scored: Callable[[Turn], bool] = lambda turn: True,
    free_running: bool = False,
    seed: int = 0,
    concurrency: int = 1,
    invent: bool = False,
    finished: Callable[[Trajectory], None] = lambda trajectory: None,
) -> None:
    """Predicts each turn that `scored` accepts, and passes the result to `report`.

    The simulator continues from the real replies. With `free_running`, it continues from its own where it has one.
    """
    idle_simulators = [make() for _ in range(concurrency)]

    async def predict_trajectory(trajectory: Trajectory) -> None:
        simulator = idle_simulators.pop()
        simulator.follow(trajectory, seed, invent=invent)
        for position, turn in enumerate(trajectory.turns):
            predicted = None
            if scored(turn):
                try:
                    predicted = await simulator.predict(turn.action)
                    report(TurnResult(trajectory, position, predicted, thought=simulator.thought))
                except SimulatorError as error:
                    report(TurnResult(trajectory, position, None, error))
            simulator.commit(turn.action, predicted if free_running and predicted else turn.observation)
        idle_simulators.append(simulator)
        finished(trajectory)

    await map_concurrently(predict_trajectory, trajectories, concurrency)
