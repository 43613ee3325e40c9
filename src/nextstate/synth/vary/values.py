"""Other values for what a task merely dictates, such as an amount or a subject line."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable

from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json
from nextstate.core.values import compact, failed, is_number
from nextstate.sim.world import World
from nextstate.synth.references import referred
from nextstate.synth.vary.substitution import Substitution, said_in, whole

_CALLS_KEPT = 500
_QUOTED = re.compile(r'(?<!\w)["\u201c\'`]([^"\u201c\u201d\'`\n\\]{3,80})["\u201d\'`](?!\w)')


class Values:
    """What the recordings' successful writes were given, and what the tasks quote."""

    def __init__(self, world: World, scenarios: Iterable[Scenario]) -> None:
        self._spec, self.calls = world.bound_spec, defaultdict[str, list[dict[str, Json]]](list)
        for turn in (turn for run in world.recordings() for turn in run.turns):
            if not failed(turn.observation) and len(own := self.calls[turn.action.name]) < _CALLS_KEPT:
                own.append(turn.action.arguments)
        self._quoted = sorted({text for scenario in scenarios for text in _QUOTED.findall(scenario.task)})

    def vary(self, scenario: Scenario, names: str, draw: random.Random) -> Scenario:
        """`names` holds the texts that identify records, which a task does not dictate but refer to."""
        if self._spec.domain != "mcp":
            return Substitution(self._other_quotes(scenario, draw)).apply(scenario)
        said, looked_up = said_in(scenario), ""
        texts, numbers = dict[str, str](), dict[tuple[str, str, Json], Json]()
        for call in scenario.solution:
            if self._spec.effect_of(Action(call.name, call.arguments)) == "read":
                looked_up += compact(call.arguments)
                continue
            dictated = {
                name: value
                for name, value in call.arguments.items()
                if name not in referred(self._spec, call.name) and _is_dictated(value, said, names + looked_up)
            }
            # All from one recorded call, so that a name and its address still belong together.
            alike = [one for one in self.calls[call.name] if all(_is_like(one.get(n), v) for n, v in dictated.items())]
            other = draw.choice(alike) if alike else {}
            for name in (name for name in dictated if name in other and _spelled(dictated[name]) not in texts):
                texts[_spelled(dictated[name])] = _spelled(other[name])
                if is_number(other[name]):
                    numbers[call.name, name, dictated[name]] = other[name]

        def number(tool: str, name: str, value: Json) -> Json:
            return numbers.get((tool, name, value), value) if is_number(value) else value

        return Substitution(texts, number, frozenset(_spelled(old) for *_, old in numbers)).apply(scenario)

    def _other_quotes(self, scenario: Scenario, draw: random.Random) -> dict[str, str]:
        typed = compact([call.arguments for call in scenario.solution])
        own = [text for text in _QUOTED.findall(scenario.task) if text in typed and text not in compact(scenario.state)]
        options = {old: [new for new in self._quoted if _form(new) == _form(old) and new not in typed] for old in own}
        return {old: draw.choice(others) for old, others in options.items() if others}


def _form(text: str) -> tuple[bool, ...]:
    return tuple(mark in text for mark in " ./")


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _is_like(one: Json, other: Json) -> bool:
    return is_number(one) if is_number(other) else isinstance(one, str) and bool(one.strip())


def _is_dictated(value: Json, said: str, names: str) -> bool:
    if is_number(value):
        return len(whole(_spelled(value)).findall(said)) == 1
    return isinstance(value, str) and len(value) > 1 and bool(whole(value).search(said)) and value not in names
