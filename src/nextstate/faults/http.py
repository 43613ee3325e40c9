"""The faults of an HTTP API. Each gives a reply with a real status, or changes how the response travels."""

import math
from dataclasses import replace

from nextstate.core.types import Action, Delivery, Json, Observation
from nextstate.core.values import compact
from nextstate.faults import failures, replies
from nextstate.faults.base import FaultBehaviour, InterceptedCall
from nextstate.faults.wording import fill_json_error
from nextstate.http.replies import as_reply

_SECONDS_TO_RETRY_AFTER = 1
_SECONDS_OF_DELAY = 5


class ErrorStatus(failures.Refusal):
    """The request never reaches the API, and the client gets an error in the form of the API's other errors."""

    def error(self, action: Action) -> Observation:
        template = failures.ERROR_TEMPLATES[self.rule.kind]
        recorded = list(filter(None, (as_reply(turn.observation.text) for turn in self.context.errors)))
        same_status = [reply for reply in recorded if reply["status"] == template.status]
        message = self.rule.message or template.message
        reply: dict[str, Json] = {"status": template.status, "body": {"message": message}}
        if same_status and self.rule.message is None:
            reply = same_status[0]
        elif bodies := [other["body"] for other in recorded if isinstance(other.get("body"), dict)]:
            reply["body"] = fill_json_error(bodies[0], message, template.status)
        if template.status == 429 or self.rule.seconds is not None:
            seconds = _SECONDS_TO_RETRY_AFTER if self.rule.seconds is None else math.ceil(self.rule.seconds)
            reply["headers"] = reply.get("headers", {}) | {"Retry-After": seconds}
        return Observation(compact(reply), is_error=True)


class DroppedConnection(ErrorStatus, failures.LostReply):
    """The request takes effect, and then the connection closes. An agent that calls tools sees a timeout."""

    async def fire(self, call: InterceptedCall) -> Observation:
        reply = await call.forward(call.action)
        return replace(self.error(call.action), delivery=replace(reply.delivery or Delivery(), is_dropped=True))


class CutBody(replies.Reshaping):
    """The connection closes after `size` bytes of the body, or else half way."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        parsed = as_reply(reply.text)
        if reply.is_error or parsed is None or not parsed.keys() & {"body", "text", "body_base64"}:
            return reply
        kept = min(self.rule.size or len(reply.text) // 2, len(reply.text) - 1)
        delivery = replace(reply.delivery or Delivery(), whole_reply=reply.text, bytes_sent=self.rule.size)
        return Observation(reply.text[:kept], delivery=delivery)


class Delay(FaultBehaviour):
    """The request takes effect at once, and its response comes `seconds` later."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        seconds = _SECONDS_OF_DELAY if self.rule.seconds is None else self.rule.seconds
        return replace(reply, delivery=replace(reply.delivery or Delivery(), delay=seconds))


class _InBody(replies.Reshaping):
    """Applies a change of shape to the body alone."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        parsed = as_reply(reply.text)
        if reply.is_error or parsed is None or "body" not in parsed:
            return reply
        body = self.reshape(parsed["body"])
        return reply if body == parsed["body"] else replace(reply, text=compact(parsed | {"body": body}))


class PartialBody(_InBody, replies.PartialReply):
    pass


class RenamedField(_InBody, replies.RenamedField):
    pass
