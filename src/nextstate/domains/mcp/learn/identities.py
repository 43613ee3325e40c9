"""Learns what new ids look like, which fields start out null, and which tools answer differently on every run."""

from itertools import pairwise

from nextstate.core.values import canonical
from nextstate.domains.mcp.learn.catalogue import LearnedCollection
from nextstate.domains.mcp.learn.replay import ReplayedTurn
from nextstate.domains.mcp.learn.samples import distinct
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.inspection import calls, tells_the_time
from nextstate.state.collection import Ids
from nextstate.state.facts import FactIndex
from nextstate.state.ids import next_id, number_in
from nextstate.state.store import record_topic

_EXAMPLES = 6
_RECORDS_TO_TRUST_A_NULL = 20


def first_ids(kind: LearnedCollection) -> Ids:
    seen = dict.fromkeys(kind.values(kind.collection.key[0]))
    return Ids(like=list(seen)[:_EXAMPLES])


def are_sequential(kind: LearnedCollection, creations: list[ReplayedTurn]) -> bool:
    """Is each new id one more than the highest so far?"""
    ids = first_ids(kind)
    made = [moment for moment in creations if moment.step.ok and moment.scope.new_id is not None]
    if not made or any(number_in(moment.scope.new_id) is None for moment in made):
        return False
    if certain := [moment for moment in made if moment.scope.state.listed(kind.name)]:
        return all(next_id(ids, m.scope.state.keys_ever_used(kind.name)) == m.scope.new_id for m in certain)
    numbers = [(moment.step.recording, number_in(moment.scope.new_id) or 0) for moment in made]
    gaps = [later - earlier for (one, earlier), (other, later) in pairwise(sorted(numbers)) if one == other]
    if gaps:
        return all(gap == 1 for gap in gaps)
    highest = max(filter(None, map(number_in, kind.keys)), default=0)
    return all(0 <= highest - number <= 2 * len(kind.keys) for _, number in numbers) and len(made) > 1


def null_at_first(kind: LearnedCollection, first_reads: FactIndex) -> list[str]:
    topic = record_topic(kind.name)
    records = [[version.values for version in first_reads.versions(topic, key)] for key in first_reads.keys(topic)]
    fields = []
    for field in kind.collection.fields:
        seen = [own for versions in records if (own := [values[field] for values in versions if field in values])]
        if len(seen) >= _RECORDS_TO_TRUST_A_NULL and all(value is None for own in seen for value in own):
            fields.append(field)
    return fields


def is_volatile(tool: McpTool, moments: list[ReplayedTurn], *, sequential: bool) -> bool:
    """Replies with the time of day or a random id in them, or that differ whenever a call is repeated."""
    worked = [moment for moment in moments if moment.step.ok]
    new_ids = [moment.scope.new_id for moment in worked if moment.scope.new_id is not None]
    if (
        len(new_ids) > 1
        and distinct(new_ids) == len(new_ids)
        and not sequential
        and tool.creates
        and tool.creates.id_at is not None
    ):
        return True
    sources = [
        tool.reply or "None",
        *(s for change in tool.changes or [] if tool.shows for s in change.set.values()),
    ]
    if any(calls(source, "fresh") or tells_the_time(source) for source in sources):
        return True
    replies = {(canonical(moment.step.args), moment.step.recording): moment.step.reply for moment in worked}
    repeated = len(replies) - len({arguments for arguments, _ in replies})
    return tool.effect == "write" and not tool.shows and repeated > 0 and distinct(replies.values()) == len(replies)
