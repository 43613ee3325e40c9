"""One model on several servers. An episode stays on one of them, whose cache holds its prompt."""

import asyncio
import time
from collections.abc import Sequence

from nextstate.core.values import digest
from nextstate.models.chat import ChatModel, Completion, Request, Unusable

_COOLDOWN_SECONDS = 30


class ServerPool:
    def __init__(self, servers: Sequence[ChatModel]) -> None:
        self._servers = servers
        self.name = servers[0].name
        self._cooldown_ends = [0.0] * len(servers)
        self._context: int | None = None

    def count_tokens(self, text: str) -> int:
        return self._servers[0].count_tokens(text)

    async def context_length(self) -> int | None:
        if self._context is None:
            lengths = await asyncio.gather(*(server.context_length() for server in self._servers))
            self._context = min(filter(None, lengths), default=None)
        return self._context

    async def complete(self, request: Request) -> Completion:
        """Tries the servers in an order given by rendezvous hashing, so only a failed server's episodes move."""
        episode = request.episode or digest(request.messages[:2])
        now = time.monotonic()
        *preferred, last = sorted(
            range(len(self._servers)), key=lambda index: (self._cooldown_ends[index] > now, digest(episode, index))
        )
        for index in preferred:
            try:
                return await self._servers[index].complete(request)
            except Unusable:
                self._cooldown_ends[index] = time.monotonic() + _COOLDOWN_SECONDS
        return await self._servers[last].complete(request)
