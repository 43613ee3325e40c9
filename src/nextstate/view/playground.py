"""Episodes to play by hand. Every move forks the simulator, so the user can go back to any earlier turn."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from nextstate.core.errors import InputError
from nextstate.core.faults import read_faults
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json
from nextstate.core.values import parse_or_text, too_deep
from nextstate.sim.simulator import Simulator
from nextstate.view.library import Episode

_POSITIONS_KEPT = 5000


@dataclass(frozen=True)
class PlaygroundPosition:
    simulator: Simulator
    start: str
    earlier: Sequence[int] = ()
    """The number of the position before each step."""

    @property
    def scenario(self) -> Scenario:
        return self.simulator.scenario.model_copy(update={"faults": self.simulator.rules})

    @property
    def episode(self) -> Episode:
        return {
            "task": self.scenario.task,
            "start": self.start,
            "steps": [asdict(step) for step in self.simulator.steps],
        }


class Playground:
    """Keeps the most recently used positions by number. Each move returns the number of a new position."""

    def __init__(self, simulators: Callable[[Scenario], Simulator]) -> None:
        self._simulators = simulators
        self._numbers = itertools.count(1)
        self._positions: OrderedDict[int, PlaygroundPosition] = OrderedDict()

    def __getitem__(self, number: int) -> PlaygroundPosition:
        if number not in self._positions:
            raise InputError("That episode is no longer kept. Start a new one.")
        self._positions.move_to_end(number)
        return self._positions[number]

    def _keep(self, position: PlaygroundPosition) -> int:
        number = next(self._numbers)
        self._positions[number] = position
        if len(self._positions) > _POSITIONS_KEPT:
            self._positions.popitem(last=False)
        return number

    async def start(self, scenario: Scenario, seed: int, actions: Sequence[Json] = ()) -> int:
        simulator = self._simulators(scenario)
        start = await simulator.reset(seed)
        number = self._keep(PlaygroundPosition(simulator, start.text))
        for action in actions:
            number = await self._step(number, Action(**action))
        return number

    async def act(self, number: int, name: str, arguments: str) -> int:
        parsed = parse_or_text(arguments.strip() or "{}")
        if not isinstance(parsed, dict) or too_deep(parsed):
            raise InputError('Write the arguments as one JSON object, such as {"id": 7}.')
        return await self._step(number, Action(name, parsed))

    async def _step(self, number: int, action: Action) -> int:
        position = self[number]
        simulator = position.simulator.fork()
        await simulator.step(action)
        return self._keep(PlaygroundPosition(simulator, position.start, [*position.earlier, number]))

    def switch_on(self, number: int, rule: dict[str, Json]) -> int:
        position = self[number]
        return self._keep(replace(position, simulator=position.simulator.forked_under(*read_faults([rule]))))
