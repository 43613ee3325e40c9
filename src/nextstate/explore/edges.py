"""Spoils a good call in one way, to see how the system refuses it."""

from collections.abc import Callable
from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.explore.made_up import PAGE_NUMBERS, PAGE_SIZES, Inventor
from nextstate.explore.names import is_key
from nextstate.explore.paths import Paths
from nextstate.explore.records import Call, Records
from nextstate.explore.slots import Slot, arguments_slot
from nextstate.explore.sql import is_sql, tables_in


@dataclass
class Edges:
    """Each edge changes the call in place, and returns False if it does not apply."""

    inventor: Inventor
    paths: Paths
    records: Records
    successes: list[Call]
    """The episode's calls that worked."""

    def by_name(self) -> dict[str, tuple[float, Callable[[Call], bool]]]:
        """Returns each edge with its weight."""
        return {
            "missing record": (3, self._missing_record),
            "missing reference": (2, self._missing_reference),
            "deleted record": (2, self._deleted_record),
            "other parent": (0.7, self._other_parent),
            "repeat": (2, self._repeat),
            "duplicate": (2, self._duplicate),
            "missing argument": (1.2, self._missing_argument),
            "empty value": (0.8, self._empty_value),
            "bad value": (1, self._bad_value),
            "bound": (1, self._bound),
        }

    def _given(self, call: Call) -> list[Slot]:
        root = arguments_slot(call.profile.tool)
        return [root.part(name) for name in call.arguments if name not in call.profile.path_parameters]

    def _texts(self, call: Call) -> list[Slot]:
        """A write keeps its paths, since any other text would be a path from the server's working directory."""
        texts = [slot for slot in self._given(call) if slot.type == "string"]
        return [slot for slot in texts if call.profile.purpose == "read" or str(call.arguments[slot.name])[:1] != "/"]

    def _missing_record(self, call: Call) -> bool:
        levels = call.profile.levels
        if not levels:
            return False
        level = levels[-1] if self.inventor.rng.random() < 0.75 else self.inventor.rng.choice(levels)
        name = level.parameters[-1]
        call.arguments[name] = self.inventor.missing(call.arguments[name])
        return True

    def _missing_reference(self, call: Call) -> bool:
        choices = [
            choice for choice in call.choices if choice.record or is_sql(choice.value) or choice.source == "folder"
        ]
        if not choices:
            return False
        choice = self.inventor.rng.choice(choices)
        if is_sql(choice.value):
            missing = choice.value.replace(tables_in(choice.value)[0], self.inventor.slug("_"))
        elif choice.source == "folder":
            missing = f"{choice.value}/{self.inventor.slug()}/{self.inventor.slug()}"
        else:
            missing = self.inventor.missing(choice.value)
        name = choice.path[0]
        call.arguments[name] = _replaced(call.arguments.get(name), choice.value, missing)
        return True

    def _deleted_record(self, call: Call) -> bool:
        rng = self.inventor.rng
        if call.profile.levels:
            chains = self.paths.chains(call.profile.levels, self.records, deleted=True)
            if chains:
                call.chain = []
                self.paths.fill(call, rng.choice(chains))
            return bool(chains)
        for choice in call.choices:
            field = choice.source.partition(".")[2]
            known = self.records.by_kind.get(choice.record.kind, []) if choice.record else []
            if gone := [
                record for record in known if record.is_deleted and type(record.fields.get(field)) in (str, int)
            ]:
                name = choice.path[0]
                call.arguments[name] = _replaced(call.arguments.get(name), choice.value, rng.choice(gone).fields[field])
                return True
        return False

    def _other_parent(self, call: Call) -> bool:
        if len(call.chain) < 2:
            return False
        others = [record for record in self.records.alive(call.chain[0].kind) if record is not call.chain[0]]
        if others:
            chain = [self.inventor.rng.choice(others), *call.chain[1:]]
            call.chain = []
            self.paths.fill(call, chain)
        return bool(others)

    def _earlier(self, call: Call) -> Call | None:
        same = [earlier for earlier in self.successes if earlier.profile.name == call.profile.name]
        return self.inventor.rng.choice(same[-3:]) if same and call.profile.purpose != "read" else None

    def _repeat(self, call: Call) -> bool:
        """A write that is sent again is a duplicate, or comes in the wrong order."""
        if earlier := self._earlier(call):
            call.arguments, call.chain = dict(earlier.arguments), list(earlier.chain)
        return earlier is not None

    def _duplicate(self, call: Call) -> bool:
        """Gives a record the name that another of its kind has."""
        parents = call.chain if call.profile.tail else call.chain[:-1]
        others = [record for record in self.records.alive(call.profile.noun) if record not in call.chain]
        others = [record for record in others if list(record.parents) == parents]
        if call.profile.purpose not in ("create", "change") or not others:
            return False
        other = self.inventor.rng.choice(others)
        for slot in arguments_slot(call.profile.tool).parts():
            is_unique = is_key(slot.name) or "email" in slot.words
            if is_unique and slot.name in other.fields and slot.name not in call.profile.path_parameters:
                call.arguments[slot.name] = other.fields[slot.name]
                return True
        return False

    def _missing_argument(self, call: Call) -> bool:
        required = [slot for slot in self._given(call) if slot.is_required or is_key(slot.name)]
        if required:
            del call.arguments[self.inventor.rng.choice(required).name]
        return bool(required)

    def _empty_value(self, call: Call) -> bool:
        slots = self._texts(call) + [slot for slot in self._given(call) if slot.type == "array"]
        if slots:
            slot = self.inventor.rng.choice([slot for slot in slots if slot.is_required] or slots)
            call.arguments[slot.name] = "" if slot.type == "string" else []
        return bool(slots)

    def _bad_value(self, call: Call) -> bool:
        """Puts a phrase where a choice, a format or a name belongs."""
        slots = self._texts(call)
        if slots:
            strict = [slot for slot in slots if " " not in str(call.arguments[slot.name])]
            call.arguments[self.inventor.rng.choice(strict or slots).name] = self.inventor.slug(" ") + "!"
        return bool(slots)

    def _bound(self, call: Call) -> bool:
        options: list[tuple[str, Json]] = []
        for slot in arguments_slot(call.profile.tool).parts():
            schema = slot.schema
            if slot.name in call.profile.path_parameters:
                continue
            if slot.type in ("integer", "number"):
                low = schema.get("minimum", 0)
                options += [(slot.name, low), (slot.name, low - 1)]
                if "maximum" in schema:
                    options += [(slot.name, schema["maximum"]), (slot.name, schema["maximum"] + 1)]
                elif (PAGE_NUMBERS | PAGE_SIZES).intersection(slot.words):
                    options.append((slot.name, 99))
            elif slot.type == "string" and schema.get("maxLength", 10_000) < 1000:
                options.append((slot.name, self.inventor.slug().ljust(schema["maxLength"] + 1, "x")))
        if options:
            name, value = self.inventor.rng.choice(options)
            call.arguments[name] = value
        return bool(options)


def _replaced(value: Json, old: Json, new: Json) -> Json:
    if isinstance(value, dict):
        return {name: _replaced(part, old, new) for name, part in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if value == old else value
