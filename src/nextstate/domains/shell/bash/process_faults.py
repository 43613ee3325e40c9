"""Conditions that stop a program: it is missing, is killed, hangs, or finds no network."""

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
_NETWORK_ERRORS = {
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
    """Returns the patterns of the commands that a rule affects."""
    return rule.command or USUAL_COMMANDS[rule.kind]


@functools.lru_cache(maxsize=256)
def _prefix_regex(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(f"{pattern} *") for pattern in patterns))


def process_fault_for(conditions: Conditions, words: Sequence[str]) -> ProcessFault | None:
    """Returns how the conditions stop a command, if they do."""
    if words[0] == "sudo" and len(words) > 1:
        words = words[1:]
    program = posixpath.basename(words[0])
    arguments = words[1:]
    # A rule can name `python -m pytest` as python or as pytest.
    spellings = [" ".join([program, *arguments])]
    if program.startswith("python") and len(arguments) > 1 and arguments[0] == "-m":
        spellings.append(" ".join(arguments[1:]))
    for rule in conditions.rules:
        if rule.kind == "network_down" and (error := _network_error(spellings[-1])):
            return error
        if rule.kind not in USUAL_COMMANDS:
            continue
        patterns = tuple(pattern for pattern in commands_of(rule) if pattern not in conditions.installed)
        matched = [line for line in spellings if patterns and _prefix_regex(patterns).match(f"{line} ")]
        if rule.kind == "out_of_memory" and matched:
            return ProcessFault("Killed\n", 137)
        if rule.kind == "hanging_command" and matched:
            return ProcessFault("", None)
        if rule.kind == "missing_command":
            if spellings[0] in matched:
                return ProcessFault(f"bash: line 1: {program}: command not found\n", 127)
            if matched:
                return ProcessFault(f"/usr/bin/{program}: No module named {arguments[1]}\n", 1)
            if program == "which" and arguments and set(arguments) <= set(patterns):
                return ProcessFault("", 1)
    return None


def _network_error(line: str) -> ProcessFault | None:
    """Returns the error of a command that needs another host, or None for any other command."""
    for pattern, (message, status) in _NETWORK_ERRORS.items():
        if not re.match(pattern, line) or _LOCAL.search(line):
            continue
        host = _host_in(line)
        if host or "{host}" not in message or line.startswith("git"):
            return ProcessFault(message.format(host=host or "origin") + "\n", status)
    return None


def _host_in(line: str) -> str | None:
    """Returns the host of the first URL or `user@host` in a command, or else its first word with a dot."""
    found = _HOST.findall(line)
    hosts = [in_url for in_url, _ in found if in_url] or [bare for _, bare in found]
    return hosts[0] if hosts else None
