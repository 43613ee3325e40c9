"""The command that invents search worlds."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nextstate.cli import options
from nextstate.cli.output import counting, emit, note, say, show_rejections, working
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.synth.fiction.world import Commission
    from nextstate.synth.writer import DataGenerator

_SUMMED = ("rows", "pages", "questions", "unreachable")
_DISTINCT = ("schemas", "schema_shapes", "wordings", "question_structures")


class Style(StrEnum):
    FUTURE = "future"
    LONG_TAIL = "long-tail"
    PRIVATE = "private"
    REALISTIC = "realistic"


class QuestionKind(StrEnum):
    FACT = "fact"
    HOPS = "hops"
    COMPARISON = "comparison"
    TABLE = "table"
    FILTERED = "filtered"
    EXTREME = "extreme"
    NESTED = "nested"


def invent(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="The world, or a folder of them. Resumes.")
    ],
    premise: Annotated[str, Argument(help="One line on what the world is about.")] = "",
    like: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Sample documents, or a folder of them, to take nouns from.")
    ] = None,
    style: Annotated[list[Style] | None, Option(help="By default, each in turn.")] = None,
    count: Annotated[int, Option(min=1, help="How many worlds.")] = 1,
    rows: Annotated[int | None, Option(min=20, max=20_000, help="In each database. By default, 300 to 500.")] = None,
    questions: Annotated[int, Option(min=1, help="For each world.")] = 14,
    kind: Annotated[list[QuestionKind] | None, Option(help="Of question. By default, each in turn.")] = None,
    on_demand: Annotated[
        bool, Option("--on-demand", help="Store facts only. The world model writes a page when it is opened.")
    ] = False,
    factbook: Annotated[
        bool, Option("--factbook", help="Invent nothing: ask the same kinds of question about a real corpus.")
    ] = False,
    seed: Annotated[int, Option(help="The same seed gives the same worlds.")] = 0,
    model: options.WritingModel = None,
    base_url: options.BaseUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Invent search worlds. Each has a database, pages written from it, and questions with their answers."""
    import asyncio

    from nextstate.core.runs import Run
    from nextstate.core.values import digest
    from nextstate.synth.fiction.design import read_premise
    from nextstate.synth.fiction.factbook import ask_about_the_factbook
    from nextstate.synth.fiction.world import Commission
    from nextstate.synth.writer import DataGenerator

    if factbook and (premise or like or style or rows or on_demand or model or count > 1):
        raise InputError("--factbook invents nothing, so it goes only with --questions, --kind and --seed.")
    if (output / "world.yaml").exists() and not (output / "run.json").exists():
        raise InputError(f"{output} holds another world. Choose another -o.")
    styles = [option.value for option in style or Style]
    kinds = [option.value for option in kind or QuestionKind]
    chosen = options.writing_model(model, base_url)
    about = read_premise(premise, _documents(like or []))
    commission = Commission(about, styles, rows, questions, on_demand, seed, kinds)
    settings = {"premise": premise, "count": count, "model": model, "factbook": factbook}
    run = Run(output, "invent", settings | {"inputs": digest(repr(commission))})
    generator = DataGenerator(chosen, output / "answers.jsonl") if chosen else None
    made = {entry["world"]: entry for entry in run.episodes}
    if factbook:
        with working("Writing the Factbook's pages and questions"):
            made[0] = asyncio.run(ask_about_the_factbook(output, questions, seed, kinds))
    folders = {
        number: output / f"{number:04d}" if count > 1 else output for number in range(count) if number not in made
    }
    with counting("Making worlds", len(folders)) as advance:
        for number, counts in zip(folders, _invented(commission, folders, generator), strict=True):
            made[number] = {"world": number} | counts
            run.episodes.append(made[number])
            advance()
    result = {"worlds": count} | {name: sum(entry[name] for entry in made.values()) for name in _SUMMED}
    result |= {name: len({item for entry in made.values() for item in entry[name]}) for name in _DISTINCT}
    summary = {**result, "model": generator.counts if generator else {}}
    run.finish(summary)
    if result["questions"] < count * questions:
        note(f"Only {result['questions']} good questions could be drawn. More --rows would give more.")
    if as_json:
        emit(summary)
        return
    show_rejections(generator.counts if generator else {})
    say(
        "{}: {worlds} worlds, {schemas} schemas, {rows} rows, {pages} pages, {questions} questions.".format(
            output, **result
        )
    )
    first = output / "0000" if count > 1 else output
    real = f" --real {output / 'corpus'}" if factbook else ""
    say(f"Try an agent with: nextstate stress {first} --agent AGENT --faults none{real}")


def _documents(paths: list[Path]) -> list[str]:
    from nextstate.core.files import read_text
    from nextstate.real.search import page_files

    return [read_text(file) for path in paths for file in (page_files(path) if path.is_dir() else [path])]


def _invented(
    commission: "Commission", folders: dict[int, Path], generator: "DataGenerator | None"
) -> Iterator[dict[str, Json]]:
    import functools

    from nextstate.core.parallel import in_processes

    job = functools.partial(_invent_one, commission, generator)
    return map(job, folders.items()) if generator or len(folders) < 8 else in_processes(job, folders.items())


def _invent_one(
    commission: "Commission", generator: "DataGenerator | None", numbered_folder: tuple[int, Path]
) -> dict[str, Json]:
    import asyncio

    return asyncio.run(commission.invent(*numbered_folder, generator))
