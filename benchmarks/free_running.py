"""A free-running simulator with no model, beside the real system, on episodes that nobody recorded."""

import argparse
import asyncio
import functools
import json
from collections import Counter

from benchmarks import development_systems
from nextstate import Simulator, World
from nextstate.core.values import failed, leaves
from nextstate.evaluate.fidelity import PlainReplay
from nextstate.evaluate.lockstep import ReplyMatcher, lockstep
from nextstate.example import explorer


def third_party(environment, agent, seed):
    return development_systems.record(environment(), agent, seed)


# How to record an episode, the exported state, and the tool and argument that delete a record.
SYSTEMS = {
    "marketing": (explorer.record_episode, explorer.starting_state, ("delete_contact", "contact_id")),
    "memory": (
        functools.partial(third_party, development_systems.memory_environment, development_systems.memory_agent),
        development_systems.memory_state,
        None,
    ),
    "tickets": (
        functools.partial(third_party, development_systems.TicketEnvironment, development_systems.ticket_agent),
        development_systems.ticket_state,
        None,
    ),
}


async def measure(system, recorded, episodes, first_seed, show_wrong=False, save=None):
    record, starting_state, deleting = SYSTEMS[system]
    state = starting_state()
    world = World.build([await record(seed) for seed in range(recorded)], state=state)
    if save:
        world.save(save)
    replay, counts, unanswered = PlainReplay(world.recordings()), Counter(), Counter()
    for seed in range(first_seed, first_seed + episodes):
        real, simulator, deleted, replayed = await record(seed), Simulator(world), set(), ReplyMatcher(state)
        await simulator.reset(seed)
        async for pair in lockstep(simulator, real.turns, state):
            action, truth, ours = pair.real.action, pair.real.observation, pair.simulated
            baseline = replay.reply(action)
            counts.update(
                calls=1,
                without_model=ours is not None,
                right=pair.same,
                replay_right=bool(baseline and replayed.same(truth.text, baseline.text)),
                real_failures=failed(truth),
                false_successes=failed(truth) and ours is not None and not failed(ours),
            )
            if ours is None:
                unanswered[action.name] += 1
            elif deleting and not failed(ours):
                counts["deleted_reappeared"] += any(id in ours.text for id in deleted)
                deleted.update(leaves(pair.action.arguments[deleting[1]]) if action.name == deleting[0] else ())
            if show_wrong and ours and not pair.same:
                print(
                    seed,
                    action,
                    ours.source,
                    *(" ".join(o.text.split())[:400] for o in (truth, ours)),
                    sep="\n  ",
                )
    return {name: int(count) for name, count in counts.items()} | {"unanswered": dict(unanswered)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("--recorded", type=int, default=60, help="episodes that the world is built from")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--show-wrong", action="store_true")
    parser.add_argument("--save", help="a folder to keep the world in")
    print(json.dumps(asyncio.run(measure(**vars(parser.parse_args())))))
