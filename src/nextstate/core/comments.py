"""Moves the comments of a YAML file into a newly written version of it."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import yaml

Place = tuple[object, ...]


class _Comment(NamedTuple):
    line: int
    text: str


def with_comments_of(old: str, new: str) -> str:
    """Each goes above the key that it stood over or beside, or else above the nearest part that is still there."""
    old_places = sorted(_places(old), key=lambda entry: entry[0])
    new_lines = {place: number for number, place in _places(new)}
    lines, above = new.splitlines(), dict[int, list[str]]()
    for comment in _comments(old):
        at = bisect.bisect_left(old_places, comment.line, key=lambda entry: entry[0])
        target = len(lines)
        if at < len(old_places):
            place = old_places[at][1]
            while place and place not in new_lines:
                place = place[:-1]
            target = new_lines.get(place, 0)
        above.setdefault(target, []).append(comment.text)
    written = []
    for number, line in enumerate([*lines, ""]):
        indent = line[: len(line) - len(line.lstrip())]
        written += [indent + text for text in above.get(number, ())]
        written.append(line)
    return "\n".join(written)


def _places(text: str) -> Iterator[tuple[int, Place]]:
    """The line on which each key and each item of a list begins."""

    def walk(node: yaml.Node | None, place: Place) -> Iterator[tuple[int, Place]]:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                yield key.start_mark.line, (*place, key.value)
                yield from walk(value, (*place, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for at, item in enumerate(node.value):
                yield item.start_mark.line, (*place, at)
                yield from walk(item, (*place, at))

    return walk(yaml.compose(text, yaml.SafeLoader), ())


def _comments(text: str) -> Iterator[_Comment]:
    """Whatever lies between two tokens and is not blank."""
    end, line = 0, 0
    for token in yaml.scan(text, yaml.SafeLoader):
        for offset, part in enumerate(text[end : token.start_mark.index].split("\n")):
            if part.strip().startswith("#"):
                yield _Comment(line + offset, part.strip())
        if token.end_mark.index > end:
            end, line = token.end_mark.index, token.end_mark.line
