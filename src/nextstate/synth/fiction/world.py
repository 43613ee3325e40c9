"""Invents one world, and saves it with its database and its questions."""

import asyncio
import itertools
import random
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nextstate.agents.tables import table_f1
from nextstate.core.files import dump_yaml, replacing, write_text
from nextstate.core.scenario import Scenario, SolutionCall, Verifier
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import compact, digest, seeded
from nextstate.domains.search.actions import RESULT_STYLES, TOOLS
from nextstate.domains.search.corpus import Corpus, Page
from nextstate.domains.simple import SimpleSpec, action_space
from nextstate.sim.world import World
from nextstate.synth.fiction.authored import ROWS_AT_ONCE, FictionAuthor
from nextstate.synth.fiction.database import Database, FictionTable
from nextstate.synth.fiction.design import Premise, design, words
from nextstate.synth.fiction.pages import Press, Voice
from nextstate.synth.fiction.questions import KINDS, Examiner, SearchQuestion
from nextstate.synth.fiction.research import Research
from nextstate.synth.fiction.rows import Inventor
from nextstate.synth.writer import DataGenerator

_DRAWS_FOR_A_QUESTION, _PAGES_IN_FLIGHT = 30, 16


@dataclass
class Quiz:
    """A database, the pages that state its facts, and the questions whose answers were reached through them."""

    database: Database
    corpus: Corpus
    voice: Voice
    questions: list[tuple[SearchQuestion, list[SolutionCall]]] = field(default_factory=list)
    unreachable: int = 0

    async def ask(self, count: int, kinds: Sequence[str], draw: random.Random) -> None:
        examiner, seen = Examiner(self.database, self.voice, draw), set[str]()
        for kind in itertools.islice(itertools.cycle(kinds), 4 * count):
            if len(self.questions) >= count:
                break
            drawn = (examiner.ask(kind) for _ in range(_DRAWS_FOR_A_QUESTION))
            if question := next((one for one in drawn if one and one.sql not in seen), None):
                seen.add(question.sql)
                if solution := await self._solution(question):
                    self.questions.append((question, solution))
                else:
                    self.unreachable += 1

    async def _solution(self, question: SearchQuestion) -> list[SolutionCall] | None:
        calls = []

        async def step(action: Action) -> Observation:
            calls.append(SolutionCall(name=action.name, arguments=action.arguments))
            return self.corpus.answer(action) or Observation("")

        answer = await Research(step, lambda url, _: self.corpus.pages[url].facts).answer(question.query)
        return calls if table_f1(answer, question.answer).item_f1 == 1 else None

    def save(self, folder: Path, state: dict[str, Json], notes: str) -> dict[str, Json]:
        """`world.yaml` comes last, so a folder that has one is whole. Returns what is to be counted."""
        rows = []
        for number, (question, solution) in enumerate(self.questions):
            scenario = Scenario(task=question.text, verify=Verifier(table=question.answer), solution=solution)
            name = f"{number:03d}-{question.query.kind}"
            write_text(folder / "scenarios" / f"{name}.yaml", dump_yaml(scenario.portable()))
            rows.append((name, question.sql, compact(asdict(question.query))))
        with replacing(folder / "facts.sqlite") as draft, closing(sqlite3.connect(draft)) as file:
            self.database.connection.backup(file)
            file.execute("CREATE TABLE _questions (scenario TEXT, sql TEXT, plan TEXT)")
            file.executemany("INSERT INTO _questions VALUES (?, ?, ?)", rows)
            file.commit()
        spec = SimpleSpec(domain="search", notes=notes, tools=action_space((), TOOLS)[0], declared=True)
        World(spec, [], state).save(folder, is_private=False)
        return {
            "rows": sum(len(table.rows) for table in self.database.tables.values()),
            "pages": len(self.corpus.pages),
            "questions": len(self.questions),
            "unreachable": self.unreachable,
            "schemas": [self.database.schema],
            "schema_shapes": [self.database.shape],
            "wordings": [digest(self.voice.phrases)],
            "question_structures": sorted({question.query.structure for question, _ in self.questions}),
        }


@dataclass(frozen=True)
class Commission:
    premise: Premise
    styles: Sequence[str]
    rows: int | None
    questions: int
    on_demand: bool
    seed: int
    kinds: Sequence[str] = KINDS

    async def invent(self, number: int, folder: Path, writer: DataGenerator | None = None) -> dict[str, Json]:
        draw, style = seeded(self.seed, "world", number), self.styles[number % len(self.styles)]
        inventor, voice = Inventor(style, draw), Voice(draw)
        author = FictionAuthor(writer, self.premise, style, draw) if writer else None
        sized = design(
            await author.nouns() if author else self.premise, style, self.rows or draw.randint(300, 500), draw
        )
        for table, size in sized:
            await _fill(table, size, inventor, author)
        database = Database(_linked([table for table, _ in sized], draw))
        pages = Press(database, style, inventor, voice, draw).pages()
        if self.on_demand:
            pages = [page.model_copy(update={"text": ""}) if page.facts else page for page in pages]
        elif author:
            pages = await _written(pages, author)
        quiz = Quiz(database, Corpus(pages), voice)
        await quiz.ask(self.questions, self.kinds, draw)
        state = {"pages": [p.model_dump(mode="json", exclude_defaults=True) for p in pages], "styles": [*RESULT_STYLES]}
        brief = words("vocabulary")["styles"][style]["brief"]
        return quiz.save(folder, state, f"This world is fictional, {brief}. {self.premise.text}".strip())


async def _fill(table: FictionTable, size: int, inventor: Inventor, author: FictionAuthor | None) -> None:
    while (count := min(size - len(table.rows), ROWS_AT_ONCE)) > 0:
        written = await author.rows(table, count) if author else []
        table.rows.extend(written or (inventor.row(table) for _ in range(count)))


def _linked(tables: list[FictionTable], draw: random.Random) -> list[FictionTable]:
    owners = {table.noun: table.rows for table in tables}
    for row, link in ((row, link) for table in tables for row in table.rows for link in table.links):
        row[link.label] = draw.choice(owners[link.target])["name"]
    return tables


async def _written(pages: list[Page], author: FictionAuthor) -> list[Page]:
    slots = asyncio.Semaphore(_PAGES_IN_FLIGHT)

    async def write(page: Page) -> Page:
        async with slots:
            return await author.page(page)

    return await asyncio.gather(*map(write, pages))
