import json

import hire
from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText


def call(id, name, arguments):
    sent = json.dumps(arguments)
    return ResponseFunctionToolCall(type="function_call", id=f"fc_{id}", call_id=id, name=name, arguments=sent)


text = ResponseOutputText(type="output_text", text=hire.ANSWER, annotations=[])
script = [[call(*parts) for parts in calls] for calls in hire.ROUNDS]
script.append([ResponseOutputMessage(type="message", id="m1", role="assistant", status="completed", content=[text])])


class Scripted(Model):
    async def get_response(self, *args, **kwargs):
        return ModelResponse(output=script.pop(0), usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


set_tracing_disabled(True)
tools = [function_tool(hire.get_bike), function_tool(hire.rent_bike)]
result = Runner.run_sync(Agent("clerk", instructions=hire.SYSTEM, model=Scripted(), tools=tools), hire.TASK)
hire.save("openai-agents-py-history.json", result.to_input_list())
hire.save("openai-agents-py-state.json", result.to_state().to_json())
