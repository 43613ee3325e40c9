"""From a model's name to a model that is ready to be asked."""

import importlib.util
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from nextstate.core.addresses import is_local
from nextstate.core.errors import InputError, missing_extra
from nextstate.models.chat import ChatModel
from nextstate.models.presets import Preset, choose_preset
from nextstate.models.privacy import PrivateModel, keeps_personal_data
from nextstate.models.server_pool import ServerPool

if TYPE_CHECKING:
    from nextstate.models.endpoint import EndpointModel

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@dataclass
class WorldModel:
    """A chat model and the way to talk to it. The chat model is made when it is first needed."""

    name: str
    preset: Preset
    base_url: str | None = None
    _chat: ChatModel | None = None
    api_key: str | None = field(default=None, repr=False)
    is_default: bool = False
    """The user did not choose this model, so it may write only the replies that nothing can contradict."""

    @property
    def is_remote(self) -> bool:
        return self.base_url is not None and not all(map(is_local, self.base_url.split(",")))

    @property
    def chat(self) -> ChatModel:
        if self._chat is None:
            self._chat = self._make_chat()
        return self._chat

    @cached_property
    def servers(self) -> list["EndpointModel"]:
        """One for each address. A model that runs in this process has none."""
        if not self.base_url:
            return []
        from nextstate.models.endpoint import EndpointModel

        urls = [url.strip() for url in self.base_url.split(",")]
        return [EndpointModel(self.name, url, self.api_key, self.preset.context) for url in urls]

    def _make_chat(self) -> ChatModel:
        if not self.base_url:
            from nextstate.models.embedded import EmbeddedModel

            return EmbeddedModel(self.name)
        chat: ChatModel = ServerPool(self.servers) if len(self.servers) > 1 else self.servers[0]
        return PrivateModel(chat) if self.is_remote and not keeps_personal_data() else chat


def load_model(
    name: str | None = None,
    *,
    base_url: str | None = None,
    preset: str | None = None,
    context: int | None = None,
    max_tokens: int | None = None,
) -> WorldModel:
    """A Hub id or a folder runs in this process. With `base_url`, `name` is the served model's name."""
    is_default = name is None
    name = name or DEFAULT_MODEL
    if base_url is None:
        for package in ("torch", "transformers", "llguidance"):
            if importlib.util.find_spec(package) is None:
                error = missing_extra("Running a model in process", "local", ImportError(name=package))
                raise InputError(f"{error}\nOr pass --base-url for a served model, or --model none.")
    elif not all(url.strip().startswith(("http://", "https://")) for url in base_url.split(",")):
        raise InputError(f'The base URL "{base_url}" must start with http:// or https://.')
    settings = choose_preset(preset, name, served=base_url is not None)
    if context:
        settings = replace(settings, context=context, prompt_budget=None)
    if max_tokens:
        settings = replace(settings, max_tokens=max_tokens, reserves_max_tokens=True)
    return WorldModel(name, settings, base_url, is_default=is_default)
