"""Finds the operations behind recorded requests, and turns the requests into calls of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nextstate.core.schemas import infer_schema
from nextstate.core.types import Json, Tool, Trajectory, Turn
from nextstate.http.messages import method_and_path
from nextstate.http.naming import operation_name
from nextstate.http.operations import PARAMETER, Api, Operation, body_of
from nextstate.http.templates import path_templates

_LONGEST_BASE_PATH = 3


def has_requests(runs: Iterable[Trajectory]) -> bool:
    return any(method_and_path(turn.action) for run in runs for turn in run.turns[:1])


def with_operations(runs: Sequence[Trajectory], tools: Sequence[Tool]) -> tuple[list[Trajectory], list[Tool]]:
    """Returns the runs as calls of operations, and the tools with an operation for each request that had none.

    A world has one API, so requests to other hosts, such as analytics, are left out.
    """
    # The calls of a run that a world has stored are fixed, and so are their operations.
    stored = {tool.name: tool for run in runs for tool in run.tools if tool.http}
    earlier = [tool for tool in tools if tool.http and tool.http.get("inferred")]
    requests = _requests_in(runs)
    declared = _under_base_path([tool for tool in tools if tool not in earlier], requests)
    declared = list((stored | {tool.name: tool for tool in declared}).values())
    declared_api = api = Api(declared)
    main_host = _best_host(requests, api)
    if not api.operations:
        api = Api(_inferred([turn for turn in requests if _host_of(turn) == main_host], declared, ()))
    runs = [_without_other_hosts(run, api, main_host) for run in runs]
    kept = _requests_in(runs)
    unknown = [turn for turn in kept if not _is_known(turn, declared_api)]
    tools = with_response_forms([*declared, *_inferred(unknown, declared, earlier)], kept)
    api = Api(tools)
    return [as_calls(run, api) for run in runs if run.turns], tools


def hosts_left_out(runs: Iterable[Trajectory], api: Api) -> Counter[str]:
    """Counts by host the requests that a world with this API does not take."""
    hosts: Counter[str] = Counter()
    for run in runs:
        kept = _without_other_hosts(run, api, "")
        hosts += Counter(map(_host_of, _requests_in([run]))) - Counter(map(_host_of, _requests_in([kept])))
    return hosts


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


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)


def _is_known(turn: Turn, api: Api) -> bool:
    request = method_and_path(turn.action)
    return bool(request and api.find(*request))


def _best_host(requests: Sequence[Turn], api: Api) -> str | None:
    """Returns the host with the most requests of known operations, or else with the most JSON in its replies."""
    scores: dict[str, tuple[int, int]] = {}
    for turn in requests:
        known, with_json = scores.get(_host_of(turn), (0, 0))
        if _is_known(turn, api):
            known += 1
        if (turn.observation.structured or {}).get("content_type"):
            with_json += 1
        scores[_host_of(turn)] = known, with_json
    return max(scores, key=lambda host: scores[host], default=None)


def _without_other_hosts(run: Trajectory, api: Api, main_host: str | None) -> Trajectory:
    """A run may have been recorded on another copy of the API.

    So its own best host counts if it knows any path, or if it is the main host under another port.
    """
    requests = _requests_in([run])
    host = _best_host(requests, api)
    if main_host is not None and not any(_is_known(turn, api) for turn in requests):
        has_moved = _without_port(host or "") == _without_port(main_host) and main_host not in map(_host_of, requests)
        host = host if has_moved else main_host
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


def _inferred(requests: Sequence[Turn], declared: Sequence[Tool], earlier: Sequence[Tool]) -> list[Tool]:
    """An operation that an `earlier` build inferred too keeps its name, since edits and programs go by that."""
    templates = path_templates(requests)
    groups: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    for turn in requests:
        method, _, path = turn.action.name.partition(" ")
        groups[method, templates[path]].append(turn)
    declared_names = {tool.name for tool in declared}
    earlier_names = {
        (tool.http["method"], PARAMETER.sub("{}", tool.http["path"]).rstrip("/")): tool.name
        for tool in earlier
        if tool.http and tool.name not in declared_names
    }
    kept_names = {key: earlier_names.get((key[0], PARAMETER.sub("{}", key[1]).rstrip("/"))) for key in groups}
    taken = declared_names | set(filter(None, kept_names.values()))
    tools = []
    for (method, template), turns in sorted(groups.items()):
        name = kept_names[method, template] or operation_name(method, template, taken)
        taken.add(name)
        tools.append(_tool_for(name, method, template, turns))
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


def _tool_for(name: str, method: str, template: str, turns: list[Turn]) -> Tool:
    accepted = [turn for turn in turns if not turn.observation.is_error] or turns
    body = _commonest(body_of(turn.action)[0] for turn in accepted)
    query = sorted({parameter for turn in turns for parameter in turn.action.arguments.get("query", ())})
    operation = Operation.model_validate({"method": method, "path": template, "query": query, "body": body})
    http = operation.model_dump(exclude_defaults=True) | {"inferred": True}
    untyped = Api([Tool(name, http=http)])
    properties = infer_schema([untyped.call_for(turn.action).arguments for turn in accepted]).get("properties", {})
    schema = {"type": "object", "properties": properties, "required": operation.path_parameters}
    return Tool(name, f"{method} {template}", schema, annotations=operation.hints, http=http)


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
