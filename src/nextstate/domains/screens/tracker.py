"""The screen of one episode, the way back from it, and the transitions that have been seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pydantic

from nextstate.core.types import Action, Effect, Json, Observation
from nextstate.core.values import canonical, digest
from nextstate.domains.base import Question
from nextstate.domains.screens.actions import MISSING_ELEMENT, element_ids, failure, target_of
from nextstate.domains.screens.pyautogui_calls import to_xdotool
from nextstate.domains.simple import SimpleSpec, SimpleTracker

BACK = ("back", "go_back", "browser_navigate_back")
_LINES_TO_NAME = 80


class ScreenSpec(SimpleSpec):
    history: pydantic.NonNegativeInt | None = 0
    """How many earlier steps it takes, beside the screen, to settle what an action does. None is all of them."""
    missing_element: str | None = None
    """The recorded error for an element that is not on the screen, with `{id}` for its id."""
    back_is_exact: bool = False
    """Going back gave exactly the screen that was left, in every recording."""

    def effect_of(self, action: Action) -> Effect:
        """A screen does not show which actions write, and clicking the same button again is ordinary."""
        return "read" if action.name in (*BACK, "noop") else "idempotent"


def screen_after(screen: str, observation: Observation) -> str:
    if not observation.is_error:
        return observation.text
    return screen if observation.text.endswith(screen) else observation.text.partition("\n\n")[2] or screen


def is_navigation(old: str, new: str) -> bool:
    """A first line that names the page or activity says so. Without one, most of the screen has to change."""
    before, after = old.split("\n"), new.split("\n")
    if before[0].startswith(("RootWebArea", "Activity")):
        return before[0].replace(", focused", "") != after[0].replace(", focused", "")
    return 2 * len(set(before) & set(after)) < max(len(before), len(after))


@dataclass
class ScreenTracker(SimpleTracker):
    spec: ScreenSpec
    screen: str = ""
    left: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    """A digest of each screen so far with the action taken on it."""
    seen: Mapping[str, tuple[Observation, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.screen = self.start

    def keys(self, action: Action) -> tuple[str, str]:
        """Names for this transition: by the whole path to it, and by as much of it as matters."""
        steps = (*self.steps, digest(self.screen, action.name, canonical(action.arguments)))
        return digest(steps), digest(steps if self.spec.history is None else steps[-1 - self.spec.history :])

    def validate(self, action: Action) -> Observation | None:
        if refused := super().validate(action):
            return replace(failure(refused.text, self.screen), source="code")
        if action.name == "pyautogui" and self.spec.declared:
            try:
                to_xdotool(str(action.arguments.get("code")))
            except ValueError as error:
                return replace(failure(f"Error: {error}", self.screen), source="code")
        target, ids = target_of(action), element_ids(self.screen)
        wording = self.spec.missing_element or (MISSING_ELEMENT if self.episode.invent else None)
        if target is not None and ids and target not in ids and wording:
            return replace(failure(wording.replace("{id}", target), self.screen), source="code")
        return None

    def recall(self, action: Action) -> Observation | None:
        if action.name in BACK and self.left and (self.episode.invent or self.spec.back_is_exact):
            return Observation(self.left[-1], source="state")
        path, key = self.keys(action)
        own, recorded = self.seen.get(key, ()), self.recorded("transition", key)
        if self.episode.invent:
            return replace(own[-1], source="state") if own else self.recorded("path", path) or recorded
        # A screen hides some of its state, so scoring wants the very same path, or two sightings that agree.
        if same_path := self.recorded("path", path):
            return same_path
        elsewhere = self.recorded_facts.sightings("transition", key)
        texts = {seen.text for seen in own} | {values["text"] for values in elsewhere}
        if len(own) + len(elsewhere) < 2 or len(texts) > 1:
            return None
        return (
            replace(own[-1], source="state")
            if own
            else Observation(texts.pop(), None, elsewhere[0]["is_error"], "recording")
        )

    def question(self, action: Action) -> Question:
        lines = self.screen.split("\n")
        target = target_of(action)
        aimed = [
            f"The action is on line {at}: {line.strip()}"
            for at, line in enumerate(lines)
            if target in element_ids(line)
        ]
        replacement: Json = {"type": "array", "items": {"type": "string"}, "maxItems": 20}
        schema: Json = {"type": "object", "additionalProperties": {"anyOf": [{"type": "string"}, replacement]}}
        if len(lines) <= _LINES_TO_NAME:
            changes = {
                key: part
                for at in range(len(lines))
                for key, part in ((str(at), {"type": "string"}), (f"{at}:{at + 1}", replacement))
            }
            schema = {"type": "object", "properties": changes | {"+": replacement}, "additionalProperties": False}
        return Question(facts=aimed, base=lines if self.screen else None, edit_schema=schema, may_fail=False)

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        text = "\n".join(map(str, answer)) if isinstance(answer, list) else answer
        return super().observation(action, text, is_error=is_error)

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        return None if observation.text.strip() else "the screen cannot be empty"

    def may_invent(self, action: Action) -> bool:
        return False

    def commit_unanswered(self, action: Action) -> None:
        self.steps += (digest(self.screen, action.name, "unanswered"),)
        self.screen, self.left = f"(not known after step {len(self.steps)})", ()

    def note(self, action: Action, observation: Observation) -> None:
        if isinstance(observation.structured, dict) and "before" in observation.structured:
            self.screen, self.left = observation.structured["before"], ()
        path, key = self.keys(action)
        earlier = self.seen.get(key, ())
        self.record("path", path, observation)
        values = {"text": observation.text, "is_error": observation.is_error, "sighting": len(earlier)}
        self.recorded_facts.witness("transition", key, values, narrows=False)
        self.seen = {**self.seen, key: (*earlier, observation)}
        self.steps += (digest(self.screen, action.name, canonical(action.arguments)),)
        following = screen_after(self.screen, observation)
        if action.name in BACK:
            self.left = self.left[:-1] if following != self.screen else self.left
        elif is_navigation(self.screen, following):
            self.left += (self.screen,)
        self.screen = following
