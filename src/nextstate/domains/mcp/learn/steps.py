"""Recorded turns in the form that the learner works on, and the tools that they imply."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from nextstate.core.schemas import Checker, infer_schema, schema_fault
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory, Turn
from nextstate.core.values import failed, sounds_transient
from nextstate.domains.mcp.replies import style_of, wording
from nextstate.domains.mcp.spec import McpTool
from nextstate.domains.mcp.tracker import with_defaults

_ID_NAME = re.compile(r"(^|[_\s-])(ids?|uuid|key|sku|number|code)$|[a-z](Ids?|IDs?|Key)$|^I[dD]$")
# With fewer calls than this, an argument that is always there may still be optional.
_CALLS_TO_REQUIRE = 2
_RECORDINGS_TO_SHOW_EVERY_TOOL = 20


@dataclass(eq=False, slots=True)
class RecordedCall:
    recording: int
    turn: int
    action: Action
    observation: Observation
    args: dict[str, Json]
    reply: Json
    ok: bool
    malformed: bool
    """It failed with arguments that break the schema, so the failure says nothing about the state."""
    created: Json = None
    """The key of the record that it made, where the system chose one."""

    @property
    def tool(self) -> str:
        return self.action.name


def looks_like_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def by_tool(steps: Iterable[RecordedCall]) -> dict[str, list[RecordedCall]]:
    groups: dict[str, list[RecordedCall]] = defaultdict(list)
    for step in steps:
        groups[step.tool].append(step)
    return groups


def passing_errors(trajectories: Sequence[Trajectory]) -> list[str]:
    """Errors that name a passing cause, or that went away when the same call was simply made again."""
    found = set()
    for trajectory in trajectories:
        for turn in trajectory.turns:
            if failed(turn.observation) and sounds_transient(turn.observation.text):
                found.add(wording(turn.observation.text, turn.action.arguments))
        for turn, retry in pairwise(trajectory.turns):
            if turn.action == retry.action and failed(turn.observation) and not failed(retry.observation):
                found.add(wording(turn.observation.text, turn.action.arguments))
    return sorted(found)


def describe_tools(trajectories: Sequence[Trajectory], given: Sequence[Tool]) -> dict[str, McpTool]:
    """Definitions come from the user's file, else from the logs, else from the calls that worked."""
    declared = {t.name: t for trajectory in trajectories for t in trajectory.tools if not schema_fault(t.input_schema)}
    declared |= {tool.name: tool for tool in given}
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
                description=tool.description,
                input_schema=tool.input_schema,
                output_schema=None if schema_fault(tool.output_schema or {}) else tool.output_schema,
                annotations=tool.annotations,
            )
        elif worked or not declared:
            tools[name] = McpTool(effect="write", input_schema=_input_schema(worked), inferred=True)
        else:
            continue  # The agent made this tool up, and the real system said so.
        tools[name].style = style_of([turn.observation.text for turn in worked or turns[name]])
        if worked:
            tools[name].reply_schema = infer_schema([tools[name].parse(turn.observation.text) for turn in worked])
    return tools


def may_lack_tools(trajectories: Sequence[Trajectory], given: Sequence[Tool]) -> bool:
    """Where some tool turns up in only one recording, others are likely to turn up in none."""
    is_declared = any(run.tools for run in trajectories)
    if given or (is_declared and len(trajectories) == 1):
        return False
    if not is_declared and len(trajectories) < _RECORDINGS_TO_SHOW_EVERY_TOOL:
        return True
    names = ({tool.name for tool in run.tools} or {turn.action.name for turn in run.turns} for run in trajectories)
    return 1 in Counter(name for own in names for name in own).values()


def _input_schema(worked: list[Turn]) -> dict[str, Json]:
    schema = infer_schema([turn.action.arguments for turn in worked]) or {"type": "object"}
    if len(worked) < _CALLS_TO_REQUIRE:
        schema.pop("required", None)
    return _widened(schema)


def _widened(schema: dict[str, Json], name: str = "") -> dict[str, Json]:
    """Amounts that happened to be whole, and values that happened to be null, prove nothing."""
    if schema.get("type") == "null":
        return {}
    if schema.get("type") == "integer" and not looks_like_id(name):
        return {"type": "number"}
    if "items" in schema:
        schema["items"] = _widened(schema["items"], name)
    if "properties" in schema:
        schema["properties"] = {key: _widened(part, key) for key, part in schema["properties"].items()}
    return schema


def make_steps(
    trajectories: Sequence[Trajectory], tools: dict[str, McpTool], passing: list[str]
) -> list[list[RecordedCall]]:
    """Each recording's steps, without passing errors and calls to tools that do not exist."""
    checkers = {name: Checker(tool.input_schema) for name, tool in tools.items()}
    recordings: list[list[RecordedCall]] = []
    for recording, trajectory in enumerate(trajectories):
        steps: list[RecordedCall] = []
        for turn in trajectory.turns:
            action, observation, ok = turn.action, turn.observation, not failed(turn.observation)
            if action.name in tools and (ok or wording(observation.text, action.arguments) not in passing):
                args = with_defaults(action.arguments, tools[action.name])
                malformed = not ok and checkers[action.name].violation(action.arguments) is not None
                reply = tools[action.name].parse(observation.text)
                steps.append(RecordedCall(recording, len(steps), action, observation, args, reply, ok, malformed))
        recordings.append(steps)
    return recordings
