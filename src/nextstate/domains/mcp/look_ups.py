"""The tables of an episode as sources, in which the model may look records up."""

import itertools
import re

from nextstate.domains.mcp.grounding import MOST_ROWS, describe_record
from nextstate.state.conditions import Condition, comparisons_in, paths_named, select, without_comparisons
from nextstate.state.records import Record, RecordTable
from nextstate.state.value_index import IndexedTable

_QUERIES = "A query is a key, words, or conditions such as field=value and field>5. An empty one gives all."


def describe_source(table: IndexedTable) -> str | None:
    """Returns None for a table of which a model may see nothing."""
    fields = ", ".join(dict.fromkeys(path.field for path in table.paths))
    if not fields:
        return None
    records = RecordTable(table.state, table.name)
    exported = table.state.untouched_export(table.name)
    count = sum(1 for _ in records.known()) if exported is None else len(exported)
    extent = "rows" if records.is_complete() or not table.definition.key else "known rows, and perhaps others,"
    return f"{count} {extent} with {fields}. {_QUERIES}"


def look_up(table: IndexedTable, query: str) -> list[str]:
    """Returns the record with this key if there is one, and otherwise those that meet the conditions and words."""
    state, name = table.state, table.name
    key = query.strip()
    if key and (row := state.row(name, key)).exists:
        return [describe_record(f"In {name}", Record(state, name, key, row))]
    conditions = []
    for comparison in comparisons_in(query):
        paths = paths_named(comparison.name, table.paths)
        if not paths:
            return [f'{name} has no field "{comparison.name}".']
        conditions.append(Condition(paths[0], comparison.relation, [comparison.value]))
    words = re.findall(r"""[^\s,;&'"]+""", without_comparisons(query).casefold())
    if conditions:
        words = [word for word in words if word != "and"]
    matches = (record for record in select(state, name, conditions, words) if record.disclosed())
    records = list(itertools.islice(matches, MOST_ROWS + 1))
    records.sort(key=lambda record: not all(condition.holds(record.row) for condition in conditions))
    lines = [describe_record(f"In {name}", record) for record in records[:MOST_ROWS]]
    if len(records) > MOST_ROWS:
        lines.append(f"More than {MOST_ROWS} rows match. The rest are left out.")
    return lines
