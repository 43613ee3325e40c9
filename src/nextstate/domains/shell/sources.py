"""Reads a folder, or a commit of a git repository, into a state. `repository` describes what the state holds."""

import itertools
import os
import re
import stat
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.domains.shell.git.ignore import IgnoreRules

if TYPE_CHECKING:
    from nextstate.domains.shell.git.reading import GitFolder, Stored

LARGEST_FILE = 5_000_000
MOST_FILES = 50_000
MOST_BYTES = 300_000_000
UNKNOWN_FOLDER = {"unknown": True}
_CREDENTIALS = re.compile(
    r"\.env(\.(?!example|sample|template).+)?|\.(envrc|netrc|npmrc|pgpass|pypirc|git-credentials|aws|gnupg|ssh)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|.+\.(env|key|pem)"
)

Entries = Iterator[tuple[str, Json]]


class Source(NamedTuple):
    """What `PATH` or `PATH@COMMIT` names."""

    folder: Path
    revision: str | None = None

    @classmethod
    def of(cls, path: Path) -> Self:
        if path.is_dir():
            is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir() and (path / "refs").is_dir()
            return cls(path, "HEAD" if is_bare else None)
        text = str(path)
        for at in reversed(range(1, len(text) - 1)):
            if text[at] == "@" and Path(text[:at]).is_dir():
                return cls(Path(text[:at]), text[at + 1 :])
        problem = "is not a folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give a folder of files, or a git repository and a commit as PATH@COMMIT.")

    def open(self) -> "GitFolder":
        from nextstate.domains.shell.git.reading import GitFolder

        return GitFolder(self.folder, self.revision)

    def committed(self, git: "GitFolder") -> dict[str, "Stored"]:
        entries = dict(itertools.islice(git.committed(), MOST_FILES + 1))
        self.check_size(len(entries), 0)
        return entries

    def check_size(self, files: int, size: int) -> None:
        if files > MOST_FILES or size > MOST_BYTES:
            raise InputError(
                f"{self.folder} has more than {MOST_FILES:,} files or {MOST_BYTES // 10**6} MB. "
                "Give a smaller folder, or list what does not matter in its .gitignore."
            )


def read_repository(paths: Sequence[Path]) -> dict[str, Json]:
    """Returns the state that has the files of these sources. Later ones are laid over earlier ones."""
    states = [_read(Source.of(path)) for path in paths]
    if not states:
        return {}
    state, *others = states
    for other in others:
        if state.get("git"):
            before = {name: state["files"].get(name, False) for name in other["files"] if not name.endswith("/")}
            changed = {name: entry for name, entry in before.items() if entry != other["files"][name]}
            state["git"]["index"] = changed | state["git"].get("index", {})
        elif ".git/" in other["files"]:
            state["git"] = None
        state["files"] |= other["files"]
    return state


def _read(source: Source) -> dict[str, Json]:
    if source.revision is None and not (source.folder / ".git").exists():
        return {"files": _collected(source, _folder_entries(source.folder, "", IgnoreRules(), ()))}
    git = source.open()
    head = source.committed(git)
    index = git.staged() if source.revision is None else head
    if source.revision is None:
        tracked = {*(index or head)}
        tracked |= {parent.as_posix() for name in tracked for parent in Path(name).parents}
        entries = _folder_entries(source.folder, "", IgnoreRules().with_file("", git.exclude()), tracked)
    else:
        entries = (
            (f"{name}/" if stored.is_folder else name, _stored_entry(git, stored)) for name, stored in head.items()
        )
    files = _collected(source, entries) | {".git/": UNKNOWN_FOLDER}
    mailmap = files.get(".mailmap")
    summary = git.summary(mailmap if isinstance(mailmap, str) else "")
    if summary is None or index is None or any(stat.S_ISDIR(stored.mode) for stored in head.values()):
        return {"files": files, "git": None}
    summary["submodules"] = [_printable(name) for name, stored in index.items() if stored.is_folder]
    summary["index"] = _unstaged(source.folder, git, index, files) if source.revision is None else {}
    summary["head"] = {name: False for name in index if name not in head}
    summary["head"] |= {name: _stored_entry(git, stored) for name, stored in head.items() if stored != index.get(name)}
    return {"files": files, "git": summary}


def _collected(source: Source, entries: Entries) -> dict[str, Json]:
    files: dict[str, Json] = {}
    size = 0
    for name, entry in entries:
        files[_printable(name)] = entry
        for part in entry.values() if isinstance(entry, dict) else [entry]:
            size += len(part) if isinstance(part, str) else 0
        source.check_size(len(files), size)
    return dict(sorted(files.items()))


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _folder_entries(folder: Path, prefix: str, rules: IgnoreRules, tracked: Container[str]) -> Entries:
    """What git ignores is listed and not read, since that is where secrets and dependencies are."""
    if (folder / ".gitignore").is_file():
        rules = rules.with_file(prefix, (folder / ".gitignore").read_text(errors="replace"))
    for path in folder.iterdir():
        name = prefix + path.name
        is_folder = path.is_dir() and not path.is_symlink()
        is_ignored = rules.ignores(name, is_folder=is_folder)
        is_left_out = name not in tracked and (is_ignored or _is_usually_ignored(path, is_folder=is_folder))
        if name == ".git":
            continue
        if path.is_symlink():
            yield name, {"link": _printable(str(path.readlink()))}
        elif not is_folder:
            yield name, None if is_left_out else _file_entry(path)
        elif is_left_out or not os.access(path, os.R_OK | os.X_OK) or (path / ".git").exists():
            yield f"{name}/", UNKNOWN_FOLDER
        else:
            yield f"{name}/", None
            inner = rules.with_file(f"{name}/", "*") if is_ignored else rules
            yield from _folder_entries(path, f"{name}/", inner, tracked)


def _is_usually_ignored(path: Path, *, is_folder: bool) -> bool:
    if path.name == "node_modules" or _CREDENTIALS.fullmatch(path.name):
        return True
    return is_folder and any(os.access(path / mark, os.F_OK) for mark in ("pyvenv.cfg", "conda-meta"))


def _file_entry(path: Path) -> Json:
    if not (path.is_file() and os.access(path, os.R_OK)) or path.stat().st_size > LARGEST_FILE:
        return None
    return entry_of(path.read_bytes(), is_executable=bool(path.stat().st_mode & 0o100))


def _stored_entry(git: "GitFolder", stored: "Stored") -> Json:
    if stored.is_folder:
        return UNKNOWN_FOLDER
    content = git.content(stored, LARGEST_FILE)
    if content is None:
        return None
    if stat.S_ISLNK(stored.mode):
        return {"link": content.decode(errors="replace")}
    return entry_of(content, is_executable=bool(stored.mode & 0o100))


def _unstaged(folder: Path, git: "GitFolder", index: dict[str, "Stored"], files: dict[str, Json]) -> dict[str, Json]:
    """Returns how the index differs from the files."""
    from nextstate.domains.shell.git.reading import stored_as

    differences: dict[str, Json] = {name: False for name in files if name not in index and not name.endswith("/")}
    for name, stored in index.items():
        path = folder / name
        is_readable = name in files and (path.is_symlink() or (path.is_file() and os.access(path, os.R_OK)))
        if not stored.is_folder and not (is_readable and stored_as(path) == stored):
            differences[_printable(name)] = _stored_entry(git, stored)
    return differences


def entry_of(content: bytes, *, is_executable: bool) -> Json:
    """Returns a file's entry in a state. A binary file's content is left out, as nothing can scrub it."""
    entry: dict[str, Json]
    if b"\0" in content:
        entry = {"binary": len(content)}
    elif (text := content.decode(errors="replace")).encode() == content:
        if not is_executable:
            return text
        entry = {"text": text}
    else:
        entry = {"latin1": content.decode("latin-1")}
    return entry | {"executable": True} if is_executable else entry
