"""`nextstate import` on one core, with secrets scrubbed, at one size and at ten times that. Linux only."""

import argparse
import gzip
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def records(logs):
    for log in logs:
        loaded = json.loads(gzip.decompress(log.read_bytes()))
        yield from loaded["simulations"] if isinstance(loaded, dict) else loaded


def write(path, logs, megabytes):
    """The logs' records over and over, each under a task id of its own, so that none is a duplicate."""
    with path.open("w") as file:
        for number, record in enumerate(itertools.cycle(records(logs))):
            print(json.dumps(record | {"task_id": number}), file=file)
            if file.tell() >= megabytes * 1e6:
                return


def timed(*command):
    """Seconds from start to exit, and the peak resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(["taskset", "-c", "0", *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def measure(logs, megabytes):
    for size in (megabytes, 10 * megabytes):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log.jsonl")
            # In a process of its own, since a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(target=write, args=(log, logs, size))
            writer.start()
            writer.join()
            parsing, _ = timed(
                sys.executable, "-c", "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)", log
            )
            seconds, memory = timed(sys.executable, "-m", "nextstate", "import", log, "-o", Path(folder, "data"))
        figures = {
            "seconds": seconds,
            "mb_per_second": size / seconds,
            "peak_mb": memory,
            "json_loads_mb_per_second": size / parsing,
        }
        print(json.dumps({"megabytes": size} | {name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, help="gzipped tau-bench and tau2-bench result files")
    parser.add_argument("--megabytes", type=int, default=100)
    measure(**vars(parser.parse_args()))
