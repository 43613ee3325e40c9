"""Answers questions about an expression from its syntax tree, without evaluating it."""

import ast
import functools

from nextstate.core.types import Json
from nextstate.rules.expressions import expression


def calls(source: str | None, *functions: str) -> bool:
    """Whether the expression calls any of these functions."""
    return source is not None and not expression(source).calls.isdisjoint(functions)


@functools.cache
def does_arithmetic(source: str) -> bool:
    """Whether the expression does arithmetic, which includes adding to a list or a text."""
    return any(isinstance(node, ast.BinOp | ast.JoinedStr) for node in ast.walk(expression(source).tree))


def uses(source: str, term: str) -> bool:
    """Whether `term`, such as `args.email`, is a part of the expression."""
    return term in _terms_in(source)


@functools.cache
def _terms_in(source: str) -> frozenset[str]:
    nodes = ast.walk(expression(source).tree)
    return frozenset(ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute | ast.Subscript))


def last_name(term: str) -> str | None:
    """Returns the last name in a term: `city` for `args.address.city`."""
    match expression(term).tree:
        case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return None


def has_comprehension(source: str) -> bool:
    return any(isinstance(node, ast.ListComp) for node in ast.walk(expression(source).tree))


def subtracts_from(source: str, term: str) -> bool:
    nodes = ast.walk(expression(source).tree)
    lefts = (node.left for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub))
    return any(ast.unparse(left) == term for left in lefts)


def is_amount(source: str) -> bool:
    """Whether the expression is a count, a sum, or arithmetic on two numbers."""
    match expression(source).tree:
        case ast.Call(ast.Name("round" | "len" | "sum")):
            return True
        case ast.BinOp(ast.Name() | ast.Attribute(), _, ast.Name() | ast.Attribute() | ast.Constant(int() | float())):
            return True
    return False


def is_label(source: str) -> bool:
    """Whether the expression is a constant text or boolean."""
    match expression(source).tree:
        case ast.Constant(str() | bool()):
            return True
    return False


def uses_current_time(source: str) -> bool:
    """Whether the expression uses the time of the call, other than one that never changes in the recordings."""
    if not calls(source, "now"):
        return False
    for node in ast.walk(expression(source).tree):
        match node:
            case ast.Call(ast.Name("now"), [_] | [_, ast.Constant(False)]):
                return True
    return False


def missing_record(source: str | None) -> str | None:
    """Returns the name in `missing(name)`, if that is the whole condition."""
    if not source:
        return None
    match expression(source).tree:
        case ast.Call(ast.Name("missing"), [ast.Name(name)]):
            return name
    return None


def label_test(source: str | None) -> tuple[str, str, Json] | None:
    """Returns the three parts of `record.field == label`, if that is the whole condition."""
    if not source:
        return None
    match expression(source).tree:
        case ast.Compare(ast.Attribute(ast.Name(record), field), [ast.Eq()], [ast.Constant(str() | bool() as label)]):
            return record, field, label
    return None


def collection_looked_up(source: str) -> str | None:
    """Returns the name in `collection[key]`, if that is the whole expression."""
    match expression(source).tree:
        case ast.Subscript(ast.Name(collection)):
            return collection
    return None


def compared_term(source: str) -> str | None:
    """Returns the side of a comparison that is not a literal. Of an `and` or an `or`, it takes the last part."""
    node = ast.parse(source.strip(), mode="eval").body
    if isinstance(node, ast.BoolOp):
        node = node.values[-1]
    if not isinstance(node, ast.Compare):
        return None
    return ast.unparse(node.comparators[0] if isinstance(node.left, ast.Constant) else node.left)
