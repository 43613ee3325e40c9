"""The expressions of `world.yaml`: a small subset of Python's syntax, interpreted and never executed.

An expression gives a value, or raises `Undetermined`: it depends on something that the episode does not
know, or does not apply to these values at all.
"""

import ast
import functools
import keyword
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from nextstate.core.errors import suggest
from nextstate.core.types import Json
from nextstate.core.values import is_number
from nextstate.rules.budget import MOST_STEPS, budget, built, spend, spend_on_reading
from nextstate.rules.functions import FUNCTIONS
from nextstate.state.records import Record, RecordTable, Undetermined


class Names(Protocol):
    """A scope, in which an expression looks up its names."""

    def lookup(self, name: str) -> Any: ...


@dataclass(slots=True)
class LocalScope:
    """A scope that adds one name to an outer scope."""

    name: str
    value: Any
    outer: Names

    def lookup(self, name: str) -> Any:
        return self.value if name == self.name else self.outer.lookup(name)


Evaluate = Callable[[Names], Any]


@dataclass(frozen=True, slots=True)
class Expression:
    evaluate: Evaluate
    names: frozenset[str]
    parts: frozenset[tuple[str, str]]
    """The owner and the name of every `owner.name` in it."""
    arguments: frozenset[str]
    """The name of every `args.name` in it."""
    calls: frozenset[str]
    """The functions that it calls."""
    source: str
    tree: ast.expr

    def __call__(self, scope: Names) -> Any:
        is_outermost = budget.source is None
        if is_outermost:
            budget.source = self.source
            budget.left = MOST_STEPS
        try:
            return self.evaluate(scope)
        except (TypeError, LookupError, ValueError, ArithmeticError, AttributeError, RecursionError) as error:
            raise Undetermined from error
        finally:
            if is_outermost:
                budget.source = None


def part(owner: Any, name: Any) -> Any:
    """Returns `owner.name` or `owner[name]`, which mean the same in an expression."""
    if type(owner) is Record:
        return owner.part(name)
    if isinstance(owner, dict):
        return owner.get(name)
    if isinstance(owner, (list, str)):
        return owner[name]
    return None if owner is None else owner.part(name)


def _multiply(left: Any, right: Any) -> Any:
    if not (is_number(left) and is_number(right)):
        raise TypeError("only numbers multiply")
    # These raise OverflowError for a huge integer, whose repeated multiplication would never end.
    float(left)
    float(right)
    return left * right


def _is_in(item: Any, whole: Any) -> bool:
    spend_on_reading(whole)
    return item in whole


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: lambda left, right: built(left + right),
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: _is_in,
    ast.NotIn: lambda item, whole: not _is_in(item, whole),
}
_NUMBER_FORMAT = re.compile(r"(0?\d)?,?(\.\d)?[fd]?")


@functools.lru_cache(maxsize=100_000)
def expression(source: str) -> Expression:
    """Compiles an expression. Raises ValueError, with a message for the user, if the source is not allowed."""
    try:
        tree = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"`{source[:80]}` is not an expression ({getattr(error, 'msg', 'too deep')}). Quote text."
        ) from None
    nodes = list(ast.walk(tree))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    called = set(map(id, functions))
    variables = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in called]
    loop_variables = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    names = {node.id for node in variables} - loop_variables
    parts = frozenset(filter(None, map(_named_part, nodes)))
    arguments = frozenset(name for owner, name in parts if owner == "args")
    calls = frozenset(function.id for function in functions if isinstance(function, ast.Name))
    try:
        return Expression(_compile(tree), frozenset(names), parts, arguments, calls, source, tree)
    except RecursionError:
        raise ValueError(f"`{source[:80]}` is nested too deeply. Split it with `let`.") from None


def _named_part(node: ast.AST) -> tuple[str, str] | None:
    match node:
        case ast.Attribute(ast.Name(owner), name) | ast.Subscript(ast.Name(owner), ast.Constant(str(name))):
            return owner, name
    return None


def _compile(node: ast.expr) -> Evaluate:
    """Turns a syntax tree into a function that takes a scope and returns the value."""
    match node:
        case ast.Constant(value) if value is None or isinstance(value, str | int | float):
            return lambda scope: value
        case ast.Name(name):
            return lambda scope: scope.lookup(name)
        case ast.Attribute(ast.Name(owner_name), name):
            return lambda scope: part(scope.lookup(owner_name), name)
        case ast.Attribute(owner, name):
            return _apply(lambda value: part(value, name), owner)
        case ast.Subscript(owner, index):
            return _apply(part, owner, index)
        case ast.List(items):
            return _apply(lambda *values: built(list(values)), *items)
        case ast.Dict(keys, values) if None not in keys:
            pairs = [(_compile(key), _compile(value)) for key, value in zip(keys, values, strict=True) if key]
            return lambda scope: built({key(scope): value(scope) for key, value in pairs})
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], left, right)
        case ast.Compare(left, [comparison], [right]):
            return _apply(_OPERATORS[type(comparison)], left, right)
        case ast.BoolOp(connective, operands):
            return _and_or([_compile(operand) for operand in operands], isinstance(connective, ast.Or))
        case ast.IfExp(test, body, otherwise):
            condition, yes, no = _compile(test), _compile(body), _compile(otherwise)
            return lambda scope: yes(scope) if condition(scope) else no(scope)
        case ast.JoinedStr(pieces):
            return _apply(lambda *texts: built("".join(texts)), *pieces)
        case ast.FormattedValue(shown, conversion, spec):
            return _formatted(shown, conversion, spec)
        case ast.ListComp(element, [ast.comprehension(ast.Name(name), source, conditions)]):
            return _comprehension(_compile(element), name, _compile(source), [*map(_compile, conditions)])
        case ast.Call(ast.Name("first"), options, []):
            return _first([_compile(option) for option in options])
        case ast.Call(ast.Name("now" | "fresh" as name), arguments, []):
            compiled = [_compile(argument) for argument in arguments]
            return lambda scope: scope.lookup(name)(*[argument(scope) for argument in compiled])
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise ValueError(
                    f'there is no function named "{name}". {suggest(name, [*FUNCTIONS, "first", "now", "fresh"])}'
                )
            return _apply(_length if name == "len" else _with_reading_cost(FUNCTIONS[name]), *arguments)
    raise ValueError(f"`{ast.unparse(node)[:80]}` is not allowed in an expression. See docs/world.md.")


def _length(value: Any) -> int:
    if not isinstance(value, RecordTable):
        return len(value)
    records = list(value)
    spend(len(records))
    return len(records)


def _with_reading_cost(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*values: Any) -> Any:
        for value in values:
            spend_on_reading(value)
        return function(*values)

    return call


def _apply(function: Callable[..., Any], *operands: ast.expr) -> Evaluate:
    """Compiles a call of `function` on the operands. The cases for one to three operands are only there for speed."""
    match [_compile(operand) for operand in operands]:
        case [only]:
            return lambda scope: function(only(scope))
        case [left, right]:
            return lambda scope: function(left(scope), right(scope))
        case [first, second, third]:
            return lambda scope: function(first(scope), second(scope), third(scope))
        case compiled:
            return lambda scope: function(*[operand(scope) for operand in compiled])


def _first(options: list[Evaluate]) -> Evaluate:
    """Gives the first value that is not None. Later options are not evaluated, so they may be undetermined."""

    def evaluate(scope: Names) -> Any:
        for option in options:
            value = option(scope)
            if value is not None:
                return value
        return None

    return evaluate


def _and_or(operands: list[Evaluate], decisive: bool) -> Evaluate:
    """Gives Python's value of `or` if `decisive` is True, and of `and` if it is False.

    After an undetermined operand, only a later one that is exactly `decisive` can still settle the result.
    """

    def evaluate(scope: Names) -> Any:
        value = None
        undecided = False
        for operand in operands:
            try:
                value = operand(scope)
            except Undetermined:
                undecided = True
                continue
            if value is decisive or (bool(value) is decisive and not undecided):
                return value
        if undecided:
            raise Undetermined
        return value

    return evaluate


def _formatted(shown: ast.expr, conversion: int, spec: ast.expr | None) -> Evaluate:
    style = ""
    if spec:
        style = "".join(str(piece.value) for piece in ast.walk(spec) if isinstance(piece, ast.Constant))
    if not _NUMBER_FORMAT.fullmatch(style):
        raise ValueError(f'the number format "{style}" is not supported. Use one like ".2f".')

    def show(value: Json) -> str:
        if not (value is None or isinstance(value, str | int | float | list)):
            raise TypeError("only plain values go into text")
        return repr(value) if conversion == ord("r") else format(value, style)

    return _apply(show, shown)


def _comprehension(element: Evaluate, name: str, source: Evaluate, conditions: list[Evaluate]) -> Evaluate:
    def elements(scope: Names) -> Iterator[Any]:
        for value in source(scope):
            spend(1)
            inner = LocalScope(name, value, scope)
            for condition in conditions:
                if not condition(inner):
                    break
            else:
                yield element(inner)

    return lambda scope: built(list(elements(scope)))


def holds(source: str, scope: Names) -> bool | None:
    """Whether a condition is true, or None where that is unknown."""
    try:
        return bool(expression(source)(scope))
    except Undetermined:
        return None


def access(owner: str, name: str) -> str:
    """Returns the source text that reads `name` from `owner`."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{owner}.{name}" if plain else f"{owner}[{name!r}]"
