"""What one tool's refusals say about the system's other tools."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.spec import McpTool, RefusalRule
from nextstate.rules.expressions import access, expression

_KEY, _TOOL = "\0key", "\0tool"
_TOOLS_TO_AGREE = 2


def share_checks(tools: Mapping[str, McpTool]) -> None:
    """A value that one tool refuses to store in a field may be refused by the others that store there."""
    checked = {(name, field) for tool in tools.values() for name, field in _stored(tool) if _checks(tool, field)}
    for tool in tools.values():
        for name, field in _stored(tool):
            doubt = f"{access('args', field)} is not None"
            if (name, field) in checked and not _checks(tool, field) and doubt not in tool.doubts:
                tool.doubts = [*tool.doubts, doubt]


def _stored(tool: McpTool) -> Iterator[tuple[str, str]]:
    """The collections and fields that the tool fills from arguments of the same names."""
    for change in tool.changes or ():
        for field, source in change.set.items():
            if field in expression(source).arguments:
                yield change.collection, field


def _checks(tool: McpTool, argument: str) -> bool:
    """A refusal of unknown cause names the argument, or a known one depends on its value alone."""
    for case in tool.fails:
        if case.when is None and argument.lower() in case.example.lower():
            return True
        if case.when and expression(case.when).names == {"args"} and argument in expression(case.when).arguments:
            return True
    return False


def share_not_found(tools: Mapping[str, McpTool], bindings: Mapping[str, list[Binding]]) -> None:
    """A tool that was never seen to miss a record says so as the others do."""

    def named() -> Iterator[tuple[str, McpTool, Binding, str]]:
        for name, own in bindings.items():
            yield from (
                (name, tools[name], b, f"missing({b.name})")
                for b in own
                if b.role == "named" and b.key and not b.incidental
            )

    wordings: dict[tuple[str, str], list[tuple[str, bool]]] = defaultdict(list)
    for name, tool, binding, condition in named():
        for case in tool.fails:
            if case.when == condition and case.reply and not case.quiet:
                general = case.reply.replace(binding.key, _KEY).replace(name, _TOOL)
                wordings[binding.kind.name, tool.style].append((general, case.is_error))
    for name, tool, binding, condition in named():
        theirs = wordings[binding.kind.name, tool.style]
        # A list filtered by a record that does not exist is usually just empty.
        lists = tool.effect == "read" and any(view.many for view in tool.shows.values())
        if condition not in tool.doubts or lists or len(theirs) < _TOOLS_TO_AGREE or len(set(theirs)) > 1:
            continue
        general, is_error = theirs[0]
        if (
            binding.key.replace(".", "").isidentifier()
            and expression(general.replace(_KEY, "0").replace(_TOOL, "")).names == set()
        ):
            reply = general.replace(_KEY, binding.key).replace(_TOOL, name)
            tool.fails = [RefusalRule(when=condition, reply=reply, example="not found", is_error=is_error), *tool.fails]
            tool.doubts = [doubt for doubt in tool.doubts if doubt != condition]
