"""One change of values, made alike in a scenario's task, user, solution and checks."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from nextstate.agents.reference import is_reply_reference
from nextstate.core.patterns import CallPattern
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json

Pattern = TypeVar("Pattern", bound=CallPattern)


def whole_words(*texts: str) -> re.Pattern[str]:
    """Returns a pattern for these texts where they are not part of a longer word or number, the longest first."""
    options = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?<!\d[.,])(?:{options})(?![^\W_]|[.,]\d)")


def text_for_agent(scenario: Scenario) -> str:
    """Returns all that the agent can be told: the task, and what its user may say."""
    lines = [scenario.task]
    if user := scenario.user:
        lines += [*user.script, user.goal, *user.facts]
    return "\n".join(lines)


@dataclass(frozen=True)
class Substitution:
    texts: Mapping[str, str]
    argument: Callable[[str, str, Json], Json] = lambda tool, name, value: value
    """Changes an argument by its tool and name. It is for values, such as small numbers, that text cannot identify."""
    in_words_only: frozenset[str] = frozenset()
    """The keys of `texts` that spell such values. They are replaced in prose but not in data."""

    @functools.cached_property
    def _in_words(self) -> re.Pattern[str]:
        return whole_words(*self.texts)

    @functools.cached_property
    def _in_data(self) -> re.Pattern[str]:
        return whole_words(*self.texts.keys() - self.in_words_only)

    def words(self, text: str) -> str:
        return self._in_words.sub(lambda found: self.texts[found[0]], text)

    def data(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._in_data.sub(lambda found: self.texts[found[0]], value)
        if isinstance(value, dict) and not is_reply_reference(value):
            return {name: self.data(part) for name, part in value.items()}
        return [*map(self.data, value)] if isinstance(value, list) else value

    def _arguments(self, tool: str, arguments: Mapping[str, Json]) -> dict[str, Json]:
        return {name: self.argument(tool, name, self.data(value)) for name, value in arguments.items()}

    def _pattern(self, pattern: Pattern) -> Pattern:
        return pattern.model_copy(update={"arguments": self._arguments(pattern.tool[0], pattern.arguments)})

    def apply(self, scenario: Scenario) -> Scenario:
        user, verify = scenario.user, scenario.verify
        changes: dict[str, Json] = {
            "task": self.words(scenario.task),
            "instruction": self.words(scenario.instruction),
            "solution": [
                call.model_copy(update={"arguments": self._arguments(call.name, call.arguments)})
                for call in scenario.solution
            ],
            "faults": [*map(self._pattern, scenario.faults)],
        }
        if user:
            lines = {name: [*map(self.words, getattr(user, name))] for name in ("script", "facts")}
            changes["user"] = user.model_copy(update=lines | {"goal": self.words(user.goal)})
        if verify:
            calls = {name: [*map(self._pattern, getattr(verify, name))] for name in ("required", "forbidden")}
            table = verify.table.model_copy(update={"rows": self.data(verify.table.rows)}) if verify.table else None
            changes["verify"] = verify.model_copy(update={**calls, "state": self.data(verify.state), "table": table})
        return scenario.model_copy(update=changes)
