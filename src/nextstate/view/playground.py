"""Episodes to play by hand. Every move makes a fork, so any earlier turn can be gone back to."""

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

_MOMENTS_KEPT = 5000


@dataclass(frozen=True)
class PlaygroundPosition:
    simulator: Simulator
    start: str
    earlier: Sequence[int] = ()
    """The moment before each step."""

    @property
    def scenario(self) -> Scenario:
        return self.simulator.scenario.model_copy(update={"faults": self.simulator.rules})

    @property
    def episode(self) -> Episode:
        return {"task": self.scenario.task, "start": self.start, "steps": [*map(asdict, self.simulator.steps)]}


class Playground:
    def __init__(self, simulators: Callable[[Scenario], Simulator]) -> None:
        self._simulators, self._numbers = simulators, itertools.count(1)
        self._moments = OrderedDict[int, PlaygroundPosition]()

    def __getitem__(self, number: int) -> PlaygroundPosition:
        if number not in self._moments:
            raise InputError("That episode is no longer kept. Start a new one.")
        self._moments.move_to_end(number)
        return self._moments[number]

    def _keep(self, moment: PlaygroundPosition) -> int:
        self._moments[number := next(self._numbers)] = moment
        if len(self._moments) > _MOMENTS_KEPT:
            self._moments.popitem(last=False)
        return number

    async def start(self, scenario: Scenario, seed: int, actions: Sequence[Json] = ()) -> int:
        simulator = self._simulators(scenario)
        number = self._keep(PlaygroundPosition(simulator, (await simulator.reset(seed)).text))
        for action in actions:
            number = await self._step(number, Action(**action))
        return number

    async def act(self, number: int, name: str, arguments: str) -> int:
        if not isinstance(given := parse_or_text(arguments.strip() or "{}"), dict) or too_deep(given):
            raise InputError('Write the arguments as one JSON object, such as {"id": 7}.')
        return await self._step(number, Action(name, given))

    async def _step(self, number: int, action: Action) -> int:
        moment = self[number]
        await (simulator := moment.simulator.fork()).step(action)
        return self._keep(PlaygroundPosition(simulator, moment.start, [*moment.earlier, number]))

    def switch_on(self, number: int, rule: dict[str, Json]) -> int:
        moment = self[number]
        return self._keep(replace(moment, simulator=moment.simulator.forked_under(*read_faults([rule]))))
