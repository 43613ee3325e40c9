"""What an episode knows of the pages that it can search."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, seeded
from nextstate.domains.base import Question
from nextstate.domains.search.actions import SearchResult, read_results, url_of, use_memory
from nextstate.domains.search.corpus import Corpus, Page, fact_mismatch
from nextstate.domains.simple import SimpleTracker

_WORDS_FROM_THE_PAGE = 0.7


def _page_contains(page: str, snippet: str) -> bool:
    """Whether most of the snippet's words are on the page."""
    snippet_words = set(re.findall(r"\w+", snippet.casefold()))
    page_words = set(re.findall(r"\w+", page.casefold()))
    return len(snippet_words & page_words) >= _WORDS_FROM_THE_PAGE * len(snippet_words)


@dataclass
class _SearchTracker(SimpleTracker):
    """Keeps the agent's notes, and leaves searches and pages to its subclasses."""

    pages: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)

    def visible_state(self) -> dict[str, Json]:
        return {"memory": dict(self.notes)}

    def recall(self, action: Action) -> Observation | None:
        if action.name != "dict_memory":
            return self._look_up(action)
        # Only our own environment is known to word it this way.
        is_sure = self.episode.invent or self.spec.declared
        return replace(use_memory(self.notes, action)[1], source="code") if is_sure else None

    def note(self, action: Action, observation: Observation) -> None:
        if action.name != "dict_memory":
            self._note_reply(action, observation)
        elif not observation.is_error:
            self.notes = use_memory(self.notes, action)[0]

    def _look_up(self, action: Action) -> Observation | None:
        raise NotImplementedError

    def _note_reply(self, action: Action, observation: Observation) -> None:
        raise NotImplementedError


@dataclass(kw_only=True)
class CorpusTracker(_SearchTracker):
    """The world has all the pages that there are. The model writes those that have only their facts."""

    corpus: Corpus
    styles: Sequence[str]

    def _page(self, action: Action) -> Page | None:
        return self.corpus.pages.get(url_of(action) or "")

    def _look_up(self, action: Action) -> Observation | None:
        if written := self.pages.get(url_of(action) or ""):
            return Observation(written, source="state")
        reply = self.corpus.answer(action, seeded(self.episode.seed, "style").choice(self.styles))
        return replace(reply, source="state") if reply else None

    def question(self, action: Action) -> Question:
        if (page := self._page(action)) is None:
            return Question()
        order = f'Write the page "{page.title}". It states each fact as given, and holds no other name or number.'
        return Question(facts=[order, *map(str, page.facts)], may_fail=False)

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        page = self._page(action)
        return fact_mismatch(observation.text, page) if page else None

    def _note_reply(self, action: Action, observation: Observation) -> None:
        if observation.source == "model" and (url := url_of(action)):
            self.pages = {**self.pages, url: observation.text}


@dataclass
class WebTracker(_SearchTracker):
    """Results and pages are recalled, and invented ones have to agree with each other."""

    replies: Mapping[str, Observation] = field(default_factory=dict)
    results_by_url: Mapping[str, tuple[SearchResult, ...]] = field(default_factory=dict)

    def _key(self, action: Action) -> str:
        url = url_of(action)
        return canonical([action.name, action.arguments | ({"url": url} if url else {})])

    def _look_up(self, action: Action) -> Observation | None:
        if earlier := self.replies.get(self._key(action)):
            return replace(earlier, source="state")
        recorded = self.recorded(f"call {action.name}", self._key(action))
        return None if recorded and self._contradicts_invented_snippet(action, recorded) else recorded

    def _contradicts_invented_snippet(self, action: Action, page: Observation) -> bool:
        url = url_of(action)
        for reply in self.replies.values():
            if reply.source == "model":
                for result in read_results(reply.text):
                    if result.url.rstrip("/") == url and not _page_contains(page.text, result.snippet):
                        return True
        return False

    def question(self, action: Action) -> Question:
        if url := url_of(action):
            results = self.results_by_url.get(url, ())
            facts = [f'This page is titled "{result.title}" and says: {result.snippet}' for result in results]
            if url in self.pages:
                facts.append(f"Earlier, this page read: {self.pages[url]}")
            return Question(facts=facts, subject=url, may_fail=not facts)
        return Question(facts=[f"{url} begins: {page[:300]}" for url, page in self.pages.items()], may_fail=False)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """If a model's page leaves out what its snippets said, puts those snippets at its top."""
        results = self.results_by_url.get(url_of(action) or "", ())
        lacking = dict.fromkeys(
            result.snippet for result in results if not _page_contains(observation.text, result.snippet)
        )
        if not lacking or observation.is_error:
            return observation
        return replace(observation, text="\n\n".join([f"# {results[0].title}", *lacking, observation.text]))

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        if url_of(action):
            return "this page exists" if observation.is_error and not self.question(action).may_fail else None
        for result in read_results(observation.text):
            if (page := self.pages.get(result.url.rstrip("/"))) and not _page_contains(page, result.snippet):
                return f"the snippet of {result.url} is not from that page"
        return None

    def _note_reply(self, action: Action, observation: Observation) -> None:
        self.record(f"call {action.name}", self._key(action), observation)
        self.replies = {**self.replies, self._key(action): observation}
        if url := url_of(action):
            if not observation.is_error:
                self.pages = {url: observation.text, **self.pages}  # The first text of a page is the one that is kept.
            return
        for result in read_results(observation.text):
            url = result.url.rstrip("/")
            self.results_by_url = {**self.results_by_url, url: (*self.results_by_url.get(url, ()), result)}
