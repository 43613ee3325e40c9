"""Usage: python make_pydantic_ai.py NAME. It is run with two versions, which record a failure differently."""

import json
import sys

import hire
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

script = [[ToolCallPart(name, arguments, id) for id, name, arguments in calls] for calls in hire.ROUNDS]
script.append([TextPart(hire.ANSWER)])


def get_bike(bike_id: str) -> dict:
    try:
        return hire.get_bike(bike_id)
    except ValueError as error:
        raise ModelRetry(str(error)) from error


def respond(messages, info):
    return ModelResponse(script.pop(0))


agent = Agent(FunctionModel(respond), system_prompt=hire.SYSTEM, tools=[get_bike, hire.rent_bike])
hire.save(sys.argv[1], json.loads(agent.run_sync(hire.TASK).all_messages_json()))
