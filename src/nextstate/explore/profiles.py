"""What a tool's definition says about its purpose, and about the records that it is for."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nextstate.core.mcp import split_name
from nextstate.core.types import Action, Tool
from nextstate.explore.names import KEYS, last_word, words_of
from nextstate.http.operations import PARAMETER, Operation, spelled

Purpose = Literal["read", "create", "change", "delete"]
Address = tuple[tuple[str, tuple[str, ...]], ...]
"""For each level of a path, its fixed part and the values of its parameters."""

UPSERTING = frozenset("write save put store set upsert upload".split())
_CREATING = frozenset("create add new insert make append register post".split()) | UPSERTING
_DELETING = frozenset("delete remove drop destroy erase purge".split())
_CHANGING = frozenset("update edit change move rename reset clear close cancel send run execute mark".split())
_READING = frozenset("get list read describe search find show count view".split())
_VERBS = _CREATING | _DELETING | _CHANGING | _READING
_LINKING = frozenset("to from by with for in of on".split())


class Level(NamedTuple):
    """A part of a path that names one record, such as `orders/{id}` or `projects/{team}/{name}`."""

    literal: str
    parameters: tuple[str, ...]

    @property
    def noun(self) -> str:
        return last_word(self.literal) or next(iter(words_of(self.parameters[-1])), "")


@dataclass(frozen=True, eq=False)
class Profile:
    tool: Tool
    purpose: Purpose
    """For an MCP tool this is a guess from its name. Only `is_read_only` says that a call is safe."""
    noun: str
    is_read_only: bool
    """It is declared so, by its method or by `readOnlyHint`."""
    method: str = ""
    path: str = ""
    levels: tuple[Level, ...] = ()
    tail: str = ""
    """What follows the last parameter of the path."""

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(split_name(self.name)[1])

    @property
    def path_parameters(self) -> list[str]:
        return [name for level in self.levels for name in level.parameters]

    def address_of(self, action: Action) -> Address:
        return tuple(
            (level.literal, tuple(spelled(action.arguments.get(name, "")) for name in level.parameters))
            for level in self.levels
        )

    def matches(self, patterns: Sequence[str]) -> bool:
        """A pattern is for the name, or for `METHOD /path`. The path may lack its start, such as `/api/v1`."""
        spellings = [self.name, split_name(self.name)[1]]
        segments = self.path.split("/")
        for start in range(1, len(segments)):
            path = "/" + "/".join(segments[start:])
            spellings += [f"{self.method} {path}", path]
            if not _is_base_segment(segments[start]):
                break
        return any(fnmatch.fnmatchcase(text.lower(), pattern.lower()) for text in spellings for pattern in patterns)


def _is_base_segment(segment: str) -> bool:
    return segment in ("api", "rest") or segment.removeprefix("v").replace(".", "").isdecimal()


def profile_of(tool: Tool) -> Profile:
    return _http_profile(tool) if tool.http else _mcp_profile(tool)


def _http_profile(tool: Tool) -> Profile:
    operation = Operation.model_validate(tool.http)
    levels: list[Level] = []
    literal: list[str] = []
    for segment in operation.path.strip("/").split("/"):
        parameters = tuple(PARAMETER.findall(segment))
        if not parameters:
            literal.append(segment)
        elif levels and not literal:
            levels[-1] = Level(levels[-1].literal, levels[-1].parameters + parameters)
        else:
            levels.append(Level("/".join(literal), parameters))
            literal = []
    tail = "/".join(literal)
    is_read_only = operation.method in ("GET", "HEAD")
    purpose: Purpose = "change"
    if is_read_only:
        purpose = "read"
    elif operation.method == "DELETE":
        purpose = "delete"
    elif operation.method == "POST" and tail:
        purpose = "create"
    noun = last_word(tail.removesuffix(".json")) or (levels[-1].noun if levels else "")
    return Profile(tool, purpose, noun, is_read_only, operation.method, operation.path, tuple(levels), tail)


def _mcp_profile(tool: Tool) -> Profile:
    words = words_of(split_name(tool.name)[1])
    hint = (tool.annotations or {}).get("readOnlyHint")
    verbs = [word for word in words if word in _VERBS]
    # After a verb, "post" and "store" are nouns.
    verbs[1:] = [word for word in verbs[1:] if word not in ("post", "store", "set", "list", "view", "run", "change")]
    purpose: Purpose = "change"
    if hint is True or (hint is None and verbs and _READING.issuperset(verbs)):
        purpose = "read"
    elif _DELETING.intersection(verbs):
        purpose = "delete"
    elif verbs and _CREATING.issuperset(verbs):
        purpose = "create"
    nouns: list[str] = []
    for word in words:
        if word in _LINKING and nouns:
            break
        if word not in verbs and word not in KEYS:
            nouns.append(word)
    return Profile(tool, purpose, nouns[-1] if nouns else tool.name, hint is True)
