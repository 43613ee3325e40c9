"""How long it takes to save the report of one long episode: as a data set, as a run of `eval`, and as a world.

Half of the turns create a record, and the others read one back. Each figure is the least processor time of three
saves, without start-up.
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from nextstate import Action, Observation, Trajectory, Turn, World
from nextstate.cli.viewer import save_report
from nextstate.core.types import Utterance
from nextstate.traces import store

LENGTHS = (250, 2500)


def recording(name, length):
    turns, talk = [], []
    for number in range(length // 2):
        note = {"id": f"{name}-{number}", "title": f"Title {number} of {name}", "done": False}
        turns.append(Turn(Action("create_note", {"title": note["title"]}), Observation(json.dumps(note))))
        turns.append(Turn(Action("get_note", {"id": note["id"]}), Observation(json.dumps(note))))
        talk.append(Utterance("assistant", f"I have saved note {number}.", len(turns)))
    return Trajectory(tuple(turns), id=name, task="Take notes.", talk=tuple(talk))


def seconds_to_save(path):
    seconds = timeit.repeat(
        lambda: save_report(path, path.with_suffix(".html")), timer=time.process_time, number=1, repeat=3
    )
    return round(min(seconds), 2)


def measure(folder, length):
    short = [recording(f"short{number}", 8) for number in range(10)]
    long = recording("long", length)
    world = World.build(short)
    world.save(folder / "small-world")
    World(world.spec, [*short, long]).save(folder / "world")
    store.append(folder / "data", [long])
    evaluation = ["eval", folder / "small-world", folder / "data", "--model", "none", "-o", folder / "run"]
    subprocess.run([sys.executable, "-m", "nextstate", *evaluation], check=True, capture_output=True)
    return {f"{kind}_seconds": seconds_to_save(folder / kind) for kind in ("data", "run", "world")}


if __name__ == "__main__":
    for length in LENGTHS:
        with tempfile.TemporaryDirectory() as name:
            print(json.dumps({"turns": length} | measure(Path(name), length)), flush=True)
