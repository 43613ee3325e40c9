"""An explorer of a search engine. Its queries come from the pages that it reads."""

import random
import re

from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import read_results
from nextstate.real.explorers import WORDS, Moves

_OPENERS = ["introduction", "example", "error", "history", "overview", "file", "time", "list", "number", "format"]


def explore_search(draw: random.Random, start: Observation) -> Moves:
    words, keys = _OPENERS, draw.sample(WORDS, 2)
    opened: list[str] = []
    while True:
        found = read_results(
            (yield Action("web_search", {"query": " ".join(draw.sample(words, draw.randint(1, 2)))})).text
        )
        if not (found or opened):
            found = read_results((yield Action("web_search", {"query": "*"})).text)
        opened += [result.url for result in draw.sample(found[:3], min(1, len(found)))]
        if opened:
            url = draw.choices([opened[-1], draw.choice(opened), f"{opened[-1]}-old"], [7, 2, 1])[0]
            page = yield Action("web_extractor", {"url": url})
            words = sorted(set(re.findall(r"\b[a-z]{6,}\b", page.text)))
            words = words if len(words) > 1 else _OPENERS
        operation = draw.choice(["add", "add", "update", "retrieve", "retrieve", "remove"])
        value = {"value": draw.choice(found).snippet if found else "nothing"} if operation in ("add", "update") else {}
        yield Action("dict_memory", {"operation": operation, "key": draw.choice(keys)} | value)
