"""Recordings that start from different states, which no argument names."""

import asyncio

import pytest

from nextstate import Simulator, World
from nextstate.evaluate.fidelity import predict_turns
from tests.helpers import Session, episode

PHONES = [
    [("network", {}, {"mode": mode, "roaming": roaming}), ("signal", {}, bars), ("speed", {}, f"About {speed} Mbps")]
    for mode, roaming, bars, speed in [("5G", True, "Signal: strong", 300), ("2G", False, "Signal: weak", 1)]
]


@pytest.fixture(scope="module")
def phones():
    manual = ("manual", {"page": "intro"}, "Press and hold the side button to start")
    return World.build(episode(*PHONES[n % 2], *[manual] * (n == 0), task_id=str(n)) for n in range(6))


def test_play_picks_a_starting_state_by_seed_and_keeps_to_it(phones):
    def played(seed, order):
        session = Session(phones, seed=seed)
        return sorted((name, {}, getattr(session, name)()) for name in order)

    for order in (["network", "signal", "speed"], ["speed", "network", "signal"]):
        episodes = [played(seed, order) for seed in range(12)]
        assert all(replies in PHONES for replies in episodes)
        assert all(phone in episodes for phone in PHONES)
        assert episodes == [played(seed, order) for seed in range(12)]


def test_what_no_recording_disputes_is_pooled(phones):
    assert all(Session(phones, seed=seed).manual(page="intro").startswith("Press") for seed in range(6))


def predictions(world, trajectory):
    outcomes = []
    asyncio.run(predict_turns(lambda: Simulator(world), [trajectory], outcomes.append))
    return [outcome.exact if outcome.predicted else None for outcome in outcomes]


def test_eval_abstains_until_the_episode_has_shown_which_state_it_is_in(phones):
    assert predictions(phones, episode(*PHONES[1])) == [None, True, True]


def test_eval_abstains_in_a_state_unlike_any_recorded(phones):
    stranger = episode(("network", {}, {"mode": "3G", "roaming": True}), *PHONES[0][1:])
    assert predictions(phones, stranger) == [None, None, None]


def test_a_scored_turn_never_recalls_its_own_trajectory():
    world = World.build([episode(("capital", {"of": "Peru"}, "Lima, on the coast"), id="only")])
    assert predictions(world, next(world.recordings())) == [None]
