"""Messages and sessions as agent frameworks save them."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
