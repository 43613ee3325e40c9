"""`ls`. No snapshot gives times, owners or the sizes of folders, so a long listing makes them up."""

import math
import posixpath
import re
import stat
from collections.abc import Sequence
from datetime import timedelta

from nextstate.domains.shell.bash.attempt import Doubt, NotFollowed
from nextstate.domains.shell.bash.disk import EXECUTABLE_MODE, FILE_MODE, FOLDER_MODE, Known
from nextstate.domains.shell.conditions import PAGE, human_size
from nextstate.domains.shell.files import File, Folder, Link
from nextstate.domains.shell.tools.base import ToolRun, size_of

_NEEDS_NO_QUOTES = re.compile(r"[\w./@+,%:-]+", re.A)
_NARROWEST_COLUMN = 3

_Entries = Sequence[tuple[str, Known]]


def ls(run: ToolRun) -> None:
    words = [word for word in run.call.arguments if word not in ("--color=never", "--color=auto")]
    options, names = run.parse("1AadFhlpRr", {"all": "a", "almost-all": "A", "recursive": "R"}, words)
    if {"a", "A"} <= options.keys():
        raise NotFollowed
    files, folders = [], []
    for name in names or ["."]:
        node = run.existing(name, "cannot access '{}'", status=2, follows_link=False)
        if isinstance(node, Link) and not options.keys() & set("dFl") and isinstance(run.node(name), Folder):
            node = run.node(name)
        if isinstance(node, Folder) and "d" not in options:
            folders.append(name)
        elif node:
            files.append((name, node))
    _print_entries(run, options, sorted(files, key=lambda entry: entry[0]), has_folders_too=bool(folders))
    for name in sorted(folders, reverse="r" in options):
        _print_folder(run, options, name, has_heading=len(names) > 1 or "R" in options)


def _print_folder(run: ToolRun, options: dict[str, str], name: str, *, has_heading: bool) -> None:
    folder = run.node(name)
    if "l" in options and isinstance(folder, Folder) and not folder.is_complete:
        raise NotFollowed
    children: dict[str, Known] = {**run.disk.children(run.path(name))}
    if not options.keys() & set("aA"):
        children = {child: node for child, node in children.items() if not child.startswith(".")}
    subfolders = [child for child, node in children.items() if isinstance(node, Folder)]
    if "a" in options:
        children |= {".": folder, "..": Folder({"": folder})}
    if has_heading:
        _width_of_terminal(run, [name], needs_columns=False)
        run.print(("\n" if any(piece.output for piece in run.printed) else "") + f"{name}:\n")
    if "l" in options:
        pages = [math.ceil(size_of(node) / PAGE) for node in children.values() if isinstance(node, File)]
        total = PAGE * (sum(pages) + sum(isinstance(node, Folder) for node in children.values()))
        total += PAGE * run.attempt.assumes(Doubt.DETAILS)
        run.print(f"total {human_size(total) if 'h' in options else total // 1024}\n")
    _print_entries(run, options, sorted(children.items(), key=lambda entry: entry[0]))
    if "R" in options:
        for child in sorted(subfolders, reverse="r" in options):
            _print_folder(run, options, posixpath.join(name, child), has_heading=True)


def _width_of_terminal(run: ToolRun, names: list[str], *, needs_columns: bool) -> int | None:
    """Returns None if the names are printed one to a line. On a terminal, ls also quotes odd names."""
    columns, is_plain = run.attempt.setting.columns, all(map(_NEEDS_NO_QUOTES.fullmatch, names))
    if columns is None or run.placement.is_shown is False or (is_plain and not needs_columns):
        return None
    if run.placement.is_shown is None or not is_plain:
        raise NotFollowed
    return columns


def _print_entries(run: ToolRun, options: dict[str, str], entries: _Entries, *, has_folders_too: bool = False) -> None:
    entries = entries[::-1] if "r" in options else entries
    needs_columns = len(entries) > 1 and not options.keys() & set("l1")
    width = _width_of_terminal(run, [name for name, _ in entries], needs_columns=needs_columns)
    names = [name + _indicator(run, options, node) for name, node in entries]
    if "l" in options and entries:
        # The folders among the operands count towards the widths of the columns.
        nodes = [node for _, node in entries] + ([Folder()] if has_folders_too else [])
        details = _details(run, nodes, is_human="h" in options)
        names = [f"{detail} {name}" for detail, name in zip(details, names, strict=False)]
    rows = _in_columns(names, width) if width else names
    run.print("".join(f"{row}\n" for row in rows))


def _indicator(run: ToolRun, options: dict[str, str], node: Known) -> str:
    if isinstance(node, Link) and "l" in options:
        if "F" in options:
            raise NotFollowed
        return f" -> {node.target}"
    if isinstance(node, Folder):
        return "/" if options.keys() & set("Fp") else ""
    if "F" not in options:
        return ""
    return "@" if isinstance(node, Link) else "*" if _mode(run, node) & 0o111 else ""


def _mode(run: ToolRun, node: Known) -> int:
    if isinstance(node, Folder):
        return stat.S_IFDIR | (node.mode or (0o775 if run.attempt.assumes(Doubt.DETAILS) else FOLDER_MODE))
    if isinstance(node, File):
        return stat.S_IFREG | (node.mode or (EXECUTABLE_MODE if run.attempt.assumes(Doubt.DETAILS) else FILE_MODE))
    return stat.S_IFLNK | 0o777


def _details(run: ToolRun, nodes: list[Known], *, is_human: bool) -> list[str]:
    """Returns all that comes before each name in a long listing."""
    machine, is_unusual = run.attempt.machine, run.attempt.assumes(Doubt.DETAILS)
    if machine.conditions.modes:
        run.attempt.hit_condition = True
        raise NotFollowed
    owner = "nobody" if is_unusual else machine.user or "root"
    time = machine.clock - timedelta(days=40 * is_unusual, minutes=61 * is_unusual)
    links, sizes = [], []
    for node in nodes:
        if isinstance(node, Folder):
            count, size = 2 + sum(isinstance(child, Folder) for child in node.children.values()), PAGE
            count, size = (count + 1, 60) if is_unusual else (count, size)
        else:
            count, size = 1, size_of(node) if isinstance(node, File) else len(getattr(node, "target", ""))
        links.append(str(count))
        sizes.append(human_size(size) if is_human else str(size))
    links_width, size_width = max(map(len, links)), max(map(len, sizes))
    return [
        f"{stat.filemode(_mode(run, node))} {count:>{links_width}} {owner} {owner} {size:>{size_width}} "
        f"{time:%b} {time.day:2} {time:%H:%M}"
        for node, count, size in zip(nodes, links, sizes, strict=True)
    ]


def _in_columns(names: list[str], width: int) -> list[str]:
    """Returns the rows for the most columns that fit, each filled downwards."""
    for count in range(min(len(names), width // _NARROWEST_COLUMN), 1, -1):
        height = math.ceil(len(names) / count)
        longest = [max(map(len, names[at * height : (at + 1) * height]), default=0) for at in range(count)]
        widths = [max(_NARROWEST_COLUMN, length + 2) for length in longest[:-1]] + [max(_NARROWEST_COLUMN, longest[-1])]
        if sum(widths) < width:
            return ["".join(map(str.ljust, names[row::height], widths)).rstrip() for row in range(height)]
    return names
