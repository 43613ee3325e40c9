"""Reads git's own options, checks that the call is in the known repository, and runs its command."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from nextstate.domains.shell.bash.attempt import Attempt, Call, NotFollowed, Result
from nextstate.domains.shell.bash.disk import Disk
from nextstate.domains.shell.files import ABSENT, UNSEEN, File, Folder, absolute, is_within, last_known
from nextstate.domains.shell.git import apply, branches, diff, log, search, staging, stash, status
from nextstate.domains.shell.git.history import History
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import folders_above
from nextstate.domains.shell.git.work_tree import Missing, WorkTree

_USER_SETTING = re.compile(r"user\.(name|email)=(.+)")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_GIT_CALL = re.compile(r"\bgit\b[^;&|\n]*\|{0,2}")
_LEADS_ELSEWHERE = re.compile(r"(?<!\|)\|$|(?<!2)> *[\w./]")


def git(disk: Disk, call: Call) -> Result:
    """Raises `NotFollowed` for whatever is not known to be as in real git."""
    attempt = disk.attempt
    require("GIT_" not in attempt.script and not any("GIT_" in name for name in attempt.machine.shell.variables))
    words, cwd, user = list(call.arguments), call.cwd, {}
    is_on_terminal = is_paged = _may_print_to_terminal(attempt)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option in ("--no-pager", "-P"):
            is_paged = False
        elif option == "-C" and words:
            cwd = absolute(cwd, words.pop(0))
        elif option == "-c" and words and (setting := _USER_SETTING.fullmatch(words.pop(0))):
            user[setting[1]] = setting[2]
        else:
            raise NotFollowed
    tree = WorkTree(disk, disk.files.resolve(cwd), user, is_on_terminal, is_paged)
    require(words and words[0] in _COMMANDS and is_within(tree.cwd, tree.root))
    require(isinstance(tree.node(tree.folder), Folder) and (words[0] == "init" or _is_in_repository(tree)))
    machine, gaps = attempt.machine, len(attempt.gaps)
    try:
        return _COMMANDS[words[0]](tree, words[1:])
    except Missing as missing:
        tree.note_gaps(missing.args)
    except OSError:
        require(len(attempt.gaps) > gaps)
    attempt.machine = machine
    return Result(status=1)


def _may_print_to_terminal(attempt: Attempt) -> bool:
    """A call does not say where its output goes, so all the script's calls of git must be piped or redirected."""
    calls = _GIT_CALL.findall(_QUOTED.sub("''", attempt.script))
    return attempt.setting.columns is not None and not (calls and all(map(_LEADS_ELSEWHERE.search, calls)))


def _is_in_repository(tree: WorkTree) -> bool:
    """It is not if the call is in a nested repository, or if `.git` was removed or written to."""
    git_folder = last_known(tree.node(".git"))
    if tree.disk.attempt.machine.git is None or not isinstance(git_folder, Folder) or git_folder.others is ABSENT:
        return False
    if any(isinstance(node, File) and node.content is not None for _, node in git_folder.walk()):
        return False
    inner = folders_above(f"{tree.folder}/") if tree.folder else []
    return ".git" not in inner and all(last_known(tree.node(f"{folder}/.git")) is ABSENT for folder in inner)


def _init(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-q|--quiet", "-b|--initial-branch")
    name = options.value("-b")
    require(options.words in ([], ["."]) and not tree.folder and tree.node(".git") is ABSENT)
    require(name is None or name.isalnum())
    attempt, git_folder = tree.disk.attempt, tree.absolute(".git")
    tree.disk.make_folder(git_folder, parents=False)
    files = attempt.machine.files.put(git_folder, Folder(others=UNSEEN))
    attempt.machine = replace(attempt.machine, files=files, git=History(name or "master"))
    tree.update(doubted_branch=None if name else "master")
    report = f"Initialized empty Git repository in {git_folder}/"
    # Where no default name is configured for the branch, git gives advice first.
    return Result() if options.has("-q") else Result(f"{report if name else tree.made_up(report)}\n")


def _config(tree: WorkTree, words: Sequence[str]) -> Result:
    match Options(words, "--global --local").words:
        case ["user.name" | "user.email" as key, value]:
            tree.update(user={**tree.history.user, key.removeprefix("user."): value})
            return Result()
    raise NotFollowed


_COMMANDS: dict[str, Callable[[WorkTree, Sequence[str]], Result]] = {
    "add": staging.add,
    "apply": apply.apply,
    "branch": branches.branch,
    "checkout": branches.checkout,
    "commit": branches.commit,
    "config": _config,
    "diff": diff.diff,
    "grep": search.grep,
    "init": _init,
    "log": log.log,
    "ls-files": status.ls_files,
    "mv": staging.move,
    "reset": staging.reset,
    "restore": staging.restore,
    "rev-parse": log.rev_parse,
    "rm": staging.remove,
    "show": log.show,
    "stash": stash.stash,
    "status": status.status,
    "switch": branches.switch,
}
