import json

import pytest

from nextstate import Observation
from nextstate.evaluate.scores import ScoredTurn
from tests.helpers import episode, text

ORDER = {"id": "A7", "status": "open", "total": 5, "items": ["pen"]}
CANCELLED = ORDER | {"status": "cancelled", "total": 0}
PAGE = "RootWebArea 'Shop'\n\t[1] button 'Buy'\n\t[2] checkbox 'Gift'\n\t[3] link 'Help'"


def scores(run, predicted, is_error=False):
    return ScoredTurn(run, len(run.turns) - 1).score(Observation(text(predicted), is_error=is_error))


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (json.dumps(CANCELLED, sort_keys=True), (1, 1, 1, 1, 1)),
        (ORDER, (0, 0, 1, 1, 0)),
        (ORDER | {"status": "cancelled"}, (0, 0, 1, 1, 2 / 3)),
        (CANCELLED | {"total": "0"}, (0, 0, 1, 0, 1 / 2)),
        ("Error: no such order", (0, 0, 0, 0, 0)),
    ],
)
def test_a_record_scores_only_for_the_fields_that_changed(predicted, expected):
    run = episode(("get", {"id": "A7"}, ORDER), ("cancel", {"id": "A7"}, CANCELLED))
    assert scores(run, predicted) == pytest.approx(expected)


def test_copying_the_screen_earns_nothing_for_its_changes():
    run = episode(("click", {"bid": "2"}, PAGE.replace("'Gift'", "'Gift', checked")), domain="web", initial_state=PAGE)
    assert scores(run, PAGE).changed == 0
    assert scores(run, "").changed == 0
    assert scores(run, run.turns[0].observation.text.replace("Help", "Aid")).changed == 0.5
    assert ScoredTurn(run, 0).baselines()["unchanged"].text == PAGE


def test_a_new_id_and_a_time_are_masked_and_a_known_id_is_not():
    def made(own, parent, second):
        return {"id": own, "parent": parent, "at": f"2026-01-01T00:00:0{second}Z"}

    run = episode(("new", {"parent": "f_0a1b2c3d"}, made("f_11aa22bb", "f_0a1b2c3d", 1)))
    assert scores(run, made("f_99ff88ee", "f_0a1b2c3d", 7))[:2] == (0, 1)
    assert scores(run, made("f_99ff88ee", "f_0a1b2c3e", 7))[:2] == (0, 0)


def test_the_outcome_is_which_error():
    run = episode(("get", {"id": "A7"}, "Error: order A7 not found after 3 tries"))
    assert [scores(run, f"Error: {why}").outcome for why in ("order A7 not found after 4 tries", "locked")] == [1, 0]
    screen = "me@box:~$ cat a\ncat: a: {}\nme@box:~$"
    run = episode(("keystrokes", {}, screen.format("Permission denied")), domain="terminal")
    assert scores(run, screen.format("No such file or directory"))[2:4] == (0, 1)
    assert scores(run, "Permission denied")[2:4] == (1, 0)
