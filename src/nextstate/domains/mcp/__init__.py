"""Tool calls: records, the rules learned about each tool, and recorded replies."""

from pathlib import Path

from nextstate.domains.base import Domain
from nextstate.domains.mcp.learn import learn
from nextstate.domains.mcp.spec import McpSpec
from nextstate.domains.mcp.tracker import Toolbox
from nextstate.state.reading import read_exports

DOMAINS = [Domain("mcp", McpSpec, learn, Toolbox, Path(__file__).with_name("task.md"), read_exports)]
