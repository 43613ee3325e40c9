"""Decides what each command of a script is: stopped by a condition, a tool that is followed, or a program."""

import re
from dataclasses import dataclass, field

from nextstate.domains.shell.bash.attempt import (
    UNKNOWN_TEXT,
    Attempt,
    Call,
    Doubt,
    NotFollowed,
    ProgramGap,
    ProgramResult,
    Result,
    Waits,
)
from nextstate.domains.shell.bash.disk import Disk
from nextstate.domains.shell.bash.placement import placement_of
from nextstate.domains.shell.bash.process_faults import process_fault_for
from nextstate.domains.shell.bash.programs import after_program, only_reads, with_changes
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.tools import run_tool

_TIMED_OUT = 124
_SPEAKER = re.compile(r"^(?!fatal|error|hint|warning)([a-z]\w*): ", re.M)


@dataclass
class Commands:
    disk: Disk
    printed: list[Result] = field(default_factory=list)
    """What each of the script's pipelines has printed so far."""
    stopped: tuple[Machine, str] | None = None
    """The machine and the output at the moment when a command began to wait."""

    @property
    def attempt(self) -> Attempt:
        return self.disk.attempt

    @property
    def output(self) -> str:
        """A pipeline's errors come first: they are from a command that printed nothing for the later ones to read."""
        # The errors of two of its commands come in either order.
        has_race = any(len(set(_SPEAKER.findall(piece.errors))) > 1 for piece in self.printed)
        return UNKNOWN_TEXT if has_race else "".join(piece.errors + piece.output for piece in self.printed)

    def run(self, call: Call) -> Result:
        if self.stopped:
            return Result(status=1)
        attempt = self.attempt
        attempt.calls.append(call)
        outer, attempt.tool = attempt.tool, call
        files = attempt.machine.files
        try:
            result = self._under_condition(call) or self._as_tool(call) or self._as_program(call)
        except Waits as waiting:
            self.stopped = attempt.machine, self.output + str(waiting)
            return Result(status=1)
        finally:
            attempt.tool = outer
        has_effect = attempt.machine.files is not files and not only_reads([call.name, *call.arguments])
        self.disk.last_call_had_effect = has_effect and not placement_of(call.name, attempt.script).is_shown
        if not (result.output and result.errors):
            return result
        if placement_of(call.name, attempt.script).joins_errors:
            return Result(result.output + result.errors, status=result.status)
        # The two streams may meet again, in an order that depends on buffers and timing.
        return result._replace(errors=attempt.unchecked(result.errors))

    def _under_condition(self, call: Call) -> Result | None:
        conditions = self.attempt.machine.conditions
        fault = process_fault_for(conditions, [call.name, *call.arguments]) if conditions.rules else None
        if fault is None:
            return None
        self.attempt.hit_condition = True
        if fault.status is None and re.search(rf"\btimeout [^;&|\n]*{re.escape(call.name)}", self.attempt.script):
            return Result(status=_TIMED_OUT)
        if fault.status is None:
            raise Waits(fault.output)
        return Result(errors=fault.output, status=fault.status)

    def _as_tool(self, call: Call) -> Result | None:
        """Returns None if the call is not followed. The attempt is then as it was."""
        attempt = self.attempt
        machine, gaps, programs = attempt.machine, len(attempt.gaps), len(attempt.programs)
        # xargs leaves the unknown to the command that it starts, of which more can be said.
        is_xargs = call.name == "xargs"
        if any(UNKNOWN_TEXT in text for text in [*call.arguments, "" if is_xargs else call.input or ""]):
            return self._unknown_result(call)
        try:
            result = run_tool(self.disk, call)
        except NotFollowed:
            attempt.machine = machine
            del attempt.gaps[gaps:], attempt.programs[programs:]
            return None
        return result if is_xargs or len(attempt.gaps) == gaps else self._unknown_result(call)

    def _as_program(self, call: Call) -> Result:
        attempt = self.attempt
        number = len(attempt.programs)
        gap = ProgramGap(call, attempt.machine)
        attempt.programs.append(gap)
        if number < len(attempt.setting.programs):
            return self._given_result(call, attempt.setting.programs[number])
        attempt.gaps.append(gap)
        return self._unknown_result(call)

    def _given_result(self, call: Call, given: ProgramResult) -> Result:
        attempt = self.attempt
        self._note_conditions(call)
        guessed = after_program(attempt.machine, call)
        attempt.machine = guessed if given.changed is None else with_changes(guessed, attempt.machine, given.changed)
        return given.result

    def _unknown_result(self, call: Call) -> Result:
        attempt = self.attempt
        self._note_conditions(call)
        attempt.machine = after_program(attempt.machine, call)
        fails = attempt.assumes(Doubt.STATUS, str(len(attempt.calls)))
        return Result(f"{UNKNOWN_TEXT}\n", status=int(fails))

    def _note_conditions(self, call: Call) -> None:
        """A program may meet any condition of the file system, so no recording can answer for it."""
        attempt = self.attempt
        if attempt.machine.conditions.may_hinder([call.cwd, *map(call.path, call.arguments)]):
            changed = after_program(attempt.machine, call).files is not attempt.machine.files
            attempt.hit_condition = attempt.hit_condition or changed
