"""Runs an ADK agent, and then the Gemini SDK's own function calling, against the same script."""

import asyncio
import json

import hire
import httpx
from google import genai
from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


def script():
    for calls in hire.ROUNDS:
        parts = [types.Part.from_function_call(name=name, args=arguments) for _, name, arguments in calls]
        yield types.Content(role="model", parts=parts)
    yield types.Content(role="model", parts=[types.Part(text=hire.ANSWER)])


async def run_adk():
    replies = script()

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(content=next(replies))

    agent = Agent(
        name="clerk",
        model=Scripted(model="scripted"),
        tools=[hire.get_bike, hire.rent_bike],
        on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
    )
    runner = InMemoryRunner(agent, app_name="hire")
    session = await runner.session_service.create_session(app_name="hire", user_id="ann")
    message = types.Content(role="user", parts=[types.Part(text=hire.TASK)])
    async for _ in runner.run_async(user_id="ann", session_id=session.id, new_message=message):
        pass
    session = await runner.session_service.get_session(app_name="hire", user_id="ann", session_id=session.id)
    hire.save("adk-session.json", session.model_dump(mode="json"))
    hire.save("adk-session-camel.json", session.model_dump(mode="json", by_alias=True, exclude_none=True))


def run_gemini():
    replies = script()
    requests = []

    def respond(request):
        requests.append(json.loads(request.content))
        content = next(replies).model_dump(mode="json", by_alias=True, exclude_none=True)
        return httpx.Response(200, json={"candidates": [{"content": content, "finishReason": "STOP"}]})

    options = types.HttpOptions(httpx_client=httpx.Client(transport=httpx.MockTransport(respond)))
    client = genai.Client(api_key="none", http_options=options)
    config = types.GenerateContentConfig(system_instruction=hire.SYSTEM, tools=[hire.get_bike, hire.rent_bike])
    chat = client.chats.create(model="scripted", config=config)
    chat.send_message(hire.TASK)
    hire.save("gemini-history.json", [content.model_dump(mode="json") for content in chat.get_history()])
    hire.save("gemini-request.json", requests[-1])


asyncio.run(run_adk())
run_gemini()
