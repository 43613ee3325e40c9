"""Reading the files that people edit, and writing files so that a crash leaves the old ones whole."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import pydantic
import yaml

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Json
from nextstate.core.values import MAX_NESTING

Location = Sequence[str | int]
Schema = TypeVar("Schema", bound=pydantic.BaseModel)


class Settings(pydantic.BaseModel):
    """The base of everything that is read from a user's YAML. An unknown key is an error."""

    model_config = pydantic.ConfigDict(extra="forbid")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Json) -> Json:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in known:
                    raise LocatedError([key], f'unknown key "{key}". {suggest(str(key), known)}')
        return data


class LocatedSettings(Settings):
    """Settings that remember their file and line, for mistakes that are found later, such as an unknown tool."""

    _error_at: Callable[[Location, str], InputError] | None = None

    def error(self, message: str, *location: str | int) -> InputError:
        if self._error_at:
            return self._error_at(location, message)
        return InputError(f"{self.model_dump(mode='json', exclude_defaults=True)}: {message}")


class LocatedError(ValueError):
    """Raised by a validator that knows which part of its value is wrong."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def decode_text(data: bytes, path: Path) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, told apart as the `json` module does. Any other encoding is an error."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


class _Loader(yaml.CSafeLoader):
    """Reads a date as text, because JSON has no dates."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class _PlainLoader(_Loader):
    """Reads numbers and booleans only in JSON's spelling, so `NO`, `on`, `012` and `12:30` stay text."""

    yaml_implicit_resolvers = {}


for _tag, _form in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+][0-9]+)?|-?\.inf|\.nan",
    "merge": "<<",
}.items():
    _PlainLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_form})$"), None)


def _refuse_oversized(text: str, path: Path) -> None:
    """Refuses deep nesting, which overflows the parser's stack, and aliases that expand without bound."""
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    event_count = 0
    for event in yaml.parse(text, _Loader):
        event_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, event_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchor_sizes[anchor] = event_count - start
        is_cycle = isinstance(event, yaml.AliasEvent) and any(anchor == event.anchor for anchor, _ in open_collections)
        if is_cycle or len(open_collections) > MAX_NESTING or event_count > 100 * len(text) + 100:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"{path}, line {line}: nested too deeply, or repeated too often.")


def parse_yaml(text: str, path: Path, loader: type[_Loader] = _Loader) -> Json:
    try:
        _refuse_oversized(text, path)
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise InputError(f"{place}: not valid YAML ({getattr(error, 'problem', error)}).") from error


def parse_plain_yaml(text: str, path: Path) -> Json:
    """Parses a YAML 1.2 document, in which `on` and `NO` are text."""
    return parse_yaml(text, path, _PlainLoader)


class YamlFile:
    """A YAML file that can name the line of any value in it."""

    def __init__(self, path: Path, *, holds_calls: bool = False) -> None:
        """Set `holds_calls` if the file has tool arguments, so that a value such as `no` or `012` stays text."""
        self.path = path
        self.text = read_text(path)
        self.data = parse_yaml(self.text, path, _PlainLoader if holds_calls else _Loader)
        if not isinstance(self.data, dict):
            raise InputError(f"{path}, line 1: expected `key: value` lines at the top level.")

    def require_format(self, newest: int) -> None:
        version = self.data.get("format", 1)
        if isinstance(version, int) and version > newest:
            raise self.error(["format"], f"format {version} is newer than this nextstate reads. Upgrade it.")

    def validate(self, schema: type[Schema]) -> Schema:
        try:
            settings = schema.model_validate(self.data)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first.get("ctx", {}).get("error")
            location = [*first["loc"], *getattr(cause, "location", ())]
            raise self.error(location, str(cause or first["msg"])) from None
        self._attach_locations(settings, ())
        return settings

    def _attach_locations(self, value: object, location: Location) -> None:
        """Tells every `LocatedSettings` inside `value` where in this file it was read."""
        if isinstance(value, LocatedSettings):
            value._error_at = lambda within, message: self.error([*location, *within], message)
        if isinstance(value, Settings):
            for name, part in value:
                self._attach_locations(part, [*location, name])
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self._attach_locations(item, [*location, index])

    def error(self, location: Location, message: str) -> InputError:
        """Returns an error that names the line of the value at `location`, or of its nearest parent."""
        node = yaml.compose(self.text, _Loader)
        line = 0
        for part in location:
            if isinstance(node, yaml.MappingNode):
                entry = next((pair for pair in node.value if pair[0].value == str(part)), None)
                if entry:
                    line, node = entry[0].start_mark.line, entry[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        keys = ".".join(map(str, location)) or "top level"
        return InputError(f"{self.path}, line {line + 1} ({keys}): {message}")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None
        if "\n" in data:
            style = "|"
        elif "'" in data and not self.analyze_scalar(data).allow_block_plain:
            # The text needs quotes, and single ones would double every quote in an expression.
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Json) -> yaml.SequenceNode:
        short = all(isinstance(item, str | int | float) and " " not in str(item) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=short)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)


def dump_yaml(data: Json) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        if draft.exists():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden path to make a folder at, which is renamed to `path` only if the block finishes."""
    draft = path.with_name(f".{path.name}.tmp")
    shutil.rmtree(draft, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    yield draft
    draft.rename(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
