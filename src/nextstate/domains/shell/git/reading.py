"""Reads a git repository on this machine. libgit2 starts no program, so no hook, filter or helper is run."""

import heapq
import os
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, RepositoryOpenFlag, RepositoryState

from nextstate.core.errors import InputError
from nextstate.core.types import Json

_COMMITS_KEPT = 30
_DEEPEST_ALTERNATE = 6
_EMPTY_BLOB = str(pygit2.hash(b""))
_FEW_OBJECTS = 2**13
"""git lengthens its abbreviations at twice this many objects, so another clone has the shortest too."""
_USUAL_SETTINGS = {"core.autocrlf": "false", "core.filemode": "true", "core.sparsecheckout": "false"}
_SETTINGS_OF_OUTPUT = ("core.abbrev", "core.quotepath", "diff.", "format.", "log.", "status.")


class Stored(NamedTuple):
    """An entry of a tree or of the index."""

    mode: int
    id: str

    @property
    def is_folder(self) -> bool:
        """It is a submodule, or a tree that the clone lacks."""
        return self.mode in (FileMode.COMMIT, FileMode.TREE)


class GitFolder:
    def __init__(self, folder: Path, revision: str | None = None) -> None:
        """With no revision, it is the folder's own checkout that is read."""
        self.revision = revision
        try:
            self._git = pygit2.Repository(str(folder), RepositoryOpenFlag.NO_SEARCH)
        except (pygit2.GitError, OSError) as error:
            raise InputError(f"{folder} cannot be read as a git repository: {error}") from None
        self.commit: pygit2.Commit | None = None
        if revision is None and self._git.head_is_unborn:
            return
        try:
            self.commit = self._git.revparse_single(revision or "HEAD").peel(pygit2.Commit)
        except (KeyError, ValueError, pygit2.GitError):
            advice = "It is a shallow clone: run `git fetch --unshallow`" if self._git.is_shallow else "Fetch it"
            raise InputError(f'{folder} has no commit "{revision or "HEAD"}". {advice}, or name another.') from None

    def committed(self) -> Iterator[tuple[str, Stored]]:
        waiting = [("", self.commit.tree_id)] if self.commit else []
        while waiting:
            folder, tree_id = waiting.pop()
            tree = self._git.get(tree_id)
            if not isinstance(tree, pygit2.Tree):
                if not folder:
                    raise InputError(f"{self._git.path} is a partial clone without the files of this commit.")
                yield folder, Stored(FileMode.TREE, str(tree_id))
                continue
            for entry in tree:
                name = os.fsdecode(entry.raw_name or b"")
                if name in ("", ".", "..", ".git") or "/" in name:
                    raise InputError(f'{self._git.path} has a file named "{name}", which git would not check out.')
                path = f"{folder}/{name}" if folder else name
                if entry.filemode == FileMode.TREE:
                    waiting.append((path, entry.id))
                else:
                    yield path, Stored(entry.filemode, str(entry.id))

    def staged(self) -> dict[str, Stored] | None:
        """Returns None if the index has conflicts, or is of a kind that libgit2 does not read."""
        try:
            index = self._git.index
        except (pygit2.GitError, OSError):
            return None
        return None if index.conflicts else {entry.path: Stored(entry.mode, str(entry.id)) for entry in index}

    def content(self, stored: Stored, largest: int) -> bytes | None:
        """Returns None if the blob is larger, or if this clone lacks it."""
        if stored.id not in self._git.odb or self._git.odb.read_header(stored.id)[1] > largest:
            return None
        return bytes(self._git.odb.read(stored.id)[1])

    def exclude(self) -> str:
        """Returns the ignore rules of the user and of this clone."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
        files = [Path(self._setting("core.excludesfile") or usual).expanduser(), self._common / "info/exclude"]
        lines = [line for file in files if file.is_file() for line in file.read_text(errors="replace").splitlines()]
        return "".join(f"{line}\n" for line in lines if not line.startswith("#"))

    def summary(self, mailmap: str) -> dict[str, Json] | None:
        """Returns the `git` of a state, less its files. It is None if git would print something unusual here."""
        commits = self._latest_commits(pygit2.Mailmap.from_buffer(mailmap))
        objects = _packed_objects(self._common / "objects")
        is_partial = self._git.is_shallow or any(self._common.glob("objects/pack/*.promisor"))
        summary: dict[str, Json] = {
            "commits": commits,
            "has_all_commits": len(commits) < _COMMITS_KEPT and not self._git.is_shallow,
            "id_length": max(7, (objects.bit_length() + 1) // 2),
            "is_id_length_known": objects < _FEW_OBJECTS and not is_partial,
        }
        head = self._git.references["HEAD"].target
        branch = head.removeprefix("refs/heads/") if isinstance(head, str) else None
        branches = list(self._git.branches.local)
        if self.revision is not None:
            branch = self.revision if self.revision in branches else branch or "main"
            return summary | {"branch": branch, "is_branch_known": False}
        if self._is_unusual():
            return None
        hooks = [hook for hook in self._common.glob("hooks/*") if hook.suffix != ".sample"]
        return summary | {
            "branch": branch,
            "is_branch_known": not self._setting(f"branch.{branch}.remote"),
            "other_branches": sorted(set(branches) - {branch}),
            "exclude": self.exclude(),
            "has_stashes": "refs/stash" in self._git.references,
            "has_hooks": bool(hooks or self._setting("core.hookspath")),
        }

    @property
    def _common(self) -> Path:
        """The folder that linked work trees share."""
        pointer = Path(self._git.path, "commondir")
        return Path(self._git.path, pointer.read_text().strip() if pointer.is_file() else ".")

    def _setting(self, name: str) -> str | None:
        return self._git.config[name] if name in self._git.config else None  # noqa: SIM401

    def _is_unusual(self) -> bool:
        if self._git.state() != RepositoryState.NONE or (self._common / "info/attributes").exists():
            return True
        if not all(self._is_plain(path, stored) for path, stored in (self.staged() or {}).items()):
            return True
        if any(name.startswith(("refs/notes/", "refs/replace/")) for name in self._git.references):
            return True
        if any(self._setting(name) not in (None, usual) for name, usual in _USUAL_SETTINGS.items()):
            return True
        own_settings = pygit2.Config(str(self._common / "config"))
        return any(entry.name.startswith(_SETTINGS_OF_OUTPUT) for entry in own_settings)

    def _is_plain(self, name: str, stored: Stored) -> bool:
        """It is not if it is a submodule with changes, or may be a file that `git add -N` has only announced."""
        path = Path(self._git.workdir or self._git.path, name)
        if stored.is_folder and (path / ".git").exists():
            inner = GitFolder(path)
            return inner.commit is not None and str(inner.commit.id) == stored.id and not inner._git.status()
        if stored.id == _EMPTY_BLOB and path.is_file() and path.stat().st_size:
            return self.commit is not None and name in self.commit.tree
        return True

    def _latest_commits(self, mailmap: pygit2.Mailmap) -> list[Json]:
        """Walks as `git log` does: always to the newest commit that is waiting."""
        waiting = [(0, 0, self.commit)] if self.commit else []
        seen: set[pygit2.Oid] = set()
        commits: list[Json] = []
        while waiting and len(commits) < _COMMITS_KEPT:
            commit = heapq.heappop(waiting)[2]
            author = commit.author
            name, email = mailmap.resolve(author.name, author.email)
            time = datetime.fromtimestamp(author.time, timezone(timedelta(minutes=author.offset)))
            commits.append(
                {
                    "id": str(commit.id),
                    "parents": [str(parent) for parent in commit.parent_ids],
                    "author": {"name": name, "email": email},
                    "time": time.isoformat(),
                    "message": commit.raw_message.decode(errors="replace"),
                }
            )
            for parent_id in commit.parent_ids:
                parent = self._git.get(parent_id)
                if isinstance(parent, pygit2.Commit) and parent_id not in seen:
                    seen.add(parent_id)
                    heapq.heappush(waiting, (-parent.commit_time, len(seen), parent))
        return commits


def _packed_objects(folder: Path, depth: int = 0) -> int:
    """Counts as git does, with the objects that a clone made with `--shared` or `--reference` borrows."""
    count = 0
    for path in folder.glob("pack/*.idx"):
        with path.open("rb") as file:
            # A pack's index has a header of 8 bytes, and then 256 running totals.
            count += int.from_bytes(file.read(8 + 256 * 4)[-4:])
    alternates = folder / "info/alternates"
    if alternates.is_file() and depth < _DEEPEST_ALTERNATE:
        for line in alternates.read_bytes().splitlines():
            count += _packed_objects(folder / os.fsdecode(line), depth + 1) if line else 0
    return count


def stored_as(path: Path) -> Stored:
    """Returns the entry that git would make of a file or a link, with no filter."""
    if path.is_symlink():
        return Stored(FileMode.LINK, str(pygit2.hash(os.fsencode(path.readlink()))))
    mode = FileMode.BLOB_EXECUTABLE if path.stat().st_mode & 0o100 else FileMode.BLOB
    return Stored(mode, str(pygit2.hashfile(str(path))))
