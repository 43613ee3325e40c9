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


class _Style(NamedTuple):
    """How one result is written, and the regular expression that reads it back."""

    entry: str
    pattern: str


RESULT_STYLES = {
    "numbered": _Style(
        "[{n}] {url}\nTitle: {title}\nSnippet: {snippet}\nDate: {date}",
        r"^\[\d+\] (?P<url>\S+)\nTitle: (?P<title>.*)\nSnippet: (?P<snippet>.*)",
    ),
    "markdown": _Style(
        "{n}. [{title}]({url})\nDate published: {date}\n\n{snippet}",
        r"^\d+\. \[(?P<title>.*)\]\((?P<url>\S+)\)\n(?:.+\n)*\n(?P<snippet>.*)",
    ),
    "plain": _Style(
        "{title}\n{url} - {date}\n{snippet}", r"^(?P<title>.+)\n(?P<url>https?://\S+) - .*\n(?P<snippet>.*)"
    ),
    "tagged": _Style(
        '<result rank="{n}" href="{url}">\n<title>{title}</title>\n{snippet}\n</result>',
        r'^<result rank="\d+" href="(?P<url>\S+)">\n<title>(?P<title>.*)</title>\n(?P<snippet>.*)',
    ),
}


class SearchResult(NamedTuple):
    url: str
    title: str
    snippet: str
    date: str = "unknown"


def url_of(action: Action) -> str | None:
    """Returns the address of the page that an action opens, or None unless it opens exactly one."""
    url = action.arguments.get("url")
    if isinstance(url, list) and len(url) == 1:
        url = url[0]
    return url.partition("#")[0].rstrip("/") if isinstance(url, str) else None


def write_results(results: Iterable[SearchResult], style: str = "numbered") -> str:
    entries = (RESULT_STYLES[style].entry.format(n=n, **result._asdict()) for n, result in enumerate(results, 1))
    return "\n\n".join(entries) or "No results."


def read_results(text: str) -> list[SearchResult]:
    entries = (found for style in RESULT_STYLES.values() for found in re.finditer(style.pattern, text, re.M))
    return [SearchResult(found["url"], found["title"], found["snippet"]) for found in entries]


def use_memory(notes: Mapping[str, str], action: Action) -> tuple[Mapping[str, str], Observation]:
    """Carries out a call to `dict_memory`, and returns the new notes and the reply."""
    operation = action.arguments.get("operation")
    key = str(action.arguments.get("key"))
    if operation == "add" and key in notes:
        return notes, Observation(f'Error: "{key}" already exists', is_error=True)
    if operation != "add" and key not in notes:
        return notes, Observation(f'Error: "{key}" is not in memory', is_error=True)
    if operation == "retrieve":
        return notes, Observation(notes[key])
    if operation == "remove":
        return {name: note for name, note in notes.items() if name != key}, Observation(f'Removed "{key}"')
    return {**notes, key: str(action.arguments.get("value", ""))}, Observation(f'Saved "{key}"')
