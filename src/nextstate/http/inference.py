"""Finds the operations behind recorded requests, and turns the requests into calls of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

from nextstate.core.nouns import singular_of
from nextstate.core.schemas import infer_schema
from nextstate.core.types import Json, Tool, Trajectory, Turn
from nextstate.core.values import parse_or_text
from nextstate.http.messages import method_and_path
from nextstate.http.naming import operation_name
from nextstate.http.operations import Api, Operation

_VERSION = re.compile(r"v\d+(\.\d+)*[a-z0-9]*|\d+\.\d+|\d{4}-\d\d(-\d\d)?")
_ID = re.compile(r".*(\d{2}|[@%:=]).*|[A-Za-z]*[_-]?\d+|[A-Za-z]+_(?=.*\d)[A-Za-z0-9]{6,}|(?=.*\d)[A-Za-z0-9_-]{16,}")
_KEY_FIELD = re.compile(r"(^|_)(id|key|name|slug|login|username|handle|code|sku|number|uuid)$|[a-z](Id|Name|Key)$")
_EXTENSION = re.compile(r"\.(json|xml|csv)$")
_LONGEST_BASE_PATH = 3


def has_requests(runs: Iterable[Trajectory]) -> bool:
    return any(method_and_path(turn.action) for run in runs for turn in run.turns[:1])


def with_operations(runs: Sequence[Trajectory], tools: Sequence[Tool]) -> tuple[list[Trajectory], list[Tool]]:
    """Returns the runs as calls of operations, and the tools with an operation for each request that had none.

    A world has one API, so requests to other hosts, such as analytics, are left out.
    """
    declared = [tool for tool in tools if not (tool.http or {}).get("inferred")]
    declared = _under_base_path(declared, _requests_in(runs))
    api = Api(declared)
    main_host = _best_host(_requests_in(runs), api)
    if not api.operations:
        api = Api(_inferred([turn for turn in _requests_in(runs) if _host_of(turn) == main_host], declared))
    runs = [_without_other_hosts(run, api, main_host) for run in runs]
    declared_api = Api(declared)
    unknown = [turn for turn in _requests_in(runs) if declared_api.call_for(turn.action) is turn.action]
    tools = with_response_forms([*declared, *_inferred(unknown, declared)], _requests_in(runs))
    api = Api(tools)
    return [as_calls(run, api) for run in runs if run.turns], tools


def as_calls(run: Trajectory, api: Api) -> Trajectory:
    """Returns a run of recorded requests as calls of the API's operations, with their definitions."""
    if not has_requests([run]):
        return run
    turns = tuple(map(api.turn_for, _without_other_hosts(run, api, None).turns))
    called = {turn.action.name for turn in turns}
    return replace(run, turns=turns, tools=tuple(tool for name, tool in api.tools.items() if name in called))


def _requests_in(runs: Iterable[Trajectory]) -> list[Turn]:
    return [turn for run in runs for turn in run.turns if method_and_path(turn.action)]


def _host_of(turn: Turn) -> str:
    return str(turn.action.arguments.get("host", ""))


def _best_host(requests: Sequence[Turn], api: Api) -> str | None:
    """Returns the host with the most requests of known operations, or else with the most JSON in its replies."""
    scores: dict[str, tuple[int, int]] = {}
    for turn in requests:
        known, with_json = scores.get(_host_of(turn), (0, 0))
        if api.call_for(turn.action) is not turn.action:
            known += 1
        if (turn.observation.structured or {}).get("content_type"):
            with_json += 1
        scores[_host_of(turn)] = known, with_json
    return max(scores, key=lambda host: scores[host], default=None)


def _without_other_hosts(run: Trajectory, api: Api, main_host: str | None) -> Trajectory:
    """A run may have been recorded on another copy of the API, so its own best host counts if it knows any path."""
    requests = _requests_in([run])
    is_known = any(api.call_for(turn.action) is not turn.action for turn in requests)
    host = _best_host(requests, api) if is_known or main_host is None else main_host
    kept = (turn for turn in run.turns if not method_and_path(turn.action) or _host_of(turn) == host)
    return replace(run, turns=tuple(kept))


def _under_base_path(tools: list[Tool], requests: Sequence[Turn]) -> list[Tool]:
    """A specification may leave out where its paths begin. The start under which most requests fit is added."""
    api = Api(tools)
    fitting: Counter[str] = Counter({"": 0})
    for method, path in {request for turn in requests if (request := method_and_path(turn.action))}:
        segments = path.split("/")
        for length in range(1, min(len(segments), _LONGEST_BASE_PATH + 2)):
            if api.find(method, "/" + "/".join(segments[length:])):
                fitting["/".join(segments[:length])] += 1
                break
    base = max(fitting, key=lambda start: fitting[start])
    if not base or 2 * fitting[base] < fitting.total():
        return tools
    return [replace(tool, http=tool.http | {"path": base + tool.http["path"]}) if tool.http else tool for tool in tools]


# Templates of paths


def _inferred(requests: Sequence[Turn], declared: Sequence[Tool]) -> list[Tool]:
    keys = {key for turn in requests for key in _keys_in([turn.action.arguments, parse_or_text(turn.observation.text)])}
    by_path: dict[str, list[Turn]] = defaultdict(list)
    for turn in requests:
        by_path[turn.action.name.partition(" ")[2]].append(turn)
    found = {path for path, turns in by_path.items() if any(not turn.observation.is_error for turn in turns)}
    groups: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    for path, template in _templates([(path, path.strip("/").split("/")) for path in by_path], [], keys, found):
        for turn in by_path[path]:
            slash = "/" if path.endswith("/") and path != "/" else ""
            groups[turn.action.name.partition(" ")[0], template + slash].append(turn)
    names = {tool.name for tool in declared}
    tools = []
    for (method, template), turns in sorted(groups.items()):
        tools.append(_tool_for(operation_name(method, template, names), method, template, turns))
        names.add(tools[-1].name)
    return [_with_fields_of_new_records(tool, tools) for tool in tools]


def _with_fields_of_new_records(tool: Tool, tools: Sequence[Tool]) -> Tool:
    """Offers the fields that a record is created with as arguments for patching it, and for filtering its list.

    That is done only for an operation whose recorded requests use some of these fields already.
    """
    operation = Operation.model_validate(tool.http)
    collection = operation.path.rstrip("/")
    if operation.method == "PATCH":
        collection = collection.rpartition("/")[0]
    elif operation.method != "GET":
        return tool
    for creator in tools:
        creation = Operation.model_validate(creator.http)
        if creation.method == "POST" and creation.path.rstrip("/") == collection:
            fields = creator.input_schema["properties"].items()
            offered = {name: schema for name, schema in fields if name not in (*creation.path_parameters, "id")}
            properties = tool.input_schema["properties"]
            if not offered.keys().isdisjoint(properties):
                return replace(tool, input_schema=tool.input_schema | {"properties": properties | offered | properties})
    return tool


def _keys_in(value: Json, field: str = "") -> Iterator[str]:
    """Yields the texts that stand in a field which is named like a key."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _keys_in(part, name)
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item, field)
    elif isinstance(value, str) and _KEY_FIELD.search(field):
        yield value


def _templates(
    paths: list[tuple[str, list[str]]], start: list[str], keys: set[str], found: set[str]
) -> Iterator[tuple[str, str]]:
    """Yields each path with its template. All `paths` begin with `start`, and come with their remaining segments."""
    by_segment: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
    for path, segments in paths:
        if segments:
            by_segment[segments[0]].append((path, segments[1:]))
        else:
            yield path, "/" + "/".join(start)
    values = {segment for segment in by_segment if _is_value(_EXTENSION.sub("", segment), start, keys)}
    if values:
        # Beside real ids, a name that was never found is an id that does not exist.
        values |= {segment for segment, rest in by_segment.items() if found.isdisjoint(path for path, _ in rest)}
    branches: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
    for segment, rest in by_segment.items():
        if segment in values:
            extension = _EXTENSION.search(segment)
            segment = _parameter_after(start) + (extension[0] if extension else "")
        branches[segment] += rest
    for segment, rest in branches.items():
        yield from _templates(rest, [*start, segment], keys, found)


def _is_value(segment: str, start: list[str], keys: set[str]) -> bool:
    has_parameter = any("{" in part for part in start)
    if not start or (_VERSION.fullmatch(segment) and not has_parameter and singular_of(start[-1]) == start[-1]):
        return False
    follows_a_collection = "{" in start[-1] or singular_of(start[-1]) != start[-1]
    return bool(_ID.fullmatch(segment)) or (follows_a_collection and unquote(segment) in keys)


def _parameter_after(start: list[str]) -> str:
    noun = next((part for part in reversed(start) if "{" not in part), "path")
    name = re.sub(r"\W+", "_", singular_of(noun)) + "_id"
    uses = sum(part.startswith(f"{{{name}") for part in start)
    return f"{{{name}_{uses + 1}}}" if uses else f"{{{name}}}"


def _tool_for(name: str, method: str, template: str, turns: list[Turn]) -> Tool:
    requests = [turn.action.arguments for turn in turns]
    bodies = [request["body"] for request in requests if "body" in request]
    body = None
    if any("form" in request for request in requests):
        body = "form"
    elif bodies:
        body = "json" if all(isinstance(value, dict) for value in bodies) else "whole"
    query = sorted({parameter for request in requests for parameter in request.get("query", ())})
    operation = Operation.model_validate({"method": method, "path": template, "query": query, "body": body})
    http = operation.model_dump(exclude_defaults=True) | {"inferred": True}
    untyped = Api([Tool(name, http=http)])
    properties = infer_schema([untyped.call_for(turn.action).arguments for turn in turns]).get("properties", {})
    schema = {"type": "object", "properties": properties, "required": operation.path_parameters}
    return Tool(name, f"{method} {template}", schema, annotations=operation.hints, http=http)


# How responses are written


def with_response_forms(tools: Sequence[Tool], requests: Sequence[Turn]) -> list[Tool]:
    """Adds to each operation how its JSON is laid out and how its ETag is made, going by these recorded requests."""
    api = Api(tools)
    forms: dict[str, list[dict[str, Json]]] = defaultdict(list)
    for turn in requests:
        if not turn.observation.is_error:
            forms[api.call_for(turn.action).name].append(turn.observation.structured or {})
    # One API writes all of its JSON alike, and a short body fits several styles.
    all_forms = [form for group in forms.values() for form in group]
    shared = {
        "style": _commonest(style for form in all_forms for style in form.get("style", ())),
        "content_type": _commonest(form.get("content_type") for form in all_forms),
    }
    changed = []
    for tool in tools:
        if tool.http:
            learned = shared | {"etag": _commonest(form.get("etag") for form in forms.get(tool.name, ()))}
            tool = replace(tool, http=tool.http | {key: value for key, value in learned.items() if value})
        changed.append(tool)
    return changed


def _commonest(values: Iterable[str | None]) -> str | None:
    counts = Counter(filter(None, values))
    return counts.most_common(1)[0][0] if counts else None
