"""Chooses the episodes of a stress test: each fault at each call, then a second one on the way to recovery."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field

from nextstate.core.errors import InputError
from nextstate.core.faults import Fault
from nextstate.core.types import Step
from nextstate.core.values import canonical
from nextstate.evaluate.findings import cause_of, findings_in, has_survived, strikes
from nextstate.evaluate.stress import CLEAN, PAIRS, SHRINKING, EpisodeResult, FaultPlacement, Plan, Trial
from nextstate.faults.base import FaultContext
from nextstate.faults.catalogue import kind_of
from nextstate.faults.placement import numbered_calls, possible_placements

EPISODES_FOR_A_SCENARIO = 200
_PLAIN_FAILURES = ("timeout", "unavailable", "rate_limit")
"""An agent recovers from these in the same way, so pairs take only one of them."""
_NOTICED = (*_PLAIN_FAILURES, "lost_reply", "partial_batch", "pagination", "truncated_reply")
"""Faults that an agent can see, and so has to recover from."""

Play = Callable[[str, Sequence[Trial]], Awaitable[list[EpisodeResult]]]
"""Runs some trials, under a heading for the progress report."""


@dataclass
class FaultSearch:
    plan: Plan
    context: FaultContext
    seeds: Sequence[int]
    budget: int | None = None
    outcomes: list[EpisodeResult] = field(default_factory=list)
    untried: Counter[str] = field(default_factory=Counter)
    """For each fault, how many trials were over the budget."""

    def __post_init__(self) -> None:
        fixed = len(self.plan.trials(self.seeds))
        self._limit = self.budget or fixed + EPISODES_FOR_A_SCENARIO * len(self.plan.scenarios)
        if self._limit < fixed:
            raise InputError(
                f"--budget {self._limit} is too small: the clean episodes and those of fixed rules are {fixed}. "
                "Raise it, or lower --seeds."
            )

    async def run(self, play: Play) -> None:
        async def play_within_budget(heading: str, trials: Sequence[Trial]) -> list[EpisodeResult]:
            left = self._limit - len(self.outcomes)
            self.untried.update(trial.fault for trial in trials[left:])
            episodes = await play(heading, trials[:left]) if trials[:left] else []
            self.outcomes += episodes
            return episodes

        await play_within_budget("as the scenarios and rules are written", self.plan.trials(self.seeds))
        singles = await play_within_budget("with one fault at one call", self._single_fault_trials())
        for finding in findings_in(self.outcomes, self.plan):
            await self._shrink(finding.example, play_within_budget)
        await play_within_budget("with two faults", self._two_fault_trials(singles))

    def _rule(self, place: FaultPlacement) -> Fault:
        return self.plan.faults[place.fault][place.rule]

    def _placements(self, steps: Sequence[Step]) -> Iterator[tuple[int, FaultPlacement]]:
        """Yields each way to put a swept rule at one of these steps, with that step's position."""
        for fault, rules in self.plan.faults.items():
            for index, rule in enumerate(rules):
                if rule.sweep:
                    for position, call in possible_placements(rule, steps, self.context):
                        yield position, FaultPlacement(fault, index, steps[position].action.name, call)

    def _episode_of(self, trial: Trial) -> EpisodeResult:
        return next(episode for episode in self.outcomes if episode.trial == trial)

    def _single_fault_trials(self) -> list[Trial]:
        """Returns one trial for each placement, with the first seed whose clean run makes that call.

        The budget may run out, so writes come before reads, and a tool's earlier calls before its later ones.
        """
        ranked: dict[tuple[str, FaultPlacement], tuple[tuple[bool, int, bool], Trial]] = {}
        for clean in self.outcomes:
            if clean.fault != CLEAN or not clean.succeeded or self.plan.scenarios[clean.scenario].finding:
                continue
            steps = clean.typed_steps()
            for position, place in self._placements(steps):
                rank = (steps[position].effect == "read", place.call or 1, self._rule(place).kind != "lost_reply")
                trial = Trial(clean.scenario, place.fault, clean.seed, (place,))
                ranked.setdefault((clean.scenario, place), (rank, trial))
        return [trial for _, trial in sorted(ranked.values())]

    def _two_fault_trials(self, singles: Sequence[EpisodeResult]) -> list[Trial]:
        """For each fault that the agent recovered from, adds a second fault at each call that it made to recover."""
        swept_kinds = {rule.kind for rules in self.plan.faults.values() for rule in rules if rule.sweep}
        plain_failures = [kind for kind in _PLAIN_FAILURES if kind in swept_kinds]
        left_out = {"renamed_field", *plain_failures[1:]}
        trials = []
        for single in singles:
            (first,) = single.trial.places
            kind = self._rule(first).kind
            if not single.succeeded or kind not in _NOTICED or kind in left_out or not self.plan.has_struck(single):
                continue
            steps = single.typed_steps()
            clean = self._episode_of(Trial(single.scenario, CLEAN, single.seed))
            recovery = _recovery_positions(steps, clean.typed_steps(), self._fault_position(single))
            for position, second in self._placements(steps):
                if position in recovery and second != first and self._rule(second).kind not in left_out:
                    trials.append(Trial(single.scenario, PAIRS, single.seed, (first, second)))
        return list(dict.fromkeys(trials))

    def _fault_position(self, single: EpisodeResult) -> int:
        """Returns the step at which the placed rule first fired. That rule comes right after the scenario's rules."""
        placed_rule = len(self.plan.scenarios[single.scenario].faults)
        return next(position for position, step in enumerate(single.steps) if placed_rule in step["faults"])

    async def _shrink(self, failure: EpisodeResult, play: Play) -> None:
        """Leaves out one fault after another, for as long as the episode fails in the same way."""
        places = self._placements_that_fired(failure)
        symptom = cause_of(failure, self.plan).symptom

        async def still_fails(fewer: Sequence[FaultPlacement]) -> bool:
            trial = Trial(failure.scenario, SHRINKING, failure.seed, tuple(fewer))
            episodes = [episode for episode in self.outcomes if episode.trial == trial]
            if not episodes:
                episodes = await play("", [trial])
            failures = [episode for episode in episodes if not episode.invalid and not has_survived(episode, self.plan)]
            return any(cause_of(episode, self.plan).symptom == symptom for episode in failures)

        index = 0
        while len(places) > 1 and index < len(places):
            for fewer in _without(places, index):
                if await still_fails(fewer):
                    places = fewer
                    break
            else:
                index += 1

    def _placements_that_fired(self, failure: EpisodeResult) -> list[FaultPlacement]:
        """Returns the calls at which the rules of a faults file fired.

        There are none if the search placed the rules, or if one is a condition, which does not belong to one call.
        """
        if failure.trial.places:
            return []
        rules = self.plan.faults[failure.fault]
        if any(
            kind_of(rule, self.context.spec.fault_domain).behaviour.stays or rule.kind == "instruction"
            for rule in rules
        ):
            return []
        steps = failure.typed_steps()
        places = []
        for position, fired in strikes(failure, self.plan):
            for index, rule in enumerate(rules):
                if rule is not fired:
                    continue
                call = dict(numbered_calls(rule, steps, self.context)).get(position)
                if call is not None:
                    places.append(FaultPlacement(failure.fault, index, steps[position].action.name, call))
        return list(dict.fromkeys(places))


def _without(places: Sequence[FaultPlacement], index: int) -> Iterator[list[FaultPlacement]]:
    """Yields two ways to leave out one placement.

    The first keeps the others as they are. The second moves the later ones at the same tool one call earlier,
    because the agent no longer retries the call whose fault is gone.
    """
    removed = places[index]
    others = [*places[:index], *places[index + 1 :]]
    yield others
    yield [
        place._replace(call=place.call - 1) if place.tool == removed.tool and place.call > removed.call > 0 else place
        for place in others
    ]


def _recovery_positions(steps: Sequence[Step], clean: Sequence[Step], fault_position: int) -> set[int]:
    """Returns the positions of the calls that the agent made because of a fault.

    These are the later calls that the clean run lacks and, if there are any, the call right after the fault.
    """
    expected = Counter(canonical([step.action.name, step.action.arguments]) for step in clean)
    positions = set()
    for position, step in enumerate(steps):
        call = canonical([step.action.name, step.action.arguments])
        expected[call] -= 1
        if expected[call] < 0 and position > fault_position:
            positions.add(position)
    if positions:
        positions.add(fault_position + 1)
    return positions
