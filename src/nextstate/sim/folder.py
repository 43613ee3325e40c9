"""The files around `world.yaml`: its earlier versions, the record of what was learned, and what git must not take."""

import json
import re
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text
from nextstate.core.yaml_comments import copy_comments

LEARNED_FILE, PREVIOUS_FILE = "learned.json", "world.previous.yaml"
_HEADER = "# Made by nextstate, and yours to correct. docs/world.md explains every key.\n"
_DATA_FILE = re.compile(r"recordings-[0-9a-f]{12}\.parquet|state-[0-9a-f]{12}\.json")
_IGNORE_BEGINS = "# Written by nextstate each time, down to the closing line.\n"
_IGNORE_ENDS = "# The end of nextstate's part.\n"
_PRIVATE = "# This world holds personal data or unshown columns. For a copy to commit: nextstate share"
_DERIVED_FILES = ["world.previous*.yaml", "program.*.py", "AGENTS*.md", "examples.jsonl"]
_OWN_FILES = [*_DERIVED_FILES, "world.yaml", LEARNED_FILE, "recordings-*.parquet", "state-*.json", "scenarios/"]
_OWN_FILES += ["program.py", "seal.json", ".gitignore"]


def learned_document(folder: Path) -> dict[str, Json] | None:
    """Returns `world.yaml` as it would be without edits. Worlds of the first release have no such record."""
    if not (folder / LEARNED_FILE).is_file():
        return None
    stored = parse_or_text(read_text(folder / LEARNED_FILE))
    if not isinstance(stored, dict) or stored.get("format") != 1 or "domain" not in stored:
        raise InputError(
            f"{folder / LEARNED_FILE} is damaged, or not from this nextstate. Restore it, or move it away."
        )
    return stored


def write_spec(folder: Path, text: str, learned: dict[str, Json] | None) -> None:
    """Writes `world.yaml`, with the comments of the one that is there. No earlier version is ever overwritten."""
    current = folder / "world.yaml"
    old = read_text(current) if current.exists() else None
    if old and _has_comments(old):
        text = copy_comments(old.replace(_HEADER, ""), text)
    text = _HEADER + text
    if old is not None and old != text:
        if (folder / PREVIOUS_FILE).exists():
            numbered = (folder / f"world.previous.{number}.yaml" for number in range(1, 10**6))
            (folder / PREVIOUS_FILE).rename(next(path for path in numbered if not path.exists()))
        write_text(folder / PREVIOUS_FILE, old)
    write_text(current, text)
    if learned is not None:
        write_text(folder / LEARNED_FILE, json.dumps({"format": 1} | learned, indent=1))


def _has_comments(text: str) -> bool:
    return re.search(r"(^|\s)#", text.replace(_HEADER, "")) is not None


def _data_files_of(versions: list[Path]) -> set[str]:
    return {name for version in versions for name in _DATA_FILE.findall(read_text(version))}


def remove_unused_data(folder: Path) -> None:
    used = _data_files_of(list(folder.glob("world*.yaml")))
    for file in folder.iterdir():
        if _DATA_FILE.fullmatch(file.name) and file.name not in used:
            file.unlink()


def keep_from_git(folder: Path, *, is_private: bool) -> None:
    """Makes git ignore a private world whole, or else just the brief and earlier versions, which may be private."""
    current = _data_files_of(list(folder.glob("world.yaml")))
    earlier = sorted(_data_files_of(list(folder.glob("world.previous*.yaml"))) - current)
    ignore_in_git(folder, [_PRIVATE, *_OWN_FILES] if is_private else [*_DERIVED_FILES, *earlier])


def is_kept_from_git(folder: Path) -> bool:
    return (folder / ".gitignore").is_file() and _PRIVATE in read_text(folder / ".gitignore")


def ignore_in_git(folder: Path, lines: list[str]) -> None:
    """Replaces nextstate's part of `.gitignore` by these lines. The user's lines stay."""
    path = folder / ".gitignore"
    our_part = re.escape(_IGNORE_BEGINS) + ".*?" + re.escape(_IGNORE_ENDS)
    users = re.sub(our_part, "", read_text(path), flags=re.S).strip() if path.exists() else ""
    rules = "".join(f"{line}\n" if line.startswith("#") else f"/{line}\n" for line in lines)
    write_text(path, f"{users}\n{_IGNORE_BEGINS}{rules}{_IGNORE_ENDS}".lstrip())
