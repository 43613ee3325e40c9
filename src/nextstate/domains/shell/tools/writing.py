"""The tools that make, move and remove files. Their errors are worded as GNU coreutils words them."""

import contextlib
import errno
import posixpath
import re
import stat
from collections.abc import Iterator

from nextstate.domains.shell.bash.attempt import Doubt, NotFollowed, Waits
from nextstate.domains.shell.bash.disk import FILE_MODE, FOLDER_MODE, Known
from nextstate.domains.shell.conditions import READ_ONLY
from nextstate.domains.shell.files import ABSENT, File, Folder, Link, is_within
from nextstate.domains.shell.tools.base import PLAIN_NAME, ToolRun

_UMASK = 0o022
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_PERMISSIONS = {"r": 0o444, "w": 0o222, "x": 0o111}


@contextlib.contextmanager
def _reporting(run: ToolRun, message: str, *names: str) -> Iterator[None]:
    """Prints the tool's error if what is done within fails."""
    try:
        yield
    except OSError as error:
        run.fail(message, *names, reason=error.strerror)


def _operands(names: list[str], least: int = 1) -> list[str]:
    if len(names) < least:
        raise NotFollowed
    return names


def _file_path(run: ToolRun, name: str) -> str:
    if name.endswith("/") and run.node(name) is ABSENT:
        raise NotFollowed
    return run.path(name)


def _is_protected(run: ToolRun, name: str) -> bool:
    """Whether a tool on a terminal asks before it removes or replaces this file."""
    node, machine = run.node(name, follows_link=False), run.attempt.machine
    if not run.attempt.setting.may_ask or run.call.input is not None or not isinstance(node, File | Folder):
        return False
    if machine.conditions.is_locked(run.path(name)):
        run.attempt.hit_condition = True
        return True
    return machine.user != "root" and node.mode is not None and not node.mode & 0o200


def _ask(run: ToolRun, name: str, question: str) -> None:
    """The whole line is run again after a yes, so the question must be the only one."""
    operands = [word for word in run.call.arguments if not word.startswith("-")]
    if len(operands) > (1 if run.call.name == "rm" else 2) or not PLAIN_NAME.fullmatch(name):
        raise NotFollowed
    raise Waits(f"{run.call.name}: {question}? ")


def touch(run: ToolRun) -> None:
    for name in _operands(run.parse("")[1]):
        path = _file_path(run, name)
        with _reporting(run, "cannot touch '{}'", name):
            if run.node(name) is ABSENT:
                if run.attempt.machine.conditions.is_read_only(path):
                    run.attempt.dismiss(Doubt.IS_FOLDER, path)  # It fails either way, and a file is what is meant.
                run.disk.write(path, b"")
            elif run.attempt.machine.conditions.is_read_only(path) or not run.attempt.machine.is_own(path):
                # Otherwise the owner may set the time, even without write permission.
                if isinstance(run.node(name), Folder):
                    raise NotFollowed
                run.disk.check_can_change(path)


def tee(run: ToolRun) -> None:
    options, names = run.parse("a")
    text = run.input()
    # A real tee empties or makes its files while the commands before it still read.
    folders = [posixpath.dirname(run.path(name)) for name in names if run.disk.files.get(run.path(name)) is ABSENT]
    if not run.disk.read_too_early.isdisjoint([*map(run.path, names), *folders]):
        raise NotFollowed
    for name in names:
        (run.disk.append if options else run.disk.write)(_file_path(run, name), text.encode())
    run.print(text)


def mkdir(run: ToolRun) -> None:
    options, names = run.parse("pv", {"parents": "p"})
    for name in _operands(names):
        # If the whole path is in doubt, that must be asked before any folder above it is made.
        run.node(name)
        steps = [name[: slash.start()] for slash in re.finditer(r"(?<=[^/])/+(?=[^/])", name)] if "p" in options else []
        for step in [*steps, name]:
            node = run.node(step)
            if "p" in options and isinstance(node, Folder):
                continue
            if step != name and node is not ABSENT:
                raise NotFollowed
            try:
                run.disk.make_folder(run.path(step), parents=False)
            except OSError as error:
                run.fail("cannot create directory \u2018{}\u2019", step, reason=error.strerror)
                break
            if "v" in options:
                run.print(f"mkdir: created directory '{step}'\n")


def rmdir(run: ToolRun) -> None:
    for name in _operands(run.parse("")[1]):
        node = run.existing(name, "failed to remove '{}'", follows_link=False)
        if isinstance(node, Folder):
            _refuse_if_in_use(run, name)
            with _reporting(run, "failed to remove '{}'", name):
                run.disk.remove(run.path(name), recursive=False)
        elif node:
            run.fail("failed to remove '{}'", name, reason="Not a directory")


def _refuse_if_in_use(run: ToolRun, name: str) -> None:
    if is_within(run.call.cwd, run.path(name)) or posixpath.basename(name.rstrip("/")) in (".", ".."):
        raise NotFollowed


def rm(run: ToolRun) -> None:
    options, names = run.parse("frR", {"force": "f", "recursive": "r"})
    for name in _operands(names, 0 if "f" in options else 1):
        if "f" in options and run.node(name, follows_link=False) is ABSENT:
            continue
        node = run.existing(name, "cannot remove '{}'", follows_link=False)
        if isinstance(node, Folder) and not options.keys() & set("rR"):
            run.fail("cannot remove '{}'", name, reason="Is a directory")
        elif node:
            _remove(run, name, node, may_ask="f" not in options)


def _remove(run: ToolRun, name: str, node: Known, *, may_ask: bool) -> None:
    if isinstance(node, Folder):
        _refuse_if_in_use(run, name)
        modes = [inner.mode for _, inner in [("", node), *node.walk()] if not isinstance(inner, Link)]
        has_protected = any(mode is not None and not mode & 0o200 for mode in modes)
        if has_protected or (may_ask and _is_protected(run, name)):
            raise NotFollowed
    elif may_ask and _is_protected(run, name):
        kind = "regular empty file" if isinstance(node, File) and node.size == 0 else "regular file"
        _ask(run, name, f"remove write-protected {kind} '{name}'")
    with _reporting(run, "cannot remove '{}'", name):
        run.disk.remove(run.path(name), recursive=True)


def _pairs(run: ToolRun, names: list[str], *, follows_link: bool) -> Iterator[tuple[str, Known, str]]:
    """Yields each source that exists, with what it is and the name that it is to have."""
    *sources, destination = _operands(names, 2)
    is_into_folder = isinstance(run.node(destination), Folder)
    if not is_into_folder and len(sources) > 1:
        raise NotFollowed
    for source in sources:
        node = run.existing(source, "cannot stat '{}'", follows_link=follows_link)
        target = posixpath.join(destination, posixpath.basename(source.rstrip("/"))) if is_into_folder else destination
        if node is None:
            continue
        paths = [run.disk.files.resolve(run.path(name)) for name in (source, target)]
        if run.path(source) == run.path(target) and (isinstance(node, File) or run.call.name == "mv"):
            run.fail("'{}' and '{}' are the same file", source, target)
        elif is_within(paths[1], paths[0]) or (target.endswith("/") and not isinstance(node, Folder)):
            raise NotFollowed
        else:
            yield source, node, target


def cp(run: ToolRun) -> None:
    options, names = run.parse("afprR", {"recursive": "r"})
    is_recursive = bool(options.keys() & set("arR"))
    for source, node, target in _pairs(run, names, follows_link=not is_recursive):
        if isinstance(node, Folder) and not is_recursive:
            run.fail("-r not specified; omitting directory '{}'", source)
        elif isinstance(node, File) and not options:
            _copy_file(run, source, target)
        elif options.keys() & set("ap") and run.node(target) is not ABSENT:
            raise NotFollowed
        else:
            _copy_tree(run, run.path(source), node, run.path(target))


def _copy_file(run: ToolRun, source: str, target: str) -> None:
    if isinstance(run.node(target, follows_link=False), Folder | Link):
        raise NotFollowed
    try:
        run.disk.copy(run.path(source), run.path(target))
    except OSError as error:
        if error.errno == errno.ENOTDIR:
            raise NotFollowed from None
        if error.errno == errno.ENOSPC:
            run.fail("error copying '{}' to '{}'", source, target, reason=error.strerror)
        else:
            run.fail("cannot create regular file '{}'", target, reason=error.strerror)


def _copy_tree(run: ToolRun, source: str, node: Known, target: str) -> None:
    if isinstance(node, Link):
        run.disk.make_link(node.target, target)
    elif isinstance(node, File):
        run.disk.copy(source, target)
    else:
        children = run.disk.children(source)
        if not isinstance(run.disk.node(target), Folder):
            run.disk.make_folder(target, parents=False)
        for name, child in children.items():
            _copy_tree(run, f"{source}/{name}", child, f"{target}/{name}")


def mv(run: ToolRun) -> None:
    options, names = run.parse("f")
    for source, node, target in _pairs(run, names, follows_link=False):
        conditions, old = run.attempt.machine.conditions, run.node(target, follows_link=False)
        paths = run.path(source), run.path(target)
        if conditions.disk_at(paths[0]) != conditions.disk_at(paths[1]):
            run.attempt.hit_condition = True
            raise NotFollowed
        if isinstance(node, Folder):
            _refuse_if_in_use(run, source)
        is_through_file = isinstance(run.disk.files.get(posixpath.dirname(paths[1])), File)
        if is_through_file or (old is not ABSENT and (isinstance(old, Folder) or isinstance(node, Folder))):
            raise NotFollowed
        is_read_only = conditions.is_read_only(paths[1]) and run.attempt.setting.may_ask
        if isinstance(old, File) and not options and (is_read_only or _is_protected(run, target)):
            run.attempt.hit_condition = run.attempt.hit_condition or is_read_only
            mode = (old.mode or FILE_MODE) & (0o555 if conditions.is_locked(paths[1]) else 0o777)
            _ask(run, target, f"replace '{target}', overriding mode {mode:04o} ({stat.filemode(mode)[1:]})")
        if conditions.is_read_only(paths[0]) != conditions.is_read_only(paths[1]):
            _move_between_mounts(run, source, node, target)
        else:
            with _reporting(run, "cannot move '{}' to '{}'", source, target):
                run.disk.rename(*paths)


def _move_between_mounts(run: ToolRun, source: str, node: Known, target: str) -> None:
    """`mv` copies and then removes. One of the two mounts is read-only, so one of those steps fails."""
    run.attempt.hit_condition = True
    if not isinstance(node, File):
        raise NotFollowed
    if run.attempt.machine.conditions.is_read_only(run.path(source)):
        run.disk.copy(run.path(source), run.path(target))
        run.fail("cannot remove '{}'", source, reason=READ_ONLY)
    elif not isinstance(run.node(posixpath.dirname(target) or "."), Folder):
        raise NotFollowed
    else:
        run.fail("inter-device move failed: '{}' to '{}'; unable to remove target", source, target, reason=READ_ONLY)


def ln(run: ToolRun) -> None:
    """Only symbolic links are followed."""
    options, names = run.parse("fs")
    if "s" not in options or len(names) != 2 or not names[0]:
        raise NotFollowed
    target, name = names
    if isinstance(run.node(name), Folder):
        name = posixpath.join(name, posixpath.basename(target.rstrip("/")))
    path = _file_path(run, name)
    old = run.node(name, follows_link=False)
    if isinstance(old, Folder) or path in (run.call.path(target), posixpath.join(posixpath.dirname(path), target)):
        raise NotFollowed
    if "f" in options and old is not ABSENT:
        run.disk.remove(path, recursive=False)
    with _reporting(run, "failed to create symbolic link '{}'", name):
        run.disk.make_link(target, path)


def chmod(run: ToolRun) -> None:
    words = [word for word in run.call.arguments if word != "-R"]
    change, *names = _operands(words, 2)
    if any(name.startswith("-") for name in names):
        raise NotFollowed
    for name in names:
        if isinstance(run.node(name, follows_link=False), Link) and run.node(name) is ABSENT:
            raise NotFollowed
        node = run.existing(name, "cannot access '{}'")
        if isinstance(node, Folder) and "-R" in run.call.arguments:
            _change_modes_within(run, change, run.path(name))
        if isinstance(node, File | Folder):
            with _reporting(run, "changing permissions of '{}'", name):
                _change_mode(run, change, run.path(name), node)


def _change_modes_within(run: ToolRun, change: str, folder: str) -> None:
    for name, node in run.disk.children(folder).items():
        if isinstance(node, Folder):
            _change_modes_within(run, change, f"{folder}/{name}")
        if not isinstance(node, Link):
            _change_mode(run, change, f"{folder}/{name}", node)


def _change_mode(run: ToolRun, change: str, path: str, node: File | Folder) -> None:
    is_folder = isinstance(node, Folder)
    mode = node.mode or (FOLDER_MODE if is_folder else FILE_MODE)
    if run.attempt.machine.conditions.is_locked(path):
        mode &= ~0o222
    if re.fullmatch(r"0?[0-7]{3}", change):
        mode = int(change, 8)
    else:
        for clause in change.split(","):
            mode = _with_clause(mode, clause)
    # The disk does not refuse to read a file or to enter a folder.
    needed = 0o500 if is_folder else 0o400
    if mode & needed != needed:
        raise NotFollowed
    run.disk.set_mode(path, mode)


def _with_clause(mode: int, clause: str) -> int:
    if not (parts := re.fullmatch(r"([ugoa]*)([+=-])([rwx]+)", clause)):
        raise NotFollowed
    who = sum(_WHO[letter] for letter in set(parts[1].replace("a", "ugo")))
    bits = sum(_PERMISSIONS[letter] for letter in set(parts[3])) & (who or ~_UMASK)
    if parts[2] == "-":
        # chmod warns where the umask keeps a permission from being taken away.
        if not who and "w" in parts[3] and mode & _UMASK:
            raise NotFollowed
        return mode & ~bits
    return (mode & ~(who or 0o777) if parts[2] == "=" else mode) | bits
