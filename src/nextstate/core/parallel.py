"""Runs a function over many items and keeps their order: in this process, in others, on Ray Data or as tasks."""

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
_RESULTS_PER_ROW = 64
_MAX_RAY_TASKS = 10_000


class ParallelMap(Protocol):
    """Calls `work` on each item, and yields all that the calls yield, in the items' order."""

    def __call__(self, work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]: ...


def here(work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
    """A `ParallelMap` that does one item after another, in this process."""
    return itertools.chain.from_iterable(map(work, items))


def in_processes(work: Callable[[Item], Result], items: Iterable[Item], count: int | None = None) -> Iterator[Result]:
    """Yields the result for each item, from `count` worker processes (by default, one for each core).

    An error, Ctrl-C or the death of this process ends all workers at once.
    """
    earlier = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _exit_with_parent) as pool:
        try:
            # With `pool.map`, cancelled calls would make the pool print a traceback when its workers are killed.
            futures = [pool.submit(work, item) for item in items]
            for future in futures:
                yield future.result()
        except BrokenProcessPool:
            raise NextstateError("A worker was killed, perhaps for memory. The same command resumes.") from None
        finally:
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.kill()


def _exit_with_parent() -> None:
    def wait_and_exit(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_and_exit, args=[multiprocessing.parent_process()], daemon=True).start()


def on_ray(work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
    """A `ParallelMap` on Ray Data. A lost worker's item is done again, so `work` must be deterministic."""
    ray = _start_ray()

    def rows(batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        pending: list[Result | NextstateError] = []
        try:
            for result in here(work, [pickle.loads(item) for item in batch["item"]]):
                pending.append(result)
                if len(pending) == _RESULTS_PER_ROW:
                    yield {"results": [pickle.dumps(pending)]}
                    pending = []
        except NextstateError as error:
            pending.append(error)
        yield {"results": [pickle.dumps(pending)]}

    if not items:
        return
    pickled = [{"item": pickle.dumps(item)} for item in items]
    data = ray.data.from_items(pickled, override_num_blocks=min(len(pickled), _MAX_RAY_TASKS))
    for row in data.map_batches(rows, batch_size=None).iter_rows():
        for result in pickle.loads(row["results"]):
            if isinstance(result, NextstateError):
                raise result
            yield result


def _start_ray() -> Any:
    """Joins the cluster at RAY_ADDRESS, or else starts one that stays on this machine. Returns the module."""
    is_local = "RAY_ADDRESS" not in os.environ
    if is_local:
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"
        )
        # Ray would save a token of its own in the temporary home folder, where its workers do not look.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    try:
        import ray.data
    except ImportError as error:
        raise missing_extra("--ray", "ray", error) from error
    if not ray.is_initialized():
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        if is_local:
            real_home = {"env_vars": {"HOME": str(Path.home())}}
            with _home_with_cluster_config():
                ray.init(address="local", include_dashboard=False, runtime_env=real_home, **quiet)
        else:
            ray.init(**quiet)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


@contextlib.contextmanager
def _home_with_cluster_config() -> Iterator[None]:
    """Points HOME at a temporary folder that holds an empty cluster configuration.

    Without that file, Ray asks the cloud providers' metadata addresses where it runs, whatever its settings.
    """
    home = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, home, ignore_errors=True)  # Ray may read the file at any later time.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    os.environ["HOME"] = home
    try:
        yield
    finally:
        os.environ["HOME"] = real_home


async def map_concurrently(
    function: Callable[[Item], Awaitable[Result]], items: Iterable[Item], concurrency: int
) -> list[Result]:
    """Awaits `function` for each item, with at most `concurrency` under way. The results are in the items' order.

    An item is taken only when there is room for it. The first error cancels the other calls, and is raised.
    """
    waiting = enumerate(items)
    results: dict[int, Result] = {}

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
