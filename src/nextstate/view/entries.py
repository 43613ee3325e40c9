"""An episode as a row of a list, and the filters that choose rows."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from nextstate.core.errors import InputError
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import leaves, parse_or_text
from nextstate.view.folds import shortened
from nextstate.view.steps import Episode, TurnSummary, summaries_of

TURN_FILTERS = ("tool", "outcome", "source", "reason")
"""One turn has to pass all of these, and `text`. Any other filter is about the whole episode."""
FIRED, DOUBLED, FALSE_CLAIM = "a fault fired", "a write was doubled", "success was claimed falsely"
_BAD_RESULTS = ("false success", "failed", "wrong", "invalid", "unanswered")
"""From the worst to the mildest."""
_STORED_FACETS = ("agent", "place", "scenario", "fault", "domain")
_REPORT_FIELDS = ("id", "seed", "training_seed", "succeeded", "invalid", "item_f1", "false_success", "doubled")
_LONGEST_TITLE = 140


@dataclass(frozen=True, slots=True)
class EpisodeEntry:
    number: int
    title: str
    turns: Sequence[TurnSummary]
    facets: dict[str, set[str]]
    """The values by which whole episodes can be filtered, such as their scenario."""
    report_fields: Mapping[str, Json]
    load: Callable[[], Episode]

    def facet(self, name: str) -> str:
        return ", ".join(sorted(self.facets.get(name, ())))

    @property
    def is_a_failure(self) -> bool:
        return self.facet("result") in _BAD_RESULTS

    @property
    def rank(self) -> int:
        """Sorts the worst results first."""
        return _BAD_RESULTS.index(self.facet("result")) if self.is_a_failure else len(_BAD_RESULTS)

    @property
    def worst_turn(self) -> int:
        """The number of the first turn of the highest severity. Errors alone count only in a failed episode."""
        severities = [turn.severity for turn in self.turns]
        worst = max(severities, default=0)
        if worst > 1 or (worst and self.is_a_failure):
            return severities.index(worst) + 1
        return 0


class Match(NamedTuple):
    entry: EpisodeEntry
    turn: int
    """The number of the turn that the filters are about, or 0 for the start of the episode."""


def match(entry: EpisodeEntry, filters: Mapping[str, str]) -> Match | None:
    of_turns = {name: value for name, value in filters.items() if name in TURN_FILTERS}
    text = filters.get("text", "").casefold()
    for name in filters.keys() - {*TURN_FILTERS, "text"}:
        if filters[name] not in entry.facets.get(name, ()):
            return None
    if not (of_turns or text):
        return Match(entry, entry.worst_turn)
    episode = entry.load() if text else {}
    for position, turn in enumerate(entry.turns):
        passes = all(getattr(turn, name) == value for name, value in of_turns.items())
        if passes and (not text or _mentions(_texts_of(episode["steps"][position]), text)):
            return Match(entry, position + 1)
    if not of_turns and _mentions([episode.get("task"), *(line["text"] for line in episode.get("talk", ()))], text):
        return Match(entry, 0)
    return None


def _texts_of(step: Json) -> list[Json]:
    return [step["action"], *(step[name]["text"] for name in ("observation", "real") if step.get(name))]


def _mentions(value: Json, text: str) -> bool:
    return any(text in str(leaf).casefold() for leaf in leaves(value) if leaf is not None)


def _result(episode: Episode, turns: Sequence[TurnSummary]) -> str:
    if "succeeded" in episode:
        if episode["invalid"]:
            return "invalid"
        if episode.get("false_success"):
            return "false success"
        return "succeeded" if episode["succeeded"] else "failed"
    outcomes = {turn.outcome for turn in turns}
    for outcome in ("wrong", "failed", "unanswered", "exact"):
        if outcome in outcomes:
            return "invalid" if outcome == "failed" else outcome
    return ""


def entry_of(number: int, episode: Episode, load: Callable[[], Episode]) -> EpisodeEntry:
    turns = summaries_of(episode)
    facets = {name: {str(episode[name])} for name in _STORED_FACETS if name in episode}
    facets["result"] = {_result(episode, turns)} - {""}
    events = {
        FIRED: episode.get("fired"),
        DOUBLED: episode.get("doubled"),
        FALSE_CLAIM: episode.get("claimed_success") and facets["result"] == {"failed"},
    }
    facets["event"] = {event for event, has_happened in events.items() if has_happened}
    report_fields = {name: episode[name] for name in (*_STORED_FACETS, *_REPORT_FIELDS) if name in episode}
    first_request = next((line["text"] for line in episode.get("talk", ()) if line["role"] == "user"), "")
    title = episode.get("task") or first_request or episode.get("id") or f"Episode {number}"
    return EpisodeEntry(number, shortened(title, _LONGEST_TITLE), turns, facets, report_fields, load)


def as_episode(run: Trajectory) -> Episode:
    steps = [{"action": asdict(turn.action), "observation": asdict(turn.observation)} for turn in run.turns]
    return _without_steps(run) | {"steps": steps}


def _without_steps(run: Trajectory) -> Episode:
    talk = [{"role": line.role, "text": line.text, "turn": line.turn} for line in run.talk]
    return {"id": run.id, "domain": run.domain, "task": run.task, "start": run.initial_state, "talk": talk}


def entry_of_recording(number: int, run: Trajectory) -> EpisodeEntry:
    """This avoids the cost of copying every argument and reply, which `as_episode` has."""
    steps = []
    for turn in run.turns:
        reply = turn.observation
        observation = {"source": reply.source, "text": reply.text, "is_error": reply.is_error}
        steps.append({"action": {"name": turn.action.name}, "observation": observation})
    return entry_of(number, _without_steps(run) | {"steps": steps}, functools.partial(as_episode, run))


def stored_entries(path: Path) -> Iterator[EpisodeEntry]:
    """Yields the entries of a run's `episodes.jsonl`. An episode is read again when it is shown."""
    offset = number = 0
    with path.open("rb") as file:
        for line in file:
            episode = parse_or_text(line.decode(errors="replace"))
            if isinstance(episode, dict) and "steps" in episode:
                number += 1
                try:
                    yield entry_of(number, episode, functools.partial(_line_at, path, offset))
                except (KeyError, TypeError, AttributeError) as error:
                    raise InputError(f"{path}, episode {number}: damaged ({error!r}). Delete that line.") from None
            offset += len(line)


def _line_at(path: Path, offset: int) -> Episode:
    with path.open("rb") as file:
        file.seek(offset)
        return dict(json.loads(file.readline()))
