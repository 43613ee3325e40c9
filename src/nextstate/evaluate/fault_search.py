"""Chooses the episodes of a stress test: each fault at each call, then a second one on the way to recovery."""

import itertools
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
from nextstate.faults.placement import numbered_calls, places_for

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
    setting: FaultContext
    seeds: Sequence[int]
    budget: int | None = None
    outcomes: list[EpisodeResult] = field(default_factory=list)
    untried: Counter[str] = field(default_factory=Counter)
    """By fault, the places that the budget did not reach."""

    def __post_init__(self) -> None:
        fixed = len(self.plan.trials(self.seeds))
        self._most = self.budget or fixed + EPISODES_FOR_A_SCENARIO * len(self.plan.scenarios)
        if self._most < fixed:
            raise InputError(
                f"--budget {self._most} is too small: the clean episodes and those of fixed rules are {fixed}. "
                "Raise it, or lower --seeds."
            )

    async def run(self, play: Play) -> None:
        async def try_all(heading: str, trials: Sequence[Trial]) -> list[EpisodeResult]:
            left = self._most - len(self.outcomes)
            self.untried.update(trial.fault for trial in trials[left:])
            outcomes = await play(heading, trials[:left]) if trials[:left] else []
            self.outcomes += outcomes
            return outcomes

        await try_all("as the scenarios and rules are written", self.plan.trials(self.seeds))
        singles = await try_all("with one fault at one call", self._singles())
        for finding in findings_in(self.outcomes, self.plan):
            await self._shrink(finding.example, try_all)
        await try_all("with two faults", self._pairs(singles))

    def _swept_rules(self) -> Iterator[tuple[str, int, Fault]]:
        for name, rules in self.plan.faults.items():
            yield from ((name, at, rule) for at, rule in enumerate(rules) if rule.sweep)

    def _clean_run(self, outcome: EpisodeResult) -> EpisodeResult:
        return next(one for one in self.outcomes if one.trial == Trial(outcome.scenario, CLEAN, outcome.seed))

    def _singles(self) -> list[Trial]:
        """Each place once, under the first seed that reaches it. Writes come first, and a tool's first calls."""
        ranked: dict[tuple[str, FaultPlacement], tuple[tuple[bool, int, bool], Trial]] = {}
        for clean in self.outcomes:
            if clean.fault != CLEAN or not clean.succeeded or self.plan.scenarios[clean.scenario].finding:
                continue
            steps = clean.typed_steps()
            for name, at, rule in self._swept_rules():
                for position, number in places_for(rule, steps, self.setting):
                    place = FaultPlacement(name, at, steps[position].action.name, number)
                    rank = steps[position].effect == "read", number or 1, rule.kind != "lost_reply"
                    ranked.setdefault(
                        (clean.scenario, place), (rank, Trial(clean.scenario, name, clean.seed, (place,)))
                    )
        return [trial for _, trial in sorted(ranked.values())]

    def _pairs(self, singles: Sequence[EpisodeResult]) -> list[Trial]:
        """After a fault that the agent got over, another on each call that it made to get over it."""
        kinds = {rule.kind for _, _, rule in self._swept_rules()}
        left_out = {"renamed_field", *[kind for kind in _PLAIN_FAILURES if kind in kinds][1:]}
        rules = [entry for entry in self._swept_rules() if entry[2].kind not in left_out]
        trials: dict[Trial, None] = {}
        for single in singles:
            (first,) = single.trial.places
            kind = self.plan.faults[first.fault][first.rule].kind
            if not single.succeeded or kind not in _NOTICED or kind in left_out or not self.plan.has_struck(single):
                continue
            steps = single.typed_steps()
            recovery = _recovery(steps, self._clean_run(single).typed_steps(), self._own_strike(single))
            for name, at, rule in rules:
                for position, number in places_for(rule, steps, self.setting):
                    second = FaultPlacement(name, at, steps[position].action.name, number)
                    if position in recovery and second != first:
                        trials[Trial(single.scenario, PAIRS, single.seed, (first, second))] = None
        return list(trials)

    def _own_strike(self, single: EpisodeResult) -> int:
        own_rule = len(self.plan.scenarios[single.scenario].faults)
        return next(position for position, step in enumerate(single.steps) if own_rule in step["faults"])

    async def _shrink(self, failure: EpisodeResult, try_all: Play) -> None:
        """Leaves out one fault after another, for as long as the episode fails in the same way."""
        places, symptom = self._places_struck(failure), cause_of(failure, self.plan).symptom

        async def still_fails(fewer: Sequence[FaultPlacement]) -> bool:
            trial = Trial(failure.scenario, SHRINKING, failure.seed, tuple(fewer))
            tried = [one for one in self.outcomes if one.trial == trial] or await try_all("", [trial])
            failures = [one for one in tried if not one.invalid and not has_survived(one, self.plan)]
            return any(cause_of(one, self.plan).symptom == symptom for one in failures)

        at = 0
        while at < len(places) > 1:
            for fewer in _without(places, at):
                if await still_fails(fewer):
                    places = fewer
                    break
            else:
                at += 1

    def _places_struck(self, failure: EpisodeResult) -> list[FaultPlacement]:
        """Where the rules of a faults file fired. Empty if one is a condition, which is not a matter of one call."""
        rules = [] if failure.trial.places else list(self.plan.faults[failure.fault])
        if any(kind_of(rule, self.setting.spec.domain).behaviour.stays or rule.kind == "instruction" for rule in rules):
            return []
        steps, places = failure.typed_steps(), []
        for (position, fired), (at, rule) in itertools.product(strikes(failure, self.plan), enumerate(rules)):
            if fired is rule and (number := dict(numbered_calls(rule, steps, self.setting)).get(position)) is not None:
                places.append(FaultPlacement(failure.fault, at, steps[position].action.name, number))
        return list(dict.fromkeys(places))


def _without(places: Sequence[FaultPlacement], at: int) -> Iterator[list[FaultPlacement]]:
    """The others as they are, and then moved up by one call, since a fault that is gone needs no retry."""
    gone, others = places[at], [*places[:at], *places[at + 1 :]]
    yield others
    yield [
        one._replace(call=one.call - 1) if one.tool == gone.tool and one.call > gone.call > 0 else one for one in others
    ]


def _recovery(steps: Sequence[Step], clean: Sequence[Step], struck: int) -> set[int]:
    """The positions of the calls that the agent made because of a fault: the next one, and all that are extra."""
    left = Counter(canonical([step.action.name, step.action.arguments]) for step in clean)
    extra = set()
    for position, step in enumerate(steps):
        call = canonical([step.action.name, step.action.arguments])
        left[call] -= 1
        if left[call] < 0 and position > struck:
            extra.add(position)
    return extra | {struck + 1} if extra else extra
