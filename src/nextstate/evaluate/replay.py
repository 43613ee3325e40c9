"""The baseline: plain replay by tool and arguments, with no notion of state."""

from collections import defaultdict
from collections.abc import Iterable

from nextstate.core.types import Action, Observation, Trajectory
from nextstate.core.values import canonical


class PlainReplay:
    def __init__(self, trajectories: Iterable[Trajectory]) -> None:
        # The first reply in each of two recordings, so that one is left when the other is being scored.
        self._replies: dict[tuple[str, str], dict[str, Observation]] = defaultdict(dict)
        for trajectory in trajectories:
            for turn in trajectory.turns:
                replies = self._replies[turn.action.name, canonical(turn.action.arguments)]
                if len(replies) < 2:
                    replies.setdefault(trajectory.id, turn.observation)

    def reply(self, action: Action, without: str | None = None) -> Observation | None:
        replies = self._replies.get((action.name, canonical(action.arguments)), {})
        return next((reply for id, reply in replies.items() if id != without), None)
