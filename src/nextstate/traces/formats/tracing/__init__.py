"""Reads traces of spans, from OpenTelemetry and from observability platforms.

Each format converts its records to `span.Span`, with the attribute names of the GenAI or OpenInference conventions.
`runs.trace_format` sorts them into runs, and `trace.read_trace` reads one. To support another instrumentation, add its
attribute names to the tables in `tool_spans` and `model_spans`.
"""
