"""The search domain. Results are recalled or invented, unless the world has a corpus of its own."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pydantic

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Json, Tool, Trajectory
from nextstate.domains.base import Domain, Episode, Tracker
from nextstate.domains.search.actions import RESULT_STYLES
from nextstate.domains.search.corpus import Corpus, Page
from nextstate.domains.search.trackers import CorpusTracker, WebTracker
from nextstate.domains.simple import SimpleSpec, action_space


def _learn(trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]) -> SimpleSpec:
    actions, declared = action_space(trajectories, tools)
    return SimpleSpec(domain="search", tools=actions, declared=declared)


def _trackers(spec: SimpleSpec, state: Mapping[str, Json]) -> Callable[[Episode], Tracker]:
    if "pages" not in state:
        return functools.partial(WebTracker, spec)
    styles = state.get("styles") or ["numbered"]
    for style in styles:
        if style not in RESULT_STYLES:
            raise InputError(
                f'State "styles": there is no result style "{style}". {suggest(str(style), RESULT_STYLES)}'
            )
    try:
        corpus = Corpus(map(Page.model_validate, state["pages"]))
    except (pydantic.ValidationError, TypeError) as error:
        raise InputError(f'State "pages": expected a list, each with `url`, `title` and `text`. {error}') from None
    return functools.partial(CorpusTracker, spec, corpus=corpus, styles=styles)


DOMAINS = [Domain("search", SimpleSpec, _learn, _trackers, Path(__file__).with_name("task.md"))]
