"""Prepares an episode for the template: first its data, and then each of its turns as HTML."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from nextstate.core.errors import NextstateError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import failed, same_reply
from nextstate.domains.screens.actions import element_ids, target_of
from nextstate.domains.screens.tracker import screen_after
from nextstate.faults.base import SCREEN_DOMAINS
from nextstate.traces.secrets import scrub_value
from nextstate.view.abstentions import add_rules_reason
from nextstate.view.changes import state_changes
from nextstate.view.differences import compared_replies
from nextstate.view.library import Library
from nextstate.view.screens import draw_screen, target_on
from nextstate.view.steps import Episode, blames_of, outcome_of, reason_of, summaries_of, true_turn
from nextstate.view.tracking import tracked_steps
from nextstate.view.values import draw_arguments, draw_text, gist

_EMPTY = Markup('<p class="quiet">An empty reply.</p>')


def completed(library: Library, episode: Episode, scenario: Scenario | None = None) -> Episode:
    """Returns the episode with what the world adds to it: each step's `changes`, and the `fault_labels`.

    The result is plain data, so that personal data can be replaced in all of it before anything is drawn.
    """
    world = library.world
    steps = [dict(step) for step in episode["steps"]]
    domain = episode.get("domain") or (world.spec.domain if world else "mcp")
    episode = episode | {"steps": steps, "domain": domain}
    try:
        scenario = scenario or library.scenario_of(episode)
        episode["fault_labels"] = [rule.label for rule in scenario.faults]
        if world:
            for tracked in tracked_steps(world, scenario, episode):
                # A change may show a file of the scenario's snapshot, which no reply showed and nothing has scrubbed.
                tracked.step["changes"] = scrub_value([list(change) for change in state_changes(world, tracked)])
                add_rules_reason(tracked)
    except NextstateError as error:
        # The world may have changed since the run, or lost a file.
        episode["notice"] = f"The changes to the state are not shown: {error}"
    return episode


@dataclass
class Side:
    """One of the replies that a turn shows."""

    title: str
    is_error: bool
    html: Markup = field(default_factory=Markup)


@dataclass
class DrawnTurn:
    number: int
    step: Json
    gist: str
    arguments: Markup
    is_a_problem: bool
    tags: list[str]
    talk: Sequence[Json]
    """What was said just before it."""
    target: str = ""
    """The name of the element that the action is aimed at."""
    screen_before: Markup = field(default_factory=Markup)
    sides: Sequence[Side] = ()
    comparison: Markup = field(default_factory=Markup)
    """The two sides' texts with their differences, if it has two."""
    remark: str = ""
    earlier_thought: int = 0
    """The number of the last turn before it that the model answered."""


def draw_reply(text: str, domain: str) -> Markup:
    if not text:
        return _EMPTY
    return draw_screen(text) if domain in SCREEN_DOMAINS else draw_text(text, is_terminal=domain == "terminal")


def closing_talk(episode: Episode) -> list[Json]:
    return [line for line in episode.get("talk", ()) if line["turn"] >= len(episode["steps"])]


def drawn_turns(episode: Episode) -> Iterator[DrawnTurn]:
    talk = defaultdict(list)
    for line in episode.get("talk", ()):
        talk[line["turn"]].append(line)
    domain, screen = episode["domain"], episode["start"]
    earlier_thought = 0
    summaries, blames = summaries_of(episode), blames_of(episode)
    for position, step in enumerate(episode["steps"]):
        action = Action(**step["action"])
        tags = _tags(step, blames[position], episode)
        is_a_problem = summaries[position].severity > 0
        turn = DrawnTurn(position + 1, step, gist(action), draw_arguments(action), is_a_problem, tags, talk[position])
        _add_replies(turn, domain)
        if domain in SCREEN_DOMAINS:
            screen = _add_target(turn, action, screen)
        turn.earlier_thought = earlier_thought
        if step.get("thought"):
            earlier_thought = turn.number
        yield turn


def _tags(step: Json, blame: str, episode: Episode) -> list[str]:
    tags = []
    seen = step.get("observation") or step["real"]
    if seen["source"] != "real" and not (seen["source"] == "fault" and step.get("faults")):
        tags.append(seen["source"])
    if "exact" not in step and failed(Observation.from_json(seen)):
        tags.append("error")
    labels = episode.get("fault_labels", ())
    for index in step.get("faults", ()):
        tags.append(f"fault {labels[index] if index < len(labels) else episode.get('fault', '')}")
    return [*tags, *filter(None, [blame, outcome_of(step)])]


def _add_replies(turn: DrawnTurn, domain: str) -> None:
    step, outcome = turn.step, outcome_of(turn.step)
    truth = true_turn(step)
    seen = Observation.from_json(step.get("observation") or step["real"])
    real = truth.observation if truth else seen
    if outcome in ("unanswered", "failed"):
        no_answer = Markup('<p class="no-answer"><b>No answer.</b> {}</p>').format(_as_sentence(reason_of(step)))
        turn.sides = [Side("Predicted", False, no_answer), Side("Real", real.is_error, draw_reply(real.text, domain))]
    elif outcome == "wrong" or (not outcome and not same_reply(seen.text, real.text)):
        titles = ("Predicted", "Real") if outcome else ("What the agent saw", "What really happened")
        turn.sides = [Side(titles[0], seen.is_error), Side(titles[1], real.is_error)]
        turn.comparison = compared_replies(seen.text, real.text, titles)
        turn.remark = _as_sentence(reason_of(step))
    else:
        title = "Real, not scored" if "real" in step and not outcome else ""
        turn.sides = [Side(title, False, draw_reply(real.text, domain))]
    if truth is None and failed(seen):
        turn.remark = "The call never arrived, so it changed nothing."
    elif truth is None:
        turn.remark = "The fault gave this reply in the environment's place, so the state is as it was."


def _as_sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:].removesuffix('.')}." if reason else ""


def _add_target(turn: DrawnTurn, action: Action, screen: str) -> str:
    """Names and marks the element that the turn acts on. Returns the screen that the turn leaves."""
    reply = Observation.from_json(turn.step.get("real") or turn.step["observation"])
    with contextlib.suppress(KeyError, TypeError):
        screen = str(reply.structured["before"])  # A log that lost some events says which screen this one began on.
    if target := target_on(screen, action):
        turn.target = turn.gist = target.name
        turn.screen_before = draw_screen(screen, target)
    elif element := target_of(action):
        # A screen with no ids may only be in a form that is not understood.
        remark = ", which is not on the screen" if element_ids(screen) else ""
        turn.target = turn.gist = f"element {element}{remark}"
    return screen_after(screen, reply)
