"""`git diff`, and the forms in which any command prints changes."""

import posixpath
import re
from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Result
from nextstate.domains.shell.bash.placement import placement_of
from nextstate.domains.shell.files import File, Unknown
from nextstate.domains.shell.git.changes import Change, compare, content_of, mode_of
from nextstate.domains.shell.git.history import Tracked
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import Pathspec, printed
from nextstate.domains.shell.git.work_tree import WorkTree

FORMS = "-p|--patch --stat --shortstat --numstat --name-only --name-status"
FORM_NAMES = re.split(r"[ |]", FORMS)
WHITESPACE_WARNING = re.compile(rb"^\+(.*[ \t\r]$|[ \t]* \t)|^\+\n\Z", re.M)
"""Finds an added line of a patch that git may warn of."""
_CONFLICT_MARKER = re.compile(rb"^\+[<=>|]{7}(?!\S)", re.M)
_WIDTH = 80
_SCRUBBED = re.compile(rb"secret_[0-9a-f]{12}")


def diff(tree: WorkTree, words: Sequence[str]) -> Result:
    flags = f"{FORMS} --cached|--staged --check --quiet --exit-code --no-color --no-ext-diff"
    options = Options(words, flags, "-U|--unified")
    revisions, pathspec = tree.revisions_and_paths(options)
    history = tree.history
    require(len(revisions) <= (1 if options.has("--cached") else 2))
    old = history.head if options.has("--cached") else history.index
    if revisions:
        old = tree.files_at(revisions[0])
    if len(revisions) < 2 and _saves_unknown_patch(tree, options, pathspec):
        return Result(f"{UNKNOWN_TEXT}\n")
    if len(revisions) == 2:
        new = tree.files_at(revisions[1])
    else:
        new = history.index if options.has("--cached") else tree.snapshot(filter(pathspec.matches, history.index))
    changes = compare(old, new, pathspec)
    if options.has("--check"):
        require(options.given.keys() <= {"--check", "--cached"} and not tree.is_paged)
        for change in changes:
            tree.check_attributes(change.path, change.old, change.new)
            hunks = _hunks(change).encode()
            require(not WHITESPACE_WARNING.search(hunks) and not _CONFLICT_MARKER.search(hunks))
            require(not content_of(change.new).endswith(b"\n\n"))
        return Result()
    output = "" if options.has("--quiet") else described(tree, changes, options)
    require(not (output and tree.is_paged))
    return Result(output, status=int(bool(changes) and options.has("--quiet", "--exit-code")))


def _saves_unknown_patch(tree: WorkTree, options: Options, pathspec: Pathspec) -> bool:
    """Whether the output is not known and goes to a file. The call then succeeds, and only that file is not known."""
    if (
        options.has("--check", "--quiet", "--exit-code")
        or not placement_of("git diff", tree.disk.attempt.script).is_saved
    ):
        return False
    history = tree.history
    for path in filter(pathspec.matches, history.index):
        node = history.index[path] if options.has("--cached") else tree.current(path)
        is_unread = isinstance(node, File) and node.size is None and node is not history.head.get(path)
        if is_unread or isinstance(node, Unknown):
            return True
    return False


def described(tree: WorkTree, changes: Sequence[Change], options: Options) -> str:
    """Returns the changes in the form that the options ask for, which by default is a patch."""
    forms = [form for form in FORM_NAMES if options.has(form)]
    require(len(forms) <= 1 and not (forms and options.has("-U")))
    for change in changes:
        tree.check_attributes(change.path, change.old, change.new)
    if not changes:
        return ""
    if options.has("--name-only"):
        return "".join(f"{printed(change.path)}\n" for change in changes)
    if options.has("--name-status"):
        return "".join(map(name_and_status, changes))
    if options.has("--numstat"):
        return "".join("{}\t{}\t{}\n".format(*_line_counts(change), _name(change)) for change in changes)
    if options.has("--stat"):
        require(not tree.is_on_terminal and tree.disk.attempt.setting.columns is None)
        return _graph(changes) + totals(changes)
    if options.has("--shortstat"):
        return totals(changes)
    context = options.number("-U")
    require(context != 0)
    return "".join(_header(tree, change) + _hunks(change, context or 3) for change in changes)


def name_and_status(change: Change) -> str:
    start = f"R100\t{printed(change.renamed_from)}" if change.renamed_from else change.letter
    return f"{start}\t{printed(change.path)}\n"


def _header(tree: WorkTree, change: Change) -> str:
    old, new = change.old, change.new
    old_path, path = printed(change.renamed_from or change.path), printed(change.path)
    lines = [f"diff --git a/{old_path} b/{path}"]
    mode = ""
    if change.renamed_from:
        lines += ["similarity index 100%", f"rename from {old_path}", f"rename to {path}"]
    elif old is None:
        lines.append(f"new file mode {mode_of(new)}")
    elif new is None:
        lines.append(f"deleted file mode {mode_of(old)}")
    elif mode_of(old) != mode_of(new):
        lines += [f"old mode {mode_of(old)}", f"new mode {mode_of(new)}"]
    else:
        mode = f" {mode_of(new)}"
    has_hunks = content_of(old) != content_of(new)
    if has_hunks or old is None or new is None:
        lines.append(f"index {_blob_id(tree, old)}..{_blob_id(tree, new)}{mode}")
    if has_hunks:
        lines.append("--- /dev/null" if old is None else f"--- a/{path}")
        lines.append("+++ /dev/null" if new is None else f"+++ b/{path}")
    return "".join(f"{line}\n" for line in lines)


def _blob_id(tree: WorkTree, node: Tracked | None) -> str:
    import pygit2

    content = content_of(node)
    full_id = "0" * 40 if node is None else str(pygit2.hash(content))
    return tree.short(full_id, is_made_up=bool(_SCRUBBED.search(content)))


def _hunks(change: Change, context: int = 3) -> str:
    import pygit2

    old, new = content_of(change.old), content_of(change.new)
    require(b"\0" not in old + new)
    if old == new:
        return ""
    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.INDENT_HEURISTIC, context_lines=context)
    require(not patch.delta.is_binary)
    hunks = patch.data[patch.data.index(b"\n@@ ") + 1 :]
    text = hunks.decode(errors="replace")
    require(text.encode() == hunks)
    return text


def _line_counts(change: Change) -> tuple[int, int]:
    hunks = _hunks(change)
    return hunks.count("\n+"), hunks.count("\n-")


def _name(change: Change) -> str:
    if not change.renamed_from:
        return printed(change.path)
    old, new = printed(change.renamed_from), printed(change.path)
    (old_folder, old_name), (folder, name) = posixpath.split(old), posixpath.split(new)
    if folder and folder == old_folder:
        return f"{folder}/{{{old_name} => {name}}}"
    require(not (folder and old_folder))
    return f"{old} => {new}"


def totals(changes: Sequence[Change]) -> str:
    added, deleted = map(sum, zip(*map(_line_counts, changes), strict=True))
    parts = [f" {counted(len(changes), 'file')} changed"]
    if added or not deleted:
        parts.append(f"{counted(added, 'insertion')}(+)")
    if deleted or not added:
        parts.append(f"{counted(deleted, 'deletion')}(-)")
    return ", ".join(parts) + "\n"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def summary(change: Change) -> str:
    """Returns the line that `git commit` prints for a change of a file's name or mode."""
    if change.renamed_from:
        return f" rename {_name(change)} (100%)\n"
    if change.old is None:
        return f" create mode {mode_of(change.new)} {_name(change)}\n"
    if change.new is None:
        return f" delete mode {mode_of(change.old)} {_name(change)}\n"
    old, new = mode_of(change.old), mode_of(change.new)
    return "" if old == new else f" mode change {old} => {new} {_name(change)}\n"


def _graph(changes: Sequence[Change]) -> str:
    """Where names and bars do not fit on a line, the bars are sure of three eighths of it."""
    rows = [(_name(change), *_line_counts(change)) for change in changes]
    most = max(added + deleted for _, added, deleted in rows)
    digits = len(str(most))
    room = _WIDTH - digits - 6
    name_width = min(max(len(row[0]) for row in rows), room - min(most, _WIDTH * 3 // 8 - digits - 6))
    bar_width = min(most, room - name_width)

    def scaled(count: int) -> int:
        return 1 + count * (bar_width - 1) // most if count else 0

    lines = []
    for name, added, deleted in rows:
        if len(name) > name_width:
            end = name[3 - name_width :]
            name = "..." + end[max(0, end.find("/")) :]
        length = max(scaled(added + deleted), bool(added) + bool(deleted))
        pluses = scaled(added) if added < deleted else length - scaled(deleted)
        bar = "+" * pluses + "-" * (length - pluses)
        lines.append(f" {name:{name_width}} | {added + deleted:{digits}} {bar}".rstrip() + "\n")
    return "".join(lines)
