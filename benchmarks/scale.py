"""Importing, cleaning and predicting many trajectories: time, peak memory and disk. Linux only."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench_speed import server, write_rows
from nextstate.example.explorer import record_episode

CALLS, IN_A_FILE, CHARACTERS = 8, 2500, 2700


def as_log(run):
    messages = [{"role": "user", "content": "Look after the mailing list."}]
    for number, turn in enumerate(run.turns):
        call = {"name": turn.action.name, "arguments": json.dumps(turn.action.arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": call}]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": turn.observation.text})
    return json.dumps({"messages": messages})


def write(folder, lines, count):
    """Real episodes over and over, each with ids of its own, so that none is a duplicate."""
    folder.mkdir()
    for first in range(0, count, IN_A_FILE):
        numbers = range(first, min(first + IN_A_FILE, count))
        text = "".join(lines[n % len(lines)].replace("ct_", f"ct{n}_") + "\n" for n in numbers)
        (folder / f"{first:08d}.jsonl").write_text(text)


def megabytes(folder):
    return round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1)


def measured(*words):
    """On Ray, the memory is that of the process that writes the results."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "nextstate", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return {"seconds": round(time.perf_counter() - start, 1), "peak_mb": usage.ru_maxrss // 1000}


def predict(sizes):
    """Against a server that answers at once, so that the time is the client's."""

    async def answer(_):
        return "ok"

    for count in sizes:
        with tempfile.TemporaryDirectory() as place, server(answer) as url:
            (rows := Path(place, "rows")).mkdir()
            write_rows(rows, count, CHARACTERS)
            model, output = ["--model-name", "m", "--model-base-url", url], Path(place, "predictions")
            figures = measured("bench", "infer", "--data-dir", rows, "--output-dir", output, *model)
            disk = {"read_mb": megabytes(rows), "written_mb": megabytes(output)}
            print(json.dumps({"rows": count, "command": ["bench", "infer"]} | figures | disk), flush=True)


def import_and_clean(sizes):
    lines = [line for seed in range(200) if "ct_" in (line := as_log(asyncio.run(record_episode(seed, CALLS))))]
    for count in sizes:
        with tempfile.TemporaryDirectory() as place:
            write(logs := Path(place, "logs"), lines, count)
            for flags in ([], ["--ray"]):
                raw, clean = (Path(place, name + "".join(flags)) for name in ("raw", "clean"))
                for command, source, output in (("import", logs, raw), ("clean", raw, clean)):
                    figures = measured(command, source, "-o", output, *flags)
                    disk = {"read_mb": megabytes(source), "written_mb": megabytes(output)}
                    print(
                        json.dumps({"trajectories": count, "command": [command, *flags]} | figures | disk), flush=True
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--predict", action="store_true", help="`bench infer`, in place of `import` and `clean`")
    given = parser.parse_args()
    (predict if given.predict else import_and_clean)(given.sizes)
