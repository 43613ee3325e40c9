"""Infers from recorded requests which parts of their paths are parameters."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from nextstate.core.nouns import singular_of
from nextstate.core.types import Json, Turn
from nextstate.core.values import parse_or_text
from nextstate.http.naming import BASE_SEGMENT

_VERSION = re.compile(r"v\d+(\.\d+)*([a-z]+\d*)?")
_ID = re.compile(r"\d+|.*(\d{3}|[@%:=]).*|(?=.*\d)[A-Za-z0-9_-]{16,}|[a-z]+_(?=.*[\dA-Z])[A-Za-z0-9]{6,}")
_KEY_FIELD = re.compile(
    r"(^|_)(id|key|name|slug|login|username|handle|code|sku|number|uuid|owner|symbol)$|[a-z](Id|Name|Key)$"
)
_SUFFIX = re.compile(r"\.(json|xml|csv)$|:[a-z][A-Za-z]+$")
_SHORTEST_ID_WITH_LETTERS = 7

_Branches = dict[str, list[tuple[str, list[str]]]]
"""By its next segment, each path with the segments after that."""


def path_templates(requests: Sequence[Turn]) -> dict[str, str]:
    """Returns the template of each request's path, such as `/posts/{post_id}` for `/posts/7`."""
    evidence = _Evidence(requests)
    paths = [(path, path.strip("/").split("/")) for path in evidence.paths]
    templates = dict(evidence.templates(paths, []))
    # A trailing slash does not make another operation. It is kept where a request with it was accepted.
    with_slash = {templates[path] for path in evidence.accepted if path.endswith("/") and path != "/"}
    return {path: f"{template}/" if template in with_slash else template for path, template in templates.items()}


class _Evidence:
    def __init__(self, requests: Sequence[Turn]) -> None:
        self.paths: dict[str, set[str]] = defaultdict(set)
        """For each path, the keys of the one record that its replies show."""
        self.accepted: set[str] = set()
        self._keys: set[str] = set()
        for turn in requests:
            path = turn.action.name.partition(" ")[2]
            body = parse_or_text(turn.observation.text).get("body")
            own_keys = self.paths[path]
            if turn.observation.is_error:
                continue
            self.accepted.add(path)
            self._keys.update(_keys_in([turn.action.arguments.get("body"), body]))
            if isinstance(body, dict):
                own_keys.update(_keys_in({name: part for name, part in body.items() if not isinstance(part, list)}))

    def templates(self, paths: list[tuple[str, list[str]]], start: list[str]) -> Iterator[tuple[str, str]]:
        """Yields each path with its template. All `paths` begin with `start`, and come with their other segments."""
        by_segment: _Branches = defaultdict(list)
        for path, segments in paths:
            if segments:
                by_segment[segments[0]].append((path, segments[1:]))
            else:
                yield path, "/" + "/".join(start)
        values = self._values_among(by_segment, start)
        branches: _Branches = defaultdict(list)
        for segment, rest in by_segment.items():
            if segment in values:
                suffix = _SUFFIX.search(segment)
                segment = _parameter_after(start) + (suffix[0] if suffix else "")
            branches[segment] += rest
        for segment, rest in branches.items():
            yield from self.templates(rest, [*start, segment])

    def _values_among(self, by_segment: _Branches, start: list[str]) -> set[str]:
        values = {segment for segment, rest in by_segment.items() if self._is_value(segment, start, rest)}
        if values:
            # Beside real ids, a name that was never found is an id that does not exist.
            values |= {
                segment for segment, rest in by_segment.items() if self.accepted.isdisjoint(path for path, _ in rest)
            }
        return values

    def _is_value(self, segment: str, start: list[str], rest: list[tuple[str, list[str]]]) -> bool:
        segment = _SUFFIX.sub("", segment)
        text = unquote(segment)
        if not start or start[-1] in ("api", "rest") or all(map(BASE_SEGMENT.fullmatch, start)):
            # Here stands a version or the name of a collection.
            return bool(_ID.fullmatch(segment)) and not BASE_SEGMENT.fullmatch(segment)
        is_its_own_key = any(text in self.paths[path] for path, later in rest if not later)
        if _VERSION.fullmatch(segment) and text not in self._keys:
            return False
        if is_its_own_key or _ID.fullmatch(segment):
            return True
        if "{" in start[-1]:
            # A label may be named "comments", so any key is too little. An owner's and a name's have to go together.
            return any(f"{path.split('/')[len(start)]}/{text}" in self._keys for path, _ in rest)
        digits = sum(map(str.isdecimal, segment))
        if singular_of(start[-1]) == start[-1]:
            return digits > 0 and (text in self._keys or (digits > 1 and len(text) >= _SHORTEST_ID_WITH_LETTERS))
        return digits > 0 or text in self._keys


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
        if "/" in value:
            yield value.partition("/")[0]


def _parameter_after(start: list[str]) -> str:
    noun = next((part for part in reversed(start) if "{" not in part), "path")
    name = re.sub(r"\W+", "_", singular_of(noun)) + "_id"
    uses = sum(part.startswith(f"{{{name}") for part in start)
    return f"{{{name}_{uses + 1}}}" if uses else f"{{{name}}}"
