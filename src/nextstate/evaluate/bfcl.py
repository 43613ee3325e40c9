"""BFCL's tasks as scenarios, and its reference solutions as logs."""

from collections.abc import Iterator

from nextstate.core.scenario import Required, Scenario, SolutionCall, User, Verifier
from nextstate.core.types import Action, Json, Observation, Trajectory, Turn, Utterance
from nextstate.core.values import canonical, failed
from nextstate.domains.base import WorldSpec
from nextstate.real.bfcl import MULTI_TURN, Backends, entries, environment_for


def _accepted(options: Json) -> Json:
    """Picks the first accepted value of each argument. An argument that accepts "" is optional, and is left out."""
    if isinstance(options, list):
        return [_accepted(option) for option in options]
    if not isinstance(options, dict):
        return options
    listed = {name: values if isinstance(values, list) else [values] for name, values in options.items()}
    return {name: _accepted(values[0]) for name, values in listed.items() if values and "" not in values}


def reference_runs(category: str) -> Iterator[Trajectory]:
    """Yields the reference solution of each task in a category, as a trajectory."""
    for task_id, entry in entries(category).items():
        backends = Backends(entry) if category in MULTI_TURN else None
        turns: list[Turn] = []
        talk: list[Utterance] = []
        for number, messages in enumerate(entry["question"]):
            talk.append(Utterance("user", "\n\n".join(message["content"] for message in messages), len(turns)))
            if backends:
                for call in entry["ground_truth"][number]:
                    action = backends.parse(call)
                    turns.append(Turn(action, backends.call(action)))
            else:
                for call in entry["ground_truth"]:
                    turns += [Turn(Action(name, _accepted(options)), Observation("")) for name, options in call.items()]
            talk.append(Utterance("assistant", "Done.", len(turns)))
        tools = tuple(environment_for(task_id).tools)
        yield Trajectory(
            tuple(turns), task_id, task=talk[0].text, task_id=task_id, talk=tuple(talk), reward=1.0, tools=tools
        )


def scenario_of(run: Trajectory, spec: WorldSpec) -> Scenario:
    """Returns the scenario of a reference run.

    Its `verify` is used only in a simulator. In the real environment, BFCL's checker is used instead.
    """
    script = [line.text for line in run.talk[1:] if line.role == "user"]
    successful = (turn.action for turn in run.turns if not failed(turn.observation))
    writes = [action for action in successful if spec.effect_of(action) != "read"]
    required = {
        canonical([write.name, write.arguments]): Required(
            tool=[write.name], arguments=write.arguments, times=writes.count(write)
        )
        for write in writes
    }
    return Scenario(
        task=run.task,
        recording=run.id,
        user=User(script=script) if script else None,
        verify=Verifier(required=list(required.values()), other_writes="forbidden", nothing_to_do=not writes),
        solution=[SolutionCall(name=turn.action.name, arguments=turn.action.arguments) for turn in run.turns],
    )
