"""The reports of runs and worlds, in real Chromium."""

import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from nextstate.core.runs import Journal, Run
from nextstate.example.stress import SCENARIOS
from tests.helpers import cli
from tests.view.pages import follow, press, row, section

AGENTS = "nextstate.example.agents"


def test_a_stress_report_leads_from_a_finding_to_its_turn(page, look, viewer, stress_run):
    page.goto(viewer(stress_run))
    expect(page.locator("h1")).to_have_text(f"Stress test of {AGENTS}:retrying")
    expect(row(page, "lost_reply")).to_contain_text("1 of 4, 25%")
    expect(row(page, "partial_batch")).to_contain_text("never fired")
    assert row(page, "partial_batch").locator(".bar").count() == 0
    look()
    finding = row(page, "`add_funds` is repeated")
    finding.get_by_text("Details").click()
    expect(finding).to_contain_text("nextstate stress ")
    press(page, "`create_campaign` is repeated")
    turn = page.locator(".turn:target")
    expect(turn).to_be_in_viewport()
    expect(turn).to_contain_text(re.compile("create_campaign.*fault lost_reply.*What really happened", re.S))
    look()
    page.get_by_role("button", name="Next problem").click()
    expect(page.locator(".turn:target .head")).to_contain_text("doubled")


def test_an_eval_report_tells_wrong_from_unanswered(page, look, viewer, eval_run):
    page.goto(url := viewer(eval_run))
    expect(row(page, "all turns").locator("td")).to_have_text(["all turns", "2 of 6", "3 of 6", "1 of 6"])
    expect(row(page, "lookup baseline")).to_be_visible()
    # By its share of misses, get_budget would come last.
    assert section(page, "Replies, by tool").locator("td").first.inner_text() == "get_budget"
    look()

    follow(row(page, "all turns"), "1 of 6")
    expect(page.locator("h1")).to_have_text("1 of 3 episodes")
    look()
    follow(page, "refused")
    predicted, real = page.locator("#turn-2:target .side").all()
    expect(predicted).to_contain_text("No answer. The learned rules abstain")
    expect(real).to_contain_text(re.compile("Real.*Send it as it is", re.S))
    look()

    page.goto(f"{url}/episodes")
    page.select_option("[name=outcome]", "wrong")
    page.select_option("[name=tool]", "get_budget")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("h1")).to_have_text("2 of 3 episodes")
    follow(page, "richer 0")
    assert (page.inner_text(":target del"), page.inner_text(":target ins")) == ("12", "99")
    look()


def test_a_world_shows_each_tools_rules_or_program_and_its_tables(page, look, viewer, programmed_world):
    page.goto(url := viewer(programmed_world))
    expect(section(page, "Sealed tasks")).to_be_visible()
    look()
    follow(page, "create_contact")
    expect(section(page, "Rules")).to_contain_text("if '@' not in args.email: fail")
    expect(section(page, "How far it has been checked")).to_contain_text(re.compile(r"(\d+) of \1\s+0 of \1"))
    expect(section(page, "Where it abstains")).to_contain_text("no recording shows a success")
    look()

    page.goto(url)
    follow(page, "review_subject")
    expect(section(page, "Program")).to_contain_text(re.compile(r"\d+  def review_subject\(state"))
    expect(section(page, "Where it abstains")).to_contain_text("no recording reviews a subject in capitals")
    look()

    page.goto(url)
    follow(section(page, "Tables"), "contacts")
    page.fill("[name=text]", "kofi.hazel")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("Kofi Hazel")
    look()


@pytest.fixture(scope="module")
def check_run(marketing_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    with (folder / "new.jsonl").open("w") as log:
        for number in range(12):
            budget = {"total": 12.0, "used": 4.8, "remaining": 7.2}
            print(json.dumps({"session_id": number, "tool": "get_budget", "arguments": {}, "result": budget}), file=log)
    printed = cli("check", marketing_folder, folder / "new.jsonl", "-o", folder / "run", expect=1).stdout
    assert f"nextstate view {folder / 'run'}" in printed
    return folder / "run"


def test_a_check_report_opens_drift_at_its_turn(page, look, viewer, check_run):
    page.goto(viewer(check_run))
    expect(row(page, "all turns")).to_contain_text("12 of 12")
    look()
    follow(section(page, "Drift"), "used")
    expect(page.locator(".turn:target")).to_contain_text('"used": 4.8')


@pytest.fixture(scope="module")
def explore_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explore")
    real = f"{sys.executable} -m nextstate.example.server"
    cli("explore", folder / "world", "--real", real, "--calls", 20, "--writes", "--no-validate", "-o", folder / "run")
    return folder / "run"


def test_an_explore_report_has_every_call(page, look, viewer, explore_run):
    results = json.loads((explore_run / "run.json").read_text())["results"]
    page.goto(viewer(explore_run))
    expect(row(page, "all turns")).to_contain_text(f"{results['agreed']} of {results['calls']}")
    expect(section(page, "What the real system accepted")).to_contain_text("get_budget")
    look()
    follow(page, "there was no world yet")
    expect(page.locator(".turn:target")).to_contain_text("No answer. There was no world yet.")


@pytest.fixture(scope="module")
def transfer_run(marketing_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    (folder / "faults.yaml").write_text("faults: [{kind: timeout, effect: write, times: 1}]")
    agents = ["--agent", f"{AGENTS}:naive", "--agent", f"{AGENTS}:careful", "--faults", folder / "faults.yaml"]
    real = ["--real", "nextstate.example.explorer:real_environment", "--model", "none", "--seeds", 1]
    cli("transfer", marketing_folder, SCENARIOS / "funds.yaml", *agents, *real, "-o", folder / "run")
    return folder / "run"


def test_a_transfer_report_compares_agents_in_both_places(page, look, viewer, transfer_run):
    page.goto(viewer(transfer_run))
    scores = section(page, "Scores").locator("td:has(.bar)").all_inner_texts()
    assert [score.split()[0] for score in scores] == ["50%", "50%", "100%", "100%"]
    expect(section(page, f"Paired differences against {AGENTS}:naive")).to_contain_text("+50")
    look()
    follow(section(page, "Scores"), f"{AGENTS}:naive")
    follow(page.locator("tr", has_text="failed"), "Add 5")
    expect(page.locator(".turn:target")).to_contain_text("The call never arrived")


def test_a_training_report_has_its_scores_and_curves(page, look, viewer, tmp_path):
    def scores(mean):
        exact = {"mean": mean, "low": mean - 0.1, "high": mean + 0.1}
        return {"domains": {"all": {"turns": 40, "scores": {"model": {"exact": exact}}}}}

    folder = tmp_path / "run"
    run = Run(folder, "train", {"model": "a-small-model"})
    curve = [{"step": step, "loss": 3 / step, "reward": step / 500} for step in range(1, 500)]
    Journal(folder / "curves" / "rl.jsonl").rewrite(curve)
    page.goto(viewer(shutil.copytree(folder, tmp_path / "interrupted")))
    expect(page.get_by_role("status")).to_contain_text("This run is unfinished")

    run.finish({"start": scores(0.25), "rl": scores(0.75)})
    page.goto(viewer(folder))
    expect(page.get_by_role("status")).to_have_count(0)
    expect(section(page, "Held-out replies, after each stage")).to_contain_text("30 of 40, 75% (65% to 85%)")
    charts = section(page, "Training: rl").locator(".chart")
    assert [chart.get_attribute("aria-label") for chart in charts.all()] == ["loss", "reward"]
    look()


@pytest.fixture(scope="module")
def report_file(stress_run, tmp_path_factory):
    cli("view", stress_run, "-o", file := tmp_path_factory.mktemp("saved") / "report.html")
    return file


def test_a_saved_report_needs_nothing_else(page, look, report_file):
    page.goto(report_file.as_uri())
    look()
    follow(page, "truncated_reply")
    look()
    follow(page, "Send Partners")
    turn = page.locator(".turn:target")
    expect(turn).to_be_in_viewport()
    assert turn.locator("del").count() == 0 and turn.locator("ins").inner_text().endswith("}]}")
    look()
    page.go_back()
    page.go_back()
    follow(page, "`add_funds` is repeated")
    page.get_by_role("button", name="Next problem").click()
    expect(page.locator(".turn:target")).to_contain_text("budget total: 17.0 → 22.0")
