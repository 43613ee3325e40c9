"""Recorded traffic and servers that the HTTP tests share."""

import contextlib
import json
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from nextstate import Simulator, Trajectory
from nextstate.core.faults import read_faults
from nextstate.core.scenario import Scenario
from nextstate.http.messages import Request, Response, turn_of
from nextstate.serve.app import http_app
from nextstate.serve.episodes import Episodes
from nextstate.serve.http import running
from nextstate.serve.openenv import ScenarioChoice

PROGRAM = Path(__file__).with_name("notes_program.py")
JSON = {"content-type": "application/json"}


def turn(line, reply=None, status=200, sent=None):
    """`line` is such as "GET /posts/7"."""
    method, path = line.split()
    request = Request(method, f"https://shop.test{path}", JSON, b"" if sent is None else json.dumps(sent).encode())
    return turn_of(request, Response(status, JSON, json.dumps({} if reply is None else reply).encode()))


def run_of(*turns):
    return Trajectory(turns)


def entry(line, reply="{}", status=200, *, sent=(), received=(), posted=None, content=(), **extras):
    """An entry of a HAR file. `sent` and `received` are headers."""
    method, url = line.split()

    def listed(headers):
        return [{"name": name, "value": value} for name, value in dict(headers).items()]

    request = {"method": method, "url": url if "://" in url else f"https://shop.test{url}", "headers": listed(sent)}
    if posted:
        request["postData"] = posted
    text = reply if isinstance(reply, str) else json.dumps(reply)
    content = {"mimeType": "application/json", "text": text, "size": len(text)} | dict(content)
    return {
        "request": request,
        "response": {"status": status, "headers": listed(received), "content": content},
    } | extras


def write_har(path, *entries):
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}))
    return path


def replies(run):
    return [json.loads(turn.observation.text) for turn in run.turns]


@contextlib.contextmanager
def serving_app(app, token=None):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(running(app, token)) as url:
        yield url


def serving_world(world, faults=(), token=None, **options):
    scenario = Scenario().with_faults(read_faults(faults))
    choice = ScenarioChoice(lambda chosen: Simulator(world, chosen, **options), {"default": scenario})
    episodes = Episodes(choice.environment_for)
    return serving_app(http_app(episodes, world, choice), token)
