"""From a model's name to a model that is ready to be asked."""

import importlib.util
from dataclasses import dataclass, field, replace

from nextstate.core.addresses import is_local
from nextstate.core.errors import InputError, missing_extra
from nextstate.models.chat import ChatModel
from nextstate.models.presets import Preset, choose_preset
from nextstate.models.privacy import PrivateModel, keeps_personal_data
from nextstate.models.server_pool import ServerPool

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

    def _make_chat(self) -> ChatModel:
        if not self.base_url:
            from nextstate.models.embedded import EmbeddedModel

            return EmbeddedModel(self.name)
        from nextstate.models.endpoint import EndpointModel

        servers = [EndpointModel(self.name, url.strip(), self.api_key) for url in self.base_url.split(",")]
        chat: ChatModel = ServerPool(servers) if len(servers) > 1 else servers[0]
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
        settings = replace(settings, max_tokens=max_tokens)
    return WorldModel(name, settings, base_url, is_default=is_default)
