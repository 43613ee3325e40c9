"""What a tool's code can write, read from its syntax tree. An unanswered call makes just that much unknown.

The analysis follows `state`, its tables and the call's arguments through assignments and into the file's helpers.
Wherever it loses track of a table, it takes the whole table to be written.
"""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

ANY_TABLE = "*"
_READING_METHODS = {"get", "keys", "values", "items", "where", "known", "knows", "new_id"}
_KEYED_METHODS = {"pop", "setdefault", "forget"}
_READING_FUNCTIONS = {"len", "list", "set", "tuple", "sorted", "min", "max", "sum", "any", "all", "enumerate", "map"}
_READING_NODES = (ast.Compare, ast.For, ast.comprehension, ast.If, ast.While, ast.UnaryOp, ast.Starred)


@dataclass
class Footprint:
    named: set[str] = field(default_factory=set)
    """Every table that the code names, whether it reads or writes."""
    whole: set[str] = field(default_factory=set)
    """Tables in which it can change any record. `ANY_TABLE` stands for all."""
    records: set[tuple[str, str]] = field(default_factory=set)
    """A table, and the parameter that holds the key of a record which it can change."""
    grown: set[str] = field(default_factory=set)
    """Tables that it can add a record to, under a `new_id()`."""
    runs_sql: bool = False
    """Whether it can run SQL that writes."""
    runs_queries: bool = False
    """Whether it runs SQL with `read_only=True`."""
    is_finished: bool = False
    """Whether its last statement is a `return`, which shows that the code for a successful call has been written."""

    @property
    def writes(self) -> bool:
        return bool(self.whole or self.records or self.grown or self.runs_sql)


class _Value(NamedTuple):
    """What an expression is known to hold."""

    kind: Literal["state", "table", "argument", "text", "new id"]
    name: str = ""


def footprint_of(tool: ast.FunctionDef, functions: Mapping[str, ast.FunctionDef]) -> Footprint:
    state, *others = parameter_names(tool)
    analysis = _Analysis(functions)
    analysis.visit(tool, {state: _Value("state")} | {name: _Value("argument", name) for name in others})
    analysis.footprint.is_finished = isinstance(tool.body[-1], ast.Return)
    return analysis.footprint


def parameter_names(function: ast.FunctionDef) -> list[str]:
    return [argument.arg for argument in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


class _Analysis:
    def __init__(self, functions: Mapping[str, ast.FunctionDef]) -> None:
        self.footprint = Footprint()
        self._functions = functions
        self._visited: set[tuple[str, frozenset[tuple[str, _Value]]]] = set()

    def visit(self, function: ast.FunctionDef, given: Mapping[str, _Value]) -> None:
        visit = (function.name, frozenset(given.items()))
        if visit in self._visited:
            return
        self._visited.add(visit)
        names = _local_values(function, given)
        parents = {child: parent for parent in ast.walk(function) for child in ast.iter_child_nodes(parent)}
        for node, parent in parents.items():
            if isinstance(node, ast.Call) and (helper := self._helper(node)):
                self.visit(helper, _passed_values(node, helper, names))
            value = _value_of(node, names)
            if value is None or self._is_followed(node, parent, parents, names):
                continue
            if value.kind == "state":
                self._use_of_state(parent, parents.get(parent))
            elif value.kind == "table":
                self._use_of_table(value.name, parent, parents.get(parent), names)
        tables = (_value_of(node, names) for node in parents)
        self.footprint.named |= {value.name for value in tables if value and value.kind == "table"}

    def _helper(self, call: ast.AST | None) -> ast.FunctionDef | None:
        """Returns the file's function that `call` calls, if each argument can be matched with its parameter."""
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            return None
        helper = self._functions.get(call.func.id)
        if helper is None or helper.args.vararg or any(isinstance(argument, ast.Starred) for argument in call.args):
            return None
        named = {keyword.arg for keyword in call.keywords if keyword.arg}
        return helper if named <= set(parameter_names(helper)) else None

    def _is_followed(
        self, node: ast.AST, parent: ast.AST, parents: Mapping[ast.AST, ast.AST], names: Mapping[str, _Value]
    ) -> bool:
        """Whether the value goes into a variable or a helper, where its uses are analysed instead."""
        match parent:
            case ast.Assign([ast.Name(target)]):
                return names.get(target) == _value_of(node, names)
            case ast.keyword():
                return self._helper(parents[parent]) is not None
        return self._helper(parent) is not None

    def _use_of_state(self, parent: ast.AST, outer: ast.AST | None) -> None:
        match parent:
            case ast.Subscript() | ast.Attribute(attr="now" | "random"):
                pass
            case ast.Attribute(attr="sql"):
                keywords = outer.keywords if isinstance(outer, ast.Call) else []
                if any(ast.unparse(keyword) == "read_only=True" for keyword in keywords):
                    self.footprint.runs_queries = True
                else:
                    self.footprint.runs_sql = True
            case _:
                self.footprint.whole.add(ANY_TABLE)

    def _use_of_table(self, table: str, parent: ast.AST, outer: ast.AST | None, names: Mapping[str, _Value]) -> None:
        match parent:
            case ast.Subscript(ctx=ast.Load()):
                pass
            case ast.Subscript(slice=key):
                self._write(table, _value_of(key, names))
            case ast.Attribute(attr=method) if method in _READING_METHODS:
                pass
            case ast.Attribute(attr=method) if method in _KEYED_METHODS and isinstance(outer, ast.Call) and outer.args:
                self._write(table, _value_of(outer.args[0], names))
            case ast.Attribute(attr="may_grow"):
                self.footprint.grown.add(table)
            case ast.Call(ast.Name(function)) if function in _READING_FUNCTIONS:
                pass
            case _ if not isinstance(parent, _READING_NODES):
                self.footprint.whole.add(table)

    def _write(self, table: str, key: _Value | None) -> None:
        if key and key.kind == "argument" and table != ANY_TABLE:
            self.footprint.records.add((table, key.name))
        elif key and key.kind == "new id" and table != ANY_TABLE:
            self.footprint.grown.add(table)
        else:
            self.footprint.whole.add(table)


def _local_values(function: ast.FunctionDef, given: Mapping[str, _Value]) -> dict[str, _Value]:
    """Returns what the function's variables are known to hold.

    A name that is bound twice could hold anything, and is left out unless it was given the state or a table.
    """
    bindings: Counter[str] = Counter()
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            bindings[node.arg] += 1
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bindings[node.id] += 1
    names = {name: value for name, value in given.items() if bindings[name] == 1 or value.kind in ("state", "table")}
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(target)], source) if bindings[target] == 1:
                if value := _value_of(source, names):
                    names[target] = value
    return names


def _passed_values(call: ast.Call, helper: ast.FunctionDef, names: Mapping[str, _Value]) -> dict[str, _Value]:
    passed = dict(zip(parameter_names(helper), call.args, strict=False))
    passed |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    values = {parameter: _value_of(expression, names) for parameter, expression in passed.items()}
    return {parameter: value for parameter, value in values.items() if value}


def _value_of(node: ast.AST, names: Mapping[str, _Value]) -> _Value | None:
    match node:
        case ast.Name(name, ast.Load()):
            return names.get(name)
        case ast.Constant(str(text)):
            return _Value("text", text)
        case ast.Subscript(owner, index) if _value_of(owner, names) == _Value("state"):
            name_given = _value_of(index, names)
            return _Value("table", name_given.name if name_given and name_given.kind == "text" else ANY_TABLE)
        case ast.Call(ast.Attribute(attr="new_id")):
            return _Value("new id")
    return None
