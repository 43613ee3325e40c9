"""Chooses the calls of an episode. A sequence is one call, what it needs first, and the reads that show its effect."""

import copy
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass

from nextstate.core.types import Action
from nextstate.explore.arguments import ArgumentBuilder
from nextstate.explore.edges import Edges
from nextstate.explore.feedback import Feedback
from nextstate.explore.guard import Guard, Policy
from nextstate.explore.made_up import PAGE_NUMBERS, PAGE_SIZES, Inventor
from nextstate.explore.names import is_key, is_same_noun
from nextstate.explore.paths import Paths
from nextstate.explore.profiles import Level, Profile
from nextstate.explore.records import Call, Choice, Record
from nextstate.explore.replies import Reply
from nextstate.explore.slots import arguments_slot
from nextstate.explore.sources import Sources
from nextstate.explore.sql import is_sql, takes_sql
from nextstate.explore.survey import Survey
from nextstate.explore.tally import ToolTally

_OPENING_READS, _MOST_PAGES, _TRIES = 20, 4, 3
_ENOUGH_OF_A_KIND, _MOST_ALIVE = 4, 30
_PURPOSE_WEIGHTS = {"read": 0.7, "create": 1.5, "change": 1.5, "delete": 0.7}
_STATELESS_EDGES = ("missing argument", "empty value")
_EDGE_SHARE, _MOST_PREFERENCE = 0.25, 4


@dataclass
class Experience:
    """What carries over from one episode to the next."""

    inventor: Inventor
    paths: Paths
    feedback: Feedback
    tallies: Mapping[str, ToolTally]


class Explorer:
    """Acts in one episode."""

    def __init__(
        self, guard: Guard, policy: Policy, experience: Experience, send: Callable[[Call], Awaitable[Reply | None]]
    ) -> None:
        """`send` returns None for a call that was not carried out."""
        self._guard = guard
        self._policy = policy
        self._send = send
        self._rng = experience.inventor.rng
        self._paths = experience.paths
        self._feedback = experience.feedback
        self._tallies = experience.tallies
        self._profiles = [profile for profile in guard.profiles.values() if policy.permits(profile)]
        self._reads = [profile for profile in self._profiles if profile.purpose == "read"]
        self._sources = Sources(experience.inventor, policy)
        self._records = self._sources.records
        self._builder = ArgumentBuilder(self._rng, self._sources, self._feedback, guard)
        self._successes: list[Call] = []
        self._edges = Edges(experience.inventor, self._paths, self._records, self._successes)
        self._reads_since_write: list[Action] = []
        self._uses: Counter[Record] = Counter()
        self._paths.add_hinted(self._profiles, self._records)
        self.is_steered = True
        """Whether calls go where the world misses and where little has been seen."""

    async def read_start(self) -> None:
        """Shows the starting state, with the reads that need nothing but a folder or a hint."""
        calls = [call for profile in self._reads if (call := self._opening_call(profile))]
        for call in sorted(calls, key=lambda call: len(call.profile.path))[:_OPENING_READS]:
            await self._make(call)

    async def survey(self, most_calls: int, recorded: Container[str]) -> None:
        """Reads the records that `read_start` has shown, and those that they lead to."""
        await Survey(self._records, self._reads, self._read_about, self._make).run(most_calls, recorded)

    def _read_about(self, read: Profile, record: Record) -> Call | None:
        required = [slot for slot in arguments_slot(read.tool).parts() if slot.is_required]
        if read.levels:
            call = self._build(read, [record, *record.parents], is_plain=True)
            return call if call.chain[-1] is record else None
        if len(required) != 1 or required[0].type in ("array", "object"):
            return None
        (slot,) = required
        value = None
        if "path" in slot.words:
            value = record.fields.get(slot.name)
        elif is_key(slot.name) and any(is_same_noun(word, record.kind) for word in (*slot.words, read.noun)):
            value = record.fields.get(slot.name, record.key)
        if value is None:
            return None
        return Call(read, {slot.name: value}, choices=[Choice(slot.path, "survey", value, record)])

    def _opening_call(self, profile: Profile) -> Call | None:
        call = Call(profile)
        for slot in arguments_slot(profile.tool).parts():
            if not slot.is_required:
                continue
            if slot.name in self._policy.hints:
                call.arguments[slot.name] = self._policy.hints[slot.name][0]
            elif "path" in slot.words and self._policy.folders and "file" not in profile.words:
                call.arguments[slot.name] = self._policy.folders[0]
            else:
                return None
        if profile.levels:
            return self._build(profile, is_plain=True)
        return call

    async def run_sequence(self) -> None:
        profile = self._rng.choices(self._profiles, list(map(self._weight, self._profiles)))[0]
        await self._provide(profile.levels)
        tally = self._tallies[profile.name]
        call = self._build(profile, is_plain=not tally.successes and self._rng.random() < 0.5)
        if self._rng.random() < self._edge_share(tally):
            call = self._spoiled(call)
        reply = await self._make(call)
        if reply is None or (reply.is_refusal and self._rng.random() < 0.9):
            return
        if profile.purpose == "read":
            if reply.is_list and not reply.is_empty and self._rng.random() < 0.25:
                await self._turn_pages(call)
            return
        for _ in range(self._rng.choice([0, 1, 1, 2])):
            await self._read_effect(call)

    def _edge_share(self, tally: ToolTally) -> float:
        """A refusal teaches little until the tool has been seen to work."""
        if not self.is_steered:
            return _EDGE_SHARE
        if not tally.successes:
            return 0
        return 2.5 * _EDGE_SHARE if tally.refusals < 2 else _EDGE_SHARE

    def _weight(self, profile: Profile) -> float:
        weight = _PURPOSE_WEIGHTS[profile.purpose]
        alive = len(self._records.alive(profile.noun))
        is_crowded = not self._policy.is_resettable and len(self.left_behind()) > _MOST_ALIVE
        if profile.purpose == "create":
            is_scarce = alive < (2 if not profile.levels and profile.method else _ENOUGH_OF_A_KIND)
            if is_crowded:
                weight *= 0.1
            elif is_scarce:
                weight *= 2.5
            else:
                weight *= 0.6
        elif profile.purpose == "delete" and not profile.tail and alive < 2 and profile.noun in self._records.by_kind:
            weight *= 0.3
        if not profile.method and profile.purpose != "create" and not self._records.made:
            weight *= 0.3
        if self._takes_sql(profile) and profile.purpose != "create":
            weight *= 3
        return weight * self._tallies[profile.name].need if self.is_steered else weight

    def _takes_sql(self, profile: Profile) -> bool:
        return any(map(takes_sql, arguments_slot(profile.tool).parts()))

    # Building calls

    def _usable_chains(self, levels: Sequence[Level], *, to_write: bool) -> list[list[Record]]:
        chains = self._paths.chains(levels, self._records)
        if not to_write or self._policy.is_resettable:
            return chains
        hinted = self._policy.hints.keys()
        return [chain for chain in chains if all(record.is_ours or hinted & record.fields.keys() for record in chain)]

    def _build(self, profile: Profile, focus: Sequence[Record] = (), *, is_plain: bool = False) -> Call:
        call = Call(profile)
        for depth in range(len(profile.levels), 0, -1):
            if chains := self._usable_chains(profile.levels[:depth], to_write=profile.purpose != "read"):
                weights = [self._chain_weight(profile, chain, focus) for chain in chains]
                self._paths.fill(call, self._rng.choices(chains, weights)[0])
                break
        else:
            self._paths.fill(call, [])
        self._builder.fill(call, focus, is_plain=is_plain)
        return call

    def _chain_weight(self, profile: Profile, chain: Sequence[Record], focus: Sequence[Record]) -> float:
        """Records that were used get used again, so that a few of them gather a rich state."""
        weight = 1000.0 ** len(set(chain) & set(focus))
        if tuple(chain[:-1]) not in chain[-1].places and len(chain) > len(chain[-1].parents) + 1:
            weight *= 0.05
        uses = 1 + self._uses[chain[0]]
        is_deleting_it = profile.purpose == "delete" and len(chain) == 1 and not profile.tail
        return weight / uses if is_deleting_it else weight * min(uses, _MOST_PREFERENCE)

    def _spoiled(self, call: Call) -> Call:
        edges = self._edges.by_name()
        tally = self._tallies[call.profile.name]
        while edges:
            weights = [weight * (tally.need_for(name) if self.is_steered else 1) for name, (weight, _) in edges.items()]
            name = self._rng.choices(list(edges), weights)[0]
            spoiled = Call(call.profile, copy.deepcopy(call.arguments), list(call.chain), call.choices, name)
            is_exhausted = (
                self.is_steered and name in _STATELESS_EDGES and tally.by_edge[name].total() >= len(call.arguments)
            )
            if edges.pop(name)[1](spoiled) and not is_exhausted:
                return spoiled
        return call

    # Making calls

    async def _make(self, call: Call) -> Reply | None:
        if call.profile.purpose != "read":
            self._reads_since_write.clear()
        elif call.action in self._reads_since_write:
            return None
        else:
            self._reads_since_write.append(call.action)
        if call.profile.levels and self._guard.problem(call.action):
            await self._read_target(call)
        reply = await self._send(call)
        if reply is None:
            return None
        shown = [] if reply.is_refusal else self._take_in(call, reply)
        if not call.edge:
            self._feedback.note(call, reply)
            self._paths.note(call, reply, shown)
            self._uses.update(call.chain[:1])
        if reply.is_not_found and not call.edge:
            self._note_missing(call)
        if call.profile.method and call.profile.purpose == "create" and len(shown) == 1 and not reply.is_list:
            await self._read_back(shown[0])
        return reply

    def _take_in(self, call: Call, reply: Reply) -> list[Record]:
        self._successes.append(call)
        statements = [value for value in call.arguments.values() if is_sql(value)]
        for statement in statements:
            self._sources.tables.observe(statement, reply)
            if statement.startswith("CREATE"):
                for name in self._sources.tables.columns:
                    self._records.add("table", {"name": name}, is_new=name in statement.split())
            for table in self._records.alive("table"):
                table.is_deleted = statement == f"DROP TABLE {table.key}"
        if statements:
            return []
        if call.edge in ("missing record", "missing reference", "other parent") and call.profile.purpose != "create":
            return []  # The call was not about the records that it was built from.
        return self._records.observe(call, reply)

    def _note_missing(self, call: Call) -> None:
        """A record may have been moved, or deleted along with another."""
        used = [choice for choice in call.choices if choice.record]
        if len(used) == 1 and not call.profile.method and call.profile.purpose == "read":
            choice = used[0]
            if choice.record and self._feedback.has_worked(call.profile.name, choice.path, choice.source):
                choice.record.is_deleted = True

    def _read_of(self, levels: Sequence[Level]) -> Profile | None:
        literals = [level.literal for level in levels]
        for read in self._reads:
            if not read.tail and [level.literal for level in read.levels] == literals:
                return read
        return None

    async def _read_target(self, call: Call) -> None:
        """A read may show the guard that a write's target is this run's own, or that nothing is there."""
        read = self._read_of(call.profile.levels)
        if read and call.profile.purpose != "read":
            values = [call.arguments.get(name) for name in call.profile.path_parameters]
            if len(values) == len(read.path_parameters):
                await self._send(Call(read, dict(zip(read.path_parameters, values, strict=True)), edge="target"))

    async def _read_back(self, record: Record) -> None:
        """Reads a new record. Until its key's field is known, that takes several tries."""
        reads = [read for read in self._reads if read.levels and not read.tail and is_same_noun(read.noun, record.kind)]
        for read in reads[:2]:
            if self._policy.is_resettable and self._tallies[read.name].successes > 3 and self._rng.random() < 0.7:
                return
            tried = []
            for _ in range(_TRIES):
                call = self._build(read, [record, *record.parents], is_plain=True)
                if call.chain[-1] is not record or call.arguments in tried:
                    break
                tried.append(call.arguments)
                await self._make(call)

    async def _provide(self, levels: Sequence[Level]) -> None:
        """Makes or lists the records that a path needs, from the outermost in."""
        for depth, level in enumerate(levels, 1):
            makers = [other for other in self._profiles if other.tail and is_same_noun(other.noun, level.noun)]
            makers = [other for other in makers if other.purpose in ("create", "read")]
            makers.sort(key=lambda other: (other.purpose == "read", len(other.levels)))
            for maker in [*makers[:1], *makers][:_TRIES]:
                if self._usable_chains(levels[:depth], to_write=self._policy.writes):
                    break
                if len(maker.levels) >= depth and level not in maker.levels and len(maker.levels) > len(levels) - 1:
                    await self._provide_parents(maker, level)
                if self._usable_chains(maker.levels, to_write=maker.purpose != "read"):
                    await self._make(self._build(maker, is_plain=maker.purpose == "read"))

    async def _provide_parents(self, maker: Profile, wanted: Level) -> None:
        for depth, level in enumerate(maker.levels, 1):
            makers = [other for other in self._profiles if other.purpose == "create" and other.noun == level.noun]
            if makers and level.noun != wanted.noun and not self._usable_chains(maker.levels[:depth], to_write=True):
                await self._make(self._build(makers[0]))

    async def _read_effect(self, write: Call) -> None:
        """Reads the record again, or a list that holds it, or a parent whose counts it may have moved."""
        if not self._reads:
            return
        focus = write.used or self._records.made[-1:]
        kinds = {write.profile.noun, *(record.kind for record in focus)}
        weights = [4 if read.noun == write.profile.noun else 1 if read.noun in kinds else 0.15 for read in self._reads]
        read = self._rng.choices(self._reads, weights)[0]
        if read.path == write.profile.path and write.profile.purpose == "delete" and read.levels:
            given = {name: write.arguments[name] for name in read.path_parameters}
            await self._make(Call(read, given, list(write.chain), edge="deleted record"))
        elif self._usable_chains(read.levels, to_write=False):
            await self._make(self._build(read, focus, is_plain=self._rng.random() < 0.7))

    async def _turn_pages(self, first: Call) -> None:
        """Goes through a list in small pages, to one past the last."""
        numbers = [slot for slot in arguments_slot(first.profile.tool).parts() if slot.type in ("integer", "number")]
        sizes = [slot.name for slot in numbers if PAGE_SIZES.intersection(slot.words)]
        pages = [slot for slot in numbers if PAGE_NUMBERS.intersection(slot.words) and slot.name not in sizes]
        if not sizes or not pages:
            return
        size = self._rng.choice([1, 2, 2, 3])
        for page in range(_MOST_PAGES):
            position = page + 1 if "page" in pages[0].words else page * size
            arguments = first.arguments | {sizes[0]: size, pages[0].name: position}
            reply = await self._make(Call(first.profile, arguments, first.chain, edge="page"))
            if reply is None or reply.is_refusal or reply.is_empty:
                return

    # Cleaning up

    def left_behind(self) -> list[Record]:
        return [record for record in self._records.made if record.is_alive]

    def _deleters(self, record: Record) -> list[Profile]:
        if record.kind == "table" and record.key in self._sources.tables.columns:
            return [other for other in self._profiles if other.purpose != "read" and self._takes_sql(other)]
        deleters = [other for other in self._profiles if other.purpose == "delete" and not other.tail]
        fitting = [other for other in deleters if is_same_noun(other.noun, record.kind)]
        return sorted(fitting, key=lambda other: len(other.levels))[:1]

    def calls_to_clean_up(self) -> int:
        return sum(len(self._deleters(record)) for record in self.left_behind())

    async def clean_up(self) -> None:
        """Deletes what the run made, the newest first."""
        for record in reversed(self.left_behind()):
            for deleter in self._deleters(record):
                if record.is_alive and (call := self._deletion(deleter, record)):
                    reply = await self._make(call)
                    record.is_deleted |= reply is not None and reply.is_not_found

    def _deletion(self, deleter: Profile, record: Record) -> Call | None:
        if statements := [slot for slot in arguments_slot(deleter.tool).parts() if takes_sql(slot)]:
            return Call(deleter, {statements[0].name: f"DROP TABLE {record.key}"}, edge="clean up")
        for _ in range(_TRIES):
            call = self._build(deleter, [record, *record.parents], is_plain=True)
            if record in call.used:
                return call
        return None
