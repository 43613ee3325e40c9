"""Usage: make_pydantic_ai.py VERSION, where VERSION is that of Pydantic AI's instrumentation."""

import sys

import hire
from pydantic_ai import Agent, InstrumentationSettings, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

steps = iter(hire.STEPS)


def model(messages, info):
    calls = [ToolCallPart(name, arguments, id) for id, name, arguments in next(steps)]
    return ModelResponse(calls or [TextPart("Done.")])


def get_bike(bike_id: str) -> dict:
    """Look up a bike."""
    try:
        return hire.get_bike(bike_id)
    except ValueError as error:
        raise ModelRetry(str(error)) from None


provider, exporter = hire.tracer()
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, version=int(sys.argv[1])))
Agent(FunctionModel(model), tools=[get_bike, hire.rent_bike]).run_sync(hire.TASK)
hire.write_spans(f"pydantic-ai-v{sys.argv[1]}.jsonl", exporter)
