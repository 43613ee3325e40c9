"""From a recipe's pools to each stage's rows, with every check that can be made before training starts."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.runs import Journal
from nextstate.core.types import DOMAIN_NAMES, Json, Trajectory
from nextstate.core.values import seeded
from nextstate.evaluate.bench.make import TrainingData
from nextstate.evaluate.judge.judge import Judge
from nextstate.faults.catalogue import kinds_of
from nextstate.models.loading import WorldModel, load_model
from nextstate.models.retry import with_retries
from nextstate.traces.logs import read_logs
from nextstate.train import samples
from nextstate.train.lessons import RenderedTurn, TurnRenderer
from nextstate.train.reasoning import Teacher
from nextstate.train.recipe import Cpt, Recipe, Served, Sft
from nextstate.train.tokens import Encoded, Encoder

Pools = dict[str, list[Trajectory]]
_TEACHER_REQUESTS = 16


def served(model: Served) -> WorldModel:
    return with_retries(load_model(model.model, base_url=model.base_url, preset="agentworld"))


def judge_of(model: Served | None) -> Judge | None:
    return Judge(served(model)) if model else None


def read_pools(recipe: Recipe) -> Pools:
    pools: Pools = {}
    for name in [*recipe.stages, *["test"] * bool(recipe.evaluation.turns)]:
        pools[name] = list(read_logs(recipe.data / name)) if any((recipe.data / name).glob("*")) else []
        if not pools[name]:
            raise InputError(f"The pool {recipe.data / name} is empty or missing. Run `nextstate split`.")
    for first, second in itertools.combinations(pools, 2):
        seen = TrainingData(pools[first])
        if shared := [(run, kind) for run in pools[second] if (kind := seen.overlap(run))]:
            raise InputError(
                f"The pools {first} and {second} overlap in {len(shared)} trajectories, such as {shared[0][0].id} "
                f"({shared[0][1]}). Make them with one call of `nextstate split`."
            )
    known = {kind for domain in DOMAIN_NAMES for kind in kinds_of(domain)}
    for kind in set(recipe.held_out_faults) - known:
        raise InputError(f'held_out_faults: no kind of fault named "{kind}". {suggest(kind, known)}')
    return pools


def refuse_losses(tutor: TurnRenderer) -> int:
    """How many turns did not fit, where the recipe allows that."""
    lost = {(run.id, at): run.domain for run, at in tutor.too_long}
    if lost and tutor.rendering.too_long == "stop":
        (id, at), counts = next(iter(lost)), Counter(lost.values())
        raise InputError(
            f"{len(lost)} turns would be cut off: {', '.join(f'{n} in {d}' for d, n in counts.items())}, "
            f"such as turn {at + 1} of {id}. Raise `context` and `max_answer`, or set `too_long: skip`."
        )
    return len(lost)


@dataclass(frozen=True)
class Curriculum:
    recipe: Recipe
    pools: Pools
    tutor: TurnRenderer
    encoder: Encoder
    track: Callable[[Sequence[Trajectory], str], Iterable[Trajectory]]

    def rows(self, stage: str) -> list[Json]:
        """Where there is a teacher, this is what SFT would be without it, which has the same prompts."""
        runs, settings = self.track(self.pools[stage], f"Rendering {stage}"), self.recipe.stages[stage]
        if isinstance(settings, Cpt):
            return self._with_corpora(
                self._encoded(
                    s for run in runs for s in samples.cpt_samples(self.tutor, run, masked=settings.loss_mask)
                ),
                settings,
            )
        if isinstance(settings, Sft):
            return self._encoded(s for run in runs for s in samples.sft_samples(self.tutor, run, settings.turns_each))
        prompts = (prompt for run in runs for prompt in samples.rl_prompts(self.tutor, run))
        return [{**prompt, "prompt": self.encoder.prompt(prompt["prompt"])} for prompt in prompts]

    def _encoded(self, made: Iterable[samples.TrainingSample]) -> list[Encoded]:
        return [*map(self.encoder.encode, made)]

    def _with_corpora(self, rows: list[Encoded], stage: Cpt) -> list[Encoded]:
        """The corpora make up their share of the tokens, as far as they reach."""
        pieces = list(self.encoder.corpus(stage.corpora, self.recipe.context))
        seeded(self.recipe.seed, "corpus").shuffle(pieces)
        room = sum(len(row["input_ids"]) for row in rows) * stage.corpus_share / (1 - stage.corpus_share)
        totals = itertools.accumulate(len(piece["input_ids"]) for piece in pieces)
        return rows + [piece for piece, total in zip(pieces, totals, strict=True) if total <= room]

    def taught_rows(self, stage: Sft, teacher: Served, path: Path) -> tuple[list[Encoded], int]:
        """The rows, and how many lessons were dropped. The teacher's answers are saved in `path` as they come."""
        drawn = (one for run in self.pools["sft"] for one in samples.draw_lessons(self.tutor, run, stage.turns_each))
        lessons = [samples.reworded(lesson, self.recipe.seed) for lesson, _ in drawn]
        asked = Teacher(served(teacher), judge_of(stage.judge), stage.candidates, stage.threshold)
        answers = asyncio.run(_answers(asked, lessons, Journal(path)))
        fitting = {
            at: text for at, text in answers.items() if text and self.encoder.count(text) < self.recipe.max_answer
        }
        return self._encoded(samples.taught_sample(lessons[at], fitting[at]) for at in sorted(fitting)), len(
            lessons
        ) - len(fitting)


async def _answers(teacher: Teacher, lessons: Sequence[RenderedTurn], journal: Journal) -> dict[int, str | None]:
    journal.rewrite(saved := list(journal))
    answers = {entry["lesson"]: entry["answer"] for entry in saved}
    waiting = (at for at in range(len(lessons)) if at not in answers)

    async def work() -> None:
        for at in waiting:
            answers[at] = await teacher.answer(lessons[at])
            journal.append({"lesson": at, "answer": answers[at]})

    await asyncio.gather(*(work() for _ in range(_TEACHER_REQUESTS)))
    return answers
