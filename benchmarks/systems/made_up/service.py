"""What the two made-up, model-written services share: tables in memory, checked arguments and refusals."""

import json
from decimal import ROUND_HALF_UP, Decimal

import jsonschema_rs

from nextstate import Action, Observation, Tool

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
DATE = {"type": "string", "format": "date"}


class Refusal(Exception):
    """A call that the service turns down. It is raised before anything is changed."""


def tool(name, description, required=None, optional=None):
    required = required or {}
    schema = {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
    return Tool(name, description, schema)


def one_of(*values):
    return {"type": "string", "enum": list(values)}


def rounded(value):
    """Two decimal places, with halves rounded up as on an invoice."""
    return float(Decimal(f"{value:.8f}").quantize(Decimal("0.01"), ROUND_HALF_UP))


def where(rows, **filters):
    """The rows that match every filter that is not None."""
    matches = list(rows)
    for field, value in filters.items():
        if value is not None:
            matches = [row for row in matches if row[field] == value]
    return matches


class Service:
    """An environment with a method for each tool. A method returns prose, or data that is sent as JSON."""

    tools: tuple[Tool, ...] = ()

    def __init__(self):
        self.tables = {}

    def starting_tables(self):
        raise NotImplementedError

    def error_text(self, refusal):
        raise NotImplementedError

    async def reset(self, seed: int = 0) -> Observation:
        self.tables = self.starting_tables()
        return Observation("")

    async def step(self, action: Action) -> Observation:
        try:
            reply = self.call(action)
        except Refusal as refusal:
            return Observation(self.error_text(refusal), is_error=True)
        if isinstance(reply, str):
            return Observation(reply)
        return Observation(json.dumps(reply))

    async def close(self) -> None:
        self.tables = {}

    def call(self, action):
        schemas = {known.name: known.input_schema for known in self.tools}
        if action.name not in schemas:
            raise Refusal("unknown_tool", f"Unknown tool: {action.name}")
        try:
            jsonschema_rs.validate(schemas[action.name], action.arguments, validate_formats=True)
        except jsonschema_rs.ValidationError as error:
            raise Refusal("invalid_arguments", f"Invalid arguments: {error.message}") from error
        method = getattr(self, action.name.replace("-", "_"))
        return method(**action.arguments)
