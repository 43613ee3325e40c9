"""Loads a world's program: reads its tools from the syntax tree, and rewrites it for the sandbox."""

import ast
import copy
import functools
from collections.abc import Iterator

from nextstate.core.errors import InputError, ProgramError
from nextstate.core.types import Json, Tool
from nextstate.programs.excerpts import excerpt
from nextstate.programs.footprint import footprint_of, parameter_names
from nextstate.programs.limits import LONGEST_SOURCE
from nextstate.programs.program import (
    Program,
    ToolFunction,
    functions_in,
    hooks_in,
    json_type,
    parse_source,
    read_declarations,
)
from nextstate.programs.sandbox import Sandbox

_PROVIDED = ("Observation", "Table", "Unknown", "reveals", "touches")


@functools.lru_cache(maxsize=32)
def load_program(source: str, path: str) -> Program:
    """Loads a program. No part of it runs in this process, and `path` is only for messages."""
    if len(source) > LONGEST_SOURCE:
        raise InputError(f"{path} is longer than {LONGEST_SOURCE:,} characters. Move its data into a snapshot.")
    tree = parse_source(source, path)
    if first_problem := next(_problems(tree), None):
        line, problem = first_problem
        raise InputError(f"{path}, line {line}: {problem}")
    functions = functions_in(tree)
    hooks = hooks_in(tree, path)
    hook_names = {hook.name for hook in hooks}
    tools = {
        name: _tool_function(function, tree, path)
        for name, function in functions.items()
        if not name.startswith("_") and name not in hook_names and is_written(function)
    }
    try:
        sandbox = Sandbox(path, *_for_the_sandbox(tree, [*tools, *hook_names]))
        keys, declarations = read_declarations(sandbox.declarations(), path)
    except RecursionError:
        raise InputError(f"{path}: an expression is nested too deeply. Split it into steps.") from None
    except ProgramError as error:
        raise InputError(str(error)) from None
    return Program(path, tools, hooks, keys, declarations, sandbox)


def is_written(function: ast.FunctionDef) -> bool:
    """Whether the function has code. A body of just `...` or a docstring leaves the tool to the learned rules."""
    return not all(isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant) for line in function.body)


def _problems(tree: ast.Module) -> Iterator[tuple[int, str]]:
    defined = set()
    for node in tree.body:
        if isinstance(node, ast.AsyncFunctionDef):
            yield node.lineno, "a program has no `async` functions. Remove that word."
        if isinstance(node, ast.FunctionDef):
            if node.name in defined:
                yield node.lineno, f"{node.name} is defined twice. Remove or rename one."
            defined.add(node.name)
    for part in ast.walk(tree):
        match part:
            case ast.Global():
                yield part.lineno, "no variable outlives a call, so `global` has no use. Keep the value in a table."
            case ast.ImportFrom("nextstate", names):
                if any(alias.name not in _PROVIDED for alias in names):
                    yield part.lineno, f"a program can import only these from nextstate: {', '.join(_PROVIDED)}."
            case ast.Import(names) if any(alias.name.startswith("nextstate") for alias in names):
                yield part.lineno, f"write this as: from nextstate import {', '.join(_PROVIDED)}"


def _tool_function(function: ast.FunctionDef, tree: ast.Module, path: str) -> ToolFunction:
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    if not positional:
        raise InputError(
            f"{path}, line {function.lineno}: a tool's first parameter is the state. "
            f"If {function.name} is a helper, start its name with an underscore."
        )
    required = [parameter.arg for parameter in positional[1 : len(positional) - len(signature.defaults)]]
    required += [
        parameter.arg
        for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        if not default
    ]
    properties = {
        parameter.arg: _schema_of(parameter.annotation) for parameter in [*positional[1:], *signature.kwonlyargs]
    }
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolFunction(
        name=function.name,
        parameters=parameter_names(function)[1:],
        required=required,
        takes_any=signature.kwarg is not None,
        footprint=footprint_of(function, functions_in(tree)),
        describe=functools.partial(Tool, function.name, ast.get_docstring(function) or "", schema),
        source=functools.partial(excerpt, tree, function.name),
    )


def _schema_of(annotation: ast.expr | None) -> dict[str, Json]:
    match annotation:
        case ast.Name(name) | ast.Subscript(ast.Name(name)) if json_type(name):
            return {"type": json_type(name)}
        case ast.BinOp(kind, ast.BitOr(), ast.Constant(None)) if _schema_of(kind):
            return {"anyOf": [_schema_of(kind), {"type": "null"}]}
    return {}


def _for_the_sandbox(tree: ast.Module, exported: list[str]) -> tuple[str, dict[int, int]]:
    """Returns the program as the body of one function, and the original line for each of its lines."""
    names = ", ".join(f"{name!r}: {name}" for name in ["tables", *exported])
    (wrapper,) = ast.parse(f"def _program(len):\n tables = {{}}\n return {{{names}}}").body
    assert isinstance(wrapper, ast.FunctionDef)
    wrapper.body[1:1] = _Rewriter().visit(copy.deepcopy(tree)).body
    code = ast.unparse(ast.fix_missing_locations(wrapper))
    pairs = zip(_statement_lines(ast.parse(code)), _statement_lines(wrapper), strict=True)
    return code, dict(pairs)


def _statement_lines(tree: ast.AST) -> list[int]:
    return [node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)]


class _Rewriter(ast.NodeTransformer):
    """Spells out what the interface needs and the sandbox lacks: `del`, a table's operators, and its truth value."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        if node.module not in ("nextstate", "__future__"):
            return node
        renamed = [f"{alias.asname} = {alias.name}" for alias in node.names if alias.asname not in (None, alias.name)]
        return [ast.copy_location(line, node) for line in ast.parse("\n".join(["pass", *renamed])).body]

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for target in node.targets:
            self.generic_visit(target)
            if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
                lines.append(ast.Expr(ast.Call(ast.Attribute(target.value, "pop"), [target.slice], [])))
            else:
                lines.append(ast.Assign([target], ast.List([])))
        return [ast.copy_location(line, node) for line in lines]

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        match node:
            case ast.Subscript(owner, key, ast.Load()) if not isinstance(key, ast.Slice):
                return _call("_get_item", owner, key)
            case ast.Assign([ast.Subscript(owner, key)], value) if not isinstance(key, ast.Slice):
                return ast.copy_location(ast.Expr(_call("_set_item", value, owner, key)), node)
            case ast.Compare(item, [ast.In()], [owner]):
                return _call("_is_in", item, owner)
            case ast.Compare(item, [ast.NotIn()], [owner]):
                return ast.UnaryOp(ast.Not(), _call("_is_in", item, owner))
            case ast.If() | ast.While() | ast.IfExp():
                node.test = _as_condition(node.test)
            case ast.UnaryOp(ast.Not()):
                node.operand = _as_condition(node.operand)
            case ast.Call(ast.Name("bool"), [value]):
                node.args = [_as_condition(value)]
        return node


def _as_condition(value: ast.expr) -> ast.expr:
    if isinstance(value, ast.BoolOp):
        return ast.BoolOp(value.op, [_as_condition(operand) for operand in value.values])
    return _call("_truth", value) if isinstance(value, ast.Name | ast.Call) else value


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(arguments), [])
