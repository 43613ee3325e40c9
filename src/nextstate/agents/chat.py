"""Any chat model as an agent. It acts in JSON, so it needs no tool-calling template."""

from collections.abc import Sequence

from nextstate.agents.loop import AgentFailed
from nextstate.agents.user import MESSAGE_USER, USER_LEFT
from nextstate.core.errors import ContextOverflowError, NextstateError
from nextstate.core.schemas import closed_object
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import after_thinking, compact, digest, seeded
from nextstate.models.chat import Completion, CutOff, Message, Request, Unusable
from nextstate.models.loading import WorldModel
from nextstate.traces.formats.inline import call_from, json_values

_RULES = (
    "Carry out the user's task, one action at a time. Reply with one JSON object: "
    '{"name": ..., "arguments": {...}} to act, or {"answer": "..."} when you have finished. The actions:\n'
)


class ChatAgent:
    def __init__(
        self, model: WorldModel, task: str, seed: int, prompt: str = "", said: dict[str, Completion] | None = None
    ) -> None:
        """`prompt` opens the system message. `said` caches completions, and several agents can share it."""
        self._cache = {} if said is None else said
        self._model, self._task, self._seed, self._prompt = model, task, seed, prompt
        self._answer: str | None = None
        self._history: list[Message] = []
        self.tokens = 0

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        """While there is a user, an answer goes to them, and the work goes on if they have more to say."""
        if self._answer is not None and observation.text == USER_LEFT:
            return self._answer
        try:
            move = await self._move(tools, observation)
        except Unusable as error:
            # Every episode would score nothing, and none of that would be the agent's doing.
            raise NextstateError(f"The agent's model cannot be used: {error}") from error
        except (CutOff, ContextOverflowError) as error:
            raise AgentFailed(str(error)) from error
        self._answer = move if isinstance(move, str) else None
        if isinstance(move, str) and MESSAGE_USER in tools:
            return Action(MESSAGE_USER.name, {"message": move})
        return move

    async def close(self) -> None:
        pass

    async def _move(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        chat, preset = self._model.chat, self._model.preset
        context = preset.context or await chat.context_length() or 128_000
        listed = "\n".join(f"- {tool.name}: {tool.description} {compact(tool.input_schema)}" for tool in tools)
        system: Message = {"role": "system", "content": f"{self._prompt}\n\n{_RULES}{listed}".lstrip()}
        # A character is rarely more than a token, so one observation cannot take the whole context.
        seen = observation.text[:context] or "(nothing)"
        self._history.append({"role": "user", "content": seen if self._history else f"{self._task}\n\n{seen}"})
        while (
            len(self._history) > 3
            and sum(chat.count_tokens(message["content"]) for message in (system, *self._history)) > context * 2 / 3
        ):
            del self._history[1:3]  # The oldest step goes, and the task stays.
        seed = seeded(self._seed, "agent", self.tokens).getrandbits(31)
        request = Request(
            [system, *self._history], min(preset.max_tokens, context // 4), seed, preset.temperature, _schema(tools)
        )
        key = digest(request.messages, seed)
        if key not in self._cache:
            self._cache[key] = await chat.complete(request)
        completion = self._cache[key]
        self.tokens += completion.prompt_tokens + completion.output_tokens
        self._history.append({"role": "assistant", "content": completion.text})
        move: Json = next(json_values(after_thinking(completion.text)), {})
        if action := call_from(move):
            return action
        if "answer" in move:
            return str(move["answer"])
        raise AgentFailed(f"{chat.name} wrote neither an action nor an answer.")


def _schema(tools: Sequence[Tool]) -> Json:
    calls = (
        closed_object(name={"const": tool.name}, arguments={"additionalProperties": False} | tool.input_schema)
        for tool in tools
    )
    return {"anyOf": [*calls, closed_object(answer={"type": "string"})]}
