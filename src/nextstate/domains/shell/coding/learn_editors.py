"""Learns how each file tool words its outcomes. Recordings choose among the known wordings, or give their own."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nextstate.core.types import Trajectory, Turn
from nextstate.domains.shell.bash.attempt import Setting
from nextstate.domains.shell.bash.run import run_action
from nextstate.domains.shell.coding.calls import SweCall, classify
from nextstate.domains.shell.coding.file_tools import FileTool, reports_failure
from nextstate.domains.shell.coding.operations import is_cut_short
from nextstate.domains.shell.coding.templates import VARYING, fill, literal_text
from nextstate.domains.shell.coding.window import HEADER
from nextstate.domains.shell.coding.wordings import NUMBERED, Editor, Outcome, Style
from nextstate.domains.shell.files import File, Folder, text_file
from nextstate.domains.shell.learn import replay_of
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.repository import Repository
from nextstate.domains.shell.spec import ShellSpec
from nextstate.domains.shell.swe import SweTracker

_CLAUDE_CODE_TOOLS = frozenset("Read Write Edit MultiEdit Glob Grep LS".split())
_LONGEST = {"nextstate": 30_000, "claude-code": 40_000, "openhands": 16_000, "swe-agent": 16_000}
_NEARLY_ALL = 0.8
_MOST_EXAMPLES = 50
_FILES_WITH_BLANK_END = 0.15
"""If more reads than this end in an empty line, the tool shows the nothing after the last line end as a line."""
_LONGEST_WORDING = 600
_DURATION = re.compile(r"(?i)((?:duration|time)\w*\W{1,3})\d+(\.\d+)?")
_READS = ("whole", "rest", "part")


class _Example(NamedTuple):
    outcome: Outcome
    reply: str

    def has(self, template: str) -> bool:
        if VARYING not in template:
            return fill(template, self.outcome.values) == self.reply
        pieces = [re.escape(fill(piece, self.outcome.values)) for piece in template.split(VARYING)]
        return re.fullmatch(r"[\d.]+".join(pieces), self.reply) is not None


def first_editors(spec: ShellSpec, trajectories: Sequence[Trajectory], *, is_own: bool) -> dict[str, Editor]:
    """Returns each file tool's style and numbering, which its name and the form of its replies give."""
    turns: dict[str, list[Turn]] = {name: [] for name in spec.tools}
    for trajectory in trajectories:
        for turn in trajectory.turns:
            turns.setdefault(turn.action.name, []).append(turn)
    if "Bash" in turns or len(_CLAUDE_CODE_TOOLS & turns.keys()) > 1:
        turns = {name: [] for name in sorted(_CLAUDE_CODE_TOOLS)} | turns
    editors = {}
    for name, own_turns in turns.items():
        style = "nextstate" if is_own and name.endswith("_file") else _style(name, own_turns, set(turns))
        kinds = {classify(turn.action).kind for turn in own_turns}
        if style != "plain" or kinds - {"shell", "look", "other"}:
            editors[name] = Editor(style=style, longest=_LONGEST.get(style, Editor().longest))
    # One harness numbers lines alike in all its tools.
    replies = [turn.observation.text for name in editors if name not in spec.wrappers for turn in turns[name]]
    numberings = Counter(numbering for reply in replies if (numbering := _numbering(reply)))
    for name, editor in editors.items():
        default = "{:>6}\u2192" if editor.style == "claude-code" else editor.numbering
        editor.numbering = max(numberings, key=numberings.__getitem__, default=default)
        if editor.style == "plain":
            whole = [len(turn.observation.text) for turn in turns[name] if not is_cut_short(turn.observation.text)]
            editor.longest = max([editor.longest, *whole])
    return editors


def _style(name: str, turns: Sequence[Turn], tools: set[str]) -> Style:
    calls = [classify(turn.action) for turn in turns]
    if name in _CLAUDE_CODE_TOOLS:
        return "claude-code"
    if name == "apply_patch":
        return "codex"
    if name == "str_replace_editor":
        has_errors_of_openhands = any(turn.observation.text.startswith("ERROR:\n") for turn in turns)
        return "swe-agent" if "bash" in tools and not has_errors_of_openhands else "openhands"
    is_editor_typed = any(call.is_typed and call.kind not in ("shell", "patch") for call in calls)
    shows_window = any(HEADER.search(turn.observation.text.replace("\r\n", "\n")) for turn in turns)
    if is_editor_typed or (shows_window and any(call.is_typed for call in calls)):
        return "swe-agent"
    return "codex" if any(call.kind == "patch" for call in calls) else "plain"


def _numbering(reply: str) -> str | None:
    for row in reply.split("\n", 5)[:5]:
        if (prefix := NUMBERED.match(row)) and prefix[2] == "1":
            return f"{{:>{len(prefix[1]) + 1}}}{prefix[3]}"
    return None


def learn_wordings(spec: ShellSpec, trajectories: Sequence[Trajectory], repository: Repository) -> None:
    """Fills in the `wordings` of the spec's editors."""
    if all(editor.style == "nextstate" for editor in spec.editors.values()):
        return
    # Whole reads come first, since they make files known for the other calls.
    for only_reads in (True, False):
        for name, examples in _examples(spec, trajectories, Repository(), only_reads=only_reads).items():
            _choose_wordings(spec.editors[name], examples)
    if repository.files is None:
        return
    # A run may be from another repository, so these files can confirm a wording, and cannot refute one.
    for name, examples in _examples(spec, trajectories, repository, only_reads=False).items():
        editor = spec.editors[name]
        for outcome, own in examples.items():
            possible = editor.wordings.get(outcome, editor.usual.get(outcome))
            if chosen := _best(_all_generalised(own) if possible is None else possible, own):
                editor.wordings[outcome] = chosen


def _examples(
    spec: ShellSpec, trajectories: Sequence[Trajectory], repository: Repository, *, only_reads: bool
) -> dict[str, dict[str, list[_Example]]]:
    """Returns, by tool and outcome, the replies to the calls whose outcome is known."""
    turns = [turn for trajectory in trajectories for turn in trajectory.turns]
    reads = {turn.observation.text for turn in turns if _is_whole_read(classify(turn.action))}
    last_lines = [lines[-1] for lines in map(_numbered_lines, reads) if lines]
    shows_end = last_lines.count("") > _FILES_WITH_BLANK_END * len(last_lines)
    examples: dict[str, dict[str, list[_Example]]] = defaultdict(lambda: defaultdict(list))
    for trajectory in trajectories:
        tracker = SweTracker(spec, replay_of(trajectory), repository)
        for turn in trajectory.turns:
            example = _example(tracker, turn, shows_end=shows_end) if turn.action.name in spec.editors else None
            if example and (not only_reads or example.outcome.name == "whole"):
                same = examples[turn.action.name][example.outcome.name]
                if len(same) < _MOST_EXAMPLES:
                    same.append(example)
            if not only_reads:
                tracker.commit(turn.action, turn.observation)
    return examples


def _example(tracker: SweTracker, turn: Turn, *, shows_end: bool) -> _Example | None:
    tool, reply = tracker.file_tool(turn.action), tracker.text_of(turn.action, turn.observation)
    if tool is None or reply is None or turn.observation.source == "fault":
        return None
    has_failed = reports_failure(turn.observation, reply)
    machine = tracker.machine
    path = machine.locate(tool.call.path)
    known = machine.files.get(path)
    is_known = isinstance(known, Folder) or (isinstance(known, File) and known.content is not None)
    if not (is_known or has_failed) and (shown := _file_shown(tool.call, reply, shows_end=shows_end)) is not None:
        machine = replace(machine, files=machine.files.put(path, text_file(shown)))
    fitting = [outcome for outcome in _outcomes(tool, machine) if _may_be(tool.editor, outcome, reply, has_failed)]
    # A write to a path that nobody has seen most likely creates a file.
    if fitting and fitting[0] and (tool.call.kind == "write" or fitting.count(fitting[0]) == len(fitting)):
        return _Example(fitting[0], reply)
    return None


def _is_whole_read(call: SweCall) -> bool:
    return call.kind == "read" and call.first is None


def _may_be(editor: Editor, outcome: Outcome | None, reply: str, has_failed: bool) -> bool:
    """A reply that is the usual one for another outcome shows a state that was misjudged, and no new wording."""
    if outcome is None:
        return True
    named = editor.outcomes_worded_as(reply)
    return outcome.name in named or (not named and outcome.is_failure == has_failed)


def _outcomes(tool: FileTool, machine: Machine) -> list[Outcome | None]:
    outcomes: list[Outcome | None] = []
    run_action(machine, Setting(), lambda attempt: outcomes.append(tool.outcome(attempt)))
    return outcomes


def _numbered_lines(reply: str) -> list[str]:
    """Returns the lines that a reply numbers from 1."""
    lines: list[str] = []
    for row in reply.split("\n"):
        prefix = NUMBERED.match(row)
        if prefix and int(prefix[2]) == len(lines) + 1:
            lines.append(row[prefix.end() :])
        elif lines or len(row) > _LONGEST_WORDING:
            break
    return lines


def _file_shown(call: SweCall, reply: str, *, shows_end: bool) -> str | None:
    """Returns a file that would give this reply to a read. It has blank lines where a window shows none."""
    if call.kind == "window" and call.text in ("open", "goto") and (header := HEADER.match(reply)):
        rows = dict(re.findall(r"^(\d+):(.*)$", reply, re.M))
        return "".join(rows.get(str(number), "") + "\n" for number in range(1, min(int(header[2]), 10**6) + 1))
    if not _is_whole_read(call) or is_cut_short(reply) or "." not in call.path.rpartition("/")[2]:
        return None
    if _numbering(reply):
        return "\n".join(_numbered_lines(reply)) + ("" if shows_end else "\n")
    return None if call.path in reply.partition("\n")[0] else reply


def _choose_wordings(editor: Editor, examples: dict[str, list[_Example]]) -> None:
    usual = {name: _best(editor.usual[name], own) for name, own in examples.items() if name in editor.usual}
    wordings = {name: usual.get(name) or _best(_all_generalised(own), own) for name, own in examples.items()}
    # Versions often add a note to a read, and change nothing else.
    refuted = [name for name, chosen in usual.items() if not chosen and name not in _READS]
    editor.is_other_version = bool(refuted) and 2 * len(refuted) >= len(usual)
    if editor.style == "claude-code" and (whole := wordings.get("whole")):
        wordings = {"rest": whole, "part": [whole[0].replace("_ended}", "}")]} | wordings
    if editor.style == "plain" and "overwritten" not in wordings and "created" in wordings:
        wordings["overwritten"] = [text for text in wordings["created"] if not re.search(r"(?i)creat|\bnew\b", text)]
    editor.wordings = wordings


def _all_generalised(examples: Sequence[_Example]) -> list[str]:
    return [template for template in dict.fromkeys(map(_generalised, examples)) if template is not None]


def _best(templates: Sequence[str], examples: Sequence[_Example]) -> list[str]:
    counts = {template: sum(example.has(template) for example in examples) for template in templates}
    most = max(counts.values(), default=0)
    return [template for template, count in counts.items() if count == most >= _NEARLY_ALL * len(examples)]


def _generalised(example: _Example) -> str | None:
    """Returns the reply with a slot for each value in it, or None if what is left is particular to this call."""
    template = example.reply
    texts = {name: value for name, value in example.outcome.values.items() if isinstance(value, str)}
    for name in sorted(texts, key=lambda name: -len(texts[name])):
        if len(texts[name]) > 3 or texts[name] == template != "":
            template = template.replace(texts[name], f"{{{name}}}")
    numbers = {str(value): name for name, value in example.outcome.values.items() if type(value) is int}
    template = _DURATION.sub(rf"\1{VARYING}", template)
    template = re.sub(
        r"\b\d+\b", lambda found: f"{{{numbers[found[0]]}}}" if found[0] in numbers else found[0], template
    )
    left = literal_text(template)
    quoted = {line.strip() for text in texts.values() for line in text.split("\n") if len(line.strip()) > 10}
    if len(left) > _LONGEST_WORDING or re.search(r"[1-9]|\w/\w+/|\w\.[a-z]{1,3}\b", left):
        return None
    shows_file = example.outcome.name not in _READS or re.search(r"\{(lines|text|bare_text)", template)
    return template if shows_file and not any(line in left for line in quoted) else None
