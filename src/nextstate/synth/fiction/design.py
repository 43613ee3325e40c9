"""Which tables a world has, from its premise and its style."""

import functools
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from nextstate.core.files import parse_yaml, read_text
from nextstate.core.nouns import plural_of, singular_of
from nextstate.core.types import Json
from nextstate.synth.fiction.database import Column, FictionTable

SORTS = ("person", "place", "group", "thing", "work", "event")
_PLURAL = re.compile(r"\b[a-z]{3,}[^\Wsui\d]s\b")
_FIELD = re.compile(r"^[-* ]*\**([A-Za-z][a-z ]{2,24}?)\**: *\**(.+)$", re.M)
_NOT_NOUNS = re.compile(
    r"(alway|perhap|sometime|toward|beside|wherea|serie|specie|other|their|thank|year|take|make|give|come|goe|doe|keep"
    r"|need|want|seem|include|contain|show|hold|sell|build|track|manage|run|live|work|use|own|move|operate|provide)s"
)
_VALUE_PATTERNS = {
    "date": r"\d{4}-\d\d-\d\d|\d+ [A-Z][a-z]+ \d{4}",
    "year": r"(1[6-9]|2[01])\d\d",
    "amount": r"\D?\d+\.\d+\D*",
}
_VALUE_PATTERNS |= {"count": r"\D?[\d,]+( \D*)?", "code": r"[A-Z]+-?\d\S*", "person": r"[A-Z][a-z]+ [A-Z][a-z]+"}


@functools.cache
def load_word_lists(name: str) -> Json:
    """Loads the YAML file of word lists with this name, from beside this module."""
    path = Path(__file__).with_name(f"{name}.yaml")
    return parse_yaml(read_text(path), path)


class Noun(NamedTuple):
    singular: str
    sort: str


@dataclass(frozen=True)
class Premise:
    text: str = ""
    nouns: Sequence[Noun] = ()
    attributes: Sequence[Column] = ()


def read_premise(text: str, documents: Sequence[str]) -> Premise:
    """Takes tables from English plurals, and columns from the documents' `Label: value` lines. No value is copied."""
    # The premise's plurals outrank the documents'.
    counts = Counter(_plurals_in(text) * 1000 + _plurals_in("\n".join(documents)))
    singulars = dict.fromkeys(singular_of(word) for word, _ in counts.most_common(12) if not _NOT_NOUNS.fullmatch(word))
    nouns = [Noun(word, "person" if re.search(r"\w{3}(er|or|ist|ian)$", word) else "thing") for word in singulars][:6]
    fields = {}
    for document in documents:
        for label, value in _FIELD.findall(document.replace("\r", "\n")):
            fields[" ".join(label.lower().split())] = value.strip()
    columns = []
    for label, value in fields.items():
        if kind := next((kind for kind, pattern in _VALUE_PATTERNS.items() if re.fullmatch(pattern, value)), None):
            digit_count = len(re.sub(r"\..*|\D", "", value))
            columns.append(_column(label, [kind, 1, 10 ** min(digit_count, 9)]))
    about = f"It is about {', '.join(plural_of(noun.singular) for noun in nouns)}." if nouns else ""
    return Premise(text or about, nouns, columns[:20])


def _plurals_in(text: str) -> list[str]:
    # A capital inside a sentence marks a name, which is left out.
    return _PLURAL.findall(re.sub(r"(?<=[\w,] )[A-Z]\w+", "", text).lower())


def _column(label: str, entry: Sequence[Json]) -> Column:
    kind, *rest = entry
    return Column(label, kind, options=rest) if kind == "category" else Column(label, kind, *rest)


def design(premise: Premise, style: str, rows: int, draw: random.Random) -> list[tuple[FictionTable, int]]:
    """Returns empty tables, each with its number of rows. Every table but the first links to an earlier one."""
    tables: list[FictionTable] = []
    depths: list[int] = []
    weights: list[float] = []
    taken_labels = {"name"}
    for noun in _nouns(premise, style, draw):
        parents = _parents(depths, draw)
        links = [_link(tables[parent], noun, taken_labels, draw) for parent in parents]
        columns = [*_attributes(noun, premise, taken_labels, draw), *links]
        tables.append(FictionTable(noun.singular, plural_of(noun.singular), noun.sort, columns))
        depths.append(depths[parents[0]] + 1 if parents else 0)
        weights.append(weights[parents[0]] * draw.uniform(2.5, 5) if parents else 1)
    sizes = [max(round(rows * weight / sum(weights)), 2) for weight in weights]
    sizes[sizes.index(max(sizes))] += rows - sum(sizes)
    return list(zip(tables, sizes, strict=True))


def _nouns(premise: Premise, style: str, draw: random.Random) -> list[Noun]:
    """Draws a noun for each table: up to four from the premise, and at least one from the style."""
    of_style = [Noun(noun, sort) for sort in SORTS for noun in load_word_lists("vocabulary")["styles"][style][sort]]
    nouns = [*premise.nouns[:2], *draw.sample(premise.nouns[2:], min(len(premise.nouns[2:]), 2))]
    spare = [noun for noun in draw.sample(of_style, 12) if all(noun.singular != other.singular for other in nouns)]
    return nouns + spare[: max(draw.randint(3, 6) - len(nouns), 1)]


def _parents(depths: Sequence[int], draw: random.Random) -> list[int]:
    """Draws the positions of up to two earlier tables for the next table to link to."""
    options = [position for position, depth in enumerate(depths) if depth < 2]
    parents = []
    if options:
        parents.append(draw.choice(options[-2:]))
    if others := [position for position in options if position not in parents]:
        parents.append(draw.choice(others))
    return parents[: draw.choice([1, 1, 2])]


def _attributes(noun: Noun, premise: Premise, taken: set[str], draw: random.Random) -> list[Column]:
    usual = [_column(*entry) for entry in load_word_lists("vocabulary")["attributes"][noun.sort].items()]
    options = [*draw.sample(premise.attributes, min(len(premise.attributes), 3)), *draw.sample(usual, len(usual))]
    fresh = list({column.label: column for column in options if column.label not in taken}.values())
    # Where tables of one sort have used up their words, the noun tells the columns apart.
    prefixed = [replace(column, label=f"{noun.singular} {column.label}") for column in usual]
    columns = [*fresh, *prefixed][: draw.randint(3, 6)]
    taken.update(column.label for column in columns)
    return columns


def _link(target: FictionTable, noun: Noun, taken: set[str], draw: random.Random) -> Column:
    forms = load_word_lists("vocabulary")["links"][target.sort]
    labels = [
        *(f"{form} {target.noun}" for form in draw.sample(forms, len(forms))),
        f"{noun.singular} {target.noun}",
    ]
    label = next(label for label in labels if label not in taken)
    taken.add(label)
    return Column(label, "link", target=target.noun)
