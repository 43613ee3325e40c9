"""Lets a tool that was never seen to miss a record say so as the system's other tools do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.spec import Case, McpTool
from nextstate.rules.expressions import expression

_KEY, _TOOL = "\0key", "\0tool"
_TOOLS_TO_AGREE = 2


def share_not_found(tools: Mapping[str, McpTool], bindings: Mapping[str, list[Binding]]) -> None:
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
            tool.fails = [Case(when=condition, reply=reply, example="not found", is_error=is_error), *tool.fails]
            tool.doubts = [doubt for doubt in tool.doubts if doubt != condition]
