"""What gets in the way on a page, a phone or a desktop. It lies over the screen, so it fits real ones too."""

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
    title, text, buttons = notice
    if domain == "android":
        views = [("Dialog", title, []), ("TextView", text, []), *(("Button", name, ["clickable"]) for name in buttons)]
        ids = [first_id - 2 + at for at in range(len(views))]
        return "\n".join(view_line(min(at, 1), ids[at], v[0], "", [v[1]], v[2]) for at, v in enumerate(views))
    if domain == "os":
        boxes = (
            f"{_BUTTON_LEFT + at * _BUTTON_WIDTH}\t{_BUTTON_TOP}\t{_BUTTON_WIDTH}\t{_BUTTON_HEIGHT}" for at in (0, 1)
        )
        lines = (f"push button\t{name}\t\t{box}" for name, box in zip(buttons, boxes, strict=False))
        return "\n".join(
            [f"dialog\t{title}\t\t440\t320\t400\t160\tmodal", f"label\t{text}\t\t460\t360\t360\t40", *lines]
        )
    lines = (f"\t\t[{first_id + at}] button {name!r}" for at, name in enumerate(buttons))
    return "\n".join([f"\tdialog {title!r}, modal", f"\t\tStaticText {text!r}", *lines])


@dataclass
class Overlay(FaultBehaviour):
    """It blocks every action until one of its buttons is pressed."""

    first_id: int | None = None
    """Of its buttons, while it is up."""

    stays = True

    @property
    def _notice(self) -> Notice:
        notice = _NOTICES[self.rule.kind]
        return notice._replace(text=self.rule.message or notice.text)

    def _shown(self) -> str:
        return f"{self.screen}\n{_draw(self.domain, self._notice, self.first_id or 0)}"

    def _open(self) -> Observation:
        self.first_id = max((int(id) for id in element_ids(self.screen) if id.isdecimal()), default=0) + 3
        return Observation(self._shown())

    def begin(self, start: Observation) -> Observation:
        return self._open()

    async def step(self, call: InterceptedCall) -> Observation:
        if self.first_id is None:
            return await super().step(call)
        if self._is_dismissed_by(call.action, self.first_id):
            self.first_id = None
            return Observation(self.screen)
        if self.domain == "web" and target_of(call.action):
            return failure(f'Error: "{self._notice.title}" is in the way of this element', self._shown())
        return Observation(self._shown())

    async def strike(self, call: InterceptedCall) -> Observation:
        reply = await call.forward(call.action)
        return reply if reply.done or reply.is_error else self._open()

    def _is_dismissed_by(self, action: Action, first_id: int) -> bool:
        count, code = len(self._notice.buttons), str(action.arguments.get("code", ""))
        across = range(_BUTTON_LEFT, _BUTTON_LEFT + count * _BUTTON_WIDTH)
        down = range(_BUTTON_TOP, _BUTTON_TOP + _BUTTON_HEIGHT)
        is_pressed = target_of(action) in [str(first_id + at) for at in range(count)] or any(
            int(click[2]) in across and int(click[4]) in down for click in _CLICK.finditer(code)
        )
        key = action.arguments.get("key_comb") or action.arguments.get("key")
        is_waved_away = action.name in BACK or key in ("Escape", "Enter") or bool(_CLOSING_KEY.search(code))
        return is_pressed or (is_waved_away and self.rule.kind == "dialog")


class ExpiredLogin(Overlay):
    """It takes the screen's place, and the action that met it is lost."""

    def _shown(self) -> str:
        heading = {"web": "RootWebArea 'Sign in'\n", "android": "Activity: SignIn\n"}.get(self.domain, "")
        return heading + _draw(self.domain, self._notice, self.first_id or 0)

    async def strike(self, call: InterceptedCall) -> Observation:
        return self._open()


@dataclass
class SlowLoading(FaultBehaviour):
    """The action works, but the screen shows it only a step later. The action of that step is lost."""

    held: Observation | None = None

    async def step(self, call: InterceptedCall) -> Observation:
        if (held := self.held) is None:
            return await super().step(call)
        self.held, target = None, target_of(call.action)
        return (
            failure(MISSING_ELEMENT.format(id=target), held.text) if target and self.domain == "web" else replace(held)
        )

    def alter(self, action: Action, reply: Observation) -> Observation:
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
    """The second try of the same action works."""

    struck: Action | None = None

    async def step(self, call: InterceptedCall) -> Observation:
        is_due = call.is_due and call.action != self.struck
        self.struck = call.action if is_due else None
        return await super().step(replace(call, is_due=is_due))

    def concerns(self, action: Action) -> bool:
        return bool(target_of(action) or _CLICK.search(str(action.arguments.get("code", ""))))

    async def strike(self, call: InterceptedCall) -> Observation:
        if self.domain == "os":
            return Observation(self.screen)  # A click on a place has no way to fail aloud.
        message = f"Error: element {target_of(call.action)} is stale: it was drawn again before it could be used"
        return failure(self.rule.message or message, self.screen)


@dataclass
class ShiftedIds(FaultBehaviour):
    """From then on each id is higher, so an old one hits another element. On a desktop, the windows move right."""

    shift: int = 0

    stays = True

    def begin(self, start: Observation) -> Observation:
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
        arguments = dict(action.arguments)
        for key in arguments.keys() & TARGET_KEYS:
            target = arguments[key]
            arguments[key] = target - self.shift if type(target) is int else _plus(str(target), -self.shift)
        if isinstance(code := arguments.get("code"), str):
            arguments["code"] = _CLICK.sub(lambda at: f"{at[1]}{max(int(at[2]) - self.shift, 0)}{at[3]}{at[4]}", code)
        return Action(action.name, arguments) if self.shift else action

    def _shifted(self, reply: Observation) -> Observation:
        if self.domain == "os":
            return replace(reply, text=_LEFT_EDGE.sub(lambda left: str(int(left[0]) + self.shift), reply.text))
        text = ELEMENT_ID.sub(lambda id: id[0].removesuffix(id[1]) + _plus(id[1], self.shift), reply.text)
        if reply.is_error:
            text = re.sub(r"\A(Error: [^\n\d]*element )(-?\d+)", lambda at: f"{at[1]}{int(at[2]) + self.shift}", text)
        return replace(reply, text=text)


def _plus(id: str, shift: int) -> str:
    return re.sub(r"\d+$", lambda number: str(int(number[0]) + shift), id)
