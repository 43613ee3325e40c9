"""The run that every generating script plays, and the writing of its spans."""

import gzip
import json
import re
from pathlib import Path

TASK = "Rent me a bike."
# The first two calls are sent together, and the second raises.
STEPS = [
    [("c1", "get_bike", {"bike_id": "B1"}), ("c2", "get_bike", {"bike_id": "B9"})],
    [("c3", "rent_bike", {"bike_id": "B1", "hours": 2})],
    [],
]


def get_bike(bike_id: str) -> dict:
    """Look up a bike."""
    if bike_id == "B9":
        raise ValueError("no bike B9")
    return {"bike_id": bike_id, "status": "free"}


def rent_bike(bike_id: str, hours: int) -> dict:
    """Rent a bike."""
    return {"bike_id": bike_id, "status": "rented", "hours": hours}


def write(name, records):
    write_text(name, "".join(json.dumps(record, default=str) + "\n" for record in records))


def write_text(name, text):
    """Writes a log beside this file, with the frames of stack traces and the folders of paths taken out."""
    text = re.sub(r'  File \\+"[^"]*", line \d+, in [\w<>]+\\+n(    .*?\\+n(?= |\w|\\))*', "", text)
    text = re.sub(r"/(tmp|usr|home|work|opt|root)/[\w./-]*/", "", text)
    path = Path(__file__).with_name(name)
    if len(text) > 30_000:
        path.with_name(name + ".gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    else:
        path.write_text(text)


def tracer():
    """Returns a tracer provider, and the exporter that keeps its spans in memory."""
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(resource=Resource({})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def write_spans(name, exporter):
    write(name, [json.loads(span.to_json()) for span in exporter.get_finished_spans()])
