"""Learns what new ids look like, and which tools answer differently on every run."""

from itertools import pairwise

from nextstate.core.values import canonical
from nextstate.domains.mcp.learn.catalogue import Kind
from nextstate.domains.mcp.learn.replay import Moment
from nextstate.domains.mcp.learn.samples import distinct
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import tells_the_time
from nextstate.state.collection import Ids
from nextstate.state.ids import next_id, number_in

_EXAMPLES = 6


def first_ids(kind: Kind) -> Ids:
    seen = dict.fromkeys(kind.values(kind.collection.key[0]))
    return Ids(like=list(seen)[:_EXAMPLES])


def are_sequential(kind: Kind, creations: list[Moment]) -> bool:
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


def is_volatile(tool: McpTool, moments: list[Moment], *, sequential: bool) -> bool:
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
        tool.reply or "",
        *(s for change in tool.changes or [] if tool.shows for s in change.set.values()),
    ]
    if any("fresh(" in source or tells_the_time(source) for source in sources):
        return True
    calls = {(canonical(moment.step.args), moment.step.recording): moment.step.reply for moment in worked}
    repeated = len(calls) - len({arguments for arguments, _ in calls})
    return tool.effect == "write" and not tool.shows and repeated > 0 and distinct(calls.values()) == len(calls)
