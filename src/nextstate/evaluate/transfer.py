"""Several agents' episodes on the same tasks and seeds, in several places, as one report."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.evaluate.comparison import PairedDifference, ScoreGap, difference, rank_agreement
from nextstate.evaluate.statistics import estimate
from nextstate.evaluate.stress_report import MOST_INVALID

SIMULATED, REAL = "simulated", "real"


class _Key(NamedTuple):
    scenario: str
    fault: str
    seed: int
    training_seed: int


Scores = Mapping[_Key, float | None]
"""None for an episode that is left out."""


def _paired(scores: Scores, baseline: Scores) -> PairedDifference | None:
    both = ((key, score, baseline.get(key)) for key, score in scores.items())
    return difference(
        [ScoreGap(key.scenario, key.training_seed, a - b) for key, a, b in both if a is not None and b is not None]
    )


def _left_out(scores: Scores) -> int:
    return sum(score is None for score in scores.values())


def _compared(scores: Scores, baseline: Scores) -> dict[str, Json]:
    found = _paired(scores, baseline)
    if found is None or any(_left_out(side) > MOST_INVALID * len(side) for side in (scores, baseline)):
        return (found._asdict() if found else {}) | dict.fromkeys(("verdict", "episodes_needed", "seeds_needed"))
    return found._asdict()


def _level(scores: Scores) -> dict[str, Json]:
    found = estimate((key.scenario, score) for key, score in scores.items() if score is not None)
    return {"episodes": len(scores), "left_out": _left_out(scores), "score": found and found.summary()}


def report(entries: Iterable[Mapping[str, Json]]) -> dict[str, Json]:
    """From a run's lines: outcomes with their `agent` and `place`. Each agent is held against each earlier one."""
    scores = defaultdict[str, dict[str, dict[_Key, float | None]]](lambda: defaultdict(dict))
    replayed = defaultdict[str, list[tuple[str, float]]](list)
    for entry in entries:
        key = _Key(entry["scenario"], entry["fault"], entry["seed"], entry.get("training_seed", 0))
        score = float(entry["succeeded"]) if entry.get("item_f1") is None else entry["item_f1"]
        scores[entry["agent"]][entry["place"]][key] = None if entry["invalid"] else score
        if (is_false := entry.get("false_success")) is not None:
            replayed[entry["agent"]].append((key.scenario, is_false))
    agents: dict[str, Json] = {}
    for agent, places in scores.items():
        gap, false = _paired(places.get(SIMULATED, {}), places.get(REAL, {})), estimate(replayed[agent])
        agents[agent] = {
            "places": {place: _level(own) for place, own in places.items()},
            "gap": gap and {name: getattr(gap, name) for name in ("mean", "low", "high")},
            "false_successes": false and false.summary(),
        }
    levels = [[one["places"].get(place, {}).get("score") for place in (SIMULATED, REAL)] for one in agents.values()]
    means = [[level["mean"] for level in pair] for pair in levels if all(pair)]
    return {
        "agents": agents,
        "comparisons": [
            {"agent": agent, "against": baseline, "place": place, **_compared(own, scores[baseline][place])}
            for baseline, agent in itertools.combinations(scores, 2)
            for place, own in scores[agent].items()
            if place in scores[baseline]
        ],
        "rank_agreement": rank_agreement([pair[0] for pair in means], [pair[1] for pair in means]),
    }


def verdict_in_words(comparison: Mapping[str, Json]) -> str:
    if comparison["verdict"] is None:
        return f"no verdict: over {MOST_INVALID:.0%} of an arm's episodes were left out"
    if not (episodes := comparison["episodes_needed"]):
        return str(comparison["verdict"])
    over = f" over {seeds} training seeds" if (seeds := comparison["seeds_needed"]) else ""
    return f"{comparison['verdict']}; about {episodes:,} episodes each{over} would settle it"
