"""Writes training data for other stacks, with the loss mask in the form that each understands."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nextstate.core.files import replacing, write_text
from nextstate.core.types import Json
from nextstate.train.samples import RlPrompt, TrainingSample

_SPEAKERS = {"user": "human", "assistant": "gpt"}


def _targets(sample: TrainingSample) -> Iterator[list[Json]]:
    """Yields the conversation up to each turn that has loss, for a stack that trains only on the last turn."""
    answers = (position for position, message in enumerate(sample["messages"]) if message["role"] == "assistant")
    return (
        sample["messages"][: position + 1]
        for position, has_loss in zip(answers, sample["losses"], strict=True)
        if has_loss
    )


def _for_trl(sample: TrainingSample) -> Iterator[dict[str, Json]]:
    return ({"prompt": messages[:-1], "completion": messages[-1:]} for messages in _targets(sample))


def _for_swift(sample: TrainingSample) -> Iterator[dict[str, Json]]:
    losses = iter(sample["losses"])
    yield {"messages": [{**m, "loss": next(losses)} if m["role"] == "assistant" else m for m in sample["messages"]]}


def _for_llama_factory(sample: TrainingSample) -> Iterator[dict[str, Json]]:
    for system, *turns in _targets(sample):
        conversation = [{"from": _SPEAKERS[turn["role"]], "value": turn["content"]} for turn in turns]
        yield {"system": system["content"], "conversations": conversation}


def _for_verl(sample: TrainingSample) -> Iterator[dict[str, Json]]:
    yield {"messages": sample["messages"], "losses": sample["losses"]}


SUPERVISED: dict[str, Callable[[TrainingSample], Iterator[dict[str, Json]]]] = {
    "trl": _for_trl,
    "ms-swift": _for_swift,
    "llama-factory": _for_llama_factory,
    "verl": _for_verl,
}


def _write_jsonl(path: Path, rows: Iterable[Json]) -> int:
    count = 0
    with replacing(path) as draft, draft.open("w", encoding="ascii") as file:
        for row in rows:
            file.write(json.dumps(row) + "\n")
            count += 1
    return count


def _write_parquet(path: Path, rows: Iterable[Json]) -> int:
    table = pa.Table.from_pylist(list(rows))
    with replacing(path) as draft:
        pq.write_table(table, draft)
    return len(table)


def _register_with_llama_factory(path: Path) -> None:
    index = path.with_name("dataset_info.json")
    entries = json.loads(index.read_text()) if index.exists() else {}
    columns = {"messages": "conversations", "system": "system"}
    entries[f"nextstate_{path.stem}"] = {"file_name": path.name, "formatting": "sharegpt", "columns": columns}
    write_text(index, json.dumps(entries, indent=1))


def export_samples(samples: Iterable[TrainingSample], stack: str, path: Path) -> int:
    """Writes supervised samples for a stack, and returns the number of rows."""

    def labelled(sample: TrainingSample) -> Iterator[dict[str, Json]]:
        label = {"reasoning_by": sample["reasoning"]} if "reasoning" in sample else {}
        return (row | label for row in SUPERVISED[stack](sample))

    if stack == "llama-factory":
        _register_with_llama_factory(path)
    write = _write_parquet if stack == "verl" else _write_jsonl
    return write(path, (row for sample in samples for row in labelled(sample)))


def export_prompts(prompts: Iterable[RlPrompt], stack: str, path: Path) -> int:
    """Writes RL prompts for TRL, ms-swift or verl, and returns the number of rows."""
    if stack == "trl":
        return _write_jsonl(path, prompts)
    if stack == "ms-swift":
        return _write_jsonl(path, ({"messages": one["prompt"], "ground_truth": one["ground_truth"]} for one in prompts))
    rows = [
        {
            "data_source": "nextstate",
            "prompt": prompt["prompt"],
            "reward_model": {"style": "rule", "ground_truth": prompt["ground_truth"]},
            "extra_info": {"index": index},
        }
        for index, prompt in enumerate(prompts)
    ]
    return _write_parquet(path, rows)
