"""A tool's learned rules as lines that a model can read, and why they do not settle a call."""

from collections.abc import Iterator

from nextstate.domains.mcp.commits import known_items
from nextstate.domains.mcp.rules import Scope, unaccounted
from nextstate.domains.mcp.spec import Change, McpTool, View
from nextstate.rules.expressions import holds

_LONGEST_LINE = 600


def describe_rules(tool: McpTool) -> str:
    """Returns "" if nothing was learned. Refusals whose cause is unknown are among the question's errors instead."""
    lines = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} (cut)" for line in _lines(tool)]
    return "\n".join(["Rules learned from this tool's recordings, which may be incomplete:", *lines]) if lines else ""


def _lines(tool: McpTool) -> Iterator[str]:
    if tool.each:
        yield f"for each item of {tool.each}:"
    for name, source in (tool.records | tool.let).items():
        yield f"{name} = {source}"
    for case in tool.fails:
        if case.when:
            outcome = "do nothing" if case.quiet else "fail"
            yield f"if {case.when}: {outcome}, and reply {case.reply or repr(case.example)}"
    for change in tool.changes or ():
        if change.create or change.delete or change.set:
            yield _change(change)
    for name, view in tool.shows.items():
        if view.many:
            yield f"{name} = {_list(view)}"
    if tool.reply:
        yield f"reply {tool.reply}"


def _change(change: Change) -> str:
    record = change.record or f"a record of {change.collection}"
    if change.delete:
        return f"delete {record}"
    values = ", ".join(f"{name} = {source}" for name, source in change.set.items())
    unknown = f" (may also change: {', '.join(change.forget)})" if change.forget else ""
    return f"{'create' if change.create else 'update'} {record}: {values}{unknown}"


def _list(view: View) -> str:
    parts = {
        "where": " and ".join(view.where or ()),
        "ordered by": view.order,
        "descending if": view.descending,
        "starting at": view.start,
        "at most": view.size,
    }
    given = [f"{label} {source}" for label, source in parts.items() if source]
    return ", ".join([f"the rows of {view.collection}", *given])


def why_rules_abstain(call: Scope) -> str:
    if arguments := unaccounted(call):
        return f"they do not cover the arguments {', '.join(arguments)}"
    for item in known_items(call):
        for case in call.tool.fails:
            if case.when is None:
                return "the tool can fail for a reason that they do not know"
            if holds(case.when, item) is None:
                return f"it is not known whether `{case.when}`"
        for doubt in call.tool.doubts:
            if holds(doubt, item) is not False:
                return f"no recording shows a success where `{doubt}`"
    if call.tool.reply is None:
        return "they do not say what the reply is"
    return "the reply needs a value that is not known"
