"""Until the baud rate is confirmed, a base at another rate must read nothing harmful."""

import pytest

from robotd.protocol.profile import load_profile
from robotd.robot.open_interface import commands
from robotd.sim.create.wire import misread
from tests.support.rig import FORWARD, Rig

USUAL = (115200, 57600, 19200)
ACCIDENTAL = (600, 300)
CLOCK_ERRORS = [step / 800 for step in (*range(-16, 17), -0.1, 0.1)]
HAZARDS = {
    opcode.code
    for model in ("create1", "create2")
    for opcode in load_profile(model).opcodes.values()
    if opcode.hazard
}
RESET, START, SPOT, WAIT_DISTANCE = 7, 128, 134, 156


def hazards_read(data, host_baud):
    return {
        (base_baud, byte)
        for base_baud in {*USUAL, *ACCIDENTAL} - {host_baud}
        for error in CLOCK_ERRORS
        for byte in HAZARDS.intersection(misread(data, host_baud * (1 + error), base_baud))
    }


def test_a_stream_request_at_half_the_rate_starts_a_spot_clean():
    rig = Rig()
    request = commands.START + commands.stream(rig.hardware.plan_stream(()))
    read = misread(request, 57600, 115200)
    assert read.index(START) < read.index(SPOT)
    rig.emulator.set_baud(57600)
    rig.emulator.receive(request)
    assert rig.truth.cleaning


@pytest.mark.parametrize("host_baud", USUAL)
def test_what_is_sent_unconfirmed_is_harmless_at_every_other_rate(host_baud):
    for data in commands.SAFE_AT_ANY_RATE:
        assert hazards_read(data, host_baud) == set(), data


@pytest.mark.parametrize("host_baud", ACCIDENTAL)
def test_so_is_what_is_sent_at_the_slowest_rates(host_baud):
    assert hazards_read(commands.BRIEF_STOP_AND_FALL_BACK, host_baud) == set()


@pytest.mark.parametrize("host_baud", [38400, 28800])
def test_at_an_unusual_rate_nothing_reads_as_motion(host_baud):
    for data in commands.SAFE_AT_ANY_RATE:
        assert {byte for _, byte in hazards_read(data, host_baud)} <= {RESET, WAIT_DISTANCE}


@pytest.mark.parametrize("settings", [{}, {"baud": 57600}, {"model": "create1"}], ids=str)
def test_the_link_sends_nothing_else_to_a_base_that_does_not_answer(settings):
    rig = Rig(faults=["silence"], **settings).run(8, FORWARD)
    assert {data for _, data in rig.sent} <= {*commands.SAFE_AT_ANY_RATE, commands.BRIEF_STOP_AND_FALL_BACK}


@pytest.mark.parametrize("earlier", [b"", b"\x80", b"\x80\x94\x01\x06"], ids=["off", "passive", "streaming"])
@pytest.mark.parametrize(("model", "baud"), [("create2", 57600), ("create2", 38400), ("create1", 115200)])
def test_a_robot_at_another_rate_than_configured_is_found_and_never_moves(model, baud, earlier):
    rig = Rig(model=model, baud=baud, started=False)
    rig.emulator.set_baud(rig.hardware.profile.baud)
    rig.emulator.receive(earlier)
    rig.restart(started=False)
    for _ in rig.ticks(8):
        assert not rig.truth.cleaning and rig.truth.mode != "full"
    assert (rig.truth.metres, rig.truth.baud, rig.robot.status()["link"]) == (0, baud, "online")


def test_a_base_that_a_dead_host_left_driving_is_stopped_before_any_answer():
    rig = Rig().drive_off()
    rig.emulator.inject("silence")
    rig.restart(started=False)
    rig.step()
    assert rig.truth.commanded == (0, 0)
