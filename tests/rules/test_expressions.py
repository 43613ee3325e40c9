import pytest

from nextstate.domains.mcp.rules import evaluate
from nextstate.rules.budget import OverBudget
from nextstate.rules.expressions import LocalScope, expression, holds
from nextstate.rules.inspection import calls, uses_current_time
from nextstate.state.records import Undetermined


class NothingKnown:
    def lookup(self, name):
        raise Undetermined


SCOPE = LocalScope("args", {"n": 3, "tags": ["b", "a"], "text": "{args.n}"}, NothingKnown())


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("f'{args.n * 0.5:.2f} for {args.text}'", "1.50 for {args.n}"),
        ("{'kept': [x for x in sorted(args.tags) if x != 'b'], 'gone': left_out()}", {"kept": ["a"]}),
        ("first(args.absent, args.n, order.n)", 3),
    ],
)
def test_values(source, value):
    assert evaluate(source, SCOPE) == value


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("args.n * 2 - 1 == 5", True),
        ("args.n // 2 > 1", False),
        ("'a' in args.tags and 'c' not in args.tags", True),
        ("args.tags[0] == 'a'", False),
        ("len([x for x in args.tags if x != 'a']) == 1", True),
        ("sum([args.n, 1]) == 3", False),
        ("join('-', sorted(args.tags)) == 'a-b'", True),
        ("text(args.n / 2, 2) == '1.50'", True),
        ("round(args.n / 7, 1) == 0.4", True),
        ("contains('b', args.n, args.tags)", True),
        ("contains('z', args.text, args.tags)", False),
        ("args.absent", False),
        ("args.absent.inner is None", True),
        ("args.tags[2]", None),
        ("args.n / 0", None),
        ("args.n + 'x'", None),
        ("len(args.n)", None),
        ("not order.paid", None),
        ("first(args.absent, order.paid)", None),
        ("order.paid or args.n", None),
    ],
)
def test_verdicts(source, verdict):
    assert holds(source, SCOPE) is verdict


def test_a_condition_is_decided_where_it_can_be():
    assert holds("order.paid or args.n == 3", SCOPE) is True
    assert holds("order.paid and args.n == 4", SCOPE) is False
    assert holds("order.paid and args.n == 3", SCOPE) is None
    assert holds("agreed(args.n > 2, args.n > 5)", SCOPE) is None


@pytest.mark.parametrize("source", ["__import__('os')", "args.text.upper()", "lambda: 1", "9 ** 9", "f'{1:999999}'"])
def test_python_beyond_the_subset_is_refused(source):
    with pytest.raises(ValueError, match=r"no function|not allowed|not supported"):
        expression(source)


@pytest.mark.parametrize("source", ["args.text.__class__", "args.n.real", "args.text * 1000000000"])
def test_python_objects_stay_out_of_reach(source):
    with pytest.raises(Undetermined):
        evaluate(source, SCOPE)


@pytest.mark.parametrize(("source", "value"), [("args.absent or 'x'", "x"), ("args.n or 5", 3), ("args.n and ''", "")])
def test_and_and_or_give_pythons_value(source, value):
    assert evaluate(source, SCOPE) == value


TEN = str(list(range(10)))


@pytest.mark.parametrize(
    ("start", "growth"),
    [("1", f"[{{}} for x in {TEN}]"), ("['aaaa']", "[x + x for x in {}]"), ("[1]", "[[x, x] for x in {}]")],
    ids=["loops", "text", "shared lists"],
)
def test_an_expression_that_grows_without_bound_is_refused(start, growth):
    for _ in range(40):
        start = growth.format(start)
    with pytest.raises(OverBudget, match="1,000,000 steps"):
        evaluate(start, SCOPE)
    assert evaluate("[x for x in args.tags]", SCOPE) == ["b", "a"]


def test_an_expression_that_is_nested_too_deeply_is_refused():
    with pytest.raises(ValueError, match="deep"):
        expression("1" + "+1" * 5000)


def test_text_that_looks_like_a_call_is_not_one():
    assert [calls(source, "fresh") for source in ("'fresh(milk)'", "[fresh ('a1')]")] == [False, True]
    assert [uses_current_time(source) for source in ("'now(x)'", "[now('t'), max(1, True)]")] == [False, True]
