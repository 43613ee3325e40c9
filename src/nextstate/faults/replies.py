"""Replies that come, but not as the agent expects them: in pages, in part, stale or renamed."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.environment import Environment, Forkable
from nextstate.core.errors import SimulatorError
from nextstate.core.types import Action, Json, Observation, Step, Tool
from nextstate.core.values import canonical, digest, failed
from nextstate.domains.mcp.replies import parse_reply, style_of, write_reply
from nextstate.faults.base import FaultBehaviour, InterceptedCall
from nextstate.faults.wording import in_their_form

TOKEN, NEXT_TOKEN = "page_token", "next_page_token"


def value_of(reply: Observation) -> Json:
    return parse_reply(reply.text, style_of([reply.text]))


def rewritten(reply: Observation, value: Json) -> Observation:
    """The reply with another value, in the same style."""
    style = style_of([reply.text])
    mirrored = isinstance(value, dict) and reply.structured is not None
    return replace(
        reply, text=write_reply(value, style.replace("text", "json")), structured=value if mirrored else None
    )


def _items(value: Json) -> tuple[str | None, list[Json]]:
    """The longest list in a reply, and its key. A text is a list of paragraphs, or of lines."""
    if isinstance(value, dict):
        lists = ((key, part) for key, part in value.items() if isinstance(part, list))
        return max(lists, key=lambda found: len(found[1]), default=(None, []))
    if isinstance(value, str):
        return None, re.split(r"(?<=\n\n)" if "\n\n" in value.strip() else r"(?<=\n)", value.rstrip("\n"))
    return None, value if isinstance(value, list) else []


def _holding(value: Json, items: list[Json]) -> Json:
    if isinstance(value, dict):
        return value | {_items(value)[0]: items}
    return "".join(items).rstrip("\n") if isinstance(value, str) else items


class Reshaping(FaultBehaviour):
    def can_strike(self, step: Step, earlier: Sequence[Step]) -> bool:
        truth = step.truth
        return truth is not None and self.alter(truth.action, truth.observation) is not truth.observation

    def offer(self, tool: Tool) -> Tool:
        """A client would refuse a reply that breaks the schema, and the agent would never see it."""
        return replace(tool, output_schema=None)

    def alter(self, action: Action, reply: Observation) -> Observation:
        if failed(reply):
            return reply
        value = value_of(reply)
        return reply if (changed := self.reshape(value)) == value else rewritten(reply, changed)

    def reshape(self, value: Json) -> Json:
        return value


class PartialReply(Reshaping):
    """Well formed, and silent about what it leaves out: the end of a list, or the later fields of a record."""

    def reshape(self, value: Json) -> Json:
        if len(items := _items(value)[1]) > 1:
            return _holding(value, items[: self.rule.size or len(items) // 2])
        return dict(list(value.items())[: self.rule.size or len(value) // 2 or 1]) if isinstance(value, dict) else value


class TruncatedReply(Reshaping):
    def alter(self, action: Action, reply: Observation) -> Observation:
        kept = self.rule.size or len(reply.text) // 2
        return reply if failed(reply) or kept >= len(reply.text) else Observation(reply.text[:kept], done=reply.done)


class RenamedField(Reshaping):
    """With no names given, snake_case turns to camelCase and the other way round."""

    def reshape(self, value: Json) -> Json:
        if isinstance(value, list):
            return [*map(self.reshape, value)]
        return (
            {self._name(key): self.reshape(part) for key, part in value.items()} if isinstance(value, dict) else value
        )

    def _name(self, key: str) -> str:
        if self.rule.replace:
            return self.rule.replace.get(key, key)
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", key):
            return re.sub(r"_(.)", lambda found: found[1].upper(), key)
        return re.sub(r"[A-Z]", r"_\g<0>", key).lower() if re.fullmatch(r"[a-z]+([A-Z][a-z]+)+", key) else key


@dataclass
class Pagination(Reshaping):
    """The rest of a list waits here, so that a follow-up never repeats the call."""

    pages: Mapping[str, tuple[Observation, int]] = field(default_factory=dict)

    def offer(self, tool: Tool) -> Tool:
        token = {"type": "string", "description": f"The {NEXT_TOKEN} of an earlier reply, to get the next page."}
        properties = {TOKEN: token} | tool.input_schema.get("properties", {})
        return replace(super().offer(tool), input_schema=tool.input_schema | {"properties": properties})

    async def step(self, call: InterceptedCall) -> Observation:
        action, token = call.action, call.action.arguments.get(TOKEN)
        if isinstance(token, str) and token in self.pages:
            return self._page(*self.pages[token])
        own = (tool.input_schema.get("properties", ()) for tool in call.environment.tools if tool.name == action.name)
        if TOKEN in action.arguments and TOKEN not in next(own, ()):
            if token:
                return in_their_form(f"400 Bad Request: unknown {TOKEN}", 400, action, self.setting.errors)
            action = Action(action.name, {name: value for name, value in action.arguments.items() if name != TOKEN})
        return await super().step(replace(call, action=action))

    def alter(self, action: Action, reply: Observation) -> Observation:
        return reply if failed(reply) or len(_items(value_of(reply))[1]) <= self._size else self._page(reply, 0)

    @property
    def _size(self) -> int:
        return self.rule.size or 2

    def _page(self, whole: Observation, start: int) -> Observation:
        value, end = value_of(whole), start + self._size
        items = _items(value)[1]
        page, token = _holding(value, items[start:end]), None
        if end < len(items):
            token = f"p_{digest(self.seed, whole.text, end)[:10]}"
            self.pages = {**self.pages, token: (whole, end)}
        if isinstance(page, str):
            return rewritten(whole, page + f'\n\n[There is more. Call again with {TOKEN}="{token}".]' * bool(token))
        return rewritten(whole, (page if isinstance(page, dict) else {"items": page}) | {NEXT_TOKEN: token})


@dataclass
class StaleRead(FaultBehaviour):
    """A read misses the latest write. Where the environment cannot fork, that takes an earlier read to repeat."""

    before: Environment | None = None
    seen: Mapping[str, Observation] = field(default_factory=dict)

    def can_strike(self, step: Step, earlier: Sequence[Step]) -> bool:
        writes = [one.truth for one in earlier if one.effect != "read" and one.truth]
        return step.effect == "read" and any(not failed(write.observation) for write in writes)

    async def step(self, call: InterceptedCall) -> Observation:
        if call.effect != "read":
            before = call.environment.fork() if isinstance(call.environment, Forkable) else None
            reply = await call.forward(call.action)
            self.before = self.before if failed(reply) else before
            return reply
        key, reply = canonical([call.action.name, call.action.arguments]), await call.forward(call.action)
        if call.is_due and (old := await self._earlier(key, call.action)) and old.text != reply.text:
            return replace(old)
        self.seen = {**self.seen, key: reply}
        return reply

    async def _earlier(self, key: str, action: Action) -> Observation | None:
        if isinstance(self.before, Forkable):
            with contextlib.suppress(SimulatorError):
                # What a model invents twice would differ for no reason.
                if (old := await self.before.fork().step(action)).source != "model":
                    return old
        return self.seen.get(key)
