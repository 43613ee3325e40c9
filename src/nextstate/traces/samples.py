"""Turn expansion, and the paper's seven loss-mask categories (section 3)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nextstate.core.types import Action, Trajectory, Turn
from nextstate.core.values import compact, leaves, seeded

SHARE_KEPT = {
    "echo": 0.05,
    "boilerplate": 0.1,
    "transform": 0.5,
    "expansion": 1.0,
    "retrieval": 1.0,
    "action": 1.0,
    "other": 1.0,
}
_SHORT_REPLY = 80
_WORD = re.compile(r"\w+")


def action_text(action: Action) -> str:
    """Returns what the agent wrote, without the JSON around it."""
    if action.name == "keystrokes":
        return " ".join(leaf for leaf in leaves(action.arguments) if isinstance(leaf, str))
    return " ".join(
        [action.name, *(leaf if isinstance(leaf, str) else compact(leaf) for leaf in leaves(action.arguments))]
    )


def category(turn: Turn) -> str:
    """Returns the first category in the paper's table that the turn matches."""
    sent, seen = action_text(turn.action), turn.observation.text
    asked, answered = (set(_WORD.findall(text.lower())) for text in (sent, seen))
    if not answered:
        return "action"
    overlap = len(asked & answered) / max(len(asked), 1)
    novelty = len(answered - asked) / len(answered)
    ratio = len(seen) / max(len(sent), 1)
    signatures = {
        "echo": overlap >= 0.7 and novelty < 0.3,
        "boilerplate": overlap >= 0.5 and novelty < 0.5,
        "transform": novelty < 0.5 and ratio < 1,
        "expansion": overlap >= 0.5 and novelty >= 0.5 and ratio > 1.5,
        "retrieval": novelty >= 0.6 and ratio > 1,
        "action": novelty >= 0.5 and (ratio <= 1 or len(seen) <= _SHORT_REPLY),
    }
    return next((name for name, matches in signatures.items() if matches), "other")


@dataclass(frozen=True)
class TurnSample:
    """One turn to predict from those before it."""

    trajectory: Trajectory
    position: int
    category: str
    has_loss: bool
    """A turn without loss stays as context for later ones."""


def expand(trajectory: Trajectory, seed: int = 0) -> Iterator[TurnSample]:
    for position, turn in enumerate(trajectory.turns):
        kind = category(turn)
        draw = seeded(seed, "loss mask", f"{trajectory.id}/{position}").random()
        yield TurnSample(trajectory, position, kind, draw < SHARE_KEPT[kind])
