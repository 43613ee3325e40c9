"""What is shown of a real MCP server's standard error."""

import asyncio
import sys

import pytest

from nextstate.core.errors import InputError
from nextstate.real.mcp import environment_of, server_from

NOISY = """
import runpy, sys
print("chatter", file=sys.stderr)
runpy.run_module("nextstate.example.server", run_name="__main__")
"""


async def tools_of(code):
    environment = environment_of(server_from([sys.executable, "-c", code]))
    try:
        await environment.reset()
        return environment.tools
    finally:
        await environment.close()


def test_a_server_that_works_is_quiet(capfd):
    assert asyncio.run(tools_of(NOISY))
    assert "chatter" not in capfd.readouterr().err


def test_the_error_about_a_server_that_fails_has_its_last_lines():
    with pytest.raises(InputError, match="no such database"):
        asyncio.run(tools_of("raise SystemExit('no such database')"))
