"""Chooses the recorded calls that teach an author most, and writes them within a budget of tokens."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from nextstate.core.schemas import is_map
from nextstate.core.types import Action, Json, Trajectory, Turn
from nextstate.core.values import canonical, compact, failed, parse_or_text
from nextstate.domains.mcp.calls import names_in
from nextstate.domains.mcp.replies import wording
from nextstate.learn.differences import shortened
from nextstate.models.endpoint import estimated_tokens

_EXAMPLES_OF_A_SHAPE, _ITEMS_SHOWN, _WORDS_OF_A_SHAPE, _TURNS_TO_LOOK_AHEAD = 3, 3, 3, 4
_SHORTEST_CUT = 200


def abridged(value: Json, most: int) -> str:
    """As JSON on one line. Where that is too long, long lists lose their middle first."""
    text = compact(value)
    return text if len(text) <= most else shortened(compact(_fewer_items(value)), most)


def _fewer_items(value: Json) -> Json:
    if isinstance(value, list):
        kept = [_fewer_items(item) for item in value[:_ITEMS_SHOWN]]
        return [*kept, f"...({len(value) - len(kept)} more items)"] if len(value) > len(kept) else kept
    if not isinstance(value, dict):
        return value
    is_by_id = len(value) > _ITEMS_SHOWN and all(any(map(str.isdigit, name)) for name in value)
    kept_fields = {name: _fewer_items(value[name]) for name in list(value)[: _ITEMS_SHOWN if is_by_id else None]}
    return kept_fields | {"...": f"({len(value) - len(kept_fields)} more items)"} if is_by_id else kept_fields


def call_lines(turn: Turn, most: int) -> str:
    """Text is quoted, so that its line breaks show and nothing in a log can pass for part of the brief."""
    reply = parse_or_text(turn.observation.text)
    shown = abridged(reply if isinstance(reply, dict | list) else turn.observation.text, most)
    flag = " (is_error)" if turn.observation.is_error else ""
    return f"    {compact(turn.action.name)[1:-1]} {abridged(turn.action.arguments, most)}\n    ->{flag} {shown}"


def _shape(turn: Turn) -> str:
    text, arguments = turn.observation.text, turn.action.arguments
    if failed(turn.observation):
        return wording(text, arguments)[:200]
    reply = parse_or_text(text)
    if isinstance(reply, dict):
        form: Json = "map" if is_map([reply]) else sorted(reply)
    elif isinstance(reply, list):
        form = bool(reply)
    else:
        form = wording(text, arguments).split()[:_WORDS_OF_A_SHAPE] if "\n" not in text.strip() else "lines"
    return canonical([form, sorted(arguments)])


def reply_examples(turns: Sequence[Turn], tokens: int) -> str:
    """Each shape of reply and each refusal, with its count. Every one gets an example before any gets a second."""
    groups: dict[tuple[bool, str], list[Turn]] = defaultdict(list)
    for turn in turns:
        groups[failed(turn.observation), _shape(turn)].append(turn)
    by_count = sorted(groups, key=lambda key: -len(groups[key]))
    kinds = ([key for key in by_count if key[0] == is_refusal] for is_refusal in (False, True))
    order = [key for pair in itertools.zip_longest(*kinds) for key in pair if key]
    most = max(_SHORTEST_CUT, tokens * 2 // max(min(sum(not key[0] for key in order), 4), 1))
    shown: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for number, key in itertools.product(range(_EXAMPLES_OF_A_SHAPE), order):
        different = list({canonical(turn.action.arguments): turn for turn in groups[key]}.values())
        if number < len(different) and len(shown.get(key, ())) == number:
            lines = call_lines(different[number], most)
            if not shown or estimated_tokens(lines) <= tokens:
                shown[key].append(lines)
                tokens -= estimated_tokens(lines) + 10
    blocks = [
        f"{'Refused' if key[0] else 'Replied'} like this in {len(groups[key])} calls:\n\n" + "\n".join(shown[key])
        for key in sorted(shown, key=lambda key: key[0])
    ]
    if left_out := [key for key in groups if key not in shown]:
        blocks.append(
            f"{sum(len(groups[key]) for key in left_out)} calls of {len(left_out)} other shapes are left out."
        )
    return "\n\n".join(blocks)


def write_then_read(runs: Sequence[Trajectory], tool: str, is_write: Callable[[Action], bool], tokens: int) -> str:
    """The shortest stretch that shows what this write does, if possible with the same read before and after it."""
    stretches = list(itertools.islice((one for run in runs for one in _stretches(run, tool, is_write)), 200))
    if not stretches:
        return ""
    best = min(stretches, key=lambda turns: (-len(turns), sum(len(turn.observation.text) for turn in turns)))
    return "\n".join(call_lines(turn, max(tokens * 2 // len(best), _SHORTEST_CUT // 2)) for turn in best)


def _stretches(run: Trajectory, tool: str, is_write: Callable[[Action], bool]) -> Iterator[list[Turn]]:
    for position, write in enumerate(run.turns):
        if write.action.name != tool or failed(write.observation):
            continue
        named = names_in(write.action.arguments, parse_or_text(write.observation.text))
        following = run.turns[position + 1 : position + 1 + _TURNS_TO_LOOK_AHEAD]
        for read in itertools.takewhile(lambda turn: not is_write(turn.action), following):
            if not read.action.arguments or named & names_in(
                read.action.arguments, parse_or_text(read.observation.text)
            ):
                earlier = itertools.takewhile(lambda turn: not is_write(turn.action), reversed(run.turns[:position]))
                before = [turn for turn in earlier if turn.action == read.action][:1]
                yield [*before, write, read]
