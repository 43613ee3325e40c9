"""A made-up MCP server for hiring bikes, with every kind of reply. As a script, it serves on stdio."""

import json
import os
import sys
from pathlib import Path

IMAGE = {"type": "image", "mimeType": "image/png", "data": "aGk="}
SOUND = {"type": "audio", "mimeType": "audio/wav", "data": "cmluZw==", "annotations": {"audience": ["user"]}}
GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}, "resources": {}, "prompts": {}, "completions": {}},
    "serverInfo": {"name": "hire", "title": "Bike hire", "version": "3"},
    "instructions": "Look a bike up before renting it.",
}


class Refused(Exception):
    """A protocol error, with its code and its message."""


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def strings(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


BIKE = strings("bike_id", "status", "dock")
TOOLS = [
    {"name": "rent_bike", "title": "Rent a bike", "inputSchema": strings("bike_id"), "outputSchema": BIKE},
    {"name": "get_bike", "inputSchema": strings("bike_id"), "outputSchema": BIKE},
    {"name": "list_bikes", "inputSchema": strings("dock")},
    {"name": "find_manual", "inputSchema": strings("bike_id"), "annotations": {"readOnlyHint": True}},
    {"name": "show_bell", "inputSchema": strings()},
    {"name": "get_place", "inputSchema": strings(), "annotations": {"readOnlyHint": True}},
]
LISTS = {
    "initialize": GREETING,
    "tools/list": {"tools": TOOLS},
    "resources/list": {"resources": [{"uri": "hire://manuals/B1", "name": "B1 manual", "mimeType": "text/plain"}]},
    "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "hire://manuals/{id}", "name": "Manuals"}]},
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]},
}


class Hire:
    def __init__(self, docks=("north", "south", "east")):
        self.bikes = {}
        for number in range(1, 41):
            self.bikes[f"B{number}"] = {"bike_id": f"B{number}", "status": "free", "dock": docks[number % len(docks)]}

    def respond(self, method, params):
        try:
            return {"result": json.loads(json.dumps(self._result(method, params)))}
        except Refused as error:
            return {"error": {"code": error.args[0], "message": error.args[1]}}

    def _result(self, method, params):
        if method == "tools/call":
            return getattr(self, params["name"])(**params.get("arguments") or {})
        if method == "resources/read":
            if not params["uri"].startswith("hire://manuals/"):
                raise Refused(-32002, "Resource not found")
            return {"contents": [{"uri": params["uri"], "text": "Oil the chain."}]}
        if method == "prompts/get":
            return {"messages": [{"role": "user", "content": text(f"Greet {params['arguments']['who']}.")}]}
        if method == "completion/complete":
            return {"completion": {"values": ["Ada", "Alan"]}}
        if method not in LISTS:
            raise Refused(-32601, "Method not found")
        return LISTS[method]

    def get_bike(self, bike_id):
        if bike_id not in self.bikes:
            raise Refused(-32603, f"Bike {bike_id} not found")
        bike = self.bikes[bike_id]
        return {"content": [text(f"Bike {bike_id} is {bike['status']}.")], "structuredContent": bike}

    def rent_bike(self, bike_id):
        if bike_id not in self.bikes:
            return {"content": [text(f"Bike {bike_id} not found")], "isError": True}
        if self.bikes[bike_id]["status"] == "rented":
            raise Refused(-32010, f"Bike {bike_id} is already rented")
        self.bikes[bike_id]["status"] = "rented"
        return {"content": [text(f"Rented {bike_id}.")], "structuredContent": self.bikes[bike_id]}

    def list_bikes(self, dock):
        return {"content": [text(bike) for bike in self.bikes.values() if bike["dock"] == dock]}

    def find_manual(self, bike_id):
        link = {"type": "resource_link", "uri": f"hire://manuals/{bike_id}", "name": "Manual"}
        return {"content": [text("See the manual."), link]}

    def show_bell(self):
        sheet = {"type": "resource", "resource": {"uri": "hire://bell.pdf", "blob": "JVBERg=="}}
        return {"content": [text("The bell:"), text("It rings."), IMAGE, SOUND, sheet]}

    def get_place(self):
        return {"content": [text({"folder": Path.cwd().name, "town": os.environ.get("TOWN")})]}


if __name__ == "__main__":
    server = Hire()
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            response = server.respond(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
