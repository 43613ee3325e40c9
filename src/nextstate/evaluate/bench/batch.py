"""Takes rows through one step: concurrently, in an order that suits a prefix cache, and saving each as it ends."""

import asyncio
import itertools
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nextstate.core.errors import InputError, ModelError
from nextstate.core.parallel import ParallelMap
from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.models.chat import Unusable

_FAILURES_IN_A_ROW, _ROWS_FOR_A_WORKER = 10, 256


@dataclass(frozen=True)
class BenchStep:
    name: str
    settings: dict[str, Json]
    """What its results depend on. A file made with others is never added to."""
    work: Callable[[BenchRow], Awaitable[tuple[dict[str, Json], dict[str, Json]]]]
    """Gives the fields to add to the row, and our own note on them."""
    on_failure: Callable[[BenchRow, ModelError], dict[str, Json]]
    """The fields for a row whose request failed. A rerun tries it again."""


@dataclass
class BenchBatch:
    step: BenchStep
    rows: Sequence[BenchRow]
    path: Path
    done: dict[str, BenchRow] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Takes up what an earlier run saved."""
        self._journal, wanted = Journal(self.path), {row.key: row for row in self.rows}
        for entry in self._journal:
            note = BenchRow(entry).note(self.step.name)
            if note.get("settings") != self.step.settings or (row := wanted.get(note.get("key", ""))) is None:
                cause = (
                    "other rows" if note.get("settings") == self.step.settings else "results made with other settings"
                )
                raise InputError(f"{self.path} holds {cause}. Choose another --output-dir, or move that file.")
            if entry.get("gen") == row.data.get("gen", entry.get("gen")):
                self.done[row.key] = BenchRow(entry, row.place, row.repeat)
        self._save()

    @property
    def pending(self) -> list[BenchRow]:
        return [row for row in self.rows if row.key not in self.done or self._has_failed(row)]

    def _has_failed(self, row: BenchRow) -> bool:
        return row.key in self.done and "error" in self.done[row.key].note(self.step.name)

    @property
    def results(self) -> list[BenchRow]:
        return [self.done[row.key] for row in self.rows if row.key in self.done]

    @property
    def errors(self) -> list[str]:
        return [f"{row.place}: {error}" for row in self.results if (error := row.note(self.step.name).get("error"))]

    def _save(self) -> None:
        self._journal.rewrite(row.data for row in self.results)

    async def run(self, concurrency: int, report: Callable[[], None]) -> None:
        """Where the endpoint is of no use, it sends nothing more, saves the answers on their way, and raises."""
        untried = [row for row in self.rows if row.key not in self.done]
        failed_before = [row for row in self.rows if self._has_failed(row)]
        try:
            await self._take(untried, concurrency, report)
            await self._take(failed_before, concurrency, report)
        except Unusable as error:
            saved = f"{len(self.rows) - len(self.pending)} of {len(self.rows)} rows are saved"
            raise Unusable(f"{error}\n{saved}. The same command goes on from there.") from None
        finally:
            self._save()

    def run_spread(self, spread: ParallelMap, concurrency: int, report: Callable[[], None]) -> None:
        """Each worker runs a batch of its own."""
        step, rows = self.step, [row for chain in _chains(self.pending) for row in chain]

        def work(own: Sequence[BenchRow]) -> Iterator[BenchRow]:
            with tempfile.TemporaryDirectory() as folder:
                batch = BenchBatch(step, own, Path(folder, "rows.jsonl"))
                try:
                    asyncio.run(batch.run(concurrency, lambda: None))
                finally:
                    yield from batch.results

        try:
            for result in spread(
                work, [rows[at : at + _ROWS_FOR_A_WORKER] for at in range(0, len(rows), _ROWS_FOR_A_WORKER)]
            ):
                self.done[result.note(step.name)["key"]] = result
                self._journal.append(result.data)
                report()
        finally:
            self._save()

    async def _take(self, rows: Sequence[BenchRow], concurrency: int, report: Callable[[], None]) -> None:
        chains = _chains(rows)
        untaken, failures, fatal = iter(chains), 0, list[ModelError]()
        # Requests that fail are slow, so as many as are in flight can end together by chance.
        tolerance = concurrency + _FAILURES_IN_A_ROW

        async def work() -> None:
            nonlocal failures
            for row in itertools.takewhile(lambda _: not fatal, _share_of(untaken, chains)):
                try:
                    (fields, note), failures = await self.step.work(row), 0
                except Unusable as error:
                    fatal.append(error)
                    return
                except ModelError as error:
                    fields, note = self.step.on_failure(row, error), {"error": str(error)}
                    failures += not self._has_failed(row)
                    fatal.extend([error] * (failures >= tolerance))
                note |= {"key": row.key, "settings": self.step.settings}
                self.done[row.key] = result = row.plus(self.step.name, note, **fields)
                self._journal.append(result.data)
                report()

        await asyncio.gather(*(work() for _ in range(concurrency)))
        if fatal:
            raise Unusable(str(fatal[0]))


def _chains(rows: Sequence[BenchRow]) -> list[deque[BenchRow]]:
    """A trajectory's rows, each of whose prompts opens the next one's. Those of one system prompt stand together."""
    chains: dict[str, deque[BenchRow]] = {}
    for row in sorted(rows, key=lambda row: (row.data.get("system_str") or "", row.position)):
        chains.setdefault(row.trajectory_key, deque()).append(row)
    return list(chains.values())


def _share_of(untaken: Iterator[deque[BenchRow]], chains: Sequence[deque[BenchRow]]) -> Iterator[BenchRow]:
    """One worker's rows: whole chains while there are any, and then others' rows rather than none."""
    for chain in untaken:
        while chain:
            yield chain.popleft()
    while chain := max(chains, key=len, default=deque()):
        yield chain.popleft()
