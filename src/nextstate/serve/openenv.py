"""OpenEnv's WebSocket protocol. Each connection holds one episode at a time."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from starlette.websockets import WebSocket, WebSocketDisconnect

from nextstate.agents.session import Session, read_move
from nextstate.core.errors import InputError, NextstateError, NotResetError, SimulatorError, suggest
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Observation
from nextstate.core.values import parse_or_text, too_deep
from nextstate.faults.wrapper import WithFaults
from nextstate.serve.episodes import Episodes, Overloaded

_CODES = {Overloaded: "CAPACITY_REACHED", SimulatorError: "EXECUTION_ERROR", InputError: "VALIDATION_ERROR"}


@dataclass(frozen=True)
class ScenarioChoice:
    """The scenarios that a client can choose from, by name or by seed, and what makes their environments."""

    environments: Callable[[Scenario], WithFaults]
    scenarios: Mapping[str, Scenario]

    def name_for(self, seed: int) -> str:
        return [*self.scenarios][seed % len(self.scenarios)]

    def environment_for(self, seed: int) -> WithFaults:
        return self.environments(self.scenarios[self.name_for(seed)])


class _Connection:
    def __init__(self, choice: ScenarioChoice, seed: int) -> None:
        self._choice, self._next_seed = choice, seed
        self.session: Session | None = None
        self._state: dict[str, Json] = {"episode_id": None, "step_count": 0}

    async def answer(self, message: Json) -> dict[str, Json]:
        match message:
            case {"type": "reset", "data": dict(data)}:
                return await self._reset(data)
            case {"type": "reset"}:
                return await self._reset({})
            case {"type": "step", "data": move} if not too_deep(move):
                if self.session is None:
                    raise NotResetError
                seen = await self.session.step(read_move(move))
                self._state["step_count"] += 1
                return self._observation(seen, self.session, {})
            case {"type": "state"}:
                return {"type": "state", "data": self._state}
        raise InputError('Expected {"type": "reset", "step", "state" or "close", "data": {...}}.')

    async def _reset(self, data: dict[str, Json]) -> dict[str, Json]:
        seed = self._next_seed if data.get("seed") is None else data["seed"]
        if type(seed) is not int:
            raise InputError("`seed` must be a whole number.")
        name = str(data.get("scenario") or self._choice.name_for(seed))
        if name not in self._choice.scenarios:
            raise InputError(f'There is no scenario named "{name}". {suggest(name, self._choice.scenarios)}')
        if self.session:
            await self.session.close()
        scenario = self._choice.scenarios[name]
        self._next_seed = seed + 1
        self.session = Session(self._choice.environments(scenario), scenario)
        self._state = {"episode_id": data.get("episode_id"), "step_count": 0, "scenario": name, "seed": seed}
        start = await self.session.reset(seed)
        return self._observation(start, self.session, {"tools": [*map(asdict, self.session.tools)]})

    def _observation(self, seen: Observation, session: Session, more: dict[str, Json]) -> dict[str, Json]:
        observation = {"text": seen.text, "is_error": seen.is_error, "source": seen.source, **more}
        return {
            "type": "observation",
            "data": {"observation": observation, "reward": session.reward, "done": seen.done},
        }


def _error(error: NextstateError) -> dict[str, Json]:
    code = next((code for error_type, code in _CODES.items() if isinstance(error, error_type)), "SESSION_ERROR")
    return {"type": "error", "data": {"message": str(error), "code": code}}


async def serve_websocket(socket: WebSocket, choice: ScenarioChoice, episodes: Episodes) -> None:
    await socket.accept()
    connection = _Connection(choice, episodes.seed)
    with contextlib.suppress(WebSocketDisconnect, TimeoutError):
        try:
            with episodes.reserve():
                await _answer_until_closed(socket, connection, episodes.idle)
        except Overloaded as error:
            await socket.send_json(_error(error))
        finally:
            if connection.session:
                await connection.session.close()


async def _answer_until_closed(socket: WebSocket, connection: _Connection, idle_seconds: float | None) -> None:
    while True:
        event = await asyncio.wait_for(socket.receive(), idle_seconds)
        if event.get("text") is None:
            return
        message = parse_or_text(event["text"])
        if isinstance(message, dict) and message.get("type") == "close":
            await socket.close()
            return
        try:
            await socket.send_json(await connection.answer(message))
        except NextstateError as error:
            await socket.send_json(_error(error))
