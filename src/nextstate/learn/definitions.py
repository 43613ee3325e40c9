"""A program as its top-level definitions, so that an author can send just those that change."""

import ast
from collections.abc import Collection

from nextstate.programs.program import parse_source


def definitions(source: str) -> dict[str, str]:
    """The text of each top-level statement, with the comments above it, by the name that it defines."""
    lines, found, start = source.split("\n"), {}, 0
    for node in parse_source(source, "program.py").body:
        end = node.end_lineno or node.lineno
        name = _name_of(node)
        found[f"{name} {start}" if name in found else name] = "\n".join(lines[start:end]).strip("\n")
        start = end
    if rest := "\n".join(lines[start:]).strip():
        found["(closing comment)"] = rest
    return found


def merged(source: str, changes: str) -> str:
    """Each definition in `changes` replaces the one of its name. A new one goes before the next that is not new."""
    result, new = definitions(source), definitions(changes)
    imports = {name: text for name, text in (result | new).items() if name.startswith(("import ", "from ", "(doc"))}
    order, waiting = [name for name in result if name not in imports], list[str]()
    for name in (name for name in new if name not in imports):
        if name in order:
            position = order.index(name)
            order[position:position], waiting = waiting, []
        else:
            waiting.append(name)
    texts = result | new
    opening = "\n".join(sorted(imports.values(), key=lambda text: text != imports.get("(docstring)")))
    return "\n\n\n".join([opening, *(texts[name] for name in (*order, *waiting))]).strip() + "\n"


def reverted(source: str, earlier: str, names: Collection[str]) -> str:
    """With these definitions as they were in `earlier`, or gone if it lacks them."""
    before = definitions(earlier)
    kept = (before.get(name) if name in names else text for name, text in definitions(source).items())
    return merged("", "\n".join(filter(None, kept)))


def _name_of(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
        case ast.Expr(ast.Constant(str())):
            return "(docstring)"
    return ast.unparse(node)
