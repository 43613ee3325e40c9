"""Small real systems to explore, each with records that were there before."""

import copy
import itertools
import json
import re
from pathlib import Path

from nextstate.core.types import Action, Observation, Tool
from nextstate.explore.guard import Policy
from nextstate.explore.run import Exploration
from nextstate.http.openapi import read_openapi
from nextstate.http.operations import Api
from nextstate.sim.world import World

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
NOT_FOUND = 404, {"message": "no such thing"}


def _operation(name, path, body=None, required=(), query=()):
    parameters = [
        {"in": "path", "name": part, "required": True, "schema": TEXT if part == "shelf" else NUMBER}
        for part in re.findall(r"{(\w+)}", path)
    ]
    parameters += [{"in": "query", "name": part, "schema": NUMBER} for part in query]
    operation = {"operationId": name, "parameters": parameters, "responses": {}}
    if body:
        schema = {"type": "object", "properties": body, "required": list(required)}
        operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
    return operation


def _document():
    box, boxes = "/shelves/{shelf}/boxes/{position}", "/shelves/{shelf}/boxes"
    rows = [
        ("get", "/shelves", "list_shelves"),
        ("post", "/shelves", "create_shelf", {"name": TEXT, "note": TEXT}, ["name"]),
        ("get", "/shelves/{shelf}", "get_shelf"),
        ("delete", "/shelves/{shelf}", "delete_shelf"),
        ("get", boxes, "list_boxes", None, (), ["page", "limit"]),
        ("post", boxes, "create_box", {"title": TEXT, "id": NUMBER}, ["title"]),
        ("get", box, "get_box"),
        ("patch", box, "edit_box", {"title": TEXT}),
        ("delete", box, "delete_box"),
        ("get", "/settings", "get_settings"),
        ("put", "/settings", "put_settings", {"motto": TEXT}),
        ("post", "/settings", "post_settings", {"motto": TEXT}),
        ("delete", "/cache", "clear_cache"),
        ("post", "/reset", "wipe"),
    ]
    paths = {}
    for method, path, name, *rest in rows:
        paths.setdefault(path, {})[method] = _operation(name, path, *rest)
    return {"openapi": "3.0.0", "paths": paths}


DOCUMENT = _document()
OPERATIONS = read_openapi(DOCUMENT, Path("openapi.json"))


class Shelves:
    """An HTTP API with traps. A box is found by its `number` and not its `id`, and both of its creates overwrite."""

    tools = OPERATIONS

    def __init__(self):
        self.sent = []
        self.restore()

    def restore(self):
        boxes = {number: {"id": 50 + number, "number": number, "title": f"Box {number}"} for number in range(1, 4)}
        self.data = {
            "shelves": {name: {"note": "old", "boxes": copy.deepcopy(boxes)} for name in ("attic", "ledger")},
            "settings": {"motto": "tidy"},
            "cache": ["warm"],
        }
        self._ids = itertools.count(2)

    async def reset(self, seed=0):
        return Observation("")

    async def close(self):
        pass

    async def step(self, action):
        self.sent.append(action)
        status, body = self.answer(action.name, dict(action.arguments))
        return Observation(json.dumps({"status": status, "body": body}), is_error=status >= 400)

    def methods(self):
        return {Api(self.tools).operations[action.name].method for action in self.sent}

    def answer(self, name, given):
        shelves = self.data["shelves"]
        if name in ("put_settings", "post_settings", "clear_cache", "wipe"):
            self.data["cache" if name == "clear_cache" else "settings"] = given
            return 200, {}
        if name == "get_settings":
            return 200, self.data["settings"]
        if name == "list_shelves":
            return 200, [self._shelf(shelf) for shelf in shelves]
        if name == "create_shelf":
            if not re.fullmatch(r"[\w -]+", given.get("name", "")):
                return 422, {"message": "bad name"}
            shelves[given["name"]] = {"note": given.get("note", ""), "boxes": {}}
            return 201, self._shelf(given["name"])
        if given["shelf"] not in shelves:
            return NOT_FOUND
        if name == "get_shelf":
            return 200, self._shelf(given["shelf"])
        if name == "delete_shelf":
            del shelves[given["shelf"]]
            return 200, {}
        return self._answer_on_boxes(name, given, shelves[given["shelf"]]["boxes"])

    def _shelf(self, name):
        shelf = self.data["shelves"][name]
        return {"name": name, "note": shelf["note"], "size": len(shelf["boxes"])}

    def _answer_on_boxes(self, name, given, boxes):
        if name == "list_boxes":
            limit, page = given.get("limit", 10), given.get("page", 1)
            return 200, list(boxes.values())[(page - 1) * limit : page * limit]
        if name == "create_box":
            if not given.get("title"):
                return 422, {"message": "a title is required"}
            for shelf in self.data["shelves"].values():
                for box in shelf["boxes"].values():
                    if box["id"] == given.get("id"):
                        box["title"] = given["title"]
                        return 200, box
            number = max(boxes, default=0) + 1
            boxes[number] = {"id": 100 * next(self._ids), "number": number, "title": given["title"]}
            return 201, boxes[number]
        if given["position"] not in boxes:
            return NOT_FOUND
        if name == "delete_box":
            del boxes[given["position"]]
            return 200, {}
        if name == "edit_box" and "title" in given:
            boxes[given["position"]]["title"] = given["title"]
        return 200, boxes[given["position"]]


def tool(name, annotations=None, /, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Tool(name, input_schema=schema, annotations=annotations)


READ_ONLY = {"readOnlyHint": True}


class Desk:
    """An MCP server whose cards and pins have the same small ids."""

    tools = (
        tool("list_cards", READ_ONLY),
        tool("get_card", READ_ONLY, id=NUMBER),
        tool("list_pins"),
        tool("create_card", title=TEXT),
        tool("update_card", id=NUMBER, title=TEXT),
        tool("delete_card", id=NUMBER),
        tool("delete_pin", id=NUMBER),
        tool("set_theme", name=TEXT),
        tool("reset_desk"),
    )

    def __init__(self):
        self.sent = []
        self.restore()

    def restore(self):
        self.cards = {1: "Call the bank", 2: "Water the plants"}
        self.pins = list(range(1, 60))
        self.theme = "plain"
        self._ids = itertools.count(3)

    async def reset(self, seed=0):
        return Observation("")

    async def close(self):
        pass

    async def step(self, action):
        self.sent.append(action)
        try:
            return Observation(json.dumps(self._answer(action.name, action.arguments)))
        except (KeyError, ValueError):
            return Observation("Error: not found", is_error=True)

    def _answer(self, name, given):
        if name == "list_cards":
            return [{"id": id, "title": title} for id, title in self.cards.items()]
        if name == "list_pins":
            return [{"id": id} for id in self.pins[:10]]
        if name == "delete_pin":
            return self.pins.remove(given["id"])
        if name == "set_theme":
            self.theme = given["name"]
            return "ok"
        if name == "reset_desk":
            return self.cards.clear()
        id = next(self._ids) if name == "create_card" else given["id"]
        if name == "delete_card":
            return {"deleted": self.cards.pop(id)}
        if name == "create_card" or (name == "update_card" and id in self.cards):
            self.cards[id] = given["title"]
        return {"id": id, "title": self.cards[id]}


async def explored(system, folder, *, reset=None, seed=0, **policy):
    """Explores with a world that learns nothing, which is quick."""
    exploration = Exploration(system, Policy(**policy), folder, None, reset=reset, seed=seed)
    await exploration.run(lambda: World.describe([tool("nothing")], "", {}))
    return exploration.result


def call(name, /, **arguments):
    return Action(name, arguments)
