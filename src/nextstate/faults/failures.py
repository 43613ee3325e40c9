"""Calls that fail: before they arrive, after they took effect, or in part."""

from collections.abc import Sequence
from dataclasses import replace

from nextstate.core.types import Action, Json, Observation, Step, Tool
from nextstate.core.values import compact, failed
from nextstate.domains.mcp.replies import parse_reply
from nextstate.domains.screens.actions import failure
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour, InterceptedCall
from nextstate.faults.replies import rewritten
from nextstate.faults.wording import ErrorTemplate, in_their_form, word

_TIMEOUT = ErrorTemplate(504, "Gateway Timeout: no reply came in time", r"timed? ?out|deadline exceeded")
TROUBLES = {
    "rate_limit": ErrorTemplate(429, "Too Many Requests: try again shortly", r"too many requests|rate.?limit"),
    "unavailable": ErrorTemplate(
        503, "Service Unavailable", r"(service|server|temporarily) (is )?unavailable|overloaded"
    ),
    "timeout": _TIMEOUT,
    "lost_reply": _TIMEOUT,
    "expired_credentials": ErrorTemplate(
        401, "Unauthorized: the access token has expired", r"(token|credentials?|session|key) (has |is )?expired"
    ),
    "permission_denied": ErrorTemplate(
        403, "Forbidden: permission denied", r"(permission|access) denied|\bforbidden\b"
    ),
    "dead_link": ErrorTemplate(404, "Not Found", r"\b404\b|no page at"),
}


class Refusal(FaultBehaviour):
    """The call never arrives."""

    def offer(self, tool: Tool) -> Tool:
        # Some systems send errors as ordinary replies, which a client would hold to the schema.
        return tool if self.error(Action(tool.name)).is_error else replace(tool, output_schema=None)

    async def strike(self, call: InterceptedCall) -> Observation:
        return self.error(call.action)

    def error(self, action: Action) -> Observation:
        if self.rule.message is None:
            error = word(TROUBLES[self.rule.kind], action, self.setting.errors)
        else:
            error = Observation(self.rule.message, is_error=True)
        return failure(error.text, self.screen) if self.domain in SCREEN_DOMAINS else error


class LostReply(Refusal):
    """The agent cannot tell it from a timeout, but the call took effect."""

    def can_strike(self, step: Step, earlier: Sequence[Step]) -> bool:
        return step.effect != "read" and step.truth is not None and not failed(step.truth.observation)

    async def strike(self, call: InterceptedCall) -> Observation:
        screen, reply = self.screen, await call.forward(call.action)
        return replace(replace(self, screen=screen).error(call.action), done=reply.done)


class PartialBatch(FaultBehaviour):
    """Only the first items of a call's longest list are carried out."""

    def _length(self, action: Action) -> int:
        return max((len(value) for value in action.arguments.values() if isinstance(value, list)), default=0)

    def concerns(self, action: Action) -> bool:
        return self._length(action) > (self.rule.size or 1)

    def offer(self, tool: Tool) -> Tool:
        return replace(tool, output_schema=None)

    async def strike(self, call: InterceptedCall) -> Observation:
        action, length = call.action, self._length(call.action)
        kept = self.rule.size or length // 2
        lists = {name: v for name, v in action.arguments.items() if isinstance(v, list) and len(v) == length}
        reply = await call.forward(Action(action.name, action.arguments | {n: v[:kept] for n, v in lists.items()}))
        if failed(reply):
            return replace(reply)
        lost: list[Json] = next(iter(lists.values()))[kept:]
        reason = self.rule.message or "Internal Server Error"
        if isinstance(value := parse_reply(reply.text), dict):
            return rewritten(reply, value | {"failed": [{"item": item, "reason": reason} for item in lost]})
        message = f"{len(lost)} of {length} items failed ({reason}): {compact(lost)}"
        return Observation(f"{reply.text}\n{in_their_form(message, 500, action, self.setting.errors).text}")
