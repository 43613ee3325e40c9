"""Runs only inside the sandbox, after `interface.py`. It stands in for `nextstate`, and talks to the host in JSON."""

import copy
import datetime
import json
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nextstate.programs.interface import PartialRecord, Records, ToolState, call_function

if TYPE_CHECKING:

    def _host(message: str) -> str:
        """The sandbox suspends on a name that it does not know, and the host answers."""


class Observation:
    def __init__(self, text: str, structured: Any = None, is_error: bool = False, blocks: Any = None) -> None:
        self.text = text
        self.blocks = blocks
        self.structured = structured
        self.is_error = is_error


class _Exchange:
    """The requests of the running call, and their answers.

    The sandbox cannot wait for the host inside a special method or a sort key. There the call is broken off, the
    request is made from outside, and the call starts again with the answers that it has had so far.
    """

    def start(self) -> None:
        self.answers: list[tuple[str, str]] = []
        self.position = 0
        self.postponed: str | None = None
        self.lent: list[str] = []

    def request(self, *parts: Any) -> Any:
        message = json.dumps(parts)
        if self.position == len(self.answers) and self.postponed is None:
            try:
                self.answers.append((message, _host(message)))
            except NotImplementedError:
                self.postponed = message
        if self.postponed is not None:
            raise KeyboardInterrupt
        asked, answer = self.answers[self.position]
        if asked != message:
            raise RuntimeError("the call does not repeat itself. Draw random numbers from state.random")
        self.position += 1
        outcome, value = json.loads(answer)
        if outcome == "unknown":
            raise KeyboardInterrupt(value)
        if outcome == "mistake":
            raise ValueError(value)
        return self._kept_table(*value) if outcome == "table" else value

    def _kept_table(self, name: str, entries: Any) -> Any:
        """An unchanged exported table is sent once. Checking that no call changed it costs less than a copy."""
        if entries is not None:
            _kept[name] = [entries, None]
        original, lent = _kept[name]
        if name in self.lent:
            return copy.deepcopy(original)
        self.lent.append(name)
        if lent != original:
            _kept[name][1] = copy.deepcopy(original)
        return _kept[name][1]

    def catch_up(self) -> bool:
        """Makes the postponed request. Returns whether there was one."""
        if self.postponed is None:
            return False
        self.answers.append((self.postponed, _host(self.postponed)))
        self.position = 0
        self.postponed = None
        self.lent = []
        return True


_exchange = _Exchange()
_kept: dict[str, list[Any]] = {}


def Unknown(reason: str = "", *, wording_only: bool = False) -> None:
    """The host is told at once, so the call stays unanswered even if the exception is caught."""
    _exchange.request("abstain", str(reason), bool(wording_only))


# The program is rewritten to use these. The first three spare it from starting again for each record.


def _get_item(owner: Any, key: Any) -> Any:
    return owner.__getitem__(key) if isinstance(owner, Records) else owner[key]


def _set_item(value: Any, owner: Any, key: Any) -> None:
    if isinstance(owner, Records):
        owner.__setitem__(key, value)
    else:
        owner[key] = value


def _is_in(item: Any, owner: Any) -> bool:
    return owner.__contains__(item) if isinstance(owner, Records) else item in owner


def _length(value: Any) -> int:
    """Replaces `len` in the program, since the sandbox's own does not look for `__len__`."""
    return value.__len__() if isinstance(value, (Records, PartialRecord)) else len(value)


def _truth(value: Any) -> Any:
    """Goes around the program's conditions, since the sandbox takes every instance of a class to be true."""
    return value.__len__() if isinstance(value, Records) else value


def _declarations(program: Callable[[Any], Any]) -> str:
    _exchange.start()
    tables = program(_length)["tables"]
    if not isinstance(tables, dict):
        return "null"
    return json.dumps({name: getattr(table, "settings", None) for name, table in tables.items()})


def _run(program: Callable[[Any], Any], message: str) -> str:
    """The program's top level runs again for each call, so nothing outlives a call except through `state`."""
    _exchange.start()
    return _run_again(program, message)


def _run_again(program: Callable[[Any], Any], message: str) -> str:
    name, role, arguments, reply, now, seed = json.loads(message)
    random.seed(seed)
    first_draw = random.random()
    random.seed(seed)
    state = ToolState(_exchange.request, now and datetime.datetime.fromisoformat(now), random)
    result = call_function(program(_length)[name], state, role, arguments, reply)
    if _exchange.postponed is not None:
        raise KeyboardInterrupt  # The program caught the first one.
    used_random = random.random() != first_draw
    if isinstance(result, Observation):
        return json.dumps([None, [result.text, result.structured, result.is_error, result.blocks], used_random])
    return json.dumps([result, None, used_random])
