"""Episodes to play by hand. Every move forks the simulator, so the user can go back to any earlier turn."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.faults import Fault, read_faults
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import parse_or_text, too_deep
from nextstate.faults.wrapper import WithFaults
from nextstate.models.loading import WorldModel
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.sim.world import World
from nextstate.view.steps import Episode, true_turn

_POSITIONS_KEPT = 5000
_BLANKS: dict[str, Json] = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class _PredictorWithHistory(Predictor):
    """Commits a stored reply in place of predicting one, while the turns before a fork are gone through."""

    stored_replies: list[Observation]
    """It holds the reply for the next step, or nothing. Forks share the list."""

    async def step(self, action: Action) -> Observation:
        if not self.stored_replies:
            return await super().step(action)
        reply = self.stored_replies.pop()
        self.commit(Prediction(action, reply))
        return reply


@dataclass(frozen=True)
class PlaygroundPosition:
    environment: WithFaults
    scenario: Scenario
    start: str
    steps: Sequence[Json] = ()
    earlier: Sequence[int] = ()
    """The number of the position before each step."""
    switched_off: frozenset[int] = frozenset()
    next_call: Json = None
    """The call that the stored episode made next, if this position is a fork of one."""

    @property
    def episode(self) -> Episode:
        return {"task": self.scenario.task, "start": self.start, "steps": list(self.steps)}

    @property
    def faults(self) -> list[tuple[Fault, str]]:
        """Each rule with its status: on, spent or off."""
        statuses = dict.fromkeys(self.environment.spent, "spent") | dict.fromkeys(self.switched_off, "off")
        return [(rule, statuses.get(index, "on")) for index, rule in enumerate(self.environment.rules)]

    def arguments_for(self, tool: Tool) -> dict[str, Json]:
        """Returns the arguments of the tool's last call, or else blanks for those that it requires."""
        for step in reversed(self.steps):
            if step["action"]["name"] == tool.name:
                return dict(step["action"]["arguments"])
        blanks = {}
        for name in tool.input_schema.get("required", ()):
            schema = tool.input_schema.get("properties", {}).get(name)
            blanks[name] = _BLANKS.get(str(schema.get("type")), "") if isinstance(schema, dict) else ""
        return blanks


class Playground:
    """Keeps the most recently used positions by number. Each move returns the number of a new position."""

    def __init__(self, world: World, model: WorldModel | None, plain: bool = False, python: Path | None = None) -> None:
        if plain and model is None:
            raise InputError("With --plain the model writes every observation, so it cannot go with --model none.")
        self.world = world
        self._model = model
        self._plain = plain
        self._python = python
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

    async def start(self, scenario: Scenario, seed: int) -> int:
        return await self.fork(scenario, {"seed": seed, "start": "", "steps": []}, 0)

    async def fork(self, scenario: Scenario, episode: Episode, turns: int) -> int:
        """Starts after the first turns of a stored episode. Their replies are committed, and not simulated again."""
        if "id" in episode:
            # A real episode has no seed that would lead to its first screen, or to its own recording.
            first_screen = {"start": episode["start"]} if episode["start"] and self.world.spec.domain != "mcp" else {}
            scenario = scenario.model_copy(update={"state": scenario.state | first_screen, "recording": episode["id"]})
        predictor = _PredictorWithHistory(self.world, scenario, self._model, self._plain, self._python)
        predictor.stored_replies = []
        environment = WithFaults(predictor, scenario.faults, like=self.world)
        start = (await environment.reset(episode.get("seed", 0))).text
        position = PlaygroundPosition(environment, scenario, start)
        for step in episode["steps"][:turns]:
            truth = true_turn(step)
            # The call still goes through the faults, so that they count it and keep what they need, such as pages.
            predictor.stored_replies[:] = [truth.observation] if truth else []
            shown = {"action": step["action"], "observation": step["real"]} if "real" in step else step
            position = await self._after(position, self._keep(position), Action(**step["action"]), shown)
        predictor.stored_replies.clear()
        next_call = next((step["action"] for step in episode["steps"][turns:]), None)
        return self._keep(replace(position, next_call=next_call))

    async def act(self, number: int, name: str, arguments: str) -> int:
        parsed = parse_or_text(arguments.strip() or "{}")
        if not isinstance(parsed, dict) or too_deep(parsed):
            raise InputError('Write the arguments as one JSON object, such as {"id": 7}.')
        return self._keep(await self._after(self[number], number, Action(name, parsed)))

    async def _after(
        self, position: PlaygroundPosition, number: int, action: Action, stored_step: Json = None
    ) -> PlaygroundPosition:
        environment = position.environment.fork()
        await environment.step(action)
        steps = [*position.steps, stored_step or asdict(environment.steps[-1])]
        earlier = [*position.earlier, number]
        return replace(position, environment=environment, steps=steps, earlier=earlier, next_call=None)

    def back(self, number: int, turns: int) -> int:
        """Goes back to just after the first `turns` turns."""
        position = self[number]
        if not 0 <= turns < len(position.steps):
            raise InputError(f"There is no turn {turns + 1}.")
        return self._keep(replace(self[position.earlier[turns]], next_call=position.steps[turns]["action"]))

    def switch_on(self, number: int, rule: dict[str, Json]) -> int:
        position = self[number]
        environment = position.environment.forked_under(*read_faults([rule]))
        scenario = position.scenario.model_copy(update={"faults": environment.rules})
        return self._keep(replace(position, environment=environment, scenario=scenario))

    def switch_off(self, number: int, index: int) -> int:
        position = self[number]
        if not 0 <= index < len(position.environment.rules):
            raise InputError(f"There is no fault {index + 1}.")
        environment = position.environment.forked_without(index)
        return self._keep(replace(position, environment=environment, switched_off=position.switched_off | {index}))
