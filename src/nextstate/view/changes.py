"""What each turn changed in the state. It is worked out again from the turns, so a run need not store it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Turn
from nextstate.core.values import compact
from nextstate.domains.base import Episode, Tracker
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.domains.shell.files import FileKind
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.sim.world import World
from nextstate.state.collection import EVERY_FIELD, EXISTENCE, FIELDS, LEFT_OUT
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import is_hidden

_UNKNOWN, _LONGEST = "(unknown)", 200


class StateChange(NamedTuple):
    place: str
    before: str
    after: str


def _written(value: Json) -> str:
    text = f"({value.value})" if isinstance(value, FileKind) else "(absent)" if value == LEFT_OUT else compact(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _values(tracker: Tracker, later: Tracker) -> dict[str, str]:
    """At the places that `later` has touched."""
    if isinstance(tracker, ToolTracker) and isinstance(later, ToolTracker):
        return {
            " ".join(filter(None, (*place, "exists" if field == EXISTENCE else field))): _written(known[field])
            for place, row in later.state.rows.items()
            for known in [tracker.state.fork().row(*place).known]
            for field in sorted(known.keys() if EVERY_FIELD in row.touched else row.touched & known.keys())
            if field != FIELDS and not is_hidden(later.state, place[0], field)
        }
    if isinstance(tracker, ShellTracker) and isinstance(later, ShellTracker):
        machine = tracker.machine
        values = {path: machine.files.get(path) for path in later.machine.files.entries} | {"directory": machine.cwd}
        values |= {f"${name}": value for name, value in machine.variables.items()}
    else:
        values = {f"memory {key}": note for key, note in tracker.visible_state().get("memory", {}).items()}
    return {place: _written(value) for place, value in values.items() if value is not None}


def state_changes(
    world: World, scenario: Scenario, start: str, turns: Sequence[Turn | None]
) -> Iterator[list[StateChange]]:
    """None stands for a call that a fault stopped."""
    tracker = world.trackers(scenario, None)(Episode(RecordedFacts(world.index.facts), scenario, start=start))
    for turn in turns:
        earlier = tracker.fork()
        if turn:
            tracker.commit(turn.action, turn.observation)
        before, after = _values(earlier, tracker), _values(tracker, tracker)
        pairs = (
            StateChange(place, before.get(place, _UNKNOWN), after.get(place, _UNKNOWN)) for place in after | before
        )
        is_read = turn is None or world.bound_spec.effect_of(turn.action) == "read"
        # A read can reveal a value, and that changes nothing.
        yield [
            one
            for one in pairs
            if one.before != one.after and not (is_read and one.before == _UNKNOWN and "memory" not in one.place)
        ]
