"""Digests of the files that a run depends on, so that it is resumed only if none of them has changed."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from nextstate.core.values import digest

Digests = dict[str, str]
"""The digest of each file or folder, by its path."""

_CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go")
_PROMPT_SUFFIXES = (".md", ".txt", ".yaml", ".yml", ".toml", ".json", ".jinja", ".j2", ".prompt", ".ini", ".cfg")
_OUTPUT_SUFFIXES = (".log", ".jsonl", ".xml", ".html", ".db", ".sqlite", "")
_WORLD_FILES = ("world.yaml", "program.py", "seal.json", "recordings-*.parquet", "state-*.json")


def digests_of(paths: Iterable[Path]) -> Digests:
    """Returns the digest of each path that exists. A model's name on the Hub, for example, is left out."""
    return {str(path): digest_of(path) for path in paths if path.is_file() or path.is_dir()}


def paths_in(settings: object) -> Iterator[Path]:
    """Yields the paths among a recipe's values, and the names of local models, which may be paths too."""
    if isinstance(settings, Path):
        yield settings
        if (settings / "world.yaml").is_file():
            yield settings / "scenarios"
    elif isinstance(settings, list):
        for part in settings:
            yield from paths_in(part)
    elif isinstance(settings, dict):
        for key, part in settings.items():
            is_a_local_model = key == "model" and isinstance(part, str) and not settings.get("base_url")
            yield from paths_in(Path(part) if is_a_local_model else part)


def digest_of(path: Path) -> str:
    """Returns the digest of a file or a folder. In a world's folder, only the files that define the world count."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    patterns = _WORLD_FILES if (path / "world.yaml").is_file() else ["**/*"]
    files = [file for pattern in patterns for file in path.glob(pattern)]
    names = sorted(file.relative_to(path) for file in files if file.is_file())
    return digest([(name.as_posix(), digest_of(path / name)) for name in names if not _is_generated(name)])


def _is_generated(name: Path) -> bool:
    return any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in name.parts)


def changed_inputs(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Returns the paths in `before` whose digest is different now.

    A file that has appeared since does not count, because the run itself has probably written it.
    """
    now = {**digests_of(Path(name) for name in before if name not in now), **now}
    return [name for name, old in before.items() if now.get(name) != old]


def files_of_program(entry_points: Iterable[Path]) -> list[Path]:
    """Returns the entry points, and the code and prompts that they name, directly or through other files.

    Names are looked for in the text, so a module that is imported late is found too.
    """
    waiting = [path.resolve() for path in entry_points]
    found: list[Path] = []
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.append(file)
            if file.suffix in _CODE_SUFFIXES:
                waiting += _named_in(file)
    return found


def _named_in(file: Path) -> Iterator[Path]:
    """Yields the files beside `file` that it names, and the sources in the folders that it names."""
    text = file.read_text(encoding="utf-8", errors="replace")
    words = set(re.findall(r"[\w-]+", text))
    for other in file.parent.iterdir():
        if other.is_dir() and other.name in words:
            yield from _sources_in(other)
        elif other.is_file():
            is_imported = other.suffix in _CODE_SUFFIXES and other.stem in words
            if is_imported or (other.suffix not in _OUTPUT_SUFFIXES and other.name in text):
                yield other


def _sources_in(folder: Path) -> Iterator[Path]:
    """Yields the code and prompts at any depth. It skips runs, worlds and virtual environments."""
    markers = ("run.json", "world.yaml", "pyvenv.cfg")
    if _is_generated(Path(folder.name)) or any((folder / marker).exists() for marker in markers):
        return
    for inner in folder.iterdir():
        if inner.is_dir() and not inner.is_symlink():
            yield from _sources_in(inner)
        elif inner.is_file() and inner.suffix in _CODE_SUFFIXES + _PROMPT_SUFFIXES:
            yield inner


def imported_local_files() -> list[Path]:
    """Returns the files of the loaded modules, apart from Python's, nextstate's and installed ones."""
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")]
    installed.append(str(Path(__file__).parents[1]))
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    paths = [Path(file) for file in files if isinstance(file, str) and "site-packages" not in file]
    return [path for path in paths if path.is_file() and not any(map(path.is_relative_to, installed))]
