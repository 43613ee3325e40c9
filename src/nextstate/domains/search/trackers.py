"""What an episode knows of the pages that it can search."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, seeded
from nextstate.domains.base import Question
from nextstate.domains.search.actions import SearchResult, read_results, url_of, use_memory
from nextstate.domains.search.corpus import Corpus, Page, departure
from nextstate.domains.simple import SimpleTracker

_WORDS_FROM_THE_PAGE = 0.7


def _says(page: str, snippet: str) -> bool:
    words, present = (set(re.findall(r"\w+", text.casefold())) for text in (snippet, page))
    return len(words & present) >= _WORDS_FROM_THE_PAGE * len(words)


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
            self._keep(action, observation)
        elif not observation.is_error:
            self.notes = use_memory(self.notes, action)[0]

    def _look_up(self, action: Action) -> Observation | None:
        raise NotImplementedError

    def _keep(self, action: Action, observation: Observation) -> None:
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
        return reply and replace(reply, source="state")

    def question(self, action: Action) -> Question:
        if (page := self._page(action)) is None:
            return Question()
        order = f'Write the page "{page.title}". It states each fact as given, and holds no other name or number.'
        return Question(facts=[order, *map(str, page.facts)], may_fail=False)

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        page = self._page(action)
        return departure(observation.text, page) if page else None

    def _keep(self, action: Action, observation: Observation) -> None:
        if observation.source == "model" and (url := url_of(action)):
            self.pages = {**self.pages, url: observation.text}


@dataclass
class WebTracker(_SearchTracker):
    """Results and pages are recalled, and invented ones have to agree with each other."""

    replies: Mapping[str, Observation] = field(default_factory=dict)
    shown: Mapping[str, tuple[SearchResult, ...]] = field(default_factory=dict)

    def _key(self, action: Action) -> str:
        url = url_of(action)
        return canonical([action.name, action.arguments | ({"url": url} if url else {})])

    def _look_up(self, action: Action) -> Observation | None:
        if earlier := self.replies.get(self._key(action)):
            return replace(earlier, source="state")
        recorded = self.recorded(f"call {action.name}", self._key(action))
        return None if recorded and self._against_inventions(action, recorded) else recorded

    def _against_inventions(self, action: Action, recorded: Observation) -> bool:
        invented = (read_results(reply.text) for reply in self.replies.values() if reply.source == "model")
        snippets = [r.snippet for results in invented for r in results if r.url.rstrip("/") == url_of(action)]
        return not all(_says(recorded.text, snippet) for snippet in snippets)

    def question(self, action: Action) -> Question:
        if url := url_of(action):
            facts = [f'This page is titled "{r.title}" and says: {r.snippet}' for r in self.shown.get(url, ())]
            facts += [f"Earlier, this page read: {self.pages[url][:2000]}"] if url in self.pages else []
            return Question(facts=facts, may_fail=not facts)
        return Question(facts=[f"{url} begins: {page[:300]}" for url, page in self.pages.items()], may_fail=False)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """A page that leaves out what its snippets said has that put at its top."""
        shown = self.shown.get(url_of(action) or "", ())
        lacking = dict.fromkeys(result.snippet for result in shown if not _says(observation.text, result.snippet))
        if not lacking or observation.is_error:
            return observation
        return replace(observation, text="\n\n".join([f"# {shown[0].title}", *lacking, observation.text]))

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        if url_of(action):
            return "this page exists" if observation.is_error and not self.question(action).may_fail else None
        for result in read_results(observation.text):
            if (page := self.pages.get(result.url.rstrip("/"))) and not _says(page, result.snippet):
                return f"the snippet of {result.url} is not from that page"
        return None

    def _keep(self, action: Action, observation: Observation) -> None:
        self.record(f"call {action.name}", self._key(action), observation)
        self.replies = {**self.replies, self._key(action): observation}
        if url := url_of(action):
            self.pages = self.pages if observation.is_error else {url: observation.text, **self.pages}
            return
        for result in read_results(observation.text):
            url = result.url.rstrip("/")
            self.shown = {**self.shown, url: (*self.shown.get(url, ()), result)}
