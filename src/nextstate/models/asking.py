"""Asks a model, checks its answer, and asks again with the reason if the answer is rejected."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from nextstate.models.chat import Completion, Message

Accepted = TypeVar("Accepted")


class Rejected(Exception):
    """What is wrong with an answer, in words for the model."""


async def ask_until_accepted(
    messages: list[Message],
    *,
    complete: Callable[[list[Message], int], Awaitable[Completion]],
    accept: Callable[[Completion], Accepted],
    correction: Callable[[str, str], tuple[str, str]],
    tries: int,
) -> Accepted:
    """Returns what `accept` makes of the first answer that it does not reject. Otherwise raises the last `Rejected`.

    `complete` gets the messages and the number of the try, from 0. `correction` gets a rejected answer and the
    reason. It returns the part of that answer to show the model again, and what to tell it.
    """

    def checked(completion: Completion) -> Accepted:
        accepted = accept(completion)  # It goes first, because its reasons are more specific.
        if completion.violation:
            raise Rejected(completion.violation)
        return accepted

    conversation = messages
    for attempt in range(tries - 1):
        completion = await complete(conversation, attempt)
        try:
            return checked(completion)
        except Rejected as reason:
            quoted, request = correction(completion.text, str(reason))
            conversation = [*messages, {"role": "assistant", "content": quoted}, {"role": "user", "content": request}]
    return checked(await complete(conversation, tries - 1))
