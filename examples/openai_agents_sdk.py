"""An agent of the OpenAI Agents SDK, with its tools over MCP or as functions. Nothing in it knows of nextstate.

    nextstate stress my-world --command "python examples/openai_agents_sdk.py {url} {task}"
    nextstate stress my-world --agent examples/openai_agents_sdk.py:with_functions

It reads OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL. With ONE_CALL set, it makes exactly one tool call,
which is as much as a very small model manages.
"""

import asyncio
import os
import sys

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

set_tracing_disabled(True)


async def run(task, **tools):
    async with AsyncOpenAI() as client:
        model = OpenAIChatCompletionsModel(os.environ["OPENAI_MODEL"], client)
        agent = Agent("Assistant", instructions="Carry out the task with your tools.", model=model, **tools)
        if os.environ.get("ONE_CALL"):
            settings = ModelSettings(tool_choice="required", parallel_tool_calls=False, temperature=0, max_tokens=200)
            agent = agent.clone(model_settings=settings, tool_use_behavior="stop_on_first_tool")
        return str((await Runner.run(agent, task)).final_output)


async def over_mcp(url, task):
    async with MCPServerStreamableHttp({"url": url}) as server:
        return await run(task, mcp_servers=[server])


async def with_functions(task, tools):
    return await run(task, tools=[function_tool(tool, strict_mode=False) for tool in tools.values()])


if __name__ == "__main__":
    print(asyncio.run(over_mcp(*sys.argv[1:])))
