"""The command that hands training data to another stack."""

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


def export(
    logs: options.Logs,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Gets STAGE.jsonl, or rl.parquet.")],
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
    """Write training data for another stack. TRL, ms-swift, LLaMA-Factory and verl get it with its loss masks."""
    from nextstate.core.files import write_text
    from nextstate.http.inference import has_requests, with_operations
    from nextstate.models.endpoint import estimated_tokens
    from nextstate.train import samples
    from nextstate.train.export import export_prompts, export_samples
    from nextstate.train.recipe import Rendering, Sft
    from nextstate.train.rendering import TurnRenderer

    stage = stage or (ExportStage.RL if stack == Stack.VERL else ExportStage.CPT)
    if stack != Stack.TRL and (stage == ExportStage.RL) != (stack == Stack.VERL):
        raise InputError("RL prompts are for trl and verl. The other stages are for trl, ms-swift and llama-factory.")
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
    if stage == ExportStage.RL:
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
    if as_json:
        emit({"file": str(path), "rows": rows, "too_long": len(renderer.too_long)} | report)
    else:
        say(f"Wrote {rows} rows to {path}. docs/training.md says how {stack} reads them.")
