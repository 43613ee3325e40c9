"""Has a model write a world's nouns, rows and pages. Seeded generators fill in wherever its answer is dropped."""

import random
from dataclasses import dataclass, replace
from datetime import date

from nextstate.core.nouns import plural_of, singular_of
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.domains.search.corpus import Page, fact_mismatch
from nextstate.models.asking import Rejected
from nextstate.synth.fiction.database import Column, FictionTable, Row
from nextstate.synth.fiction.design import SORTS, Noun, Premise, load_word_lists
from nextstate.synth.writer import DataGenerator

ROWS_AT_ONCE = 4
_NAME = {"type": "string", "pattern": "^[A-Z][a-z]{2,11}( [A-Z][a-z]{2,11}){0,2}$"}
_SCHEMAS = {
    "date": {"type": "string", "pattern": "^[12][0-9]{3}-[01][0-9]-[0-3][0-9]$"},
    "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3,4}$"},
    "person": _NAME,
}


@dataclass
class FictionAuthor:
    generator: DataGenerator
    premise: Premise
    style: str
    draw: random.Random

    def __post_init__(self) -> None:
        style = load_word_lists("vocabulary")["styles"][self.style]
        self._years = style["years"]
        self._names: set[str] = set()
        self._preamble = f"You are inventing a fictional world, {style['brief']}. {self.premise.text}".strip()
        self._seed = self.draw.getrandbits(30)

    async def nouns(self) -> Premise:
        noun_schema = closed_object(
            noun={"type": "string", "pattern": "^[a-z]{3,14}( [a-z]{3,14})?$"}, sort={"enum": SORTS}
        )
        schema = closed_object(kinds={"type": "array", "items": noun_schema, "minItems": 3, "maxItems": 4})

        def check(answer: Json) -> Premise:
            nouns = [Noun(noun["noun"], noun["sort"]) for noun in answer["kinds"]]
            if len({plural_of(noun.singular) for noun in nouns}) < len(nouns):
                raise Rejected("a noun is repeated")
            if plural := [noun.singular for noun in nouns if singular_of(noun.singular) != noun.singular]:
                raise Rejected(f'"{plural[0]}" is not in the singular')
            return replace(self.premise, nouns=nouns)

        prompt = f"{self._preamble}\nName kinds of thing that its records list, as singular nouns, the largest first."
        return await self.generator.ask("nouns", prompt, schema, check, self._seed) or self.premise

    async def rows(self, table: FictionTable, count: int) -> list[Row]:
        """Returns new rows without their links, or none if the model's answer is dropped."""
        row_schema = closed_object(name=_NAME, **{column.label: self._schema_of(column) for column in table.attributes})
        schema = closed_object(rows={"type": "array", "items": row_schema, "minItems": count, "maxItems": count})
        self._names.update(row["name"] for row in table.rows)
        used = ", ".join(row["name"] for row in table.rows[-30:])
        prompt = f"{self._preamble}\nInvent {count} {table.plural}, each with a made-up name of its own."
        if used:
            prompt += f" These names are taken: {used}."

        def check(answer: Json) -> list[Row]:
            rows: list[Row] = answer["rows"]
            names = [row["name"] for row in rows]
            if repeated := [name for name in names if name in self._names or names.count(name) > 1]:
                raise Rejected(f"the name {repeated[0]} is used twice")
            for row in rows:
                for column in table.attributes:
                    if column.kind == "date" and not self._is_in_period(day := row[column.label]):
                        raise Rejected(f"{day} is not a day from {self._years[0]} to {self._years[1] - 1}")
            self._names.update(names)
            return rows

        return await self.generator.ask("rows", prompt, schema, check, self._seed + 2 * len(table.rows)) or []

    def _is_in_period(self, day: str) -> bool:
        try:
            return date.fromisoformat(day).year in range(*self._years)
        except ValueError:
            return False

    def _schema_of(self, column: Column) -> Json:
        if column.kind == "year":
            return {"type": "integer", "minimum": self._years[0], "maximum": self._years[1] - 1}
        if column.is_ordered:
            return {"type": "integer", "minimum": column.low, "maximum": column.high}
        return _SCHEMAS.get(column.kind) or {"enum": list(column.options)}

    async def page(self, page: Page) -> Page:
        if not page.facts:
            return page

        def check(answer: Json) -> Page:
            text = f"# {page.title}\n\n{answer['text'].strip()}"
            if reason := fact_mismatch(text, page):
                raise Rejected(reason)
            return page.model_copy(update={"text": text})

        facts = "\n".join(map(str, page.facts))
        prompt = (
            f'{self._preamble}\nWrite the short text of a web page titled "{page.title}". State each of these facts, '
            f"with its names and values unchanged, and add no other name or number:\n{facts}"
        )
        schema = closed_object(text={"type": "string", "maxLength": 200 + 2 * len(facts)})
        return await self.generator.ask("pages", prompt, schema, check, self._seed) or page
