"""Keeps personal data and secrets from a model on another machine. Its answers get the real values back."""

import os
import re
import weakref
from dataclasses import replace
from typing import Protocol

from nextstate.core.types import Json
from nextstate.models.chat import ChatModel, Completion, CutOff, Message, Request
from nextstate.traces.personal import Anonymizer
from nextstate.traces.rewrite import rewrite_value
from nextstate.traces.secrets import find_secrets, placeholder

KEEP_PERSONAL_DATA = "NEXTSTATE_KEEP_PERSONAL_DATA"
_SHORTEST_SECRET = 6
_anonymizer = Anonymizer(is_thorough=True)


class HasPeople(Protocol):
    def study(self, anonymizer: Anonymizer) -> None: ...


_is_studied = weakref.WeakKeyDictionary[HasPeople, bool]()


def keeps_personal_data() -> bool:
    return os.environ.get(KEEP_PERSONAL_DATA, "").lower() not in ("", "0", "false", "no", "off")


def learn_names_from(source: HasPeople) -> None:
    """Has the anonymizer study `source` before the next request.

    A world knows names that the anonymizer would not recognise in a prompt's prose.
    """
    _is_studied.setdefault(source, False)


class PrivateModel:
    """Wraps a model, to disguise each request and restore the real values in its answer."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model

    @property
    def name(self) -> str:
        return self._model.name

    async def context_length(self) -> int | None:
        return await self._model.context_length()

    def count_tokens(self, text: str) -> int:
        return self._model.count_tokens(text)

    async def complete(self, request: Request) -> Completion:
        disguised, originals = disguise(request)
        try:
            return _restored(await self._model.complete(disguised), originals)
        except CutOff as error:
            raise CutOff(str(error), _restored(error.partial, originals)) from None


def disguise(request: Request) -> tuple[Request, dict[str, str]]:
    """Returns the request with look-alikes for personal data and secrets, and the original of each look-alike."""
    for source in [source for source, is_studied in _is_studied.items() if not is_studied]:
        source.study(_anonymizer)
        _is_studied[source] = True
    secrets: set[str] = set()
    for message in request.messages:
        _anonymizer.study_text(message["content"])
        secrets.update(secret for secret in find_secrets(message["content"]) if len(secret) >= _SHORTEST_SECRET)
    originals = {placeholder(secret): secret for secret in secrets}

    def change(text: str, key: str = "") -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, placeholder(secret))
        text, replaced = _anonymizer.replace_reversibly(text, key)
        originals.update(replaced)
        return text

    messages = [Message(role=message["role"], content=change(message["content"])) for message in request.messages]
    schema: Json = rewrite_value(request.schema, change)
    return replace(request, messages=messages, schema=schema), originals


def restore(text: str, originals: dict[str, str]) -> str:
    """Puts the originals back. A look-alike that the model wrote in another case gets its original in that case."""
    if not originals:
        return text
    in_any_case = {new.casefold(): old for new, old in originals.items()}
    longest_first = "|".join(map(_pattern_for, sorted(originals, key=len, reverse=True)))

    def original(found: re.Match[str]) -> str:
        if found[0] in originals:
            return originals[found[0]]
        old = in_any_case.get(found[0].casefold(), found[0])
        if found[0].isupper():
            return old.upper()
        return old.lower() if found[0].islower() else old.title()

    return re.sub(longest_first, original, text, flags=re.I)


def _pattern_for(lookalike: str) -> str:
    """Returns a pattern that finds the look-alike, but not inside a longer number.

    A made-up word needs no such care, because it resembles no real word.
    """
    before = r"(?<!\d)(?<!\d\.)" if lookalike[0].isdigit() else ""
    after = r"(?!\.?\d)" if lookalike[-1].isdigit() else ""
    return f"{before}{re.escape(lookalike)}{after}"


def _restored(completion: Completion, originals: dict[str, str]) -> Completion:
    return replace(
        completion,
        text=restore(completion.text, originals),
        reasoning=restore(completion.reasoning, originals),
        violation=completion.violation and restore(completion.violation, originals),
    )
