"""asciicast v2 and v3: a terminal recording, cut into a turn for each command."""

import re
from collections.abc import Callable, Iterable, Iterator

import pyte

from nextstate.core.types import Action, Json, Trajectory
from nextstate.core.values import is_number, parse_or_text
from nextstate.traces.formats.base import BadRecord
from nextstate.traces.formats.conversation import Conversation
from nextstate.traces.formats.tools import first_of
from nextstate.traces.secrets import placeholder
from nextstate.traces.terminal_text import row_text, screen_text

HEADER = re.compile(r'\s*\{(?=[^\n]*"version"\s*:\s*[23]\b)(?=[^\n]*"(width|term)"\s*:)')
_PROMPT = re.compile(r".*[$#%>\u276f] $")
_ASKS_FOR_SECRET = re.compile(r"pass(word|phrase)[^:]*: ?$", re.I)
_CONTROL_KEYS = {"\x03": "C-c", "\x04": "C-d", "\x1a": "C-z", "\x0c": "C-l"}
_LARGEST_SIDE = 1000
Event = tuple[float, str, str]


class _Terminal:
    def __init__(self, columns: int, rows: int) -> None:
        self._screen = pyte.Screen(1, 1)
        self.feed = pyte.Stream(self._screen).feed
        self.resize(columns, rows)

    def resize(self, columns: int, rows: int) -> None:
        self._screen.resize(*(max(1, min(side, _LARGEST_SIDE)) for side in (rows, columns)))

    def text(self) -> str:
        return screen_text(self._screen)

    def before_cursor(self) -> str:
        return row_text(self._screen, self._screen.cursor.y).ljust(self._screen.cursor.x)[: self._screen.cursor.x]

    def logical_line(self) -> str:
        """The cursor's row, with the full rows above it from which it wrapped."""
        number = self._screen.cursor.y
        line = row_text(self._screen, number)
        while number and len(row_text(self._screen, number - 1).rstrip()) >= self._screen.columns:
            number -= 1
            line = row_text(self._screen, number) + line
        return line.rstrip()


def read_cast(text: str, damaged: Callable[[int], None]) -> Trajectory:
    """`damaged` is told the number of each line that is not an event."""
    first, *lines = text.lstrip().split("\n")
    header = parse_or_text(first)
    if not isinstance(header, dict):
        raise BadRecord("its header is not valid JSON")
    size = header.get("term") or header
    terminal = _Terminal(int(first_of(size, "cols", "width") or 80), int(first_of(size, "rows", "height") or 24))
    events, clock = [], 0.0
    for number, line in enumerate(lines, 2):
        match parse_or_text(line):
            case [moment, str(kind), str(data)] if is_number(moment):
                clock = clock + moment if header["version"] == 3 else moment
                events.append((clock, kind, data))
            case _ if line.strip() and not line.startswith("#"):
                damaged(number)
    has_input = any(kind == "i" for _, kind, _ in events)
    start, *rest = (_typed if has_input else _echoed)(_resizing(events, terminal), terminal)
    conversation = Conversation()
    for keystrokes, duration, screen in rest:
        command: dict[str, Json] = {"keystrokes": keystrokes, "duration": round(max(duration, 0.1), 1)}
        conversation.turn(Action("keystrokes", {"commands": [command]}), screen, is_error=False)
    return conversation.trajectory(domain="terminal", task=header.get("title"), initial_state=start[2])


def _resizing(events: Iterable[Event], terminal: _Terminal) -> Iterator[Event]:
    for event in events:
        if event[1] == "r" and (size := re.fullmatch(r"(\d{1,4})x(\d{1,4})", event[2])):
            terminal.resize(int(size[1]), int(size[2]))
        yield event


def _typed(events: Iterable[Event], terminal: _Terminal) -> Iterator[tuple[str, float, str]]:
    """Keystrokes, how long their output took, and the screen when typing began again. The first is the start."""
    keys, sent, sent_at, settled_at, is_secret = "", True, 0.0, 0.0, False

    def finished() -> tuple[str, float, str]:
        typed = _CONTROL_KEYS.get(keys, keys.replace("\r\n", "\n").replace("\r", "\n"))
        return f"{placeholder(keys.strip())}\n" if is_secret else typed, settled_at - sent_at, terminal.text()

    for moment, kind, data in events:
        if kind == "o":
            terminal.feed(data)
            settled_at = moment
        elif kind == "i" and data:
            if sent:
                yield finished()
                keys, is_secret = "", bool(_ASKS_FOR_SECRET.search(terminal.before_cursor()))
            keys, sent, sent_at = keys + data, data[-1] in "\r\n" or data[-1] in _CONTROL_KEYS, moment
    yield finished()


def _echoed(events: Iterable[Event], terminal: _Terminal) -> Iterator[tuple[str, float, str]]:
    """The same, for a recording without input: a command is what was echoed after a prompt."""
    command: str | None = ""
    prompt, sent_at = None, 0.0
    for moment, kind, data in events:
        for piece in re.split(r"(?=\r*\n)", data) if kind == "o" else ():
            if prompt is not None and piece.lstrip("\r").startswith("\n"):
                command, prompt, sent_at = terminal.logical_line()[len(prompt) :] + "\n", None, moment
            terminal.feed(piece)
        if kind == "o" and prompt is None and _PROMPT.fullmatch(line := terminal.before_cursor()):
            yield command or "", moment - sent_at, terminal.text()
            command, prompt = None, line
    if command is not None:
        yield command, 0.0, terminal.text()
