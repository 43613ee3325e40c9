"""Samples as token ids and labels, under any chat template."""

import bisect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

from nextstate.agents.policy import Template
from nextstate.core.errors import InputError
from nextstate.core.files import read_text
from nextstate.models.chat import Message
from nextstate.train.samples import TrainingSample

NO_LOSS = -100
_MOST_TOKENS_TO_END_OF_TURN = 8


class Encoded(TypedDict):
    input_ids: list[int]
    labels: list[int]


class Encoder(Template):
    def count(self, text: str) -> int:
        return len(self.ids(text))

    def prompt(self, messages: Sequence[Message]) -> str:
        return str(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def encode(self, sample: TrainingSample) -> Encoded:
        """Tokenizes a sample, with labels on the answers that have loss.

        The last answer is put after the generation prompt, as in use, because templates often rewrite it in a chat.
        """
        *history, last = sample["messages"]
        text = self.prompt(history)
        answer = last["content"]
        if text.rstrip().endswith("<think>"):
            answer = answer.removeprefix("<think>") if answer.startswith("<think>") else f"</think>\n{answer}"
        elif text.rstrip().endswith("</think>") and answer.startswith("<think>"):
            # With thinking off, the template has closed the block, so the reasoning follows it as plain text.
            answer = answer.removeprefix("<think>").replace("</think>", "", 1)
        tokenized = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids = list(tokenized["input_ids"])
        token_ends = [end for _, end in tokenized["offset_mapping"]]
        labels = [NO_LOSS] * len(ids)
        losses = iter(sample["losses"])
        cursor = 0
        for message in history:
            content = message["content"].strip()
            if (start := text.find(content, cursor)) < 0:
                raise InputError(f"The chat template of {self.tokenizer.name_or_path} rewrites earlier turns.")
            cursor = start + len(content)
            if message["role"] == "assistant" and next(losses):
                first = bisect.bisect_right(token_ends, start)
                end = bisect.bisect_left(token_ends, cursor) + 1
                following = ids[end : end + _MOST_TOKENS_TO_END_OF_TURN]
                if self.end_of_turn in following:
                    end += following.index(self.end_of_turn) + 1
                labels[first:end] = ids[first:end]
        answer_ids = [*self.ids(answer), self.end_of_turn]
        answer_labels = answer_ids if next(losses) else [NO_LOSS] * len(answer_ids)
        return {"input_ids": ids + answer_ids, "labels": labels + answer_labels}

    def corpus(self, paths: Sequence[Path], length: int) -> Iterator[Encoded]:
        """Yields the text files at these paths in pieces of up to `length` tokens, all of which have loss."""
        for path in paths:
            files = sorted(file for file in path.rglob("*") if file.suffix in (".txt", ".md", ".rst"))
            if path.is_dir() and not files:
                raise InputError(f"{path} holds no .txt, .md or .rst file for `corpora`.")
            for file in files or [path]:
                ids = [*self.ids(read_text(file)), self.tokenizer.eos_token_id]
                pieces = (ids[start : start + length] for start in range(0, len(ids) - 1, length))
                yield from (Encoded(input_ids=piece, labels=piece) for piece in pieces)
