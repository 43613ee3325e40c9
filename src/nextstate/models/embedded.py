"""A Hugging Face causal model run in this process, with decoding constrained by llguidance."""

import asyncio
import sys
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import llguidance
import llguidance.hf
import torch
import transformers

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json
from nextstate.models.adapters import load_with_update
from nextstate.models.chat import Completion, CutOff, Request, Unusable
from nextstate.models.decoding import Decoder, Engine, Job
from nextstate.models.precision import dtype_for_use


class EmbeddedModel:
    """Nothing is downloaded or loaded until a step needs the model. Requests in flight share its passes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._loading = threading.Lock()

    def _load(self, loader: Any, source: str | Path | None = None, **options: Any) -> Any:
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            return loader.from_pretrained(source or self.name, **options)
        except (OSError, ValueError) as error:
            raise Unusable(
                f'The model "{self.name}" cannot be loaded ({str(error).splitlines()[0]}). '
                "Give a Hub id or a folder, or add --base-url if it is served."
            ) from error

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer)
        if not tokenizer.chat_template:
            raise Unusable(f'"{self.name}" has no chat template. Use an instruction-tuned model.')
        return tokenizer

    @cached_property
    def _config(self) -> Any:
        return self._load(transformers.AutoConfig).get_text_config()

    @cached_property
    def _model(self) -> Any:
        def load_as(source: str | Path, dtype: Any) -> Any:
            return self._load(transformers.AutoModelForCausalLM, source, dtype=dtype)

        device = "cuda" if torch.cuda.is_available() else "cpu"
        dtype = dtype_for_use(self._config)
        return load_with_update(self.name, dtype, load_as).to(device).eval()

    @cached_property
    def _stops(self) -> set[int]:
        ends = self._model.generation_config.eos_token_id
        return {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    @cached_property
    def _engine(self) -> Engine:
        return Engine(Decoder(self._model, self._stops))

    @cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self.tokenizer, n_vocab=self._config.vocab_size)

    async def context_length(self) -> int | None:
        # The tokenizer is loaded now too, so that `count_tokens` does not block the event loop later.
        _, config = await asyncio.to_thread(lambda: (self.tokenizer, self._config))
        return getattr(config, "max_position_embeddings", None)

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    async def complete(self, request: Request) -> Completion:
        job, engine = await asyncio.to_thread(self._prepare, request)
        await engine.finish(job)
        answer = job.answer[:-1] if job.answer[-1] in self._stops else job.answer
        completion = Completion(
            text=self.tokenizer.decode(answer, skip_special_tokens=True, clean_up_tokenization_spaces=False),
            prompt_tokens=len(job.prompt),
            output_tokens=len(answer),
            cached_tokens=job.cached,
        )
        if job.ending == "cut off":
            advice = "Raise --max-tokens or use a larger model."
            raise CutOff(f"{self.name} was cut off at {job.limit} tokens. {advice}", completion)
        return completion

    def _prepare(self, request: Request) -> tuple[Job, Engine]:
        with self._loading:
            text = self.tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, tokenize=False)
            prompt = self.tokenizer.encode(text, add_special_tokens=False)
            free_tokens = getattr(self._config, "max_position_embeddings", 1 << 30) - len(prompt)
            if free_tokens <= 0:
                raise ContextOverflowError(f"A prompt of {len(prompt)} tokens does not fit {self.name}.")
            matcher = self._matcher(request.schema) if request.schema else None
            limit = min(free_tokens, request.max_tokens)
            job = Job(prompt, limit, request.temperature or 0, request.seed or 0, matcher)
            return job, self._engine

    async def sample(self, prompt: list[int], limit: int, temperature: float, seed: int) -> list[int]:
        with self._loading:
            engine = self._engine
        return await engine.sample(prompt, limit, temperature, seed)

    def _matcher(self, schema: Json) -> llguidance.LLMatcher:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(
            schema, overrides={"whitespace_flexible": False, "lenient": True}
        )
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ModelError(f"The reply's schema cannot be compiled: {matcher.get_error()[:300]}")
        return matcher
