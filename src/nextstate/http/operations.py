"""An operation of an HTTP API is a tool. This converts between its requests and the tool's calls."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Literal
from urllib.parse import quote, unquote, urlencode, urlsplit

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.files import Settings
from nextstate.core.schemas import types_of
from nextstate.core.types import Action, Json, Tool, Turn
from nextstate.core.values import compact, parse_or_text
from nextstate.http.messages import (
    BASE_URL,
    FORM_TYPE,
    JSON_TYPE,
    REQUEST_HEADERS,
    Request,
    method_and_path,
    typed,
)
from nextstate.http.multipart import write_multipart
from nextstate.http.naming import BASE_SEGMENT

WHOLE_BODY = "body"
"""The argument that holds a body which is not an object."""
SENT_AS = "sent_as"
"""The argument that gives the kind of a body, if its operation takes another kind. An API may refuse such a body."""
BODY_KINDS = ("json", "form", "multipart", "whole")
PARAMETER = re.compile(r"\{([^{}/]+)\}")
_HINTS = {
    "GET": {"readOnlyHint": True},
    "HEAD": {"readOnlyHint": True},
    "OPTIONS": {"readOnlyHint": True},
    "PUT": {"readOnlyHint": False, "idempotentHint": True},
    "DELETE": {"readOnlyHint": False, "idempotentHint": True},
}


class Operation(Settings):
    """Where a tool's arguments go in a request, and how its responses are written."""

    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    path: Annotated[str, pydantic.StringConstraints(pattern=r"^/\S*$")]
    """With its parameters in braces, as in `/posts/{post_id}`."""
    query: list[str] = []
    """The query's parameters. Where there is no body, any other argument goes into the query too."""
    joined: list[str] = []
    """The query's lists that are sent as one value with commas."""
    body: Literal["json", "form", "multipart", "whole"] | None = None
    """`json`, `form` and `multipart` send the other arguments as fields. `whole` sends the argument `body` as it is."""
    style: Annotated[str, pydantic.StringConstraints(pattern=r"^(compact|spaced|indent [24])( newline)?$")] = "compact"
    content_type: str | None = None
    etag: Literal["express", "md5", "sha1", "rack", "opaque"] | None = None
    inferred: bool = False
    """The path's parameters were inferred from requests, and not declared."""

    @property
    def path_parameters(self) -> list[str]:
        return PARAMETER.findall(self.path)

    @property
    def hints(self) -> dict[str, Json]:
        """MCP's annotations for this method."""
        return dict(_HINTS.get(self.method, {"readOnlyHint": False}))

    def query_argument(self, name: str) -> str:
        """Returns the argument for a query parameter. A prefix keeps it apart from the path's and the body's."""
        is_ambiguous = name in self.path_parameters or (self.body and name not in self.query)
        return f"query_{name}" if is_ambiguous else name

    def body_argument(self, name: str) -> str:
        return f"body_{name}" if name in self.path_parameters or name in self.query else name


def spelled(value: Json) -> str:
    return value if isinstance(value, str) else compact(value)


@functools.cache
def _pattern_of(path: str) -> re.Pattern[str]:
    literals = map(re.escape, PARAMETER.split(path.rstrip("/"))[::2])
    return re.compile("([^/]+)".join(literals) + "/?")


def _specificity(operation: Operation) -> list[tuple[bool, int]]:
    """Sorts `/issues/comments` before `/issues/{id}`, and `/{id}.json` before `/{id}`."""
    return [("{" in part, -len(PARAMETER.sub("", part))) for part in operation.path.split("/")]


class Api:
    """The operations among some tools."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools if tool.http}
        operations = {name: Operation.model_validate(tool.http) for name, tool in self.tools.items()}
        self.operations = dict(sorted(operations.items(), key=lambda item: _specificity(item[1])))
        self._by_shape: dict[tuple[str, int], list[str]] = {}
        for name, operation in self.operations.items():
            self._by_shape.setdefault(_shape(operation.method, operation.path), []).append(name)
        self.prefixes = _shared_starts([operation.path for operation in operations.values()])
        """A client's base URL may hold any of these, such as `/api/v1`."""

    def find(self, method: str, path: str) -> tuple[str, dict[str, str]] | None:
        """Returns the operation's name and the values in the path, or None if no operation has this path."""
        for prefix in self.prefixes:
            for name in self._by_shape.get(_shape(method, prefix + path), ()):
                operation = self.operations[name]
                if found := _pattern_of(operation.path).fullmatch(prefix + path):
                    return name, dict(zip(operation.path_parameters, map(unquote, found.groups()), strict=True))
        return None

    def call_for(self, recorded: Action) -> Action:
        """Returns a recorded request as a call of its operation. Any other action is returned as it is."""
        request = method_and_path(recorded)
        found = request and self.find(*request)
        if not found:
            return recorded
        name, in_path = found
        operation = self.operations[name]
        schemas = self.tools[name].input_schema.get("properties", {})
        arguments = {key: _as_declared([value], schemas.get(key)) for key, value in in_path.items()}
        kind, body = body_of(recorded)
        if kind == "json" and operation.body == "whole":
            kind = "whole"
        if kind != operation.body and body not in (None, {}):
            arguments[SENT_AS] = kind
            operation = operation.model_copy(update={"body": kind})
        for key, values in recorded.arguments.get("query", {}).items():
            if key in operation.joined:
                values = [part for value in values for part in value.split(",")]
            argument = operation.query_argument(key)
            arguments[argument] = _as_declared(values, schemas.get(argument))
        if kind == "whole":
            arguments[WHOLE_BODY] = body
        elif kind:
            for key, value in body.items():
                argument = operation.body_argument(key)
                arguments[argument] = value if kind == "json" else _as_declared(value, schemas.get(argument))
        return Action(name, arguments | recorded.arguments.get("headers", {}))

    def turn_for(self, recorded: Turn) -> Turn:
        if method_and_path(recorded.action) is None:
            return recorded
        return Turn(self.call_for(recorded.action), replace(recorded.observation, structured=None))

    def root_of(self, base_url: str) -> str:
        """Returns the address to which whole paths are added, for a base URL that may hold their start."""
        base_url = base_url.rstrip("/")
        path = urlsplit(base_url).path
        return base_url.removesuffix(next(prefix for prefix in reversed(self.prefixes) if path.endswith(prefix)))

    def request_for(self, action: Action, root: str) -> Request:
        """The inverse of `call_for`. Raises `InputError` for a call that would reach another path than its own."""
        operation = self.operations[action.name]
        arguments = dict(action.arguments)
        if arguments.get(SENT_AS) in BODY_KINDS:
            operation = operation.model_copy(update={"body": arguments.pop(SENT_AS)})
        path = operation.path
        for name in operation.path_parameters:
            value = spelled(arguments.pop(name, ""))
            if value in ("", ".", "..") or "/.." in value or "../" in value:
                raise InputError(f'"{name}" is part of the path of {action.name}, and cannot be "{value}".')
            path = path.replace(f"{{{name}}}", quote(value, safe=""))
        headers = {name.lower(): spelled(arguments.pop(name)) for name in REQUEST_HEADERS if name in arguments}
        query, fields = _query_and_fields(operation, arguments)
        url = f"{root}{path}?{_encoded(query)}" if query else f"{root}{path}"
        content_type, body = _written(operation.body, parse_or_text(compact(fields).replace(BASE_URL, root)))
        if content_type:
            headers["content-type"] = content_type
        return Request(operation.method, url, headers, body)


def body_of(recorded: Action) -> tuple[str | None, Json]:
    """Returns the kind of a recorded request's body, and the body."""
    for kind in ("form", "multipart"):
        if kind in recorded.arguments:
            return kind, recorded.arguments[kind]
    if "body" not in recorded.arguments:
        return None, None
    body = recorded.arguments["body"]
    return "json" if isinstance(body, dict) else "whole", body


def _written(kind: str | None, fields: dict[str, Json]) -> tuple[str | None, bytes]:
    """Returns a request's content type and body."""
    if kind == "form":
        return FORM_TYPE, _encoded(fields).encode()
    if kind == "multipart":
        return write_multipart(_pairs(fields))
    if kind == "json":
        return JSON_TYPE, compact(fields).encode(errors="replace")
    if WHOLE_BODY not in fields:
        return None, b""
    body = fields[WHOLE_BODY]
    return "text/plain" if isinstance(body, str) else JSON_TYPE, spelled(body).encode(errors="replace")


def _shared_starts(paths: list[str]) -> list[str]:
    """Leaves out `/posts` of `/posts/{id}`, since any unknown path would then pass for an id."""
    starts = [""]
    segments = [path.rstrip("/").split("/")[1:] for path in paths]
    columns = list(zip(*segments, strict=False))
    for parts, following in itertools.pairwise(columns):
        is_collection = any("{" in part for part in following) and not BASE_SEGMENT.fullmatch(parts[0])
        if len(set(parts)) > 1 or "{" in parts[0] or is_collection:
            break
        starts.append(f"{starts[-1]}/{parts[0]}")
    return starts


def _shape(method: str, path: str) -> tuple[str, int]:
    return method, path.rstrip("/").count("/")


def _query_and_fields(operation: Operation, arguments: Mapping[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    query, fields = {}, {}
    for argument, value in arguments.items():
        as_parameter, as_field = argument.removeprefix("query_"), argument.removeprefix("body_")
        name = as_parameter if operation.query_argument(as_parameter) == argument else argument
        if operation.query_argument(name) != argument:
            fields[as_field if operation.body_argument(as_field) == argument else argument] = value
        elif name in operation.joined and isinstance(value, list):
            query[name] = ",".join(map(spelled, value))
        elif value is not None:
            query[name] = value
    return query, fields


def _pairs(values: Mapping[str, Json]) -> list[tuple[str, Json]]:
    pairs = []
    for name, value in values.items():
        items = value if isinstance(value, list) else [value]
        pairs += [(name, item) for item in items]
    return pairs


def _encoded(values: Mapping[str, Json]) -> str:
    return urlencode([(name, spelled(value)) for name, value in _pairs(values)])


def _as_declared(texts: list[Json], schema: Json) -> Json:
    """Converts the values of a parameter, which are all text in a URL, to the type that its schema gives."""
    types = types_of(schema) if isinstance(schema, dict) else []
    if types == ["array"]:
        return [_as_declared([text], schema.get("items")) for text in texts]
    if len(texts) > 1:
        return [_as_declared([text], schema) for text in texts]
    if types == ["string"] or not isinstance(texts[0], str):
        return texts[0]
    if types == ["number"] and re.fullmatch(r"-?\d{1,15}\.\d{1,15}", texts[0]):
        return parse_or_text(texts[0])
    return typed(texts[0])
