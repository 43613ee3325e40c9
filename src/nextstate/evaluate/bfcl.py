"""BFCL's tasks as scenarios, and its reference solutions as logs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nextstate.core.scenario import Required, Scenario, SolutionCall, User, Verifier
from nextstate.core.types import Action, Json, Observation, Trajectory, Turn, Utterance
from nextstate.core.values import canonical, failed
from nextstate.domains.base import WorldSpec
from nextstate.real.bfcl import MULTI_TURN, Backends, entries, environment_for


def _accepted(options: Json) -> Json:
    """The first of each argument's accepted values. An empty text among them means that it can be left out."""
    if isinstance(options, list):
        return [*map(_accepted, options)]
    if not isinstance(options, dict):
        return options
    listed = {name: values if isinstance(values, list) else [values] for name, values in options.items()}
    return {name: _accepted(values[0]) for name, values in listed.items() if values and "" not in values}


def reference_runs(category: str) -> Iterator[Trajectory]:
    for id, entry in entries(category).items():
        turns, talk, backends = list[Turn](), list[Utterance](), Backends(entry) if category in MULTI_TURN else None
        for at, messages in enumerate(entry["question"]):
            talk.append(Utterance("user", "\n\n".join(message["content"] for message in messages), len(turns)))
            if backends:
                turns += [
                    Turn(action := backends.parse(call), backends.call(action)) for call in entry["ground_truth"][at]
                ]
            else:
                calls = (
                    Action(name, _accepted(given)) for call in entry["ground_truth"] for name, given in call.items()
                )
                turns += [Turn(call, Observation("")) for call in calls]
            talk.append(Utterance("assistant", "Done.", len(turns)))
        run = Trajectory(tuple(turns), id, task=talk[0].text, task_id=id, talk=tuple(talk), reward=1.0)
        yield replace(run, tools=tuple(environment_for(id).tools))


def scenario_of(run: Trajectory, spec: WorldSpec) -> Scenario:
    """Its `verify` is for a simulator. In the real environment, BFCL's checker takes its place."""
    script: Sequence[str] = [line.text for line in run.talk[1:] if line.role == "user"]
    done = (turn.action for turn in run.turns if not failed(turn.observation))
    writes = [action for action in done if spec.effect_of(action) != "read"]
    required = {
        canonical([a.name, a.arguments]): Required(tool=[a.name], arguments=a.arguments, times=writes.count(a))
        for a in writes
    }
    return Scenario(
        task=run.task,
        recording=run.id,
        user=User(script=list(script)) if script else None,
        verify=Verifier(required=list(required.values()), other_writes="forbidden", nothing_to_do=not writes),
        solution=[SolutionCall(name=turn.action.name, arguments=turn.action.arguments) for turn in run.turns],
    )
