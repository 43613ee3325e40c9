"""Finds where secrets stand in a text: by their own form, after a name, or on a known program's command line.

The text may be JSON inside a JSON string, to any depth, so a quote or a line break may have backslashes before it.
RE2 makes the passes over the whole text. `re` reads only the short stretches around what they find.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import re2

from nextstate.core.values import parse_or_text
from nextstate.traces.secret_names import SECRET_WORDS, NameKind, could_be, is_mixed, kind_of, qualifies


@dataclass(frozen=True)
class Found:
    start: int
    end: int
    value: str
    """Without the escapes that the text has."""
    quote: str = ""
    """What a replacement needs around it, because the secret is a number in JSON."""
    is_paired: bool = False
    """Its name is a value beside it, and not the key that it stands under."""


_PREFIXES = (
    r"sk-[A-Za-z0-9_-]{16,}|[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|dt|rt|ptt|cbt|oas|soat|agent)-[\w-]{16,}"
    r"|xox[abeoprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w-]{20,}"
    r"|GOCSPX-[\w-]{20,}|pypi-[\w-]{50,}|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|(?:hf|npm|gsk|r8|ntn|pnu|shp(?:at|ca|pa|ss)|do[opr]_v1|lin_api|sntry[su]|glc|glsa|rubygems)_[A-Za-z0-9]{30}\w*"
    r"|(?:pplx|xai|tvly|pul|xkeysib|PMAK|HRKU|sq0atp|sq0csp|AGE-SECRET-KEY)-[A-Za-z0-9]{20}[\w-]*"
    r"|(?:hv[sb]\.|dp\.(?:pt|st)\.|pscale_(?:tkn|pw|oauth)_|sha256~|ATATT3|ops_eyJ)[\w=-]{30,}|dapi[0-9a-f]{32}"
)
_QUOTE = r"""\\*["'`]"""
_URL_PART = r"""[^\s/"'\\]"""
_PARAMETER = r"(?:[?&]|&amp;|\\u0026)"
_SIGNATURE = r"[\w%+/=~-]"
_HASH_SCHEMES = r"2[abxy]|argon2(?:id|[id])|scrypt|pbkdf2[\w-]*|apr1|[156y]"
# In each pattern, the one group is the secret.
_FORMS = {
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)": NameKind.ANY,
    rf"(?:\b|\\[nrt])({_PREFIXES})": NameKind.ANY,
    rf"(\$(?:{_HASH_SCHEMES})\$[\w$=,+-]+\$[\w./+]{{16}}[\w./+$=]*)": NameKind.ANY,
    r"\b[Bb]earer ([A-Za-z0-9._~+/=-]{12,})": NameKind.ANY,
    rf"(?:\bauth=|BasicAuth)\({_QUOTE}[\w.@-]+{_QUOTE}, ?{_QUOTE}({_URL_PART}+){_QUOTE}\)": NameKind.MIXED,
    r"(?: -u| --user) ([\w-]{12,}): ": NameKind.MIXED,
    # Connection strings.
    r"""://[^\s:/"'?]*:([^\s/@"']+(?:@[^\s/@"'\\,;?]+)*)@""": NameKind.ANY,
    r"://[\w.-]+:([A-Za-z][\w+=]*/[\w+/=]*)@": NameKind.ANY,
    r"(?i:pwd|password)=\{([^{}\s]*[^\w{}\s.][^{}\s]*)\}(?:;|$|\\*\")": NameKind.MIXED,
    rf"://({_URL_PART}{{20}}[\w-]*)@": NameKind.RANDOM,
    rf":({_URL_PART}+)@(?:tcp|unix)\(": NameKind.ANY,
    rf"(?:oracle:\w+:|sqlplus )\w+/({_URL_PART}+)@": NameKind.ANY,
    # Webhooks and signed URLs.
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
    r"|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w@-]+(?:/[\w@-]+)+)": NameKind.ANY,
    r"api\.telegram\.org/bot(\d+:[\w-]+)": NameKind.ANY,
    r"://(?:[\w.:/-]*[./])?(?:web)?hooks?[./](?:[\w.@-]*/)*([\w-]{16,})": NameKind.RANDOM,
    r"""(?i:hook_?(?:url)?)[\\"':= ]+https?://(?:[\w.:@-]*/)+([\w-]{16,})""": NameKind.RANDOM,
    rf"{_PARAMETER}(?:[\w-]*[_-])?(?i:sig|signature|hmac)=({_SIGNATURE}+)": NameKind.MIXED,
    rf"{_PARAMETER}(?:key|code)=({_SIGNATURE}+)": NameKind.RANDOM,
}
_FORM_KINDS = list(_FORMS.values())
_FORM = re2.compile("|".join(f"(?:{pattern})" for pattern in _FORMS).encode())

_BREAK = r"(?:[\r\n]|\\+[rn])"
_BETWEEN_WORDS = rf"(?: +|{_QUOTE}, *(?={_QUOTE}))"
_USER = r"""(?:\\*["'])?[^\s:"']*:"""
# For each program, what stands just before the password.
_FLAGS = {
    r"mysql\w*|mariadb|7za?": "-p",
    r"sshpass": rf"(?:(?<=sshpass )|(?<=sshpass\",\")|(?<=sshpass\", \"))-p{_BETWEEN_WORDS}?",
    r"(?:docker|podman|registry|az|oc|cf) login|mongo\w*|mosquitto_\w+": f"-p{_BETWEEN_WORDS}",
    r"redis-cli": f"-a{_BETWEEN_WORDS}",
    r"sqlcmd|bcp|zip|unzip": f"-P{_BETWEEN_WORDS}",
    r"ldap(?:search|add|modify|delete|whoami)": f"-w{_BETWEEN_WORDS}",
    r"openssl": r"pass:",
    r"keytool": f"-(?:store|key)pass{_BETWEEN_WORDS}",
    r"(?i:(?:create|alter) user|grant)": r"(?i:identified (?:with \w+ )?by) +",
    r"curl": rf"(?:-[a-zA-Z]*[uU]|--user|--proxy-user)(?:=|{_BETWEEN_WORDS})?(?!-){_USER}",
}
_SAME_COMMAND = r"(?:\\+(?:\r?\n|n(?= ))|(?!; |&&| \| |\\n|\\*\"[}\]:])[^\n]){0,600}?"
_COMMANDS = [
    re.compile(rf"""(?:(?<![\w/.-])|(?<=bin/)|(?<=\\n))(?:{program})\b(?!\\*":){_SAME_COMMAND}(?<=[ "']){flag}""")
    for program, flag in _FLAGS.items()
]
_PROGRAM = rf"""(?:{"|".join(_FLAGS)})(?: |\\*["'],)"""
_SECRET_WORD = rf"(?i:{'|'.join(SECRET_WORDS)})s?(?:[^a-z]|$)"
_PROGRAM_OR_WORD = re2.compile(f"({_PROGRAM})|{_SECRET_WORD}".encode())

_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\)[\w.-])*")
_NAME = re.compile(r"[\w.-]{1,120}(?: (?i:hash|value)\b)?", re.ASCII)
_WORD_BEFORE = re.compile(r"(?<!\\)[A-Za-z]+ $")
_ASSIGNS = re.compile(
    rf"(?P<quote>{_QUOTE})?\]?(?:\*\*)?(?:: *[A-Za-z]+(?= = ))?"
    r"(?P<sign>\s*(?::=|=>|={1,3}|:(?!:))(?:\*\*(?= ))?[ \t]*)"
)
_SAYS = re.compile(r"(?: for [\w@.-]+(?: \w+)?)? (?:is|was|to)(?: now)?:? +")
_THEN = re.compile(_BETWEEN_WORDS)
_BLANKS = rf"(?:\s|{_BREAK})*"
_OPENS = re.compile(rf"(?P<list>\[){_BLANKS}(?={_QUOTE})|\{{{_BLANKS}{_QUOTE}value{_QUOTE}: *")
_NEXT_ITEM = re.compile(rf"{_QUOTE},{_BLANKS}(?={_QUOTE})")
_TEST_RESULT = re.compile(r"""PASS: |pass\\*"?[:=] ?\d+\b""")
_ELEMENT = re.compile(r">(?:<!\[CDATA\[)?([^<\n]+?)(?:\]\]>)?</")
_LINE_START = re.compile(rf"""(?:^|["']|, |{_BREAK})(?P<indent>[ \t-]*)(?:export )?$""")
_LINE_END = re.compile(rf"""$|{_BREAK}|\\*["']| +#""")

_IS_A_VALUE = re.compile(rf"(?P<label>\w+)(?:{_QUOTE})? *(?:[:=] *(?:{_QUOTE})?|>)(?:[\w ]+ |[#/\w]*[#/])?$")
_VALUE_KEY = re.compile(rf"(?:(?i:value)|\b(?:val|v))(?:(?:{_QUOTE})? *[:=] *|(?=>))")
_NESTED = re.compile(r"\{[^{}]*\}")
_OTHER_RECORD = re.compile(rf"[{{}}]|/>|> *(?:{_BREAK}| )*<\w+ |{_BREAK} *(?:- |{_BREAK})")
_FIRST_OF_TWO = re.compile(rf"[(\[]{_BLANKS}{_QUOTE}$")
_LAST_OF_TWO = re.compile(rf"{_QUOTE}{_BLANKS}[)\]]")

_OPENING_QUOTE = re.compile(r"""[bu]?(\\*)(["'`])""")
_ANY_QUOTE = re.compile(r"""(\\*)(["'`\n])""")
_CHARACTER = r"""[^\s"'\\&,;<>(){}\[\]`]"""
_BARE = re.compile(rf"{_CHARACTER}{{1,4000}}(?:&(?!{_CHARACTER}*=|amp;){_CHARACTER}+)*")
_REST_OF_LINE = re.compile(rf"""[^\s"'\\`=.]{{1,200}}[\w!@#$%^*](?=$|{_BREAK}|\\*"(?:[,}}\]]|$))""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|apikey|ssws) (?=[^\s\"']+(?:$|[\r\n\\\"',]| -| http))")
_VARIABLE = re.compile(r"[$@*&!]?[A-Za-z_.-]+|(?:self|this|os|env|args|config|settings|process)\.[\w.]+")
_PATH_OF_NAMES = re.compile(r"[a-z]\w*[._][a-z_.]+\d?")
_NOT_A_WORD_OF_ITS_OWN = re.compile(r"[$@*&!-].*|.*[._].*|(?:[A-Z][a-z]+){2,}|option|flag|argument|value|and|or|to|is")
_NEARBY = 400


def one_byte_each(text: str) -> bytes:
    """For RE2 to search, so that a place in the bytes is the same place in the text."""
    return text.encode("ascii", errors="replace")


def find(text: str) -> Iterator[Found]:
    """Places may overlap."""
    plain = one_byte_each(text)
    for match in _FORM.finditer(plain):
        start, end = match.span(match.lastindex)
        yield from _checked(_FORM_KINDS[match.lastindex - 1], text, start, end, escapes=3)
    end = 0
    for match in _PROGRAM_OR_WORD.finditer(plain):
        if match.lastindex:
            for flag in filter(None, (command.match(text, match.start()) for command in _COMMANDS)):
                yield from _argument(NameKind.ANY, text, flag.end())
        elif match.start() >= end:
            start = match.start() - _length(_NAME_BACKWARDS, _before(text, match.start(), 60)[::-1])
            end = match.start() + _length(_NAME, text, match.start())
            yield from _named(text, start, end)


def _length(pattern: re.Pattern[str], text: str, position: int = 0) -> int:
    match = pattern.match(text, position)
    return len(match[0]) if match else 0


def _before(text: str, position: int, length: int = 40) -> str:
    return text[max(0, position - length) : position]


def _named(text: str, start: int, end: int) -> Iterator[Found]:
    """The secrets that the name between `start` and `end` points to."""
    name, before = text[start:end], _before(text, start)
    word = _WORD_BEFORE.search(before)
    is_flag = name.startswith("-")
    kind = kind_of(word[0] + name if word and qualifies(word[0].strip()) and not is_flag else name)
    if kind is None or name.endswith("."):
        return
    if assigns := _ASSIGNS.match(text, end):
        yield from _assigned(kind, text, start, assigns)
    elif before.endswith("<"):
        yield from _element(kind, text, end)
    elif is_flag:
        if then := _THEN.match(text, end):
            yield from _argument(kind, text, then.end())
    elif name.lower() == "pass" and text.startswith(" ", end):
        return
    elif says := _SAYS.match(text, end):
        yield from _value(kind, text, says.end())
    elif text.startswith(" ", end):
        is_password = name.lower().endswith("password") or kind is NameKind.DIGITS
        is_quoted = text.startswith("'", end + 1)
        stricter = NameKind.MIXED if kind is NameKind.ANY and not is_quoted else kind
        for found in _value(stricter if is_password else NameKind.RANDOM, text, end + 1):
            if is_quoted or any(map(str.isdigit, found.value)):
                yield found
    else:
        yield from (replace(found, is_paired=True) for found in _paired(kind, text, start, end))


def _assigned(kind: NameKind, text: str, start: int, assigns: re.Match[str]) -> Iterator[Found]:
    position = assigns.end()
    sign = assigns["sign"]
    name = text[start : assigns.start()].lower()
    if name.endswith("pwd") and text[position : position + 9].lstrip("\\\"'").startswith("/"):
        return
    # Test runners print "PASS: test_login" and `"pass": 1200`.
    if name == "pass" and _TEST_RESULT.match(text, start):
        return
    if opens := _OPENS.match(text, position):
        position = opens.end()
        while item := _quoted(text, position):
            yield from (replace(found, is_paired=not opens["list"]) for found in _value(kind, text, position))
            following = _NEXT_ITEM.match(text, item[1])
            if not following or not opens["list"]:
                break
            position = following.end()
        return
    line = _LINE_START.search(_before(text, start))
    after = position + _length(_BARE, text, position)
    # A setting that has its line to itself may hold the punctuation that ends a value elsewhere.
    rest = _REST_OF_LINE.match(text, position)
    if line and rest and rest.end() > after and is_mixed(rest[0]) and not assigns["quote"]:
        yield from _checked(kind, text, position, rest.end())
        return
    if sign == " = " and _PATH_OF_NAMES.fullmatch(text, position, after) and (line is None or line["indent"]):
        return
    if sign == "=":
        # In a call, as in `connect(password=typed)`, a word is a variable.
        is_setting = not text.startswith((",", ")"), after)
    else:
        is_whole_line = line is not None and (":" in sign or not line["indent"]) and _LINE_END.match(text, after)
        is_setting = bool(is_whole_line) and not assigns["quote"]
    for found in _value(kind, text, position, may_be_a_word=is_setting, is_data=":" in sign):
        is_number = found.start == position and found.value.isdecimal()
        yield replace(found, quote=assigns["quote"] or "") if is_number else found
    while name.endswith("cookie") and after > position and text.startswith("; ", after):
        position = after + 2
        after = position + _length(_BARE, text, position)
        if could_be(NameKind.MIXED, text[position:after].partition("=")[2]):
            yield from _value(kind, text, position)


def _paired(kind: NameKind, text: str, start: int, end: int) -> Iterator[Found]:
    """The name is itself a value: of a field, with the secret in another field of that record, or the first of two."""
    before = _before(text, start)
    if _FIRST_OF_TWO.search(before) and (then := _THEN.match(text, end)):
        for found in _value(NameKind.MIXED if kind is NameKind.ANY else kind, text, then.end()):
            is_a_name = found.value.replace("_", "").isalpha() or (kind_of(found.value) and found.value[-2].isalpha())
            if _LAST_OF_TWO.match(text, found.end) and not is_a_name:
                yield found
    field = _IS_A_VALUE.search(before)
    if not field or field[0].endswith(" = "):
        return

    def in_one_record(first: int, last: int) -> bool:
        between = _NESTED.sub("", text[first:last])
        return not _OTHER_RECORD.search(between) and not re.search(rf"(?<![\w/]){field['label']}\b", between)

    def value_of(key: re.Match[str]) -> Iterator[Found]:
        if text.startswith(">", key.end()):
            return _element(kind, text, key.end())
        return _value(kind, text, key.end(), may_be_a_word=True, is_data=True)

    later = _VALUE_KEY.search(text, end, end + _NEARBY)
    if later and in_one_record(end, later.start()):
        yield from value_of(later)
        return
    label = start - len(field[0])
    for earlier in _VALUE_KEY.finditer(text, max(0, label - _NEARBY), label):
        yield from (found for found in value_of(earlier) if found.end < label and in_one_record(found.end, label))


def _element(kind: NameKind, text: str, position: int) -> Iterator[Found]:
    if element := _ELEMENT.match(text, position, position + _NEARBY):
        yield from _checked(kind, text, *element.span(1))


def _argument(kind: NameKind, text: str, position: int) -> Iterator[Found]:
    for found in _value(kind, text, position, may_be_a_word=True):
        if not found.value.startswith("-"):
            yield replace(found, is_paired=_quoted(text, position) is not None)


def _value(
    kind: NameKind, text: str, position: int, *, may_be_a_word: bool = False, is_data: bool = False
) -> Iterator[Found]:
    """The value that begins at `position`, if it is a secret. In data, unlike in code, `$word` is seldom a variable."""
    if quoted := _quoted(text, position):
        start, end, escapes = quoted
        start += _length(_SCHEME, text, start)
        word = text[start + 1 : end]
        is_literal = is_data or text[start - 1] == "'"
        is_variable = text[start] == "$" and word.isalpha() and (not is_literal or (word.islower() and kind_of(word)))
        if not is_variable:
            yield from _checked(kind, text, start, end, escapes)
        return
    start = position + _length(_SCHEME, text, position)
    end = start + _length(_BARE, text, start)
    value = text[start:end].rstrip(".")
    if text.startswith(("(", "[", "{"), end) or len(value) < (4 if value.isdecimal() else 3):
        return
    if _VARIABLE.fullmatch(value.rstrip("!?:")) or not is_mixed(value):
        is_setting = may_be_a_word or start > position
        if not is_setting or _NOT_A_WORD_OF_ITS_OWN.fullmatch(value) or kind_of(value):
            return
    yield from _checked(kind, text, start, end)


def _quoted(text: str, position: int) -> tuple[int, int, int] | None:
    """Returns the start and end of the text in the string that opens here, and how many times it is escaped."""
    opening = _OPENING_QUOTE.match(text, position)
    if not opening:
        return None
    start, backslashes = opening.end(), len(opening[1])
    for quote in _ANY_QUOTE.finditer(text, start, start + 20_000):
        if quote[2] == "\n":
            break
        if quote[2] == opening[2] and len(quote[1]) % (2 * backslashes + 2) == backslashes:
            end = quote.end() - 1 - backslashes
            # The first quote closed a string, as in `"password: " + typed + "!"`.
            is_between_strings = text[start] in " ,;:)]}" or text[start] == text[end - 1] == "+"
            if end == start or is_between_strings or text[quote.end() : quote.end() + 1].isalnum():
                break
            return start, end, (backslashes + 1).bit_length()
        if quote[2] == '"' and len(quote[1]) <= backslashes and text.startswith((",", "}", "]"), quote.end()):
            break
    return None


def _checked(kind: NameKind, text: str, start: int, end: int, escapes: int = 0) -> Iterator[Found]:
    spelling = text[start:end]
    value = spelling.rstrip(".")
    end = start + len(value)
    for _ in range(escapes):
        if "\\" in value and (unescaped := parse_or_text(f'"{value}"')) != f'"{value}"':
            value = str(unescaped)
    if value and could_be(kind, value) and not spelling.endswith("..."):
        yield Found(start, end, value)
