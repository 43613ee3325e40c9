import shutil
import tempfile
from pathlib import Path

import pytest

from nextstate import Action, InputError
from nextstate.core.faults import Fault
from nextstate.real.explorers.shell import typed
from tests.helpers import program
from tests.real.environments import play, real

pytestmark = pytest.mark.anyio

# bubblewrap 0.4 has neither --size nor --clearenv.
OLD_BWRAP = """
for word in "$@"; do
  case $word in
    --size|--clearenv) echo "bwrap: Unknown option $word" >&2; exit 1;;
    --help) {bwrap} --help | grep -v -e --size -e --clearenv; exit;;
  esac
done
exec {bwrap} "$@"
"""
BLOCKED_BWRAP = """
test "$1" = --help && exec {bwrap} --help
echo "bwrap: {message}" >&2
exit 1
"""


@pytest.fixture
def install_bwrap(monkeypatch):
    """Puts a script first on the PATH, in a folder that the sandbox's user can read."""
    bwrap = program("bwrap")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)

    def install(script, **values):
        (folder / "bwrap").write_text("#!/bin/sh" + script.format(bwrap=bwrap, **values))
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")

    yield install
    shutil.rmtree(folder)


def bash(command):
    return Action("bash", {"command": command})


async def test_localhost_and_the_hostname_resolve():
    code = (
        "import socket; server = socket.create_server(('localhost', 0)); "
        "print(socket.create_connection(('localhost', server.getsockname()[1])).getpeername()[0], "
        "socket.gethostbyname(socket.gethostname()))"
    )
    (reply,) = await play(real("swe"), bash(f'python3 -c "{code}"'))
    assert reply.text.split() == ["127.0.0.1", "127.0.1.1"]


async def test_no_process_in_the_sandbox_has_the_hosts_variables(monkeypatch):
    monkeypatch.setenv("HOST_SETTING", "1")
    (reply,) = await play(real("swe"), bash("cat /proc/[0-9]*/environ | tr '\\0' '\\n' | cut -d= -f1 | sort -u"))
    assert "HOME" in reply.text and "HOST_SETTING" not in reply.text


@pytest.mark.parametrize("conditions", [[], [Fault(kind="low_disk", path="out", free=8192)]])
async def test_an_old_bubblewrap_gives_the_same_sandbox(install_bwrap, conditions):
    commands = [
        "id; grep ^Cap /proc/self/status; env | sort",
        "stat -c '%n %a %U' /tmp /home/user /repo /repo/*; ls -A /dev/shm",
        "df --output=target,size,used /tmp /home/user /repo",
        "mkdir -p out; head -c 100000 /dev/zero > out/big; wc -c out/big",
    ]

    async def replies():
        environment = real("swe")
        environment.set_conditions(conditions)
        return [reply.text for reply in await play(environment, *map(bash, commands))]

    expected = await replies()
    assert ("No space left" in expected[-1]) == bool(conditions)
    install_bwrap(OLD_BWRAP)
    assert await replies() == expected


async def test_an_old_bubblewrap_runs_the_terminal_and_shows_its_files(install_bwrap):
    install_bwrap(OLD_BWRAP)
    terminal = real("terminal")
    try:
        await terminal.reset()
        await terminal.step(typed("echo kept > note"))
        assert terminal.state()["files"].part("note") == "kept\n"
    finally:
        await terminal.close()


@pytest.mark.parametrize("domain", ["terminal", "swe"])
@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_parser -r /etc/apparmor.d/bwrap"),
        ("setting up uid map: Permission denied", "apparmor_parser -r /etc/apparmor.d/bwrap"),
        (
            "No permissions to create a new namespace, likely because the kernel does not allow non-privileged user "
            "namespaces. On e.g. debian this can be enabled with 'sysctl kernel.unprivileged_userns_clone=1'.",
            "In a container",
        ),
        (
            "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)",
            "user.max_user_namespaces",
        ),
    ],
)
async def test_a_blocked_bubblewrap_is_reported_with_its_remedy(install_bwrap, domain, message, remedy):
    install_bwrap(BLOCKED_BWRAP, message=message)
    with pytest.raises(InputError) as raised:
        await play(real(domain))
    assert message[:40] in str(raised.value) and remedy in str(raised.value)
