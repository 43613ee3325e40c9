"""The span that every tracing format is converted to."""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of

SpanKind = Literal["tool", "model", "agent", "other"]

KIND = "openinference.span.kind"
INPUT = "input.value"
OUTPUT = "output.value"
INPUT_KEYS = (INPUT, "traceloop.entity.input", "langfuse.observation.input", "mlflow.spanInputs", "input")
OUTPUT_KEYS = (OUTPUT, "traceloop.entity.output", "langfuse.observation.output", "mlflow.spanOutputs", "output")
KIND_KEYS = (
    KIND,
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "langfuse.observation.type",
    "langsmith.span.kind",
    "mlflow.spanType",
    "ai.operationId",
    "mcp.method.name",
)
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("tool", "execute_tool", "ai.toolcall", "tools/call"), "tool"),
    **dict.fromkeys(("llm", "chat", "chat_model", "generation", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("agent", "invoke_agent", "workflow"), "agent"),
}


class Event(NamedTuple):
    name: str
    attributes: dict[str, Json]


@dataclass(eq=False)
class Span:
    id: str
    parent_id: str
    name: str
    start: int
    """In a unit that is the same throughout a trace. It is 0 if the log does not say."""
    end: int
    attributes: dict[str, Json]
    events: list[Event] = field(default_factory=list)
    failed: bool = False
    status_message: str = ""
    kind: SpanKind | None = field(init=False)

    def __post_init__(self) -> None:
        stated = [str(self.attributes[key]).lower() for key in KIND_KEYS if key in self.attributes]
        kinds = [_KINDS.get(word, "other") for word in stated]
        self.kind = "tool" if "tool" in kinds else min(kinds, key=lambda kind: kind == "other", default=None)

    def get(self, *keys: str) -> Json:
        return first_of(self.attributes, *keys)

    def event(self, name: str) -> dict[str, Json]:
        """Returns the attributes of the last event of this name, or {}."""
        return next((event.attributes for event in reversed(self.events) if event.name == name), {})


def ancestors(span: Span, spans: dict[str, Span]) -> Iterator[Span]:
    """Yields the parent of a span, then its parent, and so on. It ends even if the log's links form a circle."""
    seen = {span.id}
    while span.parent_id in spans and span.parent_id not in seen:
        span = spans[span.parent_id]
        seen.add(span.id)
        yield span


def time_of(value: Json) -> int:
    """Returns a number as it is, and a date or a pair of seconds and nanoseconds in nanoseconds. Anything else is 0."""
    if isinstance(value, list) and len(value) == 2:
        return int(value[0]) * 10**9 + int(value[1])
    text = str(value)
    if text.isdecimal():
        return int(text)
    with contextlib.suppress(ValueError, OverflowError):
        return int(float(text) * 10**6)
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6) * 1000
    return 0


def container_in(cell: Json) -> Json:
    """Parses a list or an object that a table holds as text: in JSON or, from pandas, as Python prints it."""
    value = decoded(cell)
    if isinstance(value, str) and value.startswith(("{'", "[{'")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    return value


def unquoted(value: Json) -> Json:
    """Decodes a string that was written as JSON. Other JSON stays text, so that a reply keeps its spacing."""
    return decoded(value) if isinstance(value, str) and value.startswith('"') else value


def present(attributes: dict[str, Json]) -> dict[str, Json]:
    """Leaves out nulls and a table's empty cells."""
    return {key: value for key, value in attributes.items() if value is not None and value != ""}
