"""Draws observations as HTML, alone or side by side with their differences marked. All text is escaped."""

import difflib
import json
import re
from typing import NamedTuple

from markupsafe import Markup, escape

from nextstate.core.values import parse_or_text, too_deep

_LONGEST = 60_000
_MOST_WORDS_COMPARED = 4000
_PROMPT = re.compile(r"^([\w.-]+@[\w.-]+:\S*[$#])(.*)")
_ELEMENT = re.compile(
    r"(\s*)(?:- )?(?:\[(?P<id>[\w-]+)\] )?(?P<role>\w+)(?: (?P<quote>['\"])(?P<name>.*?)(?P=quote))?(?P<rest>.*)"
)
_TAG = re.compile(r"(\s*)<(?P<role>\w+) id=(?P<id>\d+)(?P<rest>[^>]*)>(?P<name>.*)</\w+>")
_BOX = re.compile(r"([^\t]*)\t([^\t]*)\t([^\t]*)\t(-?\d{1,5})\t(-?\d{1,5})\t(\d{1,5})\t(\d{1,5})")
_CSS_CLASSES = {"button": "button", "link": "link", "heading": "heading", "check": "check", "radio": "check"}
_CSS_CLASSES |= dict.fromkeys(("textbox", "input", "combobox", "searchbox", "edittext"), "field")


def pretty(text: str) -> str:
    value = parse_or_text(text)
    if isinstance(value, dict | list) and not too_deep(value):
        text = json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… {len(text) - _LONGEST:,} more characters"


def drawn(text: str, domain: str) -> Markup:
    """Returns HTML that shows a reply as a terminal, a screen or plain text, depending on the domain."""
    if not text:
        return Markup('<p class="quiet">An empty reply.</p>')
    lines = pretty(text).split("\n")
    if domain == "terminal":
        return Markup('<pre class="terminal" tabindex="0">{}</pre>').format(
            Markup("\n").join(map(_terminal_line, lines))
        )
    plain = Markup('<pre tabindex="0">{}</pre>').format("\n".join(lines))
    if domain not in ("web", "android", "os"):
        return plain
    picture = _desktop(lines)
    if picture is None:
        picture = Markup('<div class="tree" tabindex="0">{}</div>').format(Markup().join(map(_element, lines)))
    return picture + Markup("<details><summary>As text</summary>{}</details>").format(plain)


def _terminal_line(line: str) -> Markup:
    match = _PROMPT.match(line)
    return Markup("<b>{}</b>{}").format(*match.groups()) if match else escape(line)


def _element(line: str) -> Markup:
    """Draws one line of an accessibility tree."""
    match = _TAG.fullmatch(line) or _ELEMENT.fullmatch(line)
    if not match:
        return Markup("<div>{}</div>").format(line)
    depth = min(len(match[1].replace("\t", "  ")) // 2, 24)
    role = match["role"]
    css_class = next((name for word, name in _CSS_CLASSES.items() if word in role.lower()), "text")
    if re.search(r"\bchecked(?!=.?[Ff]alse)", match["rest"]):
        css_class += " on"
    template = Markup('<div style="padding-left:{}em"><i>{}</i><span class="{}">{}</span><i>{} {}</i></div>')
    return template.format(depth, match["id"] or "", css_class, match["name"] or "", role, match["rest"].strip(" ,"))


class _Box(NamedTuple):
    role: str
    label: str
    x: int
    y: int
    width: int
    height: int


def _desktop(lines: list[str]) -> Markup | None:
    """Draws each element at its place on the screen. Returns None if no line has coordinates."""
    boxes = []
    for line in lines:
        if match := _BOX.fullmatch(line):
            role, name, text, *bounds = match.groups()
            boxes.append(_Box(role, text or name, *map(int, bounds)))
    if not boxes:
        return None
    left = min(box.x for box in boxes)
    top = min(box.y for box in boxes)
    width = max(box.x + box.width for box in boxes) - left + 2
    height = max(box.y + box.height for box in boxes) - top + 2
    template = Markup(
        '<svg x="{x}" y="{y}" width="{width}" height="{height}"><title>{role}</title>'
        '<rect width="100%" height="100%" rx="3"/><text x="5" y="15">{label}</text></svg>'
    )
    body = Markup().join(template.format(**box._asdict()) for box in boxes)
    return Markup(
        '<svg class="desktop" role="img" aria-label="The screen" width="{2}" viewBox="{0} {1} {2} {3}">{4}</svg>'
    ).format(left, top, width, height, body)


def differences(predicted: str, real: str) -> tuple[Markup, Markup]:
    """Returns both texts with the words that differ marked. Long texts are compared by line, which is faster."""
    texts = pretty(predicted), pretty(real)
    left, right = (re.findall(r"\w+|\W", text) for text in texts)
    if max(len(left), len(right)) > _MOST_WORDS_COMPARED:
        left, right = (text.splitlines(keepends=True) for text in texts)
    left_html, right_html = Markup(), Markup()
    for change, start, end, right_start, right_end in difflib.SequenceMatcher(None, left, right).get_opcodes():
        left_part, right_part = escape("".join(left[start:end])), escape("".join(right[right_start:right_end]))
        left_html += Markup("<del>{}</del>").format(left_part) if left_part and change != "equal" else left_part
        right_html += Markup("<ins>{}</ins>").format(right_part) if right_part and change != "equal" else right_part
    return left_html, right_html
