"""Rows that each hold one call."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
