"""The command that hands training data, or a whole job, to another stack."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from nextstate.cli import options, reading
from nextstate.cli.output import emit, note, progress, say
from nextstate.cli.overwrite_guard import EXPORT_MARK
from nextstate.core.errors import InputError


class Stack(StrEnum):
    TRL = "trl"
    SWIFT = "ms-swift"
    LLAMA_FACTORY = "llama-factory"
    VERL = "verl"


class ExportStage(StrEnum):
    CPT = "cpt"
    SFT = "sft"
    RL = "rl"
    WARM_UP = "warm-up"


def export(
    logs: options.Logs,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Gets the data, and any STAGE.sh.")],
    stack: Annotated[Stack, Option("--for", help="Who will read it.")] = Stack.TRL,
    stage: Annotated[ExportStage | None, Option(help="By default cpt, or rl for verl.")] = None,
    grounded: Annotated[
        bool, Option("--grounded", help="Only the turns that need a model, with the known facts.")
    ] = False,
    context: Annotated[int, Option(min=512, help="In tokens, generously estimated.")] = 32_768,
    control_share: Annotated[float, Option(min=0, max=1, help="Of the runs, those that also give an instruction.")] = 0,
    seed: Annotated[int, Option(help="Decides the loss mask and the turns that are drawn.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Write training data for another stack. For verl and ms-swift, also the reward and a launch file."""
    from nextstate.core.files import write_text
    from nextstate.http.inference import has_requests, with_operations
    from nextstate.models.endpoint import estimated_tokens
    from nextstate.train import samples
    from nextstate.train.export import export_prompts, export_samples
    from nextstate.train.jobs import JOB_STACKS, RL_STAGES, write_job
    from nextstate.train.recipe import Rendering, Sft
    from nextstate.train.rendering import TurnRenderer

    stage = stage or (ExportStage.RL if stack == Stack.VERL else ExportStage.CPT)
    if stack == Stack.LLAMA_FACTORY and stage in RL_STAGES:
        raise InputError(f"The stage {stage} is for trl, ms-swift and verl. llama-factory takes cpt and sft.")
    read = reading.open_logs(logs)
    runs = list(read)
    if has_requests(runs):
        runs, _ = with_operations(runs, ())
    report = reading.report(read)
    rendering = Rendering(context=context, max_answer=context // 3, control_share=control_share, seed=seed)
    rendering.forms = ["grounded" if grounded else "plain"]
    renderer = TurnRenderer(rendering, runs, estimated_tokens)
    path = output / f"{stage}.{'parquet' if stack == Stack.VERL else 'jsonl'}"
    write_text(output / EXPORT_MARK, "`nextstate export` made this folder, and may write its files again.\n")
    tracked_runs = progress(runs, "Rendering")
    if stage in RL_STAGES:
        rows = export_prompts(
            (prompt for run in tracked_runs for prompt in samples.rl_prompts(renderer, run)), stack, path
        )
    else:
        count = Sft().turns_each
        by_run = (
            samples.cpt_samples(renderer, run)
            if stage == ExportStage.CPT
            else samples.sft_samples(renderer, run, count)
            for run in tracked_runs
        )
        rows = export_samples((sample for run_samples in by_run for sample in run_samples), stack, path)
    if renderer.too_long:
        note(f"Left out {len(renderer.too_long)} turns that do not fit. Raise --context to keep them.")
    job = write_job(stack, stage, path, rendering) if stack in JOB_STACKS else None
    if job and rows < job.least_rows:
        note(f"One batch takes {job.least_rows} rows. Export more logs, or lower the batch in {job.launch_file}.")
    if as_json:
        launch = str(job.launch_file) if job else None
        emit({"file": str(path), "launch": launch, "rows": rows, "too_long": len(renderer.too_long)} | report)
    elif job:
        say(f"Wrote {rows} rows to {path}. Train on them with: sh {job.launch_file} MODEL")
    else:
        say(f"Wrote {rows} rows to {path}. Next, give that file to {stack} as its data set.")
