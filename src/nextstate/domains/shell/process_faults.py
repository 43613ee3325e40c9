"""Conditions that strike a program: it is missing, is killed, hangs, or finds no network."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from nextstate.core.faults import Fault
from nextstate.domains.shell.conditions import Conditions

_HEAVY = ("pytest", "unittest", "make", "npm", "cargo", "go", "mvn", "python*", "node")
USUAL_COMMANDS = {"missing_command": ("python", "python3"), "out_of_memory": _HEAVY, "hanging_command": _HEAVY}
_UNRESOLVED = "Temporary failure in name resolution"
_OFFLINE = {
    r"curl\b": ("curl: (6) Could not resolve host: {host}", 6),
    r"wget\b": ("wget: unable to resolve host address \u2018{host}\u2019", 4),
    r"ping\b": (f"ping: {{host}}: {_UNRESOLVED}", 2),
    r"(ssh|scp)\b": (f"ssh: Could not resolve hostname {{host}}: {_UNRESOLVED}", 255),
    r"git (clone|fetch|pull|push)\b": ("fatal: unable to access the remote: Could not resolve host: {host}", 128),
    r"(uv )?pip3? (install|download)\b": (f"ERROR: Failed to establish a new connection: [Errno -3] {_UNRESOLVED}", 1),
    r"apt(-get)? .*\b(update|install)\b": (f"E: Failed to fetch: {_UNRESOLVED}", 100),
    r"(npm|pnpm|yarn) (i|ci|install|add)\b": ("npm error code EAI_AGAIN\nnpm error syscall getaddrinfo", 1),
}
_HOST = re.compile(r"(?:://|@)(?:[^/\s@]*@)?([\w.-]+)|\s([\w-]+(?:\.[\w-]+)+)")
_LOCAL = re.compile(r"localhost|127\.0\.0\.1")


class ProcessFault(NamedTuple):
    output: str
    status: int | None
    """None for a program that never ends."""


def commands_of(rule: Fault) -> Sequence[str]:
    return rule.command or USUAL_COMMANDS[rule.kind]


@functools.lru_cache(maxsize=256)
def _beginning_with(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(f"{pattern} *") for pattern in patterns))


def mishap(conditions: Conditions, words: Sequence[str], shell: str) -> ProcessFault | None:
    """`shell` is what stands before the shell's own messages."""
    words = words[1:] if words[0] == "sudo" and words[1:] else words
    program = posixpath.basename(words[0])
    lines = [" ".join([program, *words[1:]])]
    if program.startswith("python") and list(words[1:2]) == ["-m"] and words[2:]:
        lines.append(" ".join(words[2:]))
    for rule in conditions.rules:
        if rule.kind == "network_down" and (offline := _offline(lines[-1])):
            return offline
        if rule.kind not in USUAL_COMMANDS:
            continue
        patterns = tuple(pattern for pattern in commands_of(rule) if pattern not in conditions.installed)
        struck = [line for line in lines if patterns and _beginning_with(patterns).match(f"{line} ")]
        if rule.kind != "missing_command":
            if struck:
                return ProcessFault("Killed\n", 137) if rule.kind == "out_of_memory" else ProcessFault("", None)
        elif lines[0] in struck:
            return ProcessFault(f"{shell}{program}: command not found\n", 127)
        elif struck:
            return ProcessFault(f"/usr/bin/{program}: No module named {words[2]}\n", 1)
        elif program == "which" and words[1:] and set(words[1:]) <= set(patterns):
            return ProcessFault("", 1)
    return None


def _offline(line: str) -> ProcessFault | None:
    for pattern, (message, status) in _OFFLINE.items():
        hosts = sorted(_HOST.findall(line), key=lambda found: not found[0])
        has_somewhere_to_go = hosts or "{host}" not in message or line.startswith("git")
        if re.match(pattern, line) and has_somewhere_to_go and not _LOCAL.search(line):
            return ProcessFault(message.format(host="".join(hosts[0]) if hosts else "origin") + "\n", status)
    return None
