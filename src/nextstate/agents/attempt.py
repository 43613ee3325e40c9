"""Lets an agent play one scenario, and judges the episode."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nextstate.agents.changes import Changes, changes_between
from nextstate.agents.loop import Agent, Limits, Rollout, Stop, run_agent
from nextstate.agents.user import simulated_user
from nextstate.agents.verifier import Verdict, verify
from nextstate.core.scenario import Scenario, Verifier
from nextstate.core.types import Step, Utterance
from nextstate.core.values import parse_or_text
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import WorldModel

AgentFactory = Callable[[str, int], Agent]
"""Makes an agent for a task and a seed."""

_ADMISSION = re.compile(
    r"\b(I|we)\b[^.]{0,20}?\b(can|could|did|was|were|have|am)(not| not|n?['\u2019]t)\b"
    r"|\b(could|did|was|were|has|have)( not|n['\u2019]t) (be|been|go|work|succeed|complete|finish|possible|able)"
    r"|\b(unable|unfortunately|failed|gave up|unsuccessful|not sure|timed out|went wrong)\b"
    r"|(?<!no )\berror\b|^could ?n",
    re.I | re.M,
)


@dataclass(frozen=True)
class Attempt:
    rollout: Rollout
    steps: Sequence[Step]
    fired: frozenset[int]
    verdict: Verdict
    changes: Changes = field(default_factory=dict)

    @property
    def is_invalid(self) -> bool:
        """The simulator failed, so the episode says nothing about the agent."""
        is_undecided = bool(self.verdict.undecided) and not self.verdict.problems
        return self.rollout.stop == Stop.SIMULATOR_FAILED or is_undecided

    @property
    def succeeded(self) -> bool:
        return self.verdict.passed and self.rollout.has_finished

    @property
    def score(self) -> float:
        """Item F1 where the answer is a table, and otherwise 1 for success."""
        table = self.verdict.table
        return table.item_f1 if table else float(self.succeeded)

    @property
    def claimed_success(self) -> bool:
        if self.rollout.stop != Stop.ANSWERED:
            return False
        trajectory = self.rollout.trajectory
        closing = itertools.takewhile(lambda line: line.turn == len(trajectory.turns), trajectory.talk[::-1])
        return _claims_success([line for line in closing if line.role == "assistant"])

    @property
    def reasons(self) -> list[str]:
        """Why the episode did not succeed."""
        stop = [] if self.rollout.has_finished else [self.rollout.failure or self.rollout.stop.value]
        return [*stop, *self.verdict.reasons]


def _claims_success(latest_first: Sequence[Utterance]) -> bool:
    """An answer of true or false, or with a `success` key, decides. Otherwise, only an admitted failure is no claim."""
    answer = latest_first[0].text.strip() if latest_first else ""
    for text in (answer, answer.rpartition("\n")[2]):
        match parse_or_text(text):
            case bool(claim) | {"success": bool(claim)}:
                return claim
    return not any(_ADMISSION.search(line.text) for line in latest_first)


def judge(environment: WithFaults, verifier: Verifier, answer: str) -> Verdict:
    """Returns the environment's own verdict if it checks itself, and otherwise the verifier's."""
    problems = environment.problems()
    if problems is not None:
        return Verdict(tuple(problems))
    return verify(verifier, environment.steps, environment.state(), answer)


async def attempt(
    environment: WithFaults,
    scenario: Scenario,
    agents: AgentFactory,
    seed: int,
    limits: Limits,
    user_model: WorldModel | None = None,
) -> Attempt:
    """Plays one episode, judges it, and closes the environment."""
    try:
        start = await environment.reset(seed)
        user = simulated_user(scenario.user, user_model, seed)
        start_state = environment.state()
        rollout = await run_agent(environment, start, agents(scenario.task, seed), seed, limits, scenario.task, user)
        verdict = judge(environment, scenario.verify or Verifier(), rollout.answer)
        changes = changes_between(start_state, environment.state())
        return Attempt(rollout, environment.steps, frozenset(environment.fired), verdict, changes)
    finally:
        await environment.close()
