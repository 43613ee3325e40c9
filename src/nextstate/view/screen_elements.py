"""Reads a screen's text as elements. It knows accessibility trees, Android's tags, and boxes with coordinates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.domains.screens.actions import ELEMENT_ID

_TAG_START = re.compile(r"\n(?= *<\w+ id=\d)")
_TAG = re.compile(
    r"\s*<(?P<role>\w+) id=\d+(?P<before>[^<>']*?)(?: text='(?P<text>.*?)'(?=>| \w+=))?(?P<after>[^<>]*)>"
    r"(?P<content>.*)</(?P=role)>\s*",
    re.S,
)
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TREE_LINE = re.compile(
    rf"(?P<indent>\s*)(?P<bullet>- )?(?:\[[\w-]+\] )?(?P<role>\w+)(?: #(?P<resource>\S+))?"
    rf"(?P<labels>(?: (?:{_QUOTED}))*)(?P<details>.*)"
)
_UNQUOTED_LINE = re.compile(
    r"(?P<indent> *)(?:BID:\S+ )?(?:(?P<role>[a-z]+|[A-Z][a-z]+[A-Z]\w*)(?: |$|(?=,)))?"
    r"(?P<label>.*?)(?P<details>,? \w+=.*)?"
)
_HAS_UNQUOTED_LABELS = re.compile(r"^ *BID:", re.M)
_BOX = re.compile(r"([^\t]*)\t([^\t]*)\t([^\t]*)\t(-?\d{1,5})\t(-?\d{1,5})\t(\d{1,5})\t(\d{1,5})(?:\t([^\t]*))?")
_KINDS = {
    "check": "check|radio|switch|toggle",
    "field": "textbox|input|combobox|searchbox|edittext",
    "button": "button|menuitem|^tab$",
    "link": "link",
    "heading": "heading",
}
_MOST_BORROWED_LABELS = 3


@dataclass(frozen=True)
class Element:
    source: str
    """Its part of the screen's text."""
    label: str = ""
    role: str = ""
    id: str = ""
    details: str = ""
    depth: int = 0
    stand_in: str = ""
    """What to call it if it has no label: the labels inside it, or the name of its resource."""
    box: tuple[int, ...] = ()
    """Its left edge, top edge, width and height."""

    @property
    def kind(self) -> str:
        """How it is drawn: as a check box, field, button, link or heading, or else as plain text."""
        for kind, roles in _KINDS.items():
            if re.search(roles, self.role.lower()):
                return kind
        return "button" if re.search(r"\bclickable\b", self.details) else "plain"

    @property
    def is_checked(self) -> bool:
        return re.search(r"\bchecked(?!=.?[Ff]alse)", self.details) is not None

    @property
    def name(self) -> str:
        """Such as: button “Save”."""
        label = self.label or self.stand_in
        return f"{self.role} “{label}”" if label else self.role


def elements_of(screen: str) -> list[Element]:
    # A tag's content may run over several lines.
    sources = _TAG_START.split(screen) if _TAG_START.search(screen) else screen.split("\n")
    read_line = _unquoted_line if _HAS_UNQUOTED_LABELS.search(screen) else _tree_line
    elements = [_tag(source) or _box(source) or read_line(source) or Element(source, source) for source in sources]
    for position, element in enumerate(elements):
        if not element.label and (inner := _labels_inside(elements, position)):
            elements[position] = replace(element, stand_in=inner)
    return elements


def _id_in(source: str) -> str:
    match = ELEMENT_ID.search(source)
    return match[1] if match else ""


def _joined(labels: Sequence[str]) -> str:
    return " · ".join(dict.fromkeys(label.strip() for label in labels if label.strip()))


def _tag(source: str) -> Element | None:
    match = _TAG.fullmatch(source)
    if not match:
        return None
    label = _joined(f"{match['content']}<br>{match['text'] or ''}".split("<br>"))
    return Element(source, label, match["role"], _id_in(source), (match["before"] + match["after"]).strip())


def _box(source: str) -> Element | None:
    match = _BOX.fullmatch(source)
    if not match:
        return None
    role, name, text, *bounds, details = match.groups()
    return Element(source, text or name, role, details=details or "", box=tuple(map(int, bounds)))


def _tree_line(source: str) -> Element | None:
    match = _TREE_LINE.fullmatch(source)
    if not match or not (match["indent"] or match["bullet"] or match["labels"] or _id_in(source)):
        return None
    labels = [quoted[1:-1].replace("\\n", " ") for quoted in re.findall(_QUOTED, match["labels"])]
    details = match["details"]
    if match["bullet"]:
        details, _, content = details.removesuffix(":").partition(": ")
        labels.append(content)
    return Element(
        source,
        _joined(labels),
        match["role"],
        _id_in(source),
        details.strip(" ,"),
        depth=len(match["indent"].replace("\t", "  ")),
        stand_in=(match["resource"] or "").replace("_", " "),
    )


def _unquoted_line(source: str) -> Element | None:
    """Reads a line of a tree as TapeAgents writes it: `BID:a7 link Home, visited=true`."""
    match = _UNQUOTED_LINE.fullmatch(source)
    if not match:
        return None
    details = (match["details"] or "").strip(" ,")
    return Element(source, match["label"], match["role"] or "", _id_in(source), details, depth=len(match["indent"]))


def _labels_inside(elements: Sequence[Element], position: int) -> str:
    labels: list[str] = []
    for inner_position in range(position + 1, len(elements)):
        inner = elements[inner_position]
        if inner.depth <= elements[position].depth or len(labels) == _MOST_BORROWED_LABELS:
            break
        if inner.label:
            labels.append(inner.label)
    return _joined(labels)
