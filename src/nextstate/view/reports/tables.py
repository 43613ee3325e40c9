"""A world's tables, as an episode finds them at its start. Columns that no reply shows are left out."""

from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.nouns import counted
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.core.values import compact
from nextstate.domains.base import Episode
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.programs.sql import DATABASE
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import RecordTable
from nextstate.view.library import Library
from nextstate.view.sections import Cell, Links, Section


class Table(NamedTuple):
    name: str
    key: str
    origin: str
    columns: list[str]
    records: list[dict[str, Json]]
    hidden_columns: int


def tables_of(world: World) -> dict[str, Table]:
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(world.index.facts), invent=False))
    if not isinstance(tracker, ToolTracker):
        return {}
    tables = {}
    for name, collection in tracker.state.collections.items():
        if name == DATABASE:
            continue
        table = RecordTable(tracker.state, name)
        records = []
        every_field: set[str] = set()
        for record in table.known():
            records.append(record.disclosed())
            every_field.update(record.last_seen())
        origin = "the snapshot" if name in tracker.state.export else "the recordings"
        if collection.key and not table.is_complete():
            origin += ", which may lack some"
        shown = dict.fromkeys(column for record in records for column in record)
        columns = list(shown or collection.fields.keys())
        hidden = len(every_field - shown.keys())
        tables[name] = Table(name, ", ".join(collection.key), origin, columns, records, hidden)
    return tables


def overview(library: Library, links: Links) -> Iterator[Section]:
    assert library.world
    rows = []
    for name, table in tables_of(library.world).items():
        count = Cell(f"{len(table.records):,}")
        rows.append([Cell(name, links.table(name)), count, Cell(table.origin), Cell(", ".join(table.columns))])
    if rows:
        yield Section("Tables", "As an episode finds them at its start.", ["table", "records", "from", "columns"], rows)


def records_section(table: Table, records: list[dict[str, Json]], remark: str = "") -> Section:
    """Shows these of the table's records."""
    note = f"{counted(len(table.records), 'record')}, from {table.origin}."
    if table.key:
        note += f" The key is {table.key}."
    if table.hidden_columns:
        note += (
            f" This leaves out {counted(table.hidden_columns, 'column')} that no reply shows."
            " To see one, list it under `shown_columns` in world.yaml."
        )
    rows = [[Cell(_as_text(record, column)) for column in table.columns] for record in records]
    return Section("", f"{note} {remark}", table.columns, rows)


def _as_text(record: dict[str, Json], column: str) -> str:
    if column not in record:
        return "-"
    value = record[column]
    return value if isinstance(value, str) else compact(value)
