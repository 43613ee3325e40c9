"""Builds a world from HAR files that Chromium wrote while a page used json-server, and scores it on other tasks.

The tasks are those of the systems benchmark: its training tasks with other seeds, and its test tasks, which make calls
of kinds that the HAR files lack. There is no program, no specification and no model.
"""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright

from benchmarks.systems import json_server, report
from benchmarks.systems.base import record_tasks
from benchmarks.systems.measure import Score
from benchmarks.systems.scripted import FIRST_TEST_SEED, TEST_EPISODES, TRAINING_EPISODES
from benchmarks.systems.servers import write_files
from nextstate import Action, Observation, Simulator, World, read_logs
from nextstate.evaluate.coverage import cross_validated
from nextstate.evaluate.lockstep import lockstep

PAGE = {"public/index.html": '<link rel="stylesheet" href="style.css"><h1>Tasks</h1>', "public/style.css": "h1 {}"}
FETCH = """async ([url, method, body]) => {
    const headers = body ? {"Content-Type": "application/json"} : {};
    return (await fetch(url, {method, headers, body: body || undefined})).text();
}"""


class InBrowser:
    """A fresh json-server, whose calls are made by a page. Each episode leaves a HAR file in `folder`."""

    tools = ()

    def __init__(self, browser, folder):
        self._browser = browser
        self._folder = folder
        self._root = Path(tempfile.mkdtemp())
        self._server = json_server.JsonServer(self._root)

    async def reset(self, seed=0):
        write_files(self._root, PAGE)
        await self._server.reset(seed)
        self._context = await self._browser.new_context(record_har_path=self._folder / f"{seed}.har")
        self._page = await self._context.new_page()
        await self._page.goto(str(self._server.request_for(Action("list_users")).url.join("/")))

    async def step(self, action):
        request = self._server.request_for(action)
        return Observation(
            await self._page.evaluate(FETCH, [str(request.url), request.method, request.content.decode()])
        )

    async def close(self):
        await self._context.close()
        await self._server.close()
        shutil.rmtree(self._root)


async def record(cache):
    parts = {
        "training": (json_server.TRAINING_TASKS, TRAINING_EPISODES, 0),
        "same-tasks": (json_server.TRAINING_TASKS, TEST_EPISODES, FIRST_TEST_SEED),
        "new-tasks": (json_server.TEST_TASKS, TEST_EPISODES, FIRST_TEST_SEED),
    }
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for part, (tasks, episodes, first_seed) in parts.items():
            if not (cache / part).exists():
                draft = cache / f"{part}.unfinished"
                await record_tasks(lambda draft=draft: InBrowser(browser, draft), tasks, episodes, first_seed)
                draft.rename(cache / part)


async def score(world, variant, test_runs):
    result = Score("json-server", variant, "rules")
    for seed, run in enumerate(map(world.as_calls, test_runs)):
        simulator = Simulator(world)
        await simulator.reset(seed)
        async for pair in lockstep(simulator, run.turns, json_server.export()):
            result.add(run.origin.file, pair)
    return result


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.from_har", description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("runs/har"), metavar="DIR")
    parser.add_argument("--show-wrong", action="store_true", help="print each wrong reply beside the real one")
    arguments = parser.parse_args()
    asyncio.run(record(arguments.cache))
    for variant, state in (("export", json_server.export()), ("logs", None)):
        world, _ = cross_validated(World.build(read_logs(arguments.cache / "training"), state=state))
        world.save(arguments.cache / variant)
        for part in ("same-tasks", "new-tasks"):
            result = asyncio.run(score(world, variant, read_logs(arguments.cache / part)))
            if arguments.show_wrong:
                print(report.wrong_replies(result))
            share = f"{result.exact} of {result.calls} exact ({result.exact / result.calls:.1%})"
            print(f"{variant}, {part}: {share}, {result.wrong} wrong, {result.unanswered} unanswered")


if __name__ == "__main__":
    main()
