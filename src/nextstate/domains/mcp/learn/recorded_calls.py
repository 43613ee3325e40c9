"""Recorded turns in the form that the learner works on, the tools that they imply, and ways to compare them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from nextstate.core.mcp import READ_METHODS, is_tool, qualified
from nextstate.core.schemas import SchemaChecker, infer_schema, schema_problem
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory, Turn
from nextstate.core.values import canonical, failed, looks_transient
from nextstate.domains.mcp.learn.reply_forms import learn_reply_form
from nextstate.domains.mcp.replies import wording
from nextstate.domains.mcp.spec import McpTool
from nextstate.domains.mcp.tracker import with_defaults
from nextstate.http.operations import Operation

_ID_NAME = re.compile(r"(^|[_\s-])(ids?|uuid|key|sku|number|code)$|[a-z](Ids?|IDs?|Key)$|^I[dD]$")
_PAGE_SIZE_NAME = re.compile(r"limit|size|per.?page|max|count|top|first|^[nk]$|num", re.I)
# With fewer calls than this, an argument that is always there may still be optional.
_CALLS_TO_REQUIRE = 2
_RECORDINGS_TO_SHOW_EVERY_TOOL = 20


@dataclass(eq=False, slots=True)
class RecordedCall:
    recording: int
    """The position of its recording among all the recordings."""
    turn: int
    """Its position in that recording."""
    action: Action
    observation: Observation
    args: dict[str, Json]
    reply: Json
    ok: bool
    malformed: bool
    """It failed with arguments that break the schema, so the failure says nothing about the state."""
    created: Json = None
    """The key of the record that it made, where the system chose one."""
    has_parts: bool = False
    """`reply` holds the text or the content blocks, and beside them any structured content."""

    @property
    def tool(self) -> str:
        return self.action.name


Recordings = list[list[RecordedCall]]


def looks_like_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def looks_like_page_size(name: str) -> bool:
    return _PAGE_SIZE_NAME.search(name) is not None


def count_distinct(values: Iterable[Json]) -> int:
    return len({canonical(value) for value in values})


def all_names(objects: Iterable[Iterable[str]]) -> list[str]:
    """Returns every name that any of the objects has, in order of first appearance."""
    return list(dict.fromkeys(name for names in objects for name in names))


def by_tool(calls: Iterable[RecordedCall]) -> dict[str, list[RecordedCall]]:
    groups: dict[str, list[RecordedCall]] = defaultdict(list)
    for call in calls:
        groups[call.tool].append(call)
    return groups


# Reading the recordings


def passing_errors(trajectories: Sequence[Trajectory]) -> list[str]:
    """Returns the wordings of errors that sound transient, or that went away when the same call was made again."""
    found = set()
    for trajectory in trajectories:
        for turn in trajectory.turns:
            if failed(turn.observation) and looks_transient(turn.observation.text):
                found.add(wording(turn.observation.text, turn.action.arguments))
        for turn, retry in pairwise(trajectory.turns):
            if turn.action == retry.action and failed(turn.observation) and not failed(retry.observation):
                found.add(wording(turn.observation.text, turn.action.arguments))
    return sorted(found)


def describe_tools(trajectories: Sequence[Trajectory], given: Sequence[Tool]) -> dict[str, McpTool]:
    """Describes each tool from the user's file, else from the logs' definitions, else from the calls that worked."""
    logged = [tool for trajectory in trajectories for tool in trajectory.tools if not schema_problem(tool.input_schema)]
    declared = {tool.name: tool for tool in [*logged, *given]}
    has_definitions = bool(declared)
    declared |= {tool.name: tool for tool in _read_methods(trajectories)}
    turns: dict[str, list[Turn]] = {name: [] for name in declared}
    for trajectory in trajectories:
        for turn in trajectory.turns:
            turns.setdefault(turn.action.name, []).append(turn)
    tools = {}
    for name in sorted(turns):
        worked = [turn for turn in turns[name] if not failed(turn.observation)]
        if name in declared:
            tool = declared[name]
            tools[name] = McpTool(
                effect="write",
                title=tool.title,
                description=tool.description,
                input_schema=tool.input_schema,
                output_schema=None if schema_problem(tool.output_schema or {}) else tool.output_schema,
                annotations=tool.annotations,
                http=Operation.model_validate(tool.http) if tool.http else None,
            )
        elif worked or not has_definitions:
            tools[name] = McpTool(effect="write", input_schema=_input_schema(worked), inferred=True)
        else:
            continue  # The agent made this tool up, and the real system said so.
        learn_reply_form(tools[name], [turn.observation for turn in turns[name]])
    return tools


def _read_methods(trajectories: Sequence[Trajectory]) -> list[Tool]:
    """Returns a definition for each of MCP's reads that is not a tool, if a server offers it or a log has it."""
    names = set()
    for run in trajectories:
        names |= {turn.action.name for turn in run.turns if not is_tool(turn.action.name)}
        for server, description in run.servers.items():
            offered = description.get("capabilities", ())
            names |= {qualified(server, method) for method, needed in READ_METHODS.items() if needed in offered}
    return [Tool(name, annotations={"readOnlyHint": True}) for name in sorted(names)]


def protocol_errors(trajectories: Sequence[Trajectory]) -> dict[str, int]:
    """Returns the code for each wording. Where tools send one wording in different ways, the key names the tool."""
    seen: dict[str, dict[str, int | None]] = defaultdict(dict)
    for run in trajectories:
        for turn in run.turns:
            if turn.observation.is_error:
                words = wording(turn.observation.text, turn.action.arguments)
                seen[words][turn.action.name] = turn.observation.error_code
    codes: dict[str, int | None] = {}
    for words, by_tool_name in seen.items():
        are_alike = len(set(by_tool_name.values())) == 1
        for name, code in by_tool_name.items():
            codes[words if are_alike else f"{name}: {words}"] = code
    return {key: code for key, code in codes.items() if code is not None}


def may_lack_tools(trajectories: Sequence[Trajectory], given: Sequence[Tool]) -> bool:
    """Whether the real system may have tools that no recording shows.

    That is likely if there are few recordings, or if some tool turns up in only one of them.
    """
    is_declared = any(run.tools for run in trajectories)
    if given or (is_declared and len(trajectories) == 1):
        return False
    if not is_declared and len(trajectories) < _RECORDINGS_TO_SHOW_EVERY_TOOL:
        return True
    recordings_with: Counter[str] = Counter()
    for run in trajectories:
        recordings_with.update({tool.name for tool in run.tools} or {turn.action.name for turn in run.turns})
    return 1 in recordings_with.values()


def _input_schema(worked: list[Turn]) -> dict[str, Json]:
    schema = infer_schema([turn.action.arguments for turn in worked]) or {"type": "object"}
    if len(worked) < _CALLS_TO_REQUIRE:
        schema.pop("required", None)
    return _widened(schema)


def _widened(schema: dict[str, Json], name: str = "") -> dict[str, Json]:
    """Allows fractions where amounts happened to be whole, and any type where values happened to be null."""
    if schema.get("type") == "null":
        return {}
    if schema.get("type") == "integer" and not looks_like_id(name):
        return {"type": "number"}
    if "items" in schema:
        schema["items"] = _widened(schema["items"], name)
    if "properties" in schema:
        schema["properties"] = {key: _widened(part, key) for key, part in schema["properties"].items()}
    return schema


def read_calls(trajectories: Sequence[Trajectory], tools: dict[str, McpTool], transient: list[str]) -> Recordings:
    """Returns each recording's calls, without transient errors and calls to tools that do not exist."""
    checkers = {name: SchemaChecker(tool.input_schema) for name, tool in tools.items()}
    recordings = []
    for recording, trajectory in enumerate(trajectories):
        calls: list[RecordedCall] = []
        for turn in trajectory.turns:
            action, observation = turn.action, turn.observation
            ok = not failed(observation)
            if action.name in tools and (ok or wording(observation.text, action.arguments) not in transient):
                args = with_defaults(action.arguments, tools[action.name])
                malformed = not ok and checkers[action.name].violation(action.arguments) is not None
                reply = tools[action.name].value_of(observation)
                call = RecordedCall(recording, len(calls), action, observation, args, reply, ok, malformed)
                call.has_parts = "parts" in tools[action.name].style
                calls.append(call)
        recordings.append(calls)
    return recordings


# Repeated calls, and what changed their replies


def masked_reply(call: RecordedCall) -> str:
    """Returns the reply as text without its times, so that two replies can be compared."""
    return mask_times(canonical(call.reply))


def repeats(recordings: Recordings) -> Iterator[tuple[RecordedCall, RecordedCall, list[RecordedCall]]]:
    """Yields each call that was made again in its recording, the repeat, and the calls that worked in between."""
    for calls in recordings:
        latest: dict[tuple[str, str], RecordedCall] = {}
        for call in calls:
            request = call.tool, canonical(call.args)
            if earlier := latest.get(request):
                yield earlier, call, [other for other in calls[earlier.turn + 1 : call.turn] if other.ok]
            latest[request] = call


def repeats_after_writes(
    recordings: Recordings, writes: Container[str]
) -> Iterator[tuple[RecordedCall, bool, list[RecordedCall]]]:
    """Compares each call that followed writes with the same call in any recording that had not yet written.

    Yields the call, whether its reply differs, and the writes before it. A call is left out unless all the replies
    that it got before any write agree.
    """
    first_replies: dict[tuple[str, str], set[str]] = defaultdict(set)
    later = []
    for calls in recordings:
        writes_so_far: list[RecordedCall] = []
        for call in calls:
            if writes_so_far:
                later.append((call, writes_so_far))
            else:
                first_replies[call.tool, canonical(call.args)].add(masked_reply(call))
            if call.ok and call.tool in writes:
                writes_so_far = [*writes_so_far, call]
    for call, writes_before in later:
        replies = first_replies.get((call.tool, canonical(call.args)), set())
        if len(replies) == 1:
            yield call, masked_reply(call) not in replies, writes_before


Suspect = TypeVar("Suspect", bound=Hashable)


class Interval(NamedTuple, Generic[Suspect]):
    """The time between two observations of the same thing: whether it changed, and what could have changed it."""

    changed: bool
    suspects: frozenset[Suspect]
    ended_by: Hashable = None
    """The turn of the second observation. One turn may end many intervals."""


def blame(
    intervals: Sequence[Interval[Suspect]], weight: Callable[[Suspect], float] = lambda _: 1.0
) -> dict[Suspect, float]:
    """Returns a small set of suspects that covers every change, each with the share of its intervals that changed."""
    present = Counter(suspect for interval in intervals for suspect in interval.suspects)
    unexplained = [interval.suspects for interval in intervals if interval.changed and interval.suspects]
    followed_by_change = Counter(suspect for suspects in unexplained for suspect in suspects)
    blamed = {}
    while unexplained:
        covers = Counter(suspect for suspects in unexplained for suspect in suspects)
        # Adding one keeps a suspect that was seen once from looking certain.
        likeliest = max(covers, key=lambda s: (weight(s) * covers[s] / (present[s] + 1), str(s)))
        blamed[likeliest] = followed_by_change[likeliest] / present[likeliest]
        unexplained = [suspects for suspects in unexplained if likeliest not in suspects]
    return blamed
