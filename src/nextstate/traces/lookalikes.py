"""Stand-ins for personal data. Each depends only on the original and the key, so all imports agree."""

import functools
import os
import random
import re
from collections.abc import Callable
from datetime import date, timedelta

from nextstate.core.values import digest

_ONSETS = ["b", "d", "f", "g", "h", "j", "k", "l", "m", "n", "p", "r", "s", "t", "v", "z", "br", "dr", "kr", "th"]
_ENDINGS = ["n", "l", "r", "s", "th", "nd", "rk", "v"]
_RUNS = re.compile(r"[^\W\d_]+|\d+")


def _draw(original: str) -> random.Random:
    return random.Random(digest(os.environ.get("NEXTSTATE_SCRUB_KEY", ""), original))


@functools.lru_cache(maxsize=100_000)
def _word(folded: str, key: str) -> str:
    # Eight million made-up words: two people seldom share one, and none is likely to be a real name.
    draw = _draw(folded)
    return "".join(draw.choice(_ONSETS) + draw.choice("aeiou") for _ in range(3)) + draw.choice(_ENDINGS)


def word(original: str) -> str:
    if len(original) == 1:
        lookalike = _draw(original.casefold()).choice("bdfghjklmnprstvz")
    else:
        lookalike = _word(original.casefold(), os.environ.get("NEXTSTATE_SCRUB_KEY", ""))
    return in_the_case_of(original, lookalike)


def in_the_case_of(original: str, lookalike: str) -> str:
    return lookalike.upper() if original.isupper() else lookalike.capitalize() if original[0].isupper() else lookalike


def looks_made_up(word: str) -> bool:
    return re.fullmatch(f"(({'|'.join(_ONSETS)})[aeiou]){{3}}({'|'.join(_ENDINGS)})", word.lower()) is not None


def digits(original: str) -> str:
    draw, lookalike = _draw(original), original
    while lookalike == original:
        lookalike = "".join(draw.choice("0123456789" if position else "123456789") for position in range(len(original)))
    return lookalike


def _reshaped(original: str, new_digits: str) -> str:
    stream = iter(new_digits)
    return re.sub(r"\d", lambda _: next(stream), original)


def other_digits(lookalike: str, seed: str) -> str:
    """Returns a text with the same punctuation and new digits, drawn from `seed`."""
    return _reshaped(lookalike, "".join(_draw(seed).choices("123456789", k=len(lookalike))))


def phone(original: str) -> str:
    """Changes only the last seven digits, so that a number matches itself with or without its prefixes."""
    number = re.sub(r"\D", "", original)
    return _reshaped(original, number[:-7] + digits(number[-7:])) if number else original


def check_digit(body: str) -> str:
    """Returns the Luhn check digit that completes a card number."""
    doubled = (int(digit) * (2 - position % 2) for position, digit in enumerate(reversed(body)))
    return str(-sum(value // 10 + value % 10 for value in doubled) % 10)


def card(original: str) -> str:
    number = re.sub(r"\D", "", original)
    body = number[0] + digits(number)[1:-1]
    return _reshaped(original, body + check_digit(body))


def text(original: str, keep: frozenset[str] = frozenset(), word: Callable[[str], str] = word) -> str:
    """Replaces every word and number, except the words in `keep`. A date stays a date."""
    try:
        if re.match(r"\d{4}-\d\d-\d\d", original):
            moved = date.fromisoformat(original[:10]) - timedelta(days=_draw(original[:10]).randint(30, 700))
            return moved.isoformat() + original[10:]
    except (ValueError, OverflowError):
        pass

    def replaced(run: re.Match[str]) -> str:
        if run[0].isdecimal():
            return digits(run[0])
        return run[0] if run[0].casefold() in keep else word(run[0])

    return _RUNS.sub(replaced, original)
