"""A fault rule: what goes wrong, and when. `nextstate.faults` holds the kinds and fires them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.files import LocatedError, Settings, YamlFile
from nextstate.core.patterns import CallPattern, Texts, one_or_many
from nextstate.core.types import Effect, Json

FAULTS_FORMAT = 1
TIMING = {"when", "on_call", "from_call", "probability", "times"}
"""The keys that choose among the matching calls."""


class Fault(CallPattern):
    """One rule of a faults file. It has a kind, a pattern for the calls that it hits, and their timing."""

    kind: str
    name: str = ""
    """The rule's name in reports. `stress` tries rules of the same name together."""

    effect: Literal["read", "write"] | None = None
    when: str | None = None
    """An expression over the state, which must be true for the fault to start."""
    on_call: Annotated[list[pydantic.PositiveInt], one_or_many] = []
    """The numbers of the matching calls on which it starts, counting from 1."""
    from_call: pydantic.PositiveInt = 1
    probability: Annotated[float, pydantic.Field(ge=0, le=1)] = 1
    times: pydantic.PositiveInt | None = None
    """The most times that it starts in an episode."""
    lasts: pydantic.PositiveInt | None = None
    """How many matching calls it goes on for, once started."""
    until: Texts = []
    """Once started, it goes on until one of these tools succeeds."""
    sweep: bool = False
    """`stress` tries it at each matching call in turn."""

    # These are the options of the kinds. Each kind takes only a few of them.
    message: str | None = None
    text: Texts = []
    replace: dict[str, str] = {}
    size: pydantic.PositiveInt | None = None
    seconds: Annotated[float, pydantic.Field(ge=0, le=3600)] | None = None
    path: str | None = None
    free: pydantic.ByteSize | None = None
    command: Texts = []

    @pydantic.model_validator(mode="after")
    def _a_sweep_has_no_timing(self) -> Self:
        timing = list(self.model_dump(include=TIMING, exclude_defaults=True))
        if self.sweep and timing:
            key = timing[0]
            raise LocatedError([key], f'a sweep tries every matching call, so it takes no "{key}". Remove one of them.')
        return self

    @property
    def label(self) -> str:
        return self.name or self.kind

    def takes(self, effect: Effect) -> bool:
        """Whether the rule applies to a call with this effect. An idempotent write counts as a write."""
        return self.effect is None or (self.effect == "read") == (effect == "read")

    @property
    def options(self) -> list[str]:
        """The names of the kind's options that this rule sets."""
        names = ("message", "text", "replace", "size", "seconds", "path", "free", "command")
        return [name for name in names if getattr(self, name) not in (None, [], {})]

    @property
    def is_targeted(self) -> bool:
        """Whether the rule is limited to certain calls or times."""
        return bool(self.model_dump(exclude_defaults=True).keys() - {"kind", "name", *self.options})


Faults = str | Path | Iterable[Fault | dict[str, Json]]
"""A faults file, or its rules."""


class _FaultsFile(Settings):
    format: Literal[1] = 1
    faults: list[Fault]


def read_faults(faults: Faults) -> list[Fault]:
    if isinstance(faults, str | Path):
        file = YamlFile(Path(faults), holds_calls=True)
        file.require_format(FAULTS_FORMAT)
        return file.validate(_FaultsFile).faults
    try:
        return _FaultsFile.model_validate({"faults": list(faults)}).faults
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error") or first["msg"]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {cause}") from None
