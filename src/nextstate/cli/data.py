"""Commands that make data sets."""

from dataclasses import asdict

from nextstate.cli import options
from nextstate.cli.output import emit, note_skipped, progress, say


def import_logs(
    logs: options.Logs,
    output: options.DataOut,
    keep_secrets: options.KeepSecrets = False,
    as_json: options.AsJson = False,
) -> None:
    """Read logs into a data set. Importing the same run twice adds nothing."""
    from nextstate.traces import store
    from nextstate.traces.logs import Logs

    read = Logs(logs, keep_secrets=keep_secrets)
    added = store.append(output, progress(read, "Importing"))
    note_skipped(read.skipped)
    if as_json:
        emit(
            {
                "trajectories": read.trajectories,
                "turns": read.turns,
                "added": added,
                "skipped": [*map(asdict, read.skipped)],
            }
        )
    else:
        say(f"Read {read.trajectories} trajectories with {read.turns} turns. {added} were new to {output}.")
