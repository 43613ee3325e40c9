"""Real systems that we did not write, and seeded agents that use them.

Only the agents know these systems. Nothing here is given to the simulator but recordings and an export.
"""

import copy
import json
import os
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import mcp

from nextstate import Action, Observation, Trajectory, Turn
from nextstate.core.values import parse_or_text, seeded
from nextstate.real.mcp import McpEnvironment
from nextstate.traces.formats.tools import read_tools

WORDS = [
    "amber",
    "basalt",
    "cobalt",
    "delta",
    "ember",
    "fjord",
    "garnet",
    "harbor",
    "indigo",
    "jasper",
    "kelp",
    "lagoon",
    "meadow",
    "nickel",
    "onyx",
]


async def record(environment, agent, seed, calls=20):
    """`agent` is a generator function: it yields (name, arguments) and is sent each reply."""
    await environment.reset(seed)
    try:
        actions, reply, turns = agent(seeded(seed, "agent")), None, []
        for _ in range(calls):
            action = Action(*actions.send(reply))
            turns.append(Turn(action, await environment.step(action)))
            reply = parse_or_text(turns[-1].observation.text)
        return Trajectory(tuple(turns), id=f"episode-{seed}", tools=tuple(environment.tools))
    finally:
        await environment.close()


def some(draw, *calls):
    for call in calls:
        if draw.random() < 0.5:
            yield call


def phrase(draw):
    return " ".join(draw.sample(WORDS, 3))


def memory_state():
    draw = seeded(0, "memory")
    names = [f"{word.capitalize()} {kind}" for word in WORDS[:5] for kind in ("Team", "Site")]
    entities = [
        {
            "name": name,
            "entityType": draw.choice(["group", "place"]),
            "observations": [phrase(draw), phrase(draw)],
        }
        for name in names
    ]
    pairs = dict.fromkeys(tuple(draw.sample(names, 2)) for _ in range(12))
    relations = [{"from": a, "to": b, "relationType": draw.choice(["visits", "funds"])} for a, b in pairs]
    return {"entities": entities, "relations": relations}


def memory_environment():
    """The MCP project's server-memory, started afresh on the same graph for every episode."""
    program = shutil.which("mcp-server-memory")
    if program is None:
        raise SystemExit("mcp-server-memory is not on PATH. Run `make tools`, and add .tools/bin to PATH.")

    @asynccontextmanager
    async def connect(seed):
        with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as quiet:
            state, graph = memory_state(), Path(folder, "memory.jsonl")
            rows = [{"type": "entity"} | row for row in state["entities"]]
            rows += [{"type": "relation"} | row for row in state["relations"]]
            graph.write_text("\n".join(map(json.dumps, rows)))
            server = mcp.StdioServerParameters(command=program, env={"MEMORY_FILE_PATH": str(graph)})
            async with mcp.Client(mcp.stdio_client(server, errlog=quiet)) as client:
                yield client

    return McpEnvironment(connect)


def memory_agent(draw):
    state = memory_state()
    notes = {entity["name"]: list(entity["observations"]) for entity in draw.sample(state["entities"], 4)}
    relations = draw.sample(state["relations"], 3)
    while True:
        names = draw.sample(sorted(notes), draw.choice([1, 1, 2]))
        match draw.choice(["create", "relate", "note", "note", "forget", "unrelate", "delete"]):
            case "create":
                names = list(
                    {draw.choice([f"{draw.choice(WORDS).capitalize()} Club"] * 3 + [name]): 0 for name in names}
                )
                new = [{"name": name, "entityType": "club", "observations": [phrase(draw)]} for name in names]
                notes = {entity["name"]: list(entity["observations"]) for entity in new} | notes
                yield "create_entities", {"entities": new}
            case "relate":
                fresh = {
                    "from": names[0],
                    "to": draw.choice(sorted(notes)),
                    "relationType": draw.choice(WORDS),
                }
                relations.append(draw.choice([fresh, fresh, fresh, draw.choice(relations)]))
                yield "create_relations", {"relations": relations[-1:]}
            case "note":
                added = [
                    {"entityName": name, "contents": [phrase(draw), *notes[name][: draw.randint(0, 1)]]}
                    for name in names
                ]
                for item in added:
                    notes[item["entityName"]].append(item["contents"][0])
                yield "add_observations", {"observations": added}
            case "forget":
                deletions = [{"entityName": name, "observations": [draw.choice(notes[name])]} for name in names]
                yield "delete_observations", {"deletions": deletions}
            case "unrelate":
                names = [(relation := draw.choice(relations))["from"]]
                yield "delete_relations", {"relations": [relation]}
            case "delete":
                yield "delete_entities", {"entityNames": names}
        query = draw.choice([names[0].split()[0].lower(), draw.choice(WORDS), "club", "Place"])
        yield from some(draw, ("open_nodes", {"names": names}), ("search_nodes", {"query": query}))
        if draw.random() < 0.2:
            yield "read_graph", {}


def ticket_state():
    draw = seeded(0, "tickets")
    tickets = [
        {
            "id": id,
            "title": phrase(draw).capitalize(),
            "description": phrase(draw),
            "status": draw.choice(["Open", "Open", "Closed"]),
            "priority": draw.randint(1, 5),
            "created_by": draw.choice(["ana", "ben"]),
        }
        for id in range(1, 9)
    ]
    return {"ticket_queue": tickets}


class TicketEnvironment:
    """BFCL's TicketAPI backend, called directly."""

    def __init__(self):
        try:
            import bfcl_eval
            from bfcl_eval.eval_checker.multi_turn_eval.func_source_code.ticket_api import TicketAPI
        except ImportError:
            raise SystemExit("bfcl-eval is not installed. Run `make tools`.") from None
        documents = Path(bfcl_eval.__file__).parent / "data/multi_turn_func_doc/ticket_api.json"
        self.tools = read_tools(documents.read_text().splitlines())
        self._backend = TicketAPI()

    async def reset(self, seed=0):
        self._backend._load_scenario(ticket_state() | {"ticket_counter": 9, "current_user": "ana"})
        return Observation("")

    async def step(self, action):
        if action.name not in {tool.name for tool in self.tools}:
            return Observation(f"No tool named {action.name}", is_error=True)
        return Observation(json.dumps(getattr(self._backend, action.name)(**copy.deepcopy(action.arguments))))

    async def close(self):
        pass


def ticket_agent(draw):
    ids = draw.sample(range(1, 9), 3)
    while True:
        ticket = {"ticket_id": draw.choice(ids) if draw.random() < 0.9 else draw.randint(50, 99)}
        match draw.choices(["create", "close", "resolve", "edit", "session"], [3, 2, 2, 3, 1])[0]:
            case "create":
                priority = draw.choice([1, 2, 3, 4, 5, 1, 2, 3, 0, 7])
                reply = yield (
                    "create_ticket",
                    {"title": phrase(draw), "description": phrase(draw), "priority": priority},
                )
                if "id" in reply:
                    ids.append(reply["id"])
                    ticket = {"ticket_id": reply["id"]}
            case "close":
                yield "close_ticket", ticket
            case "resolve":
                yield "resolve_ticket", ticket | {"resolution": phrase(draw)}
            case "edit":
                options = {"title": phrase(draw), "description": phrase(draw), "priority": draw.randint(1, 5)}
                yield "edit_ticket", ticket | {"updates": dict(draw.sample(sorted(options.items()), 2))}
            case "session":
                yield draw.choice(
                    [
                        ("logout", {}),
                        ("ticket_login", {"username": draw.choice(["ana", "ben"]), "password": "x"}),
                    ]
                )
                yield from some(draw, ("ticket_get_login_status", {}))
        listing = draw.choice([{}, {"status": "open"}, {"status": "Closed"}])
        yield from some(
            draw, ("get_ticket", ticket), draw.choice([("get_user_tickets", listing), ("get_ticket", ticket)])
        )
