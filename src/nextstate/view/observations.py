"""Observations drawn as what they are, and two of them with their differences marked. All text is escaped."""

import difflib
import json
import re

from markupsafe import Markup, escape

from nextstate.core.values import parse_or_text, too_deep

_LONGEST, _MOST_WORDS_COMPARED = 60_000, 4000
_PROMPT = re.compile(r"^([\w.-]+@[\w.-]+:\S*[$#])(.*)")
_ELEMENT = re.compile(
    r"(\s*)(?:- )?(?:\[(?P<id>[\w-]+)\] )?(?P<role>\w+)(?: (?P<quote>['\"])(?P<name>.*?)(?P=quote))?(?P<rest>.*)"
)
_TAG = re.compile(r"(\s*)<(?P<role>\w+) id=(?P<id>\d+)(?P<rest>[^>]*)>(?P<name>.*)</\w+>")
_BOX = re.compile(r"([^\t]*)\t([^\t]*)\t([^\t]*)\t(-?\d{1,5})\t(-?\d{1,5})\t(\d{1,5})\t(\d{1,5})")
_LOOKS = {"button": "button", "link": "link", "heading": "heading", "check": "check", "radio": "check"}
_LOOKS |= dict.fromkeys(("textbox", "input", "combobox", "searchbox", "edittext"), "field")


def pretty(text: str) -> str:
    value = parse_or_text(text)
    text = (
        json.dumps(value, indent=2, ensure_ascii=False)
        if isinstance(value, dict | list) and not too_deep(value)
        else text
    )
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… {len(text) - _LONGEST:,} more characters"


def drawn(text: str, domain: str) -> Markup:
    lines = pretty(text).split("\n")
    if not text:
        return Markup('<p class="quiet">An empty reply.</p>')
    if domain == "terminal":
        typed = (
            Markup("<b>{}</b>{}").format(*found.groups()) if (found := _PROMPT.match(line)) else line for line in lines
        )
        return Markup('<pre class="terminal" tabindex="0">{}</pre>').format(Markup("\n").join(typed))
    plain = Markup('<pre tabindex="0">{}</pre>').format("\n".join(lines))
    if domain not in ("web", "android", "os"):
        return plain
    picture = _desktop(lines) or Markup('<div class="tree" tabindex="0">{}</div>').format(
        Markup().join(map(_element, lines))
    )
    return picture + Markup("<details><summary>As text</summary>{}</details>").format(plain)


def _element(line: str) -> Markup:
    if not (found := _TAG.fullmatch(line) or _ELEMENT.fullmatch(line)):
        return Markup("<div>{}</div>").format(line)
    depth, role = min(len(found[1].replace("\t", "  ")) // 2, 24), found["role"]
    look = next((look for word, look in _LOOKS.items() if word in role.lower()), "text")
    form = Markup('<div style="padding-left:{}em"><i>{}</i><span class="{}{}">{}</span><i>{} {}</i></div>')
    is_checked = re.search(r"\bchecked(?!=.?[Ff]alse)", found["rest"]) is not None
    return form.format(
        depth, found["id"] or "", look, " on" * is_checked, found["name"] or "", role, found["rest"].strip(" ,")
    )


def _desktop(lines: list[str]) -> Markup | None:
    """Each element at its place on the screen."""
    boxes = [
        (found[1], found[3] or found[2], *map(int, found.groups()[3:]))
        for line in lines
        if (found := _BOX.fullmatch(line))
    ]
    if not boxes:
        return None
    left, top = (min(box[at] for box in boxes) for at in (2, 3))
    width, height = (max(box[at] + box[at + 2] for box in boxes) - start + 2 for at, start in ((2, left), (3, top)))  # type: ignore[operator]
    form = Markup(
        '<svg x="{2}" y="{3}" width="{4}" height="{5}"><title>{0}</title>'
        '<rect width="100%" height="100%" rx="3"/><text x="5" y="15">{1}</text></svg>'
    )
    body = Markup().join(form.format(*box) for box in boxes)
    return Markup(
        '<svg class="desktop" role="img" aria-label="The screen" width="{2}" viewBox="{0} {1} {2} {3}">{4}</svg>'
    ).format(left, top, width, height, body)


def differences(predicted: str, real: str) -> tuple[Markup, Markup]:
    """Word by word, or line by line where that would be slow."""
    texts = pretty(predicted), pretty(real)
    left, right = (re.findall(r"\w+|\W", text) for text in texts)
    if max(len(left), len(right)) > _MOST_WORDS_COMPARED:
        left, right = (text.splitlines(keepends=True) for text in texts)
    ours, theirs = Markup(), Markup()
    for change, start, end, other_start, other_end in difflib.SequenceMatcher(None, left, right).get_opcodes():
        one, other = escape("".join(left[start:end])), escape("".join(right[other_start:other_end]))
        ours += Markup("<del>{}</del>").format(one) if one and change != "equal" else one
        theirs += Markup("<ins>{}</ins>").format(other) if other and change != "equal" else other
    return ours, theirs
