"""Full-text search and page extraction over a folder of text files."""

import functools
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from nextstate.core.errors import InputError, NotResetError
from nextstate.core.files import read_text
from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import TOOLS, use_memory
from nextstate.domains.search.corpus import Corpus, Page
from nextstate.domains.simple import action_error

SITE = "https://corpus.example"
_SUFFIXES = (".txt", ".md", ".rst")
_LONGEST_PAGE = 6000


def page_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if file.suffix in _SUFFIXES and file.is_file())
    if not files:
        raise InputError(f"{folder} holds no pages. Expected files ending in {', '.join(_SUFFIXES)}.")
    return files


def read_pages(folder: Path) -> Iterator[Page]:
    for file in page_files(folder):
        # Only as much is indexed as a reader is shown, so that every snippet is on its page.
        body = read_text(file).replace("\r\n", "\n")[:_LONGEST_PAGE].strip()
        title = next((line.strip("# ") for line in body.split("\n") if re.match(r"[#\s]*[\w:`]", line)), file.stem)
        changed = f"{datetime.fromtimestamp(file.stat().st_mtime, UTC):%Y-%m-%d}"
        url = f"{SITE}/{quote(file.relative_to(folder).as_posix())}"
        yield Page(url=url, title=title[:120], text=body, date=changed)


@functools.cache
def open_corpus(folder: Path) -> Corpus:
    return Corpus(read_pages(folder))


class SearchEnvironment:
    tools = TOOLS

    def __init__(self, corpus: Path) -> None:
        self._corpus = open_corpus(corpus)
        self._notes: Mapping[str, str] | None = None

    async def reset(self, seed: int = 0) -> Observation:
        self._notes = {}
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._notes is None:
            raise NotResetError
        if problem := action_error(self.tools, action):
            return Observation(problem, is_error=True)
        if action.name == "dict_memory":
            self._notes, reply = use_memory(self._notes, action)
            return reply
        return self._corpus.answer(action) or Observation("")

    async def close(self) -> None:
        self._notes = None
