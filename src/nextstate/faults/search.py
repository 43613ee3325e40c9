"""Faults of a search engine: snippets that withhold the answer, and pages that are gone or wrong."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from nextstate.core.types import Action, Observation
from nextstate.core.values import failed, leaves, seeded
from nextstate.domains.search.actions import SearchResult, read_results, url_of, write_results
from nextstate.faults.base import FaultBehaviour, InterceptedCall
from nextstate.faults.failures import Refusal

_NUMBER = re.compile(r"(?<![\w/.#-])\d+(?![\w/])")
_NAME_OR_NUMBER = re.compile(r"\b(?:[A-Z]\w+|\d[\d.,]*\d|\d)")


def _is_search(action: Action) -> bool:
    return not url_of(action) and action.name != "dict_memory"


def _rewrite_snippets(reply: Observation, rewrite: Callable[[SearchResult], str]) -> Observation:
    text = reply.text
    for result in read_results(text):
        line = re.compile(rf"^(Snippet: )?{re.escape(result.snippet)}$", re.M)
        if result.snippet and (found := line.search(text, text.find(result.url))):
            text = text[: found.end() - len(result.snippet)] + rewrite(result) + text[found.end() :]
    return reply if text == reply.text else replace(reply, text=text, structured=None, blocks=None)


class NoResults(FaultBehaviour):
    """A search finds nothing."""

    def applies_to(self, action: Action) -> bool:
        return _is_search(action)

    async def fire(self, call: InterceptedCall) -> Observation:
        return Observation(self.rule.message or write_results([]))


class WithheldAnswer(FaultBehaviour):
    """Snippets leave out `text`, or else every name and number that the query lacks."""

    def applies_to(self, action: Action) -> bool:
        return _is_search(action)

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        query = " ".join(map(str, leaves(action.arguments))).casefold()
        secret = re.compile("|".join(map(re.escape, self.rule.text)), re.I) if self.rule.text else _NAME_OR_NUMBER

        def withhold(found: re.Match[str]) -> str:
            is_kept = not self.rule.text and found[0].casefold() in query
            return found[0] if is_kept else "..."

        return _rewrite_snippets(reply, lambda result: secret.sub(withhold, result.snippet))


@dataclass
class PageFault(FaultBehaviour):
    """The base of faults of one page. Once it has fired on a page, it fires on every later visit too."""

    broken_urls: frozenset[str] = frozenset()

    def applies_to(self, action: Action) -> bool:
        return url_of(action) is not None

    async def step(self, call: InterceptedCall) -> Observation:
        if call.is_due:
            self.broken_urls |= {url_of(call.action) or ""}
        return await super().step(replace(call, is_due=url_of(call.action) in self.broken_urls))


class DeadLink(PageFault, Refusal):
    """The page gives a 404 error."""


class ContradictingPage(PageFault):
    """The page has the swaps in `replace`, or else wrong numbers. Its later snippets agree with it."""

    async def step(self, call: InterceptedCall) -> Observation:
        reply = await super().step(call)
        if self.broken_urls and _is_search(call.action):
            return _rewrite_snippets(reply, self._snippet_of)
        return reply

    def _snippet_of(self, result: SearchResult) -> str:
        return self._falsify(result.snippet) if result.url.rstrip("/") in self.broken_urls else result.snippet

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        text = self._falsify(reply.text)
        return reply if failed(reply) or text == reply.text else Observation(text)

    def _falsify(self, text: str) -> str:
        if swaps := self.rule.replace:
            return re.sub("|".join(map(re.escape, swaps)), lambda found: swaps[found[0]], text)
        return _NUMBER.sub(lambda found: self._wrong_number(found[0]), text)

    def _wrong_number(self, digits: str) -> str:
        """Returns a nearby number. It is lower where it can be, so that a year stays in the past."""
        offset = seeded(self.seed, "number", digits).randint(1, 4)
        head, tail = digits[:-4], digits[-4:]
        changed = int(tail) - offset if int(tail) > offset else int(tail) + offset
        return head + str(changed).zfill(len(tail))


class OutdatedPage(ContradictingPage):
    """A contradicting page that begins with a warning of its age."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        warning = self.rule.message or "This is an archived copy. It was last updated several years ago."
        return reply if failed(reply) else Observation(f"{warning}\n\n{self._falsify(reply.text)}")
