"""All seven domains, on held-out real episodes: from our explorers, and from other people's logs."""

import argparse
import asyncio
import functools
import itertools
import json
import statistics
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from nextstate import Scenario, Simulator, World, load_model, read_logs
from nextstate.agents.loop import ExplorerAgent, Limits, run_episode
from nextstate.core.edits import apply_edit, make_edit
from nextstate.core.values import canonical, compact, parse_or_text, same_reply
from nextstate.domains.base import Episode
from nextstate.evaluate.fidelity import PlainReplay, predict_turns
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.example.explorer import record_episode, starting_state
from nextstate.real.catalogue import explorer_of, real_environments
from nextstate.sim.layouts import Compact
from nextstate.state.facts import RecordedFacts
from nextstate.traces import store
from nextstate.traces.cleaning import TRAJECTORY_FILTERS, TURN_FILTERS, Cleaner

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGES = ["miniwob/click-checkboxes", "miniwob/login-user", "miniwob/click-option"]
THIRD_PARTY = {
    "mcp": ["tau2-bench/retail-toolorchestra.json.gz"],
    "search": ["chatml-tags"],
    "terminal": ["terminus-chat"],
    "swe": ["mini-swe-agent"],
    "web": ["browsergym-log"],
}
MODEL_TURNS = 20
MODES = ("grounded", "plain")


async def explore(domain, target, seed, steps):
    environment = real_environments(domain, target)()
    # The same three pages every time, as on a site of one's own. The explorer's seed still varies.
    page_seed = 0 if domain == "web" else seed
    rollout = await run_episode(environment, ExplorerAgent(explorer_of(domain), seed), page_seed, Limits(steps))
    return replace(rollout.trajectory, domain=domain)


async def record(data, repository, corpus, **_):
    """Resumes where it stopped."""
    plans = {
        "mcp": (50, record_episode),
        "terminal": (50, lambda seed: explore("terminal", None, seed, 20)),
        "search": (50, lambda seed: explore("search", corpus, seed, 20)),
        "swe": (20, lambda seed: explore("swe", repository, seed, 15)),
        "web": (45, lambda seed: explore("web", PAGES[seed % 3], seed, 8)),
        "os": (20, lambda seed: explore("os", "galculator", seed, 8)),
    }
    for domain, (episodes, make) in plans.items():
        for seed in range(len(store.ids_in(data / domain)), episodes):
            store.append(data / domain, [replace(await make(seed), id=f"{domain}-{seed}")])


def every_fifth(trajectories):
    return [t for n, t in enumerate(trajectories) if n % 5 != 4], trajectories[4::5]


def by_time(trajectory):
    cut = len(trajectory.turns) * 7 // 10
    later = replace(trajectory, turns=trajectory.turns[cut:], initial_state=trajectory.turns[cut - 1].observation.text)
    return [replace(trajectory, turns=trajectory.turns[:cut])], [replace(later, id=f"{trajectory.id}, later")]


def splits(data, traces):
    """The domain, the source, and pairs of what a world is built from and what is held out."""
    for folder in sorted(data.iterdir()):
        yield folder.name, "explorers", [every_fifth(list(read_logs(folder)))]
    # Some logs hold a run again as a prefix of itself, which would put held-out turns in the world.
    repeats_only = Cleaner({*TRAJECTORY_FILTERS, *TURN_FILTERS} - {"prefix", "duplicate"})
    for domain, paths in THIRD_PARTY.items():
        yield domain, "logs", [every_fifth(list(repeats_only.clean(read_logs(*(traces / path for path in paths)))))]
    yield (
        "android",
        "logs",
        [by_time(trajectory) for trajectory in read_logs(traces / "autodroid", traces / "droidbot")],
    )


def transition(trajectory, position):
    screen = trajectory.turns[position - 1].observation.text if position else trajectory.initial_state
    action = trajectory.turns[position].action
    return screen, action.name, canonical(action.arguments)


def agreed_transitions(recorded):
    """Each screen and action that was recorded twice or more, always with the same result."""
    results = defaultdict(list)
    for trajectory in recorded:
        for position, turn in enumerate(trajectory.turns):
            results[transition(trajectory, position)].append(turn.observation.text)
    return {key for key, texts in results.items() if len(texts) > 1 and len(set(texts)) == 1}


async def without_model(domain, source, pairs, scorecard=None):
    """The counts, and each turn that is left for a model with its world."""
    counts, left = Counter(), []
    for recorded, held_out in pairs:
        world = World.build(recorded, state=starting_state() if (domain, source) == ("mcp", "explorers") else None)
        replay, agreed, outcomes = PlainReplay(recorded), agreed_transitions(recorded), []
        await predict_turns(functools.partial(Simulator, world), held_out, outcomes.append)
        for outcome in outcomes:
            truth, replayed = outcome.turn.observation.text, replay.reply(outcome.turn.action)
            is_silent = not truth.strip() or (domain == "terminal" and truth.strip().count("\n") == 1)
            counts.update(turns=1, answered=bool(outcome.predicted), exact=outcome.exact, empty=is_silent)
            counts.update(empty_exact=is_silent and outcome.exact, replay_answered=bool(replayed))
            counts.update(replay_exact=(replay_exact := bool(replayed and same_reply(replayed.text, truth))))
            if domain == "android" and transition(outcome.trajectory, outcome.position) in agreed:
                counts.update(agreed=1, agreed_answered=bool(outcome.predicted), agreed_exact=outcome.exact)
                counts.update(agreed_replay_answered=bool(replayed), agreed_replay_exact=replay_exact)
            if scorecard is not None:
                predictions = {"simulator": outcome.predicted, "lookup baseline": replayed}
                scorecard.add(ScoredTurn(outcome.trajectory, outcome.position), outcome.trajectory.id, predictions)
            left += [] if outcome.predicted else [(world, outcome)]
    return {name: int(count) for name, count in counts.items()}, left


async def table(data, traces, **_):
    for domain, source, pairs in splits(data, traces):
        scorecard = Scorecard()
        counts, _ = await without_model(domain, source, pairs, scorecard)
        print(json.dumps({"domain": domain, "source": source, **counts, "scores": scorecard.summary()}), flush=True)


async def with_model(data, traces, model, base_url, only, modes, **_):
    """The shortest turns that need a model, from the explorers where a domain has one."""
    for domain, source, pairs in splits(data, traces):
        if (source == "logs" and domain != "android") or (only and domain not in only):
            continue
        _, left = await without_model(domain, source, pairs)
        left = [pair for pair in left if pair[1].turn.observation.text.strip()]
        chosen = sorted(left, key=lambda pair: len(pair[1].turn.observation.text))[:MODEL_TURNS]
        chosen.sort(key=lambda pair: (id(pair[0]), pair[1].trajectory.id, pair[1].position))  # For the cache.
        longest = max(len(outcome.turn.observation.text) for _, outcome in chosen)
        chat = (
            None
            if model == "none"
            else load_model(
                model,
                base_url=base_url,
                preset="small",
                context=3072 if longest > 900 else 1800,
                max_tokens=60 + longest // 2,
            )
        )
        for mode in modes:
            counts, scorecard, began = Counter(), Scorecard(), time.process_time()
            for world, outcome in chosen:
                simulator = Simulator(world, model=chat, plain=mode == "plain")
                results = []
                await predict_turns(
                    lambda s=simulator: s,
                    [outcome.trajectory],
                    results.append,
                    scored=lambda turn, o=outcome: turn is o.turn,
                )
                counts.update(answered=bool(results[0].predicted), exact=results[0].exact, edits=simulator.usage.edits)
                counts.update(
                    calls=simulator.usage.calls,
                    edits_applied=simulator.usage.edits_applied,
                    edits_right=results[0].exact and simulator.usage.edits_applied > 0,
                )
                moment = ScoredTurn(outcome.trajectory, outcome.position)
                scorecard.add(moment, outcome.trajectory.id, {"model": results[0].predicted})
            row = {"domain": domain, "mode": mode, "turns": len(chosen)} | {name: int(n) for name, n in counts.items()}
            row["cpu_seconds"] = round(time.process_time() - began)
            print(json.dumps(row | {"scores": scorecard.summary()}), flush=True)


async def edits(data, traces, **_):
    """On GUI turns that keep 80% of their lines: an edit's share of the whole observation's tokens."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER, model_max_length=10**9)
    sources = {"web, explorers": [data / "web"], "os, explorers": [data / "os"]}
    sources |= {
        "web, logs": [traces / "browsergym-log", traces / "tapeagents"],
        "android, logs": [traces / "autodroid", traces / "droidbot"],
    }
    for name, paths in sources.items():
        shares, exact = [], 0
        for trajectory in read_logs(*paths):
            screens = [trajectory.initial_state, *(turn.observation.text for turn in trajectory.turns)]
            for old, new in itertools.pairwise(screen.split("\n") for screen in screens):
                if old != new and sum((Counter(old) & Counter(new)).values()) >= 0.8 * len(new):
                    edit = make_edit(old, new)
                    exact += apply_edit(old, edit) == new
                    shares.append(len(tokenizer.encode(compact(edit))) / len(tokenizer.encode("\n".join(new))))
        print(
            json.dumps(
                {
                    "source": name,
                    "turns": len(shares),
                    "exact": exact,
                    "median_share": round(statistics.median(shares), 3),
                }
            )
        )


async def tokens(data, traces, **_):
    """What a model that is always right would write over whole held-out episodes, as a share of `--plain`'s."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER, model_max_length=10**9)
    for domain, source, pairs in splits(data, traces):
        counts = Counter()
        for recorded, held_out in pairs:
            world = World.build(recorded, state=starting_state() if (domain, source) == ("mcp", "explorers") else None)
            for run in held_out:
                episode = Episode(RecordedFacts(world.index.facts, seed=0), start=run.initial_state)
                tracker = world.trackers(Scenario(), None)(episode)
                for turn in run.turns:
                    action, reply = turn.action, turn.observation
                    is_known = tracker.validate(action) or tracker.recall(action)
                    answers = [""] if is_known else right_answers(reply, tracker.question(action).base)
                    own = {
                        "plain": len(tokenizer.encode(reply.text)),
                        "ours": min(len(tokenizer.encode(a)) for a in answers),
                    }
                    counts.update(
                        own | {f"{n}_in_writes": own[n] for n in own if world.spec.effect_of(action) != "read"}
                    )
                    tracker.commit(action, reply)
        print(json.dumps({"domain": domain, "source": source, **counts, "share": counts["ours"] / counts["plain"]}))


def right_answers(reply, base):
    yield Compact().observation(reply)
    value = reply.text.split("\n") if isinstance(base, list) else parse_or_text(reply.text)
    if base is not None and type(value) is type(base) and not reply.is_error:
        yield compact({"edit": make_edit(base, value)})


if __name__ == "__main__":
    parts = {"record": record, "table": table, "model": with_model, "edits": edits, "tokens": tokens}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="where the explorers' recordings are kept")
    parser.add_argument("--traces", type=Path, help="the folder of third-party logs")
    parser.add_argument("--repository", help="for `record`: a Python repository with tests")
    parser.add_argument("--corpus", help="for `record`: a folder of text pages")
    parser.add_argument("--model", default=TOKENIZER)
    parser.add_argument("--base-url")
    parser.add_argument("--only", nargs="+", metavar="DOMAIN", help="for `model`: just these domains")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="for `model`")
    arguments = vars(parser.parse_args())
    asyncio.run(parts[arguments["part"]](**arguments))
