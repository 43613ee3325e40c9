"""Learns the form of a tool's replies: how the text is written, and how MCP's other parts relate to it."""

from collections.abc import Sequence

from nextstate.core.schemas import SchemaChecker, infer_schema
from nextstate.core.types import Json, Observation
from nextstate.core.values import failed
from nextstate.domains.mcp.replies import same_blocks, separated, style_of
from nextstate.domains.mcp.rules import structured_content
from nextstate.domains.mcp.spec import McpTool


def learn_reply_form(tool: McpTool, replies: Sequence[Observation]) -> None:
    """Sets the tool's `style`, `structured` and `reply_schema`."""
    worked = [reply for reply in replies if not failed(reply)]
    if tool.http:
        # A specification's schema is often wrong in details, so it serves only until a reply is recorded.
        tool.style = "compact"
        tool.reply_schema = infer_schema([tool.value_of(reply) for reply in worked]) or tool.output_schema
        tool.output_schema = None
        return
    tool.style = style_of([reply.text for reply in worked or replies])
    results = [reply for reply in replies if not reply.is_error]
    with_structure = [reply for reply in results if reply.structured is not None]
    with_blocks = [reply for reply in results if reply.blocks is not None]
    if with_structure:
        tool.structured = _recorded_structure(tool, with_structure)
    elif tool.output_schema:
        tool.structured = _declared_structure(tool, tool.output_schema, worked)
    are_separate = all(same_blocks(reply, separated(reply, tool.style)) for reply in with_blocks)
    if (with_structure and not tool.structured) or not are_separate:
        tool.style += " parts"
        tool.structured = None
    elif with_blocks:
        tool.style += " separate"
    if worked:
        tool.reply_schema = infer_schema([tool.value_of(reply) for reply in worked])
    elif tool.structured == "reply" and not replies:
        tool.style, tool.reply_schema = "json", tool.output_schema


def _structure_by(source: str, tool: McpTool, reply: Observation) -> Json:
    return structured_content(tool.model_copy(update={"structured": source}), reply.text)


def _recorded_structure(tool: McpTool, replies: list[Observation]) -> str | None:
    """Returns the expression for the structured content, if that only repeats the text."""
    candidates = ["reply"]
    first = replies[0].structured
    if isinstance(first, dict):
        # A flag such as `"success": true` may stand beside the text. Any other value may depend on the call.
        flags = [f"{name!r}: True" for name, value in first.items() if value is True]
        others = [name for name, value in first.items() if value is not True]
        if len(others) == 1:
            for content in ("reply_text", "reply"):
                candidates.append(f"{{{', '.join([*flags, f'{others[0]!r}: {content}'])}}}")
    for source in candidates:
        if all(_structure_by(source, tool, reply) == reply.structured for reply in replies):
            return source
    return None


def _declared_structure(tool: McpTool, schema: dict[str, Json], replies: list[Observation]) -> str | None:
    """Logs often keep only the text. Returns the expression that makes every text fit the output schema, if any."""
    names = list(schema.get("properties", ()))
    candidates = ["reply"]
    if len(names) == 1 and names == schema.get("required"):
        candidates += [f"{{{names[0]!r}: reply_text}}", f"{{{names[0]!r}: reply}}"]
    checker = SchemaChecker(schema)
    for source in candidates:
        if all(checker.problem(_structure_by(source, tool, reply)) is None for reply in replies):
            return source
    return None
