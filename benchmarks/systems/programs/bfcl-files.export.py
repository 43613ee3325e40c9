# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small file system with a current directory. Entries are listed in the order of their creation."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "files": Table(key="path", fields=["path", "type", "content"]),
    "session": Table(fields=["current_directory"]),
}


def _cwd(state):
    return state["session"][()]["current_directory"]


def _parent(path):
    return path.rsplit("/", 1)[0]


def _plain(name):
    return isinstance(name, str) and name not in ("", ".", "..") and not any(c in name for c in '|/\\?%*:"><')


def _path(state, name):
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise Unknown("no recording uses such a name")
    if "/" in name:
        raise Unknown("a path is refused, in unrecorded words", wording_only=True)
    if not _plain(name):
        raise Unknown("no recording has special characters in a name")
    return _cwd(state) + "/" + name


def _kind(state, path):
    return state["files"][path]["type"] if path in state["files"] else None


def _below(state, path):
    return [p for p in state["files"].keys() if p.startswith(path + "/")]


def _children(state, path):
    return [p for p in _below(state, path) if _parent(p) == path]


def _walk(state, path):
    found = []
    for p in _children(state, path):
        found.append(p)
        found.extend(_walk(state, p))
    return found


def _text(state, name):
    path = _path(state, name)
    if _kind(state, path) != "file":
        raise Unknown("not a file: refused, in unrecorded words", wording_only=True)
    return state["files"][path]["content"]


def _record(path, content):
    return {"path": path, "type": "directory" if content is None else "file", "content": content}


def _flag(value):
    if not isinstance(value, bool):
        raise Unknown("the flag is not a boolean")
    return value


def cat(state, file_name: str):
    if isinstance(file_name, str) and "/" in file_name:
        return {"error": f"cat: '{file_name}': Invalid character"}
    path = _path(state, file_name)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"cat: '{file_name}': No such file or directory"}
    if kind == "directory":
        return {"error": f"cat: '{file_name}': Is a directory"}
    return {"file_content": state["files"][path]["content"]}


def cd(state, folder: str):
    if folder == "..":
        path = _parent(_cwd(state))
        if not path:
            raise Unknown("no recording goes above the root", wording_only=True)
        state["session"][()] = {"current_directory": path}
        return {}
    if folder == ".":
        raise Unknown("stays in place, with an unrecorded reply", wording_only=True)
    if isinstance(folder, str) and (folder.endswith("/") or folder.startswith("/")):
        raise Unknown("no recording has a leading or trailing slash")
    path = _path(state, folder)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"cd: '{folder}': No such file or directory"}
    if kind == "file":
        raise Unknown("no recording changes into a file", wording_only=True)
    state["session"][()] = {"current_directory": path}
    return {"current_working_directory": folder}


def _transfer(state, tool, source, destination):
    src = _path(state, source)
    if _kind(state, src) is None:
        raise Unknown("no recording has a missing source", wording_only=True)
    if tool == "cp" and isinstance(destination, str) and "/" in destination:
        return {"error": "cp: path not allowed in destination. Provide only a file or directory name."}
    dst = _path(state, destination)
    shown = destination
    kind = _kind(state, dst)
    if kind == "file":
        if tool == "mv" and src != dst:
            return {"error": f"mv: cannot move '{source}' to '{destination}': Not a directory"}
        raise Unknown("the destination is a file", wording_only=True)
    if src == dst:
        raise Unknown("no recording puts a directory into itself")
    if kind == "directory":
        dst = dst + "/" + source
        shown = destination + "/" + source
        if dst in state["files"]:
            raise Unknown("the destination already holds that name", wording_only=True)
    paths = [src]
    if _kind(state, src) == "directory":
        paths.extend(_walk(state, src))
    for p in paths:
        new = dst + p[len(src) :]
        state["files"][new] = state["files"][p] | {"path": new}
        if tool == "mv":
            del state["files"][p]
    verb = "moved" if tool == "mv" else "copied"
    return {"result": f"'{source}' {verb} to '{shown}'"}


def cp(state, source: str, destination: str):
    return _transfer(state, "cp", source, destination)


def mv(state, source: str, destination: str):
    return _transfer(state, "mv", source, destination)


def diff(state, file_name1: str, file_name2: str):
    one = _text(state, file_name1).splitlines()
    two = _text(state, file_name2).splitlines()
    return {"diff_lines": "\n".join([f"- {a}\n+ {b}" for a, b in zip(one, two) if a != b])}


def du(state, human_readable=False):
    size = 0
    for p in _below(state, _cwd(state)):
        if _kind(state, p) == "file":
            size += len(state["files"][p]["content"].encode("utf-8"))
    if not _flag(human_readable):
        return {"disk_usage": f"{size} bytes"}
    if size >= 1000:
        raise Unknown("no recording shows a larger unit")
    return {"disk_usage": f"{size}.00 B"}


def echo(state, content: str, file_name=None):
    if file_name is None:
        raise Unknown("no recording echoes to the terminal", wording_only=True)
    if not isinstance(content, str):
        raise Unknown("the content is not text")
    path = _path(state, file_name)
    kind = _kind(state, path)
    if kind is None:
        if file_name == "None":
            raise Unknown('"None" may mean no file', wording_only=True)
        return {"error": f"echo: cannot write to '{file_name}': No such file"}
    if kind == "directory":
        raise Unknown("no recording writes to a directory", wording_only=True)
    state["files"][path] = _record(path, content)
    return "None"


def find(state, path=".", name=None):
    if name == "None" or not (name is None or isinstance(name, str)):
        raise Unknown("unclear name")
    root = _cwd(state)
    if path != ".":
        if not _plain(path) or _kind(state, root + "/" + path) != "directory":
            raise Unknown("no recording searches such a path")
        root = root + "/" + path
    return {
        "matches": [path + p[len(root) :] for p in _walk(state, root) if name is None or name in p.rsplit("/", 1)[1]]
    }


def grep(state, file_name: str, pattern: str):
    if _kind(state, _path(state, file_name)) is None:
        return {"error": f"grep: {file_name}: No such file or directory"}
    if not isinstance(pattern, str):
        raise Unknown("the pattern is not text")
    return {"matching_lines": [line for line in _text(state, file_name).splitlines() if pattern in line]}


def ls(state, a=False):
    names = [p.rsplit("/", 1)[1] for p in _children(state, _cwd(state))]
    return {"current_directory_content": [n for n in names if _flag(a) or not n.startswith(".")]}


def mkdir(state, dir_name: str):
    path = _path(state, dir_name)
    if path in state["files"]:
        return {"error": f"mkdir: cannot create directory '{dir_name}': File exists"}
    state["files"][path] = _record(path, None)
    return "None"


def pwd(state):
    return {"current_working_directory": _cwd(state)}


def rm(state, file_name: str):
    path = _path(state, file_name)
    kind = _kind(state, path)
    if kind is None:
        return {"error": f"rm: cannot remove '{file_name}': No such file or directory"}
    if kind == "directory":
        for p in _below(state, path):
            del state["files"][p]
    del state["files"][path]
    return {"result": f"'{file_name}' removed"}


def rmdir(state, dir_name: str):
    path = _path(state, dir_name)
    if _kind(state, path) != "directory":
        raise Unknown("not a directory: refused, in unrecorded words", wording_only=True)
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
    state["files"][path] = _record(path, "")
    return "None"


def wc(state, file_name: str, mode="l"):
    text = _text(state, file_name)
    if mode == "l":
        return {"count": len(text.splitlines()), "type": "lines"}
    if mode == "w":
        return {"count": len(text.split()), "type": "words"}
    if mode == "c":
        return {"count": len(text), "type": "characters"}
    raise Unknown("no recording has another mode", wording_only=True)


def _located(state, name):
    """The path of a name in the current directory, or None where that is not known."""
    if _plain(name) and state["session"].knows((), "current_directory"):
        return _cwd(state) + "/" + name
    return None


@reveals("pwd")
def _directory_shown(state, reply, args):
    if not reply.is_error:
        state["session"].reveal((), {"current_directory": reply.value["current_working_directory"]})


@reveals("cat", "grep", "sort", "tail", "wc")
def _file_read(state, reply, args):
    path = _located(state, args.get("file_name"))
    if path is None:
        return
    if not reply.is_error:
        if "file_content" in reply.value:
            state["files"].reveal(path, _record(path, reply.value["file_content"]))
        else:
            state["files"].reveal_fields(path, {"type": "file"})
    elif "Is a directory" in reply.text:
        state["files"].reveal(path, _record(path, None))
    elif "cat: " in reply.text and "No such file" in reply.text:
        state["files"].reveal_missing(path)


@reveals("echo", "touch", "mkdir")
def _entry_written(state, reply, args):
    path = _located(state, args.get("file_name", args.get("dir_name")))
    if path is None:
        return
    if reply.text == "None":
        state["files"].reveal(path, _record(path, None if "dir_name" in args else args.get("content", "")))
    elif reply.is_error and "File exists" in reply.text:
        state["files"].reveal_fields(path, {"path": path})
    elif reply.is_error and "No such file" in reply.text:
        state["files"].reveal_missing(path)


@reveals("rm", "rmdir", "mv")
def _entry_removed(state, reply, args):
    path = _located(state, args.get("file_name", args.get("dir_name", args.get("source"))))
    if path is None:
        return
    if not reply.is_error or "No such file" in reply.text:
        state["files"].reveal_missing(path)
    elif "Directory not empty" in reply.text:
        state["files"].reveal(path, _record(path, None))
