"""What the terminal and the coding tools share: a machine's known facts, and replies recalled by history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.faults import Fault
from nextstate.core.files import Settings
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, digest
from nextstate.domains.base import Question
from nextstate.domains.shell.conditions import path_of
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
    """Actions whose replies code got right to the letter in the recordings. Only these count in scoring."""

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
    changes: str = ""
    """A digest of the start, and of every action since that may have changed anything."""
    replies: Mapping[str, Observation] = field(default_factory=dict)

    def begin_in(self, root: str, home: str | None) -> None:
        contents = self.state.get("files")
        files = Files.seeded(root, contents) if isinstance(contents, dict) else Files({root: FileKind.FOLDER})
        self.machine = Machine(files, root, home, home or root, harmless=frozenset(self.spec.harmless))
        self.root, self.changes = root, digest(self.start)
        self.set_conditions(())

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        files, conditions = self.machine.files, [*self.spec.standing_conditions, *conditions]
        for path in (path_of(rule, self.root) for rule in conditions):
            files = files.make_folder(path) if files.get(path) is FileKind.ABSENT else files
        changed = self.machine.conditions.changed_to(conditions, files, self.root)
        self.machine = replace(self.machine, files=files, conditions=changed)

    def visible_state(self) -> dict[str, Json]:
        return {"files": FileContents(self.machine.files, self.root)}

    def by_code(self, action: Action) -> Observation | None:
        raise NotImplementedError

    def run(self, action: Action, *, trusting: bool = False) -> ScriptRun:
        raise NotImplementedError

    def _key(self, action: Action) -> str:
        return digest(self.changes, self.machine.cwd, action.name, canonical(action.arguments))

    def recall(self, action: Action) -> Observation | None:
        if (self.episode.invent or action.name in self.spec.exact) and (known := self.by_code(action)):
            return known
        run = self.run(action)
        if run.hindered:
            return None
        if run.repeatable and (earlier := self.replies.get(self._key(action))):
            return replace(earlier, source="state")
        # Recordings did not start from a scenario's own files.
        own_files = "files" in self.episode.scenario.state or self.episode.scenario.state_files
        is_guess = not (run.repeatable or self.episode.invent)
        return None if own_files or is_guess else self.recorded(f"call {action.name}", self._key(action))

    def question(self, action: Action) -> Question:
        return Question(facts=list(self._facts(self.run(action).named)), may_fail=action.name != "keystrokes")

    def _facts(self, paths: list[str]) -> Iterator[str]:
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
                inside = (
                    p[len(path) :].lstrip("/")
                    for p, e in files.entries.items()
                    if is_within(p, path) and e not in (None, FileKind.ABSENT)
                )
                names = sorted(name for name in inside if name and "/" not in name)[:100]
                extent = "exactly" if path in files.complete else "at least"
                yield f"{path} holds {extent}: {', '.join(names) or 'nothing'}"
            elif entry is FileKind.ABSENT and path in files.entries:
                yield f"{path} does not exist."
            elif path in files.stale:
                yield f"Before a command that may have changed it, {path} held:\n{files.stale[path][:_LONGEST_FACT]}"

    def may_invent(self, action: Action) -> bool:
        """Only the content of a file that nobody has seen."""
        run = self.run(action)
        return bool(run.unread) and not run.changed and not any(path in run.machine.files.stale for path in run.named)

    def commit_unanswered(self, action: Action) -> None:
        run = self.run(action)
        if run.changed:
            self.changes = digest(self._key(action), "unanswered")
        self.machine = run.machine

    def settle(self, action: Action, observation: Observation, run: ScriptRun, output: str | None) -> None:
        """Adopt a run's outcome. `output` is what it printed, where that could be told from the reply."""
        key = self._key(action)
        self.record(f"call {action.name}", key, observation)
        machine = run.machine
        if run.output is None and output is not None and len(run.unread) == len(run.named) == 1 and not run.changed:
            is_missing = output.endswith(": No such file or directory\n") and output.count("\n") == 1
            if is_missing or not (observation.is_error or output.startswith("cat: ")):
                machine = replace(
                    machine, files=machine.files.put(run.unread[0], FileKind.ABSENT if is_missing else output)
                )
        if run.changed:
            # A write that a condition spoiled leads to a state that no recording was in.
            self.changes = digest(key, "hindered") if run.hindered else key
        elif machine.cwd == self.machine.cwd and not run.hindered:
            self.replies = {**self.replies, key: observation}
        self.machine = machine
