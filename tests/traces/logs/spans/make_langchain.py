"""Usage: make_langchain.py openinference|traceloop|both|langsmith|langfuse|mlflow. Nothing is sent anywhere."""

import json
import sys
import tempfile

import hire
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolNode, create_react_agent


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])


def run(*callbacks):
    replies = []
    for step in hire.STEPS:
        calls = [{"id": id, "name": name, "args": arguments} for id, name, arguments in step]
        replies.append(AIMessage("" if calls else "Done.", tool_calls=calls))
    tools = ToolNode([hire.get_bike, hire.rent_bike], handle_tool_errors=True)
    agent = create_react_agent(Scripted(messages=iter(replies), disable_streaming=True), tools)
    agent.invoke({"messages": [("user", hire.TASK)]}, {"callbacks": list(callbacks)})


def opentelemetry(kind):
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    provider, exporter = hire.tracer()
    if kind != "traceloop":
        LangChainInstrumentor().instrument(tracer_provider=provider)
    if kind != "openinference":
        LangchainInstrumentor().instrument(tracer_provider=provider)
    run()
    hire.write_spans(f"langchain-{kind}.jsonl", exporter)


def langsmith():
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langsmith.client import _dumps_json
    from langsmith.schemas import Run

    def exported(tree):
        fields = {key: getattr(tree, key) for key in Run.model_fields if getattr(tree, key, None) is not None}
        return fields | {"child_runs": [exported(child) for child in tree.child_runs]}

    collector = RunCollectorCallbackHandler()
    collector._schema_format = "original+chat"
    run(collector)
    hire.write("langsmith.jsonl", [json.loads(_dumps_json(exported(collector.traced_runs[0])))])


def langfuse():
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    provider, _ = hire.tracer()
    _, exporter = hire.tracer()
    keys = {"public_key": "public", "secret_key": "none", "base_url": "http://127.0.0.1:9"}
    client = Langfuse(**keys, tracer_provider=provider, span_exporter=exporter)
    run(CallbackHandler())
    client.flush()
    hire.write_spans("langfuse-otel.jsonl", exporter)


def mlflow():
    import mlflow

    with tempfile.TemporaryDirectory() as folder:
        mlflow.set_tracking_uri(f"sqlite:///{folder}/runs.db")
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("hire", f"{folder}/artifacts"))
        mlflow.langchain.autolog()
        run()
        mlflow.flush_trace_async_logging()
        trace = mlflow.get_trace(mlflow.get_last_active_trace_id())
        hire.write("mlflow-v3.jsonl", [json.loads(trace.to_json())])
        rows = mlflow.search_traces().to_csv(index=False)
        hire.write_text("mlflow-v3-rows.csv", rows)


PLATFORMS = {"langsmith": langsmith, "langfuse": langfuse, "mlflow": mlflow}
if sys.argv[1] in PLATFORMS:
    PLATFORMS[sys.argv[1]]()
else:
    opentelemetry(sys.argv[1])
