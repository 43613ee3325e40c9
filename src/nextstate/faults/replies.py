"""Replies that arrive, but not as the agent expects them: in pages, in part, stale or renamed."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nextstate.core.environment import Environment, Forkable
from nextstate.core.errors import SimulatorError
from nextstate.core.mcp import with_blocks
from nextstate.core.types import Action, Json, Observation, Step, Tool
from nextstate.core.values import canonical, digest, failed
from nextstate.domains.mcp.replies import parse_reply, separated, style_of, write_reply
from nextstate.faults.base import FaultBehaviour, InterceptedCall
from nextstate.faults.wording import error_in_recorded_format

TOKEN = "page_token"
NEXT_TOKEN = "next_page_token"


def _value_of(reply: Observation) -> Json:
    return parse_reply(reply.text, style_of([reply.text]))


def with_value(reply: Observation, value: Json) -> Observation:
    """Returns the reply with another value, written in the same style."""
    style = style_of([reply.text]).replace("text", "json")
    structured = value if isinstance(value, dict) and reply.structured is not None else None
    changed = replace(reply, text=write_reply(value, style), structured=structured, blocks=None)
    return separated(changed, style) if reply.blocks and isinstance(value, list) else changed


def _longest_list_key(record: dict[str, Json]) -> str | None:
    keys = [key for key, part in record.items() if isinstance(part, list)]
    return max(keys, key=lambda key: len(record[key])) if keys else None


def _items_of(value: Json) -> list[Json]:
    """Returns the longest list in a reply's value. A text counts as a list of paragraphs, or else of lines.

    So any text has at least one item, and only its last item lacks a separator.
    """
    if isinstance(value, dict):
        key = _longest_list_key(value)
        return [] if key is None else value[key]
    if isinstance(value, str):
        separator = r"(?<=\n\n)" if "\n\n" in value.strip() else r"(?<=\n)"
        return re.split(separator, value.rstrip("\n"))
    return value if isinstance(value, list) else []


def _with_items(value: Json, items: list[Json]) -> Json:
    """Returns the value with other items in place of those that `_items_of` finds."""
    if isinstance(value, dict):
        return value | {_longest_list_key(value): items}
    if isinstance(value, str):
        return "".join(items).rstrip("\n")
    return items


class Reshaping(FaultBehaviour):
    """The base of faults that change the shape of a successful reply. Most need only override `reshape`."""

    def can_fire_at(self, step: Step, earlier: Sequence[Step]) -> bool:
        truth = step.truth
        return truth is not None and self.alter_reply(truth.action, truth.observation) is not truth.observation

    def alter_tool(self, tool: Tool) -> Tool:
        # A client would refuse a reply that breaks the schema, and the agent would never see it.
        return replace(tool, output_schema=None)

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        if failed(reply):
            return reply
        value = _value_of(reply)
        reshaped = self.reshape(value)
        return reply if reshaped == value else with_value(reply, reshaped)

    def reshape(self, value: Json) -> Json:
        return value


class PartialReply(Reshaping):
    """The reply is well formed, but silently lacks the end of a list or the later fields of a record."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        blocks = reply.blocks or []
        if len(blocks) < 2 or failed(reply):
            return super().alter_reply(action, reply)
        kept = self.rule.size or len(blocks) // 2
        return with_blocks(blocks[:kept]) if kept < len(blocks) else reply

    def reshape(self, value: Json) -> Json:
        items = _items_of(value)
        if len(items) > 1:
            return _with_items(value, items[: self.rule.size or len(items) // 2])
        if isinstance(value, dict):
            kept = self.rule.size or max(len(value) // 2, 1)
            return dict(list(value.items())[:kept])
        return value


class TruncatedReply(Reshaping):
    """The reply's text is cut off after `size` characters, or else half way."""

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        kept = self.rule.size or len(reply.text) // 2
        if failed(reply) or kept >= len(reply.text):
            return reply
        return Observation(reply.text[:kept], done=reply.done)


class RenamedField(Reshaping):
    """Keys are renamed as `replace` says. Without it, snake_case and camelCase are swapped."""

    def reshape(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self.reshape(item) for item in value]
        if isinstance(value, dict):
            return {self._new_name(key): self.reshape(part) for key, part in value.items()}
        return value

    def _new_name(self, key: str) -> str:
        if self.rule.replace:
            return self.rule.replace.get(key, key)
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", key):
            return re.sub(r"_(.)", lambda found: found[1].upper(), key)
        if re.fullmatch(r"[a-z]+([A-Z][a-z]+)+", key):
            return re.sub(r"[A-Z]", r"_\g<0>", key).lower()
        return key


@dataclass
class Pagination(Reshaping):
    """A list comes in pages. The whole reply is kept here, so asking for the next page never repeats the call."""

    pages: Mapping[str, tuple[Observation, int]] = field(default_factory=dict)
    """For each token, the whole reply and the item at which its page starts."""

    @property
    def _page_size(self) -> int:
        return self.rule.size or 2

    def alter_tool(self, tool: Tool) -> Tool:
        token = {"type": "string", "description": f"The {NEXT_TOKEN} of an earlier reply, to get the next page."}
        properties = {TOKEN: token} | tool.input_schema.get("properties", {})
        return replace(super().alter_tool(tool), input_schema=tool.input_schema | {"properties": properties})

    async def step(self, call: InterceptedCall) -> Observation:
        action = call.action
        token = action.arguments.get(TOKEN)
        if isinstance(token, str) and token in self.pages:
            return self._page(*self.pages[token])
        if TOKEN in action.arguments and not _has_token_argument(call.environment.tools, action.name):
            if token:
                return error_in_recorded_format(f"400 Bad Request: unknown {TOKEN}", 400, action, self.context.errors)
            action = Action(action.name, {name: value for name, value in action.arguments.items() if name != TOKEN})
        return await super().step(replace(call, action=action))

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        if failed(reply) or len(_items_of(_value_of(reply))) <= self._page_size:
            return reply
        return self._page(reply, 0)

    def _page(self, whole: Observation, start: int) -> Observation:
        value = _value_of(whole)
        items = _items_of(value)
        end = start + self._page_size
        page = _with_items(value, items[start:end])
        token = None
        if end < len(items):
            token = f"p_{digest(self.seed, whole.text, end)[:10]}"
            self.pages = {**self.pages, token: (whole, end)}
        if isinstance(page, dict):
            page = page | {NEXT_TOKEN: token}
        elif isinstance(page, list):
            page = {"items": page, NEXT_TOKEN: token}
        elif token:
            page += f'\n\n[There is more. Call again with {TOKEN}="{token}".]'
        return with_value(whole, page)


def _has_token_argument(tools: Sequence[Tool], name: str) -> bool:
    tool = next((tool for tool in tools if tool.name == name), None)
    return tool is not None and TOKEN in tool.input_schema.get("properties", ())


@dataclass
class StaleRead(FaultBehaviour):
    """A read misses the latest write.

    The answer comes from a fork made before that write. If the environment cannot fork, the fault can only repeat
    the reply to an earlier read with the same arguments.
    """

    before_write: Environment | None = None
    earlier_replies: Mapping[str, Observation] = field(default_factory=dict)

    def can_fire_at(self, step: Step, earlier: Sequence[Step]) -> bool:
        writes = [past.truth for past in earlier if past.effect != "read" and past.truth]
        return step.effect == "read" and any(not failed(write.observation) for write in writes)

    async def step(self, call: InterceptedCall) -> Observation:
        if call.effect != "read":
            before_write = call.environment.fork() if isinstance(call.environment, Forkable) else None
            reply = await call.forward(call.action)
            if not failed(reply):
                self.before_write = before_write
            return reply
        key = canonical([call.action.name, call.action.arguments])
        reply = await call.forward(call.action)
        if call.is_due:
            stale = await self._stale_reply(key, call.action)
            if stale and replace(stale, source=reply.source) != reply:
                return replace(stale)
        self.earlier_replies = {**self.earlier_replies, key: reply}
        return reply

    async def _stale_reply(self, key: str, action: Action) -> Observation | None:
        if isinstance(self.before_write, Forkable):
            with contextlib.suppress(SimulatorError):
                reply = await self.before_write.fork().step(action)
                # Two replies that a model invented would differ even if the write had changed nothing.
                if reply.source != "model":
                    return reply
        return self.earlier_replies.get(key)
