"""A decoder in a thread of its own, for any number of coroutines to share."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor

from nextstate.core.errors import ModelError
from nextstate.models.decoding import Decoder, Job


class Engine:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._worker = decoder, ThreadPoolExecutor(1)
        self._endings: dict[Job, Future[None]] = {}

    async def finish(self, job: Job) -> Job:
        ended = self._endings[job] = Future[None]()
        ended.set_running_or_notify_cancel()
        self._decoder.waiting.append(job)
        self._worker.submit(self._work)
        try:
            await asyncio.wrap_future(ended)
        finally:
            job.ending = job.ending or "abandoned"
        if isinstance(job.ending, ModelError):
            raise job.ending
        return job

    async def sample(self, prompt: list[int], limit: int, temperature: float, seed: int) -> list[int]:
        return (await self.finish(Job(prompt, limit, temperature, seed))).answer

    def _work(self) -> None:
        decoder = self._decoder
        while decoder.waiting or decoder.running:
            try:
                ended = decoder.advance()
            except Exception as error:
                # Memory ran out, most likely. Nobody would hear of an error that was raised in this thread.
                ended, decoder.running = decoder.running, []
                for job in ended:
                    job.ending = ModelError(f"The model failed: {error}")
            for job in ended:
                self._endings.pop(job).set_result(None)
