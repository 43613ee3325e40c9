"""boto3 runs no tools, so this writes a Converse request and has botocore check it against the service's model."""

import botocore.session
import hire
from botocore.validate import validate_parameters


def result(id, name, arguments):
    try:
        value = getattr(hire, name)(**arguments)
    except ValueError as error:
        return {"toolUseId": id, "content": [{"text": str(error)}], "status": "error"}
    return {"toolUseId": id, "content": [{"json" if isinstance(value, dict) else "text": value}]}


messages = [{"role": "user", "content": [{"text": hire.TASK}]}]
for calls in hire.ROUNDS:
    uses = [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}} for id, name, arguments in calls]
    messages.append({"role": "assistant", "content": uses})
    messages.append({"role": "user", "content": [{"toolResult": result(*call)} for call in reversed(calls)]})
schema = {"type": "object", "properties": {"bike_id": {"type": "string"}}}
tools = [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name in ("get_bike", "rent_bike")]
request = {"modelId": "m", "system": [{"text": hire.SYSTEM}], "messages": messages, "toolConfig": {"tools": tools}}
service = botocore.session.get_session().get_service_model("bedrock-runtime")
validate_parameters(request, service.operation_model("Converse").input_shape)
hire.save("bedrock-request.json", request)
