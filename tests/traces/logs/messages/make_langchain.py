import hire
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict
from langchain_core.tools import StructuredTool, ToolException


def get_bike(bike_id: str) -> dict:
    """Looks up a bike."""
    try:
        return hire.get_bike(bike_id)
    except ValueError as error:
        raise ToolException(str(error)) from error


tools = {f.__name__: StructuredTool.from_function(f, handle_tool_error=True) for f in (get_bike, hire.rent_bike)}
messages = [SystemMessage(hire.SYSTEM), HumanMessage(hire.TASK)]
for calls in hire.ROUNDS:
    # With Anthropic's models, each call is both a content block and an entry of `tool_calls`.
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    said = AIMessage(blocks, tool_calls=[{"id": id, "name": name, "args": arguments} for id, name, arguments in calls])
    messages += [said, *(tools[call["name"]].invoke(call) for call in said.tool_calls)]
messages.append(AIMessage(hire.ANSWER))
hire.save("langchain-dumpd.json", dumpd(messages))
hire.save("langchain-to-dict.json", messages_to_dict(messages))
hire.save("langchain-model-dump.json", [message.model_dump(mode="json") for message in messages])
