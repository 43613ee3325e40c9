"""What the viewer's pages and files hold, without a browser."""

import asyncio
import html
import json
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextstate import Action, World
from nextstate.core.runs import Run
from nextstate.core.scenario import Scenario
from nextstate.evaluate.fidelity import TurnResult, as_entry
from nextstate.traces import store
from nextstate.view import saved
from nextstate.view.differences import compared_replies
from nextstate.view.folds import clipped
from nextstate.view.library import Library
from nextstate.view.playground import Playground
from nextstate.view.screen_elements import elements_of
from nextstate.view.screens import target_on
from nextstate.view.values import draw_arguments, draw_text
from tests.helpers import ROOT, cli, episode

TITLES = ("Predicted", "Real")
PATCH = "*** Begin Patch\n*** Update File: a.py\n-old\n+new\n*** End Patch"


def marked(page, tag):
    return [html.unescape(text) for text in re.findall(f"<{tag}>(.*?)</{tag}>", str(page), re.S)]


def outside_folds(page):
    return re.sub("<details.*?</details>", "", str(page), flags=re.S)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["\n", "\r\n", "<b>", "&amp;", "word ", "x" * 400])).map("".join))
def test_clipped_text_is_all_there(text):
    assert html.unescape(re.sub("<summary>.*?</summary>|<.*?>", "", str(clipped(text)))) == text


@pytest.mark.parametrize(
    ("predicted", "real", "removed", "added"),
    [
        ('{"a": 1, "b": [1, 2', '{"a": 1, "b": [1, 2, 3]}', [], [", 3]}"]),
        ('{"b": 2.0, "a": "x"}', '{"a": "y", "b": 2}', ["x"], ["y"]),
        ("done", "done\n", [], ["↵\n"]),
    ],
)
def test_only_what_differs_is_marked(predicted, real, removed, added):
    page = compared_replies(predicted, real, TITLES)
    assert (marked(page, "del"), marked(page, "ins")) == (removed, added)


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_late_difference_is_in_sight(separator):
    same = separator.join(f"row{number}" for number in range(20_000))
    shown = outside_folds(compared_replies(f"{same} before", f"{same} after", TITLES))
    assert marked(shown, "ins") == ["after"] and len(shown) < 2000


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "str_replace", "path": "a.py", "old_str": "old", "new_str": "new"},
        {"filePath": "a.py", "edits": [{"oldText": "old", "newText": "new"}]},
        {"command": "str_replace_editor str_replace a.py --old_str old --new_str new"},
        {"command": ["apply_patch", PATCH]},
        {"input": PATCH},
    ],
)
def test_each_form_of_edit_is_a_diff(arguments):
    page = draw_arguments(Action("edit", arguments))
    assert [text.strip("+-\n") for text in marked(page, "del") + marked(page, "ins")] == ["old", "new"]
    assert "a.py" in page


def scored_run(folder, exact, wrong):
    run = Run(folder, "eval", {})
    for number in range(exact + wrong):
        recording = episode(("get", {}, "real"), id=f"{'exact' if number < exact else 'wrong'} {number}")
        predicted = episode(("get", {}, "real" if number < exact else "other")).turns[0].observation
        run.episodes.append(as_entry(recording, [TurnResult(recording, 0, predicted)]))
    run.finish({})
    return Library.open(folder)


@pytest.mark.parametrize(("limit", "kept"), [(300, 36), (20, 20)])
def test_a_saved_report_keeps_failures_first_and_says_what_it_lacks(tmp_path, monkeypatch, limit, kept):
    monkeypatch.setattr(saved, "MOST_FAILURES", limit)
    page = saved.saved_report(scored_run(tmp_path, exact=70, wrong=36)).decode()
    assert len([number for number in re.findall(r'id="episode-(\d+)"', page) if int(number) > 70]) == kept
    assert f"{kept + 50} of 106 episodes</a>, with {kept} of 36 failures" in page
    assert set(re.findall('<a href="#(.*?)"', page)) <= set(re.findall(' id="(.*?)"', page))


def test_a_name_that_is_also_one_of_our_words_is_replaced_only_in_the_logs_text(tmp_path):
    person = {"first_name": "Oksana", "last_name": "Error"}
    store.append(tmp_path, [episode(("find", {"by": {"last_name": "Error"}}, person), task="Find Oksana Error.")])
    page = saved.saved_report(Library.open(tmp_path)).decode()
    assert "first_name" in page and "Oksana" not in page and "Error" not in page


def test_an_unfinished_stress_run_is_marked_and_has_its_findings(stress_run, tmp_path):
    folder = shutil.copytree(stress_run, tmp_path / "run")
    header = json.loads((folder / "run.json").read_text())
    titles = [finding["title"] for finding in header.pop("results")["findings"]]
    (folder / "run.json").write_text(json.dumps(header))
    library = Library.open(folder)
    assert [finding.title for finding in library.findings] == titles
    assert b"This run is unfinished" in saved.saved_report(library)


def test_a_run_finds_its_world_from_anywhere_or_says_that_it_cannot(
    marketing_folder, surprising_logs, tmp_path, monkeypatch
):
    project = tmp_path / "project"
    shutil.copytree(marketing_folder, project / "world")
    monkeypatch.chdir(project)
    cli("eval", "world", surprising_logs, "--model", "none", "-o", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert Library.open(tmp_path / "run").world.folder == project / "world"

    moved = project.rename(tmp_path / "moved")
    lost = Library.open(tmp_path / "run")
    assert lost.world is None and "Name it with --world" in lost.notices[0]
    assert Library.open(tmp_path / "run", moved / "world").notices == []

    inside = (tmp_path / "run").rename(moved / "run")
    assert Library.open(inside).world.folder == moved / "world"
    with (moved / "world/world.yaml").open("a") as file:
        file.write("notes: Edited.\n")
    assert "The world has changed" in Library.open(inside).notices[0]


def test_a_world_whose_program_does_not_load_still_shows_its_recordings(programmed_world, tmp_path):
    folder = shutil.copytree(programmed_world, tmp_path / "world")
    (folder / "program.py").write_text("def broken(")
    page = saved.saved_report(Library.open(folder)).decode()
    assert "program does not load" in page and 'id="episode-1"' in page


def test_a_check_run_has_only_the_counts_of_sealed_tasks(programmed_world, tmp_path):
    cli("check", programmed_world, "-o", tmp_path / "run")
    world = World.load(programmed_world)
    sealed = world.seal.sealed_among(world.recordings())
    library = Library.open(tmp_path / "run")
    stored = {entry.report_fields["id"] for entry in library.entries}
    assert len(sealed) == 2 and len(stored) == 8 and not stored & sealed
    assert b"Sealed tasks" in saved.saved_report(library)


def test_a_worlds_pages_leave_out_its_sealed_episodes(programmed_world):
    world = World.load(programmed_world)
    sealed = world.seal.sealed_among(world.recordings())
    listed = {entry.report_fields["id"] for entry in Library.open(programmed_world).entries}
    assert len(listed) == 8 and sealed and not listed & sealed


def test_a_reply_keeps_its_numbers_and_keys_as_written():
    reply = '{"price":10.50,"a":1e400,"a":[],"name":"Zo\\u00eb, {x}"}'
    shown = '{\n  "price": 10.50,\n  "a": 1e400,\n  "a": [],\n  "name": "Zoë, {x}"\n}'
    assert shown in html.unescape(draw_text(reply))
    assert shown in html.unescape(compared_replies("{}", reply, TITLES))
    assert "as written" not in compared_replies("{}", '{"price":10.5}', TITLES)


def test_a_tree_whose_labels_have_no_quotes_is_read():
    screen = "RootWebArea Shop\n  generic, live='polite'\n  BID:a7 link Gifts, cards, visited=true\n    Gifts"
    assert [element.label for element in elements_of(screen)] == ["Shop", "", "Gifts, cards", "Gifts"]
    assert target_on(screen, Action("click", {"bid": "a7"})).name == "link “Gifts, cards”"


def test_a_fork_of_a_recorded_screen_episode_starts_on_its_screen(tmp_path):
    def recording(name):
        start = f"<button id=0>{name}</button>\n<button id=1>Quit</button>"
        return episode(("touch", {"id": 0}, f"<p id=0>{name} is open</p>"), domain="android", initial_state=start)

    World.build([recording("Mail"), recording("Maps")]).save(tmp_path)
    library = Library.open(tmp_path)
    playground = Playground(library.world, None)
    for entry, name in zip(library.entries, ("Mail", "Maps"), strict=True):
        number = asyncio.run(playground.fork(Scenario(), entry.load(), 0))
        number = asyncio.run(playground.act(number, "touch", '{"id": 0}'))
        assert playground[number].steps[0]["observation"]["text"] == f"<p id=0>{name} is open</p>"


@pytest.mark.parametrize("name", ["world-1", "world-2"])
def test_a_released_world_has_a_page_for_each_tool(name, tmp_path):
    library = Library.open(shutil.copytree(ROOT / "tests/stored" / name, tmp_path / name))
    page = saved.saved_report(library).decode()
    assert library.notices == []
    assert page.count("<h2>Where it abstains</h2>") == len(library.world.spec.tools)
    assert len(re.findall(r'id="episode-\d+"', page)) == min(len(library.entries), saved.MOST_OTHERS)
