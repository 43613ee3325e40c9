"""Runs the test tasks' calls in each simulator, with no model, and compares its replies with the real ones."""

import asyncio
import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.systems.cache import Cache
from nextstate import Simulator, SimulatorError, World
from nextstate.core.values import same_reply
from nextstate.evaluate.fidelity import PlainReplay
from nextstate.evaluate.lockstep import ComparedStep, lockstep

PROGRAMS = Path(__file__).parent / "programs"
METHODS = {"replay": "lookup baseline", "rules": "learned rules", "program": "program"}


@dataclass
class Score:
    system: str
    variant: str
    method: str
    exact: int = 0
    """Replies that equal the real ones, new ids and times aside."""
    strictly_equal: int = 0
    """The exact replies that are equal with ids and times too."""
    wrong_replies: list[tuple[str, ComparedStep]] = field(default_factory=list)
    """Each with the id of its episode."""
    unanswered_by_tool: Counter[str] = field(default_factory=Counter)
    predicted: float | None = None
    """The exact share that `build` gave for the learned rules."""

    @property
    def wrong(self) -> int:
        return len(self.wrong_replies)

    @property
    def unanswered(self) -> int:
        return self.unanswered_by_tool.total()

    @property
    def calls(self) -> int:
        return self.exact + self.wrong + self.unanswered

    def add(self, episode: str, pair: ComparedStep) -> None:
        if pair.simulated is None:
            self.unanswered_by_tool[pair.action.name] += 1
        elif pair.same:
            self.exact += 1
            if same_reply(pair.real.observation.text, pair.simulated.text):
                self.strictly_equal += 1
        else:
            self.wrong_replies.append((episode, pair))


class ReplayEnvironment:
    """The lookup baseline as an environment, so that it is judged just as the simulators are."""

    tools = ()

    def __init__(self, recordings):
        self._replay = PlainReplay(recordings)

    async def reset(self, seed=0):
        pass

    async def step(self, action):
        reply = self._replay.reply(action)
        if reply is None:
            raise SimulatorError(f"This call of {action.name} was never recorded.")
        return reply

    async def close(self):
        pass


async def score_method(cache: Cache, variant: str, method: str, make_environment) -> Score:
    score = Score(cache.system.name, variant, method)
    # In either variant, an id that is in the real starting state is not new, and so has to be matched exactly.
    known = cache.export()
    for seed, episode in enumerate(cache.runs("test")):
        environment = make_environment()
        try:
            await environment.reset(seed)
            async for pair in lockstep(environment, episode.turns, known):
                score.add(episode.id, pair)
        finally:
            await environment.close()
    return score


async def measure(cache: Cache, variant: str, with_program: bool) -> list[Score]:
    replay = ReplayEnvironment(cache.training())
    folder = await asyncio.to_thread(cache.world, variant)
    world = World.load(folder)
    scores = [
        await score_method(cache, variant, "replay", lambda: replay),
        await score_method(cache, variant, "rules", lambda: Simulator(world)),
    ]
    scores[-1].predicted = cache.predicted(variant)
    if with_program:
        with programmed_world(cache, variant) as programmed:
            if programmed:
                scores.append(await score_method(cache, variant, "program", lambda: Simulator(programmed)))
    return scores


@contextlib.contextmanager
def programmed_world(cache: Cache, variant: str) -> Iterator[World | None]:
    """Yields a copy of the cached world that has its program, or None if no program was written for it."""
    program = PROGRAMS / f"{cache.system.name}.{variant}.py"
    if not program.exists():
        yield None
        return
    with tempfile.TemporaryDirectory() as temporary:
        copy = shutil.copytree(cache.world(variant), Path(temporary, "world"))
        shutil.copyfile(program, copy / "program.py")
        yield World.load(copy)
