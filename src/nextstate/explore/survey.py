"""Reads each record that a system starts with, since a world cannot work out what no reply has shown."""

from collections.abc import Awaitable, Callable, Container, Sequence

from nextstate.core.values import canonical
from nextstate.explore.profiles import Profile
from nextstate.explore.records import Call, Record, Records
from nextstate.explore.replies import Reply


def call_key(name: str, arguments: object) -> str:
    return canonical([name, arguments])


class Survey:
    """Every read is tried on the first record of a sort. The other records get only the reads that showed most."""

    def __init__(
        self,
        records: Records,
        reads: Sequence[Profile],
        call_for: Callable[[Profile, Record], Call | None],
        make: Callable[[Call], Awaitable[Reply | None]],
    ) -> None:
        """`call_for` returns None if the read cannot be about that record."""
        self._records = records
        self._reads = reads
        self._call_for = call_for
        self._make = make
        self._leading_on: dict[tuple[str, bool], list[Profile]] = {}
        """For each sort of record, the reads that showed further records."""
        self._first_to_work: dict[tuple[str, bool], Profile] = {}

    async def run(self, most_calls: int, recorded: Container[str]) -> None:
        """`recorded` has the `call_key` of each read whose reply at the start is known already."""
        surveyed: set[Record] = set()
        calls = 0
        while waiting := [record for record in self._known() if record not in surveyed]:
            record = waiting[0]
            surveyed.add(record)
            sort = record.kind, "." in str(record.key)  # A file and a folder may be listed alike.
            is_first = sort not in self._first_to_work
            leading_on = self._leading_on.setdefault(sort, [])
            for read in self._reads if is_first else list(leading_on) or [self._first_to_work[sort]]:
                call = self._call_for(read, record)
                if call is None:
                    continue
                if not (is_first or leading_on) and call_key(read.name, call.arguments) in recorded:
                    continue
                if calls == most_calls:
                    return
                calls += 1
                known_before = len(self._known())
                reply = await self._make(call)
                if is_first and reply and not reply.is_refusal:
                    self._first_to_work.setdefault(sort, read)
                    if len(self._known()) > known_before:
                        leading_on.append(read)

    def _known(self) -> list[Record]:
        return [record for kind in list(self._records.by_kind) for record in self._records.alive(kind)]
