"""The tracker of a coding agent's tools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.core.types import Action, Observation
from nextstate.core.values import leaves
from nextstate.domains.shell.attempt import Attempt, Setting
from nextstate.domains.shell.calls import call_may_change, classify, frame_name
from nextstate.domains.shell.evidence import NOTHING_SEEN, Seen
from nextstate.domains.shell.file_tools import add_frame, strip_frame, use_file_tool
from nextstate.domains.shell.learn_root import WORKING_DIRECTORY
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.domains.shell.run import Run, run_action
from nextstate.domains.shell.shell_tool import run_command
from nextstate.domains.shell.spec import DEFAULT_ROOT, Frame
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.domains.shell.wrapper import Printed


@dataclass
class SweTracker(ShellTracker):
    is_root_sure: bool = False
    keeps_shell: bool | None = False
    """That of the wrapper of the action being committed."""

    def __post_init__(self) -> None:
        super().__post_init__()
        found = WORKING_DIRECTORY.match(self.start)
        given = found[1] if found else self.repository.root
        self.is_root_sure = given is not None or self.episode.invent
        self.begin_in(given or self.spec.root, Machine())

    def may_change(self, action: Action) -> bool:
        return call_may_change(action)

    def runs_of(self, action: Action, machine: Machine, setting: Setting) -> Sequence[Run]:
        call = classify(action)
        if call.kind == "shell":
            return [run_command(machine, call, self.spec.wrapper_of(action.name), setting)]
        return [run_action(machine, setting, lambda attempt: use_file_tool(attempt, call))]

    def reply_to(self, action: Action, runs: Sequence[Run]) -> Observation | None:
        (run,) = runs
        if run.output is None:
            return None
        may_guess = self.episode.invent or bool(self.invented) or run.hit_condition
        reply = self._worded(action, run.first, may_guess=may_guess)
        if reply is None or (not may_guess and self._shows_guessed_root(action, reply)):
            return None
        return reply if reply.is_error or self.may_change(action) else replace(reply, source="state")

    def _worded(self, action: Action, attempt: Attempt, *, may_guess: bool) -> Observation | None:
        call, output = classify(action), attempt.output or ""
        if call.kind == "shell":
            printed = Printed(output, attempt.status, attempt.waits)
            cwd = attempt.machine.shell.cwd or attempt.machine.root
            return self.spec.wrapper_of(action.name).wrap(printed, command=call.text, cwd=cwd, may_guess=may_guess)
        if frame_name(action) not in self.spec.frames and not attempt.hit_condition:
            return None
        if attempt.status:
            return Observation(output, is_error=True, source="code")
        text = add_frame(self.spec.frames.get(frame_name(action), Frame()), call.path, output)
        return Observation(text, source="code")

    def _shows_guessed_root(self, action: Action, reply: Observation) -> bool:
        if self.is_root_sure or self._bears_out_root(action, ""):
            return False
        prints_a_folder = re.search(r"\b(pwd|PWD|realpath|readlink)\b", classify(action).text) is not None
        return prints_a_folder or self.machine.root in reply.text

    def _bears_out_root(self, action: Action, reply: str) -> bool:
        """Whether the turn names the root. The default root, which is often above the real one, must fill a line."""
        root = self.machine.root
        if root == DEFAULT_ROOT:
            return root in reply.splitlines()
        texts = [reply, *(leaf for leaf in leaves(action.arguments) if isinstance(leaf, str))]
        return any(re.search(rf"(?<![\w.-]){re.escape(root)}(?![\w.-])", text) for text in texts)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """Wraps a model's reply that is only the output."""
        call, wrapper = classify(action), self.spec.wrapper_of(action.name)
        if call.kind != "shell" or wrapper.unwrap(observation) is not None:
            return observation
        output = observation.text.removesuffix("\n") + "\n" if observation.text else ""
        cwd = self.machine.shell.cwd or self.machine.root
        wrapped = wrapper.wrap(Printed(output, int(observation.is_error)), command=call.text, cwd=cwd)
        return replace(observation, text=wrapped.text, is_error=wrapped.is_error) if wrapped else observation

    def note(self, action: Action, observation: Observation) -> None:
        self.keeps_shell = self._keeps_shell(action)
        super().note(action, observation)
        self.is_root_sure = self.is_root_sure or self._bears_out_root(action, observation.text)

    def _keeps_shell(self, action: Action) -> bool | None:
        return self.spec.wrapper_of(action.name).keeps_shell if classify(action).kind == "shell" else False

    def kept_after(self, machine: Machine) -> Machine:
        """Where it is not known whether the shell lasts, a prediction keeps it as one of two possibilities."""
        if self.keeps_shell:
            return machine
        if self.keeps_shell is False or self.episode.invent:
            return replace(machine, shell=self.machine.shell)
        is_usable = machine.shell.cwd and not machine.shell.is_reconfigured
        return machine if is_usable else replace(machine, shell=Shell(machine.root))

    def follow(self, action: Action, observation: Observation | None) -> None:
        self.keeps_shell = self._keeps_shell(action)
        plan = self.plan(action)
        (run,) = plan.runs
        if plan.recalled or run.first.setting.may_choose or run.first.setting.programs:
            (run,) = self.runs_of(action, self.machine, Setting())
        self.take_in(action, run, self._seen(action, run, observation) if observation else NOTHING_SEEN)

    def _seen(self, action: Action, run: Run, reply: Observation) -> Seen:
        call = classify(action)
        if call.kind == "shell":
            return self._seen_of_command(action, run, reply)
        frame = self.spec.frames.get(frame_name(action))
        if frame is None:
            return NOTHING_SEEN

        def fits(attempt: Attempt) -> bool:
            worded = self._worded(action, attempt, may_guess=True)
            return worded is not None and worded.text == reply.text

        return Seen(fits, None if reply.is_error else strip_frame(frame, call.path, reply.text), 0)

    def _seen_of_command(self, action: Action, run: Run, reply: Observation) -> Seen:
        wrapper = self.spec.wrapper_of(action.name)
        shown = wrapper.unwrap(reply)
        if shown is None or shown.timed_out:
            return NOTHING_SEEN
        is_whole = wrapper.is_whole(shown.output)
        is_as_printed = wrapper.keeps_tabs or "  " not in shown.output

        def fits(attempt: Attempt) -> bool:
            if shown.status is not None and bool(attempt.status) != bool(shown.status):
                return False
            output = attempt.output or ""
            if not is_whole:
                return output.lstrip()[:200] == shown.output.lstrip()[:200]
            if not is_as_printed:
                return output.split() == shown.output.split()
            return output.strip() == shown.output.strip() if wrapper.trims_end else output == shown.output

        # Trimming hides how a file ends.
        shows_trimmed_file = wrapper.trims_end and any(call.name == "cat" for call in run.first.calls)
        return Seen(fits, shown.output if is_whole and is_as_printed and not shows_trimmed_file else None, shown.status)
