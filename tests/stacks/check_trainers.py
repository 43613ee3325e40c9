from nextstate.example.stress import SCENARIOS
from tests.helpers import ROOT, served


def test_openenvs_client_plays_an_episode(marketing_folder, run_in):
    with served("serve", marketing_folder, "--scenario", SCENARIOS, "--model", "none") as url:
        played = run_in("openenv", "openenv_client.py", url)
    assert played == [1, ["Add 5 to the budget.", None, False], ["ok", None, False], ["", 1, True]]


def test_the_verl_loop_masks_what_the_environment_said(marketing_folder, run_in, model_folder):
    example = ROOT / "examples/verl_agent_loop.py"
    output = run_in("verl", "verl_loop.py", example, model_folder, marketing_folder, SCENARIOS / "funds.yaml")
    assert output["reward"] == 1
    assert "add_funds" in output["own"] and "ok" not in output["own"] and "ok" in output["told"]
    assert output["logprobs"] == [-own for own in output["mask"]]
    assert output["extra_fields"] == {"min_global_steps": 3, "max_global_steps": 4}
