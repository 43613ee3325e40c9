"""A row of the benchmark, at any stage: as given, with a prediction, or with a verdict."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import DOMAIN_NAMES, Json, Trajectory
from nextstate.core.values import digest
from nextstate.evaluate.judge.prompts import JudgeCase
from nextstate.models.chat import Message
from nextstate.sim.layouts import UnreadableAnswer, without_heading, without_thinking
from nextstate.traces.documents import Damage, read_json
from nextstate.traces.formats.benchmark_rows import read_row

BENCH_FORMAT = 1
OURS = "nextstate"
"""The one key that we add to upstream's. It holds the format's version, and a note from each step."""
_LAST_BLOCK = re.compile(r".*<predicted_observation>(.*?)(?:</predicted_observation>|\Z)", re.S)


@dataclass(frozen=True)
class BenchRow:
    data: dict[str, Json]
    place: str = ""
    repeat: int = 0
    """How many equal rows came before it. Ids are not unique, so a row is known by its content."""

    @property
    def domain(self) -> str:
        return str(self.data.get("task", "mcp")).rpartition("/")[2]

    @property
    def position(self) -> int:
        return int(self.data.get("turn_idx", 1)) - 1

    @property
    def prompts(self) -> list[str]:
        return _listed(self.data["prompt"])

    @property
    def responses(self) -> list[str]:
        return _listed(self.data["response"])

    @cached_property
    def content(self) -> str:
        return digest([self.data.get(key) for key in ("task", "id", "turn_idx", "system_str", "prompt", "response")])

    @property
    def key(self) -> str:
        return f"{self.content}/{self.repeat}"

    @cached_property
    def trajectory_key(self) -> str:
        return digest(self.domain, self.data.get("id", self.content), self.data.get("system_str"))

    def note(self, step: str) -> dict[str, Json]:
        ours = self.data.get(OURS)
        return dict(ours[step]) if isinstance(ours, dict) and isinstance(ours.get(step), dict) else {}

    def plus(self, step: str, note: dict[str, Json], **fields: Json) -> "BenchRow":
        earlier = self.data.get(OURS) if isinstance(self.data.get(OURS), dict) else {}
        return replace(self, data=self.data | fields | {OURS: {**(earlier or {}), "format": BENCH_FORMAT, step: note}})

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
        """Up to and with the turn to predict."""
        end = self.position + 1
        read = read_row(self.data | {"prompt": self.prompts[:end], "response": self.responses[:end]})
        # Between tags, a newline at either end cannot be told from layout.
        turns = (
            replace(t, observation=replace(t.observation, text=t.observation.text.strip("\n"))) for t in read.turns
        )
        return replace(read, id=str(self.data.get("id", "")), turns=tuple(turns) if trimmed else read.turns)

    @property
    def prediction(self) -> str | None:
        """The last tagged block, or else the answer without its thinking. None where the model gave nothing."""
        try:
            answer = without_thinking(str(self.data.get("gen") or ""))
        except UnreadableAnswer:
            return None
        block = _LAST_BLOCK.match(answer)
        if not block and "failure" in self.note("infer") and "</think>" not in self.data["gen"]:
            return None  # It was cut off, perhaps while thinking.
        return without_heading(block[1]) if block else without_heading(answer.strip()) or None

    def case(self) -> JudgeCase:
        action = str(self.data.get("current_prompt") or self.prompts[self.position])
        return JudgeCase(
            self.domain, self.history, action, self.prediction or "", without_heading(self.responses[self.position])
        )


def _listed(value: Json) -> list[str]:
    return [value] if isinstance(value, str) else value


def _flaw(data: Json, needs: str | None) -> str | None:
    if not isinstance(data, dict):
        return "not a JSON object"
    for key in ("prompt", "response"):
        if not (isinstance(texts := _listed(data.get(key)), list) and all(isinstance(text, str) for text in texts)):
            return f'"{key}" must be a list of texts'
    ours = data.get(OURS, {"format": BENCH_FORMAT})
    if not (
        isinstance(ours, dict) and all(type(part) is (int if key == "format" else dict) for key, part in ours.items())
    ):
        return f'"{OURS}" is damaged'
    row = BenchRow(data)
    if row.domain not in DOMAIN_NAMES:
        return f'"task" names no domain. {suggest(row.domain, DOMAIN_NAMES)}'
    turns = min(len(row.prompts), len(row.responses))
    if data.get("turn_idx", 1) not in range(1, turns + 1):
        return f'"turn_idx" must be a whole number from 1 to {turns}'
    if not isinstance(data.get("system_str") or "", str):
        return '"system_str" must be text'
    return f'it has no "{needs}"' if needs and needs not in data else None


def numbered(rows: Iterable[BenchRow]) -> list[BenchRow]:
    seen, result = Counter[str](), []
    for row in rows:
        result.append(replace(row, repeat=seen[row.content]) if seen[row.content] else row)
        seen[row.content] += 1
    return result


def read_rows(paths: Iterable[Path], needs: str | None = None) -> tuple[list[BenchRow], list[str]]:
    """The rows, and the place and flaw of each one that is malformed."""
    rows, malformed = [], []
    for path in paths:
        for item in read_json(path):
            place = f"{path}, {item.place}"
            if isinstance(item, Damage):
                malformed.append(f"{place}: {item.reason}")
            elif flaw := _flaw(item.value, needs):
                malformed.append(f"{place}: {flaw}")
            else:
                rows.append(BenchRow(item.value, place))
    for row in rows:
        if (ours := row.data.get(OURS, {})).get("format", BENCH_FORMAT) > BENCH_FORMAT:
            raise InputError(
                f"{row.place}: format {ours.get('format')} is newer than this nextstate reads. Upgrade it."
            )
    if not rows:
        raise InputError(f"There is no usable row. {malformed[0] if malformed else 'The input is empty'}.")
    return numbered(rows), malformed
