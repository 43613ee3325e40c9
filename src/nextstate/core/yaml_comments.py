"""Moves the comments of a YAML file into a newly written version of it."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import yaml

_KeyPath = tuple[object, ...]


class _Comment(NamedTuple):
    line: int
    text: str


def copy_comments(old: str, new: str) -> str:
    """Returns `new` with the comments of `old` in it.

    A comment goes above the key that it stood over or beside. If that key is gone, it goes above the nearest
    enclosing key that is still there.
    """
    old_keys = sorted(_key_lines(old), key=lambda entry: entry[0])
    line_in_new = {path: number for number, path in _key_lines(new)}
    lines = new.splitlines()
    comments_above: dict[int, list[str]] = {}
    for comment in _comments(old):
        next_key = bisect.bisect_left(old_keys, comment.line, key=lambda entry: entry[0])
        target = len(lines)
        if next_key < len(old_keys):
            path = old_keys[next_key][1]
            while path and path not in line_in_new:
                path = path[:-1]
            target = line_in_new.get(path, 0)
        comments_above.setdefault(target, []).append(comment.text)
    written = []
    for number, line in enumerate([*lines, ""]):
        indent = line[: len(line) - len(line.lstrip())]
        written += [indent + text for text in comments_above.get(number, ())]
        written.append(line)
    return "\n".join(written)


def _key_lines(text: str) -> Iterator[tuple[int, _KeyPath]]:
    """Yields the line and the path of each key and of each item of a list."""

    def walk(node: yaml.Node | None, path: _KeyPath) -> Iterator[tuple[int, _KeyPath]]:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                yield key.start_mark.line, (*path, key.value)
                yield from walk(value, (*path, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                yield item.start_mark.line, (*path, index)
                yield from walk(item, (*path, index))

    return walk(yaml.compose(text, yaml.SafeLoader), ())


def _comments(text: str) -> Iterator[_Comment]:
    """Yields the comments. The scanner skips them, so they are found in the gaps between its tokens."""
    end, line = 0, 0
    for token in yaml.scan(text, yaml.SafeLoader):
        for offset, part in enumerate(text[end : token.start_mark.index].split("\n")):
            if part.strip().startswith("#"):
                yield _Comment(line + offset, part.strip())
        if token.end_mark.index > end:
            end, line = token.end_mark.index, token.end_mark.line
