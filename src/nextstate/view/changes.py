"""What each turn changed in the state. It is worked out again from the turns, so a run need not store it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Turn
from nextstate.core.values import compact
from nextstate.domains.base import Episode, Tracker
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.domains.shell.files import Absent, File, Link, Node, changes
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.sim.world import World
from nextstate.state.collection import EVERY_FIELD, EXISTENCE, FIELDS, LEFT_OUT
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import is_hidden

_UNKNOWN = "(unknown)"
_LONGEST = 200


class StateChange(NamedTuple):
    place: str
    before: str
    after: str


def _as_text(value: Json) -> str:
    text = "(absent)" if value == LEFT_OUT else compact(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _values(tracker: Tracker, later: Tracker) -> dict[str, str]:
    """Returns the values that `tracker` has at the places that `later` has touched."""
    if isinstance(tracker, ToolTracker) and isinstance(later, ToolTracker):
        return _record_values(tracker, later)
    if isinstance(tracker, ShellTracker) and isinstance(later, ShellTracker):
        return _machine_values(tracker, later)
    memory = tracker.visible_state().get("memory", {})
    return {f"memory {key}": _as_text(note) for key, note in memory.items() if note is not None}


def _machine_values(tracker: ShellTracker, later: ShellTracker) -> dict[str, str]:
    shell = tracker.machine.shell
    values = {"directory": shell.cwd} | {f"${name}": text for name, text in shell.variables.items() if name != "OLDPWD"}
    texts = {place: _as_text(value) for place, value in values.items() if value is not None}
    touched = (change.path for change in changes(later.first_files, later.machine.files))
    return texts | {path: _node_as_text(tracker.machine.files.get(path)) for path in touched}


def _node_as_text(node: Node) -> str:
    if isinstance(node, File):
        return "(file)" if node.text is None else _as_text(node.text)
    if isinstance(node, Link):
        return f"(link to {node.target})"
    return "(absent)" if isinstance(node, Absent) else _UNKNOWN


def _record_values(tracker: ToolTracker, later: ToolTracker) -> dict[str, str]:
    values = {}
    for address, row in later.state.rows.items():
        known = tracker.state.fork().row(*address).known
        fields = known.keys() if EVERY_FIELD in row.touched else row.touched & known.keys()
        for field in sorted(fields):
            if field != FIELDS and not is_hidden(later.state, address[0], field):
                words = (*address, "exists" if field == EXISTENCE else field)
                values[" ".join(word for word in words if word)] = _as_text(known[field])
    return values


def state_changes(
    world: World, scenario: Scenario, start: str, turns: Sequence[Turn | None]
) -> Iterator[list[StateChange]]:
    """Yields the changes that each turn made. A turn is None if a fault stopped its call."""
    tracker = world.trackers(scenario, None)(Episode(RecordedFacts(world.index.facts), scenario, start=start))
    for turn in turns:
        earlier = tracker.fork()
        if turn:
            tracker.commit(turn.action, turn.observation)
        before, after = _values(earlier, tracker), _values(tracker, tracker)
        is_read = turn is None or world.bound_spec.effect_of(turn.action) == "read"
        made = []
        for place in after | before:
            change = StateChange(place, before.get(place, _UNKNOWN), after.get(place, _UNKNOWN))
            # A read can reveal a value, and that is not a change.
            is_revealed = is_read and change.before == _UNKNOWN and "memory" not in place
            if change.before != change.after and not is_revealed:
                made.append(change)
        yield made
