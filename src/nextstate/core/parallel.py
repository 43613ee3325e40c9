"""Runs a function over many items, here, in other processes or on Ray Data, with the same results in the same order."""

import asyncio
import atexit
import contextlib
import itertools
import logging
import multiprocessing
import os
import pickle
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from nextstate.core.errors import NextstateError, missing_extra

Item = TypeVar("Item")
Result = TypeVar("Result")
_RESULTS_IN_A_ROW, _MOST_TASKS = 64, 10_000


class ParallelMap(Protocol):
    def __call__(self, work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]: ...


def here(work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
    return itertools.chain.from_iterable(map(work, items))


def in_processes(work: Callable[[Item], Result], items: Iterable[Item], count: int | None = None) -> Iterator[Result]:
    """By default, one for each core. An error or Ctrl-C ends them all at once, and so does this process's death."""
    earlier = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            # Not `map`, whose cancelled calls make the pool print a traceback when its workers are killed.
            yield from (call.result() for call in [pool.submit(work, item) for item in items])
        except BrokenProcessPool:
            raise NextstateError("A worker was killed, perhaps for memory. The same command resumes.") from None
        finally:
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.kill()


def _follow_parent() -> None:
    def end_with(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=[multiprocessing.parent_process()], daemon=True).start()


def on_ray(work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
    """A lost worker's item is done again, so `work` must give the same results each time."""
    ray = _started()

    def rows(batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        some: list[Result | NextstateError] = []
        try:
            for result in here(work, [*map(pickle.loads, batch["item"])]):
                some.append(result)
                if len(some) == _RESULTS_IN_A_ROW:
                    yield {"results": [pickle.dumps(some)]}
                    some = []
        except NextstateError as error:
            some.append(error)
        yield {"results": [pickle.dumps(some)]}

    given = [{"item": pickle.dumps(item)} for item in items]
    data = ray.data.from_items(given, override_num_blocks=min(len(given), _MOST_TASKS) or None)
    for row in data.map_batches(rows, batch_size=None).iter_rows() if given else ():
        for result in pickle.loads(row["results"]):
            if isinstance(result, NextstateError):
                raise result
            yield result


def _started() -> Any:
    """Joins the cluster at RAY_ADDRESS, or else starts one that stays on this machine."""
    is_local = "RAY_ADDRESS" not in os.environ
    if is_local:
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"
        )
        # Ray would keep the token that it makes in a home folder, and its workers have another.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    try:
        import ray.data
    except ImportError as error:
        raise missing_extra("--ray", "ray", error) from error
    if not ray.is_initialized():
        own = {"address": "local", "include_dashboard": False, "runtime_env": {"env_vars": {"HOME": str(Path.home())}}}
        with _home_of_a_known_cluster() if is_local else contextlib.nullcontext():
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **(own if is_local else {}))
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


@contextlib.contextmanager
def _home_of_a_known_cluster() -> Iterator[None]:
    """Without this file, Ray asks the cloud providers' metadata addresses where it runs, whatever its settings."""
    home = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, home, ignore_errors=True)  # Ray may look at any time.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    usual, os.environ["HOME"] = str(Path.home()), home
    try:
        yield
    finally:
        os.environ["HOME"] = usual


async def map_concurrently(
    function: Callable[[Item], Awaitable[Result]], items: Iterable[Item], concurrency: int
) -> list[Result]:
    """Awaits `function` for each item, with at most `concurrency` under way. The results are in the items' order.

    An item is taken only when there is room for it. The first error cancels the other calls, and is raised.
    """
    waiting, results = enumerate(items), dict[int, Result]()

    async def work() -> None:
        for position, item in waiting:
            results[position] = await function(item)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return [results[position] for position in range(len(results))]
