"""Usage: make_strands.py [latest]. Writes the spans of a Strands agent, in the stable or the latest conventions."""

import json
import os
import sys

import hire
from opentelemetry import trace
from strands import Agent, tool
from strands.models import Model

steps = iter(hire.STEPS)


class Scripted(Model):
    update_config = structured_output = None

    def get_config(self):
        return {}

    async def stream(self, *arguments, **options):
        calls = next(steps)
        yield {"messageStart": {"role": "assistant"}}
        for id, name, sent in calls:
            yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": id, "name": name}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(sent)}}}}
            yield {"contentBlockStop": {}}
        if not calls:
            yield {"contentBlockDelta": {"delta": {"text": "Done."}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if calls else "end_turn"}}


if sys.argv[1:]:
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental,gen_ai_tool_definitions"
provider, exporter = hire.tracer()
trace.set_tracer_provider(provider)
Agent(Scripted(), tools=[tool(hire.get_bike), tool(hire.rent_bike)], callback_handler=None)(hire.TASK)
hire.write_spans("-".join(["strands", *sys.argv[1:]]) + ".jsonl", exporter)
