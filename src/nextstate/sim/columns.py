"""The columns of an export that no reply shows. Programs see them, and prompts, briefs and reports do not."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nextstate.core.patterns import matches_any_name
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import canonical, leaves, parse_or_text
from nextstate.domains.mcp.spec import McpSpec
from nextstate.state.exports import best_collection, unique_columns
from nextstate.state.rows import as_tables, plain_name

_WORD = re.compile(r"[^\W_]+")
_MOST_CALLS = 20_000
_MOST_ROWS = 500
Calls = Mapping[str, list[set[str]]]
"""For each word, the words of the calls that have it in their arguments or their reply."""


def hidden_columns(spec: McpSpec, state: Mapping[str, Json], recordings: Iterable[Trajectory]) -> dict[str, set[str]]:
    """Returns the hidden columns of each table. A column in `shown_columns` of `world.yaml` is never hidden."""
    hidden = {}
    calls = None
    for table, rows in as_tables(state).items():
        collection = spec.collections.get(best_collection(table, rows, spec.collections) or "")
        learned = {plain_name(field) for field in (*collection.key, *collection.fields)} if collection else set()
        candidates = []
        for column in dict.fromkeys(column for row in rows for column in row):
            if not column:
                continue
            is_learned = plain_name(column) in learned or plain_name(column.partition(".")[0]) in learned
            if not is_learned and not matches_any_name(f"{table}.{column}", spec.shown_columns):
                candidates.append(column)
        if candidates:
            if calls is None:
                calls = _calls_by_word(recordings)
            hidden[table] = set(candidates) - _seen_in_calls(candidates, rows, calls)
    return {table: columns for table, columns in hidden.items() if columns}


def without_columns(state: Mapping[str, Json], columns: Mapping[str, set[str]]) -> dict[str, Json]:
    """Drops these columns. Each table keeps its form: a list of records, records by their keys, or one record."""

    def stripped(part: Json, dropped: set[str]) -> Json:
        if isinstance(part, list):
            return [{name: value for name, value in row.items() if name not in dropped} for row in part]
        if all(isinstance(row, dict) for row in part.values()):
            return dict(zip(part, stripped(list(part.values()), dropped), strict=True))
        return stripped([part], dropped)[0]

    return {name: stripped(part, columns[name]) if name in columns else part for name, part in state.items()}


def _words(value: Json) -> set[str]:
    words: set[str] = set()
    for leaf in leaves(value):
        if leaf is None:
            continue
        text = leaf if isinstance(leaf, str) else canonical(leaf)
        if isinstance(number := parse_or_text(text), float):
            text = canonical(number)  # So that "5.50" and 5.5 have the same words.
        words.update(word.casefold() for word in _WORD.findall(text))
    return words


def _calls_by_word(recordings: Iterable[Trajectory]) -> Calls:
    calls = defaultdict(list)
    turns = (turn for run in recordings for turn in run.turns)
    for turn in itertools.islice(turns, _MOST_CALLS):
        reply = turn.observation
        words = _words([turn.action.arguments, parse_or_text(reply.text), reply.structured])
        for word in words:
            calls[word].append(words)
    return calls


def _calls_with(words: set[str], calls: Calls) -> list[set[str]]:
    rarest = min((calls.get(word, []) for word in words), key=len, default=[])
    return [call for call in rarest if words <= call]


def _seen_in_calls(columns: Sequence[str], rows: Sequence[dict[str, Json]], calls: Calls) -> set[str]:
    """Returns the columns whose values appear in a call with their row's key, for most rows that calls mention."""
    key = next(unique_columns(rows), None) if len(rows) > 1 else None
    verdicts: dict[str, list[bool]] = defaultdict(list)
    mentioned = 0
    for row in rows:
        key_words = _words(row.get(key)) if key is not None else set()
        if key is not None and not _calls_with(key_words, calls):
            continue
        for column in columns:
            if words := _words(row.get(column)):
                verdicts[column].append(bool(_calls_with(key_words | words, calls)))
        mentioned += 1
        if mentioned == _MOST_ROWS:
            break
    return {column for column, seen in verdicts.items() if 2 * sum(seen) > len(seen)}
