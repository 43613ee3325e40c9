"""Reads a step of a stored episode. There are three forms of step.

A recorded step has an `observation`. A scored step has the `real` reply, and the predicted `observation` unless it
was left unscored. A played step has the `observation` that the agent saw, and the `truth` beneath the faults.
"""

import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nextstate.agents.verifier import call_text
from nextstate.core.errors import NoModelError
from nextstate.core.types import Json, Observation, Turn
from nextstate.core.values import looks_like_error
from nextstate.domains.mcp.replies import wording
from nextstate.learn.differences import cause_of

Episode = dict[str, Json]
"""An episode in the form of a line of a run's `episodes.jsonl`."""
Outcome = Literal["exact", "wrong", "unanswered", "failed", ""]
"""`failed` is a turn on which the simulator or the program broke down. A turn that was not scored has ""."""
OUTCOMES: tuple[Outcome, ...] = ("exact", "wrong", "unanswered", "failed")
_BLAMES = ("doubled", "forbidden", "not asked for")
_NO_REASON = f"{NoModelError.GENERAL_CAUSE}, and no model was asked."


class TurnSummary(NamedTuple):
    """What lists and reports need to know about a turn."""

    tool: str
    outcome: Outcome
    source: str
    reason: str
    """Why it is not exact, without the call's values, so that like reasons are equal."""
    severity: int
    """0 if nothing went wrong. A row opens its episode at the first turn of the highest severity."""


def outcome_of(step: Json) -> Outcome:
    if "exact" not in step:
        return ""
    if step["exact"]:
        return "exact"
    if step.get("failure"):
        return "failed"
    return "wrong" if step["observation"] else "unanswered"


def reason_of(step: Json) -> str:
    """Returns why a scored step is not exact, and "" for any other step."""
    outcome = outcome_of(step)
    if outcome == "wrong":
        with contextlib.suppress(RecursionError):
            return cause_of(Observation.from_json(step["real"]), Observation.from_json(step["observation"]))
    if outcome in ("unanswered", "failed"):
        return str(step.get("failure") or step.get("rules_reason") or step.get("reason") or _NO_REASON)
    return ""


def true_turn(step: Json) -> Turn | None:
    """Returns what really happened at a step, or None if the call did not reach the environment."""
    if "truth" in step:
        return Turn.from_json(step["truth"]) if step["truth"] else None
    return Turn.from_json(step | {"observation": step.get("real") or step["observation"]})


def blames_of(episode: Episode) -> list[str]:
    """Returns what the verifier holds against each step, such as "doubled", or "" if nothing."""
    reasons = [reason for reason in episode.get("reasons", ()) if reason.startswith(_BLAMES)]
    blames = []
    made = set()
    for step in episode["steps"]:
        blame = ""
        if reasons and step.get("truth"):
            call = call_text(Turn.from_json(step["truth"]).action)
            reason = next((reason for reason in reasons if f": {call}" in reason), "")
            is_first_of_several = reason.startswith(f"doubled: {call}, ") and call not in made
            blame = "" if is_first_of_several else reason.partition(":")[0]
            made.add(call)
        blames.append(blame)
    return blames


def summaries_of(episode: Episode) -> Sequence[TurnSummary]:
    return [_summary(step, blame) for step, blame in zip(episode["steps"], blames_of(episode), strict=True)]


def _summary(step: Json, blame: str) -> TurnSummary:
    action, outcome = step["action"], outcome_of(step)
    reply = step.get("observation") or {}
    reason = reason_of(step)
    if outcome in ("wrong", "failed") or step.get("faults"):
        severity = 3
    elif outcome == "unanswered" or blame:
        severity = 2
    else:
        is_error = reply.get("is_error") or looks_like_error(reply.get("text", ""))
        severity = 1 if is_error and not outcome else 0
    general_reason = wording(reason, action["arguments"]) if reason else ""
    return TurnSummary(action["name"], outcome, reply.get("source", ""), general_reason, severity)
