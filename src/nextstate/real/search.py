"""Full-text search and page extraction over a folder of text files."""

import functools
import re
import sqlite3
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from nextstate.core.errors import InputError, NotResetError
from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import TOOLS, Result, use_memory, write_results
from nextstate.domains.simple import refusal

SITE = "https://corpus.example"
_SUFFIXES = (".txt", ".md", ".rst")
_RESULTS, _LONGEST_PAGE = 5, 6000


@functools.cache
def open_corpus(folder: Path) -> sqlite3.Connection:
    index = sqlite3.connect(":memory:", check_same_thread=False)
    index.execute(
        "CREATE VIRTUAL TABLE pages USING fts5(url UNINDEXED, title, body, date UNINDEXED, tokenize='porter unicode61')"
    )
    files = sorted(file for file in folder.rglob("*") if file.suffix in _SUFFIXES and file.is_file())
    if not files:
        raise InputError(f"{folder} holds no pages. Expected files ending in {', '.join(_SUFFIXES)}.")
    for file in files:
        # Only as much is indexed as a reader is shown, so that every snippet is on its page.
        body = file.read_text(encoding="utf-8-sig", errors="replace")[:_LONGEST_PAGE].strip()
        title = next((line.strip("# ") for line in body.split("\n") if re.match(r"[#\s]*[\w:`]", line)), file.stem)
        changed = f"{datetime.fromtimestamp(file.stat().st_mtime, UTC):%Y-%m-%d}"
        url = f"{SITE}/{quote(file.relative_to(folder).as_posix())}"
        index.execute("INSERT INTO pages VALUES (?, ?, ?, ?)", (url, title[:120], body, changed))
    return index


class SearchEnvironment:
    tools = TOOLS

    def __init__(self, corpus: Path) -> None:
        self._index = open_corpus(corpus)
        self._notes: Mapping[str, str] | None = None

    async def reset(self, seed: int = 0) -> Observation:
        self._notes = {}
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._notes is None:
            raise NotResetError
        if problem := refusal(self.tools, action):
            return Observation(problem, is_error=True)
        if action.name == "dict_memory":
            self._notes, reply = use_memory(self._notes, action)
            return reply
        if action.name == "web_search":
            queries = action.arguments.get("queries") or [action.arguments.get("query", "")]
            return Observation("\n\n".join(write_results(self._search(query)) for query in queries))
        url = action.arguments["url"].partition("#")[0].rstrip("/")
        page = self._index.execute("SELECT body FROM pages WHERE url = ?", (url,)).fetchone()
        return Observation(page[0]) if page else Observation(f"Error: there is no page at {url}", is_error=True)

    def _search(self, query: str) -> list[Result]:
        # Each term is quoted, since a query is text and not FTS syntax.
        terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)[:30])
        select = """SELECT url, title, snippet(pages, 2, '', '', '', 20), date FROM pages
            WHERE pages MATCH ? ORDER BY rank LIMIT ?"""
        rows = self._index.execute(select, (terms, _RESULTS)) if terms else ()
        if query == "*":
            rows = self._index.execute("SELECT url, title, substr(body, 1, 120), date FROM pages LIMIT ?", (_RESULTS,))
        return [Result(url, title, " ".join(snippet.split()), date) for url, title, snippet, date in rows]

    async def close(self) -> None:
        self._notes = None
