"""Facts that recordings agree or disagree on, and an episode's view of them.

A fact is a few named values under a topic and a key. Recordings pool unless they conflict; an
episode keeps to those that agree with all that it has seen.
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
from nextstate.core.values import canonical, seeded

Values = dict[str, Json]
_RECORDINGS_IF_ALL_DIFFER = 30
_OTHER_TOPICS = ""


class Fact(NamedTuple):
    topic: str
    key: str
    values: Values


class Version(NamedTuple):
    values: Values
    recordings: frozenset[int]


def conflict(left: Values, right: Values) -> bool:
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
        """Add each recording's facts. An index is filled once."""
        execute = self._database.execute
        execute('CREATE TEMP TABLE sightings (topic, key, "values", recording)')
        rows = ((fact.topic, fact.key, json.dumps(fact.values), recording) for recording, fact in facts)
        self._database.executemany("INSERT INTO sightings VALUES (?, ?, ?, ?)", rows)
        execute(
            """INSERT INTO facts SELECT topic, key, "values", json_group_array(DISTINCT recording)
            FROM sightings GROUP BY topic, key, "values" """
        )
        execute("DROP TABLE sightings")
        self.contested = self._find_conflicts()
        self._database.executemany("INSERT INTO contested VALUES (?, ?)", self.contested.items())
        self._database.commit()
        self.versions.cache_clear()
        self.keys.cache_clear()
        return self

    def _find_conflicts(self) -> dict[str, float]:
        repeated: Counter[str] = Counter()
        contested: Counter[str] = Counter()
        for topic, key in self._database.execute(
            "SELECT topic, key FROM facts GROUP BY topic, key HAVING sum(json_array_length(recordings)) > 1"
        ).fetchall():
            pairs = itertools.combinations(self._versions(topic, key)[:20], 2)
            repeated[topic] += 1
            contested[topic] += any(conflict(left.values, right.values) for left, right in pairs)
        if not contested.total():
            return {}
        # A topic that was seldom recorded twice is judged by how the world's topics do on the whole.
        usual = sum(contested[topic] / count for topic, count in repeated.items()) / len(repeated)
        return {_OTHER_TOPICS: usual} | {t: (contested[t] + usual) / (count + 1) for t, count in repeated.items()}

    def _versions(self, topic: str, key: str) -> list[Version]:
        topic, key = (text.encode(errors="replace").decode() for text in (topic, key))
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
    """The recordings that one episode may still draw on."""

    index: FactIndex = field(default_factory=FactIndex)
    seed: int | None = None
    """Picks among recordings that disagree. With None, nothing is recalled while they do."""
    favourite: int | None = None
    """The recording that is picked wherever it has a say."""
    excluded: frozenset[int] = frozenset()
    confirmed: frozenset[int] = frozenset()
    """Recordings that sided with this episode on a contested fact."""
    witnessed: list[Fact] = field(default_factory=list)
    """What the episode has shown since this copy was forked."""

    def fork(self) -> Self:
        return type(self)(self.index, self.seed, self.favourite, self.excluded, self.confirmed)

    def recall(self, topic: str, key: str) -> Values:
        """The values that the remaining recordings are sure of."""
        versions = self._remaining(topic, key)
        if not versions or (self.seed is None and not self._enough(topic, versions)):
            return {}
        if len(versions) == 1:
            return versions[0].values
        merged = {name: value for version in versions for name, value in version.values.items()}
        disputed = {name for version in versions for name, value in version.values.items() if value != merged[name]}
        if not disputed or self.seed is None:
            return {name: value for name, value in merged.items() if name not in disputed}
        weights = [len(version.recordings) for version in versions]
        chosen: Values = {}
        favoured = [version for version in versions if self.favourite in version.recordings]
        for version in favoured + seeded(self.seed, topic, key).choices(versions, weights) + versions:
            if not conflict(chosen, version.values):
                chosen = version.values | chosen
        self._narrow(topic, key, chosen)
        return chosen

    def sightings(self, topic: str, key: str) -> list[Values]:
        """What each remaining recording says, whether or not they agree."""
        return [version.values for version in self._remaining(topic, key) for _ in version.recordings]

    def witness(self, topic: str, key: str, values: Values, *, narrows: bool = True) -> None:
        """The episode showed this about its starting state: let go of recordings that say otherwise."""
        self.witnessed.append(Fact(topic, key, values))
        if narrows:
            self._narrow(topic, key, values)

    def _narrow(self, topic: str, key: str, values: Values) -> None:
        versions = self.index.versions(topic, key)
        against = [version.recordings for version in versions if conflict(values, version.values)]
        if against:
            self.excluded = self.excluded.union(*against)
            self.confirmed = self.confirmed.union(*(version.recordings for version in versions)) - self.excluded

    def _remaining(self, topic: str, key: str) -> list[Version]:
        versions = self.index.versions(topic, key)
        if not self.excluded:
            return versions
        return [Version(v.values, left) for v in versions if (left := v.recordings - self.excluded)]

    def _enough(self, topic: str, versions: list[Version]) -> bool:
        """The more that recordings tend to differ, the more must agree, unless one of them has proved itself."""
        if not (contested := self.index.contested):
            return True
        needed = int(_RECORDINGS_IF_ALL_DIFFER * max(contested.get(topic, 0), contested[_OTHER_TOPICS]))
        recordings = frozenset().union(*(version.recordings for version in versions))
        return len(recordings) >= needed or not recordings.isdisjoint(self.confirmed)
