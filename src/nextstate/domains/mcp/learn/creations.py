"""Which tools make a record under an id that the system chooses."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import leaves
from nextstate.domains.mcp.learn.places import RecordPath
from nextstate.domains.mcp.learn.steps import RecordedCall, by_tool
from nextstate.domains.mcp.replies import wording

Path = tuple[str, ...]
Firsts = dict[int, dict[Json, tuple[int, dict[str, Json]]]]


def find_creations(
    recordings: list[list[RecordedCall]], groups: list[list[RecordPath]]
) -> dict[str, tuple[list[RecordPath], Path | None]]:
    """For each such tool, the kind of record and where the reply gives its id. Sets `Step.created`.

    A lookup also reveals an id that the episode had not seen. What marks a creation is that the
    record, once seen, holds little but what the call supplied.
    """
    found: dict[str, tuple[int, list[RecordPath], Path | None, dict[RecordedCall, Json]]] = {}
    worked = by_tool(step for steps in recordings for step in steps if step.ok and step.args)
    only_acknowledge = {tool for tool, steps in worked.items() if _have_one_wording(steps)}
    for group in groups:
        if len(group[0].key) != 1 or len(group[0].fields) < 2:
            continue
        firsts = _first_sightings(group)
        # A tool that lists these records, or is given the key of the one that it shows, finds them already there.
        finders = {p.tool for p in group if p.many or all(r[p.key[0]] in step.args.values() for step, r in p.shown)}
        nearby = by_tool(step for number in sorted(firsts) for step in recordings[number] if step.ok and step.args)
        for tool, steps in nearby.items():
            if tool in finders:
                continue
            made = _made_by(steps, recordings, firsts, group[0].key[0], tool in only_acknowledge)
            if made and len(made[1]) > found.get(tool, (0,))[0]:
                found[tool] = len(made[1]), group, *made
    for *_, keys in found.values():
        for step, key in keys.items():
            step.created = key
    return {tool: (group, path) for tool, (_, group, path, _) in found.items()}


def _have_one_wording(steps: list[RecordedCall]) -> bool:
    first = wording(steps[0].observation.text, steps[0].args)
    return all(wording(step.observation.text, step.args) == first for step in steps)


def _first_sightings(group: list[RecordPath]) -> Firsts:
    firsts: Firsts = defaultdict(dict)
    for step, record in sorted((pair for place in group for pair in place.shown), key=lambda pair: pair[0].turn):
        turn, earlier = firsts[step.recording].get(record[group[0].key[0]], (step.turn, {}))
        firsts[step.recording][record[group[0].key[0]]] = turn, record | earlier
    return firsts


def _scalars(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _scalars(part, (*path, name))
    elif type(value) is int:
        yield path, value
    elif isinstance(value, str) and len(value) < 300:
        for word in re.findall(r"[\w#-]+", value) if " " in value else [value]:
            yield path, word
            if word.lstrip("#").isdecimal() and len(word) < 19:
                yield path, int(word.lstrip("#"))


def _made_by(
    steps: list[RecordedCall], recordings: list[list[RecordedCall]], firsts: Firsts, key: str, only_acknowledges: bool
) -> tuple[Path | None, dict[RecordedCall, Json]] | None:
    named: dict[Path | None, dict[RecordedCall, Json]] = defaultdict(dict)
    already_known: Counter[Path] = Counter()
    for step in steps:
        seen = firsts[step.recording]
        for path, value in _scalars(step.reply):
            if value in seen and (type(value) is int or value not in leaves(step.args)):
                if seen[value][0] >= step.turn:
                    named[path][step] = value
                elif value not in leaves(step.args) or path[-1:] == (key,):
                    already_known[path] += 1
    candidates = [(path, keys) for path, keys in named.items() if already_known[path or ()] <= len(keys) / 10]
    if not named and not already_known and only_acknowledges:
        candidates = [(None, _matched_by_content(steps, firsts))]
    for place, keys in sorted(candidates, key=lambda candidate: -len(candidate[1])):
        echoed = all(value in step.args.values() for step, value in keys.items())
        if keys and not echoed and _mostly_supplied(keys, recordings, firsts, key):
            return place, keys
    return None


def _matched_by_content(steps: list[RecordedCall], firsts: Firsts) -> dict[RecordedCall, Json]:
    """For a creation that is only acknowledged: the record that turns up later with the call's text."""
    matched = {}
    for step in steps:
        texts = {value for value in step.args.values() if isinstance(value, str)}
        seen = firsts[step.recording]
        holding = [key for key, (_, record) in seen.items() if texts and texts <= {*map(str, record.values())}]
        if len(holding) == 1 and seen[holding[0]][0] > step.turn and holding[0] not in leaves(step.args):
            matched[step] = holding[0]
    return matched if len(matched) >= 2 else {}


def _mostly_supplied(
    keys: dict[RecordedCall, Json], recordings: list[list[RecordedCall]], firsts: Firsts, key: str
) -> bool:
    records = {step: firsts[step.recording][value][1] for step, value in keys.items()}
    counts = Counter(leaf for record in records.values() for leaf in {*leaves(record)})
    supplied = foreign = 0
    for step, record in records.items():
        given = {str(leaf).casefold() for leaf in leaves(step.args)}
        earlier = {
            leaf for other in recordings[step.recording][: step.turn] for leaf in leaves([other.reply, other.args])
        }
        for leaf in leaves({name: value for name, value in record.items() if name != key}):
            if str(leaf).casefold() in given:
                supplied += 1
            elif isinstance(leaf, str) and leaf and not is_date(leaf) and leaf not in earlier:
                foreign += counts[leaf] <= len(records) / 3 or (len(records) < 3 and not leaf.isalpha())
    return supplied > 2 * foreign
