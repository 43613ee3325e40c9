import pytest

from nextstate import Action
from nextstate.core.faults import Fault
from nextstate.domains.shell.bash.attempt import PathGap
from tests.domains.coding_logs import Steps, learn, turn

POEM = "".join(f"line {number}\n" for number in range(1, 13))
FILES = {"poem.txt": POEM, "src/app.py": "def area(side):\n    return side * side\n", "src/twice.py": "a = 1\na = 1\n"}
UNREAD = "<tool_use_error>File has not been read yet. Read it first before writing to it.</tool_use_error>"


def rows(first, last, form="{:>6}\t{}"):
    return "\n".join(form.format(number, f"line {number}") for number in range(first, last + 1))


def claude_code(files=FILES, **options):
    turns = [
        turn("Bash", "ok", command="make"),
        turn("Read", "     1→a\n     2→\n\n<note>Be careful.</note>", file_path="/old/x.txt"),
        turn(
            "Edit",
            "The file /old/x.txt has been updated successfully.",
            file_path="/old/x.txt",
            old_string="a",
            new_string="b",
        ),
    ]
    return Steps(learn(turns), files, **options)


def openhands(files=FILES, **options):
    view = "Here's the result of running `cat -n` on /old/x.txt:\n     1\ta\n     2\t\n"
    turns = [
        turn("execute_bash", "ok", command="make"),
        turn("str_replace_editor", view, command="view", path="/old/x.txt"),
    ]
    step = Steps(learn(turns), files, **options)
    return step, lambda command, path, **arguments: step("str_replace_editor", command=command, path=path, **arguments)


def test_claude_code_reads_in_the_recorded_wording():
    step = claude_code()
    part = rows(3, 4, "{:>6}→{}")
    assert step("Read", file_path="/repo/poem.txt", offset=3, limit=2) == f"{part}\n\n<note>Be careful.</note>"
    assert step("Read", file_path="/repo/src/twice.py").startswith("     1→a = 1\n     2→a = 1\n     3→\n\n<note>")


def test_claude_code_changes_only_a_file_that_it_has_read_since_its_last_change():
    step = claude_code(invent=True)
    edit = {"file_path": "/repo/src/twice.py", "old_string": "a", "new_string": "b"}
    assert step("Edit", **edit) == step("Write", file_path="/repo/src/twice.py", content="") == UNREAD
    step("Read", file_path="/repo/src/twice.py")
    assert "Found 2 matches" in step("Edit", **edit)
    assert step.reply.is_error
    assert "All occurrences" in step("Edit", **edit, replace_all=True)
    assert step.file("src/twice.py") == "b = 1\nb = 1\n"
    step("Bash", command="echo a >> src/twice.py")
    assert "modified since read" in step("Edit", **edit)


def test_several_edits_apply_together_or_not_at_all():
    step = claude_code()
    step("Read", file_path="/repo/src/app.py")
    rename = {"old_string": "area", "new_string": "square"}
    step("MultiEdit", file_path="/repo/src/app.py", edits=[rename, {"old_string": "zzz", "new_string": ""}])
    assert step.file("src/app.py") == FILES["src/app.py"]
    reply = step("MultiEdit", file_path="/repo/src/app.py", edits=[rename])
    assert reply == 'Applied 1 edit to /repo/src/app.py:\n1. Replaced "area" with "square"'


def test_where_versions_differ_scoring_abstains_and_the_edit_is_still_made():
    step = claude_code()
    step("Read", file_path="/repo/src/twice.py")
    assert step("Edit", file_path="/repo/src/twice.py", old_string="a", new_string="c", replace_all=True) is None
    assert step.file("src/twice.py") == "c = 1\nc = 1\n"


def test_an_edit_that_a_harness_may_forgive_makes_the_file_unknown():
    step = claude_code()
    step("Read", file_path="/repo/src/app.py")
    assert step("Edit", file_path="/repo/src/app.py", old_string="side*side", new_string="0") is None
    assert step.file("src/app.py") is None


def test_glob_grep_and_ls():
    step = claude_code(invent=True)
    assert step("Glob", pattern="**/*.{py,rs}") == "/repo/src/app.py\n/repo/src/twice.py"
    assert step("Grep", pattern="SIDE", **{"-i": True}) == "Found 1 file\n/repo/src/app.py"
    assert step("Grep", pattern=r"line 1\d", path="poem.txt", output_mode="content", **{"-n": True}).startswith(
        "10:line 10"
    )
    assert step("LS", path="/repo/src") == "- /repo/\n  - src/\n    - app.py\n    - twice.py\n"
    scoring = claude_code()
    assert scoring("Glob", pattern="**/*.py") is None
    assert scoring("Glob", pattern="**/*.rs") == "No files found"


def test_an_unknown_file_is_a_gap_until_a_whole_read_shows_it():
    step = claude_code(files=None)
    assert step.tracker.plan(Action("Read", {"file_path": "/repo/new.txt"})).gaps[0] == PathGap("/repo/new.txt")
    step.sees(turn("Read", "     1→hi\n\n<note>Be careful.</note>", file_path="/repo/new.txt", limit=1))
    assert step.file("new.txt") is None
    step.sees(turn("Read", "     1→hi\n     2→there\n\n<note>Be careful.</note>", file_path="/repo/new.txt"))
    assert step.file("new.txt") == "hi\nthere"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("TodoWrite", {"todos": []}), ("WebSearch", {"query": "x"}), ("BashOutput", {"bash_id": "1"}), ("finish", {})],
)
def test_a_tool_that_changes_no_file_leaves_files_known(tool, arguments):
    step = claude_code()
    step.sees(turn(tool, "ok", **arguments))
    assert step.file("poem.txt") == POEM
    step.sees(turn("Task", "done", prompt="tidy up"))
    assert step.file("poem.txt") is None


def test_conditions_apply_to_file_tools():
    step = claude_code(invent=True)
    step.tracker.set_conditions([Fault(kind="read_only")])
    assert "Read-only file system" in step("Write", file_path="/repo/new.txt", content="x")
    assert step.reply.is_error


def test_openhands_views_edits_and_undoes():
    step, editor = openhands()
    path = "/repo/poem.txt"
    assert (
        editor("view", path, view_range=[2, 3]) == f"Here's the result of running `cat -n` on {path}:\n{rows(2, 3)}\n"
    )
    edited = editor("str_replace", path, old_str="line 6", new_str="six")
    assert f"a snippet of {path}:\n{rows(3, 5)}\n     6\tsix\n{rows(7, 10)}\n    11\t\nReview" in edited
    assert "     1\tfirst\n     2\tline 1\n" in editor("insert", path, insert_line=0, new_str="first")
    editor("undo_edit", path)
    editor("undo_edit", path)
    assert step.file("poem.txt") == POEM
    assert editor("undo_edit", path) == f"ERROR:\nNo edit history found for {path}."
    assert editor("view", "/repo/src").endswith("hidden items:\n/repo/src/\n/repo/src/app.py\n/repo/src/twice.py")


@pytest.mark.parametrize(
    ("command", "name", "arguments", "message"),
    [
        ("create", "poem.txt", {"file_text": ""}, "File already exists at: /repo/poem.txt."),
        ("view", "nothing.txt", {}, "The path /repo/nothing.txt does not exist."),
        ("view", "poem.txt", {"view_range": [40, 50]}, "within the range of lines of the file: [1, 12]."),
        ("str_replace", "poem.txt", {}, "Parameter `old_str` is required for command: str_replace."),
        ("str_replace", "poem.txt", {"old_str": "zzz"}, "old_str `zzz` did not appear verbatim"),
        ("str_replace", "poem.txt", {"old_str": "line 1"}, "in lines [1, 10, 11, 12]."),
        ("insert", "src", {"insert_line": 0, "new_str": ""}, "is a directory"),
    ],
)
def test_openhands_errors(command, name, arguments, message):
    step, editor = openhands()
    assert message in editor(command, f"/repo/{name}", **arguments)
    assert step.reply.is_error
    assert step.file("poem.txt") == POEM


def test_recordings_overrule_a_wording_or_leave_it_unanswered():
    def created(wording):
        paths = ["/old/a.txt", "/old/b.txt"]
        turns = [
            turn("str_replace_editor", wording(path), command="create", path=path, file_text="x") for path in paths
        ]
        step = Steps(learn(turns), FILES)
        reply = step("str_replace_editor", command="create", path="/repo/new.txt", file_text="new")
        assert step.file("new.txt") == "new"
        return reply

    assert created(lambda path: f"Made {path}!") == "Made /repo/new.txt!"
    assert created(lambda path: f"Made it as number {ord(path[5])}") is None


def test_an_unknown_agents_tools_are_learned():
    turns = [
        turn("read", "<file>\n1: a\n2: b\n(2 lines)\n</file>", filePath="/old/x.txt"),
        turn("edit", "Done.", filePath="/old/x.txt", oldString="a", newString="c"),
        turn("write", "Wrote 5 bytes to /old/y.txt", filePath="/old/y.txt", content="hello"),
    ]
    step = Steps(learn(turns), FILES)
    assert step("edit", filePath="poem.txt", oldString="line 12\n", newString="") == "Done."
    assert step("read", filePath="poem.txt") == f"<file>\n{rows(1, 11, '{}: {}')}\n(11 lines)\n</file>"
    assert step("write", filePath="poem.txt", content="hi") == "Wrote 2 bytes to poem.txt"
    assert step("read", filePath="nothing.txt") is None


def swe_agent(**options):
    window = (
        f"[File: long.txt (300 lines total)]\n(32 more lines above)\n{rows(33, 132, '{}:{}')}\n(168 more lines below)\n"
    )
    turns = [turn("bash", window, command="open long.txt 50"), turn("bash", "", command="rm long.txt")]
    long = "".join(f"line {number}\n" for number in range(1, 251))
    step = Steps(learn(turns), {**FILES, "long.txt": long}, **options)
    return step, lambda command: step("bash", command=command)


def test_swe_agents_window_opens_moves_and_scrolls():
    _, bash = swe_agent(invent=True)
    assert bash("goto 3") == "No file open. Use the open command first.\n"
    window = f"(82 more lines above)\n{rows(83, 182, '{}:{}')}\n(68 more lines below)\n"
    assert bash("open long.txt 100") == f"[File: long.txt (250 lines total)]\n{window}"
    assert bash("scroll_down").endswith(f"(150 more lines above)\n{rows(151, 250, '{}:{}')}\n")
    assert "(52 more lines above)" in bash("scroll_up")
    assert "total)]\n1:line 1\n" in bash("goto 3")


def test_swe_agent_creates_edits_and_searches():
    step, bash = swe_agent(invent=True)
    assert bash("create new.py") == "[File: new.py (1 lines total)]\n1:\n"
    bash("edit 1:1\nx = 1\nprint(x)\nend_of_edit")
    bash("edit 'x = 1' 'x = 2'")
    assert bash("insert 'print(x + 1)'").endswith("1:x = 2\n2:print(x)\n3:print(x + 1)\n")
    assert bash("search_file print").splitlines()[1:3] == ["Line 2:print(x)", "Line 3:print(x + 1)"]
    assert bash("search_dir side").splitlines()[:2] == [
        'Found 2 matches for "side" in /repo:',
        "/repo/src/app.py (2 matches)",
    ]
    assert bash("find_file app.py src") == 'Found 1 matches for "app.py" in /repo/src:\n/repo/src/app.py\n'
    assert "has been edited" in bash("str_replace_editor str_replace /repo/new.py --old_str 'x = 2' --new_str 'x = 3'")
    assert step.file("new.py").startswith("x = 3\n")


@pytest.mark.parametrize("line", ["    return (side", "    return height", "  return side"])
def test_an_edit_that_the_linter_may_refuse_is_settled_by_the_real_reply(line):
    command = f"edit 2:2\n{line}\nend_of_edit"
    step, bash = swe_agent(invent=True)
    bash("open src/app.py")
    assert step.tracker.recall(Action("bash", {"command": command})) is None
    step.sees(turn("bash", "Your proposed edit has introduced new syntax error(s).\n", command=command))
    assert step.file("src/app.py") == FILES["src/app.py"]
    assert bash(command) is None
    assert step.file("src/app.py") is None


PATCH = """*** Begin Patch
*** Delete File: src/twice.py
*** Update File: src/app.py
*** Move to: src/shapes.py
@@ def area(side):
-    return side * side
+    return side**2
*** Add File: docs/new.md
+Hello
*** End Patch"""
PATCHED = "Success. Updated the following files:\nA docs/new.md\nM src/shapes.py\nD src/twice.py\n"


def codex(**options):
    patch = "*** Begin Patch\n*** Add File: x.txt\n+x\n*** End Patch"
    turns = [
        turn("apply_patch", "Success. Updated the following files:\nA x.txt\n", input=patch),
        turn("shell", '{"output":"ok\\n","metadata":{"exit_code":0}}', command=["bash", "-lc", "make"]),
    ]
    return Steps(learn(turns), FILES, **options)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("apply_patch", {"input": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF\n"]}),
    ],
)
def test_codex_applies_a_patch(tool, arguments):
    step = codex()
    in_wrapper = '{"output":"' + PATCHED.replace("\n", "\\n") + '","metadata":{"exit_code":0}}'
    assert step(tool, **arguments) == (in_wrapper if tool == "shell" else PATCHED)
    assert step.file("src/shapes.py") == "def area(side):\n    return side**2\n"
    assert (step.file("docs/new.md"), step.file("src/app.py"), step.file("src/twice.py")) == ("Hello\n", None, None)


def test_a_patch_that_does_not_apply_changes_nothing():
    step = codex()
    assert step("apply_patch", input=PATCH.replace("side * side", "side + side")) is None
    assert step.file("src/twice.py") == FILES["src/twice.py"]


def test_a_write_that_cannot_make_its_folder_names_that_folder():
    step = claude_code(invent=True)
    step.tracker.set_conditions([Fault(kind="read_only")])
    assert step("Write", file_path="/repo/a/b/new.txt", content="x").endswith("Read-only file system: '/repo/a'")
