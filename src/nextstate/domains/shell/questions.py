"""What the world model is told about a machine, what it is asked to fill a gap, and how its answer is read."""

import difflib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.domains.base import BadPart, Question
from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Call, PathGap, ProgramGap, ProgramResult, Result
from nextstate.domains.shell.bash.disk import FILE_MODE
from nextstate.domains.shell.bash.programs import code_of, only_reads, plain_words
from nextstate.domains.shell.bash.run import Run
from nextstate.domains.shell.files import (
    ABSENT,
    UNSEEN,
    File,
    Folder,
    Link,
    Node,
    Unknown,
    absolute,
    changes,
    is_within,
    text_file,
)
from nextstate.domains.shell.machine import Machine

_LONGEST_FACT = 24_000
_LINES_IN_A_PART = 100
_MOST_NAMES = 200
_MOST_RELATED_FILES = 8
_IMPORTED = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+\(?\s*(\w*)|import\s+([\w.]+))", re.M)
_READ_BY = {"make": ["Makefile"], "npm": ["package.json"], "pnpm": ["package.json"], "yarn": ["package.json"]}
_TEXT = {"type": "string"}
_NAMES = {"type": "array", "items": _TEXT}
_CHANGE = closed_object(
    path=_TEXT, how={"type": "string", "enum": ["write", "replace", "delete", "other"]}, old=_TEXT, text=_TEXT
)
_PROGRAM_RESULT = closed_object(
    stdout=_TEXT, stderr=_TEXT, exit_code={"type": "integer"}, changed_files={"type": "array", "items": _CHANGE}
)
_ABOUT_A_PROGRAM = """Do not write the whole reply. Say only what this one program does, in {cwd}:
{command}
The shell then applies the pipes and redirections, so give all of its output. Answer with {{"reply": {{"stdout": \
"...", "stderr": "...", "exit_code": 0, "changed_files": []}}}}. Where both streams go to one place, put both in \
stdout, in the order in which they would appear there. List each file that the program itself changes, apart from \
caches and installed packages, as {{"path": "...", "how": "...", "old": "", "text": ""}}. "how" is "write" with the \
whole new text, "replace" with a piece that occurs once in the file as "old" and its replacement as "text", \
"delete", or "other" for a file or folder whose content you do not give."""
_ABOUT_A_GUESS = ", if folders are in the order of their names, and with made-up times, owners, ids and variables"
_ABOUT_A_PATH = """Do not write the whole reply. The shell will compute it once it knows what was at {path} just \
before this call. For a file, answer with its whole text: {{"reply": "..."}}. For a folder, list every path below it, \
relative to it, with a slash after each folder: {{"reply": ["a.txt", "sub/", "sub/b.txt"]}}. If nothing was there, \
answer {{"error": "absent"}}."""


def facts_about(machine: Machine, start: Folder, paths: Iterable[str], last_runs: Sequence[str] = ()) -> list[str]:
    """Returns what is known of the machine and of these paths, the most useful first."""
    facts = [f"The working directory is {machine.shell.cwd}."] if machine.shell.cwd else []
    if disk := machine.conditions.disk:
        facts.append(f"`df -h` prints:\n{disk.report(human=True)}")
    facts += [f"${name} is {value!r}." for name, value in machine.shell.variables.items() if name != "OLDPWD"]
    facts += [f"The last time that this command ran, the reply was:\n{reply}" for reply in last_runs]
    paths = list(dict.fromkeys([*paths, machine.shell.cwd or machine.root]))
    if difference := "".join(_difference(start, machine.files, paths)):
        facts.append(f"The changes since the episode began:\n{difference}")
    facts += filter(None, (_fact_about(path, machine.files.get(machine.files.resolve(path))) for path in paths))
    return [_shortened(fact) for fact in facts]


def best_guess(run: Run) -> str | None:
    """Returns what the interpreter printed, where it had only doubts about that."""
    attempt = run.first
    if attempt.output is None or run.gaps or UNKNOWN_TEXT in attempt.output or not attempt.script:
        return None
    doubt = "" if run.output is not None else _ABOUT_A_GUESS
    command = attempt.script.partition("\n")[0]
    return _shortened(f"`{command}` exits with {attempt.status} and prints{doubt}:\n{attempt.output}")


def _shortened(fact: str) -> str:
    left_out = len(fact) - _LONGEST_FACT
    return fact if left_out <= 0 else f"{fact[:_LONGEST_FACT]}\n[{left_out} more characters are left out]"


def _fact_about(path: str, node: Node) -> str | None:
    if isinstance(node, File):
        return f"{path} is a file." if node.text is None else f"{path} holds:\n{node.text}"
    if isinstance(node, Folder):
        names = [name + "/" * isinstance(child, Folder) for name, child in node.existing().items()]
        if not names and not node.is_complete:
            return None
        extent = "exactly" if node.is_complete and len(names) <= _MOST_NAMES else "at least"
        return f"{path} holds {extent}: {', '.join(names[:_MOST_NAMES]) or 'nothing'}"
    if isinstance(node, Unknown) and node.was and (earlier := _fact_about(path, node.was)):
        return f"Before a command that may have changed it, {earlier}"
    return None


def _difference(start: Folder, now: Folder, shown_whole: Sequence[str]) -> Iterator[str]:
    for path, old, new in changes(start, now):
        if isinstance(old, File | Link) and new is ABSENT:
            yield f"{path} was deleted.\n"
        elif isinstance(new, Unknown) and isinstance(old, File):
            yield f"{path} may have been changed.\n"
        elif isinstance(old, File) and isinstance(new, File) and old.text is not None and new.text is not None:
            lines = difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), path, path, n=12, lineterm="")
            yield from (f"{line}\n" for line in lines)
        elif old is ABSENT and isinstance(new, File) and path not in shown_whole:
            yield f"{path} was created.\n"


def looked_up(machine: Machine, query: str) -> list[str]:
    """Returns the file or folder at a path, a range of a file's lines, or else the known lines that hold a text."""
    if span := re.fullmatch(r"(.+):(\d{1,9})-(\d{1,9})", query):
        return _lines_of(machine, span[1], int(span[2]), int(span[3]))
    path = machine.files.resolve(machine.locate(query or "."))
    if fact := _fact_about(path, machine.files.get(path)):
        # Each part is a fact of its own, so that the start of a long file is shown even if the rest does not fit.
        lines = fact.split("\n")
        return ["\n".join(lines[first : first + _LINES_IN_A_PART]) for first in range(0, len(lines), _LINES_IN_A_PART)]
    found = []
    for name, node in machine.files.walk("/"):
        if isinstance(node, File) and query in (text := node.text or ""):
            found += [f"{name}:{at}:{line}" for at, line in enumerate(text.split("\n"), 1) if query in line]
    return found


def _lines_of(machine: Machine, name: str, first: int, last: int) -> list[str]:
    node = machine.files.get(machine.files.resolve(machine.locate(name)))
    lines = node.text.split("\n") if isinstance(node, File) and node.text else []
    return [f"{at}:{line}" for at, line in enumerate(lines, 1) if first <= at <= last]


def paths_that_matter(machine: Machine, call: Call) -> list[str]:
    """Returns the known paths that a call names, and the files that their code imports."""
    words = [*([call.name] if "/" in call.name else []), *call.arguments, *_READ_BY.get(call.name, ())]
    names = [word.partition("::")[0].rpartition("=")[2] for word in words if word and "\n" not in word]
    paths = [call.path(name) for name in names if name and not name.startswith("-")]
    paths = [path for path in paths if machine.files.get(path) not in (ABSENT, UNSEEN)]
    if only_reads(plain_words(call)):
        return paths
    paths += [test for path in paths for test in _tests_in(machine, path)] if paths else _tests_run_by(machine, call)
    files = [machine.files.get(path) for path in paths if path.endswith(".py")]
    sources = [code_of(machine, call)[0], *(node.text for node in files if isinstance(node, File))]
    imported = [path for source in sources if source for path in _imported_files(machine, call, source)]
    return [*paths, *list(dict.fromkeys(imported))[:_MOST_RELATED_FILES]]


def _tests_run_by(machine: Machine, call: Call) -> list[str]:
    return _tests_in(machine, call.cwd) if plain_words(call)[0] in ("pytest", "unittest") else []


def _tests_in(machine: Machine, folder: str) -> list[str]:
    node = machine.files.get(folder)
    paths = (path for path, _ in node.walk(f"{folder}/")) if isinstance(node, Folder) else ()
    return [path for path in paths if re.search(r"/(test_\w+|\w+_test)\.py$", path)][:_MOST_RELATED_FILES]


def _imported_files(machine: Machine, call: Call, source: str) -> Iterator[str]:
    for package, name, module in _IMPORTED.findall(source):
        stem = (package or module).strip(".").replace(".", "/")
        candidates = [f"{stem}/{name}.py", f"{stem}.py", f"{stem}/__init__.py"]
        paths = [absolute(top, name) for top in (call.cwd, f"{machine.root}/src") for name in candidates]
        yield from [path for path in paths if isinstance(machine.files.get(path), File)][:1]


def about_program(gap: ProgramGap, start: Folder, last_runs: Sequence[str]) -> Question:
    call = gap.call
    facts = facts_about(gap.machine, start, paths_that_matter(gap.machine, call), last_runs)
    if call.input:
        facts.insert(1, _shortened(f"The program's standard input is:\n{call.input}"))
    part = _ABOUT_A_PROGRAM.format(cwd=call.cwd, command=shlex.join([call.name, *call.arguments]))
    return Question(facts=facts, schema=_PROGRAM_RESULT, may_fail=False, part=part)


def about_path(gap: PathGap, machine: Machine, start: Folder) -> Question:
    node = machine.files.get(gap.path)
    schema = _TEXT if isinstance(node, File) else _NAMES if isinstance(node, Folder) else {"anyOf": [_TEXT, _NAMES]}
    facts = facts_about(machine, start, [gap.path, posixpath.dirname(gap.path)])
    part = _ABOUT_A_PATH.format(path=gap.path)
    return Question(facts=facts, schema=schema, may_fail=isinstance(node, Unknown), part=part)


def program_result(gap: ProgramGap, answer: Json, *, is_error: bool) -> ProgramResult:
    """Reads the model's answer to `about_program`. Bare text is taken as the output alone."""
    if isinstance(answer, str):
        return ProgramResult(Result(_with_newline(answer), status=int(is_error)))
    match answer:
        case {"stdout": str(output), "exit_code": int(status)} if UNKNOWN_TEXT not in output:
            errors = str(answer.get("stderr") or "")
            changed = _changed_nodes(gap, answer.get("changed_files") or [])
            return ProgramResult(Result(output, errors, status % 256), changed)
    raise BadPart('the reply must be an object with "stdout", "stderr", "exit_code" and "changed_files"')


def _changed_nodes(gap: ProgramGap, listed: Json) -> dict[str, Node]:
    changed: dict[str, Node] = {}
    for change in listed if isinstance(listed, list) else [listed]:
        if not (isinstance(change, dict) and isinstance(change.get("path"), str)):
            raise BadPart('each changed file needs a "path" and a "how"')
        path = gap.machine.files.resolve(gap.call.path(change["path"]))
        old = changed.get(path) or gap.machine.files.get(path)
        if gap.machine.conditions.obstacle(posixpath.dirname(path) if old is ABSENT else path):
            raise BadPart(f"{path} cannot be written, so the program fails on it")
        changed[path] = _changed_node(path, old, change)
    return changed


def _changed_node(path: str, old: Node, change: dict[str, Json]) -> Node:
    mode = old.mode if isinstance(old, File) else FILE_MODE
    match change:
        case {"how": "delete"}:
            return ABSENT
        case {"how": "write", "text": str(text)} if not isinstance(old, Folder):
            return text_file(text, mode)
        case {"how": "replace", "old": str(piece), "text": str(text)} if isinstance(old, File) and old.text is not None:
            if not piece or old.text.count(piece) != 1:
                raise BadPart(f'"old" must occur exactly once in {path}, and it occurs {old.text.count(piece)} times')
            return text_file(old.text.replace(piece, text), mode)
    return UNSEEN


def with_invented(machine: Machine, gap: PathGap, answer: Json, *, is_error: bool) -> Machine:
    """Reads the model's answer to `about_path`. What was already known stays as it is."""
    files = machine.files
    known = files.get(gap.path)
    if is_error and isinstance(known, Unknown):
        return replace(machine, files=files.put(gap.path, ABSENT))
    if isinstance(answer, str) and not is_error and not isinstance(known, Folder):
        if any(path == gap.path and text in answer for path, text in machine.refused_writes):
            raise BadPart(f"the write to {gap.path} failed, so that text is not in it. Say what was there before")
        mode = known.mode if isinstance(known, File) else FILE_MODE
        return replace(machine, files=files.put(gap.path, text_file(_with_newline(answer), mode)))
    if isinstance(answer, list) and not isinstance(known, File) and all(isinstance(name, str) for name in answer):
        return replace(machine, files=files.put(gap.path, _with_known(_listed(gap.path, answer), known)))
    kind = "a folder" if isinstance(known, Folder) else "a file"
    raise BadPart(f"{gap.path} is {kind}. A file is given as its text, and a folder as a list of paths")


def _listed(path: str, names: Sequence[str]) -> Folder:
    folder = Folder()
    for name in names:
        inner = absolute(path, name)
        if inner != path and is_within(inner, path) and folder.get(inner[len(path) :]) is ABSENT:
            folder = folder.put(inner[len(path) :], Folder() if name.endswith("/") else File())
    return folder


def _with_known(invented: Node, known: Node) -> Node:
    if isinstance(known, Unknown):
        return invented
    if not isinstance(known, Folder) or (known.is_complete and not isinstance(invented, Folder)):
        return known
    listed = invented if isinstance(invented, Folder) else Folder()
    names = {**listed.children, **known.children}
    children = {name: _with_known(listed.get(name), known.get(name)) for name in names}
    return Folder({name: node for name, node in children.items() if node is not ABSENT}, ABSENT, known.mode)


def _with_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
