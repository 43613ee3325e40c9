"""The tracker of a coding agent's tools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.types import Action, Observation
from nextstate.core.values import leaves
from nextstate.domains.shell.bash.attempt import Attempt, Setting
from nextstate.domains.shell.bash.run import Run, run_action
from nextstate.domains.shell.coding.calls import SweCall, call_may_change, classify
from nextstate.domains.shell.coding.file_tools import UNWORDED, FileTool, reports_failure
from nextstate.domains.shell.coding.learn_root import WORKING_DIRECTORY
from nextstate.domains.shell.coding.operations import Memory, text_in_reply
from nextstate.domains.shell.coding.shell_tool import run_command
from nextstate.domains.shell.coding.window import window_after, window_call
from nextstate.domains.shell.coding.wordings import Editor
from nextstate.domains.shell.coding.wrapper import Printed
from nextstate.domains.shell.evidence import NOTHING_SEEN, Seen
from nextstate.domains.shell.files import is_within, with_folder
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.domains.shell.spec import DEFAULT_ROOT
from nextstate.domains.shell.tracker import ShellTracker


@dataclass
class SweTracker(ShellTracker):
    memory: Memory = field(default_factory=Memory)
    is_root_sure: bool = False
    is_other_harness: bool = False
    """A real reply had other line ends than the recordings, so their wordings do not hold for this episode."""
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

    def file_tool(self, action: Action) -> FileTool | None:
        """Returns None for a command that is run by the shell."""
        call: SweCall | None = classify(action)
        if call and call.kind == "shell" and action.name not in self.spec.editors:
            return None
        editor = self.spec.editor_of(action.name)
        if call and call.kind == "shell":
            call = window_call(call.text, self.memory.window) if editor.style == "swe-agent" else None
        elif call and call.kind == "patch" and call.is_typed:
            editor = Editor(style="codex", wordings={"patched": Editor(style="codex").templates("patched")[:1]})
        return FileTool(call, editor, self.memory) if call else None

    def runs_of(self, action: Action, machine: Machine, setting: Setting) -> Sequence[Run]:
        if tool := self.file_tool(action):
            return [run_action(machine, setting, tool.perform)]
        return [run_command(machine, classify(action), self.spec.wrapper_of(action.name), setting)]

    def reply_to(self, action: Action, runs: Sequence[Run]) -> Observation | None:
        (run,) = runs
        if run.output is None or run.output == UNWORDED:
            return None
        may_guess = self.episode.invent or bool(self.invented) or run.hit_condition
        reply = self._wrapped(action, run.first, may_guess=may_guess)
        if reply is None or (not may_guess and (self.is_other_harness or self._shows_guessed_root(action, reply))):
            return None
        return reply if reply.is_error or self.may_change(action) else replace(reply, source="state")

    def _wrapped(self, action: Action, attempt: Attempt, *, may_guess: bool) -> Observation | None:
        call, output = classify(action), attempt.output or ""
        if not call.is_typed:
            return Observation(output, is_error=bool(attempt.status), source="code")
        wrapper, status = self.spec.wrapper_of(action.name), attempt.status
        if self._is_swe_agent(action):
            # SWE-agent shows no status, and hands on a submitted diff as it is.
            status = 0
            wrapper = wrapper.model_copy(update={"trims_end": False}) if call.text.strip() == "submit" else wrapper
        if call.folder and re.search(r"(?im)^directory: (?!\{cwd\})", wrapper.success):
            return None  # The recordings do not show how the wording names another folder.
        cwd = attempt.machine.locate(".")
        return wrapper.wrap(Printed(output, status, attempt.waits), command=call.text, cwd=cwd, may_guess=may_guess)

    def _is_swe_agent(self, action: Action) -> bool:
        return action.name in self.spec.editors and self.spec.editors[action.name].style == "swe-agent"

    def text_of(self, action: Action, reply: Observation) -> str | None:
        """Returns a reply without the shell tool's wrapper, or None if it does not fit that."""
        if not classify(action).is_typed:
            return reply.text
        printed = self.spec.wrapper_of(action.name).unwrap(reply)
        return printed.output if printed else None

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
        if not call.is_typed or wrapper.unwrap(observation) is not None:
            return observation
        output = observation.text.removesuffix("\n") + "\n" if observation.text else ""
        cwd = self.machine.shell.cwd or self.machine.root
        wrapped = wrapper.wrap(Printed(output, int(observation.is_error)), command=call.text, cwd=cwd)
        return replace(observation, text=wrapped.text, is_error=wrapped.is_error) if wrapped else observation

    def note(self, action: Action, observation: Observation) -> None:
        self.keeps_shell = self._keeps_shell(action)
        before, text = self.machine, observation.text
        super().note(action, observation)
        self._remember(action, observation, before)
        self.is_root_sure = self.is_root_sure or self._bears_out_root(action, text)
        if not self.is_root_sure and self.may_change(action):
            self._forget_other_names(classify(action))
        if self._is_swe_agent(action) and text.startswith("[File: ") and "\n" in text:
            has_returns = text.partition("\n")[0].endswith("\r")
            self.is_other_harness = has_returns != (self.spec.wrapper_of(action.name).line_end == "\r\n")

    def _forget_other_names(self, call: SweCall) -> None:
        """If the root is not what it is taken to be, a file in it may also be known under its true path."""
        files, root = self.machine.files, self.machine.root
        outside = [path for path in self.memory.read if not is_within(path, root) and not is_within(path, "/tmp")]
        if call.path in outside:
            files = with_folder(files.forget(root), root)
        else:
            for path in outside:
                files = files.forget(path)
        self.machine = replace(self.machine, files=files) if outside else self.machine

    def commit_unanswered(self, action: Action) -> None:
        before = self.machine
        super().commit_unanswered(action)
        self._remember(action, None, before)

    def _remember(self, action: Action, reply: Observation | None, before: Machine) -> None:
        tool = self.file_tool(action)
        if tool is None:
            return
        path = before.files.resolve(before.locate(tool.call.path))
        text = self.text_of(action, reply) if reply else None
        if tool.call.kind == "window":
            self.memory = replace(self.memory, window=window_after(tool.call, path, text, self.memory.window))
        elif reply and self._says_unread(tool, reply):
            read = {other: node for other, node in self.memory.read.items() if other != path}
            self.memory = replace(self.memory, read=read)
        elif tool.call.kind in ("read", "write", "edit", "insert", "undo"):
            if not (reply and reports_failure(reply, text or "")):
                self.memory = self.memory.after(tool.call, path, before.files.get(path), self.machine.files.get(path))

    def _says_unread(self, tool: FileTool, reply: Observation) -> bool:
        return reply.text in tool.editor.usual.get("unread", ())

    def _keeps_shell(self, action: Action) -> bool | None:
        return False if self.file_tool(action) else self.spec.wrapper_of(action.name).keeps_shell

    def kept_after(self, machine: Machine) -> Machine:
        """Where it is not known whether the shell lasts, a prediction keeps it as one of two possibilities."""
        is_usable = machine.shell.cwd and not machine.shell.is_reconfigured
        if self.keeps_shell and (is_usable or not self.episode.invent):
            return machine
        if self.keeps_shell is False or self.episode.invent:
            return machine if machine.shell is self.machine.shell else replace(machine, shell=self.machine.shell)
        return machine if is_usable else replace(machine, shell=Shell(machine.root))

    def follow(self, action: Action, observation: Observation | None) -> None:
        self.keeps_shell = self._keeps_shell(action)
        (run,) = self.plan(action).runs
        if not run.is_unaided_on(self.machine):
            (run,) = self.runs_of(action, self.machine, Setting())
        tool = self.file_tool(action)
        if observation is None:
            self.take_in(action, run, NOTHING_SEEN)
        elif tool is None:
            self.take_in(action, run, self._seen_of_command(action, run, observation))
        elif not self._says_unread(tool, observation):
            self.take_in(action, run, self._seen_of_file_tool(tool, observation, self.text_of(action, observation)))

    def _seen_of_file_tool(self, tool: FileTool, reply: Observation, text: str | None) -> Seen:
        if text is None:
            return NOTHING_SEEN
        has_failed = reports_failure(reply, text)

        def fits(attempt: Attempt) -> bool:
            if attempt.output == UNWORDED or attempt.status:
                return bool(attempt.status) == has_failed
            return (
                (attempt.output or "").rstrip("\n") == text.rstrip("\n")
                if tool.call.is_typed
                else attempt.output == text
            )

        is_whole_read = tool.call.kind == "read" and tool.call.first is None and not reply.is_error
        is_unflagged_failure = has_failed and text.count("\n") < 2
        shown = text_in_reply(tool.editor, tool.call.path, text) if is_whole_read and not is_unflagged_failure else None
        return Seen(fits, shown, 0)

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
        folders = {attempt.calls[-1].cwd for attempt in run.attempts if attempt.calls and attempt.gaps}
        is_usable = is_whole and is_as_printed and not shows_trimmed_file and len(folders) <= 1
        return Seen(fits, shown.output if is_usable else None, shown.status)
