"""Runs an action once for each doubt that it meets, and keeps only what all the attempts agree on."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Attempt, Doubt, Gap, PathGap, Question, Setting
from nextstate.domains.shell.bash.programs import after_anything
from nextstate.domains.shell.bash.script import make_attempt
from nextstate.domains.shell.files import Folder, common
from nextstate.domains.shell.machine import Machine, Shell

_MOST_ATTEMPTS = 16
_MOST_ATTEMPTS_IN_ALL = 48
_ABOUT_A_PATH = (Doubt.IS_FILE, Doubt.IS_FOLDER, Doubt.IS_EMPTY)

Perform = Callable[[Attempt], None]
"""Carries out an action: it changes the attempt's machine, and sets its output and status."""


@dataclass(frozen=True)
class Run:
    before: Machine
    perform: Perform
    attempts: Sequence[Attempt]
    """The first takes the usual answer to every doubt. Each of the others differs from an earlier one in one."""

    @property
    def first(self) -> Attempt:
        return self.attempts[0]

    @cached_property
    def output(self) -> str | None:
        """What the action prints, or None if that is not known."""
        first = self.first
        if first.output is None or first.gaps or UNKNOWN_TEXT in first.output:
            return None
        return first.output if all(_ends_alike(first, other) for other in self.attempts[1:]) else None

    @cached_property
    def machine(self) -> Machine:
        """What is known afterwards."""
        machines = [attempt.machine for attempt in self.attempts]
        return functools.reduce(lambda left, right: _common_machine(left, right, self.before), machines)

    @property
    def hit_condition(self) -> bool:
        return any(attempt.hit_condition for attempt in self.attempts)

    @property
    def gaps(self) -> list[Gap]:
        """What would have to be known for the output to be, in the order in which the action needs it."""
        first = self.first
        if first.output is None:
            return []
        paths = []
        for other in self.attempts[1:]:
            for question in sorted(other.assumed - first.assumed, key=lambda question: question.subject):
                is_before_any_gap = first.doubts.get(question) == 0
                if question.doubt in _ABOUT_A_PATH and is_before_any_gap and not _ends_alike(first, other):
                    paths.append(PathGap(question.subject))
        return [*dict.fromkeys(paths), *first.gaps]

    def is_unaided_on(self, machine: Machine) -> bool:
        """Whether it was run on this machine, with no free choice and no result of a program."""
        return self.before is machine and not (self.first.setting.may_choose or self.first.setting.programs)

    def narrowed(self, fits: Callable[[Attempt], bool]) -> "Run | None":
        """Returns the run without the attempts that a real reply rules out, or None if it rules out all.

        An attempt with a gap is never ruled out, since its output is not known.
        """

        def is_possible(attempt: Attempt) -> bool:
            return attempt.output is None or bool(attempt.gaps) or UNKNOWN_TEXT in attempt.output or fits(attempt)

        possible = [attempt for attempt in self.attempts if is_possible(attempt)]
        if not possible:
            return None
        if possible[0] is not self.first:
            # What is left took the usual answer to the other doubts, which now has to be checked in turn.
            possible = [other for attempt in possible for other in _around(attempt, self.before, self.perform)]
            possible = [attempt for attempt in possible if is_possible(attempt)]
        return Run(self.before, self.perform, possible)


def run_action(machine: Machine, setting: Setting, perform: Perform, script: str = "") -> Run:
    first = Attempt(machine, script, setting)
    perform(first)
    return Run(machine, perform, _around(first, machine, perform))


def run_script(machine: Machine, script: str, setting: Setting) -> Run:
    return run_action(machine, setting, make_attempt, script)


def _around(first: Attempt, machine: Machine, perform: Perform) -> list[Attempt]:
    """Returns the attempt, and one more for each doubt that it met. Those may meet further doubts in turn."""
    attempts = [first]
    tried = set(first.assumed)
    for attempt in attempts:
        tried.update(attempt.dismissed)
        questions = [question for question in attempt.doubts if question not in tried]
        tried.update(questions)
        if questions and len(attempts) > _MOST_ATTEMPTS_IN_ALL:
            return [*attempts, Attempt(after_anything(machine), first.script, first.setting, output=None)]
        for group in _groups(questions, together=len(attempts) + len(questions) > _MOST_ATTEMPTS):
            other = Attempt(machine, first.script, first.setting, attempt.assumed | group)
            perform(other)
            attempts.append(other)
            if group.isdisjoint(other.doubts):
                tried.update(other.doubts)  # A temporary file has another name each time, which would never end.
    return attempts


def _groups(questions: list[Question], *, together: bool) -> list[set[Question]]:
    """Many doubts of one kind are tried together, to save time."""
    if not together:
        return [{question} for question in questions]
    kinds = dict.fromkeys(question.doubt for question in questions)
    return [{question for question in questions if question.doubt is kind} for kind in kinds]


def _ends_alike(first: Attempt, other: Attempt) -> bool:
    def ending(attempt: Attempt) -> tuple[object, ...]:
        return attempt.output, attempt.status, attempt.waits, len(attempt.gaps)

    return ending(first) == ending(other)


def _common_machine(left: Machine, right: Machine, before: Machine) -> Machine:
    files = common(left.files, right.files, before.files)
    assert isinstance(files, Folder)
    return replace(
        left,
        files=files,
        shell=_common_shell(left.shell, right.shell),
        git=left.git if left.git == right.git else None,
        may_have_caches=left.may_have_caches or right.may_have_caches,
    )


def _common_shell(left: Shell, right: Shell) -> Shell:
    variables = {name: value for name, value in left.variables.items() if right.variables.get(name) == value}
    return Shell(
        left.cwd if left.cwd == right.cwd else None,
        variables,
        left.exported.intersection(variables),
        left.status if left.status == right.status else None,
        left.is_reconfigured or right.is_reconfigured,
    )
