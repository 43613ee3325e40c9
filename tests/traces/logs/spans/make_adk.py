"""Usage: make_adk.py v1|v2|no-content. Writes the spans of a Google ADK agent, in either of its telemetry schemas."""

import asyncio
import os
import sys

import hire
from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, FunctionCall, Part
from opentelemetry import trace

SETTINGS = {
    "v1": {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"},
    "v2": {
        "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    },
    "no-content": {},
}
steps = iter(hire.STEPS)


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        calls = [Part(function_call=FunctionCall(id=id, name=name, args=args)) for id, name, args in next(steps)]
        yield LlmResponse(content=Content(role="model", parts=calls or [Part(text="Done.")]))


def on_error(tool, args, tool_context, error):
    return {"error": str(error)}


os.environ.update(SETTINGS[sys.argv[1]])
provider, exporter = hire.tracer()
trace.set_tracer_provider(provider)
tools = [hire.get_bike, hire.rent_bike]
agent = Agent(name="clerk", model=Scripted(model="scripted"), tools=tools, on_tool_error_callback=on_error)
asyncio.run(InMemoryRunner(agent).run_debug(hire.TASK, quiet=True))
hire.write_spans(f"adk-{sys.argv[1]}.jsonl", exporter)
