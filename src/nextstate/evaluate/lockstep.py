"""Takes a real episode's actions in a free-running simulator, and compares the replies apart from ids and times."""

import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from nextstate.core.environment import Environment
from nextstate.core.errors import SimulatorError
from nextstate.core.times import TIMESTAMP
from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.core.values import canonical, compact, parse_or_text
from nextstate.traces.rewrite import rewrite_value

_WORD = re.compile(rf"{TIMESTAMP.pattern}|[\w-]+|[^\w-]")
_GENERATED = re.compile(r"(?=.*\d)(?=.*[A-Za-z_-])[\w-]{6,}|[A-Za-z]+_[0-9a-f]{6,}")


def words_in(value: Json) -> frozenset[str]:
    return frozenset(_WORD.findall(compact(value)))


class ReplyMatcher:
    """Compares the real and the simulated replies of one episode, allowing for generated ids and times.

    Two different words count as the same id only if both look generated, are equally long, and neither has
    appeared before. From then on they have to match each other everywhere. A real time is ignored only if the
    system made it up, which means that it was neither in the starting state nor in an argument.
    """

    def __init__(self, known: Json = None) -> None:
        """`known` is the starting state, or `words_in` it."""
        self._known = known if isinstance(known, frozenset) else words_in(known)
        self._in_arguments: set[str] = set()
        self._in_replies: set[str] = set()
        self._simulated_ids: dict[str, str] = {}

    def translate(self, action: Action) -> Action:
        """Returns the action with real ids replaced by the simulator's."""
        self._in_arguments |= words_in(action.arguments)
        arguments = rewrite_value(action.arguments, lambda text, _: _WORD.sub(self._swap, text))
        return Action(action.name, arguments)

    def _swap(self, match: re.Match[str]) -> str:
        return self._simulated_ids.get(match[0], match[0])

    def _is_new(self, word: str) -> bool:
        return word not in self._known and word not in self._in_arguments

    def same(self, real: str, simulated: str) -> bool:
        """Returns whether two replies match, and remembers the ids that they pair."""
        real_words = _WORD.findall(canonical(parse_or_text(real)))
        simulated_words = _WORD.findall(canonical(parse_or_text(simulated)))
        is_same = False
        if len(real_words) == len(simulated_words):
            # This goes on after a mismatch, because later actions need the ids in the rest of the reply.
            matches = list(map(self._match_word, real_words, simulated_words))
            is_same = all(matches)
        self._in_replies.update(real_words, simulated_words)
        return is_same

    def _match_word(self, real: str, simulated: str) -> bool:
        if self._is_new(real) and TIMESTAMP.fullmatch(real) and TIMESTAMP.fullmatch(simulated):
            return True
        if len(real) == len(simulated) and self._is_new_id(real) and self._is_new_id(simulated):
            self._simulated_ids.setdefault(real, simulated)
        return self._simulated_ids.get(real, real) == simulated

    def _is_new_id(self, word: str) -> bool:
        return self._is_new(word) and word not in self._in_replies and _GENERATED.fullmatch(word) is not None


@dataclass(frozen=True)
class ComparedStep:
    real: Turn
    action: Action
    """The action as the simulator got it, with the simulator's ids."""
    simulated: Observation | None
    failure: SimulatorError | None
    same: bool


async def lockstep(simulator: Environment, turns: Iterable[Turn], known: Json = None) -> AsyncIterator[ComparedStep]:
    """Takes each real turn's action in the simulator, and yields how the two replies compare.

    `known` is the state that both started in. The simulator never sees a real reply, even if it fails to give one.
    """
    matcher = ReplyMatcher(known)
    for turn in turns:
        action = matcher.translate(turn.action)
        try:
            simulated = await simulator.step(action)
        except SimulatorError as error:
            yield ComparedStep(turn, action, None, error, same=False)
            continue
        same = matcher.same(turn.observation.text, simulated.text) and simulated.is_error == turn.observation.is_error
        yield ComparedStep(turn, action, simulated, None, same)
