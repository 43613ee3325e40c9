"""Learns from the paths in recordings which folder an episode starts in."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nextstate.core.types import Trajectory
from nextstate.domains.shell.coding.calls import classify
from nextstate.domains.shell.files import File, Folder, is_within

WORKING_DIRECTORY = re.compile(r"Working directory: (/\S*)")
_ABSOLUTE = re.compile(r"(?<![\w./:~<-])(?:/[\w.+@-]+)+")
_RELATIVE_FILE = re.compile(r"(?<![\w./~-])(?:\./)?((?:[\w+@-][\w.+@-]*/)*[\w+@-]+\.\w+)")
_CHANGE_OF_FOLDER = re.compile(r"\bcd +[\"']?([^\s;&|\"']+)")
_SYSTEM_FOLDERS = re.compile(r"/(tmp|usr|etc|opt|dev|proc|var|bin|lib)(/|$)|.*/site-packages")


def learn_root(trajectories: Sequence[Trajectory], files: Folder | None) -> str | None:
    """Returns the folder that most runs point to, or None if none does."""
    roots = [root for trajectory in trajectories if (root := _shown_root(trajectory, files))]
    if roots:
        return Counter(roots).most_common(1)[0][0]
    folders = [folder for trajectory in trajectories if (folder := _folder_of_all_paths(trajectory))]
    return max(sorted(set(folders)), key=lambda root: sum(is_within(other, root) for other in folders), default=None)


def _shown_root(trajectory: Trajectory, files: Folder | None) -> str | None:
    if found := WORKING_DIRECTORY.match(trajectory.initial_state):
        return found[1]
    roots = Counter(root for root in _roots_in(trajectory, files) if root and not _SYSTEM_FOLDERS.match(root))
    return roots.most_common(1)[0][0] if roots else None


def _roots_in(trajectory: Trajectory, files: Folder | None) -> Iterator[str]:
    """Yields what stands before a known relative path: one of the repository, or one that a command has named."""
    has_moved = False
    names: set[str] = set()
    for turn in trajectory.turns:
        call = classify(turn.action)
        command = call.text if call.kind == "shell" else ""
        for path in _ABSOLUTE.findall(f"{call.path} {command}") if files else ():
            splits = [(path[:at], path[at:]) for at, letter in enumerate(path) if letter == "/"]
            yield next((root for root, rest in splits if files and isinstance(files.get(rest), File)), "")
        has_moved = has_moved or bool(call.folder or _CHANGE_OF_FOLDER.search(command))
        if command and not has_moved and not re.search("find|grep|search", command):
            names.update(_RELATIVE_FILE.findall(command.partition("\n")[0]))
            paths = _ABSOLUTE.findall(turn.observation.text[:5000])
            if command.split()[:1] == ["pwd"]:
                yield from paths[:1]
            yield from sorted({path.removesuffix(f"/{name}") for path in paths for name in names} - set(paths))


def _folder_of_all_paths(trajectory: Trajectory) -> str | None:
    folders = []
    for turn in trajectory.turns:
        call = classify(turn.action)
        if call.kind == "shell":
            folders += [call.folder, *_CHANGE_OF_FOLDER.findall(call.text)]
        else:
            folders.append(posixpath.dirname(call.path) if "." in posixpath.basename(call.path) else call.path)
    folders = [folder for folder in folders if _ABSOLUTE.match(folder) and not _SYSTEM_FOLDERS.match(folder)]
    if not folders:
        return None
    top, _ = Counter(folder.split("/")[1] for folder in folders).most_common(1)[0]
    return posixpath.commonpath([folder for folder in folders if is_within(folder, f"/{top}")])
