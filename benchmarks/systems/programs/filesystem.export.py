# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A file server confined to /workspace."""

import json
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "files": Table(key="path"),
}

ROOT = "/workspace"
CONTEXT = 4
EISDIR = "EISDIR: illegal operation on a directory, read"


def _resolve(path):
    """The absolute path, or None where it is odd or outside the root."""
    if not isinstance(path, str) or not path or path != path.strip():
        return None
    if path[0] in "~'\"" or path[-1] in "'\"" or "\\" in path or "\x00" in path:
        return None
    p = posixpath.normpath(posixpath.join(ROOT, path))
    if p != ROOT and not p.startswith(ROOT + "/"):
        return None
    if any(len(part.encode("utf-8")) > 255 for part in p.split("/")):
        return None
    return p


def _lineage(p):
    """From the root down to p itself."""
    parts = p.split("/")
    return ["/".join(parts[:i]) for i in range(2, len(parts) + 1)]


def _kind(state, p):
    if p not in state["files"]:
        return None
    return state["files"][p]["type"]


def _path(state, path):
    p = _resolve(path)
    if p is None:
        raise Unknown("no recording has an odd path or one outside the workspace")
    for above in _lineage(p)[:-1]:
        if _kind(state, above) == "file":
            raise Unknown("no recording has a path through a file")
    return p


def _error(text):
    return Observation(text, is_error=True)


def _enoent(op, p):
    return f"ENOENT: no such file or directory, {op} '{p}'"


def _children(state, p):
    return sorted([k for k in state["files"].keys() if posixpath.dirname(k) == p])


def _not_listable(state, p):
    kind = _kind(state, p)
    if kind == "file":
        raise Unknown("no recording lists a file")
    if kind is None:
        return _error(_enoent("scandir", p))
    return None


def _put(state, p, content):
    state["files"][p] = {"path": p, "type": "file", "content": content}


# Globs


def _segment(name, pattern):
    rx = "".join([".*" if c == "*" else "." if c == "?" else re.escape(c) for c in pattern])
    return re.fullmatch(rx, name) is not None


def _segments(names, patterns):
    if not patterns:
        return not names
    if patterns[0] == "**":
        first = 1 if len(patterns) == 1 else 0
        return any(_segments(names[i:], patterns[1:]) for i in range(first, len(names) + 1))
    return bool(names) and _segment(names[0], patterns[0]) and _segments(names[1:], patterns[1:])


def _glob(relative, pattern):
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if braces:
        return any(
            _glob(relative, pattern[: braces.start()] + choice + pattern[braces.end() :])
            for choice in braces.group(1).split(",")
        )
    parts = pattern.split("/")
    if any(c in pattern for c in "[]{}()!#\\") or any(s in ("", ".", "..") for s in parts):
        raise Unknown("glob syntax that no recording shows")
    return _segments(relative.split("/"), parts)


# Diffs


def _lines(text):
    parts = text.split("\n")
    return [s + "\n" for s in parts[:-1]] + ([parts[-1]] if parts[-1] else [])


def _align(a, b, lcs, remove_first):
    i, j = 0, 0
    ops, removed, added = [], [], []
    while i < len(a) or j < len(b):
        both = i < len(a) and j < len(b)
        if both and a[i] == b[j]:
            ops += removed + added + [" " + a[i]]
            removed, added = [], []
            i += 1
            j += 1
            continue
        if both:
            remove = remove_first if lcs[i + 1][j] == lcs[i][j + 1] else lcs[i + 1][j] > lcs[i][j + 1]
        else:
            remove = i < len(a)
        if remove:
            removed.append("-" + a[i])
            i += 1
        else:
            added.append("+" + b[j])
            j += 1
    return ops + removed + added


def _diff(p, old, new):
    a, b = _lines(old), _lines(new)
    if not a or not b:
        raise Unknown("no recording shows the diff of an empty file")
    lcs = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) - 1, -1, -1):
        for j in range(len(b) - 1, -1, -1):
            lcs[i][j] = lcs[i + 1][j + 1] + 1 if a[i] == b[j] else max(lcs[i + 1][j], lcs[i][j + 1])
    ops = _align(a, b, lcs, True)
    if ops != _align(a, b, lcs, False):
        raise Unknown("more than one shortest diff")
    hunks = []
    for n, op in enumerate(ops):
        if op[0] != " ":
            start, end = max(0, n - CONTEXT), min(len(ops), n + CONTEXT + 1)
            if hunks and start <= hunks[-1][1]:
                start = hunks.pop()[0]
            hunks.append((start, end))
    out = f"Index: {p}\n" + "=" * 67 + f"\n--- {p}\toriginal\n+++ {p}\tmodified\n"
    for start, end in hunks:
        spans = []
        for other in "+-":
            before = len([op for op in ops[:start] if op[0] != other])
            count = len([op for op in ops[start:end] if op[0] != other])
            spans.append(f"{before + 1},{count}")
        out += f"@@ -{spans[0]} +{spans[1]} @@\n"
        for op in ops[start:end]:
            out += op if op.endswith("\n") else op + "\n\\ No newline at end of file\n"
    fence = "```"
    while fence in out:
        fence += "`"
    return f"{fence}diff\n{out}{fence}\n\n"


def _indent(line):
    return line[: len(line) - len(line.lstrip())]


def _apply(text, old, new):
    """The text after one edit, or None. Lines also match apart from their indentation."""
    if old in text:
        if any(s in new for s in ("$$", "$&", "$`", "$'")):
            raise Unknown("the new text may be read as a replacement pattern")
        return text.replace(old, new, 1)
    lines, olds, news = text.split("\n"), old.split("\n"), new.split("\n")
    for i in range(len(lines) - len(olds) + 1):
        if all(olds[j].strip() == lines[i + j].strip() for j in range(len(olds))):
            base = _indent(lines[i])
            placed = [base + news[0].lstrip()]
            for j in range(1, len(news)):
                was = _indent(olds[j]) if j < len(olds) else ""
                now = _indent(news[j])
                if was and now:
                    placed.append(base + " " * max(0, len(now) - len(was)) + news[j].lstrip())
                else:
                    placed.append(news[j])
            return "\n".join(lines[:i] + placed + lines[i + len(olds) :])
    return None


# Tools


def create_directory(state, path: str):
    p = _path(state, path)
    if _kind(state, p) == "file":
        raise Unknown("no recording makes a directory over a file")
    for d in _lineage(p):
        if d not in state["files"]:
            state["files"][d] = {"path": d, "type": "directory", "content": None}
    return f"Successfully created directory {path}"


def _tree(state, root, p, excludes):
    entries = []
    for child in _children(state, p):
        relative = child[len(root) + 1 :]
        if any(_glob(relative, x) or ("*" not in x and _glob(relative, "**/" + x)) for x in excludes):
            continue
        entry = {"name": posixpath.basename(child), "type": _kind(state, child)}
        if entry["type"] == "directory":
            entry["children"] = _tree(state, root, child, excludes)
        entries.append(entry)
    return entries


def directory_tree(state, path: str, excludePatterns=[]):
    p = _path(state, path)
    if not isinstance(excludePatterns, list):
        raise Unknown("invalid arguments")
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return json.dumps(_tree(state, p, p, excludePatterns), indent=2, ensure_ascii=False)


def edit_file(state, path: str, edits: list, dryRun=False):
    p = _path(state, path)
    if not isinstance(dryRun, bool) or not isinstance(edits, list):
        raise Unknown("invalid arguments")
    for e in edits:
        if not (isinstance(e, dict) and isinstance(e.get("oldText"), str) and isinstance(e.get("newText"), str)):
            raise Unknown("invalid arguments")
    kind = _kind(state, p)
    if kind != "file":
        return _error(EISDIR if kind else _enoent("open", p))
    original = state["files"][p]["content"].replace("\r\n", "\n")
    text = original
    for e in edits:
        text = _apply(text, e["oldText"].replace("\r\n", "\n"), e["newText"].replace("\r\n", "\n"))
        if text is None:
            return _error("Could not find exact match for edit:\n" + e["oldText"])
    reply = _diff(p, original, text)
    if not dryRun:
        _put(state, p, text)
    return reply


def get_file_info(state, path: str):
    p = _path(state, path)
    if _kind(state, p) is None:
        return _error(_enoent("stat", p))
    raise Unknown("times and permissions are not known")


def list_allowed_directories(state):
    return "Allowed directories:\n" + ROOT


def list_directory(state, path: str):
    p = _path(state, path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return "\n".join(
        [("[FILE] " if _kind(state, c) == "file" else "[DIR] ") + posixpath.basename(c) for c in _children(state, p)]
    )


def _size(n):
    if n < 1024:
        return f"{n} B"
    if n >= 1024 * 1024:
        raise Unknown("no recording shows a large size")
    hundredths = (n * 100 + 512) // 1024
    return f"{hundredths // 100}.{hundredths % 100:02d} KB"


def _collation(name):
    if not re.fullmatch(r"[A-Za-z0-9_. -]+", name):
        raise Unknown("the order of such names is not known")
    return ([" _-.0123456789abcdefghijklmnopqrstuvwxyz".index(c) for c in name.lower()], name.swapcase())


def list_directory_with_sizes(state, path: str, sortBy="name"):
    p = _path(state, path)
    if sortBy not in ("name", "size"):
        raise Unknown("invalid arguments")
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    entries = []
    for c in _children(state, p):
        size = len(state["files"][c]["content"].encode("utf-8")) if _kind(state, c) == "file" else None
        entries.append((posixpath.basename(c), size))
    sizes = [e[1] for e in entries if e[1] is not None]
    if sortBy == "name":
        entries = sorted(entries, key=lambda e: _collation(e[0]))
    elif len(sizes) == len(entries):
        entries = sorted(entries, key=lambda e: -e[1])
    elif len(entries) > 1:
        raise Unknown("the size of a directory is not known")
    lines = [
        f"[DIR] {name.ljust(30)} " if size is None else f"[FILE] {name.ljust(30)} {_size(size).rjust(10)}"
        for name, size in entries
    ]
    return "\n".join(
        lines
        + [
            "",
            f"Total: {len(sizes)} files, {len(entries) - len(sizes)} directories",
            f"Combined size: {_size(sum(sizes))}",
        ]
    )


def move_file(state, source: str, destination: str):
    s, d = _path(state, source), _path(state, destination)
    if d in state["files"]:
        raise Unknown("no recording moves onto an existing path")
    if s not in state["files"] or posixpath.dirname(d) not in state["files"]:
        return _error(_enoent("rename", s) + f" -> '{d}'")
    if d.startswith(s + "/"):
        raise Unknown("no recording moves a directory into itself")
    moved = [s]
    if _kind(state, s) == "directory":
        moved += [k for k in state["files"].keys() if k.startswith(s + "/")]
    for k in moved:
        target = d + k[len(s) :]
        state["files"][target] = state["files"][k] | {"path": target}
        del state["files"][k]
    return f"Successfully moved {source} to {destination}"


def _read(state, path, tail, head):
    p = _path(state, path)
    if tail is not None and head is not None:
        raise Unknown("no recording gives both head and tail")
    n = head if tail is None else tail
    if n is not None and (isinstance(n, bool) or not isinstance(n, (int, float)) or n < 1 or n != int(n)):
        raise Unknown("no recording has such a line count")
    kind = _kind(state, p)
    if kind is None:
        return _error(_enoent("stat" if tail else "open", p))
    if kind == "directory":
        if tail:
            raise Unknown("no recording tails a directory")
        return _error(EISDIR)
    text = state["files"][p]["content"]
    if tail:
        return "\n".join(text.replace("\r\n", "\n").split("\n")[-int(n) :])
    if head:
        lines = text.split("\n")
        if lines[-1] == "":
            lines.pop()
        return "\n".join(lines[: int(n)])
    return text


def read_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def read_media_file(state, path: str):
    raise Unknown("no recording reads a media file")


def read_multiple_files(state, paths: list):
    if not isinstance(paths, list) or not paths:
        raise Unknown("invalid arguments")
    parts = []
    for path in paths:
        p = _path(state, path)
        kind = _kind(state, p)
        if kind == "file":
            parts.append(path + ":\n" + state["files"][p]["content"] + "\n")
        else:
            parts.append(path + ": Error - " + (EISDIR if kind else _enoent("open", p)))
    return "\n---\n".join(parts)


def read_text_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def _search(state, root, p, pattern, excludes):
    found = []
    for child in _children(state, p):
        relative = child[len(root) + 1 :]
        if any(_glob(relative, x) for x in excludes):
            continue
        if _glob(relative, pattern):
            found.append(child)
        if _kind(state, child) == "directory":
            found += _search(state, root, child, pattern, excludes)
    return found


def search_files(state, path: str, pattern: str, excludePatterns=[]):
    p = _path(state, path)
    if not isinstance(pattern, str) or not isinstance(excludePatterns, list):
        raise Unknown("invalid arguments")
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    found = _search(state, p, p, pattern, excludePatterns)
    if not found:
        raise Unknown("no recording has a search that finds nothing")
    return "\n".join(found)


def write_file(state, path: str, content: str):
    p = _path(state, path)
    if not isinstance(content, str):
        raise Unknown("invalid arguments")
    if _kind(state, p) == "directory":
        raise Unknown("no recording writes over a directory")
    if posixpath.dirname(p) not in state["files"]:
        return _error(_enoent("open", p))
    _put(state, p, content)
    return f"Successfully wrote to {path}"


# What replies show


def _show_directory(state, p):
    state["files"].reveal(p, {"path": p, "type": "directory", "content": None})


def _show_file(state, p, content=None):
    if content is None:
        state["files"].reveal_fields(p, {"type": "file"})
    else:
        state["files"].reveal(p, {"path": p, "type": "file", "content": content})


def _show_refusal(state, p, text):
    if text.startswith("ENOENT"):
        state["files"].reveal_missing(p)
    elif text.startswith("EISDIR"):
        _show_directory(state, p)


@reveals("read_text_file", "read_file")
def _read_shown(state, reply, args):
    p = _resolve(args.get("path"))
    if p is None:
        return
    if reply.is_error:
        _show_refusal(state, p, reply.text)
    else:
        _show_file(state, p, None if args.get("head") or args.get("tail") else reply.text)


@reveals("read_multiple_files")
def _many_shown(state, reply, args):
    parts = reply.text.split("\n---\n")
    if reply.is_error or len(parts) != len(args["paths"]):
        return
    for path, part in zip(args["paths"], parts):
        p = _resolve(path)
        if p is None:
            continue
        if part.startswith(path + ":\n") and part.endswith("\n"):
            _show_file(state, p, part[len(path) + 2 : -1])
        elif part.startswith(path + ": Error - "):
            _show_refusal(state, p, part[len(path + ": Error - ") :])


@reveals("write_file")
def _write_shown(state, reply, args):
    p = _resolve(args.get("path"))
    if p is None:
        return
    if not reply.is_error:
        _show_file(state, p, args["content"])
    elif reply.text.startswith("ENOENT"):
        state["files"].reveal_missing(p)
        state["files"].reveal_missing(posixpath.dirname(p))


@reveals("edit_file")
def _edit_shown(state, reply, args):
    p = _resolve(args.get("path"))
    if p is None:
        return
    if not reply.is_error or reply.text.startswith("Could not find"):
        _show_file(state, p)
    else:
        _show_refusal(state, p, reply.text)


@reveals("create_directory")
def _directory_shown(state, reply, args):
    p = _resolve(args.get("path"))
    if p is not None and not reply.is_error:
        for d in _lineage(p):
            _show_directory(state, d)


@reveals("move_file")
def _move_shown(state, reply, args):
    s, d = _resolve(args.get("source")), _resolve(args.get("destination"))
    if s is not None and d is not None and s != d and not reply.is_error:
        state["files"].reveal_missing(s)
        state["files"].reveal_fields(d, {"path": d})


def _show_tree(state, p, entries):
    _show_directory(state, p)
    for e in entries:
        if e["type"] == "directory":
            _show_tree(state, p + "/" + e["name"], e["children"])
        else:
            _show_file(state, p + "/" + e["name"])


@reveals("directory_tree")
def _tree_shown(state, reply, args):
    p = _resolve(args.get("path"))
    if p is None:
        return
    if reply.is_error:
        _show_refusal(state, p, reply.text)
    elif isinstance(reply.value, list):
        _show_tree(state, p, reply.value)


def _show_listing(state, reply, args, sized):
    p = _resolve(args.get("path"))
    if p is None:
        return
    if reply.is_error:
        _show_refusal(state, p, reply.text)
        return
    _show_directory(state, p)
    for line in reply.text.split("\n"):
        if line.startswith("[DIR] "):
            _show_directory(state, p + "/" + line[6:].rstrip())
        elif line.startswith("[FILE] "):
            _show_file(state, p + "/" + (re.sub(r" +[0-9.]+ [KMGT]?B$", "", line[7:]) if sized else line[7:]))


@reveals("list_directory")
def _listing_shown(state, reply, args):
    _show_listing(state, reply, args, False)


@reveals("list_directory_with_sizes")
def _sizes_shown(state, reply, args):
    _show_listing(state, reply, args, True)


@reveals("search_files")
def _search_shown(state, reply, args):
    if not reply.is_error:
        for line in reply.text.split("\n"):
            if line.startswith(ROOT + "/"):
                state["files"].reveal_fields(line, {"path": line})


# What unanswered writes may change


@touches("edit_file")
def _edit_touched(state, args):
    if args.get("dryRun") is True:
        return
    p = _resolve(args.get("path"))
    if p is not None:
        state["files"].forget(p, "content")
    elif not _outside(args.get("path")):
        state["files"].forget_all("content")


def _outside(path):
    return isinstance(path, str) and path.startswith("/") and ROOT not in path


def _anything(state):
    state["files"].forget_all()
    state["files"].may_grow()


def _blocked(state, p):
    """Whether a known file lies on the way to p."""
    return any(r["path"] in _lineage(p)[:-1] for r in state["files"].known(type="file"))


@touches("write_file")
def _write_touched(state, args):
    p = _resolve(args.get("path"))
    if p is None:
        if not _outside(args.get("path")):
            _anything(state)
    elif not _blocked(state, p) and not state["files"].known(path=p, type="directory"):
        state["files"].forget(p)


@touches("create_directory")
def _directory_touched(state, args):
    p = _resolve(args.get("path"))
    if p is None:
        if not _outside(args.get("path")):
            state["files"].may_grow()
    elif not _blocked(state, p):
        for d in _lineage(p):
            if not state["files"].known(path=d):
                state["files"].forget(d)


@touches("move_file")
def _move_touched(state, args):
    if _outside(args.get("source")) or _outside(args.get("destination")):
        return
    s, d = _resolve(args.get("source")), _resolve(args.get("destination"))
    if s is not None and d is not None and state["files"].known(path=s, type="file"):
        state["files"].forget(s)
        state["files"].forget(d)
    else:
        _anything(state)
