"""Pages, ranked by BM25. The real search environment and a world with pages of its own both use this."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextstate.core.files import Settings
from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import SearchResult, url_of, write_results

_RESULTS = 5
_TITLE_WEIGHT = 8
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


def fact_mismatch(text: str, page: Page) -> str | None:
    """Says how a text that a model wrote disagrees with the page's facts, or returns None if it does not.

    It finds a missing fact, an invented number, and a value under the wrong label. It misses a new claim in words.
    """
    folded = text.casefold()
    for fact in page.facts:
        for needed in (fact.subject, fact.value):
            if not re.search(rf"(?<!\w){re.escape(needed.casefold())}(?!\w)", folded):
                return f'the page has to say "{needed}"'
    allowed = set(_NUMBER.findall(" ".join([page.title, *map(str, page.facts)])))
    if invented := [number for number in _NUMBER.findall(text) if number not in allowed]:
        return f"{invented[0]} is not among the facts"
    for clause in _clauses(folded, [fact.value for fact in page.facts]):
        named = [fact for fact in page.facts if fact.label.casefold() in clause]
        stated = [fact for fact in page.facts if fact.value.casefold() in clause]
        if named and stated and not set(named) & set(stated):
            return f"{stated[0].value} is the {stated[0].label}, and not the {named[0].label}"
    return None


def _clauses(folded_text: str, values: list[str]) -> list[str]:
    """Splits a text into clauses, but not at a comma inside one of the values, such as a date."""
    for value in sorted(values, key=len, reverse=True):
        folded_text = folded_text.replace(value.casefold(), value.casefold().replace(", ", ",_"))
    return [clause.replace(",_", ", ") for clause in re.split(r"[.,;!?]\s|\n|\band\b", folded_text)]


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
        """Answers a search or a visit to a page. Returns None for a page that the model has yet to write."""
        if (url := url_of(action)) is None:
            queries = action.arguments.get("queries") or [action.arguments.get("query", "")]
            return Observation("\n\n".join(write_results(self.search(query), style) for query in queries))
        if url not in self.pages:
            return Observation(f"Error: there is no page at {url}", is_error=True)
        page = self.pages[url]
        return None if page.hint and not page.text else Observation(page.text)

    def search(self, query: str) -> Sequence[SearchResult]:
        """Returns the best pages for a query. The query `*` returns the first few."""
        # Each term is quoted, since a query is text and not FTS syntax.
        terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)[:30])
        if query == "*":
            rows = self._index.execute("SELECT url, substr(body, 1, 120) FROM pages LIMIT ?", (_RESULTS,))
        elif terms:
            select = """SELECT url, snippet(pages, 2, '', '', '', 20) FROM pages
                WHERE pages MATCH ? AND rank MATCH ? ORDER BY rank LIMIT ?"""
            rows = self._index.execute(select, (terms, f"bm25(0, {_TITLE_WEIGHT}, 1)", _RESULTS))
        else:
            return []
        results = []
        for url, passage in rows:
            page = self.pages[url]
            results.append(SearchResult(page.url, page.title, page.hint or " ".join(passage.split()), page.date))
        return results
