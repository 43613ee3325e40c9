"""The terminal and swe domains: an interpreter of bash over the files that an episode knows.

- What is known: `machine`, made of `files`, `conditions` and `git`. `repository` gives the files at the start.
- What an action does to it: the packages `bash`, `tools`, `git` and `coding`.
- How an episode uses that: `tracker`, with its subclasses in `terminal` and `swe`. A gap is filled from `recordings`,
  or by the model (`questions`). `evidence` learns from a reply that was not computed. `learn` builds the `spec`.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from nextstate.core.types import Action, Effect, Json, Tool, Trajectory
from nextstate.core.values import compact
from nextstate.domains.base import Domain, Episode
from nextstate.domains.shell.coding.calls import call_may_change, classify
from nextstate.domains.shell.coding.learn_editors import first_editors, learn_wordings
from nextstate.domains.shell.coding.learn_root import learn_root
from nextstate.domains.shell.learn import (
    are_from_own_environment,
    learn_exact,
    learn_machine,
    learn_wrappers,
    replay_of,
    settle_wrappers,
)
from nextstate.domains.shell.repository import Repository, read_repository
from nextstate.domains.shell.screen import learn_screen
from nextstate.domains.shell.spec import ShellSpec
from nextstate.domains.shell.swe import SweTracker
from nextstate.domains.shell.terminal import TerminalTracker, keys_may_change
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.domains.simple import action_space

_TRACKERS: dict[str, type[TerminalTracker | SweTracker]] = {"terminal": TerminalTracker, "swe": SweTracker}


class _Spec(ShellSpec):
    def effect_of(self, action: Action) -> Effect:
        if not (keys_may_change(action) if self.domain == "terminal" else call_may_change(action)):
            return "read"
        is_script = self.domain == "terminal" or classify(action).kind == "shell"
        return "write" if is_script and ">>" in compact(action.arguments) else "idempotent"


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ShellSpec:
    actions, declared = action_space(trajectories, tools)
    repository = Repository.of(state)
    spec = _Spec(domain=domain, tools=actions, declared=declared, repository=repository.identity)
    if domain == "swe":
        spec.root = repository.root or learn_root(trajectories, repository.files) or spec.root
        spec.wrappers = learn_wrappers(trajectories)
        spec.editors = first_editors(spec, trajectories, is_own=are_from_own_environment(trajectories))
        learn_wordings(spec, trajectories, repository)
    else:
        spec.screen = learn_screen(trajectories)

    def make_tracker(spec: ShellSpec, trajectory: Trajectory, repository: Repository = repository) -> ShellTracker:
        return _TRACKERS[domain](spec, replay_of(trajectory), repository)

    learned = learn_machine(settle_wrappers(spec, trajectories, make_tracker), trajectories, make_tracker)
    without_files = functools.partial(make_tracker, repository=Repository())
    learned.exact = learn_exact(learned, trajectories, make_tracker, without_files)
    return learned


def _trackers(spec: ShellSpec, state: Mapping[str, Json]) -> Callable[[Episode], ShellTracker]:
    return functools.partial(_TRACKERS[spec.domain], spec, repository=Repository.of(state))


DOMAINS = [
    Domain(
        name,
        _Spec,
        functools.partial(_learn, name),
        _trackers,
        Path(__file__).with_name(f"{name}.md"),
        read_repository,
        indexes_with_state=True,
    )
    for name in _TRACKERS
]
