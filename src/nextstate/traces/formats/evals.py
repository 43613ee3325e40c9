"""The logs of evaluation harnesses."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
