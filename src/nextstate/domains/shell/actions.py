"""The actions of the terminal and of the coding tools."""

from nextstate.core.types import Tool
from nextstate.domains.simple import arguments_schema

COLUMNS = 160
ROWS = 40
_KEYSTROKES = arguments_schema("keystrokes", keystrokes="string", duration={"type": "number", "minimum": 0})
TERMINAL_TOOLS = (
    Tool(
        "keystrokes",
        "Type into a terminal. A newline runs a command, C-c is Ctrl-C, and empty keystrokes wait. "
        "`duration` is the longest wait in seconds.",
        arguments_schema("commands", commands={"type": "array", "items": _KEYSTROKES}),
    ),
)
SWE_TOOLS = (
    Tool("read_file", "Read a file.", arguments_schema("path", path="string")),
    Tool(
        "write_file", "Create or replace a file.", arguments_schema("path", "content", path="string", content="string")
    ),
    Tool(
        "edit_file",
        "Replace text that occurs exactly once in a file.",
        arguments_schema("path", "old_string", "new_string", path="string", old_string="string", new_string="string"),
    ),
    Tool("search", "Find lines that contain a text.", arguments_schema("pattern", pattern="string", path="string")),
    Tool("bash", "Run a command, from the repository's root.", arguments_schema("command", command="string")),
)
