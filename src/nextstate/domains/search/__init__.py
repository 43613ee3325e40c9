"""Search: results and pages that are recalled, and invented ones that agree with each other."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pydantic

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory
from nextstate.core.values import canonical, seeded
from nextstate.domains.base import Domain, Episode, Question
from nextstate.domains.search.actions import RESULT_STYLES, Result, read_results, url_of, use_memory
from nextstate.domains.search.corpus import Corpus, Page, departure
from nextstate.domains.simple import SimpleSpec, SimpleTracker, action_space

_WORDS_FROM_THE_PAGE = 0.7


def _says(page: str, snippet: str) -> bool:
    words, present = (set(re.findall(r"\w+", text.casefold())) for text in (snippet, page))
    return len(words & present) >= _WORDS_FROM_THE_PAGE * len(words)


@dataclass
class SearchTracker(SimpleTracker):
    replies: Mapping[str, Observation] = field(default_factory=dict)
    pages: Mapping[str, str] = field(default_factory=dict)
    shown: Mapping[str, tuple[Result, ...]] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    corpus: Corpus | None = None
    """All the pages that there are, in a world that has its own."""
    styles: Sequence[str] = ()

    def _unwritten(self, action: Action) -> Page | None:
        return self.corpus.pages.get(url_of(action) or "") if self.corpus else None

    def _key(self, action: Action) -> str:
        url = url_of(action)
        return canonical([action.name, action.arguments | ({"url": url} if url else {})])

    def visible_state(self) -> dict[str, Json]:
        return {"memory": dict(self.notes)}

    def recall(self, action: Action) -> Observation | None:
        if action.name == "dict_memory":
            # Only our own environment is known to word it this way.
            is_sure = self.episode.invent or self.spec.declared
            return replace(use_memory(self.notes, action)[1], source="code") if is_sure else None
        if self.corpus and url_of(action) not in self.pages:
            reply = self.corpus.answer(action, seeded(self.episode.seed, "style").choice(self.styles))
            return reply and replace(reply, source="state")
        if self.corpus:
            return Observation(self.pages[url_of(action) or ""], source="state")
        if earlier := self.replies.get(self._key(action)):
            return replace(earlier, source="state")
        recorded = self.recorded(f"call {action.name}", self._key(action))
        return None if recorded and self._against_inventions(action, recorded) else recorded

    def _against_inventions(self, action: Action, recorded: Observation) -> bool:
        invented = (read_results(reply.text) for reply in self.replies.values() if reply.source == "model")
        snippets = [r.snippet for results in invented for r in results if r.url.rstrip("/") == url_of(action)]
        return not all(_says(recorded.text, snippet) for snippet in snippets)

    def question(self, action: Action) -> Question:
        if page := self._unwritten(action):
            order = f'Write the page "{page.title}". It states each fact as given, and holds no other name or number.'
            return Question(facts=[order, *map(str, page.facts)], may_fail=False)
        if url := url_of(action):
            facts = [f'This page is titled "{r.title}" and says: {r.snippet}' for r in self.shown.get(url, ())]
            facts += [f"Earlier, this page read: {self.pages[url][:2000]}"] if url in self.pages else []
            return Question(facts=facts, may_fail=not facts)
        return Question(facts=[f"{url} begins: {page[:300]}" for url, page in self.pages.items()], may_fail=False)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """A page that leaves out what its snippets said has that put at its top."""
        shown = self.shown.get(url_of(action) or "", ())
        lacking = dict.fromkeys(result.snippet for result in shown if not _says(observation.text, result.snippet))
        if not lacking or observation.is_error or self.corpus:
            return observation
        return replace(observation, text="\n\n".join([f"# {shown[0].title}", *lacking, observation.text]))

    def objection(self, action: Action, observation: Observation) -> str | None:
        if unwritten := self._unwritten(action):
            return departure(observation.text, unwritten)
        if url_of(action):
            return "this page exists" if observation.is_error and not self.question(action).may_fail else None
        for result in read_results(observation.text):
            if (page := self.pages.get(result.url.rstrip("/"))) and not _says(page, result.snippet):
                return f"the snippet of {result.url} is not from that page"
        return None

    def note(self, action: Action, observation: Observation) -> None:
        if action.name == "dict_memory":
            self.notes = self.notes if observation.is_error else use_memory(self.notes, action)[0]
            return
        if self.corpus:
            is_written = observation.source == "model"
            self.pages = {**self.pages, url_of(action) or "": observation.text} if is_written else self.pages
            return
        self.record(f"call {action.name}", self._key(action), observation)
        self.replies = {**self.replies, self._key(action): observation}
        if url := url_of(action):
            self.pages = self.pages if observation.is_error else {url: observation.text, **self.pages}
            return
        for result in read_results(observation.text):
            url = result.url.rstrip("/")
            self.shown = {**self.shown, url: (*self.shown.get(url, ()), result)}


def _learn(trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]) -> SimpleSpec:
    actions, declared = action_space(trajectories, tools)
    return SimpleSpec(domain="search", tools=actions, declared=declared)


def _trackers(spec: SimpleSpec, state: Mapping[str, Json], python: Path | None) -> Callable[[Episode], SearchTracker]:
    styles = state.get("styles") or ["numbered"]
    for style in (style for style in styles if style not in RESULT_STYLES):
        raise InputError(f'State "styles": there is no result style "{style}". {suggest(str(style), RESULT_STYLES)}')
    try:
        corpus = Corpus(map(Page.model_validate, state["pages"])) if "pages" in state else None
    except (pydantic.ValidationError, TypeError) as error:
        raise InputError(f'State "pages": expected a list, each with `url`, `title` and `text`. {error}') from None
    return functools.partial(SearchTracker, spec, corpus=corpus, styles=styles)


DOMAINS = [Domain("search", SimpleSpec, _learn, _trackers, Path(__file__).with_name("task.md"))]
