import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextstate.core.edits import EditError, apply_edit, make_edit
from nextstate.core.values import canonical

keys = st.sampled_from(["a", "b", "=", "-", "+", "0", "1:2"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(["x", "y"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner, max_size=4),
)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(values, values)
def test_applying_an_edit_gives_the_value_that_it_was_made_for(old, new):
    assert canonical(apply_edit(old, make_edit(old, new))) == canonical(new)


def test_an_edit_holds_only_what_changed():
    order = {"status": "open", "items": [{"id": 1, "price": 5}, {"id": 2, "price": 7}], "log": ["made earlier"]}
    paid = {"status": "paid", "items": [{"id": 1, "price": 5}, {"id": 2, "price": 6}], "log": ["made earlier", "paid"]}
    assert make_edit(order, paid) == {"status": "paid", "items": {"1": {"price": 6}}, "log": {"+": ["paid"]}}


def test_a_screen_is_edited_by_line():
    assert apply_edit(["a", "b", "c", "d"], {"1:3": ["x"], "0": "A"}) == ["A", "x", "d"]


@pytest.mark.parametrize("edit", [{"5": 1}, {"first": 1}, {"0:2": [], "1": 3}, {"+": 3}])
def test_an_edit_that_does_not_fit_is_refused(edit):
    with pytest.raises(EditError):
        apply_edit([1, 2], edit)
