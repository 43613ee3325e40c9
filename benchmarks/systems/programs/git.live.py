"""A git server over one repository: commits with trees, branches, an index and a working tree."""

import datetime
import fnmatch
import hashlib
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

ROOT = "/workspace"
MISSING = "\0missing"
# The parent of feature/export's tip was never shown. UNSEEN stands for that stretch of history,
# and the path OPAQUE for the files it holds. A reply that depends on either is Unknown.
UNSEEN = "unseen"
OPAQUE = "\0unseen"

# No reply shows a tree, a parent or the index whole, so the starting repository is pieced together here.
_README = "# Ledger\n\nKeeps invoices and their totals.\n"
_INVOICE = "def total(lines):\n    return sum(line.price * line.count for line in lines)\n"
_TAX = "RATE = 0.2\n\n\ndef tax(amount):\n    return amount * RATE\n"
_CONFIG = "currency: EUR\nretries: 3\ntimeout: 30\n"
_T1 = {"README.md": _README, "src/invoice.py": _INVOICE}
_T2 = _T1 | {"config.yaml": _CONFIG, "src/tax.py": _TAX}
_T3 = _T2 | {"docs/usage.md": "# Usage\n\nRun `ledger total FILE`.\n", "scripts/old_import.sh": "cat *.csv\n"}
_T4 = _T3 | {"tests/test_invoice.py": "def test_empty():\n    assert total([]) == 0\n"}
_T5 = _T4 | {"CHANGELOG.md": "# Changes\n\n- Totals and tax\n"}
_TU = _T4 | {OPAQUE: "?\n"}
_WORK = {p: c for p, c in _T5.items() if p != "scripts/old_import.sh"} | {
    "README.md": _README + "\nInstall it with pip.\n",
    "config.yaml": _CONFIG.replace("30", "60"),
    "src/invoice.py": _INVOICE + "\n\ndef is_empty(lines):\n    return not lines\n",
    "src/tax.py": _TAX.replace("0.2", "0.21"),
    "notes.txt": "Ask Chen about the next release.\n",
    "src/discount.py": "def discount(amount, share):\n    return amount * (1 - share)\n",
    "tests/test_tax.py": "def test_zero():\n    assert tax(0) == 0\n",
}
_C1 = "49355a2b845b6ceb5dc8e7ef5609b31b844311c6"
_C2 = "1b6de3f9446a4001e9011746b484b73c4269af39"
_C3 = "47ee7562f7f2f8549a3af82d53f5cb12aaadaf41"
_C4 = "15fecbabfb2dd0411df4ad66aea9cef140ecb379"
_C5 = "5ed41f7da9eeda54a18d74469b1a7794e8554db1"
_RELEASE = "02c20c01fefde11fffc4caf56f51dabf92266b1d"
_EXPORT = "22398749654ebdd8d1d169b732f6e3c4c245a82b"
_FIX = "6e019974ac4a563c7b8946a4ff96b343fa40fbd2"


def _seed(sha, parent, author, day, message, tree):
    return {
        "sha": sha,
        "parent": parent,
        "author": author,
        "email": author.split(" ")[0].lower() + "@example.com",
        "date": f"2025-03-{day} 10:00:00",
        "message": message + "\n",
        "tree": tree,
        "new": False,
    }


_COMMITS = [
    _seed(_C1, None, "Ana Silva", 10, "Start the project", _T1),
    _seed(_C2, _C1, "Ben Okafor", 11, "Add tax", _T2),
    _seed(_C3, _C2, "Ana Silva", 12, "Describe usage", _T3),
    _seed(_RELEASE, _C3, "Chen Wei", 13, "Release 1.0", _T3 | {"VERSION": "1.0.0\n"}),
    _seed(_C4, _C3, "Chen Wei", 14, "Test totals", _T4),
    _seed(UNSEEN, _C3, "?", 15, "?", _TU),
    _seed(
        _EXPORT, UNSEEN, "Ben Okafor", 16, "Describe exports", _TU | {"docs/export.md": "# Export\n\nUse `--csv`.\n"}
    ),
    _seed(
        _FIX,
        _C4,
        "Ana Silva",
        17,
        "Round tax to cents",
        _T4 | {"src/tax.py": _TAX.replace("amount * RATE", "cents(amount)")},
    ),
    _seed(_C5, _C4, "Ben Okafor", 18, "Add a changelog", _T5),
]

tables = {
    "commits": Table(key="sha", rows=_COMMITS),
    "branches": Table(
        key="name",
        rows=[
            {"name": "feature/export", "sha": _EXPORT},
            {"name": "fix/rounding", "sha": _FIX},
            {"name": "main", "sha": _C5},
            {"name": "release/1.0", "sha": _RELEASE},
        ],
    ),
    "repo": Table(rows=[{"branch": "main", "detached": None, "index": _T5, "work": _WORK}]),
}


# ---- refusals


def _err(tool, text):
    return Observation(f"Error executing tool git_{tool}: {text}", is_error=True)


def _git_err(tool, code, words, stderr):
    return _err(
        tool, f"Cmd('git') failed due to: exit code({code})\n  cmdline: git {' '.join(words)}\n  stderr: '{stderr}'"
    )


def _refused(why):
    raise Unknown(why, wording_only=True)


def _optional(*values):
    for v in values:
        if v is not None and not isinstance(v, str):
            _refused("argument of the wrong type")


def _guard(tool, args):
    """Validates the required arguments and the repository path. Returns a refusal, or None."""
    link = "\n    For further information visit https://errors.pydantic.dev/2.14/v/"
    problems = []
    for name, v in args.items():
        if v == MISSING:
            problems.append(f"{name}\n  Field required [type=missing]{link}missing")
        elif name == "files":
            if isinstance(v, str):
                raise Unknown("a string may be parsed as a list")
            if not isinstance(v, list) or not all(isinstance(f, str) for f in v):
                _refused("argument of the wrong type")
            if not v:
                problems.append(
                    f"files\n  List should have at least 1 item after validation, not 0 [type=too_short]{link}too_short"
                )
        elif not isinstance(v, str):
            _refused("argument of the wrong type")
    if problems:
        plural = "s" if len(problems) > 1 else ""
        return _err(tool, f"{len(problems)} validation error{plural} for {tool}Arguments\n" + "\n".join(problems))
    raw = args["repo_path"]
    path = posixpath.normpath(raw) if raw else "."
    if ".." in raw or raw.startswith("//") or raw.startswith("~") or "$" in raw or path.split("/")[0] == "workspace":
        raise Unknown("unusual repository path")
    if path == ROOT:
        return None
    if path.startswith(ROOT + "/"):
        if path.split("/")[2] in [".git", "src", "docs", "tests", "scripts"] or path[len(ROOT) + 1 :] in _WORK:
            raise Unknown("an existing path inside the repository")
        return _err(tool, path)
    return _err(tool, f"Repository path '{path}' is outside the allowed repository '{ROOT}'")


# ---- objects and refs


def _repo(state):
    return state["repo"][()]


def _set(state, changes):
    state["repo"][()] = _repo(state) | changes


def _head(state):
    repo = _repo(state)
    if repo["branch"] is None:
        return repo["detached"]
    return state["branches"][repo["branch"]]["sha"]


def _tree(state, sha):
    return state["commits"][sha]["tree"] if sha else {}


def _history(state, sha):
    out = []
    while sha:
        out.append(sha)
        sha = state["commits"][sha]["parent"]
    return out


def _blob(text):
    if text is None:
        return "0" * 40
    return hashlib.sha1(("blob " + str(len(text.encode())) + "\0" + text).encode()).hexdigest()


def _maybe_tag(name):
    if re.match(r"(v\d|\d+\.\d+(\.\d+)?$|release-\d)", name):
        raise Unknown("tags are never listed")


def _resolve(state, rev):
    """The commit that a revision names, or None."""
    if rev == "HEAD":
        return _head(state)
    if rev in state["branches"]:
        if re.fullmatch(r"[0-9a-fA-F]{40}", rev):
            raise Unknown("a branch named like a hash")
        return state["branches"][rev]["sha"]
    m = re.fullmatch(r"(.+)(~\d*|\^1?)", rev)
    if m:
        sha = _resolve(state, m.group(1))
        steps = int(m.group(2)[1:] or "1")
        line = _history(state, sha)
        if steps >= len(line) or UNSEEN in line[: steps + 1]:
            raise Unknown("an ancestor that is missing or was never shown")
        return line[steps]
    if (
        not rev
        or rev.startswith("-")
        or re.search(r"[~^:@{}\n]|HEAD|^(refs|heads|tags)/|-g[0-9a-f]{4,}$", rev)
        or rev in ["config", "index", "description", "COMMIT_EDITMSG", "packed-refs", "stash"]
    ):
        raise Unknown("unusual revision")
    _maybe_tag(rev)
    if re.fullmatch(r"[0-9a-fA-F]{4,40}", rev):
        if rev in state["commits"]:
            return rev
        found = [s for s in state["commits"].keys() if s.startswith(rev.lower())]
        if len(found) == 1:
            return found[0]
        texts = list(_WORK.values()) + [t for c in _COMMITS for t in c["tree"].values()]
        if found or len(rev) == 40 or any(_blob(t).startswith(rev.lower()) for t in set(texts)):
            raise Unknown("a hash that is not of a known commit")
    return None


def _no_ref(tool, rev):
    return _err(tool, f"Ref '{rev}' did not resolve to an object")


# ---- diffs


def _changed(a, b):
    paths = [p for p in sorted(set(list(a) + list(b))) if a.get(p) != b.get(p)]
    if OPAQUE in paths:
        raise Unknown("feature/export holds files that were never shown")
    return paths


def _span(start, count):
    if count == 1:
        return str(start + 1)
    return f"{start + 1 if count else start},{count}"


def _hunks(old, new, context):
    a = (old or "").splitlines()
    b = (new or "").splitlines()
    lcs = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) - 1, -1, -1):
        for j in range(len(b) - 1, -1, -1):
            lcs[i][j] = lcs[i + 1][j + 1] + 1 if a[i] == b[j] else max(lcs[i + 1][j], lcs[i][j + 1])
    ops = []
    i = 0
    j = 0
    while i < len(a) or j < len(b):
        if i < len(a) and j < len(b) and a[i] == b[j]:
            ops.append((" ", a[i], i, j))
            i += 1
            j += 1
        elif i < len(a) and (j == len(b) or lcs[i + 1][j] >= lcs[i][j + 1]):
            ops.append(("-", a[i], i, j))
            i += 1
        else:
            ops.append(("+", b[j], i, j))
            j += 1
    groups = []
    for k, op in enumerate(ops):
        if op[0] != " ":
            if groups and k - groups[-1][1] - 1 <= 2 * context:
                groups[-1][1] = k
            else:
                groups.append([k, k])
    out = ""
    for first, last in groups:
        part = ops[max(0, first - context) : last + context + 1]
        titles = [line for line in a[: part[0][2]] if re.match(r"[A-Za-z_$]", line)]
        left = _span(part[0][2], len([o for o in part if o[0] != "+"]))
        right = _span(part[0][3], len([o for o in part if o[0] != "-"]))
        out += f"@@ -{left} +{right} @@" + (" " + titles[-1][:80].rstrip() if titles else "") + "\n"
        out += "".join(o[0] + o[1] + "\n" for o in part)
    return out


def _patch(path, old, new, context):
    left = "/dev/null" if old is None else "a/" + path
    right = "/dev/null" if new is None else "b/" + path
    return f"--- {left}\n+++ {right}\n" + _hunks(old, new, context)


def _diff(a, b, context):
    if context < 0 or context > 1000000:
        raise Unknown("unusual number of context lines")
    out = ""
    for p in _changed(a, b):
        old = a.get(p)
        new = b.get(p)
        index = f"index {_blob(old)[:7]}..{_blob(new)[:7]}"
        out += f"diff --git a/{p} b/{p}\n"
        if old is None:
            out += f"new file mode 100644\n{index}\n"
        elif new is None:
            out += f"deleted file mode 100644\n{index}\n"
        else:
            out += f"{index} 100644\n"
        out += _patch(p, old, new, context)
    return out[:-1]


def _integer(v):
    if isinstance(v, bool) or not isinstance(v, int):
        raise Unknown("not an integer")


def _tracked(repo):
    index = repo["index"]
    return {p: c for p, c in repo["work"].items() if p in index}


# ---- reads


def git_diff(state, repo_path=MISSING, target=MISSING, context_lines=3):
    _integer(context_lines)
    bad = _guard("diff", {"repo_path": repo_path, "target": target})
    if bad is not None:
        return bad
    if ".." in target and all(not s or _resolve(state, s) for s in re.split(r"\.{2,3}", target)):
        raise Unknown("no recording diffs a range of commits")
    sha = _resolve(state, target)
    if sha is None:
        return _no_ref("diff", target)
    repo = _repo(state)
    if any(p == target or p.startswith(target + "/") for p in repo["work"]):
        raise Unknown("both a revision and a path")
    return f"Diff with {target}:\n" + _diff(_tree(state, sha), _tracked(repo), context_lines)


def git_diff_staged(state, repo_path=MISSING, context_lines=3):
    _integer(context_lines)
    bad = _guard("diff_staged", {"repo_path": repo_path})
    if bad is not None:
        return bad
    return "Staged changes:\n" + _diff(_tree(state, _head(state)), _repo(state)["index"], context_lines)


def git_diff_unstaged(state, repo_path=MISSING, context_lines=3):
    _integer(context_lines)
    bad = _guard("diff_unstaged", {"repo_path": repo_path})
    if bad is not None:
        return bad
    repo = _repo(state)
    return "Unstaged changes:\n" + _diff(repo["index"], _tracked(repo), context_lines)


def _listing(a, b):
    out = ""
    for p in _changed(a, b):
        label = "new file:" if p not in a else "deleted:" if p not in b else "modified:"
        out += "\t" + label.ljust(12) + p + "\n"
    return out


def git_status(state, repo_path=MISSING):
    bad = _guard("status", {"repo_path": repo_path})
    if bad is not None:
        return bad
    repo = _repo(state)
    if repo["branch"] is None:
        raise Unknown("no recording has a detached HEAD")
    index = repo["index"]
    staged = _listing(_tree(state, _head(state)), index)
    unstaged = _listing(index, _tracked(repo))
    untracked = set()
    for p in repo["work"]:
        if p not in index:
            folder = p.split("/")[0] + "/"
            if "/" in p and not any(q.startswith(folder) for q in index):
                untracked.add(folder)
            else:
                untracked.add(p)
    out = f"Repository status:\nOn branch {repo['branch']}\n"
    if staged:
        out += 'Changes to be committed:\n  (use "git restore --staged <file>..." to unstage)\n' + staged + "\n"
    if unstaged:
        verb = "add/rm" if "\tdeleted:" in unstaged else "add"
        out += f'Changes not staged for commit:\n  (use "git {verb} <file>..." to update what will be committed)\n'
        out += '  (use "git restore <file>..." to discard changes in working directory)\n' + unstaged + "\n"
    if untracked:
        out += 'Untracked files:\n  (use "git add <file>..." to include in what will be committed)\n'
        out += "".join("\t" + p + "\n" for p in sorted(untracked)) + "\n"
    if staged:
        return out[:-1]
    if unstaged:
        return out + 'no changes added to commit (use "git add" and/or "git commit -a")'
    if untracked:
        return out + 'nothing added to commit but untracked files present (use "git add" to track)'
    return out + "nothing to commit, working tree clean"


def git_show(state, repo_path=MISSING, revision=MISSING):
    bad = _guard("show", {"repo_path": repo_path, "revision": revision})
    if bad is not None:
        return bad
    sha = _resolve(state, revision)
    if sha is None:
        return _no_ref("show", revision)
    c = state["commits"][sha]
    message = c["message"] if c["new"] else c["message"][:-1]
    if not message or "\n" in message or message != message.strip():
        raise Unknown("no recording shows such a message")
    out = f"commit {sha}\nAuthor: {c['author']} <{c['email']}>\nDate:   {c['date']} +0000\n\n    {message}\n"
    old = _tree(state, c["parent"])
    new = c["tree"]
    for p in _changed(old, new):
        out += "\n" + _patch(p, old.get(p), new.get(p), 3)
    return out


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE_WORDS = _MONTHS + (
    "mon tue wed thu fri sat sun yes noon mid tea am pm never now today last one two three four "
    "five six seven eight nine ten second minute hour day week year"
).split(" ")


def _side(commit, stamp, is_start):
    """Whether a commit passes one time bound: True, False, or None if that cannot be told."""
    if not stamp:
        return True
    m = re.fullmatch(
        r"(20\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))(?:[T ]((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d)(?:Z|\+00:00)?)?",
        stamp,
    )
    named = re.fullmatch(r"([A-Za-z]{3}) ([1-9]|1\d|2[0-8]),? (202[0-5])", stamp)
    day = None
    if m and m.group(2):
        bound = m.group(1) + " " + m.group(2)
        if commit["new"] and bound < "2026":
            return is_start
        return commit["date"] >= bound if is_start else commit["date"] <= bound
    if m:
        day = m.group(1)
    elif named and named.group(1).lower() in _MONTHS:
        day = (
            named.group(3)
            + "-"
            + str(_MONTHS.index(named.group(1).lower()) + 1).zfill(2)
            + "-"
            + named.group(2).zfill(2)
        )
    if day:
        if commit["new"] and day < "2026":
            return is_start
        if commit["date"][:10] == day or day > "2026-12-31":
            return None  # git fills in the present time of day
        return (commit["date"][:10] > day) == is_start
    if re.fullmatch(r"yesterday|[1-9]\d? (hour|day)s? ago|([1-9]|[1-3]\d) weeks? ago|[1-9] months? ago", stamp):
        return commit["new"] == is_start  # after the starting history, and before this session
    words = re.findall(r"[a-z]+", stamp.lower())
    if words and not re.search(r"\d", stamp) and not any(w.startswith(d) for w in words for d in _DATE_WORDS):
        # git reads what it cannot parse as "now"
        if not is_start:
            return True
        return None if commit["new"] else False
    return None


def git_log(state, repo_path=MISSING, max_count=10, start_timestamp=None, end_timestamp=None):
    _integer(max_count)
    _optional(start_timestamp, end_timestamp)
    bad = _guard("log", {"repo_path": repo_path})
    if bad is not None:
        return bad
    if (
        max_count <= 0
        or max_count > 1000000000
        or any(s and s.startswith("-") for s in [start_timestamp, end_timestamp])
    ):
        raise Unknown("unusual log arguments")
    entries = []
    for sha in _history(state, _head(state)):
        if len(entries) >= max_count:
            break
        if sha == UNSEEN:
            raise Unknown("part of feature/export's history was never shown")
        c = state["commits"][sha]
        passes = [_side(c, start_timestamp, True), _side(c, end_timestamp, False)]
        if False in passes:
            continue
        if None in passes:
            raise Unknown("cannot tell how git reads this time")
        entries.append(f"Commit: {sha}\nAuthor: {c['author']}\nDate: {c['date']}+00:00\nMessage: {c['message']}\n")
    return "Commit history:\n" + "\n".join(entries)


def _contains(state, tip, sha):
    line = _history(state, tip)
    if UNSEEN in line and sha in [_C4, _RELEASE]:
        raise Unknown("where feature/export forks was never shown")
    return sha in line


def git_branch(state, repo_path=MISSING, branch_type=MISSING, contains=None, not_contains=None):
    _optional(contains, not_contains)
    bad = _guard("branch", {"repo_path": repo_path, "branch_type": branch_type})
    if bad is not None:
        return bad
    filters = [f for f in [("--contains", contains), ("--no-contains", not_contains)] if f[1] is not None]
    if any(f[1].startswith("-") or f[1] == "null" for f in filters):
        raise Unknown("unusual revision")
    if branch_type not in ["local", "remote", "all"]:
        return _err("branch", f"Invalid branch type: {branch_type}")
    words = ["branch"] + {"local": [], "remote": ["-r"], "all": ["-a"]}[branch_type]
    for flag, rev in filters:
        words += [flag, rev]
    wanted = []
    for flag, rev in filters:
        sha = _resolve(state, rev)
        if sha is None:
            return _git_err("branch", 129, words, f"error: malformed object name {rev}")
        wanted.append((sha, flag == "--contains"))
    if branch_type == "remote":
        return ""
    current = _repo(state)["branch"]
    if current is None:
        raise Unknown("no recording has a detached HEAD")
    lines = []
    for name in sorted(state["branches"].keys()):
        if all(_contains(state, state["branches"][name]["sha"], sha) == want for sha, want in wanted):
            lines.append(("* " if name == current else "  ") + name)
    return "\n".join(lines)


# ---- writes


def git_add(state, repo_path=MISSING, files=MISSING):
    bad = _guard("add", {"repo_path": repo_path, "files": files})
    if bad is not None:
        return bad
    repo = _repo(state)
    index = dict(repo["index"])
    work = repo["work"]
    specs = []
    for f in files:
        if not f:
            _refused("an empty path")
        if f[0] in ":-" or f.startswith("//") or "\\" in f or "\n" in f or ".git" in f or ".." in f.split("/"):
            raise Unknown("unusual path")
        full = posixpath.normpath(posixpath.join(ROOT, f))
        if full != ROOT and not full.startswith(ROOT + "/"):
            _refused("a path outside the repository")
        specs.append((f, full[len(ROOT) + 1 :]))
    paths = sorted(set(list(index) + list(work)))
    chosen = []
    for f, spec in specs:
        if OPAQUE in work and re.search(r"export|csv|test_invoice|[*?\[]", spec):
            raise Unknown("feature/export holds files that were never shown")
        if f.endswith("/") and spec in paths:
            raise Unknown("a file named as a folder")
        found = [p for p in paths if not spec or p == spec or p.startswith(spec + "/") or fnmatch.fnmatchcase(p, spec)]
        if not found:
            if spec in ["scripts", "docs"]:
                raise Unknown("an empty folder may be left")
            return _git_err("add", 128, ["add", "--"] + files, f"fatal: pathspec '{f}' did not match any files")
        chosen += found
    for p in chosen:
        if p in work:
            index[p] = work[p]
        else:
            index.pop(p, None)
    if index == repo["index"]:
        return "No changes were staged: the given paths had nothing new to stage. git_status shows what is modified or untracked."
    _set(state, {"index": index})
    return "Files staged successfully"


def git_reset(state, repo_path=MISSING):
    bad = _guard("reset", {"repo_path": repo_path})
    if bad is not None:
        return bad
    _set(state, {"index": _tree(state, _head(state))})
    return "All staged changes reset"


def git_commit(state, repo_path=MISSING, message=MISSING):
    bad = _guard("commit", {"repo_path": repo_path, "message": message})
    if bad is not None:
        return bad
    repo = _repo(state)
    parent = _head(state)
    if repo["index"] == _tree(state, parent):
        return _err(
            "commit",
            "No changes staged for commit. Use git_add to stage changes first; git_status shows what is currently staged.",
        )
    if not message.strip():
        raise Unknown("no recording commits with an empty message")
    sha = state["commits"].new_id(like="782bf9393a7ef8dda462e12b5df784134d1a7e04")
    state["commits"][sha] = {
        "sha": sha,
        "parent": parent,
        "author": "Dana Levi",
        "email": "dana@example.com",
        "date": datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S"),
        "message": message,
        "tree": repo["index"],
        "new": True,
    }
    if repo["branch"] is None:
        _set(state, {"detached": sha})
    else:
        state["branches"][repo["branch"]] = {"name": repo["branch"], "sha": sha}
    return f"Changes committed successfully with hash {sha}"


def _name_fault(name):
    """Why a branch name is invalid: the recorded wording, "" for an unrecorded one, or None if it is valid."""
    before = "/"
    for ch in name:
        if ch in " ~^:?*[\\":
            return (
                "references cannot contain spaces, tildes (~), carets (^), colons (:), question marks (?), "
                "asterisks (*), open brackets ([) or backslashes (\\)"
            )
        if before + ch == "..":
            return "references cannot contain '..'"
        if before + ch in ["/.", "//", "@{"] or ord(ch) < 32 or ord(ch) == 127:
            return ""
        before = ch
    if before in "./" or any(part.endswith(".lock") for part in name.split("/")):
        return ""
    return None


def git_create_branch(state, repo_path=MISSING, branch_name=MISSING, base_branch=None):
    tool = "create_branch"
    _optional(base_branch)
    bad = _guard(tool, {"repo_path": repo_path, "branch_name": branch_name})
    if bad is not None:
        return bad
    if branch_name.startswith("-"):
        return _err(tool, f"Invalid branch name: '{branch_name}' - cannot start with '-'")
    if branch_name in ["HEAD", "@"] or branch_name.startswith("refs/"):
        raise Unknown("unusual branch name")
    branches = state["branches"]
    fault = _name_fault(branch_name)
    base = base_branch or _repo(state)["branch"]
    if base is None:
        raise Unknown("no recording has a detached HEAD")
    if base.startswith("-"):
        _refused("a base that starts with '-'")
    if base in "null HEAD index count copy sort pop append clear extend insert remove reverse".split(
        " "
    ) or base.startswith("refs/"):
        raise Unknown("unusual base")
    if base not in branches:
        _maybe_tag(base)
        if fault is not None or branch_name in branches:
            _refused("two faults, in an unrecorded order")
        if re.fullmatch(r"[0-9a-f]{7,40}", base) and any(s.startswith(base) for s in state["commits"].keys()):
            _refused("the base is looked up among the refs, but no recording gives a hash")
        return _err(tool, f"No item found with id {base}")
    if fault == "":
        _refused("invalid branch name")
    if fault:
        return _err(tool, f"Invalid reference 'refs/heads/{branch_name}': {fault}")
    if branch_name in branches:
        return _err(tool, f"Cannot create branch '{branch_name}': refs/heads/{branch_name} already exists")
    if any(b.startswith(branch_name + "/") or branch_name.startswith(b + "/") for b in branches.keys()):
        _refused("the name clashes with a folder of refs")
    branches[branch_name] = {"name": branch_name, "sha": branches[base]["sha"]}
    return f"Created branch '{branch_name}' from '{base}'"


def git_checkout(state, repo_path=MISSING, branch_name=MISSING):
    bad = _guard("checkout", {"repo_path": repo_path, "branch_name": branch_name})
    if bad is not None:
        return bad
    if not branch_name or branch_name.startswith("-") or branch_name == "HEAD":
        _refused("refused or a no-op, in unrecorded words")
    sha = _resolve(state, branch_name)
    if sha is None:
        return _no_ref("checkout", branch_name)
    repo = _repo(state)
    old = _tree(state, _head(state))
    new = _tree(state, sha)
    index = dict(repo["index"])
    work = dict(repo["work"])
    for p in sorted(set(list(old) + list(new))):
        if old.get(p) == new.get(p):
            continue
        if index.get(p) == new.get(p):
            if p not in index and p in work:
                raise Unknown("an untracked file where a deletion is staged")
            continue
        if index.get(p) != old.get(p) or (p in work and work[p] != index.get(p)):
            _refused("local changes would be overwritten")
        if p in new:
            index[p] = new[p]
            work[p] = new[p]
        else:
            index.pop(p, None)
            work.pop(p, None)
    if branch_name not in state["branches"]:
        _set(state, {"branch": None, "detached": sha, "index": index, "work": work})
        raise Unknown("no recording detaches HEAD", wording_only=True)
    _set(state, {"branch": branch_name, "detached": None, "index": index, "work": work})
    return f"Switched to branch '{branch_name}'"


def prompts_get(state):
    raise Unknown("never recorded")


def resources_read(state):
    raise Unknown("never recorded")


# ---- hooks


@touches("git_add", "git_reset")
def _index_touched(state, args):
    state["repo"].forget((), "index")


@reveals("git_log", "git_show")
def _dates_shown(state, reply, args):
    if not reply.is_error:
        for sha, date in re.findall(
            r"[Cc]ommit:? ([0-9a-f]{40})\nAuthor: [^\n]*\nDate: +(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)", reply.text
        ):
            if state["commits"].knows(sha, "tree"):
                state["commits"].reveal_fields(sha, {"date": date})


@reveals("git_status")
def _status_shown(state, reply, args):
    m = re.match(r"Repository status:\nOn branch ([^\n]+)\n", reply.text)
    if m:
        state["repo"].reveal_fields((), {"branch": m.group(1)})


@reveals("git_branch")
def _branches_shown(state, reply, args):
    if not reply.is_error:
        for line in reply.text.splitlines():
            if line.startswith("* ") and not line.startswith("* ("):
                state["repo"].reveal_fields((), {"branch": line[2:]})
