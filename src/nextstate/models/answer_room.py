"""How a model's context is divided between the prompt and the answer."""

from nextstate.models.presets import Preset

ASSUMED_CONTEXT = 262_144
_SHORTEST_PROMPT = 768


def room_for_answer(preset: Preset, context: int) -> int:
    """Returns how many tokens a prompt must leave free. An answer may also use whatever else the prompt leaves."""
    if preset.reserves_max_tokens and preset.max_tokens <= context - _SHORTEST_PROMPT:
        return preset.max_tokens
    return min(preset.max_tokens, context // 3)
