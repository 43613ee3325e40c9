"""One model takes a recipe's tests. What it has done is kept, so a rerun does the rest."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from nextstate.agents.policy import PolicyAgent, Template
from nextstate.core.errors import NextstateError
from nextstate.core.runs import Journal
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text, seeded
from nextstate.evaluate.stress import outcome_of
from nextstate.models.decoding import Decoder
from nextstate.models.engine import Engine
from nextstate.traces.secrets import scrub_value
from nextstate.train import weights
from nextstate.train.agent.commands import run_command
from nextstate.train.agent.recipe import AgentRecipe
from nextstate.train.agent.rollouts import WIDTH
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.fitting import processes


@dataclass(frozen=True)
class AgentTest:
    recipe: AgentRecipe
    playground: Callable[[str], TaskSet]
    model: str
    folder: Path
    note: Callable[[str], None]

    def episodes(self) -> list[dict[str, Json]]:
        """One in which the simulator failed is played again by the next run."""
        journal = Journal(self.folder / "episodes.jsonl")
        journal.rewrite(kept := [entry for entry in journal if not entry["invalid"]])
        done = {(entry["place"], entry["scenario"]) for entry in kept}
        cases = [(test, name) for test in self.recipe.tests for name in self.playground(test).names]
        if left := [case for case in cases if case not in done]:
            self.note(f"Testing {self.model} on {len(left)} episodes...")
            asyncio.run(self._play(left, journal))
        entries = list(journal)
        for test in self.recipe.tests:
            own = [entry for entry in entries if entry["place"] == test]
            if all(entry["invalid"] for entry in own):
                reason = own[-1]["reasons"][0]
                raise NextstateError(f'The simulator failed throughout "{test}": {reason} The same command resumes.')
        return entries

    def commands(self, seed: int) -> list[dict[str, Json]]:
        journal = Journal(self.folder / "commands.jsonl")
        journal.rewrite(kept := [entry for entry in journal if entry["test"] in self.recipe.test_commands])
        for test, command in self.recipe.test_commands.items():
            if not any(entry["test"] == test for entry in kept):
                printed = run_command(command, {"model": self.model, "seed": str(seed)})
                journal.append({"test": test, "result": parse_or_text(printed)})
        return list(journal)

    async def _play(self, cases: Sequence[tuple[str, str]], journal: Journal) -> None:
        template, waiting = Template(weights.load_tokenizer(self.model)), iter(cases)
        engine = Engine(Decoder(weights.load_for_use(self.model, processes().device), template.stops, WIDTH))
        agents = functools.partial(PolicyAgent, template, engine.sample, self.recipe.agent)

        async def work() -> None:
            for test, name in waiting:
                trial = self.playground(test).trial(name, seeded(0, test, name))
                outcome = outcome_of(trial, await self.playground(test).play(trial, agents))
                journal.append(scrub_value({"place": test} | asdict(outcome)))

        await asyncio.gather(*(work() for _ in range(WIDTH)))
