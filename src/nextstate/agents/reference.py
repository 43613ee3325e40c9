"""The agent that takes a scenario's reference solution."""

from collections.abc import Sequence

from nextstate.agents.tables import markdown_table
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import value_at
from nextstate.domains.mcp.replies import parse_reply


def reply_reference(step: int, path: Sequence[str]) -> Json:
    """Returns a reference to a value in an earlier reply of the solution, such as a new id. Steps count from 1."""
    return {"from_step": step, "at": list(path)}


def is_reply_reference(value: Json) -> bool:
    return isinstance(value, dict) and value.keys() == {"from_step", "at"}


def resolved(value: Json, seen: Sequence[str]) -> Json:
    """Replaces references with their values. `seen` has the first observation, and then each reply."""
    if is_reply_reference(value) and value["from_step"] in range(len(seen)):
        return value_at(parse_reply(seen[value["from_step"]]), value["at"])
    if isinstance(value, dict):
        return {name: resolved(part, seen) for name, part in value.items()}
    return [resolved(item, seen) for item in value] if isinstance(value, list) else value


class ReferenceAgent:
    tokens = 0

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._seen: list[str] = []

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        position = len(self._seen)
        self._seen.append(observation.text)
        if position < len(self._scenario.solution):
            call = self._scenario.solution[position]
            return Action(call.name, resolved(call.arguments, self._seen))
        verifier = self._scenario.verify
        if verifier and verifier.table:
            return markdown_table(verifier.table.columns, verifier.table.rows)
        return "Done."

    async def close(self) -> None:
        pass
