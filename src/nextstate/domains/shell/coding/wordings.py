"""How a file tool words each outcome. `wordings.yaml` has the styles of the well-known harnesses."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from nextstate.core.files import Settings
from nextstate.domains.shell.coding.templates import VARYING, fill, literal_text, slots_in

Style = Literal["plain", "nextstate", "claude-code", "openhands", "swe-agent", "codex"]
NUMBERED = re.compile(r"( *)(\d+)(\t|\u2192|: |\| )")


class Outcome(NamedTuple):
    """What a file tool did, with the values for the slots of its wording."""

    name: str
    values: Mapping[str, object] = {}
    is_failure: bool = False


def failure(name: str, **values: object) -> Outcome:
    return Outcome(name, values, is_failure=True)


@functools.cache
def _styles() -> dict[str, dict[str, list[str]]]:
    styles: dict[str, dict[str, list[str]]] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    return styles


class Editor(Settings):
    """How a file tool replies."""

    style: Style = "plain"
    """Whose rules it follows, and whose wordings it has where `wordings` gives none."""
    wordings: dict[str, list[str]] = {}
    """For an outcome, the wordings that the recordings leave possible. Scoring answers only where they agree."""
    is_other_version: bool = False
    """The recordings contradict most of the style's wordings that they test, so scoring uses none of the others."""
    numbering: str = "{:>6}\t"
    """What stands before each line of a file, if lines are numbered."""
    longest: int = 10_000
    """Up to this many characters of a file are known to be shown whole."""

    @property
    def usual(self) -> Mapping[str, list[str]]:
        """The wordings of the style. A refusal such as `unread` is a rule of the styles that have a wording for it."""
        return _styles().get(self.style, {})

    def templates(self, outcome: str) -> list[str]:
        return self.wordings.get(outcome, [] if self.is_other_version else self.usual.get(outcome, []))

    def outcomes_worded_as(self, reply: str) -> set[str]:
        """Returns the outcomes that the style words so. A wording that is nearly all slots is not counted."""
        return {
            name
            for name, templates in self.usual.items()
            if any(len(literal_text(text)) > 10 and slots_in(text, reply) is not None for text in templates)
        }

    def word(self, outcome: Outcome, *, may_guess: bool) -> str | None:
        templates = self.templates(outcome.name)
        if may_guess:
            plainest = _styles()["nextstate"].get(outcome.name, []) if outcome.is_failure else []
            templates = (templates or self.usual.get(outcome.name) or plainest)[:1]
        elif any(VARYING in template for template in templates):
            return None
        texts = {fill(template, {**outcome.values, "varying": 0}) for template in templates}
        return texts.pop() if len(texts) == 1 else None

    def numbered(self, lines: list[str], first: int = 1) -> str:
        # The numbering comes from a file, so it is not handed to `str.format`.
        found = re.fullmatch(r"\{:>(\d)\}(.*)", self.numbering, re.S)
        width, separator = (int(found[1]), found[2]) if found else (6, "\t")
        return "\n".join(str(number).rjust(width) + separator + line for number, line in enumerate(lines, first))
