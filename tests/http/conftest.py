import shutil

import pytest

from nextstate import World, read_logs
from nextstate.real.recorder import Recorder
from nextstate.serve.http_proxy import RecordingProxy
from tests.http.notes_api import first_notes, notes_api, use
from tests.http.traffic import PROGRAM, serving_app


@pytest.fixture(scope="session")
def notes_logs(tmp_path_factory):
    """Five sessions of a client, recorded by the proxy."""
    folder = tmp_path_factory.mktemp("notes-logs")
    with notes_api() as api:
        for number in range(5):
            api.reset()
            proxy = RecordingProxy(api.url, Recorder(folder), {})
            with serving_app(proxy) as url:
                use(f"{url}/v1", number)
            proxy.save()
    return folder


@pytest.fixture(scope="session")
def notes_folder(notes_logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    World.build(read_logs(notes_logs), state={"notes": list(first_notes().values())}).save(folder)
    shutil.copy(PROGRAM, folder / "program.py")
    return folder


@pytest.fixture(scope="session")
def notes(notes_folder):
    return World.load(notes_folder)
