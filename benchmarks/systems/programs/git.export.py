# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A Git server over one repository. AGENTS.md describes the interface."""

import datetime
import hashlib
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "repository": Table(),
    "commits": Table(key="hash"),
    "branches": Table(key="name"),
    "commit_files": Table(key=("commit", "path")),
    "working_files": Table(key="path"),
    # How the index differs from HEAD. A content of None is a staged deletion.
    "staged": Table(key="path", rows=[]),
}

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*(/[A-Za-z0-9_][A-Za-z0-9_.+-]*)*"


def _error(tool, text):
    return Observation(f"Error executing tool {tool}: {text}", is_error=True)


def _no_ref(tool, name):
    return _error(tool, f"Ref '{name}' did not resolve to an object")


def _repo(state, path):
    repo = state["repository"][()]
    if path.rstrip("/") != repo["path"]:
        raise Unknown("no recording uses another repository path")
    return repo


def _plain(name):
    return bool(re.fullmatch(_NAME, name)) and ".." not in name and not name.endswith(".")


def _head(state):
    return state["branches"][state["repository"][()]["branch"]]["commit"]


def _tree(state, commit):
    if not commit:
        return {}
    return {f["path"]: f["content"] for f in state["commit_files"].where(commit=commit)}


def _work(state):
    return {f["path"]: f["content"] for f in state["working_files"].values()}


def _index(state):
    tree = _tree(state, _head(state))
    for f in state["staged"].values():
        if f["content"] is None:
            tree.pop(f["path"], None)
        else:
            tree[f["path"]] = f["content"]
    return tree


def _changed(old, new):
    return [p for p in sorted(set(old) | set(new)) if old.get(p) != new.get(p)]


def _unstage(state):
    for p in list(state["staged"].keys()):
        del state["staged"][p]


def _set_index(state, head, index):
    _unstage(state)
    for p in _changed(head, index):
        state["staged"][p] = {"path": p, "content": index.get(p)}


def _resolve(state, rev):
    """The commit that rev names, or None for a plain name that names nothing."""
    m = re.fullmatch(r"([^~^]+)((?:~[0-9]*|\^1?)*)", rev)
    if not m or not _plain(m.group(1)):
        raise Unknown("unrecorded revision syntax")
    name, steps = m.group(1), m.group(2)
    short = re.sub(r"^(refs/)?heads/", "", name)
    if name == "HEAD":
        commit = _head(state)
    elif short in state["branches"]:
        commit = state["branches"][short]["commit"]
    elif re.fullmatch(r"[0-9a-fA-F]{4,40}", name):
        found = [h for h in state["commits"].keys() if h.startswith(name)]
        if len(found) != 1:
            raise Unknown("a hash that names no single commit")
        commit = found[0]
    elif steps or name.endswith("_HEAD") or name in ("config", "index", "description") or "-g" in name:
        raise Unknown("an unusual name that is no branch")
    else:
        return None
    for step in re.findall(r"~[0-9]*|\^1?", steps):
        for _ in range(int(step[1:] or "1")):
            commit = state["commits"][commit]["parent"]
            if not commit:
                raise Unknown("no recording goes past the first commit")
    return commit


def _history(state, commit):
    out = []
    while commit:
        out.append(commit)
        commit = state["commits"][commit]["parent"]
    return out


def _blob(content):
    if content is None:
        return "0000000"
    data = content.encode("utf-8")
    return hashlib.sha1(f"blob {len(data)}\0".encode("utf-8") + data).hexdigest()[:7]


def _lines(content):
    if content is None:
        return []
    if not content.endswith("\n"):
        raise Unknown("a file without a final newline")
    return content[:-1].split("\n")


def _edits(a, b):
    """The shortest edit script. Git's choice among equals is not modelled."""
    n, m = len(a), len(b)
    best = [[0] * (m + 1) for _ in range(n + 1)]
    for i in range(n - 1, -1, -1):
        for j in range(m - 1, -1, -1):
            best[i][j] = best[i + 1][j + 1] + 1 if a[i] == b[j] else max(best[i + 1][j], best[i][j + 1])
    pairs = []
    i, j = 0, 0
    while best[i][j]:
        options = [
            (x, y) for x in range(i, n) for y in range(j, m) if a[x] == b[y] and best[x + 1][y + 1] + 1 == best[i][j]
        ]
        if len(options) != 1:
            raise Unknown("several equally short diffs")
        pairs.append(options[0])
        i, j = options[0][0] + 1, options[0][1] + 1
    out = []
    i, j = 0, 0
    for x, y in pairs + [(n, m)]:
        out += ["-" + line for line in a[i:x]] + ["+" + line for line in b[j:y]]
        if x < n:
            out.append(" " + a[x])
        i, j = x + 1, y + 1
    return out


def _span(before, count):
    if count == 1:
        return str(before + 1)
    return f"{before + 1 if count else before},{count}"


def _patch(path, old, new, context):
    a = _lines(old)
    edits = _edits(a, _lines(new))
    out = [
        "--- " + ("/dev/null" if old is None else "a/" + path),
        "+++ " + ("/dev/null" if new is None else "b/" + path),
    ]
    groups = []
    for k, line in enumerate(edits):
        if line[0] == " ":
            continue
        if groups and k - groups[-1][1] - 1 <= 2 * context:
            groups[-1][1] = k
        else:
            groups.append([k, k])
    for first, last in groups:
        start = max(0, first - context)
        body = edits[start : last + context + 1]
        i = len([e for e in edits[:start] if e[0] != "+"])
        j = len([e for e in edits[:start] if e[0] != "-"])
        n = len([e for e in body if e[0] != "+"])
        m = len([e for e in body if e[0] != "-"])
        titles = [line for line in a[:i] if re.match(r"[A-Za-z_$]", line)]
        title = " " + titles[-1][:80].rstrip() if titles else ""
        out.append(f"@@ -{_span(i, n)} +{_span(j, m)} @@{title}")
        out += body
    return out


def _no_renames(old, new):
    gone = [old[p] for p in old if p not in new]
    come = [new[p] for p in new if p not in old]
    for a in gone:
        for b in come:
            shared = sum([len(line) + 1 for line in _lines(a) if line in _lines(b)])
            if shared * 3 >= max(len(a), len(b)):
                raise Unknown("Git may see a rename")


def _diff(old, new, context):
    if not isinstance(context, int) or context < 0:
        raise Unknown("unrecorded context_lines")
    _no_renames(old, new)
    out = []
    for p in _changed(old, new):
        a, b = old.get(p), new.get(p)
        out.append(f"diff --git a/{p} b/{p}")
        index = f"index {_blob(a)}..{_blob(b)}"
        if a is None:
            out += ["new file mode 100644", index]
        elif b is None:
            out += ["deleted file mode 100644", index]
        else:
            out.append(index + " 100644")
        out += _patch(p, a, b, context)
    return "\n".join(out)


def _tracked_work(state, index):
    return {p: c for p, c in _work(state).items() if p in index}


def git_add(state, repo_path: str, files: list):
    root = _repo(state, repo_path)["path"]
    if not isinstance(files, list) or not files:
        raise Unknown("no list of files")
    index, work = _index(state), _work(state)
    paths = sorted(set(index) | set(work))
    chosen = []
    for given in files:
        spec = given[len(root) + 1 :] if given.startswith(root + "/") else given
        spec = spec[2:] if spec.startswith("./") else spec
        if given in (".", "./", root, root + "/"):
            found = paths
        elif re.fullmatch(r"[A-Za-z0-9_*][A-Za-z0-9_.*/-]*", spec) and "*" in spec:
            pattern = ".*".join([re.escape(part) for part in spec.split("*")])
            found = [p for p in paths if re.fullmatch(pattern, p)]
            if not found:
                raise Unknown("a pattern that matches nothing")
        elif _plain(spec.rstrip("/")):
            found = [p for p in paths if p == spec or p.startswith(spec.rstrip("/") + "/")]
        else:
            raise Unknown("unrecorded kind of path")
        if not found:
            if given != spec or "." not in spec.split("/")[-1] or not all([_plain(f) for f in files]):
                raise Unknown("perhaps an empty folder, or a path that is rewritten")
            return _error(
                "git_add",
                "Cmd('git') failed due to: exit code(128)\n"
                f"  cmdline: git add -- {' '.join(files)}\n"
                f"  stderr: 'fatal: pathspec '{given}' did not match any files'",
            )
        chosen += found
    for p in chosen:
        if p in work:
            index[p] = work[p]
        else:
            index.pop(p, None)
    _set_index(state, _tree(state, _head(state)), index)
    return "Files staged successfully"


def git_branch(state, repo_path: str, branch_type: str, contains=None, not_contains=None):
    current = _repo(state, repo_path)["branch"]
    if branch_type not in ("local", "all"):
        raise Unknown("unrecorded branch type")
    names = sorted(state["branches"].keys())
    for rev, wanted in ((contains, True), (not_contains, False)):
        if rev is not None:
            commit = _resolve(state, rev)
            if commit is None:
                raise Unknown("no recording filters by a missing commit")
            names = [n for n in names if (commit in _history(state, state["branches"][n]["commit"])) == wanted]
    return "\n".join([("* " if n == current else "  ") + n for n in names])


def git_checkout(state, repo_path: str, branch_name: str):
    repo = _repo(state, repo_path)
    target = _resolve(state, branch_name)
    if target is None:
        return _no_ref("git_checkout", branch_name)
    if branch_name not in state["branches"]:
        raise Unknown("no recording detaches HEAD")
    old, new = _tree(state, _head(state)), _tree(state, target)
    index, work = _index(state), _work(state)
    update, staged, dirty = [], [], []
    for p in _changed(old, new):
        if index.get(p) == new.get(p) and (p in index or p not in work):
            continue
        if p not in index and (p in work or p in old):
            raise Unknown("an untracked file or a staged deletion is in the way")
        if index.get(p) != old.get(p):
            staged.append(p)
        elif p in work and work[p] != index[p]:
            dirty.append(p)
        else:
            update.append(p)
    if staged and dirty:
        raise Unknown("both staged and unstaged changes are in the way")
    if staged or dirty:
        listed = "".join([f"\t{p}\n" for p in staged + dirty])
        return _error(
            "git_checkout",
            "Cmd('git') failed due to: exit code(1)\n"
            f"  cmdline: git checkout {branch_name}\n"
            "  stderr: 'error: Your local changes to the following files would be overwritten by checkout:\n"
            f"{listed}Please commit your changes or stash them before you switch branches.\nAborting'",
        )
    for p in update:
        if p in new:
            index[p] = new[p]
            state["working_files"][p] = {"path": p, "content": new[p]}
        else:
            del index[p]
            if p in work:
                del state["working_files"][p]
    _set_index(state, new, index)
    state["repository"][()] = repo | {"branch": branch_name}
    return f"Switched to branch '{branch_name}'"


def git_commit(state, repo_path: str, message: str):
    repo = _repo(state, repo_path)
    if not len(state["staged"]):
        return _error(
            "git_commit",
            "No changes staged for commit. Use git_add to stage changes first; "
            "git_status shows what is currently staged.",
        )
    if not message.strip():
        raise Unknown("no recording has an empty message")
    parent, index = _head(state), _index(state)
    commit = state["commits"].new_id(like="36632f87b7fbe8cdf13a8248b67c077cc12b2739")
    state["commits"][commit] = {
        "hash": commit,
        "parent": parent,
        "author": repo["user"],
        "email": repo["email"],
        "date": datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%S") + "+00:00",
        "message": message,
        "verbatim": True,  # Exported messages have lost their final newline.
    }
    for p in sorted(index):
        state["commit_files"][(commit, p)] = {"commit": commit, "path": p, "content": index[p]}
    state["branches"][repo["branch"]] = {"name": repo["branch"], "commit": commit}
    _unstage(state)
    return f"Changes committed successfully with hash {commit}"


def git_create_branch(state, repo_path: str, branch_name: str, base_branch=None):
    repo = _repo(state, repo_path)
    base = base_branch or repo["branch"]
    if base not in state["branches"]:
        raise Unknown("no recording has a base that is not a branch")
    if not _plain(branch_name) or branch_name == "HEAD" or ".lock" in branch_name or branch_name.startswith("refs/"):
        raise Unknown("perhaps an invalid branch name")
    commit = state["branches"][base]["commit"]
    if branch_name in state["branches"]:
        if state["branches"][branch_name]["commit"] == commit:
            raise Unknown("no recording recreates a branch at its own commit")
        return _error(
            "git_create_branch", f"Cannot create branch '{branch_name}': refs/heads/{branch_name} already exists"
        )
    for name in state["branches"].keys():
        if name.startswith(branch_name + "/") or branch_name.startswith(name + "/"):
            raise Unknown("the name clashes with a folder of branches")
    state["branches"][branch_name] = {"name": branch_name, "commit": commit}
    return f"Created branch '{branch_name}' from '{base}'"


def git_diff(state, repo_path: str, target: str, context_lines=3):
    _repo(state, repo_path)
    commit = _resolve(state, target)
    if commit is None:
        return _no_ref("git_diff", target)
    return f"Diff with {target}:\n" + _diff(_tree(state, commit), _tracked_work(state, _index(state)), context_lines)


def git_diff_staged(state, repo_path: str, context_lines=3):
    _repo(state, repo_path)
    return "Staged changes:\n" + _diff(_tree(state, _head(state)), _index(state), context_lines)


def git_diff_unstaged(state, repo_path: str, context_lines=3):
    _repo(state, repo_path)
    index = _index(state)
    return "Unstaged changes:\n" + _diff(index, _tracked_work(state, index), context_lines)


def git_log(state, repo_path: str, max_count=10, start_timestamp=None, end_timestamp=None):
    _repo(state, repo_path)
    if start_timestamp or end_timestamp:
        raise Unknown("no recording filters by time")
    if not isinstance(max_count, int) or max_count < 1:
        raise Unknown("unrecorded max_count")
    out = []
    for h in _history(state, _head(state))[:max_count]:
        c = state["commits"][h]
        message = c["message"] + ("" if c.get("verbatim") else "\n")
        out.append(f"Commit: {h}\nAuthor: {c['author']}\nDate: {c['date'].replace('T', ' ')}\nMessage: {message}\n")
    return "Commit history:\n" + "\n".join(out)


def git_reset(state, repo_path: str):
    _repo(state, repo_path)
    _unstage(state)
    return "All staged changes reset"


def git_show(state, repo_path: str, revision: str):
    _repo(state, repo_path)
    rev, colon, path = revision.partition(":")
    commit = _resolve(state, rev)
    if commit is None:
        if colon:
            raise Unknown("no recording shows a file of a missing revision")
        return _no_ref("git_show", rev)
    tree = _tree(state, commit)
    if colon:
        if path in tree:
            return tree[path]
        if not _plain(path) or any([p.startswith(path + "/") or path.startswith(p + "/") for p in tree]):
            raise Unknown("no recording shows a folder")
        if "/" in path and not any([p.startswith(path.rsplit("/", 1)[0] + "/") for p in tree]):
            raise Unknown("no recording shows a file in a missing folder")
        return _error("git_show", f"\"Blob or Tree named '{path}' not found\"")
    c = state["commits"][commit]
    if c.get("verbatim") or "\n" in c["message"]:
        raise Unknown("the layout of a message with no final newline, or of several lines, is unrecorded")
    old = _tree(state, c["parent"])
    _no_renames(old, tree)
    date = c["date"][:19].replace("T", " ") + " " + c["date"][19:].replace(":", "")
    out = f"commit {commit}\nAuthor: {c['author']} <{c['email']}>\nDate:   {date}\n\n    {c['message']}\n"
    for p in _changed(old, tree):
        out += "\n" + "\n".join(_patch(p, old.get(p), tree.get(p), 3)) + "\n"
    return out


def _listed(old, new):
    return "".join(
        [
            "\t" + ("new file:   " if p not in old else "deleted:    " if p not in new else "modified:   ") + p + "\n"
            for p in _changed(old, new)
        ]
    )


def git_status(state, repo_path: str):
    repo = _repo(state, repo_path)
    head, index = _tree(state, _head(state)), _index(state)
    work = _tracked_work(state, index)
    _no_renames(head, index)
    staged, unstaged = _listed(head, index), _listed(index, work)
    untracked = set()
    for p in _work(state):
        if p not in index:
            parts = p.split("/")
            folders = ["/".join(parts[:k]) + "/" for k in range(1, len(parts))]
            folders = [f for f in folders if not any([q.startswith(f) for q in index])]
            untracked.add(folders[0] if folders else p)
    out = f"Repository status:\nOn branch {repo['branch']}\n"
    if staged:
        out += 'Changes to be committed:\n  (use "git restore --staged <file>..." to unstage)\n' + staged + "\n"
    if unstaged:
        verb = "add/rm" if len(work) < len(index) else "add"
        out += (
            f'Changes not staged for commit:\n  (use "git {verb} <file>..." to update what will be committed)\n'
            '  (use "git restore <file>..." to discard changes in working directory)\n' + unstaged + "\n"
        )
    if untracked:
        out += 'Untracked files:\n  (use "git add <file>..." to include in what will be committed)\n'
        out += "".join([f"\t{p}\n" for p in sorted(untracked)]) + "\n"
    if staged:
        return out[:-1]
    if unstaged:
        return out + 'no changes added to commit (use "git add" and/or "git commit -a")'
    if untracked:
        return out + 'nothing added to commit but untracked files present (use "git add" to track)'
    return out + "nothing to commit, working tree clean"


@touches("git_add", "git_reset")
def _index_touched(state, args):
    state["staged"].forget_all()
    state["staged"].may_grow()


@touches("git_create_branch")
def _branch_touched(state, args):
    state["branches"].forget(args["branch_name"])


@reveals("git_reset", "git_commit")
def _index_clean(state, reply, args):
    if not reply.is_error or "No changes staged" in reply.text:
        state["staged"].reveal_keys([])


@reveals("git_diff_staged")
def _staged_shown(state, reply, args):
    if reply.text == "Staged changes:\n":
        state["staged"].reveal_keys([])


@reveals("git_status")
def _status_shown(state, reply, args):
    m = re.match(r"Repository status:\nOn branch (\S+)\n", reply.text)
    if m:
        state["repository"].reveal_fields((), {"branch": m.group(1)})
        if "Changes to be committed:" not in reply.text:
            state["staged"].reveal_keys([])


@reveals("git_branch")
def _branches_shown(state, reply, args):
    if reply.is_error or args["branch_type"] not in ("local", "all"):
        return
    for line in reply.text.split("\n"):
        if _plain(line[2:]):
            state["branches"].reveal_fields(line[2:], {"name": line[2:]})
            if line.startswith("* "):
                state["repository"].reveal_fields((), {"branch": line[2:]})


@reveals("git_create_branch")
def _branch_made(state, reply, args):
    if not reply.is_error:
        state["branches"].reveal_fields(args["branch_name"], {"name": args["branch_name"]})


@reveals("git_log")
def _log_shown(state, reply, args):
    for h, author, day, time in re.findall(r"\nCommit: ([0-9a-f]{40})\nAuthor: (.*)\nDate: (\S+) (\S+)\n", reply.text):
        state["commits"].reveal_fields(h, {"author": author, "date": day + "T" + time})
