"""The file tools that list a folder, or search for names or for text."""

import posixpath
import re
from collections.abc import Iterator

import re2

from nextstate.domains.shell.bash.attempt import Doubt
from nextstate.domains.shell.coding.operations import FileCall, counted, lines_of
from nextstate.domains.shell.coding.wordings import Outcome
from nextstate.domains.shell.files import File, Folder, Link

_MOST_RESULTS = 100
_LONGEST_MATCH = 500
_GREP_ARGUMENTS = frozenset("pattern path glob output_mode -i -n".split())
_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")", ",": "|"}


def _walk(use: FileCall, folder: str, depth: int = -1, *, hides: bool) -> Iterator[tuple[str, File | Link | Folder]]:
    for name, node in use.disk.children(folder).items():
        if name != ".git" and not (hides and name.startswith(".")):
            yield posixpath.join(folder, name), node
            if isinstance(node, Folder) and depth != 1:
                yield from _walk(use, posixpath.join(folder, name), depth - 1, hides=hides)


def _in_some_order(use: FileCall, paths: list[str]) -> list[str]:
    return paths[::-1] if len(paths) > 1 and use.attempt.assumes(Doubt.ORDER) else paths


def view_folder(use: FileCall) -> Outcome | None:
    if use.call.first is not None or use.call.path != use.path:
        return None
    nodes = {use.path: use.disk.node(use.path), **dict(_walk(use, use.path, 2, hides=True))}
    paths = sorted(nodes)
    is_same_in_any_locale = paths == sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path).casefold())
    if use.editor.style != "openhands" or not is_same_in_any_locale:
        paths = _in_some_order(use, paths)
    marked = "\n".join(f"{path}/" if isinstance(nodes[path], Folder) else path for path in paths)
    hidden = sum(name.startswith(".") for name in use.disk.children(use.path))
    if len(marked) > use.editor.longest or any(isinstance(node, Link) for node in nodes.values()):
        return None
    values = {"paths": "\n".join(paths), "marked_paths": marked, "count": hidden}
    return Outcome("folder_with_hidden" if hidden else "folder", values)


def list_tree(use: FileCall) -> Outcome | None:
    """The tree starts at the working directory, and leads down to the folder that was asked for."""
    top = use.attempt.machine.locate(".")
    if not f"{use.path}/".startswith(f"{top}/"):
        return None
    names = use.path.removeprefix(top).split("/")[1:]
    rows = [f"{'  ' * depth}- {name}/" for depth, name in enumerate([top, *names])]
    for path, node in _walk(use, use.path, hides=True):
        if "__pycache__" not in path:
            indent = "  " * path.removeprefix(top).count("/")
            rows.append(f"{indent}- {posixpath.basename(path)}{'/' if isinstance(node, Folder) else ''}")
    tree = "\n".join(rows) + "\n"
    return Outcome("tree", {"tree": tree}) if len(tree) <= use.editor.longest else None


def search(use: FileCall) -> Outcome | None:
    arguments = use.call.arguments
    is_glob = use.call.text == "glob"
    glob = str(arguments["pattern"] if is_glob else arguments.get("glob") or "**")
    is_unusual = re.search(r"[\[!\\ ]|^[./~]", glob) or ("," in glob and "{" not in glob) or "~" in use.call.path
    if is_unusual or glob.count("{") != glob.count("}") or arguments.keys() - _GREP_ARGUMENTS:
        return None
    node = use.disk.node(use.path)
    if isinstance(node, File) and not is_glob:
        return _grep(use, [use.path])
    if not isinstance(node, Folder):
        return None
    # Harnesses differ on whether a glob without a slash matches in the folders below.
    is_anchored = "/" in glob or (is_glob and use.may_differ("glob"))
    parts = re.findall(r"\*\*/?|.", glob if is_anchored else f"**/{glob}")
    expression = "".join(_GLOB_PARTS.get(part, re.escape(part)) for part in parts)
    try:
        names = re.compile(re.escape(use.path.rstrip("/")) + "/" + expression)
    except re.error:
        return None
    hides = use.may_differ("hidden files")
    paths = [
        path for path, node in _walk(use, use.path, hides=hides) if isinstance(node, File) and names.fullmatch(path)
    ]
    return _listed(use, "files", paths) if is_glob else _grep(use, paths)


def _listed(use: FileCall, name: str, paths: list[str]) -> Outcome | None:
    if len(paths) >= _MOST_RESULTS:
        return None
    paths = _in_some_order(use, paths)
    values = {"paths": "\n".join(paths), "relative_paths": "\n".join(_relative(use, path) for path in paths)}
    return Outcome(name, {**values, **counted(len(paths))}) if paths else Outcome("no_files")


def _relative(use: FileCall, path: str) -> str:
    return path.removeprefix(use.attempt.machine.locate(".") + "/")


def _grep(use: FileCall, paths: list[str]) -> Outcome | None:
    arguments = use.call.arguments
    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not arguments.get("-i")
    try:
        pattern = re2.compile(f"(?m){arguments['pattern']}", options)
    except re2.error:
        return None
    if use.editor.style != "claude-code" or re.search(r"\\n|(?<!\\)\{(?!\d)", arguments["pattern"]):
        return None
    found: dict[str, list[tuple[int, str]]] = {}
    for path in paths:
        node = use.disk.node(path)
        text = "" if isinstance(node, File) and node.binary_size is not None else use.text_at(path)
        if pattern.search(text):
            found[path] = [(number, line) for number, line in enumerate(lines_of(text), 1) if pattern.search(line)]
    matching = [path for path, lines in found.items() if lines]
    mode = arguments.get("output_mode", "files_with_matches")
    if mode == "files_with_matches":
        return _listed(use, "matching_files", matching)
    if mode != "content":
        return None
    # Lines are numbered by default only in later versions.
    is_numbered = arguments["-n"] if "-n" in arguments else use.may_differ("numbers")
    rows = []
    for path in _in_some_order(use, matching):
        prefix = "" if path == use.path else f"{path}:"
        rows += [prefix + (f"{number}:{line}" if is_numbered else line) for number, line in found[path]]
    if len(rows) >= _MOST_RESULTS or any(len(row) > _LONGEST_MATCH or "\r" in row for row in rows):
        return None
    values = {"matches": "\n".join(rows), "relative_matches": "\n".join(_relative(use, row) for row in rows)}
    return Outcome("matching_lines", values) if rows else Outcome("no_lines")
