"""The tools that the interpreter follows. Each was compared with the GNU tool, in the C.UTF-8 locale.

bashkit's own version of a tool is used where it is right (`stock`). The rest are written here, because bashkit's
differ in order, wording or exit status, or cannot leave a file unread.
"""

from collections.abc import Callable

from nextstate.domains.shell.bash.attempt import Call, NotFollowed, Result
from nextstate.domains.shell.bash.disk import Disk
from nextstate.domains.shell.git.command import git
from nextstate.domains.shell.tools import find, grep, ls, reading, stock, writing
from nextstate.domains.shell.tools.base import ToolRun

_TOOLS: dict[str, Callable[[ToolRun], None]] = {
    **dict.fromkeys(stock.FILTERS, stock.run_filter),
    **dict.fromkeys(("basename", "dirname", "expr", "seq"), stock.run_on_words),
    **dict.fromkeys(("grep", "egrep", "fgrep"), grep.grep),
    "awk": stock.awk,
    "cat": reading.cat,
    "chmod": writing.chmod,
    "cp": writing.cp,
    "df": reading.df,
    "diff": stock.diff,
    "find": find.find,
    "head": reading.head_or_tail,
    "ln": writing.ln,
    "ls": ls.ls,
    "mkdir": writing.mkdir,
    "mv": writing.mv,
    "readlink": reading.readlink,
    "realpath": reading.realpath,
    "rm": writing.rm,
    "rmdir": writing.rmdir,
    "sed": stock.sed,
    "sleep": reading.sleep,
    "tail": reading.head_or_tail,
    "tee": writing.tee,
    "touch": writing.touch,
    "tr": stock.tr,
    "wc": reading.wc,
    "whoami": reading.whoami,
    "xargs": find.xargs,
}


def run_tool(disk: Disk, call: Call) -> Result:
    """Raises `NotFollowed` for a tool or an option that is not known to behave as the real one does."""
    if call.name == "git":
        return git(disk, call)
    if call.name not in _TOOLS:
        raise NotFollowed
    run, gaps = ToolRun(disk, call), len(disk.attempt.gaps)
    try:
        _TOOLS[call.name](run)
    except OSError:
        if len(disk.attempt.gaps) == gaps:
            raise NotFollowed from None
    return run.result()
