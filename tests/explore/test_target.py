"""What the explorer takes from the target that `--real` names."""

import json
import shlex

import pytest

from nextstate.explore.target import open_target


@pytest.mark.parametrize("name", ["servers.json", "my servers.json"])
def test_an_mcp_servers_file_gives_its_remote_hosts_and_its_folders(tmp_path, name):
    servers = {
        "tickets": {"url": "https://tickets.example/mcp"},
        "files": {"command": "files-server", "args": [str(tmp_path)]},
    }
    path = tmp_path / name
    path.write_text(json.dumps({"mcpServers": servers}))

    target = open_target(shlex.quote(str(path)), None, None, None, {})

    assert not target.is_local
    assert target.folders == [tmp_path.resolve().as_posix()]
