"""Tool definitions, in the spellings of OpenAI, Anthropic, Bedrock, Gemini, MCP and agent frameworks."""

from collections.abc import Iterator
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import parse_plain_yaml, read_text
from nextstate.core.schemas import respell_types, schema_problem
from nextstate.core.types import Json, Tool
from nextstate.http.openapi import is_openapi, read_openapi
from nextstate.traces.documents import Damage, read_json
from nextstate.traces.formats.base import decoded, first_of

_SCHEMA_KEYS = (
    "input_schema",
    "inputSchema",
    "parameters",
    "json_schema",
    "parameters_json_schema",
    "parametersJsonSchema",
    "params_json_schema",
)
_DECLARATIONS_KEYS = ("functionDeclarations", "function_declarations")


def read_tool(definition: Json) -> Tool | None:
    definition = decoded(definition)
    if isinstance(inner := first_of(definition, "function", "toolSpec", "tool_spec"), dict):
        definition = inner
    name = first_of(definition, "name", "name_for_model")
    if not isinstance(name, str):
        return None
    schema = _json_schema(decoded(first_of(definition, *_SCHEMA_KEYS)))
    output = first_of(definition, "outputSchema", "output_schema")
    annotations = definition.get("annotations")
    return Tool(
        name=name,
        description=str(first_of(definition, "description", "description_for_model") or ""),
        input_schema=respell_types(schema) if isinstance(schema, dict) else {"type": "object"},
        output_schema=output if isinstance(output, dict) else None,
        annotations=annotations if isinstance(annotations, dict) else None,
        title=str(definition.get("title") or ""),
    )


def _json_schema(schema: Json) -> Json:
    """Takes a schema out of Bedrock's or Vercel's wrapper, or translates Gemini's, whose types are in capitals."""
    if not isinstance(schema, dict):
        return schema
    if str(schema.get("type")).isupper():
        return _from_gemini(schema)
    return schema if "type" in schema else decoded(first_of(schema, "json", "jsonSchema")) or schema


def _from_gemini(schema: Json) -> Json:
    if isinstance(schema, list):
        return [_from_gemini(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    translated: dict[str, Json] = {}
    for key, value in schema.items():
        first, *rest = key.split("_")
        keyword = first + "".join(word.title() for word in rest)
        if keyword == "properties" and isinstance(value, dict):
            translated[keyword] = {name: _from_gemini(part) for name, part in value.items()}
        elif value is not None:
            translated[keyword] = _from_gemini(value) if keyword in ("items", "anyOf") else value
    if translated.pop("nullable", False) and isinstance(translated.get("type"), str):
        translated["type"] = [translated["type"].lower(), "null"]
    return translated


def _ungrouped(definitions: list[Json]) -> Iterator[Json]:
    """Yields each definition, also from Gemini's groups of declarations and OpenAI's namespaces."""
    for definition in definitions:
        group = first_of(definition, *_DECLARATIONS_KEYS, "tools")
        yield from group if isinstance(group, list) else [definition]


def read_tools(definitions: Json) -> tuple[Tool, ...]:
    """Reads a list of definitions, or a mapping from names to definitions. A repeated name keeps its last one."""
    definitions = decoded(definitions)
    if isinstance(definitions, dict):
        group = first_of(definitions, *_DECLARATIONS_KEYS)
        definitions = group or [{"name": name} | body for name, body in definitions.items() if isinstance(body, dict)]
    tools = map(read_tool, _ungrouped(definitions)) if isinstance(definitions, list) else ()
    return tuple({tool.name: tool for tool in tools if tool}.values())


def read_tools_file(path: Path) -> tuple[Tool, ...]:
    """Returns every tool definition in a JSON, JSONL or YAML file, however deeply it is nested.

    In an OpenAPI document, each operation is a tool.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file. --tools takes a file of tool definitions.")
    values = []
    for item in read_json(path):
        if not isinstance(item, Damage):
            values.append(item.value)
        elif path.suffix in (".yaml", ".yml"):
            values = parse_plain_yaml(read_text(path), path)
            break
        else:
            raise InputError(f"{path}, {item.place}: {item.reason}.")
    document: Json = values[0] if isinstance(values, list) and len(values) == 1 else values
    if is_openapi(document):
        return read_openapi(document, path)
    tools = read_tools(list(_definitions(values)))
    if not tools:
        raise InputError(f"{path}: no tool definitions found. Each needs a `name` and `parameters` or `inputSchema`.")
    for tool in tools:
        if fault := schema_problem(tool.input_schema):
            raise InputError(f'{path}, tool "{tool.name}": {fault}')
    return tools


def _definitions(value: Json) -> Iterator[Json]:
    if isinstance(value, dict) and "name" in value and any(key in value for key in (*_SCHEMA_KEYS, "description")):
        yield value
    elif isinstance(value, dict):
        yield from _definitions(list(value.values()))
    elif isinstance(value, list):
        for part in value:
            yield from _definitions(part)
