"""Writes a trace of MLflow 2, whose tools are traced by its decorator."""

import contextlib
import json
import tempfile

import hire
import mlflow

TOOLS = {tool.__name__: mlflow.trace(tool, span_type="TOOL") for tool in (hire.get_bike, hire.rent_bike)}


@mlflow.trace(span_type="AGENT")
def clerk(question):
    for step in hire.STEPS:
        for _, name, arguments in step:
            with contextlib.suppress(ValueError):
                TOOLS[name](**arguments)
    return "Done."


with tempfile.TemporaryDirectory() as folder:
    mlflow.set_tracking_uri(f"file://{folder}/runs")
    clerk(hire.TASK)
    hire.write("mlflow-v2.jsonl", [json.loads(mlflow.get_last_active_trace().to_json())])
    hire.write("mlflow-v2-rows.jsonl", mlflow.search_traces().drop(columns="trace").to_dict("records"))
