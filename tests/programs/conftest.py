import pytest

from nextstate import Scenario, World
from nextstate.domains.mcp.spec import McpSpec
from tests.helpers import Session

IMPORTS = "from nextstate import Observation, Table, Unknown, reveals, touches\n"


@pytest.fixture
def sandboxed():
    """Starts an episode in a world that has nothing but this program. Its first line is the file's second."""

    def start(source, state=None, seed=0, model=None, **scenario):
        world = World(McpSpec(domain="mcp"), [], state, program=IMPORTS + source.strip("\n"))
        return Session(world, Scenario(**scenario), seed, model=model)

    return start


@pytest.fixture(params=["program.py", "--python"])
def either(request, sandboxed, tmp_path):
    """The same, once in the sandbox and once as the user's own Python file."""

    def start(source, state=None, seed=0, **scenario):
        (tmp_path / "tools.py").write_text(IMPORTS + source.strip("\n"))
        world = World(McpSpec(domain="mcp"), [], state)
        return Session(world, Scenario(**scenario), seed, python=tmp_path / "tools.py")

    return sandboxed if request.param == "program.py" else start
