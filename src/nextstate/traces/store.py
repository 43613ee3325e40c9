"""A data set: a folder of Parquet files with one row for each trajectory."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nextstate.core.errors import InputError
from nextstate.core.files import replacing
from nextstate.core.types import Action, Json, Observation, Origin, Tool, Trajectory, Turn, Utterance
from nextstate.core.values import compact, digest
from nextstate.traces.rewrite import LONE_SURROGATE

DATA_FORMAT = 2
_VERSION_KEY = b"nextstate.format"
_ROW_GROUP_CHARACTERS = 4 * 2**20

_TURN = pa.struct(
    [
        ("name", pa.string()),
        ("arguments", pa.string()),
        ("observation", pa.string()),
        ("structured", pa.string()),
        ("is_error", pa.bool_()),
        ("source", pa.string()),
        ("done", pa.bool_()),
        ("blocks", pa.string()),
        ("error_code", pa.int64()),
    ]
)
_UTTERANCE = pa.struct([("role", pa.string()), ("text", pa.string()), ("turn", pa.int32())])
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "domain", "task", "task_id", "initial_state", "tools")),
        ("turns", pa.list_(_TURN)),
        ("talk", pa.list_(_UTTERANCE)),
        ("reward", pa.float64()),
        ("origin", pa.struct([(name, pa.string()) for name in ("file", "place", "format")])),
        ("servers", pa.string()),
    ],
    metadata={_VERSION_KEY: str(DATA_FORMAT)},
)


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parts_of(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.parquet"))


def ids_in(folder: Path) -> set[str]:
    return {id for part in parts_of(folder) for id in _open(part).read(["id"])["id"].to_pylist()}


def append(folder: Path, trajectories: Iterable[Trajectory]) -> int:
    """Add the trajectories that the data set lacks, all at once or not at all. Return how many."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a data set is a folder. Choose another name for -o.")
    parts = parts_of(folder)
    known = ids_in(folder)
    before = len(known)

    def unseen() -> Iterator[Trajectory]:
        for trajectory in trajectories:
            if trajectory.id not in known:
                known.add(trajectory.id)
                yield trajectory

    fresh = unseen()
    if (first := next(fresh, None)) is not None:
        # The id in the name keeps two writers from claiming the same file.
        path = folder / f"part-{len(parts):05d}-{digest(first.id)[:8]}.parquet"
        write_part(path, itertools.chain([first], fresh))
    return len(known) - before


def drop_grown_runs(earlier: list[Path], later: list[Path]) -> int:
    """Removes the runs in `earlier` parts that have grown, and returns how many.

    A run has grown if a `later` part has a longer run, from the same place in the same log, that begins with it.
    """
    places = {
        part: {_origin_key(origin) for origin in _open(part).read(["origin"])["origin"].to_pylist()} for part in earlier
    }
    known = set().union(*places.values())
    if not known:
        return 0
    longer: dict[str, list[tuple[Turn, ...]]] = {}
    for part in later:
        for run in read_part(part):
            if (place := _origin_key(asdict(run.origin))) in known:
                longer.setdefault(place, []).append(run.turns)

    def has_grown(run: Trajectory) -> bool:
        others = longer.get(_origin_key(asdict(run.origin)), ())
        return any(len(turns) > len(run.turns) and turns[: len(run.turns)] == run.turns for turns in others)

    dropped = 0
    for part in earlier:
        if places[part].isdisjoint(longer):
            continue
        if count := sum(map(has_grown, read_part(part))):
            write_part(part, (run for run in read_part(part) if not has_grown(run)))
            dropped += count
    return dropped


def _origin_key(origin: dict[str, str]) -> str:
    return f"{origin['file']}, {origin['place']}"


def mark_anonymized(parts: Iterable[Path]) -> None:
    """Puts a hidden marker file beside each part, since a made-up phone number cannot be told from a real one."""
    for part in parts:
        _mark_of(part).touch()


def is_anonymized(part: Path) -> bool:
    return _mark_of(part).exists()


def _mark_of(part: Path) -> Path:
    return part.with_name(f".{part.stem}.anonymized")


def write_part(path: Path, trajectories: Iterable[Trajectory]) -> None:
    with replacing(path) as draft, pq.ParquetWriter(draft, _SCHEMA, compression="zstd") as writer:
        rows, size = [], 0
        for trajectory in trajectories:
            rows.append(_to_row(trajectory))
            size += 1000 + sum(_size_of(turn.observation) for turn in trajectory.turns)
            size += sum(len(said.text) for said in trajectory.talk)
            if size > _ROW_GROUP_CHARACTERS:
                writer.write_table(_table(rows))
                rows, size = [], 0
        writer.write_table(_table(rows))


def _size_of(reply: Observation) -> int:
    return len(reply.text) + (len(compact(reply.blocks)) if reply.blocks else 0)


def read_part(path: Path) -> Iterator[Trajectory]:
    try:
        for batch in _open(path).iter_batches(batch_size=64):
            yield from map(_from_row, batch.to_pylist())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: the Parquet data is damaged ({error}). Import the logs again.") from error


def _open(path: Path) -> pq.ParquetFile:
    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a whole Parquet file ({error}). Import the logs again.") from error
    # pandas and DuckDB drop the version when they save a filtered copy; then only the columns are checked.
    version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY, b"1")
    if not version.isdigit() or int(version) > DATA_FORMAT:
        raise InputError(f"{path}: data format {version.decode()} is newer than this nextstate reads. Upgrade it.")
    if missing := [name for name in _SCHEMA.names if name not in (*file.schema_arrow.names, "servers")]:
        raise InputError(f'{path}: not a nextstate data set (no "{missing[0]}" column). Save it as JSONL.')
    return file


def _table(rows: list[dict[str, Json]]) -> pa.Table:
    try:
        return pa.Table.from_pylist(rows, _SCHEMA)
    except UnicodeEncodeError:
        # Half of an emoji, left by a log that cut a string short, has no UTF-8 form.
        return pa.Table.from_pylist(json.loads(LONE_SURROGATE.sub("\ufffd", compact(rows))), _SCHEMA)


def _to_row(trajectory: Trajectory) -> dict[str, Json]:
    return {
        "id": trajectory.id,
        "domain": trajectory.domain,
        "task": trajectory.task,
        "task_id": trajectory.task_id,
        "initial_state": trajectory.initial_state,
        "tools": compact([{name: getattr(tool, name) for name in tool.__slots__} for tool in trajectory.tools]),
        "turns": [_turn_row(turn.action, turn.observation) for turn in trajectory.turns],
        "talk": [{"role": said.role, "text": said.text, "turn": said.turn} for said in trajectory.talk],
        "reward": trajectory.reward,
        "origin": asdict(trajectory.origin),
        "servers": compact(trajectory.servers) if trajectory.servers else None,
    }


def _turn_row(action: Action, reply: Observation) -> dict[str, Json]:
    return {
        "name": action.name,
        "arguments": compact(action.arguments),
        "observation": reply.text,
        "structured": None if reply.structured is None else compact(reply.structured),
        "is_error": reply.is_error,
        "source": reply.source,
        "done": reply.done,
        "blocks": None if reply.blocks is None else compact(reply.blocks),
        "error_code": reply.error_code,
    }


def _from_row(row: dict[str, Json]) -> Trajectory:
    """Format 1 has no `blocks`, `error_code` or `servers`."""
    turns = (
        Turn(
            Action(turn["name"], json.loads(turn["arguments"])),
            Observation(
                turn["observation"],
                json.loads(turn["structured"] or "null"),
                turn["is_error"],
                turn["source"],
                turn["done"],
                json.loads(turn.get("blocks") or "null"),
                turn.get("error_code"),
            ),
        )
        for turn in row["turns"]
    )
    return Trajectory(
        turns=tuple(turns),
        tools=tuple(Tool(**tool) for tool in json.loads(row["tools"])),
        talk=tuple(Utterance(**said) for said in row["talk"]),
        origin=Origin(**row["origin"]),
        servers=json.loads(row.get("servers") or "{}"),
        **{name: row[name] for name in ("id", "domain", "task", "task_id", "initial_state", "reward")},
    )
