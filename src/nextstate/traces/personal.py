"""Finds personal data in logs and replaces it with look-alikes, the same way everywhere.

It takes two passes, because a name that one run has in a field may stand only in prose in another.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import leaves, parse_or_text, too_deep
from nextstate.traces import lookalikes
from nextstate.traces.formats.inline import json_values
from nextstate.traces.rewrite import rewrite, rewrite_value

_STREET_KINDS = (
    "street|st|avenue|ave|road|rd|drive|dr|lane|ln|boulevard|blvd|court|ct|way|place|pl|terrace|parkway|circle|square"
)
_ADDRESS_WORDS = frozenset(f"{_STREET_KINDS}|suite|ste|apt|apartment|unit|floor|box|po|n|s|e|w|th|nd".split("|"))
_NOT_NAMES = frozenset(
    {"mr", "mrs", "ms", "dr", "jr", "sr", "the", "and", "of", "de", "van", "von", "not", "user", "test"}
)
_SHARED_MAIL = re.compile(r"example\.\w+|(gmail|outlook|hotmail|yahoo|icloud|proton)\.\w+", re.I)

# Field names are compared in lower case, without separators.
_NAME_FIELD = re.compile(
    r"\w*(first|last|middle|given|family|sur|full|display|customer|contact|recipient|sender|holder|owner|patient"
    r"|passenger|guest|employee|author)name"
)
_ROLES = frozenset(
    {"customer", "client", "contact", "recipient", "sender", "holder", "owner", "patient", "passenger", "guest"}
    | {"employee", "author", "user", "member", "assignee", "manager", "buyer", "tenant", "student", "driver"}
)
_ADDRESS_FIELD = re.compile(
    r"\w*(?<!email)(?<!ip)(?<!mac)address(line)?\d?|street\w*|line[12]|zip(code)?|post(al)?code"
)
_PHONE_FIELD = re.compile(r"\w*(phone|mobile|fax)(number)?|tel")
_SIGN_OF_A_PERSON = re.compile(r"\w*email\w*|\w*phone\w*|dob|\w*birth\w*")
_SENSITIVE_FIELD = re.compile(
    r"dob|\w*(birth|ssn|passport|licen[cs]e|iban|taxid|lastfour|last4|ipaddress|username)\w*|city"
)
_IDENTIFYING_FIELD = re.compile(r"dob|\w*(birth|ssn|passport|licen[cs]e(number|no|plate)|iban|taxid|ipaddress)\w*")
_QUOTED_FIELD = re.compile(r"""["']([\w -]{2,40})\\?["']: ?\\?["']([^"'\\\n]{2,100})""")
_DIGIT = re.compile(r"\d")
_MAX_ATTEMPTS = 50
_SAMPLED_ROWS = 2000
_RUNS_BEFORE_EARLY_CHECK = 50

_CAPITALISED = r"[A-Z][^\W\d_A-Z]+"
_INTRODUCTION = re.compile(
    rf"(?:[Mm]y (?:\w+ )?name is|[Mm]y name['\u2019]s|\bM(?:rs?|s)\.) ({_CAPITALISED}(?: {_CAPITALISED})?)"
)
_POSTCODE = re.compile(r"(?i:zip|postal)(?: code)?(?: is|:)? \**(\d{5})\b")
_TOKEN = re.compile(
    r"(?P<escape>\\+[nrt]|\\.)"
    r"|(?<![\w.+-])(?P<email>[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,})"
    r"|(?<![\w.-])(?P<card>[2-6]\d{3}(?:[ -]?\d){9,15})(?![\w-])"
    r"|(?<![\w.+-])(?P<phone>\+\d(?:[ .()-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})(?![\w-])"
    r"|(?<![\w.#-])(?P<ssn>\d{3}-\d\d-\d{4})(?![\w-])"
    rf"|\b(?P<street>\d{{1,6}}[A-Za-z]? (?:(?:{_CAPITALISED}|\d+(?:st|nd|rd|th)|[NSEW]\.?) ){{1,3}}"
    rf"(?=[A-Z])(?i:{_STREET_KINDS}))\b"
    r"|(?P<word>[^\W_]+(?:[._-][^\W_]+)*)"
)
_LETTERS = re.compile(r"[^\W\d_]+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ESCAPED_LETTER = re.compile(r"(?<!\\)\\u(?!00[0-7]|[dD][89a-fA-F])([0-9a-fA-F]{4})")


def _is_a_named_role(field: str, text: str) -> bool:
    return field in _ROLES and re.fullmatch(rf"{_CAPITALISED}(?:[ -]{_CAPITALISED}){{1,2}}", text) is not None


def _normalized(field: str) -> str:
    return re.sub(r"[\W_]", "", field).casefold()


_Match = tuple[str, str, str]
"""The kind of personal data, the original text and its look-alike."""


class Anonymizer:
    """Call `study` on all the data to learn its names, addresses and numbers, and then `apply` to replace them."""

    def __init__(self, fields: Iterable[str] = (), *, is_thorough: bool = False) -> None:
        """`fields` names further fields whose values are personal.

        With `is_thorough`, it also replaces dates of birth and official numbers, and no two values share a look-alike.
        """
        self._is_thorough = is_thorough
        self._originals: dict[str, str] = {}
        self._fields = {_normalized(field): field for field in fields}
        self._names: set[str] = set()
        self._sorted_lookalikes: dict[str, str] = {}
        self._street_words: set[str] = set()
        self._phrases: dict[str, dict[str, str]] = {}
        """Maps a first word to the whole values that start with it, and each of those to its kind."""
        self._seen_fields: Counter[str] = Counter()
        self._replaced: dict[str, set[str]] = {}
        self._suspects: Counter[str] = Counter()
        self._cached_replace = functools.lru_cache(maxsize=4096)(self._replace)

    def study(self, trajectory: Trajectory) -> None:
        for turn in trajectory.turns:
            reply = turn.observation
            texts = [parse_or_text(block.get("text", "")) for block in reply.blocks or ()]
            self.study_value([turn.action.arguments, parse_or_text(reply.text), reply.structured, texts])
        for text in (trajectory.task, *(said.text for said in trajectory.talk if said.role != "system")):
            self._study_prose(text)

    def study_text(self, text: str) -> None:
        """Studies prose with JSON in it, such as a prompt. A record that was cut off is read field by field."""
        self._study_prose(text)
        self.study_value(list(json_values(text)))
        self.study_value([{name: value} for name, value in _QUOTED_FIELD.findall(text)])

    def _study_prose(self, text: str) -> None:
        for name in _INTRODUCTION.findall(text):
            self._add_name(name)
        for code in _POSTCODE.findall(text):
            self._add_phrase(code, "addresses")

    def study_value(self, value: Json) -> None:
        if too_deep(value):
            return
        for record in _objects(value):
            fields = {_normalized(field): part for field, part in record.items()}
            is_person = any(map(_SIGN_OF_A_PERSON.fullmatch, fields))
            self._seen_fields.update(
                field
                for field in record
                if _SENSITIVE_FIELD.fullmatch(_normalized(field)) or _normalized(field) in self._fields
            )
            for field, part in fields.items():
                if isinstance(part, dict) and field not in self._fields:
                    continue
                for leaf in leaves(part):
                    if isinstance(leaf, str) or type(leaf) is int:
                        self._study_field(field, str(leaf), is_person=is_person)

    def _study_field(self, field: str, text: str, *, is_person: bool) -> None:
        if _NAME_FIELD.fullmatch(field) or (field == "name" and is_person) or _is_a_named_role(field, text):
            self._add_name(text)
        elif _ADDRESS_FIELD.fullmatch(field) and "@" not in text and ("street" in field or any(map(str.isdigit, text))):
            street = text.split(",")[0]
            self._add_phrase(street, "addresses")
            self._street_words.update({word.casefold() for word in _LETTERS.findall(street)} - _ADDRESS_WORDS)
        elif _PHONE_FIELD.fullmatch(field) and sum(map(str.isdigit, text)) >= 7:
            number = re.sub(r"\D", "", text)
            for spelling in (text, number, number[-10:]):
                self._add_phrase(spelling, "phones")
        elif field in self._fields or (
            self._is_thorough and _IDENTIFYING_FIELD.fullmatch(field) and _DIGIT.search(text)
        ):
            self._add_phrase(text, "fields")

    def _add_name(self, name: str) -> None:
        self._names.update({word.casefold() for word in _LETTERS.findall(name[:100]) if len(word) > 1} - _NOT_NAMES)

    def _add_phrase(self, text: str, kind: str) -> None:
        if (first := _TOKEN.search(text)) and len(text) > 2:
            self._phrases.setdefault(first[0].casefold(), {})[text[first.start() :].strip().casefold()] = kind

    def keep_alphabetical_order(self) -> None:
        """Gives the names studied so far look-alikes in the same order, so that a sorted reply stays sorted."""
        names = sorted(self._names)
        self._sorted_lookalikes = dict(zip(names, sorted(map(lookalikes.word, names)), strict=True))

    def _lookalike(self, word: str) -> str:
        lookalike = self._sorted_lookalikes.get(word.casefold())
        return lookalikes.in_the_case_of(word, lookalike) if lookalike else lookalikes.word(word)

    def _words_in(self, token: str) -> list[str]:
        """Splits a token into words. `martaOkonkwo` is two, but a known name such as `McDonald` stays whole."""
        words = []
        for letters in _LETTERS.findall(token):
            if letters.casefold() in self._names:
                words.append(letters)
            else:
                words += _CAMEL_CASE_BREAK.split(letters)
        return words

    def _without_names(self, letters: re.Match[str]) -> str:
        words = self._words_in(letters[0])
        return "".join(self._lookalike(word) if word.casefold() in self._names else word for word in words)

    def apply(self, trajectory: Trajectory) -> Trajectory:
        changed = rewrite(trajectory, self._cached_replace)
        for said in changed.talk:
            if said.role == "user":
                self._suspects.update(self._suspects_in(said.text))
        return changed

    def apply_to_value(self, value: Json) -> Json:
        return rewrite_value(value, self._cached_replace)

    def replace_reversibly(self, text: str, key: str = "") -> tuple[str, dict[str, str]]:
        """Returns the text with look-alikes, and a map from each of them, and each word in them, to its original."""
        hits: list[tuple[str, str]] = []
        text = self._replace(text, key, hits)
        originals: dict[str, str] = {}
        for old, new in hits:
            old_words, new_words = _LETTERS.findall(old), _LETTERS.findall(new)
            if len(old_words) == len(new_words):
                originals |= {
                    lookalike: word
                    for word, lookalike in zip(old_words, new_words, strict=True)
                    if lookalikes.looks_made_up(lookalike)
                }
            originals[new] = old
        return text, originals

    def _unique(self, old: str, new: str) -> str:
        """Draws `new` again while another value has it. Short numbers have few look-alikes, so they can collide."""
        for attempt in range(_MAX_ATTEMPTS):
            if self._originals.setdefault(new.casefold(), old.casefold()) == old.casefold():
                break
            new = lookalikes.other_digits(new, f"{old.casefold()} {attempt}")
        return new

    def _replace(self, original: str, key: str, hits: list[tuple[str, str]] | None = None) -> str:
        """Replaces the personal data in a text found under `key`, and adds each (old, new) pair to `hits`."""
        text = _ESCAPED_LETTER.sub(lambda match: chr(int(match[1], 16)), original)
        in_name_field = bool(_NAME_FIELD.fullmatch(_normalized(key))) or _normalized(key) in self._fields
        pieces = []
        position = 0
        for token in _TOKEN.finditer(text):
            if token.start() < position:
                continue
            match = self._match_phrase(text, token) or self._match_token(text, token, in_name_field)
            if match is None:
                continue
            kind, old, new = match
            if self._is_thorough:
                new = self._unique(old, new)
            if hits is not None:
                hits.append((old, new))
            self._replaced.setdefault(kind, set()).add(old.casefold())
            pieces += [text[position : token.start()], new]
            position = token.start() + len(old)
        return "".join(pieces) + text[position:] if pieces else original

    def _match_phrase(self, text: str, token: re.Match[str]) -> _Match | None:
        """Matches the longest studied value that starts at this token."""
        for phrase, kind in sorted(self._phrases.get(token[0].casefold(), {}).items(), key=lambda pair: -len(pair[0])):
            old = text[token.start() : token.start() + len(phrase)]
            if (
                old.casefold() == phrase
                and not text[token.start() + len(old) :][:1].isalnum()
                and token.lastgroup != "email"
            ):
                keep = _ADDRESS_WORDS if kind == "addresses" else frozenset()
                return kind, old, lookalikes.phone(old) if kind == "phones" else lookalikes.text(old, keep)
        return None

    def _match_token(self, text: str, token: re.Match[str], in_name_field: bool) -> _Match | None:
        old = token[0]
        match token.lastgroup:
            case "email":
                local, _, domain = old.partition("@")
                shared = _SHARED_MAIL.fullmatch(domain)
                host = domain if shared else f"{lookalikes.word(domain.lower())}.example"
                return "emails", old, f"{lookalikes.text(local, word=self._lookalike)}@{host}"
            case "card" if (number := re.sub(r"\D", "", old))[-1] == lookalikes.check_digit(number[:-1]):
                return "cards", old, lookalikes.card(old)
            case "ssn":
                return "official numbers", old, lookalikes.text(old)
            case "phone":
                return "phones", old, lookalikes.phone(old)
            case "street":
                return "addresses", old, lookalikes.text(old, _ADDRESS_WORDS)
            case "word" if old.casefold() in self._street_words and _next_word(text, token) in _ADDRESS_WORDS:
                return "addresses", old, lookalikes.word(old)
            case "word" if self._is_name(text, token, in_name_field):
                return "names", old, _LETTERS.sub(self._without_names, old)
        return None

    def _is_name(self, text: str, token: re.Match[str], in_name_field: bool) -> bool:
        """Says whether a token that may hold a studied name is used as a name.

        In lower case, "brown" is a colour unless it stands in an id, in a name's field or beside another name.
        """
        words = [word for word in self._words_in(token[0]) if word.casefold() in self._names]
        if not words:
            return False
        is_id = any(map(str.isdigit, token[0])) or (self._is_thorough and not token[0].isalpha())
        if in_name_field or is_id or len(words) > 1 or words[0][0].isupper():
            return True
        before = text[max(0, token.start() - 40) : token.start()]
        previous = re.search(r"([^\W\d_]+) $", before)
        in_field = re.search(r'name\\?": ?\\?"$', before, re.I)
        return (
            bool(in_field)
            or _next_word(text, token) in self._names
            or bool(previous and previous[1].casefold() in self._names)
        )

    def _suspects_in(self, text: str) -> Iterator[str]:
        """Yields IP addresses and capitalised pairs of words that were not replaced, for a person to check."""
        yield from re.findall(r"\b\d{1,3}(?:\.\d{1,3}){3}\b", text)
        for pair in re.findall(rf"(?<=[a-z,] ){_CAPITALISED} {_CAPITALISED}", text):
            if not any(lookalikes.looks_made_up(word) for word in pair.split()):
                yield pair

    def _is_replaced(self, field: str) -> bool:
        return field in self._fields or bool(self._is_thorough and _IDENTIFYING_FIELD.fullmatch(field))

    def found_real_people(self) -> bool:
        """Says whether it replaced anything that was not a look-alike already. Numbers count only if no word was."""
        words: set[str] = set()
        for originals in self._replaced.values():
            for old in originals:
                words.update(_LETTERS.findall(old.partition("@")[0]))
        words = {word for word in words - _ADDRESS_WORDS if len(word) > 1}
        # A name can stand inside an id, whose other words are not personal.
        words -= {word for old in self._replaced.get("names", ()) for word in _LETTERS.findall(old)} - self._names
        return not all(map(lookalikes.looks_made_up, words)) if words else bool(self._replaced)

    def report(self) -> dict[str, Json]:
        """Returns how many distinct values were replaced, and what a person should still look at."""
        seen = {_normalized(field) for field in self._seen_fields}
        return {
            "replaced": {kind: len(values) for kind, values in sorted(self._replaced.items())},
            "fields_left": sorted(field for field in self._seen_fields if not self._is_replaced(_normalized(field))),
            "phrases_left": [phrase for phrase, _ in self._suspects.most_common(50)],
            "fields_not_found": [field for plain, field in self._fields.items() if plain not in seen],
        }


def has_personal_data(runs: Sequence[Trajectory], state: Json = None, fields: Iterable[str] = ()) -> bool:
    anonymizer = Anonymizer(fields)
    if isinstance(state, dict):
        for part in state.values():
            sample = part[:_SAMPLED_ROWS] if isinstance(part, list) else part
            anonymizer.study_value(sample)
            anonymizer.apply_to_value(sample)
    for count, run in enumerate(runs, 1):
        anonymizer.study(run)
        anonymizer.apply(run)
        if count == _RUNS_BEFORE_EARLY_CHECK and anonymizer.found_real_people():
            return True
    return anonymizer.found_real_people()


def _next_word(text: str, token: re.Match[str]) -> str:
    following = re.match(r" ([^\W\d_]+)", text[token.end() : token.end() + 40])
    return following[1].casefold() if following else ""


def _objects(value: Json) -> Iterator[dict[str, Json]]:
    """Yields every object in a value, including those in strings that hold JSON."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _objects(parse_or_text(part) if isinstance(part, str) and part[:1] in "{[" else part)
