"""`git grep`, which is `grep` over the tracked files."""

from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import Call, Result
from nextstate.domains.shell.bash.interpreter import run_command
from nextstate.domains.shell.files import File, Link
from nextstate.domains.shell.git.options import Options, require
from nextstate.domains.shell.git.paths import printed
from nextstate.domains.shell.git.work_tree import WorkTree

_FLAGS = "-n|--line-number -i|--ignore-case -w|--word-regexp -l|--files-with-matches -E -F -I"


def grep(tree: WorkTree, words: Sequence[str]) -> Result:
    options = Options(words, _FLAGS, "-e -A -B -C")
    require(not tree.is_on_terminal and options.operands[:1] + options.given.get("-e", []))
    patterns = options.given.pop("-e", None) or [options.operands.pop(0)]
    revisions, pathspec = tree.revisions_and_paths(options)
    require(not revisions and all(patterns))
    if not pathspec.patterns:
        pathspec = tree.pathspec(["."])
    files = tree.snapshot(sorted(filter(pathspec.matches, tree.history.index)))
    require(files and all(isinstance(node, File | Link) for node in files.values()))
    names = [printed(path, tree.folder) for path, node in files.items() if isinstance(node, File)]
    arguments = [name + "".join(values[-1:]) for name, values in options.given.items()]
    arguments += [word for pattern in patterns for word in ("-e", pattern)]
    require(names)
    result = run_command(Call("grep", ["-H", *arguments, "--", *names], tree.cwd))
    # git has its own words for a match in a binary file.
    require(not result.errors)
    return result
