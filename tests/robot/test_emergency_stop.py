import subprocess
import sys

import pytest

from robotd.protocol.profile import MODELS, load_profile
from robotd.robot.open_interface import commands
from tests.support.rig import Rig

DRIVING = bytes([128, 131, 145, 0, 200, 0, 200])


def assert_stops(model, earlier, stop=commands.EMERGENCY_STOP):
    emulator = Rig(model=model).emulator
    emulator.receive(earlier)
    emulator.advance(100_000_000)
    for byte in stop:
        emulator.receive(bytes([byte]))
        assert emulator.truth.mode != "full" or 132 in earlier
    emulator.advance(400_000_000)
    truth = emulator.truth
    assert (truth.wheels, truth.mode, truth.cleaning, truth.mid_command) == (
        (0, 0),
        "passive",
        False,
        False,
    ), earlier
    assert truth.baud == emulator.profile.baud


@pytest.mark.parametrize("model", ["create1", "create2"])
def test_from_the_middle_of_any_command(model):
    for opcode in load_profile(model).opcodes.values():
        for sent in range(min(opcode.data, 4)):
            assert_stops(model, DRIVING + bytes([opcode.code, *[0xFF] * sent]))


@pytest.mark.parametrize(
    "earlier",
    [b"", b"\x80", DRIVING, b"\x80\x84" + DRIVING[2:], b"\x80\x87", b"\x80\x8f", b"\x80\x87\x91\x00"]
    + [DRIVING + bytes([148, count]) for count in (*range(1, 20), 254, 255)]
    + [DRIVING + bytes([140, 0, 16, 60])],
    ids=bytes.hex,
)
def test_from_any_mode_a_cleaning_run_or_a_long_command(earlier):
    assert_stops("create2", earlier)


@pytest.mark.parametrize("model", MODELS)
def test_no_lost_byte_turns_a_speed_into_a_dangerous_opcode(model):
    rig = Rig(model=model, safety={"max_speed_mm_s": 500}).drive_off()
    for speed in range(-500, 501):
        for wish in ((speed, -speed), (speed, 500)):
            rig.step(wish, ticks=2)
    drives = [data for _, data in rig.sent if len(data) == 5 and data[0] == 145]
    assert len(drives) > 1500
    dangerous = {7, 129, 132, 134, 135, 136, 137, 143, 145}
    assert dangerous.isdisjoint(byte for data in drives for byte in data[1:])


def test_the_guard_can_import_it_cheaply():
    check = "import sys, robotd.robot.open_interface.commands; "
    check += "assert not {'pydantic', 'numpy', 'yaml'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
