"""The part that a world's code plays in one step: its tool's answer, and its hooks."""

from dataclasses import dataclass, replace
from functools import cached_property

from nextstate.core.errors import ProgramError
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import failed, same_reply
from nextstate.domains.mcp import questions, rules
from nextstate.domains.mcp.replies import write_reply
from nextstate.domains.mcp.scope import Scope
from nextstate.programs.call import Randomness
from nextstate.programs.code import Code, HookFindings, ToolResult
from nextstate.state.records import Record
from nextstate.state.store import State


@dataclass
class CodeStep:
    """`predict` and `commit` share one of these, so that the tool runs once."""

    code: Code
    action: Action
    scope: Scope
    """The call, in the state before it. It is only read."""
    chance: Randomness
    has_tool: bool
    """The code has this tool, and may answer for it."""

    @cached_property
    def _first_run(self) -> ToolResult | ProgramError:
        try:
            return self.code.run(self.action, self.scope.state, self.chance, self._to_observation)
        except ProgramError as error:
            return error

    def _to_observation(self, value: Json) -> Observation:
        tool = self.scope.tool
        reply = value if isinstance(value, Observation) else Observation(write_reply(value, tool.style))
        structured = reply.structured
        if structured is None and tool.structured and not reply.is_error:
            structured = rules.structured_content(self.scope, tool.parse(reply.text))
        return replace(reply, structured=structured, source="code")

    def result(self, real: Observation | None = None) -> ToolResult:
        """Raises `ProgramError`. Given the `real` reply, new ids and times come from that."""
        first, state = self._first_run, self.scope.state
        if isinstance(first, ProgramError):
            raise first
        if first.observation is None or not first.call.made_something_up:
            return first
        if state.invent and (real is None or same_reply(real.text, first.observation.text)):
            return first
        return self.code.without_guesses(first, self.action, state, self._to_observation, real)

    def result_behind(self, observation: Observation) -> ToolResult | None:
        """The tool's run, if this is the reply that it gives."""
        try:
            result = self.result(observation)
        except ProgramError:
            return None
        own = result.observation
        is_same = own and same_reply(own.text, observation.text) and (failed(own) or not observation.is_error)
        return result if is_same else None

    def facts_for_the_model(self) -> list[str]:
        """Why the tool abstained, and the records that it had read by then."""
        if isinstance(self._first_run, ProgramError) or self.result().observation:
            return []
        call, state = self.result().call, self.scope.state
        facts = [f"The world's program leaves this call to you: {call.abstention}"]
        if call.wording_only:
            facts.append("The call succeeds." if call.writes else "The call changes nothing.")
        for table, key in call.reads:
            if key is None:
                continue
            row = state.row(table, key)
            if row.exists:
                facts.append(questions.describe_record(f"In {table}", Record(state, table, key, row)))
            elif row.exists is False:
                facts.append(f"There is no {key} in {table}.")
        return facts[: questions.MOST_FACTS]

    def as_if_unanswered(self, scope: Scope, findings: HookFindings | None = None, *, has_succeeded: bool) -> Scope:
        """The call, in a state where whatever it may change in the code's tables is unknown.

        A tool that lacked only the wording has said what changes, unless it expected a refusal and there was none.
        """
        if scope.tool.effect == "read":
            return scope
        run = self._first_run if self.has_tool else None
        if isinstance(run, ToolResult) and run.call.wording_only and (run.call.writes or not has_succeeded):
            state = scope.state.copy()
            for write in run.call.writes:
                write.apply(self.code.tables, state)
            return scope.but(state=state)
        return scope.but(state=self.code.forget_touched(self._with_defaults, scope.state, self.chance, findings))

    def reveal(self, observation: Observation, state: State, findings: HookFindings) -> None:
        if self.action.name in self.code.reveals:
            value = self.scope.tool.parse(observation.text)
            self.code.reveal(self._with_defaults, observation, value, state, self.chance, findings)

    def contradiction(self, scope: Scope, observation: Observation) -> str | None:
        """How a reply that the code did not give goes against what is known."""
        if not failed(observation):
            scope = self.as_if_unanswered(scope, has_succeeded=True)
        if found := questions.contradiction(scope, observation):
            return found
        findings = HookFindings()
        self.reveal(observation, scope.state.fork(), findings)
        if findings.crash:
            return f"the reply does not have this tool's shape ({findings.crash})"
        return next(iter(findings.contradictions), None)

    @property
    def _with_defaults(self) -> Action:
        return Action(self.action.name, self.action.arguments | self.scope.args)
