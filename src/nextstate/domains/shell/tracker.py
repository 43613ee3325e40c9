"""What the trackers of the terminal and of the coding tools share.

A reply is computed from the known machine where that is possible. Otherwise it is recalled from an earlier call, in
this episode or a recording, that had the same history of changes before it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.faults import Fault
from nextstate.core.files import Settings
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, digest
from nextstate.domains.base import Question
from nextstate.domains.shell.conditions import NOT_FOUND, path_of
from nextstate.domains.shell.files import FileKind, Files, is_within
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.run import ScriptRun
from nextstate.domains.simple import SimpleSpec, SimpleTracker
from nextstate.state.records import Undetermined

_LONGEST_FACT = 6000


class Frame(Settings):
    """How a tool words a success. `{path}` stands for the file."""

    before: str = ""
    after: str = ""
    numbering: str | None = None
    """What stands before each line of a file, such as `{:>6}\\t`, if lines are numbered."""


class ShellSpec(SimpleSpec):
    root: str = "/workspace"
    """The folder that an episode starts in, unless its first screen says otherwise."""
    frames: dict[str, Frame] = {}
    missing_commands: list[str] = []
    read_only: list[str] = []
    """Folders on a read-only file system."""
    harmless: list[str] = []
    """Opaque commands that change no file, by their first words. With ` FILE`, not even those that they name."""
    exact: list[str] = []
    """The actions whose computed replies matched the recordings exactly. In scoring, only these are computed."""

    @property
    def standing_conditions(self) -> list[Fault]:
        missing = [Fault(kind="missing_command", command=self.missing_commands)] if self.missing_commands else []
        return [*missing, *(Fault(kind="read_only", path=folder) for folder in self.read_only)]


@dataclass(frozen=True)
class FileContents:
    """`files[path]` in an expression: the file's text, or None where there is no such file."""

    files: Files
    root: str

    def part(self, name: str) -> str | None:
        entry = self.files.get(Machine(cwd=self.root).locate(name or "."))
        if entry in (None, FileKind.FILE):
            raise Undetermined
        return entry if isinstance(entry, str) else None


@dataclass
class ShellTracker(SimpleTracker):
    spec: ShellSpec
    state: Mapping[str, Json] = field(default_factory=dict)
    root: str = "/"
    machine: Machine = field(default_factory=Machine)
    history: str = ""
    """A digest of the start, and of every action since that may have changed anything."""
    replies: Mapping[str, Observation] = field(default_factory=dict)

    def begin_in(self, root: str, home: str | None) -> None:
        """Sets up the machine for an episode that starts in the folder `root`."""
        contents = self.state.get("files")
        files = Files.seeded(root, contents) if isinstance(contents, dict) else Files({root: FileKind.FOLDER})
        self.machine = Machine(files, root, home, home or root, harmless=frozenset(self.spec.harmless))
        self.root = root
        self.history = digest(self.start)
        self.set_conditions(())

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        rules = [*self.spec.standing_conditions, *conditions]
        files = self.machine.files
        for rule in rules:
            path = path_of(rule, self.root)
            if files.get(path) is FileKind.ABSENT:
                files = files.make_folder(path)
        changed = self.machine.conditions.changed_to(rules, files, self.root)
        self.machine = replace(self.machine, files=files, conditions=changed)

    def visible_state(self) -> dict[str, Json]:
        return {"files": FileContents(self.machine.files, self.root)}

    def compute_reply(self, action: Action) -> Observation | None:
        """Returns the reply if the known machine determines it."""
        raise NotImplementedError

    def run(self, action: Action, *, assume_success: bool = False) -> ScriptRun:
        """Tries the action on the known machine, without changing the tracker."""
        raise NotImplementedError

    def _key(self, action: Action) -> str:
        return digest(self.history, self.machine.cwd, action.name, canonical(action.arguments))

    def recall(self, action: Action) -> Observation | None:
        if (self.episode.invent or action.name in self.spec.exact) and (known := self.compute_reply(action)):
            return known
        run = self.run(action)
        if run.hit_condition:
            return None
        if run.repeatable and (earlier := self.replies.get(self._key(action))):
            return replace(earlier, source="state")
        # Recordings did not start from a scenario's own files.
        if "files" in self.episode.scenario.state or self.episode.scenario.state_files:
            return None
        if not run.repeatable and not self.episode.invent:
            return None
        return self.recorded(f"call {action.name}", self._key(action))

    def question(self, action: Action) -> Question:
        return Question(facts=list(self._facts(self.run(action).named_paths)), may_fail=action.name != "keystrokes")

    def _facts(self, paths: list[str]) -> Iterator[str]:
        """Yields what the world model is told about the machine, and about these paths."""
        machine, files = self.machine, self.machine.files
        if machine.cwd:
            yield f"The working directory is {machine.cwd}."
        if disk := machine.conditions.disk:
            yield f"`df -h` prints:\n{disk.report(human=True)}"
        yield from (f"${name} is {value!r}." for name, value in machine.variables.items())
        for path in dict.fromkeys([*paths, machine.cwd or "/"]):
            entry = files.get(path)
            if isinstance(entry, str):
                yield f"{path} holds:\n{entry[:_LONGEST_FACT]}"
            elif entry is FileKind.FOLDER:
                names = _names_in(files, path)[:100]
                extent = "exactly" if path in files.complete else "at least"
                yield f"{path} holds {extent}: {', '.join(names) or 'nothing'}"
            elif entry is FileKind.ABSENT and path in files.entries:
                yield f"{path} does not exist."
            elif path in files.stale:
                yield f"Before a command that may have changed it, {path} held:\n{files.stale[path][:_LONGEST_FACT]}"

    def may_invent(self, action: Action) -> bool:
        """A weak model may invent only the content of a file that nobody has seen."""
        run = self.run(action)
        was_seen = any(path in run.machine.files.stale for path in run.named_paths)
        return bool(run.unknown_files) and not run.changed and not was_seen

    def commit_unanswered(self, action: Action) -> None:
        run = self.run(action)
        if run.changed:
            self.history = digest(self._key(action), "unanswered")
        self.machine = run.machine

    def adopt_run(self, action: Action, observation: Observation, run: ScriptRun, output: str | None) -> None:
        """Takes a run as what happened. `output` is what it really printed, if that can be told from the reply."""
        key = self._key(action)
        self.record(f"call {action.name}", key, observation)
        machine = run.machine
        only_printed_a_file = len(run.unknown_files) == len(run.named_paths) == 1 and not run.changed
        if only_printed_a_file and run.output is None and output is not None:
            path = run.unknown_files[0]
            if output.endswith(f": {NOT_FOUND}\n") and output.count("\n") == 1:
                machine = replace(machine, files=machine.files.put(path, FileKind.ABSENT))
            elif not observation.is_error and not output.startswith("cat: "):
                machine = replace(machine, files=machine.files.put(path, output))
        if run.changed:
            # A write that a condition spoiled leads to a state that no recording was in.
            self.history = digest(key, "hindered") if run.hit_condition else key
        elif machine.cwd == self.machine.cwd and not run.hit_condition:
            self.replies = {**self.replies, key: observation}
        self.machine = machine


def _names_in(files: Files, folder: str) -> list[str]:
    """Returns the sorted names of what is known to exist directly in the folder."""
    names = []
    for path, entry in files.entries.items():
        if is_within(path, folder) and entry not in (None, FileKind.ABSENT):
            name = path[len(folder) :].lstrip("/")
            if name and "/" not in name:
                names.append(name)
    return sorted(names)
