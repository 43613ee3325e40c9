"""The episodes that nextstate's own commands save, read as the agent saw them."""

from pydantic import TypeAdapter

from nextstate.core.types import Json, Trajectory, Turn, Utterance
from nextstate.traces.formats.base import BadRecord, LogFormat

_TURNS = TypeAdapter(tuple[Turn, ...])
_TALK = TypeAdapter(tuple[Utterance, ...])


def read_episode(episode: dict[str, Json]) -> Trajectory:
    if episode["invalid"]:
        raise BadRecord("the simulator failed in this episode")
    talk = _TALK.validate_python(episode["talk"])
    return Trajectory(
        _TURNS.validate_python(episode["steps"]),
        task=next((line.text for line in talk if line.role == "user"), ""),
        task_id=str(episode["scenario"]),
        initial_state=str(episode.get("start") or ""),
        talk=talk,
        reward=float(bool(episode["succeeded"])),
    )


FORMATS = [
    LogFormat(
        "nextstate run",
        lambda row: {"scenario", "succeeded", "invalid", "steps"} <= row.keys(),
        read_episode,
        marks=("scenario",),
    )
]
