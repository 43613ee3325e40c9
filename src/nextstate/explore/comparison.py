"""Asks a world for each reply, and then tells it the real one, so that one miss does not spoil the turns after it."""

from collections.abc import Sequence

from nextstate.core.errors import ProgramError
from nextstate.core.scenario import Scenario
from nextstate.core.times import mask_times
from nextstate.core.types import Turn
from nextstate.core.values import same_reply
from nextstate.domains.base import Episode
from nextstate.domains.mcp.checker import CheckedTurn, check_turn
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.sim.world import World
from nextstate.state.facts import FactIndex, RecordedFacts


class Comparison:
    """Follows one episode. It asks no model."""

    def __init__(self, world: World, earlier: Sequence[Turn] = (), *, knows_the_start: bool = True) -> None:
        """`earlier` is the episode so far. Unless the world `knows_the_start`, it goes by this episode alone."""
        facts = RecordedFacts(world.index.facts if knows_the_start else FactIndex())
        tracker = world.trackers(Scenario(), None)(Episode(facts, invent=False))
        assert isinstance(tracker, ToolTracker)
        self._tracker = tracker
        for turn in earlier:
            self._tracker.commit(turn.action, turn.observation)

    def compare(self, turn: Turn) -> CheckedTurn:
        self._tracker = self._tracker.using(self._tracker.code_run(turn.action))
        checked = self._check(turn)
        self._tracker.commit(turn.action, turn.observation)
        return checked

    def _check(self, turn: Turn) -> CheckedTurn:
        tracker = self._tracker
        checked = check_turn(tracker, turn)
        if checked.verdict != "unknown" or turn.action.name not in tracker.toolbox.tools or tracker.is_transient(turn):
            return checked
        try:
            recalled = tracker.validate(turn.action) or tracker.recall(turn.action)
        except ProgramError as error:
            return CheckedTurn(turn, "crashed", reason=str(error))
        if recalled is None:
            return checked
        is_same = same_reply(mask_times(recalled.text), mask_times(turn.observation.text))
        return CheckedTurn(turn, "exact" if is_same else "wrong", recalled)
