"""Every call to the real system passes through `Guard.step`. Nothing else in this package holds the connection."""

import asyncio
import email.utils
import posixpath
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nextstate.core.environment import Environment
from nextstate.core.errors import NextstateError
from nextstate.core.types import Action, Json, Observation
from nextstate.explore.ownership import Ownership
from nextstate.explore.profiles import Profile, profile_of
from nextstate.explore.replies import Reply, read_reply
from nextstate.explore.slots import Slot, arguments_slot
from nextstate.explore.sql import is_query, is_sql

_MOST_REJECTIONS, _LONGEST_WAIT = 4, 120
_URL_HOST = re.compile(r"\b[a-z][a-z0-9+.-]*://([^/\s?#]*)", re.I)
_RATE_LIMIT = re.compile(r"too many requests|rate.?limit", re.I)


@dataclass(frozen=True)
class Policy:
    """What the user allows."""

    calls: int = 500
    writes: bool = False
    is_resettable: bool = False
    """There is a command that resets the system, so any record may be changed."""
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    rate: float = 0
    """Calls a second, or 0 for no limit."""
    hints: Mapping[str, Sequence[Json]] = field(default_factory=dict)
    """Values for arguments, by name."""
    folders: Sequence[str] = ()
    """The folders that the server was started on."""

    def lists(self, profile: Profile) -> bool:
        return (not self.allow or profile.matches(self.allow)) and not profile.matches(self.deny)

    def permits(self, profile: Profile) -> bool:
        return self.lists(profile) and (profile.is_read_only or self.writes)


class Refused(Exception):
    """The call was not sent. The message says why."""


class OutOfCalls(Exception):
    """The budget is spent."""


class Guard:
    def __init__(self, environment: Environment, policy: Policy, mark: str) -> None:
        """`mark` is in every name that this run makes up."""
        self._environment = environment
        self._policy = policy
        self._mark = mark
        self._ownership = Ownership(mark, policy.hints, [])
        self._not_before = 0.0
        self._rejections = 0
        self.profiles: dict[str, Profile] = {}
        self.calls = 0

    async def start(self) -> None:
        """Connects afresh. What is read-only is taken from the server itself, and not from a world."""
        await self._environment.reset()
        self.profiles = {tool.name: profile_of(tool) for tool in self._environment.tools}
        self._ownership = Ownership(self._mark, self._policy.hints, list(self.profiles.values()))

    async def close(self) -> None:
        await self._environment.close()

    async def step(self, action: Action) -> Observation | None:
        """Sends the call, or raises `Refused`. Returns None if the system turned it away, as for a rate limit."""
        if problem := self.problem(action):
            raise Refused(problem)
        if self.calls >= self._policy.calls:
            raise OutOfCalls
        await asyncio.sleep(max(0, self._not_before - time.monotonic()))
        self._not_before = time.monotonic() + (1 / self._policy.rate if self._policy.rate else 0)
        self.calls += 1
        observation = await self._environment.step(action)
        profile = self.profiles[action.name]
        reply = read_reply(observation, is_http=bool(profile.method))
        self._ownership.observe(profile, action, reply)
        return None if self._backs_off(reply) else observation

    def problem(self, action: Action) -> str | None:
        """Returns why the call may not be sent."""
        profile = self.profiles.get(action.name)
        if profile is None or not self._policy.lists(profile):
            return "it is not among the allowed operations"
        if not self._policy.permits(profile):
            return "it is not declared read-only, and there is no --writes"
        for slot, value in arguments_slot(profile.tool).scalars(action.arguments):
            if problem := self.value_problem(profile, slot, value):
                return problem
        if profile.purpose == "read" or self._policy.is_resettable:
            return None
        return self._ownership.target_problem(profile, action)

    def value_problem(self, profile: Profile, slot: Slot, value: Json) -> str | None:
        """Returns why no call of this tool may have this value here."""
        if value not in self._policy.hints.get(slot.name, ()) and _has_foreign_link(value):
            return f'"{slot.name}" links to another host'
        if profile.purpose == "read":
            may_write = self._policy.writes and self._policy.is_resettable
            return "it is SQL that writes" if is_sql(value) and not is_query(value) and not may_write else None
        if not profile.method and self._leaves_the_folders(value):
            return f'"{slot.name}" is a path outside the folders that the server was given'
        return None if self._policy.is_resettable else self._ownership.value_problem(profile, slot, value)

    def _leaves_the_folders(self, value: Json) -> bool:
        if not isinstance(value, str):
            return False
        if ".." in re.split(r"[/\\]", value) or value.startswith("~"):
            return True
        if not (value.startswith("/") and self._policy.folders):
            return False
        return not any(posixpath.commonpath([folder, value]) == folder for folder in self._policy.folders)

    def _backs_off(self, reply: Reply) -> bool:
        """Puts the next call off as the reply asks, and returns whether this one was turned away."""
        asked = _seconds_in(reply.headers.get("Retry-After"))
        is_limited = reply.status == 429 or (reply.is_refusal and _RATE_LIMIT.search(reply.text[:300]) is not None)
        is_rejected = is_limited or reply.status == 401 or (reply.is_refusal and asked is not None)
        self._rejections = self._rejections + 1 if is_rejected else 0
        if self._rejections >= _MOST_REJECTIONS:
            advice = "Send credentials with --header." if reply.status == 401 else "Try later, with a lower --rate."
            raise NextstateError(
                f"The system turned away {self._rejections} calls in a row: {reply.text[:200]} {advice}"
            )
        own_wait = 2**self._rejections if is_limited else 0
        wait = own_wait if asked is None else asked
        if wait > _LONGEST_WAIT:
            raise NextstateError(f"The system asks to wait {wait:.0f} seconds. Try later, with a lower --rate.")
        self._not_before = max(self._not_before, time.monotonic() + wait)
        return is_rejected


def _has_foreign_link(value: Json) -> bool:
    """A server may fetch a URL that it is given. Hosts under `.example` are the target itself, or do not exist."""
    hosts = _URL_HOST.findall(value) if isinstance(value, str) else []
    return any(not host.endswith(".example") for host in hosts)


def _seconds_in(retry_after: Json) -> float | None:
    """The header holds seconds or a date."""
    if retry_after is None:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", str(retry_after)):
        return float(retry_after)
    moment = email.utils.parsedate_tz(str(retry_after))
    return max(0, email.utils.mktime_tz(moment) - time.time()) if moment else None
