"""Generates many answers at once with a Hugging Face model.

A prefix that prompts share is processed only once. Text that seems to be a copy of earlier text is drafted and checked
in one pass (speculative decoding). Neither changes which tokens are drawn, beyond rounding.
"""

import asyncio
import bisect
from collections import deque
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from nextstate.core.errors import ModelError
from nextstate.models.kv_cache import PendingTokens, Reader, SequenceCache

_TOKENS_IN_A_PASS = 512
_CACHE_BYTES = 3 << 30
# How many tokens to draft when this many of the latest tokens match earlier text.
_DRAFT_FOR_MATCH = {16: 16, 8: 10, 4: 6, 2: 3, 1: 2}
_TOKENS_TO_DRAFT_FROM = 4096
# Up to about here, a pass on a CPU costs what it takes to fetch the weights, so a wrong draft is nearly free.
_FREE_TOKENS = 16
# The next turn of an episode repeats the last prompt but for its closing request.
_CLOSING_TOKENS = 64


@dataclass(eq=False)
class Job:
    """One answer to generate, and its progress."""

    prompt: list[int]
    limit: int
    temperature: float = 0
    seed: int = 0
    matcher: Any = None
    """An llguidance matcher that constrains the answer."""
    answer: list[int] = field(default_factory=list)
    """The tokens so far, including the stop token if there was one."""
    cached: int = 0
    """How many tokens of the prompt came from another job's cache."""
    ending: Literal["whole", "cut off", "abandoned"] | ModelError | None = None
    cache: SequenceCache = field(default_factory=SequenceCache)

    def __post_init__(self) -> None:
        self._random = torch.Generator().manual_seed(self.seed)
        self._prompt_text = "".join(map(chr, self.prompt))

    @property
    def unread(self) -> list[int]:
        """The tokens of the prompt and the answer that are not yet in the cache."""
        read = len(self.cache.tokens)
        return self.prompt[read:] + self.answer[max(read - len(self.prompt), 0) :]

    @property
    def text(self) -> str:
        """The prompt and the answer with one character for each token, which `rfind` searches quickly."""
        return self._prompt_text + "".join(map(chr, self.answer))

    def draft(self, earlier: str, shortest_match: int) -> list[int]:
        """Returns the tokens that followed the latest ones when those last occurred, here or in `earlier`."""
        text = earlier + self.text
        for match, length in _DRAFT_FOR_MATCH.items():
            if match >= shortest_match and (found := text.rfind(text[-match:], 0, -1)) >= 0:
                start = found + match
                return [*map(ord, text[start : start + min(length, self.limit - len(self.answer))])]
        return []

    def write(self, logits: Any, stops: Collection[int]) -> list[int]:
        """Draws one token, and returns it with any that the schema then forces."""
        if self.matcher:
            allowed = torch.frombuffer(bytearray(self.matcher.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        if self.temperature:
            tokens = [int(torch.multinomial((logits / self.temperature).softmax(-1), 1, generator=self._random))]
        else:
            tokens = [int(logits.argmax())]
        if self.matcher and tokens[0] not in stops:
            self.matcher.consume_token(tokens[0])
            tokens += self.matcher.compute_ff_tokens()
            if not self.matcher.consume_tokens(tokens[1:]) or self.matcher.is_error():
                self.ending = ModelError(f"Constrained decoding failed: {self.matcher.get_error()[:300]}")
                return tokens
        self.answer += tokens
        if tokens[0] in stops or (self.matcher and self.matcher.is_stopped()):
            self.ending = "whole"
        elif len(self.answer) >= self.limit:
            self.ending = "cut off"
        return tokens


def _common_prefix_length(first: list[int], second: list[int]) -> int:
    def differ_by(index: int) -> bool:
        return first[: index + 1] != second[: index + 1]

    return bisect.bisect(range(min(len(first), len(second))), False, key=differ_by)


class Decoder:
    """Runs up to `width` jobs in each forward pass. Its caches are valid only until the model's weights change."""

    def __init__(self, model: Any, stops: Collection[int], width: int = 16) -> None:
        self._reader = Reader(model)
        self._stops, self._width = stops, width
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self._finished: list[Job] = []
        self._answers = ""

    def run(self, jobs: Iterable[Job]) -> None:
        self.waiting.extend(jobs)
        while self.waiting or self.running:
            self.advance()

    def advance(self) -> list[Job]:
        """Makes one forward pass, and returns the jobs that have ended."""
        self._admit()
        active = sorted((job for job in self.running if not job.ending), key=lambda job: len(job.unread))
        if active:
            drafts = [self._draft(job, len(active)) for job in active]
            batch = [self._pending(job, draft) for job, draft in zip(active, drafts, strict=True)]
            for job, draft, logits in zip(active, drafts, self._reader.read(batch), strict=True):
                self._write(job, draft, logits)
        ended = [job for job in self.running if job.ending]
        if ended:
            self.running = [job for job in self.running if job not in ended]
            self._keep_caches(ended)
        return ended

    def _write(self, job: Job, draft: list[int], logits: Any) -> None:
        """Draws tokens for as long as they agree with the draft, and drops the rest of the draft from the cache."""
        for accepted, row in enumerate(logits):
            if job.write(row, self._stops) != draft[accepted : accepted + 1] or job.ending:
                del job.cache.tokens[len(job.cache.tokens) - len(draft) + accepted :]
                break

    def _draft(self, job: Job, batch_size: int) -> list[int]:
        if not (self._reader.can_truncate and job.answer) or len(job.unread) > _TOKENS_IN_A_PASS:
            return []
        return job.draft(self._answers, shortest_match=1 if batch_size <= _FREE_TOKENS // 4 else 4)

    def _pending(self, job: Job, draft: list[int]) -> PendingTokens:
        if len(unread := job.unread) > _TOKENS_IN_A_PASS:
            return PendingTokens(job.cache, unread[:_TOKENS_IN_A_PASS], 0)
        return PendingTokens(job.cache, unread + draft, 1 + len(draft))

    def _admit(self) -> None:
        """Starts waiting jobs a few at a time, so that later ones can reuse the prefixes that these have read."""
        unread = sum(len(job.unread) for job in self.running if not job.answer)
        while self.waiting and len(self.running) < self._width and unread < _TOKENS_IN_A_PASS:
            job = self.waiting.popleft()
            self.running.append(job)
            if self._reader.can_truncate:
                self._reuse_prefix(job)
            unread += len(job.unread)

    def _reuse_prefix(self, job: Job) -> None:
        """Gives a new job the cache of the job that shares the longest prefix with its prompt."""
        prefix = job.prompt[:-1]
        donor = None
        for other in [*self._finished[::-1], *self.running[:-1]]:
            best = job.cached
            tokens = other.cache.tokens
            may_share_more = best < len(prefix) and tokens[best : best + 1] == prefix[best : best + 1]
            if may_share_more and (length := _common_prefix_length(prefix, tokens)) > best:
                donor = other
                job.cached = length
        if donor is None:
            return
        if donor in self._finished and job.cached >= len(donor.prompt) - _CLOSING_TOKENS:
            # This is the next turn of the donor's episode, so the cache is taken over and not copied.
            self._finished.remove(donor)
            job.cache = SequenceCache(prefix[: job.cached], donor.cache.layers)
            donor.cache = SequenceCache()
        else:
            job.cache = donor.cache.copy(job.cached)

    def _keep_caches(self, ended: list[Job]) -> None:
        """Keeps these jobs' caches for reuse and their answers for drafts, and frees the oldest caches."""
        self._finished += ended
        for job in ended:
            answer_in_context = job.text[-len(job.answer) - max(_DRAFT_FOR_MATCH) :]
            self._answers = self._answers[-_TOKENS_TO_DRAFT_FROM:] + answer_in_context
        most = 2 * self._width if self._reader.can_truncate else 0
        while len(self._finished) > most or sum(job.cache.size for job in self._finished[:-1]) > _CACHE_BYTES:
            self._finished.pop(0).cache = SequenceCache()


class Engine:
    """Runs a decoder in a thread of its own, for any number of coroutines to share."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._worker = ThreadPoolExecutor(1)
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
                ended = decoder.running
                decoder.running = []
                for job in ended:
                    job.ending = ModelError(f"The model failed: {error}")
            for job in ended:
                self._endings.pop(job).set_result(None)
