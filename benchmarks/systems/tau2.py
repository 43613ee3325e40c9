"""tau2-bench's retail and airline systems, from the recorded runs of several agents.

The runs are read from the folder that NEXTSTATE_TRACES names, and retail's database from `exports` beside it.
They are split by task, so that no task is in both sets. Different tasks can be about the same customer.
"""

import functools
import gzip
import json
import os
from dataclasses import replace
from pathlib import Path

from benchmarks.systems.base import System
from nextstate import read_logs
from nextstate.core.errors import InputError
from nextstate.core.values import seeded
from nextstate.traces.formats.tools import read_tools_file

TRACES = Path(os.environ.get("NEXTSTATE_TRACES", Path(__file__).parents[3] / "shared" / "traces"))
TEST_SHARE = 0.3


def read_runs(domain):
    files = sorted((TRACES / "tau2-bench").glob(f"{domain}-*"))
    if not files:
        raise InputError(f"There are no {domain} runs in {TRACES / 'tau2-bench'}. Set NEXTSTATE_TRACES.")
    runs = list(read_logs(*files))
    if domain != "retail":
        return runs
    tools = read_tools_file(TRACES / "tool-schemas" / "tau2-retail.jsonl")
    return [replace(run, tools=tools) for run in runs]


def test_task_ids(runs):
    task_ids = sorted({run.task_id for run in runs})
    return set(seeded(0, "tau2").sample(task_ids, round(len(task_ids) * TEST_SHARE)))


async def training_runs(domain):
    runs = read_runs(domain)
    held_out = test_task_ids(runs)
    return [run for run in runs if run.task_id not in held_out]


async def test_runs(domain):
    runs = read_runs(domain)
    held_out = test_task_ids(runs)
    return [run for run in runs if run.task_id in held_out]


def retail_database():
    with gzip.open(TRACES.parent / "exports" / "tau2-retail.json.gz") as file:
        database = json.load(file)
    return {name: list(table.values()) for name, table in database.items()}


def recorded_system(domain, export):
    training = functools.partial(training_runs, domain)
    test = functools.partial(test_runs, domain)
    return System(f"tau2-{domain}", training, test, export)


RETAIL = recorded_system("retail", retail_database)
AIRLINE = recorded_system("airline", None)
