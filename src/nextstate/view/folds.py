"""Shows long text in part. The rest is always in the page, behind a line that says how much there is."""

import itertools
from collections.abc import Callable, Container, Sequence

from markupsafe import Markup, escape

from nextstate.core.nouns import counted

_LINES_SHOWN = 6
_CHARACTERS_SHOWN = 700
_FEWEST_LINES_FOLDED = 4
_FEWEST_CHARACTERS_FOLDED = 200


def shortened(text: str, length: int) -> str:
    """Returns the start of the text on one line. It is for the text of a link, which leads to the rest."""
    line = " ".join(text[: 10 * length].split())
    return line if len(line) <= length and len(text) <= 10 * length else f"{line[:length]}…"


def fold(summary: str, content: Markup) -> Markup:
    return Markup('<details class="fold"><summary>{}</summary>{}</details>').format(summary, content)


def clipped(text: str, draw: Callable[[str], Markup] = escape, characters: int = _CHARACTERS_SHOWN) -> Markup:
    """Draws the start of the text, and folds the rest."""
    start = text[:characters]
    lines = start.splitlines(keepends=True)
    if len(lines) > 1 and len(start) < len(text):
        lines.pop()
    head = "".join(lines[:_LINES_SHOWN])
    rest = text[len(head) :]
    lines_left = len(rest.splitlines())
    if lines_left < _FEWEST_LINES_FOLDED and len(rest) < _FEWEST_CHARACTERS_FOLDED:
        return draw(text)
    amount = counted(lines_left, "more line") if head.endswith("\n") else counted(len(rest), "more character")
    return draw(head) + fold(f"Show {amount}", draw(rest))


def block(text: str, css_class: str = "", draw: Callable[[str], Markup] = escape) -> Markup:
    """Draws text in a fixed-width font, with its line breaks."""
    return Markup('<div class="text {}">{}</div>').format(css_class, clipped(text, draw))


def folded_rows(rows: Sequence[Markup], shown: Container[int], noun: str) -> Markup:
    """Joins the rows, and folds each long stretch of those whose positions are not in `shown`."""
    parts = []
    for is_shown, positions in itertools.groupby(range(len(rows)), lambda position: position in shown):
        stretch = [rows[position] for position in positions]
        html = Markup().join(stretch)
        if not is_shown and len(stretch) >= _FEWEST_LINES_FOLDED:
            html = fold(f"Show {counted(len(stretch), noun)}", html)
        parts.append(html)
    return Markup().join(parts)
