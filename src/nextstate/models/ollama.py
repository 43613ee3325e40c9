"""Ollama's own API.

Its OpenAI-compatible route drops the oldest messages of a long prompt without a word, and cannot be told not to.
Its own chat route can, and also takes a context.
"""

import re
from dataclasses import dataclass
from typing import Self

from nextstate.core.types import Json
from nextstate.models.connection import Connection

SMALLEST_DEFAULT_CONTEXT = 4096
_KNOWN_TO_REFUSE_FROM = (0, 13)


@dataclass(frozen=True)
class Ollama:
    connection: Connection
    model: str
    version: str
    wanted_context: int | None

    @classmethod
    async def find(cls, connection: Connection, model: str, wanted_context: int | None) -> Self | None:
        """Returns None if the server is not Ollama."""
        if not connection.address.endswith("/v1"):
            return None
        match await connection.look_up(_route(connection, "version")):
            case {"version": str(version)}:
                # Other servers have a version at that address too, but no list of loaded models.
                match await connection.look_up(_route(connection, "ps")):
                    case {"models": list()}:
                        return cls(connection, model, version, wanted_context)
        return None

    @property
    def refuses_long_prompts(self) -> bool:
        """Whether this version honours `truncate: false`."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:2])) >= _KNOWN_TO_REFUSE_FROM

    async def context(self) -> int | None:
        """Returns the context that the model runs with. Ollama chooses it on loading, so this loads the model."""
        await self.connection.post(_route(self.connection, "chat"), self._body([], {}))
        names = {self.model.casefold(), f"{self.model.casefold()}:latest"}
        match await self.connection.look_up(_route(self.connection, "ps")):
            case {"models": list(loaded)}:
                for entry in loaded:
                    if str(entry.get("name")).casefold() in names:
                        return entry.get("context_length") or None
        return await self._cloud_context()

    async def _cloud_context(self) -> int | None:
        """A cloud model is never loaded here, and runs with all the context that it has."""
        match await self.connection.post(_route(self.connection, "show"), {"model": self.model}):
            case {"model_info": dict(details)} if self.model.endswith("cloud"):
                return next((value for key, value in details.items() if key.endswith(".context_length")), None)
        return None

    async def chat(self, request: dict[str, Json]) -> Json:
        """Takes the body of an OpenAI chat request, and returns the answer in OpenAI's shape."""
        names = {"max_tokens": "num_predict", "seed": "seed", "temperature": "temperature"}
        options = {own_name: request[name] for name, own_name in names.items() if name in request}
        body = self._body(request["messages"], options)
        if "response_format" in request:
            body["format"] = request["response_format"]["json_schema"]["schema"]
        answer = await self.connection.post(_route(self.connection, "chat"), body)
        message = {"content": answer["message"].get("content"), "reasoning": answer["message"].get("thinking")}
        ending = answer.get("done_reason") if answer.get("done") else "abort"
        return {
            "choices": [{"message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": answer.get("prompt_eval_count"), "completion_tokens": answer.get("eval_count")},
        }

    def _body(self, messages: Json, options: dict[str, Json]) -> dict[str, Json]:
        if self.wanted_context:
            options = options | {"num_ctx": self.wanted_context}
        return {
            "model": self.model,
            "messages": messages,
            "options": options,
            "stream": False,
            "truncate": False,
            "shift": False,
        }


def _route(connection: Connection, name: str) -> str:
    return f"{connection.address.removesuffix('/v1')}/api/{name}"
