"""The histories that coding agents keep."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
