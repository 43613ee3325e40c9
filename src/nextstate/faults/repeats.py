"""Tells a repeated write that did nothing, such as a guarded SQL update, from one that took effect again.

This is for the tools of a world's program. For the others, `world.yaml` says whether a repeat is harmless.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from nextstate.core.types import Json, Turn
from nextstate.core.values import canonical, failed
from nextstate.state.collection import MARKERS
from nextstate.state.records import Record, RecordTable

WrittenRows = dict[tuple[str, str], dict[str, Json]]
_NUMBER = re.compile(r"\w*\d\w*")


def written_rows(state: Mapping[str, Any]) -> WrittenRows | None:
    """Returns the rows that the episode has written, or None unless it knows all that it wrote."""
    store = next((value.state for value in state.values() if isinstance(value, RecordTable | Record)), None)
    if store is None:
        return None
    rows = {place: row for place, row in store.rows.items() if row.touched}
    for row in rows.values():
        if row.exists is not False and row.touched.union(row.stale) - MARKERS - row.known.keys():
            return None
    return {place: row.known for place, row in rows.items()}


@dataclass(frozen=True)
class Repeats:
    """The writes of an episode that changed a record.

    Only a repeat of one of these can be harmless. A write that changes no record, such as sending a message, has an
    effect that the state does not show.
    """

    replies: Mapping[str, str] = field(default_factory=dict)
    """The first reply to each call."""

    def after(self, turn: Turn, before: WrittenRows, after: WrittenRows | None) -> tuple[Self, bool]:
        """Returns the record with this write in it, and whether the write was a repeat that did nothing."""
        reply = turn.observation
        if after is None or failed(reply) or reply.source != "code":
            return self, False
        call = canonical([turn.action.name, turn.action.arguments])
        if before != after:
            return type(self)({call: reply.text, **self.replies}), False
        if call not in self.replies:
            return self, False
        # A new id or amount in the reply shows an effect that no table keeps. A count of zero does not.
        new_numbers = set(_NUMBER.findall(reply.text)) - set(_NUMBER.findall(self.replies[call]))
        return self, new_numbers <= {"0"}
