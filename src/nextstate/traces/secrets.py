"""Replaces keys, tokens and passwords with placeholders that stay the same from import to import."""

import functools
import hashlib
import os
from collections.abc import Callable, Container, Iterator

import re2

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import compact, parse_or_text
from nextstate.traces.rewrite import all_text, rewrite, rewrite_value, well_formed

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|secret(?:[_-]?(?:access[_-]?)?key)?|(?:api|access|private|license)[_-]?key"
    r"|(?:access|refresh|auth|api|session|bearer|id|bot|oauth|csrf|github|gitlab|slack|hf|npm)[_-]?token"
    r"|authorization|cookie)"
)
_ESCAPED_QUOTE = r"""\\*["']"""
_VALUE = r"""[^\s"'\\&,;<>(){}\[\]`]"""
# In each pattern, the one group is the secret.
_PATTERNS = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)",
    r"(?:\b|\\[nrt])("
    r"sk-[A-Za-z0-9_-]{16,}|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w-]{20,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{30,}"
    r"|pypi-[\w-]{50,}|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
    r"\b[Bb]earer ([A-Za-z0-9._~+/=-]{12,})",
    rf"(?i:authorization)(?:{_ESCAPED_QUOTE})?: *(?:{_ESCAPED_QUOTE})?(?:Basic|Token) ([A-Za-z0-9._~+/=-]{{8,}})",
    r"""://[^\s:/@"']*:([^\s/@"']+)@""",
    # A named value in quotes: JSON, JSON inside a string, a Python repr, YAML or source code.
    rf'(?i:{_NAME}|"token)" *: *"(?:Bearer |Basic )?((?:[^"\\\n]|\\.)+)"',
    rf"""(?i:{_NAME}|["']token)(?:{_ESCAPED_QUOTE})? *[:=] *"""
    rf"""{_ESCAPED_QUOTE}(?:Bearer |Basic )?([^"'\\\n]+){_ESCAPED_QUOTE}""",
    # Without quotes, only what cannot be a variable's name counts.
    rf"(?i:{_NAME}|[?& ]token)(?: ?= ?|: | is )({_VALUE}*[0-9!@#%^*+]{_VALUE}*)",
    rf"(?:PASSWORD|PASSWD|SECRET|TOKEN|(?:API|ACCESS|SECRET)_?KEY)=({_VALUE}+)",
]
_SECRET = re2.compile("|".join(f"(?:{pattern})" for pattern in _PATTERNS).encode())
PLACEHOLDER = re2.compile(r"secret_[0-9a-f]{12}")
_NOT_A_VALUE = re2.compile(r"secret_[0-9a-f]{12}|[$<{%].*|\*+|\.+|(?i:none|null|true|false|string)")
_SAFE_TO_REPLACE_ANYWHERE = 8


@functools.lru_cache(maxsize=65_536)
def _placeholder(secret: str, key: str) -> str:
    # A slow hash, since a short password could be guessed back from a fast one.
    slow = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), f"nextstate{key}".encode(), 10_000)
    return f"secret_{slow.hex()[:12]}"


def placeholder(secret: str) -> str:
    return _placeholder(secret, os.environ.get("NEXTSTATE_SCRUB_KEY", ""))


def find_secrets(text: str) -> Iterator[str]:
    for match in _SECRET.finditer(text.encode(errors="replace")):
        secret = match.group(match.lastindex).decode(errors="replace")
        if secret.startswith("-----") or not _NOT_A_VALUE.fullmatch(secret := secret.rstrip(".")):
            yield from filter(None, [secret])


def scrub(trajectory: Trajectory) -> Trajectory:
    """A secret that is recognised in one place is also replaced wherever else the trajectory has it."""
    text = all_text(trajectory)
    secrets, trajectory = set(find_secrets(text)), well_formed(trajectory, text)
    return rewrite(trajectory, hiding(secrets)) if secrets else trajectory


def scrub_value(value: Json, only: Container[str] | None = None) -> Json:
    """With `only`, just the secrets that have one of those placeholders are replaced."""
    secrets = {s for s in find_secrets(compact(value)) if only is None or placeholder(_unescaped(s)) in only}
    return rewrite_value(value, hiding(secrets)) if secrets else value


def hiding(secrets: set[str]) -> Callable[[str, str], str]:
    """A function from a text and the key that it stands under to that text without the secrets."""
    spellings = {spelling: _unescaped(secret) for secret in secrets for spelling in (secret, _unescaped(secret))}
    distinctive = [s for s in spellings if len(s) >= _SAFE_TO_REPLACE_ANYWHERE or (len(s) > 3 and not s.isalpha())]
    anywhere = distinctive and re2.compile("|".join(map(_as_word, sorted(distinctive, key=len, reverse=True))))

    def in_context(match: "re2._Match") -> bytes:
        start, end = (at - match.start() for at in match.span(match.lastindex))
        whole: bytes = match.group()
        secret = spellings.get(whole[start:end].decode(errors="replace"))
        return whole[:start] + placeholder(secret).encode() + whole[end:] if secret else whole

    def hide(text: str, key: str) -> str:
        if text in spellings and any(find_secrets(f'"{key}": "x1"')):
            return placeholder(spellings[text])
        if anywhere:
            text = anywhere.sub(lambda match: placeholder(spellings[match.group()]), text)
        # A short word such as "test" is a secret only where it is named as one.
        if len(distinctive) < len(spellings):
            text = _SECRET.sub(in_context, text.encode(errors="replace")).decode()
        return text

    return hide


def _as_word(secret: str) -> str:
    short = len(secret) < _SAFE_TO_REPLACE_ANYWHERE
    start, end = (r"\b" if short and edge.isascii() and edge.isalnum() else "" for edge in (secret[0], secret[-1]))
    return f"{start}{re2.escape(secret)}{end}"


def _unescaped(secret: str) -> str:
    """The same secret stands escaped inside JSON text and bare in an argument."""
    value = parse_or_text(f'"{secret}"') if "\\" in secret else secret
    return secret if value == f'"{secret}"' else str(value)
