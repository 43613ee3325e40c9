"""Pages of several kinds, written from the database, with background and look-alike pages among them."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from nextstate.core.types import Json
from nextstate.domains.search.corpus import Page, PageStatement
from nextstate.synth.fiction.database import Column, Database, FictionTable, Row
from nextstate.synth.fiction.design import load_word_lists
from nextstate.synth.fiction.generators import ValueGenerator

_DATES = ["{0:%Y-%m-%d}", "{0.day} {0:%B %Y}", "{0:%B} {0.day}, {0.year}", "{0.day} {0:%b %Y}"]
_PHRASES_PER_KIND = 3
_FILLERS = 6
_STORY_SHARE = 0.5
_LOOK_ALIKE_SHARE = 0.15


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


class Phrasing:
    """The few phrases and spellings that one world uses."""

    def __init__(self, draw: random.Random) -> None:
        self._draw = draw
        self._date = draw.choice(_DATES)
        self._grouping = draw.choice([",", ""])
        self.phrases = {
            kind: draw.sample(options, _FILLERS if kind == "fillers" else _PHRASES_PER_KIND)
            for kind, options in load_word_lists("phrases").items()
        }

    def pick(self, kind: str) -> str:
        return str(self._draw.choice(self.phrases[kind]))

    def spelled(self, column: Column, value: Json) -> str:
        if column.kind == "date":
            return self._date.format(date.fromisoformat(value))
        return f"{value:{self._grouping}} {column.unit}".strip() if column.kind in ("count", "amount") else str(value)


class PageWriter:
    def __init__(
        self, database: Database, style: str, values: ValueGenerator, phrasing: Phrasing, draw: random.Random
    ) -> None:
        self._database, self._values, self._phrasing, self._draw = database, values, phrasing, draw
        self._hosts = []
        organisation = values.word().lower()
        for host in load_word_lists("vocabulary")["styles"][style]["hosts"]:
            domain = organisation if style == "private" else values.word().lower()
            self._hosts.append(f"{host}.{domain}.example")
        self._urls: set[str] = set()

    def pages(self) -> list[Page]:
        """Returns all the pages, shuffled, since their order breaks ties in the search ranking."""
        pages: list[Page] = []
        for table in self._database.tables.values():
            pages += self._row_pages(table)
            pages += self._registers(table)
            pages += self._background(table)
        return self._draw.sample(pages, len(pages))

    def _row_pages(self, table: FictionTable) -> Iterator[Page]:
        """Yields a profile of each row. Some rows also get a story with a few of their facts, or a look-alike."""
        for row in table.rows:
            facts = self._facts(row, self._draw.sample(table.columns, len(table.columns)))
            story_facts = self._draw.randint(1, 2) if self._draw.random() < _STORY_SHARE else 0
            yield self._profile(table, facts[story_facts:])
            if story_facts:
                yield self._page("story", table, facts[:story_facts], self._prose(table, facts[:story_facts]))
            if self._draw.random() < _LOOK_ALIKE_SHARE:
                # It has no links, or the lists of the rows that it pointed to would be incomplete.
                other = self._values.row(table) | {"name": self._values.look_alike(row["name"], table)}
                yield self._profile(table, self._facts(other, table.attributes))

    def _facts(self, row: Row, columns: Sequence[Column]) -> list[PageStatement]:
        return [
            PageStatement(row["name"], column.label, self._phrasing.spelled(column, row[column.label]))
            for column in columns
        ]

    def _profile(self, table: FictionTable, facts: Sequence[PageStatement]) -> Page:
        if self._draw.random() < 0.5:
            return self._page("profile", table, facts, self._prose(table, facts))
        form = self._phrasing.pick("fields")
        lines = [f"## {facts[0].subject}", *(form.format(**fact._asdict()) for fact in facts)]
        return self._page("profile", table, facts, "\n".join(lines) + f"\n\n{self._prose(table, ())}")

    def _prose(self, table: FictionTable, facts: Sequence[PageStatement]) -> str:
        sentences = [self._phrasing.pick("sentences").format(**fact._asdict()) for fact in facts]
        for filler in self._draw.sample(self._phrasing.phrases["fillers"], self._draw.randint(1, 2)):
            sentences.insert(self._draw.randint(0, len(sentences)), filler.format(**vars(table)))
        return " ".join(sentences)

    def _registers(self, table: FictionTable) -> Iterator[Page]:
        """Yields, for each row that this table links to, a page that lists the rows which link to it."""
        for link in table.links:
            members: defaultdict[str, list[PageStatement]] = defaultdict(list)
            for row in table.rows:
                members[row[link.label]] += self._facts(row, [link])
            for owner, facts in members.items():
                heading = self._phrasing.pick("lists").format(label=link.label, value=owner)
                yield self._page(
                    "register", table, facts, "\n- ".join([heading, *(fact.subject for fact in facts)]), owner
                )

    def _background(self, table: FictionTable) -> Iterator[Page]:
        for column in table.columns:
            title = self._phrasing.pick("background").format(label=column.label, **vars(table))
            hint = f"General remarks on {table.plural} and the {column.label}, with no particular case."
            yield self._page_with_url(title, f"{hint} {self._prose(table, ())}", hint, ())

    def _page(
        self, kind: str, table: FictionTable, facts: Sequence[PageStatement], body: str, subject: str = ""
    ) -> Page:
        subject = subject or facts[0].subject
        if kind == "register":
            labels = f"the {table.plural} that have it as their {facts[0].label}"
        else:
            labels = listed(list(dict.fromkeys(f"the {fact.label}" for fact in facts)))
        title = self._phrasing.pick(kind).format(subject=subject, **vars(table))
        return self._page_with_url(
            title, body, self._phrasing.pick("hints").format(subject=subject, labels=labels), facts
        )

    def _page_with_url(self, title: str, body: str, hint: str, facts: Sequence[PageStatement]) -> Page:
        url = f"https://{self._draw.choice(self._hosts)}/" + re.sub(r"\W+", "-", title.lower()).strip("-")
        while url in self._urls:
            url += "-2"
        self._urls.add(url)
        day = self._values.day().replace(year=self._values.years.stop).isoformat()
        return Page(url=url, title=title, text=f"# {title}\n\n{body}", hint=hint, date=day, facts=list(facts))
