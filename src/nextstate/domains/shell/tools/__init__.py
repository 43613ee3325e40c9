"""The tools that the interpreter follows."""

from nextstate.domains.shell.attempt import Call, Doubt, NotFollowed, Result
from nextstate.domains.shell.disk import Disk
from nextstate.domains.shell.git.command import git
from nextstate.domains.shell.interpreter import run_stock_tool

_STOCK = frozenset("cat cp cut find grep head ls mkdir mv rm sed sort tail tee tr uniq wc".split())


def run_tool(disk: Disk, call: Call) -> Result:
    """Raises `NotFollowed` for a tool or an option that is not known to behave as the real one does."""
    if call.name == "git":
        return git(disk, call)
    if call.name not in _STOCK or (
        call.name == "ls" and any("l" in word for word in call.arguments if word[:1] == "-")
    ):
        raise NotFollowed
    result = run_stock_tool(call)
    is_search = call.name == "find" or (call.name == "grep" and any(word.startswith("-r") for word in call.arguments))
    if is_search and disk.attempt.assumes(Doubt.ORDER):
        return result._replace(output="".join(reversed(result.output.splitlines(keepends=True))))
    return result
