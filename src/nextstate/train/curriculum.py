"""Reads and checks a recipe's pools, and turns them into the rows that each stage trains on."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.parallel import map_concurrently
from nextstate.core.runs import Journal
from nextstate.core.types import DOMAIN_NAMES, Json, Trajectory
from nextstate.core.values import digest, seeded
from nextstate.evaluate.bench.make import TrainingData
from nextstate.evaluate.judge.judge import Judge
from nextstate.faults.catalogue import kinds_of
from nextstate.models.loading import WorldModel, load_model
from nextstate.models.retry import with_retries
from nextstate.traces.logs import read_logs
from nextstate.train import samples
from nextstate.train.reasoning import Teacher
from nextstate.train.recipe import Cpt, Recipe, Served, Sft
from nextstate.train.rendering import RenderedTurn, TurnRenderer
from nextstate.train.tokens import Encoded, Encoder

Pools = dict[str, list[Trajectory]]
_TEACHER_REQUESTS = 16


def _load(model: Served) -> WorldModel:
    return with_retries(load_model(model.model, base_url=model.base_url, preset="agentworld"))


def judge_of(model: Served | None) -> Judge | None:
    return Judge(_load(model)) if model else None


def read_pools(recipe: Recipe) -> Pools:
    """Reads the pools that the recipe uses. Raises if one is empty, two overlap, or a held-out fault is unknown."""
    names = list(recipe.stages)
    if recipe.evaluation.turns:
        names.append("test")
    pools: Pools = {}
    for name in names:
        folder = recipe.data / name
        pools[name] = list(read_logs(folder)) if any(folder.glob("*")) else []
        if not pools[name]:
            raise InputError(f"The pool {folder} is empty or missing. Run `nextstate split`.")
    for first, second in itertools.combinations(pools, 2):
        seen = TrainingData(pools[first])
        if shared := [run for run in pools[second] if seen.overlap(run)]:
            raise InputError(
                f"The pools {first} and {second} overlap in {len(shared)} trajectories, such as {shared[0].id} "
                f"({seen.overlap(shared[0])}). Make them with one call of `nextstate split`."
            )
    known = {kind for domain in DOMAIN_NAMES for kind in kinds_of(domain)}
    if unknown := [kind for kind in recipe.held_out_faults if kind not in known]:
        raise InputError(f'held_out_faults: no kind of fault named "{unknown[0]}". {suggest(unknown[0], known)}')
    return pools


def check_too_long(renderer: TurnRenderer) -> int:
    """Returns how many turns did not fit. Raises if there are any and the recipe does not allow skipping them."""
    domain_by_turn = {(run.id, position): run.domain for run, position in renderer.too_long}
    if domain_by_turn and renderer.rendering.too_long == "stop":
        run_id, position = next(iter(domain_by_turn))
        counts = ", ".join(f"{count} in {domain}" for domain, count in Counter(domain_by_turn.values()).items())
        raise InputError(
            f"{len(domain_by_turn)} turns would be cut off: {counts}, "
            f"such as turn {position + 1} of {run_id}. Raise `context` and `max_answer`, or set `too_long: skip`."
        )
    return len(domain_by_turn)


@dataclass(frozen=True)
class Curriculum:
    recipe: Recipe
    pools: Pools
    renderer: TurnRenderer
    encoder: Encoder
    track: Callable[[Sequence[Trajectory], str], Iterable[Trajectory]]

    def rows(self, name: str) -> list[Json]:
        """Returns a stage's rows. For SFT they are those without a teacher, which `taught_rows` may then replace."""
        stage = self.recipe.stages[name]
        rows: list[Json] = []
        for run in self.track(self.pools[name], f"Rendering {name}"):
            if isinstance(stage, Cpt):
                rows += map(self.encoder.encode, samples.cpt_samples(self.renderer, run, masked=stage.loss_mask))
            elif isinstance(stage, Sft):
                rows += map(self.encoder.encode, samples.sft_samples(self.renderer, run, stage.turns_each))
            else:
                for prompt in samples.rl_prompts(self.renderer, run):
                    rows.append({**prompt, "prompt": self.encoder.prompt(prompt["prompt"])})
        return self._with_corpora(rows, stage) if isinstance(stage, Cpt) else rows

    def _with_corpora(self, rows: list[Encoded], stage: Cpt) -> list[Encoded]:
        """Adds pieces of the corpora until they make up their share of the tokens, or run out."""
        pieces = list(self.encoder.corpus(stage.corpora, self.recipe.context))
        seeded(self.recipe.seed, "corpus").shuffle(pieces)
        room = sum(len(row["input_ids"]) for row in rows) * stage.corpus_share / (1 - stage.corpus_share)
        totals = itertools.accumulate(len(piece["input_ids"]) for piece in pieces)
        return rows + [piece for piece, total in zip(pieces, totals, strict=True) if total <= room]

    def taught_rows(self, stage: Sft, served: Served, path: Path) -> tuple[list[Encoded], int]:
        """Returns the rows with a teacher's answers, and how many turns were dropped. Answers are saved in `path`."""
        turns = []
        for run in self.pools["sft"]:
            for drawn in samples.draw_turns(self.renderer, run, stage.turns_each):
                turns.append(samples.reworded(drawn, self.recipe.seed))
        teacher = Teacher(_load(served), judge_of(stage.judge), stage.candidates, stage.threshold)
        answers = asyncio.run(_answers(teacher, turns, Journal(path)))
        rows = [
            self.encoder.encode(samples.taught_sample(turn, answer))
            for turn, answer in zip(turns, answers, strict=True)
            if answer and self.encoder.count(answer) < self.recipe.max_answer
        ]
        return rows, len(turns) - len(rows)


async def _answers(teacher: Teacher, turns: Sequence[RenderedTurn], journal: Journal) -> list[str | None]:
    """Returns the teacher's answer to each turn. It is asked only for those that the journal does not have."""
    entries = list(journal)
    journal.rewrite(entries)
    answers: dict[str, str | None] = {entry["prompt"]: entry["answer"] for entry in entries if "prompt" in entry}

    async def answer(turn: RenderedTurn) -> str | None:
        key = digest(turn.messages, turn.truth)
        if key not in answers:
            answers[key] = await teacher.answer(turn)
            journal.append({"prompt": key, "answer": answers[key]})
        return answers[key]

    return await map_concurrently(answer, turns, _TEACHER_REQUESTS)
