"""Runs the command of a shell tool as its harness does: in which shell, in which folder, and printing to what."""

import re
import shlex
from dataclasses import dataclass, replace

from nextstate.domains.shell.bash.attempt import Attempt, Doubt, Setting
from nextstate.domains.shell.bash.programs import after_anything
from nextstate.domains.shell.bash.run import Run, run_action
from nextstate.domains.shell.bash.script import make_attempt, may_move
from nextstate.domains.shell.coding.calls import SweCall
from nextstate.domains.shell.coding.wrapper import Wrapper
from nextstate.domains.shell.machine import Machine, Shell

_USUAL_COLUMNS = 80
_STARTS_IN_A_FOLDER = re.compile(r"cd /[\w./-]* (&&|\|\| exit)")


def run_command(machine: Machine, call: SweCall, wrapper: Wrapper, setting: Setting) -> Run:
    if not wrapper.is_bash:
        return run_action(machine, setting, _do_anything)
    script = f"cd {shlex.quote(call.folder)} || exit; {call.text}" if call.folder else call.text
    is_typed = bool(wrapper.columns and wrapper.keeps_shell)
    setting = replace(setting, columns=wrapper.columns or None, is_interactive=is_typed)
    return run_action(machine, setting, _Command(call, wrapper).perform, script)


def _do_anything(attempt: Attempt) -> None:
    attempt.output = None
    attempt.machine = after_anything(attempt.machine)


@dataclass
class _Command:
    """What the recordings leave open about the harness is a doubt, unless this is a simulation."""

    call: SweCall
    wrapper: Wrapper
    kept_shell: Shell | None = None
    """The shell afterwards, if the harness keeps it."""

    def perform(self, attempt: Attempt) -> None:
        before, files, setting = attempt.machine.shell, attempt.machine.files, attempt.setting
        new_shell = Shell(attempt.machine.root)
        may_be_kept = self.wrapper.keeps_shell is None and _lasting(before) != _lasting(new_shell)
        is_new = may_be_kept and attempt.assumes(Doubt.VARIABLES)
        if is_new:
            attempt.machine = replace(attempt.machine, shell=new_shell)
        elif may_be_kept and before.cwd:
            attempt.machine = attempt.machine.in_folder(before.cwd)
        elif before.cwd is None and _STARTS_IN_A_FOLDER.match(attempt.script):
            attempt.machine = attempt.machine.in_folder(attempt.machine.root)
        may_be_terminal = self.wrapper.columns is None and not setting.may_choose and "ls" in self.call.text.split()
        if may_be_terminal and attempt.assumes(Doubt.WORDING, "columns"):
            attempt.setting = replace(setting, columns=_USUAL_COLUMNS)

        make_attempt(attempt)

        if is_new:
            attempt.machine = replace(attempt.machine, shell=self.kept_shell or before)
        elif attempt.machine.shell.cwd != before.cwd and (self.call.folder or not may_move(self.call.text)):
            attempt.machine = replace(attempt.machine, shell=replace(attempt.machine.shell, cwd=before.cwd))
        self.kept_shell = self.kept_shell or attempt.machine.shell
        if setting.is_interactive and "\t" in self.call.text:
            # A tab that is typed asks the shell to complete a word.
            attempt.output = None
            attempt.machine = attempt.machine if attempt.machine.files is files else after_anything(attempt.machine)


def _lasting(shell: Shell) -> tuple[str | None, dict[str, str]]:
    return shell.cwd, {name: value for name, value in shell.variables.items() if name != "OLDPWD"}
