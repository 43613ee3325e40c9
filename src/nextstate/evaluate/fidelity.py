"""Predicts each real turn from the turns before it, and counts how often that is exact."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field

from nextstate.core.errors import NoModelError, SimulatorError
from nextstate.core.types import Json, Observation, Thought, Trajectory, Turn
from nextstate.core.values import same_reply
from nextstate.evaluate.replay import PlainReplay
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.sim.simulator import Simulator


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
    def exact(self) -> bool:
        return self.predicted is not None and same_reply(self.predicted.text, self.turn.observation.text)


def as_entry(run: Trajectory, outcomes: Iterable[TurnResult]) -> dict[str, Json]:
    """A trajectory's line in a run: each turn's `real` reply, and the predicted `observation` where it was scored."""
    steps: list[dict[str, Json]] = [{"action": asdict(t.action), "real": asdict(t.observation)} for t in run.turns]
    for one in outcomes:
        failure = None if isinstance(one.failure, NoModelError | None) else str(one.failure)
        predicted, thought = (asdict(part) if part else None for part in (one.predicted, one.thought))
        steps[one.position] |= {"observation": predicted, "exact": one.exact, "failure": failure, "thought": thought}
    return {"id": run.id, "domain": run.domain, "task": run.task, "start": run.initial_state, "steps": steps}


def outcomes_in(entry: Json, run: Trajectory) -> Iterator[TurnResult]:
    for at, step in enumerate(entry["steps"]):
        if "exact" in step:
            predicted = Observation(**step["observation"]) if step["observation"] else None
            yield TurnResult(run, at, predicted, SimulatorError(step["failure"]) if step["failure"] else None)


@dataclass
class Fidelity:
    baseline: PlainReplay
    total: FidelityCounts = field(default_factory=FidelityCounts)
    replay: FidelityCounts = field(default_factory=FidelityCounts)
    by_source: dict[str, FidelityCounts] = field(default_factory=lambda: defaultdict(FidelityCounts))
    by_tool: dict[str, FidelityCounts] = field(default_factory=lambda: defaultdict(FidelityCounts))
    failures: Counter[str] = field(default_factory=Counter)
    """The message of each failure, other than having no model."""
    invalid: set[str] = field(default_factory=set)
    scorecard: Scorecard = field(default_factory=Scorecard)

    def add(self, outcome: TurnResult) -> None:
        turn, predicted = outcome.turn, outcome.predicted
        tallies = [self.total, self.by_tool[turn.action.name]] + (
            [self.by_source[predicted.source]] if predicted else []
        )
        for counts in tallies:
            counts.add(answered=predicted is not None, exact=outcome.exact)
        replayed = self.baseline.reply(turn.action, without=outcome.trajectory.id)
        self.replay.add(
            answered=bool(replayed), exact=bool(replayed and same_reply(replayed.text, turn.observation.text))
        )
        predictions = {"simulator": predicted, "plain replay": replayed}
        self.scorecard.add(ScoredTurn(outcome.trajectory, outcome.position), outcome.trajectory.id, predictions)
        if outcome.failure and not isinstance(outcome.failure, NoModelError):
            self.failures[str(outcome.failure)] += 1
            self.invalid.add(outcome.trajectory.id)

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
    """When `free_running`, the simulator goes on from its own replies, and from the real one where it has none."""
    waiting = iter(trajectories)

    async def work() -> None:
        simulator = make()
        for trajectory in waiting:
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
            finished(trajectory)

    await asyncio.gather(*(work() for _ in range(concurrency)))
