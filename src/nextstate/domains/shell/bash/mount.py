"""Lets bashkit use a file system that is written in Python.

bashkit takes a foreign file system as a capsule that holds a table of C functions, in the layout that it calls
`bashkit.FileSystem.v1`. This module builds that table with ctypes, and has no other job.
"""

import ctypes
import errno
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_int64, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any, Literal, NamedTuple, Protocol

import bashkit

_CAPSULE_NAME = b"bashkit.FileSystem.v1"
_FILE_TYPES = {"file": 0, "folder": 1, "link": 2}
_ERROR_KINDS = {
    errno.ENOENT: 1,
    errno.EEXIST: 2,
    errno.EACCES: 3,
    errno.EINVAL: 4,
    errno.EISDIR: 5,
    errno.ENOTDIR: 6,
    errno.ENOTEMPTY: 7,
}
_WORDING = {errno.ENOTEMPTY: "Directory not empty", errno.ENOSPC: "No space left on device"}
"""Errors that the host's own C library may word differently from Linux."""


class Status(NamedTuple):
    kind: Literal["file", "folder", "link"]
    size: int
    mode: int


class FileSystem(Protocol):
    """Paths are absolute. A method fails by raising `OSError` with an `errno`."""

    def read(self, path: str) -> bytes: ...
    def write(self, path: str, content: bytes) -> None: ...
    def append(self, path: str, content: bytes) -> None: ...
    def make_folder(self, path: str, parents: bool) -> None: ...
    def remove(self, path: str, recursive: bool) -> None: ...
    def status(self, path: str) -> Status: ...
    def entries(self, path: str) -> dict[str, Status]: ...
    def exists(self, path: str) -> bool: ...
    def rename(self, source: str, target: str) -> None: ...
    def copy(self, source: str, target: str) -> None: ...
    def make_link(self, target: str, path: str) -> None: ...
    def read_link(self, path: str) -> str: ...
    def set_mode(self, path: str, mode: int) -> None: ...


def os_error(number: int) -> OSError:
    return OSError(number, _WORDING.get(number) or os.strerror(number))


class _Span(Structure):
    _fields_ = [("address", c_void_p), ("length", c_size_t)]

    def data(self) -> bytes:
        return ctypes.string_at(self.address, self.length)

    def text(self) -> str:
        return self.data().decode()


class _Error(Structure):
    _fields_ = [("kind", c_uint32), ("message", _Span)]


class _Metadata(Structure):
    _fields_ = [
        ("file_type", c_uint8),
        ("reserved", c_uint8 * 7),
        ("size", c_uint64),
        ("mode", c_uint32),
        ("modified_seconds", c_int64),
        ("modified_nanoseconds", c_uint32),
        ("created_seconds", c_int64),
        ("created_nanoseconds", c_uint32),
    ]

    def fill(self, status: Status) -> None:
        self.file_type = _FILE_TYPES[status.kind]
        self.size = status.size
        self.mode = status.mode


class _Entry(Structure):
    _fields_ = [("name", _Span), ("metadata", _Metadata)]


class _Handle(Structure):
    _fields_ = [
        ("version", c_uint32),
        ("reserved", c_uint32),
        ("instance", c_void_p),
        ("retain", c_void_p),
        ("release", c_void_p),
        ("table", c_void_p),
    ]


class Mount:
    """A bashkit file system that forwards each call to `target`. It must outlive every shell that mounts it."""

    def __init__(self) -> None:
        self.target: FileSystem
        self.failure: BaseException | None = None
        """An exception other than `OSError`. It cannot pass through C, so the caller of the shell raises it."""
        self._lent: list[object] = []
        """The buffers of the last call. bashkit copies them before it makes another."""
        self._functions = self._operations()
        # There is nothing to free or to release. bashkit may ask for that while Python shuts down, when a function
        # written in Python can no longer be called, so it is given a C function that has no effect.
        no_effect = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, c_void_p)
        table = [*(ctypes.cast(function, c_void_p) for function in self._functions), no_effect, no_effect]
        self._table = (c_void_p * len(table))(*table)
        self._handle = _Handle(1, 0, 1, no_effect, no_effect, ctypes.addressof(self._table))
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
        capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self._handle), _CAPSULE_NAME, None)
        self.file_system = bashkit.FileSystem.from_capsule(capsule)

    def _operations(self) -> list[Any]:
        """Returns the C functions in the order of bashkit's table."""
        wrap = self._c_function
        return [
            wrap(lambda path, out: self._lend(out[0], self.target.read(path)), POINTER(_Span)),
            wrap(lambda path, content: self.target.write(path, content.data()), _Span),
            wrap(lambda path, content: self.target.append(path, content.data()), _Span),
            wrap(lambda path, parents: self.target.make_folder(path, parents), c_bool),
            wrap(lambda path, recursive: self.target.remove(path, recursive), c_bool),
            wrap(lambda path, out: out[0].fill(self.target.status(path)), POINTER(_Metadata)),
            wrap(self._entries, POINTER(_Span)),
            wrap(self._exists, POINTER(c_bool)),
            wrap(lambda source, target: self.target.rename(source, target.text()), _Span),
            wrap(lambda source, target: self.target.copy(source, target.text()), _Span),
            wrap(lambda target, path: self.target.make_link(target, path.text()), _Span),
            wrap(lambda path, out: self._lend(out[0], self.target.read_link(path).encode()), POINTER(_Span)),
            wrap(lambda path, mode: self.target.set_mode(path, mode), c_uint32),
        ]

    def _c_function(self, operation: Callable[[str, Any], None], argument_type: Any) -> Any:
        def call(_instance: int, path: _Span, argument: Any, error: Any) -> int:
            self._lent = []
            try:
                operation(path.text(), argument)
            except OSError as refusal:
                error[0].kind = _ERROR_KINDS.get(refusal.errno or 0, 0)
                self._lend(error[0].message, str(refusal.strerror).encode())
                return 1
            except BaseException as failure:
                self.failure = failure
                return 1
            return 0

        return CFUNCTYPE(c_uint32, c_void_p, _Span, argument_type, POINTER(_Error))(call)

    def _lend(self, span: _Span, data: bytes) -> None:
        self._lent.append(data)
        span.address = ctypes.cast(ctypes.c_char_p(data), c_void_p).value
        span.length = len(data)

    def _exists(self, path: str, out: Any) -> None:
        out[0] = self.target.exists(path)

    def _entries(self, path: str, out: Any) -> None:
        listing = self.target.entries(path)
        entries = (_Entry * len(listing))()
        self._lent.append(entries)
        for entry, (name, status) in zip(entries, listing.items(), strict=True):
            self._lend(entry.name, name.encode(errors="replace"))
            entry.metadata.fill(status)
        out[0].address = ctypes.addressof(entries)
        out[0].length = len(listing)
