"""Finds the credentials in requests, so that no recording holds them."""

import base64
import binascii
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import re2

from nextstate.core.types import Action, Json, Turn
from nextstate.core.values import compact, parse_or_text

REDACTED = "REDACTED"

_SECRET_PARAMETER = re.compile(
    r"([\w-]*(api|access|auth|secret|private|client|app|subscription|refresh|session|csrf)[_.-]?(key|token|secret)"
    r"|id_?token|token|secret|passw(or)?d|pwd|sig|signature|jwt|auth|authorization|session_?id|appid|hapikey"
    r"|x-(amz|goog)-.*)",
    re.I,
)
_SECRET_HEADER = re.compile(r"(?!.*idempotency).*(authorization|auth|key|token|secret|password|session|signature)")
_SECRET_COOKIE = re.compile(r"sess|sid|token|auth|[cx]srf|jwt|key|secret", re.I)
_PARAMETER_IN_A_LINK = re.compile(r"""(?<=[?&;])([\w.-]+)=([^&#\s"'<>\\]+)""")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_SHORTEST_SECRET, _SHORTEST_KEY = 8, 20


def is_secret(parameter: str, value: str) -> bool:
    return bool(_SECRET_PARAMETER.fullmatch(parameter)) or (parameter.lower() == "key" and len(value) >= _SHORTEST_KEY)


def credentials_in(url: str, headers: Mapping[str, str]) -> set[str]:
    """Returns the credentials of a request, in each spelling that a reply may repeat."""
    address = urlsplit(url)
    found = [value for name, value in parse_qsl(address.query) if is_secret(name, value)]
    found.append(address.password or "")
    for name, value in headers.items():
        if _SECRET_HEADER.fullmatch(name):
            found += [*value.split()[-1:], *_basic_credentials(value)]
    for cookie in re.split("[;,]", headers.get("cookie", "")):
        name, _, value = cookie.partition("=")
        # Other cookies hold a user's name or a record's id, which replies have to keep.
        if _SECRET_COOKIE.search(name) or (len(value) >= _SHORTEST_KEY and not _UUID.fullmatch(value)):
            found.append(value)
    # A short value or a word may also be ordinary data.
    distinctive = [value for value in found if len(value) >= (_SHORTEST_KEY if value.isalpha() else _SHORTEST_SECRET)]
    return {spelling for value in distinctive for spelling in (value, unquote(value), quote(value, safe=""))}


def _basic_credentials(header: str) -> list[str]:
    scheme, _, encoded = header.partition(" ")
    if scheme.lower() != "basic":
        return []
    try:
        user, _, password = base64.b64decode(encoded.encode()).decode(errors="replace").partition(":")
    except binascii.Error:
        return []
    # Some APIs take their key as the user's name.
    return [password] if len(password) >= _SHORTEST_SECRET else [user]


def without_keys_in_links(text: str) -> str:
    if "=" not in text:
        return text
    return _PARAMETER_IN_A_LINK.sub(
        lambda found: f"{found[1]}={REDACTED}" if is_secret(found[1], found[2]) else found[0], text
    )


def redacted(turns: Sequence[Turn], credentials: Collection[str]) -> list[Turn]:
    """Replaces the credentials wherever they stand, such as in the earlier reply that issued one."""
    whole = "\n".join(f"{turn.action.name} {compact(turn.action.arguments)} {turn.observation.text}" for turn in turns)
    present = sorted(_occurring(credentials, whole), key=len, reverse=True)
    if not present:
        return list(turns)
    pattern = re.compile("|".join(map(re.escape, present)))
    changed = []
    for turn in turns:
        action = Action(pattern.sub(REDACTED, turn.action.name), _replaced(turn.action.arguments, pattern))
        text = compact(_replaced(parse_or_text(turn.observation.text), pattern))
        changed.append(Turn(action, replace(turn.observation, text=text)))
    return changed


def _occurring(credentials: Collection[str], json_text: str) -> set[str]:
    """Searches for all at once, since a session may get a new cookie with every reply."""
    if not credentials:
        return set()
    by_spelling = {compact(secret)[1:-1].encode(errors="replace"): secret for secret in credentials}
    options = re2.Options()
    options.max_mem = 1 << 28
    pattern = re2.compile(b"|".join(map(re2.escape, sorted(by_spelling, key=len, reverse=True))), options)
    return {by_spelling[found] for found in pattern.findall(json_text.encode(errors="replace"))}


def _replaced(value: Json, pattern: re.Pattern[str]) -> Json:
    if isinstance(value, dict):
        return {pattern.sub(REDACTED, name): _replaced(part, pattern) for name, part in value.items()}
    if isinstance(value, list):
        return [_replaced(item, pattern) for item in value]
    return pattern.sub(REDACTED, value) if isinstance(value, str) else value
