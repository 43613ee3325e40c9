"""Tracks an episode's current screen, the screens that it can go back to, and the transitions that it has seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pydantic

from nextstate.core.types import Action, Effect, Json, Observation
from nextstate.core.values import canonical, digest
from nextstate.domains.base import Question
from nextstate.domains.screens.actions import (
    MISSING_ELEMENT,
    element_ids,
    failure,
    lines_acted_on,
    target_of,
    without_id,
)
from nextstate.domains.screens.pyautogui_calls import to_xdotool
from nextstate.domains.simple import SimpleSpec, SimpleTracker

BACK = ("back", "go_back", "browser_navigate_back")
_MOST_LINES_IN_SCHEMA = 80


class ScreenSpec(SimpleSpec):
    history: pydantic.NonNegativeInt | None = 0
    """How many earlier steps it takes, beside the screen, to settle what an action does. None is all of them."""
    missing_element: str | None = None
    """The recorded error for an element that is not on the screen, with `{id}` for its id."""
    back_is_exact: bool = False
    """Going back gave exactly the screen that was left, in every recording."""

    def effect_of(self, action: Action) -> Effect:
        """No action counts as a write. A screen does not show which do, and clicking a button again is normal."""
        return "read" if action.name in (*BACK, "noop") else "idempotent"


def screen_after(screen: str, observation: Observation) -> str:
    """Returns the screen that an observation leaves the agent on, without any error above it."""
    if not observation.is_error:
        return observation.text
    if observation.text.endswith(screen):
        return screen
    return observation.text.partition("\n\n")[2] or screen


def _is_navigation(old: str, new: str) -> bool:
    """Whether the new screen is another page, going by a first line that names it, or else by most lines differing."""
    before, after = old.split("\n"), new.split("\n")
    if before[0].startswith(("RootWebArea", "Activity")):
        return before[0].replace(", focused", "") != after[0].replace(", focused", "")
    return 2 * len(set(before) & set(after)) < max(len(before), len(after))


def _edit_schema(line_count: int) -> Json:
    """Returns the schema of a model's edit to a screen. For a short screen it lists every allowed key."""
    one_line: Json = {"type": "string"}
    several_lines: Json = {"type": "array", "items": {"type": "string"}, "maxItems": 20}
    if line_count > _MOST_LINES_IN_SCHEMA:
        return {"type": "object", "additionalProperties": {"anyOf": [one_line, several_lines]}}
    properties = {}
    for number in range(line_count):
        properties[str(number)] = one_line
        properties[f"{number}:{number + 1}"] = several_lines
    properties["+"] = several_lines
    return {"type": "object", "properties": properties, "additionalProperties": False}


@dataclass
class ScreenTracker(SimpleTracker):
    spec: ScreenSpec
    screen: str = ""
    back_stack: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    """A digest of each screen so far with the action taken on it."""
    seen: Mapping[str, tuple[Observation, ...]] = field(default_factory=dict)
    """This episode's replies, by the key of their transition."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.screen = self.start

    def keys(self, action: Action) -> tuple[str, str]:
        """Returns two keys for this transition: one for its whole path, and one for `spec.history` steps of that."""
        steps = (*self.steps, digest(self.screen, action.name, canonical(action.arguments)))
        recent = steps if self.spec.history is None else steps[-1 - self.spec.history :]
        return digest(steps), digest(recent)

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
        if action.name in BACK and self.back_stack and (self.episode.invent or self.spec.back_is_exact):
            return Observation(self.back_stack[-1], source="state")
        path_key, transition_key = self.keys(action)
        seen = self.seen.get(transition_key, ())
        if self.episode.invent:
            if seen:
                return replace(seen[-1], source="state")
            return self.recorded("path", path_key) or self.recorded("transition", transition_key)
        # A screen hides some of its state, so scoring needs the very same path, or two results that agree.
        if same_path := self.recorded("path", path_key):
            return same_path
        recorded = self.recorded_facts.sightings("transition", transition_key)
        texts = {reply.text for reply in seen} | {values["text"] for values in recorded}
        if len(seen) + len(recorded) < 2 or len(texts) > 1:
            return None
        if seen:
            return replace(seen[-1], source="state")
        return Observation(texts.pop(), is_error=recorded[0]["is_error"], source="recording")

    def question(self, action: Action) -> Question:
        lines = self.screen.split("\n")
        numbers = lines_acted_on(action, lines)
        return Question(
            facts=[f"The action is on line {number}: {lines[number].strip()}" for number in numbers],
            base=lines if self.screen else None,
            edit_schema=_edit_schema(len(lines)),
            subject=without_id(lines[numbers[0]]) if numbers else "",
            may_fail=False,
        )

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        text = "\n".join(map(str, answer)) if isinstance(answer, list) else answer
        return super().observation(action, text, is_error=is_error)

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        return None if observation.text.strip() else "the screen cannot be empty"

    def may_invent(self, action: Action) -> bool:
        return False

    def commit_unanswered(self, action: Action) -> None:
        self.steps += (digest(self.screen, action.name, "unanswered"),)
        self.screen = f"(not known after step {len(self.steps)})"
        self.back_stack = ()

    def note(self, action: Action, observation: Observation) -> None:
        if isinstance(observation.structured, dict) and "before" in observation.structured:
            self.screen = observation.structured["before"]
            self.back_stack = ()
        path_key, transition_key = self.keys(action)
        earlier = self.seen.get(transition_key, ())
        self.record("path", path_key, observation)
        values = {"text": observation.text, "is_error": observation.is_error, "sighting": len(earlier)}
        self.recorded_facts.witness("transition", transition_key, values, narrows=False)
        self.seen = {**self.seen, transition_key: (*earlier, observation)}
        self.steps += (digest(self.screen, action.name, canonical(action.arguments)),)
        next_screen = screen_after(self.screen, observation)
        if action.name in BACK:
            if next_screen != self.screen:
                self.back_stack = self.back_stack[:-1]
        elif _is_navigation(self.screen, next_screen):
            self.back_stack += (self.screen,)
        self.screen = next_screen
