"""How the time of `nextstate build` grows with the tools, a reply's length and the export. Each grows tenfold."""

import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def parcel(kind, number):
    draw = random.Random(number)
    return {
        f"{kind}_id": f"{kind}-{number}",
        "status": draw.choice(["waiting", "waiting", "shipped"]),
        f"{kind}_owner": draw.choice(["Ida", "Joe", "Kim", "Lev"]),
        f"{kind}_zip": str(draw.randint(10_000, 99_999)),
        f"{kind}_kilos": round(draw.uniform(1, 90), 2),
        f"{kind}_pieces": draw.randint(1, 9),
        f"{kind}_fragile": draw.random() < 0.3,
        f"{kind}_sent": f"2026-0{draw.randint(1, 9)}-{draw.randint(10, 28)}",
    }


def calls(kinds, episodes, rows):
    """Each kind of record has two tools."""
    draw = random.Random(0)
    for episode in range(episodes):
        for number in draw.sample(range(rows), 4):
            kind = "kind" + "".join(chr(ord("a") + int(digit)) for digit in str(draw.randrange(kinds)))
            record = parcel(kind, number)
            call = {"session_id": episode, "arguments": {f"{kind}_id": record[f"{kind}_id"]}}
            yield call | {"tool": f"get_{kind}", "result": record}
            reply = record | {"status": "cancelled"} if record["status"] == "waiting" else "Error: it has left"
            yield call | {"tool": f"cancel_{kind}", "result": reply}


def seconds_to_build(log, export=()):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "log.jsonl").write_text("".join(json.dumps(call) + "\n" for call in log))
        command = [sys.executable, "-m", "nextstate", "build", folder / "log.jsonl", "-o", folder / "world"]
        if export:
            with (folder / "kindas.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, list(export[0]))
                writer.writeheader()
                writer.writerows(export)
            command += ["--state", folder / "kindas.csv"]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def with_tools(count):
    return seconds_to_build(calls(count // 2, episodes=5 * count, rows=30))


def with_a_reply_of(count):
    reply = {"items": [{"id": f"i{number}", "size": number} for number in range(count)]}
    return seconds_to_build([{"session_id": 0, "tool": "list_items", "arguments": {}, "result": reply}])


def with_an_export_of(count):
    return seconds_to_build(calls(1, episodes=60, rows=count), [parcel("kinda", number) for number in range(count)])


if __name__ == "__main__":
    print("| Input | Seconds | With ten times as much |\n|---|---|---|")
    for label, measure, size in [
        ("20 tools, in 100 episodes", with_tools, 20),
        ("a reply of 5,000 records", with_a_reply_of, 5000),
        ("an export of 10,000 rows", with_an_export_of, 10_000),
    ]:
        print(f"| {label} | {measure(size):.1f} | {measure(10 * size):.1f} |", flush=True)
