"""The exports of observability platforms."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
