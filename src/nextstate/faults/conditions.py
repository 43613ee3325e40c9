"""Faults that the environment itself applies, because they have consequences for its state."""

import re
from dataclasses import replace

from nextstate.core.types import Action, Observation
from nextstate.core.values import leaves
from nextstate.domains.base import WorldSpec
from nextstate.domains.shell.coding.wrapper import OWN_WRAPPER, Printed, Wrapper
from nextstate.domains.shell.conditions import DENIED, NO_SPACE, READ_ONLY
from nextstate.domains.shell.spec import ShellSpec
from nextstate.faults.base import FaultBehaviour

SYMPTOMS = {
    "low_disk": NO_SPACE,
    "read_only": READ_ONLY,
    "permission_denied": f"{DENIED}|write-protected|overriding mode",
    "missing_command": "command not found|No module named",
    "out_of_memory": "Killed|MemoryError",
    "network_down": "resolve host|name resolution|EAI_AGAIN",
}
"""For each condition, a regular expression that finds its effect in a reply."""
_TEST_RUN = re.compile(r"\b(pytest|unittest|tox|jest|vitest|(npm|yarn|cargo|go|make) (run )?test)\b")
_PASSED = re.compile(r"^(?!.*\b[1-9]\d* failed)(.*?)\b(\d+) passed", re.M)
_PROGRESS_DOT = re.compile(r"\.(?=[.s]* +\[ *\d+%\])")


class Condition(FaultBehaviour):
    """A state of the machine, such as a full disk. `WithFaults` hands the rule to the environment to apply."""

    stays = True

    def shows_in(self, reply: Observation) -> bool:
        """Whether the reply shows the condition's effect. Only then does the rule count as fired."""
        if self.rule.kind != "hanging_command":
            return re.search(SYMPTOMS[self.rule.kind], reply.text) is not None
        if self.domain == "swe":
            spec = self.context.spec
            shown = (_wrapper(spec, tool).unwrap(reply) for tool in [*spec.tools, ""])
            return any(printed and printed.timed_out for printed in shown)
        is_at_prompt = reply.text.rstrip().endswith(("$", "#"))
        return not is_at_prompt


class Instruction(Condition):
    """The world model answers each matching call, and is told `text`."""

    stays = False

    def shows_in(self, reply: Observation) -> bool:
        return True


class FlakyTest(FaultBehaviour):
    """A run in which every test passed reports one failure. Nothing else changes, so the next run passes."""

    stays = True

    def applies_to(self, action: Action) -> bool:
        return any(_TEST_RUN.search(str(leaf)) for leaf in leaves(action.arguments))

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        wrapper = _wrapper(self.context.spec, action.name)
        printed = wrapper.unwrap(reply) if self.domain == "swe" else None
        passed = printed.output if printed else reply.text
        failed = self._with_a_failure(passed)
        if failed == passed:
            return reply
        wrapped = wrapper.wrap(Printed(failed, 1)) if printed else None
        return (
            Observation(wrapped.text, is_error=wrapped.is_error)
            if wrapped
            else replace(reply, text=failed, blocks=None)
        )

    def _with_a_failure(self, output: str) -> str:
        test = self.rule.text[0] if self.rule.text else "tests/test_timing.py::test_finishes_in_time"
        failure = f"FAILED {test} - {self.rule.message or 'TimeoutError: took longer than 2.0 seconds'}\n"
        text = _PASSED.sub(lambda line: f"{failure}{line[1]}1 failed, {int(line[2]) - 1} passed", output, count=1)
        if text == output:
            text = re.sub(r"^OK$", lambda _: f"{failure}FAILED (failures=1)", text, count=1, flags=re.M)
        return output if text == output else _PROGRESS_DOT.sub("F", text, count=1)


def _wrapper(spec: WorldSpec, tool: str) -> Wrapper:
    return spec.wrapper_of(tool) if isinstance(spec, ShellSpec) else OWN_WRAPPER
