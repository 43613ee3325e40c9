import pytest

from nextstate import Action, NextstateError
from tests.real.environments import play, real
from tests.real.fake_adb import NO_ROOT, NOT_IDLE, fake_device

pytestmark = pytest.mark.anyio


@pytest.fixture
def device():
    with fake_device() as server:
        yield server


@pytest.mark.parametrize("output", [NO_ROOT, NOT_IDLE, "Killed", ""])
async def test_a_dump_that_fails_is_tried_again_and_the_tap_is_not(device, output):
    device.dump_failures = [None, output, output]
    (reply,) = await play(real("android", device.port), Action("touch", {"id": 1}))
    assert "Taps: 1" in reply.text and device.taps == 1


async def test_a_dump_that_was_left_on_the_device_is_not_taken_for_the_screen(device):
    device.dump = '<hierarchy><node text="Old screen"/></hierarchy>'
    device.dump_failures = [NOT_IDLE]
    start = await real("android", device.port).reset()
    assert "Taps: 0" in start.text


async def test_a_dump_that_is_cut_short_is_tried_again(device):
    device.cut_dumps = 1
    start = await real("android", device.port).reset()
    assert "Taps: 0" in start.text


@pytest.mark.parametrize(("output", "advice"), [(NO_ROOT, "unlocked"), (NOT_IDLE, "animations")])
async def test_a_dump_that_always_fails_is_reported_in_its_own_words(device, output, advice):
    device.dump_failures = [output] * 100
    with pytest.raises(NextstateError, match=f"{output}.*{advice}"):
        await real("android", device.port).reset()
