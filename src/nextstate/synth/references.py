"""Which arguments and fields hold the keys of records."""

import re
from collections.abc import Sequence

from nextstate.agents.reference import reply_reference
from nextstate.core.scenario import SolutionCall
from nextstate.core.types import Json, Step
from nextstate.core.values import value_at
from nextstate.domains.base import WorldSpec
from nextstate.domains.mcp.spec import McpSpec

_LOOKUP = re.compile(r"(\w+)\[args\.(\w+)\]")


def referenced_collections(spec: WorldSpec, tool: str) -> dict[str, str]:
    """Maps a tool's arguments to the collections whose keys they hold, going by its rules and by link names."""
    if not isinstance(spec, McpSpec) or tool not in spec.tools:
        return {}
    links = {field: link.to for collection in spec.collections.values() for field, link in collection.links.items()}
    lookups = (_LOOKUP.fullmatch(source) for source in spec.tools[tool].records.values())
    return links | {found[2]: found[1] for found in lookups if found}


def solution_of(spec: WorldSpec, steps: Sequence[Step]) -> list[SolutionCall]:
    """Returns the steps' calls. An id that one of them created will differ next time, so it becomes a reference."""
    references: dict[tuple[str, str], Json] = {}

    def with_references(value: Json, collection: str) -> Json:
        if isinstance(value, list):
            return [with_references(item, collection) for item in value]
        return references.get((collection, str(value)), value)

    calls = []
    for number, step in enumerate(steps, 1):
        action = step.action
        collections = referenced_collections(spec, action.name)
        arguments = {
            name: with_references(value, collections.get(name, "")) for name, value in action.arguments.items()
        }
        calls.append(SolutionCall(name=action.name, arguments=arguments))
        tool = spec.tools.get(action.name) if isinstance(spec, McpSpec) else None
        if tool and tool.creates and (path := tool.creates.id_at) is not None:
            new_id = value_at(tool.parse(step.observation.text), path)
            references[tool.creates.collection, str(new_id)] = reply_reference(number, path)
    return calls
