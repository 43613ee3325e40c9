"""Scores that need no judge, and the trivial baselines that belong beside them."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation, Trajectory, Turn
from nextstate.core.values import canonical, compact, failed, is_number, same_reply
from nextstate.domains.mcp.replies import parse_reply, wording
from nextstate.domains.screens.actions import element_ids
from nextstate.domains.search.actions import read_results
from nextstate.domains.shell.swe import classify
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.faults.base import SCREEN_DOMAINS

_GENERATED_ID = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z]+_[0-9a-f]{8,}|tmp\w{6,}"
    r"|(?:0x)?(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,})\b|(?:\b(?:pid|PID)\W{1,3}|^\[\d+\] )\d+\b",
    re.M,
)
_CLOCK = re.compile(
    r"\b(?:\d+(?:\.\d+)? ?(?:ms|s|seconds)|\d\d:\d\d:\d\d"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+ +\d\d:\d\d(?::\d\d)?)\b"
)
_SYSTEM_ERROR = re.compile(
    r"No such file or directory|command not found|Permission denied|Read-only file system|No space left on device"
    r"|File exists|[IN]\w+ a directory|are the same file|Directory not empty|syntax error"
    r"|^Killed$|^\w+(?:Error|Exception)\b|\b[1-9]\d* failed\b",
    re.M,
)
_EARLIER_REPLIES = 20


class Scores(NamedTuple):
    exact: float = 0
    masked: float = 0
    """Exact, but for times, durations, and process ids and generated ids that nothing earlier showed."""
    outcome: float = 0
    """Success where the truth is one, and otherwise the same error."""
    shape: float = 0
    changed: float = 0
    """F1 over the lines or fields that the turn changed."""


@dataclass(frozen=True)
class ScoredTurn:
    """A real turn, with what came before it."""

    trajectory: Trajectory
    position: int

    @property
    def turn(self) -> Turn:
        return self.trajectory.turns[self.position]

    @functools.cached_property
    def _earlier(self) -> list[str]:
        return [self.trajectory.initial_state, *(t.observation.text for t in self.trajectory.turns[: self.position])]

    @functools.cached_property
    def _known(self) -> str:
        return "\n".join(
            [*self._earlier, *(compact(t.action.arguments) for t in self.trajectory.turns[: self.position + 1])]
        )

    def baselines(self) -> dict[str, Observation]:
        same_tool = (t for t in self.trajectory.turns[: self.position][::-1] if t.action.name == self.turn.action.name)
        last_reply = next((turn.observation for turn in same_tool), Observation(""))
        return {"empty": Observation(""), "unchanged": Observation(self._earlier[-1]), "last reply": last_reply}

    def score(self, predicted: Observation | None) -> Scores:
        """A turn with no prediction scores nothing."""
        if predicted is None:
            return Scores()
        truth, action, domain = self.turn.observation, self.turn.action, self.trajectory.domain
        is_exact = same_reply(predicted.text, truth.text)
        return Scores(
            exact=is_exact,
            masked=is_exact or same_reply(self._masked(predicted.text), self._masked(truth.text)),
            outcome=is_exact
            or error_of(predicted, action, domain, self._scrollback)
            == error_of(truth, action, domain, self._scrollback),
            shape=is_exact or _has_shape(parse_reply(predicted.text), parse_reply(truth.text)),
            changed=self._changes(predicted.text),
        )

    @property
    def _scrollback(self) -> str:
        """The last screen, where this one still shows part of it. A fresh one opens with what was typed."""
        first, last = self.turn.observation.text.partition("\n")[0], self._earlier[-1]
        is_scrolled = (
            self.trajectory.domain == "terminal" and first in last.split("\n") and self.turn.observation.text != last
        )
        return last if is_scrolled else ""

    def _masked(self, text: str) -> str:
        text = _CLOCK.sub("<time>", mask_times(text))
        return _GENERATED_ID.sub(lambda id: id[0] if id[0] in self._known else re.sub(r"[\w-]+$", "0", id[0]), text)

    @functools.cached_property
    def _before(self) -> Counter[Hashable]:
        """The last screen, or the recent reply that the true one is most like."""
        if self.trajectory.domain in SCREEN_DOMAINS:
            return _units(self._earlier[-1])
        truth = _units(self.turn.observation.text)
        return max(map(_units, self._earlier[-_EARLIER_REPLIES:]), key=lambda units: (units & truth).total())

    def _changes(self, predicted: str) -> float:
        """Lines that rightly left a screen earn nothing where others came, or a blank screen would score well."""
        before, is_screen = self._before, self.trajectory.domain in SCREEN_DOMAINS
        ours, true = _units(predicted), _units(self.turn.observation.text)
        pairs = [(ours - before, true - before), *[(before - ours, before - true)] * is_screen]
        right = next(((one & other).total() for one, other in pairs if other), 0)
        wrong = sum((one - other).total() + (other - one).total() for one, other in pairs)
        return 2 * right / (2 * right + wrong) if wrong else 1


def error_of(observation: Observation, action: Action, domain: str, earlier: str = "") -> str | None:
    """Which error this is, apart from the values that it names. None for a success.

    An error that is still on the screen from `earlier` does not count.
    """
    # A terminal has no flag for failure, and in a file that was read these words mean nothing.
    if domain == "terminal" or (domain == "swe" and classify(action).kind == "shell"):
        new = (line for line in observation.text.split("\n") if line not in earlier.split("\n"))
        if found := _SYSTEM_ERROR.search("\n".join(new)):
            return re.sub(r"\d+ ", "", found[0])
    if domain == "terminal" or not failed(observation):
        return None
    value = parse_reply(observation.text)
    return wording(
        value.partition("\n")[0] if isinstance(value, str) else canonical(value), action.arguments
    ).casefold()


@functools.lru_cache(maxsize=256)
def _units(text: str) -> Counter[Hashable]:
    value = parse_reply(text)
    return Counter(
        _fields(value) if isinstance(value, dict | list) else filter(None, map(str.rstrip, text.split("\n")))
    )


def _fields(value: Json, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    """Places in a list are left out, so that one insertion does not change all that follows."""
    if value and isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _fields(part, (*path, key))
    else:
        yield path, canonical(value)


def _has_shape(value: Json, truth: Json, *, is_whole: bool = True) -> bool:
    if isinstance(truth, dict):
        return (
            isinstance(value, dict)
            and value.keys() == truth.keys()
            and all(_has_shape(value[key], part, is_whole=False) for key, part in truth.items())
        )
    if isinstance(truth, list):
        return isinstance(value, list) and all(
            any(_has_shape(item, example, is_whole=False) for example in truth[:5]) for item in value if truth
        )
    if isinstance(value, str) and isinstance(truth, str):
        return not is_whole or _marks(value) == _marks(truth)
    return (
        (None in (value, truth) and not is_whole)
        or type(value) is type(truth)
        or (is_number(value) and is_number(truth))
    )


def _marks(text: str) -> list[bool]:
    """What a text has of the forms that the domains use: content, results, a prompt, element ids, columns."""
    has_prompt = re.search(r"\w@[\w.-]+:\S*[$#]\s*\Z", text[-300:])
    return [
        *map(bool, (text.strip(), read_results(text), has_prompt, element_ids(text), re.search(r"\S\t.*\t\d", text)))
    ]


class Scorecard:
    """Each predictor's scores, always with the baselines' on the same turns."""

    def __init__(self) -> None:
        self._scores: dict[str, list[tuple[Hashable, Scores]]] = defaultdict(list)

    def add(self, moment: ScoredTurn, cluster: Hashable, predictions: Mapping[str, Observation | None]) -> None:
        for name, predicted in {**predictions, **moment.baselines()}.items():
            self._scores[name].append((cluster, moment.score(predicted)))

    def __len__(self) -> int:
        return len(self._scores.get("empty", ()))

    def estimates(self) -> dict[str, dict[str, Estimate]]:
        return {
            name: {
                metric: found
                for metric in Scores._fields
                if (found := estimate((cluster, getattr(scores, metric)) for cluster, scores in rows))
            }
            for name, rows in self._scores.items()
        }

    def summary(self) -> dict[str, Json]:
        return {name: {m: one.summary() for m, one in row.items()} for name, row in self.estimates().items()}
