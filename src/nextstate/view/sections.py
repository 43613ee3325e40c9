"""What reports are made of. Its texts are plain, so that personal data can be replaced before they are drawn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup


class Cell(NamedTuple):
    text: str
    link: str = ""
    bar: Markup = Markup()
    more: str = ""
    """Details in a fixed-width font, which are folded."""


class Code(NamedTuple):
    title: str
    text: str
    is_folded: bool = False


class Section(NamedTuple):
    title: str
    note: str = ""
    headings: Sequence[str] = ()
    """With none, each row is a name and its value."""
    rows: Sequence[Sequence[Cell]] = ()
    code: Sequence[Code] = ()
    charts: Sequence[Markup] = ()

    def rewritten(self, change: Callable[[str], str]) -> "Section":
        rows = [[cell._replace(text=change(cell.text), more=change(cell.more)) for cell in row] for row in self.rows]
        code = [part._replace(text=change(part.text)) for part in self.code]
        headings = [change(heading) for heading in self.headings]
        return Section(change(self.title), change(self.note), headings, rows, code, self.charts)


class Links:
    """The addresses of the served pages. A saved report has others."""

    def episodes(self, **filters: str) -> str:
        return f"/episodes?{urlencode(filters, errors='replace')}"

    def episode(self, number: int, turn: int = 0) -> str:
        return f"/episodes/{number}#turn-{turn}" if turn else f"/episodes/{number}"

    def tool(self, name: str) -> str:
        return f"/tool?{urlencode({'name': name}, errors='replace')}"

    def table(self, name: str) -> str:
        return f"/table?{urlencode({'name': name}, errors='replace')}"


def fraction(count: int, total: int, links: Links | None = None, **filters: str) -> Cell:
    """Returns "3 of 40", which leads to those that it counts if there are any."""
    if not total:
        return Cell("-")
    return Cell(f"{count:,} of {total:,}", links.episodes(**filters) if links and count else "")


def facts(title: str, values: dict[str, object], note: str = "") -> Section:
    """Returns a section of names and values, without those that are empty."""
    rows = [[Cell(name), Cell(str(value))] for name, value in values.items() if value]
    return Section(title, note, rows=rows)
