"""Every error that nextstate raises on purpose."""

import difflib
from collections.abc import Callable, Iterable
from contextvars import ContextVar


class NextstateError(Exception):
    """Base class. The message says what was wrong, where, and what to do."""


class InputError(NextstateError, ValueError):
    """A file, argument or installation that the user has to correct."""


class SimulatorError(NextstateError, RuntimeError):
    """The simulator could not produce an observation."""


class NoModelError(SimulatorError):
    """The step needs a world model, and none is available. Whatever the step may have changed is now unknown."""

    GENERAL_CAUSE = "Neither the state nor a recording determines the reply"


class ModelError(SimulatorError):
    """The model could not be reached, refused the request, or was cut off."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's context."""


class CheckError(SimulatorError):
    """The model's answer contradicted the reply's shape or the known facts, twice."""


class ProgramError(SimulatorError):
    """A world's program or a Python tool crashed, or broke a limit of the sandbox."""


class NotResetError(NextstateError, RuntimeError):
    """An environment was stepped before `reset` or after `close`."""

    def __init__(self) -> None:
        super().__init__("This environment has no running episode. Call reset() first.")


class Unknown(BaseException):
    """Raised by a tool where the logs do not settle a call. A recording or the world model answers instead.

    The running call is told as soon as one is made, so it stays unanswered even if the exception is caught.
    With `wording_only`, the state is as the tool has left it, and only the text of the reply is unknown.
    """

    listener: ContextVar[Callable[[str, bool], None] | None] = ContextVar("listener", default=None)

    def __init__(self, reason: str = "", *, wording_only: bool = False) -> None:
        super().__init__(reason)
        if listener := self.listener.get():
            listener(str(reason), bool(wording_only))


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the nearest valid choice, or else lists the choices."""
    choices = sorted(known)
    folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f'Did you mean "{folded[nearest[0]]}"?'
    return f"Choose from: {', '.join(choices[:30])}." if choices else "There are none."


def missing_extra(feature: str, extra: str, cause: ImportError) -> InputError:
    return InputError(
        f'{feature} needs the `{extra}` extra ({cause.name} is not installed). Run: pip install "nextstate[{extra}]"'
    )
