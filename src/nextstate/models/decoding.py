"""Writes many answers at once with a Hugging Face model.

A prompt's start is read only once, whichever request read it first. Text that seems to be a copy of earlier text is
drafted and checked in one pass. Neither changes which tokens are drawn, beyond rounding.
"""

import bisect
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from nextstate.core.errors import ModelError
from nextstate.models.memory import PendingTokens, Reader, SequenceCache

_TOKENS_IN_A_PASS = 512
_BYTES_REMEMBERED = 3 << 30
_DRAFT_FOR_MATCH = {16: 16, 8: 10, 4: 6, 2: 3, 1: 2}
_TOKENS_TO_DRAFT_FROM = 4096
# Up to about here, a pass on a CPU costs what it takes to fetch the weights, so a wrong draft is nearly free.
_FREE_TOKENS = 16
# The next turn of an episode repeats the last prompt but for its closing request.
_CLOSING_TOKENS = 64


@dataclass(eq=False)
class Job:
    prompt: list[int]
    limit: int
    temperature: float = 0
    seed: int = 0
    matcher: Any = None
    """llguidance's, to constrain the answer."""
    answer: list[int] = field(default_factory=list)
    """With its stop token, if it came to one."""
    cached: int = 0
    ending: Literal["whole", "cut off", "abandoned"] | ModelError | None = None
    memory: SequenceCache = field(default_factory=SequenceCache)

    def __post_init__(self) -> None:
        self._random = torch.Generator().manual_seed(self.seed)
        self._prompt_text = "".join(map(chr, self.prompt))

    @property
    def unread(self) -> list[int]:
        read = len(self.memory.tokens)
        return self.prompt[read:] + self.answer[max(read - len(self.prompt), 0) :]

    @property
    def text(self) -> str:
        """A token to a character, which `rfind` searches quickly."""
        return self._prompt_text + "".join(map(chr, self.answer))

    def draft(self, earlier: str, shortest_match: int) -> list[int]:
        """What followed the latest place that ends as the text does now, in it or else in `earlier`."""
        text = earlier + self.text
        for match, length in _DRAFT_FOR_MATCH.items():
            if match >= shortest_match and (at := text.rfind(text[-match:], 0, -1)) >= 0:
                return [*map(ord, text[at + match : at + match + min(length, self.limit - len(self.answer))])]
        return []

    def write(self, logits: Any, stops: Collection[int]) -> list[int]:
        """Draws one token, and returns it with any that the schema then forces."""
        if self.matcher:
            allowed = torch.frombuffer(bytearray(self.matcher.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        if self.temperature:
            fresh = [int(torch.multinomial((logits / self.temperature).softmax(-1), 1, generator=self._random))]
        else:
            fresh = [int(logits.argmax())]
        if self.matcher and fresh[0] not in stops:
            self.matcher.consume_token(fresh[0])
            fresh += self.matcher.compute_ff_tokens()
            if not self.matcher.consume_tokens(fresh[1:]) or self.matcher.is_error():
                self.ending = ModelError(f"Constrained decoding failed: {self.matcher.get_error()[:300]}")
                return fresh
        self.answer += fresh
        if fresh[0] in stops or (self.matcher and self.matcher.is_stopped()):
            self.ending = "whole"
        elif len(self.answer) >= self.limit:
            self.ending = "cut off"
        return fresh


def _shared(one: list[int], other: list[int]) -> int:
    return bisect.bisect(range(min(len(one), len(other))), False, key=lambda at: one[: at + 1] != other[: at + 1])


class Decoder:
    """What it remembers holds only until the model's weights change."""

    def __init__(self, model: Any, stops: Collection[int], width: int = 16) -> None:
        self._reader, self._stops, self._width = Reader(model), stops, width
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self._remembered: list[Job] = []
        self._answers = ""

    def run(self, jobs: Iterable[Job]) -> None:
        self.waiting.extend(jobs)
        while self.waiting or self.running:
            self.advance()

    def advance(self) -> list[Job]:
        """Makes one forward pass, and returns the jobs that have ended."""
        self._admit()
        going = sorted((job for job in self.running if not job.ending), key=lambda job: len(job.unread))
        drafts = [self._draft(job, len(going)) for job in going]
        readings = [self._reading(job, draft) for job, draft in zip(going, drafts, strict=True)]
        for job, draft, logits in zip(going, drafts, self._reader.read(readings) if going else (), strict=True):
            for at, row in enumerate(logits):
                if job.write(row, self._stops) != draft[at : at + 1] or job.ending:
                    del job.memory.tokens[len(job.memory.tokens) - len(draft) + at :]
                    break
        ended = [job for job in self.running if job.ending]
        self.running = [job for job in self.running if job not in ended]
        self._remember(ended)
        return ended

    def _draft(self, job: Job, company: int) -> list[int]:
        if not (self._reader.can_forget and job.answer) or len(job.unread) > _TOKENS_IN_A_PASS:
            return []
        return job.draft(self._answers, shortest_match=1 if company <= _FREE_TOKENS // 4 else 4)

    def _reading(self, job: Job, draft: list[int]) -> PendingTokens:
        if len(unread := job.unread) > _TOKENS_IN_A_PASS:
            return PendingTokens(job.memory, unread[:_TOKENS_IN_A_PASS], 0)
        return PendingTokens(job.memory, unread + draft, 1 + len(draft))

    def _admit(self) -> None:
        """A few at a time, so that those that follow can use what these have read."""
        unread = sum(len(job.unread) for job in self.running if not job.answer)
        while self.waiting and len(self.running) < self._width and unread < _TOKENS_IN_A_PASS:
            self.running.append(job := self.waiting.popleft())
            if self._reader.can_forget:
                self._recall(job)
            unread += len(job.unread)

    def _recall(self, job: Job) -> None:
        start, donor = job.prompt[:-1], None
        for other in [*self._remembered[::-1], *self.running[:-1]]:
            at, tokens = job.cached, other.memory.tokens
            may_share_more = at < len(start) and tokens[at : at + 1] == start[at : at + 1]
            if may_share_more and (length := _shared(start, tokens)) > at:
                donor, job.cached = other, length
        if donor is None:
            return
        if donor in self._remembered and job.cached >= len(donor.prompt) - _CLOSING_TOKENS:
            self._remembered.remove(donor)
            job.memory, donor.memory = SequenceCache(start[: job.cached], donor.memory.layers), SequenceCache()
        else:
            job.memory = donor.memory.copy(job.cached)

    def _remember(self, ended: list[Job]) -> None:
        self._remembered += ended
        for job in ended:
            self._answers = (
                self._answers[-_TOKENS_TO_DRAFT_FROM:] + job.text[-len(job.answer) - max(_DRAFT_FOR_MATCH) :]
            )
        while ended and (
            len(self._remembered) > 2 * self._width * self._reader.can_forget
            or sum(job.memory.size for job in self._remembered[:-1]) > _BYTES_REMEMBERED
        ):
            self._remembered.pop(0).memory = SequenceCache()
