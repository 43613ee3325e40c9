"""The options of commands that read logs, and what those commands report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextstate.cli.options import KeepSecrets
from nextstate.cli.output import note
from nextstate.core.errors import InputError
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.traces.formats.base import Skipped
    from nextstate.traces.logs import Logs
    from nextstate.traces.personal import Anonymizer

Domain = Annotated[str | None, Option(help="Overrule the detected domain.")]
_SHOWN = 10
_SHOWN_UNPAIRED = 3


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """What to change in logs while they are read."""

    unwrap: Annotated[
        bool, Option("--unwrap", help="Replace calls to a dispatcher with calls to the tools behind it.")
    ] = False
    anonymize: Annotated[bool, Option("--anonymize", help="Replace personal data with look-alikes.")] = False
    personal_field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also replace this field's values. Implies --anonymize.")
    ] = None
    keep_secrets: KeepSecrets = False
    field_paths: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="FIELD=PATH",
            help="Where your own rows keep a call's run, tool, arguments, result, error, id, order or task.",
        ),
    ] = None

    def open(self, paths: list[Path], domain: str | None = None) -> "Logs":
        from nextstate.traces.logs import Logs
        from nextstate.traces.personal import Anonymizer

        anonymizer = Anonymizer(self.personal_field or ()) if self.anonymize or self.personal_field else None
        return Logs(
            paths,
            keep_secrets=self.keep_secrets,
            domain=domain,
            unwrap_dispatchers=self.unwrap,
            anonymizer=anonymizer,
            mapping=self._mapping(),
        )

    def _mapping(self) -> dict[str, str]:
        mapping = {}
        for option in self.field_paths or ():
            field, equals, path = option.partition("=")
            if not equals:
                raise InputError(f'--map takes a field and a path, such as tool=call.name, and not "{option}".')
            if field in mapping:
                raise InputError(f"--map gives {field} twice. Keep one path for it.")
            mapping[field] = path
        return mapping


def open_logs(paths: list[Path]) -> "Logs":
    return LogOptions().open(paths)


def report(logs: "Logs") -> dict[str, Json]:
    """Tells standard error what was left out, guessed and replaced, and returns the same for `--json`."""
    _note_first(logs.skipped, "Skipped", _SHOWN)
    _note_first(logs.unpaired, "Unpaired:", _SHOWN_UNPAIRED)
    _note_first(logs.warnings, "Warning:", _SHOWN_UNPAIRED)
    result: dict[str, Json] = {
        "skipped": [asdict(entry) for entry in logs.skipped],
        "unpaired": len(logs.unpaired),
        "unpaired_places": [asdict(entry) for entry in logs.unpaired],
        "warnings": [asdict(entry) for entry in logs.warnings],
    }
    if logs.anonymizer:
        result["personal_data"] = report_personal_data(logs.anonymizer)
    return result


def _note_first(entries: "Sequence[Skipped]", label: str, count: int) -> None:
    for entry in entries[:count]:
        note(f"{label} {entry}")
    if len(entries) > count:
        note(f"{label} {len(entries) - count} more. --json lists them all.")


def report_personal_data(anonymizer: "Anonymizer") -> dict[str, Json]:
    personal = anonymizer.report()
    replaced = ", ".join(f"{count} {kind}" for kind, count in personal["replaced"].items())
    note(f"Replaced {replaced or 'nothing'}.")
    for key, message in (
        ("fields_left", "These fields may be personal, and are as they were (see --personal-field)"),
        ("phrases_left", "These phrases in users' messages may be personal, and are as they were"),
        ("fields_not_found", "No log has these fields"),
    ):
        if personal[key]:
            note(f"{message}: {', '.join(personal[key][: 2 * _SHOWN])}")
    return personal
