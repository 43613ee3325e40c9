"""Other values for what a task merely dictates, such as an amount or a subject line."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable

from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json
from nextstate.core.values import compact, failed, is_number
from nextstate.sim.world import World
from nextstate.synth.references import referenced_collections
from nextstate.synth.vary.substitution import Substitution, text_for_agent, whole_words

_CALLS_KEPT = 500
_QUOTED = re.compile(r'(?<!\w)["\u201c\'`]([^"\u201c\u201d\'`\n\\]{3,80})["\u201d\'`](?!\w)')


class Values:
    """Draws new values from the arguments of recorded calls that succeeded, and from what the tasks quote."""

    def __init__(self, world: World, scenarios: Iterable[Scenario]) -> None:
        self._spec = world.bound_spec
        self.calls: defaultdict[str, list[dict[str, Json]]] = defaultdict(list)
        for run in world.recordings():
            for turn in run.turns:
                if not failed(turn.observation) and len(self.calls[turn.action.name]) < _CALLS_KEPT:
                    self.calls[turn.action.name].append(turn.action.arguments)
        self._quoted = sorted({text for scenario in scenarios for text in _QUOTED.findall(scenario.task)})

    def vary(self, scenario: Scenario, names: str, draw: random.Random) -> Scenario:
        """Returns the scenario with other values. A value in `names` identifies a record, so it is left alone."""
        if self._spec.domain != "mcp":
            return Substitution(self._other_quotes(scenario, draw)).apply(scenario)
        said = text_for_agent(scenario)
        looked_up = ""
        texts: dict[str, str] = {}
        numbers: dict[tuple[str, str, Json], Json] = {}
        for call in scenario.solution:
            if self._spec.effect_of(Action(call.name, call.arguments)) == "read":
                looked_up += compact(call.arguments)
                continue
            dictated = {
                name: value
                for name, value in call.arguments.items()
                if name not in referenced_collections(self._spec, call.name)
                and _is_dictated(value, said, names + looked_up)
            }
            # The new values all come from one recorded call, so that a name and its address still belong together.
            alike = [recorded for recorded in self.calls[call.name] if _can_replace(recorded, dictated)]
            if not alike:
                continue
            recorded = draw.choice(alike)
            for name, old in dictated.items():
                if _spelled(old) not in texts:
                    texts[_spelled(old)] = _spelled(recorded[name])
                    if is_number(old):
                        numbers[call.name, name, old] = recorded[name]

        def number(tool: str, name: str, value: Json) -> Json:
            return numbers.get((tool, name, value), value) if is_number(value) else value

        return Substitution(texts, number, frozenset(_spelled(old) for *_, old in numbers)).apply(scenario)

    def _other_quotes(self, scenario: Scenario, draw: random.Random) -> dict[str, str]:
        typed = compact([call.arguments for call in scenario.solution])
        quotes = [
            text for text in _QUOTED.findall(scenario.task) if text in typed and text not in compact(scenario.state)
        ]
        options = {
            old: [new for new in self._quoted if _form(new) == _form(old) and new not in typed] for old in quotes
        }
        return {old: draw.choice(others) for old, others in options.items() if others}


def _form(text: str) -> tuple[bool, ...]:
    return tuple(mark in text for mark in " ./")


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _can_replace(recorded: dict[str, Json], dictated: dict[str, Json]) -> bool:
    """Says whether a recorded call has a number for each dictated number, and some text for each dictated text."""
    for name, old in dictated.items():
        new = recorded.get(name)
        fits = is_number(new) if is_number(old) else isinstance(new, str) and bool(new.strip())
        if not fits:
            return False
    return True


def _is_dictated(value: Json, said: str, names: str) -> bool:
    if is_number(value):
        return len(whole_words(_spelled(value)).findall(said)) == 1
    return isinstance(value, str) and len(value) > 1 and bool(whole_words(value).search(said)) and value not in names
