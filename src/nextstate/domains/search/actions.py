"""The search domain's actions, and the formats that the real and the simulated environment share."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nextstate.core.types import Action, Observation, Tool
from nextstate.domains.simple import arguments_schema

TOOLS = (
    Tool(
        "web_search",
        "Search for pages, with one query or several.",
        arguments_schema(query="string", queries={"type": "array", "items": {"type": "string"}}),
    ),
    Tool("web_extractor", "Read a page.", arguments_schema("url", url="string")),
    Tool(
        "dict_memory",
        "Keep notes under keys.",
        arguments_schema(
            "operation",
            "key",
            operation={"enum": ["add", "update", "retrieve", "remove"]},
            key="string",
            value="string",
        ),
    ),
)
_NUMBERED = re.compile(r"^\[\d+\] (?P<url>\S+)\nTitle: (?P<title>.*)\nSnippet: (?P<snippet>.*)", re.M)
_MARKDOWN = re.compile(r"^\d+\. \[(?P<title>.*)\]\((?P<url>\S+)\)\n(?:.+\n)*\n(?P<snippet>.*)", re.M)


class Result(NamedTuple):
    url: str
    title: str
    snippet: str
    date: str = "unknown"


def url_of(action: Action) -> str | None:
    """The page that an action opens, if that is all that it does."""
    url = action.arguments.get("url")
    url = url[0] if isinstance(url, list) and len(url) == 1 else url
    return url.partition("#")[0].rstrip("/") if isinstance(url, str) else None


def write_results(results: Iterable[Result]) -> str:
    entries = (
        f"[{n}] {r.url}\nTitle: {r.title}\nSnippet: {r.snippet}\nDate: {r.date}" for n, r in enumerate(results, 1)
    )
    return "\n\n".join(entries) or "No results."


def read_results(text: str) -> list[Result]:
    return [Result(m["url"], m["title"], m["snippet"]) for form in (_NUMBERED, _MARKDOWN) for m in form.finditer(text)]


def use_memory(notes: Mapping[str, str], action: Action) -> tuple[Mapping[str, str], Observation]:
    operation, key = action.arguments.get("operation"), str(action.arguments.get("key"))
    if (key in notes) == (operation == "add"):
        return notes, Observation(
            f'Error: "{key}" {"already exists" if key in notes else "is not in memory"}', is_error=True
        )
    if operation == "retrieve":
        return notes, Observation(notes[key])
    if operation == "remove":
        return {name: note for name, note in notes.items() if name != key}, Observation(f'Removed "{key}"')
    return {**notes, key: str(action.arguments.get("value", ""))}, Observation(f'Saved "{key}"')
