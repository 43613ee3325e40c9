# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A git server over one repository. AGENTS.md describes the interface."""

import datetime
import fnmatch
import hashlib
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "repository": Table(),
    "commits": Table(key="hash"),
    "branches": Table(key="name"),
    "commit_files": Table(key=("commit", "path")),
    "working_files": Table(key="path"),
    # Where the index differs from HEAD. A content of None is a staged deletion.
    "staged": Table(key="path", rows=[]),
}


# ---- the repository


def _error(tool, text):
    return Observation(f"Error executing tool {tool}: {text}", is_error=True)


def _git_failed(tool, code, command, stderr):
    return _error(tool, f"Cmd('git') failed due to: exit code({code})\n  cmdline: {command}\n  stderr: '{stderr}'")


def _no_ref(tool, name):
    return _error(tool, f"Ref '{name}' did not resolve to an object")


def _refused(why):
    raise Unknown(why, wording_only=True)


def _open(state, repo_path):
    root = state["repository"][()]["path"]
    path = posixpath.normpath(repo_path)
    if path == root:
        return
    if path.startswith("/") and not path.startswith(root + "/"):
        _refused("no recording names another repository")
    raise Unknown("no recording gives a relative path or a folder inside the repository")


def _current(state):
    name = state["repository"][()]["branch"]
    if not name:
        raise Unknown("no recording has a detached HEAD")
    return name


def _head(state):
    repo = state["repository"][()]
    if not repo["branch"]:
        return repo["detached"]
    return state["branches"][repo["branch"]]["commit"]


def _tree(state, commit):
    if not commit:
        return {}
    return {row["path"]: row["content"] for row in state["commit_files"].where(commit=commit)}


def _index(state):
    files = _tree(state, _head(state))
    for row in state["staged"].values():
        if row["content"] is None:
            files.pop(row["path"], None)
        else:
            files[row["path"]] = row["content"]
    return files


def _work(state):
    return {row["path"]: row["content"] for row in state["working_files"].values()}


def _changed(old, new):
    return [p for p in sorted(set(old) | set(new)) if old.get(p) != new.get(p)]


def _clear_staged(state):
    for path in list(state["staged"].keys()):
        del state["staged"][path]


def _store_index(state, head, index):
    _clear_staged(state)
    for path in _changed(head, index):
        state["staged"][path] = {"path": path, "content": index.get(path)}


def _tracked_work(state):
    work = _work(state)
    return {p: work[p] for p in _index(state) if p in work}


def _plain_name(name):
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_./+-]*", name) or ".." in name:
        return False
    for part in name.split("/"):
        if not part or part.startswith(".") or part.endswith(".lock"):
            return False
    return not name.endswith(".")


def _resolve(state, revision):
    """The commit that a revision names, or None for a plain name that names nothing."""
    match = re.fullmatch(r"([^~^]+)((?:[~^][0-9]*)*)", revision)
    if not match or not _plain_name(match.group(1)):
        raise Unknown("no recording has a revision of this form", wording_only=revision.startswith("-"))
    name = match.group(1)
    steps = match.group(2)
    short = re.sub(r"^(refs/)?heads/", "", name)
    commit = None
    if name == "HEAD":
        commit = _head(state)
    elif short in state["branches"]:
        commit = state["branches"][short]["commit"]
    elif name in state["commits"]:
        commit = name
    elif re.fullmatch(r"[0-9a-fA-F]{4,40}", name):
        found = [h for h in state["commits"].keys() if h.startswith(name)]
        if len(found) == 1:
            commit = found[0]
        elif found or len(name) == 40 or name != name.lower():
            raise Unknown("no recording names such a hash")
        else:
            for row in state["commit_files"].values():
                if _blob(row["content"]).startswith(name[:7]):
                    raise Unknown("no recording names a blob")
    elif name.endswith("_HEAD") or name in ("config", "index", "description", "refs", "heads", "tags"):
        raise Unknown("a name that is a file of git's own")
    if commit is None:
        if steps:
            _refused("no recording walks back from a missing ref")
        return None
    for step in re.findall(r"[~^][0-9]*", steps):
        count = int(step[1:]) if step[1:] else 1
        if step[0] == "^" and count > 1:
            _refused("no recording asks for a second parent")
        for _ in range(count):
            commit = state["commits"][commit]["parent"]
            if not commit:
                _refused("no recording walks past the first commit")
    return commit


def _history(state, commit):
    found = []
    while commit:
        found.append(commit)
        commit = state["commits"][commit]["parent"]
    return found


# ---- diffs


def _blob(content):
    if content is None:
        return "0000000"
    data = content.encode("utf-8")
    return hashlib.sha1(f"blob {len(data)}\0".encode("utf-8") + data).hexdigest()[:7]


def _lines(content):
    return re.findall(r"[^\n]*\n|[^\n]+", content or "")


def _align(a, b):
    """The pairs of lines that stay. Unknown where git's heuristics would choose among several alignments."""
    size = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) - 1, -1, -1):
        for j in range(len(b) - 1, -1, -1):
            size[i][j] = size[i + 1][j + 1] + 1 if a[i] == b[j] else max(size[i + 1][j], size[i][j + 1])
    pairs = []
    i, j = 0, 0
    while size[i][j]:
        options = [
            (x, y) for x in range(i, len(a)) for y in range(j, len(b)) if a[x] == b[y] and size[x][y] == size[i][j]
        ]
        if len(options) > 1:
            raise Unknown("the diff can be aligned in several ways")
        pairs.append(options[0])
        i, j = options[0][0] + 1, options[0][1] + 1
    return pairs


def _span(start, count):
    if count == 1:
        return str(start + 1)
    return f"{start + 1 if count else start},{count}"


def _marked(mark, lines):
    return "".join([mark + x + ("" if x.endswith("\n") else "\n\\ No newline at end of file\n") for x in lines])


def _hunks(old, new, context):
    a, b = _lines(old), _lines(new)
    groups = []
    i, j = 0, 0
    for x, y in _align(a, b) + [(len(a), len(b))]:
        if x > i or y > j:
            if groups and i - groups[-1][-1][1] <= 2 * context:
                groups[-1].append((i, x, j, y))
            else:
                groups.append([(i, x, j, y)])
        i, j = x + 1, y + 1
    out = ""
    for group in groups:
        before = min(context, group[0][0])
        after = min(context, len(a) - group[-1][1])
        a0, a1 = group[0][0] - before, group[-1][1] + after
        b0, b1 = group[0][2] - before, group[-1][3] + after
        titles = [x for x in a[:a0] if re.match(r"[A-Za-z_$]", x)]
        title = " " + titles[-1][:80].rstrip() if titles else ""
        out += f"@@ -{_span(a0, a1 - a0)} +{_span(b0, b1 - b0)} @@{title}\n"
        at = a0
        for i, x, j, y in group:
            out += _marked(" ", a[at:i]) + _marked("-", a[i:x]) + _marked("+", b[j:y])
            at = x
        out += _marked(" ", a[at:a1])
    return out


def _no_renames(old, new):
    for gone in [p for p in old if p not in new]:
        for made in [p for p in new if p not in old]:
            theirs = _lines(new[made])
            shared = sum([len(x) for x in _lines(old[gone]) if x in theirs])
            if shared >= 0.4 * max(len(old[gone]), len(new[made])):
                raise Unknown("git may see a rename here")


def _patch(path, old, new, context):
    if not re.fullmatch(r"[!#-\[\]-~]+", path) or not (old or new):
        raise Unknown("no recording has an empty file or a name that needs quoting")
    left = "/dev/null" if old is None else "a/" + path
    right = "/dev/null" if new is None else "b/" + path
    return f"--- {left}\n+++ {right}\n" + _hunks(old, new, context)


def _diff(old, new, context):
    if not isinstance(context, int) or isinstance(context, bool) or context < 0:
        raise Unknown("no recording has such context_lines")
    _no_renames(old, new)
    out = ""
    for path in _changed(old, new):
        a, b = old.get(path), new.get(path)
        out += f"diff --git a/{path} b/{path}\n"
        ids = f"index {_blob(a)}..{_blob(b)}"
        if a is None:
            out += f"new file mode 100644\n{ids}\n"
        elif b is None:
            out += f"deleted file mode 100644\n{ids}\n"
        else:
            out += f"{ids} 100644\n"
        out += _patch(path, a, b, context)
    return out[:-1]


# ---- tools


def git_add(state, repo_path: str, files: list):
    _open(state, repo_path)
    if not isinstance(files, list):
        raise Unknown("files is not a list")
    if not files:
        _refused("no recording adds an empty list")
    root = state["repository"][()]["path"]
    index, work = _index(state), _work(state)
    paths = sorted(set(index) | set(work))
    chosen = []
    for given in files:
        if not given or given.startswith(":") or "\\" in given or ".git" in given.split("/"):
            raise Unknown("no recording has such a pathspec")
        full = posixpath.normpath(posixpath.join(root, given))
        if full != root and not full.startswith(root + "/"):
            _refused("no recording adds a path outside the repository")
        spec = full[len(root) + 1 :]
        found = [
            p
            for p in paths
            if not spec
            or p.startswith(spec + "/")
            or (not given.endswith("/") and (p == spec or fnmatch.fnmatchcase(p, spec)))
        ]
        if not found:
            if any([p.startswith(spec + "/") for p in _tree(state, _head(state))]):
                raise Unknown("an empty folder may be left in the working tree")
            if any([f.startswith("/") for f in files]):
                _refused("no recording shows how an absolute path is echoed")
            if not re.search(r"\.[^/]*$", spec) and any(
                [r["path"].startswith(spec + "/") for r in state["commit_files"].values()]
            ):
                raise Unknown("an empty folder may be left in the working tree")
            return _git_failed(
                "git_add", 128, "git add -- " + " ".join(files), f"fatal: pathspec '{given}' did not match any files"
            )
        chosen += found
    for path in chosen:
        if path in work:
            index[path] = work[path]
        else:
            index.pop(path, None)
    _store_index(state, _tree(state, _head(state)), index)
    return "Files staged successfully"


def git_branch(state, repo_path: str, branch_type: str, contains=None, not_contains=None):
    _open(state, repo_path)
    if branch_type not in ("local", "remote", "all"):
        raise Unknown("no recording has another branch type")
    names = sorted(state["branches"].keys())
    for revision, wanted in ((contains, True), (not_contains, False)):
        if revision is not None:
            commit = _resolve(state, revision)
            if commit is None:
                _refused("no recording filters by a missing commit")
            names = [n for n in names if (commit in _history(state, state["branches"][n]["commit"])) == wanted]
    if branch_type == "remote":
        return ""
    current = _current(state)
    return "\n".join([("* " if n == current else "  ") + n for n in names])


def git_checkout(state, repo_path: str, branch_name: str):
    _open(state, repo_path)
    target = _resolve(state, branch_name)
    if target is None:
        return _no_ref("git_checkout", branch_name)
    if branch_name == "HEAD":
        _refused("no recording checks out HEAD, which changes nothing")
    old, new = _tree(state, _head(state)), _tree(state, target)
    index, work = _index(state), _work(state)
    staged, dirty, untracked, update = [], [], [], []
    for path in _changed(old, new):
        if path not in index and path not in new and path in work:
            untracked.append(path)
        elif index.get(path) == new.get(path):
            continue
        elif index.get(path) != old.get(path):
            staged.append(path)
        elif path in work and path not in index:
            untracked.append(path)
        elif path in work and work[path] != index[path]:
            dirty.append(path)
        else:
            update.append(path)
    if untracked or (staged and dirty):
        _refused("no recording has a checkout that is refused in this way")
    if staged or dirty:
        return _git_failed(
            "git_checkout",
            1,
            "git checkout " + branch_name,
            "error: Your local changes to the following files would be overwritten by checkout:\n"
            + "".join([f"\t{p}\n" for p in staged + dirty])
            + "Please commit your changes or stash them before you switch branches.\nAborting",
        )
    for path in update:
        if path in new:
            index[path] = new[path]
            state["working_files"][path] = {"path": path, "content": new[path]}
        else:
            del index[path]
            if path in work:
                del state["working_files"][path]
    _store_index(state, new, index)
    if branch_name not in state["branches"]:
        state["repository"][()] = state["repository"][()] | {"branch": "", "detached": target}
        raise Unknown("no recording detaches HEAD", wording_only=True)
    state["repository"][()] = state["repository"][()] | {"branch": branch_name}
    return f"Switched to branch '{branch_name}'"


def git_commit(state, repo_path: str, message: str):
    _open(state, repo_path)
    if not len(state["staged"]):
        return _error(
            "git_commit",
            "No changes staged for commit. Use git_add to stage changes first; "
            "git_status shows what is currently staged.",
        )
    if not message.strip():
        raise Unknown("no recording has an empty message")
    repo = state["repository"][()]
    parent, index = _head(state), _index(state)
    commit = state["commits"].new_id(like="36632f87b7fbe8cdf13a8248b67c077cc12b2739")
    state["commits"][commit] = {
        "hash": commit,
        "parent": parent,
        "author": repo["user"],
        "email": repo["email"],
        "date": datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%S") + "+00:00",
        "message": message,
        "verbatim": True,  # Unlike the exported commits, it has no newline added to its message.
    }
    for path in sorted(index):
        state["commit_files"][(commit, path)] = {"commit": commit, "path": path, "content": index[path]}
    if repo["branch"]:
        state["branches"][repo["branch"]] = {"name": repo["branch"], "commit": commit}
    else:
        state["repository"][()] = repo | {"detached": commit}
    _clear_staged(state)
    return f"Changes committed successfully with hash {commit}"


def git_create_branch(state, repo_path: str, branch_name: str, base_branch=None):
    _open(state, repo_path)
    if branch_name.startswith("-") or re.search(r"[ ~^:?*\[\\]|\.\.", branch_name):
        _refused("no recording has an invalid branch name")
    if not _plain_name(branch_name) or branch_name == "HEAD" or branch_name.startswith("refs/"):
        raise Unknown("no recording has such a branch name")
    base = base_branch or _current(state)
    if base not in state["branches"]:
        if _resolve(state, base) is None:
            _refused("no recording has a missing base")
        raise Unknown("no recording has a base that is not a branch")
    commit = state["branches"][base]["commit"]
    if branch_name in state["branches"]:
        if state["branches"][branch_name]["commit"] == commit:
            _refused("no recording creates a branch again at the same commit, which may be allowed")
        return _error(
            "git_create_branch", f"Cannot create branch '{branch_name}': refs/heads/{branch_name} already exists"
        )
    for name in state["branches"].keys():
        if name.startswith(branch_name + "/") or branch_name.startswith(name + "/"):
            _refused("no recording has one branch name as the folder of another")
    state["branches"][branch_name] = {"name": branch_name, "commit": commit}
    return f"Created branch '{branch_name}' from '{base}'"


def git_diff(state, repo_path: str, target: str, context_lines=3):
    _open(state, repo_path)
    commit = _resolve(state, target)
    if commit is None:
        return _no_ref("git_diff", target)
    if any([p == target or p.startswith(target + "/") for p in state["working_files"].keys()]):
        _refused("the target is both a revision and a path")
    return f"Diff with {target}:\n" + _diff(_tree(state, commit), _tracked_work(state), context_lines)


def git_diff_staged(state, repo_path: str, context_lines=3):
    _open(state, repo_path)
    return "Staged changes:\n" + _diff(_tree(state, _head(state)), _index(state), context_lines)


def git_diff_unstaged(state, repo_path: str, context_lines=3):
    _open(state, repo_path)
    return "Unstaged changes:\n" + _diff(_index(state), _tracked_work(state), context_lines)


def git_log(state, repo_path: str, max_count=10, start_timestamp=None, end_timestamp=None):
    _open(state, repo_path)
    if start_timestamp or end_timestamp:
        raise Unknown("no recording filters the log by time")
    if not isinstance(max_count, int) or max_count < 1:
        raise Unknown("no recording has such a max_count")
    entries = []
    for commit in _history(state, _head(state))[:max_count]:
        row = state["commits"][commit]
        message = row["message"] + ("" if row.get("verbatim") else "\n")
        date = row["date"].replace("T", " ")
        entries.append(f"Commit: {commit}\nAuthor: {row['author']}\nDate: {date}\nMessage: {message}\n")
    return "Commit history:\n" + "\n".join(entries)


def git_reset(state, repo_path: str):
    _open(state, repo_path)
    _clear_staged(state)
    return "All staged changes reset"


def git_show(state, repo_path: str, revision: str):
    _open(state, repo_path)
    if ":" in revision:
        name, path = revision.split(":", 1)
        commit = _resolve(state, name)
        if commit is None:
            _refused("no recording shows a file of a missing ref")
        files = _tree(state, commit)
        if path in files:
            return files[path]
        parts = path.split("/")
        if any([part in ("", ".", "..") for part in parts]) or any([p.startswith(path + "/") for p in files]):
            raise Unknown("no recording shows a folder")
        if len(parts) > 1 or not _plain_name(path):
            _refused("no recording shows which part of a missing nested path is named")
        return _error("git_show", f"\"Blob or Tree named '{path}' not found\"")
    commit = _resolve(state, revision)
    if commit is None:
        return _no_ref("git_show", revision)
    row = state["commits"][commit]
    if "\n" in row["message"] or row["message"] != row["message"].strip():
        raise Unknown("no recording shows a message of several lines")
    date = row["date"]
    out = (
        f"commit {commit}\nAuthor: {row['author']} <{row['email']}>\n"
        f"Date:   {date[:10]} {date[11:19]} {date[19:].replace(':', '')}\n\n    {row['message']}\n"
    )
    old, new = _tree(state, row["parent"]), _tree(state, commit)
    _no_renames(old, new)
    for path in _changed(old, new):
        out += "\n" + _patch(path, old.get(path), new.get(path), 3)
    return out


def _listed(old, new):
    out = ""
    for path in _changed(old, new):
        label = "new file:   " if path not in old else "deleted:    " if path not in new else "modified:   "
        out += f"\t{label}{path}\n"
    return out


def git_status(state, repo_path: str):
    _open(state, repo_path)
    head, index, work = _tree(state, _head(state)), _index(state), _work(state)
    _no_renames(head, index)
    staged = _listed(head, index)
    unstaged = _listed(index, {p: work[p] for p in index if p in work})
    untracked = set()
    for path in work:
        if path not in index:
            parts = path.split("/")
            folders = ["/".join(parts[:n]) + "/" for n in range(1, len(parts))]
            unseen = [f for f in folders if not any([p.startswith(f) for p in index])]
            untracked.add(unseen[0] if unseen else path)
    out = f"Repository status:\nOn branch {_current(state)}\n"
    if staged:
        out += 'Changes to be committed:\n  (use "git restore --staged <file>..." to unstage)\n' + staged + "\n"
    if unstaged:
        verb = "add/rm" if any([p not in work for p in index]) else "add"
        out += (
            f'Changes not staged for commit:\n  (use "git {verb} <file>..." to update what will be committed)\n'
            '  (use "git restore <file>..." to discard changes in working directory)\n' + unstaged + "\n"
        )
    if untracked:
        out += (
            'Untracked files:\n  (use "git add <file>..." to include in what will be committed)\n'
            + "".join([f"\t{p}\n" for p in sorted(untracked)])
            + "\n"
        )
    if staged:
        return out[:-1]
    if unstaged:
        return out + 'no changes added to commit (use "git add" and/or "git commit -a")'
    if untracked:
        return out + 'nothing added to commit but untracked files present (use "git add" to track)'
    return out + "nothing to commit, working tree clean"


# ---- what replies show


@reveals("git_log")
def _log_shown(state, reply, args):
    if not reply.is_error:
        for commit, author, day, time in re.findall(
            r"\nCommit: ([0-9a-f]{40})\nAuthor: (.*)\nDate: (\S+) (\S+)\n", reply.text
        ):
            state["commits"].reveal_fields(commit, {"author": author, "date": day + "T" + time})


@reveals("git_show")
def _commit_shown(state, reply, args):
    match = re.match(r"commit ([0-9a-f]{40})\nAuthor: (.*) <(.*)>\nDate:   (\S+) (\S+) ([+-]\d\d)(\d\d)\n", reply.text)
    if match and ":" not in args["revision"]:
        commit, author, email, day, time, hours, minutes = match.groups()
        state["commits"].reveal_fields(
            commit, {"author": author, "email": email, "date": f"{day}T{time}{hours}:{minutes}"}
        )


@reveals("git_status")
def _status_shown(state, reply, args):
    match = re.match(r"Repository status:\nOn branch (\S+)\n", reply.text)
    if match:
        state["repository"].reveal_fields((), {"branch": match.group(1)})
        if "\nChanges to be committed:\n" not in reply.text:
            state["staged"].reveal_keys([])


@reveals("git_branch")
def _branches_shown(state, reply, args):
    match = re.search(r"(?:^|\n)\* ([^(\s]\S*)", reply.text)
    if match and not reply.is_error:
        state["repository"].reveal_fields((), {"branch": match.group(1)})


@reveals("git_reset", "git_commit", "git_diff_staged")
def _nothing_staged(state, reply, args):
    if (
        reply.text in ("All staged changes reset", "Staged changes:\n")
        or reply.text.startswith("Changes committed successfully")
        or reply.text.startswith("Error executing tool git_commit: No changes staged")
    ):
        state["staged"].reveal_keys([])


@touches("git_add", "git_reset")
def _index_touched(state, args):
    state["staged"].forget_all()
    state["staged"].may_grow()


@touches("git_create_branch")
def _branch_touched(state, args):
    state["branches"].may_grow()
