"""A file server confined to /workspace. AGENTS.md describes the interface."""

import base64
import json
import math
import posixpath
import re

from nextstate import Observation, Table, Unknown, reveals, touches

# What exists is settled by the directories' `entries`, which map a name to "file" or "directory".
tables = {
    "dirs": Table(key="path", fields=["path", "entries"], complete=False),
    "files": Table(key="path", fields=["path", "content", "size"], complete=False),
}

ROOT = "/workspace"
FILE = "file"
DIR = "directory"
EISDIR = "EISDIR: illegal operation on a directory, read"
MEDIA = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".svg", ".mp3", ".wav", ".ogg", ".flac"]
COLLATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"


# ---- paths


def _error(text):
    return Observation(text, is_error=True)


def _absolute(path):
    parts = []
    for part in (path if path.startswith("/") else ROOT + "/" + path).split("/"):
        if part == "..":
            parts = parts[:-1]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def _odd(path):
    """Whether the server may rewrite or reject this spelling in a way that no recording shows."""
    return (
        path.startswith("~")
        or path != path.strip()
        or "\\" in path
        or "\x00" in path
        or path[:1] in ("'", '"')
        or path[-1:] in ("'", '"')
        or re.match(r"[A-Za-z]:", path) is not None
        or any(_size(part) > 200 for part in path.split("/"))
    )


def _inside(p, top=ROOT):
    return p == top or p.startswith(top + "/")


def _resolve(path):
    if _odd(path):
        raise Unknown("no recording spells a path like this")
    return _absolute(path)


def _denied(p):
    return f"Access denied - path outside allowed directories: {p} not in {ROOT}"


def _enoent(call, p):
    return f"ENOENT: no such file or directory, {call} '{p}'"


def _size(text):
    return len(text.encode("utf-8"))


def _entries(state, p):
    return state["dirs"][p]["entries"]


def _kind(state, p):
    if p == ROOT:
        return DIR
    parent = posixpath.dirname(p)
    above = _kind(state, parent)
    if above is None:
        return None
    if above == FILE:
        raise Unknown("no recording has a path that runs through a file", wording_only=True)
    return _entries(state, parent).get(posixpath.basename(p))


def _link(state, p, kind):
    parent = posixpath.dirname(p)
    name = posixpath.basename(p)
    entries = {k: v for k, v in _entries(state, parent).items() if k != name}
    if kind is not None:
        entries[name] = kind
    state["dirs"][parent] = {"path": parent, "entries": entries}


def _store(state, p, content):
    state["files"][p] = {"path": p, "content": content, "size": _size(content)}


def _read_refusal(state, p):
    if not _inside(p):
        return _denied(p)
    kind = _kind(state, p)
    if kind is None:
        return _enoent("open", p)
    return EISDIR if kind == DIR else None


def _scan_refusal(state, p):
    if not _inside(p):
        return _denied(p)
    kind = _kind(state, p)
    if kind is None:
        return _enoent("scandir", p)
    return f"ENOTDIR: not a directory, scandir '{p}'" if kind == FILE else None


# ---- globs


def _braces(pattern):
    found = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if found is None:
        return [pattern]
    result = []
    for choice in found.group(1).split(","):
        result.extend(_braces(pattern[: found.start()] + choice + pattern[found.end() :]))
    return result


def _segment(name, pattern):
    regex = ""
    for token in re.findall(r"\[[!^]?[A-Za-z0-9_.-]+\]|.", pattern):
        if token == "*":
            regex += ".*"
        elif token == "?":
            regex += "."
        elif token == "[":
            raise Unknown("an unusual character class")
        elif len(token) > 1:
            if any(pair[0] > pair[2] for pair in re.findall(r".-[^\]]", token[1:])):
                raise Unknown("a reversed range")
            regex += token.replace("[!", "[^")
        else:
            regex += re.escape(token)
    return re.fullmatch(regex, name) is not None


def _match(names, parts):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return len(parts) == 1 or any(_match(names[i:], parts[1:]) for i in range(len(names)))
    return _segment(names[0], parts[0]) and _match(names[1:], parts[1:])


def _glob(relative, pattern):
    if pattern[:1] in ("!", "#") or re.search(r"[?*+@!]\(|\\|\.\.|\n|/\./", pattern):
        raise Unknown("glob syntax that no recording uses")
    return any(_match(relative.split("/"), re.split(r"/+", one)) for one in _braces(pattern))


# ---- diffs


def _script(old, new):
    """Myers' shortest edit script, as one of ' ', '-' and '+' per line."""
    best = {}
    for depth in range(len(old) + len(new) + 1):
        reached = {}
        for k in range(-depth, depth + 1, 2):
            remove = best.get(k - 1)
            add = best.get(k + 1)
            can_add = add is not None and add[0] - k <= len(new)
            can_remove = remove is not None and remove[0] < len(old)
            if depth == 0:
                x, ops = 0, ""
            elif can_add and (not can_remove or remove[0] < add[0]):
                x, ops = add[0], add[1] + "+"
            elif can_remove:
                x, ops = remove[0] + 1, remove[1] + "-"
            else:
                continue
            while x < len(old) and x - k < len(new) and old[x] == new[x - k]:
                x += 1
                ops += " "
            if x >= len(old) and x - k >= len(new):
                return ops
            reached[k] = (x, ops)
        best = reached
    raise Unknown("no edit script")


def _diff(p, before, after):
    old = re.findall(r"[^\n]*\n|[^\n]+", before)
    new = re.findall(r"[^\n]*\n|[^\n]+", after)
    ops = _script(old, new)
    rows = []
    hunks = []
    x, y = 0, 0
    for i, op in enumerate(ops):
        rows.append((op + (new[y] if op == "+" else old[x]), x, y))
        x += 0 if op == "+" else 1
        y += 0 if op == "-" else 1
        if op != " ":
            if hunks and i - hunks[-1][1] <= 9:
                hunks[-1] = (hunks[-1][0], i)
            else:
                hunks.append((i, i))
    text = f"Index: {p}\n" + "=" * 67 + f"\n--- {p}\toriginal\n+++ {p}\tmodified\n"
    for first, last in hunks:
        part = rows[max(0, first - 4) : last + 5]
        n_old = len([row for row in part if row[0][0] != "+"])
        n_new = len([row for row in part if row[0][0] != "-"])
        text += f"@@ -{part[0][1] + min(n_old, 1)},{n_old} +{part[0][2] + min(n_new, 1)},{n_new} @@\n"
        for row in part:
            text += row[0] if row[0].endswith("\n") else row[0] + "\n\\ No newline at end of file\n"
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}diff\n{text}{fence}\n\n"


def _indent(line):
    return line[: len(line) - len(line.lstrip())]


def _apply(text, old, new):
    """The text after one edit, or None if nothing matches."""
    at = text.find(old)
    if at >= 0:
        if re.search(r"\$[$&`']", new):
            raise Unknown("the replacement may be read as a pattern")
        return text[:at] + new + text[at + len(old) :]
    lines = text.split("\n")
    olds = old.split("\n")
    for i in range(len(lines) - len(olds) + 1):
        if all(line.strip() == lines[i + j].strip() for j, line in enumerate(olds)):
            indent = _indent(lines[i])
            news = []
            for j, line in enumerate(new.split("\n")):
                was = _indent(olds[j]) if j < len(olds) else ""
                if j == 0:
                    news.append(indent + line.lstrip())
                elif was and _indent(line):
                    news.append(indent + " " * max(0, len(_indent(line)) - len(was)) + line.lstrip())
                else:
                    news.append(line)
            return "\n".join(lines[:i] + news + lines[i + len(olds) :])
    return None


# ---- tools


def create_directory(state, path: str):
    p = _resolve(path)
    if not _inside(p):
        return _error(_denied(p))
    if _kind(state, p) == FILE:
        return _error(f"EEXIST: file already exists, mkdir '{p}'")
    for step in _steps(p):
        if _kind(state, step) is None:
            _link(state, step, DIR)
            state["dirs"][step] = {"path": step, "entries": {}}
    return f"Successfully created directory {path}"


def _steps(p):
    parts = p.split("/")
    return ["/".join(parts[:i]) for i in range(2, len(parts) + 1)]


def _tree(state, p, prefix, excludes):
    result = []
    for name, kind in sorted(_entries(state, p).items()):
        if any(_glob(prefix + name, pattern) for pattern in excludes):
            continue
        node = {"name": name, "type": kind}
        if kind == DIR:
            node["children"] = _tree(state, p + "/" + name, prefix + name + "/", excludes)
        result.append(node)
    return result


def directory_tree(state, path: str, excludePatterns=[]):
    p = _resolve(path)
    refusal = _scan_refusal(state, p)
    if refusal:
        return _error(refusal)
    excludes = []
    for pattern in excludePatterns:
        excludes.append(pattern)
        if "*" not in pattern:
            excludes.extend(["**/" + pattern, "**/" + pattern + "/**"])
    if "" in excludePatterns:
        raise Unknown("an empty exclusion")
    return json.dumps(_tree(state, p, "", excludes), indent=2, ensure_ascii=False)


def edit_file(state, path: str, edits: list, dryRun=False):
    p = _resolve(path)
    refusal = _read_refusal(state, p)
    if refusal:
        return _error(refusal)
    before = state["files"][p]["content"].replace("\r\n", "\n")
    after = before
    for edit in edits:
        after = _apply(after, edit["oldText"].replace("\r\n", "\n"), edit["newText"].replace("\r\n", "\n"))
        if after is None:
            return _error("Could not find exact match for edit:\n" + edit["oldText"])
    if not dryRun:
        _store(state, p, after)
    return _diff(p, before, after)


def get_file_info(state, path: str):
    p = _resolve(path)
    if not _inside(p):
        return _error(_denied(p))
    if _kind(state, p) is None:
        return _error(_enoent("stat", p))
    raise Unknown("the times come from the wall clock of each run", wording_only=True)


def list_allowed_directories(state):
    return "Allowed directories:\n" + ROOT


def list_directory(state, path: str):
    p = _resolve(path)
    refusal = _scan_refusal(state, p)
    if refusal:
        return _error(refusal)
    return "\n".join(
        ("[DIR] " if kind == DIR else "[FILE] ") + name for name, kind in sorted(_entries(state, p).items())
    )


def _collate(name):
    if any(c not in COLLATION for c in name.lower()):
        raise Unknown("the locale's order for this name")
    return ([COLLATION.index(c) for c in name.lower()], name.swapcase())


def _human(size):
    if size < 1024:
        return f"{size} B"
    unit, scale = ("KB", 1024) if size < 1024 * 1024 else ("MB", 1024 * 1024)
    hundredths = (size * 200 + scale) // (2 * scale)
    return f"{hundredths // 100}.{hundredths % 100:02d} {unit}"


def list_directory_with_sizes(state, path: str, sortBy="name"):
    p = _resolve(path)
    refusal = _scan_refusal(state, p)
    if refusal:
        return _error(refusal)
    rows = [
        (name, kind, 4096 if kind == DIR else state["files"][p + "/" + name]["size"])
        for name, kind in sorted(_entries(state, p).items())
    ]
    rows = sorted(rows, key=lambda row: -row[2] if sortBy == "size" else _collate(row[0]))
    lines = [
        f"[DIR] {name.ljust(30)} " if kind == DIR else f"[FILE] {name.ljust(30)} {_human(size).rjust(10)}"
        for name, kind, size in rows
    ]
    sizes = [row[2] for row in rows if row[1] == FILE]
    total = f"Total: {len(sizes)} files, {len(rows) - len(sizes)} directories"
    return "\n".join(lines + ["", total, "Combined size: " + _human(sum(sizes))])


def _relocate(state, old, new, kind):
    table = state["dirs" if kind == DIR else "files"]
    if kind == DIR:
        for name, child in _entries(state, old).items():
            _relocate(state, old + "/" + name, new + "/" + name, child)
    table[new] = table[old] | {"path": new}
    del table[old]


def move_file(state, source: str, destination: str):
    old = _resolve(source)
    new = _resolve(destination)
    for p in (old, new):
        if not _inside(p):
            return _error(_denied(p))
    kind = _kind(state, old)
    if _kind(state, new) is not None:
        return _error(f"Destination already exists: {new}")
    if kind is None or _kind(state, posixpath.dirname(new)) is None:
        return _error(_enoent("rename", old) + f" -> '{new}'")
    if _inside(new, old):
        return _error(f"EINVAL: invalid argument, rename '{old}' -> '{new}'")
    _relocate(state, old, new, kind)
    _link(state, old, None)
    _link(state, new, kind)
    return f"Successfully moved {source} to {destination}"


def _read(state, path, tail, head):
    p = _resolve(path)
    if not _inside(p):
        return _error(_denied(p))
    refusal = _read_refusal(state, p)
    if head and tail:
        return _error("Cannot specify both head and tail parameters simultaneously")
    count = math.ceil(tail or head or 0)
    if (tail or head or 0) < 0:
        if refusal and refusal != EISDIR:
            return _error(refusal)
        raise Unknown("no recording asks for a negative number of lines")
    if refusal:
        return _error(refusal)
    content = state["files"][p]["content"]
    if not count:
        return content
    if _size(content) > 1024 and (_size(content) != len(content) or "\r" in content):
        raise Unknown("a character may be split between two chunks")
    if tail:
        return "\n".join(content.replace("\r\n", "\n").split("\n")[-count:])
    lines = content.split("\n")
    return "\n".join((lines if lines[-1] else lines[:-1])[:count])


def read_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def read_text_file(state, path: str, tail=None, head=None):
    return _read(state, path, tail, head)


def read_media_file(state, path: str):
    p = _resolve(path)
    refusal = _read_refusal(state, p)
    if refusal:
        return _error(refusal)
    if posixpath.splitext(p)[1].lower() in MEDIA:
        raise Unknown("no recording reads an image or a sound", wording_only=True)
    uri = "file://"
    for c in p:
        if re.fullmatch(r"[A-Za-z0-9/._!$&'()*+,;=:@-]", c):
            uri += c
        elif c in " #?%" or ord(c) > 127:
            uri += "".join(f"%{byte:02X}" for byte in c.encode("utf-8"))
        else:
            raise Unknown("how this character is written in a URI", wording_only=True)
    blob = base64.b64encode(state["files"][p]["content"].encode("utf-8")).decode("ascii")
    block = {"type": "resource", "resource": {"uri": uri, "mimeType": "application/octet-stream", "blob": blob}}
    return Observation(f"[resource {uri}]", structured={"content": [block]}, blocks=[block])


def read_multiple_files(state, paths: list):
    if not paths:
        raise Unknown("the refusal of an empty list", wording_only=True)
    parts = []
    for path in paths:
        p = _resolve(path)
        refusal = _read_refusal(state, p)
        parts.append(f"{path}: Error - {refusal}" if refusal else path + ":\n" + state["files"][p]["content"] + "\n")
    return "\n---\n".join(parts)


def _search(state, p, prefix, pattern, excludes):
    found = []
    for name, kind in sorted(_entries(state, p).items()):
        if any(_glob(prefix + name, exclude) for exclude in excludes):
            continue
        if _glob(prefix + name, pattern):
            found.append(p + "/" + name)
        if kind == DIR:
            found.extend(_search(state, p + "/" + name, prefix + name + "/", pattern, excludes))
    return found


def search_files(state, path: str, pattern: str, excludePatterns=[]):
    p = _resolve(path)
    refusal = _scan_refusal(state, p)
    if refusal:
        return _error(refusal)
    return "\n".join(_search(state, p, "", pattern, excludePatterns)) or "No matches found"


def write_file(state, path: str, content: str):
    p = _resolve(path)
    if not _inside(p):
        return _error(_denied(p))
    kind = _kind(state, p)
    if kind == DIR:
        raise Unknown("the refusal names a random temporary file", wording_only=True)
    if kind is None:
        if _kind(state, posixpath.dirname(p)) is None:
            return _error(_enoent("open", p))
        _link(state, p, FILE)
    _store(state, p, content)
    return f"Successfully wrote to {path}"


# ---- what replies show


def _target(args, name="path"):
    path = args.get(name)
    if not isinstance(path, str) or _odd(path) or not _inside(_absolute(path)):
        return None
    return _absolute(path)


def _show_file(state, p, content):
    state["files"].reveal(p, {"path": p, "content": content, "size": _size(content)})


def _show_tree(state, p, nodes):
    state["dirs"].reveal(p, {"path": p, "entries": {node["name"]: node["type"] for node in nodes}})
    for node in nodes:
        if node["type"] == DIR:
            _show_tree(state, p + "/" + node["name"], node["children"])
        else:
            state["files"].reveal_fields(p + "/" + node["name"], {"path": p + "/" + node["name"]})


@reveals("directory_tree")
def _tree_shown(state, reply, args):
    p = _target(args)
    if p and not reply.is_error and not args.get("excludePatterns"):
        _show_tree(state, p, json.loads(reply.text))


@reveals("list_directory", "list_directory_with_sizes")
def _listing_shown(state, reply, args):
    p = _target(args)
    if not p or reply.is_error:
        return
    sized = "\nCombined size: " in reply.text
    entries = {}
    for line in reply.text.split("\n"):
        if line.startswith("[DIR] "):
            entries[line[6:].rstrip() if sized else line[6:]] = DIR
        elif line.startswith("[FILE] "):
            name = line[7:-11].rstrip() if sized else line[7:]
            entries[name] = FILE
            fields = {"path": p + "/" + name}
            if sized and line.endswith(" B"):
                fields["size"] = int(line[-10:-2].strip())
            state["files"].reveal_fields(p + "/" + name, fields)
    state["dirs"].reveal(p, {"path": p, "entries": dict(sorted(entries.items()))})


@reveals("read_file", "read_text_file")
def _text_shown(state, reply, args):
    p = _target(args)
    if p and not reply.is_error and not args.get("head") and not args.get("tail"):
        _show_file(state, p, reply.text)


@reveals("read_multiple_files")
def _texts_shown(state, reply, args):
    if reply.is_error:
        return
    parts = reply.text.split("\n---\n")
    if len(parts) != len(args["paths"]):
        return
    for path, part in zip(args["paths"], parts):
        p = _target({"path": path})
        if p and part.startswith(path + ":\n"):
            _show_file(state, p, part[len(path) + 2 : -1])


@reveals("get_file_info")
def _info_shown(state, reply, args):
    p = _target(args)
    if p and not reply.is_error and "isFile: true" in reply.text:
        state["files"].reveal_fields(p, {"size": int(reply.text.split("\n")[0][6:])})


@reveals("write_file")
def _write_shown(state, reply, args):
    p = _target(args)
    if p and not reply.is_error:
        _show_file(state, p, args["content"])


# ---- what an unanswered write may have changed


def _lose_all(state):
    for name in ("dirs", "files"):
        state[name].forget_all()
        state[name].may_grow()


def _unclear(args, *names):
    return any(isinstance(args.get(name), str) and _odd(args[name]) for name in names)


def _listed(state, p):
    """The kind of p if its directory is known to list it, or else None. Never raises."""
    parent = posixpath.dirname(p)
    if p == ROOT:
        return DIR
    if state["dirs"].knows(parent, "entries") and parent in state["dirs"]:
        return _entries(state, parent).get(posixpath.basename(p))
    return None


@touches("write_file")
def _write_touches(state, args):
    p = _target(args)
    if _unclear(args, "path"):
        _lose_all(state)
    elif p:
        if _listed(state, p) is None:
            state["dirs"].forget(posixpath.dirname(p), "entries")
        state["files"].forget(p)


@touches("edit_file")
def _edit_touches(state, args):
    p = _target(args)
    if args.get("dryRun") is True:
        return
    if _unclear(args, "path"):
        state["files"].forget_all("content", "size")
    elif p:
        state["files"].forget(p, "content", "size")


@touches("create_directory")
def _mkdir_touches(state, args):
    p = _target(args)
    if _unclear(args, "path"):
        _lose_all(state)
    elif p:
        for step in [step for step in _steps(p) if _listed(state, step) is None]:
            state["dirs"].forget(posixpath.dirname(step))
            state["dirs"].forget(step)


@touches("move_file")
def _move_touches(state, args):
    old = _target(args, "source")
    new = _target(args, "destination")
    if _unclear(args, "source", "destination"):
        _lose_all(state)
    elif old and new:
        if _listed(state, old) != FILE:
            _lose_all(state)
            return
        for p in (old, new):
            state["files"].forget(p)
            state["dirs"].forget(posixpath.dirname(p), "entries")
