"""Which recordings may answer for an episode. A recording from one repository never answers for another.

- If the episode has other files than the world was built with, none may.
- If it has the world's files, all may but those that contradict these files.
- If no files were given, those may that began on the same first screen. Where there is no first screen, or where
  recordings disagree, they may be from different repositories. A simulation then keeps to those that gave its first
  recalled reply, and a prediction to those that have agreed with a real reply.
"""

from dataclasses import dataclass, replace
from typing import Self

from nextstate.core.types import Json
from nextstate.state.facts import RecordedFacts, conflict

_OWN_FILES = "files of the world"
_TELLING_LENGTH = 80
"""A shorter reply, such as an error or an empty one, is too common to show that two runs had the same repository."""


@dataclass(frozen=True)
class Kinship:
    recordings: frozenset[int] | None = None
    """The recordings that may answer, or None for all."""
    is_settled: bool = True
    """False while replies can still show which recordings those are."""

    @classmethod
    def at_start(cls, facts: RecordedFacts, *, identity: str, worlds_identity: str, start: str) -> Self:
        if identity != worlds_identity:
            return cls(frozenset())
        if identity or (start and not facts.index.contested):
            return cls()
        return cls(None if facts.seed is not None else frozenset(), is_settled=False)

    def recall(self, facts: RecordedFacts, topic: str, key: str) -> dict[str, Json]:
        versions = facts.index.versions(topic, key)
        if not versions:
            return {}
        strangers = {number for version in facts.index.versions(_OWN_FILES, "") for number in version.recordings}
        if self.recordings is not None:
            strangers |= {number for version in versions for number in version.recordings} - self.recordings
        narrowed = facts.fork()
        narrowed.excluded |= strangers
        return narrowed.recall(topic, key)

    def after(self, facts: RecordedFacts, topic: str, key: str, values: dict[str, Json]) -> Self:
        """Returns the kinship once the episode has shown this fact."""
        if self.is_settled or sum(len(str(value)) for value in values.values()) < _TELLING_LENGTH:
            return self
        versions = facts.index.versions(topic, key)
        agreeing = {n for version in versions if not conflict(values, version.values) for n in version.recordings}
        differing = {number for version in versions for number in version.recordings} - agreeing
        if self.recordings is None:
            return replace(self, recordings=frozenset(agreeing)) if versions else self
        return replace(self, recordings=(self.recordings | agreeing) - differing)


def witness_other_files(facts: RecordedFacts) -> None:
    """Notes that this recording was not made on the files that the world was built with."""
    facts.witness(_OWN_FILES, "", {"differ": True}, narrows=False)
