"""An explorer of a search engine. Its queries come from the pages that it reads."""

import random
import re

from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import read_results
from nextstate.real.explorers import WORDS, Moves

_OPENERS = ["introduction", "example", "error", "history", "overview", "file", "time", "list", "number", "format"]


def explore_search(draw: random.Random, start: Observation) -> Moves:
    """Searches, opens a page and uses its notes, over and over."""
    words = _OPENERS
    keys = draw.sample(WORDS, 2)
    opened: list[str] = []
    while True:
        query = " ".join(draw.sample(words, draw.randint(1, 2)))
        reply = yield Action("web_search", {"query": query})
        results = read_results(reply.text)
        if not results and not opened:
            reply = yield Action("web_search", {"query": "*"})
            results = read_results(reply.text)
        opened += [result.url for result in draw.sample(results[:3], min(1, len(results)))]
        if opened:
            url = draw.choices([opened[-1], draw.choice(opened), f"{opened[-1]}-old"], [7, 2, 1])[0]
            page = yield Action("web_extractor", {"url": url})
            page_words = sorted(set(re.findall(r"\b[a-z]{6,}\b", page.text)))
            words = page_words if len(page_words) > 1 else _OPENERS
        operation = draw.choice(["add", "add", "update", "retrieve", "retrieve", "remove"])
        note = {}
        if operation in ("add", "update"):
            note["value"] = draw.choice(results).snippet if results else "nothing"
        yield Action("dict_memory", {"operation": operation, "key": draw.choice(keys), **note})
