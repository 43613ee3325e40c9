"""A Hugging Face causal model run in this process, with decoding constrained by llguidance."""

import asyncio
import sys
import threading
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import torch
import transformers

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json
from nextstate.models.chat import Completion, CutOff, Request, Unusable

# The prompt is read in blocks at fixed offsets, and only whole blocks are reused. The arithmetic is
# then the same with a warm cache as with a cold one, which is what lets a seeded run repeat exactly.
_BLOCK = 128


class EmbeddedModel:
    """Nothing is downloaded or loaded until a step needs the model."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._cache: Any = None
        self._cached_prompt: list[int] = []

    def _load(self, loader: Any, **options: Any) -> Any:
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            return loader.from_pretrained(self.name, **options)
        except (OSError, ValueError) as error:
            raise Unusable(
                f'The model "{self.name}" cannot be loaded ({str(error).splitlines()[0]}). '
                "Give a Hub id or a folder, or add --base-url if it is served."
            ) from error

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer)
        if not tokenizer.chat_template:
            raise Unusable(f'"{self.name}" has no chat template. Use an instruction-tuned model.')
        return tokenizer

    @cached_property
    def _config(self) -> Any:
        return self._load(transformers.AutoConfig).get_text_config()

    @cached_property
    def _model(self) -> Any:
        device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
        return self._load(transformers.AutoModelForCausalLM, dtype=dtype).to(device).eval()

    @cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=self._config.vocab_size)

    async def context_length(self) -> int | None:
        config = await asyncio.to_thread(lambda: self._tokenizer and self._config)
        return getattr(config, "max_position_embeddings", None)

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    async def complete(self, request: Request) -> Completion:
        abandoned = threading.Event()
        try:
            return await asyncio.to_thread(self._complete, request, abandoned)
        finally:
            abandoned.set()

    def _complete(self, request: Request, abandoned: threading.Event) -> Completion:
        with self._lock, torch.inference_mode():
            text = self._tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, tokenize=False)
            prompt = self._tokenizer.encode(text, add_special_tokens=False)
            room = getattr(self._config, "max_position_embeddings", 1 << 30) - len(prompt)
            if room <= 0:
                raise ContextOverflowError(f"A prompt of {len(prompt)} tokens does not fit {self.name}.")
            reused = self._rewind_to(prompt)
            for start in range(reused, len(prompt), _BLOCK):
                logits = self._read(prompt[start : start + _BLOCK], abandoned)
            self._cached_prompt = prompt
            answer, is_whole = self._generate(logits, request, min(room, request.max_tokens), abandoned)
            completion = Completion(
                text=self._tokenizer.decode(answer, skip_special_tokens=True, clean_up_tokenization_spaces=False),
                prompt_tokens=len(prompt),
                output_tokens=len(answer),
                cached_tokens=reused,
            )
            if not is_whole:
                advice = "Raise --max-tokens or use a larger model."
                raise CutOff(f"{self.name} was cut off at {min(room, request.max_tokens)} tokens. {advice}", completion)
            return completion

    def _rewind_to(self, prompt: list[int]) -> int:
        """Keep the cached blocks that `prompt` starts with, and return how many tokens they hold."""
        pairs = zip(prompt[:-1], self._cached_prompt, strict=False)
        shared = next((at for at, (new, old) in enumerate(pairs) if new != old), None)
        shared = min(len(prompt) - 1, len(self._cached_prompt)) if shared is None else shared
        reused = shared - shared % _BLOCK
        self._cached_prompt = []
        # Sliding-window and recurrent layers forget, so they cannot be rewound.
        if reused and all(type(layer) is transformers.DynamicLayer for layer in self._cache.layers):
            self._cache.crop(reused - self._cache.get_seq_length())
            return reused
        self._cache = None
        return 0

    def _read(self, tokens: list[int], abandoned: threading.Event) -> Any:
        if abandoned.is_set():
            raise ModelError("The request was cancelled.")
        inputs = torch.tensor([tokens], device=self._model.device)
        output = self._model(inputs, cache=self._cache, use_cache=True, logits_to_keep=1)
        self._cache = output.cache
        return output.logits[0, -1].float().cpu()

    def _generate(
        self, logits: Any, request: Request, limit: int, abandoned: threading.Event
    ) -> tuple[list[int], bool]:
        matcher = self._matcher(request.schema) if request.schema else None
        random = torch.Generator().manual_seed(request.seed or 0)
        ends = self._model.generation_config.eos_token_id
        stops = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        answer: list[int] = []
        while len(answer) < limit:
            if matcher:
                allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
                logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
            if request.temperature:
                token = int(torch.multinomial((logits / request.temperature).softmax(-1), 1, generator=random))
            else:
                token = int(logits.argmax())
            if token in stops:
                return answer, True
            fresh = [token]
            if matcher:
                matcher.consume_token(token)
                # Tokens that the schema forces are read in one pass instead of being generated.
                fresh += matcher.compute_ff_tokens()
                if not matcher.consume_tokens(fresh[1:]) or matcher.is_error():
                    raise ModelError(f"Constrained decoding failed: {matcher.get_error()[:300]}")
                if matcher.is_stopped():
                    return answer + fresh, True
            answer += fresh
            logits = self._read(fresh, abandoned)
        return answer, False

    def _matcher(self, schema: Json) -> llguidance.LLMatcher:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(
            schema, overrides={"whitespace_flexible": False, "lenient": True}
        )
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ModelError(f"The reply's schema cannot be compiled: {matcher.get_error()[:300]}")
        return matcher
