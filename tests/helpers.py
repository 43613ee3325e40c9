"""What several test files share."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nextstate import Action, Observation, Simulator, Trajectory, Turn
from nextstate.core.values import parse_or_text
from nextstate.models.chat import Completion
from nextstate.models.loading import WorldModel
from nextstate.models.presets import PRESETS

ROOT = Path(__file__).parent.parent
TRACES = Path(os.environ.get("NEXTSTATE_TRACES", ROOT.parent / "shared" / "traces"))
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEXTSTATE = [sys.executable, "-m", "nextstate"]
needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="third-party logs are absent: set NEXTSTATE_TRACES")


def program(name):
    if path := shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: .ci/run shows how to get it")
    return None


def cli(*arguments, stdin="", expect=0):
    result = subprocess.run(
        [*NEXTSTATE, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=300
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expect, result.stderr
    return result


@contextlib.contextmanager
def served(*arguments):
    """Yields the address that a command prints when it listens."""
    command = [*NEXTSTATE, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://[\d.]+:\d+", line)))
        finally:
            process.kill()


def text(reply):
    return reply if isinstance(reply, str) else json.dumps(reply)


def episode(*calls, **fields):
    """Each call is (name, arguments, reply). A reply that starts with "Error" is one."""
    turns = (Turn(Action(n, a), Observation(text(r), is_error=text(r).startswith("Error"))) for n, a, r in calls)
    return Trajectory(tuple(turns), **fields)


def openai_log(*calls, **fields):
    messages = [{"role": "user", "content": "Please help."}]
    for number, (name, arguments, reply) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text(reply)})
    return {"messages": messages, **fields}


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class Session:
    """A simulator to call without `await`: `session.get_order(id=1)` gives the parsed reply."""

    def __init__(self, world, scenario=None, seed=0, **options):
        self.simulator = Simulator(world, scenario, **options)
        asyncio.run(self.simulator.reset(seed))

    def __getattr__(self, name):
        def call(**arguments):
            self.last = asyncio.run(self.simulator.step(Action(name, arguments)))
            return parse_or_text(self.last.text)

        return call


class ScriptedChat:
    name = "scripted"

    def __init__(self, answers, context):
        self.answers, self.requests, self.context = list(answers), [], context

    async def context_length(self):
        return self.context

    def count_tokens(self, text):
        return len(text) // 4

    async def complete(self, request):
        self.requests.append(request)
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return Completion(text(answer))


def scripted(*answers, preset="chat", context=None):
    return WorldModel("scripted", PRESETS[preset], None, ScriptedChat(answers, context))
