# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small git: refs, commits, an index and a working tree.

The shape of the starting repository (trees, parents, refs), which no reply shows whole, is given as rows.
File contents and commit descriptions come from the recordings through hooks.
"""

import datetime
import hashlib
import re

from nextstate import Observation, Table, Unknown, reveals, touches

_C1 = "49355a2b845b6ceb5dc8e7ef5609b31b844311c6"
_C2 = "1b6de3f9446a4001e9011746b484b73c4269af39"
_C3 = "47ee7562f7f2f8549a3af82d53f5cb12aaadaf41"
_C4 = "15fecbabfb2dd0411df4ad66aea9cef140ecb379"
_C5 = "5ed41f7da9eeda54a18d74469b1a7794e8554db1"
_E1 = "c9684fae825179d2f96273487e691a2cdfd0b604"
_E2 = "22398749654ebdd8d1d169b732f6e3c4c245a82b"
_R1 = "02c20c01fefde11fffc4caf56f51dabf92266b1d"
_UNSEEN = "unseen"  # the commit(s) of fix/rounding: only the tree and the fork point are known

_T1 = {"README.md": "c8e4097", "src/invoice.py": "f55cd3f"}
_T2 = _T1 | {"config.yaml": "4075cf2", "src/tax.py": "6703a5e"}
_T3 = _T2 | {"docs/usage.md": "60a1888", "scripts/old_import.sh": "805b931"}
_T4 = _T3 | {"tests/test_invoice.py": "7fdc5d1"}
_T5 = _T4 | {"CHANGELOG.md": "2382ff5"}
_TE = _T4 | {"src/export.py": "53e45f0"}
_WORK = {p: b for p, b in _T5.items() if p != "scripts/old_import.sh"} | {
    "README.md": "7f23ecf",
    "config.yaml": "e593f47",
    "src/invoice.py": "ce09296",
    "src/tax.py": "99b0b02",
    "notes.txt": "0e3545f",
    "src/discount.py": "9b8bcff",
    "tests/test_tax.py": "ff6dfe6",
}

tables = {
    "commits": Table(
        key="sha",
        rows=[
            {"sha": _C1, "parent": None, "tree": _T1},
            {"sha": _C2, "parent": _C1, "tree": _T2},
            {"sha": _C3, "parent": _C2, "tree": _T3},
            {"sha": _C4, "parent": _C3, "tree": _T4},
            {"sha": _C5, "parent": _C4, "tree": _T5},
            {"sha": _E1, "parent": _C4, "tree": _TE},
            {"sha": _E2, "parent": _E1, "tree": _TE | {"docs/export.md": "e08178f"}},
            {"sha": _R1, "parent": _C3, "tree": _T3 | {"VERSION": "3eefcb9"}},
            {"sha": _UNSEEN, "parent": _C4, "tree": _T4 | {"src/tax.py": "b6ca7e2"}},
        ],
    ),
    "branches": Table(
        key="name",
        rows=[
            {"name": "feature/export", "sha": _E2},
            {"name": "fix/rounding", "sha": _UNSEEN},
            {"name": "main", "sha": _C5},
            {"name": "release/1.0", "sha": _R1},
        ],
    ),
    "head": Table(rows=[{"branch": "main"}]),
    "index": Table(rows=[{"files": _T5}]),
    "work": Table(rows=[{"files": _WORK}]),
    "descriptions": Table(key="sha"),  # author, date, message
    "authors": Table(key="name"),  # email
    "blobs": Table(key="id"),  # text
    "edits": Table(key=("old", "new")),  # hunks that turn one blob into another
}

_USER = "Dana Levi"
_USER_EMAIL = "dana@example.com"


# ---- helpers


def _repo(path):
    if path not in ("/workspace", "/workspace/"):
        raise Unknown("no recording uses another repository path")


def _error(tool, text):
    return Observation(f"Error executing tool {tool}: {text}", is_error=True)


def _failed(tool, code, command, stderr):
    return _error(tool, f"Cmd('git') failed due to: exit code({code})\n  cmdline: {command}\n  stderr: '{stderr}'")


def _no_ref(tool, name):
    return _error(tool, f"Ref '{name}' did not resolve to an object")


def _current(state):
    return state["head"][()]["branch"]


def _tip(state):
    return state["branches"][_current(state)]["sha"]


def _tree(state, sha):
    return state["commits"][sha]["tree"] if sha else {}


def _files(state, table):
    return dict(state[table][()]["files"])


def _plain_name(name):
    return (
        isinstance(name, str)
        and re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.\-]*(/[A-Za-z0-9_][A-Za-z0-9_.\-]*)*", name)
        and ".." not in name
        and not name.endswith(".")
        and ".lock" not in name
    )


def _resolve(state, revision):
    """The commit that a revision names, or None for a plain name that is no ref."""
    m = re.fullmatch(r"([^~^]+)((?:~\d*|\^1?)*)", revision)
    if not m or not _plain_name(m.group(1)):
        raise Unknown("unrecorded revision syntax")
    name, steps = m.group(1), m.group(2)
    if name.startswith("refs/heads/") and name[11:] in state["branches"]:
        name = name[11:]
    if name == "HEAD":
        sha = _tip(state)
    elif name in state["branches"]:
        sha = state["branches"][name]["sha"]
    elif re.fullmatch(r"[0-9a-fA-F]{4,40}", name):
        found = [s for s in state["commits"].keys() if s.startswith(name.lower())]
        if len(found) != 1:
            raise Unknown("a hash that is not a known commit")
        sha = found[0]
    elif steps or name.endswith("HEAD") or name.startswith(("refs/", "heads/")):
        raise Unknown("unrecorded kind of missing ref")
    elif any(b.startswith(name + "/") for b in state["branches"].keys()):
        raise Unknown("a folder of refs")
    else:
        return None
    for step in re.findall(r"~\d*|\^1?", steps):
        for _ in range(int(step[1:] or "1")):
            if sha == _UNSEEN:
                raise Unknown("the history of this branch was never shown")
            sha = state["commits"][sha]["parent"]
            if sha is None:
                raise Unknown("no recording goes past the first commit")
    return sha


def _history(state, sha):
    out = []
    while sha:
        out.append(sha)
        sha = state["commits"][sha]["parent"]
    return out


def _blob_id(text):
    data = text.encode()
    return hashlib.sha1(f"blob {len(data)}\0".encode() + data).hexdigest()[:7]


def _join(lines):
    return "".join([line + "\n" for line in lines])


def _text(state, blob):
    if blob is None:
        return ""
    if not state["blobs"].knows(blob, "text"):
        for edit in state["edits"].known(new=blob):
            if state["blobs"].knows(edit["old"], "text"):
                lines = state["blobs"][edit["old"]]["text"].splitlines()
                for hunk in reversed(edit["hunks"]):
                    lines = lines[: hunk["at"]] + hunk["new"] + lines[hunk["at"] + len(hunk["old"]) :]
                if _blob_id(_join(lines)) == blob:
                    return _join(lines)
    return state["blobs"][blob]["text"]


def _script(a, b):
    """A shortest edit script, as (sign, line)."""
    best = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) - 1, -1, -1):
        for j in range(len(b) - 1, -1, -1):
            best[i][j] = best[i + 1][j + 1] + 1 if a[i] == b[j] else max(best[i + 1][j], best[i][j + 1])
    out, i, j = [], 0, 0
    while i < len(a) or j < len(b):
        if i < len(a) and j < len(b) and a[i] == b[j]:
            out.append((" ", a[i]))
            i, j = i + 1, j + 1
        elif i < len(a) and (j == len(b) or best[i + 1][j] >= best[i][j + 1]):
            out.append(("-", a[i]))
            i += 1
        else:
            out.append(("+", b[j]))
            j += 1
    return out


def _range(before, count):
    if count == 1:
        return str(before + 1)
    return f"{before + 1 if count else before},{count}"


def _patch(state, path, old, new, context):
    a = _text(state, old).splitlines()
    ops = _script(a, _text(state, new).splitlines())
    groups = []
    for k, op in enumerate(ops):
        if op[0] != " ":
            if groups and k - groups[-1][1] - 1 <= 2 * context:
                groups[-1][1] = k
            else:
                groups.append([k, k])
    out = ["--- " + ("a/" + path if old else "/dev/null"), "+++ " + ("b/" + path if new else "/dev/null")]
    for first, last in groups:
        start = max(0, first - context)
        body = ops[start : last + context + 1]
        a0 = len([o for o in ops[:start] if o[0] != "+"])
        b0 = len([o for o in ops[:start] if o[0] != "-"])
        an = len([o for o in body if o[0] != "+"])
        bn = len([o for o in body if o[0] != "-"])
        headings = [line for line in a[:a0] if re.match(r"[A-Za-z_$]", line)]
        heading = " " + headings[-1][:80].rstrip() if headings else ""
        out.append(f"@@ -{_range(a0, an)} +{_range(b0, bn)} @@{heading}")
        out.extend([o[0] + o[1] for o in body])
    return out


def _changed(old, new):
    return [p for p in sorted(set(list(old) + list(new))) if old.get(p) != new.get(p)]


def _diff(state, old, new, context):
    if not isinstance(context, int) or isinstance(context, bool) or context < 0:
        raise Unknown("unrecorded context_lines")
    out = []
    for path in _changed(old, new):
        a, b = old.get(path), new.get(path)
        out.append(f"diff --git a/{path} b/{path}")
        if a is None:
            out.extend(["new file mode 100644", f"index 0000000..{b}"])
        elif b is None:
            out.extend(["deleted file mode 100644", f"index {a}..0000000"])
        else:
            out.append(f"index {a}..{b} 100644")
        out.extend(_patch(state, path, a, b, context))
    return "\n".join(out)


def _tracked(state):
    index = _files(state, "index")
    return {p: b for p, b in _files(state, "work").items() if p in index}


def _description(state, sha):
    if sha == _UNSEEN:
        raise Unknown("the commits of this branch were never shown")
    return state["descriptions"][sha]


# ---- tools


def git_add(state, repo_path: str, files: list):
    _repo(repo_path)
    if not isinstance(files, list) or not files:
        raise Unknown("no recording adds nothing")
    index, work = _files(state, "index"), _files(state, "work")
    paths = list(index) + list(work)
    for given in files:
        if not isinstance(given, str):
            raise Unknown("unrecorded pathspec")
        spec = given[2:] if given.startswith("./") else given
        if given in (".", "./"):
            hits = paths
        elif not _plain_name(spec.rstrip("/")):
            raise Unknown("unrecorded kind of pathspec")
        else:
            hits = [p for p in paths if p == spec or p.startswith(spec.rstrip("/") + "/")]
        if not hits:
            if spec != given or spec.endswith("/") or spec == "scripts" or not all(_plain_name(f) for f in files):
                raise Unknown("unrecorded kind of unmatched pathspec")
            return _failed(
                "git_add", 128, "git add -- " + " ".join(files), f"fatal: pathspec '{given}' did not match any files"
            )
        for p in hits:
            if p in work:
                index[p] = work[p]
            else:
                index.pop(p, None)
    state["index"][()] = {"files": index}
    return "Files staged successfully"


def git_branch(state, repo_path: str, branch_type: str, contains=None, not_contains=None):
    _repo(repo_path)
    if branch_type not in ("local", "all", "remote"):
        raise Unknown("unrecorded branch type")
    names = sorted(state["branches"].keys())
    for revision, wanted in ((contains, True), (not_contains, False)):
        if revision is not None:
            sha = _resolve(state, revision)
            if sha is None:
                raise Unknown("no recording filters by a missing commit")
            names = [n for n in names if (sha in _history(state, state["branches"][n]["sha"])) == wanted]
    if branch_type == "remote" or not names:
        raise Unknown("no recording shows an empty list")
    current = _current(state)
    return "\n".join([("* " if n == current else "  ") + n for n in names])


def git_checkout(state, repo_path: str, branch_name: str):
    _repo(repo_path)
    sha = _resolve(state, branch_name)
    if sha is None:
        return _no_ref("git_checkout", branch_name)
    if branch_name not in state["branches"]:
        raise Unknown("no recording detaches HEAD")
    old, new = _tree(state, _tip(state)), _tree(state, sha)
    index, work = _files(state, "index"), _files(state, "work")
    staged, dirty = [], []
    for p in _changed(old, new):
        if index.get(p) == new.get(p):
            if p not in index and p in work:
                raise Unknown("an untracked file is in the way")
        elif index.get(p) != old.get(p):
            staged.append(p)
        elif p in work and p not in index:
            raise Unknown("an untracked file is in the way")
        elif p in work and work[p] != index[p]:
            dirty.append(p)
        elif p in new:
            index[p] = new[p]
            work[p] = new[p]
        else:
            index.pop(p, None)
            work.pop(p, None)
    if staged and dirty:
        raise Unknown("both staged and unstaged changes are in the way")
    if staged or dirty:
        return _failed(
            "git_checkout",
            1,
            "git checkout " + branch_name,
            "error: Your local changes to the following files would be overwritten by checkout:\n"
            + _join(["\t" + p for p in staged + dirty])
            + "Please commit your changes or stash them before you switch branches.\nAborting",
        )
    state["index"][()] = {"files": index}
    state["work"][()] = {"files": work}
    state["head"][()] = {"branch": branch_name}
    return f"Switched to branch '{branch_name}'"


def git_commit(state, repo_path: str, message: str):
    _repo(repo_path)
    parent, index = _tip(state), _files(state, "index")
    if not _changed(_tree(state, parent), index):
        return _error(
            "git_commit",
            "No changes staged for commit. Use git_add to stage changes first; "
            "git_status shows what is currently staged.",
        )
    if not message.strip():
        raise Unknown("no recording has an empty message")
    sha = state["commits"].new_id(like=_C5)
    branch = _current(state)
    state["commits"][sha] = {"sha": sha, "parent": parent, "tree": index}
    state["descriptions"][sha] = {
        "sha": sha,
        "author": _USER,
        "message": message,
        "date": datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S"),
    }
    state["branches"][branch] = {"name": branch, "sha": sha}
    return f"Changes committed successfully with hash {sha}"


def git_create_branch(state, repo_path: str, branch_name: str, base_branch=None):
    _repo(repo_path)
    base = base_branch or _current(state)
    if base not in state["branches"]:
        raise Unknown("no recording starts from something that is not a branch")
    if not _plain_name(branch_name) or branch_name == "HEAD" or branch_name.startswith("refs/"):
        raise Unknown("unrecorded kind of branch name")
    sha = state["branches"][base]["sha"]
    if branch_name in state["branches"]:
        if state["branches"][branch_name]["sha"] == sha:
            raise Unknown("no recording recreates a branch at the same commit")
        return _error(
            "git_create_branch", f"Cannot create branch '{branch_name}': refs/heads/{branch_name} already exists"
        )
    if any(n.startswith(branch_name + "/") or branch_name.startswith(n + "/") for n in state["branches"].keys()):
        raise Unknown("the name clashes with a folder of refs")
    state["branches"][branch_name] = {"name": branch_name, "sha": sha}
    return f"Created branch '{branch_name}' from '{base}'"


def git_diff(state, repo_path: str, target: str, context_lines=3):
    _repo(repo_path)
    sha = _resolve(state, target)
    if sha is None:
        return _no_ref("git_diff", target)
    return f"Diff with {target}:\n" + _diff(state, _tree(state, sha), _tracked(state), context_lines)


def git_diff_staged(state, repo_path: str, context_lines=3):
    _repo(repo_path)
    return "Staged changes:\n" + _diff(state, _tree(state, _tip(state)), _files(state, "index"), context_lines)


def git_diff_unstaged(state, repo_path: str, context_lines=3):
    _repo(repo_path)
    return "Unstaged changes:\n" + _diff(state, _files(state, "index"), _tracked(state), context_lines)


def git_log(state, repo_path: str, max_count=10, start_timestamp=None, end_timestamp=None):
    _repo(repo_path)
    if start_timestamp or end_timestamp:
        raise Unknown("no recording filters by time")
    if not isinstance(max_count, int) or max_count < 1:
        raise Unknown("unrecorded max_count")
    out = []
    for sha in _history(state, _tip(state))[:max_count]:
        d = _description(state, sha)
        out.append(f"Commit: {sha}\nAuthor: {d['author']}\nDate: {d['date']}+00:00\nMessage: {d['message']}\n")
    return "Commit history:\n" + "\n".join(out)


def git_reset(state, repo_path: str):
    _repo(repo_path)
    state["index"][()] = {"files": _tree(state, _tip(state))}
    return "All staged changes reset"


def git_show(state, repo_path: str, revision: str):
    _repo(repo_path)
    if ":" in revision:
        name, path = revision.split(":", 1)
        sha = _resolve(state, name)
        if sha is None or not _plain_name(path):
            raise Unknown("unrecorded kind of <revision>:<path>")
        tree = _tree(state, sha)
        if path in tree:
            return _text(state, tree[path])
        if "/" in path or any(p.startswith(path + "/") for p in tree):
            raise Unknown("no recording shows a directory or misses a nested path")
        return _error("git_show", f"\"Blob or Tree named '{path}' not found\"")
    sha = _resolve(state, revision)
    if sha is None:
        return _no_ref("git_show", revision)
    d = _description(state, sha)
    message = d["message"].rstrip("\n")
    if "\n" in message or message != message.strip():
        raise Unknown("no recording shows a message of several lines")
    email = _USER_EMAIL if d["author"] == _USER else state["authors"][d["author"]]["email"]
    out = f"commit {sha}\nAuthor: {d['author']} <{email}>\nDate:   {d['date']} +0000\n\n    {message}\n"
    old, new = _tree(state, state["commits"][sha]["parent"]), _tree(state, sha)
    for path in _changed(old, new):
        out += "\n" + _join(_patch(state, path, old.get(path), new.get(path), 3))
    return out


def _entries(old, new):
    return [
        "\t" + ("new file:   " if p not in old else "deleted:    " if p not in new else "modified:   ") + p
        for p in _changed(old, new)
    ]


def git_status(state, repo_path: str):
    _repo(repo_path)
    index, work = _files(state, "index"), _files(state, "work")
    staged = _entries(_tree(state, _tip(state)), index)
    unstaged = _entries(index, _tracked(state))
    untracked = set()
    for path in work:
        if path not in index:
            parts = path.split("/")
            folders = ["/".join(parts[:n]) + "/" for n in range(1, len(parts))]
            fresh = [f for f in folders if not any(p.startswith(f) for p in index)]
            untracked.add(fresh[0] if fresh else path)
    out = ["Repository status:", "On branch " + _current(state)]
    if staged:
        out += ["Changes to be committed:", '  (use "git restore --staged <file>..." to unstage)'] + staged + [""]
    if unstaged:
        verb = "add/rm" if any(p not in work for p in index) else "add"
        out += (
            [
                "Changes not staged for commit:",
                f'  (use "git {verb} <file>..." to update what will be committed)',
                '  (use "git restore <file>..." to discard changes in working directory)',
            ]
            + unstaged
            + [""]
        )
    if untracked:
        out += ["Untracked files:", '  (use "git add <file>..." to include in what will be committed)']
        out += ["\t" + p for p in sorted(untracked)] + [""]
    if not staged:
        if unstaged:
            out.append('no changes added to commit (use "git add" and/or "git commit -a")')
        elif untracked:
            out.append('nothing added to commit but untracked files present (use "git add" to track)')
        else:
            out.append("nothing to commit, working tree clean")
    return "\n".join(out)


# ---- what replies show


def _hunks(text):
    hunks = []
    for line in text.split("\n"):
        m = re.match(r"@@ -(\d+)(,\d+)? ", line)
        if m:
            hunks.append({"at": int(m.group(1)) - (0 if m.group(2) == ",0" else 1), "old": [], "new": []})
        elif hunks and line:
            if line[0] in " -":
                hunks[-1]["old"].append(line[1:])
            if line[0] in " +":
                hunks[-1]["new"].append(line[1:])
    return hunks


def _blob_shown(state, text):
    state["blobs"].reveal(_blob_id(text), {"id": _blob_id(text), "text": text})


@reveals("git_diff", "git_diff_staged", "git_diff_unstaged")
def _diff_shown(state, reply, args):
    if reply.is_error:
        return
    for part in reply.text.split("\ndiff --git ")[1:]:
        m = re.search(r"\nindex (\w+)\.\.(\w+)", part)
        hunks = _hunks(part)
        if not m or not hunks:
            continue
        old, new = m.group(1), m.group(2)
        for side, blob in (("old", old), ("new", new)):
            if _blob_id(_join(hunks[0][side])) == blob:
                _blob_shown(state, _join(hunks[0][side]))
        if args.get("context_lines", 3) == 3 and "0000000" not in (old, new):
            state["edits"].reveal((old, new), {"old": old, "new": new, "hunks": hunks})


@reveals("git_show")
def _commit_shown(state, reply, args):
    if reply.is_error:
        return
    if ":" in args["revision"]:
        _blob_shown(state, reply.text)
        return
    m = re.match(r"commit (\w+)\nAuthor: (.*) <(.*)>\nDate:   (.*) \+0000\n", reply.text)
    if m:
        state["authors"].reveal(m.group(2), {"name": m.group(2), "email": m.group(3)})
        state["descriptions"].reveal_fields(m.group(1), {"author": m.group(2), "date": m.group(4)})
    for part in reply.text.split("\n\n--- ")[1:]:
        hunks = _hunks(part)
        if part.startswith("/dev/null") and hunks:
            _blob_shown(state, _join(hunks[0]["new"]))


@reveals("git_log")
def _log_shown(state, reply, args):
    if reply.is_error or args.get("start_timestamp") or args.get("end_timestamp"):
        return
    for part in reply.text.split("\nCommit: ")[1:]:
        m = re.fullmatch(r"(\w+)\nAuthor: (.*)\nDate: (.*)\+00:00\nMessage: ([\s\S]*)\n", part)
        if m:
            state["descriptions"].reveal(
                m.group(1), {"sha": m.group(1), "author": m.group(2), "date": m.group(3), "message": m.group(4)}
            )


@reveals("git_status", "git_branch")
def _head_shown(state, reply, args):
    m = re.search(r"(?:^|\n)(?:On branch |\* )([^\s(]+)", reply.text)
    if m and not reply.is_error:
        state["head"].reveal((), {"branch": m.group(1)})


@touches("git_add", "git_reset")
def _index_touched(state, args):
    state["index"].forget((), "files")


@touches("git_create_branch")
def _branch_touched(state, args):
    if not state["branches"].known(name=args.get("branch_name")):
        state["branches"].forget(args.get("branch_name"))
