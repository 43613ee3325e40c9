"""Two things that a real folder may hold, and that no snapshot of a repository lists: caches, and the inside of `.git`.

An attempt usually does without them. Another attempt has typical ones, to find out whether the reply depends on them.
"""

import posixpath

from nextstate.domains.shell.bash.attempt import Attempt, Doubt, Question
from nextstate.domains.shell.files import File, Folder, Link, is_within

_SEARCHES = ("find", "grep", "egrep", "fgrep", "rg")
_BINARY = File(binary_size=1024)
_EMPTY = File(b"")
_PYTEST_CACHE = Folder({".gitignore": _EMPTY, "CACHEDIR.TAG": _EMPTY, "README.md": _EMPTY, "v": Folder()})
_GIT_FOLDER = Folder(
    {
        "HEAD": _EMPTY,
        "config": _EMPTY,
        "description": _EMPTY,
        "hooks": Folder({"pre-commit.sample": _EMPTY, "update.sample": _EMPTY}),
        "index": _EMPTY,
        "info": Folder({"exclude": _EMPTY}),
        "logs": Folder({"HEAD": _EMPTY}),
        "objects": Folder({"pack": Folder({"pack.idx": _EMPTY, "pack.pack": _EMPTY})}),
        "packed-refs": _EMPTY,
        "refs": Folder({"heads": Folder({"main": _EMPTY}), "tags": Folder()}),
    }
)


def listed_with_extras(attempt: Attempt, path: str, folder: Folder) -> dict[str, File | Link | Folder] | None:
    """Returns what this attempt finds in a folder, or None if that is not known."""
    if path.endswith("/.git") and not folder.is_complete and _is_searching(attempt, path):
        return _GIT_FOLDER.existing() if attempt.assumes(Doubt.GIT_FOLDER) else {}
    if not folder.is_complete:
        return None
    caches = _caches_in(attempt, path, folder)
    if caches and attempt.assumes(Doubt.CACHES):
        return Folder({**caches, **folder.children}).existing()
    return folder.existing()


def unlisted_node(attempt: Attempt, path: str) -> File | Link | Folder | None:
    """Returns what is at a path within one of the folders that this attempt has assumed, if it is in one."""
    if not attempt.assumed:
        return None
    node = None
    above, mark, below = path.partition("/.git/")
    if mark and Question(Doubt.GIT_FOLDER) in attempt.assumed:
        node = _GIT_FOLDER.get(below)
    elif Question(Doubt.CACHES) in attempt.assumed:
        for name in ("__pycache__", ".pytest_cache"):
            above, mark, below = path.partition(f"/{name}")
            if mark and isinstance(folder := attempt.machine.files.get(above), Folder):
                node = Folder(_caches_in(attempt, above, folder)).get(name + below)
    return node if isinstance(node, File | Link | Folder) else None


def _is_searching(attempt: Attempt, git_folder: str) -> bool:
    """Whether the running tool has only come upon this folder, in a search that started above it."""
    tool = attempt.tool
    if tool is None or tool.name not in _SEARCHES:
        return False
    starts = tool.arguments if tool.name != "find" else tool.arguments[:1]
    return not any(is_within(tool.path(word), git_folder) for word in starts if not word.startswith("-"))


def _caches_in(attempt: Attempt, path: str, folder: Folder) -> dict[str, Folder]:
    machine = attempt.machine
    if not machine.may_have_caches:
        return {}
    caches = {".pytest_cache": _PYTEST_CACHE} if path == machine.root else {}
    modules = [posixpath.splitext(name)[0] for name in folder.children if name.endswith(".py")]
    if modules:
        caches["__pycache__"] = Folder({f"{module}.cpython-3.pyc": _BINARY for module in modules})
    return {name: cache for name, cache in caches.items() if name not in folder.children}
