"""Waits out rate limits, for long runs in which nobody is waiting for the one answer."""

import asyncio
import logging
import random
from dataclasses import dataclass, replace

from nextstate.models.chat import ChatModel, Completion, RateLimited, Request, Unusable
from nextstate.models.loading import WorldModel

_log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60
_MOST_PAUSES = 30
_LONGEST_TOTAL_WAIT = 1800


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
        pauses = 0
        waited = 0.0
        while True:
            try:
                return await self.chat.complete(request)
            except RateLimited as limit:
                seconds = min(2**pauses, _LONGEST_PAUSE) if limit.seconds is None else limit.seconds
                pauses += 1
                waited += seconds
                if pauses > _MOST_PAUSES or waited > _LONGEST_TOTAL_WAIT:
                    raise Unusable(f"A rate limit does not clear. Try again later. {limit}") from None
                _log.warning("Waiting %.0f s for a rate limit: %s", seconds, limit)
                # Spread out, so that the requests in flight do not all come back at once.
                await asyncio.sleep(seconds * random.uniform(1, 1.25))


def with_retries(model: WorldModel) -> WorldModel:
    """Returns the same model, except that a rate limit makes it wait and ask again for up to half an hour."""
    return replace(model, _chat=_RetryingModel(model.chat))
