"""Carries a user's edits to `world.yaml` over to what a new build has learned."""

from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.types import Json

ABSENT = object()
Path = tuple[str, ...]
_SET_LIKE_LISTS = (
    "doubts",
    "forget",
    "spares",
    "spares_unless_linked",
    "passing_errors",
    "volatile",
    "shown_columns",
    "fails",
)
"""Lists whose items stand alone, so that an edit to one leaves the others to the learner."""


class Edit(NamedTuple):
    path: Path
    learned: Json
    edited: Json
    """`ABSENT` for a key that the user deleted."""

    @property
    def place(self) -> str:
        return ".".join(map(str, self.path))


def edits_between(learned: Json, edited: Json, path: Path = ()) -> Iterator[Edit]:
    if isinstance(learned, dict) and isinstance(edited, dict):
        for key in learned | edited:
            yield from edits_between(learned.get(key, ABSENT), edited.get(key, ABSENT), (*path, key))
    elif learned != edited:
        yield Edit(path, learned, edited)


def with_edit(document: dict[str, Json], edit: Edit, user_document: dict[str, Json]) -> dict[str, Json]:
    """Returns a copy with the edit. If the edited part is no longer learned, the user's version of it is kept."""
    return dict(_put(document, edit, edit.path, user_document))


def _put(node: Json, edit: Edit, path: Path, user_node: Json) -> Json:
    key, *rest = path
    if rest and isinstance(node.get(key), dict):
        return node | {key: _put(node[key], edit, tuple(rest), user_node[key])}
    value = user_node[key] if rest else _merged(edit, node.get(key, ABSENT))
    return {name: part for name, part in (node | {key: value}).items() if part is not ABSENT}


def _merged(edit: Edit, fresh: Json) -> Json:
    """Returns the user's value. For a list of independent items, it merges in what was newly learned."""
    sides: list[Json] = [[] if side is ABSENT else side for side in (edit.learned, edit.edited, fresh)]
    if edit.path[-1] not in _SET_LIKE_LISTS or not all(isinstance(side, list) for side in sides):
        return edit.edited
    learned, edited, new = sides
    kept = [item for item in edited if item not in learned or item in new]
    # What the user replaced is learned again, perhaps a little differently.
    replaced = [item for item in learned if item not in edited]
    added = [item for item in new if item not in learned and item not in kept]
    return kept + [item for item in added if not any(_is_about_the_same(item, old) for old in replaced)]


def _is_about_the_same(new: Json, old: Json) -> bool:
    """Whether these are two refusals with one wording, or two doubts about one value."""
    if isinstance(new, str) and isinstance(old, str):
        return " not in [" in old and new.partition("[")[0] == old.partition("[")[0]
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return False
    return any(new.get(key) and new.get(key) == old.get(key) for key in ("reply", "example"))
