"""asciicast v2 and v3: a terminal recording, cut into a turn for each command."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyte

from nextstate.core.types import Action, Json, Trajectory
from nextstate.core.values import is_number, parse_or_text
from nextstate.traces.formats.base import BadRecord, first_of
from nextstate.traces.formats.conversation import Conversation
from nextstate.traces.secrets import placeholder
from nextstate.traces.terminal_text import row_text, screen_text

HEADER = re.compile(r'\s*\{(?=[^\n]*"version"\s*:\s*[23]\b)(?=[^\n]*"(width|term)"\s*:)')
_PROMPT = re.compile(r".*[$#%>\u276f] $")
_ASKS_FOR_SECRET = re.compile(r"pass(word|phrase)[^:]*: ?$", re.I)
_CONTROL_KEYS = {"\x03": "C-c", "\x04": "C-d", "\x1a": "C-z", "\x0c": "C-l"}
_LARGEST_SIDE = 1000
Event = tuple[float, str, str]
"""The time in seconds, the kind ("o" for output, "i" for input, "r" for a resize) and the data."""


class _Command(NamedTuple):
    keystrokes: str
    duration: float
    screen: str
    """The screen once the command's output had ended."""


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
        """Returns the cursor's row, joined to the full rows above it from which it wrapped."""
        number = self._screen.cursor.y
        line = row_text(self._screen, number)
        while number and len(row_text(self._screen, number - 1).rstrip()) >= self._screen.columns:
            number -= 1
            line = row_text(self._screen, number) + line
        return line.rstrip()


def read_cast(text: str, on_damage: Callable[[int], None]) -> Trajectory:
    """Reads a whole recording. `on_damage` is called with the number of each line that is not an event."""
    first, *lines = text.lstrip().split("\n")
    header = parse_or_text(first)
    if not isinstance(header, dict):
        raise BadRecord("its header is not valid JSON")
    size = header.get("term") or header
    terminal = _Terminal(int(first_of(size, "cols", "width") or 80), int(first_of(size, "rows", "height") or 24))
    events = []
    clock = 0.0
    for number, line in enumerate(lines, 2):
        match parse_or_text(line):
            case [time, str(kind), str(data)] if is_number(time):
                clock = clock + time if header["version"] == 3 else time
                events.append((clock, kind, data))
            case _ if line.strip() and not line.startswith("#"):
                on_damage(number)
    has_input = any(kind == "i" for _, kind, _ in events)
    find_commands = _typed_commands if has_input else _echoed_commands
    start, *rest = find_commands(_applying_resizes(events, terminal), terminal)
    conversation = Conversation()
    for keystrokes, duration, screen in rest:
        command: dict[str, Json] = {"keystrokes": keystrokes, "duration": round(max(duration, 0.1), 1)}
        conversation.turn(Action("keystrokes", {"commands": [command]}), screen, is_error=False)
    return conversation.trajectory(domain="terminal", task=header.get("title"), initial_state=start.screen)


def _applying_resizes(events: Iterable[Event], terminal: _Terminal) -> Iterator[Event]:
    for time, kind, data in events:
        if kind == "r" and (size := re.fullmatch(r"(\d{1,4})x(\d{1,4})", data)):
            terminal.resize(int(size[1]), int(size[2]))
        yield time, kind, data


def _typed_commands(events: Iterable[Event], terminal: _Terminal) -> Iterator[_Command]:
    """Yields the commands in a recording that has input events. The first is empty, and holds the starting screen."""
    keys = ""
    is_sent, is_secret = True, False
    sent_at = last_output_at = 0.0

    def command() -> _Command:
        if is_secret:
            typed = f"{placeholder(keys.strip())}\n"
        else:
            typed = _CONTROL_KEYS.get(keys, keys.replace("\r\n", "\n").replace("\r", "\n"))
        return _Command(typed, last_output_at - sent_at, terminal.text())

    for time, kind, data in events:
        if kind == "o":
            terminal.feed(data)
            last_output_at = time
        elif kind == "i" and data:
            if is_sent:
                yield command()
                keys = ""
                is_secret = bool(_ASKS_FOR_SECRET.search(terminal.before_cursor()))
            keys += data
            is_sent = data[-1] in "\r\n" or data[-1] in _CONTROL_KEYS
            sent_at = time
    yield command()


def _echoed_commands(events: Iterable[Event], terminal: _Terminal) -> Iterator[_Command]:
    """Like `_typed_commands`, for a recording with only output. A command is the text echoed after a prompt."""
    running: str | None = ""
    prompt = None  # Set while the shell waits for a command.
    sent_at = 0.0
    for time, kind, data in events:
        if kind != "o":
            continue
        for piece in re.split(r"(?=\r*\n)", data):
            if prompt is not None and piece.lstrip("\r").startswith("\n"):
                running = terminal.logical_line()[len(prompt) :] + "\n"
                prompt = None
                sent_at = time
            terminal.feed(piece)
        if prompt is None and _PROMPT.fullmatch(line := terminal.before_cursor()):
            yield _Command(running or "", time - sent_at, terminal.text())
            running = None
            prompt = line
    if running is not None:
        yield _Command(running, 0.0, terminal.text())
