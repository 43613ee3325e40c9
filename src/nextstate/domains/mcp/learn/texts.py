"""Explains a text as fixed wording with values filled in."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nextstate.core.times import is_date
from nextstate.domains.mcp.learn.arithmetic import explain_number
from nextstate.domains.mcp.learn.clocks import is_clock
from nextstate.domains.mcp.learn.samples import ObservedValue, distinct, matches, value_of
from nextstate.rules.inspection import calls

if TYPE_CHECKING:
    from nextstate.domains.mcp.learn.explain import Explainer

_NUMBER = r"(?<![\w.])-?\d{1,15}(?:\.\d+)?(?!\w)"
_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*Z?)?"
_LONGEST = 600
_MOST_SLOTS = 8


def explain_text(samples: Sequence[ObservedValue], explainer: "Explainer") -> str | None:
    if any(len(sample.value) > _LONGEST for sample in samples):
        return None
    # A value that appears by chance spoils one sample's template, so a few are tried.
    templates = dict.fromkeys(_template(sample, explainer) for sample in samples[:4])
    return next(filter(None, (_fill(template, samples, explainer) for template in templates)), None)


def _template(sample: ObservedValue, explainer: "Explainer") -> tuple[str, ...]:
    """The fixed pieces around the places where the sample holds a known value or a number."""
    values = (value_of(term, sample.scope) for term in explainer.terms.given + explainer.terms.stored)
    texts = sorted({value for value in values if isinstance(value, str) and value.strip()}, key=lambda v: (-len(v), v))
    known = [rf"(?<!\w){re.escape(text)}(?!\w)" for text in texts if text in sample.value]
    return tuple(re.split("|".join([*known, _DATE, _NUMBER]), sample.value))


def _fill(pieces: tuple[str, ...], samples: Sequence[ObservedValue], explainer: "Explainer") -> str | None:
    if not any(pieces) or not 1 < len(pieces) <= _MOST_SLOTS + 1:
        return None
    columns = [_cut(sample.value, pieces) for sample in samples]
    if not all(columns):
        return None
    parts: list[tuple[str, bool]] = [(pieces[0], False)]
    for at, piece in enumerate(pieces[1:]):
        column = [sample.holding(found[at]) for sample, found in zip(samples, columns, strict=True)]
        if slot := _slot(column, explainer, pieces[at]):
            parts.append((slot, True))
        elif distinct(sample.value for sample in column) == 1 and explainer.is_constant(column):
            parts.append((column[0].value, False))
        else:
            return None
        parts.append((piece, False))
    source = _joined(parts)
    return source if matches(source, samples) or calls(source, "now") else None


def _cut(text: str, pieces: tuple[str, ...]) -> list[str]:
    """What stands between the pieces, or nothing if the text does not have them."""
    if not (text.startswith(pieces[0]) and text.endswith(pieces[-1])):
        return []
    rest, found = text[len(pieces[0]) : len(text) - len(pieces[-1])], []
    for piece in pieces[1:-1]:
        at = rest.find(piece, 1)
        # A full stop after a number is not the number's own point.
        while piece == "." and at >= 0 and rest[at + 1 : at + 2].isdigit():
            at = rest.find(piece, at + 1)
        if at < 0:
            return []
        found.append(rest[:at])
        rest = rest[at + len(piece) :]
    return [*found, rest]


def _slot(column: list[ObservedValue], explainer: "Explainer", before: str) -> str | None:
    """An expression, with a number format after a colon if it needs one."""
    if source := explainer.copied(column) or explainer.stored(column):
        return source
    texts = [sample.value for sample in column]
    if all(map(is_date, texts)) and explainer.has_clock and is_clock(column, explainer.terms):
        return f"now({max(texts)!r})"
    if not all(re.fullmatch(_NUMBER, text) for text in texts):
        return None
    numbers = [
        sample.holding(float(text) if "." in text else int(text)) for sample, text in zip(column, texts, strict=True)
    ]
    source = explainer.copied(numbers) or explainer.stored(numbers) or explain_number(numbers, explainer.terms)
    if source is None and (word := re.search(r"([A-Za-z]{3,})\W*$", before)):
        # A number that never varied is still a value if the text calls it by that value's name.
        named = (term for term in explainer.terms.given + explainer.terms.stored if word[1].lower() in term.lower())
        source = next((term for term in named if matches(term, numbers)), None)
    places = {len(text.partition(".")[2]) for text in texts}
    fixed = len(places) == 1 and (1 < max(places) < 10 or any(text.endswith(".0") for text in texts))
    return source and (f"{source}:.{max(places)}f" if fixed else source)


def _joined(parts: list[tuple[str, bool]]) -> str:
    """An f-string where one can be written, since it reads best."""
    slots = [text for text, is_slot in parts if is_slot]
    if not slots:
        return repr("".join(text for text, _ in parts))
    if any(mark in slot for slot in slots for mark in "'\"\\{"):
        return " + ".join(_as_text(text) if is_slot else repr(text) for text, is_slot in parts if text)
    return "f" + repr(
        "".join(f"{{{t}}}" if is_slot else t.replace("{", "{{").replace("}", "}}") for t, is_slot in parts)
    )


def _as_text(slot: str) -> str:
    places = re.search(r":\.(\d+)f$", slot)
    return f"text({slot[: places.start()]}, {places[1]})" if places else f"text({slot})"
