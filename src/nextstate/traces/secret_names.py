"""Judges from a name's words whether it names a secret, and from a value whether it could be that secret."""

import functools
import re
from enum import Enum, auto


class NameKind(Enum):
    """What a value has to look like to count as a secret. The less certain a name, the more is asked."""

    ANY = auto()
    DIGITS = auto()
    MIXED = auto()
    RANDOM = auto()


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SECRET_WORDS = {
    **dict.fromkeys(_set("password passwd pswd pword passphrase passcode pwd pw pass secret psk"), NameKind.ANY),
    **dict.fromkeys(_set("pin otp totp cvv cvc"), NameKind.DIGITS),
    **dict.fromkeys(_set("token authorization cookie credential cred jwt bearer"), NameKind.MIXED),
    **dict.fromkeys(_set("key auth pat"), NameKind.RANDOM),
}
# Before `key`, `token` or `pass`, these words settle that it is a secret, make it likely, or rule it out.
_CERTAIN = _set(
    "api access secret private license licence auth oauth refresh bearer bot csrf xsrf signing encryption hmac jwt "
    "github gitlab slack hf npm ssh"
)
_LIKELY = _set("account app client consumer master service session shared subscription deploy webhook id security")
_HAS_A_LOGIN = _set("db database mysql pg postgres redis smtp mail ftp ldap proxy wifi root admin login user")
_OTHER_USE = _set(
    "page paging pagination next prev previous continuation cursor sync resume idempotency cancellation cancel "
    "pad eos bos unk sep cls mask stop start end max min num total input output prompt completion design "
    "sort primary foreign partition range row column hash cache object s3 file index lookup unique group routing "
    "dedup issue project item record translation public publishable site host embed "
    "boarding day season ski bus rail travel first second last forward backward render gpio map"
)
_AMBIGUOUS = _set("key token pass pin")
# After the secret's word, these leave it the same thing, or make it something about the secret.
_SAME_THING = (
    _CERTAIN
    | _HAS_A_LOGIN
    | _set(
        "value val hash hashed digest salt plain plaintext text raw str string hex b base data pem encrypted enc "
        "confirm confirmation again repeat new old current prod production dev staging test live primary secondary "
        "header"
    )
)
_ABOUT_IT = _set(
    "id ids name names url uri endpoint file path dir type count at date time policy length hint prefix arn ref "
    "version env var field label address code stdin fingerprint sha format"
)
_QUESTIONS = _set("has is use uses no ask require requires show hide need needs")
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_JOINED = re.compile(r"([a-z]+?)(password|passwd|passphrase|secret|token|pwd|key|pass)s?")

_NOT_A_VALUE = re.compile(
    r"""
    # Replaced already, or filled in later.
    .*secret_[0-9a-f]{12}.* | \$[{(].* | <.*> | \#?\{.*\} | .*\{[a-z_]+\}.*
    | %\w+% | %(\(\w+\))?[a-z] | \$env:\w+
    # Amounts and dates.
    | \$\d[\d,.]* | -?\d+[.,_]\d+%? | \d+(%|[:/]\d+) | \d{4}-\d\d-\d\d([T ].*)?
    # Masked, or a description.
    | \([a-z ]+\).* | [*•●.x_-]+ | .*(\*{3}|\.{3}|…).* | \[[a-z ]+\] | (your|insert|enter)[_ -][a-z_ -]+
    | [a-z_-]{2,12}x{16,}
    # Where a secret is kept.
    | [a-z][a-z0-9+]*://.* | arn:.* | [a-z]:[\\/].*
    | (~|\.\.?)/.* | (?-i:/(\.?[a-z_-]+\d*|[A-Z][a-z]+)(/.*)?) | [~/]
    | (?-i:[A-Z_]+_(TOKEN|KEY))
    # Words for a state or a type.
    | none|null|nil|undefined|true|false|yes|no|on|off|ok|n/a|pass(ed)?|fail(ed)?|(en|dis)abled|(un|not[ _])?set
    | str|string|text|bytes|int|integer|number|bool|boolean|any|object|required|optional|missing|empty|unknown
    | (in)?valid|(in)?correct|wrong|expired|changed|updated|reset|redacted|hidden|masked|(?-i:Password|PASSWORD)
    | authorization|authentication
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# A message or a description, which a passphrase seldom reads like.
_MESSAGE = re.compile(
    r"(?i:\b(must|should|cannot|(may|does|do|is) not|too (short|long|weak)|required|invalid|incorrect|please)\b)"
    r"|^([A-Z]|the |your )\D*\b(?i:password|key|token|secret)\b\D*$|^(Password|API key|Token|Secret) [a-z]"
)
_SHELL_VARIABLE = re.compile(r"\$([A-Z_]+\d?|[A-Z0-9]*_[A-Z0-9_]*|[a-z0-9]*_[a-z_]*\d?)")
_RUN = re.compile(r"[A-Za-z0-9+/]{12,}")
_CHANGE_OF_CASE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]")
_LETTER_BESIDE_DIGIT = re.compile(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)")


def _words(name: str) -> list[str]:
    words = []
    for word in map(str.lower, _WORD.findall(name)):
        joined = _JOINED.fullmatch(word)
        # "apikey" is two words, and "monkey" and "bypass" are one.
        if joined and (joined[2] not in ("key", "pass") or joined[1] in _CERTAIN | _LIKELY | _HAS_A_LOGIN):
            words += ["page" if joined[1].endswith("page") else joined[1], joined[2]]
        else:
            words.append(word[:-1] if word.endswith("s") and word[:-1] in SECRET_WORDS else word)
    return words


def qualifies(word: str) -> bool:
    """Whether a word that stands before a name, as in "API key", says what that name means."""
    return any(word.lower() in words for words in (_CERTAIN, _LIKELY, _HAS_A_LOGIN, _OTHER_USE))


@functools.lru_cache(maxsize=4096)
def kind_of(name: str) -> NameKind | None:
    words = _words(name)
    places = [position for position, word in enumerate(words) if word in SECRET_WORDS]
    if not places or words[0] in _QUESTIONS:
        return None
    word, after = words[places[-1]], words[places[-1] + 1 :]
    before = words[places[-1] - 1] if places[-1] else ""
    kind = SECRET_WORDS[word]
    if word in _AMBIGUOUS and before in _OTHER_USE:
        return None
    if kind is NameKind.DIGITS:
        return kind if set(after) <= _SAME_THING | {"code", "number"} else None
    if (after and after[-1] in _ABOUT_IT) or (word == "key" and not before):
        return None
    if not set(after) <= _SAME_THING and after[0] != "for":
        return NameKind.RANDOM
    if (word in _AMBIGUOUS and before in _CERTAIN) or (word == "token" and before in _LIKELY):
        return NameKind.ANY
    if name.lower().endswith("tokens"):
        return NameKind.RANDOM
    if (word == "key" and before in _LIKELY) or (word == "pass" and before and before not in _HAS_A_LOGIN):
        return NameKind.MIXED
    return kind


def could_be(kind: NameKind, value: str) -> bool:
    if value.startswith("-----BEGIN"):
        return True
    if not value.strip() or _NOT_A_VALUE.fullmatch(value) or _SHELL_VARIABLE.fullmatch(value):
        return False
    if " " in value and _MESSAGE.search(value):
        return False
    if kind is NameKind.DIGITS:
        return value.isdecimal() and 3 <= len(value) <= 12
    if kind is NameKind.RANDOM:
        return len(value) >= 16 and " " not in value and _looks_random(value)
    if kind is NameKind.MIXED:
        if " " in value and "=" not in value:
            return False
        return len(value) >= 12 or (len(value) >= 6 and is_mixed(value) and not value.isdecimal())
    return True


def is_mixed(value: str) -> bool:
    """Whether it has a character that words and most variables' names lack."""
    return any(character in "0123456789!@#$%^&*+=" for character in value)


def _looks_random(value: str) -> bool:
    if value.endswith("=") and _RUN.fullmatch(value.rstrip("=")):
        return True
    for run in _RUN.findall(value):
        if len(_LETTER_BESIDE_DIGIT.findall(run)) >= 3 or len(_CHANGE_OF_CASE.findall(run)) >= len(run) / 4:
            return True
    return False
