# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small file system.

Every file and directory has an id. One that was there at the start has its first path as its id, and `links` holds
the names that an episode has bound since. A file's content never changes under one id (a write binds a new id), so
what is read after a move or a copy also tells what the original held.
"""

from nextstate import Observation, Table, Unknown, reveals, touches

ROOT = "/workspace"

tables = {
    # The working directory after each cd. With the earlier ones kept, a hook can catch up on an unanswered cd.
    "trail": Table(key="id", rows=[{"id": 0, "v": ROOT}]),
    "counter": Table(rows=[{"n": 0}]),
    "links": Table(key=("dir", "name"), rows=[], fields=["dir", "name", "id"]),
    "kind": Table(key="id", fields=["id", "v"]),  # "file" or "dir"
    "content": Table(key="id", fields=["id", "v"]),
    "shown": Table(key="id", fields=["id", "v"]),  # the names without a leading dot, in order
    "hidden": Table(key="id", fields=["id", "v"]),  # the names with one
    "order": Table(key="id", fields=["id", "v"]),  # both together, read only where some are hidden
    "size": Table(key="id", fields=["id", "v"]),  # a directory's total
}


def _get(state, table, id):
    return state[table][id]["v"]


def _put(state, table, id, v):
    state[table][id] = {"id": id, "v": v}


def _knows(state, table, id):
    return state[table].knows(id, "v") and id in state[table]


def _show(state, table, id, v):
    state[table].reveal(id, {"id": id, "v": v})


def _step(state):
    n = 0
    while not state["trail"].knows(n + 1) or n + 1 in state["trail"]:
        n += 1
    return n


def _path(state):
    return _get(state, "trail", _step(state))


def _child(state, d, name):
    link = state["links"].get((d, name))
    return link["id"] if link else d + "/" + name


def _chain(state):
    ids = [ROOT]
    for name in _path(state).split("/")[2:]:
        ids.append(_child(state, ids[-1], name))
    return ids


def _cwd(state):
    return _chain(state)[-1]


def _is_plain(name):
    return isinstance(name, str) and name not in ("", ".", "..") and not any(c in name for c in '|/\\?%*:"><')


def _plain(name):
    if not _is_plain(name):
        raise Unknown("no recording gives this tool such a name")


def _part(name):
    return "hidden" if name.startswith(".") else "shown"


def _has(state, d, name):
    return name in _get(state, _part(name), d)


def _names(state, d):
    if not _get(state, "hidden", d):
        return _get(state, "shown", d)
    return _get(state, "order", d)


def _is_dir(state, id):
    return _get(state, "kind", id) == "dir"


def _text(state, name):
    _plain(name)
    d = _cwd(state)
    if not _has(state, d, name):
        raise Unknown("no recording shows this tool's refusal of a missing file")
    id = _child(state, d, name)
    if not _knows(state, "content", id) and _is_dir(state, id):
        raise Unknown("no recording gives this tool a directory")
    return _get(state, "content", id)


def _new(state, kind, content=""):
    n = state["counter"][()]["n"] + 1
    state["counter"][()] = {"n": n}
    id = f"#{n}"
    _put(state, "kind", id, kind)
    for table in ("shown", "hidden", "order"):
        _put(state, table, id, [])
    if kind == "file":
        _put(state, "content", id, content)
    return id


def _bind(state, d, name, id):
    state["links"][(d, name)] = {"dir": d, "name": name, "id": id}


def _list(state, d, name, add):
    if add and name.startswith(".") and _knows(state, "hidden", d) and _knows(state, "shown", d):
        if not _get(state, "hidden", d):
            _put(state, "order", d, _get(state, "shown", d))
    for table in (_part(name), "order"):
        if _knows(state, table, d):
            _put(state, table, d, [n for n in _get(state, table, d) if n != name] + ([name] if add else []))
        else:
            state[table].forget(d)


def _add(state, d, name, id):
    _bind(state, d, name, id)
    _list(state, d, name, True)


def _known_size(state, id):
    if _knows(state, "content", id):
        return len(_get(state, "content", id).encode("utf-8"))
    if _knows(state, "size", id):
        return _get(state, "size", id)
    return None


def _grow(state, ids, by):
    if by == 0:
        return
    for id in ids:
        if by is not None and _knows(state, "size", id):
            _put(state, "size", id, _get(state, "size", id) + by)
        else:
            state["size"].forget(id)


def _size(state, id):
    size = _known_size(state, id)
    if size is not None:
        return size
    if not _is_dir(state, id):
        return len(_get(state, "content", id).encode("utf-8"))
    return sum(_size(state, _child(state, id, n)) for n in _names(state, id))


def _walk(state, d, prefix):
    found = []
    for n in _names(state, d):
        found.append((prefix + "/" + n, n))
        id = _child(state, d, n)
        # Where no reply shows the kind, a name with an extension is taken for a file, as all recorded ones are.
        if _is_dir(state, id) if _knows(state, "kind", id) else "." not in n[1:]:
            found += _walk(state, id, prefix + "/" + n)
    return found


def cat(state, file_name: str):
    if "/" in file_name:
        return {"error": f"cat: '{file_name}': Invalid character"}
    _plain(file_name)
    d = _cwd(state)
    if not _has(state, d, file_name):
        return {"error": f"cat: '{file_name}': No such file or directory"}
    if _is_dir(state, _child(state, d, file_name)):
        return {"error": f"cat: '{file_name}': Is a directory"}
    return {"file_content": _text(state, file_name)}


def cd(state, folder: str):
    path = _path(state)
    if folder == "..":
        if path == ROOT:
            raise Unknown("no recording goes above the root")
        _put(state, "trail", _step(state) + 1, path.rsplit("/", 1)[0])
        return {}
    _plain(folder)
    d = _cwd(state)
    if not _has(state, d, folder):
        return {"error": f"cd: '{folder}': No such file or directory"}
    if not _is_dir(state, _child(state, d, folder)):
        raise Unknown("no recording changes into a file")
    _put(state, "trail", _step(state) + 1, path + "/" + folder)
    return {"current_working_directory": folder}


def cp(state, source: str, destination: str):
    _plain(source)
    d = _cwd(state)
    if not _has(state, d, source):
        raise Unknown("no recording copies a missing file")
    if "/" in destination:
        return {"error": "cp: path not allowed in destination. Provide only a file or directory name."}
    _plain(destination)
    id = _child(state, d, source)
    if _is_dir(state, id):
        raise Unknown("no recording copies a directory")
    if not _has(state, d, destination):
        _add(state, d, destination, id)
        _grow(state, _chain(state), _known_size(state, id))
        return {"result": f"'{source}' copied to '{destination}'"}
    to = _child(state, d, destination)
    if not _is_dir(state, to) or _has(state, to, source):
        raise Unknown("no recording copies over a file")
    _add(state, to, source, id)
    _grow(state, _chain(state) + [to], _known_size(state, id))
    return {"result": f"'{source}' copied to '{destination}/{source}'"}


def diff(state, file_name1: str, file_name2: str):
    pairs = zip(_text(state, file_name1).splitlines(), _text(state, file_name2).splitlines())
    return {"diff_lines": "\n".join(f"- {a}\n+ {b}" for a, b in pairs if a != b)}


def du(state, human_readable=False):
    size = _size(state, _cwd(state))
    if not human_readable:
        return {"disk_usage": f"{size} bytes"}
    if size >= 1000:
        raise Unknown("no recording shows a larger unit")
    return {"disk_usage": f"{size:.2f} B"}


def echo(state, content: str, file_name=None):
    if file_name is None or file_name == "None":
        raise Unknown("no recording echoes to the terminal")
    _plain(file_name)
    d = _cwd(state)
    if not _has(state, d, file_name):
        return {"error": f"echo: cannot write to '{file_name}': No such file"}
    id = _child(state, d, file_name)
    if _is_dir(state, id):
        raise Unknown("no recording writes to a directory")
    old = _known_size(state, id)
    _bind(state, d, file_name, _new(state, "file", content))
    _grow(state, _chain(state), None if old is None else len(content.encode("utf-8")) - old)
    return "None"


def find(state, path=".", name=None):
    if name == "None":
        raise Unknown("'None' may be a name or the default")
    d = _cwd(state)
    if path != ".":
        raise Unknown("every recording searches from '.'")
    return {"matches": [p for p, n in _walk(state, d, ".") if name is None or name in n]}


def grep(state, file_name: str, pattern: str):
    _plain(file_name)
    if not _has(state, _cwd(state), file_name):
        return {"error": f"grep: {file_name}: No such file or directory"}
    return {"matching_lines": [line for line in _text(state, file_name).splitlines() if pattern in line]}


def ls(state, a=False):
    d = _cwd(state)
    return {"current_directory_content": _names(state, d) if a else _get(state, "shown", d)}


def mkdir(state, dir_name: str):
    _plain(dir_name)
    d = _cwd(state)
    if _has(state, d, dir_name):
        return {"error": f"mkdir: cannot create directory '{dir_name}': File exists"}
    _add(state, d, dir_name, _new(state, "dir"))
    return "None"


def mv(state, source: str, destination: str):
    _plain(source)
    _plain(destination)
    d = _cwd(state)
    if not _has(state, d, source) or source == destination:
        raise Unknown("no recording moves a missing file, or a file onto itself")
    id = _child(state, d, source)
    if not _has(state, d, destination):
        _list(state, d, source, False)
        _add(state, d, destination, id)
        return {"result": f"'{source}' moved to '{destination}'"}
    to = _child(state, d, destination)
    if not _is_dir(state, to):
        return {"error": f"mv: cannot move '{source}' to '{destination}': Not a directory"}
    if _has(state, to, source):
        raise Unknown("no recording moves over a file in a directory")
    _list(state, d, source, False)
    _add(state, to, source, id)
    _grow(state, [to], _known_size(state, id))
    return {"result": f"'{source}' moved to '{destination}/{source}'"}


def pwd(state):
    return {"current_working_directory": _path(state)}


def rm(state, file_name: str):
    _plain(file_name)
    d = _cwd(state)
    if not _has(state, d, file_name):
        return {"error": f"rm: cannot remove '{file_name}': No such file or directory"}
    size = _known_size(state, _child(state, d, file_name))
    _list(state, d, file_name, False)
    _grow(state, _chain(state), None if size is None else -size)
    return {"result": f"'{file_name}' removed"}


def rmdir(state, dir_name: str):
    _plain(dir_name)
    d = _cwd(state)
    if not _has(state, d, dir_name) or not _is_dir(state, _child(state, d, dir_name)):
        raise Unknown("no recording gives rmdir anything but a directory")
    id = _child(state, d, dir_name)
    if _get(state, "shown", id) or _get(state, "hidden", id):
        return {"error": f"rmdir: cannot remove '{dir_name}': Directory not empty"}
    _list(state, d, dir_name, False)
    return {"result": f"'{dir_name}' removed"}


def sort(state, file_name: str):
    return {"sorted_content": "\n".join(sorted(_text(state, file_name).splitlines()))}


def tail(state, file_name: str, lines=10):
    if not isinstance(lines, int) or lines < 1:
        raise Unknown("no recording asks for fewer than one line")
    return {"last_lines": "\n".join(_text(state, file_name).splitlines()[-lines:])}


def touch(state, file_name: str):
    _plain(file_name)
    d = _cwd(state)
    if _has(state, d, file_name):
        return {"error": f"touch: cannot touch '{file_name}': File exists"}
    _add(state, d, file_name, _new(state, "file"))
    return "None"


def wc(state, file_name: str, mode="l"):
    text = _text(state, file_name)
    if mode == "l":
        return {"count": len(text.splitlines()), "type": "lines"}
    if mode == "w":
        return {"count": len(text.split()), "type": "words"}
    if mode == "c":
        return {"count": len(text), "type": "characters"}
    raise Unknown("no recording uses another mode")


def _show_all(state, d, names):
    _show(state, "shown", d, [n for n in names if not n.startswith(".")])
    _show(state, "hidden", d, [n for n in names if n.startswith(".")])
    _show(state, "order", d, names)


@reveals("pwd")
def _pwd_shown(state, reply, args):
    if not reply.is_error:
        _show(state, "trail", _step(state), reply.value["current_working_directory"])


@reveals("cd")
def _cd_shown(state, reply, args):
    n = _step(state)
    if not _knows(state, "trail", n):
        path = _get(state, "trail", n - 1)
        if reply.is_error:
            _show(state, "trail", n, path)
        elif args["folder"] == ".." and path != ROOT:
            _show(state, "trail", n, path.rsplit("/", 1)[0])
        elif _is_plain(args["folder"]):
            _show(state, "trail", n, path + "/" + args["folder"])
    if not reply.is_error:
        _show(state, "kind", _cwd(state), "dir")


@reveals("ls")
def _ls_shown(state, reply, args):
    if reply.is_error:
        return
    names = reply.value["current_directory_content"]
    if args.get("a"):
        _show_all(state, _cwd(state), names)
    else:
        _show(state, "shown", _cwd(state), names)


@reveals("cat")
def _cat_shown(state, reply, args):
    if not _is_plain(args["file_name"]):
        return
    id = _child(state, _cwd(state), args["file_name"])
    if not reply.is_error:
        _show(state, "kind", id, "file")
        _show(state, "content", id, reply.value["file_content"])
    elif "Is a directory" in reply.text:
        _show(state, "kind", id, "dir")


@reveals("grep", "sort", "tail", "wc", "diff")
def _file_shown(state, reply, args):
    if not reply.is_error:
        for key in ("file_name", "file_name1", "file_name2"):
            if _is_plain(args.get(key)):
                _show(state, "kind", _child(state, _cwd(state), args[key]), "file")


@reveals("du")
def _du_shown(state, reply, args):
    if not reply.is_error:
        number, unit = reply.value["disk_usage"].split()
        if unit in ("bytes", "B"):
            _show(state, "size", _cwd(state), int(float(number)))


@reveals("find")
def _find_shown(state, reply, args):
    if reply.is_error or args.get("path", ".") != "." or args.get("name") is not None:
        return
    ids = {".": _cwd(state)}
    names = {".": []}
    for path in reply.value["matches"]:
        parent, name = path.rsplit("/", 1)
        ids[path] = _child(state, ids[parent], name)
        names[path] = []
        names[parent].append(name)
    for path in ids:
        _show_all(state, ids[path], names[path])
        if names[path]:
            _show(state, "kind", ids[path], "dir")


@reveals("rmdir")
def _rmdir_shown(state, reply, args):
    if _is_plain(args["dir_name"]) and (not reply.is_error or "not empty" in reply.text):
        id = _child(state, _cwd(state), args["dir_name"])
        _show(state, "kind", id, "dir")
        if not reply.is_error:
            _show(state, "hidden", id, [])


@reveals("mv", "cp")
def _moved(state, reply, args):
    source, destination = args["source"], args["destination"]
    if reply.is_error or not _is_plain(source) or not _is_plain(destination):
        return
    d = _cwd(state)
    id = _child(state, d, source)
    if "' copied to '" in reply.text and _knows(state, "kind", id) and _is_dir(state, id):
        return  # a copied directory is not the same directory
    if reply.value["result"].endswith(f"/{source}'"):
        d, destination = _child(state, d, destination), source
    state["links"].reveal((d, destination), {"dir": d, "name": destination, "id": id})


def _spare(state, d, name):
    """An id for a directory that an unanswered mkdir makes."""
    id = f"~{d}/{name}"
    while state["links"].known(id=id):
        id = "~" + id
    return id


@reveals("mkdir")
def _made(state, reply, args):
    name = args["dir_name"]
    if reply.is_error or not _is_plain(name):
        return
    d = _cwd(state)
    if not state["links"].knows((d, name)):
        id = _spare(state, d, name)
        state["links"].reveal((d, name), {"dir": d, "name": name, "id": id})
        _show(state, "kind", id, "dir")
        _show_all(state, id, [])


def _listed(state, d, name):
    """Whether the name is in the directory, or None if that is not known."""
    return _has(state, d, name) if _knows(state, _part(name), d) else None


def _lose_listing(state, d, name):
    state[_part(name)].forget(d)
    state["order"].forget(d)


def _lose_entry(state, d, name):
    _lose_listing(state, d, name)
    state["links"].forget((d, name))


@touches("cd")
def _cd_lost(state, args):
    state["trail"].forget(_step(state) + 1)


@touches("touch", "mkdir")
def _create_lost(state, args):
    d, name = _cwd(state), args.get("file_name", args.get("dir_name"))
    if not _listed(state, d, name):
        _lose_entry(state, d, name)
        for table in ("kind", "shown", "hidden", "order", "size"):
            state[table].forget(_spare(state, d, name))


@touches("echo")
def _echo_lost(state, args):
    if args.get("file_name") is not None:
        state["links"].forget((_cwd(state), args["file_name"]))
        _grow(state, _chain(state), None)


@touches("rm", "rmdir")
def _remove_lost(state, args):
    d, name = _cwd(state), args.get("file_name", args.get("dir_name"))
    if _listed(state, d, name) is not False or not _is_plain(name):
        _lose_listing(state, d, name)
        _grow(state, _chain(state), None)


@touches("mv", "cp")
def _move_lost(state, args):
    d, source, destination = _cwd(state), args["source"], args["destination"]
    if "/" in destination or _listed(state, d, source) is False:
        return
    to = _child(state, d, destination)
    _lose_listing(state, d, source)
    _lose_entry(state, to, source)
    if not (_listed(state, d, destination) or _knows(state, "kind", to)):
        _lose_entry(state, d, destination)
    _grow(state, _chain(state) + [to], None)
