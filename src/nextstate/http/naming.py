"""Names for operations that have none."""

import re
from collections.abc import Container

from nextstate.core.nouns import singular_of

_VERBS = {"POST": "create", "PUT": "replace", "PATCH": "update"}
BASE_SEGMENT = re.compile(r"api|rest|v\d[\w.]*|\d[\d.-]*")


def operation_name(method: str, path: str, taken: Container[str]) -> str:
    """Returns `list_posts` for `GET /posts`, `create_post_comment` for `POST /posts/{id}/comments`, and so on."""
    words: list[str] = []
    path, _, custom_verb = path.partition(":")
    ends_in_parameter = False
    for segment in path.strip("/").split("/"):
        ends_in_parameter = "{" in segment
        if ends_in_parameter and words:
            words[-1] = singular_of(words[-1])
        elif not ends_in_parameter and (words or not BASE_SEGMENT.fullmatch(segment)):
            words.append(segment.partition(".")[0])
    words = words or ["root"]
    verb = _VERBS.get(method, method.lower())
    is_plural = singular_of(words[-1]) != words[-1] and not ends_in_parameter
    if method == "GET" and is_plural:
        verb = "list"
    elif method == "POST" and is_plural:
        words[-1] = singular_of(words[-1])
    elif method == "POST":
        verb = "post"
    return unique_name("_".join([custom_verb or verb, *words]), taken)


def unique_name(name: str, taken: Container[str]) -> str:
    """Returns the name in the letters that MCP allows, with a number added if it is taken."""
    base = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "operation"
    candidate, number = base, 1
    while candidate in taken:
        number += 1
        candidate = f"{base}_{number}"
    return candidate
