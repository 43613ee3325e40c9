"""Small operations on JSON values and on the replies that hold them."""

import hashlib
import json
import random
import re
from collections.abc import Iterator, Sequence

from nextstate.core.types import Json, Observation

MAX_NESTING = 200
_ERROR_OPENING = re.compile(r"\s*(?:\w*error|\w*exception)\b\s*(?:[:\-\u2013]|executing|calling|\d{3}\b)", re.I)
_APOLOGY = re.compile(
    r"(Sorry|Could not|Couldn't|Cannot|Can't|Unable to|Failed to|Invalid|No such|Not found)\b.{0,200}\Z"
)
_ERROR_OBJECT = re.compile(
    r'\s*(?:\[\s*)?\{.{0,200}?"(?:error"\s*:|(?:ok|success)":\s*false|(?:status|code)\w*":\s*(?:[45]\d\d\b|"error"))',
    re.S,
)
_TRANSIENT_ERROR = re.compile(
    r"too many requests|rate.?limit|timed? ?out|bad gateway|internal server error|overloaded|try again later"
    r"|(service|temporarily|server) (is )?unavailable|connection (reset|refused|closed|aborted|error)"
    r"|ECONN|ETIMEDOUT|(status|http|code)\W{0,3}(429|50[0234])\b",
    re.I,
)
_CODE_MARKS = re.compile(r"[=*<>{}|\\]|(^|\s)(\.*/|--?)\w|\w\(")
_WORDS_PER_CODE_MARK = 25
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def compact(value: Json) -> str:
    return _compact(value)


def canonical(value: Json) -> str:
    """Returns the same JSON for equal values, whatever their key order and however whole numbers are written."""
    return _sorted(_whole_numbers(value))


def _whole_numbers(value: Json) -> Json:
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(*parts: Json) -> str:
    return hashlib.sha256(_sorted(parts).encode(errors="replace")).hexdigest()[:24]


def seeded(seed: int, purpose: str, counter: int | str = 0) -> random.Random:
    """Returns a generator that depends only on the arguments, so that a seeded run repeats at any concurrency."""
    return random.Random(f"{seed}/{purpose}/{counter}")


def parse_or_text(text: str) -> Json:
    """Returns the JSON value that `text` holds, or else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def after_thinking(text: str) -> str:
    """Returns what follows a model's reasoning. The opening tag may be missing, as the chat template supplies it."""
    return text.rpartition("</think>")[2]


def same_reply(left: str, right: str) -> bool:
    """Whether two replies are equal: as JSON if both parse, and otherwise as text."""
    if left == right:
        return True
    try:
        return canonical(json.loads(left)) == canonical(json.loads(right))
    except (ValueError, RecursionError):
        return False


def leaves(value: Json) -> Iterator[Json]:
    """Yields every scalar inside `value`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            if isinstance(item, (dict, list, tuple)):
                yield from leaves(item)
            else:
                yield item
    else:
        yield value


def value_at(value: Json, path: Sequence[str]) -> Json:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_prose(value: Json) -> bool:
    """Whether the value is text for a person to read, as opposed to a name, a path, a query or a command."""
    words = len(value.split()) if isinstance(value, str) else 0
    return words > 1 and len(_CODE_MARKS.findall(value)) <= words // _WORDS_PER_CODE_MARK


def looks_like_error(text: str) -> bool:
    """Whether the text of a reply announces a failure. This is for replies that carry no error flag."""
    if _ERROR_OPENING.match(text) or _APOLOGY.match(text):
        return True
    if not _ERROR_OBJECT.match(text):
        return False
    value = parse_or_text(text)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return False
    if value.get("error"):
        return True
    # In a larger object, a status is more likely to be a field of a record.
    if len(value) <= 4:
        for key in ("status", "status_code", "statusCode", "code"):
            status = value.get(key)
            if status == "error" or (type(status) is int and 400 <= status < 600):
                return True
    # A bare `{"success": false}` is an answer to a question as often as it is a failure.
    return len(value) > 1 and any(value.get(key) is False for key in ("ok", "success"))


def failed(observation: Observation) -> bool:
    """Whether the observation is an error, by its flag or by its text. Some servers do not set the flag."""
    return observation.is_error or looks_like_error(observation.text)


def too_deep(value: Json, levels: int = MAX_NESTING) -> bool:
    """Whether lists and objects are nested more than `levels` deep. It uses no recursion, so any depth is safe."""
    layer = [value]
    for _ in range(levels + 1):
        children: list[Json] = []
        for item in layer:
            if isinstance(item, dict):
                children += item.values()
            elif isinstance(item, list):
                children += item
        if not children:
            return False
        layer = children
    return True


def looks_transient(text: str) -> bool:
    """Whether an error's text suggests that trying again may work, as after a rate limit or a timeout."""
    return _TRANSIENT_ERROR.search(text[:1000]) is not None


def encodable(text: str) -> str:
    """Replaces lone surrogates, which SQLite, tokenizers and HTTP clients refuse."""
    return text.encode(errors="replace").decode()
