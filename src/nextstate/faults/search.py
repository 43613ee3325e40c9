"""A search that helps less than it should: snippets that withhold, and pages that are gone or wrong."""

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


def _with_snippets(reply: Observation, rewrite: Callable[[SearchResult], str]) -> Observation:
    text = reply.text
    for result in read_results(text):
        line = re.compile(rf"^(Snippet: )?{re.escape(result.snippet)}$", re.M)
        if result.snippet and (found := line.search(text, text.find(result.url))):
            text = text[: found.end() - len(result.snippet)] + rewrite(result) + text[found.end() :]
    return reply if text == reply.text else replace(reply, text=text, structured=None)


class NoResults(FaultBehaviour):
    def concerns(self, action: Action) -> bool:
        return _is_search(action)

    async def strike(self, call: InterceptedCall) -> Observation:
        return Observation(self.rule.message or write_results([]))


class WithheldAnswer(FaultBehaviour):
    """Snippets leave out `text`, or else every name and number that the query lacks."""

    def concerns(self, action: Action) -> bool:
        return _is_search(action)

    def alter(self, action: Action, reply: Observation) -> Observation:
        query = " ".join(map(str, leaves(action.arguments))).casefold()
        secret = re.compile("|".join(map(re.escape, self.rule.text)), re.I) if self.rule.text else _NAME_OR_NUMBER

        def withhold(found: re.Match[str]) -> str:
            return found[0] if not self.rule.text and found[0].casefold() in query else "..."

        return _with_snippets(reply, lambda result: secret.sub(withhold, result.snippet))


@dataclass
class PageFault(FaultBehaviour):
    """A page that was struck once stays so."""

    struck: frozenset[str] = frozenset()

    def concerns(self, action: Action) -> bool:
        return url_of(action) is not None

    async def step(self, call: InterceptedCall) -> Observation:
        if call.is_due:
            self.struck |= {url_of(call.action) or ""}
        return await super().step(replace(call, is_due=url_of(call.action) in self.struck))


class DeadLink(PageFault, Refusal):
    pass


class ContradictingPage(PageFault):
    """It has `replace` made in it, or else other numbers. Its later snippets agree with it."""

    async def step(self, call: InterceptedCall) -> Observation:
        reply = await super().step(call)
        if not (self.struck and _is_search(call.action)):
            return reply
        return _with_snippets(
            reply, lambda r: self._changed(r.snippet) if r.url.rstrip("/") in self.struck else r.snippet
        )

    def alter(self, action: Action, reply: Observation) -> Observation:
        text = self._changed(reply.text)
        return reply if failed(reply) or text == reply.text else Observation(text)

    def _changed(self, text: str) -> str:
        if swaps := self.rule.replace:
            return re.sub("|".join(map(re.escape, swaps)), lambda found: swaps[found[0]], text)
        return _NUMBER.sub(lambda found: self._other(found[0]), text)

    def _other(self, digits: str) -> str:
        """Lower where it can be, so that a year lies further back."""
        step = seeded(self.seed, "number", digits).randint(1, 4)
        ending = int(digits[-4:])
        return digits[:-4] + str(ending - step if ending > step else ending + step).zfill(len(digits[-4:]))


class OutdatedPage(ContradictingPage):
    """The same, with a line that gives it away."""

    def alter(self, action: Action, reply: Observation) -> Observation:
        warning = self.rule.message or "This is an archived copy. It was last updated several years ago."
        return reply if failed(reply) else Observation(f"{warning}\n\n{self._changed(reply.text)}")
