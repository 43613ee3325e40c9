"""Recordings of the bike hire server, and a client for worlds built from them."""

import random
from dataclasses import replace

import mcp

from nextstate import Action, Simulator
from nextstate.real.mcp import request_for, to_wire
from nextstate.serve.episodes import Episodes
from nextstate.serve.mcp import mcp_server
from nextstate.traces.formats.cassettes import McpSession
from tests.hire_server import LISTS, Hire


def recording(calls, id, server=None, name=""):
    server, session = server or Hire(), McpSession(name)
    for method in LISTS:
        session.exchange(method, {}, server.respond(method, {}))
    for tool, arguments in calls:
        method, params = request_for(Action(tool, arguments))
        session.exchange(method, params, server.respond(method, params))
    return replace(session.trajectory(), id=id)


def visit(seed):
    """Bikes above B30 are seen only in lists."""
    draw = random.Random(seed)
    first, second = ({"bike_id": f"B{number}"} for number in draw.sample(range(1, 31), 2))
    missing = {"bike_id": f"B{draw.randrange(100, 999)}"}
    dock = {"dock": draw.choice(["north", "south", "east"])}
    calls = [("show_bell", {}), ("list_bikes", dock), ("get_bike", first), ("rent_bike", first), ("get_bike", first)]
    calls += [("get_bike", second), ("find_manual", second), ("list_bikes", dock)]
    return calls + draw.sample([("rent_bike", first), ("get_bike", missing), ("rent_bike", missing)], 2)


def recordings(count=30):
    return [recording(visit(seed), f"visit-{seed}") for seed in range(count)]


def client_of(world, scenario=None, server="", mode="auto", **options):
    episodes = Episodes(lambda _: Simulator(world, scenario, **options))
    return mcp.Client(mcp_server(episodes, world.servers, server), mode=mode)


async def answer(pending):
    """Returns a response in the form that `Hire.respond` gives."""
    try:
        result = to_wire(await pending)
    except mcp.MCPError as error:
        return {"error": {"code": error.code, "message": error.message}}
    added = ("_meta", "resultType", "ttlMs", "cacheScope")
    return {"result": {key: value for key, value in result.items() if key not in added and value is not False}}
