"""What a git command sees and changes: the history, and the files below the machine's root."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nextstate.domains.shell.bash.attempt import Doubt, NotFollowed, PathGap
from nextstate.domains.shell.bash.disk import EXECUTABLE_MODE, FILE_MODE, Disk
from nextstate.domains.shell.files import ABSENT, Absent, File, Folder, Link, Node, Unknown, is_within, last_known
from nextstate.domains.shell.git.history import Commit, History, Snapshot, Tracked
from nextstate.domains.shell.git.ignore import IgnoreRules, matcher
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import Pathspec, folders_above

_REVISION = re.compile(r"([^~^]+)((?:~\d*|\^)*)")
_HARMLESS_ATTRIBUTE = re.compile(r"-?(text|eol=lf|linguist|export-|whitespace|merge)")


class Missing(Exception):
    """The content of these paths is needed, and is not known."""


@dataclass
class WorkTree:
    """Paths are relative to the root."""

    disk: Disk
    cwd: str
    user: Mapping[str, str]
    """The name and address that `-c` gives for this call."""
    is_on_terminal: bool
    is_paged: bool

    @property
    def root(self) -> str:
        return self.disk.attempt.machine.root

    @property
    def folder(self) -> str:
        """The working directory."""
        return self.cwd.removeprefix(self.root).strip("/")

    @property
    def history(self) -> History:
        history = self.disk.attempt.machine.git
        if history is None:
            raise NotFollowed
        return history

    def update(self, **changes: Any) -> None:
        """Changes the history. How git fails under a condition is not followed."""
        attempt = self.disk.attempt
        conditions, git_folder = attempt.machine.conditions, self.absolute(".git")
        if conditions.disk_at(git_folder) or conditions.has_obstacle_within(git_folder):
            attempt.hit_condition = True
            raise NotFollowed
        attempt.machine = replace(attempt.machine, git=replace(self.history, **changes))

    def absolute(self, path: str) -> str:
        return posixpath.join(self.root, path).rstrip("/") or "/"

    def node(self, path: str) -> Node:
        return self.disk.files.get(self.absolute(path))

    def pathspec(self, words: Sequence[str]) -> Pathspec:
        return Pathspec(words, self.cwd, self.root)

    # Names and ids

    def made_up(self, text: str) -> str:
        """Returns text that the real machine may print otherwise."""
        return f"{text}?" if self.disk.attempt.assumes(Doubt.DETAILS) else text

    def branch_name(self, name: str | None) -> str:
        if name is None:
            raise NotFollowed
        return self.made_up(name) if name == self.history.doubted_branch else name

    def short(self, full_id: str, *, is_made_up: bool = False) -> str:
        text = full_id[: self.history.id_length]
        return self.made_up(text) if is_made_up or not self.history.is_id_length_known else text

    def id_of(self, commit: Commit, *, is_short: bool = True) -> str:
        if is_short:
            return self.short(commit.id, is_made_up=commit.is_made_up)
        return self.made_up(commit.id) if commit.is_made_up else commit.id

    def commits_from(self, revision: str) -> tuple[Commit, ...]:
        """Returns the commit that is so named, and those before it. It is empty if that is not known."""
        history = self.history
        match = _REVISION.fullmatch(revision)
        if match is None:
            return ()
        name, steps = match.groups()
        start = sum(int(step[1:] or 1) for step in re.findall(r"~\d*|\^", steps))
        commits = history.commits
        if name in history.other_branches:
            commits = history.other_branches[name] or ()
        elif name not in ("HEAD", history.branch):
            found = [at for at, commit in enumerate(commits) if len(name) >= 7 and commit.id.startswith(name)]
            start += found[0] if found else len(commits)
        # After a merge, the list has the commits of several lines.
        return commits[start:] if all(len(commit.parents) == 1 for commit in commits[:start]) else ()

    def files_at(self, revision: str) -> Snapshot:
        commits = self.commits_from(revision)
        if not commits or commits[0].files is None:
            raise NotFollowed
        return commits[0].files

    def revisions_and_paths(self, options: Options) -> tuple[list[str], Pathspec]:
        """Without `--`, git takes a word for a path only if that exists."""
        if options.paths is not None:
            return options.operands, self.pathspec(options.paths)
        words, revisions = list(options.operands), []
        while words and self.commits_from(words[0]):
            revisions.append(words.pop(0))
        for word, path in self.pathspec([*revisions, *words]).patterns.items():
            exists = isinstance(last_known(self.node(path)), File | Link | Folder)
            require(exists != (word in revisions) and word not in self.history.other_branches)
        return revisions, self.pathspec(words)

    # Reading

    def current(self, path: str) -> Tracked | Absent | Unknown:
        """Returns the file as git would store it."""
        node, staged = self.node(path), self.history.index.get(path)
        if posixpath.basename(path) in self.disk.attempt.script:
            # The script may redirect the command's output to this file.
            self.disk.attempt.looked_at.add(self.absolute(path))
        if node is staged:
            return node
        require(not isinstance(node, Folder) and not isinstance(staged, Folder))
        require(not any(isinstance(self.node(folder), File | Link) for folder in folders_above(path)))
        if not isinstance(node, File):
            return node
        self.check_attributes(path, node, staged)
        mode = staged.mode if node.mode is None and isinstance(staged, File) else node.mode
        mode = EXECUTABLE_MODE if mode is not None and mode & 0o100 else FILE_MODE
        if node.mode is None and node.content is None:
            return node
        return node if mode == node.mode else replace(node, mode=mode)

    def snapshot(self, paths: Iterable[str], *, needs_content: bool = True) -> dict[str, Tracked]:
        """Returns those of these files that exist."""
        index = self.history.index
        files: dict[str, Tracked] = {}
        missing = []
        for path in paths:
            node = self.current(path)
            is_unread = isinstance(node, File) and node.size is None and node is not index.get(path)
            if isinstance(node, Unknown) or (is_unread and needs_content):
                missing.append(path)
            elif not isinstance(node, Absent):
                files[path] = node
        if missing:
            raise Missing(*missing)
        return files

    def check_attributes(self, path: str, *versions: Node | None) -> None:
        """Attributes that change how a file is stored or shown are not followed."""
        has_returns = any(isinstance(node, File) and b"\r" in (node.content or b"") for node in versions)
        for prefix in ["", *(f"{folder}/" for folder in folders_above(path))]:
            rules = last_known(self.node(f"{prefix}.gitattributes"))
            if not isinstance(rules, File) or not rules.text:
                continue
            for line in rules.text.splitlines():
                pattern, *attributes = line.split() or ["#"]
                if not pattern.startswith("#") and matcher(pattern)(path.removeprefix(prefix), False):
                    require(not has_returns and all(map(_HARMLESS_ATTRIBUTE.match, attributes)))

    def untracked(self, pathspec: Pathspec) -> list[str]:
        """Returns the files that are neither in the index nor ignored."""
        # git may warn of a folder that it cannot open.
        folders = [folder for path in pathspec.patterns.values() for folder in folders_above(path)]
        require(not any(self.node(folder) is ABSENT for folder in folders))
        return sorted(self._untracked_in("", IgnoreRules().with_file("", self.history.exclude), pathspec))

    def _untracked_in(self, prefix: str, rules: IgnoreRules, pathspec: Pathspec) -> Iterator[str]:
        children = self._children(prefix, pathspec)
        require(not prefix or ".git" not in children)
        rules = self._rules_in(prefix, rules)
        for name, node in children.items():
            path, is_folder = prefix + name, isinstance(node, Folder)
            # pytest's cache ignores itself.
            if path in self.history.index or name in (".git", ".pytest_cache"):
                continue
            if is_folder and pathspec.may_match_within(path) and not rules.ignores(path, is_folder=True):
                yield from self._untracked_in(f"{path}/", rules, pathspec)
            elif not is_folder and pathspec.matches(path) and not rules.ignores(path, is_folder=False):
                yield path

    def _rules_in(self, prefix: str, outer: IgnoreRules) -> IgnoreRules:
        own = self.node(f"{prefix}.gitignore")
        if isinstance(own, Unknown) or (isinstance(own, File) and own.text is None):
            raise Missing(f"{prefix}.gitignore")
        return outer.with_file(prefix, own.text or "") if isinstance(own, File) else outer

    def is_in_ignored_folder(self, path: str) -> bool:
        rules, prefix = IgnoreRules().with_file("", self.history.exclude), ""
        for folder in folders_above(f"{path}/" if isinstance(self.node(path), Folder) else path):
            rules = self._rules_in(prefix, rules)
            if rules.ignores(folder, is_folder=True):
                return True
            prefix = f"{folder}/"
        return False

    def _children(self, prefix: str, pathspec: Pathspec) -> Mapping[str, Node]:
        """A pathspec that names what it wants in a folder does not need the folder's listing."""
        if pathspec.has_wildcards or pathspec.matches(prefix):
            return self.disk.children(self.absolute(prefix))
        wanted = [path.removeprefix(prefix) for path in pathspec.patterns.values() if path.startswith(prefix)]
        names = sorted({path.partition("/")[0] for path in wanted})
        if missing := [prefix + name for name in names if isinstance(self.node(prefix + name), Unknown)]:
            raise Missing(*missing)
        return {name: self.node(prefix + name) for name in names if self.node(prefix + name) is not ABSENT}

    def note_gaps(self, paths: Iterable[str]) -> None:
        self.disk.attempt.gaps.extend(PathGap(self.absolute(path)) for path in paths)

    # Writing

    def write(self, paths: Iterable[str], files: Mapping[str, Node]) -> None:
        """Makes these paths as they are in `files`, whatever they are now."""
        for path in paths:
            old, new, target = self.node(path), files.get(path, ABSENT), self.absolute(path)
            if old is new and new is not ABSENT:
                continue
            require(not isinstance(old, Folder) and not isinstance(new, Folder))
            require(not any(isinstance(self.node(folder), File | Link) for folder in folders_above(path)))
            self.check_attributes(path, new)
            if isinstance(old, Unknown):
                self._put(target, File())
            if old is not ABSENT:
                self.disk.remove(target, recursive=False)
            if new is ABSENT:
                self._remove_empty_folders(path)
                continue
            self.disk.make_folder(posixpath.dirname(target), parents=True)
            self.disk.write(target, (new.content or b"") if isinstance(new, File) else b"")
            self._put(target, new)

    def _put(self, target: str, node: Node) -> None:
        attempt = self.disk.attempt
        attempt.machine = replace(attempt.machine, files=attempt.machine.files.put(target, node))

    def _remove_empty_folders(self, path: str) -> None:
        for folder in reversed(folders_above(path)):
            node = self.node(folder)
            if not isinstance(node, Folder) or node.existing():
                return
            require(node.is_complete and not is_within(self.folder, folder))
            self.disk.remove(self.absolute(folder), recursive=False)
