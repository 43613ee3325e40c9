"""A run of exploring: steered episodes, then fresh sequences that measure the world, and then the cleaning up."""

import asyncio
import contextlib
import secrets
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, NextstateError
from nextstate.core.types import Origin, Trajectory, Turn
from nextstate.core.values import digest, seeded
from nextstate.domains.mcp.checker import CheckedTurn
from nextstate.explore.comparison import Comparison
from nextstate.explore.feedback import Feedback
from nextstate.explore.guard import Guard, OutOfCalls, Policy, Refused
from nextstate.explore.made_up import Inventor
from nextstate.explore.paths import Paths
from nextstate.explore.recordings import EXPLORED, NOT_RESET, explored_in, set_aside
from nextstate.explore.records import Call
from nextstate.explore.replies import Reply, read_reply
from nextstate.explore.sequences import Experience, Explorer
from nextstate.explore.survey import call_key
from nextstate.explore.tally import OUTCOME_OF_VERDICT, Outcome, ToolTally
from nextstate.http.inference import with_response_forms
from nextstate.real.http import HttpEnvironment
from nextstate.real.mcp import McpEnvironment
from nextstate.sim.world import World
from nextstate.traces.formats.cassettes import McpSession
from nextstate.traces.secrets import scrub, scrub_value

FRESH_SHARE = 0.2
_SURVEY_SHARE = 0.2
_SHORTEST_EPISODE, _LONGEST_EPISODE, _CALLS_FOR_EACH_TOOL = 30, 100, 3
_MOST_IDLE_SEQUENCES, _TURNS_BETWEEN_SAVES, _CALLS_IN_A_SEQUENCE = 200, 50, 6
_SECONDS_TO_RESET = 600


@dataclass
class Result:
    calls: int = 0
    episodes: int = 0
    tallies: dict[str, ToolTally] = field(default_factory=lambda: defaultdict(ToolTally))
    fresh: list[tuple[int, Outcome]] = field(default_factory=list)
    """The outcome of each call that was not steered, with the number of its sequence."""
    differences: list[Turn] = field(default_factory=list)
    checked: dict[str, list[CheckedTurn]] = field(default_factory=lambda: defaultdict(list))
    """Every call beside the world's reply, by the id of its episode."""
    left_behind: list[str] = field(default_factory=list)
    mark: str = ""
    """What every made-up name holds, if the system was written to and not reset."""
    needing_writes: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> Counter[Outcome]:
        """A call that the system turned away counts as unanswered."""
        counts: Counter[Outcome] = sum((tally.outcomes for tally in self.tallies.values()), Counter())
        counts["unanswered"] += self.calls - counts.total()
        return counts


class Exploration:
    def __init__(
        self,
        environment: Environment,
        policy: Policy,
        folder: Path,
        world: World | None,
        *,
        reset: Callable[[], None] | None = None,
        seed: int = 0,
    ) -> None:
        """Episodes are set aside in `folder` as they happen. `reset` puts the real system back to its start."""
        self._environment = environment
        self._policy = policy = replace(policy, is_resettable=reset is not None)
        self._folder = folder
        self._world = world
        self._reset = reset
        self._earlier = explored_in(folder, world)
        # The mark does not follow from the seed, since what an earlier run left behind is not this run's to change.
        mark = secrets.choice("abcdef") + secrets.token_hex(3) if policy.writes and not reset else ""
        self._guard = Guard(environment, policy, mark)
        self.result = Result(mark=mark)
        # A later run with the same seed has to make other calls, or it would teach and measure nothing.
        inventor = Inventor(seeded(seed, "explore", len(self._earlier)), mark)
        self._experience = Experience(inventor, Paths(inventor, policy.hints), Feedback(), self.result.tallies)
        self._name = digest(seed, [run.id for run in self._earlier], mark)[:12]
        self._episode = Trajectory(())
        self._turns: list[Turn] = []
        self._explorer: Explorer | None = None
        self._comparison: Comparison | None = None
        self._sequences = 0
        self._is_measuring = False

    async def run(self, learn: Callable[[], World]) -> None:
        """`learn` returns the world as it is with the episodes that were set aside."""
        budget = self._policy.calls
        try:
            await self._spend(budget - int(budget * FRESH_SHARE), is_steered=True)
            self._save()
            if self._guard.calls and self._calls_left(budget) > 0:
                await self._learn(learn)
                await self._spend(budget, is_steered=False)
            await self._clean_up()
        finally:
            self._save()
            self.result.calls = self._guard.calls
            if self._explorer and not self._reset:
                self.result.left_behind = [f"{record.kind} {record.key}" for record in self._explorer.left_behind()]
            await self._guard.close()
        if self._reset and self._policy.writes:
            await asyncio.to_thread(self._reset)

    async def _learn(self, learn: Callable[[], World]) -> None:
        try:
            self._world = learn()
            if self._reset:
                self._explorer = None
            else:
                self._comparison = Comparison(self._world, self._scrubbed().turns, knows_the_start=self._is_as_at_start)
        except Exception:
            await self._clean_up()
            raise

    async def _clean_up(self) -> None:
        if self._explorer and not self._reset:
            with contextlib.suppress(OutOfCalls):
                await self._explorer.clean_up()

    @property
    def _is_as_at_start(self) -> bool:
        """False if an earlier run changed the system, so that the recordings show a start which is gone."""
        return self._reset is not None or all(run.origin.place != NOT_RESET for run in self._earlier)

    def _calls_left(self, limit: int) -> int:
        left = limit - self._guard.calls
        if self._explorer and self.result.mark:
            left -= self._explorer.calls_to_clean_up() + min(_CALLS_IN_A_SEQUENCE, limit // 20)
        return left

    async def _spend(self, limit: int, *, is_steered: bool) -> None:
        idle = 0
        with contextlib.suppress(OutOfCalls):
            while self._calls_left(limit) > 0 and idle < _MOST_IDLE_SEQUENCES:
                if self._explorer is None or (self._reset and len(self._turns) >= self._episode_length):
                    self._explorer = await self._begin_episode()
                    await self._explorer.read_start()
                    if self.result.episodes == 1:
                        await self._explorer.survey(int(self._policy.calls * _SURVEY_SHARE), self._reads_at_start())
                before = self._guard.calls
                self._sequences += 1
                self._explorer.is_steered = is_steered
                self._is_measuring = not is_steered
                try:
                    await self._explorer.run_sequence()
                finally:
                    self._is_measuring = False
                idle = idle + 1 if self._guard.calls == before else 0

    def _reads_at_start(self) -> set[str]:
        """Returns the calls that the world's recordings made before their first write."""
        if self._world is None or not self._is_as_at_start:
            return set()
        keys = set()
        for run in self._world.recordings():
            for turn in run.turns:
                if self._world.spec.effect_of(turn.action) != "read":
                    break
                keys.add(call_key(turn.action.name, turn.action.arguments))
        return keys

    @property
    def _episode_length(self) -> int:
        return max(_SHORTEST_EPISODE, min(_LONGEST_EPISODE, _CALLS_FOR_EACH_TOOL * len(self._episode.tools)))

    async def _begin_episode(self) -> Explorer:
        self._save()
        self._turns = []
        await self._guard.close()
        if self._reset:
            await asyncio.to_thread(self._reset)
        await self._guard.start()
        listed = [profile for profile in self._guard.profiles.values() if self._policy.lists(profile)]
        self._require_operations()
        self.result.needing_writes = [profile.name for profile in listed if not self._policy.permits(profile)]
        self.result.episodes += 1
        name = f"explore-{self._name}-{self.result.episodes:04d}"
        origin = Origin(place=NOT_RESET if self.result.mark else "", format=EXPLORED)
        # All episodes open alike, so each needs a task's name of its own to be sealed apart from the others.
        self._episode = Trajectory(
            (), name, task_id=name, tools=tuple(profile.tool for profile in listed), origin=origin
        )
        if isinstance(self._environment, McpEnvironment):
            session = McpSession()
            await self._environment.describe(session)
            server = session.trajectory().servers[""] | {"tools": [profile.name for profile in listed]}
            self._episode = replace(self._episode, servers={"": server})
        if self._world:
            self._comparison = Comparison(self._world, knows_the_start=self._is_as_at_start)
        return Explorer(self._guard, self._policy, self._experience, self._send)

    def _require_operations(self) -> None:
        profiles = self._guard.profiles.values()
        for pattern in (*self._policy.allow, *self._policy.deny):
            if not any(profile.matches([pattern]) for profile in profiles):
                raise InputError(
                    f'No operation matches "{pattern}". Give a name, or "METHOD /path", with * for any text.'
                )
        if not any(map(self._policy.lists, profiles)):
            raise InputError("There is no operation to explore. Check --allow and --deny.")
        if not any(map(self._policy.permits, profiles)):
            raise InputError("No operation is declared read-only, so none was called. On a test system, give --writes.")

    async def _send(self, call: Call) -> Reply | None:
        tally = self.result.tallies[call.profile.name]
        try:
            observation = await self._guard.step(call.action)
        except Refused as refusal:
            tally.held_back += 1
            tally.why_held_back = str(refusal)
            return None
        if observation is None:
            return None
        self._turns.append(Turn(call.action, observation))
        if len(self._turns) % _TURNS_BETWEEN_SAVES == 0:
            self._save()
        reply = read_reply(observation, is_http=bool(call.profile.method))
        if reply.is_refusal:
            tally.refusals += 1
        else:
            tally.successes += 1
        outcome = self._compare(self._turns[-1])
        tally.outcomes[outcome] += 1
        tally.by_edge[call.edge][outcome] += 1
        if self._is_measuring:
            self.result.fresh.append((self._sequences, outcome))
        return reply

    def _compare(self, turn: Turn) -> Outcome:
        (scrubbed,) = scrub(Trajectory((turn,))).turns
        if self._comparison is None:
            checked = CheckedTurn(scrubbed, "unknown", reason="there was no world yet")
        else:
            checked = self._comparison.compare(scrubbed)
        self.result.checked[self._episode.id].append(checked)
        outcome = OUTCOME_OF_VERDICT[checked.verdict]
        if outcome == "differed":
            self.result.differences.append(scrubbed)
        return outcome

    def _scrubbed(self) -> Trajectory:
        return scrub(replace(self._episode, turns=tuple(self._turns), servers=scrub_value(self._episode.servers)))

    def _save(self) -> None:
        if not self._turns:
            return
        if isinstance(self._environment, HttpEnvironment) and self._environment.requests:
            tools = with_response_forms(self._episode.tools, self._environment.requests)
            self._episode = replace(self._episode, tools=tuple(tools))
        set_aside(self._folder, self._scrubbed())


def run_reset(command: str) -> None:
    """Runs the user's command in a shell. Its output is not waited for, since it may leave a server running."""
    try:
        done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=2, timeout=_SECONDS_TO_RESET)
    except subprocess.TimeoutExpired:
        raise NextstateError(
            f"--reset took over {_SECONDS_TO_RESET} seconds. Start servers in the background."
        ) from None
    if done.returncode:
        raise NextstateError(f"--reset failed with exit status {done.returncode}, so exploring has stopped.")
