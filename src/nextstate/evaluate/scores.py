"""Scores that need no judge, and the trivial baselines to compare them with."""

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
from nextstate.domains.shell.coding.calls import classify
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
    """Whether the reply is exact apart from times, durations, and generated ids that had not appeared before."""
    outcome: float = 0
    """Whether both replies are successes, or both are the same error."""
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
    def _earlier_replies(self) -> list[str]:
        return [
            self.trajectory.initial_state,
            *(turn.observation.text for turn in self.trajectory.turns[: self.position]),
        ]

    @functools.cached_property
    def _known_text(self) -> str:
        arguments = [compact(turn.action.arguments) for turn in self.trajectory.turns[: self.position + 1]]
        return "\n".join(self._earlier_replies + arguments)

    def baselines(self) -> dict[str, Observation]:
        """Returns the trivial predictions: nothing, the previous reply, and the same tool's previous reply."""
        earlier_turns = reversed(self.trajectory.turns[: self.position])
        same_tool = (turn.observation for turn in earlier_turns if turn.action.name == self.turn.action.name)
        return {
            "empty": Observation(""),
            "unchanged": Observation(self._earlier_replies[-1]),
            "last reply": next(same_tool, Observation("")),
        }

    def score(self, predicted: Observation | None) -> Scores:
        """Scores a prediction of this turn. A missing prediction scores 0 on everything."""
        if predicted is None:
            return Scores()
        truth = self.turn.observation
        is_exact = same_reply(predicted.text, truth.text)
        return Scores(
            exact=is_exact,
            masked=is_exact or same_reply(self._masked(predicted.text), self._masked(truth.text)),
            outcome=is_exact or self._error_in(predicted) == self._error_in(truth),
            shape=is_exact or _has_shape(parse_reply(predicted.text), parse_reply(truth.text)),
            changed=self._change_f1(predicted.text),
        )

    def _error_in(self, reply: Observation) -> str | None:
        return error_of(reply, self.turn.action, self.trajectory.domain, self._scrollback)

    @property
    def _scrollback(self) -> str:
        """The previous terminal screen if this one starts with one of its lines, and otherwise nothing."""
        previous, current = self._earlier_replies[-1], self.turn.observation.text
        if self.trajectory.domain != "terminal" or current == previous:
            return ""
        first_line = current.partition("\n")[0]
        return previous if first_line in previous.split("\n") else ""

    def _masked(self, text: str) -> str:
        def mask_new_id(match: re.Match[str]) -> str:
            return match[0] if match[0] in self._known_text else re.sub(r"[\w-]+$", "0", match[0])

        return _GENERATED_ID.sub(mask_new_id, _CLOCK.sub("<time>", mask_times(text)))

    @functools.cached_property
    def _units_before(self) -> Counter[Hashable]:
        """What the turn's changes are measured from: the last screen, or the recent reply most like the true one."""
        if self.trajectory.domain in SCREEN_DOMAINS:
            return _units(self._earlier_replies[-1])
        truth = _units(self.turn.observation.text)
        return max(map(_units, self._earlier_replies[-_EARLIER_REPLIES:]), key=lambda units: (units & truth).total())

    def _change_f1(self, text: str) -> float:
        """Returns the F1 score of the lines or fields that the prediction adds, and on a screen also removes."""
        before = self._units_before
        predicted, true = _units(text), _units(self.turn.observation.text)
        predicted_added, true_added = predicted - before, true - before
        right = (predicted_added & true_added).total()
        wrong = _count_differing(predicted_added, true_added)
        if self.trajectory.domain in SCREEN_DOMAINS:
            predicted_removed, true_removed = before - predicted, before - true
            wrong += _count_differing(predicted_removed, true_removed)
            # Removing the right lines counts only if none were added. Otherwise a blank screen would score well.
            if not true_added:
                right = (predicted_removed & true_removed).total()
        return 2 * right / (2 * right + wrong) if wrong else 1


def _count_differing(first: Counter[Hashable], second: Counter[Hashable]) -> int:
    return (first - second).total() + (second - first).total()


def error_of(observation: Observation, action: Action, domain: str, earlier: str = "") -> str | None:
    """Returns which error a reply is, without the values that it names, or None for a success.

    An error that is still on the screen from `earlier` does not count.
    """
    # A shell has no flag for failure, so its output is searched. In a file that was read, these words are no error.
    if domain == "terminal" or (domain == "swe" and classify(action).kind == "shell"):
        new_lines = (line for line in observation.text.split("\n") if line not in earlier.split("\n"))
        if found := _SYSTEM_ERROR.search("\n".join(new_lines)):
            return re.sub(r"\d+ ", "", found[0])
    if domain == "terminal" or not failed(observation):
        return None
    value = parse_reply(observation.text)
    message = value.partition("\n")[0] if isinstance(value, str) else canonical(value)
    return wording(message, action.arguments).casefold()


@functools.lru_cache(maxsize=256)
def _units(text: str) -> Counter[Hashable]:
    """Splits a reply into the units that are compared: the fields of JSON, or the non-empty lines of text."""
    value = parse_reply(text)
    if isinstance(value, dict | list):
        return Counter(_fields(value))
    return Counter(line.rstrip() for line in text.split("\n") if line.strip())


def _fields(value: Json, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    """Yields each leaf with its path. Paths have no list indexes, so an insertion does not change what follows."""
    if value and isinstance(value, dict):
        for key, part in value.items():
            yield from _fields(part, (*path, key))
    elif value and isinstance(value, list):
        for item in value:
            yield from _fields(item, (*path, ""))
    else:
        yield path, canonical(value)


def _has_shape(value: Json, truth: Json, *, nested: bool = False) -> bool:
    """Whether the value has the true one's keys and types. Inside an object or a list, null matches any scalar."""
    if isinstance(truth, dict):
        if not isinstance(value, dict) or value.keys() != truth.keys():
            return False
        return all(_has_shape(value[key], part, nested=True) for key, part in truth.items())
    if isinstance(truth, list):
        if not isinstance(value, list):
            return False
        examples = truth[:5]
        return not examples or all(
            any(_has_shape(item, example, nested=True) for example in examples) for item in value
        )
    if isinstance(value, str) and isinstance(truth, str):
        return nested or _text_features(value) == _text_features(truth)
    if nested and (value is None or truth is None):
        return True
    return type(value) is type(truth) or (is_number(value) and is_number(truth))


def _text_features(text: str) -> list[bool]:
    """Returns whether the text has any content, search results, a shell prompt, element ids, and columns."""
    prompt = re.search(r"\w@[\w.-]+:\S*[$#]\s*\Z", text[-300:])
    columns = re.search(r"\S\t.*\t\d", text)
    return [bool(feature) for feature in (text.strip(), read_results(text), prompt, element_ids(text), columns)]


class Scorecard:
    """Collects each predictor's scores, and the baselines' scores on the same turns."""

    def __init__(self) -> None:
        self._scores: dict[str, list[tuple[Hashable, Scores]]] = defaultdict(list)

    def add(self, turn: ScoredTurn, cluster: Hashable, predictions: Mapping[str, Observation | None]) -> None:
        for name, predicted in {**predictions, **turn.baselines()}.items():
            self._scores[name].append((cluster, turn.score(predicted)))

    def __len__(self) -> int:
        return len(self._scores.get("empty", ()))

    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """Returns an estimate for each predictor and metric."""
        estimates: dict[str, dict[str, Estimate]] = {name: {} for name in self._scores}
        for name, rows in self._scores.items():
            for metric in Scores._fields:
                if mean := estimate((cluster, getattr(scores, metric)) for cluster, scores in rows):
                    estimates[name][metric] = mean
        return estimates

    def summary(self) -> dict[str, Json]:
        return {
            name: {metric: mean.summary() for metric, mean in row.items()} for name, row in self.estimates().items()
        }
