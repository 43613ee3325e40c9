"""Which arguments and fields hold the keys of records."""

import re
from collections.abc import Sequence

from nextstate.agents.reference import made_by
from nextstate.core.scenario import SolutionCall
from nextstate.core.types import Json, Step
from nextstate.core.values import value_at
from nextstate.domains.base import WorldSpec
from nextstate.domains.mcp.spec import McpSpec

_LOOKUP = re.compile(r"(\w+)\[args\.(\w+)\]")


def referred(spec: WorldSpec, tool: str) -> dict[str, str]:
    """The collection that each argument names a record of: as the tool's rules use it, or as a link is named."""
    if not isinstance(spec, McpSpec) or tool not in spec.tools:
        return {}
    links = {field: link.to for kind in spec.collections.values() for field, link in kind.links.items()}
    lookups = (_LOOKUP.fullmatch(source) for source in spec.tools[tool].records.values())
    return links | {found[2]: found[1] for found in lookups if found}


def solution_of(spec: WorldSpec, steps: Sequence[Step]) -> list[SolutionCall]:
    """These very calls, except that an id which one of them made will be another next time."""
    made: dict[tuple[str, str], Json] = {}

    def lasting(value: Json, collection: str | None) -> Json:
        if isinstance(value, list):
            return [lasting(item, collection) for item in value]
        return made.get((collection or "", str(value)), value)

    calls = []
    for number, step in enumerate(steps, 1):
        name, kinds = step.action.name, referred(spec, step.action.name)
        calls.append(
            SolutionCall(name=name, arguments={n: lasting(v, kinds.get(n)) for n, v in step.action.arguments.items()})
        )
        tool = spec.tools.get(name) if isinstance(spec, McpSpec) else None
        if tool and tool.creates and (path := tool.creates.id_at) is not None:
            made[tool.creates.collection, str(value_at(tool.parse(step.observation.text), path))] = made_by(
                number, path
            )
    return calls
