"""English singulars and plurals, as far as the names of tables and tools need them."""

import re

_ODD = {"movie", "cookie", "cache", "niche", "status", "alias", "bus", "campus", "hero", "gas", "canvas", "calorie"}
_IRREGULAR = {"person": "people", "child": "children", "wolf": "wolves", "shelf": "shelves", "hero": "heroes"}


def plural_of(noun: str) -> str:
    if (last := re.split("[ _]", noun)[-1]) in _IRREGULAR:
        return noun.removesuffix(last) + _IRREGULAR[last]
    for ending, plural in ((r"(?<=[^aeiou])y$", "ies"), (r"(?<=[sxz])$|(?<=[cs]h)$", "es"), ("(?<=ry)man$", "men")):
        if re.search(ending, noun):
            return re.sub(ending, plural, noun, count=1)
    return f"{noun}s"


def singular_of(word: str) -> str:
    last = re.split("[ _]", word)[-1]
    for known in (known for known in (*_ODD, *_IRREGULAR) if last in (known, plural_of(known))):
        return word.removesuffix(last) + known
    return re.sub(r"(?<=[cs]h)es$|(?<=x)es$|(?<=ss)es$|(?<![sui])s$", "", re.sub("(?<=..)ies$", "y", word))
