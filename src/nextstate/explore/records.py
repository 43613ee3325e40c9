"""The records that an episode has made or seen. Later arguments are taken from them."""

import re
from dataclasses import dataclass, field

from nextstate.core.types import Action, Json
from nextstate.core.values import canonical
from nextstate.explore.names import is_same_noun, last_word
from nextstate.explore.profiles import Profile
from nextstate.explore.replies import Fields, Reply, flattened, key_field

_MOST_OF_A_KIND, _MOST_WORDS, _MOST_LINES, _FIELDS_OF_A_SHAPE = 150, 50, 40, 5
_WORD = re.compile(r"[\w./-]*\w")


@dataclass(eq=False)
class Record:
    kind: str
    fields: Fields
    parents: tuple["Record", ...] = ()
    """The records in the path under which it was made or first listed."""
    is_ours: bool = False
    is_deleted: bool = False
    places: list[tuple["Record", ...]] = field(default_factory=list)
    """All the parents under which it has been shown."""

    @property
    def is_alive(self) -> bool:
        return not self.is_deleted and all(parent.is_alive for parent in self.parents)

    @property
    def key(self) -> Json:
        name = key_field(self.fields, self.kind)
        return self.fields[name] if name else canonical(self.fields)

    def is_shown_by(self, fields: Fields) -> bool:
        name = key_field(fields, self.kind)
        if name is None or name not in self.fields:
            return all(self.fields.get(name) == value for name, value in fields.items())
        return str(self.fields[name]) == str(fields[name])


@dataclass
class Call:
    """An action, with where its values came from."""

    profile: Profile
    arguments: dict[str, Json] = field(default_factory=dict)
    chain: list[Record] = field(default_factory=list)
    """For each level of the path, its record."""
    choices: list["Choice"] = field(default_factory=list)
    edge: str = ""
    """How the call is meant to go wrong, if it is."""

    @property
    def action(self) -> Action:
        return Action(self.profile.name, self.arguments)

    @property
    def used(self) -> list[Record]:
        return [*self.chain, *(choice.record for choice in self.choices if choice.record)]


@dataclass(frozen=True)
class Choice:
    path: tuple[str, ...]
    source: str
    value: Json
    record: Record | None = None


class Records:
    def __init__(self) -> None:
        self.by_kind: dict[str, list[Record]] = {}
        self.made: list[Record] = []
        self.words: dict[str, list[str]] = {}
        """From each tool's replies in prose."""

    def alive(self, kind: str) -> list[Record]:
        return [record for record in self.by_kind.get(kind, ()) if record.is_alive]

    def kinds_like(self, noun: str) -> list[str]:
        return [noun] if noun in self.by_kind else [kind for kind in self.by_kind if is_same_noun(kind, noun)]

    def add(self, kind: str, fields: Fields, parents: tuple[Record, ...] = (), *, is_new: bool = False) -> Record:
        """Returns the record that these fields show. It is added if it is not known yet."""
        known = self.by_kind.setdefault(kind, [])
        for record in known:
            is_near = set(record.parents) <= set(parents) or set(parents) <= set(record.parents)
            if is_near and record.is_alive and record.is_shown_by(fields):
                record.fields |= fields
                break
        else:
            record = Record(kind, dict(fields), parents, is_ours=is_new)
            if is_new or len(known) < _MOST_OF_A_KIND:
                known.append(record)
            if is_new:
                self.made.append(record)
        if parents not in record.places:
            record.places.append(parents)
        return record

    def observe(self, call: Call, reply: Reply) -> list[Record]:
        """Takes in a call that worked, and returns the records that it showed."""
        if call.profile.purpose == "delete":
            self._delete(call)
            return []
        return self._observe_request(call, reply) if call.profile.method else self._observe_tool(call, reply)

    def _delete(self, call: Call) -> None:
        profile = call.profile
        if not profile.method:
            for record in call.used:
                record.is_deleted |= is_same_noun(record.kind, profile.noun)
        elif call.chain and not profile.tail:
            *parents, record = call.chain
            if len(parents) <= len(record.parents):
                record.is_deleted = True
            elif tuple(parents) in record.places:
                record.places.remove(tuple(parents))  # Only a link to it is gone.

    def _observe_request(self, call: Call, reply: Reply) -> list[Record]:
        profile = call.profile
        is_item = bool(call.chain) and not profile.tail
        parents = tuple(call.chain[:-1] if is_item else call.chain)
        found = reply.records(profile.noun)
        if not found and profile.purpose == "create" and "Location" in reply.headers:
            found = [(profile.noun, {"id": str(reply.headers["Location"]).rstrip("/").rpartition("/")[2]})]
        shown = []
        for kind, fields in found:
            kind = self._kind_of(kind, fields)
            same = [record for record in call.chain if record.kind == kind and record.is_shown_by(fields)]
            if same and same[-1] in self.by_kind.get(kind, ()):
                same[-1].fields |= fields
                shown.append(same[-1])
                continue
            is_new = profile.purpose != "read" and not reply.is_list and kind == profile.noun
            if is_item:
                is_new = is_new and profile.method == "PUT"
                fields = {name: call.arguments[name] for name in profile.levels[-1].parameters} | fields
            shown.append(self.add(kind, fields, parents, is_new=is_new))
        return shown

    def _kind_of(self, kind: str, fields: Fields) -> str:
        """A search or an action returns records of another kind than its path says. Their fields tell which."""
        names = {name for name in fields if "." not in name}
        if kind not in self.by_kind and len(names) >= _FIELDS_OF_A_SHAPE:
            for other, records in self.by_kind.items():
                if records and names <= records[0].fields.keys():
                    return other
        return kind

    def _observe_tool(self, call: Call, reply: Reply) -> list[Record]:
        profile = call.profile
        given = flattened(call.arguments)
        found = reply.records(profile.noun)
        is_new = profile.purpose == "create"
        if is_new:
            found = _with_arguments(found, call)
        elif reply.is_list and any(record.kind == profile.noun for record in call.used):
            found = [(f"{kind} part", fields) for kind, fields in found]
        elif profile.purpose == "change":
            _follow_move(call)
        if isinstance(reply.value, str) and profile.purpose == "read":
            self._note_words(reply.value, call)
        context = {name: value for name, value in given.items() if "_" in name and last_word(name) == "id"}
        return [self.add(kind, context | fields, is_new=is_new and kind == profile.noun) for kind, fields in found]

    def _note_words(self, text: str, call: Call) -> None:
        """In a list of short lines, the last word of each is often a name. If a folder was asked for, it is in that."""
        folders = [value for value in call.arguments.values() if str(value).startswith("/")]
        found = self.words.get(call.profile.name, [])
        for line in text.splitlines()[:_MOST_LINES]:
            words = _WORD.findall(line)
            if not 0 < len(words) <= 3 or line.rstrip().endswith(":"):
                continue
            found.append(words[-1])
            if line.strip() == words[-1] and line.startswith("/"):
                self.add("entry", {"path": words[-1]})
            elif folders and ":" not in line and "list" in call.profile.words:
                self.add("entry", {"path": f"{folders[0]}/{words[-1]}"})
        if found:
            self.words[call.profile.name] = list(dict.fromkeys(found))[-_MOST_WORDS:]


def _follow_move(call: Call) -> None:
    """A change that takes a known path and a new one has put the thing at the new one."""
    new_paths = [choice.value for choice in call.choices if choice.source == "new path"]
    for record in call.used:
        if new_paths and "path" in record.fields:
            record.fields["path"] = new_paths[0]


def _with_arguments(found: list[tuple[str, Fields]], call: Call) -> list[tuple[str, Fields]]:
    """What a tool was asked to make is a record too, even if the reply is only a sentence."""
    noun = call.profile.noun
    lists = [value for value in call.arguments.values() if isinstance(value, list)]
    asked = [item for items in lists for item in items if isinstance(item, dict)] or [call.arguments]
    own = [fields for kind, fields in found if kind == noun]
    others = [(kind, fields) for kind, fields in found if kind != noun]
    if len(own) == len(asked):
        return [(noun, flattened(given) | fields) for given, fields in zip(asked, own, strict=True)] + others
    return found if own else [(noun, flattened(given)) for given in asked] + others
