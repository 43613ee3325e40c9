"""Makes one attempt at a script: restores the shell's state, runs the script, and reads the state back."""

import functools
import posixpath
import re
import shlex
from dataclasses import replace

import bashkit

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Attempt, Doubt
from nextstate.domains.shell.bash.commands import Commands
from nextstate.domains.shell.bash.disk import FILE_MODE, PROGRAM_FOLDER, RUN_PROGRAM, Disk
from nextstate.domains.shell.bash.interpreter import SHELL_COMMANDS, Finished, analyse, interpret, pristine_state
from nextstate.domains.shell.bash.placement import without_streams, without_text
from nextstate.domains.shell.bash.programs import after_anything, may_write
from nextstate.domains.shell.files import File, Folder
from nextstate.domains.shell.machine import Machine, Shell

_VARIABLE = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)")
_KEPT_BY_THE_SHELL = frozenset("_ PWD IFS OPTIND OPTARG REPLY PIPESTATUS BASH_REMATCH LINENO FUNCNAME".split())
_ODD_IN_THE_SHELL = re.compile(
    r"\$[$!]|\$\{?(RANDOM|SECONDS|BASH(?!_REMATCH)|EPOCH|SRANDOM|PPID)|\s-(nt|ot|ef)\s|(^|[;&|(])\s*time\s|\s~\w"
    r"|>\s*/dev/(std|tty)|>\(",
    re.M,
)
"""Process ids, the clock, devices and the like, which bashkit can only make up."""
_MISREAD_WORDS = {
    "test": re.compile(r"(^| )(-[rwtOGN]( |$)|-[defsx] (\S*(/\.\.\S*|\.\w+/))?( |$))"),
    "printf": re.compile(r"\\(x[89a-fA-F]|0?[23][0-7][0-7])"),
    "set": re.compile(r"(^| )-[a-z]*[xv]|xtrace|verbose"),
    "bash": re.compile(r"^-(?!l?c |n )"),
    "command": re.compile(r"^-[vV]"),
}
"""For the shell's own commands, the arguments on which bashkit and bash differ."""
_MISREAD_WORDS |= {"[": _MISREAD_WORDS["test"], "echo": _MISREAD_WORDS["printf"], "sh": _MISREAD_WORDS["bash"]}
_NOT_IN_EVERY_SH = re.compile(
    r"echo (-[eE]|.*\\)|\{\S*(,|\.\.)\S*\}|\[\[|==|<<<|&>|[<=]\(|\$'|\b(source|function|pipefail)\b"
)
_SHELL_ERROR = re.compile(r"^(?:(?:bash|\S+\.sh): (?:line \d+: )?(.*)|missing \])$", re.M)
_CHECKED_ERROR = re.compile(
    r"(cd: )?[^:]+: (No such file or directory|Not a directory|Permission denied|Read-only file system"
    r"|No space left on device|command not found|Is a directory)"
)
_NO_SPACE = re.compile(r"^(bash: line \d+: )(\S+)(: No space left on device)$", re.M)
_UNENDED_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*[A-Za-z_]")
_THROUGH_A_FOLDER = re.compile(r"[^./]/\.\.(/|$)")
_IN_THE_BACKGROUND = re.compile(r"(?<![&>|])&(\s*$|\s+(?=\w))", re.M)
_QUOTED = re.compile(r"""<<-?\s*(['"])(\w+)\1([^\n]*).*?\n\s*\2$|"(?:[^"\\]|\\.)*"|'[^']*'""", re.S | re.M)
_SHELL_SCRIPT = re.compile(rb"(?!#!)|#![^\n]*\b(ba)?sh\b")
_LINE_NUMBER = re.compile(r"(?<![\w/])bash: line \d+: ")
_MOVES = re.compile(r"\b(cd|pushd|popd|source|eval)\b|(^|[\s;&])\. ")
_SETS_OPTIONS = frozenset("alias exec set shopt trap ulimit umask".split())
_USES_THE_SHELL = (SHELL_COMMANDS | _SETS_OPTIONS) - {"echo", "false", "pwd", "true"}
_MORE_THAN_COMMANDS = re.compile(r"[$`({]|\[\[|(?<![&>|])&(?![&>])|\b(for|select|coproc|time)\b")
_SPECIAL_VARIABLES = frozenset("CDPATH HOME IFS LANG LC_ALL LC_COLLATE PROMPT_COMMAND PS1 PS2".split())
_LISTS_WITHOUT_OPERANDS = frozenset("declare env export readonly set shopt trap typeset".split())


def make_attempt(attempt: Attempt) -> None:
    """Runs the attempt's script, and fills the attempt in."""
    start = attempt.machine
    analysis = analyse(attempt.script)
    if analysis is None or analysis.truncated or start.shell.is_reconfigured or start.shell.cwd is None:
        _give_up(attempt, start)
        return
    _open_targets_first(attempt)
    commands = Commands(Disk(attempt))
    is_plain = _only_starts_commands(attempt.script) and isinstance(start.files.get(start.shell.cwd), Folder)
    preamble, script = _preamble(attempt, analysis), without_streams(attempt.script)
    finished = interpret(preamble, script, commands.disk, commands.run, commands.printed, leaves_shell_alone=is_plain)

    if commands.stopped:
        attempt.machine, attempt.output = commands.stopped
        attempt.waits = True
    elif not finished.is_whole or _went_astray(commands, analysis):
        _give_up(attempt, start)
        return
    else:
        attempt.output, attempt.status = _with_write_errors(attempt, commands.output), finished.status
        shell = start.shell if is_plain else _shell_after(attempt, start.shell, finished, analysis)
        status = None if attempt.gaps else finished.status
        if shell is not attempt.machine.shell or status != shell.status:
            attempt.machine = replace(attempt.machine, shell=replace(shell, status=status))
    if attempt.setting.is_interactive:
        attempt.output = _LINE_NUMBER.sub("bash: ", attempt.output)

    code = commands.disk.code
    if names := _unset_variables(_expanded_part(code, analysis), start):
        attempt.assumes(Doubt.VARIABLES, " ".join(names))
    if _is_made_up(attempt, code, analysis):
        attempt.output = None
        attempt.machine = _with_written_files_unknown(attempt.machine, start)
    if attempt.gaps and _passes_output_on(analysis) and may_write(attempt.script):
        attempt.machine = after_anything(attempt.machine)


@functools.lru_cache(maxsize=256)
def _only_starts_commands(script: str) -> bool:
    """Whether the script neither reads nor changes the shell's variables, options or working directory."""
    analysis = analyse(script)
    if analysis is None or analysis.is_opaque or _MORE_THAN_COMMANDS.search(_expanded_part(script, analysis)):
        return False
    return all(
        command.name and not (command.assignments or "/" in command.name or command.name in _USES_THE_SHELL)
        for command in analysis.commands
    )


def _went_astray(commands: Commands, analysis: bashkit.ScriptAnalysis) -> bool:
    """Whether bashkit did something that bash would not have done, or failed in words that have not been checked."""
    disk = commands.disk
    scripts = _executed(disk, analysis)
    if disk.is_spoiled or not all(map(_is_shell_script, scripts)):
        return True
    errors = _SHELL_ERROR.findall("".join(piece.errors for piece in commands.printed))
    if not all(map(_CHECKED_ERROR.fullmatch, errors)):
        return True
    # sh is dash on some machines, and bash on others.
    if "sh" in analysis.command_names or any(
        script.content.startswith(b"#!/bin/sh") for script in scripts if script.content
    ):
        if errors or _NOT_IN_EVERY_SH.search(disk.code):
            return True
    if any(_THROUGH_A_FOLDER.search(redirect.path or "") for redirect in analysis.redirects):
        return True
    reads_a_folder = any("Is a directory" in error for error in errors) and "<" in without_text(disk.code)
    return reads_a_folder or bool(_UNENDED_HERE_DOCUMENT.search(without_text(commands.attempt.script)))


def _with_write_errors(attempt: Attempt, output: str) -> str:
    """bashkit blames a full disk on the redirection. In bash, it is the command that fails to write."""

    def reworded(error: re.Match[str]) -> str:
        prefix, target, reason = error.groups()
        writer = re.search(rf"(\w+)([^;&|\n>]*)(>>?) *{re.escape(target)}(?!\S)", without_text(attempt.script))
        if writer and writer[1] in ("echo", "printf", "pwd"):
            return f"{prefix}{writer[1]}: write error{reason}"
        if writer is None or writer[1] != "cat":
            return UNKNOWN_TEXT
        # cat copies a file within the kernel unless it has to append, and then it names that file.
        sources = writer[2].partition("<")[0].split()
        return f"cat: {sources[0] if sources and writer[3] == '>' else 'write error'}{reason}"

    return _NO_SPACE.sub(reworded, output) if attempt.hit_condition else output


def _give_up(attempt: Attempt, start: Machine) -> None:
    """Nothing can be said of what the script did."""
    attempt.output = None
    attempt.gaps.clear()
    attempt.doubts.clear()
    attempt.machine = start
    analysis = analyse(attempt.script)
    if start.shell.is_reconfigured or may_write(attempt.script):
        attempt.machine = after_anything(start)
    is_reconfigured = start.shell.is_reconfigured or (analysis is not None and _reconfigures(analysis))
    stays = analysis is not None and not (is_reconfigured or analysis.is_opaque or may_move(attempt.script))
    shell = Shell(start.shell.cwd if stays else None, status=None, is_reconfigured=is_reconfigured)
    attempt.machine = replace(attempt.machine, shell=shell)


def may_move(script: str) -> bool:
    """Whether the script has a command that may change the working directory."""
    return _MOVES.search(script) is not None


def _open_targets_first(attempt: Attempt) -> None:
    files = attempt.machine.files
    for doubt, path in attempt.assumed:
        if doubt is Doubt.IS_OPENED_FIRST and isinstance(files.get(posixpath.dirname(path)), Folder):
            old = files.get(path)
            files = files.put(path, File(b"", old.mode if isinstance(old, File) else FILE_MODE))
            attempt.machine = replace(attempt.machine, files=files)


def _preamble(attempt: Attempt, analysis: bashkit.ScriptAnalysis) -> str:
    """Returns the commands that make a new shell into the machine's. They fit on the script's first line."""
    machine, shell = attempt.machine, attempt.machine.shell
    commands = [f"cd {_quoted(shell.cwd or '/')}", "unset OLDPWD"]
    variables = _known_variables(machine)
    for doubt, names in attempt.assumed:
        if doubt is Doubt.VARIABLES:
            variables |= {name: UNKNOWN_TEXT for name in names.split() if name != "PATH"}
            variables |= {"PATH": f"{PROGRAM_FOLDER}:{UNKNOWN_TEXT}"} if "PATH" in names.split() else {}
    for name, value in variables.items():
        is_plain = name in shell.variables and name not in shell.exported
        commands.append(f"{'' if is_plain else 'export '}{name}={_quoted(value)}")
    for name in analysis.command_names:
        # bashkit would read any file that is called by its path as a script of bash.
        if re.fullmatch(r"[\w.+/-]*/[\w.+-]+", name) and not _is_shell_script(machine.files.get(machine.locate(name))):
            commands.append(f'{name}() {{ {RUN_PROGRAM} {name} "$@"; }}')
    if "$?" in attempt.script:
        status = int(attempt.assumes(Doubt.STATUS)) if shell.status is None else shell.status
        commands.append(f"(exit {status})")
    return "; ".join(commands) + "; "


def _quoted(text: str) -> str:
    return shlex.quote(text).replace("\n", "'$'\\n''")


def _known_variables(machine: Machine) -> dict[str, str]:
    given = {"HOME": machine.home, "HOSTNAME": machine.host}
    return {name: value for name, value in given.items() if value} | dict(machine.shell.variables)


def _unset_variables(code: str, machine: Machine) -> list[str]:
    names = set(_VARIABLE.findall(code))
    if re.search(r"(^|[\s=:])~|\bcd\s*($|[;&|])", code, re.M):
        names.add("HOME")
    if re.search(r"\bcd\s+-", code):
        names.add("OLDPWD")
    return sorted(names - _known_variables(machine).keys() - _KEPT_BY_THE_SHELL)


def _is_shell_script(node: object) -> bool:
    return isinstance(node, File) and node.content is not None and _SHELL_SCRIPT.match(node.content) is not None


def _executed(disk: Disk, analysis: bashkit.ScriptAnalysis) -> list[File]:
    """Returns the files that bashkit may have run as scripts."""
    only_redirected = len(disk.read_by_shell) <= sum(not redirect.is_write for redirect in analysis.redirects)
    return [] if only_redirected else [File(content) for content in disk.read_by_shell]


def _is_made_up(attempt: Attempt, code: str, analysis: bashkit.ScriptAnalysis) -> bool:
    """Whether the script asks the shell for something that is particular to bashkit."""
    whole = analyse(code) or analysis
    for command in whole.commands:
        operands = [word for word in command.args if word is None or not word.startswith(("-", "+"))]
        sets_option = command.name == "set" and command.args
        if command.name in _LISTS_WITHOUT_OPERANDS and not operands and not sets_option:
            return True
        misread = _MISREAD_WORDS.get(command.name or "")
        if misread and misread.search(" ".join("?" if word is None else word for word in command.args)):
            return True
    prints_job = attempt.setting.is_interactive and _IN_THE_BACKGROUND.search(_QUOTED.sub("''", attempt.script))
    return bool(prints_job or _ODD_IN_THE_SHELL.search(_expanded_part(code, analysis)))


def _expanded_part(code: str, analysis: bashkit.ScriptAnalysis) -> str:
    """Returns the code without the quotations in which no shell expands anything."""
    if analysis.is_opaque or "trap" in analysis.command_names:
        return code
    return _QUOTED.sub(lambda quoted: quoted[0] if quoted[0].startswith('"') else (quoted[3] or "''"), code)


def _with_written_files_unknown(machine: Machine, start: Machine) -> Machine:
    machine = replace(machine, shell=replace(machine.shell, variables={}))
    return machine if machine.files is start.files else after_anything(machine)


def _passes_output_on(analysis: bashkit.ScriptAnalysis) -> bool:
    """Whether what one command prints may become the words of another."""
    return analysis.has_command_substitution or not {"xargs", "read", "eval"}.isdisjoint(analysis.command_names)


def _reconfigures(analysis: bashkit.ScriptAnalysis) -> bool:
    return bool(analysis.functions) or not _SETS_OPTIONS.isdisjoint(analysis.command_names)


def _shell_after(attempt: Attempt, before: Shell, finished: Finished, analysis: bashkit.ScriptAnalysis) -> Shell:
    state, pristine = finished.state, pristine_state()
    exported = state.env
    made_up = {**pristine.variables, **pristine.env, **_known_variables(replace(attempt.machine, shell=Shell()))}
    values = {**exported, **state.variables}
    variables = {
        name: value for name, value in values.items() if value != made_up.get(name) and name not in ("_", "PWD")
    }
    is_reconfigured = _reconfigures(analysis) or not _SPECIAL_VARIABLES.isdisjoint(variables)
    is_reconfigured = is_reconfigured or PROGRAM_FOLDER not in variables.pop("PATH", PROGRAM_FOLDER)
    if attempt.gaps and _passes_output_on(analysis):
        variables = {name: value for name, value in variables.items() if before.variables.get(name) == value}
    variables = {name: value for name, value in variables.items() if name.isidentifier() and UNKNOWN_TEXT not in value}
    return Shell(state.cwd, variables, frozenset(exported.keys() & variables), is_reconfigured=is_reconfigured)
