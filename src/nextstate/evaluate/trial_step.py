"""Has a model predict one recorded turn, as a first look before a long run."""

import itertools
import time
from typing import NamedTuple

from nextstate.core.errors import CheckError, NoModelError
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import same_reply
from nextstate.models.loading import WorldModel
from nextstate.models.trial import CheckResult
from nextstate.sim.layouts import call_text
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World

_RECORDINGS_SEARCHED = 20


class RecordedStep(NamedTuple):
    recording: Trajectory
    position: int
    plain: bool


async def step_for_a_model(world: World, *, plain: bool) -> RecordedStep | None:
    """Returns the first recorded turn that code does not answer, or else a first turn to ask with a plain prompt."""
    recordings = [run for run in itertools.islice(world.recordings(), _RECORDINGS_SEARCHED) if run.turns]
    if not recordings:
        return None
    if not plain:
        simulator = Simulator(world)
        for recording in recordings:
            simulator.follow(recording)
            for position, turn in enumerate(recording.turns):
                try:
                    await simulator.predict(turn.action)
                except NoModelError:
                    return RecordedStep(recording, position, plain=False)
                simulator.commit(turn.action, turn.observation)
    return RecordedStep(recordings[0], 0, plain=True)


async def check_step(model: WorldModel, world: World, step: RecordedStep) -> CheckResult:
    simulator = Simulator(world, model=model, plain=step.plain)
    simulator.follow(step.recording)
    for earlier in step.recording.turns[: step.position]:
        simulator.commit(earlier.action, earlier.observation)
    turn = step.recording.turns[step.position]
    details: dict[str, Json] = {"action": call_text(turn.action), "plain": step.plain, "real": turn.observation.text}
    started = time.monotonic()
    try:
        predicted = await simulator.predict(turn.action)
    except CheckError as error:
        return CheckResult("failed", str(error), "Use a stronger model, or a server that enforces schemas.", details)
    seconds = round(time.monotonic() - started, 1)
    usage = simulator.usage
    is_exact = same_reply(predicted.text, turn.observation.text)
    details |= {"observation": predicted.text, "exact": is_exact, "seconds": seconds, "usage": vars(usage)}
    summary = (
        f"{'the same as' if is_exact else 'differs from'} the real reply; {seconds} s, "
        f"{usage.prompt_tokens:,} tokens read and {usage.output_tokens:,} written"
    )
    return CheckResult("ok", summary, details=details)
