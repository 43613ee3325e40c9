# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A file server confined to /workspace."""

import json
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

ROOT = "/workspace"

# dirs: `entries` maps each name to "file" or "directory". What exists is decided by these alone.
# files: `content`, and `size` in bytes (which may be known without the content).
tables = {
    "dirs": Table(key="path", fields=["path", "entries"]),
    "files": Table(key="path", fields=["path", "content", "size"]),
}


# ---- paths


def _inside(path):
    """The normal form of a plain absolute path in the workspace, or None."""
    if not isinstance(path, str) or not path.startswith("/") or path != path.strip():
        return None
    if re.search(r"[^ -~]|\\", path) or any(len(part) > 200 for part in path.split("/")):
        return None
    p = posixpath.normpath(path)
    return p if p == ROOT or p.startswith(ROOT + "/") else None


def _path(path):
    p = _inside(path)
    if p is None:
        raise Unknown("no recording has a relative or unusual path, or one outside the workspace")
    return p


def _entries(state, p):
    return state["dirs"][p]["entries"]


def _kind(state, p):
    """ "file", "directory" or None."""
    if p == ROOT:
        return "directory"
    if state["files"].knows(p, "content") and p in state["files"]:
        return "file"
    if state["dirs"].knows(p, "entries") and p in state["dirs"]:
        return "directory"
    parent = posixpath.dirname(p)
    above = _kind(state, parent)
    if above == "file":
        raise Unknown("no recording has a path through a file")
    if above is None:
        return None
    return _entries(state, parent).get(posixpath.basename(p))


def _link(state, p, kind):
    parent = posixpath.dirname(p)
    if not state["dirs"].knows(parent, "entries"):
        state["dirs"].forget(parent, "entries")
        return
    entries = dict(_entries(state, parent))
    if kind is None:
        entries.pop(posixpath.basename(p), None)
    else:
        entries[posixpath.basename(p)] = kind
    state["dirs"][parent] = {"path": parent, "entries": entries}


def _file(p, content):
    return {"path": p, "content": content, "size": len(content.encode("utf-8"))}


def _enoent(call, p):
    return Observation(f"ENOENT: no such file or directory, {call} '{p}'", is_error=True)


def _not_listable(state, p):
    kind = _kind(state, p)
    if kind == "file":
        raise Unknown("no recording lists a file")
    return _enoent("scandir", p) if kind is None else None


def _label(kind):
    return "[DIR]" if kind == "directory" else "[FILE]"


# ---- globs


def _braces(pattern):
    m = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not m:
        return [pattern]
    out = []
    for choice in m.group(1).split(","):
        out.extend(_braces(pattern[: m.start()] + choice + pattern[m.end() :]))
    return out


def _match_parts(names, parts):
    if not parts:
        return not names
    if parts[0] == "**":
        if len(parts) == 1:
            return len(names) > 0
        return any(_match_parts(names[i:], parts[1:]) for i in range(len(names)))
    if not names:
        return False
    rx = "".join(".*" if c == "*" else "." if c == "?" else re.escape(c) for c in parts[0])
    return re.fullmatch(rx, names[0]) is not None and _match_parts(names[1:], parts[1:])


def _glob(rel, pattern):
    for one in _braces(pattern):
        parts = one.split("/")
        if re.search(r"[\[\]{}()\\]|^[!#]", one) or any(x in ("", ".", "..") for x in parts):
            raise Unknown("an unusual glob")
        if _match_parts(rel.split("/"), parts):
            return True
    return False


# ---- diffs


def _lines(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _myers(a, b, bias):
    """A shortest edit script, as (sign, line). `bias` picks between equally short ones."""
    paths = {}
    for d in range(len(a) + len(b) + 1):
        following = {}
        for k in range(-d, d + 1, 2):
            rem = paths.get(k - 1)
            add = paths.get(k + 1)
            can_add = add is not None and add[0] - (k + 1) < len(b)
            can_rem = rem is not None and rem[0] < len(a)
            if d == 0:
                x, ops = 0, []
            elif not can_add and not can_rem:
                continue
            elif not can_rem or (can_add and rem[0] + bias < add[0]):
                x, ops = add[0], add[1] + [("+", b[add[0] - k - 1])]
            else:
                x, ops = rem[0] + 1, rem[1] + [("-", a[rem[0]])]
            while x < len(a) and x - k < len(b) and a[x] == b[x - k]:
                ops.append((" ", a[x]))
                x += 1
            if x == len(a) and x - k == len(b):
                out, added = [], []
                for op in ops:
                    if op[0] == "+":
                        added.append(op)
                    elif op[0] == "-":
                        out.append(op)
                    else:
                        out.extend(added + [op])
                        added = []
                return out + added
            following[k] = (x, ops)
        paths = following


def _diff(p, old, new):
    ops = _myers(_lines(old), _lines(new), 0)
    if ops != _myers(_lines(old), _lines(new), 1):
        raise Unknown("the diff can be aligned in several ways")
    spans = []
    for i, op in enumerate(ops):
        if op[0] != " ":
            if spans and i - spans[-1][1] <= 8:
                spans[-1][1] = i + 1
            else:
                spans.append([i, i + 1])
    text = f"Index: {p}\n" + "=" * 67 + f"\n--- {p}\toriginal\n+++ {p}\tmodified\n"
    for first, last in spans:
        start = max(0, first - 4)
        hunk = ops[start : last + 4]
        ranges = []
        for other in "+-":
            before = len([o for o in ops[:start] if o[0] != other])
            count = len([o for o in hunk if o[0] != other])
            ranges.append(f"{before + 1 if count else before},{count}")
        text += f"@@ -{ranges[0]} +{ranges[1]} @@\n"
        for sign, line in hunk:
            text += sign + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}diff\n{text}{fence}\n\n"


def _indent(line):
    return line[: len(line) - len(line.lstrip())]


def _apply(content, old, new):
    """The content after one edit, or None if the old text is not in it."""
    if old in content:
        if not old or re.search(r"\$[$&`']", new):
            raise Unknown("an empty oldText, or a replacement pattern in newText")
        return content.replace(old, new, 1)
    have, want = content.split("\n"), old.split("\n")
    for i in range(len(have) - len(want) + 1):
        if all(have[i + j].strip() == want[j].strip() for j in range(len(want))):
            base = _indent(have[i])
            put = []
            for j, line in enumerate(new.split("\n")):
                was = _indent(want[j]) if j < len(want) else ""
                if j == 0:
                    put.append(base + line.lstrip())
                elif was and _indent(line):
                    put.append(base + " " * max(0, len(_indent(line)) - len(was)) + line.lstrip())
                else:
                    put.append(line)
            return "\n".join(have[:i] + put + have[i + len(want) :])
    return None


# ---- tools


def create_directory(state, path: str):
    p = _path(path)
    if _kind(state, p) == "file":
        raise Unknown("no recording makes a directory over a file")
    missing = []
    while _kind(state, p) is None:
        missing.insert(0, p)
        p = posixpath.dirname(p)
    for d in missing:
        _link(state, d, "directory")
        state["dirs"][d] = {"path": d, "entries": {}}
    return f"Successfully created directory {path}"


def _tree(state, p, prefix, excludes):
    out = []
    entries = _entries(state, p)
    for name in sorted(entries):
        rel = prefix + name
        if any(
            _glob(rel, x) or ("*" not in x and (_glob(rel, "**/" + x) or _glob(rel, "**/" + x + "/**")))
            for x in excludes
        ):
            continue
        node = {"name": name, "type": entries[name]}
        if entries[name] == "directory":
            node["children"] = _tree(state, p + "/" + name, rel + "/", excludes)
        out.append(node)
    return out


def directory_tree(state, path: str, excludePatterns=[]):
    p = _path(path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return json.dumps(_tree(state, p, "", excludePatterns), indent=2)


def edit_file(state, path: str, edits: list, dryRun=False):
    p = _path(path)
    if (
        not isinstance(dryRun, bool)
        or not isinstance(edits, list)
        or not all(
            isinstance(e, dict) and isinstance(e.get("oldText"), str) and isinstance(e.get("newText"), str)
            for e in edits
        )
    ):
        raise Unknown("malformed arguments")
    original = _read(state, p, None, None)
    if not isinstance(original, str):
        return original
    original = original.replace("\r\n", "\n")
    content = original
    for edit in edits:
        content = _apply(content, edit["oldText"].replace("\r\n", "\n"), edit["newText"].replace("\r\n", "\n"))
        if content is None:
            return Observation("Could not find exact match for edit:\n" + edit["oldText"], is_error=True)
    reply = _diff(p, original, content)
    if not dryRun:
        state["files"][p] = _file(p, content)
    return reply


def get_file_info(state, path: str):
    p = _path(path)
    if _kind(state, p) is None:
        return _enoent("stat", p)
    raise Unknown("no recording shows a file's metadata")


def list_allowed_directories(state):
    return "Allowed directories:\n" + ROOT


def list_directory(state, path: str):
    p = _path(path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    entries = _entries(state, p)
    return "\n".join(f"{_label(entries[name])} {name}" for name in sorted(entries))


def _size(n):
    if n < 1024:
        return f"{n} B"
    raise Unknown("no recording shows a size of 1 KB or more")


def _collation(name):
    punctuation = " _-,."
    if re.search(r"[^A-Za-z0-9 _,.-]", name):
        raise Unknown("the order of unusual names")
    return ([punctuation.index(c) if c in punctuation else ord(c) for c in name.lower()], [c.isupper() for c in name])


def list_directory_with_sizes(state, path: str, sortBy="name"):
    p = _path(path)
    if sortBy not in ("name", "size"):
        raise Unknown("malformed arguments")
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    entries = _entries(state, p)
    sizes = {n: state["files"][p + "/" + n]["size"] for n in entries if entries[n] == "file"}
    if sortBy == "name":
        names = sorted(entries, key=_collation)
    elif len(sizes) < len(entries):
        raise Unknown("the size of a directory")
    else:
        names = sorted(entries, key=lambda n: (-sizes[n], n))
    lines = [f"{_label(entries[n])} {n.ljust(30)} " + (_size(sizes[n]).rjust(10) if n in sizes else "") for n in names]
    return "\n".join(
        lines
        + [
            "",
            f"Total: {len(sizes)} files, {len(entries) - len(sizes)} directories",
            f"Combined size: {_size(sum(sizes.values()))}",
        ]
    )


def _move(state, src, dst, kind):
    if kind == "directory":
        entries = _entries(state, src)
        for name in entries:
            _move(state, src + "/" + name, dst + "/" + name, entries[name])
        state["dirs"][dst] = {"path": dst, "entries": entries}
        del state["dirs"][src]
    elif state["files"].knows(src, "content"):
        state["files"][dst] = _file(dst, state["files"][src]["content"])
        del state["files"][src]
    else:
        state["files"].forget(src)
        state["files"].forget(dst)


def move_file(state, source: str, destination: str):
    src, dst = _path(source), _path(destination)
    if _kind(state, dst) is not None:
        raise Unknown("no recording moves onto something that exists")
    kind = _kind(state, src)
    if kind is None or _kind(state, posixpath.dirname(dst)) is None:
        return Observation(f"ENOENT: no such file or directory, rename '{src}' -> '{dst}'", is_error=True)
    if dst.startswith(src + "/"):
        raise Unknown("no recording moves a directory into itself")
    _move(state, src, dst, kind)
    _link(state, src, None)
    _link(state, dst, kind)
    return f"Successfully moved {source} to {destination}"


def _read(state, p, tail, head):
    for n in (tail, head):
        if n is not None and (isinstance(n, bool) or not isinstance(n, (int, float)) or n < 1 or n != int(n)):
            raise Unknown("an unusual count of lines")
    if tail and head:
        raise Unknown("no recording has both head and tail")
    kind = _kind(state, p)
    if kind is None:
        return _enoent("stat" if tail else "open", p)
    if kind == "directory":
        if tail:
            raise Unknown("no recording tails a directory")
        return Observation("EISDIR: illegal operation on a directory, read", is_error=True)
    content = state["files"][p]["content"]
    if tail:
        return "\n".join(content.replace("\r\n", "\n").split("\n")[-int(tail) :])
    if head:
        lines = content.split("\n")
        if lines[-1] == "":
            lines.pop()
        return "\n".join(lines[: int(head)])
    return content


def read_file(state, path: str, tail=None, head=None):
    return _read(state, _path(path), tail, head)


def read_media_file(state, path: str):
    raise Unknown("no recording reads a media file")


def read_multiple_files(state, paths: list):
    if not isinstance(paths, list) or not paths:
        raise Unknown("malformed arguments")
    parts = []
    for path in paths:
        got = _read(state, _path(path), None, None)
        parts.append(f"{path}:\n{got}\n" if isinstance(got, str) else f"{path}: Error - {got.text}")
    return "\n---\n".join(parts)


def read_text_file(state, path: str, tail=None, head=None):
    return _read(state, _path(path), tail, head)


def _search(state, p, prefix, pattern, excludes):
    found = []
    entries = _entries(state, p)
    for name in sorted(entries):
        rel = prefix + name
        if any(_glob(rel, x) for x in excludes):
            continue
        if _glob(rel, pattern):
            found.append(p + "/" + name)
        if entries[name] == "directory" and ("/" in pattern or "**" in pattern):
            found.extend(_search(state, p + "/" + name, rel + "/", pattern, excludes))
    return found


def search_files(state, path: str, pattern: str, excludePatterns=[]):
    p = _path(path)
    refusal = _not_listable(state, p)
    if refusal is not None:
        return refusal
    return "\n".join(_search(state, p, "", pattern, excludePatterns)) or "No matches found"


def write_file(state, path: str, content: str):
    p = _path(path)
    if not isinstance(content, str):
        raise Unknown("malformed arguments")
    kind = _kind(state, p)
    if kind == "directory":
        raise Unknown("no recording writes onto a directory")
    if kind is None:
        if _kind(state, posixpath.dirname(p)) is None:
            return _enoent("open", p)
        _link(state, p, "file")
    state["files"][p] = _file(p, content)
    return f"Successfully wrote to {path}"


# ---- what replies show


def _shown(reply, args):
    return None if reply.is_error else _inside(args.get("path"))


@reveals("list_directory")
def _listing_shown(state, reply, args):
    p = _shown(reply, args)
    if p:
        rows = re.findall(r"(?m)^\[(FILE|DIR)\] (.*)$", reply.text)
        state["dirs"].reveal(p, {"path": p, "entries": {n: "file" if k == "FILE" else "directory" for k, n in rows}})


@reveals("list_directory_with_sizes")
def _sizes_shown(state, reply, args):
    p = _shown(reply, args)
    if not p:
        return
    entries = {}
    for line in reply.text.split("\n"):
        m = re.fullmatch(r"\[FILE\] (.*?) +([\d.]+) ([KMGT]?B)", line)
        if m:
            entries[m.group(1)] = "file"
            if m.group(3) == "B":
                state["files"].reveal_fields(p + "/" + m.group(1), {"size": int(m.group(2))})
        elif line.startswith("[DIR] "):
            entries[line[6:].rstrip()] = "directory"
    state["dirs"].reveal(p, {"path": p, "entries": entries})


def _reveal_tree(state, p, nodes):
    state["dirs"].reveal(p, {"path": p, "entries": {n["name"]: n["type"] for n in nodes}})
    for n in nodes:
        if n["type"] == "directory":
            _reveal_tree(state, p + "/" + n["name"], n["children"])


@reveals("directory_tree")
def _tree_shown(state, reply, args):
    p = _shown(reply, args)
    if p and not args.get("excludePatterns") and isinstance(reply.value, list):
        _reveal_tree(state, p, reply.value)


@reveals("read_text_file", "read_file")
def _text_shown(state, reply, args):
    p = _shown(reply, args)
    if p and not args.get("head") and not args.get("tail"):
        state["files"].reveal(p, _file(p, reply.text))


@reveals("read_multiple_files")
def _texts_shown(state, reply, args):
    parts = reply.text.split("\n---\n")
    if reply.is_error or len(parts) != len(args["paths"]):
        return
    for path, part in zip(args["paths"], parts):
        p = _inside(path)
        if p and part.startswith(path + ":\n") and part.endswith("\n"):
            state["files"].reveal(p, _file(p, part[len(path) + 2 : -1]))


@reveals("write_file")
def _write_shown(state, reply, args):
    p = _shown(reply, args)
    if p:
        state["files"].reveal(p, _file(p, args["content"]))


# ---- what an unanswered write may have changed


def _target(path):
    if not isinstance(path, str):
        return None
    p = posixpath.normpath(posixpath.join(ROOT, path))
    return p if p.startswith(ROOT + "/") else None


@touches("edit_file")
def _edit_touches(state, args):
    p = _target(args.get("path"))
    if p and args.get("dryRun") is not True:
        state["files"].forget(p, "content", "size")


@touches("write_file")
def _write_touches(state, args):
    p = _target(args.get("path"))
    if p:
        state["files"].forget(p)
        state["dirs"].forget(posixpath.dirname(p), "entries")


@touches("create_directory")
def _mkdir_touches(state, args):
    p = _target(args.get("path"))
    while p and p != ROOT and not (state["dirs"].knows(p, "entries") and p in state["dirs"]):
        state["dirs"].forget(p)
        p = posixpath.dirname(p)
        if state["dirs"].knows(p, "entries") and p in state["dirs"]:
            state["dirs"].forget(p, "entries")
            break


@touches("move_file")
def _move_touches(state, args):
    ends = [_target(args.get("source")), _target(args.get("destination"))]
    if None in ends:
        return
    for p in ends:
        for name in ("files", "dirs"):
            for record in state[name].known():
                if record["path"].startswith(p + "/"):
                    state[name].forget(record["path"])
            state[name].forget(p)
        state["dirs"].forget(posixpath.dirname(p), "entries")
