"""Reads the operations of an OpenAPI 3 or Swagger 2 document as tools."""

import copy
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jsonref

from nextstate.core.errors import InputError
from nextstate.core.files import parse_plain_yaml, read_text
from nextstate.core.schemas import schema_problem
from nextstate.core.types import Json, Tool
from nextstate.http.messages import FORM_TYPE
from nextstate.http.multipart import MULTIPART_TYPE
from nextstate.http.naming import operation_name, unique_name
from nextstate.http.operations import PARAMETER, WHOLE_BODY, Operation

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_PLAIN_KEYWORDS = (
    *("type", "format", "enum", "const", "default", "examples", "pattern", "required"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)
_ARGUMENT_DEPTH, _RESPONSE_DEPTH = 4, 2
_LONGEST_DESCRIPTION = 500
_DEEPEST_COMPOSITION = 8
_FILE = {
    "type": "object",
    "properties": {"filename": {"type": "string"}, "text": {"type": "string"}},
    "required": ["filename"],
}


def is_openapi(document: Json) -> bool:
    return isinstance(document, dict) and ("openapi" in document or "swagger" in document)


def read_openapi(document: dict[str, Json], path: Path) -> tuple[Tool, ...]:
    """`path` is the document's file. Its `$ref`s may name files in the same folder or below, and no URL."""

    def load(uri: str) -> Json:
        file = Path(url2pathname(urlsplit(uri).path)).resolve()
        if not uri.startswith("file:") or not file.is_relative_to(path.resolve().parent):
            raise ValueError("it is outside the document's folder, so bundle the document into one file")
        return parse_plain_yaml(read_text(file), file)

    tools: dict[str, Tool] = {}
    place = "paths"
    try:
        resolved = jsonref.replace_refs(document, base_uri=path.resolve().as_uri(), loader=load, merge_props=True)
        for route, method, shared, operation in _operations(resolved):
            place = f"{method.upper()} {route}"
            tool = _tool(resolved, route, method, shared, operation, tools)
            tools[tool.name] = tool
    except jsonref.JsonRefError as error:
        raise InputError(f"{path}, {place}: cannot follow {error.reference.get('$ref')} ({error.cause}).") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}, {place}: this does not follow OpenAPI ({error!r:.200}). Correct it.") from None
    if not tools:
        raise InputError(f'{path}: this OpenAPI document has no operation under "paths".')
    return tuple(tools.values())


def _operations(document: Json) -> Iterator[tuple[str, str, Json, Json]]:
    for route, item in (document.get("paths") or {}).items():
        if route.startswith("/"):
            for method in _METHODS:
                if method in item:
                    yield route, method, item, item[method]


def _base_path(document: Json) -> str:
    if "swagger" in document:
        url = document.get("basePath", "")
    else:
        server = (document.get("servers") or [{}])[0]
        variables = server.get("variables", {})
        url = PARAMETER.sub(lambda found: str(variables.get(found[1], {}).get("default", "")), server.get("url", ""))
    path = urlsplit(url).path.strip("/")
    return f"/{path}" if path and "{" not in path else ""


def _tool(document: Json, route: str, method: str, shared: Json, declared: Json, taken: dict[str, Tool]) -> Tool:
    listed = [*(shared.get("parameters") or ()), *(declared.get("parameters") or ())]
    parameters = {(parameter["in"], parameter["name"]): parameter for parameter in listed}
    query = {name: parameter for (place, name), parameter in parameters.items() if place == "query"}
    body_kind, body = _body(declared, list(parameters.values()))
    operation = Operation.model_validate(
        {
            "method": method.upper(),
            "path": _base_path(document) + route.partition("?")[0].partition("#")[0],
            "query": list(query),
            "joined": [name for name, parameter in query.items() if _is_joined(parameter)],
            "body": body_kind,
        }
    )
    properties = {name: _parameter_schema(parameters.get(("path", name), {})) for name in operation.path_parameters}
    required = list(properties)
    for name, parameter in query.items():
        properties[operation.query_argument(name)] = _parameter_schema(parameter)
        if parameter.get("required"):
            required.append(operation.query_argument(name))
    if body_kind == "whole":
        properties[WHOLE_BODY] = body
    else:
        properties |= {operation.body_argument(name): schema for name, schema in body.get("properties", {}).items()}
        required += [operation.body_argument(name) for name in body.get("required", ())]
    schema = {"type": "object", "properties": properties, "required": [name for name in required if name in properties]}
    name = declared.get("operationId")
    description = f"{operation.method} {operation.path}. {declared.get('summary') or declared.get('description') or ''}"
    return Tool(
        unique_name(str(name), taken) if name else operation_name(operation.method, route, taken),
        description.strip()[:_LONGEST_DESCRIPTION],
        _valid(schema),
        _reply_schema(declared),
        operation.hints,
        http=operation.model_dump(exclude_defaults=True),
    )


def _is_joined(parameter: Json) -> bool:
    if parameter.get("type") == "array":
        return bool(parameter.get("collectionFormat", "csv") == "csv")
    return parameter.get("explode") is False and parameter.get("schema", {}).get("type") == "array"


def _body(declared: Json, parameters: list[Json]) -> tuple[str | None, dict[str, Json]]:
    """Returns how the body is sent, and its schema."""
    if fields := [parameter for parameter in parameters if parameter["in"] == "formData"]:
        properties = {field["name"]: _parameter_schema(field) for field in fields}
        required = [field["name"] for field in fields if field.get("required")]
        has_file = any(field.get("type") == "file" for field in fields)
        kind = "multipart" if has_file or declared.get("consumes") == [MULTIPART_TYPE] else "form"
        return kind, {"properties": properties, "required": required}
    content = declared.get("requestBody", {}).get("content", {})
    for parameter in parameters:
        if parameter["in"] == "body":
            content = {"application/json": parameter}
    if not content:
        return None, {}
    media_types = [name for kind in ("json", FORM_TYPE, MULTIPART_TYPE) for name in content if kind in name]
    if not media_types:
        return "whole", {"type": "string"}
    media_type = media_types[0]
    schema = _schema((content[media_type] or {}).get("schema", {}), _ARGUMENT_DEPTH, in_request=True)
    if "json" not in media_type:
        return "form" if FORM_TYPE in media_type else "multipart", schema
    return "json" if schema.get("type", "object") == "object" or "properties" in schema else "whole", schema


def _parameter_schema(parameter: Json) -> dict[str, Json]:
    """In Swagger 2 a parameter is its own schema."""
    given = dict(parameter.get("schema") or parameter)
    given |= {key: parameter[key] for key in ("description", "example") if key in parameter}
    schema = _schema(given, _ARGUMENT_DEPTH, in_request=True)
    # The server applies its own default, and a client that spells it out makes another request.
    if "default" in schema:
        schema["examples"] = [*schema.get("examples", ()), schema.pop("default")]
    return schema


def _schema(given: Json, depth: int, *, in_request: bool, composed: int = 0) -> dict[str, Json]:
    """Converts to JSON Schema. It ends at `depth`, since a schema may contain itself."""
    if not isinstance(given, dict) or composed > _DEEPEST_COMPOSITION:
        return {}
    if in_request and (given.get("type") == "file" or given.get("format") == "binary"):
        return copy.deepcopy(_FILE)
    schema = {key: copy.deepcopy(given[key]) for key in _PLAIN_KEYWORDS if key in given}
    for key in ("required", "examples", "enum"):
        if not isinstance(schema.get(key, []), list):
            del schema[key]
    if schema.get("type") == "file":
        schema["type"] = "string"
    if "default" in schema and in_request and depth < _ARGUMENT_DEPTH:
        schema["examples"] = [*schema.get("examples", ()), schema.pop("default")]
    if in_request and isinstance(given.get("example"), str | int | float):
        schema["examples"] = [given["example"]]
    if in_request and isinstance(given.get("description"), str):
        schema["description"] = given["description"][:_LONGEST_DESCRIPTION]
    if depth > 0 and "items" in given:
        schema["items"] = _schema(given["items"], depth, in_request=in_request, composed=composed + 1)
    if depth > 0 and "properties" in given:
        schema["properties"] = {
            name: _schema(part, depth - 1, in_request=in_request)
            for name, part in given["properties"].items()
            if not (isinstance(part, dict) and part.get("readOnly" if in_request else "writeOnly"))
        }
    for part in given.get("allOf", ()):
        schema = _merged(_schema(part, depth, in_request=in_request, composed=composed + 1), schema)
    if depth > 0 and (options := given.get("oneOf") or given.get("anyOf")):
        schema["anyOf"] = [_schema(part, depth - 1, in_request=in_request) for part in options]
    if given.get("nullable") and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    return schema


def _merged(base: dict[str, Json], schema: dict[str, Json]) -> dict[str, Json]:
    merged = base | schema
    if "properties" in merged:
        merged["properties"] = base.get("properties", {}) | schema.get("properties", {})
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*base.get("required", ()), *schema.get("required", ())]))
    return merged


def _valid(schema: dict[str, Json]) -> dict[str, Json]:
    """Published documents often have a malformed schema somewhere. Such an argument then takes any value."""
    schema["required"] = list(dict.fromkeys(schema["required"]))
    if schema_problem(schema):
        schema["properties"] = {
            name: {} if schema_problem(part) else part for name, part in schema["properties"].items()
        }
    return schema


def _reply_schema(declared: Json) -> dict[str, Json] | None:
    """Returns the shape of a successful reply, for a model that has no recorded one to go by."""
    for code, response in (declared.get("responses") or {}).items():
        if not (str(code).isdecimal() and str(code).startswith("2")):
            continue
        with_json = [part for name, part in (response.get("content") or {}).items() if "json" in name]
        given = (with_json[0] if with_json else response).get("schema")
        properties = {"status": {"const": int(code)}}
        if given:
            properties["body"] = _schema(given, _RESPONSE_DEPTH, in_request=False)
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return None if schema_problem(schema) else schema
    return None
