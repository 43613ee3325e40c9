"""AgentWorldBench, with upstream's flags and files."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from nextstate.cli import options, reading
from nextstate.cli.output import counting, emit, next_step, note, points, progress, say, show_scorecard, table
from nextstate.core.errors import InputError
from nextstate.core.parallel import on_ray
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.evaluate.bench.batch import BenchBatch, BenchStep
    from nextstate.evaluate.bench.rows import BenchRow
    from nextstate.models.loading import WorldModel
    from nextstate.sim.model_predictor import Usage

app = Typer(
    help="Measure a world model on AgentWorldBench, or on your own logs.", no_args_is_help=True, rich_markup_mode=None
)

Predictions = Annotated[Path, Option(metavar="FILE", help="What `infer` or `judge` wrote, or upstream's script did.")]
OutputDir = Annotated[Path, Option("--output-dir", "-o", metavar="FOLDER", help="Results already there are kept.")]
MaxTokens = Annotated[int, Option(min=1, help="The longest answer.")]
Temperature = Annotated[float, Option(min=0)]
Concurrency = Annotated[int, Option(min=1, help="Requests in flight.")]
JudgeModel = Annotated[str, Option("--judge-model", "--judge", help="A served name, or a Hub id or folder.")]
JudgeApiKey = Annotated[str | None, Option(help="By default NEXTSTATE_API_KEY, or for OpenAI OPENAI_API_KEY.")]
MaxRetries = Annotated[int, Option(min=1, help="How often to ask for a readable verdict.")]
_SHOWN = 10


@app.command()
def infer(
    data_dir: Annotated[Path, Option(metavar="FOLDER", help="Holds DOMAIN_test.jsonl files.")],
    model_name: Annotated[str, Option("--model-name", "--model", help="A served name, or a Hub id or folder.")],
    model_base_url: Annotated[str | None, Option("--model-base-url", "--base-url", help="Its endpoint.")] = None,
    model_api_key: Annotated[str | None, Option(help="By default NEXTSTATE_API_KEY.")] = None,
    output_dir: OutputDir = Path("results"),
    max_tokens: MaxTokens = 32_768,
    temperature: Temperature = 0.6,
    concurrency: Concurrency = 64,
    grounded: Annotated[bool, Option("--grounded", help="Ask our simulator, which asks the model the rest.")] = False,
    world: Annotated[list[Path] | None, Option(help="Its world for one domain. Implies --grounded.")] = None,
    ray: options.OnRay = False,
    as_json: options.AsJson = False,
) -> None:
    """Predict each row's observation, into predictions.jsonl."""
    from nextstate.evaluate.bench.steps import inferring, simulating
    from nextstate.models.budget import BUDGET
    from nextstate.sim.model_predictor import Usage
    from nextstate.sim.world import World

    if not (files := sorted(data_dir.glob("*_test.jsonl"))):
        raise InputError(f"{data_dir} holds no DOMAIN_test.jsonl. Download AgentWorldBench, or use `bench make`.")
    if ray and (world or math.isfinite(min(BUDGET.tokens, BUDGET.cost))):
        raise InputError("--ray cannot go with --world or a budget, which live in one process.")
    rows, malformed = _read(files)
    # A key for OpenAI is not sent to whichever server holds the world model.
    key = model_api_key or os.environ.get("NEXTSTATE_API_KEY", "EMPTY")
    usage = Usage()
    model = None if model_name == "none" else _model(model_name, model_base_url, key, max_tokens, temperature)
    if grounded or world:
        step = simulating(model, {loaded.spec.domain: loaded for loaded in map(World.load, world or ())}, usage)
    elif model:
        step = inferring(model, usage)
    else:
        raise InputError("With no model, only the simulator can answer. Add --grounded or --world.")
    batch = _run(step, rows, output_dir / "predictions.jsonl", concurrency, usage, ray=ray)
    failures = sum(row.prediction is None or "failure" in row.note("infer") for row in batch.results)
    if as_json:
        emit({"rows": len(rows), "model_failures": failures, "malformed": malformed, "usage": asdict(usage)})
    else:
        say(f"{batch.path} has {len(rows)} rows. The model gave no whole answer to {failures}.")
        say(next_step("score them", "bench", "score", "--predictions", batch.path))
    _report_errors(batch)


@app.command()
def judge(
    predictions: Predictions,
    judge_model: JudgeModel,
    judge_base_url: options.JudgeBaseUrl = None,
    judge_api_key: JudgeApiKey = None,
    output_dir: OutputDir = Path("results"),
    max_tokens: MaxTokens = 32_768,
    temperature: Temperature = 0.6,
    max_retries: MaxRetries = 3,
    concurrency: Concurrency = 64,
    official: Annotated[
        Path | None, Option(metavar="DIR", help="Use the prompts in this clone of QwenLM/Qwen-AgentWorld.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Grade each prediction on five dimensions, into judged.jsonl, and show the score."""
    from nextstate.evaluate.bench.steps import judging, without_verdict
    from nextstate.evaluate.judge.judge import Judge
    from nextstate.evaluate.judge.prompts import OfficialPrompt, own_prompt

    rows, malformed = _read([predictions], needs="gen")
    path = output_dir / "judged.jsonl"
    if predictions.resolve() == path.resolve():
        raise InputError(f"{predictions} is where the verdicts would go. Choose another --output-dir.")
    prompt = OfficialPrompt(official, {row.domain for row in rows}) if official else own_prompt
    grader = Judge(_model(judge_model, judge_base_url, judge_api_key, max_tokens, temperature), prompt, max_retries)
    step = judging(grader, official=bool(official))
    batch = _run(step, [*map(without_verdict, rows)], path, concurrency if judge_base_url else 1, grader.usage)
    _show(batch.results, {"malformed": malformed, "usage": asdict(grader.usage)}, as_json)
    _report_errors(batch)


@app.command()
def score(predictions: Predictions, as_json: options.AsJson = False) -> None:
    """Show the judge's score, and the scores that need no judge."""
    rows, malformed = _read([predictions])
    if not any("gen" in row.data or "failed" in row.data for row in rows):
        raise InputError(f"{predictions} holds no predictions. Run `bench infer` first.")
    _show(rows, {"malformed": malformed}, as_json)


@app.command()
def blind(
    predictions: Predictions,
    judge_model: JudgeModel,
    judge_base_url: options.JudgeBaseUrl = None,
    judge_api_key: JudgeApiKey = None,
    output_dir: OutputDir = Path("results"),
    max_tokens: MaxTokens = 32_768,
    temperature: Temperature = 0.6,
    max_retries: MaxRetries = 3,
    concurrency: Concurrency = 64,
    as_json: options.AsJson = False,
) -> None:
    """Test a judge: how often does it tell the real observation from the predicted one?"""
    from nextstate.evaluate.bench.steps import can_be_told_apart, testing_blind
    from nextstate.evaluate.judge.judge import Judge
    from nextstate.evaluate.statistics import estimate

    given, malformed = _read([predictions], needs="gen")
    if not (rows := [*filter(can_be_told_apart, given)]):
        raise InputError("Every prediction is missing or equal to the truth, so there is nothing to tell apart.")
    grader = Judge(_model(judge_model, judge_base_url, judge_api_key, max_tokens, temperature), tries=max_retries)
    path = output_dir / f"blind-{re.sub(r'[^A-Za-z0-9.]+', '-', judge_model)}.jsonl"
    batch = _run(testing_blind(grader), rows, path, concurrency if judge_base_url else 1, grader.usage)
    picks = [(row.trajectory_key, row.note("blind")) for row in batch.results if "picked" in row.note("blind")]
    accuracy = estimate((cluster, pick["picked"] == pick["real"]) for cluster, pick in picks)
    first = sum(pick["picked"] == "A" for _, pick in picks)
    if as_json:
        counts = {"pairs": len(picks), "picked_first": first, "judge_failures": len(rows) - len(picks)}
        emit({"accuracy": accuracy.summary() if accuracy else None, **counts, "malformed": malformed})
    else:
        say(f"{judge_model} found the real one in {accuracy or 'none'} of {len(picks)} pairs, where chance is 50%.")
        say(f"It picked the first answer {first} times.")
    _report_errors(batch)


@app.command()
@options.with_option_groups
def make(
    logs: options.Logs,
    output: Annotated[Path, Option("--output", "--output-dir", "-o", metavar="FOLDER", help="A new folder.")],
    train: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Logs or a world that the model learned from. Overlap is left out."),
    ] = None,
    seed: Annotated[int, Option(help="Decides which turns are drawn.")] = 0,
    domain: reading.Domain = None,
    *,
    log_options: reading.LogOptions,
    as_json: options.AsJson = False,
) -> None:
    """Make a benchmark in the same format from your own logs."""
    from nextstate.core.runs import Journal
    from nextstate.evaluate.bench.make import TrainingData, rows_of
    from nextstate.sim.world import World

    if any(output.glob("*_test.jsonl")):
        raise InputError(f"{output} already holds a benchmark. Choose another -o.")
    sources = (
        World.load(path).recordings() if (path / "world.yaml").is_file() else log_options.open([path], domain)
        for path in train or ()
    )
    seen = TrainingData(run for source in sources for run in source)
    runs = log_options.open(logs, domain)
    overlap: Counter[str] = Counter()
    rows: dict[str, list[Json]] = defaultdict(list)
    for run in progress(runs, "Reading"):
        if kind := seen.overlap(run):
            overlap[kind] += 1
        else:
            for row in rows_of(run, seed):
                rows[run.domain].append(row.data)
    report = reading.report(runs)
    counts = {name: len(domain_rows) for name, domain_rows in rows.items()}
    if overlap:
        note(f"Left out for overlap with --train: {', '.join(f'{count} ({kind})' for kind, count in overlap.items())}")
    elif not train:
        note("Nothing was checked for overlap. Name the training data with --train.")
    if not rows:
        raise InputError("No turn is left for a benchmark. Add logs that the model has not seen.")
    for name, domain_rows in rows.items():
        Journal(output / f"{name}_test.jsonl").rewrite(domain_rows)
    if as_json:
        emit({"rows": sum(counts.values()), "domains": counts, "overlap": overlap} | report)
    else:
        say(f"Wrote {sum(counts.values())} rows to {output}: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
        say(next_step("predict them", "bench", "infer", "--data-dir", output, "--model", "MODEL"))


def _model(name: str, base_url: str | None, key: str | None, max_tokens: int, temperature: float) -> "WorldModel":
    from nextstate.models.loading import load_model
    from nextstate.models.retry import with_retries

    model = load_model(name, base_url=base_url)
    # Upstream's --max-tokens is only a cap. Keeping that much free would leave a smaller model no room for a prompt.
    preset = replace(model.preset, max_tokens=max_tokens, temperature=temperature)
    return with_retries(replace(model, preset=preset, api_key=key))


def _read(paths: list[Path], needs: str | None = None) -> tuple[list["BenchRow"], list[str]]:
    from nextstate.evaluate.bench.rows import read_rows

    rows, malformed = read_rows(paths, needs)
    _note_list(f"{len(malformed)} rows are malformed, and in no figure:", malformed)
    return rows, malformed


def _note_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        more = ["..."] if len(lines) > _SHOWN else []
        note("\n    ".join([heading, *lines[:_SHOWN], *more]))


def _run(
    step: "BenchStep", rows: Sequence["BenchRow"], path: Path, concurrency: int, usage: "Usage", *, ray: bool = False
) -> "BenchBatch":
    import asyncio

    from nextstate.evaluate.bench.batch import BenchBatch

    def tokens() -> str:
        return f"{usage.prompt_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"

    batch = BenchBatch(step, rows, path)
    left = len(batch.pending)
    with counting(f"{left} rows to go into {path}, which has {len(rows) - left}", left) as advance:
        if ray:
            batch.run_on_workers(on_ray, concurrency, advance)
            return batch
        asyncio.run(batch.run(concurrency, lambda: advance(tokens())))
    note(f"This run used {tokens()}.")
    return batch


def _report_errors(batch: "BenchBatch") -> None:
    if errors := batch.errors:
        _note_list(f"{len(errors)} rows are saved as failed. The same command tries them again.", errors)
        if len(errors) == len(batch.rows):
            raise Exit(1)


def _show(rows: Sequence["BenchRow"], extra: dict[str, Json], as_json: bool) -> None:
    from nextstate.evaluate.bench.score import report_on

    report = report_on(rows)
    if as_json:
        emit(report.summary() | extra)
        return
    show_scorecard(report.scorecard)
    if lost := report.overall.request_failures:
        note(f"The requests for {lost} rows failed, so they are in no figure. Run `bench infer` again.")
    if not any("failed" in row.data for row in rows):
        say("No judge has seen these rows. `bench judge` gives the official and the strict score.")
        return
    lines = []
    for name, tally in (report.domains | {"overall": report.overall}).items():
        counts = [tally.rows, tally.model_failures, tally.judge_failures]
        dimensions = [points(estimate, interval=False) for estimate in tally.dimensions.values()]
        lines.append([name, *counts, points(tally.official), points(tally.strict), *dimensions])
    table(["", "rows", "model failed", "judge failed", "official", "strict", *report.overall.dimensions], lines)
    reasons = ", and ".join(report.incomparable)
    say(f"This is not comparable with the paper: {reasons}." if reasons else "This is comparable with the paper.")
