"""What a program may have changed, where nobody says what it did change.

A program is any command that the interpreter does not follow. The less that is known of it, the more is forgotten:
nothing for a reader or a test run, the files that it names for an editor or a script, and otherwise every file.
"""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Call
from nextstate.domains.shell.bash.interpreter import SHELL_COMMANDS, analyse
from nextstate.domains.shell.conditions import pages
from nextstate.domains.shell.files import File, Folder, Node, Unknown, last_known, with_folder
from nextstate.domains.shell.machine import FOLDERS_OF_ANY_MACHINE, Machine

_READERS = frozenset(
    """ack ag arch base64 basename bc cal cat cksum clear cmp column comm cut date df diff dig dirname du echo egrep
    expand expr fgrep file fmt fold free grep groups head hexdump history host hostname id join jq less locale ls lsof
    man md5sum more netstat nl nproc od paste pgrep ping printenv ps readlink realpath rev rg seq sha1sum sha256sum
    sha512sum sleep ss stat strings tac tail top tr type uname uptime wc whereis which who whoami xxd yes zcat
    flake8 mypy pyflakes pylint pyright""".split()
)
_WRITES_ONLY_WITH = {
    "awk": re.compile(r"inplace|>\s*\"|>>|\bsystem\b|\|\s*\""),
    "curl": re.compile(r"^-\w*[oO]|^--(output|remote-name)"),
    "find": re.compile(r"^-(delete|fprint|fls)"),
    "sed": re.compile(r"^-[A-Za-z]*i|^--in-place|(^|[;\s/])[gip]*w\s"),
    "sort": re.compile(r"^-[A-Za-z]*o|^--output"),
    "tree": re.compile(r"^-[A-Za-z]*o"),
    "uniq": re.compile(r"^[^-]"),
}
_CHANGES_ITS_OPERANDS = frozenset("chgrp chmod chown cp install ln mkdir mv rm rmdir sed tee touch truncate".split())
_GIT_READER = re.compile(
    r"((-[Cc] \S+|--no-pager|-P) )*"
    r"((blame|cat-file|check-ignore|describe|diff|grep|log|ls-files|ls-tree|merge-base|reflog|rev-list|rev-parse"
    r"|shortlog|show|status|clean (-[dx]*n[dx]*|--dry-run)|stash list|stash show|config --get|config --list|--version) "
    r"|(branch|remote|tag)( (-[avrl]+|--all|--verbose|--list|--show-current))* $)"
)
_GIT_BOOKKEEPING = re.compile(r"git (add|branch|commit|fetch|tag) ")
"""These change what git holds, and no file of the work tree."""
_EDITS_IN_PLACE = re.compile(r"(autopep8|black|clang-format|gofmt|isort|prettier|yapf) |perl -(0*pi|i -\w*p\w*) ")
_TEST_RUN = re.compile(
    r"(pytest|py\.test|unittest|nose2?|nosetests|doctest|py_compile|compileall|jest|vitest|mocha|rspec|phpunit)\b"
    r"|(npm|pnpm|yarn|go|cargo|make|mvn|gradle) (run )?(test|check)\b"
)
_REWRITES_IN_TESTS = re.compile(r"^(-u|--.*(update|snapshot|fix|xml|html|report|output|log).*)$")
_INSTALLS_ELSEWHERE = re.compile(r"(pip3?|uv pip|conda|apt|apt-get|apk|yum|dnf) (?!download|wheel)")
_INTERPRETERS = re.compile(r"python[\d.]*|node|ruby|perl|php")
_WRITING_CODE = re.compile(
    r"""['"](w[bt]?\+?|[ax][bt]\+?|[axr]t?b?\+b?)['"]|(open|mode|File)[^\n]*['"]([ax]|>>?)['"]|write(?!\(.*std)|"""
    r"""\b(save\w*|dump|to_(csv|excel|parquet)|unlink|remove|rename|rmtree|rmdir|mkdir|makedirs|touch|chmod|shutil|"""
    r"""fileinput|connect)\b|os\.replace|[aA]ppendFile"""
)
_FINDS_FILES = re.compile(r"\b(r?glob|iglob|walk|listdir|scandir|iterdir|readdir\w*)\b|\bos\.chdir\b")
_STARTS_PROGRAMS = re.compile(r"\b(subprocess|system|popen|child_process|exec\w*)\b")
_STRING = re.compile(r"""(?=['"]([\w./@+ -]{1,200})['"])""")
_LOOKS_LIKE_PATH = re.compile(r"[\w./@+-]*(\w\.[A-Za-z]\w{0,7}|\w/\w[\w.-]*)")
_ANY_NEW_NAME = "*"
"""Forgetting this name in a folder means that its listing is no longer known, while its files still are."""
_PLAIN_PATCH_OPTION = re.compile(
    r"-(p1|[-vRNsi]?)|--(verbose|reverse|forward|recount|whitespace=\w+|ignore-whitespace)"
)
_PATCHED_FILE = re.compile(r"^(?:---|\+\+\+) ([^\t\n]+)", re.M)
_UNUSUAL_PATCH = re.compile(r"^(rename|copy|old mode|GIT binary|index 0+\.\.e69de29|index e69de29|\*\*\*|Index:)", re.M)
_IMPORT = re.compile(r"^\s*(?:from|import)\s+([\w.]+)", re.M)


def plain_words(call: Call) -> list[str]:
    """Returns the call without what only leads up to its program, as `sudo` and `python -m` do."""
    words = [call.name, *call.arguments]
    while len(words) > 1 and words[0] in ("sudo", "npx", "nohup", "nice"):
        words = words[1:]
    words[0] = posixpath.basename(words[0])
    if len(words) > 2 and ((words[0].startswith("python") and words[1] == "-m") or words[:2] == ["uv", "run"]):
        return words[2:]
    return words


def only_reads(words: Sequence[str]) -> bool:
    """Whether a command is sure to change nothing."""
    program, *arguments = words
    if program == "find" and not all(map(only_reads, _started_by_find(arguments))):
        return False
    if program in _WRITES_ONLY_WITH:
        return not any(_WRITES_ONLY_WITH[program].search(word) for word in arguments)
    if [program, *arguments[:1]] == ["git", "apply"]:
        return "--check" in arguments and "--apply" not in arguments
    if program == "git":
        return _GIT_READER.match(" ".join(arguments) + " ") is not None
    return program in _READERS or arguments in (["--help"], ["--version"], ["-V"])


def _started_by_find(arguments: Sequence[str]) -> Iterator[list[str]]:
    words = iter(arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            yield list(itertools.takewhile(lambda word: word not in (";", "+"), words)) or [""]


def is_test_run(words: Sequence[str]) -> bool:
    return bool(_TEST_RUN.match(" ".join(words))) and not any(map(_REWRITES_IN_TESTS.match, words))


@functools.lru_cache(maxsize=256)
def may_write(script: str) -> bool:
    """Whether a script may change a file, to judge by its text alone. A test run is taken to change none."""
    analysis = analyse(script)
    if analysis is None or analysis.is_opaque:
        return True
    if any(redirect.is_write and redirect.path != "/dev/null" for redirect in analysis.redirects):
        return True
    for command in analysis.commands:
        words = [word or "" for word in [command.name, *command.args]]
        if command.name in ("xargs", "timeout", "env", "command", "exec", "builtin"):
            words = next((words[at:] for at, word in enumerate(words) if at and word[:1].isalpha()), [":"])
        if words[0] and words[0] not in SHELL_COMMANDS - {"bash", "sh", "source", "."}:
            words = plain_words(Call(words[0], words[1:], "/"))
            if not (only_reads(words) or is_test_run(words)):
                return True
    return False


def harmless_names(machine: Machine, call: Call) -> list[str]:
    """Returns the entries of `ShellSpec.harmless` that would apply to the call: its first words, and with ` FILE`."""
    words = [call.name, *call.arguments]
    length = next((at + 1 for at, word in enumerate(words) if at and not word.startswith("-")), len(words))
    name = re.sub(r"\b\d+\b", "0", " ".join(words[:length]))
    return [name, f"{name} FILE"] if _named_files(machine, call, words[length:]) else [name]


def after_program(machine: Machine, call: Call) -> Machine:
    """Returns what is still known after the call."""
    words = plain_words(call)
    if only_reads(words):
        return machine
    if re.match(r"py|pip", posixpath.basename(call.name)):
        machine = replace(machine, may_have_caches=True)
    if "install" in words:
        conditions = replace(machine.conditions, installed=machine.conditions.installed.union(words))
        machine = replace(machine, conditions=conditions)
    if _GIT_BOOKKEEPING.match(" ".join(words) + " ") and not (machine.git and machine.git.has_hooks):
        return replace(machine, git=None)
    paths = _paths_it_may_change(machine, call, words)
    if paths is not None:
        return _without(machine, paths)
    may_use_git = re.search(r"\bgit\b", " ".join([*words, code_of(machine, call)[0] or ""]))
    return replace(after_anything(machine), git=None if may_use_git else machine.git)


def after_anything(machine: Machine) -> Machine:
    """Returns the machine after something that may have changed anything. Only the usual folders are sure to remain."""
    files = machine.files.forget("/")
    for folder in (machine.root, machine.home, machine.shell.cwd, *FOLDERS_OF_ANY_MACHINE):
        if folder and isinstance(machine.files.get(folder), Folder):
            files = with_folder(files, folder)
    return replace(machine, files=files, git=None)


def with_changes(after: Machine, before: Machine, changed: Mapping[str, Node]) -> Machine:
    """Returns the machine after a program that is said to have changed these paths and no others."""
    files, conditions = before.files, after.conditions
    for path, node in changed.items():
        conditions = conditions.freeing(path, pages(files.get(path)) - pages(node))
        files = files.forget(path) if isinstance(node, Unknown) else files.put(path, node)
    return replace(after, files=files, conditions=conditions)


def _without(machine: Machine, paths: Sequence[str]) -> Machine:
    files, conditions = machine.files, machine.conditions
    for path in paths:
        # What the program did with the room is not known, so the disk is no longer taken to be full.
        conditions = conditions.freeing(path, pages(files.get(path)))
        files = files.forget(files.resolve(path, follows_last=False)).forget(files.resolve(path))
    return replace(machine, files=files, conditions=conditions)


def _paths_it_may_change(machine: Machine, call: Call, words: list[str]) -> list[str] | None:
    """Returns None if the call may change any path."""
    program, *arguments = words
    operands = [word for word in arguments if not word.startswith("-")]
    if any(UNKNOWN_TEXT in word for word in arguments):
        return None
    if program in _CHANGES_ITS_OPERANDS:
        return _operand_paths(call, program, arguments)
    if is_test_run(words):
        return []
    if _EDITS_IN_PLACE.match(" ".join(words)):
        names = operands[1:] if program == "perl" else operands  # perl's first operand is its code.
        edited = [call.path(name) for name in names]
        if edited and all(isinstance(last_known(machine.files.get(path)), File) for path in edited):
            return edited
    if program == "patch" or words[:2] == ["git", "apply"]:
        return _patched_paths(machine, call, arguments if program == "patch" else arguments[1:])
    name, *with_file = harmless_names(machine, call)
    if f"{name} FILE" in machine.harmless:
        return []
    if name in machine.harmless:
        return _named_files(machine, call, operands[1:]) if with_file else []
    if _INSTALLS_ELSEWHERE.match(" ".join(words) + " "):
        builds_here = any(word.startswith(".") or "/" in word for word in operands)
        built = [call.path("build"), call.path(_ANY_NEW_NAME)] if builds_here else []
        return ["/usr", "/etc", "/var", "/opt", *built]
    if _INTERPRETERS.fullmatch(program) or "/" in call.name:
        return _paths_in_code(machine, call)
    return None


def _operand_paths(call: Call, program: str, arguments: list[str]) -> list[str]:
    operands = [word for word in arguments if not word.startswith("-")]
    if program in ("cp", "ln") and len(operands) > 1 and not any(word.startswith(("-t", "--t")) for word in arguments):
        operands = operands[-1:]
    elif program in ("chgrp", "chmod", "chown", "sed") and len(operands) > 1:
        operands = operands[1:]
    backups = [word.partition("i")[2] for word in arguments if program == "sed" and re.match(r"-\w*i\W", word)]
    return [call.path(name + suffix) for name in operands for suffix in ["", *backups]]


def _patched_paths(machine: Machine, call: Call, arguments: list[str]) -> list[str] | None:
    """Returns the files that a known unified diff names, and those that `patch` may leave beside them."""
    names = [word for word in arguments if not _PLAIN_PATCH_OPTION.fullmatch(word)]
    if len(names) != (call.input is None) or (names and call.name != "git" and "-i" not in arguments):
        return None
    node = machine.files.get(machine.files.resolve(call.path(names[0]))) if names else None
    text = node.text if isinstance(node, File) else call.input
    if not text or UNKNOWN_TEXT in text or call.cwd != machine.root or _UNUSUAL_PATCH.search(text):
        return None
    named = [name for name in _PATCHED_FILE.findall(text) if name != "/dev/null"]
    if len(named) < text.count("diff --git ") or not all(re.fullmatch(r"[\w.+/-]+", name) for name in named):
        return None
    if call.name != "git" and "-p1" not in arguments:
        return None
    named = [name.partition("/")[2] or name for name in named]
    suffixes = [""] if call.name == "git" else ["", ".orig", ".rej"]
    return [call.path(name + suffix) for name in named for suffix in suffixes] or None


def _named_files(machine: Machine, call: Call, words: Sequence[str]) -> list[str]:
    """Returns the paths among these words that exist or look as if they could."""
    paths = []
    for word in words:
        name = word.rpartition("=")[2]
        exists = isinstance(machine.files.get(call.path(name)), File | Folder)
        if name and not name.startswith("-") and (exists or _LOOKS_LIKE_PATH.fullmatch(name)):
            paths.append(call.path(name))
    return paths


def code_of(machine: Machine, call: Call) -> tuple[str | None, list[str]]:
    """Returns the code that an interpreter is called on, or None if that is not known, and the code's arguments."""
    words = list(call.arguments)
    if not _INTERPRETERS.fullmatch(posixpath.basename(call.name)):
        words.insert(0, call.name)
    while words and words[0] in ("-u", "-B", "-I", "-O"):
        del words[0]
    if words[:1] in (["-c"], ["-e"]) and len(words) > 1:
        return words[1], words[2:]
    if not words or words[0] == "-":
        return call.input, words[1:]
    script = machine.files.get(machine.files.resolve(call.path(words[0])))
    return (script.text if isinstance(script, File) else None), words[1:]


def _paths_in_code(machine: Machine, call: Call) -> list[str] | None:
    """Code that writes is taken to write only to the paths that it or its arguments spell out."""
    code, arguments = code_of(machine, call)
    if code is None or UNKNOWN_TEXT in code or _STARTS_PROGRAMS.search(code):
        return None
    named = _named_files(machine, call, arguments)
    if not any(_WRITING_CODE.search(text) for text in [code, *_imported_neighbours(machine, call, code)]):
        return named
    literals = [text for text in _STRING.findall(code) if text.strip(" ./")]
    named += _named_files(machine, call, literals)
    if _FINDS_FILES.search(code) or not (named or "tempfile" in code or "IO(" in code):
        return None
    # A bare name may be joined to any folder.
    bare = {text for text in literals if "/" not in text and "." in text}
    root = machine.files.get(machine.root)
    known = root.walk(f"{machine.root}/") if bare and isinstance(root, Folder) else ()
    return [*named, *(path for path, _ in known if posixpath.basename(path) in bare), f"/tmp/{_ANY_NEW_NAME}"]


def _imported_neighbours(machine: Machine, call: Call, code: str) -> Iterator[str]:
    """Yields the modules that the code imports from single files in its working directory."""
    for module in _IMPORT.findall(code):
        node = machine.files.get(call.path(f"{module}.py"))
        if isinstance(node, File) and node.text:
            yield node.text
