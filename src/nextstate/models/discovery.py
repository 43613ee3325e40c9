"""Finds out what kind of server is at an address, and how much context it gives a model."""

from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.models.connection import Connection
from nextstate.models.ollama import SMALLEST_DEFAULT_CONTEXT, Ollama


@dataclass(frozen=True)
class ServerInfo:
    context: int | None = None
    source: str = ""
    """Where the figure for the context came from."""
    is_assumed: bool = False
    cuts_silently: bool = False
    """The server would drop part of a prompt that is too long, and not say so."""
    ollama: Ollama | None = None


async def discover(connection: Connection, model: str, wanted_context: int | None) -> ServerInfo:
    cards = await _model_cards(connection)
    if cards is None:
        return ServerInfo()
    if declared := _declared_context(_card_of(model, cards)):
        return declared
    if ollama := await Ollama.find(connection, model, wanted_context):
        cuts_silently = not ollama.refuses_long_prompts
        if context := await ollama.context():
            source = f"Ollama {ollama.version}, for the loaded model"
            return ServerInfo(context, source, cuts_silently=cuts_silently, ollama=ollama)
        return _assumed_for_ollama(ollama, wanted_context, cuts_silently=cuts_silently)
    # Behind a proxy that passes only /v1, the name of Ollama's default namespace is the one sign that is left.
    if any(card.get("owned_by") == "library" or str(card.get("id")).startswith("hf.co/") for card in cards):
        return _assumed_for_ollama(None, wanted_context, cuts_silently=True)
    return ServerInfo()


def _assumed_for_ollama(ollama: Ollama | None, wanted_context: int | None, *, cuts_silently: bool) -> ServerInfo:
    if wanted_context:
        return ServerInfo(wanted_context, "--context", cuts_silently=cuts_silently, ollama=ollama)
    source = "assumed, as Ollama's smallest default"
    return ServerInfo(SMALLEST_DEFAULT_CONTEXT, source, is_assumed=True, cuts_silently=cuts_silently, ollama=ollama)


async def _model_cards(connection: Connection) -> list[dict[str, Json]] | None:
    match await connection.look_up("/models"):
        case {"data": list(cards)} | list(cards):
            return [card for card in cards if isinstance(card, dict)]
        case {"data": None}:
            return []
    return None


def _card_of(model: str, cards: list[dict[str, Json]]) -> dict[str, Json]:
    for card in cards:
        if card.get("id") == model:
            return card
    # With one model loaded, llama-server answers to any name.
    if len(cards) == 1 and cards[0].get("owned_by") == "llamacpp":
        return cards[0]
    return {}


def _declared_context(card: dict[str, Json]) -> ServerInfo | None:
    """vLLM and SGLang say `max_model_len`, llama-server `meta.n_ctx`, and routers `context_length`."""
    meta = card.get("meta")
    fields = {
        "max_model_len": card.get("max_model_len"),
        "meta.n_ctx": meta.get("n_ctx") if isinstance(meta, dict) else None,
        "context_length": card.get("context_length"),
    }
    for name, value in fields.items():
        if isinstance(value, int) and value > 0:
            return ServerInfo(value, f"{name} in the server's list of models")
    return None
