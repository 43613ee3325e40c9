"""The simulated terminal and coding tools, with the real sandbox as the oracle."""

import pytest

from nextstate import Scenario, World
from nextstate.core.errors import NoModelError
from nextstate.real.explorers.shell import typed
from tests.helpers import Session, episode, scripted


@pytest.fixture(scope="module")
def terminal():
    call = "keystrokes", typed("pwd").arguments, "user@box:~$ pwd\n/home/user\nuser@box:~$"
    return World.build([episode(call, domain="terminal", initial_state="user@box:~$")])


def run(session, line):
    return session.keystrokes(**typed(line).arguments).split("\n")[1:-1]


def test_invented_content_reads_back_through_a_rename_and_an_append(terminal):
    session = Session(terminal, model=scripted({"reply": "Once upon a time"}))
    assert (run(session, "cat story.txt"), session.last.source) == (["Once upon a time"], "model")
    run(session, "mv story.txt tale.txt && echo 'The end' >> tale.txt")
    assert (run(session, "cat tale.txt"), session.last.source) == (["Once upon a time", "The end"], "state")
    assert run(session, "cat story.txt") == ["cat: story.txt: No such file or directory"]


def test_an_opaque_command_gets_the_facts_and_then_invalidates_them(terminal):
    model = scripted({"reply": "1 n.txt"}, {"reply": ""}, {"reply": "changed"})
    session = Session(terminal, model=model)
    run(session, "echo kept > n.txt")
    run(session, "wc -w n.txt")
    assert "/home/user/n.txt holds:\nkept" in model.chat.requests[0].messages[-1]["content"]
    assert run(session, "cat n.txt") == ["kept"]
    run(session, "python3 tidy.py")
    assert (run(session, "cat n.txt"), session.last.source) == (["changed"], "model")


def test_another_agents_file_tools_keep_their_own_wording():
    def calls(name):
        path = f"/work/{name}.py"
        return episode(
            ("Read", {"file_path": path}, f"     1\u2192x = '{name}'\n     2\u2192y = 2"),
            ("Edit", {"file_path": path, "old_string": "2", "new_string": "3"}, f"The file {path} has been updated."),
            domain="swe",
        )

    session = Session(World.build([calls("a"), calls("b")]))
    assert (
        session.Edit(file_path="/work/a.py", old_string="y", new_string="z") == "The file /work/a.py has been updated."
    )
    assert session.Read(file_path="/work/a.py") == "     1\u2192x = 'a'\n     2\u2192z = 2"
    with pytest.raises(NoModelError):
        session.Read(file_path="/work/c.py")


def test_a_seeded_folder_keeps_its_empty_folders_and_links(terminal, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "real.md").write_text("old\n")
    (tmp_path / "link.md").symlink_to("real.md")
    session = Session(terminal, Scenario(state_files=[tmp_path]), model=scripted({"reply": ""}, {"reply": "new"}))
    assert "File exists" in run(session, "mkdir empty")[0]
    run(session, "echo new > link.md")
    assert (run(session, "cat real.md"), session.last.source) == (["new"], "model")
