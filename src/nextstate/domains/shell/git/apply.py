"""`git apply`, for a patch that changes lines of existing files and fits just where it says."""

import re
from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import NotFollowed, Result
from nextstate.domains.shell.files import File, absolute
from nextstate.domains.shell.git.diff import WHITESPACE_WARNING
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.work_tree import WorkTree

_FILE = re.compile(
    rb"(?:diff --git a/(?P<named>\S+) b/(?P=named)\n(?:index \w+\.\.\w+(?: 100644| 100755)?\n)?)?"
    rb"--- a/(?P<path>[\w.+/-]+)\n\+\+\+ b/(?P=path)\n"
)
_HUNK = re.compile(rb"@@ -([1-9]\d*)(?:,(\d+))? \+([1-9]\d*)(?:,(\d+))? @@.*\n((?:(?!--- a/)[-+ ].*\n)+)")
_LINE = re.compile(rb".*\n|.+")


def apply(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, "--check -R|--reverse")
    patch = _patch_in(tree, options.words)
    require(patch and not tree.folder)
    patched: dict[str, bytes] = {}
    at = 0
    while at < len(patch):
        if not (header := _FILE.match(patch, at)):
            raise NotFollowed
        path, at, hunks = header["path"].decode(), header.end(), []
        while hunk := _HUNK.match(patch, at):
            hunks.append(hunk)
            at = hunk.end()
        require(hunks and header["named"] in (None, header["path"]) and path not in patched)
        require(isinstance(tree.current(path), File) and {"", ".", "..", ".git"}.isdisjoint(path.split("/")))
        require((b" 100755\n" in header[0]) == _is_executable(tree, path) or b" 100" not in header[0])
        patched[path] = _patched(tree.disk.read(tree.absolute(path)), hunks, is_reversed=options.has("-R"))
    if not options.has("--check"):
        require(not tree.disk.attempt.machine.conditions.may_hinder([*map(tree.absolute, patched)]))
        for path, content in patched.items():
            tree.disk.write(tree.absolute(path), content)
    return Result()


def _is_executable(tree: WorkTree, path: str) -> bool:
    node = tree.current(path)
    return isinstance(node, File) and bool((node.mode or 0) & 0o100)


def _patch_in(tree: WorkTree, names: Sequence[str]) -> bytes:
    call = tree.disk.attempt.tool
    require(len(names) <= 1)
    if names:
        return tree.disk.read(absolute(tree.cwd, names[0]))
    return (call.input or "").encode() if call else b""


def _patched(content: bytes, hunks: Sequence[re.Match[bytes]], *, is_reversed: bool) -> bytes:
    lines = _LINE.findall(content)
    result: list[bytes] = []
    done = 0
    for hunk in hunks:
        body = _LINE.findall(hunk[5])
        old, new = ([line[1:] for line in body if line[0] != mark] for mark in b"+-")
        require((len(old), len(new)) == (int(hunk[2] or 1), int(hunk[4] or 1)) and old != new)
        start, new_start = int(hunk[1]) - 1, int(hunk[3]) - 1
        if is_reversed:
            old, new, start, new_start = new, old, new_start, start
            body = [{b"+": b"-", b"-": b"+"}.get(line[:1], b" ") + line[1:] for line in body]
        require(start >= done and lines[start : start + len(old)] == old)
        # git puts a hunk with no context after it at the end of the file, and any other at its new line number.
        require(body[-1].startswith(b" ") or start + len(old) == len(lines))
        result += lines[done:start]
        require(len(result) == new_start and not WHITESPACE_WARNING.search(b"".join(body)))
        result += new
        done = start + len(old)
        require(done < len(lines) or new[-1:] != [b"\n"])
    return b"".join(result + lines[done:])
