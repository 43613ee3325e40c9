"""The program of the demo's world. It has two tools, and the learned rules answer for the others."""

from typing import Any

from nextstate import Observation, Table, Unknown

# The learned rules have tables of these names too, so the program sees what they write.
tables = {"contacts": Table(key="id"), "segments": Table(key="id")}


def count_audience(state: Any, segment_id: int) -> Any:
    if segment_id not in state["segments"]:
        return Observation(f"Error executing tool count_audience: Segment {segment_id} not found", is_error=True)
    return {"subscribers": len(state["contacts"].where(segment_id=segment_id, subscribed=True))}


def review_subject(state: Any, subject: str) -> Any:
    if "!" in subject:
        return {"verdict": "spammy", "advice": "Drop the capitals and exclamation marks."}
    if subject.isupper():
        raise Unknown("no recording reviews a subject in capitals that has no exclamation mark")
    if len(subject.split()) > 6:
        return {"verdict": "long", "advice": "Keep it to six words."}
    return {"verdict": "good", "advice": "Send it as it is."}
