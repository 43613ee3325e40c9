"""Answerable prompts: whether a turn that code leaves to the model is told the known records that it depends on.

Which records those are is read from the real reply, by a rule that shares no code with the simulator's retrieval.
A record that only feeds a sum or a refusal is missed, unless the call names it.
"""

import ast
import asyncio
import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.systems.cache import Cache
from benchmarks.systems.measure import programmed_world
from nextstate import Scenario, World
from nextstate.core.values import compact, leaves, parse_or_text
from nextstate.domains.base import Episode, HasSources
from nextstate.models.endpoint import estimated_tokens
from nextstate.models.loading import WorldModel
from nextstate.models.presets import PRESETS
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import RecordTable

CONTEXT = 128_000
SHORTEST_DISTINCTIVE = 5
ROWS_OF_A_LOOK_UP = 50
RECORD_LINE = re.compile(r"[^\n{]*: \{\"")


class TokenCounter:
    """Stands in for a chat model. It is never asked anything."""

    name = "counter"

    async def context_length(self):
        return CONTEXT

    def count_tokens(self, text):
        return estimated_tokens(text)


@dataclass
class KnownRecord:
    table: str
    key: dict
    values: dict

    def is_in(self, lines: list[set[str]]) -> bool:
        """Whether one of the lines, given as their words, has all of the record's values."""
        wanted = words(compact(list(leaves(self.values))))
        return any(wanted <= line for line in lines)


@dataclass
class PromptScore:
    name: str
    needed: int = 0
    in_prompt: int = 0
    by_look_up: int = 0
    """Those that are not in the prompt, and that a look-up returns."""
    record_lines: int = 0
    needless_lines: int = 0
    fact_tokens: list[int] = field(default_factory=list)
    """For each turn."""
    misses: list[str] = field(default_factory=list)


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.replace("\\n", " ")))


def known_records(state) -> list[KnownRecord]:
    records = []
    for table, collection in state.collections.items():
        for record in RecordTable(state, table).known():
            values = record.disclosed()
            key = {name: values[name] for name in collection.key if name in values}
            if record.row.exists and len(values) > 1:
                records.append(KnownRecord(table, key, values))
    return records


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


def reply_value(text: str):
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return parse_or_text(text)


def distinctive_values(record: KnownRecord) -> set[str]:
    texts = {str(value) for value in leaves(record.values) if isinstance(value, str)}
    texts.update(map(str, record.key.values()))
    return {text for text in texts if len(text) >= SHORTEST_DISTINCTIVE}


def occurs(value: str, text: str) -> bool:
    return value in text and re.search(rf"(?<![\w/.-]){re.escape(value)}(?![\w/-]|\.\w)", text) is not None


def is_shown(record: KnownRecord, objects: list[dict]) -> bool:
    """Whether an object of the reply has the record's key, and agrees with it on most of its own fields."""
    for shown in objects:
        if record.key and all(shown.get(name) == value for name, value in record.key.items()):
            agreeing = sum(name in record.values and record.values[name] == value for name, value in shown.items())
            if agreeing > max(1, len(shown) / 2):
                return True
    return False


def is_named_by_short_key(record: KnownRecord, action) -> bool:
    if len(record.key) != 1:
        return False
    ((key_field, key),) = record.key.items()
    noun = record.table.lower().removesuffix("s")
    for arguments in objects_in(action.arguments):
        for name, value in arguments.items():
            is_about_table = noun in name.lower() or (name == key_field and noun in action.name.lower())
            if is_about_table and str(key) in map(str, leaves(value)):
                return True
    return False


def needed_records(records: list[KnownRecord], turn) -> list[KnownRecord]:
    """Returns the records that the call names or the reply shows: by key, or by a value that no other record has."""
    reply = reply_value(turn.observation.text)
    objects = list(objects_in(reply))
    text = "\n".join(map(str, leaves([turn.action.arguments, reply])))
    values = [distinctive_values(record) for record in records]
    holders = Counter(itertools.chain(*values))
    needed = []
    for record, own in zip(records, values, strict=True):
        keys = [str(key) for key in record.key.values()] if len(record.key) == 1 else []
        is_mentioned = any(occurs(value, text) for value in own if holders[value] == 1 or value in keys)
        if is_mentioned or is_shown(record, objects) or is_named_by_short_key(record, turn.action):
            needed.append(record)
    return needed


def can_look_up(record: KnownRecord, tracker, action, prompt_text: str) -> bool:
    """Tries only queries that a model could think of: none, the call's values, and a long key that the prompt has."""
    if not isinstance(tracker, HasSources) or record.table not in tracker.sources():
        return False
    queries = ["", *map(str, leaves(action.arguments))]
    for key in map(str, record.key.values()):
        if len(key) >= SHORTEST_DISTINCTIVE and occurs(key, prompt_text):
            queries.append(key)
    for query in queries:
        rows = tracker.look_up(record.table, query)[:ROWS_OF_A_LOOK_UP]
        if record.is_in([words(row) for row in rows]):
            return True
    return False


async def score_turn(score: PromptScore, predictor: Predictor, tracker, turn) -> None:
    prompt = await predictor.render(turn.action)
    prompt_text = "\n".join(message["content"] for message in prompt.messages)
    lines = [words(line) for line in prompt_text.split("\n")]
    question = tracker.question(turn.action)
    needed = needed_records(known_records(tracker.state.fork()), turn)
    score.needed += len(needed)
    for record in needed:
        # The value to edit already has the changes that the call is known to make.
        is_base = bool(record.key) and isinstance(question.base, dict) and record.key.items() <= question.base.items()
        if is_base or record.is_in(lines):
            score.in_prompt += 1
            continue
        is_reachable = can_look_up(record, tracker, turn.action, prompt_text)
        score.by_look_up += is_reachable
        call = f"{turn.action.name}({compact(turn.action.arguments)[:100]})"
        score.misses.append(f"{score.name}: {call} {record.table} {record.key} {'look-up' if is_reachable else 'LOST'}")
    score.fact_tokens.append(estimated_tokens("\n".join(question.facts)))
    for fact in filter(RECORD_LINE.match, question.facts):
        score.record_lines += 1
        line = [words(fact)]
        score.needless_lines += not any(record.is_in(line) for record in needed)


async def score_world(name: str, world: World, episodes) -> PromptScore:
    score = PromptScore(name)
    model = WorldModel("counter", PRESETS["chat"], _chat=TokenCounter())
    for episode in episodes:
        predictor = Predictor(world, Scenario(), model, plain=False, python=None)
        predictor.follow(episode, invent=True)
        start = Episode(RecordedFacts(world.index.facts), latest_recorded_time=world.index.latest_time)
        tracker = world.trackers(Scenario(), None)(start)
        for turn in episode.turns:
            if predictor.known(turn.action) is None:
                await score_turn(score, predictor, tracker, turn)
            predictor.commit(Prediction(turn.action, turn.observation))
            tracker.commit(turn.action, turn.observation)
    return score


async def measure_prompts(cache: Cache, variant: str, most_tasks: int | None) -> list[PromptScore]:
    name = f"{cache.system.name}.{variant}"
    episodes = cache.runs("test")[:most_tasks]
    folder = await asyncio.to_thread(cache.world, variant)
    scores = [await score_world(f"{name}, rules", World.load(folder), episodes)]
    with programmed_world(cache, variant) as world:
        if world:
            scores.append(await score_world(f"{name}, program", world, episodes))
    return scores


def as_markdown(scores: list[PromptScore]) -> str:
    total = PromptScore("all")
    for score in scores:
        for name, value in vars(score).items():
            if name != "name":
                setattr(total, name, getattr(total, name) + value)
    rows = [
        "| World | Turns | Records needed | In the prompt | By look-up | Either | Fact tokens, median | Mean "
        "| Record lines | Not needed |",
        "|---" * 10 + "|",
    ]
    for score in [*scores, total]:
        if not score.fact_tokens:
            continue
        found = (score.in_prompt, score.by_look_up, score.in_prompt + score.by_look_up)
        cells = [score.name, len(score.fact_tokens), score.needed, *(share(count, score.needed) for count in found)]
        cells += [round(statistics.median(score.fact_tokens)), round(statistics.mean(score.fact_tokens))]
        cells += [score.record_lines, share(score.needless_lines, score.record_lines)]
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def share(count: int, total: int) -> str:
    return f"{count / total:.1%}" if total else "-"
