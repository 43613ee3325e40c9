import pytest

from nextstate.domains.mcp.rules import evaluate
from nextstate.rules.expressions import Local, expression, holds
from nextstate.state.records import Undetermined


class NothingKnown:
    def lookup(self, name):
        raise Undetermined


SCOPE = Local("args", {"n": 3, "tags": ["b", "a"], "text": "{args.n}"}, NothingKnown())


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
