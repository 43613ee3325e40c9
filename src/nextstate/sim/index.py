"""A world's index: its recordings' facts, and recorded turns to show the model. It can always be rebuilt."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime

from nextstate.core.edits import make_edit
from nextstate.core.types import Action, Json, Observation, Trajectory, Turn
from nextstate.core.values import compact, digest, encodable, failed, parse_or_text
from nextstate.domains.base import Episode, Question, Tracker, code_run_for, with_code_run
from nextstate.domains.mcp.replies import wording
from nextstate.sim.examples import Example, ranked, words_of
from nextstate.state.facts import Fact, FactIndex, RecordedFacts
from nextstate.traces.rewrite import all_text
from nextstate.traces.secrets import PLACEHOLDER

INDEX_VERSION = 8
_EXAMPLES_FOR_EACH_TOOL = 300
_EXAMPLES_WITH_A_SUBJECT = 5000
"""More are kept of a tool that is aimed at elements or addresses, since each of those has replies of its own."""
_CANDIDATES = 40
_MOST_WORDS_OF_A_QUERY = 60
_MOST_ERRORS, _LONGEST_ERROR = 1000, 600


class Index:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """CREATE TABLE IF NOT EXISTS recordings (id PRIMARY KEY, number);
            CREATE TABLE IF NOT EXISTS placeholders (placeholder PRIMARY KEY);
            CREATE TABLE IF NOT EXISTS latest_time (time);
            CREATE TABLE IF NOT EXISTS withheld (tool PRIMARY KEY, wrong_replies);
            CREATE TABLE IF NOT EXISTS errors (wording PRIMARY KEY, turn);
            CREATE VIRTUAL TABLE IF NOT EXISTS examples USING fts5(
                arguments, name UNINDEXED, reply, is_error UNINDEXED, edit UNINDEXED, subject, screen,
                recording UNINDEXED)"""
        )
        self.facts = FactIndex(database)
        self.placeholders = {placeholder for (placeholder,) in database.execute("SELECT * FROM placeholders")}
        self.withheld: dict[str, int] = dict(database.execute("SELECT * FROM withheld ORDER BY tool"))
        """The tools that gave a wrong reply on a recording, and how many. Only a world with a program has any."""
        latest = database.execute("SELECT * FROM latest_time").fetchone()
        self.latest_time = datetime.fromisoformat(latest[0]) if latest else None

    def fill(self, trajectories: Iterable[Trajectory], trackers: Callable[[Episode], Tracker]) -> None:
        self.facts.fill(self._replay(trajectories, trackers))

    def note_program(self, withheld: Mapping[str, int], latest_time: datetime | None) -> None:
        self.withheld = dict(withheld)
        self.latest_time = latest_time
        self._database.executemany("INSERT INTO withheld VALUES (?, ?)", withheld.items())
        if latest_time:
            self._database.execute("INSERT INTO latest_time VALUES (?)", (latest_time.isoformat(),))
        self._database.commit()

    def _replay(
        self, trajectories: Iterable[Trajectory], trackers: Callable[[Episode], Tracker]
    ) -> Iterator[tuple[int, Fact]]:
        """Commits each recording's turns, stores examples and errors, and yields the facts with their recording."""
        no_facts = FactIndex()
        example_counts: Counter[str] = Counter()
        most: dict[str, int] = {}
        for number, trajectory in enumerate(trajectories):
            self._database.execute("INSERT OR IGNORE INTO recordings VALUES (?, ?)", (trajectory.id, number))
            self.placeholders.update(PLACEHOLDER.findall(all_text(trajectory)))
            witnessed: list[Fact] = []
            tracker = trackers(Episode(RecordedFacts(no_facts), invent=False, start=trajectory.initial_state))
            for turn in trajectory.turns:
                tracker = with_code_run(tracker, code_run_for(tracker, turn.action))
                name = turn.action.name
                if example_counts[name] < most.get(name, _EXAMPLES_FOR_EACH_TOOL) and not tracker.is_transient(turn):
                    example_counts[name] += 1
                    question = tracker.question(turn.action)
                    self._add_example(number, turn, question)
                    if question.subject:
                        most[name] = _EXAMPLES_WITH_A_SUBJECT
                if failed(turn.observation) and turn.observation.source != "fault":
                    self._add_error(turn)
                witnessed += tracker.commit(turn.action, turn.observation)
            yield from ((number, fact) for fact in witnessed)
        self._database.executemany("INSERT INTO placeholders VALUES (?)", [(name,) for name in self.placeholders])

    def _add_example(self, number: int, turn: Turn, question: Question) -> None:
        base = question.base
        reply = turn.observation.text.split("\n") if isinstance(base, list) else parse_or_text(turn.observation.text)
        edited = base is not None and type(reply) is type(base) and not turn.observation.is_error
        row = (
            json.dumps(turn.action.arguments),
            turn.action.name,
            encodable(turn.observation.text),
            turn.observation.is_error,
            json.dumps(make_edit(base, reply) if edited else None),
            encodable(question.subject),
            encodable("\n".join(base)) if isinstance(base, list) else None,
            number,
        )
        self._database.execute("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _add_error(self, turn: Turn) -> None:
        # On a screen, the error is the first paragraph.
        text = turn.observation.text.partition("\n\n")[0]
        action = turn.action
        if len(text) <= _LONGEST_ERROR:
            row = json.dumps([action.name, action.arguments, text, turn.observation.is_error])
            key = digest(action.name, wording(text, action.arguments))
            self._database.execute("INSERT OR IGNORE INTO errors VALUES (?, ?)", (key, row))

    def errors(self) -> list[Turn]:
        """Returns recorded failures, one for each tool and wording."""
        rows = (
            json.loads(row) for (row,) in self._database.execute("SELECT turn FROM errors LIMIT ?", (_MOST_ERRORS,))
        )
        return [Turn(Action(name, given), Observation(text, is_error=flag)) for name, given, text, flag in rows]

    def number_of(self, trajectory_id: str) -> int | None:
        row = self._database.execute("SELECT number FROM recordings WHERE id = ?", (trajectory_id,)).fetchone()
        return row[0] if row else None

    def similar(self, action: Action, question: Question, without: int | None, *, edits: bool) -> list[Example]:
        """Returns recorded turns of the same tool, most similar first. The recording numbered `without` is skipped."""
        screen = question.base if isinstance(question.base, list) else None
        select = "SELECT * FROM examples WHERE name = ? AND recording IS NOT ?"
        if edits and screen is None:
            select += " AND edit != 'null'"
        texts = {"subject": question.subject, "screen": " ".join(screen or ()), "arguments": compact(action.arguments)}
        rows = []
        for column, text in texts.items():
            if query := _any_word_of(text):
                matching = f"{select} AND examples MATCH ? ORDER BY rank, rowid LIMIT {_CANDIDATES}"
                rows += self._database.execute(matching, (action.name, without, f"{column}: ({query})")).fetchall()
        rows += self._database.execute(f"{select} LIMIT {_CANDIDATES}", (action.name, without)).fetchall()
        distinct = {(row[0], row[2] if screen else None, row[6]): row for row in rows}
        return ranked([_example(row) for row in distinct.values()], action, question)

    def search(self, words: str, without: int | None) -> list[Example]:
        """Returns the recorded turns of any tool that best match these words."""
        if not (query := _any_word_of(words)):
            return []
        matching = "SELECT * FROM examples WHERE recording IS NOT ? AND examples MATCH ? ORDER BY rank, rowid LIMIT 5"
        rows = self._database.execute(matching, (without, f"{{arguments subject reply}}: ({query})"))
        return [_example(row) for row in rows]

    def demonstrations(self, without: int | None) -> list[Example]:
        """Returns each tool's shortest success, shortest first."""
        rows = self._database.execute(
            """SELECT *, min(length(reply) + length(arguments)) AS size FROM examples
            WHERE NOT is_error AND recording IS NOT ? GROUP BY name ORDER BY size, name""",
            (without,),
        )
        return [_example(row) for row in rows]


def _any_word_of(text: str) -> str:
    return " OR ".join(f'"{word}"' for word in words_of(encodable(text))[:_MOST_WORDS_OF_A_QUERY])


def _example(row: tuple[Json, ...]) -> Example:
    arguments, name, reply, is_error, edit, subject, screen, *_ = row
    observation = Observation(reply, is_error=bool(is_error), source="recording")
    lines = None if screen is None else screen.split("\n")
    return Example(Action(name, json.loads(arguments)), observation, json.loads(edit), subject, lines)
