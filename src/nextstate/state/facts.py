"""What the recordings show about the starting state, and which of it one episode may use.

A fact is a few named values under a topic and a key, such as the fields of order 7. Episodes share the facts of all
recordings. Where recordings disagree, an episode uses only those that agree with everything that it has seen.
"""

import functools
import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from nextstate.core.times import mask_times
from nextstate.core.types import Json
from nextstate.core.values import canonical, encodable, seeded

Values = dict[str, Json]
_MAX_RECORDINGS_NEEDED = 30
"""How many recordings must agree on a fact, in a topic on which recordings always differ."""
_OTHER_TOPICS = ""


class Fact(NamedTuple):
    topic: str
    key: str
    values: Values


class Version(NamedTuple):
    """One set of values for a fact, and the numbers of the recordings that show it."""

    values: Values
    recordings: frozenset[int]


def conflict(left: Values, right: Values) -> bool:
    """Whether a name that both have has different values. Timestamps are ignored."""
    return any(
        value != right[name] and mask_times(canonical(value)) != mask_times(canonical(right[name]))
        for name, value in left.items()
        if name in right
    )


class FactIndex:
    """The facts of every recording, in SQLite."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database = database or sqlite3.connect(":memory:")
        self._database.executescript(
            """CREATE TABLE IF NOT EXISTS facts (topic, key, "values", recordings, PRIMARY KEY (topic, key, "values"));
            CREATE TABLE IF NOT EXISTS contested (topic, share)"""
        )
        self.contested: dict[str, float] = dict(self._database.execute("SELECT * FROM contested"))
        """By topic, the share of facts recorded twice that came out differently. Empty if there are none."""
        self.versions = functools.lru_cache(maxsize=50_000)(self._versions)
        self.keys = functools.lru_cache(maxsize=256)(self._keys)

    def fill(self, facts: Iterable[tuple[int, Fact]]) -> Self:
        """Adds the facts, each with the number of its recording. An index is filled only once."""
        execute = self._database.execute
        execute('CREATE TEMP TABLE sightings (topic, key, "values", recording)')
        rows = ((fact.topic, fact.key, json.dumps(fact.values), recording) for recording, fact in facts)
        self._database.executemany("INSERT INTO sightings VALUES (?, ?, ?, ?)", rows)
        execute(
            """INSERT INTO facts SELECT topic, key, "values", json_group_array(DISTINCT recording)
            FROM sightings GROUP BY topic, key, "values" """
        )
        execute("DROP TABLE sightings")
        self.contested = self._conflict_rates()
        self._database.executemany("INSERT INTO contested VALUES (?, ?)", self.contested.items())
        self._database.commit()
        self.versions.cache_clear()
        self.keys.cache_clear()
        return self

    def _conflict_rates(self) -> dict[str, float]:
        """Returns the value of `contested`."""
        repeated: Counter[str] = Counter()
        contested: Counter[str] = Counter()
        for topic, key in self._database.execute(
            "SELECT topic, key FROM facts GROUP BY topic, key HAVING sum(json_array_length(recordings)) > 1"
        ).fetchall():
            pairs = itertools.combinations(self._versions(topic, key)[:20], 2)
            repeated[topic] += 1
            if any(conflict(left.values, right.values) for left, right in pairs):
                contested[topic] += 1
        if not contested.total():
            return {}
        # Each rate is smoothed towards the mean, which matters for a topic that was seldom recorded twice.
        mean = sum(contested[topic] / count for topic, count in repeated.items()) / len(repeated)
        rates = {topic: (contested[topic] + mean) / (count + 1) for topic, count in repeated.items()}
        return {_OTHER_TOPICS: mean} | rates

    def _versions(self, topic: str, key: str) -> list[Version]:
        topic = encodable(topic)
        key = encodable(key)
        rows = self._database.execute(
            'SELECT "values", recordings FROM facts WHERE topic = ? AND key = ? ORDER BY "values"',
            (topic, key),
        )
        return [Version(json.loads(values), frozenset(json.loads(recordings))) for values, recordings in rows]

    def _keys(self, topic: str) -> dict[str, None]:
        rows = self._database.execute("SELECT DISTINCT key FROM facts WHERE topic = ? ORDER BY key", (topic,))
        return dict.fromkeys(key for (key,) in rows)


@dataclass(slots=True)
class RecordedFacts:
    """One episode's view of the facts. It keeps track of the recordings that the episode has ruled out."""

    index: FactIndex = field(default_factory=FactIndex)
    seed: int | None = None
    """Picks among recordings that disagree. With None, nothing is recalled while they do."""
    favourite: int | None = None
    """The recording that is picked for every fact that it has."""
    excluded: frozenset[int] = frozenset()
    """Recordings that contradict something that this episode has seen."""
    confirmed: frozenset[int] = frozenset()
    """Recordings that agreed with this episode on a contested fact."""
    witnessed: list[Fact] = field(default_factory=list)
    """What the episode has shown since this copy was forked."""

    def fork(self) -> Self:
        return type(self)(self.index, self.seed, self.favourite, self.excluded, self.confirmed)

    def recall(self, topic: str, key: str) -> Values:
        """Returns the values that the remaining recordings give for a fact.

        Where they disagree, the seed picks a version and the other recordings are ruled out. Without a seed, the
        disputed values are left out.
        """
        versions = self._remaining(topic, key)
        if not versions or (self.seed is None and not self._has_enough_support(topic, versions)):
            return {}
        if len(versions) == 1:
            return versions[0].values
        merged = {name: value for version in versions for name, value in version.values.items()}
        disputed = {name for version in versions for name, value in version.values.items() if value != merged[name]}
        if not disputed or self.seed is None:
            return {name: value for name, value in merged.items() if name not in disputed}
        favoured = [version for version in versions if self.favourite in version.recordings]
        weights = [len(version.recordings) for version in versions]
        drawn = seeded(self.seed, topic, key).choices(versions, weights)
        # The first version decides. Later ones add their other values, if they do not conflict with it.
        chosen: Values = {}
        for version in favoured + drawn + versions:
            if not conflict(chosen, version.values):
                chosen = version.values | chosen
        self._exclude_conflicting(topic, key, chosen)
        return chosen

    def sightings(self, topic: str, key: str) -> list[Values]:
        """Returns the values of each remaining recording, whether or not they agree."""
        return [version.values for version in self._remaining(topic, key) for _ in version.recordings]

    def witness(self, topic: str, key: str, values: Values, *, narrows: bool = True) -> None:
        """Notes a fact that the episode has shown about its start. `narrows` rules out recordings that disagree."""
        self.witnessed.append(Fact(topic, key, values))
        if narrows:
            self._exclude_conflicting(topic, key, values)

    def _exclude_conflicting(self, topic: str, key: str, values: Values) -> None:
        versions = self.index.versions(topic, key)
        against = [version.recordings for version in versions if conflict(values, version.values)]
        if against:
            self.excluded = self.excluded.union(*against)
            self.confirmed = self.confirmed.union(*(version.recordings for version in versions)) - self.excluded

    def _remaining(self, topic: str, key: str) -> list[Version]:
        versions = self.index.versions(topic, key)
        if not self.excluded:
            return versions
        remaining = []
        for version in versions:
            if recordings := version.recordings - self.excluded:
                remaining.append(Version(version.values, recordings))
        return remaining

    def _has_enough_support(self, topic: str, versions: list[Version]) -> bool:
        """Whether enough recordings have the fact for it to be trusted.

        The more often recordings differ on the topic, the more are needed. One confirmed recording is always enough.
        """
        contested = self.index.contested
        if not contested:
            return True
        needed = int(_MAX_RECORDINGS_NEEDED * max(contested.get(topic, 0), contested[_OTHER_TOPICS]))
        recordings = frozenset().union(*(version.recordings for version in versions))
        return len(recordings) >= needed or not recordings.isdisjoint(self.confirmed)
