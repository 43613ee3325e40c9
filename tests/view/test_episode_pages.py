"""Episodes and the playground, in real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from nextstate.traces import store
from tests.helpers import episode, scripted, served
from tests.view.pages import follow, press

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'
SCREENS = {
    "terminal": "user@box:~$ ls\nnotes.txt\nuser@box:~$",
    "web": "RootWebArea 'Shop'\n\t[3] heading 'Basket'\n\t[4] checkbox 'Gift wrap', checked\n"
    "\t[5] textbox 'Code'\n\t[6] button 'Pay'",
    "os": "frame\tCalculator\t\t10\t10\t220\t120\ntext\t\t42\t20\t20\t200\t40\npush button\t=\t\t170\t80\t50\t34",
}


def take(page, tool, arguments):
    page.select_option("[name=name]", tool)
    page.fill("[name=arguments]", json.dumps(arguments))
    with page.expect_navigation():
        page.get_by_role("button", name="Take the action").click()
    return page.locator(".turn").last


def switch_on(page, kind, times):
    page.select_option("[name=kind]", kind)
    page.fill("[name=times]", times)
    with page.expect_navigation():
        page.get_by_role("button", name="Switch it on").click()


def test_a_long_coding_episode_can_be_read_and_searched(page, look, viewer, tmp_path):
    source = "".join(f"line_{number} = {number}\n" for number in range(400))
    calls = [("Bash", {"command": f"echo {number}"}, str(number)) for number in range(60)]
    calls[0] = ("Bash", {"command": "cd app &&\n  make test"}, "ok")
    calls[1] = ("Edit", {"file_path": "a.py", "old_string": source, "new_string": source.replace("= 300", "= 7")}, "ok")
    calls[20] = calls[50] = ("Bash", {"command": "make"}, "Error: no rule")
    calls[40] = ("Write", {"file_path": "b.py", "content": f"{source}the_very_end"}, "ok")
    store.append(tmp_path, [episode(*calls, id="long", domain="swe", task="Mend the build")])
    page.goto(f"{viewer(tmp_path)}/episodes/1")
    assert page.inner_text("#turn-1 .command") == "cd app &&\n  make test"
    expect(page.locator("#turn-2 del")).to_have_text("300")
    expect(page.locator("#turn-2 ins")).to_be_in_viewport()
    look()

    for number in (21, 51, 21):
        page.get_by_role("button", name="Next problem (2)").click()
        expect(page.locator(f"#turn-{number}:target")).to_be_in_viewport()

    assert "the_very_end" not in page.inner_text("#turn-41")
    page.get_by_label("Search this episode").fill("THE_VERY_END")
    expect(page.locator("output")).to_have_text("1 of 60 turns")
    page.keyboard.press("Enter")
    assert "the_very_end" in page.inner_text("#turn-41:target")
    expect(page.locator("#turn-42")).to_be_in_viewport()
    look()

    page.get_by_label("Search this episode").fill("reply")
    expect(page.locator("output")).to_have_text("0 of 60 turns")
    page.get_by_label("Search this episode").fill("mend the build")
    expect(page.locator("output")).to_have_text("0 of 60 turns, and before or after them")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Mend the build").last).to_be_in_viewport()

    page.get_by_label("Search this episode").fill("")
    if not page.locator(".outline[open]").count():
        page.get_by_text("Outline").click()
    look()
    follow(page.locator(".outline"), "echo 57")
    expect(page.locator("#turn-58:target")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".outline [aria-current]")).to_contain_text("echo 57")


def test_an_android_action_names_its_element_and_marks_it(page, look, viewer, tmp_path):
    rows = [f"<p id={number}>Song {number}</p>" for number in range(40)]
    start = "\n ".join([*rows, "<button id=40 text='More options'></button>"])
    menu = "Activity: Menu\n[0] FrameLayout\n  [1] LinearLayout #row clickable\n    [2] TextView #title 'Shuffle'"
    calls = [("touch", {"id": 40}, menu), ("touch", {"id": 1}, start), ("touch", {"id": 99}, start)]
    store.append(tmp_path, [episode(*calls, id="music", domain="android", initial_state=start)])
    page.goto(f"{viewer(tmp_path)}/episodes/1#turn-1")
    assert page.locator(".call").all_inner_texts() == [
        "touch button “More options”",
        "touch LinearLayout “Shuffle”",
        "touch element 99, which is not on the screen",
    ]
    expect(page.locator("#turn-1 .before .target .button")).to_have_text("More options")
    expect(page.locator("#turn-1 .before .target")).to_be_in_viewport()
    look()


def test_screens_look_like_screens_and_text_stays_text(page, look, viewer, tmp_path):
    runs = []
    for name, text in SCREENS.items():
        call = (MARKUP, {MARKUP: MARKUP, "code": "pyautogui.click(180, 90)"}, f"{text}\n{MARKUP}")
        runs.append(episode(call, id=name, domain=name, task=MARKUP, initial_state=text))
    store.append(tmp_path, runs)
    url = viewer(tmp_path)
    drawn = {"": "table", "episodes": "select", "episodes/1": ".terminal b", "episodes/2": ".check.on"}
    for path, selector in (drawn | {"episodes/3": ".desktop .target"}).items():
        page.goto(f"{url}/{path}")
        assert MARKUP in page.text_content("main")
        assert page.locator(selector).count() and not page.locator("img, main script").count()
        look()


@pytest.fixture(scope="module")
def served_eval_run(eval_run):
    with served("view", eval_run, "--model", "none") as url:
        yield url


def test_a_fork_of_an_eval_episode_keeps_the_real_replies(page, look, served_eval_run):
    page.goto(f"{served_eval_run}/episodes/1")
    page.get_by_role("button", name="Fork before this").last.click()
    expect(page.locator(".turn")).to_have_count(3)
    expect(page.locator(".turn").last).to_contain_text("the card was declined")
    expect(page.locator("[name=name]")).to_have_value("get_budget")
    press(page, "Take the action")
    expect(page.locator(".turn").last).to_contain_text('"total": 12.0')
    look()


def test_a_fork_of_a_stress_episode_keeps_its_faults_as_they_stood(page, viewer, stress_run):
    page.goto(viewer(stress_run))
    follow(page, "`add_funds` is repeated")
    page.get_by_role("button", name="Fork before this").last.click()
    expect(page.locator(".fault-rule")).to_contain_text("spent lost_reply")
    expect(take(page, "get_budget", {})).to_contain_text('"total": 17.0')
    page.get_by_role("button", name="Fork before this").nth(1).click()
    expect(page.locator(".fault-rule")).to_contain_text("on lost_reply")
    expect(page.locator("[name=arguments]")).to_have_value('{"amount":5.0}')


def test_the_playground_switches_faults_on_and_off(page, look, viewer, programmed_world):
    page.goto(f"{viewer(programmed_world)}/play")
    press(page, "Start")
    page.fill("[name=arguments]", "{amount: 5")
    press(page, "Take the action")
    expect(page.get_by_role("alert")).to_contain_text("one JSON object")
    expect(page.locator("[name=arguments]")).to_have_value("{amount: 5")

    switch_on(page, "rate_limit", "1")
    expect(take(page, "add_funds", {"amount": 5})).to_contain_text("The call never arrived")
    expect(page.locator(".fault-rule")).to_contain_text("spent rate_limit")
    expect(page.locator("[name=name]")).to_have_value("add_funds")
    expect(page.locator("[name=arguments]")).to_have_value('{"amount":5}')

    switch_on(page, "pagination", "")
    token = re.search(r"p_\w{10}", take(page, "list_segments", {}).text_content())[0]
    second_page = take(page, "list_segments", {"page_token": token})
    expect(second_page).to_contain_text("Customers")
    expect(second_page).not_to_contain_text("never arrived")
    look()
    page.get_by_role("button", name="Switch it off").click()
    expect(page.locator(".fault-rule").last).to_contain_text("off pagination")
    expect(take(page, "list_segments", {})).not_to_contain_text("pagination")

    page.select_option("[name=name]", "add_funds")
    expect(page.locator("[name=arguments]")).to_have_value('{"amount":5}')


def test_a_step_by_the_model_shows_its_prompt_and_reasoning(page, look, viewer, eval_run):
    answer = f"<think>It is short.</think>{json.dumps({'reply': {'verdict': 'good', 'advice': 'Go.'}})}"
    page.goto(f"{viewer(eval_run, scripted(answer, answer))}/play")
    press(page, "Start")
    for subject in ("Unheard of", "Another"):
        take(page, "review_subject", {"subject": subject})
    first, second = page.locator(".thought").all()
    second.get_by_text("The model's prompt and reasoning").click()
    assert "It is short." in second.inner_text() and "Another" in second.text_content()
    assert "# Action space" not in second.text_content()
    look()
    follow(second, "turn 1")
    first.get_by_text("The model's prompt and reasoning").click()
    first.get_by_text(re.compile("Show .* more lines")).first.click()
    assert "# Action space" in first.inner_text()
    look()
