"""The edit format, version 1: a small change to a record or a screen.

An edit mirrors the value that it changes.

- On an object, `{"key": edit}` changes that key and `{"-": ["key"]}` removes keys.
- On a list, `{"3": edit}` changes one element, `{"3:5": [...]}` replaces a slice and `{"+": [...]}`
  appends. Positions count from 0 in the list as it was. A screen is the list of its lines.
- `{"=": value}`, and anything that is not an object, replaces the value.
"""

import difflib
import re

from nextstate.core.types import Json
from nextstate.core.values import canonical, compact

_POSITION = re.compile(r"(\d{1,9})(?::(\d{1,9}))?")


class EditError(ValueError):
    """The edit does not fit the value."""


def apply_edit(value: Json, edit: Json) -> Json:
    """Returns the edited value, and leaves `value` as it is. Raises `EditError` if the edit does not fit."""
    if not isinstance(edit, dict):
        return edit
    if edit.keys() == {"="}:
        return edit["="]
    if isinstance(value, list):
        return _edit_list(value, edit)
    if not isinstance(value, dict):
        return edit
    removed = edit.get("-", [])
    if not isinstance(removed, list):
        raise EditError('"-" takes a list of keys')
    changed = {key: apply_edit(value.get(key), part) for key, part in edit.items() if key != "-"}
    return {key: item for key, item in (value | changed).items() if key not in removed}


def _edit_list(items: list[Json], edit: dict[str, Json]) -> list[Json]:
    splices = []
    for position, part in edit.items():
        match = _POSITION.fullmatch(f"{len(items)}:{len(items)}" if position == "+" else position)
        if not match:
            raise EditError(f'"{position}" is not a position in a list')
        start = int(match[1])
        stop = start + 1 if match[2] is None else int(match[2])
        if not start <= stop <= len(items):
            raise EditError(f'"{position}" is outside a list of {len(items)}')
        replacement = [apply_edit(items[start], part)] if match[2] is None else part
        if not isinstance(replacement, list):
            raise EditError(f'"{position}" takes a list')
        splices.append((start, stop, replacement))
    result = []
    kept_from = 0
    for start, stop, replacement in sorted(splices, key=lambda splice: splice[:2]):
        if start < kept_from:
            raise EditError(f"two changes overlap at position {start}")
        result += items[kept_from:start] + replacement
        kept_from = stop
    return result + items[kept_from:]


def make_edit(old: Json, new: Json) -> Json:
    """Returns an edit that turns `old` into `new`."""
    if isinstance(old, list) and isinstance(new, list):
        return min(_list_changes(old, new), new, key=lambda edit: len(compact(edit)))
    if not isinstance(new, dict):
        return new
    # These objects would be misread as instructions, so they are marked as replacements.
    if "=" in new or (isinstance(old, dict) and "-" in old | new) or isinstance(old, list):
        return {"=": new}
    if not isinstance(old, dict):
        return new
    edit = {
        key: make_edit(old.get(key), item)
        for key, item in new.items()
        if key not in old or canonical(old[key]) != canonical(item)
    }
    removed = [key for key in old if key not in new]
    return edit | {"-": removed} if removed else edit


def _list_changes(old: list[Json], new: list[Json]) -> dict[str, Json]:
    matcher = difflib.SequenceMatcher(None, list(map(canonical, old)), list(map(canonical, new)), autojunk=False)
    edit: dict[str, Json] = {}
    for operation, start, stop, new_start, new_stop in matcher.get_opcodes():
        if operation == "equal":
            continue
        added = new[new_start:new_stop]
        if stop - start == len(added) and (len(added) == 1 or isinstance(added[0], dict)):
            edit |= {str(position): make_edit(old[position], item) for position, item in enumerate(added, start)}
        else:
            edit["+" if start == len(old) else f"{start}:{stop}"] = added
    return edit
