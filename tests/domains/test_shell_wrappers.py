import json

import pytest

from nextstate import Action, Observation
from nextstate.core.faults import Fault
from nextstate.domains.shell.coding.wrapper import Printed
from nextstate.faults.base import FaultContext
from nextstate.faults.conditions import Condition, FlakyTest
from tests.domains.coding_logs import SWE, Steps, learn, turn

FILES = {"a.txt": "one\ntwo\n", "b.txt": "x\n", "sub/c.txt": "deep\n", "long.txt": "0123456789\n" * 1000}
COMMANDS = [
    ("python3 check.py", "all good\n", 0),
    ("make build", "compiling\n  linking\n", 0),
    ("pip list", "Package Version\nrich 1.0\n", 0),
    ("node lint.js", "  2 problems\n", 0),
    ("mkdir out", "", 0),
    ("python3 broken.py", "Traceback (most recent call last):\nValueError\n", 1),
    ("cargo test", "error: no tests\n", 101),
    ("grep absent notes", "", 1),
]
HARNESSES = {
    "tags": lambda output, status: (f"<rc>{status}</rc>\n<out>\n{output}</out>", False),
    "json": lambda output, status: (json.dumps({"output": output, "meta": {"exit_code": status}}), False),
    "trailing notice": lambda output, status: (output + (f"[exit code {status}]" if status else ""), bool(status)),
    "leading notice": lambda output, status: ((f"Exit status {status}\n" if status else "") + output, bool(status)),
    "trimmed": lambda output, status: (
        f"{output.rstrip()}\n\n(returned {status})" if status else output.rstrip() or "(no output)",
        False,
    ),
    "footer": lambda output, status: (f"{output.rstrip()}\n[Finished with exit code {status}]", bool(status)),
    "carriage returns": lambda output, status: (output.replace("\n", "\r\n"), bool(status)),
}
TAGS = HARNESSES["tags"]


def log(harness, commands=COMMANDS):
    return [turn("sh", *harness(output, status), command=command) for command, output, status in commands]


@pytest.mark.parametrize("harness", HARNESSES.values(), ids=HARNESSES)
def test_a_wrapper_is_learned_from_logs_without_a_repository(harness):
    step = Steps(learn(log(harness)), FILES)
    missing = "cat: nothing: No such file or directory\n"
    for command, output, status in [("cat a.txt", "one\ntwo\n", 0), ("true", "", 0), ("cat nothing", missing, 1)]:
        assert (step("sh", command=command), step.reply.is_error) == harness(output, status)
    assert step("sh", command="false") == harness("", 1)[0]


@pytest.mark.parametrize("harness", HARNESSES.values(), ids=HARNESSES)
def test_the_output_and_the_failure_are_recovered_from_a_reply(harness):
    wrapper = learn(log(harness)).wrappers["sh"]
    text, is_error = harness('said "no"\n', 1)
    assert wrapper.unwrap(Observation(text, is_error=is_error)) == Printed('said "no"\n', 1)


def test_a_file_in_a_wrapped_reply_becomes_known():
    step = Steps(learn(log(TAGS)))
    step.sees(turn("sh", *TAGS("one\ntwo\n", 0), command="cat a.txt"))
    assert step("sh", command="tail -n 1 a.txt") == TAGS("two\n", 0)[0]


@pytest.mark.parametrize("command", ["cat nothing", "true", "cat long.txt", "ls"])
def test_scoring_abstains_on_what_the_logs_do_not_show_and_a_simulation_answers(command):
    spec = learn(log(HARNESSES["trailing notice"], COMMANDS[:4]))
    assert Steps(spec, FILES)("sh", command=command) is None
    assert Steps(spec, FILES, invent=True)("sh", command=command) is not None


def test_a_duration_in_the_wrapper_is_never_predicted():
    def timed(output, status):
        return f"Exit code: {status}\nWall time: 0.{len(output)} seconds\nOutput:\n{output}", False

    spec = learn(log(timed))
    assert Steps(spec, FILES)("sh", command="cat b.txt") is None
    assert (
        Steps(spec, FILES, invent=True)("sh", command="cat b.txt") == "Exit code: 0\nWall time: 0 seconds\nOutput:\nx\n"
    )


def cut_in_the_middle(output):
    return f"{output[:1500]}\n[... {len(output) - 2000} characters omitted ...]\n{output[-500:]}"


def cut_at_the_end(output):
    return f"{output[:3000]}\n<output truncated>"


def cut_by_lines(output):
    lines = output.splitlines(keepends=True)
    return "".join([*lines[:100], f"[{len(lines) - 200} lines omitted]\n", *lines[-100:]])


@pytest.mark.parametrize("cut", [cut_in_the_middle, cut_at_the_end, cut_by_lines])
def test_long_output_is_cut_as_in_the_logs(cut):
    long = "".join(f"step {number} is done\n" for number in range(700))
    step = Steps(learn(log(TAGS, [*COMMANDS, ("make all", cut(long), 0)])), FILES)
    assert step("sh", command="cat long.txt") == TAGS(cut(FILES["long.txt"]), 0)[0]

    step = Steps(step.tracker.spec)
    step.sees(turn("sh", *TAGS(cut(long), 0), command="cat build.log"))
    assert step.file("build.log") is None


def test_a_terminal_is_told_from_a_pipe_by_a_listing():
    assert learn(log(TAGS, [*COMMANDS, ("ls", "a  b  c\n", 0)])).wrappers["sh"].columns == 80
    assert learn(log(TAGS, [*COMMANDS, ("ls", "a\nb\nc\n", 0)])).wrappers["sh"].columns == 0
    assert learn(log(TAGS, [*COMMANDS, ("ls -l", "total 0\n-rw-r--r--  1 a\n", 0)])).wrappers["sh"].columns is None


@pytest.mark.parametrize(("folder", "is_kept"), [("/repo/sub", True), ("/repo", False)])
def test_whether_the_shell_lasts_is_learned(folder, is_kept):
    moves = [("pwd", "/repo\n", 0), ("mkdir -p sub && cd sub", "", 0), ("pwd", f"{folder}\n", 0)]
    spec = learn(log(TAGS, moves + COMMANDS))
    assert (spec.root, spec.wrappers["sh"].keeps_shell) == ("/repo", is_kept)
    step = Steps(spec, FILES)
    step("sh", command="cd sub")
    assert ("deep" in step("sh", command="cat c.txt")) == is_kept


def test_if_the_logs_do_not_show_whether_the_shell_lasts_only_what_holds_either_way_is_answered():
    step = Steps(learn(log(TAGS)), FILES)
    step("sh", command="cd sub")
    assert step("sh", command="cat c.txt") is None
    assert step("sh", command="cat /repo/b.txt") == TAGS("x\n", 0)[0]


def test_a_call_may_give_its_own_folder_and_its_command_as_a_list():
    step = Steps(learn(log(TAGS)), FILES)
    assert step("sh", command=["bash", "-lc", "cat c.txt | tr d D"], workdir="/repo/sub") == TAGS("Deep\n", 0)[0]
    assert step("sh", command=["cat", "b.txt"]) == TAGS("x\n", 0)[0]


def test_a_guessed_root_is_not_printed_until_the_episode_bears_it_out():
    spec = learn(log(TAGS, [*COMMANDS, ("python3 run.py", 'File "/srv/app/run.py", line 1\n', 1)]))
    step = Steps(spec, FILES, root=None)
    assert step("sh", command="pwd") is None
    assert step("sh", command="cat /srv/app/b.txt") == TAGS("x\n", 0)[0]
    assert step("sh", command="pwd") == TAGS("/srv/app\n", 0)[0]
    assert Steps(learn(log(TAGS)), FILES, root=None)("sh", command="pwd") is None


def test_logs_from_another_repository_do_not_cost_a_world_its_tools():
    stranger = log(TAGS, [("cat a.txt", "something else\n", 0), *COMMANDS])
    assert learn(stranger, state={"files": FILES}).exact == ["sh"]


def test_a_tool_whose_computed_replies_are_contradicted_is_not_exact():
    assert learn(log(TAGS, [("echo hi", "HI\n", 0), *COMMANDS])).exact == []


def test_a_models_reply_is_wrapped_unless_it_has_the_wrapper():
    tracker, action = Steps(learn(log(TAGS))).tracker, Action("sh", {"command": "make"})
    assert tracker.grounded(action, Observation("no rule", is_error=True)) == Observation(TAGS("no rule\n", 1)[0])
    assert tracker.grounded(action, Observation(TAGS("built\n", 0)[0])).text == TAGS("built\n", 0)[0]


@pytest.mark.parametrize("harness", HARNESSES.values(), ids=HARNESSES)
def test_faults_work_in_any_wrapper(harness):
    spec = learn(log(harness))
    flaky = FlakyTest(Fault(kind="flaky_test"), FaultContext(spec), 0)
    reply = flaky.alter_reply(Action("sh", {"command": "pytest"}), Observation(harness("3 passed\n", 0)[0]))
    printed = spec.wrappers["sh"].unwrap(reply)
    assert (printed.status, printed.output.splitlines()[-1]) == (1, "1 failed, 2 passed")

    rule = Fault(kind="hanging_command", command=["make"])
    step = Steps(spec, FILES, invent=True)
    step.tracker.set_conditions([rule])
    step("sh", command="make")
    assert Condition(rule, FaultContext(spec), 0).shows_in(step.reply)
    assert not Condition(rule, FaultContext(spec), 0).shows_in(reply)


def test_the_wording_of_a_timeout_is_learned():
    slow = turn("sh", "starting\nCommand timed out after 30 seconds", True, command="sleep 99")
    wrapper = learn([*log(HARNESSES["trailing notice"]), slow]).wrappers["sh"]
    assert wrapper.wrap(Printed("", None, timed_out=True), may_guess=False).text == "Command timed out after 30 seconds"


def test_a_world_with_frames_still_answers():
    frames = {
        "bash shell": {"before": "<out>\n", "after": "</out>"},
        "view read": {"before": "{path}:\n", "after": "\n", "numbering": "{:>2}| "},
        "save write": {"before": "Saved {path}"},
    }
    spec = SWE.spec.model_validate(
        {"domain": "swe", "root": "/repo", "frames": frames, "exact": ["bash", "view", "save"]}
    )
    step = Steps(spec, FILES)
    assert step("bash", command="cat b.txt") == "<out>\nx\n</out>"
    assert step("save", path="b.txt", content="y\n") == "Saved b.txt"
    assert step("view", path="b.txt") == "b.txt:\n 1| y\n"


def fields(command, output, status):
    return f"Command: {command}\nDirectory: (root)\nOutput: {output.rstrip() or '(empty)'}\nExit Code: {status}"


@pytest.mark.parametrize("commands", [COMMANDS, [COMMANDS[0], COMMANDS[4]]], ids=["many", "few"])
def test_a_harness_that_repeats_the_command_and_labels_the_output_keeps_its_lines(commands):
    turns = [turn("sh", fields(*exchange), command=exchange[0]) for exchange in commands]
    step = Steps(learn(turns), FILES, invent=True)
    assert step("sh", command="cat a.txt\ncat b.txt") == fields("cat a.txt\ncat b.txt", "one\ntwo\nx\n", 0)
    assert step("sh", command="true") == fields("true", "", 0)
    assert step("sh", command="cat c.txt", directory="sub") is None


@pytest.mark.parametrize(
    ("reply", "arguments"),
    [
        ("text\r\n", {"command": "Get-Content notes.txt"}),
        ("main\n", {"command": "git branch", "workdir": "D:\\code"}),
        ("\r\n    Directory: C:\\code\r\n", {"command": "ls"}),
        ("'ls' is not recognized as an internal or external command", {"command": "ls"}),
    ],
)
def test_a_windows_shell_is_not_answered_as_bash(reply, arguments):
    spec = learn([*log(TAGS), turn("sh", reply, **arguments)])
    assert Steps(spec, FILES, invent=True)("sh", command="ls") is None


def test_a_cmdlet_that_bash_refused_is_no_sign_of_windows():
    refusal = turn("sh", *TAGS("bash: Get-Content: command not found\n", 127), command="Get-Content a.txt")
    assert Steps(learn([*log(TAGS), refusal]), FILES)("sh", command="cat b.txt") == TAGS("x\n", 0)[0]


def test_a_command_in_the_background_is_not_answered_with_its_output():
    step = Steps(learn(log(TAGS)), FILES, invent=True)
    assert step("sh", command="cat b.txt", run_in_background=False) == TAGS("x\n", 0)[0]
    assert step("sh", command="cat b.txt", run_in_background=True) is None
