"""One attempt to run a script on a machine that is only partly known.

An attempt can meet two kinds of ignorance. A *doubt* has two plausible answers, such as whether a file exists. The
attempt takes the usual one, and `run` makes another attempt with the other. A *gap* cannot be guessed, such as what a
program prints.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from nextstate.domains.shell.files import Node, absolute
from nextstate.domains.shell.machine import Machine

UNKNOWN_TEXT = "\ue000unknown\ue000"
"""Stands for text that is not known. Its marks are from a part of Unicode that no standard gives a meaning."""


class Doubt(Enum):
    IS_FILE = auto()
    """An unknown path is a file. Usually it is taken to be absent."""
    IS_FOLDER = auto()
    IS_EMPTY = auto()
    """A file of unknown content is empty."""
    IS_FORBIDDEN = auto()
    """The user may not write outside their own folders."""
    IS_OPENED_FIRST = auto()
    """The shell emptied a redirection's target before a command looked at it. bashkit does that afterwards."""
    VARIABLES = auto()
    """Variables that the episode has not set have values."""
    STATUS = auto()
    """A command whose outcome is a gap failed."""
    WORDING = auto()
    """A tool words an error otherwise than the interpreter does."""
    GIT_FOLDER = auto()
    """A search finds something in `.git`."""
    ORDER = auto()
    """A folder lists its entries in another order than that of their names."""
    DETAILS = auto()
    """Times, owners, permissions and the ids of new commits are other than those made up."""
    CACHES = auto()
    """Python has left cache folders."""
    BINARY = auto()
    """A search matches in a binary file."""


FREE_CHOICES = frozenset({Doubt.ORDER, Doubt.DETAILS, Doubt.CACHES, Doubt.BINARY})
"""The doubts that a simulation may settle as it likes. A prediction of a real reply may not."""


class Question(NamedTuple):
    doubt: Doubt
    subject: str = ""


class Call(NamedTuple):
    """A command that the shell starts, with its words expanded."""

    name: str
    arguments: Sequence[str]
    cwd: str
    input: str | None = None
    """What is piped or redirected to it."""

    def path(self, name: str) -> str:
        return absolute(self.cwd, name)


class Result(NamedTuple):
    output: str = ""
    errors: str = ""
    status: int = 0


class ProgramResult(NamedTuple):
    """What a recording or the model says that a program did."""

    result: Result
    changed: Mapping[str, Node] | None = None
    """Every path that it changed, with what is there now. None if that is not known."""


class PathGap(NamedTuple):
    """What is at this path is needed, and is not known."""

    path: str


class ProgramGap(NamedTuple):
    call: Call
    machine: Machine
    """The machine at the moment of the call."""


Gap = PathGap | ProgramGap


class NotFollowed(Exception):
    """The interpreter cannot be trusted with this call, so it is treated as a program."""


class Waits(Exception):
    """The command prints this text and does not end: it hangs, or it has asked a question."""


@dataclass(frozen=True)
class Setting:
    """How a script is run."""

    columns: int | None = None
    """The width of the terminal that it prints to, or None if it prints to a pipe."""
    is_interactive: bool = False
    """It is typed at a prompt, where the shell's messages have no line number."""
    may_ask: bool = False
    """Tools may ask before they act."""
    may_choose: bool = False
    """The run is part of a simulation, so `FREE_CHOICES` are not doubts."""
    programs: Sequence[ProgramResult] = ()
    """The results of the first programs that the script calls, in order."""


@dataclass
class Attempt:
    machine: Machine
    """The machine after the commands so far."""
    script: str = ""
    setting: Setting = field(default_factory=Setting)
    assumed: frozenset[Question] = frozenset()
    """The doubts on which this attempt takes the unusual answer."""

    output: str | None = ""
    """What was printed. It is None if the script could not be followed, and incomplete if there are gaps."""
    status: int = 0
    waits: bool = False
    doubts: dict[Question, int] = field(default_factory=dict)
    """The doubts that were met, each with the number of gaps before it."""
    dismissed: set[Question] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    """Every tool and program that was called."""
    programs: list[ProgramGap] = field(default_factory=list)
    """The calls of programs, whether or not their results were given."""
    looked_at: set[str] = field(default_factory=set)
    """The files that were read and the folders that were listed."""
    tool: Call | None = None
    """The call that is running, or None while the shell itself is."""
    streams: dict[str, bytes] = field(default_factory=dict)
    """The input of the running tool, by the paths at which it can read it."""
    hit_condition: bool = False
    """A condition such as a full disk affected the attempt, so no recording shows its outcome."""

    def assumes(self, doubt: Doubt, subject: str = "") -> bool:
        """Notes a doubt, and returns whether this attempt takes its unusual answer."""
        question = Question(doubt, subject)
        if not (self.setting.may_choose and doubt in FREE_CHOICES):
            self.doubts.setdefault(question, len(self.gaps))
        return question in self.assumed

    def dismiss(self, doubt: Doubt, subject: str) -> None:
        """Takes back a doubt that what followed has made implausible."""
        self.doubts.pop(Question(doubt, subject), None)
        self.dismissed.add(Question(doubt, subject))

    def unchecked(self, errors: str) -> str:
        """Returns an error whose wording may not be the real tool's. The reply is known only if nobody sees it."""
        return f"{UNKNOWN_TEXT}\n" if self.assumes(Doubt.WORDING) else errors
