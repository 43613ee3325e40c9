"""`grep`, which searches a tree without copying its files, and says where its reply rests on a guess."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import re2

from nextstate.domains.shell.bash.attempt import Doubt, NotFollowed, Question
from nextstate.domains.shell.files import File, Folder, Link
from nextstate.domains.shell.tools.base import ToolRun, text_of, whole_number
from nextstate.domains.shell.tools.patterns import compiled, glob_matcher, translate

_LETTERS = "A:B:C:cEe:FHhIiLlm:noPqRrsvwxZ"
_LONG = {
    "after-context=": "A",
    "before-context=": "B",
    "context=": "C",
    "count": "c",
    "exclude-dir=": "exclude-dir",
    "exclude=": "exclude",
    "extended-regexp": "E",
    "files-with-matches": "l",
    "fixed-strings": "F",
    "ignore-case": "i",
    "include=": "include",
    "invert-match": "v",
    "line-number": "n",
    "max-count=": "m",
    "only-matching": "o",
    "quiet": "q",
    "recursive": "r",
}
_CHANGE_NOTHING = ("--color=never", "--color=auto", "--color", "--line-buffered")
_OVERRULE_EACH_OTHER = ("EFP", "Hh", "lLc", "oA", "oB", "oC", "ov", "ow", "mA", "mC")


def grep(run: ToolRun) -> None:
    words = [word for word in run.call.arguments if word not in _CHANGE_NOTHING]
    implied = {"egrep": ["-E"], "fgrep": ["-F"]}.get(run.call.name, [])
    options, names = run.parse(_LETTERS, _LONG, implied + words)
    run.speaker = "grep"
    patterns = [value for option, value in run.given if option == "e"]
    if not (patterns or names) or any(len(options.keys() & set(group)) > 1 for group in _OVERRULE_EACH_OTHER):
        raise NotFollowed
    if ("Z" in options and "l" not in options) or options.get("m") == "0":
        raise NotFollowed
    patterns = "\n".join(patterns or [names.pop(0)]).split("\n")
    search = _Search(run, options, _expression(patterns, options), _literal(patterns, options), len(names) > 1)
    search.through(names)


def _literal(patterns: list[str], options: dict[str, str]) -> bytes | None:
    """Returns the text to look for, if that needs no regular expression."""
    is_plain = len(patterns) == 1 and re.fullmatch(r"[\w :=,/-]+", patterns[0]) and options.keys().isdisjoint("iwx")
    return patterns[0].encode() if is_plain else None


def _expression(patterns: list[str], options: dict[str, str]) -> str:
    if "F" in options:
        patterns = [re2.escape(pattern) for pattern in patterns]
    elif "P" not in options:
        patterns = [translate(pattern, is_extended="E" in options) for pattern in patterns]
    expression = f"(?{'i' if 'i' in options else ''}:{'|'.join(patterns)})"
    if "x" in options:
        return f"^{expression}$"
    return rf"(?:^|\W){expression}(?:\W|$)" if "w" in options else expression


@dataclass
class _Search:
    run: ToolRun
    options: dict[str, str]
    expression: str
    literal: bytes | None
    shows_names: bool
    has_selected: bool = False
    has_printed_lines: bool = False

    def __post_init__(self) -> None:
        globs = [(key, glob_matcher(glob.rstrip("/"))) for key, glob in self.run.given if "clude" in key]
        self.folder_globs = [(key, matches) for key, matches in globs if key == "exclude-dir"]
        self.file_globs = [(key, matches) for key, matches in globs if key != "exclude-dir"]
        if self.literal is None:
            self._regex(b"")

    def _regex(self, content: bytes) -> Any:
        return compiled(self.expression, is_ascii=content.isascii(), is_posix="P" not in self.options)

    def through(self, names: list[str]) -> None:
        run = self.run
        is_recursive = "r" in self.options or "R" in self.options
        if not names and is_recursive:
            self._folder("", run.call.cwd)
        for name in names or ([] if is_recursive else ["-"]):
            if self.has_selected and "q" in self.options:
                break
            self._operand(name, is_recursive=is_recursive)
        if "s" in self.options:
            run.printed = [piece for piece in run.printed if not piece.errors or "binary file" in piece.errors]
        if self.has_selected and "q" in self.options:
            run.status = 0
        elif not run.status:
            run.status = 0 if self.has_selected else 1

    def _operand(self, name: str, *, is_recursive: bool) -> None:
        run = self.run
        if name == "-":
            self._file("(standard input)", "", File(run.read(name)), shows_name=self.shows_names)
            return
        node = run.existing(name, "{}", status=2)
        suffixes = [name, *(name[slash.end() :] for slash in re.finditer("/", name))]
        if node is None or self._is_excluded(suffixes, is_folder=isinstance(node, Folder)):
            return
        if isinstance(node, File):
            self._file(name, run.disk.files.resolve(run.path(name)), node, shows_name=self.shows_names)
        elif is_recursive:
            self._folder(name.rstrip("/") + "/", run.path(name))
        elif self.options.keys() & {"c", "L"}:
            raise NotFollowed
        else:
            run.fail("{}", name, reason="Is a directory", status=2)

    def _is_excluded(self, spellings: list[str], *, is_folder: bool) -> bool:
        """The last glob that matches decides. If none does, only a first `--include` leaves a file out."""
        globs = self.folder_globs if is_folder else self.file_globs
        for key, matches in reversed(globs):
            if any(map(matches, spellings)):
                return key != "include"
        return bool(globs) and globs[0][0] == "include"

    def _folder(self, prefix: str, path: str) -> None:
        files_with_output = 0
        for name, file_path, file in self._files_in(prefix, self.run.disk.files.resolve(path)):
            pieces = len(self.run.printed)
            self._file(name, file_path, file, shows_name=True)
            files_with_output += len(self.run.printed) > pieces
        if files_with_output > 1:
            self.run.attempt.assumes(Doubt.ORDER)

    def _files_in(self, prefix: str, path: str) -> Iterator[tuple[str, str, File]]:
        for name, node in self.run.disk.in_disk_order(path):
            if isinstance(node, Link) and "R" in self.options:
                raise NotFollowed
            if self._is_excluded([name], is_folder=isinstance(node, Folder)):
                continue
            if isinstance(node, Folder):
                yield from self._files_in(f"{prefix}{name}/", f"{path.rstrip('/')}/{name}")
            elif isinstance(node, File):
                yield prefix + name, f"{path.rstrip('/')}/{name}", node

    def _file(self, name: str, path: str, file: File, *, shows_name: bool) -> None:
        run, options = self.run, self.options
        is_output = run.attempt.assumed and Question(Doubt.IS_OPENED_FIRST, path) in run.attempt.assumed
        if is_output and not options.keys() & set("clLq"):
            run.fail("{}", name, reason="input file is also the output", status=2)
            return
        content = file.content or b""
        if file.binary_size is not None:
            selected = [0] if "I" not in options and run.attempt.assumes(Doubt.BINARY) else []
        else:
            content = run.disk.read(path) if file.content is None else content
            selected = self._selected(content)[: whole_number(options["m"]) if "m" in options else None]
        if not selected and "L" not in options and "c" not in options:
            return
        is_binary = file.binary_size is not None or b"\0" in content
        if is_binary and "I" in options:
            selected = []
        if selected and path:
            run.disk.note_look(path)
        self.has_selected = self.has_selected or bool(selected)
        label = name if (shows_name or "H" in options) and "h" not in options else None
        if "q" in options:
            return
        if "l" in options or "L" in options:
            if bool(selected) == ("l" in options):
                run.print(name + ("\0" if "Z" in options else "\n"))
        elif "c" in options:
            run.print(f"{label}:{len(selected)}\n" if label else f"{len(selected)}\n")
        elif selected and is_binary:
            run.fail("{}", name, reason="binary file matches", status=run.status)
        elif selected:
            self._print_lines(label, content, selected)

    def _selected(self, content: bytes) -> list[int]:
        """Returns the numbers of the selected lines, counted from 0."""
        regex = None if self.literal else self._regex(content)
        end = len(content) - content.endswith(b"\n")
        numbers: list[int] = []
        start = number = 0
        while content and start <= end:
            if regex:
                found = regex.search(content, start, end)
                at = found.start() if found else -1
            else:
                at = content.find(self.literal or b"", start)
            if at < 0:
                break
            number += content.count(b"\n", start, at)
            numbers.append(number)
            line_end = content.find(b"\n", at)
            start, number = (end if line_end < 0 else line_end) + 1, number + 1
        if "v" in self.options and content:
            return sorted(set(range(content.count(b"\n", 0, end) + 1)).difference(numbers))
        return numbers

    def _print_lines(self, label: str | None, content: bytes, selected: list[int]) -> None:
        options = self.options
        lines = content.removesuffix(b"\n").split(b"\n")
        before, after = (whole_number(options.get(side, options.get("C", "0"))) for side in "BA")
        has_context = bool(options.keys() & set("ABC"))
        is_selected, rows = set(selected), []
        next_unshown = None
        for match in selected:
            first = max(match - before, next_unshown or 0)
            if has_context and self.has_printed_lines and first != next_unshown:
                rows.append("--\n")
            self.has_printed_lines = True
            next_unshown = min(match + after + 1, len(lines))
            for number in range(first, next_unshown):
                mark = ":" if number in is_selected else "-"
                prefix = (f"{label}{mark}" if label else "") + (f"{number + 1}{mark}" if "n" in options else "")
                parts = [lines[number]]
                if "o" in options:
                    parts = [found[0] for found in self._regex(content).finditer(lines[number]) if found[0]]
                rows += [f"{prefix}{text_of(part)}\n" for part in parts]
        self.run.print("".join(rows))
