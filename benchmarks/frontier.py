"""A capable model as the world model, on held-out turns that code does not answer, in all seven domains.

`predict` asks it grounded and with `--plain`, `instruct` gives it free-form instructions, `judge` has the official
judge's prompt grade the predictions, and `report` prints the tables. Each part resumes where it stopped.
"""

import argparse
import asyncio
import itertools
import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.coding_logs import CODING_RUNS
from benchmarks.domains import by_time, every_fifth
from nextstate import Observation, Scenario, Simulator, SimulatorError, Trajectory, World, load_model, read_logs
from nextstate.core.values import same_reply, seeded
from nextstate.evaluate.axes import read_cases, try_cases
from nextstate.evaluate.fidelity import PlainReplay, predict_turns
from nextstate.evaluate.judge.judge import Judge, as_share
from nextstate.evaluate.judge.predictions import case_of
from nextstate.evaluate.judge.prompts import OfficialPrompt
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.evaluate.statistics import estimate
from nextstate.sim.simulator import Predictor
from nextstate.traces.cleaning import TRAJECTORY_FILTERS, TURN_FILTERS, Cleaner

TURNS = 15
MODES = ("grounded", "plain")
CONTEXT = 40_000
LONGEST_REPLY = 12_000
"""Longer real replies are not chosen, since `--plain` could not write them within the answer's limit."""
LONGEST_HISTORY_FOR_THE_JUDGE = 16_000


@dataclass
class Case:
    domain: str
    world: World
    scenario: Scenario
    run: Trajectory
    position: int

    @property
    def name(self):
        return f"{self.domain}/{self.run.id}/{self.position}"


def held_out_runs(data, traces, repositories):
    """Yields each domain with its held-out runs, and their worlds and scenarios. No held-out run is in any world."""

    def with_world(recorded, held_out):
        world = World.build(recorded)
        return [(world, Scenario(), run) for run in held_out]

    def logs(name):
        repeats_only = Cleaner({*TRAJECTORY_FILTERS, *TURN_FILTERS} - {"prefix", "duplicate"})
        return list(repeats_only.clean(read_logs(traces / name)))

    yield "mcp", with_world(*every_fifth(logs("tau2-bench/retail-toolorchestra.json.gz")))
    yield "search", with_world(*every_fifth(logs("chatml-tags")))
    yield "terminal", with_world(*every_fifth(logs("terminus-chat")))
    coding = {name: logs(f"mini-swe-agent/{name}")[0] for name in CODING_RUNS["mini-swe-agent"]}
    clones = {
        name: (repositories / clone, commit) for name, (clone, commit, _) in CODING_RUNS["mini-swe-agent"].items()
    }
    states = {name: Path(f"{clone}@{commit}") for name, (clone, commit) in clones.items() if "pyvista" not in name}
    world = World.build([run for name, run in coding.items() if name not in states])
    yield "swe", [(world, Scenario(state_files=[state]), coding[name]) for name, state in states.items()]
    pages = logs("browsergym-log")
    yield "web", with_world(pages[1::2], pages[::2])
    desktop = list(read_logs(data / "os"))
    yield "os", with_world(desktop[1::2], desktop[::2])
    phones = read_logs(traces / "autodroid", traces / "droidbot")
    yield "android", [held for run in phones for held in with_world(*by_time(run))]


async def choose_cases(data, traces, repositories, draw, only):
    """Returns turns that code leaves, taken in turn from each run. Each `draw` has other turns, while they last."""
    cases = []
    for domain, held_out in held_out_runs(data, traces, repositories):
        if only and domain not in only:
            continue
        by_run = []
        for world, scenario, run in held_out:
            results = []
            await predict_turns(lambda w=world, s=scenario: Simulator(w, s), [run], results.append)
            left = [one for one in results if not one.predicted and len(one.turn.observation.text) <= LONGEST_REPLY]
            seeded(0, "frontier", run.id).shuffle(left)
            by_run.append([Case(domain, world, scenario, run, one.position) for one in left])
        seeded(0, "frontier", domain).shuffle(by_run)
        in_turn = [case for cases_at in itertools.zip_longest(*by_run) for case in cases_at if case]
        cases += in_turn[draw * TURNS : (draw + 1) * TURNS]
    return cases


class Results:
    """A file with a line for each finished piece of work."""

    def __init__(self, path):
        self._path = path
        self.rows = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    async def fill(self, work):
        """`work` has a function without arguments for each key."""

        async def do(key):
            self.rows[key] = await work[key]()
            with self._path.open("a") as file:
                print(json.dumps([key, self.rows[key]]), file=file)

        await asyncio.gather(*(do(key) for key in work if key not in self.rows))


async def predict(case, mode, model):
    simulator = Simulator(case.world, case.scenario, model=model, plain=mode == "plain")
    simulator.follow(case.run)
    for turn in case.run.turns[: case.position]:
        simulator.commit(turn.action, turn.observation)
    try:
        reply, failure = await simulator.predict(case.run.turns[case.position].action), None
    except SimulatorError as error:
        reply, failure = None, str(error)
    return {"reply": reply and asdict(reply), "failure": failure, "usage": asdict(simulator.usage)}


def instruction_cases(folder):
    """Returns the world and the first case with a fault of each held-out run that `benchmarks.rule_axes` made."""
    world, by_run = World.load(folder / "terminal"), defaultdict(list)
    for cases in read_cases(folder / "terminal-cases.jsonl"):
        if cases.fault:
            by_run[cases.run.id].append(cases)
    return world, [cases[number % len(cases)] for number, cases in enumerate(by_run.values())]


async def instruct(world, cases, model):
    """The case's fault is tried by code first, which needs no model, and then as an instruction."""
    models = iter([None, model])
    results = await try_cases(
        world, cases, lambda: Predictor(world, Scenario(), next(models), False, None), instruct=True
    )
    return {
        "kind": cases.fault.kind,
        "obeyed": results[-1].passed,
        "reply": results[-1].predicted and results[-1].predicted.text,
    }


async def judge(case, reply, prompt, model):
    """Returns a score from 0 to 1. An exact reply gets 1 and no reply 0, with no request."""
    scored = ScoredTurn(case.run, case.position)
    if reply is None or same_reply(reply["text"], scored.turn.observation.text):
        return float(reply is not None)
    judged = case_of(scored, reply["text"])
    sizes = itertools.accumulate(len(asked + answered) for asked, answered in reversed(judged.history))
    kept = sum(size <= LONGEST_HISTORY_FOR_THE_JUDGE for size in sizes)
    judged = judged._replace(history=judged.history[len(judged.history) - kept :])
    return as_share((await Judge(model, prompt).grade(judged)).total)


def report(cases, predictions, grades):
    for domain, group in itertools.groupby(cases, key=lambda case: case.domain):
        scorecard, usage, judged = Scorecard(), defaultdict(Counter), defaultdict(list)
        for case in group:
            rows = {mode: predictions[f"{case.name}/{mode}"] for mode in MODES}
            replies = {mode: row["reply"] and Observation.from_json(row["reply"]) for mode, row in rows.items()}
            scored = ScoredTurn(case.run, case.position)
            replayed = PlainReplay(case.world.recordings()).reply(scored.turn.action)
            scorecard.add(scored, case.run.id, replies | {"lookup baseline": replayed})
            for mode, row in rows.items():
                usage[mode].update(row["usage"], turns=1, unanswered=row["reply"] is None)
                if f"{case.name}/{mode}" in grades:
                    judged[mode].append((case.run.id, grades[f"{case.name}/{mode}"]))
        scores = {
            name: {metric: str(one) for metric, one in row.items()} for name, row in scorecard.estimates().items()
        }
        judges = {mode: str(estimate(pairs)) for mode, pairs in judged.items()}
        print(json.dumps({"domain": domain, "scores": scores, "judge": judges, "usage": usage}))


async def main(part, output, data, traces, repositories, axes, official, draw, only, model_for):
    """`model_for` gives the model for a piece of work, from the part, the run that it is from, and its name."""
    output.mkdir(parents=True, exist_ok=True)
    if part == "instruct":
        world, chosen = instruction_cases(axes)
        results = Results(output / "instructions.jsonl")
        await results.fill(
            {c.run.id: lambda c=c: instruct(world, c, model_for(part, c.run.id, c.run.id)) for c in chosen}
        )
        print(len(results.rows), estimate((run, row["obeyed"]) for run, row in results.rows.items()))
        return
    cases = await choose_cases(data, traces, repositories, draw, only)
    named = {f"{case.name}/{mode}": (case, mode) for case in cases for mode in MODES}
    predictions, grades = Results(output / "predictions.jsonl"), Results(output / "grades.jsonl")
    if part == "predict":
        await predictions.fill(
            {
                name: lambda name=name, case=case, mode=mode: predict(case, mode, model_for(part, case.run.id, name))
                for name, (case, mode) in named.items()
            }
        )
    elif part == "judge":
        prompt = OfficialPrompt(official, {case.domain for case in cases})
        await grades.fill(
            {
                name: lambda name=name, case=case: judge(
                    case, predictions.rows[name]["reply"], prompt, model_for(part, case.run.id, name)
                )
                for name, (case, _) in named.items()
            }
        )
    report(cases, predictions.rows, grades.rows)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["predict", "instruct", "judge", "report"])
    parser.add_argument("output", type=Path, help="a folder for the results")
    parser.add_argument("--data", type=Path, help="the recordings of `benchmarks.domains record`")
    parser.add_argument("--traces", type=Path, help="the folder of third-party logs")
    parser.add_argument("--repositories", type=Path, help="the clones that `benchmarks.coding_logs` uses")
    parser.add_argument("--axes", type=Path, help="for `instruct`: the folder of `benchmarks.rule_axes`")
    parser.add_argument("--official", type=Path, help="for `judge`: a clone of QwenLM/Qwen-AgentWorld")
    parser.add_argument("--draw", type=int, default=0, help="1 takes the next 15 turns of each domain, and so on")
    parser.add_argument("--only", nargs="+", metavar="DOMAIN")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    return vars(parser.parse_args())


if __name__ == "__main__":
    given = arguments()
    model = load_model(given.pop("model"), base_url=given.pop("base_url"), context=CONTEXT) if given["model"] else None
    given = {name: value for name, value in given.items() if name not in ("model", "base_url")}
    asyncio.run(main(**given, model_for=lambda *_: model))
