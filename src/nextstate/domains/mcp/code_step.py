"""The part that a world's code plays in one step: its tool's answer, and its hooks."""

from dataclasses import dataclass, replace
from functools import cached_property

from nextstate.core.errors import ProgramError
from nextstate.core.mcp import with_blocks
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, failed, same_reply
from nextstate.domains.mcp import questions, rules
from nextstate.domains.mcp.grounding import CodeReads
from nextstate.domains.mcp.replies import same_blocks, write_reply
from nextstate.domains.mcp.rules import Scope
from nextstate.http.replies import as_reply
from nextstate.programs.call import Randomness
from nextstate.programs.code import Code, HookFindings, ToolResult
from nextstate.programs.footprint import ANY_TABLE
from nextstate.state.store import State


def agrees_with(computed: Observation, real: Observation) -> bool:
    """Whether the computed reply has all that was recorded of the real one. Many logs keep only the text."""
    if not same_reply(computed.text, real.text):
        return False
    if real.is_error:
        return failed(computed)
    if real.structured is not None and canonical(computed.structured) != canonical(real.structured):
        return False
    return real.blocks is None or same_blocks(computed, real)


@dataclass
class CodeStep:
    """The code's run for one action in one state. A prediction hands it to its commit, so that the tool runs once."""

    code: Code
    action: Action
    scope: Scope
    """The call, in the state before it. It is only read."""
    randomness: Randomness
    has_tool: bool
    """The code has this tool, and may answer for it."""

    @cached_property
    def _first_run(self) -> ToolResult | ProgramError:
        try:
            return self.code.run(self.action, self.scope.state, self.randomness, self._to_observation)
        except ProgramError as error:
            return error

    def _to_observation(self, value: Json) -> Observation:
        tool = self.scope.tool
        reply = value if isinstance(value, Observation) else Observation(write_reply(value, tool.style))
        if tool.http and as_reply(reply.text) is None:
            raise ProgramError(f'{self.action.name} has to return a dict such as {{"status": 200, "body": ...}}.')
        if reply.blocks is not None:
            reply = with_blocks(reply.blocks, reply.structured, reply.is_error)
        return rules.with_derived_parts(replace(reply, source="code"), self.scope)

    def result(self, real: Observation | None = None) -> ToolResult:
        """Returns the tool's run, or raises `ProgramError`. New ids and times come from `real`, if given."""
        first, state = self._first_run, self.scope.state
        if isinstance(first, ProgramError):
            raise first
        if first.observation is None or not first.call.made_something_up:
            return first
        if state.invent and (real is None or same_reply(real.text, first.observation.text)):
            return first
        return self.code.without_guesses(first, self.action, state, self._to_observation, real)

    def result_behind(self, observation: Observation) -> ToolResult | None:
        """Returns the tool's run if it gives this reply, and otherwise None."""
        if not self.has_tool or observation.source == "fault":
            return None
        try:
            result = self.result(observation)
        except ProgramError:
            return None
        return result if result.observation and agrees_with(result.observation, observation) else None

    def why_it_abstained(self) -> list[str]:
        """Returns facts for the model. There are none if the tool answered."""
        if not self.has_tool:
            return ["The world's program is not trusted with this tool, as it gives a wrong reply on a recording."]
        if isinstance(self._first_run, ProgramError) or self.result().observation:
            return []
        call = self.result().call
        facts = [f"The world's program leaves this call to you: {call.abstention}"]
        if call.wording_only:
            facts.append("The call succeeds." if call.writes else "The call changes nothing.")
        return facts

    def reads(self) -> CodeReads:
        footprint = self.code.tools[self.action.name].function.footprint
        tables = [self.code.tables.collection_of(name) for name in footprint.named]
        if ANY_TABLE in footprint.named or ANY_TABLE in footprint.whole:
            tables = list(self.code.used)
        if not self.has_tool or isinstance(self._first_run, ProgramError):
            return CodeReads(tables=tables)
        reads = self._first_run.call.reads
        records = [(table, key) for table, key in reads if key is not None]
        return CodeReads(records, [table for table, key in reads if key is None], tables)

    def source(self) -> list[str]:
        """Returns the tool's code as facts, one definition each, so that a short prompt drops the helpers first."""
        parts = list(self.code.tools[self.action.name].function.source())
        if parts:
            parts[0] = f"The world's program for this tool, which was written from its recordings:\n{parts[0]}"
        return parts

    def as_if_unanswered(self, scope: Scope, findings: HookFindings | None = None, *, has_succeeded: bool) -> Scope:
        """Returns the scope with a state in which whatever it may change in the code's tables is unknown.

        If the tool abstained only from the wording, its writes are applied instead. The exception is a tool that
        expected a refusal, when the call has succeeded.
        """
        if scope.tool.effect == "read":
            return scope
        run = self._first_run if self.has_tool else None
        if isinstance(run, ToolResult) and run.call.wording_only and (run.call.writes or not has_succeeded):
            state = scope.state.copy()
            for write in run.call.writes:
                write.apply(self.code.tables, state)
            return scope.but(state=state)
        return scope.but(state=self.code.forget_touched(self._with_defaults, scope.state, self.randomness, findings))

    def reveal(self, observation: Observation, state: State, findings: HookFindings) -> None:
        if self.action.name in self.code.reveals:
            value = self.scope.tool.parse(observation.text)
            self.code.reveal(self._with_defaults, observation, value, state, self.randomness, findings)

    def contradiction(self, scope: Scope, observation: Observation) -> str | None:
        """Returns how a reply that the code did not give goes against what is known."""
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
        defaults = {name: value for name, value in self.scope.args.items() if not name.startswith("null.")}
        return Action(self.action.name, self.action.arguments | defaults)
