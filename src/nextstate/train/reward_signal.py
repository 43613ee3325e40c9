"""Tells from an RL stage's log whether its rewards gave it anything to learn from."""

import statistics
from collections.abc import Iterable

from nextstate.core.types import Json


def no_signal_warning(log: Iterable[dict[str, Json]]) -> str:
    """Returns a warning if no group's rewards ever differed, and else an empty string."""
    batches = [entry for entry in log if "frac_reward_zero_std" in entry]
    if not batches or any(entry["frac_reward_zero_std"] < 1 for entry in batches):
        return ""
    mean = statistics.fmean(entry["reward"] for entry in batches)
    advice = "Raise `temperature`, or train on harder data" if mean else "Teach the model by supervised training first"
    return (
        f"No signal: the mean reward was {mean:.3g} and no group's rewards differed, "
        f"so they taught the model nothing. {advice}."
    )
