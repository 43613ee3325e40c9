"""Draws two texts with their differences marked. What they have in common is folded, so a difference is in sight."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from nextstate.core.nouns import counted
from nextstate.core.types import Json
from nextstate.core.values import canonical, parse_or_text, too_deep
from nextstate.view.folds import block, clipped, fold, folded_rows
from nextstate.view.json_text import indented_as_written, is_changed_by_parsing

_LINES_OF_CONTEXT = 3
_CHARACTERS_OF_CONTEXT = 120
_DIFFERENCES_SHOWN = 6
_MOST_PIECES_COMPARED = 3000
_LEAST_SHARE_IN_COMMON = 0.5
_SAME = Markup('<div class="same"><div>{0}</div><div>{0}</div></div>')
_CHANGED = Markup(
    '<div class="changed"><div class="left" data-title="{}">{}</div><div class="right" data-title="{}">{}</div></div>'
)


class _Stretch(NamedTuple):
    """Lines or words of the two texts that belong together."""

    left: Sequence[str]
    right: Sequence[str]


def laid_out_alike(left: str, right: str) -> tuple[str, str]:
    """Indents two texts if both are JSON. Indenting just one would make identical parts differ."""
    left_value, right_value = parse_or_text(left), parse_or_text(right)
    if all(isinstance(value, dict | list) and not too_deep(value) for value in (left_value, right_value)):
        left = json.dumps(_written_like(left_value, right_value), indent=2, ensure_ascii=False)
        right = json.dumps(right_value, indent=2, ensure_ascii=False)
    return left, right


def compared_replies(left: str, right: str, titles: tuple[str, str]) -> Markup:
    """Draws two replies side by side."""
    html = Markup('<div class="text comparison">{}</div>').format(_rows(*laid_out_alike(left, right), titles))
    for title, text in zip(titles, (left, right), strict=True):
        if is_changed_by_parsing(text):
            html += fold(f"{title}, with its numbers and keys as written", block(indented_as_written(text)))
    return html


def edit(old: str, new: str) -> Markup:
    """Draws a change to a text, with the old lines above the new ones."""
    return Markup('<div class="text edit">{}</div>').format(_rows(old, new, ("-", "+")))


def _written_like(value: Json, other: Json) -> Json:
    """Returns the value with the other's key order and spelling of numbers, since neither is a difference."""
    if isinstance(value, dict) and isinstance(other, dict):
        shared = {key: _written_like(value[key], other[key]) for key in other if key in value}
        return shared | {key: item for key, item in value.items() if key not in other}
    if isinstance(value, list) and isinstance(other, list):
        return [*map(_written_like, value, other), *value[len(other) :]]
    return other if canonical(value) == canonical(other) else value


def _length_in_common(left: Sequence[str], right: Sequence[str]) -> int:
    """Returns how many items the two lists start with alike."""
    shorter = min(len(left), len(right))
    return next((position for position in range(shorter) if left[position] != right[position]), shorter)


def _stretches(left: list[str], right: list[str]) -> Iterator[_Stretch]:
    """Aligns two lists. Matching is quadratic, so a very long middle part counts as one difference."""
    start = _length_in_common(left, right)
    end = _length_in_common(left[start:][::-1], right[start:][::-1])
    left_middle, right_middle = left[start : len(left) - end], right[start : len(right) - end]
    if start:
        yield _Stretch(left[:start], right[:start])
    if max(len(left_middle), len(right_middle)) > _MOST_PIECES_COMPARED:
        yield _Stretch(left_middle, right_middle)
    else:
        matcher = difflib.SequenceMatcher(None, left_middle, right_middle)
        for _, left_start, left_end, right_start, right_end in matcher.get_opcodes():
            yield _Stretch(left_middle[left_start:left_end], right_middle[right_start:right_end])
    if end:
        yield _Stretch(left[-end:], right[-end:])


def _rows(left: str, right: str, titles: tuple[str, str]) -> Markup:
    stretches = list(_stretches(left.splitlines(keepends=True), right.splitlines(keepends=True)))
    parts = []
    differences = []
    for position, stretch in enumerate(stretches):
        if stretch.left == stretch.right:
            parts.append(_same_lines(stretch.left, is_first=position == 0, is_last=position == len(stretches) - 1))
        else:
            left_html, right_html = _marked_words("".join(stretch.left), "".join(stretch.right))
            parts.append(_CHANGED.format(titles[0], left_html, titles[1], right_html))
            differences.append(position)
    if len(differences) <= _DIFFERENCES_SHOWN:
        return Markup().join(parts)
    cut = differences[_DIFFERENCES_SHOWN]
    summary = f"Show {counted(len(differences) - _DIFFERENCES_SHOWN, 'more difference')}"
    return Markup().join(parts[:cut]) + fold(summary, Markup().join(parts[cut:]))


def _same_lines(lines: Sequence[str], *, is_first: bool, is_last: bool) -> Markup:
    shown: set[int] = set()
    if not is_first or is_last:
        shown.update(range(_LINES_OF_CONTEXT))
    if not is_last:
        shown.update(range(len(lines) - _LINES_OF_CONTEXT, len(lines)))
    return folded_rows([_SAME.format(_same_text(line)) for line in lines], shown, "identical line")


def _same_text(text: str) -> Markup:
    middle = text[_CHARACTERS_OF_CONTEXT:-_CHARACTERS_OF_CONTEXT]
    if len(middle) < _CHARACTERS_OF_CONTEXT:
        return escape(text)
    folded = fold(f"Show {counted(len(middle), 'identical character')}", escape(middle))
    return escape(text[:_CHARACTERS_OF_CONTEXT]) + folded + escape(text[-_CHARACTERS_OF_CONTEXT:])


def _marked_words(left: str, right: str) -> tuple[Markup, Markup]:
    stretches = list(_stretches(re.findall(r"\w+|\W", left), re.findall(r"\w+|\W", right)))
    in_common = sum(_letters_in("".join(stretch.left)) for stretch in stretches if stretch.left == stretch.right)
    if in_common < _LEAST_SHARE_IN_COMMON * min(_letters_in(left), _letters_in(right)):
        # Unrelated texts share a few spaces and commas, and marking around those would only distract.
        stretches = [_Stretch([left], [right])]
    left_parts, right_parts = [], []
    for stretch in stretches:
        left_text, right_text = "".join(stretch.left), "".join(stretch.right)
        if left_text == right_text:
            left_parts.append(_same_text(left_text))
            right_parts.append(left_parts[-1])
        else:
            left_parts.append(_marked("del", left_text))
            right_parts.append(_marked("ins", right_text))
    return Markup().join(left_parts), Markup().join(right_parts)


def _letters_in(text: str) -> int:
    return sum(map(str.isalnum, text))


def _marked(tag: str, text: str) -> Markup:
    if not text:
        return Markup()
    if text.isspace():
        text = text.replace("\r", "␍").replace("\n", "↵\n")
    return clipped(text, lambda part: Markup("<{0}>{1}</{0}>").format(tag, part))
