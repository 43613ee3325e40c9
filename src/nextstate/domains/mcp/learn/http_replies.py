"""Learns the parts of an HTTP reply beside its body: the status, the headers and the links to other pages."""

from collections.abc import Callable, Sequence

from nextstate.domains.mcp.learn.recorded_calls import all_names, count_distinct
from nextstate.domains.mcp.learn.terms import ObservedValue, agreed, matches
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import access, expression
from nextstate.rules.functions import PAGE_LINK_STYLES
from nextstate.state.collection import LEFT_OUT

Samples = Sequence[ObservedValue]
_CALLS_TO_TRUST_A_CONDITION = 3


def explain_http_part(
    part: str, samples: Samples, tool: McpTool, explain: Callable[[Samples, str], str | None]
) -> str | None:
    """Returns an expression for `status`, `headers` or `links`. `explain` finds one for a named value."""
    if part == "status":
        return str(samples[0].value) if count_distinct(sample.value for sample in samples) == 1 else None
    if part == "links":
        return _links(samples, tool)
    present = [sample for sample in samples if sample.value != LEFT_OUT]
    headers = []
    for name in all_names(sample.value for sample in present):
        column = [sample.with_value(sample.value.get(name, LEFT_OUT)) for sample in present]
        shown = [sample for sample in column if sample.value != LEFT_OUT]
        value = explain(shown, name)
        header = value if len(column) == len(shown) else _where_present(value, column, tool)
        if header is None:
            return None
        headers.append(f"{name!r}: {header}")
    return _where_present(f"{{{', '.join(headers)}}}", samples, tool)


def _paging_conditions(tool: McpTool) -> list[str]:
    """Returns the conditions under which an API may send more: that a call asks for a page, a size or either."""
    sources = [source for view in tool.shows.values() for source in (view.start, view.size) if source]
    names = sorted({name for source in sources for name in expression(source).arguments})
    conditions = [f"{access('args', name)} is not None" for name in names]
    if len(conditions) > 1:
        conditions += [" or ".join(conditions), " and ".join(conditions)]
    return conditions


def _where_present(source: str | None, samples: Samples, tool: McpTool) -> str | None:
    """Returns the expression, left out in the calls whose replies lack the value."""
    presence = [sample.with_value(sample.value != LEFT_OUT) for sample in samples]
    times_present = sum(sample.value for sample in presence)
    if source is None:
        return None
    conditions = [condition for condition in _paging_conditions(tool) if matches(condition, presence)]
    if times_present == len(samples):
        # If every recorded call asked for a page, nothing shows what one gets that does not.
        return f"({source} if {agreed(*conditions)} else unknown())" if conditions else source
    if not conditions or min(times_present, len(samples) - times_present) < _CALLS_TO_TRUST_A_CONDITION:
        return None
    return f"({source} if {agreed(*conditions)} else left_out())"


def _links(samples: Samples, tool: McpTool) -> str | None:
    """Returns what all the usual ways of linking to pages agree on, of those that fit the recordings."""
    with_links = [sample for sample in samples if sample.value != LEFT_OUT]
    parameters = all_names(link for sample in with_links for link in sample.value.values())
    views = [name for name, view in tool.shows.items() if view.many and view.where is not None and view.size]
    if len(parameters) != 1 or len(views) != 1 or len(with_links) < _CALLS_TO_TRUST_A_CONDITION:
        return None
    candidates = []
    for style in PAGE_LINK_STYLES:
        links = f"page_links({views[0]}, {parameters[0]!r}, {style!r})"
        candidates.append(links)
        candidates += [f"({links} if {condition} else left_out())" for condition in _paging_conditions(tool)]
    return agreed(*(source for source in candidates if _shows_links(matches(source, samples))))


def _shows_links(values: Sequence[object]) -> bool:
    return any(value != LEFT_OUT for value in values)
