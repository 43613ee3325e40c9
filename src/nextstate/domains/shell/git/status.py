"""`git status` and `git ls-files`."""

from collections.abc import Sequence
from typing import NamedTuple

from nextstate.domains.shell.bash.attempt import Result
from nextstate.domains.shell.git.changes import Change, compare
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import Pathspec, folders_above, printed
from nextstate.domains.shell.git.work_tree import WorkTree

_LABELS = {"A": "new file:", "D": "deleted:", "M": "modified:", "R": "renamed:"}


class _Status(NamedTuple):
    staged: list[Change]
    unstaged: list[Change]
    untracked: list[str]


def status(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-s|--short --porcelain|--porcelain=v1 -b|--branch", "-u|--untracked-files")
    is_short, untracked = options.has("-s", "--porcelain"), options.value("-u") or "normal"
    require(untracked in ("normal", "all") or (untracked == "no" and is_short))
    require(not (options.has("-s") and options.has("--porcelain")))
    found = _status(tree, tree.pathspec(options.words), untracked)
    if not is_short:
        return Result(_long(tree, found))
    output = _short(found, tree.folder if options.has("-s") else "")
    if options.has("-b"):
        start = "" if tree.history.commits else "No commits yet on "
        output = f"## {start}{tree.branch_name(tree.history.branch)}\n{output}"
    return Result(output)


def long_status(tree: WorkTree) -> str:
    return _long(tree, _status(tree, Pathspec(), "normal"))


def unstaged_changes(tree: WorkTree, pathspec: Pathspec) -> list[Change]:
    index = tree.history.index
    return compare(index, tree.snapshot(filter(pathspec.matches, index)), pathspec)


def _status(tree: WorkTree, pathspec: Pathspec, untracked: str) -> _Status:
    history = tree.history
    unstaged = unstaged_changes(tree, pathspec)
    paths = [] if untracked == "no" else tree.untracked(pathspec)
    if untracked == "normal" and paths:
        tracked_folders = {folder for path in history.index for folder in folders_above(path)}
        shown = []
        for path in paths:
            folders = [f"{folder}/" for folder in folders_above(path) if folder not in tracked_folders]
            require(not (folders and pathspec.has_wildcards))
            shown.append(next(filter(pathspec.matches, folders), path))
        paths = sorted(set(shown))
    return _Status(compare(history.head, history.index, pathspec), unstaged, paths)


def _name(change: Change, folder: str) -> str:
    start = f"{printed(change.renamed_from, folder)} -> " if change.renamed_from else ""
    return start + printed(change.path, folder)


def _short(found: _Status, folder: str) -> str:
    staged = {change.path: change.letter for change in found.staged}
    unstaged = {change.path: change.letter for change in found.unstaged}
    names = {change.path: _name(change, folder) for change in [*found.unstaged, *found.staged]}
    lines = [f"{staged.get(path, ' ')}{unstaged.get(path, ' ')} {names[path]}\n" for path in sorted(names)]
    return "".join(lines + [f"?? {printed(path, folder)}\n" for path in found.untracked])


def _long(tree: WorkTree, found: _Status) -> str:
    def listed(changes: list[Change]) -> list[str]:
        return [f"\t{_LABELS[change.letter]:12}{_name(change, tree.folder)}" for change in changes]

    is_first = not tree.history.commits
    lines = [f"On branch {tree.branch_name(tree.history.branch)}"]
    if is_first:
        lines += ["", "No commits yet", ""]
    if found.staged:
        undo = "rm --cached" if is_first else "restore --staged"
        lines += ["Changes to be committed:", f'  (use "git {undo} <file>..." to unstage)', *listed(found.staged), ""]
    if found.unstaged:
        verb = "add/rm" if any(change.new is None for change in found.unstaged) else "add"
        lines += ["Changes not staged for commit:", f'  (use "git {verb} <file>..." to update what will be committed)']
        lines.append('  (use "git restore <file>..." to discard changes in working directory)')
        lines += [*listed(found.unstaged), ""]
    if found.untracked:
        lines += ["Untracked files:", '  (use "git add <file>..." to include in what will be committed)']
        lines += [*(f"\t{printed(path, tree.folder)}" for path in found.untracked), ""]
    if not found.staged:
        lines.append(_why_nothing_to_commit(found, is_first=is_first))
    return "".join(f"{line}\n" for line in lines)


def _why_nothing_to_commit(found: _Status, *, is_first: bool) -> str:
    if found.unstaged:
        return 'no changes added to commit (use "git add" and/or "git commit -a")'
    if found.untracked:
        return 'nothing added to commit but untracked files present (use "git add" to track)'
    if is_first:
        return 'nothing to commit (create/copy files and use "git add" to track)'
    return "nothing to commit, working tree clean"


def ls_files(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-o|--others --exclude-standard -m|--modified")
    pathspec = tree.pathspec(options.words or ["."])
    if options.has("-o"):
        require(options.has("--exclude-standard") and not options.has("-m"))
        paths = tree.untracked(pathspec)
    elif options.has("-m"):
        paths = [change.path for change in unstaged_changes(tree, pathspec)]
    else:
        paths = sorted(filter(pathspec.matches, tree.history.index))
    return Result("".join(f"{printed(path, tree.folder)}\n" for path in paths))
