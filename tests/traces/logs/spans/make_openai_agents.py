"""Writes what the OpenAI Agents SDK would export. Its own exporter is replaced, so nothing is sent."""

import json

import hire
import httpx2 as httpx
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from agents.tracing import TracingProcessor
from openai import AsyncOpenAI

steps = iter(hire.STEPS)
exported = []


class Collector(TracingProcessor):
    def keep(self, item):
        exported.append(item.export())

    def ignore(self, *arguments):
        pass

    on_trace_start = on_span_end = keep
    on_trace_end = on_span_start = shutdown = force_flush = ignore


def model(request):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in next(steps)
    ]
    message = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": "Done."}
    return httpx.Response(200, json={"id": "r", "choices": [{"index": 0, "message": message}]})


set_trace_processors([Collector()])
http = httpx.AsyncClient(transport=httpx.MockTransport(model))
client = AsyncOpenAI(api_key="none", base_url="http://127.0.0.1:9", http_client=http)
tools = [function_tool(hire.get_bike), function_tool(hire.rent_bike)]
Runner.run_sync(Agent("clerk", tools=tools, model=OpenAIChatCompletionsModel("scripted", client)), hire.TASK)
hire.write("openai-agents-python.jsonl", exported)
