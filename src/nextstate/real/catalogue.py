"""Each domain's real environment and explorer, by name."""

import functools
import platform
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from nextstate.core.addresses import is_local
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, missing_extra
from nextstate.core.types import Json, Tool
from nextstate.real.explorers import Explorer

_SERVER = "The command that starts the server afresh, its URL, or an mcpServers file."
TARGETS = {
    "terminal": "A folder or REPOSITORY@COMMIT to copy into the home directory, if any.",
    "swe": "The folder or REPOSITORY@COMMIT to copy.",
    "search": "A folder of .txt, .md or .rst pages.",
    "web": "A URL, a folder with an index.html, or miniwob/TASK.",
    "os": "The command that starts a GTK program.",
    "android": "An app's package name. ANDROID_SERIAL chooses among devices.",
}


def split_command(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise InputError(f"`{command}` is not a command ({error}). Check its quotes.") from None


def names_config_file(words: Sequence[str]) -> bool:
    """Says whether an MCP target is an mcpServers file, and not a command or a URL."""
    return len(words) == 1 and words[0].endswith(".json") and "://" not in words[0]


def real_environments(
    domain: str,
    target: str | None,
    state: Mapping[str, Json] | None = None,
    headers: Sequence[str] | None = None,
    tools: Sequence[Tool] = (),
) -> Callable[[], Environment]:
    """Returns a function that makes the domain's real environment.

    An HTTP API does not list its own operations, so it needs the `tools`. Each backend is
    imported only when it is asked for, since most need an extra or Linux.
    """
    if domain in ("terminal", "swe", "os") and platform.system() != "Linux":
        raise InputError(f"The real {domain} environment needs Linux. Record there, and build from those logs here.")
    try:
        if domain == "terminal":
            from nextstate.real.terminal import TerminalEnvironment

            return functools.partial(TerminalEnvironment, Path(target) if target else None)
        if not (target and target.strip()):
            raise InputError(f"The real {domain} environment needs a target. {TARGETS.get(domain, _SERVER)}")
        if any(tool.http for tool in tools):
            from nextstate.real.http import HttpEnvironment
            from nextstate.real.mcp_config import read_headers

            return functools.partial(HttpEnvironment, target, tools, read_headers(headers))
        if domain == "mcp":
            from nextstate.real.mcp import SeveralServers, environment_of, server_from
            from nextstate.real.mcp_config import ConfigFile, read_headers

            words = split_command(target)
            if names_config_file(words):
                if headers:
                    raise InputError(f'--header is for one server. In {words[0]}, give each server its "headers".')
                return functools.partial(SeveralServers, ConfigFile(Path(words[0])).servers(), state)
            return functools.partial(environment_of, server_from(words, read_headers(headers)), state)
        if domain == "swe":
            from nextstate.real.swe import SweEnvironment

            return functools.partial(SweEnvironment, Path(target))
        if domain == "search":
            from nextstate.real.search import SearchEnvironment

            return functools.partial(SearchEnvironment, Path(target))
        if domain == "web":
            from nextstate.real.web import WebEnvironment

            return functools.partial(WebEnvironment, target)
        if domain == "os":
            from nextstate.real.desktop import DesktopEnvironment

            return functools.partial(DesktopEnvironment, split_command(target))
        from nextstate.real.android import AndroidEnvironment

        return functools.partial(AndroidEnvironment, target)
    except ImportError as error:
        raise missing_extra(f"The real {domain} environment", "real", error) from error


def why_not_a_test_target(domain: str, target: str) -> str | None:
    """Returns why random clicks on this target could do something real, or None if it is local or emulated."""
    if domain in ("web", "os"):
        words = split_command(target) if domain == "os" else [target]
        for word in words:
            if (url := re.search(r"[a-z][\w+.-]*://\S+", word, re.I)) and not is_local(url[0]):
                return f"{url[0]} is not on this machine"
    if domain == "android":
        from nextstate.real.android import attached_serial

        if (serial := attached_serial()) and not serial.startswith("emulator-"):
            return f"{serial} is not an emulator"
    return None


def explorer_of(domain: str) -> Explorer:
    from nextstate.real.explorers import screens, search, shell

    explorers: dict[str, Explorer] = {
        "terminal": shell.explore_terminal,
        "swe": shell.explore_repository,
        "search": search.explore_search,
        "web": screens.explore_web,
        "os": screens.explore_desktop,
        "android": screens.explore_android,
    }
    return explorers[domain]
