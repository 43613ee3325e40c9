"""The tracker of a terminal, whose actions are keystrokes and whose replies are the new part of the screen."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.core.values import leaves
from nextstate.domains.shell.actions import COLUMNS, ROWS, on_screen
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.run import ScriptRun
from nextstate.domains.shell.script import run_script
from nextstate.domains.shell.tracker import ShellTracker

_PROMPT = re.compile(r"(?P<user>[a-z_][\w-]{0,31})@(?P<host>[\w.-]+):(?P<cwd>[~/][^\n$#]*)(?P<sign>[$#])\s*\Z")
_HEREDOC = re.compile(r"<<\s*['\"]?(\w+)")
_ODD_CHARACTER = re.compile("[^\n\t\u2018\u2019 -~]")
_HEADER = re.compile(r"\A(New Terminal Output|Current Terminal Screen):\n+")


def typed_lines(action: Action) -> list[str] | None:
    """Returns each command with its here-document, or None unless the keystrokes are whole lines of plain text."""
    commands = action.arguments.get("commands")
    if not commands or not isinstance(commands, list):
        return None
    typed = ""
    for command in commands:
        keys = command.get("keystrokes") if isinstance(command, dict) else None
        if not (isinstance(keys, str) and keys.endswith("\n") and keys.replace("\n", "").isprintable()):
            return None
        typed += keys
    lines: list[str] = []
    end_marker = None
    for line in typed.split("\n")[:-1]:
        if end_marker:
            lines[-1] += f"\n{line}"
            if line == end_marker:
                end_marker = None
        else:
            lines.append(line)
            if heredoc := _HEREDOC.search(line):
                end_marker = heredoc[1]
    return lines


def _final_prompt(screen: str) -> re.Match[str] | None:
    """Finds the prompt that the screen ends with, if it has one."""
    return _PROMPT.search(screen, max(0, len(screen) - 500))


class PromptStyle(NamedTuple):
    """The parts of a prompt before and after the directory, such as `user@box:` and `$`."""

    prefix: str
    sign: str

    @classmethod
    def of(cls, prompt: re.Match[str]) -> "PromptStyle":
        return cls(f"{prompt['user']}@{prompt['host']}:", prompt["sign"])


class WaitingCommand(NamedTuple):
    """A command that a condition keeps from ending: it hangs, or has asked a question."""

    line: str
    shown: str
    has_asked: bool


class TerminalState(NamedTuple):
    """The terminal after some of an action's lines have been typed."""

    machine: Machine
    shown: str
    changed: bool = False
    hit_condition: bool = False
    waiting: WaitingCommand | None = None


class _CachedRun(NamedTuple):
    machine: Machine
    arguments: tuple[str | None, bool, bool]
    run: ScriptRun


@dataclass
class TerminalTracker(ShellTracker):
    prompt: PromptStyle | None = None
    at_prompt: bool = False
    leftover: str = ""
    """Output that did not end its line, and so stands before the prompt."""
    waiting: WaitingCommand | None = None
    _cached: _CachedRun | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.start and self.episode.invent:
            self.start = f"user@box:{self.spec.root}$"
        if prompt := _final_prompt(self.start):
            home = "/root" if prompt["user"] == "root" else f"/home/{prompt['user']}"
            self.begin_in(prompt["cwd"].replace("~", home, 1), home)
            self.prompt = PromptStyle.of(prompt)
            self.at_prompt = True
        else:
            self.begin_in(self.spec.root, "/root")

    def run(self, action: Action, *, assume_success: bool = False) -> ScriptRun:
        lines = typed_lines(action) if self.at_prompt else None
        script = None if lines is None else "\n".join(lines)
        return self._run_script(self.machine, script, assume_success=assume_success)

    def _run_script(
        self, machine: Machine, script: str | None, *, assume_success: bool = False, may_ask: bool = True
    ) -> ScriptRun:
        """Runs a script. Predicting and committing a step need the same run, so the latest is cached."""
        arguments = (script, assume_success, may_ask)
        if self._cached is None or self._cached.machine is not machine or self._cached.arguments != arguments:
            run = run_script(machine, script, assume_success=assume_success, on_terminal=True, may_ask=may_ask)
            self._cached = _CachedRun(machine, arguments, run)
        return self._cached.run

    def _prompt_text(self, machine: Machine) -> str:
        prefix, sign = self.prompt or ("", "")
        directory = machine.cwd or ""
        if machine.home and f"{directory}/".startswith(f"{machine.home}/"):
            directory = "~" + directory.removeprefix(machine.home)
        return f"{prefix}{directory}{sign} "

    def _echo(self, line: str, machine: Machine) -> str:
        """Returns the prompt and the line, as the terminal shows them once the line is typed."""
        return self._prompt_text(machine) + line.replace("\n", "\n> ") + "\n"

    def compute_reply(self, action: Action) -> Observation | None:
        state = self._state_after(action)
        if state is None:
            return None
        text = state.shown if state.waiting else state.shown + self._prompt_text(state.machine)
        return Observation(on_screen(text), source="code" if state.changed or state.hit_condition else "state")

    def _state_after(self, action: Action) -> TerminalState | None:
        """Returns what the keystrokes lead to, or None if that cannot be computed."""
        if self.waiting:
            state = TerminalState(self.machine, self.waiting.shown, hit_condition=True, waiting=self.waiting)
        elif self.at_prompt:
            state = TerminalState(self.machine, self.leftover)
        else:
            return None
        lines = typed_lines(action)
        if lines is None:
            return _wait_or_interrupt(state, action) if state.waiting else None
        for line in lines:
            after = self._type_while_waiting(state, state.waiting, line) if state.waiting else self._enter(state, line)
            if after is None:
                return None
            state = after
        return state

    def _enter(self, state: TerminalState, line: str, confirmation: str | None = None) -> TerminalState | None:
        """Runs a line. With a `confirmation`, runs it again without the question that the agent has said yes to."""
        run = self._run_script(state.machine, line, may_ask=confirmation is None)
        echo = confirmation or self._echo(line, state.machine)
        # Wide and control characters take other room than one column, and the line editor redraws a line that wraps.
        if run.output is None or _ODD_CHARACTER.search(run.output + echo):
            return None
        typed_rows = (state.shown.rpartition("\n")[2] + echo).split("\n")
        if max(map(len, typed_rows)) >= COLUMNS:
            return None
        shown = f"{state.shown}{echo}{run.output}"
        waiting = WaitingCommand(line, shown, has_asked=shown.endswith("? ")) if run.waits else None
        operands_of_one_call = 2 if line.startswith("mv ") else 1
        if waiting and waiting.has_asked and len(run.named_paths) > operands_of_one_call:
            return None  # A yes runs the whole line again, which is right only if it does one thing.
        return TerminalState(
            run.machine, shown, state.changed or run.changed, state.hit_condition or run.hit_condition, waiting
        )

    def _type_while_waiting(self, state: TerminalState, waiting: WaitingCommand, typed: str) -> TerminalState | None:
        if waiting.has_asked and typed.lower().startswith("y"):
            return self._enter(state, waiting.line, f"{typed}\n")
        shown = f"{state.shown}{typed}\n"
        return state._replace(shown=shown, waiting=None if waiting.has_asked else waiting._replace(shown=shown))

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """Replaces the echo and the final prompt in a model's reply, since both are known."""
        lines = typed_lines(action)
        if not lines or len(lines) > 1 or not self.at_prompt or not self.prompt:
            return observation
        body = observation.text.rstrip("\n")
        first_row, _, later_rows = body.partition("\n")
        if first_row.rstrip().endswith(lines[0].strip()) or first_row.startswith(self.prompt.prefix):
            body = later_rows
        model_prompt = _final_prompt(body)
        may_change_directory = self.run(action, assume_success=True).machine.cwd != self.machine.cwd
        if model_prompt is None:
            body = (f"{body}\n" if body else "") + self._prompt_text(self.machine)
        elif not may_change_directory:
            body = body[: body.rfind("\n", 0, model_prompt.start()) + 1] + self._prompt_text(self.machine)
        echo = self.leftover + self._echo(lines[0], self.machine)
        return replace(observation, text=on_screen(echo + body), is_error=False)

    def note(self, action: Action, observation: Observation) -> None:
        screen = observation.text
        output = self._output_in(action, screen)
        run = expected = self.run(action)
        if expected.output is None and output == "":
            run = self.run(action, assume_success=True)
        # Under a condition, the computed state is adopted only if it gives exactly this screen.
        computed = self.compute_reply(action) if self.waiting or run.hit_condition else None
        state = self._state_after(action) if computed and computed.text == screen else None
        if state:
            run = ScriptRun(state.machine, changed=state.changed, hit_condition=True)
        elif expected.output is not None and output is not None and on_screen(output) != on_screen(expected.output):
            run = run_script(self.machine, None)  # The machine is not as it was thought to be, so all is forgotten.
        self.adopt_run(action, observation, run, output)
        self.waiting = state.waiting if state else None
        self._note_prompt(screen)

    def _output_in(self, action: Action, screen: str) -> str | None:
        """Returns what the commands printed, or None unless the screen shows all of it."""
        lines = typed_lines(action)
        if not lines or not self.prompt or not _final_prompt(screen) or screen.rstrip().count("\n") + 1 >= ROWS:
            return None
        shown = _HEADER.sub("", screen[: screen.rfind(self.prompt.prefix)])
        if len(lines) > 1:
            # With several commands, the screen tells only whether all of them were silent.
            return "" if shown.count("\n") == sum(line.count("\n") + 1 for line in lines) else None
        echo = on_screen(self.leftover + self._echo(lines[0], self.machine)) + "\n"
        return shown.removeprefix(echo) if shown.startswith(echo) else None

    def _note_prompt(self, screen: str) -> None:
        """Learns from the end of the screen whether the shell is ready, and in which directory."""
        prompt = _final_prompt(screen)
        if prompt is None:
            self.at_prompt = False
            return
        self.prompt = self.prompt or PromptStyle.of(prompt)
        self.at_prompt = f"{self.prompt.prefix}{prompt['cwd']}" in screen[-600:]
        if self.at_prompt:
            self.leftover = screen[: screen.rfind(self.prompt.prefix)].rpartition("\n")[2]
            cwd = prompt["cwd"].replace("~", self.machine.home or "~", 1)
            if cwd != self.machine.cwd:
                self.machine = replace(self.machine, cwd=cwd)


def _wait_or_interrupt(state: TerminalState, action: Action) -> TerminalState | None:
    """Returns the state after no keys or Ctrl-C are sent to a waiting command, or None after any other keys."""
    keys = "".join(leaf for leaf in leaves(action.arguments) if isinstance(leaf, str))
    if keys == "C-c":
        return state._replace(shown=f"{state.shown}^C\n", waiting=None)
    return None if keys else state
