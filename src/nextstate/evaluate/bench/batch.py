"""Takes rows through one step: concurrently, in an order that suits a prefix cache, and saving each as it ends."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nextstate.core.errors import InputError, ModelError
from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.evaluate.bench.rows import Row
from nextstate.models.chat import Unusable

_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Step:
    name: str
    settings: dict[str, Json]
    """What its results depend on. A file made with others is never added to."""
    work: Callable[[Row], Awaitable[tuple[dict[str, Json], dict[str, Json]]]]
    """Gives the fields to add to the row, and our own note on them."""
    on_failure: Callable[[Row, ModelError], dict[str, Json]]
    """The fields for a row whose request failed. A rerun tries it again."""


@dataclass
class Batch:
    step: Step
    rows: Sequence[Row]
    path: Path
    done: dict[str, Row] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Takes up what an earlier run saved."""
        self._journal, wanted = Journal(self.path), {row.key: row for row in self.rows}
        for entry in self._journal:
            note = Row(entry).note(self.step.name)
            if note.get("settings") != self.step.settings or (row := wanted.get(note.get("key", ""))) is None:
                cause = (
                    "other rows" if note.get("settings") == self.step.settings else "results made with other settings"
                )
                raise InputError(f"{self.path} holds {cause}. Choose another --output-dir, or move that file.")
            if "error" not in note and entry.get("gen") == row.data.get("gen", entry.get("gen")):
                self.done[row.key] = Row(entry, row.place, row.repeat)
        self._save()

    @property
    def results(self) -> list[Row]:
        return [self.done[row.key] for row in self.rows if row.key in self.done]

    @property
    def errors(self) -> list[str]:
        return [f"{row.place}: {error}" for row in self.results if (error := row.note(self.step.name).get("error"))]

    def _save(self) -> None:
        self._journal.rewrite(row.data for row in self.results)

    async def run(self, concurrency: int, report: Callable[[], None]) -> None:
        """Where the endpoint is of no use, it sends nothing more, saves the answers on their way, and raises."""
        chains = _chains([row for row in self.rows if row.key not in self.done])
        untaken, failures = iter(chains), 0
        fatal: ModelError | None = None

        async def work() -> None:
            nonlocal failures, fatal
            for row in _share_of(untaken, chains):
                if fatal:
                    return
                try:
                    (fields, note), failures = await self.step.work(row), 0
                except ModelError as error:
                    failures += 1
                    if isinstance(error, Unusable) or failures >= _FAILURES_IN_A_ROW:
                        fatal = fatal or error
                        return
                    fields, note = self.step.on_failure(row, error), {"error": str(error)}
                note |= {"key": row.key, "settings": self.step.settings}
                self.done[row.key] = result = row.plus(self.step.name, note, **fields)
                self._journal.append(result.data)
                report()

        await asyncio.gather(*(work() for _ in range(concurrency)))
        if fatal:
            saved = f"{len(self.done) - len(self.errors)} of {len(self.rows)} rows are saved"
            raise Unusable(f"{fatal}\n{saved}. The same command goes on from there.")
        self._save()


def _chains(rows: Sequence[Row]) -> list[deque[Row]]:
    """A trajectory's rows, each of whose prompts opens the next one's. Those of one system prompt stand together."""
    chains: dict[str, deque[Row]] = {}
    for row in sorted(rows, key=lambda row: (row.data.get("system_str") or "", row.position)):
        chains.setdefault(row.trajectory_key, deque()).append(row)
    return list(chains.values())


def _share_of(untaken: Iterator[deque[Row]], chains: Sequence[deque[Row]]) -> Iterator[Row]:
    """One worker's rows: whole chains while there are any, and then others' rows rather than none."""
    for chain in untaken:
        while chain:
            yield chain.popleft()
    while chain := max(chains, key=len, default=deque()):
        yield chain.popleft()
