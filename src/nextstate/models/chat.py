"""The chat-model protocol."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypedDict

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    max_tokens: int
    seed: int | None = 0
    temperature: float | None = None
    """Left to the server when None, because reasoning models refuse any other value."""
    schema: Json = None
    """A JSON Schema that decoding is constrained to, where the model can."""
    episode: str = ""
    """Requests that share it go to the same server."""


@dataclass(frozen=True)
class Completion:
    """A finished answer. One that was cut off is raised in a `CutOff` instead."""

    text: str
    reasoning: str = ""
    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    """Where the server counts them. Some count the thinking and do not show it."""
    violation: str | None = None
    """How the answer breaks the request's schema, which not every server enforces."""


class CutOff(ModelError):
    def __init__(self, message: str, partial: Completion) -> None:
        super().__init__(message)
        self.partial = partial


class RateLimited(ModelError):
    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long the server asked us to wait."""


class RequestTooLarge(ContextOverflowError):
    """The request is over a limit of the account or the server, though the model may have room for it."""


class Unusable(ModelError):
    """No other request would fare better: the server is down, or the key or the model's name is wrong."""


class ChatModel(Protocol):
    @property
    def name(self) -> str: ...

    async def context_length(self) -> int | None:
        """How many tokens of prompt and answer fit, if that can be known."""

    def count_tokens(self, text: str) -> int:
        """Exact where the tokenizer is at hand, and otherwise a generous estimate."""

    async def complete(self, request: Request) -> Completion: ...
