"""Says why the learned rules leave a call unanswered. A run stores only that they do."""

from nextstate.core.errors import NoModelError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.domains.mcp.rule_text import why_rules_abstain
from nextstate.domains.mcp.tracker import UNSETTLED, ToolTracker
from nextstate.sim.world import World
from nextstate.view.steps import Episode, outcome_of
from nextstate.view.tracking import TrackedStep, tracked_steps

ALWAYS_IN_DOUBT = "unknown()"
SUCCESS_IS_NOT_UNDERSTOOD = "the recordings do not settle when this tool succeeds"


def lacks_a_reason(step: Json) -> bool:
    """Whether the step is unanswered, and `check`, `explore` or `eval` gave it only their general reason."""
    if outcome_of(step) != "unanswered" or "rules_reason" in step:
        return False
    reason: str = step.get("reason") or UNSETTLED
    return reason == UNSETTLED or reason.startswith(NoModelError.GENERAL_CAUSE)


def add_rules_reasons(world: World, scenario: Scenario, episode: Episode) -> None:
    if any(map(lacks_a_reason, episode["steps"])):
        for tracked in tracked_steps(world, scenario, episode):
            add_rules_reason(tracked)


def add_rules_reason(tracked: TrackedStep) -> None:
    """Gives the step a `rules_reason`, if it is unanswered because the rules do not settle it."""
    tracker, action = tracked.earlier, tracked.turn.action
    if not (isinstance(tracker, ToolTracker) and lacks_a_reason(tracked.step)):
        return
    is_left_to_rules = action.name in tracker.toolbox.tools and action.name not in tracker.toolbox.code.tools
    if is_left_to_rules and tracker.compute(action).reason == UNSETTLED:
        why = why_rules_abstain(tracker.scope(action))
        if why.endswith(f"`{ALWAYS_IN_DOUBT}`"):
            why = SUCCESS_IS_NOT_UNDERSTOOD
        tracked.step["rules_reason"] = f"the learned rules abstain: {why}"
