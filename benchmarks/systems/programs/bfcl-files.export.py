# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small file system with a current directory. AGENTS.md describes the interface."""

import posixpath

from nextstate import Table, Unknown, reveals, touches

tables = {
    "files": Table(key="path", fields=["path", "type", "content"]),
    "session": Table(fields=["current_directory"]),
}

_UNITS = {"l": "lines", "w": "words", "c": "characters"}


def _cwd(state):
    return state["session"][()]["current_directory"]


def _plain(name):
    return isinstance(name, str) and name.strip() not in ("", ".", "..") and not any(c in name for c in '/\\|?*:"<>')


def _path(state, name):
    if not _plain(name):
        raise Unknown("no recording gives this tool a path or a special name")
    return _cwd(state) + "/" + name


def _kind(state, path):
    return state["files"][path]["type"] if path in state["files"] else None


def _below(state, path):
    return [p for p in state["files"].keys() if p.startswith(path + "/")]


def _children(state, path):
    return [p for p in _below(state, path) if posixpath.dirname(p) == path]


def _walk(state, path):
    found = []
    for child in _children(state, path):
        found.append(child)
        found.extend(_walk(state, child))
    return found


def _text(state, name):
    path = _path(state, name)
    if _kind(state, path) != "file":
        raise Unknown("no recording shows how this tool refuses what is not a file")
    return state["files"][path]["content"]


def _put(state, path, kind, content):
    state["files"][path] = {"path": path, "type": kind, "content": content}


def _flag(value):
    if not isinstance(value, bool):
        raise Unknown("the flag is not a boolean")
    return value


def _transfer(state, source, destination, move):
    """Copy or move an entry, and return the destination as the reply shows it."""
    old, new, shown = _path(state, source), _path(state, destination), destination
    if old not in state["files"]:
        raise Unknown("no recording has a missing source")
    if old == new:
        raise Unknown("no recording has the source as its own destination")
    if _kind(state, new) == "directory":
        new, shown = new + "/" + source, destination + "/" + source
    if new in state["files"]:
        raise Unknown("no recording has this clash at the destination")
    paths = [old] + (_walk(state, old) if _kind(state, old) == "directory" else [])
    if not move and _kind(state, old) == "directory":
        raise Unknown("no recording copies a directory")
    for path in paths:
        record = state["files"][path]
        target = new + path[len(old) :]
        state["files"][target] = record | {"path": target}
        if move:
            del state["files"][path]
    return shown


def cat(state, file_name: str):
    if "/" in file_name:
        return {"error": f"cat: '{file_name}': Invalid character"}
    kind = _kind(state, _path(state, file_name))
    if kind is None:
        return {"error": f"cat: '{file_name}': No such file or directory"}
    if kind == "directory":
        return {"error": f"cat: '{file_name}': Is a directory"}
    return {"file_content": _text(state, file_name)}


def cd(state, folder: str):
    if folder == "..":
        parent = posixpath.dirname(_cwd(state))
        if parent == "/":
            raise Unknown("no recording goes up from the root")
        state["session"][()] = {"current_directory": parent}
        return {}
    path = _path(state, folder)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"cd: '{folder}': No such file or directory"}
    if kind != "directory":
        raise Unknown("no recording changes into a file")
    state["session"][()] = {"current_directory": path}
    return {"current_working_directory": folder}


def cp(state, source: str, destination: str):
    if "/" in destination and _path(state, source) in state["files"]:
        return {"error": "cp: path not allowed in destination. Provide only a file or directory name."}
    return {"result": f"'{source}' copied to '{_transfer(state, source, destination, False)}'"}


def diff(state, file_name1: str, file_name2: str):
    pairs = zip(_text(state, file_name1).splitlines(), _text(state, file_name2).splitlines())
    return {"diff_lines": "\n".join(f"- {a}\n+ {b}" for a, b in pairs if a != b)}


def du(state, human_readable=False):
    size = sum(
        len(state["files"][p]["content"].encode("utf-8"))
        for p in _below(state, _cwd(state))
        if _kind(state, p) == "file"
    )
    if not _flag(human_readable):
        return {"disk_usage": f"{size} bytes"}
    amount = float(size)
    for unit in ("B", "KB", "MB"):
        if amount < 1024:
            return {"disk_usage": f"{amount:.2f} {unit}"}
        amount /= 1024
    raise Unknown("the size is beyond the described units")


def echo(state, content: str, file_name=None):
    if file_name is None:
        raise Unknown("no recording echoes to the terminal")
    path = _path(state, file_name)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"echo: cannot write to '{file_name}': No such file"}
    if kind != "file":
        raise Unknown("no recording writes to a directory")
    _put(state, path, "file", content)
    return "None"


def find(state, path=".", name=None):
    if name == "None":
        raise Unknown('"None" may be the default or a name')
    start = _cwd(state)
    if path != ".":
        parts = path.removeprefix("./").split("/")
        start = "/".join([start] + parts)
        if not all(_plain(part) for part in parts) or _kind(state, start) != "directory":
            raise Unknown("no recording searches from such a path")
    return {
        "matches": [
            path + p[len(start) :] for p in _walk(state, start) if name is None or name in posixpath.basename(p)
        ]
    }


def grep(state, file_name: str, pattern: str):
    if _path(state, file_name) not in state["files"]:
        return {"error": f"grep: {file_name}: No such file or directory"}
    return {"matching_lines": [line for line in _text(state, file_name).splitlines() if pattern in line]}


def ls(state, a=False):
    names = [posixpath.basename(p) for p in _children(state, _cwd(state))]
    return {"current_directory_content": [n for n in names if _flag(a) or not n.startswith(".")]}


def mkdir(state, dir_name: str):
    path = _path(state, dir_name)
    if path in state["files"]:
        return {"error": f"mkdir: cannot create directory '{dir_name}': File exists"}
    _put(state, path, "directory", None)
    return "None"


def mv(state, source: str, destination: str):
    old, new = _path(state, source), _path(state, destination)
    if old != new and old in state["files"] and _kind(state, new) == "file":
        return {"error": f"mv: cannot move '{source}' to '{destination}': Not a directory"}
    return {"result": f"'{source}' moved to '{_transfer(state, source, destination, True)}'"}


def pwd(state):
    return {"current_working_directory": _cwd(state)}


def rm(state, file_name: str):
    path = _path(state, file_name)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"rm: cannot remove '{file_name}': No such file or directory"}
    for p in [path] + (_below(state, path) if kind == "directory" else []):
        del state["files"][p]
    return {"result": f"'{file_name}' removed"}


def rmdir(state, dir_name: str):
    path = _path(state, dir_name)
    if _kind(state, path) != "directory":
        raise Unknown("no recording shows how rmdir refuses what is not a directory")
    if _below(state, path):
        return {"error": f"rmdir: cannot remove '{dir_name}': Directory not empty"}
    del state["files"][path]
    return {"result": f"'{dir_name}' removed"}


def sort(state, file_name: str):
    return {"sorted_content": "\n".join(sorted(_text(state, file_name).splitlines()))}


def tail(state, file_name: str, lines=10):
    if not isinstance(lines, int) or lines < 1:
        raise Unknown("no recording asks for such a number of lines")
    return {"last_lines": "\n".join(_text(state, file_name).splitlines()[-lines:])}


def touch(state, file_name: str):
    path = _path(state, file_name)
    if path in state["files"]:
        return {"error": f"touch: cannot touch '{file_name}': File exists"}
    _put(state, path, "file", "")
    return "None"


def wc(state, file_name: str, mode="l"):
    if mode not in _UNITS:
        raise Unknown("no recording has an invalid mode")
    text = _text(state, file_name)
    counts = {"l": len(text.splitlines()), "w": len(text.split()), "c": len(text)}
    return {"count": counts[mode], "type": _UNITS[mode]}


# What replies show.


def _located(state, name):
    """The path of a name in the current directory, or None where that is not known."""
    if _plain(name) and state["session"].knows((), "current_directory"):
        return _path(state, name)
    return None


@reveals("pwd")
def _pwd_shown(state, reply, args):
    if not reply.is_error:
        state["session"].reveal((), {"current_directory": reply.value["current_working_directory"]})


@reveals("cat", "echo", "touch")
def _content_shown(state, reply, args):
    path = _located(state, args.get("file_name"))
    if path is None:
        return
    if not reply.is_error:
        content = reply.value.get("file_content") if isinstance(reply.value, dict) else args.get("content", "")
        if content is not None:
            state["files"].reveal(path, {"path": path, "type": "file", "content": content})
    elif "Is a directory" in reply.text:
        state["files"].reveal(path, {"path": path, "type": "directory", "content": None})
    elif reply.text.startswith('{"error": "cat:') and "No such file" in reply.text:
        state["files"].reveal_missing(path)


@reveals("grep", "sort", "tail", "wc", "diff")
def _file_shown(state, reply, args):
    for key in ("file_name", "file_name1", "file_name2"):
        path = _located(state, args.get(key))
        if path and not reply.is_error:
            state["files"].reveal_fields(path, {"type": "file"})


@reveals("ls")
def _names_shown(state, reply, args):
    if not reply.is_error:
        for name in reply.value["current_directory_content"]:
            path = _located(state, name)
            if path:
                state["files"].reveal_fields(path, {"path": path})


@reveals("mkdir")
def _directory_shown(state, reply, args):
    path = _located(state, args.get("dir_name"))
    if path and not reply.is_error:
        state["files"].reveal(path, {"path": path, "type": "directory", "content": None})


@reveals("rm", "rmdir", "mv")
def _removal_shown(state, reply, args):
    path = _located(state, args.get("file_name") or args.get("dir_name") or args.get("source"))
    if path and not reply.is_error:
        state["files"].reveal_missing(path)


# What unanswered writes may change. Most are refusals whose wording nobody recorded.


def _lose_files(state):
    state["files"].forget_all()
    state["files"].may_grow()


@touches("cd")
def _cd_touched(state, args):
    folder = args.get("folder")
    if state["session"].knows((), "current_directory"):
        if folder == "." or (folder == ".." and posixpath.dirname(_cwd(state)) == "/"):
            return
        path = _located(state, folder)
        if path and state["files"].knows(path, "type") and _kind(state, path) == "file":
            return
    state["session"].forget((), "current_directory")


@touches("echo", "touch", "mkdir", "rmdir")
def _entry_touched(state, args):
    name = args.get("file_name", args.get("dir_name"))
    if name is None:
        return
    path = _located(state, name)
    if path is None:
        _lose_files(state)
    elif not state["files"].knows(path, "type") or _kind(state, path) == "directory":
        state["files"].forget(path)


@touches("cp", "mv")
def _transfer_touched(state, args):
    path = _located(state, args.get("source"))
    if path and state["files"].knows(path) and path not in state["files"]:
        return
    _lose_files(state)
