"""The tracker of a terminal, whose actions are keystrokes and whose replies are the new part of the screen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import leaves
from nextstate.domains.base import BadPart
from nextstate.domains.shell.actions import COLUMNS, ROWS
from nextstate.domains.shell.bash.attempt import Attempt, Setting
from nextstate.domains.shell.bash.programs import after_anything, may_write
from nextstate.domains.shell.bash.run import Run, run_action, run_script
from nextstate.domains.shell.evidence import NOTHING_SEEN, Seen
from nextstate.domains.shell.keystrokes import typed_lines
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.domains.shell.screen import PromptStyle, final_prompt, free_rows_after, rows_of
from nextstate.domains.shell.tracker import Plan, ShellTracker

_ODD_CHARACTER = re.compile("[^\n\t\u2018\u2019 -~\u00c0-\u024f\u2500-\u257f]")
"""Wide and control characters do not take one column."""
_ENDS_THE_SHELL = re.compile(r"(^|[;&|]\s*)(exit|logout|exec|clear|reset)\b")
_MAY_BE_A_TAB = re.compile(r"\S  +\S|^ {8}", re.M)


class WaitingCommand(NamedTuple):
    """A command that a condition keeps from ending: it hangs, or has asked a question."""

    line: str
    shown: str
    has_asked: bool


def keys_may_change(action: Action) -> bool:
    lines = typed_lines(action)
    if lines is None:
        return bool(_keys(action))
    return any(map(may_write, lines))


@dataclass
class TerminalTracker(ShellTracker):
    prompt: PromptStyle | None = None
    at_prompt: bool = False
    leftover: str = ""
    """Output that did not end its line, and so stands before the prompt."""
    waiting: WaitingCommand | None = None
    is_first: bool = True
    free_rows: int | None = ROWS - 1
    """How many rows of the screen are still empty, or None after a step whose reply is not known."""

    def __post_init__(self) -> None:
        super().__post_init__()
        root = self.repository.root or self.spec.root
        if not self.start and self.episode.invent:
            self.start = f"user@box:{root}$"
        if prompt := final_prompt(self.start):
            machine = _machine_at(prompt)
            self.begin_in(prompt["cwd"].replace("~", machine.home or "", 1), machine)
            self.prompt = PromptStyle.of(prompt)
            self.at_prompt = True
        else:
            self.begin_in(root, Machine())

    def may_change(self, action: Action) -> bool:
        is_ignored = self.waiting is not None and not self.waiting.has_asked
        return not is_ignored and keys_may_change(action)

    def is_repeatable(self, plan: Plan) -> bool:
        """What a wait or a single key shows depends on what is running."""
        return self.at_prompt and typed_lines(plan.action) is not None and super().is_repeatable(plan)

    def runs_of(self, action: Action, machine: Machine, setting: Setting) -> Sequence[Run]:
        lines = typed_lines(action)
        if self.waiting:
            is_yes = self.waiting.has_asked and lines and len(lines) == 1 and lines[0].lower().startswith("y")
            return [_enter(machine, self.waiting.line, setting, may_ask=False)] if is_yes else []
        if lines is None or not self.at_prompt:
            return [run_action(machine, setting, _do_anything if _keys(action) else _wait)]
        runs = []
        for line in lines:
            runs.append(run := _enter(machine, line, setting))
            if run.first.waits:
                break
            machine = run.machine
            setting = replace(setting, programs=setting.programs[len(run.first.programs) :])
        return runs

    def reply_to(self, action: Action, runs: Sequence[Run]) -> Observation | None:
        shown = self._shown(action, runs)
        # Any other argument is for the harness, which may say something of its own.
        if shown is None or action.arguments.keys() != {"commands"}:
            return None
        if self.free_rows is None and self.spec.screen.keeps_blank_rows and not self.episode.invent:
            return None
        is_computed = self.waiting or self.may_change(action) or any(run.hit_condition for run in runs)
        return Observation(self._framed(shown), source="code" if is_computed else "state")

    def _framed(self, shown: str) -> str:
        return self.spec.screen.around(shown, is_first=self.is_first, free_rows=self.free_rows or 0)

    def _shown(self, action: Action, runs: Sequence[Run]) -> str | None:
        """Returns the text from the last prompt on, or None if it is not known."""
        if self.waiting:
            return self._shown_while_waiting(self.waiting, action, runs)
        lines = typed_lines(action)
        if lines is None or not self.at_prompt:
            return None
        shown = self.leftover
        for line, run in zip(lines, runs, strict=False):
            echo = self._echo(line, run.before)
            if run.output is None or _ODD_CHARACTER.search(run.output + echo) or _ENDS_THE_SHELL.search(line):
                return None
            # The line editor redraws a row that is filled to its last column.
            typed_rows = (shown.rpartition("\n")[2] + echo).split("\n")
            if any(row and len(row) % COLUMNS == 0 for row in typed_rows):
                return None
            shown += echo + run.output
        last = runs[-1]
        if not last.first.waits:
            return shown + self._prompt_text(last.machine) if last.machine.shell.cwd else None
        # A yes runs the whole line again, which is right only if it does one thing.
        does_one_thing = len(last.first.calls) == 1 or not shown.endswith("? ")
        return shown if len(runs) == len(lines) and does_one_thing else None

    def _shown_while_waiting(self, waiting: WaitingCommand, action: Action, runs: Sequence[Run]) -> str | None:
        keys, lines = _keys(action), typed_lines(action)
        if keys == "C-c":
            return f"{waiting.shown}^C\n{self._prompt_text(self.machine)}"
        if not keys or (lines and not waiting.has_asked):
            return waiting.shown + keys
        if not lines or len(lines) > 1 or any(run.output is None for run in runs):
            return None
        return waiting.shown + keys + "".join(run.output or "" for run in runs) + self._prompt_text(self.machine)

    def _prompt_text(self, machine: Machine) -> str:
        prefix, sign = self.prompt or ("", "")
        directory = machine.shell.cwd or ""
        if machine.home and f"{directory}/".startswith(f"{machine.home}/"):
            directory = "~" + directory.removeprefix(machine.home)
        return f"{prefix}{directory}{sign} "

    def _echo(self, line: str, machine: Machine) -> str:
        """Returns the prompt and the line, as the terminal shows them once the line is typed."""
        return self._prompt_text(machine) + line.replace("\n", "\n> ") + "\n"

    def with_part(self, action: Action, answer: Json, *, is_error: bool) -> Self:
        if isinstance(answer, str) and self.prompt and f"\n{self.prompt.prefix}" in f"\n{answer}":
            raise BadPart("that is the screen. Give only what was asked for, without the prompt and the command")
        return super().with_part(action, answer, is_error=is_error)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """Replaces the echo and the final prompt in a model's reply, since both are known."""
        lines = typed_lines(action)
        if not lines or len(lines) > 1 or "\n" in lines[0] or not self.at_prompt or not self.prompt:
            return observation
        body = observation.text.rstrip("\n")
        _, echo, after_echo = body.partition(f"{self.prompt.sign} {lines[0].strip()}\n")
        first_row, _, later_rows = body.partition("\n")
        if echo or first_row.rstrip().endswith(lines[0].strip()) or first_row.startswith(self.prompt.prefix):
            body = after_echo if echo else later_rows
        model_prompt = final_prompt(body)
        may_change_directory = self.plan(action).runs[-1].machine.shell.cwd != self.machine.shell.cwd
        if model_prompt is None:
            body = (f"{body}\n" if body else "") + self._prompt_text(self.machine)
        elif not may_change_directory:
            body = body[: body.rfind("\n", 0, model_prompt.start()) + 1] + self._prompt_text(self.machine)
        shown = self.leftover + self._echo(lines[0], self.machine) + body
        return replace(observation, text=self._framed(shown), is_error=False)

    def note(self, action: Action, observation: Observation) -> None:
        plan = self.plan(action)
        is_as_computed = plan.reply is not None and plan.reply.text == observation.text
        shown = self._shown(action, plan.runs) if is_as_computed else None
        super().note(action, observation)
        if shown is None or final_prompt(shown):
            self.waiting = None
        elif self.waiting:
            self.waiting = self.waiting._replace(shown=shown)
        else:
            self.waiting = WaitingCommand(plan.runs[-1].first.script, shown, has_asked=shown.endswith("? "))
        self._note_prompt(observation.text)
        self.is_first = False

    def commit_unanswered(self, action: Action) -> None:
        super().commit_unanswered(action)
        self.free_rows = None
        self.is_first = False

    def follow(self, action: Action, observation: Observation | None) -> None:
        lines = typed_lines(action)
        screen = self.spec.screen.within(observation.text, is_first=self.is_first) if observation else ""
        if lines and self.prompt is None:
            self._learn_first_prompt(screen, lines[0])
        if lines is None or not self.at_prompt:
            self.machine = run_action(self.machine, Setting(), _do_anything if _keys(action) else _wait).machine
            return
        planned = self.plan(action).runs[:1] if observation and not self.waiting else ()
        for number, (line, output) in enumerate(zip(lines, self._outputs_in(screen, lines), strict=True)):
            is_planned = number == 0 and planned and planned[0].is_unaided_on(self.machine)
            run = planned[0] if is_planned else _enter(self.machine, line, Setting())
            self.take_in(action, run, NOTHING_SEEN if output is None else _seen(output))

    def _learn_first_prompt(self, screen: str, line: str) -> None:
        """A log with no first screen shows its prompt in the echo of the first command."""
        if prompt := final_prompt(screen.partition(f" {line[:20]}")[0]):
            machine = replace(_machine_at(prompt), conditions=self.machine.conditions)
            self.begin_in(prompt["cwd"].replace("~", machine.home or "", 1), machine)
            self.prompt, self.at_prompt = PromptStyle.of(prompt), True

    def _outputs_in(self, screen: str, lines: Sequence[str]) -> list[str | None]:
        """Returns the rows that each command printed. They are None unless the screen clearly shows them all."""
        unclear: list[str | None] = [None] * len(lines)
        if not self.prompt or not final_prompt(screen):
            return unclear
        pieces = [self.prompt.prefix + piece for piece in screen.split(self.prompt.prefix)[1:-1]]
        if len(pieces) != len(lines) or not screen.startswith(self.leftover + self.prompt.prefix):
            return unclear
        outputs: list[str | None] = []
        for line, piece in zip(lines, pieces, strict=True):
            prompt = piece.partition(self.prompt.sign)[0] + self.prompt.sign
            echo = "\n".join(rows_of(f"{prompt} " + line.replace("\n", "\n> "))) + "\n"
            outputs.append(piece.removeprefix(echo) if piece.startswith(echo) else None)
        # Keys that arrive while a command runs are echoed amid its output.
        typed_early = any(line.partition("\n")[0] in (output or "") for output in outputs for line in lines[1:] if line)
        return unclear if typed_early else outputs

    def _note_prompt(self, reply: str) -> None:
        """Learns from the end of the screen whether the shell is ready, and in which directory."""
        self.free_rows = free_rows_after(reply)
        prompt = final_prompt(reply)
        if prompt is None:
            self.at_prompt = False
            return
        self.prompt = self.prompt or PromptStyle.of(prompt)
        self.at_prompt = f"{self.prompt.prefix}{prompt['cwd']}" in reply[-700:]
        if self.at_prompt:
            self.leftover = reply[: reply.rfind(self.prompt.prefix)].rpartition("\n")[2]
            cwd = prompt["cwd"].replace("~", self.machine.home or "~", 1)
            if cwd != self.machine.shell.cwd and cwd.startswith("/"):
                self.machine = self.machine.in_folder(cwd)


def _machine_at(prompt: re.Match[str]) -> Machine:
    user = prompt["user"]
    return Machine(home="/root" if user == "root" else f"/home/{user}", user=user)


def _enter(machine: Machine, line: str, setting: Setting, *, may_ask: bool = True) -> Run:
    return run_script(machine, line, replace(setting, columns=COLUMNS, is_interactive=True, may_ask=may_ask))


def _seen(rows: str) -> Seen:
    def fits(attempt: Attempt) -> bool:
        return "\n".join(rows_of(attempt.output or "")) == rows

    # A screen does not tell a tab from spaces, nor a long line from two.
    is_as_printed = not _MAY_BE_A_TAB.search(rows) or rows.startswith("total ")
    return Seen(fits, rows if is_as_printed and all(len(row) < COLUMNS for row in rows.split("\n")) else None)


def _keys(action: Action) -> str:
    return "".join(leaf for leaf in leaves(action.arguments) if isinstance(leaf, str))


def _wait(attempt: Attempt) -> None:
    attempt.output = None


def _do_anything(attempt: Attempt) -> None:
    shell = Shell(status=None, is_reconfigured=attempt.machine.shell.is_reconfigured)
    attempt.machine = replace(after_anything(attempt.machine), shell=shell)
    attempt.output = None
