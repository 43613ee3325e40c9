"""The error that a malformed call gets, where it is sure to get one."""

import difflib
from collections.abc import Collection

from nextstate.core.errors import suggest
from nextstate.core.schemas import Checker
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import digest, failed
from nextstate.domains.mcp.calls import names_in
from nextstate.domains.mcp.spec import McpSpec
from nextstate.rules.expressions import expression
from nextstate.state.facts import RecordedFacts

_TOPIC = "invalid"
_LIKENESS_OF_A_TYPO = 0.85


class Validator:
    def __init__(self, spec: McpSpec, programmed: Collection[str]) -> None:
        """For a `programmed` tool, the function's signature is a better guide than a schema inferred from calls."""
        self._spec, self._programmed = spec, programmed
        self._checkers = {name: Checker(tool.input_schema) for name, tool in spec.tools.items()}

    def unknown_tool(self, name: str, *, is_scoring: bool) -> Observation | None:
        """None where the real system may have tools that no log showed."""
        tools = self._spec.tools
        if is_scoring and any(tool.inferred for tool in tools.values()):
            return None
        if self._spec.may_lack_tools and not difflib.get_close_matches(name, tools, cutoff=_LIKENESS_OF_A_TYPO):
            return None
        return Observation(f'Error: unknown tool "{name}". {suggest(name, tools)}', is_error=True, source="code")

    def invalid_arguments(
        self, action: Action, recorded_facts: RecordedFacts, *, is_scoring: bool
    ) -> Observation | None:
        if not self.breaks_schema(action):
            return None
        recorded = recorded_facts.fork().recall(_TOPIC, self._violation(action) or "")
        if recorded.get("accepted"):
            return None
        # A schema that was inferred from calls may be too strict.
        if self._spec.tools[action.name].inferred and (is_scoring or not (recorded or self._names_no_record(action))):
            return None
        text = f"Error: invalid arguments for {action.name}: {self._checkers[action.name].problem(action.arguments)}"
        return Observation(recorded.get("text", text), is_error=recorded.get("is_error", True), source="code")

    def breaks_schema(self, action: Action) -> bool:
        if action.name in self._programmed and self._spec.tools[action.name].inferred:
            return False
        return self._violation(action) is not None

    def note(self, action: Action, observation: Observation, recorded_facts: RecordedFacts) -> None:
        """A real reply shows what the system does with arguments that break the schema in this way."""
        if observation.source != "real" or (violation := self._violation(action)) is None:
            return
        values: dict[str, Json] = {"accepted": True}
        if failed(observation):
            if any(value in observation.text for value in names_in(action.arguments)):
                return
            values = {"text": observation.text, "is_error": observation.is_error}
        recorded_facts.witness(_TOPIC, violation, values, narrows=False)

    def _violation(self, action: Action) -> str | None:
        """Names the way in which the arguments break the schema, apart from their values."""
        checker = self._checkers.get(action.name)
        found = checker and checker.violation(action.arguments)
        return digest(action.name, found.rule) if found else None

    def _names_no_record(self, action: Action) -> bool:
        """It leaves out the key of the record that the tool is about."""
        tool = self._spec.tools[action.name]
        if not tool.records or (tool.effect == "read" and any(view.many for view in tool.shows.values())):
            return False
        return not expression(next(iter(tool.records.values()))).arguments <= action.arguments.keys()
