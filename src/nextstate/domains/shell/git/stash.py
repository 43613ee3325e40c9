"""`git stash`."""

from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import NotFollowed, Result
from nextstate.domains.shell.files import ABSENT, UNSEEN, Unknown
from nextstate.domains.shell.git.branches import made_up_id
from nextstate.domains.shell.git.changes import compare
from nextstate.domains.shell.git.history import Stash
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.staging import stage
from nextstate.domains.shell.git.status import long_status
from nextstate.domains.shell.git.work_tree import Missing, WorkTree

_FEW_ENOUGH_TO_INVENT = 3


def stash(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-q|--quiet", "-m|--message")
    require(options.paths is None)
    match options.operands:
        case [] | ["push"]:
            result = _push(tree, options.value("-m"))
        case ["list"] if not (options.given or tree.history.has_older_stashes or tree.is_paged):
            labels = [" ".join(_label(tree, entry).split()) for entry in tree.history.stashes]
            return Result("".join(f"stash@{{{number}}}: {label}\n" for number, label in enumerate(labels)))
        case ["pop" | "apply" | "drop" as verb] if not options.has("-m"):
            return _take(tree, verb, is_quiet=options.has("-q"))
        case _:
            raise NotFollowed
    return Result() if options.has("-q") else result


def _label(tree: WorkTree, entry: Stash) -> str:
    branch = tree.branch_name(entry.branch or "(no branch)")
    if entry.message:
        return f"On {branch}: {entry.message}"
    return f"WIP on {branch}: {tree.id_of(entry.base)} {entry.base.subject}"


def _push(tree: WorkTree, message: str | None) -> Result:
    history, attempt = tree.history, tree.disk.attempt
    require(
        history.commits and "/" not in (history.branch or "") and " ".join((message or "").split()) == (message or "")
    )
    require(all(tree.node(path) is ABSENT for path in history.head.keys() - history.index.keys()))
    unknown: tuple[str, ...] = ()
    try:
        files = tree.snapshot(history.index)
    except Missing as missing:
        unknown = missing.args
        if attempt.setting.may_choose and len(unknown) <= _FEW_ENOUGH_TO_INVENT:
            raise
        files = tree.snapshot(history.index.keys() - unknown) | {path: history.index[path] for path in unknown}
    has_changes = compare(history.head, history.index, renames=False) or compare(history.index, files, renames=False)
    if not has_changes and not unknown:
        return Result("No local changes to save\n")
    entry = Stash(history.branch, message, history.commits[0], {**files, **dict.fromkeys(unknown, UNSEEN)})
    tree.write(sorted(history.index.keys() | history.head.keys()), history.head)
    # If only unknown files may have changed, it is not known how many stashes there are.
    is_in_doubt = history.has_older_stashes or not has_changes
    tree.update(index=history.head, stashes=(entry, *history.stashes), has_older_stashes=is_in_doubt)
    report = f"Saved working directory and index state {_label(tree, entry)}\n"
    return Result(report if has_changes else attempt.unchecked(report))


def _take(tree: WorkTree, verb: str, *, is_quiet: bool) -> Result:
    history = tree.history
    if not history.stashes:
        require(not history.has_older_stashes and not is_quiet)
        return Result(errors="No stash entries found.\n", status=1)
    entry = history.stashes[0]
    files = {path: node for path, node in entry.files.items() if not isinstance(node, Unknown)}
    require(len(files) == len(entry.files))
    output = ""
    if verb != "drop":
        require(entry.base.id == history.commits[0].id and not compare(history.head, history.index))
        changes = compare(history.head, files, renames=False)
        paths = [change.path for change in changes]
        old = {change.path: change.old for change in changes if change.old is not None}
        require(changes and not compare(old, tree.snapshot(paths), renames=False))
        tree.write(paths, files)
        stage(tree, [change.path for change in changes if change.old is None], files)
        output = "" if is_quiet else long_status(tree)
    if verb != "apply":
        tree.update(stashes=history.stashes[1:])
        if not is_quiet:
            output += f"Dropped refs/stash@{{0}} ({tree.made_up(made_up_id(entry.base.id, len(history.stashes)))})\n"
    return Result(output)
