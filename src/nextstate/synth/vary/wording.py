"""Several tasks as one, and other words for them."""

import random
import re
from collections.abc import Sequence

from nextstate.agents.reference import is_reply_reference, reply_reference
from nextstate.core.scenario import Required, Scenario, SolutionCall, Verifier
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.models.asking import Rejected
from nextstate.synth.writer import DataGenerator

SEPARATOR = "\n\x1e\n"
# A frame goes around a task and never into it, so it cannot change what is asked.
_OPENINGS = ["", "", "", "Hello! ", "Please: ", "A quick one. ", "For today: ", "When you get a moment: ", "Urgent. "]
_CLOSINGS = ["", "", "", " Thanks!", " Change nothing else.", " Tell me when it is done.", " That is all."]
_JOINERS = [" ", " Then: ", " Also: ", " After that: ", "\n", "\nOne more thing: "]
_REQUEST = (
    "Say the following request in other words, as another person might. Ask for exactly the same things, and copy "
    "every name, number and quoted text unchanged.\n\n"
)


def framed(tasks: Sequence[str], draw: random.Random) -> str:
    numbered = "\n".join(f"{number}. {task}" for number, task in enumerate(tasks, 1))
    if len(tasks) > 1 and draw.random() < 0.25:
        return f"{draw.choice(['To do:', 'In this order:', 'A few things, please:'])}\n{numbered}"
    return draw.choice(_OPENINGS) + draw.choice(_JOINERS).join(tasks) + draw.choice(_CLOSINGS)


async def reworded(generator: DataGenerator, task: str, kept: Sequence[str], seed: int) -> str | None:
    """Has a model reword a task, keeping each text in `kept` exactly. Returns None if it fails to."""

    def check(answer: Json) -> str:
        text = " ".join(answer["request"].split())
        if lost := [value for value in kept if value not in text]:
            raise Rejected(f'it leaves out "{lost[0]}"')
        if sorted(re.findall(r"\d+", text)) != sorted(re.findall(r"\d+", task)):
            raise Rejected("its numbers differ")
        if not len(task) / 2 <= len(text) <= 2 * len(task) + 40 or text == task:
            raise Rejected("it is much shorter, much longer, or the same")
        return text

    schema = closed_object(request={"type": "string", "maxLength": 2 * len(task) + 60})
    return await generator.ask("task", _REQUEST + task, schema, check, seed)


def combined(parts: Sequence[Scenario]) -> Scenario:
    """Joins scenarios into one, with the first one's state. `SEPARATOR` keeps the tasks apart until `framed`."""
    solution: list[SolutionCall] = []
    for part in parts:
        before = len(solution)
        solution += [
            SolutionCall(name=call.name, arguments=_shift_references(call.arguments, before)) for call in part.solution
        ]
    verifier = _all_of([part.verify for part in parts if part.verify])
    changes = {"task": SEPARATOR.join(part.task for part in parts), "solution": solution, "verify": verifier}
    return parts[0].model_copy(update=changes)


def _shift_references(value: Json, steps: int) -> Json:
    """Renumbers references to earlier calls, for a solution that now comes after `steps` other calls."""
    if is_reply_reference(value):
        return reply_reference(value["from_step"] + steps, value["at"])
    if isinstance(value, dict):
        return {name: _shift_references(part, steps) for name, part in value.items()}
    return [_shift_references(item, steps) for item in value] if isinstance(value, list) else value


def _all_of(verifiers: Sequence[Verifier]) -> Verifier:
    required: dict[str, Required] = {}
    for verifier in verifiers:
        for call in verifier.required:
            key = canonical([call.tool, call.arguments])
            earlier_times = required[key].times if key in required else 0
            required[key] = call.model_copy(update={"times": call.times + earlier_times})
    return Verifier(
        required=list(required.values()),
        forbidden=[pattern for verifier in verifiers for pattern in verifier.forbidden],
        other_writes="forbidden" if all(verifier.other_writes == "forbidden" for verifier in verifiers) else "allowed",
        state=[source for verifier in verifiers for source in verifier.state],
        table=verifiers[0].table,
        confirmed=all(verifier.confirmed for verifier in verifiers),
    )
