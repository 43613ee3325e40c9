"""Draws a call's arguments and a reply's text: commands and code as such, and edits as diffs. All text is escaped."""

import json
import re
from collections.abc import Mapping

from markupsafe import Markup, escape

from nextstate.core.types import Action, Json
from nextstate.core.values import compact, leaves, parse_or_text, too_deep
from nextstate.domains.shell.coding.calls import classify
from nextstate.view.differences import edit, laid_out_alike
from nextstate.view.folds import block, fold
from nextstate.view.json_text import indented_as_written

_LONGEST_INLINE = 100
_COMMAND_KEYS = ("command", "cmd")
_CODE_KEYS = ("code", "script", "sql", "keystrokes")
_OLD_TEXT = re.compile(r"old(_?(?:string|str|text))", re.I)
_PATCH = re.compile(r"^(\*\*\* Begin Patch|@@ -\d)", re.M)
_PROMPT = re.compile(r"^([\w.-]+@[\w.-]+:\S*[$#])(.*)", re.S)
_PATCH_LINES = {"+": "ins", "-": "del", "@": "b", "*": "b"}


def indented(value: Json) -> str:
    return compact(value) if too_deep(value) else json.dumps(value, indent=2, ensure_ascii=False)


def draw_arguments(action: Action) -> Markup:
    if too_deep(action.arguments):
        return block(compact(action.arguments))
    call = classify(action)
    if not call.is_typed:
        return draw_fields(action.arguments)
    others = {name: value for name, value in action.arguments.items() if name not in _COMMAND_KEYS}
    command = action.arguments.get("cmd", action.arguments.get("command"))
    html = draw_fields(others) + _code(command if isinstance(command, str) else call.text, "terminal command")
    return html + Markup().join(edit(replacement.old, replacement.new) for replacement in call.replacements)


def gist(action: Action) -> str:
    """Returns what best tells the call from others of its tool: its path, its command, or its values."""
    if too_deep(action.arguments):
        return ""
    call = classify(action)
    return call.path.rpartition("/")[2] or call.text or " ".join(map(str, leaves(action.arguments)))


def draw_fields(fields: Mapping[str, Json]) -> Markup:
    """Draws the short values on one line, and below it each long one under its name."""
    fields = dict(fields)
    edits = []
    for name in list(fields):
        match = _OLD_TEXT.fullmatch(name)
        if match and isinstance(fields[name], str) and isinstance(fields.get(f"new{match[1]}"), str):
            edits.append(edit(fields.pop(name), fields.pop(f"new{match[1]}")))
    short, long = [], []
    for name, value in fields.items():
        if name not in _CODE_KEYS and _is_short(value):
            short.append(Markup("<span><i>{}</i> <code>{}</code></span>").format(name, compact(value)))
        else:
            long.append(Markup("<h4>{}</h4>{}").format(name, _long_value(name, value)))
    line = Markup('<p class="fields">{}</p>').format(Markup(" ").join(short)) if short else Markup()
    return line + Markup().join([*long, *edits])


def _is_short(value: Json) -> bool:
    return len(compact(value)) <= _LONGEST_INLINE and not _has_lines(value) and not _is_a_list_of_edits(value)


def _has_lines(value: Json) -> bool:
    return any(isinstance(leaf, str) and "\n" in leaf for leaf in leaves(value))


def _is_a_list_of_edits(value: Json) -> bool:
    if not (isinstance(value, list) and value):
        return False
    return all(isinstance(item, dict) and any(map(_OLD_TEXT.fullmatch, item)) for item in value)


def _long_value(name: str, value: Json) -> Markup:
    if isinstance(value, str):
        return _code(value, "terminal" if name == "keystrokes" else "")
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, dict) for item in items) and (_has_lines(items) or _is_a_list_of_edits(items)):
        return Markup().join(Markup('<div class="nested">{}</div>').format(draw_fields(item)) for item in items)
    return block(indented(value))


def _code(text: str, css_class: str) -> Markup:
    return block(text, "patch", _patch_lines) if _PATCH.search(text) else block(text, css_class)


def _patch_lines(text: str) -> Markup:
    lines = []
    for line in text.splitlines(keepends=True):
        tag = _PATCH_LINES.get(line[0])
        lines.append(Markup("<{0}>{1}</{0}>").format(tag, line) if tag else escape(line))
    return Markup().join(lines)


def _terminal_lines(text: str) -> Markup:
    lines = []
    for line in text.splitlines(keepends=True):
        match = _PROMPT.match(line)
        lines.append(Markup("<b>{}</b>{}").format(*match.groups()) if match else escape(line))
    return Markup().join(lines)


def draw_change(place: str, before: str, after: str) -> Markup:
    """Draws a change to the state. One to a file or a long value is a folded diff."""
    if _is_short(before) and _is_short(after):
        return Markup('<div class="change">{}: <del>{}</del> → <ins>{}</ins></div>').format(place, before, after)
    return fold(place, edit(*laid_out_alike(before, after)))


def draw_text(text: str, *, is_terminal: bool = False) -> Markup:
    """Draws a reply. JSON is indented, unless a field of it holds several lines, as a command's output does."""
    if is_terminal:
        return block(text, "terminal", _terminal_lines)
    value = parse_or_text(text)
    if not isinstance(value, dict | list) or too_deep(value):
        return _code(text, "")
    if isinstance(value, dict) and any(isinstance(item, str) and "\n" in item for item in value.values()):
        return draw_fields(value) + fold("As text", block(text))
    return block(indented_as_written(text))
