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


class Encoded(TypedDict):
    input_ids: list[int]
    labels: list[int]


class Encoder(Template):
    def count(self, text: str) -> int:
        return len(self.ids(text))

    def prompt(self, messages: Sequence[Message]) -> str:
        return str(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def encode(self, sample: TrainingSample) -> Encoded:
        """The last answer follows the generation prompt, as in use. Templates often rewrite it in a whole chat."""
        *history, last = sample["messages"]
        text, answer = self.prompt(history), last["content"]
        if text.rstrip().endswith("<think>"):
            answer = answer.removeprefix("<think>") if answer.startswith("<think>") else f"</think>\n{answer}"
        found = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, ends = list(found["input_ids"]), [end for _, end in found["offset_mapping"]]
        labels, losses, cursor = [NO_LOSS] * len(ids), iter(sample["losses"]), 0
        for message in history:
            content = message["content"].strip()
            if (start := text.find(content, cursor)) < 0:
                raise InputError(f"The chat template of {self.tokenizer.name_or_path} rewrites earlier turns.")
            cursor = start + len(content)
            if message["role"] == "assistant" and next(losses):
                first, after = bisect.bisect_right(ends, start), bisect.bisect_left(ends, cursor) + 1
                after = next(
                    (at + 1 for at in range(after, min(after + 8, len(ids))) if ids[at] == self.end_of_turn), after
                )
                labels[first:after] = ids[first:after]
        said = [*self.ids(answer), self.end_of_turn]
        return {"input_ids": ids + said, "labels": labels + (said if next(losses) else [NO_LOSS] * len(said))}

    def corpus(self, paths: Sequence[Path], length: int) -> Iterator[Encoded]:
        for path in paths:
            files = sorted(file for file in path.rglob("*") if file.suffix in (".txt", ".md", ".rst"))
            if path.is_dir() and not files:
                raise InputError(f"{path} holds no .txt, .md or .rst file for `corpora`.")
            for file in files or [path]:
                ids = [*self.ids(read_text(file)), self.tokenizer.eos_token_id]
                pieces = (ids[at : at + length] for at in range(0, len(ids) - 1, length))
                yield from (Encoded(input_ids=piece, labels=piece) for piece in pieces)
