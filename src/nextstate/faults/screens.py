"""Faults on a web page, a phone or a desktop. They are drawn over the screen, so they work on real ones too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.domains.screens.actions import (
    ELEMENT_ID,
    MISSING_ELEMENT,
    TARGET_KEYS,
    element_ids,
    failure,
    target_of,
    view_line,
)
from nextstate.domains.screens.tracker import BACK
from nextstate.faults.base import FaultBehaviour, InterceptedCall

_CLICK = re.compile(r"((?:[cC]lick|moveTo)\(\s*(?:x\s*=\s*)?)(\d+)(\s*,\s*(?:y\s*=\s*)?)(\d+)")
_LEFT_EDGE = re.compile(r"(?<=\t)-?\d+(?=\t-?\d+\t\d+\t\d+(?:\t\D*)?$)", re.M)
_ID_IN_ERROR = re.compile(r"\A(Error: [^\n\d]*element )(-?\d+)")
_CLOSING_KEY = re.compile(r"""press\(\s*['"](esc|escape|enter)['"]""", re.I)
_BUTTON_LEFT, _BUTTON_TOP, _BUTTON_WIDTH, _BUTTON_HEIGHT = 460, 430, 170, 34


class Notice(NamedTuple):
    title: str
    text: str
    buttons: Sequence[str]


_NOTICES = {
    "consent_banner": Notice("Your privacy", "We use cookies. Choose how to go on.", ("Accept all", "Reject all")),
    "dialog": Notice("What's new", "A new version is available.", ("Not now",)),
    "permission_prompt": Notice("Permission needed", "Allow access to your location?", ("Allow", "Deny")),
    "expired_login": Notice("Signed out", "Your session has expired.", ("Sign in again",)),
}


def _draw(domain: str, notice: Notice, first_id: int) -> str:
    """Returns the notice as lines of this domain's screen. Its buttons are numbered from `first_id`."""
    title, text, buttons = notice
    if domain == "android":
        lines = [
            view_line(0, first_id - 2, "Dialog", "", [title], []),
            view_line(1, first_id - 1, "TextView", "", [text], []),
        ]
        for id, name in enumerate(buttons, first_id):
            lines.append(view_line(1, id, "Button", "", [name], ["clickable"]))
    elif domain == "os":
        lines = [f"dialog\t{title}\t\t440\t320\t400\t160\tmodal", f"label\t{text}\t\t460\t360\t360\t40"]
        for index, name in enumerate(buttons):
            left = _BUTTON_LEFT + index * _BUTTON_WIDTH
            lines.append(f"push button\t{name}\t\t{left}\t{_BUTTON_TOP}\t{_BUTTON_WIDTH}\t{_BUTTON_HEIGHT}")
    else:
        lines = [f"\tdialog {title!r}, modal", f"\t\tStaticText {text!r}"]
        for id, name in enumerate(buttons, first_id):
            lines.append(f"\t\t[{id}] button {name!r}")
    return "\n".join(lines)


@dataclass
class Overlay(FaultBehaviour):
    """A notice that blocks every action until one of its buttons is pressed."""

    first_id: int | None = None
    """The id of its first button, or None while it is not shown."""

    stays = True

    @property
    def _notice(self) -> Notice:
        notice = _NOTICES[self.rule.kind]
        return notice._replace(text=self.rule.message or notice.text)

    def _screen_with_notice(self) -> str:
        return f"{self.screen}\n{_draw(self.domain, self._notice, self.first_id or 0)}"

    def _open(self) -> Observation:
        self.first_id = max((int(id) for id in element_ids(self.screen) if id.isdecimal()), default=0) + 3
        return Observation(self._screen_with_notice())

    def alter_start(self, start: Observation) -> Observation:
        return self._open()

    async def step(self, call: InterceptedCall) -> Observation:
        if self.first_id is None:
            return await super().step(call)
        if self._is_dismissed_by(call.action, self.first_id):
            self.first_id = None
            return Observation(self.screen)
        if self.domain == "web" and target_of(call.action):
            return failure(f'Error: "{self._notice.title}" is in the way of this element', self._screen_with_notice())
        return Observation(self._screen_with_notice())

    async def fire(self, call: InterceptedCall) -> Observation:
        reply = await call.forward(call.action)
        return reply if reply.done or reply.is_error else self._open()

    def _is_dismissed_by(self, action: Action, first_id: int) -> bool:
        """Whether the action presses a button. A plain dialog also closes on Back, Escape or Enter."""
        button_count = len(self._notice.buttons)
        if target_of(action) in [str(first_id + index) for index in range(button_count)]:
            return True
        code = str(action.arguments.get("code", ""))
        x_range = range(_BUTTON_LEFT, _BUTTON_LEFT + button_count * _BUTTON_WIDTH)
        y_range = range(_BUTTON_TOP, _BUTTON_TOP + _BUTTON_HEIGHT)
        if any(int(click[2]) in x_range and int(click[4]) in y_range for click in _CLICK.finditer(code)):
            return True
        if self.rule.kind != "dialog":
            return False
        key = action.arguments.get("key_comb") or action.arguments.get("key")
        return action.name in BACK or key in ("Escape", "Enter") or bool(_CLOSING_KEY.search(code))


class ExpiredLogin(Overlay):
    """A sign-in notice replaces the screen, and the action that led to it is lost."""

    def _screen_with_notice(self) -> str:
        heading = {"web": "RootWebArea 'Sign in'\n", "android": "Activity: SignIn\n"}.get(self.domain, "")
        return heading + _draw(self.domain, self._notice, self.first_id or 0)

    async def fire(self, call: InterceptedCall) -> Observation:
        return self._open()


@dataclass
class SlowLoading(FaultBehaviour):
    """The action works, but the screen shows it only a step later. The action of that step is lost."""

    held: Observation | None = None

    async def step(self, call: InterceptedCall) -> Observation:
        held = self.held
        if held is None:
            return await super().step(call)
        self.held = None
        target = target_of(call.action)
        if target and self.domain == "web":
            return failure(MISSING_ELEMENT.format(id=target), held.text)
        return replace(held)

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        if reply.done or reply.is_error:
            return reply
        self.held = reply
        spinners = {
            "web": "\tprogressbar 'Loading', busy",
            "android": view_line(0, 0, "ProgressBar", "", ["Loading"], []),
            "os": "progress bar\tLoading\t\t540\t390\t200\t20\tbusy",
        }
        heading = reply.text.partition("\n")[0]
        return Observation(f"{heading}\n{spinners[self.domain]}")


@dataclass
class StaleElement(FaultBehaviour):
    """An action on an element fails once. The second try of the same action works."""

    failed_action: Action | None = None

    async def step(self, call: InterceptedCall) -> Observation:
        is_due = call.is_due and call.action != self.failed_action
        self.failed_action = call.action if is_due else None
        return await super().step(replace(call, is_due=is_due))

    def applies_to(self, action: Action) -> bool:
        return bool(target_of(action) or _CLICK.search(str(action.arguments.get("code", ""))))

    async def fire(self, call: InterceptedCall) -> Observation:
        if self.domain == "os":
            return Observation(self.screen)  # A click at coordinates gives no error when it misses.
        message = f"Error: element {target_of(call.action)} is stale: it was drawn again before it could be used"
        return failure(self.rule.message or message, self.screen)


@dataclass
class ShiftedIds(FaultBehaviour):
    """Every id becomes higher, so an old one hits another element. On a desktop, the windows move right."""

    shift: int = 0

    stays = True

    def alter_start(self, start: Observation) -> Observation:
        self._move()
        return self._shifted(start)

    def _move(self) -> None:
        self.shift += self.rule.size or (60 if self.domain == "os" else 7)

    async def step(self, call: InterceptedCall) -> Observation:
        reply = await call.forward(self._unshifted(call.action))
        if call.is_due:
            self._move()
        return self._shifted(reply) if self.shift else reply

    def _unshifted(self, action: Action) -> Action:
        """Translates the ids and coordinates that the agent sees to those of the environment."""
        if not self.shift:
            return action

        def move_click(click: re.Match[str]) -> str:
            before, x, between, y = click.groups()
            return f"{before}{max(int(x) - self.shift, 0)}{between}{y}"

        arguments = dict(action.arguments)
        for key in arguments.keys() & TARGET_KEYS:
            target = arguments[key]
            arguments[key] = target - self.shift if type(target) is int else _shift_id(str(target), -self.shift)
        if isinstance(code := arguments.get("code"), str):
            arguments["code"] = _CLICK.sub(move_click, code)
        return Action(action.name, arguments)

    def _shifted(self, reply: Observation) -> Observation:
        if self.domain == "os":
            return replace(reply, text=_LEFT_EDGE.sub(lambda left: str(int(left[0]) + self.shift), reply.text))
        text = ELEMENT_ID.sub(lambda id: id[0].removesuffix(id[1]) + _shift_id(id[1], self.shift), reply.text)
        if reply.is_error:
            text = _ID_IN_ERROR.sub(lambda found: f"{found[1]}{int(found[2]) + self.shift}", text)
        return replace(reply, text=text)


def _shift_id(id: str, shift: int) -> str:
    return re.sub(r"\d+$", lambda number: str(int(number[0]) + shift), id)
