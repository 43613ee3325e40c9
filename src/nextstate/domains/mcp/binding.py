"""Joins a world's program and the user's Python file with the learned rules, so that all work on one state.

A declared table that has the key of a learned collection, and its name or its exported rows, is that collection.
A written tool replaces the learned rules for that tool.
"""

from collections.abc import Mapping, Sequence

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import Action, Effect, Json
from nextstate.domains.mcp.spec import Change, McpSpec, McpTool, RefusalRule
from nextstate.programs.call import DeclaredTables
from nextstate.programs.code import Code, HookFunction, WrittenTool
from nextstate.programs.footprint import ANY_TABLE, Footprint
from nextstate.programs.program import Program, python_name
from nextstate.programs.sql import DATABASE
from nextstate.rules.expressions import expression
from nextstate.rules.inspection import missing_record
from nextstate.state.collection import Collection, Declaration
from nextstate.state.exports import best_collection, collection_named, fit_export
from nextstate.state.rows import as_tables, plain_name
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
    """Returns the spec adjusted for the code, and the code. `state` is the world's own export.

    The Python file overrules the program. A program with no tools and no hooks changes nothing.
    """
    programs = [source for source in (program, python) if source]
    if not any(source.tools or source.hooks for source in programs):
        return spec, Code()
    collections, tables = _bind_tables(spec, state, programs)
    written = {}
    for source in programs:
        for name, function in source.tools.items():
            written[_tool_name(name, spec)] = WrittenTool(source, function, is_sandboxed=source is program)
    named = {tables.collection_of(name) for tool in written.values() for name in tool.function.footprint.named}
    new_collections = [
        name
        for name, collection in collections.items()
        if collection is not spec.collections.get(name) and not collection.fields
    ]
    code = Code(
        tools=written,
        reveals=_hooks(programs, "reveals", [*spec.tools, *written]),
        touches=_hooks(programs, "touches", [*spec.tools, *written]),
        tables=tables,
        used=sorted({DATABASE, *tables.declarations, *named} - {ANY_TABLE}),
        hidden_from_rules=new_collections,
    )
    dropped = {name for name in spec.collections if name in new_collections or name not in collections}
    unknown_to_code = {name: collection for name, collection in collections.items() if name not in code.used}
    tools = {name: _without_collections(tool, dropped) for name, tool in spec.tools.items()}
    effects = {}
    for name, written_tool in written.items():
        learned_effect = spec.effect_of(Action(name)) if name in spec.tools else "read"
        effects[name] = _effect(learned_effect, written_tool.function.footprint)
        learned = tools.get(name) or _added_tool(written_tool)
        tools[name] = _written_tool(learned, effects[name], unknown_to_code, code)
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
) -> tuple[dict[str, Collection], DeclaredTables]:
    """Matches each table of the code with a learned collection, or else adds a collection for it."""
    collections = dict(spec.collections)
    exported = as_tables(state)
    keys = {name: list(key) for program in programs for name, key in program.keys.items()}
    declared = {name: declaration for program in programs for name, declaration in program.declarations.items()}
    names: dict[str, str] = {}
    for name, key in keys.items():
        taken = {*keys, *names.values()} - {name}
        free = {other: collection for other, collection in spec.collections.items() if other not in taken}
        rows = next((rows for table, rows in exported.items() if plain_name(table) == plain_name(name)), [])
        learned = best_collection(name, rows, free) if rows else collection_named(name, free)
        if learned and spec.collections[learned].key == key:
            # The program may well explain what the learner took to change by itself.
            collections[learned] = spec.collections[learned].model_copy(update={"volatile": [], "opaque": False})
            names[name] = learned
        else:
            # A collection with this name and another key would compete for the export's table.
            collections.pop(collection_named(name, free) or "", None)
            collections[name] = Collection(key=key)
            names[name] = name
    for name, collection in collections.items():
        links = {
            field: link for field, link in collection.links.items() if collections.get(link.to, Collection()).fields
        }
        if links != collection.links:
            collections[name] = collection.model_copy(update={"links": links})
    collections[DATABASE] = Collection()
    return collections, DeclaredTables(names, {names[name]: declaration for name, declaration in declared.items()})


def _without_collections(tool: McpTool, dropped: set[str]) -> McpTool:
    """A tool whose rules use a collection that the program has replaced keeps only its definition."""
    used = {name for _, source in tool.sources() if source for name in expression(source).names}
    used |= {view.collection for view in tool.shows.values()}
    if tool.creates:
        used.add(tool.creates.collection)
    if used.isdisjoint(dropped):
        changes = tool.changes
        if changes:
            changes = [change for change in changes if change.collection not in dropped]
        return tool.model_copy(update={"changes": changes})
    kept = (
        "effect",
        "title",
        "http",
        "description",
        "input_schema",
        "output_schema",
        "annotations",
        "inferred",
        "volatile",
        "style",
    )
    is_plain = tool.structured and expression(tool.structured).names <= {"reply", "reply_text", "args"}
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
    """Returns what is left of a tool's learned rules once code answers for it. They never decide or change anything.

    `others` are the learned collections that the code knows nothing of. A write makes unknown those that it was
    seen to change. In a program with no `reveals` hook, the learned rules still find the records in its replies.
    """
    changed = others.keys() if tool.changes is None else {change.collection for change in tool.changes}
    forgotten = [name for name, collection in others.items() if name in changed or collection.opaque]
    cases = []
    for case in tool.fails:
        if case.quiet:
            continue
        if not code.reveals and missing_record(case.when):
            cases.append(case)
        else:
            cases.append(RefusalRule(example=case.example, is_error=case.is_error))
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
    """Takes the written tools off the lists of tools that a write spares.

    Where code abstains, a recorded reply is then used only if it came after the very same writes.
    """
    changed = {}
    for name, tool in tools.items():
        spares = [other for other in tool.spares if other not in written]
        unless_linked = [other for other in tool.spares_unless_linked if other not in written]
        changed[name] = tool.model_copy(update={"spares": spares, "spares_unless_linked": unless_linked})
    return changed
