import asyncio
import signal

import pytest

from nextstate import World
from nextstate.example.explorer import record_episode, starting_state
from tests import library
from tests.real.fake_adb import fake_adb

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def marketing_recordings():
    return [asyncio.run(record_episode(seed)) for seed in range(60)]


@pytest.fixture(scope="session")
def marketing(marketing_recordings):
    return World.build(marketing_recordings, state=starting_state())


@pytest.fixture(scope="session")
def marketing_folder(marketing, tmp_path_factory):
    marketing.save(folder := tmp_path_factory.mktemp("marketing"))
    return folder


@pytest.fixture(scope="session")
def lending():
    return World.build(library.recordings())


@pytest.fixture(scope="session")
def adb_port():
    with fake_adb() as port:
        yield port
