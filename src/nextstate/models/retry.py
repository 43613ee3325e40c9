"""Waits out rate limits, for long runs in which nobody is waiting for the one answer."""

import asyncio
import itertools
import logging
import random
from dataclasses import dataclass, replace

from nextstate.models.chat import ChatModel, Completion, RateLimited, Request
from nextstate.models.loading import WorldModel

_log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60


@dataclass(frozen=True)
class _RetryingModel:
    chat: ChatModel

    @property
    def name(self) -> str:
        return self.chat.name

    async def context_length(self) -> int | None:
        return await self.chat.context_length()

    def count_tokens(self, text: str) -> int:
        return self.chat.count_tokens(text)

    async def complete(self, request: Request) -> Completion:
        pauses = (min(2**doublings, _LONGEST_PAUSE) for doublings in itertools.count())
        while True:
            try:
                return await self.chat.complete(request)
            except RateLimited as limit:
                seconds = next(pauses) if limit.seconds is None else limit.seconds
                _log.warning("Waiting %.0f s for a rate limit: %s", seconds, limit)
                # Spread out, so that the requests in flight do not all come back at once.
                await asyncio.sleep(seconds * random.uniform(1, 1.25))


def with_retries(model: WorldModel) -> WorldModel:
    """Returns the same model, except that a rate limit makes it wait and ask again for as long as it takes."""
    return replace(model, _chat=_RetryingModel(model.chat))
