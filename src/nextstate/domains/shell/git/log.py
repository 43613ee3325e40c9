"""`git log`, `git show` and `git rev-parse`."""

import posixpath
import re
from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import NotFollowed, Result
from nextstate.domains.shell.git.changes import compare, content_of
from nextstate.domains.shell.git.diff import FORM_NAMES, FORMS, described
from nextstate.domains.shell.git.history import Commit
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.work_tree import WorkTree

_FLAGS = f"{FORMS} --oneline --no-color --no-decorate"
_PIPED_TO_HEAD = re.compile(r"\blog\b[^;&|\n]*(?:2>&1 *)?\| *head(?: -(?:n ?)?(\d+))? *($|[;&|)\n])")
"""The older commits, which are not held, are then cut off."""
_DAYS = "Mon Tue Wed Thu Fri Sat Sun".split()
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def log(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, _FLAGS, "-n|--max-count --format|--pretty")
    require(len(options.operands) <= 1 and not options.paths)
    commits = tree.commits_from(options.operands[0] if options.operands else "HEAD")
    count = options.number("-n")
    require(commits)
    result = _entries(tree, commits, count, options, has_changes=options.has(*FORM_NAMES))
    if not tree.history.has_all_commits and (count is None or count > len(commits)):
        script = tree.disk.attempt.script
        head = _PIPED_TO_HEAD.search(script)
        require(head and len(re.findall(r"\blog\b", script)) == 1 and int(head[1] or 10) <= result.output.count("\n"))
    return result


def show(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, f"{_FLAGS} -s|--no-patch", "--format|--pretty")
    require(len(options.operands) <= 1 and not options.paths)
    revision, colon, path = (options.operands[0] if options.operands else "HEAD").partition(":")
    if not colon:
        commits = tree.commits_from(revision)
        require(commits and not (options.has("-s") and options.has(*FORM_NAMES)))
        return _entries(tree, commits, 1, options, has_changes=not options.has("-s"))
    files = tree.files_at(revision) if revision else tree.history.index
    if path.startswith(("./", "../")):
        path = posixpath.normpath(posixpath.join(tree.folder, path))
    require(path in files and not options.given and not tree.is_paged)
    content = content_of(files[path])
    text = content.decode(errors="replace")
    require(text.encode() == content)
    return Result(text)


def _entries(
    tree: WorkTree, commits: Sequence[Commit], count: int | None, options: Options, *, has_changes: bool
) -> Result:
    # On a terminal, git adds the names of branches and tags, which are not all known.
    require(not tree.is_paged and (options.has("--no-decorate") or not tree.is_on_terminal))
    form = options.value("--format")
    require(not (form and (has_changes or options.has("--oneline"))))
    if form:
        form = "%H %s" if form == "oneline" else form
        kind, template = form.split(":", 1) if form.startswith(("format:", "tformat:")) else ("tformat", form)
        require("%" in template)
        lines = [_formatted(tree, commit, template) for commit in commits[:count]]
        return Result("\n".join(lines) if kind == "format" else "".join(f"{line}\n" for line in lines))
    entries = []
    for commit in commits[:count]:
        changes = _changes_of(tree, commit, commits, options) if has_changes else ""
        if options.has("--oneline"):
            entries.append(f"{tree.id_of(commit)} {commit.subject}\n{changes}")
        else:
            entries.append(_in_full(tree, commit) + (f"\n{changes}" if changes else ""))
    return Result(("" if options.has("--oneline") else "\n").join(entries))


def _changes_of(tree: WorkTree, commit: Commit, commits: Sequence[Commit], options: Options) -> str:
    before = [older.files for older in commits if older.id in commit.parents] if commit.parents else [{}]
    is_first_in_doubt = not commit.parents and not tree.history.has_all_commits
    if commit.files is None or len(commit.parents) > 1 or not before or before[0] is None or is_first_in_doubt:
        raise NotFollowed
    return described(tree, compare(before[0], commit.files), options)


def _in_full(tree: WorkTree, commit: Commit) -> str:
    lines = [f"commit {tree.id_of(commit, is_short=False)}"]
    if len(commit.parents) > 1:
        lines.append("Merge: " + " ".join(map(tree.short, commit.parents)))
    lines += [f"Author: {commit.author}", f"Date:   {_date(commit)}", ""]
    message = "\n".join(line.rstrip(" \t\r") for line in commit.message.split("\n")).strip("\n")
    require(message and (message.isascii() or "\t" not in message))
    lines += [f"    {line.expandtabs()}" for line in message.split("\n")]
    return "".join(f"{line}\n" for line in lines)


def _date(commit: Commit) -> str:
    time = commit.time
    return f"{_DAYS[time.weekday()]} {_MONTHS[time.month - 1]} {time.day} {time:%H:%M:%S %Y %z}"


def _formatted(tree: WorkTree, commit: Commit, template: str) -> str:
    def value(field: re.Match[str]) -> str:
        if field[1] in ("H", "h"):
            return tree.id_of(commit, is_short=field[1] == "h")
        if field[1] in ("s", "n"):
            return commit.subject if field[1] == "s" else "\n"
        name, _, email = commit.author.removesuffix(">").rpartition(" <")
        details = {"an": name, "ae": email, "ad": _date(commit)}
        # The author is held as the mailmap gives it, and these fields would be without it.
        require(field[1] in details and ".mailmap" not in tree.history.index)
        return tree.made_up(details[field[1]]) if commit.is_made_up else details[field[1]]

    return re.sub(r"%(a.|.?)", value, template)


def rev_parse(tree: WorkTree, words: Sequence[str]) -> Result:
    match words:
        case ["--show-toplevel"]:
            return Result(f"{tree.root}\n")
        case ["--is-inside-work-tree"]:
            return Result("true\n")
        case ["--abbrev-ref", "HEAD"] if tree.history.commits:
            return Result(f"{tree.branch_name(tree.history.branch or 'HEAD')}\n")
        case [revision] | ["--short" | "--verify", revision] if commits := tree.commits_from(revision):
            return Result(f"{tree.id_of(commits[0], is_short=words[0] == '--short')}\n")
    raise NotFollowed
