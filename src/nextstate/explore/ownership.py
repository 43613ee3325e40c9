"""Which writes touch only what this run made. It goes by the calls and replies alone, and trusts no other module.

A write needs harmless values (`value_problem`), and a target that is new or is the run's own (`target_problem`).
"""

import re
from collections.abc import Mapping, Sequence

from nextstate.core.times import TIMESTAMP
from nextstate.core.types import Action, Json
from nextstate.explore.names import CHOICES, IDS, KEYS, PEOPLE, PROSE, is_key, is_same_noun, last_word, words_of
from nextstate.explore.profiles import UPSERTING, Address, Profile
from nextstate.explore.replies import Fields, Reply, flattened, key_field
from nextstate.explore.slots import Slot, arguments_slot
from nextstate.explore.sql import is_query, is_sql, tables_in
from nextstate.http.operations import spelled

_NAMES_NOTHING = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]+Z)?|#?[0-9a-f]{6}|\+120255501\d\d")
_REFERRING = frozenset((*KEYS, *PEOPLE, "parent", "ref", "source", "target", "from", "to", "no", "pk"))
_WIDENING = frozenset("all everything global default primary current".split())
_SWITCHING = frozenset("switch checkout use select activate login default current active restore".split())


class Ownership:
    def __init__(self, mark: str, hints: Mapping[str, Sequence[Json]], profiles: Sequence[Profile]) -> None:
        self._mark = mark
        self._hints = {name: set(map(spelled, values)) for name, values in hints.items()}
        self._profiles = profiles
        self._nouns = {profile.noun for profile in profiles}
        self._keys: dict[tuple[str, str], frozenset[str]] = {}
        """The noun and key of each thing that was made, with the user's hints under which it was made."""
        self._made: list[Fields] = []
        """Records as the replies to this run's writes showed them."""
        self._addresses: set[Address] = set()
        self._former_addresses: set[Address] = set()
        self._just_missing: Address | None = None
        """Where the last call was a read that found nothing."""
        self._lists: set[str] = set()
        """The paths at which a read gave a list."""
        self._references: set[tuple[str, str]] = set()
        """The tools and arguments that have worked with one of `_keys`."""

    # Values

    def value_problem(self, profile: Profile, slot: Slot, value: Json) -> str | None:
        if slot.name in profile.path_parameters or self._is_hint(slot.name, value):
            return None
        if self._is_harmless(profile, slot, value) or self._keys_for(profile, slot, value):
            return None
        return f'"{slot.name}" may name something that this run did not make'

    def _is_harmless(self, profile: Profile, slot: Slot, value: Json) -> bool:
        if value is None or isinstance(value, bool):
            return not (value and _WIDENING.intersection(slot.words))
        if not isinstance(value, str):
            return not self._refers(slot)
        if is_sql(value):
            return is_query(value) or (";" not in value and all(map(self._is_marked, tables_in(value))))
        if self._is_marked(value):
            return True
        if value.lower() in _WIDENING or is_key(slot.name):
            return False
        is_choice = value in slot.choices or (last_word(slot.name) in CHOICES and value.isalpha())
        return is_choice or _NAMES_NOTHING.fullmatch(value) is not None or (value == "" and bool(profile.method))

    def _refers(self, slot: Slot) -> bool:
        return last_word(slot.name) in _REFERRING or last_word(slot.name) in self._nouns

    def _is_marked(self, value: Json) -> bool:
        """In a path, the mark has to be in the last part. A wildcard could match more than the marked name."""
        return isinstance(value, str) and self._mark in value.rpartition("/")[2] and not re.search(r"[*?%|]", value)

    def _is_hint(self, name: str, value: Json) -> bool:
        return spelled(value) in self._hints.get(name, ())

    def _keys_for(self, profile: Profile, slot: Slot, value: Json) -> list[tuple[str, str]]:
        """Returns the run's own keys that this value is. Order 7 is not customer 7, so the noun has to fit too."""
        nouns = [word for word in slot.words if word not in KEYS][-1:] or [profile.noun]
        if self._is_marked(value):
            nouns += [*profile.words, *words_of(slot.description)]
        text = spelled(value)
        return [key for key in self._keys if key[1] == text and any(is_same_noun(key[0], noun) for noun in nouns)]

    # Targets

    def target_problem(self, profile: Profile, action: Action) -> str | None:
        scalars = list(arguments_slot(profile.tool).scalars(action.arguments))
        hints = self._hints_in(scalars)
        for slot, value in scalars:
            keys = [] if self._is_marked(value) or not self._refers(slot) else self._keys_for(profile, slot, value)
            if keys and slot.name not in profile.path_parameters and all(self._keys[key] != hints for key in keys):
                return f'"{slot.name}" is an id that this run made in another place'
            if self._is_hint(slot.name, value) and self._names_the_target(profile, slot):
                return f'"{slot.name}" names a record that this run did not make'
        required = {slot.name for slot in arguments_slot(profile.tool).parts() if slot.is_required}
        if not profile.method and not required <= action.arguments.keys():
            return "it lacks a value that names what this run made, and the server may choose one of its own"
        is_allowed = self._may_request(profile, action) if profile.method else self._may_call(profile, scalars)
        return None if is_allowed else "it is not plain that it changes only what this run made"

    def _names_the_target(self, profile: Profile, slot: Slot) -> bool:
        """A hint may say where to make things. As the record's own key, it would let a write replace that record."""
        is_own_key = is_key(slot.name) and slot.words[:-1] in ((), (profile.noun,))
        return is_own_key and slot.name not in profile.path_parameters

    def _hints_in(self, scalars: Sequence[tuple[Slot, Json]]) -> frozenset[str]:
        required = [(slot, value) for slot, value in scalars if slot.is_required]
        return frozenset(spelled(value) for slot, value in required if self._is_hint(slot.name, value))

    def _may_request(self, profile: Profile, action: Action) -> bool:
        address = profile.address_of(action)
        for depth, level in enumerate(profile.levels, 1):
            if self._owns(address[:depth]):
                continue
            if depth == len(address) and address == self._just_missing:
                # A PUT may link to a real record that the read did not find linked, so its key has to be our own.
                return (
                    profile.method != "PUT" or address in self._former_addresses or self._is_marked(address[-1][1][-1])
                )
            if not all(self._is_hint(name, action.arguments.get(name)) for name in level.parameters):
                return False
        return self._owns(address) or self._adds_to_a_collection(profile)

    def _owns(self, address: Address) -> bool:
        """A record is ours under the parents where that was shown, and under further parents that are ours too."""
        for owned in self._addresses:
            if address[-1:] == owned[-1:] and set(owned) <= set(address):
                further = [depth for depth, level in enumerate(address, 1) if level not in owned]
                if all(self._owns(address[:depth]) for depth in further):
                    return True
        return False

    def _adds_to_a_collection(self, profile: Profile) -> bool:
        has_items = any(other.path.startswith(profile.path.rstrip("/") + "/{") for other in self._profiles)
        is_plural = profile.tail.rpartition("/")[2].lower() != profile.noun
        is_declared = (profile.tool.output_schema or {}).get("properties", {}).get("status") == {"const": 201}
        return profile.purpose == "create" and (
            profile.path in self._lists or (has_items and (is_plural or is_declared))
        )

    def _may_call(self, profile: Profile, scalars: Sequence[tuple[Slot, Json]]) -> bool:
        if any(is_sql(value) for _, value in scalars):
            return True
        if _SWITCHING.intersection(profile.words):
            return False
        marked = [slot for slot, value in scalars if self._is_marked(value)]
        if profile.purpose == "create" and marked and not UPSERTING.intersection(profile.words):
            return True
        if profile.purpose == "create" and any(last_word(slot.name) in (*IDS, "path", "filename") for slot in marked):
            return True
        for slot, value in scalars:
            if not slot.is_required and profile.purpose != "change":
                continue
            if self._is_marked(value) and (profile.name, slot.name) in self._references:
                return True
            if self._is_own_key(profile, slot, value):
                return True
        return False

    def _is_own_key(self, profile: Profile, slot: Slot, value: Json) -> bool:
        may_be_key = self._refers(slot) or (self._is_marked(value) and last_word(slot.name) not in PROSE)
        return may_be_key and (slot.is_required or is_key(slot.name)) and bool(self._keys_for(profile, slot, value))

    # What replies show

    def observe(self, profile: Profile, action: Action, reply: Reply) -> None:
        address = profile.address_of(action)
        is_item = bool(address) and not profile.tail
        was_missing = address == self._just_missing
        self._just_missing = address if is_item and profile.is_read_only and reply.is_not_found else None
        if self._just_missing or (is_item and profile.purpose == "delete" and not reply.is_refusal):
            self._forget(profile, address)
        if reply.is_refusal:
            return
        records = [fields for kind, fields in reply.records(profile.noun) if kind == profile.noun]
        if profile.purpose == "read":
            if reply.is_list:
                self._lists.add(profile.path)
            elif is_item and records and any(self._is_same(made, records[0]) for made in self._made):
                self._addresses.add(address)
            return
        scalars = list(arguments_slot(profile.tool).scalars(action.arguments))
        for slot, value in scalars:
            if not profile.method and self._is_own_key(profile, slot, value):
                self._references.add((profile.name, slot.name))
                if profile.purpose == "delete":
                    self._keys.pop((profile.noun, spelled(value)), None)
        if profile.purpose == "create" or (profile.method == "PUT" and is_item and was_missing):
            self._note_creation(profile, action, reply, records)
        elif profile.purpose == "change" and is_item and self._owns(address):
            self._made += records[:1]

    def _note_creation(self, profile: Profile, action: Action, reply: Reply, records: Sequence[Fields]) -> None:
        scalars = list(arguments_slot(profile.tool).scalars(action.arguments))
        hints = self._hints_in(scalars)
        sent = [value for slot, value in scalars if self._is_marked(value) and slot.name not in profile.path_parameters]
        self._keys |= {(profile.noun, value): hints for value in sent}
        if profile.method == "PUT":
            self._addresses.add(profile.address_of(action))
        for record in records:
            # A call may return a record that was there already. A new one shows what was sent, or only its own key.
            shows_sent = any(value in sent for value in record.values())
            is_echo = any(value in record.values() for _, value in scalars)
            is_bare = len(records) == len(record) == 1 and bool(sent) and not is_echo
            if not (shows_sent or is_bare or (reply.status == 201 and not reply.is_list)):
                continue
            given = {name: value for name, value in action.arguments.items() if name not in profile.path_parameters}
            self._made.append(flattened(given) | record if is_bare else record)
            if key := key_field(record, profile.noun):
                self._keys[profile.noun, spelled(record[key])] = hints
                self._own_unreadable(profile, action, key, record[key])

    def _own_unreadable(self, profile: Profile, action: Action, key: str, value: Json) -> None:
        """Where no operation reads such a record, a parameter with the name of its key is taken to be that key."""
        items = [other for other in self._profiles if other.path.rpartition("/{")[0] == profile.path and not other.tail]
        if profile.method and items and not any(other.is_read_only for other in items):
            level = items[0].levels[-1]
            if [last_word(name) for name in level.parameters] == [last_word(key)]:
                self._addresses.add((*profile.address_of(action), (level.literal, (spelled(value),))))

    def _is_same(self, made: Fields, shown: Fields) -> bool:
        """Whether a read shows a record that this run made. That is what proves where the record is."""
        shared = [name for name in made.keys() & shown.keys() if not TIMESTAMP.fullmatch(str(made[name]))]
        if any(self._is_marked(made[name]) and made[name] == shown[name] for name in shared):
            return all(made[name] == shown[name] for name in shared if is_key(name) and "." not in name)
        return len(made) > 1 and made == shown

    def _forget(self, profile: Profile, address: Address) -> None:
        """The id of a deleted record may be given to someone else's."""
        gone = {owned for owned in self._addresses if owned[: len(address)] == address}
        self._addresses -= gone
        self._former_addresses |= gone
        if gone:
            self._keys.pop((profile.noun, address[-1][1][-1]), None)
