"""The loop behind `author --author`: a model writes, the recordings check, and the counterexamples go back to it.

The model works on a draft. `program.py` changes only when the draft, less the tools that fail, has no wrong reply and
does better than the world did.
"""

import ast
import json
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.values import after_thinking, digest, parse_or_text
from nextstate.learn.brief import INSTRUCTIONS, TOKENS_FOR_TABLES, TOKENS_FOR_TOOLS, Brief
from nextstate.learn.check import CheckReport, check
from nextstate.learn.differences import shortened
from nextstate.learn.report_text import headline, report_text
from nextstate.models.chat import CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.programs.program import parse_source, python_name
from nextstate.sim.world import PREVIOUS_PROGRAM, PROGRAM_FILE, World

PROGRESS_FILE = ".authoring.json"
_HOW_TO_ANSWER = """## How to answer

You cannot run anything. After each answer, the program is checked against the recordings, and you are sent the result.
Answer with one ```python block. Each top-level function or variable in it replaces the one of that name in the program,
or is added to it. So send only what is new or changed, each in full, and give every hook a name of its own."""
_CODE_BLOCK = re.compile(r"^```(?:python|py)?[ \t]*\n(.*?)^```", re.M | re.S)
_MAX_FRUITLESS_ROUNDS = 2
_TOKENS_PER_TOOL = 700


@dataclass
class Progress:
    """The state of the loop. It is saved after each round, so that the same command resumes from there."""

    base: str
    """Identifies the recordings and the `program.py` that the draft belongs to."""
    draft: str
    part: int = 0
    rounds_in_part: int = 0
    fruitless: int = 0
    """How many rounds in a row have not improved the draft."""
    complaint: str = ""
    """What was wrong with the latest answer, if it could not be used."""
    rounds: int = 0
    kept: int = 0
    tokens: int = 0
    seconds: float = 0

    def next_part(self) -> None:
        self.part += 1
        self.rounds_in_part = 0
        self.fruitless = 0
        self.complaint = ""


@dataclass(frozen=True)
class _TokenBudget:
    """How the model's context is shared out, in tokens."""

    answer: int
    tables: int
    tools: int
    feedback: int

    @property
    def max_tools(self) -> int | None:
        return None if self.tools >= TOKENS_FOR_TOOLS else max(self.tools // _TOKENS_PER_TOOL, 1)


class ProgramAuthor:
    def __init__(
        self, folder: Path, model: WorldModel, rounds: int, max_tokens: int, tell: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._model = model
        self._tell = tell
        self._max_rounds = rounds
        self._max_tokens = max_tokens
        self._world = World.load(folder)
        self._brief = Brief(self._world)
        self._best = self._world.program or ""
        self._best_report = check(self._world)
        self.progress = self._resume()

    async def run(self) -> CheckReport:
        """Has the model write the program, one group of tools after another. Returns the best program's report."""
        budget = await self._token_budget()
        progress = self.progress
        parts = self._brief.parts(budget.max_tools)
        report = self._check(progress.draft)
        while progress.part < len(parts):
            tools = parts[progress.part]
            if (
                _is_done(report, tools)
                or progress.rounds_in_part >= self._max_rounds
                or progress.fruitless >= _MAX_FRUITLESS_ROUNDS
            ):
                if progress.rounds and not any(name in report.tools_with("exact") for name in report.written):
                    self._tell("The model has not written a tool that answers, so the other tools are not tried.")
                    break
                progress.next_part()
                continue
            self._tell(f"Part {progress.part + 1} of {len(parts)}, round {progress.rounds_in_part + 1}...")
            report = await self._round(tools, report, budget)
            write_text(self._folder / PROGRESS_FILE, json.dumps(asdict(progress)))
        (self._folder / PROGRESS_FILE).unlink(missing_ok=True)
        return self._best_report

    async def _round(self, tools: Sequence[str], before: CheckReport, budget: _TokenBudget) -> CheckReport:
        progress = self.progress
        start = time.monotonic()
        progress.complaint = await self._ask(self._messages(tools, before, budget), budget)
        if progress.complaint:
            report = before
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

    async def _ask(self, messages: list[Message], budget: _TokenBudget) -> str:
        """Puts the model's answer into the draft. Returns what was wrong with it, if that cannot be done."""
        try:
            completion = await self._model.chat.complete(Request(messages, budget.answer, seed=self.progress.rounds))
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

    def _messages(self, tools: Sequence[str], report: CheckReport, budget: _TokenBudget) -> list[Message]:
        brief = [
            INSTRUCTIONS,
            _HOW_TO_ANSWER,
            self._brief.tables(budget.tables),
            self._brief.tools(tools, budget.tools),
        ]
        request = [f"This is the program now:\n\n```python\n{self._draft_for(tools)}```"]
        if report.written:
            faulty = {*tools, *report.tools_with("wrong"), *report.tools_with("crashed")}
            request.append(f"Its check:\n\n{shortened(report_text(report, faulty), budget.feedback * 2)}")
        if self.progress.complaint:
            request.append(f"Your last answer could not be used. {shortened(self.progress.complaint, budget.feedback)}")
        if missing := [python_name(name) for name in tools if name not in report.written]:
            request.append(f"Write these tools, with their tables and hooks: {', '.join(missing)}.")
        if report.written:
            request.append("Mend whatever is wrong or crashes, and answer what can be known and is still unknown.")
        return [{"role": "system", "content": "\n\n".join(brief)}, {"role": "user", "content": "\n\n".join(request)}]

    def _draft_for(self, tools: Sequence[str]) -> str:
        """Returns the draft without the stubs of tools that belong to other parts."""
        others = {python_name(name) for name in self._world.spec.tools if name not in tools}
        stubs = [
            name for name, text in definitions(self.progress.draft).items() if name in others and text.endswith("...")
        ]
        return reverted(self.progress.draft, "", stubs)

    def _check(self, source: str) -> CheckReport:
        return check(self._world.with_program(source))

    def _keep_if_better(self, source: str, report: CheckReport) -> None:
        """Takes the failing tools out of the draft, and saves the rest if it beats the best program so far."""
        # Taking one tool out can expose another, which then reads what the first no longer keeps up.
        while failing := self._failing(report):
            without = reverted(source, self._best, [python_name(name) for name in failing])
            if definitions(without) == definitions(source):
                return
            source = without
            try:
                report = self._check(source)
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
        self._best = source
        self._best_report = report
        self.progress.base = self._base()
        self.progress.kept += 1
        self._tell(f"  Kept as {PROGRAM_FILE}, with {len(report.written)} tools.")

    def _failing(self, report: CheckReport) -> set[str]:
        """Returns the written tools that are wrong or crash, and the new ones that no recording has tested."""
        untested = set(report.unchecked) - set(self._best_report.written)
        return {*report.withheld, *report.tools_with("crashed"), *untested} & set(report.written)

    def _wrong_by_rules(self) -> int:
        best = self._best_report
        by_tool = [*best.by_tool.items(), *best.sealed_by_tool.items()]
        return sum(counts.wrong for tool, counts in by_tool if tool not in best.written)

    async def _token_budget(self) -> _TokenBudget:
        context = self._model.preset.context or await self._model.chat.context_length()
        full = _TokenBudget(self._max_tokens, TOKENS_FOR_TABLES, TOKENS_FOR_TOOLS, feedback=6000)
        if context is None:
            return full
        answer = min(self._max_tokens, context // 4)
        # A third of what is left is for the program itself.
        left = (context - answer - self._model.chat.count_tokens(INSTRUCTIONS + _HOW_TO_ANSWER)) * 2 // 3
        if left < 2 * _TOKENS_PER_TOOL:
            raise InputError(
                f"The context of {self._model.name} is {context} tokens, and writing a program takes 8,192 or more."
            )
        share = min(left / (full.tables + full.tools + full.feedback), 1)
        return _TokenBudget(
            answer=answer,
            tables=int(full.tables * share),
            tools=int(full.tools * share),
            feedback=int(full.feedback * share),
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
    """Returns a number that rises as a draft improves. Turning a wrong reply into no reply raises it too."""
    written = [counts for tool, counts in report.by_tool.items() if tool in report.written]
    return sum(counts.exact for counts in written) - report.total.wrong - report.total.crashed


def definitions(source: str) -> dict[str, str]:
    """Returns the text of each top-level statement, with the comments above it, by the name that it defines."""
    lines = source.split("\n")
    found: dict[str, str] = {}
    start = 0
    for node in parse_source(source, "program.py").body:
        end = node.end_lineno or node.lineno
        name = _name_of(node)
        found[f"{name} {start}" if name in found else name] = "\n".join(lines[start:end]).strip("\n")
        start = end
    if rest := "\n".join(lines[start:]).strip():
        found["(closing comment)"] = rest
    return found


def merged(source: str, changes: str) -> str:
    """Returns `source` with the definitions of `changes` in it, and all imports at the top.

    A definition replaces the one of its name. A new one goes before the next in `changes` that is not new.
    """
    old, new = definitions(source), definitions(changes)
    texts = old | new
    header = {name: text for name, text in texts.items() if name.startswith(("import ", "from ", "(doc"))}
    order = [name for name in old if name not in header]
    waiting: list[str] = []
    for name in new:
        if name in order:
            position = order.index(name)
            order[position:position] = waiting
            waiting = []
        elif name not in header:
            waiting.append(name)
    docstring_first = sorted(header.values(), key=lambda text: text != header.get("(docstring)"))
    body = [texts[name] for name in (*order, *waiting)]
    return "\n\n\n".join(["\n".join(docstring_first), *body]).strip() + "\n"


def reverted(source: str, earlier: str, names: Collection[str]) -> str:
    """Returns `source` with these definitions as they were in `earlier`, or without those that it lacks."""
    before = definitions(earlier)
    kept = (before.get(name) if name in names else text for name, text in definitions(source).items())
    return merged("", "\n".join(filter(None, kept)))


def _name_of(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
        case ast.Expr(ast.Constant(str())):
            return "(docstring)"
    return ast.unparse(node)
