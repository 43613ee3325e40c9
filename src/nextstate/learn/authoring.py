"""The loop behind `author --author`: a model writes, the recordings check, and the counterexamples go back to it.

The model works on a draft. `program.py` changes only when the draft, less the tools that fail, has no wrong reply and
does better than the world did.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.values import after_thinking, digest, parse_or_text
from nextstate.learn.brief import INSTRUCTIONS, TOKENS_FOR_TABLES, TOKENS_FOR_TOOLS, Brief
from nextstate.learn.check import CheckReport, check
from nextstate.learn.definitions import definitions, merged, reverted
from nextstate.learn.differences import shortened
from nextstate.learn.report_text import headline, report_text
from nextstate.models.chat import CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.programs.program import python_name
from nextstate.sim.world import PREVIOUS_PROGRAM, PROGRAM_FILE, World

PROGRESS_FILE = ".authoring.json"
_HOW_TO_ANSWER = """## How to answer

You cannot run anything. After each answer, the program is checked against the recordings, and you are sent the result.
Answer with one ```python block. Each top-level function or variable in it replaces the one of that name in the program,
or is added to it. So send only what is new or changed, each in full, and give every hook a name of its own."""
_CODE_BLOCK = re.compile(r"^```(?:python|py)?[ \t]*\n(.*?)^```", re.M | re.S)
_FRUITLESS_ROUNDS = 2
_TOKENS_FOR_A_TOOL = 700


@dataclass
class Progress:
    """Saved after each round, so that the same command goes on from there."""

    base: str
    """Identifies the recordings and the `program.py` that the draft belongs to."""
    draft: str
    part: int = 0
    rounds_in_part: int = 0
    fruitless: int = 0
    complaint: str = ""
    """What was wrong with the latest answer, if it could not be used."""
    rounds: int = 0
    kept: int = 0
    tokens: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class _Room:
    """How the model's context is shared out, in tokens."""

    answer: int
    tables: int
    tools: int
    feedback: int

    @property
    def most_tools(self) -> int | None:
        return None if self.tools >= TOKENS_FOR_TOOLS else max(self.tools // _TOKENS_FOR_A_TOOL, 1)


class Author:
    def __init__(
        self, folder: Path, model: WorldModel, rounds: int, max_tokens: int, tell: Callable[[str], None]
    ) -> None:
        self._folder, self._model, self._tell = folder, model, tell
        self._most_rounds, self._max_tokens = rounds, max_tokens
        self._world = World.load(folder)
        self._brief = Brief(self._world)
        self._best = self._world.program or ""
        self._best_report = check(self._world)
        self.progress = self._resume()

    async def run(self) -> CheckReport:
        room, progress = await self._room(), self.progress
        parts = self._brief.parts(room.most_tools)
        report = self._check(progress.draft)
        while progress.part < len(parts):
            tools = parts[progress.part]
            if (
                _is_done(report, tools)
                or progress.rounds_in_part >= self._most_rounds
                or progress.fruitless >= _FRUITLESS_ROUNDS
            ):
                if progress.rounds and not any(name in report.tools_with("exact") for name in report.written):
                    self._tell("The model has not written a tool that answers, so the other tools are not tried.")
                    break
                progress.part, progress.rounds_in_part, progress.fruitless, progress.complaint = (
                    progress.part + 1,
                    0,
                    0,
                    "",
                )
                continue
            self._tell(f"Part {progress.part + 1} of {len(parts)}, round {progress.rounds_in_part + 1}...")
            report = await self._round(tools, report, room)
            write_text(self._folder / PROGRESS_FILE, json.dumps(asdict(progress)))
        (self._folder / PROGRESS_FILE).unlink(missing_ok=True)
        return self._best_report

    async def _round(self, tools: Sequence[str], before: CheckReport, room: _Room) -> CheckReport:
        progress, start = self.progress, time.monotonic()
        report, progress.complaint = before, await self._ask(self._messages(tools, before, room), room)
        if progress.complaint:
            self._tell(f"  Its answer could not be used. {progress.complaint.splitlines()[0]}")
        else:
            report = self._check(progress.draft)
            self._tell(f"  {headline(report)}")
            self._keep_if_better(progress.draft, report)
        progress.fruitless = 0 if _draft_score(report) > _draft_score(before) else progress.fruitless + 1
        progress.rounds += 1
        progress.rounds_in_part += 1
        progress.seconds += time.monotonic() - start
        return report

    async def _ask(self, messages: list[Message], room: _Room) -> str:
        """Puts the model's answer into the draft. Returns what was wrong with it, if that cannot be done."""
        try:
            completion = await self._model.chat.complete(Request(messages, room.answer, seed=self.progress.rounds))
        except CutOff as error:
            self.progress.tokens += error.partial.prompt_tokens + error.partial.output_tokens
            return "It was cut off. Send fewer functions at a time."
        self.progress.tokens += completion.prompt_tokens + completion.output_tokens
        code = "\n\n".join(_CODE_BLOCK.findall(after_thinking(completion.text)))
        if not code.strip():
            return "It had no ```python block."
        try:
            draft = merged(self.progress.draft, code)
            self._world.with_program(draft).require_sound_program()
        except InputError as error:
            return f"It does not load: {error}\nNone of it was kept. It was:\n\n```python\n{code}\n```"
        self.progress.draft = draft
        return ""

    def _messages(self, tools: Sequence[str], report: CheckReport, room: _Room) -> list[Message]:
        brief = [INSTRUCTIONS, _HOW_TO_ANSWER, self._brief.tables(room.tables), self._brief.tools(tools, room.tools)]
        request = [f"This is the program now:\n\n```python\n{self._draft_for(tools)}```"]
        if report.written:
            faulty = {*tools, *report.tools_with("wrong"), *report.tools_with("crashed")}
            request.append(f"Its check:\n\n{shortened(report_text(report, faulty), room.feedback * 2)}")
        if self.progress.complaint:
            request.append(f"Your last answer could not be used. {shortened(self.progress.complaint, room.feedback)}")
        if missing := [python_name(name) for name in tools if name not in report.written]:
            request.append(f"Write these tools, with their tables and hooks: {', '.join(missing)}.")
        if report.written:
            request.append("Mend whatever is wrong or crashes, and answer what can be known and is still unknown.")
        return [{"role": "system", "content": "\n\n".join(brief)}, {"role": "user", "content": "\n\n".join(request)}]

    def _draft_for(self, tools: Sequence[str]) -> str:
        """Without the stubs of tools that belong to other parts."""
        others = {python_name(name) for name in self._world.spec.tools if name not in tools}
        stubs = [
            name for name, text in definitions(self.progress.draft).items() if name in others and text.endswith("...")
        ]
        return reverted(self.progress.draft, "", stubs)

    def _check(self, source: str) -> CheckReport:
        return check(self._world.with_program(source))

    def _keep_if_better(self, source: str, report: CheckReport) -> None:
        # Taking one tool out can expose another, which then reads what the first no longer keeps up.
        while failing := self._failing(report):
            without = reverted(source, self._best, [python_name(name) for name in failing])
            if definitions(without) == definitions(source):
                return
            try:
                source, report = without, self._check(without)
            except InputError:
                return
        if (
            report.total.crashed
            or report.total.wrong > self._wrong_by_rules()
            or report.score <= self._best_report.score
        ):
            return
        if self._best_report.written and not self.progress.kept:
            write_text(self._folder / PREVIOUS_PROGRAM, self._best)
        write_text(self._folder / PROGRAM_FILE, source)
        self._best, self._best_report = source, report
        self.progress.base = self._base()
        self.progress.kept += 1
        self._tell(f"  Kept as {PROGRAM_FILE}, with {len(report.written)} tools.")

    def _failing(self, report: CheckReport) -> set[str]:
        """A new tool that no recording has tested is not trusted either."""
        untested = set(report.unchecked) - set(self._best_report.written)
        return {*report.withheld, *report.tools_with("crashed"), *untested} & set(report.written)

    def _wrong_by_rules(self) -> int:
        best = self._best_report
        counts = [*best.by_tool.items(), *best.sealed_by_tool.items()]
        return sum(own.wrong for tool, own in counts if tool not in best.written)

    async def _room(self) -> _Room:
        context = self._model.preset.context or await self._model.chat.context_length()
        roomy = _Room(self._max_tokens, TOKENS_FOR_TABLES, TOKENS_FOR_TOOLS, feedback=6000)
        if context is None:
            return roomy
        answer = min(self._max_tokens, context // 4)
        # A third of what is left is for the program itself.
        left = (context - answer - self._model.chat.count_tokens(INSTRUCTIONS + _HOW_TO_ANSWER)) * 2 // 3
        if left < 2 * _TOKENS_FOR_A_TOOL:
            raise InputError(
                f"The context of {self._model.name} is {context} tokens, and writing a program takes 8,192 or more."
            )
        share = min(left / (roomy.tables + roomy.tools + roomy.feedback), 1)
        return replace(
            roomy,
            answer=answer,
            tables=int(roomy.tables * share),
            tools=int(roomy.tools * share),
            feedback=int(roomy.feedback * share),
        )

    def _base(self) -> str:
        return digest(self._world.spec.recordings, self._best, self._model.name)

    def _resume(self) -> Progress:
        path = self._folder / PROGRESS_FILE
        stored = parse_or_text(read_text(path)) if path.exists() else None
        if isinstance(stored, dict) and stored.get("base") == self._base():
            self._tell(f"Going on after round {stored['rounds']}.")
            return Progress(**stored)
        return Progress(self._base(), self._best)


def _is_done(report: CheckReport, tools: Sequence[str]) -> bool:
    is_answered = all(
        name in report.written and not report.by_tool[name].unknown for name in tools if name in report.by_tool
    )
    return is_answered and not {*report.tools_with("wrong"), *report.tools_with("crashed")} & set(report.written)


def _draft_score(report: CheckReport) -> int:
    """Whether a draft is getting anywhere. Turning a wrong reply into no reply counts."""
    own = [counts for tool, counts in report.by_tool.items() if tool in report.written]
    return sum(counts.exact for counts in own) - report.total.wrong - report.total.crashed
