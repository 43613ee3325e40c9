"""The text of `nextstate --help`: the main path, and then the commands by job."""

from typing import Any

from typer.core import TyperGroup

# A paragraph that starts with \b is not wrapped again.
INTRODUCTION = """Turn an agent's logs into a stateful simulator of its tools, which is called a world.

\b
The main path:
  nextstate demo                                 see it on an example
  nextstate build logs -o world                  learn a world from logs
  nextstate author world                         get its program written
  nextstate check world                          test that program
  nextstate serve world                          run an agent against it
  nextstate scenarios world                      make tests from the logs
  nextstate stress world --agent agent.py:main   find where the agent breaks
"""

GROUPS = {
    "Simulate": ["demo", "build", "author", "check", "serve", "play", "explore", "mcp-config", "share", "try-model"],
    "Test": ["scenarios", "stress", "view", "eval", "replay", "transfer", "bench"],
    "Data": ["record", "import", "summary", "clean", "split", "expand", "vary", "invent"],
    "Train": ["train", "export"],
}
_LONGEST_SUMMARY = 100


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in GROUPS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(_LONGEST_SUMMARY)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)
