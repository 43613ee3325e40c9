"""Pages, ranked by BM25. The real search environment and a world with pages of its own both use this."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextstate.core.files import Settings
from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import SearchResult, url_of, write_results

_RESULTS, _TITLE_WEIGHT = 5, 8
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class PageStatement(NamedTuple):
    subject: str
    label: str
    value: str

    def __str__(self) -> str:
        return f"The {self.label} of {self.subject} is {self.value}."


class Page(Settings):
    url: str
    title: str
    text: str = ""
    """Without one, the world model writes the page when it is first opened."""
    hint: str = ""
    """The snippet. Without one, it is the passage that matches best."""
    date: str = "unknown"
    facts: list[PageStatement] = []


def departure(text: str, page: Page) -> str | None:
    """How a text that a model wrote strays from the page's facts. A new claim in words alone goes unnoticed."""
    folded, facts = text.casefold(), page.facts
    for needed in (part for fact in facts for part in (fact.subject, fact.value)):
        if not re.search(rf"(?<!\w){re.escape(needed.casefold())}(?!\w)", folded):
            return f'the page has to say "{needed}"'
    allowed = set(_NUMBER.findall(" ".join([page.title, *map(str, facts)])))
    if invented := [number for number in _NUMBER.findall(text) if number not in allowed]:
        return f"{invented[0]} is not among the facts"
    marked = folded  # A date has a comma in it, which must not end a clause.
    for fact in sorted(facts, key=lambda fact: -len(fact.value)):
        marked = marked.replace(fact.value.casefold(), fact.value.casefold().replace(", ", ",_"))
    for clause in (part.replace(",_", ", ") for part in re.split(r"[.,;!?]\s|\n|\band\b", marked)):
        named = [fact for fact in facts if fact.label.casefold() in clause]
        stated = [fact for fact in facts if fact.value.casefold() in clause]
        if named and stated and not set(named) & set(stated):
            return f"{stated[0].value} is the {stated[0].label}, and not the {named[0].label}"
    return None


class Corpus:
    def __init__(self, pages: Iterable[Page]) -> None:
        self.pages = {page.url.rstrip("/"): page for page in pages}
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE pages USING fts5(url UNINDEXED, title, body, tokenize='porter unicode61')"
        )
        rows = (
            (url, page.title, f"{page.text or ' '.join(map(str, page.facts))} {page.hint}".strip())
            for url, page in self.pages.items()
        )
        self._index.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)

    def answer(self, action: Action, style: str = "numbered") -> Observation | None:
        """None for a page that is yet to be written."""
        if (url := url_of(action)) is None:
            queries = action.arguments.get("queries") or [action.arguments.get("query", "")]
            return Observation("\n\n".join(write_results(self.search(query), style) for query in queries))
        if url not in self.pages:
            return Observation(f"Error: there is no page at {url}", is_error=True)
        return Observation(text) if (text := self.pages[url].text) or not self.pages[url].hint else None

    def search(self, query: str) -> Sequence[SearchResult]:
        # Each term is quoted, since a query is text and not FTS syntax.
        terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)[:30])
        select = """SELECT url, snippet(pages, 2, '', '', '', 20) FROM pages
            WHERE pages MATCH ? AND rank MATCH ? ORDER BY rank LIMIT ?"""
        rows = self._index.execute(select, (terms, f"bm25(0, {_TITLE_WEIGHT}, 1)", _RESULTS)) if terms else ()
        if query == "*":
            rows = self._index.execute("SELECT url, substr(body, 1, 120) FROM pages LIMIT ?", (_RESULTS,))
        found = ((self.pages[url], " ".join(passage.split())) for url, passage in rows)
        return [SearchResult(page.url, page.title, page.hint or passage, page.date) for page, passage in found]
