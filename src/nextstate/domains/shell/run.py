"""A line or a script, followed as far as it can be, and what its opaque commands may have done."""

import contextlib
import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from nextstate.domains.shell.conditions import NO_SPACE, UNKNOWN_PAGES
from nextstate.domains.shell.files import FileKind
from nextstate.domains.shell.machine import Machine, Unsure
from nextstate.domains.shell.process_faults import mishap
from nextstate.domains.shell.programs import Asks, Programs
from nextstate.domains.shell.syntax import Command, Opaque, expand, parse
from nextstate.domains.shell.writer import Refused


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILTERS = _words("cat cut egrep grep head nl sed sort tail tr uniq")
_READS = _FILTERS | _words(": date df diff du echo file find id ls printf pwd stat tree true uname wc which whoami")
_CHANGES_ITS_OPERANDS = _words("chmod cp mkdir mv rm rmdir tee touch truncate")
_RECONFIGURES_THE_SHELL = _words("alias exec set shopt trap umask")
_CHANGES_THE_SHELL = _words(". source eval cd pushd popd export unset read declare let for select do then else")
_SPECIAL_VARIABLE = re.compile(r"(PS[12]|IFS|HOME|CDPATH|PROMPT_COMMAND)=|PATH=(?!.*\$\{?PATH)")
_WRITING_OPTION = {
    "sed": re.compile(r"-[A-Za-z]*i|--in-place"),
    "sort": re.compile(r"-[A-Za-z]*o|--output"),
    "tree": re.compile(r"-[A-Za-z]*o"),
    "find": re.compile(r"-(exec|delete|ok|fprint)"),
}
_ONLY_READS = _READS - _WRITING_OPTION.keys()
_IN_PLACE_WITHOUT_BACKUP = re.compile(r"-[A-Za-hj-z]*i|--in-place")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)


def may_change_anything(script: str) -> bool:
    """On a machine of which nothing is known. The plainest commands tell by their words alone."""
    with contextlib.suppress(Opaque):
        commands = parse(script)
        if any(one.target not in (None, "/dev/null") or _CHANGES_ITS_OPERANDS & {*one.words[:1]} for one in commands):
            return True
        if "$" not in script and all(one.words and one.words[0] in _ONLY_READS for one in commands):
            return False
    return ScriptRun(Machine(cwd="/workspace")).script(script).changed


@dataclass
class ScriptRun(Programs):
    output: str | None = ""
    """None once it is not determined."""
    waits: bool = False
    """Its last command has not ended: it hangs, or `output` ends with its question."""
    repeatable: bool = True
    """In the same state it prints the same, unlike `date` or `echo $?`."""
    named: list[str] = field(default_factory=list)
    opaque: list[str] = field(default_factory=list)
    """The commands that may have changed anything, as `harmless` would name them."""

    def script(self, text: str) -> "ScriptRun":
        try:
            commands = parse(text)
        except Opaque:
            self._lose_everything(shell=True)
            return self
        pipelines: list[list[Command]] = []
        for command in commands:
            pipelines += [] if command.joined_by == "|" else [[]]
            pipelines[-1].append(command)
        for pipeline in pipelines:
            joint = pipeline[0].joined_by
            is_skipped = self.output is not None and joint != ";" and (self.status == 0) != (joint == "&&")
            if not (is_skipped or self.waits or self._meets_mishap(pipeline)):
                is_sure = (self.output is not None or joint == ";") and len(pipeline) == 1
                for command in pipeline:
                    self._command(command, follow=is_sure and not command.errors_to and self.machine.is_stock)
        self.unread *= len(commands) == 1  # Other commands' output would pass for the file's content.
        return self

    def _shell(self, command: Command) -> str:
        return "bash: " if self.on_terminal else f"bash: line {command.line}: "

    def _print(self, text: str) -> None:
        self.output = None if self.output is None else self.output + text

    def _meets_mishap(self, pipeline: list[Command]) -> bool:
        """Whether a condition settles the whole pipeline."""
        machine, (first, *rest) = self.machine, pipeline
        if not machine.conditions.rules:
            return False
        mishaps = [
            mishap(machine.conditions, [word.strip("'\"") for word in command.words] or [":"], self._shell(command))
            for command in pipeline
        ]
        self.hindered |= any(mishaps)
        if not mishaps[0] or first.target or not all(c.words and c.words[0] in _FILTERS and not c.target for c in rest):
            return False
        self._print("" if first.errors_to == "/dev/null" else mishaps[0].output)
        self.status, self.waits = 0 if rest else mishaps[0].status or 0, mishaps[0].status is None
        return True

    def _command(self, command: Command, *, follow: bool) -> None:
        before = self.machine
        words = [expand(word, before.variables, before.home) for word in command.words]
        target = command.target and expand(command.target, before.variables, before.home)
        self.named += [before.locate(word) for word in [*words[1:], target] if word and before.cwd]
        is_special = any(map(_SPECIAL_VARIABLE.match, command.words[-2:])) and len(words) <= 1 + (words[0] == "export")
        try:
            if follow and target:
                self.permit(before.path(target))
            if not follow or is_special or None in words or (command.target and not target):
                raise Unsure
            self._follow([word or "" for word in words] or [":"], target, command)
        except Refused as refused:
            self._print(f"{self._shell(command)}{target}: {refused}\n")
            self.status = 1
        except Asks as question:
            self._print(str(question))
            self.waits = True
        except Unsure:
            self.machine, self.output = before, None
            self._opaque(command, words, target)
            if is_special or (words and words[0] in _RECONFIGURES_THE_SHELL):
                self.machine = replace(self.machine, is_stock=False)

    def _follow(self, words: list[str], target: str | None, command: Command) -> None:
        (program, *rest), self.status = words, 0
        if len(words) == 1 + (program == "export") and (assigned := _ASSIGNMENT.fullmatch(words[-1])) and not target:
            self.machine = replace(self.machine, variables={**self.machine.variables, assigned[1]: assigned[2]})
            self.changed = True
            return
        if (
            target
            and program not in ("echo", "printf")
            and (program == "ls" or self.machine.path(target) in map(self.machine.locate, rest))
        ):
            raise Unsure  # The shell makes or empties the target before it is read.
        printed = self.printed_by(program, rest, command.heredoc, to_screen=self.on_terminal and not target)
        if target and self.status and program == "cat" and len(rest) == 1:
            self._print(printed or "")  # That was an error, which is not redirected.
            printed = ""
        elif (printed is None and not (target and self.trusting)) or (target and self.status):
            raise Unsure
        if not target:
            self._print(printed or "")
            return
        try:
            self.write(target, printed, append=command.appends)
        except Refused:
            if program not in ("cat", "echo", "printf", "pwd"):
                raise Unsure from None
            # `cat` copies between files in the kernel, unless it has to append.
            who = f"cat: {rest[0]}" if rest and not command.appends else "cat: write error"
            self._print(
                self.fail("-", who if program == "cat" else f"{self._shell(command)}{program}: write error", NO_SPACE)
            )

    def _opaque(self, command: Command, words: list[str | None], target: str | None) -> None:
        program, operands = words[0] if words else ":", words[1:]
        unknown = (typed for typed, word in zip(command.words, words, strict=True) if word is None)
        self.repeatable &= program != "date" and not any("$" in typed for typed in unknown)
        option = _WRITING_OPTION.get(program or "")
        writing = [word for word in command.words[1:] if option and option.match(word)]
        in_place = program == "sed" and writing and all(map(_IN_PLACE_WITHOUT_BACKUP.fullmatch, writing))
        changes = [target] if command.target else []
        if program in _CHANGES_ITS_OPERANDS or in_place:
            changes += [word for word in operands if not (word and word.startswith("-"))]
        elif (
            (program not in _READS and operands not in (["--help"], ["--version"]))
            or writing
            or any("$(" in word for word in command.words)
        ):
            self._run_unknown(command, words)
        if changes:
            self._lose(changes, program or "")

    def _run_unknown(self, command: Command, words: list[str | None]) -> None:
        program, operands = words[0], words[1:]
        in_the_shell = program is None or program in _CHANGES_THE_SHELL or "=" in program
        if not in_the_shell and None not in words:
            # The program and what it is asked to do, as in `git status` or `python -m pytest`.
            length = next((at + 1 for at, word in enumerate(command.words) if at and word[0] != "-"), len(words))
            name = re.sub(r"\b\d+\b", "0", " ".join(command.words[:length]))
            files = [word for word in words[length:] if word and self.machine.cwd and self._may_be_file(word)]
            self.opaque += [name, *[f"{name} FILE"] * bool(files)]
            if name in self.machine.harmless or f"{name} FILE" in self.machine.harmless:
                # Its reply can still depend on its having run before, so the history takes note of it.
                self.changed = True
                if files and f"{name} FILE" not in self.machine.harmless:
                    self._lose([*files], program or "")
                return
        self._lose_everything(shell=in_the_shell)
        known, conditions = self.machine.files, self.machine.conditions
        installed = conditions.installed.union(filter(None, operands) if "install" in operands else ())
        self.machine = replace(
            self.machine,
            files=replace(known, suspect=known.suspect.union(self.named)),
            conditions=replace(conditions, installed=installed),
        )

    def _may_be_file(self, word: str) -> bool:
        return not word.startswith("-") and self.machine.files.get(self.machine.locate(word)) is not FileKind.ABSENT

    def _lose(self, names: list[str | None], program: str) -> None:
        files, conditions, cwd = self.machine.files, self.machine.conditions, self.machine.cwd
        paths = [self.machine.locate(name) for name in names if name] if all(names) and cwd else ["/"]
        for path in paths if paths != ["/"] else [cwd or "/"]:
            self.hindered |= bool(conditions.obstacle(path) or (program != "rm" and conditions.disk_at(path)))
            conditions = conditions.freeing(path, UNKNOWN_PAGES * (program in ("rm", "truncate")))
        above = [str(folder) for path in paths if program == "mkdir" for folder in PurePosixPath(path).parents]
        paths += [folder for folder in above if files.get(folder) is FileKind.ABSENT]
        files = files.forget(paths, reshaped=program in ("mv", "cp", "mkdir"))
        suspect = files.suspect.union(paths) if program == "chmod" else files.suspect
        self.machine = replace(self.machine, files=replace(files, suspect=suspect), conditions=conditions)
        self.changed = True

    def _lose_everything(self, *, shell: bool) -> None:
        self.output, self.changed = None, True
        self.machine = replace(self.machine, files=self.machine.files.forget())
        if shell:
            self.machine = replace(self.machine, cwd=None, variables={})
