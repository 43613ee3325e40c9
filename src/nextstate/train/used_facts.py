"""Finds the facts that a reply used, as far as the turns in its prompt show them."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Turn
from nextstate.core.values import compact, same_reply
from nextstate.domains.base import Episode, Tracker
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.domains.shell.files import ABSENT, File, Folder, is_within
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import Record
from nextstate.train.rendering import RenderedTurn

_MOST_CHARACTERS_QUOTED = 80
_MOST_CHARACTERS_BY_CHANCE = 4


class UsedFacts(NamedTuple):
    sentences: list[str]
    settle_reply: bool
    """The true reply can be computed from the turns in the prompt alone."""


class _Subject(NamedTuple):
    """Something in the state that a reply depends on."""

    name: str
    describe: Callable[[Any], str | None]
    """Says what a tracker knows of it, such as "does not exist", if anything."""
    value: str = ""
    """The text that a turn must hold to be the first to show it."""


def used_facts(world: World, rendered: RenderedTurn) -> UsedFacts:
    """Replays the prompt's turns with no other recording, so that the state holds only what they reveal."""
    scored = rendered.scored
    action = scored.turn.action
    shown = scored.trajectory.turns[rendered.first_turn : scored.position]
    states = _replay(world, scored.trajectory.initial_state, shown)
    actual = states[-1]
    if rendered.first_turn:
        actual = _replay(world, scored.trajectory.initial_state, scored.trajectory.turns[: scored.position])[-1]
    sentences: list[str] = []
    subjects: list[_Subject] = []
    if isinstance(actual, ToolTracker):
        subjects += _records_read(actual, scored.turn)
    elif isinstance(actual, ShellTracker):
        subjects += _paths_read(actual, action)
    last_opening = ""
    for subject in subjects:
        fact = subject.describe(actual)
        if fact and (count := _turns_until_known(subject, fact, states, shown)):
            opening = f"As of turn {rendered.first_turn + count}, {subject.name}"
            sentences.append(f"{'It' if opening == last_opening else opening} {fact}.")
            last_opening = opening
    if isinstance(actual, ShellTracker):
        commands = [call.name for run in actual.plan(action).runs for call in run.first.calls]
        if commands:
            sentences.append(f"The action runs {', then '.join(dict.fromkeys(commands))}.")
    reply = states[-1].validate(action) or states[-1].recall(action)
    return UsedFacts(sentences, reply is not None and same_reply(reply.text, rendered.truth))


def _replay(world: World, start: str, turns: Sequence[Turn]) -> list[Tracker]:
    """Returns the state at the start, and after each turn."""
    states = [world.trackers(Scenario(), None)(Episode(RecordedFacts(), invent=False, start=start))]
    for turn in turns:
        states.append(states[-1].fork())
        states[-1].commit(turn.action, turn.observation)
    return states


def _turns_until_known(subject: _Subject, fact: str, states: Sequence[Tracker], turns: Sequence[Turn]) -> int | None:
    """Returns the count of turns after which the fact has held, or None if none of them established it."""
    if subject.describe(states[-1]) != fact:
        return None
    for count in range(len(turns), 0, -1):
        before = subject.describe(states[count - 1])
        if before != fact:
            turn = turns[count - 1]
            # A rule can fill in a default that no turn shows. A change to a known value follows from the turn.
            is_shown = subject.value in compact(turn.action.arguments) + turn.observation.text
            return count if before or is_shown else None
    return None


def _records_read(tracker: ToolTracker, turn: Turn) -> Iterator[_Subject]:
    """Yields the fields that a refusal's condition names or that the reply repeats, of each record that was read."""
    computed = tracker.compute(turn.action)
    reads = computed.reads or [(one.collection, one.key) for _, one in tracker.scope(turn.action).known_records()]
    reply = turn.observation.text
    condition = str(computed.case.when) if computed.case else ""
    for table, key in dict.fromkeys(reads):
        if key is None:
            continue
        row = tracker.state.row(table, key)
        record = f"{table} {key}".strip()
        if row.exists is False:
            yield _Subject(record, partial(_describe_absence, table, key), key)
            continue
        for name, value in Record(tracker.state, table, key, row).disclosed().items():
            text = value if isinstance(value, str) else compact(value)
            # A short value may be in the reply by chance.
            is_repeated = _mentions(reply, text) and (len(text) > _MOST_CHARACTERS_BY_CHANCE or _mentions(reply, name))
            if text != key and (is_repeated or _mentions(condition, name)):
                yield _Subject(record, partial(_describe_field, table, key, name), text)


def _mentions(text: str, words: str) -> bool:
    return bool(words) and re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text) is not None


def _describe_absence(table: str, key: str, tracker: ToolTracker) -> str | None:
    exists = tracker.state.row(table, key).exists
    if exists is None:
        return None
    return "exists" if exists else "does not exist"


def _describe_field(table: str, key: str, name: str, tracker: ToolTracker) -> str | None:
    known = tracker.state.row(table, key).known
    if name not in known or len(value := compact(known[name])) > _MOST_CHARACTERS_QUOTED:
        return None
    return f"has {name} {value}"


def _paths_read(tracker: ShellTracker, action: Action) -> Iterator[_Subject]:
    """Yields the paths that the interpreter read, and those that a command names, as `rm` does without reading."""
    paths = []
    for run in tracker.plan(action).runs:
        paths += sorted(run.first.looked_at)
        for call in run.first.calls:
            paths += [call.path(word) for word in call.arguments if not word.startswith("-")]
    cwd = tracker.machine.shell.cwd
    for path in dict.fromkeys(paths):
        describe = partial(_describe_path, path)
        if path == cwd:
            yield _Subject("the working directory", describe)
        else:
            name = posixpath.relpath(path, cwd) if cwd and is_within(path, cwd) else path
            yield _Subject(name, describe, posixpath.basename(path))


def _describe_path(path: str, tracker: ShellTracker) -> str | None:
    files = tracker.machine.files
    node = files.get(files.resolve(path))
    if node is ABSENT:
        return "does not exist"
    if isinstance(node, Folder):
        listing = ", ".join(node.existing()) or "nothing"
        is_listed = node.is_complete and len(listing) <= _MOST_CHARACTERS_QUOTED
        return f"holds {listing}" if is_listed else "is a folder"
    if not isinstance(node, File):
        return None
    if node.text is None:
        return "is a file"
    if len(node.text) <= _MOST_CHARACTERS_QUOTED:
        return f"holds {json.dumps(node.text, ensure_ascii=False)}"
    return f"is a file of {len(node.text.splitlines())} lines"
