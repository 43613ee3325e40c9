"""Reads a server's error, whatever its shape, and says what kind of error it is."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.types import Json
from nextstate.core.values import compact
from nextstate.models.chat import RateLimited, RequestTooLarge, Unusable

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens allowed",
    re.I,
)
_TOO_LARGE = re.compile(r"request too large", re.I)
_LIMIT_AND_REQUESTED = re.compile(r"Limit (\d+), Requested (\d+)")
_LONGEST_ANSWER = re.compile(r"at most (\d+) completion tokens|> (\d+), which is the maximum allowed number of output")
_ABOUT_THE_SCHEMA = re.compile(r"schema|response_format|grammar", re.I)
_BAD_KEY = re.compile(r"API key not valid|pass a valid API key", re.I)
_SECONDS = re.compile(r"\d+(\.\d+)?")
_BAD_GATEWAY = 502


@dataclass
class Refusal(Exception):
    """An error that a server sent."""

    status: int
    message: str
    code: str = ""
    """The server's own code and type for the error."""
    parameter: str = ""
    wait: float | None = None
    """How many seconds the server asked us to wait."""

    @property
    def is_bad_request(self) -> bool:
        return self.status in (400, 413, 422)

    @property
    def is_overflow(self) -> bool:
        return self.is_bad_request and _OVERFLOW.search(f"{self.code} {self.message}") is not None

    @property
    def is_too_large(self) -> bool:
        """Whether this one request is over a size limit, such as a whole minute's tokens. Waiting cannot help."""
        return self.status == 413 or (self.status == 429 and _TOO_LARGE.search(self.message) is not None)

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429 and not self.is_too_large and "insufficient_quota" not in self.code

    @property
    def is_transient(self) -> bool:
        return self.is_rate_limit or self.status in (408, 409) or (self.status >= 500 and self.status != 501)

    @property
    def is_about_the_schema(self) -> bool:
        return self.is_bad_request and _ABOUT_THE_SCHEMA.search(f"{self.parameter} {self.message}") is not None

    @property
    def longest_answer(self) -> int | None:
        """The most tokens that the model can write, if the error is that more were asked for."""
        found = _LONGEST_ANSWER.search(self.message)
        return int(found[1] or found[2]) if found else None

    @property
    def excess_tokens(self) -> int | None:
        """By how much a request that is too large is over the limit, if the error says."""
        found = _LIMIT_AND_REQUESTED.search(self.message)
        return int(found[2]) - int(found[1]) if found and self.is_too_large else None

    def names(self, option: str) -> bool:
        """Whether the server refuses this option of the request."""
        if not self.is_bad_request or self.is_overflow or self.longest_answer:
            return False
        if self.parameter == option or f'Unknown name "{option}":' in self.message:
            return True
        # An error about a schema may quote a field that has an option's name.
        return not self.is_about_the_schema and re.search(rf"\b{option}\b", self.message) is not None

    def as_error(self, address: str, model_name: str) -> ModelError:
        message = f"{address} answered {self.status}: {self.message[:400]}"
        if self.is_overflow:
            return ContextOverflowError(message)
        if self.is_too_large:
            return RequestTooLarge(f"{message} Lower --max-tokens or --context, or raise the account's limit.")
        if self.is_rate_limit:
            return RateLimited(message, self.wait)
        advice = {
            401: "Set NEXTSTATE_API_KEY to a key that it accepts. OPENAI_API_KEY goes only to OpenAI.",
            402: "The account has no credit left.",
            403: "The key may not use this model.",
            404: f'Check that it serves "{model_name}" and that --base-url is whole. Most end in /v1.',
            429: "The account has no quota left.",
        }
        status = 401 if _BAD_KEY.search(self.message) else self.status  # Gemini answers a wrong key with 400.
        return Unusable(f"{message} {advice[status]}") if status in advice else ModelError(message)


def refusal_in(status: int, body: Json, headers: Mapping[str, str]) -> Refusal | None:
    """Returns the error in a response, or None if it has none."""
    if isinstance(body, list) and body:
        body = body[0]  # Gemini wraps its error in a list.
    error = _error_in(body)
    if status < 400 and not error:
        return None
    error = error or body
    if not isinstance(error, dict):
        error = {"message": error}
    if status < 400:
        # OpenRouter has sent 200 by the time that the model's provider fails, so the status is in the error.
        code = str(error.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else _BAD_GATEWAY
    return Refusal(
        status,
        _message_of(error),
        code=f"{error.get('code')} {error.get('type')}",
        parameter=str(error.get("param") or ""),
        wait=_wait_in(headers),
    )


def _error_in(body: Json) -> Json:
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
    return None


def _message_of(error: dict[str, Json]) -> str:
    parts = [error.get("message") or error.get("detail") or error]
    match error:
        case {"metadata": {"raw": providers_error}}:
            parts.append(providers_error)
    return " ".join(part if isinstance(part, str) else compact(part) for part in parts)


def _wait_in(headers: Mapping[str, str]) -> float | None:
    milliseconds = headers.get("retry-after-ms", "")
    if _SECONDS.fullmatch(milliseconds):
        return float(milliseconds) / 1000
    after = headers.get("retry-after", "")
    if _SECONDS.fullmatch(after):
        return float(after)
    try:
        return max(parsedate_to_datetime(after).timestamp() - time.time(), 0)
    except ValueError:
        return None
