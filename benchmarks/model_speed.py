"""Steps that need a model, on real terminal episodes: the embedded model beside stock `generate` and llama-server."""

import argparse
import asyncio
import contextlib
import json
import time
from dataclasses import replace

import torch
import transformers

from benchmarks.domains import explore
from benchmarks.llama import llama_server
from nextstate import Simulator, SimulatorError, World, load_model
from nextstate.domains.base import Question
from nextstate.evaluate.statistics import estimate
from nextstate.models.chat import CutOff, Request
from nextstate.sim.layouts import AgentWorld, UnreadableAnswer
from nextstate.train.recipe import Rendering
from nextstate.train.rendering import TurnRenderer

LONGEST_ANSWER, AT_ONCE = 96, 16


def stock(name):
    """A padded batch for each turn, as one would write it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    model.to(torch.accelerator.current_accelerator())

    async def answers(episodes):
        turns = []
        for rendered_turns in zip(*episodes, strict=True):
            chats = [lesson.messages for lesson in rendered_turns]
            given = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
            ids = model.generate(**given.to(model.device), max_new_tokens=LONGEST_ANSWER, do_sample=False)
            turns.append(tokenizer.batch_decode(ids[:, given["input_ids"].shape[1] :], skip_special_tokens=True))
        return zip(*turns, strict=True)

    return answers


async def ours(name, base_url=None):
    chat = load_model(name, base_url=base_url).chat

    async def answer(messages):
        try:
            return (await chat.complete(Request(messages, LONGEST_ANSWER, temperature=0))).text
        except CutOff:
            return ""

    async def play(rendered_turns):
        return [await answer(lesson.messages) for lesson in rendered_turns]

    with contextlib.suppress(CutOff):
        await chat.complete(Request([{"role": "user", "content": "Load."}], 1))
    return lambda episodes: asyncio.gather(*map(play, episodes))


def is_exact(lesson, answer):
    with contextlib.suppress(UnreadableAnswer):
        return AgentWorld().read(answer, Question()).value.strip() == lesson.truth.strip()
    return False


async def report(name, answers, episodes):
    start = time.perf_counter()
    given = list(await answers(episodes))
    rate = sum(map(len, episodes)) / (time.perf_counter() - start)
    pairs = ((n, pair) for n, own in enumerate(episodes) for pair in zip(own, given[n], strict=True))
    exact = estimate((str(n), is_exact(*pair)) for n, pair in pairs)
    row = {"by": name, "episodes": len(episodes), "steps_a_second": round(rate, 3), "exact": exact.summary()}
    print(json.dumps(row), flush=True)


async def speed(model, turns):
    runs = [replace(await explore("terminal", None, 5000 + n, turns), id=str(n)) for n in range(AT_ONCE + 1)]
    tutor = TurnRenderer(Rendering(context=4096, demonstrations=0), runs, load_model(model).chat.count_tokens)
    first, *others = await asyncio.to_thread(lambda: [list(tutor.rendered_turns(run, "plain")) for run in runs])
    for episodes in ([first], others):
        await report("stock generate", stock(model), episodes)
        await report("embedded", await ours(model), episodes)
        with llama_server(model, "-np", len(episodes), "-c", 2048 * len(episodes)) as url:
            await report("llama-server", await ours(model, url), episodes)


async def cache(model, turns):
    """With `plain`, the model answers every step."""
    runs = [replace(await explore("terminal", None, 5000 + n, turns), id=str(n)) for n in range(6)]
    with llama_server(model, "-np", 1, "-c", 8192) as url:
        served = load_model(model, base_url=url, context=8192, max_tokens=2 * LONGEST_ANSWER)
        await (simulator := Simulator(World.build(runs[1:]), model=served, plain=True)).reset()
        for turn in runs[0].turns:
            with contextlib.suppress(SimulatorError):
                await simulator.step(turn.action)
    usage = simulator.usage
    print(
        json.dumps(vars(usage) | {"failures": simulator.failures, "share": usage.cached_tokens / usage.prompt_tokens})
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "cache"])
    parser.add_argument("model", help="a SmolLM2 that `nextstate train` has taught the terminal")
    parser.add_argument("--turns", type=int, default=20)
    given = parser.parse_args()
    transformers.logging.set_verbosity_error()
    asyncio.run({"speed": speed, "cache": cache}[given.part](given.model, given.turns))
