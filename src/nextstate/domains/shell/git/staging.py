"""The commands that move files between the work tree, the index and HEAD."""

import posixpath
from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import Result
from nextstate.domains.shell.files import ABSENT, File, Folder, Unknown
from nextstate.domains.shell.git.changes import compare, differs
from nextstate.domains.shell.git.diff import counted, name_and_status
from nextstate.domains.shell.git.history import Snapshot
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import Pathspec, folders_above, printed
from nextstate.domains.shell.git.status import unstaged_changes
from nextstate.domains.shell.git.work_tree import WorkTree


def stage(tree: WorkTree, paths: Sequence[str], files: Snapshot) -> None:
    """Makes these paths in the index as they are in `files`."""
    index = dict(tree.history.index)
    for path in paths:
        index.pop(path, None)
    index |= {path: files[path] for path in paths if path in files}
    require(not any(folder in index for path in index for folder in folders_above(path)))
    tree.update(index=index)


def add_paths(tree: WorkTree, paths: Sequence[str]) -> None:
    # A simulation has the content invented now, so that the index and the file agree.
    stage(tree, paths, tree.snapshot(paths, needs_content=tree.disk.attempt.setting.may_choose))


def add(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-A|--all -u|--update")
    require((options.words or options.given) and len(options.given) <= 1)
    pathspec = tree.pathspec(options.words)
    tracked = list(filter(pathspec.matches, tree.history.index))
    tree.snapshot(tracked, needs_content=False)
    paths = tracked if options.has("-u") else tracked + tree.untracked(pathspec)
    # git complains of a path in an ignored folder, even of a tracked one.
    require(not any(tree.is_in_ignored_folder(path.rstrip("/")) for path in pathspec.patterns.values() if path))
    for word in pathspec.unmatched(paths):
        require(not options.has("-u") and not pathspec.has_wildcards and len(options.words) == 1)
        if pathspec.patterns[word]:
            require(tree.node(pathspec.patterns[word]) is ABSENT)
            return Result(errors=f"fatal: pathspec '{word}' did not match any files\n", status=128)
    add_paths(tree, paths)
    return Result()


def remove(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "--cached -r -f|--force -q|--quiet")
    pathspec, history = tree.pathspec(options.words), tree.history
    paths = sorted(filter(pathspec.matches, history.index))
    require(options.words and not pathspec.unmatched(paths))
    require(options.has("-r") or set(pathspec.patterns.values()) == set(paths))
    if not options.has("-f"):
        staged = compare(history.head, history.index, pathspec, renames=False)
        unstaged = unstaged_changes(tree, pathspec)
        require(not (staged and unstaged) if options.has("--cached") else not (staged or unstaged))
    stage(tree, paths, {})
    if not options.has("--cached"):
        tree.write(paths, {})
    return Result("" if options.has("-q") else "".join(f"rm '{printed(path)}'\n" for path in paths))


def move(tree: WorkTree, words: Sequence[str]) -> Result:
    """Follows the move of one tracked file to a free name."""
    pathspec, index = tree.pathspec(Options(words).words), tree.history.index
    require(len(pathspec.patterns) == 2 and not pathspec.has_wildcards)
    source, target = pathspec.patterns.values()
    if isinstance(tree.node(target), Folder):
        target = posixpath.join(target, posixpath.basename(source))
    require(source in index and isinstance(tree.node(source), File) and not target.endswith("/"))
    require(target not in index and tree.node(target) is ABSENT and ".git" not in target.split("/"))
    tree.disk.rename(tree.absolute(source), tree.absolute(target))
    stage(tree, [source, target], {target: index[source]})
    return Result()


def _unmatched_error(words: Sequence[str]) -> Result:
    errors = "".join(f"error: pathspec '{word}' did not match any file(s) known to git\n" for word in words)
    return Result(errors=errors, status=1)


def check_out_paths(tree: WorkTree, options: Options) -> Result:
    """`git checkout` of files."""
    revisions, words = options.operands, options.paths
    if words is None:
        count = 1 if tree.commits_from(revisions[0]) else 0
        revisions, words = revisions[:count], revisions[count:]
    pathspec = tree.pathspec(words)
    require(len(revisions) <= 1 and words)
    files = tree.files_at(revisions[0]) if revisions else tree.history.index
    paths = list(filter(pathspec.matches, files))
    if unmatched := pathspec.unmatched(paths):
        # Without `--`, the word may be a tag or a remote branch.
        require(options.paths and not revisions)
        return _unmatched_error(unmatched)
    report = ""
    if options.paths is None and not options.has("-q"):
        report = _updated_paths(tree, paths, files, is_from_index=not revisions)
    stage(tree, paths, files)
    tree.write(paths, files)
    return Result(errors=report)


def _updated_paths(tree: WorkTree, paths: Sequence[str], files: Snapshot, *, is_from_index: bool) -> str:
    """git also counts a file whose times have changed. It names a commit by the id of its tree, which is not held."""
    count = 0
    is_sure = is_from_index
    for path in paths:
        node = tree.current(path)
        if isinstance(node, Unknown) or (isinstance(node, File) and node.size is None):
            count += node is not files[path]
            is_sure = False
        elif node is ABSENT or differs(files[path], tree.snapshot([path])[path]):
            count += 1
        else:
            is_sure = False
    source = "the index" if is_from_index else tree.id_of(tree.history.commits[0])
    report = f"Updated {counted(count, 'path')} from {source}"
    return f"{report if is_sure else tree.made_up(report)}\n"


def restore(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "-S|--staged -W|--worktree", "-s|--source")
    require(options.words)
    pathspec, index = tree.pathspec(options.words), tree.history.index
    source = options.value("-s") or ("HEAD" if options.has("-S") else None)
    files = tree.files_at(source) if source else index
    paths = sorted(filter(pathspec.matches, index.keys() | files.keys()))
    if unmatched := pathspec.unmatched(paths):
        return _unmatched_error(unmatched)
    if options.has("-S"):
        stage(tree, paths, files)
    if options.has("-W") or not options.has("-S"):
        tree.write(paths, files)
    return Result()


def reset(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "--soft --mixed --hard -q|--quiet")
    revisions, pathspec = tree.revisions_and_paths(options)
    modes = options.given.keys() - {"-q"}
    require(len(revisions) <= 1 and len(modes) <= (0 if pathspec.patterns else 1))
    revision = revisions[0] if revisions else "HEAD"
    files, commits = tree.files_at(revision), tree.commits_from(revision)
    paths = sorted(filter(pathspec.matches, tree.history.index.keys() | files.keys()))
    if not pathspec.patterns:
        tree.update(commits=commits)
    if options.has("--soft"):
        return Result()
    stage(tree, paths, files)
    if options.has("--hard"):
        tree.write(paths, files)
    if options.has("-q"):
        return Result()
    if options.has("--hard"):
        return Result(f"HEAD is now at {tree.id_of(commits[0])} {commits[0].subject}\n")
    unstaged = "".join(map(name_and_status, unstaged_changes(tree, Pathspec())))
    return Result(f"Unstaged changes after reset:\n{unstaged}" if unstaged else "")
