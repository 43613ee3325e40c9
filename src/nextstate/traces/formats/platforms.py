"""The exports of observability platforms."""

from nextstate.traces.formats.tracing import langfuse, langsmith, mlflow, openai_agents

FORMATS = [langfuse.FORMAT, langsmith.FORMAT, mlflow.FORMAT, openai_agents.FORMAT]
