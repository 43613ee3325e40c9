"""Joins a world's program and the user's Python file with the learned rules, so that all work on one state.

A declared table that has the key of a learned collection, and its name or its exported rows, is that collection.
A written tool replaces the learned rules for that tool.
"""

from collections.abc import Mapping, Sequence

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Action, Effect, Json
from nextstate.domains.mcp.spec import Change, McpSpec, McpTool, RefusalRule
from nextstate.programs.call import Tables
from nextstate.programs.code import Code, HookFunction, WrittenTool
from nextstate.programs.footprint import ANY_TABLE, Footprint
from nextstate.programs.program import Program, python_name
from nextstate.programs.sql import DATABASE
from nextstate.rules.expressions import expression
from nextstate.rules.inspection import missing_record
from nextstate.state.collection import Collection, Declaration
from nextstate.state.exports import as_tables, best_collection, collection_named, fit_export, plain_name
from nextstate.state.store import Export


class BoundSpec(McpSpec):
    """The learned spec as it stands beside the code. It is never stored."""

    effects: dict[str, Effect] = {}
    """For each written tool."""
    declarations: dict[str, Declaration] = {}

    def effect_of(self, action: Action) -> Effect:
        return self.effects.get(action.name) or super().effect_of(action)

    def fit(self, state: Mapping[str, Json]) -> tuple[Export, dict[str, Collection]]:
        return fit_export(state, self.collections, self.declarations)


def bind(
    spec: McpSpec, state: Mapping[str, Json], program: Program | None, python: Program | None
) -> tuple[McpSpec, Code]:
    """`state` is the world's own export. The Python file overrules the program, and a stub changes nothing."""
    programs = [one for one in (program, python) if one]
    if not any(one.tools or one.hooks for one in programs):
        return spec, Code()
    collections, tables = _bind_tables(spec, state, programs)
    written = {
        _tool_name(name, spec): WrittenTool(one, function, is_sandboxed=one is program)
        for one in programs
        for name, function in one.tools.items()
    }
    named = {tables.collection_of(name) for one in written.values() for name in one.function.footprint.named}
    is_new = {name: kind is not spec.collections.get(name) and not kind.fields for name, kind in collections.items()}
    code = Code(
        tools=written,
        reveals=_hooks(programs, "reveals", [*spec.tools, *written]),
        touches=_hooks(programs, "touches", [*spec.tools, *written]),
        tables=tables,
        used=sorted({DATABASE, *tables.declarations, *named} - {ANY_TABLE}),
        hidden_from_rules=[name for name in collections if is_new[name]],
    )
    dropped = {name for name in spec.collections if is_new.get(name, True)}
    tools = {name: _without_collections(tool, dropped) for name, tool in spec.tools.items()}
    effects = {}
    for name, one in written.items():
        effects[name] = _effect(spec.effect_of(Action(name)) if name in spec.tools else "read", one.function.footprint)
        learned = tools.get(name) or _added_tool(one)
        others = [other for other in collections if other not in code.used]
        tools[name] = _written_tool(learned, effects[name], {n: collections[n] for n in others}, code)
    fields: dict[str, Json] = dict(spec) | {"collections": collections, "tools": _sparing_none_of(tools, written)}
    return BoundSpec.model_construct(**fields, effects=effects, declarations=dict(tables.declarations)), code


def _effect(learned: Effect, footprint: Footprint) -> Effect:
    """Code that writes no table may still stand for a write, such as sending an e-mail."""
    if footprint.writes:
        return "write" if learned == "read" else learned
    return "read" if footprint.runs_queries else learned


def _tool_name(function: str, spec: McpSpec) -> str:
    if function in spec.tools:
        return function
    return next((name for name in spec.tools if python_name(name) == function), function)


def _hooks(programs: Sequence[Program], role: str, tools: Sequence[str]) -> dict[str, list[HookFunction]]:
    names = {python_name(name): name for name in tools} | {name: name for name in tools}
    hooks: dict[str, list[HookFunction]] = {}
    for program in programs:
        for hook in (hook for hook in program.hooks if hook.role == role):
            for tool in hook.tools:
                if tool not in names:
                    place = f"{program.path}, line {hook.line}"
                    raise InputError(f'{place}: there is no tool named "{tool}". {suggest(tool, set(tools))}')
                hooks.setdefault(names[tool], []).append(HookFunction(program, hook.name))
    return hooks


def _bind_tables(
    spec: McpSpec, state: Mapping[str, Json], programs: Sequence[Program]
) -> tuple[dict[str, Collection], Tables]:
    collections, exported = dict(spec.collections), as_tables(state)
    keys = {name: list(key) for program in programs for name, key in program.keys.items()}
    declared = {name: declaration for program in programs for name, declaration in program.declarations.items()}
    names: dict[str, str] = {}
    for name, key in keys.items():
        free = {n: kind for n, kind in spec.collections.items() if n == name or n not in [*keys, *names.values()]}
        rows = next((rows for table, rows in exported.items() if plain_name(table) == plain_name(name)), [])
        learned = best_collection(name, rows, free) if rows else collection_named(name, free)
        if learned and spec.collections[learned].key == key:
            # The program may well explain what the learner took to change by itself.
            collections[learned] = spec.collections[learned].model_copy(update={"volatile": [], "opaque": False})
            names[name] = learned
        else:
            # A namesake with another key would compete for the export's table.
            collections.pop(collection_named(name, free) or "", None)
            collections[name], names[name] = Collection(key=key), name
    for name, kind in collections.items():
        links = {field: link for field, link in kind.links.items() if collections.get(link.to, Collection()).fields}
        if links != kind.links:
            collections[name] = kind.model_copy(update={"links": links})
    collections[DATABASE] = Collection()
    return collections, Tables(names, {names[name]: declaration for name, declaration in declared.items()})


def _without_collections(tool: McpTool, dropped: set[str]) -> McpTool:
    """A tool whose rules use a collection that the program has replaced keeps only its definition."""
    used = {name for _, source in tool.sources() if source for name in expression(source).names}
    used |= {view.collection for view in tool.shows.values()} | ({tool.creates.collection} if tool.creates else set())
    if used.isdisjoint(dropped):
        changes = tool.changes and [change for change in tool.changes if change.collection not in dropped]
        return tool.model_copy(update={"changes": changes})
    kept = ("effect", "description", "input_schema", "output_schema", "annotations", "inferred", "volatile", "style")
    is_plain = tool.structured and expression(tool.structured).names <= {"reply", "args"}
    return McpTool(
        **{name: getattr(tool, name) for name in kept},
        reply_schema=tool.reply_schema,
        structured=tool.structured if is_plain else None,
        fails=[RefusalRule(example=case.example, is_error=case.is_error) for case in tool.fails if case.example],
    )


def _added_tool(written: WrittenTool) -> McpTool:
    definition = written.function.describe()
    return McpTool(
        effect="read", description=definition.description, input_schema=definition.input_schema, style="json"
    )


def _written_tool(tool: McpTool, effect: Effect, others: Mapping[str, Collection], code: Code) -> McpTool:
    """What is left of a tool's learned rules once code answers for it. They never decide or change anything.

    `others` are the learned collections that the code knows nothing of. A write makes unknown those that it was
    seen to change. In a program with no `reveals` hook, the learned rules still find the records in its replies.
    """
    changed = others.keys() if tool.changes is None else {change.collection for change in tool.changes}
    forgotten = [name for name, kind in others.items() if name in changed or kind.opaque]
    cases = [
        case
        if not code.reveals and missing_record(case.when)
        else RefusalRule(example=case.example, is_error=case.is_error)
        for case in tool.fails
        if not case.quiet
    ]
    return tool.model_copy(
        update={
            "effect": "read" if effect == "read" else "write",
            "arguments": None,
            "reply": None,
            "doubts": ["unknown()"],
            "fails": cases,
            "shows": {name: view for name, view in tool.shows.items() if not code.reveals or view.collection in others},
            "changes": [Change(collection=name, forget=others[name].everything()) for name in forgotten],
        }
    )


def _sparing_none_of(tools: Mapping[str, McpTool], written: Mapping[str, WrittenTool]) -> dict[str, McpTool]:
    """Where code abstains, a recorded reply stands in only if it came after the very same writes."""
    sections = ("spares", "spares_unless_linked")
    return {
        name: tool.model_copy(update={one: [n for n in getattr(tool, one) if n not in written] for one in sections})
        for name, tool in tools.items()
    }
