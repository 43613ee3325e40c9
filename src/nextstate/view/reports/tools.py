"""A world's tools, and the page of each: its rules or program, how far it has been checked, and where it abstains."""

import ast
from collections import Counter
from collections.abc import Iterator

from nextstate.core.files import dump_yaml
from nextstate.core.nouns import counted
from nextstate.core.types import Json
from nextstate.domains.mcp.rule_text import describe_rules
from nextstate.domains.mcp.spec import McpTool, ToolRules
from nextstate.programs.program import ToolFunction
from nextstate.sim.world import PROGRAM_FILE, World
from nextstate.view.abstentions import ALWAYS_IN_DOUBT, SUCCESS_IS_NOT_UNDERSTOOD
from nextstate.view.library import Library
from nextstate.view.reports import fidelity
from nextstate.view.sections import Cell, Code, Links, Section, facts
from nextstate.view.values import indented

_HOW_DOMAINS_ANSWER = {
    "terminal": "the shell's interpreter, and recordings",
    "swe": "the shell's interpreter and file tools, and recordings",
    "search": "the world's pages, and recordings",
}
_OTHER_DOMAINS_ABSTAIN = "where neither the episode's state nor a recording made in the same state determines the reply"


def overview(library: Library, links: Links) -> Section:
    world = library.world
    assert world
    headings = fidelity.outcome_headings(library) if library.is_scored else []
    scored = fidelity.counts_by(library, "tool")
    counts = {name: scored.get(name, Counter()) for name in world.bound_spec.tools}
    rows = []
    for name in fidelity.most_missed_first(counts):
        outcomes = fidelity.outcome_cells(counts[name], headings, links, tool=name)
        rows.append([Cell(name, links.tool(name)), Cell(_answered_by(world, name)), *outcomes])
    notes = [Code("The world's notes", world.spec.notes)] if world.spec.notes else []
    note = "The counts are of recorded turns. The tool with the most misses comes first." if headings else ""
    return Section("Tools", note, ["tool", "answered by", *headings], rows, notes)


def _answered_by(world: World, name: str) -> str:
    tool = world.bound_spec.tools[name]
    if not isinstance(tool, McpTool):
        return _HOW_DOMAINS_ANSWER.get(world.spec.domain, "recorded screens")
    if name in world.index.withheld:
        return "recordings, until it is mended"
    if name in world.code.tools:
        return "the program"
    if tool.unreliable:
        return "the model alone"
    return "learned rules" if tool.reply or tool.fails else "recordings"


def tool_sections(library: Library, links: Links, name: str, *, is_saved: bool = False) -> Iterator[Section]:
    world = library.world
    assert world
    tool = world.bound_spec.tools[name]
    about: dict[str, object] = {
        "request": f"{tool.http.method} {tool.http.path}" if tool.http else "",
        "effect": tool.effect if isinstance(tool, McpTool) else "",
        "answered by": _answered_by(world, name),
    }
    schema = Code("The schema of its arguments", indented(tool.input_schema), is_folded=True)
    yield facts("", about, tool.description)._replace(code=[schema])
    if name in world.code.tools:
        function = world.code.tools[name].function
        yield _program(world, function, is_saved=is_saved)
        conditions = _raises_of_unknown(function)
    elif isinstance(tool, McpTool):
        yield _rules(tool)
        conditions = list(_limits_of(tool))
    else:
        yield _settings(world, name)
        conditions = [_OTHER_DOMAINS_ABSTAIN]
    yield _checked(library, links, name)
    if name in world.index.withheld:
        conditions.insert(0, "always, because it gives a wrong reply on a recording")
    if isinstance(tool, McpTool):
        conditions.append("where it needs a record or a field that the episode does not know")
    note = "A recording may still answer such a call. Otherwise it goes to the model, or is unanswered."
    yield Section("Where it abstains", note, ["it abstains"], [[Cell(condition)] for condition in conditions])
    yield from fidelity.misses(library, links, name)


def _program(world: World, function: ToolFunction, *, is_saved: bool) -> Section:
    if is_saved:
        note = f"A program may hold records, so its comments and long literals are left out. See {PROGRAM_FILE}."
        return Section("Program", note, code=[Code("", "\n\n".join(function.source()))])
    source = world.program or ""
    lines = [f"{number:>4}  {line}" for number, line in enumerate(source.split("\n"), 1)]
    code = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef) and node.name == function.name:
            code.append(Code("", "\n".join(lines[node.lineno - 1 : node.end_lineno])))
    return Section("Program", code=[*code, Code(f"All of {PROGRAM_FILE}", "\n".join(lines), is_folded=True)])


def _raises_of_unknown(function: ToolFunction) -> list[str]:
    conditions = []
    for node in ast.walk(ast.parse("\n".join(function.source()))):
        match node:
            case ast.Raise(ast.Call(ast.Name("Unknown")) | ast.Name("Unknown")):
                conditions.append(f"at `{ast.unparse(node)}`")
    return conditions


def _rules(tool: McpTool) -> Section:
    stored = tool.model_dump(mode="json", include=set(ToolRules.model_fields), exclude_defaults=True)
    in_words = describe_rules(tool).partition("\n")[2]
    code = [Code("", in_words)] if in_words else []
    code.append(Code("As in world.yaml, where you can correct them", dump_yaml(stored), is_folded=bool(in_words)))
    return Section("Rules", "" if in_words else "No rule was learned for this tool.", code=code)


def _limits_of(tool: McpTool) -> Iterator[str]:
    if tool.unreliable:
        yield "always, and no recording answers either: its replies change by themselves, or held-out ones were wrong"
    if tool.reply is None:
        yield "on every success, because the rules do not say what the reply is"
    for case in tool.fails:
        if case.when is None:
            yield f"on every success, because it can fail for a reason that the rules do not know: {case.example}"
        for doubt in case.doubts:
            yield f"where `{case.when}` and `{doubt}`, because no recording shows which refusal comes first"
    for doubt in tool.doubts:
        if doubt == ALWAYS_IN_DOUBT:
            yield f"on every success, because {SUCCESS_IS_NOT_UNDERSTOOD}"
        else:
            yield f"where `{doubt}`, because no recording shows a success there"
    if tool.arguments is not None:
        if uncovered := [name for name in tool.input_schema.get("properties", ()) if name not in tool.arguments]:
            yield f"on a call with an argument that the rules do not cover: {', '.join(uncovered)}"


def _settings(world: World, name: str) -> Section:
    """Outside the tool domain, what was learned is the world's settings, and for some tools how they reply."""
    learned: dict[str, Json] = {}
    general = {"format", "domain", "notes", "recordings", "state", "servers", "tools"}
    for key, value in world.spec.model_dump(mode="json", exclude=general, exclude_defaults=True).items():
        if isinstance(value, dict) and value.keys() & world.spec.tools.keys():
            value = {name: value[name]} if name in value else None
        if value is not None:
            learned[key] = value
    if not learned:
        return Section("Rules", "Nothing was learned beyond the recordings themselves.")
    return Section("Rules", code=[Code("As in world.yaml, where you can correct them", dump_yaml(learned))])


def _checked(library: Library, links: Links, name: str) -> Section:
    title = "How far it has been checked"
    counts = fidelity.counts_by(library, "tool").get(name)
    if counts is None:
        calls = sum(turn.tool == name for entry in library.entries for turn in entry.turns)
        note = "No turn here was compared with a real reply."
        if library.kind != "world" and library.world:
            note += f" For its recordings: nextstate view {library.world.folder}"
        rows = [[Cell("called"), Cell(counted(calls, "time"), links.episodes(tool=name))]] if calls else []
        return Section(title, note, rows=rows)
    headings = fidelity.outcome_headings(library)
    cells = fidelity.outcome_cells(counts, headings, links, tool=name)
    label = "the world's recordings" if library.kind == "world" else f"this run of {library.kind}"
    note = "The rules were learned from these recordings." if library.kind == "world" else ""
    if library.results.get("sealed", {}).get("turns"):
        note += " Sealed tasks are left out."
    return Section(title, note, ["turns of", *headings], [[Cell(label, links.episodes(tool=name)), *cells]])
