"""How to talk to a world model: its prompt layout and its decoding settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nextstate.core.errors import InputError, suggest
from nextstate.core.files import Settings, YamlFile, write_text

CARD_FORMAT = 1
_CARD = "nextstate.json"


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
    knows_facts: bool = True
    """False for a model that was trained on plain prompts alone, which known facts would only confuse."""
    caps_lengths: bool = False
    """The schema limits the length of lists, which keeps a small model from writing on for ever."""
    look_ups: int = 0
    """How many times in a step the model may look things up before it answers."""
    demonstrations: float = 0.4
    """The share of a plain prompt that demonstrations may take."""
    reserves_max_tokens: bool = False
    """The user chose `max_tokens`, so prompts leave room for all of it."""
    native_actions: bool = False
    """Terminal, web and desktop actions are written as upstream's prompts have them, not as a name and arguments."""


PRESETS = {
    "chat": Preset("compact", look_ups=3, max_tokens=8192),
    "small": Preset("compact", max_tokens=2048, temperature=0.0, prompt_budget=4096, caps_lengths=True),
    "agentworld": Preset("agentworld", max_tokens=32_768, temperature=0.6),
}
PRESETS["qwen-agentworld"] = replace(PRESETS["agentworld"], native_actions=True)


class ModelCard(Settings):
    """The prompt settings that a checkpoint was trained with. They are saved in its folder."""

    format: Literal[1] = 1
    context: int
    max_answer: int
    forms: list[str]
    demonstrations: float = Preset.demonstrations

    @property
    def preset(self) -> Preset:
        return Preset(
            "agentworld",
            self.max_answer,
            temperature=0.0,
            context=self.context,
            knows_facts="grounded" in self.forms,
            demonstrations=self.demonstrations,
        )

    def save(self, folder: Path) -> None:
        write_text(folder / _CARD, self.model_dump_json())


def choose_preset(preset: str | None, model_name: str, *, served: bool) -> Preset:
    """Returns the named preset. Without a name, it is taken from the model's card, or guessed from its name."""
    if preset is not None:
        if preset not in PRESETS:
            raise InputError(f'There is no preset named "{preset}". {suggest(preset, PRESETS)}')
        return PRESETS[preset]
    if (path := Path(model_name, _CARD)).is_file():
        file = YamlFile(path)
        file.require_format(CARD_FORMAT)
        return file.validate(ModelCard).preset
    for name in ("qwen-agentworld", "agentworld"):
        if name in model_name.lower():
            return PRESETS[name]
    return PRESETS["chat" if served else "small"]
