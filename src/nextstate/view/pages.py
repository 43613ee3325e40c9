"""Fills the templates."""

import base64
import functools
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from nextstate.core.nouns import counted
from nextstate.core.types import Json
from nextstate.core.values import compact
from nextstate.view import episodes, folds, values
from nextstate.view.library import Library

_FOLDER = Path(__file__).with_name("templates")


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_FOLDER)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    functions = (
        *(episodes.closing_talk, episodes.draw_reply, episodes.drawn_turns),
        *(folds.block, folds.clipped, counted, folds.shortened),
        *(values.draw_change, values.draw_fields, values.indented, compact),
    )
    templates.globals |= {function.__name__: function for function in functions}
    # The page's policy lets only this very script run, so no text from a log could run even if it were not escaped.
    script = (_FOLDER / "script.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {"script": Markup(script), "script_hash": script_hash}
    return templates


def render(name: str, library: Library, **given: Json) -> bytes:
    context = {"library": library, "notices": library.notices, **given}
    return _templates().get_template(f"{name}.html").render(context).encode(errors="replace")
