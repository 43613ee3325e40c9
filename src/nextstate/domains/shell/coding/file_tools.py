"""Carries out a call of any file tool, and words its outcome."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nextstate.core.types import Observation
from nextstate.core.values import looks_like_error
from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Attempt
from nextstate.domains.shell.bash.programs import after_anything
from nextstate.domains.shell.coding import file_search, operations
from nextstate.domains.shell.coding.calls import SweCall
from nextstate.domains.shell.coding.operations import FileCall, Memory
from nextstate.domains.shell.coding.patches import apply_patch, patched_paths
from nextstate.domains.shell.coding.window import edits_a_file, use_window
from nextstate.domains.shell.coding.wordings import Editor, Outcome
from nextstate.domains.shell.files import Folder

UNWORDED = "\ue000unworded\ue000"
"""The output of an attempt whose outcome is known, but not its wording. A real reply can still rule the attempt out."""
_ON_ONE_FILE: Mapping[str, Callable[[FileCall], Outcome | None]] = {
    "read": operations.read,
    "write": operations.write,
    "edit": operations.edit,
    "insert": operations.insert,
    "undo": operations.undo,
}
_OTHERS: Mapping[str, Callable[[FileCall], Outcome | None]] = {
    "patch": apply_patch,
    "window": use_window,
    "search": file_search.search,
    "list": file_search.list_tree,
}
_REFUSAL = re.compile(
    r"Your proposed edit|No replacement was|The path \S+ (does|is)|File already exists|Parameter `|Invalid "
    r"|No file open|No edit history|Warning: File|(File|Directory) \S+ not found|apply_patch verification|Failed to "
)


def reports_failure(reply: Observation, text: str) -> bool:
    """Some harnesses and some logs do not flag a failure."""
    return reply.is_error or looks_like_error(text) or _REFUSAL.match(text) is not None


@dataclass(frozen=True)
class FileTool:
    call: SweCall
    editor: Editor
    memory: Memory

    def perform(self, attempt: Attempt) -> None:
        outcome = self.outcome(attempt)
        attempt.status = int(outcome is not None and outcome.is_failure)
        if outcome is None:
            attempt.output = f"{UNKNOWN_TEXT}\n" if attempt.gaps else None
            return
        text = self.editor.word(outcome, may_guess=attempt.setting.may_choose or attempt.hit_condition)
        attempt.output = UNWORDED if text is None else text

    def outcome(self, attempt: Attempt) -> Outcome | None:
        use = FileCall(attempt, self.call, self.editor, self.memory)
        try:
            outcome = self._operate(use)
        except OSError as error:
            if attempt.gaps:
                for path in self._paths_it_changes(use):
                    use.forget(path)
                return None
            outcome = operations.os_failure(error, self.call.path)
        places = {"path": self.call.path, "full_path": use.path, "cwd": attempt.machine.locate(".")}
        return outcome and outcome._replace(values={**places, **outcome.values})

    def _operate(self, use: FileCall) -> Outcome | None:
        kind = self.call.kind
        if kind in _OTHERS:
            return _OTHERS[kind](use)
        if kind in _ON_ONE_FILE and self.call.path.startswith("~"):
            kind = "look" if kind == "read" else "other"
        if kind in _ON_ONE_FILE:
            if refused := operations.refusal(use):
                return refused
            is_folder = kind == "read" and isinstance(use.disk.node(use.path), Folder)
            return file_search.view_folder(use) if is_folder else _ON_ONE_FILE[kind](use)
        if kind == "other" and self.call.path[:1] not in ("", "~"):
            use.forget(use.path)
        elif kind == "other":
            use.attempt.machine = after_anything(use.attempt.machine)
        return None

    def _paths_it_changes(self, use: FileCall) -> list[str]:
        if self.call.kind == "patch":
            return patched_paths(use)
        edits = edits_a_file(self.call) if self.call.kind == "window" else self.call.kind in ("edit", "insert", "undo")
        return [use.path] if edits else []
