"""Reads keystrokes as the commands that a shell would take them for."""

import functools
import re
from collections.abc import Sequence

from nextstate.core.types import Action
from nextstate.domains.shell.bash.interpreter import analyse

_HEREDOC = re.compile(r"(?<!<)<<-?\s*['\"\\]?([A-Za-z_]\w*)")
_HISTORY_EXPANSION = re.compile(r"""(?<![$\\\[{])![^\s=("]""")
_SINGLE_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*")|'[^']*'""")
_MOST_LINES_OF_A_COMMAND = 400


def typed_lines(action: Action) -> Sequence[str] | None:
    """Returns each whole command, which may take several lines. Returns None unless the keys are just such commands."""
    commands = action.arguments.get("commands")
    if not commands or not isinstance(commands, list):
        return None
    keys = [command.get("keystrokes") if isinstance(command, dict) else None for command in commands]
    if not all(isinstance(key, str) and (key.endswith("\n") or not key) for key in keys):
        return None
    typed = "".join(map(str, keys))
    return _commands_in(typed) if typed and typed.replace("\n", "").isprintable() else None


@functools.lru_cache(maxsize=256)
def _commands_in(typed: str) -> Sequence[str] | None:
    commands: list[str] = []
    begun: list[str] = []
    end_markers: list[str] = []
    for line in typed.split("\n")[:-1]:
        begun.append(line)
        if end_markers:
            end_markers = end_markers[1:] if line == end_markers[0] else end_markers
        elif _HISTORY_EXPANSION.search(_SINGLE_QUOTED.sub(r"\1", line)) and len(begun) == 1:
            return None
        else:
            end_markers = _HEREDOC.findall(line)
        if end_markers:
            continue
        if not line.endswith("\\") and analyse("\n".join(begun)):
            commands.append("\n".join(begun))
            begun = []
        elif len(begun) > _MOST_LINES_OF_A_COMMAND:
            return None
    return None if begun else commands
