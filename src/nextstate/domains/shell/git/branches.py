"""The commands that make commits and branches, and that go from one branch to another."""

import hashlib
import re
from collections.abc import Sequence
from datetime import UTC

from nextstate.domains.shell.bash.attempt import NotFollowed, Result
from nextstate.domains.shell.files import ABSENT
from nextstate.domains.shell.git.changes import compare
from nextstate.domains.shell.git.diff import summary, totals
from nextstate.domains.shell.git.history import Commit
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import Pathspec
from nextstate.domains.shell.git.staging import add_paths, check_out_paths
from nextstate.domains.shell.git.status import long_status, unstaged_changes
from nextstate.domains.shell.git.work_tree import WorkTree

_BRANCH_NAME = re.compile(r"(?!HEAD$)\w[\w-]*(/\w[\w-]*)*", re.ASCII)


def made_up_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def commit(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-a|--all -q|--quiet -n|--no-verify --allow-empty", "-m|--message")
    lines = [line.rstrip(" \t\r") for line in "\n\n".join(options.given.get("-m", ())).split("\n")]
    message = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    require(message and not options.words and not tree.history.has_hooks)
    index_before = tree.history.index
    if options.has("-a"):
        add_paths(tree, list(index_before))
    history = tree.history
    if not compare(history.head, history.index, renames=False) and not options.has("--allow-empty"):
        require(history.commits and not compare(index_before, history.index, renames=False))
        return Result(long_status(tree), status=1)
    parents = tuple(parent.id for parent in history.commits[:1])
    clock = tree.disk.attempt.machine.clock
    made = Commit(
        made_up_id(parents, message, history.branch),
        parents,
        "{name} <{email}>".format_map({**history.user, **tree.user}),
        clock if clock.tzinfo else clock.replace(tzinfo=UTC),
        message + "\n",
        history.index,
        is_made_up=True,
    )
    tree.update(commits=(made, *history.commits))
    if options.has("-q"):
        return Result()
    place = tree.branch_name(history.branch or "detached HEAD") + ("" if parents else " (root-commit)")
    changes = compare(history.head, history.index)
    details = totals(changes) + "".join(map(summary, changes)) if changes else ""
    return Result(f"[{place} {tree.id_of(made)}] {made.subject}\n{details}")


def branch(tree: WorkTree, words: Sequence[str]) -> Result:
    history = tree.history
    match words:
        case ["--show-current"]:
            return Result(f"{tree.branch_name(history.branch)}\n" if history.branch else "")
        case [] | ["--list"] if history.commits and history.branch and not tree.is_paged:
            names = sorted([history.branch, *history.other_branches])
            marks = {history.branch: "*"}
            return Result("".join(f"{marks.get(name, ' ')} {tree.branch_name(name)}\n" for name in names))
        case [name]:
            _make_branch(tree, name)
            return Result()
    raise NotFollowed


def _make_branch(tree: WorkTree, name: str) -> None:
    history = tree.history
    require(history.commits and _BRANCH_NAME.fullmatch(name))
    for other in [history.branch, *history.other_branches]:
        require(not f"{name}/".startswith(f"{other}/") and not f"{other}/".startswith(f"{name}/"))
    tree.update(other_branches={**history.other_branches, name: history.commits})


def checkout(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-q|--quiet", "-b")
    require(not tree.history.has_hooks and (options.words or options.has("-b")))
    names_branch = any(word in tree.history.other_branches or word == tree.history.branch for word in options.operands)
    if options.has("-b") or (names_branch and len(options.words) == 1):
        return _change_branch(tree, options, options.value("-b"))
    return check_out_paths(tree, options)


def switch(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-q|--quiet", "-c|--create")
    require(not tree.history.has_hooks)
    return _change_branch(tree, options, options.value("-c"))


def _change_branch(tree: WorkTree, options: Options, new_name: str | None) -> Result:
    require(len(options.operands) == (0 if new_name else 1) and options.paths is None)
    name = new_name or options.operands[0]
    if new_name:
        _make_branch(tree, new_name)
    history = tree.history
    commits = history.other_branches.get(name)
    if not commits or history.branch is None:
        raise NotFollowed
    if not new_name:
        require(not compare(history.head, history.index) and not unstaged_changes(tree, Pathspec()))
        files = tree.files_at(name)
        changes = compare(history.head, files, renames=False)
        require(all(tree.node(change.path) is ABSENT for change in changes if change.old is None))
        tree.write([change.path for change in changes], files)
        tree.update(index=files)
    others = {other: held for other, held in history.other_branches.items() if other != name}
    tree.update(branch=name, commits=commits, other_branches=others | {history.branch: history.commits})
    if options.has("-q"):
        return Result()
    return Result(errors=f"Switched to {'a new ' if new_name else ''}branch '{tree.branch_name(name)}'\n")
