"""The part of a program that one tool runs, for a model to read."""

import ast
import copy

_LONGEST_LITERAL = 600
_LEFT_OUT = "(data left out)"


def excerpt(tree: ast.Module, function: str) -> list[str]:
    """Returns the function's source, and then that of each helper and constant that it uses, the nearest first.

    A program may hold records. Its `tables`, its comments and any long literal are therefore left out.
    """
    definitions: dict[str, ast.stmt] = {}
    for node in tree.body:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                definitions[name] = node
            case ast.AnnAssign(ast.Name(name)):
                definitions[name] = node
    definitions.pop("tables", None)
    used = [function]
    for name in used:
        for part in ast.walk(definitions[name]):
            if isinstance(part, ast.Name) and part.id in definitions and part.id not in used:
                used.append(part.id)
    return [ast.unparse(_WithoutData().visit(copy.deepcopy(definitions[name]))) for name in used]


class _WithoutData(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict):
            is_literal = not any(isinstance(part, ast.Name) for part in ast.walk(node))
            if is_literal and len(ast.unparse(node)) > _LONGEST_LITERAL:
                return ast.Constant(_LEFT_OUT)
        return self.generic_visit(node)
