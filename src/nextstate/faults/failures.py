"""Calls that fail: before they arrive, after they took effect, or in part."""

from collections.abc import Sequence
from dataclasses import replace

from nextstate.core.types import Action, Json, Observation, Step, Tool
from nextstate.core.values import compact, failed
from nextstate.domains.mcp.replies import parse_reply
from nextstate.domains.screens.actions import failure
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour, InterceptedCall
from nextstate.faults.replies import with_value
from nextstate.faults.wording import ErrorTemplate, error_in_recorded_format, imitate_error

_TIMEOUT = ErrorTemplate(504, "Gateway Timeout: no reply came in time", r"timed? ?out|deadline exceeded")
ERROR_TEMPLATES = {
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
    """The call never reaches the environment, and the agent gets an error."""

    def alter_tool(self, tool: Tool) -> Tool:
        # Some systems send errors as ordinary replies, which a client would reject for not fitting the schema.
        return tool if self.error(Action(tool.name)).is_error else replace(tool, output_schema=None)

    async def fire(self, call: InterceptedCall) -> Observation:
        return self.error(call.action)

    def error(self, action: Action) -> Observation:
        if self.rule.message is None:
            error = imitate_error(ERROR_TEMPLATES[self.rule.kind], action, self.context.errors)
        else:
            error = Observation(self.rule.message, is_error=True)
        return failure(error.text, self.screen) if self.domain in SCREEN_DOMAINS else error


class LostReply(Refusal):
    """The call takes effect, but the agent gets the same error as for a timeout."""

    def can_fire_at(self, step: Step, earlier: Sequence[Step]) -> bool:
        return step.effect != "read" and step.truth is not None and not failed(step.truth.observation)

    async def fire(self, call: InterceptedCall) -> Observation:
        error = self.error(call.action)  # Made first, so that it shows the screen from before the call.
        reply = await call.forward(call.action)
        return replace(error, done=reply.done)


class PartialBatch(FaultBehaviour):
    """Only the first items of a call's longest list are carried out."""

    def _batch_size(self, action: Action) -> int:
        return max((len(value) for value in action.arguments.values() if isinstance(value, list)), default=0)

    def applies_to(self, action: Action) -> bool:
        return self._batch_size(action) > (self.rule.size or 1)

    def alter_tool(self, tool: Tool) -> Tool:
        return replace(tool, output_schema=None)

    async def fire(self, call: InterceptedCall) -> Observation:
        action = call.action
        length = self._batch_size(action)
        kept = self.rule.size or length // 2
        batches = {
            name: part for name, part in action.arguments.items() if isinstance(part, list) and len(part) == length
        }
        shortened = {name: items[:kept] for name, items in batches.items()}
        reply = await call.forward(Action(action.name, action.arguments | shortened))
        if failed(reply):
            return replace(reply)  # A copy, so that the rule counts as fired.
        lost: list[Json] = next(iter(batches.values()))[kept:]
        reason = self.rule.message or "Internal Server Error"
        if isinstance(value := parse_reply(reply.text), dict):
            return with_value(reply, value | {"failed": [{"item": item, "reason": reason} for item in lost]})
        message = f"{len(lost)} of {length} items failed ({reason}): {compact(lost)}"
        error = error_in_recorded_format(message, 500, action, self.context.errors)
        return Observation(f"{reply.text}\n{error.text}")
