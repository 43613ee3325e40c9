"""Answers a query through the search tools alone. It shows that the answer can be reached, and how."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from nextstate.agents.cells import number_in
from nextstate.agents.tables import markdown_table
from nextstate.core.types import Action, Observation
from nextstate.domains.search.actions import SearchResult, read_results
from nextstate.domains.search.corpus import PageStatement
from nextstate.synth.fiction.questions import Path, QuestionQuery


@dataclass
class ReferenceSearcher:
    step: Callable[[Action], Awaitable[Observation]]
    read: Callable[[str, str], Iterable[PageStatement]]
    """Returns the facts that a page states, given its address and text."""
    known: dict[tuple[str, str], str] = field(default_factory=dict)
    opened: dict[str, list[PageStatement]] = field(default_factory=dict)

    async def answer(self, query: QuestionQuery) -> str:
        names = list(query.names or [query.anchor])
        for label in query.via[::-1]:
            names = [member for name in names for member in await self.members(label, name)]
        if query.above or query.highest:
            label = query.above[0] if query.above else query.highest
            sizes = {name: number_in(await self.value(name, [label])) or 0 for name in names}
            if query.above:
                names = [name for name in names if sizes[name] > query.above[1]]
            else:
                names = [name for name in names if sizes[name] == max(sizes.values())]
        rows = []
        for name in names:
            values = [await self.value(name, path) for path in query.picks]
            rows.append(values if query.is_about_one else [name, *values])
        return markdown_table(query.columns, rows)

    async def value(self, subject: str, path: Path) -> str:
        for label in path:
            if subject and (subject, label) not in self.known:
                for result in await self.search(subject, label):
                    await self.open(result)
                    if (subject, label) in self.known:
                        break
            subject = self.known.get((subject, label), "")
        return subject

    async def members(self, label: str, owner: str) -> list[str]:
        """Returns the rows that link to `owner`. Only a page about the owner lists them all."""
        for result in await self.search(owner, label):
            found = [fact.subject for fact in await self.open(result) if fact[1:] == (label, owner)]
            if found and owner in result.title:
                return found
        return []

    async def search(self, subject: str, label: str) -> list[SearchResult]:
        results = read_results((await self.step(Action("web_search", {"query": f"{subject} {label}"}))).text)
        return sorted(results, key=lambda result: (subject not in result.title, label not in result.snippet))

    async def open(self, result: SearchResult) -> list[PageStatement]:
        if result.url not in self.opened:
            page = await self.step(Action("web_extractor", {"url": result.url}))
            self.learn(result.url, page.text)
        return self.opened[result.url]

    def learn(self, url: str, text: str) -> None:
        self.opened[url] = list(self.read(url, text))
        self.known |= {(fact.subject, fact.label): fact.value for fact in self.opened[url]}
