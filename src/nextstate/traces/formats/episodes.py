"""The episodes of our own runs, as the agent saw them."""

from nextstate.core.types import Json, Trajectory, Turn, Utterance
from nextstate.traces.formats.base import BadRecord, Layout


def read_episode(episode: dict[str, Json]) -> Trajectory:
    if episode["invalid"]:
        raise BadRecord("the simulator failed in this episode")
    talk = tuple(Utterance(**line) for line in episode["talk"])
    return Trajectory(
        tuple(map(Turn.from_json, episode["steps"])),
        task=next((line.text for line in talk if line.role == "user"), ""),
        task_id=episode["scenario"],
        initial_state=episode["start"],
        talk=talk,
        reward=float(episode["succeeded"]),
    )


LAYOUTS = [
    Layout("nextstate run", lambda row: {"scenario", "succeeded", "invalid", "steps"} <= row.keys(), read_episode)
]
