"""The options of commands that read logs, and what those commands report."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextstate.cli.options import KeepSecrets
from nextstate.cli.output import note
from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.traces.logs import Logs
    from nextstate.traces.personal import Anonymizer

Domain = Annotated[str | None, Option(help="Overrule the detected domain.")]
_SHOWN = 10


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

    def open(self, paths: list[Path], domain: str | None = None) -> "Logs":
        from nextstate.traces.logs import Logs
        from nextstate.traces.personal import Anonymizer

        anonymizer = Anonymizer(self.personal_field or ()) if self.anonymize or self.personal_field else None
        return Logs(
            paths, keep_secrets=self.keep_secrets, domain=domain, unwrap_dispatchers=self.unwrap, anonymizer=anonymizer
        )


def open_logs(paths: list[Path]) -> "Logs":
    return LogOptions().open(paths)


def report(logs: "Logs") -> dict[str, Json]:
    """Tells standard error what was skipped and replaced, and returns the same for `--json`."""
    for entry in logs.skipped[:_SHOWN]:
        note(f"Skipped {entry}")
    if len(logs.skipped) > _SHOWN:
        note(f"Skipped {len(logs.skipped) - _SHOWN} more. --json lists them all.")
    result: dict[str, Json] = {"skipped": [asdict(entry) for entry in logs.skipped]}
    if logs.anonymizer:
        result["personal_data"] = report_personal_data(logs.anonymizer)
    return result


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
