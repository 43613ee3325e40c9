"""Builds a call that is meant to work."""

import random
from collections.abc import Sequence

from nextstate.core.types import Json
from nextstate.explore.feedback import INCLUDED, Feedback
from nextstate.explore.guard import Guard
from nextstate.explore.names import is_key
from nextstate.explore.records import Call, Choice, Record
from nextstate.explore.slots import Slot, arguments_slot
from nextstate.explore.sources import Sources

_DEEPEST, _DRAWS, _MOST_OPTIONAL = 4, 8, 5
_LEFT_OUT = object()


class ArgumentBuilder:
    def __init__(self, rng: random.Random, sources: Sources, feedback: Feedback, guard: Guard) -> None:
        self._rng = rng
        self._sources = sources
        self._feedback = feedback
        self._guard = guard

    def fill(self, call: Call, focus: Sequence[Record] = (), *, is_plain: bool = False) -> None:
        """Adds the arguments that are not in the path. A plain call has only the required ones."""
        richness = 0 if is_plain else self._rng.choice([0.1, 0.35, 0.7])
        self._fill_object(call, arguments_slot(call.profile.tool), call.arguments, list(focus), richness)

    def _fill_object(
        self, call: Call, slot: Slot, values: dict[str, Json], focus: list[Record], richness: float
    ) -> None:
        parts = [part for part in slot.parts() if part.name not in values]
        optional = self._some_optional(call, [part for part in parts if not part.is_required], richness)
        for part in parts:
            if not (part.is_required or part in optional):
                continue
            value = self._value(call, part, focus, richness)
            if value is _LEFT_OUT:
                continue
            values[part.name] = value
            if not part.is_required:
                call.choices.append(Choice(part.path, INCLUDED, None))

    def _some_optional(self, call: Call, optional: Sequence[Slot], richness: float) -> list[Slot]:
        if not optional or not richness:
            return []
        profile = call.profile
        shares = [self._feedback.share(profile.name, part.path, INCLUDED) for part in optional]
        most = 2 if profile.purpose == "read" else _MOST_OPTIONAL
        chance = richness * min(1, 1.5 * most / len(optional))
        chosen = []
        for part, share in zip(optional, shares, strict=True):
            # Schemas often leave out that a new record needs its name, or that a change needs its id.
            is_usual = is_key(part.name) and len(part.words) == 1 and profile.purpose != "read" and not profile.method
            is_usual |= profile.purpose == "create" and part.name in ("name", "title")
            if self._rng.random() < (0.9 if is_usual else chance) * share:
                chosen.append(part)
        required = [part for part in arguments_slot(profile.tool).parts() if part.is_required]
        needs_one = profile.purpose != "read" and all(part.name in profile.path_parameters for part in required)
        if needs_one and not chosen:
            return self._rng.choices(optional, shares)
        return chosen

    def _value(self, call: Call, slot: Slot, focus: list[Record], richness: float) -> Json:
        if len(slot.path) > _DEEPEST:
            return _LEFT_OUT
        if slot.type == "object":
            values: dict[str, Json] = {}
            self._fill_object(call, slot, values, focus, richness)
            return values
        if slot.type == "array":
            return self._list(call, slot, focus, richness)
        return self._scalar(call, slot, focus)

    def _list(self, call: Call, slot: Slot, focus: list[Record], richness: float) -> Json:
        if slot.item().type == "array":
            return []
        length: int = max(self._rng.choice([1, 1, 2, 3]) if richness else 1, slot.schema.get("minItems", 0))
        items = []
        for _ in range(min(length, int(slot.schema.get("maxItems", length)))):
            item = self._value(call, slot.item(), list(focus), richness)
            if item is not _LEFT_OUT and item not in items:
                items.append(item)
        return items or _LEFT_OUT

    def _scalar(self, call: Call, slot: Slot, focus: list[Record]) -> Json:
        profile = call.profile
        sources = list(self._sources.for_slot(call, slot, focus))
        weights = [
            source.weight * self._feedback.share(profile.name, slot.path, source.name) ** 3 for source in sources
        ]
        for _ in range(_DRAWS):
            if not any(weights):
                break
            position = self._rng.choices(range(len(sources)), weights)[0]
            value, record = sources[position].draw()
            if slot.type == "string" and not isinstance(value, str):
                value = str(value)
            if self._guard.value_problem(profile, slot, value) is None:
                call.choices.append(Choice(slot.path, sources[position].name, value, record))
                if record:
                    focus.append(record)
                return value
            weights[position] /= 4
        return _LEFT_OUT
