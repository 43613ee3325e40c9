"""What a turn changed in the state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextstate.domains.base import Tracker
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.domains.shell.files import Absent, File, Link, Node, changes
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.sim.world import World
from nextstate.state.collection import EVERY_FIELD, EXISTENCE, FIELDS, field_text
from nextstate.state.records import is_hidden
from nextstate.state.store import Row, State
from nextstate.view.tracking import TrackedStep

_UNKNOWN = "(unknown)"


class StateChange(NamedTuple):
    place: str
    before: str
    after: str


def _values(earlier: Tracker, later: Tracker) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the values that each tracker has at the places where the two may differ."""
    if isinstance(earlier, ToolTracker) and isinstance(later, ToolTracker):
        # Rows are immutable, so one that the turn left alone is still the same object.
        old_rows = earlier.state.rows
        rows = {address: row for address, row in later.state.rows.items() if old_rows.get(address) is not row}
        return _record_values(earlier.state.fork(), rows), _record_values(later.state.fork(), rows)
    if isinstance(earlier, ShellTracker) and isinstance(later, ShellTracker):
        paths = [change.path for change in changes(earlier.machine.files, later.machine.files)]
        return _machine_values(earlier, paths), _machine_values(later, paths)
    return _notes(earlier), _notes(later)


def _notes(tracker: Tracker) -> dict[str, str]:
    memory = tracker.visible_state().get("memory", {})
    return {f"memory {key}": field_text(note) for key, note in memory.items() if note is not None}


def _machine_values(tracker: ShellTracker, paths: Sequence[str]) -> dict[str, str]:
    shell = tracker.machine.shell
    values = {"directory": shell.cwd} | {f"${name}": text for name, text in shell.variables.items() if name != "OLDPWD"}
    texts = {place: field_text(value) for place, value in values.items() if value is not None}
    return texts | {path: _node_as_text(tracker.machine.files.get(path)) for path in paths}


def _node_as_text(node: Node) -> str:
    if isinstance(node, File):
        return "(file)" if node.text is None else node.text or "(empty)"
    if isinstance(node, Link):
        return f"(link to {node.target})"
    return "(absent)" if isinstance(node, Absent) else _UNKNOWN


def _record_values(state: State, rows: Mapping[tuple[str, str], Row]) -> dict[str, str]:
    values = {}
    for address, row in rows.items():
        known = state.row(*address).known
        fields = known.keys() if EVERY_FIELD in row.touched else row.touched & known.keys()
        for field in sorted(fields):
            if field != FIELDS and not is_hidden(state, address[0], field):
                words = (*address, "exists" if field == EXISTENCE else field)
                values[" ".join(word for word in words if word)] = field_text(known[field])
    return values


def state_changes(world: World, tracked: TrackedStep) -> list[StateChange]:
    before, after = _values(tracked.earlier, tracked.later)
    is_read = world.bound_spec.effect_of(tracked.turn.action) == "read"
    made = []
    for place in after | before:
        change = StateChange(place, before.get(place, _UNKNOWN), after.get(place, _UNKNOWN))
        # A read can reveal a value, and that is not a change.
        is_revealed = is_read and change.before == _UNKNOWN and "memory" not in place
        if change.before != change.after and not is_revealed:
            made.append(change)
    return made
