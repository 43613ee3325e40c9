"""A terminal: keystrokes in, and the new part of the screen out."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.core.values import leaves
from nextstate.domains.shell.actions import COLUMNS, ROWS, on_screen
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.run import ScriptRun
from nextstate.domains.shell.tracker import ShellTracker

_PROMPT = re.compile(r"(?P<user>[a-z_][\w-]{0,31})@(?P<host>[\w.-]+):(?P<cwd>[~/][^\n$#]*)(?P<sign>[$#])\s*\Z")
_HEREDOC = re.compile(r"<<\s*['\"]?(\w+)")
_ODD_CHARACTER = re.compile("[^\n\t\u2018\u2019 -~]")
_HEADER = re.compile(r"\A(New Terminal Output|Current Terminal Screen):\n+")


def typed_lines(action: Action) -> list[str] | None:
    """Each command with its here-document, if the keystrokes are just whole lines of plain text."""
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
    marker = None
    for line in typed.split("\n")[:-1]:
        if marker:
            lines[-1] += f"\n{line}"
            marker = None if line == marker else marker
        else:
            lines.append(line)
            marker = found[1] if (found := _HEREDOC.search(line)) else None
    return lines


class Waiting(NamedTuple):
    """A command that a condition keeps from ending."""

    line: str
    shown: str
    has_asked: bool


class TerminalState(NamedTuple):
    machine: Machine
    shown: str
    changed: bool = False
    hindered: bool = False
    waiting: Waiting | None = None


@dataclass
class TerminalTracker(ShellTracker):
    prompt: tuple[str, str] | None = None
    """What stands before and after the directory in the prompt."""
    at_prompt: bool = False
    leftover: str = ""
    """Output that did not end its line, and so stands before the prompt."""
    waiting: Waiting | None = None
    _latest: tuple[Machine, str, bool, bool, ScriptRun] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start = self.start or (f"user@box:{self.spec.root}$" if self.episode.invent else "")
        found = _PROMPT.search(self.start[-500:])
        user = found["user"] if found else "root"
        home = "/root" if user == "root" else f"/home/{user}"
        self.begin_in(found["cwd"].replace("~", home, 1) if found else self.spec.root, home)
        self.prompt = found and (f"{found['user']}@{found['host']}:", found["sign"])
        self.at_prompt = found is not None

    def _prompt(self, machine: Machine) -> str:
        before, sign = self.prompt or ("", "")
        cwd, home = machine.cwd or "", machine.home or "\0"
        return f"{before}{'~' + cwd[len(home) :] if f'{cwd}/'.startswith(f'{home}/') else cwd}{sign} "

    def run(self, action: Action, *, trusting: bool = False) -> ScriptRun:
        lines = typed_lines(action) if self.at_prompt else None
        return self._ran(self.machine, "(" if lines is None else "\n".join(lines), trusting=trusting)

    def _ran(self, machine: Machine, script: str, *, trusting: bool = False, asks: bool = True) -> ScriptRun:
        """Predicting and committing ask about the same run, so the latest is kept."""
        given = machine, script, trusting, asks
        if not (self._latest and self._latest[0] is machine and self._latest[1:-1] == given[1:]):
            self._latest = *given, ScriptRun(machine, trusting, asks=asks, on_terminal=True).script(script)
        return self._latest[-1]

    def _echo(self, line: str, machine: Machine) -> str:
        return self._prompt(machine) + line.replace("\n", "\n> ") + "\n"

    def by_code(self, action: Action) -> Observation | None:
        if not (session := self._session(action)):
            return None
        text = session.shown if session.waiting else session.shown + self._prompt(session.machine)
        return Observation(on_screen(text), source="code" if session.changed or session.hindered else "state")

    def _session(self, action: Action) -> TerminalState | None:
        """What the keystrokes lead to, if code can tell."""
        session: TerminalState | None = TerminalState(self.machine, self.leftover)
        if self.waiting:
            session = TerminalState(self.machine, self.waiting.shown, hindered=True, waiting=self.waiting)
        elif not self.at_prompt:
            return None
        if (lines := typed_lines(action)) is None:
            keys = "".join(leaf for leaf in leaves(action.arguments) if isinstance(leaf, str))
            if not (session and session.waiting) or keys not in ("", "C-c"):
                return None
            return session._replace(shown=f"{session.shown}^C\n", waiting=None) if keys else session
        for line in lines:
            if session:
                waiting = session.waiting
                session = self._type_meanwhile(session, waiting, line) if waiting else self._enter(session, line)
        return session

    def _enter(self, session: TerminalState, line: str, echo: str | None = None) -> TerminalState | None:
        """With an `echo`, that was the yes to the line's question."""
        run = self._ran(session.machine, line, asks=echo is None)
        echo = echo or self._echo(line, session.machine)
        # The line editor redraws a line that wraps, and wide or control characters take other room.
        is_plain = run.output is not None and not _ODD_CHARACTER.search(run.output + echo)
        if not is_plain or max(map(len, (session.shown.rpartition("\n")[2] + echo).split("\n"))) >= COLUMNS:
            return None
        shown = f"{session.shown}{echo}{run.output}"
        waiting = Waiting(line, shown, has_asked=shown.endswith("? ")) if run.waits else None
        if waiting and waiting.has_asked and len(run.named) > 1 + line.startswith("mv "):
            return None  # The yes runs the line again, which only a lone command bears.
        return TerminalState(
            run.machine, shown, session.changed or run.changed, session.hindered or run.hindered, waiting
        )

    def _type_meanwhile(self, session: TerminalState, waiting: Waiting, typed: str) -> TerminalState | None:
        if waiting.has_asked and typed.lower().startswith("y"):
            return self._enter(session, waiting.line, f"{typed}\n")
        shown = f"{session.shown}{typed}\n"
        return session._replace(shown=shown, waiting=None if waiting.has_asked else waiting._replace(shown=shown))

    def _output_in(self, action: Action, screen: str) -> str | None:
        """What the commands printed, if the screen shows all of it."""
        lines, ending = typed_lines(action), _PROMPT.search(screen, max(0, len(screen) - 500))
        if not lines or not ending or not self.prompt or screen.rstrip().count("\n") + 1 >= ROWS:
            return None
        shown = _HEADER.sub("", screen[: screen.rfind(self.prompt[0])])
        if len(lines) > 1:
            # Several commands tell only whether they were silent.
            return "" if shown.count("\n") == sum(line.count("\n") + 1 for line in lines) else None
        echo = on_screen(self.leftover + self._echo(lines[0], self.machine)) + "\n"
        return shown.removeprefix(echo) if shown.startswith(echo) else None

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """The echo and the prompts are known, whatever the model made of them."""
        lines = typed_lines(action)
        if not lines or len(lines) > 1 or not self.at_prompt or not self.prompt:
            return observation
        echo, body = self.leftover + self._echo(lines[0], self.machine), observation.text.rstrip("\n")
        first, _, rest = body.partition("\n")
        body = rest if first.rstrip().endswith(lines[0].strip()) or first.startswith(self.prompt[0]) else body
        ending = _PROMPT.search(body, max(0, len(body) - 500))
        after = self.run(action, trusting=True).machine
        if ending and after.cwd != self.machine.cwd:
            return replace(observation, text=on_screen(echo + body), is_error=False)
        body = body[: body.rfind("\n", 0, ending.start()) + 1] if ending else body + "\n" * bool(body)
        return replace(observation, text=on_screen(echo + body + self._prompt(self.machine)), is_error=False)

    def note(self, action: Action, observation: Observation) -> None:
        screen, expected = observation.text, self.run(action)
        output = self._output_in(action, screen)
        run = self.run(action, trusting=True) if expected.output is None and output == "" else expected
        foreseen = self.by_code(action) if self.waiting or run.hindered else None
        session = self._session(action) if foreseen and foreseen.text == screen else None
        if session:
            run = ScriptRun(session.machine, changed=session.changed, hindered=True)
        elif expected.output is not None and output is not None and on_screen(output) != on_screen(expected.output):
            run = ScriptRun(self.machine).script("(")  # The machine is not as it was thought to be.
        self.settle(action, observation, run, output)
        self.waiting = session and session.waiting
        ending = _PROMPT.search(screen, max(0, len(screen) - 500))
        if ending and self.prompt is None:
            self.prompt = f"{ending['user']}@{ending['host']}:", ending["sign"]
        self.at_prompt = bool(ending and self.prompt and f"{self.prompt[0]}{ending['cwd']}" in screen[-600:])
        if ending and self.at_prompt and self.prompt:
            self.leftover = screen[: screen.rfind(self.prompt[0])].rpartition("\n")[2]
            if (cwd := ending["cwd"].replace("~", self.machine.home or "~", 1)) != self.machine.cwd:
                self.machine = replace(self.machine, cwd=cwd)
