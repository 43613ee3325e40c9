"""Finds the definitions of tools in a trace."""

import re

from nextstate.core.types import Json, Tool
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.tools import read_tools
from nextstate.traces.formats.tracing.model_spans import ADK_REQUEST, is_definition
from nextstate.traces.formats.tracing.span import INPUT_KEYS, Span

_INDEXED_TOOL = re.compile(r"llm\.tools\.\d+\.tool\.json_schema|(llm\.request\.functions\.\d+)\.name")
_TOOL_LISTS = ("gen_ai.tool.definitions", "ai.prompt.tools", "mlflow.chat.tools")
_REQUESTS = ("model_request_parameters", "llm.invocation_parameters", ADK_REQUEST)


def declared_tools(spans: list[Span]) -> dict[str, Tool]:
    """Returns the tools that the models were offered, by name."""
    tools: dict[str, Tool] = {}
    previous: list[Json] = []
    for span in spans:
        lists = _definition_lists(span)
        # Most model calls repeat the definitions of the one before.
        if not lists or lists == previous:
            continue
        previous = lists
        for definitions in lists:
            for tool in read_tools(definitions):
                if tool.name not in tools or "properties" in tool.input_schema:
                    tools[tool.name] = tool
    return tools


def _definition_lists(span: Span) -> list[Json]:
    if span.kind == "tool":
        return []
    listed = [span.attributes[key] for key in _TOOL_LISTS if key in span.attributes]
    for key, value in span.attributes.items():
        if key.startswith("llm.") and (indexed := _INDEXED_TOOL.fullmatch(key)):
            parts = {part: span.get(f"{indexed[1]}.{part}") for part in ("name", "description", "parameters")}
            listed.append([parts if indexed[1] else value])
    request_keys = list(_REQUESTS)
    if span.kind == "model":
        request_keys += INPUT_KEYS
    for key in request_keys:
        # The whole request is costly to parse, so it is the last place to look.
        if listed and key != ADK_REQUEST:
            continue
        request = decoded(span.get(key))
        offered = first_of(request, "tools", "function_tools") or first_of(first_of(request, "config"), "tools")
        if isinstance(request, list):
            offered = [message["content"] for message in request if is_definition(message)]
        if offered:
            listed.insert(0, offered)
    return listed


def own_definition(span: Span, name: str) -> Tool | None:
    """Returns the definition that a tool's span gives of its tool, if it has a schema."""
    schema = decoded(span.get("gen_ai.tool.json_schema", "tool.parameters"))
    if not isinstance(schema, dict) or not schema:
        return None
    if "properties" not in schema and schema.get("type") != "object":
        # Some instrumentations give only the properties, and others this call's arguments.
        if not all(first_of(part, "type") for part in schema.values()):
            return None
        schema = {"type": "object", "properties": schema}
    description = span.get("gen_ai.tool.description", "tool.description")
    return read_tools([{"name": name, "description": description, "parameters": schema}])[0]
