"""English singulars and plurals, as far as the names of tables and tools need them.

The `inflection` library is not used because it gets common table names wrong: "cach", "cooky", and "caves" for "cafe".
"""

import re

_EXCEPTIONS = "movie cookie cache niche status alias bus campus gas canvas calorie".split()
"""These have regular plurals, but the rules of `singular_of` would shorten them wrongly."""
_IRREGULAR = {"person": "people", "child": "children", "wolf": "wolves", "shelf": "shelves", "hero": "heroes"}


def plural_of(noun: str) -> str:
    last = re.split("[ _]", noun)[-1]
    if last in _IRREGULAR:
        return noun.removesuffix(last) + _IRREGULAR[last]
    for ending, plural in ((r"(?<=[^aeiou])y$", "ies"), (r"(?<=[sxz])$|(?<=[cs]h)$", "es"), ("(?<=ry)man$", "men")):
        if re.search(ending, noun):
            return re.sub(ending, plural, noun, count=1)
    return f"{noun}s"


def singular_of(word: str) -> str:
    last = re.split("[ _]", word)[-1]
    for singular in (*_EXCEPTIONS, *_IRREGULAR):
        if last in (singular, plural_of(singular)):
            return word.removesuffix(last) + singular
    word = re.sub("(?<=..)ies$", "y", word)
    return re.sub(r"(?<=[cs]h)es$|(?<=x)es$|(?<=ss)es$|(?<![sui])s$", "", word)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural_of(noun)}"
