"""Runs one step over many rows concurrently, in an order that suits a prefix cache, and saves each result."""

import asyncio
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from nextstate.core.errors import InputError, ModelError
from nextstate.core.parallel import ParallelMap, map_concurrently
from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.models.chat import Unusable

_FAILURES_IN_A_ROW = 10
_ROWS_FOR_A_WORKER = 256


@dataclass(frozen=True)
class BenchStep:
    name: str
    settings: dict[str, Json]
    """Everything that the results depend on. A file that was made with other settings is never added to."""
    work: Callable[[BenchRow], Awaitable[tuple[dict[str, Json], dict[str, Json]]]]
    """Returns the fields to add to the row, and the note to store under nextstate's key."""
    on_failure: Callable[[BenchRow, ModelError], dict[str, Json]]
    """Returns the fields for a row whose request failed. The next run tries that row again."""


@dataclass
class BenchBatch:
    step: BenchStep
    rows: Sequence[BenchRow]
    path: Path
    done: dict[str, BenchRow] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Loads the results that an earlier run saved, except those of a prediction that has changed since."""
        self._journal = Journal(self.path)
        rows_by_key = {row.key: row for row in self.rows}
        for entry in self._journal:
            note = BenchRow(entry).note(self.step.name)
            row = rows_by_key.get(note.get("key", ""))
            has_same_settings = note.get("settings") == self.step.settings
            if row is None or not has_same_settings:
                cause = "other rows" if has_same_settings else "results made with other settings"
                raise InputError(f"{self.path} holds {cause}. Choose another --output-dir, or move that file.")
            if "gen" not in row.data or entry.get("gen") == row.data["gen"]:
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
        """Runs the rows that were never tried, and then those that failed in an earlier run.

        If the endpoint is unusable, it sends nothing more, saves the answers that are on their way, and raises.
        """
        untried = [row for row in self.rows if row.key not in self.done]
        failed_before = [row for row in self.rows if self._has_failed(row)]
        try:
            await self._run_rows(untried, concurrency, report)
            await self._run_rows(failed_before, concurrency, report)
        except Unusable as error:
            saved = f"{len(self.rows) - len(self.pending)} of {len(self.rows)} rows are saved"
            raise Unusable(f"{error}\n{saved}. The same command goes on from there.") from None
        finally:
            self._save()

    def run_on_workers(self, parallel_map: ParallelMap, concurrency: int, report: Callable[[], None]) -> None:
        """Splits the pending rows among workers, each of which runs its part as a batch in a temporary file."""
        step = self.step  # `run_part` is pickled, so it must not refer to `self`.
        rows = [row for chain in _chains(self.pending) for row in chain]
        parts = [rows[start : start + _ROWS_FOR_A_WORKER] for start in range(0, len(rows), _ROWS_FOR_A_WORKER)]

        def run_part(part: Sequence[BenchRow]) -> Iterator[BenchRow]:
            with tempfile.TemporaryDirectory() as folder:
                batch = BenchBatch(step, part, Path(folder, "rows.jsonl"))
                try:
                    asyncio.run(batch.run(concurrency, lambda: None))
                finally:
                    yield from batch.results

        try:
            for result in parallel_map(run_part, parts):
                self._record(result)
                report()
        finally:
            self._save()

    def _record(self, result: BenchRow) -> None:
        self.done[result.note(self.step.name)["key"]] = result
        self._journal.append(result.data)

    async def _run_rows(self, rows: Sequence[BenchRow], concurrency: int, report: Callable[[], None]) -> None:
        # Failing requests are slow, so all those under way can end one after the other by chance.
        most_failures = concurrency + _FAILURES_IN_A_ROW
        failures_in_a_row = 0
        # These are raised only at the end. Raising at once would cancel requests that are already paid for.
        fatal_errors: list[ModelError] = []

        async def run_chain(chain: deque[BenchRow]) -> None:
            nonlocal failures_in_a_row
            while chain and not fatal_errors:
                row = chain.popleft()
                try:
                    fields, note = await self.step.work(row)
                    failures_in_a_row = 0
                except Unusable as error:
                    fatal_errors.append(error)
                    return
                except ModelError as error:
                    fields = self.step.on_failure(row, error)
                    note = {"error": str(error)}
                    if not self._has_failed(row):
                        failures_in_a_row += 1
                    if failures_in_a_row >= most_failures:
                        fatal_errors.append(error)
                note |= {"key": row.key, "settings": self.step.settings}
                self._record(row.with_result(self.step.name, note, **fields))
                report()

        chains = takewhile(lambda _: not fatal_errors, _chains_then_leftovers(_chains(rows)))
        await map_concurrently(run_chain, chains, concurrency)
        if fatal_errors:
            raise Unusable(str(fatal_errors[0]))


def _chains(rows: Sequence[BenchRow]) -> list[deque[BenchRow]]:
    """Groups the rows into one chain for each trajectory, in the order of their turns.

    Each prompt in a chain is a prefix of the next, and chains with the same system prompt are adjacent, so a
    server's prefix cache can reuse them.
    """
    chains: dict[str, deque[BenchRow]] = {}
    for row in sorted(rows, key=lambda row: (row.data.get("system_str") or "", row.position)):
        chains.setdefault(row.trajectory_key, deque()).append(row)
    return list(chains.values())


def _chains_then_leftovers(chains: Sequence[deque[BenchRow]]) -> Iterator[deque[BenchRow]]:
    """Yields each chain, and then single rows from the longest unfinished chain, so that no worker is left idle."""
    yield from chains
    while longest := max(chains, key=len, default=None):
        yield deque([longest.popleft()])
