"""Writes in tasks that the world has not seen, with a model for whatever code cannot answer."""

import argparse
import asyncio
import json
from collections import Counter
from dataclasses import replace

from nextstate import Simulator, World, load_model, read_logs
from nextstate.core.schemas import SchemaChecker, infer_schema
from nextstate.core.values import failed, parse_or_text
from nextstate.evaluate.fidelity import Fidelity, PlainReplay, predict_turns
from nextstate.models.loading import DEFAULT_MODEL
from nextstate.models.privacy import PrivateModel, learn_names_from


async def measure(log, model, plain, limit, lookalikes):
    trajectories = list(read_logs(log))
    held_out = [t for t in trajectories if int(t.task_id) % 5 == 0]
    world = World.build(t for t in trajectories if int(t.task_id) % 5)
    # A write is a call that changes a record, which leaves out handing over to a person.
    writers = {name for name, tool in world.spec.tools.items() if tool.effect == "write" and tool.records}
    writes = [turn for t in held_out for turn in t.turns if turn.action.name in writers][:limit]
    fidelity, shapes = Fidelity(PlainReplay(world.recordings())), Counter()
    chosen = None if model == "none" else load_model(model)
    if lookalikes:
        chosen = replace(chosen, _chat=PrivateModel(chosen.chat))
        learn_names_from(world)
    simulator = Simulator(world, model=chosen, plain=plain)

    def report(outcome):
        fidelity.add(outcome)
        if reply := outcome.predicted:
            turns = (turn for t in trajectories for turn in t.turns if turn.action.name == outcome.turn.action.name)
            shape = SchemaChecker(
                infer_schema([parse_or_text(t.observation.text) for t in turns if not failed(t.observation)])
            )
            shapes["errors"] += failed(reply)
            shapes["right_shape"] += failed(reply) or not shape.problem(parse_or_text(reply.text))

    await predict_turns(lambda: simulator, held_out, report, scored=lambda turn: any(turn is w for w in writes))
    return fidelity.summary() | shapes | {"usage": vars(simulator.usage), "failures": fidelity.failures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="a tau2-bench result file; tasks 0, 5, 10, ... are held out")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--lookalikes", action="store_true", help="replace personal data, as for a remote model")
    parser.add_argument("--limit", type=int, help="score only the first writes")
    print(json.dumps(asyncio.run(measure(**vars(parser.parse_args())))))
