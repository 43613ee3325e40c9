"""Records the test tasks on real Gitea, and compares a world's replies with them."""

import asyncio
import json
from collections import Counter
from pathlib import Path

from benchmarks.gitea.operations import OPERATIONS
from benchmarks.gitea.server import Gitea, temporary_gitea
from benchmarks.gitea.starting_state import CREATED
from benchmarks.gitea.tasks import TASKS
from benchmarks.systems.base import record_tasks
from benchmarks.systems.measure import Score
from benchmarks.systems.scripted import FIRST_TEST_SEED
from nextstate import Simulator, Trajectory, World
from nextstate.core.values import parse_or_text, seeded
from nextstate.evaluate.lockstep import ReplyMatcher, lockstep
from nextstate.real.http import HttpEnvironment
from nextstate.traces import store
from nextstate.traces.formats.tools import read_tools_file

EPISODES = 48
KNOWN_TIMES = [CREATED]
"""When the starting state was made. It is not a new time, so a world has to give it exactly."""
_LONGER_THAN_A_CLOCK_STEP = 1.05


class RealGitea(HttpEnvironment):
    """Gitea, back in its starting state at each reset. It waits before a call with the chance `pauses`."""

    def __init__(self, gitea: Gitea, pauses: float = 0):
        tools = [tool for tool in read_tools_file(gitea.specification) if tool.name in OPERATIONS]
        super().__init__(gitea.url, tools, {"Authorization": f"token {gitea.token}"})
        self._gitea = gitea
        self._pauses = pauses

    async def reset(self, seed=0):
        self._gitea.reset()
        self._draw = seeded(seed, "pauses")
        return await super().reset(seed)

    async def step(self, action):
        if self._draw.random() < self._pauses:
            await asyncio.sleep(_LONGER_THAN_A_CLOCK_STEP)
        return await super().step(action)


async def recorded_tasks(cache: Path) -> list[Trajectory]:
    """Returns the test episodes, and records them first if the cache lacks them."""
    folder = cache / "test"
    if not store.parts_of(folder):
        with temporary_gitea() as gitea:
            real = RealGitea(gitea)
            store.append(folder, await record_tasks(lambda: real, TASKS, EPISODES, FIRST_TEST_SEED))
    return [episode for part in store.parts_of(folder) for episode in store.read_part(part)]


def describe(episodes: list[Trajectory]) -> str:
    turns = [turn for episode in episodes for turn in episode.turns]
    operations = {turn.action.name for turn in turns}
    statuses = Counter(json.loads(turn.observation.text)["status"] for turn in turns)
    by_status = ", ".join(f"{status}: {count}" for status, count in sorted(statuses.items()))
    return f"{len(episodes)} episodes, {len(turns)} calls of {len(operations)} operations. By status, {by_status}."


async def score_environment(environment, episodes: list[Trajectory]) -> Score:
    score = Score("gitea", "explored", "world")
    try:
        for seed, episode in enumerate(episodes):
            await environment.reset(seed)
            async for pair in lockstep(environment, episode.turns, KNOWN_TIMES):
                score.add(episode.id, pair)
    finally:
        await environment.close()
    return score


async def score_world(folder: Path, cache: Path) -> Score:
    return await score_environment(Simulator(World.load(folder)), await recorded_tasks(cache))


async def score_gitea_itself(cache: Path, pauses: float) -> Score:
    """Plays the tasks on another installation. Anything short of 100% is a reply that no world could get right."""
    episodes = await recorded_tasks(cache)
    with temporary_gitea() as gitea:
        return await score_environment(RealGitea(gitea, pauses), episodes)


def summary(score: Score) -> str:
    counts = {"exact": score.exact, "wrong": score.wrong, "unanswered": score.unanswered}
    shares = [f"{count} {name} ({count / score.calls:.1%})" for name, count in counts.items()]
    return f"Of {score.calls} calls: {', '.join(shares)}."


def wrong_replies(score: Score) -> str:
    """Replies are long, so this shows only the places where two differ."""
    lines = []
    for episode, pair in score.wrong_replies:
        lines.append(f"{episode}: {pair.action.name} {json.dumps(pair.action.arguments)} ({pair.simulated.source})")
        real, simulated = parse_or_text(pair.real.observation.text), parse_or_text(pair.simulated.text)
        lines.extend(f"  {difference}" for difference in list(_differences(real, simulated, "reply"))[:8])
    counts = [f"{tool} {count}" for tool, count in score.unanswered_by_tool.most_common()]
    lines.append(f"Unanswered: {', '.join(counts) or 'none'}")
    return "\n".join(lines)


def _differences(real, simulated, place: str):
    if isinstance(real, dict) and isinstance(simulated, dict):
        for key in real | simulated:
            yield from _differences(real.get(key, "(absent)"), simulated.get(key, "(absent)"), f"{place}.{key}")
    elif isinstance(real, list) and isinstance(simulated, list):
        if len(real) != len(simulated):
            yield f"{place}: {len(real)} real items, {len(simulated)} simulated"
            return
        for index, (real_item, simulated_item) in enumerate(zip(real, simulated, strict=True)):
            yield from _differences(real_item, simulated_item, f"{place}[{index}]")
    elif not ReplyMatcher(KNOWN_TIMES).same(json.dumps([real]), json.dumps([simulated])):
        yield f"{place}: real {json.dumps(real):.150}, simulated {json.dumps(simulated):.150}"
