"""The bubblewrap sandbox: no network, no host files but /usr, and limits on memory, disk and time."""

import functools
import io
import math
import os
import posixpath
import shlex
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from nextstate.core.errors import InputError, NotResetError
from nextstate.core.faults import Fault
from nextstate.domains.shell.conditions import PAGE, RESERVED_PAGES, path_of
from nextstate.domains.shell.files import is_within
from nextstate.domains.shell.sources import Source
from nextstate.real.programs import require, spawn

MEMORY_BYTES = 2**30
DISK_BYTES = 2**28
CPU_SECONDS = 600
PROCESSES = 512
CONDITIONS = ("network_down", "low_disk", "permission_denied", "read_only")
"""The conditions that the sandbox can bring about, in the order in which it does so."""
_NOBODY = "65534"
_PASSWD = b"user:x:1000:1000::/home/user:/bin/bash\n"
_GROUP = b"user:x:1000:\n"
_HOSTS = b"127.0.0.1 localhost\n127.0.1.1 box\n::1 localhost ip6-localhost ip6-loopback\n"
_PATH = "/usr/bin:/bin"
_APPARMOR_REMEDY = """On Ubuntu 23.10 and later, AppArmor keeps bubblewrap from using user namespaces. To allow it:
  echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_NAMESPACE_REMEDY = (
    "bubblewrap needs unprivileged user namespaces: `sysctl user.max_user_namespaces` must be above 0, and so must "
    "`kernel.unprivileged_userns_clone` where it exists. In a container, the seccomp and AppArmor profiles must "
    "allow them too."
)


def _temporary_file_with(data: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def _archive(path: Path | None) -> bytes:
    """Packs a folder or a commit as a tar file. It goes in as data, so the sandbox never has a path to the original."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        source = Source.of(path) if path else None
        if source and source.revision:
            _add_commit(archive, source)
        elif source:
            for child in sorted(source.folder.iterdir()):
                archive.add(
                    child, child.name, filter=lambda entry: None if entry.name == ".git" else _fitting(archive, entry)
                )
    return packed.getvalue()


def _fitting(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> tarfile.TarInfo:
    if archive.offset + entry.size > DISK_BYTES:
        raise InputError(f"The sandbox's disk of {DISK_BYTES // 2**20} MiB is full at {entry.name}. Give fewer files.")
    return entry


def _add_commit(archive: tarfile.TarFile, source: Source) -> None:
    git = source.open()
    for name, stored in sorted(source.committed(git).items()):
        entry = tarfile.TarInfo(name)
        entry.mtime = git.commit.commit_time if git.commit else 0
        content = b"" if stored.is_folder else git.content(stored, DISK_BYTES)
        if content is None or stat.S_ISDIR(stored.mode):
            raise InputError(f"{source.folder}: {name} is too large, or is not in this partial clone.")
        entry.mode = 0o755 if stored.is_folder or stored.mode & 0o100 else 0o644
        if stored.is_folder:
            entry.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(stored.mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(content)
        else:
            entry.size = len(content)
        archive.addfile(_fitting(archive, entry), io.BytesIO(content))


def first_names(path: Path) -> list[str]:
    """Returns the names at the top of a sandbox that starts from this folder or commit."""
    source = Source.of(path)
    paths = source.committed(source.open()) if source.revision else [child.name for child in source.folder.iterdir()]
    return sorted({name.partition("/")[0] for name in paths} - {".git"})


def _disk_sizes(conditions: Sequence[Fault], root: str, archive: bytes) -> dict[str, int]:
    """Returns the size in bytes of each writable mount, with outer folders first."""
    sizes = dict.fromkeys(("/tmp", "/home/user", root), DISK_BYTES)
    for rule in conditions:
        if rule.kind == "low_disk":
            mount = path_of(rule, root)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                used = sum(math.ceil(file.size / PAGE) for file in files if is_within(f"{root}/{file.name}", mount))
            sizes[mount] = (RESERVED_PAGES + used + (rule.free or 0) // PAGE) * PAGE
    return dict(sorted(sizes.items()))


@functools.cache
def _has_size_option(bubblewrap: str) -> bool:
    """Whether this bubblewrap can limit the size of a tmpfs, which came with version 0.7."""
    return b"--size" in subprocess.run([bubblewrap, "--help"], capture_output=True, check=False).stdout


def _bubblewrap_with_disks(bubblewrap: str, sizes: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Returns the command that starts bubblewrap, and the options that give it a writable mount of each size."""
    options = []
    if _has_size_option(bubblewrap):
        for mount, size in sizes.items():
            options += ["--size", str(size), "--tmpfs", mount]
        return [bubblewrap], options
    # An older bubblewrap is given mounts that are made first, in a namespace that the host does not see.
    mount_tmpfs = [require("mount", "mount"), "-n", "-t", "tmpfs", "tmpfs"]
    commands = [[*mount_tmpfs, "/dev/shm"]]
    for number, (mount, size) in enumerate(sizes.items()):
        disk = f"/dev/shm/{number}"
        commands += [["mkdir", disk], [*mount_tmpfs, disk, "-o", f"size={size},mode=755"]]
        options += ["--bind", disk, mount]
    script = " && ".join([*map(shlex.join, commands), 'exec "$@"'])
    unshare = [require("unshare", "util-linux"), "--map-root-user", "--mount"]
    # bubblewrap is root in that namespace, and by default root hands its capabilities on.
    return [*unshare, "sh", "-c", script, "sh", bubblewrap, "--cap-drop", "ALL"], options


def _condition_wrapper(rule: Fault, root: str) -> list[str]:
    """Returns a command that brings a condition about, and then runs the words that follow it."""
    path = path_of(rule, root)
    # The reserve is a file with no name, which lasts as long as the shell holds it open.
    reserve = f'head -c {RESERVED_PAGES * PAGE} /dev/zero > "$0/.r" && exec 9< "$0/.r" && rm "$0/.r" && exec "$@"'
    scripts = {
        "low_disk": reserve,
        "permission_denied": 'chmod -R a-w "$0" && exec "$@"',
        "read_only": 'exec bwrap --dev-bind / / --ro-bind "$0" "$0" --chdir "$PWD" "$@"',
    }
    return ["sh", "-c", f'test -e "$0" || mkdir -p "$0"; {scripts[rule.kind]}', path] if rule.kind in scripts else []


def start(
    command: Sequence[str],
    root: str,
    folder: Path | None,
    variables: Mapping[str, str],
    conditions: Sequence[Fault],
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Runs `command` in `root`, which starts as a copy of `folder`. There is no way to run it unsandboxed."""
    bubblewrap = require("bwrap", "bubblewrap")
    packed = _archive(folder)
    launcher, disks = _bubblewrap_with_disks(bubblewrap, _disk_sizes(conditions, root, packed))
    environment = {"HOME": "/home/user", "PATH": _PATH, "LANG": "C.UTF-8", "USER": "user", **variables}
    with (
        _temporary_file_with(_PASSWD) as passwd,
        _temporary_file_with(_GROUP) as group,
        _temporary_file_with(_HOSTS) as hosts,
        _temporary_file_with(packed) as archive,
    ):
        data = {"/etc/passwd": passwd, "/etc/group": group, "/etc/hosts": hosts, "/seed.tar": archive}
        words = []
        if os.geteuid() == 0:
            # Otherwise the sandbox's user would still be root to the files that it can see. These go to `setpriv`.
            words += ["--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"]
        words += [*launcher, "--unshare-all", "--die-with-parent"]
        words += ["--uid", "1000", "--gid", "1000", "--hostname", "box"]
        words += ["--ro-bind", "/usr", "/usr", "--ro-bind-try", "/etc/alternatives", "/etc/alternatives"]
        for name in ("bin", "sbin", "lib", "lib64"):
            words += ["--symlink", f"usr/{name}", f"/{name}"]
        for path, file in data.items():
            words += ["--ro-bind-data", str(file.fileno()), path]
        words += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", *disks]
        for name, value in environment.items():
            words += ["--setenv", name, value]
        words += ["--remount-ro", "/", "--chdir", root]
        # Inside the sandbox, each of these commands does its part and then runs the words that follow it.
        words += ["prlimit", f"--as={MEMORY_BYTES}", f"--cpu={CPU_SECONDS}", f"--nproc={PROCESSES}", "--core=0"]
        words += ["sh", "-c", 'tar xf /seed.tar && chmod -R u+w . && exec "$@"', "sh"]
        for rule in sorted(conditions, key=lambda rule: CONDITIONS.index(rule.kind)):
            words += _condition_wrapper(rule, root)
        descriptors = [file.fileno() for file in data.values()]
        # bubblewrap's own variables can be read inside, in /proc/1/environ, even with `--clearenv`.
        return spawn([*words, *command], pass_fds=descriptors, env={"PATH": _PATH}, **options)


def refusal_to_start(output: str) -> InputError:
    """Returns the error for a sandbox that printed `output` and stopped, with the remedy that fits."""
    # AppArmor lets the namespace be made, and then denies the first thing that bubblewrap does in it.
    is_apparmor = "loopback: Failed RTM_NEWADDR" in output or "setting up uid map: Permission denied" in output
    return InputError(
        f"The sandbox did not start ({output.strip()[-300:] or 'no output'}), and nothing is ever run without it. "
        + (_APPARMOR_REMEDY if is_apparmor else _NAMESPACE_REMEDY)
    )


class Sandboxed:
    """What the environments in the sandbox share: real conditions, and files that a verifier can read."""

    root: str
    _process: subprocess.Popen[bytes] | None = None
    _conditions: Sequence[Fault] = ()

    def refusal(self, condition: Fault) -> str | None:
        if condition.kind not in CONDITIONS:
            return f"the real sandbox takes only these conditions: {', '.join(CONDITIONS)}"
        if condition.is_targeted:
            return "in the real sandbox a condition holds from start to end, so it cannot be aimed"
        return None

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        self._conditions = conditions

    def state(self) -> dict[str, Any]:
        if self._process is None:
            raise NotResetError
        return {"files": _Files(self._process.pid, self.root)}


@dataclass(frozen=True)
class _Files:
    """`files[path]` in an expression. No link is followed, since outside the sandbox it would lead to the host."""

    pid: int
    root: str

    def part(self, name: str) -> str | None:
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        parts = posixpath.normpath(posixpath.join(self.root, name)).strip("/").split("/")
        descriptor = os.open(f"/proc/{children[0]}/root", os.O_RDONLY)
        try:
            for part in parts:
                parent = descriptor
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                os.close(parent)
            return os.read(descriptor, 2**24).decode(errors="replace")
        except OSError:
            return None
        finally:
            os.close(descriptor)
