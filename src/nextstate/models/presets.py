"""How to talk to a world model: its prompt layout and its decoding settings."""

from dataclasses import dataclass
from typing import Literal

from nextstate.core.errors import InputError, suggest


@dataclass(frozen=True)
class Preset:
    layout: Literal["compact", "agentworld"]
    """`compact` answers in JSON and may write edits. `agentworld` writes whole replies inside tags."""
    max_tokens: int
    temperature: float | None = None
    context: int | None = None
    """Overrules what the model or its server declares."""
    prompt_budget: int | None = None
    """A cap on the prompt below the context, for models that read slowly."""


PRESETS = {
    "chat": Preset("compact", max_tokens=8192),
    "small": Preset("compact", max_tokens=2048, temperature=0.0, prompt_budget=4096),
    "agentworld": Preset("agentworld", max_tokens=32_768, temperature=0.6),
}


def choose_preset(preset: str | None, model_name: str, *, served: bool) -> Preset:
    if preset is None:
        preset = "agentworld" if "agentworld" in model_name.lower() else "chat" if served else "small"
    if preset not in PRESETS:
        raise InputError(f'There is no preset named "{preset}". {suggest(preset, PRESETS)}')
    return PRESETS[preset]
