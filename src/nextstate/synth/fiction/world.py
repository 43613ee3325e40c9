"""Invents one world, and saves it with its database and its questions."""

import itertools
import random
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nextstate.agents.tables import table_f1
from nextstate.core.files import dump_yaml, replacing, write_text
from nextstate.core.parallel import map_concurrently
from nextstate.core.scenario import Scenario, SolutionCall, Verifier
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import compact, digest, seeded
from nextstate.domains.search.actions import RESULT_STYLES, TOOLS
from nextstate.domains.search.corpus import Corpus
from nextstate.domains.simple import SimpleSpec, action_space
from nextstate.sim.world import World
from nextstate.synth.fiction.authored import ROWS_AT_ONCE, FictionAuthor
from nextstate.synth.fiction.database import Database, FictionTable
from nextstate.synth.fiction.design import Premise, design, load_word_lists
from nextstate.synth.fiction.generators import ValueGenerator
from nextstate.synth.fiction.pages import PageWriter, Phrasing
from nextstate.synth.fiction.questions import KINDS, QuestionWriter, SearchQuestion
from nextstate.synth.fiction.research import ReferenceSearcher
from nextstate.synth.writer import DataGenerator

_DRAWS_FOR_A_QUESTION = 30
_CONCURRENT_PAGES = 16


@dataclass
class QuestionSet:
    """A database, the pages that state its facts, and the questions whose answers were reached through them."""

    database: Database
    corpus: Corpus
    phrasing: Phrasing
    questions: list[tuple[SearchQuestion, list[SolutionCall]]] = field(default_factory=list)
    unreachable: int = 0

    async def ask(self, count: int, kinds: Sequence[str], draw: random.Random) -> None:
        """Adds up to `count` questions, of each kind in turn, keeping those that the search tools can answer."""
        question_writer = QuestionWriter(self.database, self.phrasing, draw)
        seen: set[str] = set()
        for kind in itertools.islice(itertools.cycle(kinds), 4 * count):
            if len(self.questions) >= count:
                break
            drawn = (question_writer.ask(kind) for _ in range(_DRAWS_FOR_A_QUESTION))
            if question := next((question for question in drawn if question and question.sql not in seen), None):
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

        answer = await ReferenceSearcher(step, lambda url, _: self.corpus.pages[url].facts).answer(question.query)
        return calls if table_f1(answer, question.answer).item_f1 == 1 else None

    def save(self, folder: Path, state: dict[str, Json], notes: str) -> dict[str, Json]:
        """Writes the world and returns its counts. `world.yaml` is written last, so a folder with one is complete."""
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
            "wordings": [digest(self.phrasing.phrases)],
            "question_structures": sorted({question.query.structure for question, _ in self.questions}),
        }


@dataclass(frozen=True)
class Commission:
    """The settings that a batch of invented worlds shares. A resumed run is recognised by a hash of its `repr`."""

    premise: Premise
    styles: Sequence[str]
    rows: int | None
    questions: int
    on_demand: bool
    seed: int
    kinds: Sequence[str] = KINDS

    async def invent(self, number: int, folder: Path, generator: DataGenerator | None = None) -> dict[str, Json]:
        draw = seeded(self.seed, "world", number)
        style = self.styles[number % len(self.styles)]
        values = ValueGenerator(style, draw)
        phrasing = Phrasing(draw)
        author = FictionAuthor(generator, self.premise, style, draw) if generator else None
        premise = await author.nouns() if author else self.premise
        sized = design(premise, style, self.rows or draw.randint(300, 500), draw)
        for table, size in sized:
            await _fill(table, size, values, author)
        tables = [table for table, _ in sized]
        _draw_links(tables, draw)
        database = Database(tables)
        pages = PageWriter(database, style, values, phrasing, draw).pages()
        if self.on_demand:
            pages = [page.model_copy(update={"text": ""}) if page.facts else page for page in pages]
        elif author:
            pages = await map_concurrently(author.page, pages, _CONCURRENT_PAGES)
        question_set = QuestionSet(database, Corpus(pages), phrasing)
        await question_set.ask(self.questions, self.kinds, draw)
        state = {
            "pages": [page.model_dump(mode="json", exclude_defaults=True) for page in pages],
            "styles": [*RESULT_STYLES],
        }
        brief = load_word_lists("vocabulary")["styles"][style]["brief"]
        return question_set.save(folder, state, f"This world is fictional, {brief}. {self.premise.text}".strip())


async def _fill(table: FictionTable, size: int, values: ValueGenerator, author: FictionAuthor | None) -> None:
    while (count := min(size - len(table.rows), ROWS_AT_ONCE)) > 0:
        written = await author.rows(table, count) if author else []
        table.rows.extend(written or (values.row(table) for _ in range(count)))


def _draw_links(tables: list[FictionTable], draw: random.Random) -> None:
    """Points each row's links at random rows of their target tables."""
    rows_of = {table.noun: table.rows for table in tables}
    for table in tables:
        for row in table.rows:
            for link in table.links:
                row[link.label] = draw.choice(rows_of[link.target])["name"]
