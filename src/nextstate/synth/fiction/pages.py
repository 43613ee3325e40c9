"""Pages of several kinds, written from the database, with background and look-alike pages among them."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from nextstate.core.types import Json
from nextstate.domains.search.corpus import Page, PageStatement
from nextstate.synth.fiction.database import Column, Database, FictionTable, Row
from nextstate.synth.fiction.design import words
from nextstate.synth.fiction.rows import Inventor

_DATES = ["{0:%Y-%m-%d}", "{0.day} {0:%B %Y}", "{0:%B} {0.day}, {0.year}", "{0.day} {0:%b %Y}"]
_PHRASES_OF_A_KIND, _FILLERS = 3, 6
_WITH_A_STORY, _WITH_A_LOOK_ALIKE = 0.5, 0.15


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


class Voice:
    """The few phrases and spellings that one world uses."""

    def __init__(self, draw: random.Random) -> None:
        self._draw, self._date, self._grouping = draw, draw.choice(_DATES), draw.choice([",", ""])
        self.phrases = {
            kind: draw.sample(options, _FILLERS if kind == "fillers" else _PHRASES_OF_A_KIND)
            for kind, options in words("phrases").items()
        }

    def pick(self, kind: str) -> str:
        return str(self._draw.choice(self.phrases[kind]))

    def spelled(self, column: Column, value: Json) -> str:
        if column.kind == "date":
            return self._date.format(date.fromisoformat(value))
        return f"{value:{self._grouping}} {column.unit}".strip() if column.kind in ("count", "amount") else str(value)


class Press:
    def __init__(self, database: Database, style: str, inventor: Inventor, voice: Voice, draw: random.Random) -> None:
        self._database, self._inventor, self._voice, self._draw = database, inventor, voice, draw
        hosts, own = words("vocabulary")["styles"][style]["hosts"], inventor.word().lower()
        self._hosts = [f"{host}.{own if style == 'private' else inventor.word().lower()}.example" for host in hosts]
        self._urls: set[str] = set()

    def pages(self) -> list[Page]:
        """In no order, since the order breaks ties in the ranking."""
        kinds = (self._about_rows, self._registers, self._background)
        pages = [page for table in self._database.tables.values() for kind in kinds for page in kind(table)]
        return self._draw.sample(pages, len(pages))

    def _about_rows(self, table: FictionTable) -> Iterator[Page]:
        for row in table.rows:
            facts = self._facts(row, self._draw.sample(table.columns, len(table.columns)))
            apart = self._draw.randint(1, 2) if self._draw.random() < _WITH_A_STORY else 0
            yield self._profile(table, facts[apart:])
            if apart:
                yield self._page("story", table, facts[:apart], self._prose(table, facts[:apart]))
            if self._draw.random() < _WITH_A_LOOK_ALIKE:
                # It has no links, or the lists of the rows that it pointed to would be incomplete.
                other = self._inventor.row(table) | {"name": self._inventor.look_alike(row["name"], table)}
                yield self._profile(table, self._facts(other, table.attributes))

    def _facts(self, row: Row, columns: Sequence[Column]) -> list[PageStatement]:
        return [PageStatement(row["name"], one.label, self._voice.spelled(one, row[one.label])) for one in columns]

    def _profile(self, table: FictionTable, facts: Sequence[PageStatement]) -> Page:
        if self._draw.random() < 0.5:
            return self._page("profile", table, facts, self._prose(table, facts))
        form = self._voice.pick("fields")
        lines = [f"## {facts[0].subject}", *(form.format(**fact._asdict()) for fact in facts)]
        return self._page("profile", table, facts, "\n".join(lines) + f"\n\n{self._prose(table, ())}")

    def _prose(self, table: FictionTable, facts: Sequence[PageStatement]) -> str:
        sentences = [self._voice.pick("sentences").format(**fact._asdict()) for fact in facts]
        for filler in self._draw.sample(self._voice.phrases["fillers"], self._draw.randint(1, 2)):
            sentences.insert(self._draw.randint(0, len(sentences)), filler.format(**vars(table)))
        return " ".join(sentences)

    def _registers(self, table: FictionTable) -> Iterator[Page]:
        for link in table.links:
            members = defaultdict[str, list[PageStatement]](list)
            for row in table.rows:
                members[row[link.label]] += self._facts(row, [link])
            for owner, facts in members.items():
                heading = self._voice.pick("lists").format(label=link.label, value=owner)
                yield self._page("register", table, facts, "\n- ".join([heading, *(f.subject for f in facts)]), owner)

    def _background(self, table: FictionTable) -> Iterator[Page]:
        for column in table.columns:
            title = self._voice.pick("background").format(label=column.label, **vars(table))
            hint = f"General remarks on {table.plural} and the {column.label}, with no particular case."
            yield self._placed(title, f"{hint} {self._prose(table, ())}", hint, ())

    def _page(
        self, kind: str, table: FictionTable, facts: Sequence[PageStatement], body: str, subject: str = ""
    ) -> Page:
        subject, labels = subject or facts[0].subject, listed([*dict.fromkeys(f"the {fact.label}" for fact in facts)])
        labels = f"the {table.plural} that have it as their {facts[0].label}" if kind == "register" else labels
        title = self._voice.pick(kind).format(subject=subject, **vars(table))
        return self._placed(title, body, self._voice.pick("hints").format(subject=subject, labels=labels), facts)

    def _placed(self, title: str, body: str, hint: str, facts: Sequence[PageStatement]) -> Page:
        url = f"https://{self._draw.choice(self._hosts)}/" + re.sub(r"\W+", "-", title.lower()).strip("-")
        while url in self._urls:
            url += "-2"
        self._urls.add(url)
        day = self._inventor.day().replace(year=self._inventor.years.stop).isoformat()
        return Page(url=url, title=title, text=f"# {title}\n\n{body}", hint=hint, date=day, facts=list(facts))
