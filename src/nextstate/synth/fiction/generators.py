"""Names and values that exist nowhere else, from seeded generators."""

import random
import string
from datetime import date

from nextstate.core.types import Json
from nextstate.synth.fiction.database import Column, FictionTable, Row
from nextstate.synth.fiction.design import load_word_lists


class ValueGenerator:
    """Draws names and values from syllables that are chosen for each world. It never uses a word twice."""

    def __init__(self, style: str, draw: random.Random) -> None:
        sounds = load_word_lists("vocabulary")["sounds"]
        self._draw = draw
        self._used: set[str] = set()
        self._onsets = draw.sample(sounds["onsets"], 14)
        self._vowels = draw.sample(sounds["vowels"], 7)
        self._endings = draw.sample(sounds["codas"], 6)
        if style in ("realistic", "long-tail"):
            self._endings += sounds["english"]
        self._first_names = [self.word() for _ in range(40)]
        self.years = range(*load_word_lists("vocabulary")["styles"][style]["years"])

    def word(self, start: str = "") -> str:
        while True:
            count = self._draw.choice([2, 2, 3])
            if start:
                count -= 1
            syllables = (self._draw.choice(self._onsets) + self._draw.choice(self._vowels) for _ in range(count))
            word: str = (start + "".join(syllables) + self._draw.choice(self._endings)).capitalize()
            if word not in self._used:
                self._used.add(word)
                return word

    def person(self) -> str:
        return f"{self._draw.choice(self._first_names)} {self.word()}"

    def name(self, table: FictionTable) -> str:
        if table.sort == "person":
            return self.person()
        return f"{self.word()} {table.noun.split()[-1].title()}" if len(table.columns) % 2 else self.word()

    def look_alike(self, name: str, table: FictionTable) -> str:
        """Returns a name that shares a word with `name`, so that a search for one finds the other."""
        first, *rest = name.split()
        return f"{self.word(first[:3])} {rest[-1] if table.sort == 'person' and rest else first}"

    def row(self, table: FictionTable) -> Row:
        """Returns a new row without its links."""
        return {"name": self.name(table)} | {column.label: self._value(column) for column in table.attributes}

    def day(self) -> date:
        return date(self._draw.choice(self.years), self._draw.randint(1, 12), self._draw.randint(1, 28))

    def _value(self, column: Column) -> Json:
        draw = self._draw
        match column.kind:
            case "year":
                return draw.choice(self.years)
            case "date":
                return self.day().isoformat()
            case "count":
                return draw.randint(column.low, column.high)
            case "amount":
                return round(draw.uniform(column.low, column.high), 1)
            case "code":
                return f"{''.join(draw.choices(string.ascii_uppercase, k=2))}-{draw.randint(100, 9999)}"
            case "category":
                return draw.choice(column.options)
        return self.person()
