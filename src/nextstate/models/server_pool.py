"""One model on several servers. An episode stays on one of them, whose cache holds its prompt."""

import asyncio
import time
from collections.abc import Sequence

from nextstate.core.values import digest
from nextstate.models.chat import ChatModel, Completion, Request, Unusable

_SECONDS_OF_REST = 30


class ServerPool:
    def __init__(self, servers: Sequence[ChatModel]) -> None:
        self._servers, self.name = servers, servers[0].name
        self._resting_until = [0.0] * len(servers)
        self._context: int | None = None

    def count_tokens(self, text: str) -> int:
        return self._servers[0].count_tokens(text)

    async def context_length(self) -> int | None:
        if self._context is None:
            lengths = await asyncio.gather(*(server.context_length() for server in self._servers))
            self._context = min(filter(None, lengths), default=None)
        return self._context

    async def complete(self, request: Request) -> Completion:
        """By rendezvous hashing: when a server fails, only its own episodes move."""
        episode, now = request.episode or digest(request.messages[:2]), time.monotonic()
        *first, last = sorted(
            range(len(self._servers)), key=lambda at: (self._resting_until[at] > now, digest(episode, at))
        )
        for at in first:
            try:
                return await self._servers[at].complete(request)
            except Unusable:
                self._resting_until[at] = time.monotonic() + _SECONDS_OF_REST
        return await self._servers[last].complete(request)
