"""The turns that `check` and `explore` compared, in the form in which `eval` stores its own."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from nextstate.core.types import Json, Trajectory
from nextstate.domains.mcp.checker import CheckedTurn
from nextstate.evaluate.fidelity import as_entry


def checked_episode(recording: Trajectory, turns: Sequence[CheckedTurn]) -> dict[str, Json]:
    """Returns the line that a run stores."""
    episode = as_entry(replace(recording, turns=tuple(checked.turn for checked in turns)), [])
    for step, checked in zip(episode["steps"], turns, strict=True):
        step["observation"] = asdict(checked.predicted) if checked.predicted else None
        step["exact"] = checked.verdict == "exact"
        step["failure"] = checked.reason if checked.verdict == "crashed" else None
        step["reason"] = f"line {checked.line}: {checked.reason}" if checked.line else checked.reason
    return episode
