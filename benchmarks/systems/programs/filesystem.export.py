# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A file server that is confined to /workspace."""

import json
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {"files": Table(key="path", fields=["path", "type", "content"])}

ROOT = "/workspace"
CONTEXT = 4
EISDIR = "EISDIR: illegal operation on a directory, read"


# Paths


def _resolve(path):
    """The absolute path, or None where it cannot be told."""
    if not isinstance(path, str) or path != path.strip() or not path.isascii():
        return None
    if re.search(r"""^[~"']|["']$|[\\\x00]|^[A-Za-z]:|[^/]{256}""", path):
        return None
    return "/" + posixpath.normpath(posixpath.join(ROOT, path)).lstrip("/")


def _within(p, top):
    return p == top or p.startswith(top + "/")


def _ancestors(p):
    parts = p.split("/")
    return ["/".join(parts[:i]) for i in range(2, len(parts))]


def _kind(state, p):
    return state["files"][p]["type"] if p in state["files"] else None


def _path(state, path):
    p = _resolve(path)
    if p is None:
        raise Unknown("an unusual path")
    if not _within(p, ROOT):
        raise Unknown("no recording leaves the allowed directory", wording_only=True)
    for a in _ancestors(p):
        if _kind(state, a) == "file":
            raise Unknown("no recording has a path through a file", wording_only=True)
    return p


def _enoent(call, p):
    return f"ENOENT: no such file or directory, {call} '{p}'"


def _error(text):
    return Observation(text, is_error=True)


def _record(p, content=None):
    return {"path": p, "type": "directory" if content is None else "file", "content": content}


def _children(state, p):
    return sorted([k for k in state["files"].keys() if posixpath.dirname(k) == p])


def _not_listable(state, p):
    kind = _kind(state, p)
    if kind is None:
        return _error(_enoent("scandir", p))
    if kind == "file":
        return _error(f"ENOTDIR: not a directory, scandir '{p}'")
    return None


# Globs


def _match_parts(names, parts):
    if not parts:
        return not names
    if not names:
        return False
    if parts[0] == "**":
        if len(parts) == 1:
            return True
        return _match_parts(names, parts[1:]) or _match_parts(names[1:], parts)
    rx = ""
    for token in re.findall(r"\[[!^]?[A-Za-z0-9_.-]+\]|.", parts[0]):
        if token == "*":
            rx += ".*"
        elif token == "?":
            rx += "."
        elif len(token) > 1:
            rx += token.replace("[!", "[^")
        elif token in "[]":
            raise Unknown("an unusual glob")
        else:
            rx += re.escape(token)
    return re.fullmatch(rx, names[0]) is not None and _match_parts(names[1:], parts[1:])


def _glob(rel, pattern):
    if re.search(r"^[!#]|[\\()\n]|//|\.\.|(^|/)\.(/|$)|\$\{", pattern):
        raise Unknown("an unusual glob")
    m = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if m:
        return any([_glob(rel, pattern[: m.start()] + x + pattern[m.end() :]) for x in m.group(1).split(",")])
    return _match_parts(rel.split("/"), pattern.split("/"))


# Diffs


def _lines(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _follow(a, b, x, y, ops):
    while x < len(a) and y < len(b) and a[x] == b[y]:
        ops = ops + [(" ", a[x])]
        x += 1
        y += 1
    return (x, y, ops)


def _myers(a, b):
    best = {0: _follow(a, b, 0, 0, [])}
    if a == b:
        return best[0][2]
    for d in range(1, len(a) + len(b) + 1):
        found = {}
        for k in range(-d, d + 1, 2):
            rem = best.get(k - 1)
            add = best.get(k + 1)
            can_add = add is not None and add[1] < len(b)
            can_rem = rem is not None and rem[0] < len(a)
            if not can_add and not can_rem:
                continue
            if not can_rem or (can_add and rem[0] < add[0]):
                step = _follow(a, b, add[0], add[1] + 1, add[2] + [("+", b[add[1]])])
            else:
                step = _follow(a, b, rem[0] + 1, rem[1], rem[2] + [("-", a[rem[0]])])
            if step[0] >= len(a) and step[1] >= len(b):
                return step[2]
            found[k] = step
        best = found
    raise Unknown("no diff found")


def _diff(p, old, new):
    ops = _myers(_lines(old), _lines(new))
    groups = []
    for i in range(len(ops)):
        if ops[i][0] != " ":
            if groups and i - groups[-1][1] - 1 <= 2 * CONTEXT:
                groups[-1] = (groups[-1][0], i)
            else:
                groups.append((i, i))
    out = f"Index: {p}\n" + "=" * 67 + f"\n--- {p}\toriginal\n+++ {p}\tmodified\n"
    for first, last in groups:
        start = max(0, first - CONTEXT)
        hunk = ops[start : last + CONTEXT + 1]
        spans = []
        for other in "+-":
            before = len([o for o in ops[:start] if o[0] != other])
            count = len([o for o in hunk if o[0] != other])
            spans.append(f"{before + 1 if count else before},{count}")
        out += f"@@ -{spans[0]} +{spans[1]} @@\n"
        for sign, line in hunk:
            out += sign + line
            if not line.endswith("\n"):
                out += "\n\\ No newline at end of file\n"
    fence = "```"
    while fence in out:
        fence += "`"
    return fence + "diff\n" + out + fence + "\n\n"


def _indent(line):
    return line[: len(line) - len(line.lstrip())]


def _apply(text, old, new):
    """The text after one edit, or None if nothing matches."""
    if old == "" or re.search(r"\$[$&`']", new):
        raise Unknown("an unusual edit")
    if old in text:
        return text.replace(old, new, 1)
    olds = old.split("\n")
    lines = text.split("\n")
    for i in range(len(lines) - len(olds) + 1):
        if [x.strip() for x in olds] == [x.strip() for x in lines[i : i + len(olds)]]:
            base = _indent(lines[i])
            news = []
            for j, line in enumerate(new.split("\n")):
                was = _indent(olds[j]) if j < len(olds) else ""
                if j == 0:
                    line = base + line.lstrip()
                elif was and _indent(line):
                    line = base + " " * max(0, len(_indent(line)) - len(was)) + line.lstrip()
                news.append(line)
            return "\n".join(lines[:i] + news + lines[i + len(olds) :])
    return None


# Reads


def list_allowed_directories(state):
    return "Allowed directories:\n" + ROOT


def _label(state, p):
    return "[DIR]" if _kind(state, p) == "directory" else "[FILE]"


def list_directory(state, path: str):
    p = _path(state, path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return "\n".join([_label(state, k) + " " + posixpath.basename(k) for k in _children(state, p)])


def _size(n):
    if n < 1024:
        return f"{n} B"
    if n >= 1024 * 1024:
        raise Unknown("a very large file")
    cents = (n * 100 + 512) // 1024
    return f"{cents // 100}.{cents % 100:02d} KB"


def _collate(p):
    name = posixpath.basename(p)
    order = " _-,.0123456789abcdefghijklmnopqrstuvwxyz"
    if any([c not in order for c in name.lower()]):
        raise Unknown("the order of unusual names")
    return ([order.index(c) for c in name.lower()], name.swapcase())


def list_directory_with_sizes(state, path: str, sortBy="name"):
    if sortBy not in ("name", "size"):
        raise Unknown("invalid arguments", wording_only=True)
    p = _path(state, path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    keys = _children(state, p)
    sizes = {k: len(state["files"][k]["content"].encode("utf-8")) for k in keys if _kind(state, k) == "file"}
    if sortBy == "name":
        keys = sorted(keys, key=_collate)
    elif len(keys) > 1:
        if len(sizes) < len(keys):
            raise Unknown("the sizes of directories decide the order", wording_only=True)
        keys = sorted(keys, key=lambda k: -sizes[k])
    rows = [
        _label(state, k)
        + " "
        + posixpath.basename(k).ljust(30)
        + " "
        + (_size(sizes[k]).rjust(10) if k in sizes else "")
        for k in keys
    ]
    return "\n".join(
        rows
        + [
            "",
            f"Total: {len(sizes)} files, {len(keys) - len(sizes)} directories",
            "Combined size: " + _size(sum(sizes.values())),
        ]
    )


def _tree(state, top, p, excludes):
    out = []
    for k in _children(state, p):
        if any([_glob(k[len(top) + 1 :], x) for x in excludes]):
            continue
        entry = {"name": posixpath.basename(k), "type": _kind(state, k)}
        if entry["type"] == "directory":
            entry["children"] = _tree(state, top, k, excludes)
        out.append(entry)
    return out


def directory_tree(state, path: str, excludePatterns=[]):
    if not isinstance(excludePatterns, list):
        raise Unknown("invalid arguments", wording_only=True)
    p = _path(state, path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    excludes = []
    for x in excludePatterns:
        excludes += [x] if "*" in x else [x, "**/" + x, "**/" + x + "/**"]
    return json.dumps(_tree(state, p, p, excludes), indent=2, ensure_ascii=False)


def _search(state, top, p, pattern, excludes):
    out = []
    for k in _children(state, p):
        rel = k[len(top) + 1 :]
        if any([_glob(rel, x) for x in excludes]):
            continue
        if _glob(rel, pattern):
            out.append(k)
        if _kind(state, k) == "directory":
            out += _search(state, top, k, pattern, excludes)
    return out


def search_files(state, path: str, pattern: str, excludePatterns=[]):
    if not isinstance(excludePatterns, list) or not isinstance(pattern, str):
        raise Unknown("invalid arguments", wording_only=True)
    p = _path(state, path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return "\n".join(_search(state, p, p, pattern, excludePatterns)) or "No matches found"


def _read(state, path, tail, head):
    for n in (tail, head):
        if n is not None and (isinstance(n, bool) or not isinstance(n, (int, float)) or n != int(n) or n < 1):
            raise Unknown("an unusual line count", wording_only=True)
    p = _path(state, path)
    if tail and head:
        raise Unknown("no recording gives both head and tail", wording_only=True)
    kind = _kind(state, p)
    if kind is None:
        return _error(_enoent("stat" if tail else "open", p))
    if kind == "directory":
        if tail:
            raise Unknown("the tail of a directory", wording_only=True)
        return _error(EISDIR)
    text = state["files"][p]["content"]
    if (
        (tail or head)
        and len(text.encode("utf-8")) > 1024
        and (not text.isascii() or "\r" in text or (tail and "\n\n" in text))
    ):
        raise Unknown("a long file is read in chunks", wording_only=True)
    if tail:
        return "\n".join(text.replace("\r\n", "\n").split("\n")[-int(tail) :])
    if head:
        lines = text.split("\n")
        if lines[-1] == "":
            lines = lines[:-1]
        return "\n".join(lines[: int(head)])
    return text


def read_text_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def read_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def read_multiple_files(state, paths: list):
    if not isinstance(paths, list) or not paths:
        raise Unknown("invalid arguments", wording_only=True)
    out = []
    for path in paths:
        p = _path(state, path)
        kind = _kind(state, p)
        if kind is None:
            out.append(f"{path}: Error - " + _enoent("open", p))
        elif kind == "directory":
            out.append(f"{path}: Error - " + EISDIR)
        else:
            out.append(f"{path}:\n" + state["files"][p]["content"] + "\n")
    return "\n---\n".join(out)


def get_file_info(state, path: str):
    p = _path(state, path)
    if _kind(state, p) is None:
        return _error(_enoent("stat", p))
    raise Unknown("times and permissions were never recorded", wording_only=True)


def read_media_file(state, path: str):
    p = _path(state, path)
    if _kind(state, p) is None:
        return _error(_enoent("open", p))
    raise Unknown("no media reply was recorded", wording_only=True)


# Writes


def create_directory(state, path: str):
    p = _path(state, path)
    if _kind(state, p) == "file":
        raise Unknown("no recording makes a directory over a file", wording_only=True)
    for a in _ancestors(p) + [p]:
        if a not in state["files"]:
            state["files"][a] = _record(a)
    return f"Successfully created directory {path}"


def write_file(state, path: str, content: str):
    if not isinstance(content, str):
        raise Unknown("invalid arguments", wording_only=True)
    p = _path(state, path)
    if _kind(state, p) == "directory":
        raise Unknown("no recording writes over a directory", wording_only=True)
    if _kind(state, posixpath.dirname(p)) is None:
        return _error(_enoent("open", p))
    state["files"][p] = _record(p, content)
    return f"Successfully wrote to {path}"


def edit_file(state, path: str, edits: list, dryRun=False):
    if not isinstance(dryRun, bool) or not isinstance(edits, list):
        raise Unknown("invalid arguments")
    for e in edits:
        if not isinstance(e, dict) or not isinstance(e.get("oldText"), str) or not isinstance(e.get("newText"), str):
            raise Unknown("invalid arguments", wording_only=True)
    p = _path(state, path)
    kind = _kind(state, p)
    if kind is None:
        return _error(_enoent("open", p))
    if kind == "directory":
        return _error(EISDIR)
    old = state["files"][p]["content"].replace("\r\n", "\n")
    new = old
    for e in edits:
        new = _apply(new, e["oldText"].replace("\r\n", "\n"), e["newText"].replace("\r\n", "\n"))
        if new is None:
            return _error("Could not find exact match for edit:\n" + e["oldText"])
    if not dryRun:
        state["files"][p] = _record(p, new)
    return _diff(p, old, new)


def move_file(state, source: str, destination: str):
    src = _path(state, source)
    dst = _path(state, destination)
    files = state["files"]
    if dst in files:
        raise Unknown("no recording moves onto an existing path", wording_only=True)
    if src not in files or posixpath.dirname(dst) not in files:
        return _error(_enoent("rename", src) + f" -> '{dst}'")
    if _within(dst, src):
        raise Unknown("no recording moves a directory into itself", wording_only=True)
    moved = [src] if _kind(state, src) == "file" else [k for k in files.keys() if _within(k, src)]
    for k in moved:
        to = dst + k[len(src) :]
        files[to] = files[k] | {"path": to}
        del files[k]
    return f"Successfully moved {source} to {destination}"


# Hooks


def _target(args, name="path"):
    p = _resolve(args.get(name))
    return p if p is not None and _within(p, ROOT) else None


def _forget_everything(state):
    state["files"].forget_all()
    state["files"].may_grow()


@touches("write_file")
def _write_touches(state, args):
    p = _target(args)
    if p is None:
        _forget_everything(state)
    else:
        state["files"].forget(p)


@touches("edit_file")
def _edit_touches(state, args):
    if args.get("dryRun") is True:
        return
    p = _target(args)
    if p is None:
        state["files"].forget_all("content")
    else:
        state["files"].forget(p, "content")


@touches("create_directory")
def _mkdir_touches(state, args):
    p = _target(args)
    if p is None:
        state["files"].may_grow()
        return
    for a in _ancestors(p) + [p]:
        if not state["files"].knows(a, "type") or a not in state["files"]:
            state["files"].forget(a)


@touches("move_file")
def _move_touches(state, args):
    _forget_everything(state)


@reveals("read_text_file", "read_file")
def _read_shown(state, reply, args):
    p = _target(args)
    if p is None:
        return
    if reply.text in (_enoent("open", p), _enoent("stat", p)):
        state["files"].reveal_missing(p)
    elif reply.text == EISDIR:
        state["files"].reveal(p, _record(p))
    elif not reply.is_error:
        if args.get("head") or args.get("tail"):
            state["files"].reveal_fields(p, {"type": "file"})
        else:
            state["files"].reveal(p, _record(p, reply.text))


@reveals("read_multiple_files")
def _many_shown(state, reply, args):
    paths = args.get("paths")
    parts = reply.text.split("\n---\n")
    if reply.is_error or not isinstance(paths, list) or len(parts) != len(paths):
        return
    for path, part in zip(paths, parts):
        p = _target({"path": path})
        if p is None:
            continue
        if part.startswith(path + ":\n") and part.endswith("\n"):
            state["files"].reveal(p, _record(p, part[len(path) + 2 : -1]))
        elif part.startswith(path + ": Error - ENOENT"):
            state["files"].reveal_missing(p)


@reveals("list_directory", "list_directory_with_sizes")
def _list_shown(state, reply, args):
    p = _target(args)
    if p is None:
        return
    if reply.is_error:
        if reply.text == _enoent("scandir", p):
            state["files"].reveal_missing(p)
        return
    state["files"].reveal(p, _record(p))
    sized = "\nCombined size: " in reply.text
    for line in reply.text.split("\n"):
        if sized:
            line = re.sub(r" +[\d.]+ [KMG]?B$", "", line).rstrip()
        if line.startswith("[FILE] "):
            state["files"].reveal_fields(p + "/" + line[7:], {"type": "file"})
        elif line.startswith("[DIR] "):
            state["files"].reveal(p + "/" + line[6:], _record(p + "/" + line[6:]))


def _reveal_tree(state, p, entries):
    state["files"].reveal(p, _record(p))
    for e in entries:
        if e["type"] == "directory":
            _reveal_tree(state, p + "/" + e["name"], e.get("children", []))
        else:
            state["files"].reveal_fields(p + "/" + e["name"], {"type": "file"})


@reveals("directory_tree")
def _tree_shown(state, reply, args):
    p = _target(args)
    if p is not None and not reply.is_error and isinstance(reply.value, list):
        _reveal_tree(state, p, reply.value)


@reveals("search_files")
def _search_shown(state, reply, args):
    if not reply.is_error:
        for line in reply.text.split("\n"):
            if _within(line, ROOT):
                state["files"].reveal_fields(line, {"path": line})


@reveals("write_file")
def _write_shown(state, reply, args):
    p = _target(args)
    if p is not None and not reply.is_error:
        state["files"].reveal(p, _record(p, args["content"]))


@reveals("create_directory")
def _mkdir_shown(state, reply, args):
    p = _target(args)
    if p is not None and not reply.is_error:
        for a in _ancestors(p) + [p]:
            state["files"].reveal(a, _record(a))


@reveals("move_file")
def _move_shown(state, reply, args):
    src = _target(args, "source")
    dst = _target(args, "destination")
    if src is not None and dst is not None and src != dst and not reply.is_error:
        state["files"].reveal_missing(src)
        state["files"].reveal_fields(dst, {"path": dst})
