"""A row of the benchmark, at any stage: as given, with a prediction, or with a verdict."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import DOMAIN_NAMES, Json, Trajectory, Turn
from nextstate.core.values import digest
from nextstate.evaluate.judge.prompts import JudgeCase
from nextstate.models.chat import Message
from nextstate.sim.layouts import UnreadableAnswer, without_heading, without_thinking
from nextstate.traces.documents import Damage, read_json
from nextstate.traces.formats.benchmark_rows import read_row

BENCH_FORMAT = 1
NOTES_KEY = "nextstate"
"""The only key that we add to upstream's rows. It holds the format's version, and a note from each step."""
_LAST_BLOCK = re.compile(r".*<predicted_observation>(.*?)(?:</predicted_observation>|\Z)", re.S)


@dataclass(frozen=True)
class BenchRow:
    data: dict[str, Json]
    place: str = ""
    repeat: int = 0
    """How many equal rows came before this one. Ids are not unique, so a row is identified by its content."""

    @property
    def domain(self) -> str:
        return str(self.data.get("task", "mcp")).rpartition("/")[2]

    @property
    def position(self) -> int:
        return int(self.data.get("turn_idx", 1)) - 1

    @property
    def prompts(self) -> list[str]:
        return _as_list(self.data["prompt"])

    @property
    def responses(self) -> list[str]:
        return _as_list(self.data["response"])

    @cached_property
    def content_digest(self) -> str:
        return digest([self.data.get(key) for key in ("task", "id", "turn_idx", "system_str", "prompt", "response")])

    @property
    def key(self) -> str:
        return f"{self.content_digest}/{self.repeat}"

    @cached_property
    def trajectory_key(self) -> str:
        return digest(self.domain, self.data.get("id", self.content_digest), self.data.get("system_str"))

    @property
    def _notes(self) -> dict[str, Json]:
        notes = self.data.get(NOTES_KEY)
        return notes if isinstance(notes, dict) else {}

    def note(self, step: str) -> dict[str, Json]:
        """Returns the note that a step left on this row, which is empty if the step has not run."""
        note = self._notes.get(step)
        return dict(note) if isinstance(note, dict) else {}

    def with_result(self, step: str, note: dict[str, Json], **fields: Json) -> "BenchRow":
        """Returns a copy of the row with a step's fields and note added."""
        notes = self._notes | {"format": BENCH_FORMAT, step: note}
        return replace(self, data=self.data | fields | {NOTES_KEY: notes})

    @property
    def history(self) -> list[tuple[str, str]]:
        return list(zip(self.prompts[: self.position], self.responses, strict=False))

    def messages(self) -> list[Message]:
        system = self.data.get("system_str")
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        for asked, answered in self.history:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
        return [*messages, {"role": "user", "content": self.prompts[self.position]}]

    def trajectory(self, *, trimmed: bool = False) -> Trajectory:
        """Returns the trajectory up to and including the turn to predict.

        `trimmed` strips the newlines around each reply, because a prediction between tags cannot express them.
        """
        end = self.position + 1
        run = read_row(self.data | {"prompt": self.prompts[:end], "response": self.responses[:end]})
        turns = tuple(map(_trimmed, run.turns)) if trimmed else run.turns
        return replace(run, id=str(self.data.get("id", "")), turns=turns)

    @property
    def prediction(self) -> str | None:
        """The last tagged block, or else the answer without its thinking. It is None if the model gave nothing."""
        try:
            answer = without_thinking(str(self.data.get("gen") or ""))
        except UnreadableAnswer:
            return None
        if block := _LAST_BLOCK.match(answer):
            return without_heading(block[1])
        if "failure" in self.note("infer") and "</think>" not in self.data["gen"]:
            return None  # It was cut off, perhaps while thinking.
        return without_heading(answer.strip()) or None

    def case(self) -> JudgeCase:
        action = str(self.data.get("current_prompt") or self.prompts[self.position])
        return JudgeCase(
            self.domain, self.history, action, self.prediction or "", without_heading(self.responses[self.position])
        )


def _trimmed(turn: Turn) -> Turn:
    return replace(turn, observation=replace(turn.observation, text=turn.observation.text.strip("\n")))


def _as_list(value: Json) -> list[str]:
    return [value] if isinstance(value, str) else value


def _are_notes(value: Json) -> bool:
    if not isinstance(value, dict) or type(value.get("format", BENCH_FORMAT)) is not int:
        return False
    return all(isinstance(note, dict) for key, note in value.items() if key != "format")


def _problem_with(data: Json, needs: str | None) -> str | None:
    if not isinstance(data, dict):
        return "not a JSON object"
    for key in ("prompt", "response"):
        texts = _as_list(data.get(key))
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            return f'"{key}" must be a list of texts'
    if not _are_notes(data.get(NOTES_KEY, {})):
        return f'"{NOTES_KEY}" is damaged'
    row = BenchRow(data)
    if row.domain not in DOMAIN_NAMES:
        return f'"task" names no domain. {suggest(row.domain, DOMAIN_NAMES)}'
    turns = min(len(row.prompts), len(row.responses))
    if data.get("turn_idx", 1) not in range(1, turns + 1):
        return f'"turn_idx" must be a whole number from 1 to {turns}'
    if not isinstance(data.get("system_str") or "", str):
        return '"system_str" must be text'
    return f'it has no "{needs}"' if needs and needs not in data else None


def _with_repeats_numbered(rows: Iterable[BenchRow]) -> Iterator[BenchRow]:
    seen: Counter[str] = Counter()
    for row in rows:
        repeat = seen[row.content_digest]
        yield replace(row, repeat=repeat) if repeat else row
        seen[row.content_digest] += 1


def read_rows(paths: Iterable[Path], needs: str | None = None) -> tuple[list[BenchRow], list[str]]:
    """Returns the usable rows, and a message for each malformed one. `needs` is a key that every row must have."""
    rows = []
    malformed = []
    for path in paths:
        for item in read_json(path):
            place = f"{path}, {item.place}"
            if isinstance(item, Damage):
                malformed.append(f"{place}: {item.reason}")
            elif problem := _problem_with(item.value, needs):
                malformed.append(f"{place}: {problem}")
            else:
                rows.append(BenchRow(item.value, place))
    for row in rows:
        version = row.data.get(NOTES_KEY, {}).get("format", BENCH_FORMAT)
        if version > BENCH_FORMAT:
            raise InputError(f"{row.place}: format {version} is newer than this nextstate reads. Upgrade it.")
    if not rows:
        raise InputError(f"There is no usable row. {malformed[0] if malformed else 'The input is empty'}.")
    return list(_with_repeats_numbered(rows)), malformed
